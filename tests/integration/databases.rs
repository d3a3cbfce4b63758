//! Jobs that need both a MySQL and a PostgreSQL server.

use serde_json::json;

use crate::support::{Job, MySql, Postgres, Sandbox, plugin};

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run tests/run"]
fn one_job_reads_both_into_one_folder_needs_mariadb_needs_postgres() {
    let (sandbox, mysql, postgres) = (Sandbox::new(), MySql::mariadb(), Postgres::new());
    mysql.sql(
        "CREATE TABLE t (id int, total decimal(6,2)); INSERT INTO t VALUES (1, 1.5), (2, NULL)",
    );
    postgres.sql("CREATE TABLE t (id int, total numeric(6,2)); INSERT INTO t VALUES (3, 20)");
    sandbox.write("out/part__old.parquet", "");
    let writer = plugin("parquetwriter", json!({"path": "out", "writeMode": "truncate"}));
    let content = [mysql.reader("t", json!({})), postgres.reader("t", json!({}))]
        .map(|reader| json!({"reader": reader, "writer": writer}));
    let job = Job::new(json!({}), json!({})).set("job.content", json!(content));
    sandbox.run_job(&job.setting("runAllContent", true)).success();

    assert_eq!(sandbox.files("out").len(), 2);
    sandbox.run(["copy", "out/", "all/rows.csv"]).success();
    assert_eq!(sandbox.lines("all"), ["1,1.50", "2,", "3,20.00", "id,total"]);
}

#[test]
#[ignore = "needs MySQL and PostgreSQL; run tests/run"]
fn mysql_values_reach_postgres_exactly_or_are_dirty_needs_mysql_needs_postgres() {
    let (sandbox, mysql, postgres) =
        (Sandbox::allowing_dirty_rows(), MySql::mysql(), Postgres::new());
    let widest = format!("{}.{}", "9".repeat(35), "1".repeat(30));
    mysql.sql(&format!(
        "CREATE TABLE t (id int, flag bit(1), bits bit(12), money decimal(18,2), wide decimal(65,30),
                         big bigint unsigned, note varchar(9), took time(6), at timestamp(6) NULL);
         SET time_zone = '+00:00';
         INSERT INTO t VALUES
           (1, 1, 0xA05, 8888888888888888.01, {widest}, 18446744073709551615, 'a😀', '-700:01:02.5', '2031-11-02 05:30:00.654321'),
           (2, 0, 0, 0, 0, 0, 'x\\0y', '00:00:00', '2031-11-02 06:30:00')"
    ));
    postgres.sql(
        "CREATE TABLE t (id int, flag boolean, bits int, money numeric(18,2), wide numeric,
                         big numeric(20), note text, took interval, at timestamptz)",
    );
    let copy = |more| Job::new(mysql.reader("t", json!({})), postgres.writer("t", more));
    let first = format!(
        "1|t|2565|8888888888888888.01|{widest}|18446744073709551615|a😀|-700:01:02.5|2031-11-02 13:30:00.654321+08"
    );
    sandbox.run_job(&copy(json!({}))).success().says("column `note`");
    assert_eq!(postgres.sql("TABLE t"), [first]);

    // The second instant is in the hour that the server's zone shows twice.
    sandbox.run_job(&copy(json!({"stripNul": true, "preSql": ["TRUNCATE @table"]}))).success();
    assert_eq!(postgres.sql("SELECT note, at FROM t WHERE id = 2"), ["xy|2031-11-02 14:30:00+08"]);
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run tests/run"]
fn postgres_values_that_mysql_lacks_are_dirty_needs_mariadb_needs_postgres() {
    let (sandbox, mysql, postgres) =
        (Sandbox::allowing_dirty_rows(), MySql::mariadb(), Postgres::new());
    postgres.sql(
        "CREATE TABLE t (id int, n numeric(8,3), d date, bare numeric, list int[], f float8);
         INSERT INTO t VALUES (1, 1.5, '0007-03-04', 0.125, '{{1},{NULL}}', 0.1), (2, 'NaN', NULL, 0, NULL, 0),
           (3, 0, 'infinity', 0, NULL, 0), (4, 0, NULL, 1e60, NULL, 0), (5, 0, NULL, 0, NULL, 'Infinity')",
    );
    mysql.sql(
        "CREATE TABLE t (id int, n decimal(8,3), d date, bare decimal(9,2), list text, f double)",
    );
    sandbox
        .run_job(&Job::new(postgres.reader("t", json!({})), mysql.writer("t", json!({}))))
        .success();
    assert_eq!(mysql.sql("SELECT * FROM t"), ["1|1.500|0007-03-04|0.13|{{1},{NULL}}|0.1"]);
    let mut columns: Vec<_> =
        sandbox.rejects().iter().map(|reject| reject["column"].to_string()).collect();
    columns.sort();
    assert_eq!(columns, [r#""bare""#, r#""d""#, r#""f""#, r#""n""#]);
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run tests/run"]
fn copy_takes_database_urls_needs_mariadb_needs_postgres() {
    let (sandbox, mysql, postgres) = (Sandbox::new(), MySql::mariadb(), Postgres::new());
    mysql.sql("CREATE TABLE `Order Items` (id int, at datetime(3)); INSERT INTO `Order Items` VALUES (1, '2031-01-02 03:04:05.678')");
    postgres.sql(r#"CREATE TABLE "Order Items" (id int PRIMARY KEY, at text); INSERT INTO "Order Items" VALUES (1, 'old')"#);
    let source = format!("{}/{}?table=Order%20Items", mysql.server_url(), mysql.name);
    let target = format!("{}/{}", postgres.server_url(), postgres.name);

    sandbox
        .run(["copy", &source, &target, "--mode", "append"])
        .failure()
        .says("duplicate key")
        .never_says(&postgres.password);
    sandbox.run(["copy", &source, &target, "--mode", "upsert"]).success();
    assert_eq!(postgres.sql(r#"TABLE "Order Items""#), ["1|2031-01-02 03:04:05.678"]);
    let printed = sandbox.run(["copy", &source, &target, "--print-job"]).success().stdout;
    assert!(printed.contains(":***@"), "{printed}");
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run tests/run"]
fn conformance_cases_across_both_needs_mariadb_needs_postgres() {
    let servers =
        [("mysql", MySql::mariadb().server_url()), ("postgres", Postgres::new().server_url())];
    crate::conformance::run_cases(&servers, Some(Postgres::programs()));
}
