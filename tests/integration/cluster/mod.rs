//! Plans for many workers. `recovery/plans.rs` has what holds for every kind of target.

mod databases;
mod launchers;

use serde_json::{Value, json};

use crate::support::{Job, Program, REPOSITORY, Run, Sandbox, Store, plugin};

/// Three files of one row each, of which the first `dirty` are, into text. Each is a group.
fn three_groups(sandbox: &Sandbox, dirty: usize) -> Job {
    for n in 0..3 {
        sandbox
            .write(format!("in/{n}.csv"), if n < dirty { "x".to_owned() } else { n.to_string() });
    }
    let reader =
        plugin("txtfilereader", json!({"path": "in", "column": [{"index": 0, "type": "long"}]}));
    let job = Job::new(reader, plugin("txtfilewriter", json!({"path": "out"})));
    one_channel_a_group(job.channels(3))
}

fn one_channel_a_group(job: Job) -> Job {
    job.set("core.container.taskGroup.channel", 1)
}

impl Sandbox {
    /// Saves `job`, and gives the command that plans it into `plan`.
    fn plan(&self, job: &Job) -> Program {
        self.write_job(job);
        self.command(["plan", "job.json", "--out", "plan", "--report", "report.json"])
    }

    fn work(&self, group: usize) -> Program {
        self.command(["work", "plan", "--group", &group.to_string()])
    }

    /// Runs every group that the report of [`Self::plan`] counts.
    #[track_caller]
    fn work_all(&self, more: &[&str]) {
        let groups = self.report()["taskGroups"].as_u64().unwrap() as usize;
        let workers: Vec<_> =
            (0..groups).map(|group| self.work(group).args(more).spawn()).collect();
        workers.into_iter().for_each(|worker| drop(worker.wait().success()));
    }

    fn commit(&self) -> Program {
        self.command(["commit", "plan", "--report", "report.json"])
    }
}

fn note_in(file: &str, on_failure: bool) -> Value {
    json!({"pluginName": "exec", "onFailure": on_failure, "parameter": {"command": ["tee", "-a", file]}})
}

fn statuses(sandbox: &Sandbox, file: &str) -> Vec<Value> {
    let status = |line| serde_json::from_str::<Value>(line).unwrap()["status"].clone();
    sandbox.text(file).lines().map(status).collect()
}

#[test]
fn handlers_run_once_and_the_commit_reports_on_all_groups() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let job = three_groups(&sandbox, 1).set("job.preHandler", note_in("before", false));
    let planned = sandbox.plan(&job.set("job.postHandler", note_in("after", true))).run().success();
    assert!(planned.stdout.starts_with("3 tasks in 3 groups"), "{}", planned.stdout);
    sandbox.run(["plan", "job.json", "--out", "plan"]).failure().says("has not ended");
    sandbox.commit().run().failure().says("groups 0, 1, 2 are not done");
    sandbox.work(3).run().failure().says("its groups are 0 to 2");
    (0..3).for_each(|group| drop(sandbox.work(group).run().success()));
    assert_eq!(sandbox.files("out"), [""; 0]);
    (0..2).for_each(|_| drop(sandbox.commit().run().success()));
    assert_eq!(sandbox.lines("out"), ["1", "2"]);
    let report = sandbox.report();
    assert_eq!(
        report["records"],
        json!({"read": 3, "written": 2, "dirty": 1, "filtered": 0, "committed": 2})
    );
    assert_eq!(report["files"].as_array().unwrap().len(), sandbox.files("out").len());
    assert_eq!(
        [statuses(&sandbox, "before"), statuses(&sandbox, "after")],
        [["running"], ["succeeded"]]
    );
}

#[test]
fn a_group_fails_by_its_own_dirty_rows_and_the_commit_by_those_of_all() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let job = three_groups(&sandbox, 2).set("job.postHandler", note_in("after", true));
    sandbox.plan(&job.clone().setting("errorLimit.record", 0)).run().success();
    assert_eq!([0, 1, 2].map(|group| sandbox.work(group).run().code), [1, 1, 0]);
    sandbox.run(["abort", "plan"]).success();

    for (key, limit) in [
        ("errorLimit.record", json!(1)),
        ("errorLimit.percentage", json!(0.5)),
        ("minRecords", json!(2)),
    ] {
        sandbox.plan(&job.clone().setting(key, limit)).run().success();
        sandbox.work_all(&[]);
        sandbox.commit().run().failure().says(key).says("the plan is aborted");
        assert_eq!(sandbox.all_files("out"), [""; 0]);
    }
    assert_eq!(statuses(&sandbox, "after"), ["failed"; 4]);
}

#[test]
fn a_group_gets_its_share_of_the_rate() {
    let sandbox = Sandbox::new();
    let reader =
        plugin("streamreader", json!({"sliceRecordCount": 100, "column": [{"value": "x"}]}));
    let job = Job::new(reader, plugin("streamwriter", json!({"print": false})));
    sandbox
        .plan(&one_channel_a_group(job.channels(4).setting("speed.record", 400)))
        .run()
        .success();
    sandbox.work(0).args(["--report", "report.json"]).run().success();
    // A limit can only make a job slower than this, however busy the machine.
    assert!(sandbox.report()["elapsedSeconds"].as_f64().unwrap() > 0.9);
}

