//! What is particular to MySQL and MariaDB as sources.

use super::super::with_databases;
use super::{Capture, Db, assert_same};

const ALL: &str = "SELECT * FROM t ORDER BY id";

macro_rules! from_both {
    ($function:ident) => {
        with_databases!($function: needs_mariadb(mariadb, sqlite), needs_mysql_needs_postgres(mysql, postgres));
    };
}

fn loaded(source: &Db, target: &Db) -> Capture {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a')");
    let capture = Capture::between(&source.table("t"), &target.url(), &[]);
    capture.catch_up();
    capture
}

from_both!(rows_that_were_rolled_back_stay_out);

fn rows_that_were_rolled_back_stay_out(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    let Db::MySql(server) = source else { unreachable!() };
    let [kept, dropped] = ["kept", "dropped"].map(|it| format!("'{}{it}'", server.name));
    source.sql(
        "CREATE TABLE plain (n int) ENGINE = MyISAM;
         BEGIN; INSERT INTO t VALUES (2, 'b'); SAVEPOINT s; INSERT INTO t VALUES (3, 'c');
         INSERT INTO plain VALUES (1); ROLLBACK TO s; COMMIT",
    );
    for (id, name) in [(4, &kept), (5, &dropped)] {
        source.sql(&format!(
            "XA START {name}; INSERT INTO t VALUES ({id}, 'x'); XA END {name}; XA PREPARE {name}"
        ));
    }
    source.sql("INSERT INTO t VALUES (6, 'f')");
    capture.catch_up();
    assert_eq!(target.sql("SELECT id FROM t ORDER BY id"), ["1", "2", "6"]);

    // This one's snapshot falls between the two phases.
    let (late, late_target) =
        (Capture::between(&source.table("t"), "sqlite://late.db", &[]), "late.db");
    late.catch_up();
    source.sql(&format!("XA COMMIT {kept}; XA ROLLBACK {dropped}"));
    capture.catch_up();
    assert_eq!(target.sql("SELECT id FROM t ORDER BY id"), ["1", "2", "4", "6"]);
    late.run("").success();
    let file = rusqlite::Connection::open(late.sandbox.path(late_target)).unwrap();
    assert_eq!(file.query_row("SELECT sum(id) FROM t", [], |row| row.get(0)), Ok(13));
}

from_both!(a_session_that_logs_less_stops_the_job);

fn a_session_that_logs_less_stops_the_job(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    for (setting, value) in [("binlog_format", "STATEMENT"), ("binlog_row_image", "MINIMAL")] {
        source.sql(&format!("SET {setting} = '{value}'; UPDATE t SET id = id + 1"));
        capture.run("").failure().says(setting).says("--restart");
        capture.run("--restart").success();
        assert_same(source, target, ALL);
    }
}

from_both!(compressed_events_are_read);

fn compressed_events_are_read(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    // MariaDB's setting is only global, and other tests read compressed events as well as plain ones.
    source.sql(
        "/*!80020 SET binlog_transaction_compression = ON */; /*M! SET GLOBAL log_bin_compress = ON */;
         INSERT INTO t VALUES (2, repeat('b', 5000)), (3, repeat('c', 5000));
         UPDATE t SET note = concat(note, '!'); DELETE FROM t WHERE id = 3;
         /*M! SET GLOBAL log_bin_compress = OFF */; FLUSH BINARY LOGS; INSERT INTO t VALUES (4, 'd')",
    );
    capture.catch_up();
    assert_same(source, target, ALL);
}

from_both!(cascades_that_the_log_omits_are_followed);

fn cascades_that_the_log_omits_are_followed(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE);
         CREATE TABLE notes (id int PRIMARY KEY, t int,
             FOREIGN KEY (t) REFERENCES t (id) ON DELETE SET NULL ON UPDATE CASCADE);
         INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2), (4, NULL), (5, NULL);
         INSERT INTO notes VALUES (1, 3), (2, 4), (3, 5)",
    );
    let alone = Capture::between(&source.table("notes"), "sqlite://a.db", &[]);
    alone.run("").failure().says("in the same job");

    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql(
        "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, NULL), (2, 1);
         SET foreign_key_checks = 0; DELETE FROM t WHERE id = 5",
    );
    capture.catch_up();
    assert_eq!(target.sql(ALL), ["1|NULL", "2|1", "4|NULL"]);
    assert_eq!(target.sql("SELECT t FROM notes ORDER BY id"), ["NULL", "4", "5"]);
    source.sql("UPDATE t SET id = 40 WHERE id = 4");
    capture.run("").success();
    assert_eq!(target.sql("SELECT t FROM notes ORDER BY id"), ["NULL", "40", "5"]);
}

from_both!(a_position_that_the_server_lacks_fails_the_job);

fn a_position_that_the_server_lacks_fails_the_job(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    // Purging the real file would take it from the other tests.
    target.sql("UPDATE datax_arrow_positions SET posted = replace(posted, 'log.0', 'old.0')");
    source.sql("INSERT INTO t VALUES (2, 'b')");
    capture.run("").failure().says("has been purged").says("--restart");
    capture.run("--restart").success();
    assert_same(source, target, ALL);
}

from_both!(the_named_privileges_are_enough);

fn the_named_privileges_are_enough(source: &Db, target: &Db) {
    let Db::MySql(server) = source else { unreachable!() };
    source.sql("CREATE TABLE t (id int PRIMARY KEY)");
    server.add_user("secret-word", "SELECT, TRIGGER, EVENT");
    let url = format!("mysql://{0}:secret-word@127.0.0.1:{1}/{0}", server.name, server.port);
    let capture = Capture::between(&url, &target.url(), &[]);
    let refusal = capture.run("").failure().stderr;
    let grants = refusal.lines().filter_map(|line| Some(line.split_once("lacks a privilege: ")?.1));
    server.sql(&Vec::from_iter(grants).join(";"));
    capture.catch_up();
    source.sql("INSERT INTO t VALUES (1)");
    capture.run("--cutover").success().says("any routines");
    assert_same(source, target, ALL);
}
