//! What every source does for every SQL target.

use super::{Capture, Db, assert_same, from_each_source, into_each_mirror};
use crate::support::wait_until;

const ITEMS: &str = "SELECT * FROM items ORDER BY id";

fn create_items(source: &Db) {
    source.sql(
        "CREATE TABLE items (id int PRIMARY KEY, name varchar(20) UNIQUE, stock int);
         INSERT INTO items VALUES (1, 'a', 10), (2, 'b', 20), (3, 'c', 30)",
    );
}

into_each_mirror!(every_kind_of_change_arrives_once);

fn every_kind_of_change_arrives_once(source: &Db, target: &Db) {
    create_items(source);
    source.sql("CREATE TABLE pairs (a int, b varchar(9), n int, PRIMARY KEY (b, a))");
    let capture = Capture::new(source, target);
    capture.catch_up();
    assert_same(source, target, ITEMS);

    // The last three swap two unique values.
    source.sql(
        "INSERT INTO items VALUES (4, 'd', NULL), (5, 'e', 5); DELETE FROM items WHERE id IN (3, 5);
         UPDATE items SET id = 3 WHERE id = 4;
         BEGIN; DELETE FROM items; ROLLBACK;
         INSERT INTO pairs VALUES (1, 'it''s', 1), (2, 'it''s', 2), (1, '--', 3);
         UPDATE items SET name = 'x' WHERE id = 1; UPDATE items SET name = 'a' WHERE id = 2;
         UPDATE items SET name = 'b' WHERE id = 1",
    );
    let changes = capture.catch_up();
    assert_eq!([&changes["inserts"], &changes["updates"], &changes["deletes"]], [5, 4, 2]);
    assert_eq!(target.sql(ITEMS), ["1|b|10", "2|a|20", "3|d|NULL"]);
    assert_eq!(capture.catch_up()["inserts"], 0);

    source.sql(
        "INSERT INTO items VALUES (8, 'h', 8); TRUNCATE items; INSERT INTO items VALUES (9, 'a', 9);
         DELETE FROM pairs WHERE n = 1; UPDATE pairs SET a = 7 WHERE n = 3",
    );
    assert_eq!(capture.catch_up()["truncates"], 1);
    assert_eq!(target.sql(ITEMS), ["9|a|9"]);
    assert_eq!(target.sql("SELECT * FROM pairs ORDER BY n"), ["2|it's|2", "7|--|3"]);
    capture.run("--verify").success();
}

into_each_mirror!(the_cutover_completes_the_schema_and_can_be_repeated);

