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
fn a_near_miss_of_a_key_that_changes_the_result_fails_the_job() {
    let (reader, writer) = ("job.content.0.reader", "job.content.0.writer.parameter");
    let job = Job::new(
        plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": "a"}]})),
        plugin("txtfilewriter", json!({"path": "out"})),
    );
    for (key, message) in [
        (
            format!("{reader}.parameter.column.0.tpye"),
            "column[0].tpye: unknown key\nhelp: did you mean `type`?",
        ),
        (format!("{writer}.writemode"), "did you mean `writeMode`?"),
        (format!("{writer}.NULL_FORMAT"), "did you mean `nullFormat`?"),
        (format!("{writer}.csvWriterConfig.header"), "did you mean to put it in `parameter`?"),
        (format!("{reader}.transformer"), "did you mean to put it in `content[0]`?"),
        ("job.content.0.transformers".to_owned(), "did you mean `transformer`?"),
        ("job.setting.errorLimits".to_owned(), "did you mean `errorLimit`?"),
        (
            "job.content.0.writer.fieldDelimiter".to_owned(),
            "did you mean to put it in `parameter`?",
        ),
        (format!("{reader}.parameter.transformer"), "put it beside `reader` and `writer`?"),
        (format!("{writer}.delimiter"), "did you mean `fieldDelimiter`?"),
        ("job.setting.timeZone".to_owned(), "did you mean to put it in `common.column`?"),
        ("job.common".to_owned(), "did you mean to put it beside `job`?"),
        ("common.column.timezone".to_owned(), "did you mean `timeZone`?"),
    ] {
        let said = Sandbox::new().run_job(&job.clone().set(&key, "x")).failure().stderr;
        assert!(said.contains("error: job.json:") && said.contains(message), "{said}");
    }

    let sandbox = Sandbox::new();
    let harmless = job
        .setting("speed.bytes", 5)
        .set(&format!("{writer}._header"), true)
        .set(&format!("{writer}.owner"), "me");
    sandbox
        .run_job(&harmless)
        .success()
        .says("job.setting.speed.bytes: unknown key, ignored; did you mean `byte`?");
    assert_eq!(sandbox.report()["warnings"].as_array().unwrap().len(), 3);

    let required = printing("a").to_string().replace("sliceRecordCount", "slicerecordcount");
    assert!(
        check(&required)
            .contains("`slicerecordcount` is an unknown key; did you mean `sliceRecordCount`?")
    );
}

#[test]
fn a_repeated_key_may_not_hide_a_list_or_an_object() {
    let job = printing("a").to_string();
    let twice = job.replace(r#""column": ["#, r#""column": [{"value": "b"}], "column": ["#);
    assert!(check(&twice).contains("`column` has another value on line"));
}

#[test]
fn copy_refuses_every_unknown_key() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    for (flag, key, message) in [
        ("--write", "compres=zstd", "did you mean `compress`?"),
        ("--write", "colour=red", "colour: unknown key"),
        ("--read", "csvReaderConfig.colour=red", "csvReaderConfig.colour: unknown key"),
    ] {
        let copy = ["copy", "in.csv", "out.parquet", flag, key];
        sandbox.run(copy).failure().says(message);
        sandbox.command(copy).args(["--print-job"]).run().failure().says(message);
    }
    assert_eq!(sandbox.files("."), ["in.csv"]);
}

#[test]
fn a_variable_without_a_value_fails_the_job_before_it_changes_anything() {
    let sandbox = Sandbox::new();
    sandbox.write("out/part__old", "7\n");
    let writing = |value: &str| {
        let writer = plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}));
        let touch = json!({"pluginName": "exec", "parameter": {"command": ["touch", "out/ran"]}});
        printing(value).set("job.content.0.writer", writer).set("job.preHandler", touch)
    };
    for (value, given, name) in [
        ("${day}", "-Dother=1", "day"),
        ("${day}", "-Dday=", "day"),
        ("$day", "-Dday= ", "day"),
        ("${day}", "-Dday=${day}", "day"),
        ("${biz.date}", "-Dother=1", "biz.date"),
    ] {
        sandbox.write_job(&writing(value));
        let message = format!("the variable `{name}` has no value");
        for command in ["run", "check", "plan", "preview"] {
            sandbox.run([command, "job.json", given]).failure().says(&message);
        }
        sandbox.run(["check", "job.json", "--offline", given]).success().says(&message);
        assert_eq!(sandbox.files("out"), ["part__old"]);
    }
}

#[test]
fn what_only_looks_like_a_variable_stays_text() {
    let sandbox = Sandbox::new();
    let job = printing("$body ${1} ${biz.date} ${v} ESCAPED").to_string();
    sandbox.write("job.json", format!("// ${{note}}\n{}", job.replace("ESCAPED", r"\u0024{x}")));
    let run = sandbox.run(["run", "job.json", "-Dbiz.date=7", "-Dv=a${w}"]).success();
    assert_eq!(run.stdout, "$body ${1} 7 a${w} ${x}\n");

    let script = |text: &str| {
        let code =
            format!("def n = 2; record.setColumn(0, new StringColumn(\"{text}\")); return record");
        let groovy = json!([{"name": "dx_groovy", "parameter": {"code": code}}]);
        printing("a").set("job.content.0.transformer", groovy)
    };
    assert_eq!(sandbox.run_job(&script("${n}${n + 1}")).success().stdout, "23\n");
    sandbox.run_job(&script("${day}")).failure().says("the variable `day` has no value");
}

#[test]
fn without_an_error_limit_the_first_dirty_row_fails_the_job() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "1\nx\n");
    sandbox.write("out/part__old", "7\n");
    let job = Job::new(
        plugin(
            "txtfilereader",
            json!({"path": "in.txt", "column": [{"index": 0, "type": "long"}]}),
        ),
        plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"})),
    );
    for job in [job.clone(), job.clone().setting("errorLimit", json!({"record": ""}))] {
        sandbox.run_job(&job).failure().says("line 2").says(r#""errorLimit": {"record": 100}"#);
        assert_eq!(sandbox.lines("out"), ["7"]);
    }
    sandbox.run_job(&job.clone().setting("errorLimit.percentage", 0.5)).success();
    assert_eq!(sandbox.lines("out"), ["1"]);
    sandbox.write_job(&job);
    sandbox.run(["verify", "job.json"]).failure().says("errorLimit");
}

#[test]
fn a_variable_keeps_its_spaces() {
    let sandbox = Sandbox::new();
    sandbox.write_job(&printing("${t}|${dt}|$u"));
    let given = ["-p", "-Dt='2031-01-02 03:04:05' -Du=1 -Ddt=2", "-D", "u=a=b"];
    let run = sandbox.command(["run", "job.json"]).args(given).run().success();
    assert_eq!(run.stdout, "2031-01-02 03:04:05|2|a=b\n");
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
fn a_job_with_two_entries_must_say_whether_both_run() {
    let sandbox = Sandbox::new();
    let entry = |value| {
        let reader =
            plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": value}]}));
        json!({"reader": reader, "writer": plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}))})
    };
    let job = printing("").set("job.content", json!([entry("a"), entry("b")]));
    sandbox.run_job(&job).failure().says("it has 2 entries").says("runAllContent");
    assert!(sandbox.files("out").is_empty());

    sandbox.run_job(&job.clone().setting("runAllContent", false)).success();
    assert_eq!(sandbox.lines("out"), ["a"]);

    sandbox.run_job(&job.setting("runAllContent", true)).success();
    assert_eq!(sandbox.lines("out"), ["a", "b"]);
}
