//! Plans whose source or target is a database: snapshots, secrets and many tables.

use serde_json::json;

use super::one_channel_a_group;
use crate::support::{Job, MySql, Postgres, Sandbox, plugin};

const WITH_JOB: [&str; 2] = ["--job", "job.json"];

fn numbers(database: &Postgres) -> Job {
    database.sql("CREATE TABLE t AS SELECT n FROM generate_series(1000, 1999) n");
    let reader = database.reader("t", json!({"splitPk": "n"}));
    one_channel_a_group(
        Job::new(reader, plugin("txtfilewriter", json!({"path": "out"}))).channels(2),
    )
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn workers_read_the_snapshot_that_is_held_until_the_commit_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let mut holder = sandbox.plan(&numbers(&database)).args(["--hold"]).spawn();
    holder.wait_until("the plan is there", |holder| !holder.stdout().is_empty());
    sandbox.work(0).args(WITH_JOB).run().success();
    database.sql("UPDATE t SET n = 2999 - n + 1");
    sandbox.work(1).args(WITH_JOB).run().success();
    sandbox.commit().args(WITH_JOB).run().success();
    holder.wait().success();
    assert_eq!(sandbox.lines("out"), Vec::from_iter((1000..2000).map(|n| n.to_string())));
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_snapshot_that_nobody_holds_is_warned_of_or_refused_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let job = numbers(&database);
    let insisting = job.clone().set("job.content.0.reader.parameter.consistentSnapshot", true);
    sandbox.plan(&insisting).run().failure().says("--hold");

    let mut holder = sandbox.plan(&insisting).args(["--hold"]).spawn();
    holder.wait_until("the plan is there", |holder| !holder.stdout().is_empty());
    holder.signal("TERM");
    holder.wait().success();
    sandbox.work(0).args(WITH_JOB).run().failure().says("snapshot is gone");
    sandbox.command(["abort", "plan"]).args(WITH_JOB).run().success();

    sandbox.plan(&job).run().success().says("at different moments");
    sandbox.work_all(&WITH_JOB);
    sandbox.commit().args(WITH_JOB).run().success();
    assert_eq!(sandbox.lines("out").len(), 1000);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_plan_holds_no_secret_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    let (job, password) = (numbers(&database), database.password.as_str());
    let check_folder = || {
        let mut files = sandbox.all_files("plan").into_iter();
        assert!(files.all(|file| !sandbox.text(format!("plan/{file}")).contains(password)));
    };
    let in_url = format!("{}/{}", database.server_url(), database.name);
    let literal = job.clone().set("job.content.0.reader.parameter.connection.0.jdbcUrl.0", in_url);
    sandbox.plan(&literal).run().success();
    sandbox.work(0).run().failure().says("holds a secret").says("--job");
    sandbox.work_all(&WITH_JOB);
    check_folder();
    sandbox.command(["abort", "plan"]).args(WITH_JOB).run().success();

    let referring = job.set("job.content.0.reader.parameter.password", "${env:SECRET}");
    sandbox.plan(&referring).env("SECRET", password).run().success();
    sandbox.work(0).run().failure().says("`SECRET` is not set");
    (0..2).for_each(|group| drop(sandbox.work(group).env("SECRET", password).run().success()));
    check_folder();
    sandbox.commit().env("SECRET", password).run().success();
    check_folder();
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB; run tests/run"]
fn many_tables_are_created_by_workers_in_one_snapshot_needs_postgres_needs_mariadb() {
    let (sandbox, source, target) = (Sandbox::new(), Postgres::new(), MySql::mariadb());
    source.sql(
        "CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY REFERENCES b);
         INSERT INTO b VALUES (1), (2); INSERT INTO c VALUES (2)",
    );
    let reader =
        source.reader("", json!({"tables": "*", "connection": [{"jdbcUrl": source.url()}]}));
    let job = Job::new(reader, target.writer("@table", json!({"createTable": true})));
    let mut holder =
        sandbox.plan(&one_channel_a_group(job.channels(2))).args(["--hold", "--verify"]).spawn();
    holder.wait_until("the plan is there", |holder| !holder.stdout().is_empty());
    source.sql("CREATE TABLE a (id int); INSERT INTO b VALUES (3); INSERT INTO c VALUES (3)");
    sandbox.work_all(&WITH_JOB);
    sandbox.commit().args(WITH_JOB).run().success().says("verified: 2 tables");
    holder.wait().success();
    assert_eq!(
        target.sql("SHOW TABLES; SELECT id FROM b ORDER BY id; SELECT id FROM c"),
        ["b", "c", "1", "2", "2"]
    );
}
