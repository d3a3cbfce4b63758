//! Plugins that are programs: the examples, and some that misbehave.

use serde_json::{Value, json};

use crate::support::{Job, Program, REPOSITORY, Run, Sandbox, merged, plugin, provided};

/// Runs `script` for every step, with `request`, `step`, `send` and `reply` at hand.
fn add_plugin(sandbox: &Sandbox, role: &str, more: Value, script: &str) -> Value {
    let prelude = "import json, os, sys, textwrap, time, pyarrow as pa
request = json.loads(sys.stdin.buffer.readline())
step = request['step']
def reply(message): print(json.dumps(message), flush=True)
def send(table):
    with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as stream:
        if step == 'read': stream.write_table(table)
";
    let (name, command) = (format!("own{role}"), [provided("TEST_PYTHON"), "main.py".to_owned()]);
    let manifest = merged(json!({"protocol": 1, "command": command}), more);
    sandbox.write(format!("plugin/{role}/{name}/plugin.json"), manifest.to_string());
    sandbox.write(
        format!("plugin/{role}/{name}/main.py"),
        format!("{prelude}exec(textwrap.dedent({}))", json!(script)),
    );
    plugin(&name, json!({}))
}

fn run(sandbox: &Sandbox, job: &Job) -> Run {
    let job = job.clone().set("core.container.task.failOver.retryIntervalInMsec", 1);
    sandbox.job_command(&job).env("DATAX_HOME", ".").run()
}

fn into_text(reader: Value) -> Job {
    Job::new(
        reader,
        plugin("txtfilewriter", json!({"path": "out", "fieldDelimiter": "|", "fractions": true})),
    )
}

