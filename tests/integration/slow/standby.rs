//! A hot standby of PostgreSQL as a source.

use crate::support::{Postgres, Sandbox, provided, wait_until};

#[test]
#[ignore = "needs a standby; run tests/run --slow"]
fn it_is_read_in_one_snapshot_and_its_limits_are_named_needs_standby() {
    let (sandbox, port) = (Sandbox::new(), provided("TEST_STANDBY_PRIMARY_PORT"));
    let primary =
        Postgres { name: "postgres".into(), port, user: "tester".into(), password: "any".into() };
    let standby = primary.at(provided("TEST_STANDBY_PORT"));
    let change = |sql: &str| {
        let position =
            primary.sql(&format!("{sql}; SELECT pg_current_wal_insert_lsn(); CHECKPOINT")).concat();
        let has_arrived = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
        wait_until("the standby has it", || standby.sql(&has_arrived) == ["t"]);
    };
    change(
        "CREATE TABLE t AS SELECT n AS id, repeat('x', 200) AS note FROM generate_series(1, 400000) n;
         CREATE UNLOGGED TABLE scratch (id int)",
    );
    let source = standby.copy_url();
    let copy = |more: &str| {
        sandbox.command(["copy", &source, "lake/", "--channels", "2"]).args(more.split(' '))
    };
    copy("--verify").run().failure().says("scratch").says("--exclude");
    assert_eq!(sandbox.all_files("lake"), [""; 0]);
    copy("--exclude scratch --verify").run().success().says("hot_standby_feedback");

    let mut job = copy("--exclude scratch --mode overwrite --max-rate 2MiB").spawn();
    let scans = "SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'SELECT %ctid%' AND pid <> pg_backend_pid()";
    job.wait_until("it reads", |_| standby.sql(scans) == ["t"]);
    change("DELETE FROM t WHERE id < 1000; VACUUM t");
    let run = job.wait().failure();
    assert!(
        run.stderr.lines().any(|line| line.starts_with("help: turn on `hot_standby_feedback`")),
        "{}",
        run.stderr
    );
}
