//! Secrets that a job only points at, or holds encrypted.

use serde_json::{Value, json};

use crate::support::{Job, Postgres, Program, Sandbox, plugin};

const AWKWARD: &str = "p@ss:/#%?&\"\\ ${x} '密";

/// Writes `column` to `out`.
fn writing(column: Value) -> Job {
    let reader = plugin("streamreader", json!({"sliceRecordCount": 1, "column": [column]}));
    Job::new(reader, plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"})))
        .channels(1)
}

#[test]
fn a_reference_is_a_value_whatever_it_holds_and_is_never_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("secret", format!("{AWKWARD}\n"));
    let handler = json!({"pluginName": "exec", "parameter": {"command": ["tee", "handed.json"]}});
    let job =
        writing(json!({"value": "${env:ONE}|${file:secret}"})).set("job.postHandler", handler);
    sandbox.job_command(&job).env("ONE", AWKWARD).run().success().never_says("p@ss");
    assert_eq!(sandbox.lines("out"), [format!("{AWKWARD}|{AWKWARD}")]);
    assert!(sandbox.text("handed.json").contains("${env:ONE}|${file:secret}"));

    sandbox
        .run_job(&job)
        .failure()
        .says("column[0].value: the environment variable `ONE` is not set");
    sandbox
        .run_job(&writing(json!({"value": "${file:nowhere}"})))
        .failure()
        .says("cannot read the secret in nowhere");
    let misused = writing(json!({"type": "long", "value": "${file:secret}"}));
    sandbox.run_job(&misused).failure().says("***").never_says("p@ss");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_password_logs_in_from_a_key_or_from_inside_a_url_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let role = database.role(AWKWARD, "SUPERUSER");
    let place = format!("127.0.0.1:{}/{}", role.port, role.name);
    for (url, password) in [
        (role.url(), "${env:PW}"),
        (format!("postgres://${{env:WHO}}:${{env:PW}}@{place}"), ""),
        (format!("jdbc:postgresql://{place}?password=${{env:PW}}&ApplicationName=x"), ""),
    ] {
        let connection = json!([{"jdbcUrl": url, "querySql": "SELECT 1"}]);
        let reader = plugin(
            "postgresqlreader",
            json!({"username": role.user, "password": password, "connection": connection}),
        );
        let program = sandbox.job_command(&Job::new(reader, plugin("streamwriter", json!({}))));
        assert_eq!(program.env("PW", AWKWARD).env("WHO", &role.user).run().success().stdout, "1\n");
    }
}

#[test]
fn a_value_that_java_has_encrypted_with_triple_des_is_decrypted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "conf/.secret.properties",
        "#keys\nlast.service.username=v1\nlast.service.password = short key\n",
    );
    let job =
        writing(json!({"*value": "ZoweTWWNvSDsBW/+ZC8pDH5qI0uC42d3"})).setting("keyVersion", "v1");
    let run = |job: &Job| sandbox.job_command(job).env("DATAX_HOME", ".").run();
    run(&job).success().never_says("warning");
    assert_eq!(sandbox.lines("out"), ["密码 p@ss\"word"]);

    run(&job.clone().setting("keyVersion", "v2")).failure().says("has no key of the version `v2`");
    sandbox
        .run_job(&job)
        .failure()
        .says("column[0].*value: it is encrypted, and `DATAX_HOME` is not set");
    sandbox.write(
        "conf/.secret.properties",
        "current.service.username=v1\ncurrent.service.password=other",
    );
    run(&job).failure().says("not encrypted with the key `v1`");
}

