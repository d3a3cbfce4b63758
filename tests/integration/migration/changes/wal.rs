//! What is particular to PostgreSQL as a source.

use super::super::with_databases;
use super::{Capture, Db, assert_same};

/// Too long to stay in its row, however it is compressed.
const LARGE: &str = "(SELECT string_agg(md5(id || '.' || n), '') FROM generate_series(1, 400) n)";

/// The numbers of slots and publications.
fn traces(source: &Db) -> Vec<String> {
    source.sql(
        "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()),
             (SELECT count(*) FROM pg_publication)",
    )
}

with_databases!(large_values_that_the_log_omits_are_kept:
    needs_postgres(postgres, postgres),
    needs_postgres_to_needs_mariadb(postgres, mariadb),
    needs_postgres_to_sqlite(postgres, sqlite));

fn large_values_that_the_log_omits_are_kept(source: &Db, target: &Db) {
    source.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text NOT NULL);
         INSERT INTO t SELECT id, 0, {LARGE} FROM generate_series(1, 4) id"
    ));
    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql(&format!(
        "UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 12 WHERE id = 2;
         UPDATE t SET id = 2, n = 3 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 12;
         INSERT INTO t SELECT id, 0, {LARGE} FROM generate_series(5, 5) id; UPDATE t SET n = 5 WHERE id = 5"
    ));
    capture.catch_up();
    assert_same(source, target, "SELECT * FROM t ORDER BY id");
}

with_databases!(a_table_without_a_key_is_never_published_to_its_harm: needs_postgres(postgres, sqlite));

fn a_table_without_a_key_is_never_published_to_its_harm(source: &Db, target: &Db) {
    source.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (1), (2)");
    let capture = Capture::new(source, target);
    capture.run("").failure().says("REPLICA IDENTITY FULL");
    assert_eq!(traces(source), ["0|0"]);
    source.sql("UPDATE t SET n = n; ALTER TABLE t REPLICA IDENTITY FULL");
    capture.catch_up();
    source.sql("INSERT INTO t VALUES (1)");
    capture.catch_up();
    source.sql("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE n = 1)");
    capture.run("").success();
    assert_eq!(target.sql("SELECT n FROM t ORDER BY n"), ["1", "1", "2"]);
}

with_databases!(partitions_and_rewrites_come_out_right: needs_postgres(postgres, postgres), needs_postgres_to_sqlite(postgres, sqlite));

fn partitions_and_rewrites_come_out_right(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
         INSERT INTO t VALUES (1, 1), (2, 2), (11, 11)",
    );
    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql("UPDATE t SET id = 12 WHERE id = 2; INSERT INTO low VALUES (3, 3)");
    capture.catch_up();
    for change in [
        "SELECT 1",
        "CREATE TABLE next PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21, 21)",
        "TRUNCATE low",
        "ALTER TABLE t ALTER n TYPE int USING n * 2",
        "DROP TABLE high",
        "CREATE TABLE last (LIKE t); INSERT INTO last VALUES (31, 31);
         ALTER TABLE t ATTACH PARTITION last FOR VALUES FROM (30) TO (40)",
    ] {
        source.sql(change);
        capture.run("").success();
        assert_same(source, target, "SELECT * FROM t ORDER BY id");
    }
    source.sql("ALTER TABLE t DETACH PARTITION next");
    if let Db::Postgres(_) = target {
        capture.run("--mode overwrite").failure().says("partition only in the target");
        target.sql("DROP TABLE next");
    }
    capture.run("--cutover").success();
    assert_eq!(
        target.sql("SELECT id FROM t UNION ALL SELECT -id FROM next ORDER BY 1"),
        ["-21", "31"]
    );
}

with_databases!(a_quiet_slot_moves_and_a_lost_one_fails_the_job: needs_postgres(postgres, sqlite));

fn a_quiet_slot_moves_and_a_lost_one_fails_the_job(source: &Db, target: &Db) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let capture = Capture::between(&source.table("t"), &target.url(), &[]);
    capture.catch_up();
    let slot = "FROM pg_replication_slots WHERE database = current_database()";
    let end =
        source.sql("CREATE TABLE other AS SELECT 1; SELECT pg_current_wal_insert_lsn()").concat();
    assert!(capture.catch_up()["retainedBytes"].is_u64());
    assert_eq!(source.sql(&format!("SELECT confirmed_flush_lsn >= '{end}' {slot}")), ["t"]);

    source.sql(&format!(
        "INSERT INTO t VALUES (2); SELECT pg_drop_replication_slot(slot_name) {slot}"
    ));
    capture.run("").failure().says("is gone").says("--restart");
    capture.run("--restart").success();
    assert_eq!(target.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
    assert_eq!(traces(source), ["1|1"]);
    for _ in 0..2 {
        capture.run("--release").success();
        assert_eq!(traces(source), ["0|0"]);
    }
}

with_databases!(check_names_statements_that_are_enough: needs_postgres(postgres, sqlite));

fn check_names_statements_that_are_enough(source: &Db, target: &Db) {
    let Db::Postgres(server) = source else { unreachable!() };
    let role = server.role("secret-word", "");
    source
        .sql(&format!("CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO {}", role.user));
    let capture = Capture::between(&role.copy_url(), &target.url(), &[]);
    let job = capture.run("--print-job").success().stdout.replace("***", "secret-word");
    capture.sandbox.write("job.json", job);
    let refusal = capture.sandbox.run(["check", "job.json"]).failure().stderr;
    let statements = refusal.lines().filter_map(|line| Some(line.rsplit_once(": ")?.1));
    let statements: Vec<_> =
        statements.filter(|it| it.starts_with("ALTER") || it.starts_with("GRANT")).collect();
    assert_eq!(statements.len(), 2, "{refusal}");
    source.sql(&statements.join(";"));
    capture.sandbox.run(["check", "job.json"]).success();
    assert_eq!(traces(source), ["0|0"]);
    capture.sandbox.run(["run", "job.json"]).success();
    source.sql("INSERT INTO t VALUES (1)");
    capture.sandbox.run(["run", "job.json", "--cutover"]).success();
    assert_eq!(
        (target.sql("SELECT id FROM t"), traces(source)),
        (vec!["1".into()], vec!["0|0".into()])
    );
}
