//! `run --verify` and `verify`: equal targets pass, whatever their form, and any change shows.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Job, Postgres, Sandbox, merged, on_both_servers, plugin};

const AWKWARD: &str = "id,amount,ratio,at,note,doc,tag
1,1.005,0.1,2031-01-02 03:04:05.678,\"a,\"\"b\"\"
c \",\"{\"\"b\"\":1,  \"\"a\"\":[2]}\",x/y
2,-7,-0.0,1969-07-20 20:17:40.5,杭州,[],x/y
bad,0,0,2031-01-02 00:00:00,dirty,1,z
4,NULL,NULL,NULL,NULL,NULL,NULL
";

fn awkward(sandbox: &Sandbox) -> Value {
    sandbox.write("in.csv", AWKWARD);
    let types = [
        ("id", "long"),
        ("amount", "decimal(9,3)"),
        ("ratio", "double"),
        ("at", "timestamp"),
        ("note", "string"),
        ("doc", "string"),
        ("tag", "string"),
    ];
    let column = types.map(|(name, declared)| json!({"name": name, "type": declared}));
    plugin("txtfilereader", json!({"path": "in.csv", "nullFormat": "NULL", "column": column}))
}

#[track_caller]
fn passes(sandbox: &Sandbox, job: &Job, rows: u64) {
    sandbox.job_command(job).args(["--verify"]).run().success().says("verified");
    assert_eq!(sandbox.report()["verification"][0]["targetRows"], rows);
    sandbox.run(["verify", "job.json"]).success().says("verified");
}

#[test]
fn every_format_reads_back_and_a_changed_source_shows() {
    let writers = [
        ("parquetwriter", json!({})),
        (
            "parquetwriter",
            json!({"compatibility": "hive", "partitionBy": ["tag", "id"], "writeMode": "overwritePartitions"}),
        ),
        ("orcwriter", json!({"partitionBy": ["tag"]})),
        (
            "txtfilewriter",
            json!({"fileFormat": "csv", "header": true, "compress": "gzip", "encoding": "GBK"}),
        ),
        (
            "txtfilewriter",
            json!({"onDelimiter": "escape", "nullFormat": "\\N", "partitionBy": ["tag"]}),
        ),
        ("jsonfilewriter", json!({})),
    ];
    for (name, more) in writers {
        let sandbox = Sandbox::allowing_dirty_rows();
        let job = Job::new(awkward(&sandbox), plugin(name, merged(json!({"path": "out"}), more)));
        passes(&sandbox, &job, 3);
        sandbox.write("in.csv", AWKWARD.replace("杭州", "苏州"));
        let column = if name == "jsonfilewriter" { "differ: `record`" } else { "differ: `note`" };
        sandbox.run(["verify", "job.json"]).failure().says(column);
    }
}

#[test]
fn rows_of_any_width_read_back() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "1,a\n2\n3,b,c\n");
    let reader = plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"]}));
    passes(&sandbox, &Job::new(reader, plugin("txtfilewriter", json!({"path": "out"}))), 3);
}

#[test]
fn a_value_that_equals_the_null_format_is_no_difference() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n1,null\n2,\n");
    sandbox.run(["copy", "in.csv", "copy.csv", "--verify"]).success().says("verified");
    let reader = plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"]}));
    let writer = plugin("txtfilewriter", json!({"path": "out", "onDelimiter": "warn"}));
    passes(&sandbox, &Job::new(reader, writer), 3);
}

fn sqlite_writer(more: Value) -> Value {
    plugin(
        "sqlitewriter",
        merged(json!({"connection": [{"jdbcUrl": "jdbc:sqlite:shop.db", "table": ["t"]}]}), more),
    )
}

