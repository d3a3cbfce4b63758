//! JSON logs, metrics, the schema of jobs, and completions.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Job, Program, REPOSITORY, Sandbox, free_port, plugin};

fn rows(count: usize) -> Job {
    let reader =
        plugin("streamreader", json!({"sliceRecordCount": count, "column": [{"value": "x"}]}));
    Job::new(reader, plugin("streamwriter", json!({"print": false}))).channels(1)
}

#[test]
fn every_line_of_a_json_log_is_json_and_the_last_has_the_report() {
    let sandbox = Sandbox::new();
    let handler = json!({"pluginName": "exec", "parameter": {"command": ["sh", "-c", "echo one; echo two >&2; exit 3"]}});
    let job = rows(10)
        .setting("speed.record", 40)
        .setting("typo", 1)
        .set("core.container.job.reportInterval", 20);
    let program = sandbox.job_command(&job.set("job.postHandler", handler));
    let run = program.args(["--log-format", "json", "--log-file", "log"]).run().failure();
    assert_eq!(sandbox.text("log"), run.stderr);
    let events: Vec<Value> =
        run.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| {
        chrono::DateTime::parse_from_rfc3339(event["time"].as_str().unwrap()).is_ok()
    }));
    let has = |level: &str, text: &str| {
        events.iter().any(|event| {
            event["level"] == level && event["message"].as_str().unwrap().contains(text)
        })
    };
    assert!(
        has("warning", "typo") && has("info", "exec: one") && has("error", "one\n  two"),
        "{}",
        run.stderr
    );
    assert!(events.iter().any(|event| event["report"]["status"] == "running"));
    assert_eq!(events.last().unwrap()["report"], sandbox.report());
}

#[test]
fn metrics_are_served_while_the_job_runs() {
    let (sandbox, address) = (Sandbox::new(), format!("127.0.0.1:{}", free_port()));
    let slow = rows(1_000_000).setting("speed.record", 100);
    let mut job = sandbox.job_command(&slow).args(["--metrics", &address]).spawn();
    let scrape = || {
        let (mut stream, mut reply) = (TcpStream::connect(&address).ok()?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut reply).ok().map(|_| reply)
    };
    job.wait_until("rows are counted", |_| {
        scrape().is_some_and(|reply| !reply.contains("kind=\"written\"} 0\n"))
    });
    assert!(
        scrape().unwrap().contains("datax_arrow_status{datax_job=\"job\",status=\"running\"} 1\n")
    );
    sandbox
        .job_command(&rows(1))
        .args(["--metrics", &address])
        .run()
        .failure()
        .says("cannot serve metrics");
    assert_eq!(sandbox.report()["status"], "failed");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn prometheus_reads_the_metrics_file_after_success_and_failure_needs_validators() {
    let sandbox = Sandbox::new();
    let read = |job: Job| {
        sandbox.write("a\"b\\.json", job.to_string());
        sandbox.run(["run", "a\"b\\.json", "--metrics", "job.prom"]);
        sandbox.validate(
            r#"
            from prometheus_client.parser import text_string_to_metric_families as parse
            samples = [each for family in parse(open("job.prom").read()) for each in family.samples]
            [status] = [each.labels for each in samples if each.name == "datax_arrow_status" and each.value]
            [rows] = [each.value for each in samples if each.labels.get("kind") == "written"]
            print(status["datax_job"], status["status"], rows)
            "#,
        )
    };
    assert_eq!(read(rows(7)), "a\"b\\ succeeded 7");
    assert_eq!(read(rows(7).set("job.content.0.reader.name", "none")), "a\"b\\ failed 0");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_schema_takes_the_jobs_that_run_and_finds_mistakes_needs_validators() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", sandbox.run(["schema"]).success().stdout);
    let good = Job::new(
        plugin("txtfilereader", json!({"path": "in", "skipHeader": "TRUE"})),
        plugin("parquetwriter", json!({"path": "out", "writeMode": "NONCONFLICT"})),
    );
    let good = good.setting("speed.channel", "${n}").set("$schema", "schema.json");
    sandbox.write_job(&good);
    sandbox.run(["check", "--offline", "job.json", "-Dn=2"]).success().never_says("warning");
    let mistakes = [
        ("job.content.0.reader.name", json!("txtreader")),
        ("job.content.0.writer.parameter", json!({})),
        ("job.content.0.writer.parameter.writeMode", json!("replace")),
        ("job.content.0.reader.parameter.skipHeader", json!("maybe")),
        ("job.setting.speed.channel", json!("many")),
    ];
    for (index, (path, value)) in mistakes.into_iter().enumerate() {
        sandbox.write(format!("bad/{index}.json"), good.clone().set(path, value).to_string());
    }
    let counts = sandbox.validate(&format!(
        r#"
        from jsonschema import Draft7Validator as Validator
        schema = json.load(open("schema.json"))
        Validator.check_schema(schema)
        validator, count = Validator(schema), 0
        cases = [case for case in glob.glob("{REPOSITORY}/tests/conformance/cases/*")
                 if json.load(open(case + "/expect.json"))["exit"] == "success"]
        examples = glob.glob("{REPOSITORY}/conf/examples/**/*.json", recursive=True)
        for file in ["job.json", *examples, *(case + "/job.json" for case in cases)]:
            try:
                job = json.load(open(file))
            except ValueError:
                continue
            assert validator.is_valid(job), (file, [(e.json_path, e.message[:200]) for top in validator.iter_errors(job) for e in top.context or [top]])
            count += 1
        print(count > 90, sum(not validator.is_valid(json.load(open(file))) for file in glob.glob("bad/*")))
        "#
    ));
    assert_eq!(counts, "True 5");
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.run(["completions", "bash"]).success().stdout);
    let script = r#"source ./completions; COMP_WORDS=(datax-arrow work --gr); COMP_CWORD=2
        $(complete -p datax-arrow | grep -o '_datax[^ ]*') datax-arrow --gr work; echo $COMPREPLY"#;
    assert_eq!(
        Program::new("bash", sandbox.root()).args(["-c", script]).run().success().stdout,
        "--group\n"
    );
    for shell in ["zsh", "fish"] {
        assert!(sandbox.run(["completions", shell]).success().stdout.contains("commit"));
    }
}

#[test]
fn verbose_shows_each_statement_with_its_time() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    let run = sandbox.run(["copy", "in.csv", "sqlite://a.db?table=t", "-v"]).success();
    let is_shown = |line: &str| line.starts_with("debug: ") && line.contains(" ms: CREATE TABLE");
    assert!(run.stderr.lines().any(is_shown), "{}", run.stderr);
    sandbox.run(["copy", "in.csv", "sqlite://b.db?table=t"]).success().never_says("CREATE TABLE");
}

#[test]
fn a_large_row_runs_alone_and_one_that_does_not_fit_the_memory_is_refused() {
    let sandbox = Sandbox::new();
    for name in ["in/a.csv", "in/b.csv"] {
        sandbox.write(name, format!("id,value\n1,{}\n", "x".repeat(12 << 20)));
    }
    let copy = |memory: &str| {
        sandbox.run([
            "copy",
            "in/*.csv",
            "out/",
            "--channels",
            "2",
            "--memory",
            memory,
            "--report",
            "report.json",
        ])
    };
    copy("32MiB").failure().says("does not fit into the memory limit");
    copy("64MiB").success();
    assert_eq!(sandbox.report()["tasks"]["retried"], 2);
}
