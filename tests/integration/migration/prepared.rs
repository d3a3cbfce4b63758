//! A schema that is there already, and the flags that choose names and types.

use super::{Db, copy, copy_command, in_every_direction, on_each_server, with_databases};
use crate::support::Sandbox;

on_each_server!(triggers_do_not_rewrite_the_rows_and_counters_move_on);

fn triggers_do_not_rewrite_the_rows_and_counters_move_on(target: &Db) {
    let source = Db::sqlite();
    source.sql("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, v int); INSERT INTO t VALUES (1, 1), (900, 1); DELETE FROM t WHERE id = 900");
    target.own_sql(match target {
        Db::Postgres(_) => {
            "CREATE SEQUENCE s; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('s'), v int);
             CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 7; RETURN NEW; END';
             CREATE TRIGGER seven BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
        }
        Db::MySql(_) => "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int); CREATE TRIGGER seven BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 7",
        Db::Sqlite(_) => {
            "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, v int);
             CREATE TRIGGER seven AFTER INSERT ON t BEGIN UPDATE t SET v = 7 WHERE id = NEW.id; END"
        }
    });
    let sandbox = Sandbox::new();
    let run = |flags| copy_command(&sandbox, &source.url(), &target.url(), flags);
    run("--verify").env("DATAX_ARROW_FAIL_AT", "before-merged").run().exits(137);
    run("--verify").run().success();
    target.sql("INSERT INTO t (v) VALUES (0)");
    assert_eq!(target.sql("SELECT id, v FROM t ORDER BY id"), ["1|1", "901|7"]);

    run("--mode overwrite --write fireTriggers=true").run().success();
    assert_eq!(target.sql("SELECT id, v FROM t"), ["1|7"]);
}

in_every_direction!(names_and_types_are_the_users_choice);

fn names_and_types_are_the_users_choice(source: &Db, target: &Db) {
    source.sql(&format!(
        r#"CREATE TABLE "OrderLines" ("LineID" {}, "Unit Price" smallint DEFAULT 3 CHECK ("Unit Price" > 0), "isOn" smallint DEFAULT 1);
           CREATE INDEX "ByPrice" ON "OrderLines" ("Unit Price"); CREATE VIEW "AllLines" AS SELECT "LineID" FROM "OrderLines";
           INSERT INTO "OrderLines" ("Unit Price", "isOn") VALUES (2, 0)"#,
        source.counted_key()
    ));
    let sandbox = Sandbox::new();
    let flags =
        "--names snake --cast smallint=decimal(9,2) --cast OrderLines.isOn=boolean --verify";
    copy(&sandbox, &source.url(), &target.url(), flags).success().never_says("not carried");
    copy(&sandbox, &source.url(), &target.url(), &format!("{flags} --mode overwrite")).success();
    target.sql("INSERT INTO order_lines (unit_price) VALUES (2.25)");
    assert_eq!(target.sql("SELECT line_id, unit_price FROM order_lines WHERE is_on"), ["2|2.25"]);
    assert_eq!(target.sql("SELECT count(line_id) FROM all_lines"), ["2"]);
    assert!(!target.accepts("INSERT INTO order_lines (unit_price) VALUES (0)"));
}

with_databases!(a_cast_within_a_family_keeps_all_else: needs_postgres(postgres, postgres), needs_mariadb(mariadb, mariadb), sqlite(sqlite, sqlite));

fn a_cast_within_a_family_keeps_all_else(source: &Db, target: &Db) {
    source.sql("CREATE TABLE t (id smallint PRIMARY KEY, v smallint CHECK (abs(v) > 0)); INSERT INTO t VALUES (1, 1)");
    copy(
        &Sandbox::new(),
        &source.url(),
        &target.url(),
        "--cast t.v=bigint --cast blob=text --verify",
    )
    .success()
    .says("`table.column`) blob");
    assert!(
        target.accepts("INSERT INTO t VALUES (2, 3000000000)")
            && !target.accepts("INSERT INTO t VALUES (3, 0)")
    );
}
