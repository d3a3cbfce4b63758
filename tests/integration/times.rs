//! Times as text: fractions of a second, offsets, and the rules of zones.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, merged, plugin};

/// Writes `in.csv`, which has one column of `times`, to text files in `out`.
fn to_text(sandbox: &Sandbox, times: &str, column: Value, options: Value) -> Job {
    sandbox.write("in.csv", times);
    Job::new(
        plugin("txtfilereader", json!({"path": "in.csv", "column": [column]})),
        plugin("txtfilewriter", merged(json!({"path": "out", "writeMode": "truncate"}), options)),
    )
}

fn instants() -> Value {
    json!({"index": 0, "type": "timestamp", "format": "yyyy-MM-dd HH:mmXXX"})
}

#[test]
fn only_a_format_of_the_job_drops_a_fraction() {
    let sandbox = Sandbox::new();
    let (whole, exact) = ("2031-01-02 03:04:05", "2031-01-02 03:04:05.5");
    let job = |options| to_text(&sandbox, exact, json!({"index": 0, "type": "date"}), options);
    let written = |job: Job| {
        sandbox.job_command(&job).env("DATAX_HOME", "datax").run().success();
        sandbox.lines("out").remove(0)
    };
    let core = |format: &str| {
        let settings = json!({"common": {"column": {"datetimeFormat": format}}});
        sandbox.write("datax/conf/core.json", settings.to_string());
    };
    let stock = "yyyy-MM-dd HH:mm:ss";
    core(stock);
    assert_eq!(written(job(json!({}))), exact);
    assert_eq!(written(job(json!({"fractions": false}))), whole);
    assert_eq!(written(job(json!({"dateFormat": stock}))), whole);
    assert_eq!(written(job(json!({})).set("common.column.datetimeFormat", stock)), whole);
    assert_eq!(written(job(json!({})).set("common.column.timeFormat", "HH:mm:ss")), exact);
    let tail = json!([{"name": "dx_substr", "parameter": {"columnIndex": 0, "paras": [17, 9]}}]);
    assert_eq!(written(job(json!({})).set("job.content.0.transformer", tail)), "05.5");
    core("yyyy/MM/dd HH:mm:ss");
    assert_eq!(written(job(json!({}))), "2031/01/02 03:04:05");
}

#[test]
fn an_instant_has_its_offset_in_the_hour_that_clocks_repeat() {
    let sandbox = Sandbox::new();
    let times = "2024-10-26 23:30Z\n2024-10-27 00:30Z\n2024-10-27 01:30Z\n2150-07-01 12:00Z\n";
    let job = to_text(&sandbox, times, instants(), json!({}));
    sandbox.job_command(&job).env("TZ", "Europe/Berlin").run().success();
    let expected = [
        "2024-10-27 01:30:00",
        "2024-10-27 02:30:00+01:00",
        "2024-10-27 02:30:00+02:00",
        "2150-07-01 14:00:00",
    ];
    assert_eq!(sandbox.lines("out"), expected);
}

#[test]
fn instants_read_back_from_the_csv_of_copy() {
    let sandbox = Sandbox::new();
    let instants = ["1880-01-01T00:00:00Z", "2024-10-27T00:30:00.500Z", "2024-10-27T01:30:00Z"];
    let lines = instants.map(|at| format!("{{\"at\":\"{at}\"}}\n")).concat();
    sandbox.write("in.jsonl", &lines);
    for (from, to) in [("in.jsonl", "a.parquet"), ("a.parquet", "a.csv"), ("a.csv", "out.jsonl")] {
        sandbox.command(["copy", from, to]).env("TZ", "Europe/Berlin").run().success();
    }
    assert_eq!(
        sandbox.text("a.csv"),
        "at\n1880-01-01 00:53:28+00:53:28\n2024-10-27 02:30:00.5+02:00\n2024-10-27 02:30:00+01:00\n"
    );
    assert_eq!(sandbox.text("out.jsonl"), lines);
}

#[test]
fn sql_never_gives_the_wrong_hour_after_2099() {
    let sandbox = Sandbox::new();
    let hours = |time: &str| {
        sandbox.write("in.csv", format!("at\n{time}\n"));
        let select = "date_part('hour', \"at\") AS h";
        let args = ["copy", "in.csv", "out.csv", "--mode", "overwrite", "--select", select];
        sandbox.command(args).env("TZ", "Europe/Berlin").run()
    };
    hours("2150-01-01T12:00:00Z").success();
    assert_eq!(sandbox.text("out.csv"), "h\n13\n");
    hours("2150-07-01T12:00:00Z").failure().says("after 2099");
}
