//! Write modes, and tables that are more than plain storage.

use serde_json::json;

use super::{assert_same, blamed, copy, database, load, renamed};
use crate::support::{Job, plugin};

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn each_mode_settles_a_key_that_is_already_there_needs_postgres() {
    let (sandbox, server) =
        database("CREATE TABLE dst (id int PRIMARY KEY, v text, other int DEFAULT 7)");
    for name in ["postgresqlwriter", "hologresjdbcwriter"] {
        for (mode, expected, dirty) in [
            ("insert", ["1|old|0", "5|first|7"], 2),
            ("insert ignore", ["1|old|0", "5|first|7"], 0),
            ("update", ["1|new|0", "5|last|7"], 0),
            ("update (ID)", ["1|new|0", "5|last|7"], 0),
            ("replace", ["1|new|7", "5|last|7"], 0),
        ] {
            server.sql("TRUNCATE dst; INSERT INTO dst VALUES (1, 'old', 0)");
            let writer = server.writer("dst", json!({"column": ["id", "v"], "writeMode": mode}));
            sandbox
                .run_job(&load(&sandbox, "5|first\n1|new\n5|last\n", renamed(writer, name)))
                .success();
            assert_eq!(server.sql("TABLE dst ORDER BY id"), expected, "{name} {mode}");
            assert_eq!(blamed(&sandbox), vec!["id"; dirty], "{name} {mode}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn an_upsert_takes_key_only_tables_and_no_null_key_needs_postgres() {
    let (sandbox, server) = database("CREATE TABLE dst (a int, b int, UNIQUE (a, b))");
    let writer = server.writer("dst", json!({"writeMode": "update"}));
    let job = load(&sandbox, "1|2\n1|2\n1|\\N\n", writer).setting("errorLimit.record", 1);
    sandbox.run_job(&job).success();
    assert_eq!(server.sql("TABLE dst ORDER BY b"), ["1|2"]);
    assert_eq!(blamed(&sandbox), ["b"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn the_last_good_row_of_a_key_wins_across_units_needs_postgres() {
    let (sandbox, server) =
        database("CREATE TABLE dst (id int PRIMARY KEY, v int CHECK (v <> 4999))");
    let lines: String = (0..5000).map(|v| format!("{}|{v}\n", v % 3)).collect();
    let writer = server.writer("dst", json!({"writeMode": "update"}));
    sandbox.run_job(&load(&sandbox, &lines, writer)).success();
    assert_eq!(server.sql("TABLE dst ORDER BY id"), ["0|4998", "1|4996", "2|4997"]);
    assert_eq!(sandbox.rejects().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn identities_keep_their_ids_and_the_next_one_is_free_needs_postgres() {
    for mode in ["insert", "update"] {
        let (sandbox, server) = database(
            "CREATE TABLE dst (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                 twice int GENERATED ALWAYS AS (v * 2) STORED, v int)",
        );
        let writer = server.writer("dst", json!({"writeMode": mode}));
        sandbox.run_job(&load(&sandbox, "40|1\n7|2\n", writer)).success();
        let rows = server.sql("INSERT INTO dst (v) VALUES (3); TABLE dst ORDER BY id");
        assert_eq!(rows, ["7|4|2", "40|2|1", "41|6|3"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_row_that_breaks_a_deferred_constraint_is_dirty_alone_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (3);
         CREATE TABLE dst (parent int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)",
    );
    sandbox.run_job(&load(&sandbox, "1\n2\n3\n", server.writer("dst", json!({})))).success();
    assert_eq!(server.sql("TABLE dst"), ["1", "3"]);
    assert_eq!(blamed(&sandbox), ["parent"]);
    assert!(sandbox.rejects()[0]["reason"].as_str().unwrap().contains("foreign key"));
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn views_rules_and_row_security_apply_with_or_without_temporary_tables_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE dst (id int CHECK (id <> 0));
         CREATE VIEW small AS SELECT * FROM dst WHERE id < 3 WITH CHECK OPTION;
         CREATE TABLE ruled (id int);
         CREATE RULE onward AS ON INSERT TO ruled DO INSTEAD INSERT INTO dst VALUES (NEW.id % 3);
         ALTER TABLE dst ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON dst USING (id < 3);
         GRANT INSERT ON dst, small, ruled TO PUBLIC",
    );
    let user = server.role("a password", "");
    for _ in 0..2 {
        for table in ["dst", "small", "ruled"] {
            sandbox.run_job(&load(&sandbox, "1\n3\n2\n", user.writer(table, json!({})))).success();
            assert_eq!(server.sql("DELETE FROM dst RETURNING id"), ["1", "2"], "{table}");
            assert_eq!(sandbox.rejects().len(), 1);
        }
        server.sql(&format!("REVOKE TEMP ON DATABASE {} FROM PUBLIC", server.name));
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn awkward_column_names_are_quoted_needs_postgres() {
    let (sandbox, server) = database(
        r#"CREATE TABLE src ("desc" int PRIMARY KEY, "Group" uuid, "单 价" numeric, "a""b" text);
           INSERT INTO src VALUES (1, md5('')::uuid, 2.5, 'x'); CREATE TABLE "Dst" (LIKE src INCLUDING ALL)"#,
    );
    sandbox.run_job(&copy(&server, "src", r#""Dst""#)).success();
    let listed = json!({"column": ["DESC", "Group", r#""单 价""#, r#""a""b""#], "writeMode": "update (desc)"});
    let job = Job::new(server.reader("src", json!({})), server.writer(r#"public."Dst""#, listed));
    sandbox.run_job(&job.setting("errorLimit.record", 0)).success();
    assert_same(&server, "src", r#""Dst""#);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn the_adbpg_writer_names_its_table_without_a_url_needs_postgres() {
    let (sandbox, server) = database("CREATE TABLE dst (id int PRIMARY KEY, v text)");
    let parameter = json!({
        "host": "127.0.0.1", "port": server.port.parse::<u16>().unwrap(), "database": server.name,
        "schema": "public", "table": "dst", "column": ["*"],
        "username": server.user, "password": server.password,
    });
    sandbox.run_job(&load(&sandbox, "1|it's\n1|b\n", plugin("adbpgwriter", parameter))).success();
    assert_eq!(server.sql("TABLE dst"), ["1|it's"]);
    assert!(sandbox.rejects().is_empty());
}
