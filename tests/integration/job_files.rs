//! Job files as people write them, and what a wrong one is told.

use serde_json::json;

use crate::support::{Job, Sandbox, plugin};

const SECRET: &str = r#"p@:/#%$x"zz"#;

/// A job that prints its one constant.
fn printing(value: &str) -> Job {
    let reader =
        plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": value}]}));
    Job::new(reader, plugin("streamwriter", json!({}))).channels(1)
}

fn check(text: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("job.json", text);
    sandbox.run(["check", "job.json", "--offline"]).failure().stderr
}

#[test]
fn an_error_gives_file_line_path_cause_and_remedy() {
    let job = r#"{"job": {"content": [{
        "reader": {"name": "streamreader", "parameter": {
            "sliceRecordCount": 1,
            "column": [{"value": "a"},
                       {"value": "b", "type": "lnog"}]}},
        "writer": {"name": "streamwriter"}}]}}"#;
    assert_eq!(
        check(job),
        "error: job.json:5: job.content[0].reader.parameter.column[1].type: no type `lnog`\n\
         help: did you mean `long`?\n"
    );
    assert_eq!(
        check(&job.replace("\"streamreader", "\"streamraeder")),
        "error: job.json:2: job.content[0].reader.name: no reader `streamraeder`\n\
         help: did you mean `streamreader`?\n"
    );
    let not_a_long = check(&job.replace("lnog", "LONG"));
    assert!(
        not_a_long
            .starts_with("error: job.json:5: job.content[0].reader.parameter.column[1]: \"b\"")
    );
}

#[test]
fn a_misspelt_key_is_named_with_the_nearest_one() {
    let sandbox = Sandbox::new();
    let job = Job::new(
        plugin(
            "streamreader",
            json!({"sliceRecordCount": 1, "column": [{"value": "a", "tpye": "long"}]}),
        ),
        plugin("txtfilewriter", json!({"path": "out", "writemode": "append"})),
    );
    sandbox
        .run_job(&job.setting("speed.bytes", 5))
        .success()
        .says("job.setting.speed.bytes: unknown key, ignored; did you mean `byte`?")
        .says("column[0].tpye: unknown key, ignored; did you mean `type`?")
        .says("writer.parameter.writemode: unknown key, ignored; did you mean `writeMode`?");
    assert_eq!(sandbox.report()["warnings"].as_array().unwrap().len(), 3);

    let required = printing("a").to_string().replace("sliceRecordCount", "slicerecordcount");
    assert!(
        check(&required)
            .contains("`slicerecordcount` is an unknown key; did you mean `sliceRecordCount`?")
    );
}

#[test]
fn a_variable_keeps_its_spaces_and_an_unset_one_is_warned_of() {
    let sandbox = Sandbox::new();
    sandbox.write_job(&printing("${t}|${dt}|$u"));
    let run = sandbox
        .run(["run", "job.json", "-p", "-Dt='2031-01-02 03:04:05' -Du=1", "-D", "u=a=b"])
        .success()
        .says("the variable `dt` has no value");
    assert_eq!(run.stdout, "2031-01-02 03:04:05|${dt}|a=b\n");
    assert!(run.stderr.starts_with("warning: job.json:"), "{}", run.stderr);
    assert_eq!(
        sandbox.run(["run", "job.json", "-p-Dt=1 -Ddt=2", "-Du=3"]).success().stdout,
        "1|2|3\n"
    );
    sandbox.run(["run", "job.json", "-p", "-Dpassword=two words"]).exits(2).never_says("words");
}

#[test]
fn addax_shapes_and_yaml_are_accepted() {
    let sandbox = Sandbox::new();
    let yaml = "job:\n  setting: {speed: {channel: 1}}\n  content:\n    reader:\n      name: streamreader\n      \
                parameter:\n        sliceRecordCount: 2\n        column: {value: 1.50, type: double}\n    \
                writer: {name: streamwriter}\n";
    sandbox.write("job.yaml", yaml);
    assert_eq!(sandbox.run(["run", "job.yaml"]).success().stdout, "1.50\n1.50\n");
}

#[test]
fn addax_counts_dates_too() {
    let column = json!([{"type": "date", "incr": "2031/03/01 00:00:01,-1", "dateFormat": "yyyy/MM/dd HH:mm:ss"}]);
    let reader = plugin("streamreader", json!({"sliceRecordCount": 2, "column": column}));
    let run = Sandbox::new()
        .run_job(&Job::new(reader, plugin("streamwriter", json!({}))).channels(1))
        .success();
    assert_eq!(run.stdout, "2031-03-01 00:00:01\n2031-02-28 00:00:01\n");
}

#[test]
fn a_job_overrides_the_defaults_leaf_by_leaf() {
    let sandbox = Sandbox::new();
    let column = json!([{"type": "date", "value": "20310102"}]);
    let reader = plugin("streamreader", json!({"sliceRecordCount": 1, "column": column}));
    let job = Job::new(reader, plugin("streamwriter", json!({})))
        .channels(4)
        .set("common.column.datetimeFormat", "dd.MM.yyyy HH:mm")
        .set("core.container.taskGroup.channel", "2");
    assert_eq!(sandbox.run_job(&job).success().stdout, "02.01.2031 00:00\n".repeat(4));
    assert_eq!(sandbox.report()["taskGroups"], 2);
}

#[test]
fn a_password_reaches_no_log_report_or_handler() {
    let sandbox = Sandbox::new();
    let parameter = json!({
        "password": SECRET,
        "url": "postgres://me:hunter2@db/shop",
        "sliceRecordCount": 1,
        "column": [{"value": "a"}],
    });
    let handler =
        json!({"pluginName": "exec", "onFailure": true, "parameter": {"command": ["cat"]}});
    let job = Job::new(plugin("streamreader", parameter), plugin("streamwriter", json!({})))
        .set("job.postHandler", handler);
    sandbox
        .run_job(&job)
        .success()
        .says(r#""password":"***""#)
        .never_says("zz")
        .never_says("hunter2");

    // An error that quotes a value must not give it away either.
    sandbox
        .run_job(&job.setting("minRecords", SECRET))
        .failure()
        .says(r#"found "***""#)
        .never_says("zz");
    assert!(!sandbox.text("report.json").contains("zz"));
}

#[test]
fn a_huge_job_file_is_refused() {
    assert!(check(&" ".repeat((16 << 20) + 1)).contains("the job is larger than 16 MiB"));
}

#[test]
fn only_the_first_content_entry_runs_unless_all_are_asked_for() {
    let sandbox = Sandbox::new();
    let entry = |value| {
        let reader =
            plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": value}]}));
        json!({"reader": reader, "writer": plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}))})
    };
    let job = printing("").set("job.content", json!([entry("a"), entry("b")]));
    sandbox.run_job(&job).success().says("only the first of the 2 entries");
    assert_eq!(sandbox.lines("out"), ["a"]);

    sandbox.run_job(&job.setting("runAllContent", true)).success();
    assert_eq!(sandbox.lines("out"), ["a", "b"]);
}
