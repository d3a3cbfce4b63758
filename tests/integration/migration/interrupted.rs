//! Runs that are killed, stopped or refused, and what the next one makes of their tables.

use serde_json::json;

use super::{Db, copy, copy_command, on_each_server};
use crate::support::{Job, Run, STATE, Sandbox, plugin};

const FAIL_AT: &str = "DATAX_ARROW_FAIL_AT";

fn source() -> Db {
    let source = Db::sqlite();
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE INDEX by_v ON t (v);
         INSERT INTO t VALUES (1, 5), (2, 6)",
    );
    source
}

on_each_server!(a_table_gets_its_indexes_after_a_kill_in_pre_sql);

fn a_table_gets_its_indexes_after_a_kill_in_pre_sql(target: &Db) {
    let (sandbox, source) = (Sandbox::new(), source());
    for flag in ["--resume", "-q"] {
        let run = || {
            copy_command(&sandbox, &source.table("t"), &target.url(), flag)
                .args(["--write", "preSql=DELETE FROM @table"])
        };
        run().env(FAIL_AT, "renamed-stage").run().exits(Run::AT_FAIL_POINT);
        run().run().success();
        assert_eq!(target.indexes("t"), ["v|0"], "{flag}");
        assert_eq!(target.sql("SELECT id, v FROM t ORDER BY id"), ["1|5", "2|6"]);
        assert_eq!(target.tables(), ["t"]);
        target.sql("DROP TABLE t");
    }
}

#[test]
fn a_stage_that_was_made_just_before_a_kill_is_dropped_by_the_next_run() {
    let (sandbox, source, target) = (Sandbox::new(), source(), Db::sqlite());
    let run = || copy_command(&sandbox, &source.table("t"), &target.url(), "");
    run().env(FAIL_AT, "before-prepared").run().exits(Run::AT_FAIL_POINT);
    run().run().success();
    assert_eq!(target.tables(), ["t"]);
}

#[test]
fn sigterm_drops_the_stages_of_a_run_that_was_not_asked_to_be_resumable() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    sandbox.write("t.csv", format!("id\n{}", "1\n".repeat(100_000)));
    let mut running = copy_command(&sandbox, "t.csv", &target.url(), "--max-rate 1KiB").spawn();
    running.wait_until("the tasks are planned", |_| {
        let journals = sandbox.all_files(STATE);
        let text = |name| sandbox.text(format!("{STATE}/{name}"));
        journals.iter().any(|name| text(name).contains(r#""split""#))
    });
    assert_ne!(target.tables(), [""; 0]);
    running.signal("TERM");
    running.wait().exits(143);
    assert_eq!(target.tables(), [""; 0]);
}

#[test]
fn rows_of_a_commit_that_fails_on_resuming_are_not_counted_as_committed() {
    let (sandbox, source, target) = (Sandbox::new(), source(), Db::sqlite());
    let run = || copy_command(&sandbox, &source.table("t"), &target.url(), "--resume");
    run().env(FAIL_AT, "after-sealed").run().exits(Run::AT_FAIL_POINT);
    target.sql("CREATE TABLE t (id int, v int); INSERT INTO t VALUES (9, 9)");
    run().run().failure();
    assert_eq!(sandbox.report()["records"]["committed"], 0);
    assert_eq!(target.sql("SELECT id FROM t"), ["9"]);
}

#[test]
fn a_plan_is_aborted_after_its_table_has_gone() {
    let (sandbox, source, target) = (Sandbox::new(), source(), Db::sqlite());
    let reader = json!({"connection": [{"jdbcUrl": source.url()}], "tables": ["t"]});
    let writer = json!({
        "connection": [{"jdbcUrl": target.url(), "table": ["@table"]}],
        "createTable": true,
    });
    sandbox.write_job(&Job::new(plugin("sqlitereader", reader), plugin("sqlitewriter", writer)));
    sandbox.run(["plan", "job.json", "--out", "plan"]).success();
    assert_ne!(target.tables(), [""; 0]);
    source.sql("DROP TABLE t");
    sandbox.run(["abort", "plan"]).success();
    assert_eq!(target.tables(), [""; 0]);
}

#[test]
fn the_remedy_for_a_dirty_row_does_not_append_the_other_rows_again() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    target.sql("CREATE TABLE t (id int, v decimal(5,1))");
    sandbox.write("b1.csv", "id,v\n1,1.5\n");
    sandbox.write("b2.csv", "id,v\n2,1.55\n");
    let append = |source: &str, more: &str| {
        copy(&sandbox, source, &target.table("t"), &format!("--mode append --channels 1 {more}"))
    };
    append("b?.csv", "").failure().says("--round");
    for (source, more) in [("b?.csv", "--round --resume"), ("./b?.csv", "--max-errors 1")] {
        append(source, more).failure().says("would add again");
        assert_eq!(target.sql("SELECT id FROM t"), ["1"]);
    }
    target.sql("DELETE FROM t");
    append("b?.csv", "--round").success();
    assert_eq!(target.sql("SELECT id, v FROM t ORDER BY id"), ["1|1.5", "2|1.6"]);
    assert_eq!(sandbox.all_files(STATE), [""; 0]);
}
