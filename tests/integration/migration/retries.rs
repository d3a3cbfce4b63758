//! The same command again: after a failure, on the next day, and at the same time.

use std::fmt::Write;

use serde_json::json;

use super::{Db, copy, copy_command, on_each_server};
use crate::support::{Job, Run, Sandbox, plugin};

fn counts(target: &Db) -> String {
    target.sql("SELECT count(*), count(DISTINCT id) FROM t").concat()
}

on_each_server!(a_failed_append_goes_on_after_its_file_is_mended);

fn a_failed_append_goes_on_after_its_file_is_mended(target: &Db) {
    let sandbox = Sandbox::new();
    target.sql("CREATE TABLE t (id int CHECK (id <> 3))");
    for id in 1..=3 {
        sandbox.write(format!("in/{id}.csv"), format!("id\n{id}\n"));
    }
    let run = || copy(&sandbox, "in/*.csv", &target.table("t"), "--mode append --channels 1");
    run().failure();
    run().failure();
    sandbox.write("in/3.csv", "id\n44\n");
    sandbox.write("in/0.csv", "id\n0\n");
    run().success();
    assert_eq!(target.sql("SELECT id FROM t ORDER BY id"), ["0", "1", "2", "44"]);
    assert_eq!(target.tables(), ["t"]);
}

on_each_server!(an_append_that_is_killed_at_its_commit_is_retried_without_a_flag);

fn an_append_that_is_killed_at_its_commit_is_retried_without_a_flag(target: &Db) {
    let sandbox = Sandbox::new();
    for id in 1..=3 {
        sandbox.write(format!("in/{id}.csv"), format!("id\n{id}\n"));
    }
    for point in ["after-sql-commit:2", "after-committing:2", "after-sealed", "after-committed"] {
        target.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int); INSERT INTO t VALUES (0)");
        let command =
            || copy_command(&sandbox, "in/*.csv", &target.table("t"), "--mode append --channels 1");
        command().env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT);
        command().run().success();
        assert_eq!(
            (counts(target), target.tables()),
            ("4|4".to_owned(), vec!["t".to_owned()]),
            "{point}"
        );
    }
}

#[test]
fn a_large_file_is_mended_in_the_part_that_is_not_loaded() {
    const ROWS: usize = 34_000;
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    target.sql("CREATE TABLE t (id int CHECK (id > 0), padding text)");
    let file = |last_id: i64| {
        let mut text = "id,padding\n".to_owned();
        for id in (1..ROWS as i64).chain([last_id]) {
            writeln!(text, "{id},{:x<1000}", "").unwrap();
        }
        sandbox.write("in.csv", text);
    };
    // Two parts, of which one runs at a time.
    let run = || {
        copy(&sandbox, "in.csv", &target.table("t"), "--mode append --channels 2 --memory 32MiB")
    };
    file(-1);
    run().failure();
    assert_ne!(counts(&target), "0|0");
    file(ROWS as i64);
    run().success();
    assert_eq!(counts(&target), format!("{ROWS}|{ROWS}"));
}

#[test]
fn a_table_that_split_by_itself_is_mended_in_the_part_that_is_not_loaded() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, padding text);
         WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 36000)
         INSERT INTO t SELECT id, printf('%1000d', id) FROM n;
         UPDATE t SET padding = NULL WHERE id = 36000",
    );
    target.sql("CREATE TABLE t (id int, padding text NOT NULL)");
    let run = || {
        copy(
            &sandbox,
            &source.table("t"),
            &target.table("t"),
            "--mode append --channels 2 --memory 32MiB",
        )
    };
    run().failure();
    assert_ne!(counts(&target), "0|0");
    source.sql("UPDATE t SET padding = 'x' WHERE id IN (1, 36000)");
    run().failure().says("may have changed in the source");
    source.sql("UPDATE t SET padding = printf('%1000d', id) WHERE id = 1");
    run().success();
    assert_eq!(counts(&target), "36000|36000");
}

fn with_failing_handler(reader: serde_json::Value, mode: &str) -> Job {
    let writer = plugin("txtfilewriter", json!({"path": "out", "writeMode": mode}));
    let handler = json!({"pluginName": "exec", "parameter": {"command": ["test", "-e", "ok"]}});
    Job::new(reader, writer).set("job.postHandler", handler)
}

