//! `plan --out`, `work` and `commit` into every kind of target, with workers that die or come twice.

use super::{Case, Target, on_every_target};
use crate::support::{Program, Run};

impl Case {
    /// In two groups of two tasks.
    fn plan(&self) {
        self.sandbox.write_job(&self.job().set("core.container.taskGroup.channel", 1));
        self.sandbox.run(["plan", "job.json", "--out", "plan", "--verify"]).success();
    }

    fn step(&self, command: &str) -> Program {
        self.sandbox.command([command, "plan", "--job", "job.json"])
    }

    fn work(&self, group: usize) -> Program {
        self.step("work").args(["--group", &group.to_string()])
    }

    fn commit(&self) -> Program {
        self.step("commit").args(["--report", "report.json"])
    }
}

fn a_group_that_runs_twice_or_twice_at_once_doubles_nothing(case: &Case) {
    case.plan();
    let copies = [0, 0, 0].map(|group| case.work(group).spawn());
    copies.into_iter().for_each(|copy| drop(copy.wait().success()));
    case.commit().run().failure().says("group 1 is not done");
    (0..2).for_each(|_| drop(case.work(1).run().success()));
    case.commit().run().success().says("verified");
    case.work(1).run().success().says("commit has begun");
    let first = case.sandbox.report();
    case.commit().run().success().says("committed already");
    for key in ["records", "files", "counters", "startedAt"] {
        assert_eq!(case.sandbox.report()[key], first[key]);
    }
    assert_eq!((&first["taskGroups"], &first["tasks"]["reused"]), (&2.into(), &0.into()));
    case.assert_exact(1, "copies");
}
on_every_target!(a_group_that_runs_twice_or_twice_at_once_doubles_nothing);

fn workers_and_commits_that_are_killed_are_made_up_for(case: &Case) {
    let killed = |program: Program, point| {
        program.env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT)
    };
    case.plan();
    let points = match case.has_tables() {
        true => ["before-committing", "after-sql-commit", "after-done"],
        false => ["after-staging", "after-staging:2", "after-done"],
    };
    for point in points {
        killed(case.work(0), point);
    }
    (0..2).for_each(|group| drop(case.work(group).run().success()));
    for point in
        ["before-sealed", "after-sealed", "before-committed", "after-committed", "before-posted"]
    {
        killed(case.commit(), point);
    }
    case.commit().run().success();
    case.assert_exact(1, "kills");
}
on_every_target!(workers_and_commits_that_are_killed_are_made_up_for);

/// By then the marks are gone from a table, so nothing there would keep it out.
fn a_worker_that_wakes_after_the_commit_changes_nothing(case: &Case) {
    case.plan();
    let late = case.work(0).spawn_asleep(&case.sandbox.path("pipe"));
    (0..2).for_each(|group| drop(case.work(group).run().success()));
    case.commit().run().success();
    let _awake = std::fs::File::open(case.sandbox.path("pipe")).unwrap();
    late.wait().success().says("commit has begun");
    case.assert_exact(1, "late");
}
on_every_target!(a_worker_that_wakes_after_the_commit_changes_nothing);

fn an_aborted_plan_leaves_nothing_staged(case: &Case) {
    case.plan();
    case.work(0).run().success();
    case.work(1).env("DATAX_ARROW_FAIL_AT", "before-done").run().exits(Run::AT_FAIL_POINT);
    (0..2).for_each(|_| drop(case.step("abort").run().success()));
    case.work(1).run().failure().says("the plan was aborted");
    case.commit().run().failure().says("the plan was aborted");
    match &case.target {
        Target::Folder => assert_eq!(case.sandbox.all_files("out"), ["part__old"]),
        Target::S3(store) => {
            store.download(&case.sandbox, "copy");
            assert_eq!(case.sandbox.all_files("copy"), ["part__old"]);
        }
        _ => {
            assert_eq!(case.sql("SELECT run FROM datax_arrow_commits"), [""; 0]);
            assert_eq!(case.sql("SELECT name FROM steps"), ["pre"]);
            case.sql("DELETE FROM steps");
        }
    }
    case.plan();
    (0..2).for_each(|group| drop(case.work(group).run().success()));
    case.commit().run().success();
    case.step("abort").run().failure().says("is committed");
    case.assert_exact(1, "the next plan");
}
on_every_target!(an_aborted_plan_leaves_nothing_staged);