#[test]
#[ignore = "needs OpenSSL, as PostgreSQL's tests do; run tests/run"]
fn a_value_that_openssl_has_encrypted_with_rsa_is_decrypted_by_each_worker_needs_postgres() {
    let sandbox = Sandbox::new();
    let script = "openssl genrsa -out key.pem 1024 && mkdir conf && printf hunter2 > plain &&
        printf 'current.keyVersion=7\\ncurrent.privateKey=' > conf/.secret.properties &&
        openssl pkcs8 -topk8 -nocrypt -in key.pem -outform DER | openssl base64 -A >> conf/.secret.properties &&
        openssl pkeyutl -encrypt -inkey key.pem -in plain | openssl base64";
    let encrypted = Program::new("sh", sandbox.root()).args(["-c", script]).run().success().stdout;
    sandbox.write_job(&writing(json!({"*value": encrypted})).setting("keyVersion", 7));
    let run = |args: &[&str]| {
        sandbox.command(args).env("DATAX_HOME", ".").run().success().never_says("hunter2")
    };
    run(&["plan", "job.json", "--out", "plan"]);
    let plan = sandbox.text("plan/plan.json");
    assert!(!plan.contains("hunter2") && !plan.contains(&encrypted[..20]));
    run(&["work", "plan", "--group", "0", "--job", "job.json"]);
    run(&["commit", "plan", "--job", "job.json"]);
    assert_eq!(sandbox.lines("out"), ["hunter2"]);
}

#[test]
fn a_password_shows_nowhere_however_its_address_is_miswritten() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    let shapes = [
        "postgres://me:PW@127.0.0.1:1/db?table=t",
        "postgres://me:PW@127.0.0.1:x/db?table=t",
        "postgres:/me:PW@127.0.0.1:1/db",
        "postgres//me:PW@127.0.0.1:1/db",
        "postgress://me:PW@127.0.0.1:1/db",
        "me:PW@127.0.0.1:1/db",
        "mysql://127.0.0.1:1/db?table=t&password=PW",
        "sftp://me:PW@127.0.0.1:1/in.csv",
        "host=127.0.0.1 port=1 password=PW",
    ];
    for password in ["S3CRet", "my S3CRet", "a/S3CRet", "a@b#S3CRet", "a&b?S3CRet"] {
        for shape in shapes {
            let url = shape.replace("PW", password);
            let commands: [&[&str]; 6] = [
                &["copy", &url, "out/", "--print-job"],
                &["copy", &url, "out/", "--report", "report.json"],
                &["copy", "in.csv", "out.csv", &url],
                &["copy", "in.csv", "out.csv", "--mode", &url],
                &["check", &url],
                &[&url],
            ];
            for command in commands {
                sandbox.run(command).never_says("S3CRet");
            }
            assert!(!sandbox.text("report.json").contains("S3CRet"), "{url}");
        }
    }
}

#[test]
fn a_usage_error_repeats_no_secret() {
    let sandbox = Sandbox::new();
    let commands: [&[&str]; 6] = [
        &["copy", "postgres://me:my", "S3CRet@127.0.0.1:1/db", "out/"],
        &["copy", "out/", "postgres://me:my", "S3CRet", "pw@127.0.0.1:1/db"],
        &["copy", "a.csv", "b.csv", "password=S3CRet"],
        &["copy", "a.csv", "b.csv", "--write", r#"storage={"accessKey": "S3CRet""#],
        &["copy", "a.csv", "b.csv", r#"--write=storage={"accessKey": "S3CRet""#],
        &["run", "job.json", "--channels", "postgres://me:S3CRet/db"],
    ];
    for command in commands {
        sandbox.run(command).exits(2).never_says("S3CRet");
    }
}

#[test]
fn a_mistyped_address_becomes_no_folder_and_shows_no_password() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    for target in [
        "ftp:/me:Zq9sekret@127.0.0.1:1/a.csv",
        "sftp//me:Zq9sekret@127.0.0.1:1/d/",
        "me:Zq9sekret@127.0.0.1:1/a.csv",
        "me:Zq9sekret@tcp(127.0.0.1:1)/db",
        "me/Zq9sekret@127.0.0.1:1/db",
    ] {
        sandbox.run(["copy", "in.csv", target, "--report", "r.json"]).failure().never_says("Zq9");
        assert!(!sandbox.text("r.json").contains("Zq9"), "{target}");
    }
    assert!(!sandbox.all_files(".").concat().contains("Zq9"));
    let forgot = ["copy", "in.csv", "out/", "--read", "password Zq9sekret"];
    sandbox.run(forgot).exits(2).never_says("Zq9");
}