fn from_numbers(sandbox: &Sandbox, writer: Value) -> Job {
    sandbox.write("in.csv", "1\n2\n3\nx\n");
    Job::new(plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"]})), writer)
}

fn with_examples(program: Program) -> Program {
    let python = std::path::PathBuf::from(provided("TEST_PYTHON"));
    program
        .env("DATAX_HOME", format!("{REPOSITORY}/examples"))
        .env("PATH", python.parent().unwrap())
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_examples_carry_every_value_there_and_back_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(
        r#"
        import os
        os.mkdir("in")
        for part in range(3):
            duckdb.sql(f"""COPY (SELECT i, '订单 ' || i AS name, (i / 7)::DECIMAL(15,2) AS price, i / 3 AS ratio,
                TIMESTAMP '2031-01-02 03:04:05.678901' + INTERVAL (i) SECOND AS at_time, DATE '1969-12-31' AS day,
                CASE WHEN i % 2 = 0 THEN [i, NULL] END AS list, {{'a': i}} AS nested, '\\x00\\xff'::BLOB AS bytes
                FROM range({part * 50000}, {part * 50000 + 50000}) t(i)) TO 'in/{part}.parquet'""")
        "#,
    );
    let there = Job::new(
        plugin("parquetreader", json!({"path": "in"})),
        plugin("featherwriter", json!({"path": "mid"})),
    );
    with_examples(sandbox.job_command(&there.channels(2))).run().success();
    assert_eq!(
        (sandbox.all_files("mid").len(), sandbox.report()["files"][0]["records"].clone()),
        (3, json!(50000))
    );
    let back = Job::new(
        plugin("featherreader", json!({"path": "mid/*"})),
        plugin("parquetwriter", json!({"path": "out"})),
    );
    with_examples(sandbox.job_command(&back.channels(2))).run().success();
    let differences = "SELECT (SELECT count(*) FROM 'out/*'), count(*) FROM (FROM 'in/*' EXCEPT ALL FROM 'out/*')";
    assert_eq!(sandbox.duckdb(&differences.replace("/*", "/*.parquet")), ["150000|0"]);

    std::os::unix::fs::symlink(format!("{REPOSITORY}/datasets"), sandbox.path("datasets")).unwrap();
    with_examples(sandbox.command(["run", &format!("{REPOSITORY}/examples/csv-to-feather.json")]))
        .run()
        .success()
        .says("300 written");
    let listed =
        with_examples(sandbox.command(["plugins", "featherwriter"])).run().success().stdout;
    assert!(listed.contains("path (required)"), "{listed}");
    let pathless = Job::new(plugin("featherreader", json!({})), plugin("streamwriter", json!({})));
    with_examples(sandbox.job_command(&pathless)).run().failure().says("`path` is missing");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_example_writer_survives_a_failure_a_kill_and_a_second_worker_needs_python() {
    let sandbox = Sandbox::new();
    let job = from_numbers(&sandbox, plugin("featherwriter", json!({"path": "mid"})));
    with_examples(sandbox.job_command(&job.clone().setting("minRecords", 9))).run().failure();
    assert_eq!(sandbox.all_files("mid"), [""; 0]);

    sandbox.write_job(&job);
    let step = |args: &[&str]| with_examples(sandbox.command(args));
    step(&["plan", "job.json", "--out", "plan"]).run().success();
    step(&["work", "plan", "--group=0"])
        .env("DATAX_ARROW_FAIL_AT", "before-done")
        .run()
        .exits(Run::AT_FAIL_POINT);
    step(&["work", "plan", "--group=0"]).run().success();
    step(&["commit", "plan"])
        .env("DATAX_ARROW_FAIL_AT", "before-committed")
        .run()
        .exits(Run::AT_FAIL_POINT);
    step(&["commit", "plan"]).run().success();
    assert_eq!((sandbox.all_files("mid").len(), sandbox.files("mid").len()), (1, 1));
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_reader_may_send_any_layout_and_name_its_dirty_rows_needs_python() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let script = r#"
        import decimal
        send(pa.table({
            "large": pa.array(["a", "b"], pa.large_string()),
            "coded": pa.array(["c", "d"]).dictionary_encode(),
            "at": pa.array([1, 2], pa.timestamp("ms", "America/Lima")),
            "price": pa.array([decimal.Decimal("1.50"), None], pa.decimal128(5, 2)),
            "_dirty": [None, "the price is missing"],
        }))"#;
    run(&sandbox, &into_text(add_plugin(&sandbox, "reader", json!({}), script))).success();
    assert_eq!(sandbox.lines("out"), ["a|c|1970-01-01 08:00:00.001|1.50"]);
    assert_eq!(
        (&sandbox.rejects()[0]["row"], &sandbox.rejects()[0]["reason"]),
        (&json!(2), &json!("the price is missing"))
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_reader_that_crashes_hangs_or_sends_nonsense_fails_with_what_it_said_needs_python() {
    let unended = "stream = pa.ipc.new_stream(sys.stdout.buffer, table.schema); stream.write_table(table); sys.stdout.flush()";
    for (fault, message) in [
        ("raise KeyError('boom')".to_owned(), "KeyError: 'boom'"),
        (format!("{unended}; os.kill(os.getpid(), 9)"), "signal: 9"),
        (format!("{unended}; os._exit(0)"), "did not end its Arrow stream"),
        (format!("{unended}; os.system('sleep 600')"), "was silent for 5 s"),
        ("send(table); sys.exit(3)".to_owned(), "exit status: 3"),
        ("print('hello', flush=True); time.sleep(600)".to_owned(), "\"hello\" is not the start of an Arrow stream"),
        ("send(table); print('bye')".to_owned(), "broke the protocol"),
        ("send(pa.table({'n': ['x']}))".to_owned(), "but had announced"),
        (r"os.write(1, b'\xff' * 4 + b'\x08\0\0\0' + b'\xab' * 64)".to_owned(), "corrupt"),
        (r"os.write(1, b'\xff' * 7 + b'\x7f'); [os.write(1, bytes(1 << 20)) for _ in range(999)]".to_owned(), "larger than 256"),
    ] {
        let sandbox = Sandbox::new();
        let script = format!(
            "table = pa.table({{'n': [1, 2]}})\nif step == 'schema': send(table); sys.exit()\nprint('last words', file=sys.stderr)\n{fault}"
        );
        let timeout = if message.contains("silent") { 5 } else { 600 };
        let job = into_text(add_plugin(&sandbox, "reader", json!({"timeout": timeout}), &script));
        run(&sandbox, &job).failure();
        let error = sandbox.report()["error"]["message"].to_string().replace("\\\"", "\"");
        assert!(error.contains(message) && error.contains("last words") && error.contains("step `read`"), "{error}");
        assert_eq!(sandbox.all_files("out"), [""; 0]);
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_writer_gets_its_types_names_dirty_rows_and_is_tried_again_needs_python() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let script = r#"
        print(step, file=open("steps", "a"), flush=True)
        if step == "init": reply({"types": ["decimal(5,2)"]})
        if step == "write":
            if not os.path.exists("tried"): open("tried", "w"); sys.exit(75)
            rows = []
            for batch in pa.ipc.open_stream(sys.stdin.buffer):
                values = batch[0].to_pylist()
                rows += [str(it) for it in values if it != 2]
                reply({"dirty": [{"row": at, "column": 0, "reason": "even"} for at, it in enumerate(values) if it == 2]})
            assert json.loads(sys.stdin.buffer.readline()) == {"step": "finish"}
            print(batch.schema[0].type, *rows, file=open("rows", "a"), flush=True)
            reply({"receipt": None})"#;
    let writer = add_plugin(
        &sandbox,
        "writer",
        json!({"steps": ["init", "prepare", "post"], "guarantee": "transactional"}),
        script,
    );
    let handler =
        "print(request['report']['records']['written'], file=open('steps', 'a'), flush=True)";
    let job = from_numbers(&sandbox, writer)
        .set("job.postHandler", add_plugin(&sandbox, "handler", json!({}), handler));
    run(&sandbox, &job).success();
    assert_eq!(sandbox.text("rows"), "decimal128(5, 2) 1.00 3.00\n");
    assert_eq!(sandbox.text("steps"), "init\nprepare\nwrite\nwrite\npost\n2\n");
    assert_eq!(
        Vec::from_iter(sandbox.rejects().iter().map(|reject| reject["line"].clone())),
        [4, 2]
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_writer_that_drops_out_or_answers_nonsense_fails_the_job_needs_python() {
    for (script, message) in [
        ("sys.exit()", "the program"),
        ("for batch in batches: print('ok', flush=True)", "\"ok\" is not the JSON that was due"),
        ("for batch in batches: reply({'dirty': [{'row': 99, 'reason': ''}]})", "does not have"),
        ("for batch in batches: reply({})\nsys.stdin.read()", "gave no receipt"),
        ("for batch in batches: pass", "was silent for 5 s"),
        ("for batch in batches: sys.exit(75)", "exit status: 75"),
    ] {
        let sandbox = Sandbox::new();
        let script = format!("batches = pa.ipc.open_stream(sys.stdin.buffer)\n{script}");
        let job = from_numbers(&sandbox, add_plugin(&sandbox, "writer", json!({}), &script));
        let timeout = if message.contains("silent") { 5 } else { 0 };
        // Without a guarantee, a repeat might double rows.
        run(&sandbox, &job.set("job.content.0.writer.parameter.pluginTimeout", timeout))
            .failure()
            .says(message)
            .never_says("runs again");
    }
}

#[test]
fn a_broken_plugin_fails_only_the_jobs_that_name_it() {
    let sandbox = Sandbox::new();
    for (manifest, message) in [
        ("{", "plugin.json: EOF"),
        (r#"{"protocol": 2, "command": ["true"]}"#, "this release speaks 1"),
        (r#"{"protocol": 1, "command": []}"#, "`command` is empty"),
        (r#"{"protocol": 1, "command": ["true"], "steps": ["comit"]}"#, "did you mean `commit`"),
        (r#"{"protocol": 1, "command": ["true"], "guarantee": "staged"}"#, "needs the steps"),
        (r#"{"protocol": 1, "command": ["no-such-program"]}"#, "cannot run `no-such-program`"),
    ] {
        sandbox.write("plugin/writer/mine/plugin.json", manifest);
        run(&sandbox, &from_numbers(&sandbox, plugin("streamwriter", json!({})))).success();
        run(&sandbox, &from_numbers(&sandbox, plugin("mine", json!({})))).failure().says(message);
    }
}
