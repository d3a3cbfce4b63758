//! The operators, under Airflow's own task runner.

use std::fs;

use serde_json::json;

use crate::support::{Job, Postgres, Program, REPOSITORY, Sandbox, Store, plugin, provided};

const PASSWORD: &str = r#"p@ss/"w\ord$x"#;

/// Beside the manual's DAG: an append whose worker fails after the job has succeeded.
const RETRIED: &str = r#"
import datetime

class FailsOnce(CopyOperator):
    def execute(self, context):
        report = super().execute(context)
        if context["ti"].try_number == 1:
            raise RuntimeError("the worker is lost")
        return report

with dag:
    retried = FailsOnce(task_id="retried", source_conn_id="shop", source="orders", target_conn_id="shop", target="history",
        options={"mode": "append"}, retries=1, retry_delay=datetime.timedelta(0))

    from airflow.sdk import task

    @task
    def note(report):
        open("committed", "w").write(str(report["records"]["committed"]))

    note(retried.output)
"#;

#[test]
#[ignore = "needs Airflow; run tests/run --slow"]
fn connections_are_used_and_a_retry_doubles_nothing_needs_airflow_needs_postgres_needs_minio_needs_python()
 {
    let (sandbox, server, store) = (Sandbox::new(), Postgres::new(), Store::minio());
    let database = server.role(PASSWORD, "SUPERUSER");
    database.sql("CREATE TABLE orders (id int PRIMARY KEY, day date); INSERT INTO orders VALUES (1, '2031-01-02'), (2, '2031-01-03')");
    let (bucket, folder) = store.server_and_path();
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/airflow.md")).unwrap();
    let dag = page.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let dag = dag.replace("s3://lake", &format!("{bucket}{folder}")).replace("/jobs/", "");
    sandbox.write("dags/shop.py", dag + RETRIED);
    let reader = json!({"username": "${db_username}", "password": "${db_password}", "column": ["id"],
        "where": "day = '${day}'", "connection": [{"jdbcUrl": ["${db_jdbcUrl}"], "table": ["orders"]}]});
    let job = Job::new(
        plugin("postgresqlreader", reader),
        plugin("txtfilewriter", json!({"path": "out"})),
    );
    sandbox.write("daily.json", job.to_string());

    let shop = json!({"conn_type": "postgres", "host": "127.0.0.1", "port": database.port, "schema": database.name,
        "login": database.user, "password": PASSWORD, "extra": {"sslmode": "require"}});
    let lake = json!({"conn_type": "aws", "login": store.setting("accessId"), "password": store.setting("accessKey"),
        "extra": {"endpoint_url": store.setting("endpoint")}});
    let airflow = |words: &str| {
        Program::new(provided("TEST_AIRFLOW_PYTHON"), sandbox.root())
            .args(["-Bm", "airflow"])
            .args(words.split(' '))
            .with_binary_on_path()
            .env("PYTHONPATH", format!("{REPOSITORY}/python"))
            .env("AIRFLOW_HOME", sandbox.root())
            .env("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
            .env("AIRFLOW_CONN_SHOP", shop.to_string())
            .env("AIRFLOW_CONN_LAKE", lake.to_string())
            .run()
    };
    airflow("db migrate").success();
    let run = airflow("dags test shop 2031-01-02").success().never_says(PASSWORD);
    assert!(run.stdout.contains("earlier attempt of this run has succeeded"), "{run:?}");
    assert_eq!(database.sql("SELECT id FROM history ORDER BY id"), ["1", "2"]);
    assert_eq!(
        (sandbox.text("committed"), sandbox.lines("out")),
        ("2".to_owned(), vec!["1".to_owned()])
    );
    store.download(&sandbox, "lake");
    assert_eq!(sandbox.files("lake").len(), 1);
}
