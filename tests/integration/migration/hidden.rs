//! Rows, columns and tables that a plain `SELECT *` does not show are copied, or the job is refused.

use serde_json::json;

use super::{Db, copy, with_databases};
use crate::support::{Job, Postgres, Sandbox, plugin};

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn rows_that_a_policy_hides_fail_the_job_needs_postgres() {
    let (sandbox, server) = (Sandbox::new(), Postgres::new());
    let user = server.role("secret", "");
    server.sql(&format!(
        "CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES (1), (2); CREATE POLICY first ON t USING (id = 1);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, OWNER TO {0};
         CREATE VIEW shown AS TABLE t; ALTER VIEW shown OWNER TO {0}",
        user.user
    ));
    let query = json!({"connection": [{"jdbcUrl": [user.url()], "querySql": ["TABLE t"]}]});
    let job = Job::new(user.reader("", query), plugin("txtfilewriter", json!({"path": "out"})));
    sandbox.run_job(&job).failure().says("row-level security").says("visibleRowsOnly");

    let user = Db::Postgres(user);
    for source in [user.table("t"), user.table("shown"), user.url()] {
        copy(&sandbox, &source, "out/", "--verify").failure().says("visibleRowsOnly");
    }
    assert_eq!(sandbox.files("out"), [""; 0]);
    copy(&sandbox, &user.table("t"), "some.csv", "--read visibleRowsOnly=true").success();
    copy(&sandbox, &Db::Postgres(server).table("t"), "all.csv", "").success();
    assert_eq!([sandbox.text("some.csv"), sandbox.text("all.csv")], ["id\n1\n", "id\n1\n2\n"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_table_is_not_copied_without_those_that_inherit_from_it_needs_postgres() {
    let (sandbox, source) = (Sandbox::new(), Db::postgres());
    source.sql(
        "CREATE TABLE a (id int); CREATE TABLE b () INHERITS (a); CREATE TABLE c () INHERITS (b);
         INSERT INTO a VALUES (1); INSERT INTO c VALUES (3)",
    );
    let run = |flags| copy(&sandbox, &source.url(), "out/@table.csv", flags);
    run("--tables a").failure().says("b inherits from a");
    run("--exclude c").failure().says("c inherits from b");
    run("--tables a,c --read ownRowsOnly=true").success();
    assert_eq!(sandbox.lines("out"), ["1", "3", "id", "id"]);
}

with_databases!(invisible_columns_are_copied: needs_mariadb(mariadb), needs_mysql(mysql));

fn invisible_columns_are_copied(source: &Db) {
    let (sandbox, lite) = (Sandbox::new(), Db::sqlite());
    source.sql(
        "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY INVISIBLE, v int, secret int INVISIBLE,
                         twice int AS (v * 2) INVISIBLE);
         INSERT INTO t (id, v, secret) VALUES (3, 5, 77); CREATE TABLE named LIKE t; CREATE TABLE placed LIKE t",
    );
    copy(&sandbox, &source.table("t"), &lite.url(), "--verify").success();
    assert_eq!(lite.sql("SELECT * FROM t"), ["3|5|77|10"]);

    let Db::MySql(server) = source else { unreachable!() };
    for table in ["made", "named"] {
        copy(&sandbox, &source.table("t"), &source.table(table), "--verify").success();
    }
    let job = Job::new(server.reader("t", json!({})), server.writer("placed", json!({})));
    sandbox.job_command(&job).args(["--verify"]).run().success();
    for table in ["made", "named", "placed"] {
        assert_eq!(source.sql(&format!("SELECT id, v, secret, twice FROM {table}")), ["3|5|77|10"]);
    }
}

#[test]
#[ignore = "needs MySQL; run tests/run"]
fn a_generated_invisible_primary_key_is_copied_needs_mysql() {
    let (sandbox, source) = (Sandbox::new(), Db::mysql());
    source.sql(
        "SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (v int); INSERT INTO t VALUES (5)",
    );
    copy(&sandbox, &source.table("t"), "t.csv", "").success();
    assert_eq!(sandbox.text("t.csv"), "my_row_id,v\n1,5\n");
    sandbox.write("more.csv", "v\n6\n");
    copy(&sandbox, "more.csv", &source.table("t"), "--mode append").success();
    assert_eq!(source.sql("SELECT my_row_id, v FROM t"), ["1|5", "2|6"]);
}

with_databases!(a_user_who_sees_only_some_tables_must_name_them: needs_mariadb(mariadb), needs_mysql(mysql));

fn a_user_who_sees_only_some_tables_must_name_them(source: &Db) {
    let (sandbox, Db::MySql(server)) = (Sandbox::new(), source) else { unreachable!() };
    let name = &server.name;
    server.add_user("secret", "USAGE");
    source.sql(&format!(
        "CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n, 3 AS m;
         CREATE TABLE c (n int, m int INVISIBLE);
         GRANT SELECT ON a TO {name}; GRANT SELECT (n) ON b TO {name}; GRANT SELECT (n) ON c TO {name}"
    ));
    let url = format!("mysql://{name}:secret@127.0.0.1:{}/{name}", server.port);
    copy(&sandbox, &url, "out/@table.csv", "").failure().says("tables may be hidden");
    copy(&sandbox, &url, "out/@table.csv", "--tables b").failure().says("denied");
    copy(&sandbox, &url, "out/@table.csv", "--tables c").failure().says("denied");
    copy(&sandbox, &url, "out/@table.csv", "--tables a").success();
    assert_eq!(sandbox.lines("out"), ["1", "n"]);
}

with_databases!(a_zero_date_is_not_copied_as_null: needs_mariadb(mariadb), needs_mysql(mysql));

fn a_zero_date_is_not_copied_as_null(source: &Db) {
    for kind in ["date", "datetime", "timestamp"] {
        let (sandbox, target) = (Sandbox::new(), Db::sqlite());
        source.sql(&format!(
            "SET sql_mode = ''; DROP TABLE IF EXISTS t; CREATE TABLE t (id int, at {kind} NULL);
             INSERT INTO t VALUES (1, 0), (2, NULL), (3, '2031-01-02')"
        ));
        copy(&sandbox, &source.url(), &target.url(), "").failure().says("0000-00-00");
        copy(&sandbox, &source.url(), &target.url(), "--read zeroDates=asNull").success();
        assert_eq!(target.sql("SELECT id FROM t WHERE at IS NULL"), ["1", "2"]);
    }
}
