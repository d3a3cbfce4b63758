//! Incremental loads, and their watermarks.

use serde_json::json;
use twox_hash::XxHash64;

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::{Job, STATE, Sandbox, Store, plugin};

on_each_server!(equal_late_and_null_rows_all_arrive);

fn equal_late_and_null_rows_all_arrive(source: &Db) {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, name varchar(9), at timestamp NULL);
         INSERT INTO t VALUES (1, 'old', '2031-01-01 00:00:00'), (2, 'b', '2031-01-02 12:00:00')",
    );
    let run = || copy(&sandbox, &source.url(), &target.url(), "--incremental at --lookback 5m");
    let (read, names) = (
        || sandbox.report()["records"]["read"].clone(),
        || target.sql("SELECT name FROM t ORDER BY id").join(" "),
    );
    run().success().says("reads everything");
    source.sql(
        "INSERT INTO t VALUES (3, 'equal', '2031-01-02 12:00:00'), (4, 'late', '2031-01-02 11:56:00'), (5, 'null', NULL);
         UPDATE t SET name = 'changed', at = '2031-01-03 00:00:00' WHERE id = 2",
    );
    // A run that fails leaves the watermark where it was.
    target.sql("CREATE TRIGGER refuse BEFORE INSERT ON t WHEN new.id = 4 BEGIN SELECT RAISE(ABORT, 'no'); END");
    let flags = "--incremental at --lookback 5m --write fireTriggers=true";
    copy(&sandbox, &source.url(), &target.url(), flags).failure();
    target.sql("DROP TRIGGER refuse");
    run().success();
    assert_eq!((read(), names()), (json!(4), "old changed equal late null".to_owned()));
    run().success();
    assert_eq!((read(), names()), (json!(0), "old changed equal late null".to_owned()));

    let shown = sandbox.run(["state", "show"]).success().stdout;
    assert!(shown.contains("at = 2031-01-03 00:00:00"), "{shown}");
    sandbox.run(["state", "reset", shown.split(':').next().unwrap()]).success();
    run().success();
    assert_eq!(read(), 5);
}

with_databases!(the_hour_that_a_zone_shows_twice_loses_no_row: needs_mariadb(mariadb), needs_mysql(mysql));

fn the_hour_that_a_zone_shows_twice_loses_no_row(source: &Db) {
    let sandbox = Sandbox::new();
    source.sql("CREATE TABLE t (id int, at timestamp NULL, KEY (at))");
    // In New York, these are 01:50 and then 01:10.
    for (id, time) in [(1, "05:50"), (2, "06:10")] {
        source.sql(&format!(
            "SET time_zone = '+00:00'; INSERT INTO t VALUES ({id}, '2031-11-02 {time}')"
        ));
        copy(&sandbox, &source.table("t"), "out/", "--incremental at").success();
        assert_eq!(sandbox.report()["records"]["written"], 1);
    }
}

fn daily_job(source: &Db) -> Job {
    let reader = json!({"connection": [{"jdbcUrl": source.url(), "table": ["t"]}], "incremental": {"column": "n"}});
    Job::new(
        plugin("sqlitereader", reader),
        plugin("txtfilewriter", json!({"path": "out/dt=${day}", "writeMode": "append"})),
    )
}

#[test]
fn files_get_each_row_once_from_day_to_day_and_across_a_kill() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (NULL)");
    let on = |day: u32| {
        sandbox.job_command(&daily_job(&source)).args([format!("-Dday=2031-01-{day:02}")])
    };
    on(1).run().success();
    on(2).run().success();
    assert_eq!(sandbox.files("out").len(), 1);
    for (n, point) in [(3, "after-committed"), (4, "published"), (5, "after-done")] {
        source.sql(&format!("INSERT INTO t VALUES ({n})"));
        on(n).env("DATAX_ARROW_FAIL_AT", point).run().exits(crate::support::Run::AT_FAIL_POINT);
        on(n + 10).run().success();
    }
    assert_eq!(sandbox.lines("out"), ["1", "2", "3", "4", "5", "null"]);
    for value in ["5", "0", "NULL"] {
        source.sql(&format!("INSERT INTO t VALUES ({value})"));
        on(20).run().success();
        assert_eq!(sandbox.report()["records"]["written"], 1);
    }

    sandbox.run(["state", "reset", "job.json", "-Dday=20310305"]).success();
    on(21).run().success();
    assert_eq!(sandbox.report()["records"]["written"], 9);
}

#[test]
fn the_first_rows_without_a_value_are_appended_once() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (n int)");
    for rows in ["(1)", "(NULL), (2)", "(3)"] {
        source.sql(&format!("INSERT INTO t VALUES {rows}"));
        sandbox.job_command(&daily_job(&source)).args(["-Dday=1"]).run().success();
    }
    assert_eq!(sandbox.lines("out"), ["1", "2", "3", "null"]);
}

#[test]
fn an_upsert_takes_a_row_from_far_below_the_watermark() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql("CREATE TABLE t (id int PRIMARY KEY, at date)");
    for row in ["1, '2999-01-01'", "2, '2031-01-01'"] {
        source.sql(&format!("INSERT INTO t VALUES ({row})"));
        copy(&sandbox, &source.url(), &target.url(), "--incremental at").success();
    }
    assert_eq!(target.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}

