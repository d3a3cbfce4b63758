//! The handlers `http` and `sql`.

use serde_json::{Value, json};

use crate::support::{HttpServer, Job, MySql, Postgres, Response, Sandbox, free_port, plugin};

const NAME: &str = r"o'); DROP TABLE runs; -- \ 订单";

/// Has one good row and one dirty one.
fn job(sandbox: &Sandbox, handler: &str, parameter: Value) -> Job {
    sandbox.write("in.csv", "1\nit's \\ no\n");
    let reader = plugin(
        "txtfilereader",
        json!({"path": "in.csv", "column": [{"index": 0, "type": "long"}]}),
    );
    let handler = json!({"pluginName": handler, "onFailure": true, "parameter": parameter});
    Job::new(reader, plugin("streamwriter", json!({}))).set("job.postHandler", handler)
}

#[test]
fn http_posts_the_report_and_tries_again_while_the_server_is_busy() {
    let (sandbox, server) = (
        Sandbox::allowing_dirty_rows(),
        HttpServer::start(|_, count| Response::new([503, 204][count], "")),
    );
    let parameter = json!({"url": format!("{}/hook", server.url), "headers": {"Authorization": "Bearer hunter2"}});
    sandbox.run_job(&job(&sandbox, "http", parameter)).success().never_says("hunter2");
    let [_, request] = &server.requests()[..] else { panic!("not two requests") };
    assert_eq!((&*request.method, &*request.path), ("POST", "/hook"));
    assert_eq!(request.header("Authorization"), Some("Bearer hunter2"));
    assert_eq!(request.header("Content-Type"), Some("application/json"));
    let posted: Value = serde_json::from_slice(&request.body).unwrap();
    assert_eq!(
        (&posted["status"], &posted["records"]),
        (&json!("succeeded"), &sandbox.report()["records"])
    );
    assert!(!posted.to_string().contains("hunter2"));
}

#[test]
fn http_fails_the_job_without_showing_the_secret_part_of_its_url() {
    let (sandbox, server) =
        (Sandbox::new(), HttpServer::start(|_, _| Response::new(400, "bad shape")));
    let post = |parameter| {
        sandbox.run_job(&job(&sandbox, "http", parameter)).failure().never_says("T0KEN")
    };
    post(json!({"url": format!("{}/T0KEN", server.url)})).says("400 Bad Request: bad shape");
    assert_eq!(server.requests().len(), 1);
    post(json!({"url": format!("http://127.0.0.1:{}/T0KEN", free_port()), "attempts": 1}))
        .says("refused");
    post(json!({"url": server.url, "headers": {"X": "T0KEN\r\nY: z"}}))
        .says("headers.X: this cannot be sent");
    post(json!({"url": "ftp://127.0.0.1/T0KEN"})).says("no HTTP URL");
}

fn records_each_run(sandbox: &Sandbox, mut parameter: Value, sql: impl Fn(&str) -> Vec<String>) {
    (parameter["table"], parameter["jobName"]) = ("runs".into(), NAME.into());
    let careless = job(sandbox, "sql", parameter.clone());
    sandbox.run_job(&careless).success();
    sandbox.run_job(&careless.setting("errorLimit.record", 0)).failure();
    let counts = "SELECT concat(status, ' ', records_dirty, ' ', records_committed) FROM runs ORDER BY started_at";
    assert_eq!(sql(counts), ["succeeded 1 1", "failed 1 0"]);
    let lengths = "SELECT concat(length(replace(job_name, '订单', 'xx'))) FROM runs WHERE error LIKE '%it''s%'";
    assert_eq!(sql(lengths), [NAME.chars().count().to_string()]);

    sql("CREATE TABLE own (note varchar(9) DEFAULT 'kept', records_read int, status varchar(9))");
    parameter["table"] = "own".into();
    sandbox.run_job(&job(sandbox, "sql", parameter)).success();
    assert_eq!(sql("SELECT concat(note, records_read, status) FROM own"), ["kept2succeeded"]);
}

#[test]
fn sql_records_each_run_in_sqlite() {
    let sandbox = Sandbox::allowing_dirty_rows();
    records_each_run(&sandbox, json!({"jdbcUrl": "jdbc:sqlite:log.db"}), |sql| {
        let database = rusqlite::Connection::open(sandbox.path("log.db")).unwrap();
        let mut query = database.prepare(sql).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    });
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB; run tests/run"]
fn sql_records_each_run_on_a_server_needs_postgres_needs_mariadb() {
    let (postgres, mariadb) = (Postgres::new(), MySql::mariadb());
    let at = |server: String, name: &str| json!({"jdbcUrl": format!("{server}/{name}")});
    records_each_run(
        &Sandbox::allowing_dirty_rows(),
        at(postgres.server_url(), &postgres.name),
        |sql| postgres.sql(sql),
    );
    records_each_run(
        &Sandbox::allowing_dirty_rows(),
        at(mariadb.server_url(), &mariadb.name),
        |sql| mariadb.sql(sql),
    );
}
