//! An upsert matches rows by exactly one key, in every database.

use serde_json::json;

use super::{Db, copy, on_each_server, with_databases};
use crate::support::{Job, Postgres, Run, Sandbox, plugin};

/// Writes CSV `rows` to the `columns` of the table `t`, and allows dirty ones.
fn write(sandbox: &Sandbox, target: &Db, mode: &str, columns: &str, rows: &str) -> Run {
    sandbox.write("in.csv", rows);
    let reader = json!({"path": "in.csv", "column": ["*"], "nullFormat": "NULL"});
    let name = match target {
        Db::Postgres(_) => "postgresqlwriter",
        Db::MySql(_) => "mysqlwriter",
        Db::Sqlite(_) => "sqlitewriter",
    };
    let writer = json!({
        "connection": [{"jdbcUrl": target.url(), "table": ["t"]}],
        "column": columns.split(',').collect::<Vec<_>>(),
        "writeMode": mode,
    });
    let job = Job::new(plugin("txtfilereader", reader), plugin(name, writer));
    sandbox.run_job(&job.setting("errorLimit.record", 9))
}

fn dirty_lines(sandbox: &Sandbox) -> Vec<u64> {
    let mut lines: Vec<u64> =
        sandbox.rejects().iter().filter_map(|row| row["line"].as_u64()).collect();
    lines.sort();
    lines
}

on_each_server!(a_key_without_its_own_unique_index_is_refused);

fn a_key_without_its_own_unique_index_is_refused(target: &Db) {
    let sandbox = Sandbox::new();
    target.sql(
        "CREATE TABLE t (id int PRIMARY KEY, code varchar(9), v int); CREATE INDEX plain ON t (code);
         CREATE UNIQUE INDEX wider ON t (code, v); INSERT INTO t VALUES (1, 'abc', 4)",
    );
    target.sql(match target {
        Db::MySql(_) => "CREATE UNIQUE INDEX prefix ON t (code(2))",
        _ => "CREATE UNIQUE INDEX part ON t (code) WHERE v > 9; CREATE UNIQUE INDEX low ON t (lower(code))",
    });
    for (mode, columns, cause) in [
        ("update (code)", "id,code", "no unique index is on exactly (code)"),
        ("update (id, code)", "id,code", "no unique index is on exactly (id, code)"),
        ("update (id)", "v,code", "the key id is not among the columns"),
        ("update (di)", "id,code", "has no column di"),
    ] {
        write(&sandbox, target, mode, columns, "2,abc\n").failure().says(cause);
    }
    write(&sandbox, target, "update", "code", "abc\n").failure().says("no primary or unique key");
    write(&sandbox, target, "update (V, code)", "id,code,v", "7,abc,4\n").success();
    assert_eq!(target.sql("SELECT * FROM t"), ["7|abc|4"]);
}

on_each_server!(a_null_in_the_key_is_dirty);

fn a_null_in_the_key_is_dirty(target: &Db) {
    let sandbox = Sandbox::new();
    target.sql("CREATE TABLE t (a int, b int, v int, UNIQUE (a, b))");
    for mode in ["update (a, b)", "update", "replace"] {
        write(&sandbox, target, mode, "a,b,v", "1,1,1\n1,NULL,2\n1,1,3\n").success();
        assert_eq!(target.sql("SELECT * FROM t"), ["1|1|3"], "{mode}");
        assert_eq!(dirty_lines(&sandbox), [2], "{mode}");
    }
}

on_each_server!(a_clash_on_another_key_leaves_the_other_row_alone);

fn a_clash_on_another_key_leaves_the_other_row_alone(target: &Db) {
    let sandbox = Sandbox::new();
    let (clause, engines) = match target {
        Db::Sqlite(_) => ("ON CONFLICT REPLACE", &[""][..]),
        Db::MySql(_) => ("", &["ENGINE = InnoDB", "ENGINE = MyISAM"][..]),
        Db::Postgres(_) => ("", &[""][..]),
    };
    for engine in engines {
        for (mode, other) in [("update (id)", 0), ("update", 0), ("replace", 7)] {
            target.sql(&format!(
                "DROP TABLE IF EXISTS t;
                 CREATE TABLE t (id int PRIMARY KEY, mail varchar(9) UNIQUE {clause}, v int, other int DEFAULT 7) {engine};
                 INSERT INTO t VALUES (1, 'a', 10, 0), (2, 'b', 20, 0), (3, 'c', 30, 0)"
            ));
            write(&sandbox, target, mode, "id,mail,v", "4,a,40\n2,a,21\n3,d,31\n5,e,50\n")
                .success();
            assert_eq!(
                target.sql("SELECT * FROM t ORDER BY id"),
                ["1|a|10|0", "2|b|20|0", &format!("3|d|31|{other}"), "5|e|50|7"],
                "{mode} {engine}"
            );
            assert_eq!(dirty_lines(&sandbox), [1, 2], "{mode} {engine}");
        }
    }
    write(&sandbox, target, "update (mail)", "id,mail,v", "1,z,0\n2,b,22\n").success();
    assert_eq!(target.sql("SELECT mail, v FROM t WHERE id < 3 ORDER BY id"), ["a|10", "b|22"]);
    assert_eq!(dirty_lines(&sandbox), [1]);
}

