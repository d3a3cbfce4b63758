//! Iceberg tables as mirrors, and files as a log.

use super::super::with_databases;
use super::{Capture, Db};
use crate::support::Run;

const CHANGES: &str = "INSERT INTO t VALUES (4, 'd'); UPDATE t SET name = 'A' WHERE id = 1;
    DELETE FROM t WHERE id = 2; UPDATE t SET id = 30 WHERE id = 3";

fn create(source: &Db) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')");
}

/// Each run stops at another point, and the last one ends.
fn catch_up_through_crashes(capture: &Capture) {
    for point in ["changes-applied", "changes-sealed", "changes-committed"] {
        capture.command("").env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT);
    }
    capture.catch_up();
}

with_databases!(three_readers_agree_on_an_iceberg_mirror:
    needs_iceberg_needs_postgres(postgres), needs_iceberg_needs_mariadb(mariadb));

fn three_readers_agree_on_an_iceberg_mirror(source: &Db) {
    create(source);
    let capture = Capture::between(&source.url(), "iceberg+file://lake?namespace=shop", &[]);
    let read = |columns: &str| {
        let script = format!("agreed('lake/shop/t', '{columns}', 'id > 1')");
        capture.sandbox.iceberg_python(include_str!("../../lake/readers.py"), &script)
    };
    capture.catch_up();
    source.sql(CHANGES);
    catch_up_through_crashes(&capture);
    assert_eq!(read("id, name"), "1|A\n30|c\n4|d\n2 of 3");
    source.sql("TRUNCATE t; ALTER TABLE t ADD n int; INSERT INTO t VALUES (5, 'e', 5)");
    capture.run("").success();
    assert_eq!(read("id, name, n"), "5|e|5\n1 of 1");
    capture.run("--cutover").success();
}

with_databases!(iceberg_keeps_large_values_that_the_log_omits: needs_postgres(postgres));

fn iceberg_keeps_large_values_that_the_log_omits(source: &Db) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 0, repeat('a', 9000)), (2, 0, repeat('b', 9000))",
    );
    let capture = Capture::between(&source.url(), "iceberg+file://lake?namespace=shop", &[]);
    capture.catch_up();
    source.sql("UPDATE t SET n = 1; UPDATE t SET id = 3 WHERE id = 2");
    capture.run("--verify").success();
    let select = ["--select", "id, n, left(body, 1), length(body)"];
    let copy = capture.sandbox.command(["copy", "iceberg+file://lake?table=shop.t", "-"]);
    let mut rows =
        Vec::from_iter(copy.args(select).run().success().stdout.lines().skip(1).map(str::to_owned));
    rows.sort();
    assert_eq!(rows, ["1,1,a,9000", "3,1,b,9000"]);
}

with_databases!(files_list_each_change_once:
    needs_python_needs_postgres(postgres), needs_python_needs_mysql(mysql));

fn files_list_each_change_once(source: &Db) {
    create(source);
    let capture = Capture::between(&source.url(), "log/", &[]);
    let read = || {
        capture
            .sandbox
            .duckdb("SELECT _op, id, name FROM 'log/t/*.parquet' ORDER BY _position, _sequence, id")
    };
    capture.catch_up();
    source.sql(&format!("{CHANGES}; TRUNCATE t"));
    catch_up_through_crashes(&capture);
    let expected = [
        "load|1|a",
        "load|2|b",
        "load|3|c",
        "insert|4|d",
        "update|1|A",
        "delete|2|NULL",
        "delete|3|NULL",
        "insert|30|c",
        "truncate|NULL|NULL",
    ];
    assert_eq!(read(), expected);
    let positions = "SELECT count(DISTINCT _position) FROM 'log/t/*.parquet' WHERE _op <> 'load'";
    assert_eq!(capture.sandbox.duckdb(positions), ["5"]);

    source.sql("INSERT INTO t VALUES (5, 'e'); ALTER TABLE t ADD n int DEFAULT 1");
    capture.run("").success().says("loaded again");
    assert_eq!(read()[expected.len()..], ["truncate|NULL|NULL", "load|5|e"]);
}
