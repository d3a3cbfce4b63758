//! A table that splits by itself, and all tables of a database, are read at one moment.

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::{MySql, Run, Sandbox};

/// Makes `t`, with 4,096 rows that are wide enough for two tasks.
fn create_large_table(source: &Db) {
    let (filler, after) = match source {
        Db::Postgres(_) => ("repeat('x', 9000)", "ALTER TABLE t ALTER wide SET STORAGE EXTERNAL"),
        Db::MySql(_) => ("repeat('x', 9000)", "DO 0"),
        Db::Sqlite(_) => ("hex(zeroblob(4500))", "PRAGMA journal_mode = WAL"),
    };
    source.sql(&format!("CREATE TABLE t (id integer PRIMARY KEY, wide text); {after}"));
    source.sql(&format!("INSERT INTO t VALUES (1, {filler})"));
    let doublings =
        (0..12).map(|power| format!("INSERT INTO t SELECT id + {}, wide FROM t;", 1 << power));
    source.sql(&doublings.collect::<String>());
    if matches!(source, Db::MySql(_)) {
        source.sql("ANALYZE TABLE t");
    }
}

/// The URL of the database for a user who may only read it.
fn read_only_url(server: &MySql) -> String {
    server.add_user("secret", "SELECT, TRIGGER, EVENT");
    format!("mysql://{0}:secret@127.0.0.1:{1}/{0}", server.name, server.port)
}

fn tasks(sandbox: &Sandbox) -> u64 {
    sandbox.report()["tasks"]["total"].as_u64().unwrap()
}

on_each_server!(a_row_that_moves_between_ranges_comes_once);

fn a_row_that_moves_between_ranges_comes_once(source: &Db) {
    let sandbox = Sandbox::new();
    create_large_table(source);
    let flags = "--select id --channels 2 --max-rate 16KiB";
    // A task that has to log in starts after the change.
    let pause = match source {
        Db::Postgres(_) => "session=SELECT pg_sleep(1)",
        Db::MySql(_) => "session=DO SLEEP(1)",
        Db::Sqlite(_) => "session=SELECT 1",
    };
    let command = copy_command(&sandbox, &source.table("t"), "out/", flags);
    let mut running = command.args(["--read", pause]).spawn();
    running.wait_until("the tasks start", |running| running.stderr().contains("2 tasks"));
    source.sql("UPDATE t SET id = -id WHERE id > 4000");
    running.wait().success();
    let target = Db::sqlite();
    copy(&sandbox, "out/", &target.table("t"), "").success();
    assert_eq!(target.sql("SELECT COUNT(*), COUNT(DISTINCT id), MIN(id) FROM t"), ["4096|4096|1"]);
}

with_databases!(without_a_snapshot_a_table_is_one_task: needs_mariadb(mariadb), needs_mysql(mysql));

fn without_a_snapshot_a_table_is_one_task(source: &Db) {
    let Db::MySql(server) = source else { unreachable!() };
    let tasks_for = |url: &str, more: &str| {
        let sandbox = Sandbox::new();
        copy(&sandbox, url, "out/", &format!("--select id --channels 2 {more}")).success();
        assert_eq!(sandbox.report()["records"]["written"], 4096);
        tasks(&sandbox)
    };
    create_large_table(source);
    let url = format!("{}?table=t", read_only_url(server));
    assert_eq!([tasks_for(&url, ""), tasks_for(&url, "--read consistentSnapshot=false")], [1, 2]);
    source.sql("ALTER TABLE t ENGINE = MyISAM");
    assert_eq!(tasks_for(&source.table("t"), ""), 1);
}

with_databases!(tables_share_one_connection_where_they_cannot_be_locked: needs_mariadb(mariadb), needs_mysql(mysql));

