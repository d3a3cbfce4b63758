//! When a journal is taken up, refused or cleared.

use serde_json::json;

use super::{Case, Target};
use crate::support::{Job, Postgres, Program, STATE, Sandbox, Store, plugin};

fn killed(target: Target, point: &str) -> Case {
    let case = Case::new(target);
    case.resume().env("DATAX_ARROW_FAIL_AT", point).run().exits(137);
    case
}

fn journal_of(case: &Case) -> String {
    format!("{STATE}/{}", case.sandbox.all_files(STATE)[0])
}

#[test]
fn a_fresh_run_clears_only_its_own_debris() {
    for point in ["after-staging:3", "after-done:2", "published-file:2", "published"] {
        let case = killed(Target::Folder, point);
        case.sandbox.write("out1/.part__other.0000.staged", "");
        assert!(case.sandbox.lines("out").contains(&"-1|old".to_owned()), "{point}");
        case.afresh().run().success();
        case.assert_exact(1, point);
        assert_eq!(case.sandbox.report()["tasks"]["reused"], 0);
        assert_eq!(case.sandbox.all_files("out1").len(), 1);
    }
}

#[test]
fn a_half_published_commit_is_no_conflict_with_itself() {
    for flags in [&[][..], &["--resume"]] {
        let case = Case::new(Target::Folder);
        std::fs::remove_file(case.sandbox.path("out/part__old")).unwrap();
        let job = case.job().set("job.content.0.writer.parameter.writeMode", "nonConflict");
        case.sandbox
            .job_command(&job)
            .env("DATAX_ARROW_FAIL_AT", "published-file:2")
            .run()
            .exits(137);
        case.sandbox.job_command(&job).args(flags).run().success();
        case.assert_exact(1, "");
    }
}

#[test]
fn a_commit_that_has_lost_a_file_is_taken_back_and_loaded_again() {
    for flags in [&[][..], &["--verify"]] {
        let case = Case::new(Target::Folder);
        case.resume().args(flags).env("DATAX_ARROW_FAIL_AT", "published-file").run().exits(137);
        let staged = &case.sandbox.all_files("out")[0];
        std::fs::remove_file(case.sandbox.path("out").join(staged)).unwrap();
        case.resume().args(flags).run().success().says("the rows are loaded again");
        case.assert_exact(1, "");
    }
}

#[test]
fn a_resumed_run_loads_the_files_as_they_are_now() {
    for changed in ["in/9.csv", "in/0.csv"] {
        let case = killed(Target::Folder, "after-done:2");
        case.sandbox.write(changed, "7|late\n");
        case.resume().run().success();
        assert_eq!(case.sandbox.lines("out"), case.sandbox.lines("in"), "{changed}");
    }
}

