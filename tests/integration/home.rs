//! `DATAX_HOME`, and its `bin/datax.py` as schedulers call it.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{HttpServer, Job, Program, Response, Sandbox, plugin, provided};

const LABELS: [&str; 7] = [
    "任务启动时刻",
    "任务结束时刻",
    "任务总计耗时",
    "任务平均流量",
    "记录写入速度",
    "读出记录总数",
    "读写失败总数",
];

fn home() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(["home", "datax"]).success();
    sandbox
}

fn launch(sandbox: &Sandbox, python: &str) -> Program {
    Program::new(python, sandbox.root()).args(["datax/bin/datax.py"])
}

/// Prints one row of the variables `a` and `b`.
fn printing() -> Job {
    let reader = json!({"sliceRecordCount": 1, "column": [{"value": "${a}"}, {"value": "${b}"}]});
    Job::new(plugin("streamreader", reader), plugin("streamwriter", json!({"fieldDelimiter": "|"})))
        .channels(1)
}

fn without_variables() -> Job {
    printing().set("job.content.0.reader.parameter.column", json!([{"value": 0}, {"value": 0}]))
}

/// As datax-web does: of each line with a label, what follows the first colon.
fn parse_summary(output: &str) -> BTreeMap<&str, &str> {
    let mut found = BTreeMap::new();
    for line in output.lines() {
        for label in LABELS.into_iter().filter(|label| line.contains(label)) {
            assert!(
                found.insert(label, line.split_once(':').unwrap().1.trim()).is_none(),
                "{output}"
            );
        }
    }
    found
}

