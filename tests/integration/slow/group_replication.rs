//! MySQL Group Replication as a target. The group takes no transaction above 4 MB.

use serde_json::json;

use crate::stores::{csv, save_noise};
use crate::support::{Job, MySql, Run, Sandbox};

#[test]
#[ignore = "needs Group Replication; run tests/run --slow"]
fn a_load_of_many_times_the_limit_lands_once_needs_group() {
    let (sandbox, database) = (Sandbox::new(), MySql::in_group());
    let rows = save_noise(&sandbox, "in.csv", 300_000);
    database.sql("CREATE TABLE t (id bigint PRIMARY KEY, note text, k text); CREATE TABLE keyless (id bigint, note text, k text)");
    let load = |table, mode: &str| {
        Job::new(csv("in.csv"), database.writer(table, json!({"writeMode": mode}))).channels(2)
    };
    let holds_rows = |table| sandbox.rows_of(database.reader(table, json!({}))) == rows;
    sandbox.run_job(&load("t", "insert")).success();
    database.sql("UPDATE t SET k = 'old' WHERE id < 20000; ANALYZE TABLE t");
    sandbox.run_job(&load("t", "update")).success();
    assert!(holds_rows("t"));
    sandbox.run_job(&load("t", "overwrite")).failure().says("takes no transaction above");
    sandbox.write_job(&load("keyless", "insert"));
    sandbox.run(["check", "job.json"]).failure().says("give the table a primary key");

    sandbox.write("named.csv", format!("id,note,k\n{}", sandbox.text("in.csv")));
    let target = format!("{}/{}?table=fresh", database.server_url(), database.name);
    let copy =
        |more: &str| sandbox.command(["copy", "named.csv", &target]).args(more.split_whitespace());
    copy("").run().failure().says("name the key");
    let killed = |more| {
        copy(more).env("DATAX_ARROW_FAIL_AT", "after-sql-commit:2").run().exits(Run::AT_FAIL_POINT)
    };
    killed("--write writeMode=update(id) --resume");
    copy("--write writeMode=update(id) --resume").run().failure().says("a part of its rows");
    copy("--write writeMode=update(id) --verify").run().success();
    assert!(holds_rows("fresh"));

    database.sql("TRUNCATE fresh");
    killed("--mode append");
    copy("--mode append").run().failure().says("--restart");
}
