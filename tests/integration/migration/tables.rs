//! Many tables in one job: choosing them, their snapshot, files, and runs that are killed.

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::Sandbox;

fn counting(count: usize) -> String {
    format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT i FROM n"
    )
}

#[test]
fn each_table_gets_a_folder_whatever_its_name() {
    let (sandbox, source, back) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql(&format!(
        r#"CREATE TABLE a (n int); CREATE TABLE a_log (n int); CREATE TABLE "../b" (n int);
           INSERT INTO a VALUES (1); INSERT INTO "../b" {}"#,
        counting(5000)
    ));
    copy(&sandbox, &source.url(), "lake/", "--tables a_lg").failure().says("mean `a_log`");
    copy(&sandbox, &source.url(), "one.csv", "").failure().says("cannot stand for many tables");
    let plan = copy(&sandbox, &source.url(), "lake/", "--plan --channels 1").success().stdout;
    assert!(plan.find(r#""../b""#).unwrap() < plan.find(r#""a""#).unwrap(), "{plan}");

    copy(&sandbox, &source.url(), "lake/", "--exclude *_log --verify")
        .success()
        .says("table a: 1 row");
    let folders: Vec<_> = sandbox
        .files("lake")
        .iter()
        .map(|file| file.split('/').next().unwrap().to_owned())
        .collect();
    assert_eq!(folders, ["%2E.%2Fb", "a"]);
    copy(&sandbox, "lake/", &back.table("old_@table"), "--tables *").success();
    assert_eq!(back.tables(), ["old_../b", "old_a"]);
    copy(&sandbox, &source.url(), "csv/@table.csv", "--tables a*").success();
    assert_eq!([sandbox.text("csv/a.csv"), sandbox.text("csv/a_log.csv")], ["n\n1\n", "n\n"]);
}

with_databases!(all_tables_are_read_at_one_moment: needs_postgres(postgres), needs_mariadb(mariadb), needs_mysql(mysql));

fn all_tables_are_read_at_one_moment(source: &Db) {
    let rows = counting(900);
    for table in ["a", "b", "c"] {
        source.sql(&format!("CREATE TABLE {table} (n bigint); INSERT INTO {table} {rows}"));
    }
    let sandbox = Sandbox::new();
    let mut running =
        copy_command(&sandbox, &source.url(), "out/@table.csv", "--channels 2 --max-rate 8KiB")
            .spawn();
    running.wait_until("the tasks start", |running| running.stderr().contains("3 tasks"));
    source.sql("DELETE FROM a; DELETE FROM b; DELETE FROM c");
    running.wait().success();
    assert_eq!(sandbox.report()["records"]["written"], 2700);
}

on_each_server!(a_killed_migration_ends_with_every_row_once);

/// One table is created, one overwritten or appended to, and two refer to each other.
fn a_killed_migration_ends_with_every_row_once(target: &Db) {
    let source = Db::sqlite();
    source.create_circle();
    source.add_circle(1);
    source.sql(&format!("CREATE TABLE new (n int); CREATE INDEX by_n ON new (n); INSERT INTO new {0}; CREATE TABLE plain AS {0}", counting(500)));
    target.create_circle();
    target.sql("CREATE TABLE plain (i int)");
    let points = [
        "after-prepared:3",
        "after-sql-commit:2",
        "after-done:3",
        "after-sealed",
        "before-merged",
        "merged",
        "published-table",
        "after-committed",
    ];
    for (point, (mode, again)) in points
        .iter()
        .flat_map(|point| [("append", "--resume"), ("overwrite", "")].map(|case| (point, case)))
    {
        target.sql("UPDATE dept SET boss = NULL; DELETE FROM staff; DELETE FROM dept; DELETE FROM plain; DROP TABLE IF EXISTS new");
        let (sandbox, flags) = (Sandbox::new(), format!("--mode {mode} {again} --verify"));
        let command = || copy_command(&sandbox, &source.url(), &target.url(), &flags);
        command().env("DATAX_ARROW_FAIL_AT", point).run().exits(crate::support::Run::AT_FAIL_POINT);
        command().run().success();
        let counts =
            "SELECT (SELECT COUNT(*) FROM new), (SELECT COUNT(*) FROM plain), id, boss FROM dept";
        assert_eq!(target.sql(counts), ["500|500|1|1"], "{point} {mode}");
        assert_eq!(target.tables(), ["dept", "new", "plain", "staff"], "{point} {mode}");
        assert_eq!(target.indexes("new"), ["n|0"], "{point} {mode}");
    }
}

#[test]
fn a_resumed_run_needs_the_same_tables_and_its_stages() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n");
    let command = || copy_command(&sandbox, &source.url(), &target.url(), "--resume --channels 1");
    command()
        .env("DATAX_ARROW_FAIL_AT", "after-done")
        .run()
        .exits(crate::support::Run::AT_FAIL_POINT);
    source.sql("CREATE TABLE c (n int)");
    command().run().failure().says("the table c is new");
    source.sql("DROP TABLE c");
    target.sql(&format!("DROP TABLE {}", target.tables()[0]));
    command().run().failure().says("has lost rows");
    copy(&sandbox, &source.url(), &target.url(), "--channels 1").success();
    assert_eq!(
        [target.tables(), target.sql("SELECT * FROM a UNION ALL SELECT * FROM b")],
        [["a", "b"], ["1", "2"]]
    );
}
