//! Every kind of source into every kind of target, with one awkward table.

use crate::support::{MySql, Postgres, Sandbox};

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
    // Text has no types, so DuckDB casts each result to those of the table. CSV has no null text.
    let differing = sandbox.python(&format!(
        r#"
        NOTE = '"the 备注"'
        for result in {results:?}:
            note = "coalesce(" + NOTE + ", '')" if "0" in result else NOTE
            duckdb.sql(f"""CREATE OR REPLACE TABLE seed AS SELECT * REPLACE ({{note}} AS {{NOTE}}) FROM 'seed.parquet'""")
            duckdb.sql(f"CREATE OR REPLACE TABLE got AS FROM seed LIMIT 0; INSERT INTO got BY NAME FROM '{{result}}'")
            if wrong := duckdb.sql("(FROM got EXCEPT ALL FROM seed) UNION ALL (FROM seed EXCEPT ALL FROM got)").fetchall():
                print(result, wrong)
        "#
    ));
    assert_eq!(differing, "");
}