#[test]
fn a_writer_that_would_delete_earlier_rows_is_refused() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let job = daily_job(&source).set("job.content.0.writer.parameter.writeMode", "truncate");
    let on = |day: &str| sandbox.job_command(&job).args(["-D", day]).run();
    on("day=20310101").success();
    source.sql("INSERT INTO t VALUES (2)");
    on("day=20310101").failure().says("would delete out/dt=20310101/");
    on("day=20310102").success();
    assert_eq!(sandbox.lines("out"), ["1", "2"]);

    target.sql("CREATE TABLE t (n int)");
    let table = json!({"connection": [{"jdbcUrl": target.url(), "table": ["t"]}], "writeMode": "overwrite"});
    sandbox.write_job(&job.set("job.content.0.writer", plugin("sqlitewriter", table)));
    sandbox.run(["check", "job.json"]).failure().says("would delete all rows of").says("upserts");
}

#[test]
fn a_watermark_of_version_1_opens_and_a_damaged_one_is_refused() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (41), (42), (43)");
    let (stored, file) =
        (include_str!("version-1.watermark.json"), "state/watermarks/585a1bfbacc5f822.json");
    let run = |text: &str| {
        sandbox.write(file, text);
        sandbox
            .job_command(&daily_job(&source))
            .args(["-Dday=1", "--state-dir", "state", "--job-key", "daily"])
            .run()
    };
    run(&stored.replace(r#""version": 1"#, r#""version": 3"#)).failure().says("newer release");
    run(&stored[..40]).failure().says("corrupt").says("state reset");
    run(stored).success();
    assert_eq!(sandbox.lines("out"), ["43"]);
}

#[test]
fn a_watermark_of_version_1_moves_into_the_target_and_then_knows_its_ties() {
    let sandbox = Sandbox::new();
    let source = rusqlite::Connection::open(sandbox.path("shop.db")).unwrap();
    source.execute_batch("CREATE TABLE t (n int); INSERT INTO t VALUES (41), (42), (43)").unwrap();
    let job = daily_job(&Db::sqlite())
        .set("job.content.0.reader.parameter.connection.0.jdbcUrl", "sqlite://shop.db");
    // As version 1 has named it: by its places, and the folder that those start at.
    let places = format!(
        "sqlite://shop.db t by n -> out/dt=DATE {}",
        sandbox.root().canonicalize().unwrap().display()
    );
    let name = format!(
        "{STATE}/datax-arrow/watermarks/{:016x}.json",
        XxHash64::oneshot(0, places.as_bytes())
    );
    sandbox.write(&name, include_str!("version-1.watermark.json"));
    let on =
        |day: u32| sandbox.job_command(&job).args([format!("-Dday=2031010{day}")]).run().success();
    on(1);
    assert!(!sandbox.path(&name).exists());
    std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    source.execute_batch("INSERT INTO t VALUES (42)").unwrap();
    on(2);
    assert_eq!(sandbox.lines("out"), ["42", "43"]);
}

#[test]
fn a_version_2_position_opens() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (41), (42), (NULL)");
    let run = || {
        sandbox
            .job_command(&daily_job(&source))
            .args(["-Dday=1", "--job-key", "daily"])
            .run()
            .success()
    };
    run();
    let name =
        sandbox.all_files("out").into_iter().find(|name| name.ends_with(".position")).unwrap();
    sandbox.write(format!("out/{name}"), include_str!("version-2.position"));
    std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    source.sql("INSERT INTO t VALUES (42), (43)");
    run();
    assert_eq!(sandbox.lines("out"), ["41", "42", "42", "43", "null"]);
}

#[test]
fn only_files_that_are_not_loaded_yet_are_read() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    let run = || copy(&sandbox, "in/*.csv", &target.table("t"), "--incremental");
    sandbox.write("in/b.csv", "n\n1\n");
    run().success();
    sandbox.write("in/a.csv", "n\n2\n");
    run().success();
    run().success();
    assert_eq!(target.sql("SELECT n FROM t"), ["1", "2"]);
    sandbox.write("in/b.csv", "n\n1\n3\n");
    run().failure().says("b.csv has changed since it was loaded");
    copy(&sandbox, "in/*.csv", &target.table("t"), "--incremental --mode overwrite")
        .failure()
        .says("--mode upsert");
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_watermark_can_live_on_a_store_needs_minio() {
    let (sandbox, store, source) = (Sandbox::new(), Store::minio(), Db::sqlite());
    source.sql("CREATE TABLE t (n int)");
    for n in 1..=3 {
        source.sql(&format!("INSERT INTO t VALUES ({n})"));
        let flags = format!("--incremental n --state-dir {}", store.url);
        let command = store.with_keys(copy_command(&sandbox, &source.table("t"), "out/", &flags));
        command.env("AWS_ENDPOINT_URL", store.setting("endpoint")).run().success();
        assert_eq!(sandbox.report()["records"]["written"], 1);
    }
}

#[test]
fn false_in_any_spelling_turns_it_off() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    for _ in 0..2 {
        copy(&sandbox, "in.csv", "out/", "--mode append --read incremental=False").success();
        assert_eq!(sandbox.report()["records"]["written"], 1);
    }
}
