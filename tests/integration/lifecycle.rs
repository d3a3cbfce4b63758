//! A run from its handlers to its report: dirty rows, limits, failures and signals.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

fn typed_copy(write_mode: &str) -> Job {
    let column =
        json!([{"index": 0, "name": "id", "type": "long"}, {"index": 1, "type": "string"}]);
    Job::new(
        plugin("txtfilereader", json!({"path": "in", "column": column})),
        plugin("txtfilewriter", json!({"path": "out", "writeMode": write_mode})),
    )
}

fn generated(rows: u64, writer: Value) -> Job {
    let column = json!([{"type": "long", "incr": "1"}, {"random": "10, 10"}]);
    Job::new(plugin("streamreader", json!({"sliceRecordCount": rows, "column": column})), writer)
}

fn discarded(rows: u64) -> Job {
    generated(rows, plugin("streamwriter", json!({"print": false})))
}

fn saving_report_as(name: &str) -> Value {
    json!({"pluginType": "handler", "pluginName": "exec", "parameter": {"command": ["tee", name]}})
}

#[track_caller]
fn assert_counts_add_up(report: &Value) {
    let count = |name| report["records"][name].as_u64().unwrap();
    assert_eq!(count("read"), count("written") + count("dirty") + count("filtered"));
}

#[test]
fn the_error_limit_is_exact_and_every_dirty_row_is_kept() {
    let sandbox = Sandbox::new();
    let line =
        |n: usize| if n.is_multiple_of(2000) { format!("x{n},b\n") } else { format!("{n},a\n") };
    sandbox.write("in/a.csv", (1..=100_000).map(line).collect::<String>());

    for limit in [0, 49] {
        let job = typed_copy("truncate").setting("errorLimit.record", limit);
        sandbox.run_job(&job).failure().says("the first is in/a.csv, line 2000, column `id`");
        assert_eq!(sandbox.report()["status"], "failed");
        assert_counts_add_up(&sandbox.report());
        assert_eq!(sandbox.all_files("out"), [""; 0]);
    }

    let run = sandbox.run_job(&typed_copy("truncate").setting("errorLimit.record", 50)).success();
    assert_eq!(run.stderr.matches("dirty row:").count(), 10);
    assert!(run.stderr.contains("50 ROWS DIRTY"));
    assert_eq!(
        sandbox.report()["records"],
        json!({"read": 100_000, "written": 99_950, "dirty": 50, "filtered": 0, "committed": 99_950})
    );
    assert_eq!(sandbox.lines("out").len(), 99_950);
    let rejects = sandbox.rejects();
    let lines: Vec<_> = rejects.iter().map(|reject| reject["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, (1..=50).map(|n| n * 2000).collect::<Vec<_>>());
    assert_eq!(rejects[0]["file"], "in/a.csv");
    assert_eq!(rejects[0]["column"], "id");
    assert_eq!(rejects[0]["record"], json!(["x2000", "b"]));
}

#[test]
fn a_failed_truncate_leaves_the_old_files_and_nothing_else() {
    let sandbox = Sandbox::allowing_dirty_rows();
    sandbox.write("out/part__old", "old\n");
    sandbox.write("in/a.csv", "1,a\n");
    sandbox.write("in/b.csv", "2,b\nbad,b\n3,b\n");
    let job = typed_copy("truncate").channels(1);
    for (key, limit) in
        [("errorLimit.record", 0.0), ("errorLimit.percentage", 0.1), ("minRecords", 4.0)]
    {
        sandbox.run_job(&job.clone().setting(key, limit.to_string())).failure().says(key);
        assert_eq!(sandbox.all_files("out"), ["part__old"]);
        assert_eq!(sandbox.report()["records"]["committed"], 0);
    }
    sandbox.run_job(&job).success();
    assert_eq!(sandbox.lines("out"), ["1,a", "2,b", "3,b"]);
    assert_eq!(sandbox.report()["files"].as_array().unwrap().len(), 2);
}

#[test]
fn a_failed_rename_fails_the_job_and_leaves_only_the_old_files() {
    let sandbox = Sandbox::new();
    sandbox.write("out/part__old", "old\n");
    let writer = plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}));
    let mut running = sandbox
        .job_command(&generated(1000, writer).channels(3).setting("speed.record", 2000))
        .spawn();
    running.wait_until("the staged files", |_| sandbox.all_files("out").len() == 4);
    std::fs::remove_file(sandbox.path("out").join(&sandbox.all_files("out")[1])).unwrap();
    running.wait().failure().says("cannot publish");
    assert_eq!(sandbox.all_files("out"), ["part__old"]);
}

#[test]
fn a_signal_cleans_up_and_still_reports() {
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let sandbox = Sandbox::new();
        sandbox.write("out/part__old", "old\n");
        let writer = plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}));
        let job = generated(1 << 40, writer).channels(3).setting("speed.record", 1000);
        let mut running = sandbox.job_command(&job).spawn();
        running.wait_until("a staged file", |_| sandbox.all_files("out").len() > 1);
        running.signal(signal);
        running.wait().exits(status);
        assert_eq!(sandbox.all_files("out"), ["part__old"]);
        assert_eq!(sandbox.report()["status"], "cancelled");
        assert_counts_add_up(&sandbox.report());
    }
}