fn tables_share_one_connection_where_they_cannot_be_locked(source: &Db) {
    let (sandbox, target, Db::MySql(server)) = (Sandbox::new(), Db::sqlite(), source) else {
        unreachable!()
    };
    let rows = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i FROM n";
    for table in ["a", "b", "c"] {
        source.sql(&format!("CREATE TABLE {table} (n bigint); INSERT INTO {table} {rows}"));
    }
    let flags = "--channels 2 --max-rate 8KiB";
    let mut running = copy_command(&sandbox, &read_only_url(server), &target.url(), flags).spawn();
    running.wait_until("the tasks start", |running| running.stderr().contains("3 tasks"));
    source.sql("DELETE FROM a; DELETE FROM b; DELETE FROM c");
    running.wait().success().says("one at a time");
    assert_eq!(sandbox.report()["records"]["written"], 2700);
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run tests/run"]
fn a_snapshot_outlasts_a_writer_that_has_to_run_again_needs_mariadb_needs_postgres() {
    let (sandbox, source, target) = (Sandbox::new(), Db::mariadb(), Db::postgres());
    let Db::MySql(server) = &source else { unreachable!() };
    create_large_table(&source);
    target.sql(
        "CREATE TABLE t (id int PRIMARY KEY, wide text); CREATE SEQUENCE tries;
         CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS
         $$ BEGIN IF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;
         CREATE TRIGGER once BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION once()",
    );
    let flags = "--channels 2 --mode append --write batchByteSize=65536 --write fireTriggers=true";
    copy(&sandbox, &read_only_url(server), &target.url(), flags).success().says("deadlock");
    assert_eq!(target.sql("SELECT count(*) FROM t"), ["4096"]);
}

on_each_server!(a_resumed_run_goes_on_only_in_a_table_that_has_not_changed);

fn a_resumed_run_goes_on_only_in_a_table_that_has_not_changed(source: &Db) {
    create_large_table(source);
    for (change, first) in [
        (None, "1"),
        (
            Some("UPDATE t SET id = id + 5000 WHERE id = 1; UPDATE t SET id = 0 WHERE id = 4096"),
            "0",
        ),
    ] {
        let command = |sandbox: &Sandbox, target: &Db| {
            copy_command(
                sandbox,
                &source.table("t"),
                &target.url(),
                "--select id --channels 2 --resume",
            )
        };
        // Now and then the second task ends too, in the moment before the process does.
        let (sandbox, target) = loop {
            let (sandbox, target) = (Sandbox::new(), Db::sqlite());
            command(&sandbox, &target)
                .env("DATAX_ARROW_FAIL_AT", "after-done")
                .run()
                .exits(Run::AT_FAIL_POINT);
            let journal = sandbox
                .all_files(crate::support::STATE)
                .into_iter()
                .map(|it| sandbox.text(format!("{}/{it}", crate::support::STATE)));
            if journal.collect::<String>().matches(r#""step":"done""#).count() == 1 {
                break (sandbox, target);
            }
        };
        change.map(|sql| source.sql(sql));
        let run = command(&sandbox, &target).run().success();
        assert_eq!(run.stderr.contains("starts again"), change.is_some(), "{}", run.stderr);
        assert_eq!(target.sql("SELECT COUNT(*), MIN(id) FROM t"), [format!("4096|{first}")]);
    }
}

#[test]
fn a_large_table_is_copied_within_its_own_file() {
    let (sandbox, file) = (Sandbox::new(), Db::sqlite());
    create_large_table(&file);
    file.sql("PRAGMA journal_mode = DELETE");
    copy(&sandbox, &file.table("t"), &file.table("u"), "--select id --channels 2").success();
    assert_eq!((file.sql("SELECT COUNT(*) FROM u"), tasks(&sandbox)), (vec!["4096".to_owned()], 1));
}

#[test]
fn a_plan_of_many_tables_reads_each_in_one_task() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    create_large_table(&source);
    source.sql("CREATE TABLE u (id integer)");
    let job = copy(&sandbox, &source.url(), "out/", "--print-job").success().stdout;
    sandbox.write("job.json", job);
    let plan = sandbox.run(["plan", "job.json", "--out", "plan", "--channels", "4"]);
    assert!(plan.success().says("a moment of its own").stdout.starts_with("2 tasks"));
}