fn the_cutover_completes_the_schema_and_can_be_repeated(source: &Db, target: &Db) {
    source.sql(&format!(
        "CREATE TABLE customers (id {}, name varchar(9));
         CREATE TABLE orders (id int PRIMARY KEY, customer int,
             FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
         INSERT INTO customers (name) VALUES ('a'), ('b'); INSERT INTO orders VALUES (1, 1), (2, 2)",
        source.counted_key()
    ));
    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql(
        "INSERT INTO customers (name) VALUES ('c'); INSERT INTO orders VALUES (3, 3);
         UPDATE customers SET name = 'B' WHERE id = 2; DELETE FROM customers WHERE id = 1",
    );
    capture.catch_up();
    assert_eq!(target.sql("SELECT id FROM orders ORDER BY id"), ["2", "3"]);

    for _ in 0..2 {
        capture.run("--cutover").success();
        assert_eq!(capture.sandbox.report()["verification"][1]["equal"], true);
        assert_eq!(target.foreign_keys(), ["orders|customers"]);
    }
    if let Db::Postgres(_) = target {
        assert_eq!(target.sql("SELECT count(*) FROM pg_publication"), ["0"]);
    }
    target.sql("INSERT INTO customers (name) VALUES ('d')");
    assert_eq!(target.sql("SELECT id FROM customers WHERE name = 'd'"), ["4"]);
    // The application owns the target now.
    capture.run("").failure();
    assert_eq!(target.sql("SELECT count(*) FROM customers"), ["3"]);
}

from_each_source!(a_cutover_that_finds_a_difference_keeps_following);

fn a_cutover_that_finds_a_difference_keeps_following(source: &Db, target: &Db) {
    create_items(source);
    let capture = Capture::new(source, target);
    capture.catch_up();
    target.sql("UPDATE items SET stock = 0 WHERE id = 2");
    capture.run("--cutover").failure().says("stock");
    source.sql("UPDATE items SET stock = 21 WHERE id = 2");
    capture.catch_up();
    capture.run("--cutover").success();
}

from_each_source!(a_row_that_leaves_a_filter_is_deleted);

fn a_row_that_leaves_a_filter_is_deleted(source: &Db, target: &Db) {
    create_items(source);
    let flags = ["--select", "upper(name) AS name, id", "--where", "stock >= 20"];
    let capture = Capture::between(&source.table("items"), &target.table("items"), &flags);
    capture.catch_up();
    assert_eq!(target.sql(ITEMS), ["B|2", "C|3"]);
    source.sql(
        "UPDATE items SET stock = 40 - stock; DELETE FROM items WHERE id = 2;
         INSERT INTO items VALUES (4, 'd', 1), (5, 'e', 50)",
    );
    capture.catch_up();
    assert_eq!(target.sql(ITEMS), ["A|1", "E|5"]);
    capture.run("--cutover").success();
}

from_each_source!(following_goes_on_until_it_is_stopped);

fn following_goes_on_until_it_is_stopped(source: &Db, target: &Db) {
    create_items(source);
    let capture = Capture::new(source, target);
    let mut running = capture.command("--follow").spawn();
    running.wait_until("it follows", |running| running.stderr().contains("caught up"));
    capture.run("").failure();
    for change in [
        "DELETE FROM items WHERE id = 1",
        "ALTER TABLE items ADD note varchar(9); UPDATE items SET note = 'new' WHERE id = 2",
        "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1); DELETE FROM items WHERE id = 3",
    ] {
        source.sql(change);
        running.wait_until("it has the change", |_| target.sql(ITEMS) == source.sql(ITEMS));
    }
    wait_until("it has the new table", || target.tables() == ["items", "late"]);
    running.signal("TERM");
    running.wait().exits(143);
    capture.run("--cutover").success();
}

from_each_source!(a_transaction_larger_than_memory_arrives_whole);

fn a_transaction_larger_than_memory_arrives_whole(source: &Db, target: &Db) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, note text)");
    let capture = Capture::between(&source.url(), &target.url(), &["--memory", "32MiB"]);
    capture.catch_up();
    let doublings =
        (0..13).map(|it| format!("INSERT INTO t SELECT id + {}, note FROM t;", 1 << it));
    source.sql(&format!(
        "BEGIN; INSERT INTO t VALUES (0, repeat('x', 1500)); {}
         UPDATE t SET note = concat(note, 'y'); DELETE FROM t WHERE id < 192; COMMIT",
        String::from_iter(doublings)
    ));
    let stopped = capture.command("").env("DATAX_ARROW_FAIL_AT", "changes-applied:3").run();
    stopped.exits(crate::support::Run::AT_FAIL_POINT);
    assert_eq!(target.sql("SELECT count(*) FROM t"), ["0"]);
    capture.catch_up();
    assert_eq!(target.sql("SELECT count(*), min(length(note)) FROM t"), ["8000|1501"]);
}

from_each_source!(rows_of_others_are_refused_and_an_emptied_copy_is_filled);

fn rows_of_others_are_refused_and_an_emptied_copy_is_filled(source: &Db, target: &Db) {
    create_items(source);
    target.sql(
        "CREATE TABLE items (id int PRIMARY KEY, name varchar(20), stock int);
         INSERT INTO items VALUES (7, 'theirs', 7)",
    );
    let capture = Capture::new(source, target);
    capture.run("").failure().says("overwrite");
    capture.run("--mode overwrite").success();
    assert_same(source, target, ITEMS);
    for damage in ["DELETE FROM items", "DROP TABLE items"] {
        target.sql(damage);
        capture.run("").success();
        assert_same(source, target, ITEMS);
    }
}

from_each_source!(a_value_that_the_target_cannot_hold_stops_the_job);

fn a_value_that_the_target_cannot_hold_stops_the_job(source: &Db, target: &Db) {
    create_items(source);
    target.sql("CREATE TABLE items (id int PRIMARY KEY, name varchar(20), stock int NOT NULL)");
    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql("UPDATE items SET stock = CASE id WHEN 1 THEN NULL ELSE 0 END");
    for _ in 0..2 {
        capture.run("").failure().says("stock");
        assert_eq!(target.sql("SELECT sum(stock) FROM items"), ["60"]);
    }
}