#[test]
fn after_a_failed_handler_the_next_run_loads_the_new_files_and_no_others() {
    for (mode, flags) in
        [("truncate", &["--resume"][..]), ("append", &["--resume"]), ("append", &[])]
    {
        let sandbox = Sandbox::new();
        let job = with_failing_handler(
            plugin("txtfilereader", json!({"path": "in", "column": ["*"]})),
            mode,
        );
        let run = || sandbox.job_command(&job).args(flags).run();
        for (file, rows) in
            [("a", &["a"][..]), ("a", &["a"]), ("b", &["a", "b"]), ("c", &["a", "b", "c"])]
        {
            if !sandbox.path(format!("in/{file}")).exists() {
                sandbox.write(format!("in/{file}"), format!("{file}\n"));
            }
            run().failure();
            assert_eq!(sandbox.lines("out"), rows, "{mode} {flags:?}");
        }
        sandbox.write("ok", "");
        run().success();
        assert_eq!(sandbox.lines("out"), ["a", "b", "c"], "{mode} {flags:?}");
    }
}

#[test]
fn after_a_failed_handler_a_table_is_loaded_again_only_if_it_has_changed() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    let reader = json!({"connection": [{"jdbcUrl": source.url(), "table": ["t"]}]});
    let job = with_failing_handler(plugin("sqlitereader", reader), "append");
    for _ in 0..2 {
        sandbox.run_job(&job).failure();
        assert_eq!(sandbox.lines("out"), ["1"]);
    }
    source.sql("UPDATE t SET id = 2");
    sandbox.write("ok", "");
    sandbox.run_job(&job).success();
    assert_eq!(sandbox.lines("out"), ["1", "2"]);
}

/// Runs two jobs with state folders of their own at once. Each has twelve files of its own number.
fn at_once(sandbox: &Sandbox, writer: &serde_json::Value) {
    let jobs = [1, 2].map(|job| {
        for part in 0..12 {
            sandbox.write(format!("in{job}/{part}.csv"), format!("{job}\n"));
        }
        let reader = json!({"path": format!("in{job}"), "column": [{"index": 0, "type": "long"}]});
        let content = json!({"reader": plugin("txtfilereader", reader), "writer": writer});
        sandbox.write(format!("{job}.json"), json!({"job": {"content": [content]}}).to_string());
        sandbox
            .command(["run", &format!("{job}.json")])
            .env("XDG_STATE_HOME", sandbox.path(job.to_string()))
    });
    let ended = jobs.map(|job| job.spawn()).map(|job| job.wait());
    assert!(ended.iter().any(|run| run.code == 0), "{}", ended[0].stderr);
}

#[test]
fn two_jobs_that_fill_one_folder_at_once_leave_the_rows_of_one() {
    for mode in ["truncate", "nonConflict"].repeat(5) {
        let sandbox = Sandbox::new();
        at_once(&sandbox, &plugin("txtfilewriter", json!({"path": "out", "writeMode": mode})));
        let rows = sandbox.lines("out");
        assert!(rows == ["1"; 12] || rows == ["2"; 12], "{mode}: {rows:?}");
    }
}

#[test]
fn a_commit_that_is_finished_later_replaces_what_another_job_has_written_meanwhile() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        sandbox.write(format!("{name}.csv"), "id\n1\n");
    }
    let first = || copy_command(&sandbox, "a.csv", "out/", "--mode overwrite --resume");
    first().env("DATAX_ARROW_FAIL_AT", "after-sealed").run().exits(Run::AT_FAIL_POINT);
    copy(&sandbox, "b.csv", "out/", "--mode overwrite").success();
    first().run().success();
    assert_eq!(sandbox.files("out").len(), 1);
}

on_each_server!(two_jobs_that_fill_one_table_at_once_leave_the_rows_of_one);

fn two_jobs_that_fill_one_table_at_once_leave_the_rows_of_one(target: &Db) {
    let name = match target {
        Db::Postgres(_) => "postgresqlwriter",
        Db::MySql(_) => "mysqlwriter",
        Db::Sqlite(_) => "sqlitewriter",
    };
    for (key, value) in
        [("preSql", "DELETE FROM t"), ("writeMode", "overwrite"), ("writeMode", "nonConflict")]
    {
        target.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int)");
        let writer = json!({"connection": [{"jdbcUrl": target.url(), "table": ["t"]}], key: value});
        at_once(&Sandbox::new(), &plugin(name, writer));
        assert_eq!(counts(target), "12|1", "{value}");
    }
}
