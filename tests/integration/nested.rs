//! UUIDs, JSON, arrays and structs stay what they are, from end to end.

use crate::support::{Postgres, Sandbox};

const RECORDS: &str = concat!(
    r#"{"id":1,"user":{"name":"a","tags":["x","42"]},"marks":[1,2.5],"any":"42","odd":[1,"a",{}]}"#,
    "\n",
    r#"{"id":2,"user":{"age":7},"marks":[],"any":42,"odd":null}"#,
    "\n",
);

fn table(database: &Postgres, name: &str) -> String {
    let Postgres { user, password, port, name: database } = database;
    format!("postgres://{user}:{password}@127.0.0.1:{port}/{database}?table={name}")
}

#[test]
fn json_arrives_in_json_as_it_stood() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.json",
        format!("[\n{}]", RECORDS.trim_end().replace('\n', ",").replace(':', " :\n")),
    );
    sandbox.run(["copy", "in.json", "out.jsonl", "--verify"]).success();
    assert_eq!(sandbox.text("out.jsonl"), RECORDS);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn json_becomes_structs_and_lists_needs_python() {
    let sandbox = Sandbox::new();
    for index in 0..17 {
        let late = r#"{"id":3,"user":{"late":true},"marks":[3]}"#;
        sandbox.write(format!("in/{index:02}.jsonl"), if index < 16 { RECORDS } else { late });
    }
    sandbox.run(["copy", "in/", "out/", "--verify"]).success().says("starting again");
    assert_eq!(
        sandbox.duckdb(
            "select distinct typeof(\"user\"), typeof(marks), typeof(odd) from 'out/*.parquet'"
        ),
        [r#"STRUCT("name" VARCHAR, tags VARCHAR[], age BIGINT, late BOOLEAN)|DOUBLE[]|JSON"#]
    );
    assert_eq!(sandbox.duckdb("select sum(\"user\".age), count(\"user\".late), max(\"user\".tags[2]) from 'out/*.parquet'"), ["112|1|42"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn files_that_drift_are_merged_by_name_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("in/1.parquet", "");
    sandbox.python(
        r#"import pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"n": [1], "s": [{"a": 1, "l": [{"x": 1}]}]}), "in/1.parquet")
pq.write_table(pa.table({"N": [1.5], "s": [{"l": [{"y": "b", "x": 2.5}], "A": 2, "b": True}]}), "in/2.parquet")"#,
    );
    assert_eq!(
        sandbox
            .run(["copy", "in/", "-", "--to", "jsonl"])
            .success()
            .stdout
            .lines()
            .collect::<Vec<_>>(),
        [
            r#"{"n":1.0,"s":{"a":1,"l":[{"x":1.0,"y":null}],"b":null}}"#,
            r#"{"n":1.5,"s":{"a":2,"l":[{"x":2.5,"y":"b"}],"b":true}}"#
        ]
    );
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn json_reaches_arrays_and_jsonb_as_such_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    database
        .sql(r#"CREATE TABLE t (id int, "user" jsonb, marks numeric[], "any" jsonb, odd jsonb[])"#);
    sandbox.write("in.jsonl", RECORDS);
    sandbox.run(["copy", "in.jsonl", &table(&database, "t"), "--verify"]).success();
    assert_eq!(
        database.sql(
            r#"SELECT "user" #>> '{tags,1}', marks, jsonb_typeof("any"), odd[2] FROM t ORDER BY id"#
        ),
        [r#"42|{1,2.5}|string|"a""#, "NULL|{}|number|NULL"]
    );
}

#[test]
#[ignore = "needs PostgreSQL and Python; run tests/run"]
fn types_survive_the_lake_needs_postgres_needs_python() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    database.sql(
        r#"CREATE TABLE t (u uuid, j jsonb, a text[], n int[], us uuid[], ok bool[], at timestamptz[], d numeric(5,2)[], b bytea[], f float8[]);
           INSERT INTO t VALUES ('0f8fad5b-d9cb-469f-a165-70867728950e', '{"a": 1.10}', ARRAY['x', 'y "z\', 'NULL', NULL, ''], '{}',
             '{0f8fad5b-d9cb-469f-a165-70867728950e,NULL}', '{t,f}', '{2031-01-02 03:04:05.6Z}', '{1.5}', ARRAY['\x00ff'::bytea], '{NaN,1e300}');
           INSERT INTO t DEFAULT VALUES"#,
    );
    let described = |name: &str| {
        database.sql(&format!(
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attnum > 0 ORDER BY attnum;
             SELECT * FROM {name} ORDER BY u"
        ))
    };
    for format in ["parquet", "arrow"] {
        let file = format!("t.{format}");
        sandbox.run(["copy", &table(&database, "t"), &file, "--verify"]).success();
        sandbox.run(["copy", &file, &table(&database, format), "--verify"]).success();
        assert_eq!(described(format), described("t"));
    }
    let types = "select distinct typeof(u), typeof(j), typeof(a), typeof(us) from";
    assert_eq!(sandbox.duckdb(&format!("{types} 't.parquet'")), ["UUID|JSON|VARCHAR[]|UUID[]"]);

    // A folder of text stays one when files are added.
    sandbox
        .run(["copy", &table(&database, "t"), "old/", "--write", "logicalTypes=false"])
        .success();
    sandbox.run(["copy", &table(&database, "t"), "old/", "--mode", "append"]).success();
    for file in sandbox.files("old") {
        let name = file.rsplit('/').next().unwrap();
        assert_eq!(
            sandbox.duckdb(&format!("{types} 'old/{name}'")),
            ["VARCHAR|VARCHAR|VARCHAR|VARCHAR"]
        );
    }

    database.sql("CREATE TABLE grid (g int[][]); INSERT INTO grid VALUES ('{{1,2},{3,4}}')");
    assert_eq!(
        sandbox.run(["copy", &table(&database, "grid"), "-", "--to", "jsonl"]).success().stdout,
        "{\"g\":[[1,2],[3,4]]}\n"
    );
    database.sql("INSERT INTO grid VALUES ('[0:0][1:1]={{1}}')");
    sandbox
        .run(["copy", &table(&database, "grid"), "grid.parquet"])
        .failure()
        .says("`logicalTypes`");
}