#[test]
fn one_changed_missing_or_doubled_row_in_a_million_shows() {
    let sandbox = Sandbox::new();
    let rows: Vec<String> = (0..1_000_000).map(|id| format!("{id},n{}", id % 97)).collect();
    sandbox.write("in.csv", format!("id,name\n{}", rows.join("\n")));
    let database = Connection::open(sandbox.path("shop.db")).unwrap();
    database.execute_batch("CREATE TABLE t (id integer, name text)").unwrap();
    let job =
        Job::new(plugin("txtfilereader", json!({"path": "in.csv"})), sqlite_writer(json!({})));
    passes(&sandbox, &job, 1_000_000);

    let changes = [
        (
            "UPDATE t SET name = 'n0' WHERE id = 1",
            "both have 1000000 rows; these columns differ: `name`",
        ),
        ("DELETE FROM t WHERE id = 1", "the target holds 999999"),
        ("INSERT INTO t VALUES (1, 'n1'), (1, 'n1')", "the target holds 1000001"),
    ];
    for (change, verdict) in changes {
        database.execute_batch(change).unwrap();
        sandbox.run(["verify", "job.json"]).failure().says(verdict);
    }
    sandbox.job_command(&job).args(["--verify"]).run().failure().says("t has rows already");
    assert_eq!(sandbox.report()["records"]["read"], 0);
}

#[test]
fn a_target_that_is_shared_or_unreadable_is_refused_before_the_load() {
    let sandbox = Sandbox::new();
    sandbox.write("out/part__old", "old\n");
    let appending = plugin("txtfilewriter", json!({"path": "out", "writeMode": "append"}));
    for (writer, cause) in [
        (appending, "holds other rows too"),
        (plugin("streamwriter", json!({})), "cannot be read back"),
    ] {
        sandbox
            .job_command(&Job::new(awkward(&sandbox), writer))
            .args(["--verify"])
            .run()
            .failure()
            .says(cause);
        assert_eq!(sandbox.report()["records"]["read"], 0);
    }
}

#[test]
fn sqlite_reads_back() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let table = "CREATE TABLE t (id, amount numeric, ratio real, at datetime, note text, doc json, tag varchar(9))";
    Connection::open(sandbox.path("shop.db")).unwrap().execute_batch(table).unwrap();
    passes(&sandbox, &Job::new(awkward(&sandbox), sqlite_writer(json!({}))), 3);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn rounding_padding_and_respelling_are_no_difference_needs_postgres() {
    let (sandbox, database) = (Sandbox::allowing_dirty_rows(), Postgres::new());
    database.sql("CREATE TABLE t (id int CHECK (id < 9), amount numeric(6,2), ratio float4, at timestamptz(0), note char(20), doc jsonb, tag text)");
    let job = Job::new(awkward(&sandbox), database.writer("t", json!({})));
    passes(&sandbox, &job, 3);
    database.sql("UPDATE t SET amount = amount + 0.01, at = at + '1s' WHERE id = 2");
    sandbox.run(["verify", "job.json"]).failure().says("differ: `amount`, `at`");

    database.sql(
        "CREATE TABLE src AS SELECT id, '{1,NULL}'::int[] list, gen_random_uuid() u, B'101' bits, '1 day'::interval i,
           'infinity'::date d, 'NaN'::numeric n, '\\x00ff'::bytea b, '03:04:05.6'::time t FROM generate_series(1, 9) id;
         CREATE TABLE dst (LIKE src, CHECK (id <> 5))",
    );
    let job = Job::new(database.reader("src", json!({})), database.writer("dst", json!({})));
    sandbox.job_command(&job).args(["--verify"]).run().success().says("the source's 8 rows");
}

on_both_servers! {
    fn rounding_padding_and_zones_are_no_difference(database) {
        let sandbox = Sandbox::allowing_dirty_rows();
        database.sql("CREATE TABLE t (id int, amount decimal(6,2), ratio float, at datetime, note char(20), doc json, tag enum('x/y'))");
        passes(&sandbox, &Job::new(awkward(&sandbox), database.writer("t", json!({}))), 3);
        database.sql("UPDATE t SET ratio = 0.10001 WHERE id = 1");
        sandbox.run(["verify", "job.json"]).failure().says("differ: `ratio`");

        database.sql(
            "CREATE TABLE src (at timestamp(3) NULL, took time, bits bit(9), y year, b blob);
             INSERT INTO src VALUES ('2031-07-02 03:04:05.678', '-70:01:02', 5, 2031, 0x00ff); CREATE TABLE dst LIKE src",
        );
        passes(&sandbox, &Job::new(database.reader("src", json!({})), database.writer("dst", json!({}))), 1);
    }
}