#[test]
fn a_corrupt_or_newer_journal_is_refused() {
    let case = killed(Target::Folder, "after-done:2");
    let (name, text) = (journal_of(&case), case.sandbox.text(journal_of(&case)));
    case.sandbox.write(&name, text.replace("in/0.csv", "in/1.csv"));
    case.resume().run().failure().says("corrupt").says("without `--resume`");
    case.sandbox.write(&name, text.replacen(r#""version":1"#, r#""version":99"#, 1));
    case.resume().run().failure().says("99");
    case.sandbox.write(&name, text);
    case.afresh().env("DATAX_ARROW_RESUME", "1").run().success().says("resuming");
    case.assert_exact(1, "");
}

#[test]
fn a_commit_without_a_mark_is_never_guessed_at() {
    let case = Case::new(Target::Sqlite);
    case.afresh().env("DATAX_ARROW_FAIL_AT", "after-sql-commit:2").run().exits(137);
    case.resume().run().failure().says("it is not known which rows of task");
    assert_eq!(case.sql("SELECT name FROM sqlite_schema WHERE name LIKE 'datax%'"), [""; 0]);
}

#[test]
fn sigterm_reports_and_leaves_the_job_resumable_and_a_second_run_is_refused() {
    let case = Case::new(Target::Folder);
    let slow = || case.afresh().args(["--channels", "1", "--max-rate", "50KiB"]);
    let mut running = slow().spawn();
    running.wait_until("a task is done", |_| {
        !case.sandbox.all_files(STATE).is_empty()
            && case.sandbox.text(journal_of(&case)).contains(r#""done""#)
    });
    case.sandbox.run(["run", "job.json"]).failure().says("another run of this job is under way");
    running.signal("TERM");
    running.wait().exits(143).says("--max-rate 50KiB --resume");
    let report = case.sandbox.report();
    assert_eq!((&report["status"], &report["resumable"]), (&json!("cancelled"), &json!(true)));
    assert_eq!(case.sandbox.lines("out"), ["-1|old"]);

    case.resume().run().success();
    case.assert_exact(1, "");
    assert_ne!(case.sandbox.report()["tasks"]["reused"], 0);
}

#[test]
fn dirty_rows_of_reused_tasks_count_and_are_kept_once() {
    let case = Case::in_sandbox(Sandbox::allowing_dirty_rows(), Target::Folder);
    for index in 0..4 {
        case.sandbox.write(format!("in/{index}.csv"), format!("{index}|a\nx{index}|b\n"));
    }
    case.resume().env("DATAX_ARROW_FAIL_AT", "before-done:3").run().exits(137);
    case.resume().run().success();
    assert_eq!(
        (case.sandbox.rejects().len(), &case.sandbox.report()["records"]["dirty"]),
        (4, &json!(4))
    );
}

/// A file may not grow past the limit, which is how a full disk looks to the process.
#[test]
fn a_full_disk_fails_cleanly_and_is_resumed() {
    let case = Case::new(Target::Folder);
    case.sandbox.write_job(&case.job().channels(1));
    let script = format!(
        "trap '' XFSZ; ulimit -f 320; exec {} run job.json --resume",
        crate::support::BINARY
    );
    Program::new("sh", case.sandbox.root())
        .args(["-c", &script])
        .run()
        .failure()
        .says("File too large");
    assert_eq!(case.sandbox.lines("out"), ["-1|old"]);
    case.sandbox.job_command(&case.job().channels(1)).args(["--resume"]).run().success();
    case.assert_exact(1, "");
}

#[test]
#[ignore = "needs MinIO and pyarrow; run tests/run"]
fn a_journal_on_s3_outlives_the_disk_needs_minio_needs_python() {
    let (case, state) = (Case::new(Target::S3(Store::minio())), Store::minio());
    let resume = || {
        let program = case.resume().args(["--state-dir", &state.url]);
        state.with_keys(program).env("AWS_ENDPOINT_URL", state.setting("endpoint"))
    };
    resume().env("DATAX_ARROW_FAIL_AT", "after-done:2").run().exits(137);
    state.download(&case.sandbox, "kept");
    let kept = case.sandbox.lines("kept").concat();
    assert!(kept.contains(r#""done""#) && !kept.contains(state.setting("accessKey")));

    let mut running = resume().args(["--max-rate", "20KiB"]).spawn();
    running.wait_until("it has the journal", |running| running.stderr().contains("resuming"));
    resume().run().failure().says("another run of this job is under way");
    running.signal("TERM");
    running.wait().exits(143);

    resume().run().success();
    case.assert_exact(1, "");
    assert_ne!(case.sandbox.report()["tasks"]["reused"], 0);
    state.download(&case.sandbox, "left");
    assert_eq!(case.sandbox.all_files("left"), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_table_is_read_on_under_a_new_snapshot_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    database.sql(
        "CREATE TABLE src AS SELECT generate_series(1, 9000) AS id; CREATE TABLE dst (id int)",
    );
    let job = Job::new(
        database.reader("src", json!({"splitPk": "id"})),
        database.writer("dst", json!({})),
    )
    .channels(2);
    let resume = || sandbox.job_command(&job).args(["--resume", "--verify"]);
    resume().env("DATAX_ARROW_FAIL_AT", "after-sql-commit:4").run().exits(137);
    assert!(
        !sandbox
            .text(format!("{STATE}/{}", sandbox.all_files(STATE)[0]))
            .contains(&database.password)
    );
    resume().run().success().says("a snapshot does not outlive its process").says("verified");
    assert_eq!(database.sql("SELECT count(*), count(DISTINCT id) FROM dst"), ["9000|9000"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_marked_pre_sql_runs_again_after_a_deadlock_needs_postgres() {
    let case = Case::new(Target::Postgres(Postgres::new()));
    case.sql(
        "CREATE SEQUENCE tries; CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;
         CREATE TRIGGER once BEFORE INSERT ON steps FOR EACH ROW EXECUTE FUNCTION once()",
    );
    case.resume().run().success();
    case.assert_exact(1, "");
}

#[test]
fn a_journal_of_version_1_is_taken_up() {
    let sandbox = Sandbox::new();
    let reader = plugin("streamreader", json!({"sliceRecordCount": 2, "column": [{"value": "x"}]}));
    let job = Job::new(reader, plugin("txtfilewriter", json!({"path": "out"}))).channels(2);
    let resume = || sandbox.job_command(&job).args(["--resume", "--job-key", "first"]);
    resume().env("DATAX_ARROW_FAIL_AT", "after-prepared").run().exits(137);

    let journal = include_str!("version-1.journal");
    sandbox.write(format!("{STATE}/{}", sandbox.all_files(STATE)[0]), journal);
    for staged in journal.split('"').filter(|text| text.ends_with(".staged")) {
        sandbox.write(staged, "y\ny\n");
    }
    resume().run().success();
    assert_eq!(sandbox.lines("out"), ["x", "x", "y", "y"]);
    assert_eq!(sandbox.all_files("out").len(), 2);
}

#[test]
fn a_failed_append_goes_on_or_starts_afresh_with_each_row_once() {
    let clean_ups = [
        ("SELECT ''", "-q"),
        ("DELETE FROM t", "-q"),
        ("DELETE FROM t WHERE id >= 0", "--restart"),
    ];
    for (clean_up, flag) in clean_ups {
        let case = Case::new(Target::Sqlite);
        let job = case.job().set("job.content.0.writer.parameter.preSql", json!([])).channels(1);
        case.sandbox.write("in/9.csv", "x|bad");
        case.sandbox.run_job(&job).failure().says("is not a number");

        std::fs::remove_file(case.sandbox.path("in/9.csv")).unwrap();
        case.sql(clean_up);
        case.sandbox.job_command(&job).args([flag]).run().success();
        let loaded = case.sql("SELECT id || '|' || name FROM t WHERE id >= 0 ORDER BY id");
        assert_eq!(loaded, Vec::from_iter(super::source_rows()));
    }
}

#[test]
fn a_copy_finds_the_journal_that_version_1_left_for_the_same_command() {
    for (source, target, name) in [
        ("/nowhere/a.csv", "/nowhere/out/", "03736cd25839d153"),
        ("/nowhere/a.parquet", "/nowhere/b.tsv", "65561dd006c64aa8"),
        ("mysql://127.0.0.1:1/db?table=t", "sqlite:///nowhere/a.db", "b06a6d20c83703d4"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(format!("state/{name}.journal"), "no journal\n");
        let copy = sandbox.run(["copy", source, target, "--state-dir", "state", "--resume"]);
        copy.failure().says(&format!("{name}.journal: it is corrupt"));
    }
}
