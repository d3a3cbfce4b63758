//! However a table is split, each row is read once, and all at one moment.

use serde_json::json;

use super::{assert_same, copy, database, text_writer};
use crate::support::{BINARY, Job, Postgres, Program, Sandbox};

/// Enough for a table to split itself.
const LARGE: &str =
    "SELECT n AS id, 100 AS amount, repeat('x', 1000) AS pad FROM generate_series(1, 40000) n";

fn tasks(sandbox: &Sandbox) -> u64 {
    sandbox.report()["tasks"]["total"].as_u64().unwrap()
}

fn has_session(server: &Postgres, condition: &str) -> bool {
    let sql = format!(
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND {condition}"
    );
    !server.sql(&sql).is_empty()
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn keys_of_any_type_and_spread_give_each_row_once_needs_postgres() {
    let (sandbox, server) = database("");
    for keys in [
        "VALUES (NULL::int8), (1), (NULL), (9)",
        "VALUES (5), (5), (5)",
        "VALUES (-9223372036854775807 - 1), (0), (9223372036854775807)",
        r"SELECT unnest(ARRAY['0a', 'B1', 'b2', 'Zz', 'é1', 'o''k', '\', NULL])",
        "SELECT md5(n::text)::uuid FROM generate_series(1, 99) n",
        "SELECT n / 7.0 FROM generate_series(0, 70) n UNION ALL SELECT 'NaN'",
        "SELECT date '2024-01-01' + n FROM generate_series(1, 99) n UNION ALL SELECT 'infinity'",
    ] {
        server.sql(&format!("DROP TABLE IF EXISTS src, dst; CREATE TABLE src (k) AS {keys}; CREATE TABLE dst (LIKE src)"));
        let job = Job::new(
            server.reader("src", json!({"splitPk": "k"})),
            server.writer("dst", json!({})),
        );
        sandbox.run_job(&job.channels(2)).success();
        assert_same(&server, "src", "dst");
        assert!(tasks(&sandbox) > 1, "{keys}");
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn skewed_keys_give_even_tasks_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE src AS SELECT generate_series(1, 1000000)::int8 AS id
         UNION ALL SELECT 9000000000000000000 + generate_series(1, 100); ANALYZE src",
    );
    let reader = server.reader("src", json!({"splitPk": "id", "splitFactor": 1}));
    sandbox.run_job(&Job::new(reader, text_writer()).channels(8)).success();
    let count = |file: &String| sandbox.text(format!("out/{file}")).lines().count();
    let sizes: Vec<usize> = sandbox.files("out").iter().map(count).collect();
    assert_eq!(sizes.iter().sum::<usize>(), 1_000_100);
    assert!(sizes.iter().all(|size| *size < 2 * 1_000_100 / 8), "{sizes:?}");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn any_relation_equals_a_plain_select_needs_postgres() {
    let (sandbox, server) = database(&format!(
        "CREATE TABLE plain AS {LARGE}; CREATE VIEW seen AS TABLE plain; CREATE TABLE dst (LIKE plain);
         CREATE TABLE parted (LIKE plain, PRIMARY KEY (id)) PARTITION BY HASH (id);
         CREATE TABLE p0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE p1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO parted TABLE plain;
         CREATE TABLE parent AS TABLE plain; CREATE TABLE child () INHERITS (parent);
         INSERT INTO child VALUES (1, 2, 'child'), (NULL, 3, 'child')"
    ));
    for (table, is_split) in [("plain", true), ("parted", true), ("seen", false), ("parent", false)]
    {
        server.sql("TRUNCATE dst");
        sandbox.run_job(&copy(&server, table, "dst").channels(2)).success();
        assert_same(&server, table, "dst");
        assert_eq!(tasks(&sandbox) > 1, is_split, "{table}");
    }
}

/// `gate` waits for the lock 1, so a test that holds it keeps the job in its first tasks.
const GATED: &str = "
    CREATE TABLE accounts AS SELECT n AS id, 100 AS amount FROM generate_series(1, 1000) n;
    CREATE FUNCTION gate(id int) RETURNS int STABLE LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN id; END';
    CREATE TABLE later AS TABLE accounts; CREATE TABLE dst (LIKE accounts)";

/// Runs `job`, and `meanwhile` once one of its tasks waits at the gate.
fn run_gated(
    sandbox: &Sandbox,
    server: &Postgres,
    job: &Job,
    meanwhile: impl FnOnce(),
) -> crate::support::Run {
    let mut keeper =
        server.psql().args(["-c", "SELECT pg_advisory_lock(1), pg_sleep(600)"]).spawn();
    keeper.wait_until("the gate is shut", |_| has_session(server, "wait_event = 'PgSleep'"));
    let mut running = sandbox.job_command(job).spawn();
    running.wait_until("a task is at the gate", |_| has_session(server, "wait_event = 'advisory'"));
    meanwhile();
    server.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND wait_event = 'PgSleep'",
    );
    running.wait()
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn tasks_read_one_snapshot_while_keys_are_rewritten_needs_postgres() {
    let (sandbox, server) = database(GATED);
    let reader =
        server.reader("accounts", json!({"column": ["gate(id)", "amount"], "splitPk": "id"}));
    // The snapshot has to be given up before `postSql`, or this would wait for it.
    let writer = server.writer("dst", json!({"postSql": ["DROP TABLE accounts"]}));
    let rewrite = || drop(server.sql("UPDATE accounts SET id = 1001 - id, amount = id"));
    run_gated(&sandbox, &server, &Job::new(reader, writer).channels(2), rewrite).success();
    assert_same(&server, "later", "dst");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_table_cannot_be_emptied_under_the_snapshot_and_no_task_hangs_needs_postgres() {
    let (sandbox, server) = database(GATED);
    let queries = ["SELECT gate(id), amount FROM accounts", "TABLE later"];
    let connection = json!([{"jdbcUrl": [server.url()], "querySql": queries}]);
    let reader = server.reader("", json!({"connection": connection}));
    let mut truncate = None;
    let run = run_gated(&sandbox, &server, &Job::new(reader, text_writer()).channels(1), || {
        let psql = truncate.insert(server.psql().args(["-c", "TRUNCATE later"]).spawn());
        psql.wait_until("TRUNCATE waits", |_| has_session(&server, "wait_event = 'relation'"));
    });
    run.failure().says("ALTER TABLE is waiting for this job");
    truncate.unwrap().wait().success();
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_source_gets_no_more_connections_than_channels_and_one_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE src AS SELECT generate_series(1, 5000) AS id; GRANT SELECT ON src TO PUBLIC",
    );
    let user = server.role("a password", "CONNECTION LIMIT 4");
    let job = Job::new(user.reader("src", json!({"splitPk": "id"})), text_writer());
    sandbox.run_job(&job.channels(3)).success().never_says("too many connections");
    assert_eq!((tasks(&sandbox), sandbox.lines("out").len()), (16, 5000));
    assert_eq!(sandbox.report()["tasks"]["retried"], 0);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn memory_does_not_grow_with_the_rows_needs_postgres() {
    const PEAK_KIB: &str = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let (sandbox, server) = database(
        "CREATE VIEW src AS SELECT generate_series(1, 600000) AS id, repeat('x', 1000) AS pad;
         CREATE TABLE dst (LIKE src);
         CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER slowly BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION discard()",
    );
    let [few, many] = [150_000, 600_000].map(|rows| {
        let reader = server.reader("src", json!({"where": format!("id <= {rows}")}));
        sandbox.write_job(&Job::new(reader, server.writer("dst", json!({}))));
        let python = Program::new("python3", sandbox.root())
            .args(["-c", PEAK_KIB, BINARY, "run", "job.json"]);
        python.run().success().stdout.trim().parse::<u64>().unwrap()
    });
    assert!(many < few + (100 << 10), "450 MB more took the peak from {few} to {many} KiB");
}