fn takes_the_command_lines_of_schedulers(python: &str) {
    let sandbox = home();
    sandbox.write("12_34_job.json", printing().to_string());
    sandbox.write("jobTmp-1f.conf", printing().to_string());
    sandbox.write("plain.json", without_variables().to_string());
    let check = |program: Program, row: &str| {
        let run = program.run().success();
        assert!(run.stdout.lines().any(|line| line == row) && run.stderr.is_empty(), "{run:?}");
        let summary = parse_summary(&run.stdout);
        assert_eq!(
            (summary.len(), summary["读出记录总数"], summary["读写失败总数"]),
            (7, "1", "0")
        );
    };

    // DolphinScheduler writes a shell script.
    let shell = |line: &str| {
        let program =
            Program::new("sh", sandbox.root()).args(["-c", line]).env("PYTHON_LAUNCHER", python);
        program
            .env("DATAX_HOME", sandbox.path("datax"))
            .env("DATAX_LAUNCHER", sandbox.path("datax/bin/datax.py"))
    };
    check(
        shell(r#"$PYTHON_LAUNCHER ${DATAX_HOME}/bin/datax.py --jvm="-Xms1G -Xmx1G" plain.json"#),
        "0|0",
    );
    let newer = r#"${PYTHON_LAUNCHER} ${DATAX_LAUNCHER} --jvm="-Xms1G -Xmx1G" -p "-Da='2031-01-02 03:04:05' -Db='订单'" 12_34_job.json"#;
    check(shell(newer), "2031-01-02 03:04:05|订单");

    // datax-web joins its options into one argument, and quotes each space.
    check(launch(&sandbox, python).args([r#"-j"-Xms2G" "-Xmx2G""#, "plain.json"]), "0|0");
    for (options, row) in
        [(r#"-p"-Da=1 -Db='x'""#, "1|'x'"), (r#"-j"-Xms2G -Xmx2G" -p"-Da=1 -Db=2""#, "1|2")]
    {
        check(
            launch(&sandbox, python).args([&options.replace(' ', r#"" ""#), "jobTmp-1f.conf"]),
            row,
        );
    }

    let every_flag = [
        "12_34_job.json",
        "--jobid",
        "7",
        "-m",
        "local",
        "--loglevel=warn",
        "-d",
        "-j",
        "-Da=1 -Db=1",
        "-p-Db=x",
        "--params=-Db=$(id)",
    ];
    check(launch(&sandbox, python).args(every_flag), "1|$(id)");
    let logs = sandbox.files("datax/log");
    assert_eq!(logs.len(), 6);
    assert!(sandbox.text(format!("datax/log/{}", logs[0])).contains("读出记录总数"), "{logs:?}");

    let template =
        launch(&sandbox, python).args(["-r", "mysqlreader", "-w", "hdfswriter"]).run().success();
    assert!(template.stdout.contains("jdbcUrl"));
    launch(&sandbox, python).args(["datax/job/job.json"]).run().success();
    assert!(
        launch(&sandbox, python)
            .args(["missing.json"])
            .run()
            .failure()
            .stdout
            .contains("missing.json")
    );
    launch(&sandbox, python).args(["--unknown", "job.json"]).run().exits(2);
    launch(&sandbox, python).run().exits(255);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn python_3_takes_the_command_lines_of_schedulers_needs_python() {
    takes_the_command_lines_of_schedulers(&provided("TEST_PYTHON"));
}

#[test]
#[ignore = "needs Python 2.7; run tests/run"]
fn python_2_takes_the_command_lines_of_schedulers_needs_legacy() {
    takes_the_command_lines_of_schedulers(&provided("TEST_LEGACY_PYTHON"));
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn signals_reach_the_job_and_the_heap_limits_its_memory_needs_python() {
    let sandbox = home();
    let endless =
        without_variables().set("job.content.0.reader.parameter.sliceRecordCount", 1_000_000);
    sandbox.write_job(&endless.channels(4).setting("speed.record", 10));
    for (signal, status) in [("TERM", 143), ("QUIT", 143), ("INT", 130)] {
        let mut job =
            launch(&sandbox, &provided("TEST_PYTHON")).args(["-j", "-Xmx64m", "job.json"]).spawn();
        job.wait_until("it runs", |job| job.stdout().contains("taskGroups"));
        job.signal(signal);
        assert!(job.wait().exits(status).stdout.contains("allows 2 of the 4 channels"));
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn on_a_utc_host_the_job_beats_core_json_which_beats_the_jvm_flag_needs_python() {
    let sandbox = home();
    sandbox.write("in.csv", "2031-01-02 00:00:00+00:00,2031-01-02 00:00:00\n");
    let column = json!([
        {"index": 0, "type": "timestamp", "format": "yyyy-MM-dd HH:mm:ssXXX"},
        {"index": 1, "type": "date", "format": "yyyy-MM-dd HH:mm:ss"},
    ]);
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in.csv", "column": column})),
        plugin("streamwriter", json!({})),
    );
    // The hours of the instant, and of the summary's clock. The wall clock never moves.
    let hours = |job: &Job, flags: &str| {
        sandbox.write_job(job);
        let launcher = launch(&sandbox, &provided("TEST_PYTHON")).env("TZ", "UTC");
        let output = launcher.args(["-j", flags, "job.json"]).run().success().stdout;
        let row = output.lines().find(|line| line.ends_with("\t2031-01-02 00:00:00")).unwrap();
        let started =
            chrono::NaiveDateTime::parse_from_str(parse_summary(&output)["任务启动时刻"], "%F %T")
                .unwrap();
        let ahead = (started - chrono::Utc::now().naive_utc()).num_minutes() as f64 / 60.0;
        (row[11..13].parse::<u32>().unwrap(), ahead.round() as i32)
    };
    assert_eq!(hours(&job, ""), (0, 0));
    assert_eq!(hours(&job, "-Duser.timezone=Asia/Tokyo"), (9, 9));
    assert_eq!(hours(&job, "-Duser.timezone=GMT+08:00"), (8, 8));
    sandbox.write(
        "datax/conf/core.json",
        r#"{"entry": {"jvm": "-Xmx1G"}, "common": {"column": {"timeZone": "GMT+8"}}}"#,
    );
    assert_eq!(hours(&job, ""), (8, 0));
    assert_eq!(hours(&job, "-Duser.timezone=Asia/Tokyo"), (8, 9));
    assert_eq!(
        hours(&job.set("common.column.timeZone", "GMT+3"), "-Duser.timezone=Asia/Tokyo"),
        (3, 9)
    );
}

#[test]
fn an_installed_datax_keeps_its_settings_and_its_launcher() {
    let sandbox = Sandbox::new();
    sandbox.write("datax/bin/datax.py", "# the original");
    sandbox.write(
        "datax/conf/core.json",
        "{\"core\": {\"container\": {\"taskGroup\": {\"channel\": 2}}}}",
    );
    sandbox.write(
        "datax/plugin/reader/streamreader/plugin.json",
        r#"{"class": "com.alibaba.Reader",}"#,
    );
    (0..2).for_each(|_| drop(sandbox.run(["home", "datax"]).success()));
    assert_eq!(sandbox.text("datax/bin/datax.py.orig"), "# the original");
    let job = printing().channels(6);
    let run =
        || sandbox.job_command(&job).args(["-Da=1", "-Db=2"]).env("DATAX_HOME", "datax").run();
    run().success();
    assert_eq!(sandbox.report()["taskGroups"], 3);

    sandbox.write(
        "datax/conf/core.json",
        "{\n\"common\": {\"column\": {\"timeZone\": \"Asia/Shangai\"}}}",
    );
    run().failure().says("datax/conf/core.json:2: common.column.timeZone");
}

#[test]
fn a_job_comes_from_standard_input_or_a_url() {
    let sandbox = Sandbox::new();
    sandbox.write_job(&printing());
    let run = sandbox.command(["run", "-", "-Da=1", "-Db=2"]).stdin(sandbox.path("job.json")).run();
    assert_eq!(run.success().stdout, "1|2\n");

    let server = HttpServer::start(|request, _| match request.path.as_str() {
        "/moved" => Response::new(302, "").header("Location", "/job.json"),
        "/job.json" => Response::new(200, printing().to_string()),
        _ => Response::new(404, "no such job"),
    });
    assert_eq!(
        sandbox.run(["run", &format!("{}/moved", server.url), "-Da=3", "-Db=4"]).success().stdout,
        "3|4\n"
    );
    let run = sandbox.run(["run", &format!("{}/other?key=hunter2", server.url)]);
    run.failure().says("/other: ").says("404 Not Found: no such job").never_says("hunter2");
}