on_each_server!(some_columns_are_updated_though_others_are_required);

fn some_columns_are_updated_though_others_are_required(target: &Db) {
    let sandbox = Sandbox::new();
    target.sql(
        "CREATE TABLE t (id bigint, kind varchar(9), name varchar(9) NOT NULL UNIQUE, price int, PRIMARY KEY (id, kind));
         INSERT INTO t VALUES (9007199254740993, 'o''k', 'pen', 4), (2, 'b', 'ink', 1)",
    );
    let rows = "9007199254740993,o'k,5\n9007199254740992,o'k,6\n2,b,7\n2,b,NULL\n";
    write(&sandbox, target, "update", "id,kind,price", &format!("{}{rows}", "2,b,0\n".repeat(500)))
        .success();
    assert_eq!(target.sql("SELECT name, price FROM t ORDER BY name"), ["ink|NULL", "pen|5"]);
    assert_eq!(dirty_lines(&sandbox), [502]);
}

on_each_server!(some_columns_are_updated_from_a_stage_too);

/// A table with a foreign key to another of the job's gets its rows at the commit.
fn some_columns_are_updated_from_a_stage_too(target: &Db) {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql(
        "CREATE TABLE shop (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, shop int);
         INSERT INTO shop VALUES (8); INSERT INTO t VALUES (1, 8)",
    );
    target.sql(
        "CREATE TABLE shop (id int PRIMARY KEY);
         CREATE TABLE t (id int PRIMARY KEY, name varchar(9) NOT NULL, shop int, FOREIGN KEY (shop) REFERENCES shop (id));
         INSERT INTO t VALUES (1, 'pen', NULL)",
    );
    copy(&sandbox, &source.url(), &target.url(), "--mode upsert").success();
    source.sql("INSERT INTO t VALUES (2, 8)");
    copy(&sandbox, &source.url(), &target.url(), "--mode upsert").failure().says("name");
    assert_eq!(target.sql("SELECT * FROM t"), ["1|pen|8"]);
}

with_databases!(a_deferrable_key_matches_with_or_without_temporary_tables: needs_postgres(postgres));

fn a_deferrable_key_matches_with_or_without_temporary_tables(owner: &Db) {
    let Db::Postgres(server) = owner else { unreachable!() };
    let (sandbox, user): (_, Postgres) = (Sandbox::new(), server.role("secret", ""));
    owner.sql(
        "CREATE DOMAIN amount AS int NOT NULL;
         CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v amount, note varchar(3));
         GRANT ALL ON t TO PUBLIC",
    );
    let user = Db::Postgres(user);
    for _ in 0..2 {
        for mode in ["update", "replace"] {
            owner.sql("TRUNCATE t; INSERT INTO t VALUES (1, 4, 'old')");
            write(&sandbox, &user, mode, "id,v,note", "1,5,new\n2,1,a\n2,2,b\n3,3,long\n")
                .success();
            assert_eq!(owner.sql("TABLE t ORDER BY id"), ["1|5|new", "2|2|b"], "{mode}");
            assert_eq!(dirty_lines(&sandbox), [4]);
        }
        write(&sandbox, &user, "update", "id", "1\n").success();
        assert_eq!(dirty_lines(&sandbox), [0; 0]);
        owner.sql(&format!("REVOKE TEMP ON DATABASE {} FROM PUBLIC", server.name));
    }
}

on_each_server!(the_last_row_of_a_key_in_files_wins);

fn the_last_row_of_a_key_in_files_wins(target: &Db) {
    let sandbox = Sandbox::new();
    target.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9))");
    let old: String = (1..=20_000).rev().map(|id| format!("{id},old\n")).collect();
    sandbox.write("k1.csv", format!("id,v\n{old}"));
    sandbox.write("k2.csv", "id,v\n1,new\n");
    copy(&sandbox, "k?.csv", &target.table("t"), "--mode upsert --channels 2").success();
    assert_eq!(target.sql("SELECT v FROM t WHERE id = 1"), ["new"]);
}
