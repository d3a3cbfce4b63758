//! The launchers for Spark, on a real cluster, and for Kubernetes, as far as that goes without one.

use std::net::TcpStream;
use std::path::Path;

use serde_json::json;

use super::{one_channel_a_group, three_groups};
use crate::support::{
    BINARY, Job, Postgres, Program, REPOSITORY, Running, Sandbox, Store, free_port, provided,
};

const ROWS: usize = 200_000;

/// One of Spark's scripts, kept to loopback.
fn spark(sandbox: &Sandbox, script: &str) -> Program {
    let python = provided("TEST_SPARK_PYTHON");
    let find = Program::new(&python, sandbox.root())
        .args(["-c", "import pyspark; print(pyspark.__path__[0])"]);
    let home = find.run().success().stdout.trim().to_owned();
    Program::new(Path::new(&home).join("bin").join(script), sandbox.root())
        .env("SPARK_HOME", &home)
        .env("PYSPARK_PYTHON", python)
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env("SPARK_LOCAL_HOSTNAME", "localhost")
        .env("SPARK_LOCAL_DIRS", sandbox.path("spark"))
        .env("SPARK_DAEMON_MEMORY", "256m")
        .env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false")
}

fn daemon(sandbox: &Sandbox, class: &str, port: u16, more: &[&str]) -> Running {
    let command = spark(sandbox, "spark-class").args([format!("org.apache.spark.deploy.{class}")]);
    let ports = [format!("--port={port}"), format!("--webui-port={}", free_port())];
    let words = ports.iter().flat_map(|word| word.split('='));
    let mut daemon = command.args(["--host", "127.0.0.1"]).args(words).args(more).spawn();
    daemon.wait_until("it listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    daemon
}

/// What the executors of the Spark worker in `folder` have logged.
fn log_of(sandbox: &Sandbox, folder: &str) -> String {
    let logs = sandbox.all_files(folder).into_iter().filter(|file| file.ends_with("stderr"));
    logs.map(|file| String::from_utf8_lossy(&sandbox.read(format!("{folder}/{file}"))).into_owned())
        .collect()
}

#[test]
#[ignore = "needs Spark, PostgreSQL, MinIO and DuckDB; run tests/run"]
fn spark_makes_up_for_a_killed_worker_needs_spark_needs_postgres_needs_minio_needs_python() {
    let (sandbox, database, lake, plans) =
        (Sandbox::new(), Postgres::new(), Store::minio(), Store::minio());
    database.sql(&format!(
        "CREATE TABLE t AS SELECT n AS id, md5(n::text) AS name, (n / 100.0)::numeric(12,2) AS price
         FROM generate_series(1, {ROWS}) n"
    ));
    let reader = database.reader("t", json!({"splitPk": "id", "password": "${env:SECRET}"}));
    let job = Job::new(reader, lake.plugin("parquetwriter", json!({"storage": {}})));
    // Slow enough that a worker is caught in the middle of its group.
    sandbox.write_job(
        &one_channel_a_group(job.channels(4)).set("core.container.job.reportInterval", 200),
    );
    let with_secrets = |program| {
        lake.with_keys(program)
            .env("AWS_ENDPOINT_URL", lake.setting("endpoint"))
            .env("SECRET", &database.password)
    };

    let port = free_port();
    let (_master, master) =
        (daemon(&sandbox, "master.Master", port, &[]), format!("spark://127.0.0.1:{port}"));
    let workers = ["w0", "w1"].map(|folder| {
        let folder = sandbox.path(folder).display().to_string();
        daemon(
            &sandbox,
            "worker.Worker",
            free_port(),
            &["-c", "1", "-m", "1g", "-d", &folder, &master],
        )
    });
    let settings =
        ["driver.host=127.0.0.1", "ui.enabled=false", "executor.memory=600m", "cores.max=2"];
    let names = [
        "SECRET",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ENDPOINT_URL",
        "AWS_EC2_METADATA_DISABLED",
    ];
    let mut driver = with_secrets(spark(&sandbox, "spark-submit"))
        .args(["--master", &master])
        .args(settings.iter().flat_map(|setting| ["--conf".to_owned(), format!("spark.{setting}")]))
        .args([&format!("{REPOSITORY}/launchers/spark.py"), "job.json", "--plan", &plans.url])
        .args([
            "--binary",
            BINARY,
            "--max-rate",
            "1600KiB",
            "--report",
            "report.json",
            "--verify",
            "-p",
            "-Da=1",
        ])
        .args(names.map(|name| format!("--env={name}")))
        .spawn();
    driver.wait_until("the first worker is midway", |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        let log = log_of(&sandbox, "w0");
        ["\n3", "\n4", "\n5"]
            .iter()
            .any(|tens| log.split(tens).skip(1).any(|rest| rest.get(1..2) == Some("%")))
    });
    // All that runs on that worker's machine, which is whatever works in its folder.
    let in_folder = format!(
        "for p in /proc/[0-9]*; do case $(readlink $p/cwd) in {}/*) kill -9 ${{p#/proc/}};; esac; done; true",
        sandbox.path("w0").display()
    );
    workers[0].signal("KILL");
    Program::new("sh", sandbox.root()).args(["-c", &in_folder]).run().success();

    assert!(driver.wait().success().says("Lost executor").stdout.contains("verified"));
    assert!(
        log_of(&sandbox, "w1").contains("resumed: "),
        "no group went on from the dead worker's tasks"
    );
    assert_eq!(sandbox.report()["records"]["committed"], ROWS);
    with_secrets(sandbox.command(["verify", "job.json"])).run().success();
    lake.download(&sandbox, "copy");
    let totals = "count(*), count(DISTINCT id), sum(price), max(name)";
    assert_eq!(
        sandbox.duckdb(&format!("SELECT {totals} FROM 'copy/*.parquet'")),
        database.sql(&format!("SELECT {totals} FROM t"))
    );
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn an_incremental_job_on_spark_loads_each_file_once_needs_spark() {
    let sandbox = Sandbox::new();
    let job = three_groups(&sandbox, 0).set("job.content.0.reader.parameter.incremental", true);
    sandbox.write_job(&job.set("job.content.0.writer.parameter.writeMode", "append"));
    let load = || {
        spark(&sandbox, "spark-submit")
            .args(["--master", "local[2]", "--conf", "spark.ui.enabled=false"])
            .args([&format!("{REPOSITORY}/launchers/spark.py"), "job.json", "--plan", "plan"])
            .args(["--binary", BINARY, "--state-dir", "state", "--report", "report.json"])
            .run()
            .success();
        sandbox.report()["records"]["committed"].clone()
    };
    assert_eq!(load(), 3);
    sandbox.write("in/3.csv", "3");
    assert_eq!(load(), 1);
    assert_eq!(sandbox.lines("out"), ["0", "1", "2", "3"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_kubernetes_manifest_is_valid_and_its_command_works_needs_validators() {
    let sandbox = Sandbox::new();
    sandbox.plan(&three_groups(&sandbox, 0)).run().success();
    let arguments = sandbox.validate(&format!(
        r#"
        import os, string, dockerfile_parse, kubernetes_validate, yaml
        folder = "{REPOSITORY}/launchers/kubernetes"
        text = string.Template(open(f"{{folder}}/work.yaml").read())
        manifest = yaml.safe_load(text.safe_substitute(IMAGE="example", PLAN="plan", GROUP_COUNT=3))
        manifest["metadata"]["name"] = "example"
        kubernetes_validate.validate(manifest, "1.34", strict=True)
        image = dockerfile_parse.DockerfileParser(fileobj=open("{REPOSITORY}/Dockerfile", "rb"))
        steps = {{step["instruction"]: step["value"] for step in image.structure}}
        assert json.loads(steps["ENTRYPOINT"]) == ["datax-arrow"] and steps["USER"][0] in "123456789"
        assert image.parent_images[0].startswith("rust:{}-")
        print(*manifest["spec"]["template"]["spec"]["containers"][0]["args"])
        "#,
        env!("CARGO_PKG_RUST_VERSION"),
    ));
    for index in ["0", "1", "2"] {
        sandbox.run(arguments.replace("$(JOB_COMPLETION_INDEX)", index).split(' ')).success();
    }
    sandbox.commit().run().success();
    assert_eq!(sandbox.lines("out"), ["0", "1", "2"]);
}