#[test]
fn rows_that_cannot_be_taken_back_are_never_written_twice() {
    let sandbox = Sandbox::new();
    let job =
        three_groups(&sandbox, 0).set("job.content.0.writer", plugin("streamwriter", json!({})));
    sandbox.plan(&job).run().success();
    let late = sandbox.work(0).spawn_asleep(&sandbox.path("pipe"));
    assert_eq!(sandbox.work(0).run().success().stdout, "0\n");
    let _awake = std::fs::File::open(sandbox.path("pipe")).unwrap();
    assert_eq!(late.wait().failure().says("a repeat would double").stdout, "");
    assert_eq!(sandbox.work(0).run().success().stdout, "");

    sandbox.work(1).env("DATAX_ARROW_FAIL_AT", "before-done").run().exits(Run::AT_FAIL_POINT);
    assert_eq!(sandbox.work(1).run().failure().says("has begun task 1").stdout, "");
}

#[test]
fn a_worker_takes_the_plans_folder_zone_and_variables_wherever_it_starts() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
    sandbox.write("in.csv", "2031-01-02 00:00:00+00:00\n");
    let column = json!([{"index": 0, "type": "timestamp", "format": "yyyy-MM-dd HH:mm:ssXXX"}]);
    let reader = plugin("txtfilereader", json!({"path": "in.csv", "column": column}));
    let job = Job::new(reader, plugin("txtfilewriter", json!({"path": "${out}"})));
    sandbox.plan(&job).args(["-Dout=lake"]).run().success();
    let plan = sandbox.path("plan").display().to_string();
    let work =
        elsewhere.command(["work", &plan, "--group=0", "--report=own.json", "--rejects=own.jsonl"]);
    work.env("TZ", "America/Lima").run().success();
    elsewhere.run(["commit", &plan]).success();
    assert_eq!(sandbox.lines("lake"), ["2031-01-02 08:00:00"]);
    assert_eq!(elsewhere.files("."), ["own.json", "own.jsonl"]);
}

#[test]
fn a_source_that_changes_after_the_plan_fails_its_worker() {
    let sandbox = Sandbox::new();
    sandbox.plan(&three_groups(&sandbox, 0)).run().success();
    sandbox.write("in/0.csv", "7\n8\n");
    sandbox.work(0).run().failure().says("in/0.csv");
}

#[test]
fn an_incremental_plan_moves_its_watermark_only_at_the_commit() {
    let sandbox = Sandbox::new();
    let job = three_groups(&sandbox, 0).set("job.content.0.reader.parameter.incremental", true);
    let job = job.set("job.content.0.writer.parameter.writeMode", "append");
    let plan = |tasks: usize| {
        sandbox.plan(&job).args(["--state-dir", "state"]).run().success();
        assert_eq!(sandbox.report()["tasks"]["total"], tasks);
        sandbox.work_all(&[]);
    };
    plan(3);
    sandbox.run(["abort", "plan"]).success();
    let load = |tasks| {
        plan(tasks);
        sandbox.commit().run().success();
    };
    load(3);
    sandbox.write("in/3.csv", "3");
    load(1);
    load(0);
    assert_eq!(sandbox.lines("out"), ["0", "1", "2", "3"]);
}

#[test]
fn a_plan_that_is_missing_damaged_or_newer_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.work(0).run().failure().says("there is no plan in");
    sandbox.plan(&three_groups(&sandbox, 0)).run().success();
    let whole: Value = serde_json::from_str(&sandbox.text("plan/plan.json")).unwrap();
    for (pointer, value, message) in [
        ("/version", json!(2), "from a newer release"),
        ("/run", json!("../in"), "corrupt"),
        ("/groups/0/tasks/0", json!(9), "corrupt"),
        ("/groups/0/channels", json!(0), "corrupt"),
        ("/steps/1/entry", json!(9), "corrupt"),
        ("/steps", json!([]), "corrupt"),
    ] {
        let mut changed = whole.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        sandbox.write("plan/plan.json", changed.to_string());
        sandbox.work(0).run().failure().says(message);
        sandbox.commit().run().failure().says(message);
    }
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_plan_on_a_store_ends_like_a_local_one_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    sandbox.write_job(&three_groups(&sandbox, 0));
    let run = |args: &[&str]| {
        store
            .with_keys(sandbox.command(args))
            .env("AWS_ENDPOINT_URL", store.setting("endpoint"))
            .run()
    };
    for ending in ["abort", "commit"] {
        run(&["plan", "job.json", "--out", &store.url]).success();
        for group in ["0", "1", "2", "0"] {
            run(&["work", &store.url, "--group", group]).success();
        }
        run(&[ending, &store.url]).success();
    }
    assert_eq!(
        (sandbox.lines("out"), sandbox.all_files("out").len()),
        (["0", "1", "2"].map(String::from).into(), 3)
    );
}

#[test]
fn a_plan_of_version_1_is_worked_on_and_committed() {
    let (sandbox, stored) =
        (Sandbox::new(), format!("{REPOSITORY}/tests/integration/cluster/version-1"));
    Program::new("cp", sandbox.root()).args(["-r", &stored, "plan"]).run().success();
    assert_eq!([0, 1].map(|group| sandbox.work(group).run().success().stdout), ["", "hello\n"]);
    sandbox.commit().run().success();
    assert_eq!(sandbox.report()["records"]["written"], 2);
}
