//! Retries of a scheduler, which may not know how the attempt before has ended.

use crate::support::{Run, Sandbox};

fn append(sandbox: &Sandbox, flags: &str) -> Run {
    let command = ["copy", "in.csv", "out/", "--to=jsonl", "--mode=append", "--report=report.json"];
    sandbox.command(command).args(flags.split_whitespace()).run()
}

fn with_one_row() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    sandbox
}

#[test]
fn a_run_that_has_succeeded_only_repeats_its_report() {
    let sandbox = with_one_row();
    sandbox.write(".state/datax-arrow/runs/2001-01/old", "");
    append(&sandbox, "--run-id monday").success();
    let first = sandbox.report()["files"].take();
    append(&sandbox, "--run-id monday --retry").success().says("earlier attempt");
    assert_eq!((sandbox.lines("out").len(), sandbox.report()["files"].take()), (1, first));
    assert!(!sandbox.path(".state/datax-arrow/runs/2001-01").exists());

    append(&sandbox, "--run-id monday --where id>0").failure().says("another job");
    append(&sandbox, "--run-id tuesday").success();
    assert_eq!(sandbox.lines("out").len(), 2);
}

#[test]
fn an_append_is_retried_only_where_its_earlier_attempt_is_known() {
    let sandbox = with_one_row();
    append(&sandbox, "--run-id monday --state-dir first").success();
    for _ in 0..2 {
        append(&sandbox, "--run-id monday --retry --state-dir other").failure().says("no record");
    }
    assert_eq!(sandbox.lines("out").len(), 1);

    std::fs::remove_file(sandbox.path("in.csv")).unwrap();
    append(&sandbox, "--run-id tuesday").failure();
    sandbox.write("in.csv", "id\n2\n");
    append(&sandbox, "--run-id tuesday --retry").success();
    assert_eq!(sandbox.lines("out").len(), 2);
}
