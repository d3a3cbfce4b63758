//! Features at once: every kind of source into every kind of target, and a load that uses many.

use serde_json::json;

use crate::support::{Job, MySql, Postgres, Run, Sandbox, Store, plugin};

const TABLE: &str = r#"
    SELECT id::BIGINT AS id, note AS "the 备注", money::DECIMAL(14, 2) AS money, day::DATE AS day, moment::TIMESTAMP AS "order"
    FROM (VALUES (-9223372036854775808, '中文😀, "quoted"', '-999999999999.99', '1900-01-01', '1960-12-31 23:59:59.000001'),
                 (0, E'line\nbreak\ttab\\', '0.01', '9999-12-31', '2031-01-02 03:04:05.678'),
                 (1, '', NULL, NULL, NULL),
                 (9223372036854775807, NULL, '7.25', '2032-02-29', '2031-01-02 00:00:00')) AS t (id, note, money, day, moment)"#;

#[test]
#[ignore = "needs Python, PostgreSQL and MariaDB; run tests/run"]
fn every_source_reaches_every_target_needs_python_needs_postgres_needs_mariadb() {
    let (sandbox, postgres, mysql) = (Sandbox::new(), Postgres::new(), MySql::mariadb());
    sandbox.python(&format!("duckdb.sql(r'''COPY ({TABLE}) TO 'seed.parquet' ''')"));
    let places = [
        "#.csv".to_owned(),
        "#.jsonl".to_owned(),
        "#.orc".to_owned(),
        "#.parquet".to_owned(),
        "sqlite://shop.db?table=#".to_owned(),
        format!("{}/{}?table=#", postgres.server_url(), postgres.name),
        format!("{}/{}?table=#", mysql.server_url(), mysql.name),
    ];
    let copy = |from: &str, to: &str| drop(sandbox.run(["copy", from, to]).success());
    let mut results = Vec::new();
    for (from, source) in places.iter().enumerate() {
        let source = source.replace('#', &format!("source{from}"));
        copy("seed.parquet", &source);
        for (to, target) in places.iter().enumerate() {
            let (target, result) = (
                target.replace('#', &format!("target{from}{to}")),
                format!("result{from}{to}.parquet"),
            );
            copy(&source, &target);
            copy(&target, &result);
            results.push(result);
        }
    }
    // Text has no types, so DuckDB casts each result to those of the table.
    let differing = sandbox.python(&format!(
        r#"
        duckdb.sql("CREATE TABLE seed AS FROM 'seed.parquet'")
        for result in {results:?}:
            duckdb.sql(f"CREATE OR REPLACE TABLE got AS FROM seed LIMIT 0; INSERT INTO got BY NAME FROM '{{result}}'")
            if wrong := duckdb.sql("(FROM got EXCEPT ALL FROM seed) UNION ALL (FROM seed EXCEPT ALL FROM got)").fetchall():
                print(result, wrong)
        "#
    ));
    assert_eq!(differing, "");
}

#[test]
#[ignore = "needs MinIO and DuckDB; run tests/run"]
fn transformed_partitions_on_s3_are_resumed_and_verified_needs_minio_needs_python() {
    let (sandbox, lake) = (Sandbox::new(), Store::minio());
    for file in 0..5 {
        let row = |id: usize| format!("{id},{}\n", ["杭州", "a/b", "oslo"][id % 3]);
        let rows: String = (file * 30..(file + 1) * 30).map(row).collect();
        sandbox.write(format!("in/{file}.csv"), format!("id,city\n{rows}"));
    }
    let query = "SELECT id * 2 AS twice, upper(city) AS city FROM input WHERE id % 5 > 0";
    let writer = json!({"writeMode": "overwritePartitions", "partitionBy": ["city"]});
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in"})),
        lake.plugin("parquetwriter", writer),
    )
    .set("job.content.0.transformer", json!([plugin("sql", json!({"query": query}))]))
    .setting("autoSplit", false)
    .channels(1);
    let load = || sandbox.job_command(&job).args(["--resume", "--verify"]);

    load().env("DATAX_ARROW_FAIL_AT", "after-done:2").run().exits(Run::AT_FAIL_POINT);
    load().run().success();
    let report = sandbox.report();
    assert_eq!(report["tasks"]["reused"], 2);
    assert_eq!(report["records"]["filtered"], 30);
    assert_eq!(report["verification"][0]["equal"], true);
    sandbox.run(["verify", "job.json"]).success();

    lake.download(&sandbox, "copy");
    assert_eq!(sandbox.all_files("copy"), sandbox.files("copy"), "staged files are left");
    let by_city = |rows: &str| {
        sandbox
            .duckdb(&format!("SELECT city, count(*), sum(twice) FROM {rows} GROUP BY 1 ORDER BY 1"))
    };
    let expected = query.replace("input", "'in/*.csv'");
    assert_eq!(by_city("'copy/*/*.parquet'"), by_city(&format!("({expected})")));
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn python_mirrors_changes_into_iceberg_on_s3_needs_frames_needs_postgres_needs_minio() {
    let (sandbox, database, store) = (Sandbox::new(), Postgres::new(), Store::minio());
    let call = |options: &str| {
        let script = format!(
            r#"
            lake = "iceberg+{}?table=shop.t"
            datax_arrow.copy("{}?table=t", lake, changes=True, {options})
            print(pl.DataFrame(datax_arrow.read(lake)).sort("id").rows())"#,
            store.url,
            database.copy_url()
        );
        let python = store.with_keys(sandbox.frames_python(&script));
        python.env("AWS_ENDPOINT_URL", store.setting("endpoint")).run().success().stdout
    };
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a'), (2, 'b')",
    );
    assert_eq!(call(""), "[(1, 'a'), (2, 'b')]\n");
    database
        .sql("DELETE FROM t WHERE id = 1; UPDATE t SET name = 'B'; INSERT INTO t VALUES (3, NULL)");
    assert_eq!(call("cutover=True"), "[(2, 'B'), (3, None)]\n");
}

#[test]
fn a_pipe_is_read_again_for_a_late_value_that_widens_its_column() {
    let sandbox = Sandbox::new();
    let lines: String = (0..700_000).map(|row| format!("{row}\n")).collect();
    sandbox.write("in.csv", format!("code\n{lines}007\n"));
    let copy = sandbox.command(["copy", "-", "-", "--from=csv", "--to=jsonl"]);
    let rows = copy.stdin(sandbox.path("in.csv")).run().success().says("starting again").stdout;
    assert_eq!(rows.lines().count(), 700_001);
    assert!(rows.starts_with("{\"code\":\"0\"}\n") && rows.ends_with("{\"code\":\"007\"}\n"));
}
