//! Logins that may do no more than their job needs.

use serde_json::{Value, json};

use crate::support::{Job, MySql, Postgres, Sandbox, Store, on_both_servers, provided};

/// The folder `own` of a store, with one of the keys that `tests/runner/fixtures/minio.py` limits.
fn limited(store: &Store, name: &str) -> Store {
    let key = serde_json::from_str(&provided(&format!("TEST_MINIO_{name}_KEY"))).unwrap();
    Store { url: format!("{}/own", store.url), ..store.with(key) }
}

fn copy(sandbox: &Sandbox, store: &Store, more: &str) -> crate::support::Run {
    sandbox.write("in.csv", "id,k\n1,a\n2,b\n");
    let (target, storage) = (format!("{}/", store.url), format!("storage={}", store.storage));
    sandbox
        .command(["copy", "in.csv", &target, "--write", &storage])
        .args(more.split_whitespace())
        .run()
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_key_for_one_prefix_does_every_mode_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), limited(&Store::minio(), "PREFIX"));
    for mode in ["", "--mode append", "--mode overwrite --verify", "--mode overwrite-partitions"] {
        copy(&sandbox, &store, &format!("--write partitionBy=k --write successFile=true {mode}"))
            .success();
    }
    assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({}))), ["1|a", "2|b"]);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_key_that_may_only_put_appends_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    let putting = limited(&store, "PUT");
    for _ in 0..2 {
        copy(&sandbox, &putting, "--mode append --write successFile=true").success();
    }
    let rows = sandbox.rows_of(store.plugin("parquetreader", json!({"path": putting.url})));
    assert_eq!(rows, ["1|a", "1|a", "2|b", "2|b"]);
    copy(&sandbox, &putting, "--mode overwrite").failure().says("`ListBucket`");
    copy(&sandbox, &putting.with(json!({"accessKey": "wrong"})), "--mode append")
        .failure()
        .says("Signature");

    let elsewhere = Store { url: format!("{}/other", store.url), ..putting };
    let writer = elsewhere.plugin("parquetwriter", json!({"writeMode": "append"}));
    sandbox.write("in.csv", "1,a,b\n");
    sandbox.write_job(&Job::new(crate::stores::csv("in.csv"), writer));
    sandbox.run(["check", "job.json"]).failure().says("`PutObject`");
}

fn check(sandbox: &Sandbox, reader: &Value, writer: Value) -> crate::support::Run {
    sandbox.write_job(&Job::new(reader.clone(), writer));
    sandbox.run(["check", "job.json"])
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn one_user_only_selects_and_one_only_inserts_needs_postgres() {
    let (sandbox, server) = (Sandbox::allowing_dirty_rows(), Postgres::new());
    let (reading, writing) = (server.role("pw", ""), server.role("pw", ""));
    server.sql(&format!(
        "REVOKE ALL ON DATABASE {0} FROM PUBLIC; GRANT CONNECT ON DATABASE {0} TO PUBLIC;
         REVOKE CREATE ON SCHEMA public FROM PUBLIC; ALTER ROLE {1} SET default_transaction_read_only = on;
         CREATE TABLE src AS SELECT n AS id, n::text AS note FROM generate_series(1, 9) n; GRANT SELECT ON src TO {1};
         CREATE TABLE dst (id int PRIMARY KEY CHECK (id <> 5), note text); GRANT INSERT ON dst TO {2}",
        server.name, reading.user, writing.user
    ));
    let reader = reading.reader("src", json!({"splitPk": "id"}));
    for mode in ["insert", "insert ignore"] {
        let writer = writing.writer("dst", json!({"writeMode": mode}));
        sandbox.run_job(&Job::new(reader.clone(), writer).channels(2)).success();
        assert_eq!(server.sql("SELECT count(*), sum(id) FROM dst"), ["8|40"]);
    }
    let check = |table, more| check(&sandbox, &reader, writing.writer(table, more)).failure();
    check("dst", json!({"writeMode": "update"})).says("lacks SELECT and UPDATE on dst");
    check("dst", json!({"writeMode": "overwrite"})).says("lacks SELECT and DELETE on dst");
    sandbox.write_job(&Job::new(reader.clone(), writing.writer("dst", json!({}))));
    sandbox.run(["check", "job.json", "--verify"]).failure().says("cannot verify without SELECT");
    check("src", json!({})).says("lacks INSERT on src");
    check("fresh", json!({"createTable": true})).says("CREATE");
}

const COLUMNS: &str = "id int unsigned AUTO_INCREMENT PRIMARY KEY, price decimal(6,2), at datetime(3), \
    since timestamp(2) NULL, span time(1), day date, y year, bits bit(9), code char(3), note varchar(4), \
    raw varbinary(4), big blob, long_text text, doc json, choice enum('a','b'), ratio float, place point";

fn as_user(database: &MySql, mut plugin: Value) -> Value {
    (plugin["parameter"]["username"], plugin["parameter"]["password"]) =
        (json!(database.name), json!("pw"));
    plugin
}

on_both_servers! {
    fn one_user_only_selects_and_only_inserts(database) {
        let (sandbox, name) = (Sandbox::new(), &database.name);
        database.sql(&format!(
            "CREATE TABLE src ({COLUMNS}); CREATE TABLE dst LIKE src;
             INSERT INTO src VALUES (4000000000, -1234.56, '2031-01-02 03:04:05.678', '2031-01-02 03:04:05.67', '-01:02:03.4',
                 '2031-01-02', 2031, 300, 'ab', '杭州😀', x'00ff', x'80', 'x', '[1]', 'b', 0.1, POINT(1, 2));
             CREATE USER {name} IDENTIFIED BY 'pw'; GRANT SELECT ON src TO {name}; GRANT INSERT ON dst TO {name}"
        ));
        let reader = as_user(database, database.reader("src", json!({})));
        let writer = |table, more| as_user(database, database.writer(table, more));
        sandbox.run_job(&Job::new(reader.clone(), writer("dst", json!({}))).channels(2)).success();
        let checksum = |table: &str| database.sql(&format!("CHECKSUM TABLE {table}")).concat().replace(table, "");
        assert_eq!(checksum("dst"), checksum("src"));

        let check = |table, more| check(&sandbox, &reader, writer(table, more)).failure();
        check("dst", json!({"writeMode": "update"})).says("UPDATE");
        check("dst", json!({"writeMode": "overwrite"})).says("DELETE");
        check("src", json!({})).says("INSERT");
        for privilege in ["CREATE", "INSERT", "UPDATE", "DELETE"] {
            check("fresh", json!({"createTable": true})).says(privilege);
            database.sql(&format!("GRANT SELECT, ALTER, DROP, {privilege} ON {name}.* TO {name}"));
        }
        for _ in 0..2 {
            let overwriting = json!({"createTable": true, "writeMode": "overwrite"});
            sandbox.run_job(&Job::new(reader.clone(), writer("fresh", overwriting))).success();
        }
    }
}