#[test]
fn an_invalid_job_has_a_report_too() {
    let sandbox = Sandbox::new();
    sandbox.write("job.json", "{");
    sandbox.run(["run", "job.json", "--report", "report.json"]).failure();
    let report = sandbox.report();
    assert_eq!((&report["status"], &report["records"]["read"]), (&json!("failed"), &json!(0)));
    assert_eq!(report["error"]["message"], "job.json:1:2: the `{` on line 1 is not closed");
}

/// Whether `new` has all that `old` has, in the same places.
fn keeps(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => {
            fields.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        Value::Array(items) => items.iter().enumerate().all(|(at, old)| keeps(&new[at], old)),
        _ => new == old,
    }
}

#[test]
fn reports_of_version_1_open_and_keep_every_field() {
    let samples: [Value; 2] = serde_json::from_str(include_str!("version-1.reports.json")).unwrap();
    for old in samples {
        let report: datax_arrow::Report = serde_json::from_value(old.clone()).unwrap();
        assert!(keeps(&json!(report), &old), "{:#}", json!(report));
    }
}

/// Only a lower bound on the time: a throttle can be too lax, but a slow machine cannot fail this.
#[test]
fn a_rate_limit_holds_for_the_whole_job() {
    let sandbox = Sandbox::new();
    let limits = [
        ("job.setting.speed.record", 2000),
        ("job.setting.speed.byte", 44_000),
        ("core.transport.channel.speed.record", 500),
    ];
    for (key, limit) in limits {
        let start = Instant::now();
        sandbox.run_job(&discarded(250).channels(4).set(key, limit)).success();
        assert!(start.elapsed() >= Duration::from_millis(450), "{key}");
        assert_eq!(sandbox.report()["records"]["written"], 1000);
    }
}

#[test]
fn less_memory_means_fewer_channels_and_the_same_rows() {
    let sandbox = Sandbox::new();
    let job = generated(100, plugin("txtfilewriter", json!({"path": "out"})));
    sandbox.job_command(&job).args(["--channels", "12", "--memory", "64MiB"]).run().success();
    assert_eq!(sandbox.report()["channels"], 2);
    let mut ids: Vec<u64> = sandbox
        .lines("out")
        .iter()
        .map(|line| line.split(',').next().unwrap().parse().unwrap())
        .collect();
    ids.sort_unstable();
    assert_eq!(ids, (1..=1200).collect::<Vec<_>>());
}

#[test]
fn handlers_get_the_job_and_its_counters() {
    let sandbox = Sandbox::new();
    let job = discarded(7)
        .channels(2)
        .set("job.preHandler", saving_report_as("before; $HOME.json"))
        .set("job.postHandler", saving_report_as("after.json"));
    assert_eq!(sandbox.run_job(&job).success().stdout, "");

    let seen = |name| serde_json::from_slice::<Value>(&sandbox.read(name)).unwrap();
    let (before, after) = (seen("before; $HOME.json"), seen("after.json"));
    assert_eq!((&before["stage"], &before["status"]), (&json!("before"), &json!("running")));
    assert_eq!(after["status"], "succeeded");
    assert_eq!(after["counters"]["totalReadRecords"], 14);
    assert_eq!(after["counters"]["writeSucceedRecords"], 14);
    assert_eq!(after["job"]["job"]["content"][0]["reader"]["name"], "streamreader");
}

#[test]
fn a_failing_handler_fails_the_job_and_only_some_run_after_that() {
    let sandbox = Sandbox::new();
    let mut always = saving_report_as("always.json");
    always["onFailure"] = true.into();
    let job = generated(1, plugin("txtfilewriter", json!({"path": "out"})))
        .set("job.preHandler", json!({"pluginName": "exec", "parameter": {"command": "false"}}))
        .set("job.postHandler", json!([saving_report_as("success.json"), always]));
    sandbox.run_job(&job).failure().says("exec: `false` failed with exit status: 1");
    assert!(!sandbox.path("out").exists() && !sandbox.path("success.json").exists());
    assert!(sandbox.text("always.json").contains(r#""status":"failed""#));
}

#[test]
fn a_dry_run_checks_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let job = typed_copy("truncate")
        .setting("dryRun", true)
        .set("job.preHandler", saving_report_as("before.json"));
    sandbox.run_job(&job).failure().says("in does not exist");
    sandbox.write("in/a.csv", "1,a\n");
    sandbox.run_job(&job).success();
    assert!(!sandbox.path("out").exists() && !sandbox.path("before.json").exists());
}

#[test]
fn a_file_that_two_paths_name_is_read_once() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "a\n");
    sandbox.write("in/.b.csv.0123abcd.staged", "unpublished\n");
    let reader = plugin(
        "txtfilereader",
        json!({"path": ["in", "./in/*.csv", "in//a.csv"], "column": ["*"]}),
    );
    assert_eq!(
        sandbox.run_job(&Job::new(reader, plugin("streamwriter", json!({})))).success().stdout,
        "a\n"
    );
}
