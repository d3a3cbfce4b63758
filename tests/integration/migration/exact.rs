//! A table that nobody declared for this load takes a value unchanged, or not at all.

use serde_json::json;

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::{Job, Postgres, Sandbox, plugin};

/// Copies CSV fields, which `|` separates, into a column of each type. Those in the first list must
/// arrive, and those in the second be dirty.
fn assert_only_unchanged_arrive(target: &Db, cases: &[(&str, &str, &str)]) {
    let sandbox = Sandbox::new();
    for (index, (sql_type, passing, changing)) in cases.iter().enumerate() {
        let table = format!("t{index}");
        target.sql(&format!("CREATE TABLE {table} (id int, v {sql_type})"));
        let fields = passing.split('|').chain(changing.split('|')).enumerate();
        let rows: String = fields.map(|(id, field)| format!("{id},{field}\n")).collect();
        sandbox.write("in.csv", format!("id,v\n{rows}"));
        let options = "--mode append --max-errors 99 --rejects rejects.jsonl --verify";
        copy(&sandbox, "in.csv", &target.table(&table), options).success();
        let arrived: Vec<_> = (0..passing.split('|').count()).map(|id| id.to_string()).collect();
        let ids = target.sql(&format!("SELECT id FROM {table} ORDER BY id"));
        assert_eq!(ids, arrived, "{sql_type}: {}", sandbox.text("rejects.jsonl"));
        for reject in sandbox.rejects() {
            assert!(reject["reason"].as_str().unwrap().contains("--round"), "{sql_type}: {reject}");
        }
    }
}

fn standard_types_change_no_value(target: &Db) {
    let timestamp = if matches!(target, Db::Postgres(_)) { "timestamp" } else { "datetime" };
    assert_only_unchanged_arrive(
        target,
        &[
            ("decimal(5,1)", "1.50|-20|0", "1.55|0.049|01.5|+1"),
            ("bigint", "7|7.0| 8 |-9007199254740993", "7.5|007|1e3|-0"),
            (
                "double precision",
                "0.1|1e-7|9007199254740992",
                "9007199254740993|0.12345678901234567891",
            ),
            ("date", "2031-01-02|2031-01-02 00:00:00", "2031-01-02 17:45:00"),
            (
                timestamp,
                "2031-01-02 03:04:05|2031-01-02 03:04:05+08:00",
                "2031-01-02 03:04:05+02:00",
            ),
        ],
    );
}
on_each_server!(standard_types_change_no_value);

fn postgres_types_change_no_value(target: &Db) {
    assert_only_unchanged_arrive(
        target,
        &[
            ("boolean", "0|1", "2"),
            ("real", "0.1|16777216", "0.123456789|16777217"),
            ("numeric", "1.5|0.12345678901234567890123", "007"),
            ("money", "1.25|3", "1.255"),
            ("timestamp(0)", "2031-01-02 03:04:05.0", "2031-01-02 03:04:05.5"),
            ("timestamptz(3)", "2031-01-02 03:04:05.123+02:00", "2031-01-02 03:04:05.1234+02:00"),
            ("time(0)", "03:04:05", "03:04:05.5|2031-01-02 03:04:05"),
            ("timetz(0)", "03:04:05+08", "03:04:05.5+08"),
            ("interval(0)", "700:01:02", "700:01:02.5"),
            ("interval day", "3 days", "3 days 01:00:00"),
            ("char(3)", r#"ab|"ab ""#, r#""a "|"abc ""#),
            ("numeric(5,1)[]", r#""{1.5,NULL}""#, r#""{1.5,1.55}""#),
            ("date[]", "{infinity}", r#""{""2031-01-02 03:04:05""}""#),
            ("integer[]", r#""{{1},{2}}""#, "{007}"),
            ("varchar(2)[]", "{ab}", r#""{""ab ""}""#),
            ("jsonb", r#""{""a"": {""a"": 1}}""#, r#""{""a"": 1, ""a"": 2}""#),
        ],
    );
}
with_databases!(postgres_types_change_no_value: needs_postgres(postgres));

fn mysql_types_change_no_value(target: &Db) {
    assert_only_unchanged_arrive(
        target,
        &[
            ("bit(1)", "0|1", "2"),
            ("float", "0.5", "0.123456789"),
            ("double(8,2)", "1.25", "1.255"),
            ("datetime", "2031-01-02 03:04:05", "2031-01-02 03:04:05.5"),
            ("timestamp(3) NULL", "2031-01-02 03:04:05.123", "2031-01-02 03:04:05.1234"),
            ("time", "-700:01:02", "03:04:05.5"),
            ("char(3)", "ab", r#""ab ""#),
            ("binary(2)", r"\x9c00", r"\x9c"),
            ("enum('a','it''s')", "a|it's", "A|2"),
            ("set('a','b')", r#"b|"a,b""#, r#""b,a"|"a,a""#),
        ],
    );
}
with_databases!(mysql_types_change_no_value: needs_mariadb(mariadb), needs_mysql(mysql));

fn mysql_json_keeps_its_numbers(target: &Db) {
    let case = ("json", "[0.1]|[18446744073709551615]", "[0.12345678901234567891]");
    assert_only_unchanged_arrive(target, &[case]);
}
with_databases!(mysql_json_keeps_its_numbers: needs_mysql(mysql));

fn a_guessed_column_rounds_a_later_file_only_on_request(target: &Db) {
    let sandbox = Sandbox::new();
    let append = |row: &str, more: &str| {
        sandbox.write("t.csv", format!("id,rate,day,code\n{row}\n"));
        copy(&sandbox, "t.csv", &target.url(), &format!("--mode append {more}"))
    };
    append("1,0.5,2031-01-02,7", "").success();
    append("2,0.049,2031-01-02,7", "").failure().says("0.049").says("widen the column");
    append("2,0.5,2031-01-03 17:45:00,7", "").failure().says("time of day");
    append("2,0.5,2031-01-03,007", "").failure().says("leading zeros");
    append("2,0.5,2031-01-03,\"\"", "").failure();
    append("2,0.50,,", "").success();
    append("3,0.25,2031-01-03 17:45:00.123456789,007", "--round").success();
    assert_eq!(
        target.sql("SELECT * FROM t ORDER BY id"),
        ["1|0.5|2031-01-02|7", "2|0.5|NULL|NULL", "3|0.3|2031-01-03|7"]
    );
}
// SQLite keeps a guessed decimal as text, which rounds nothing.
with_databases!(a_guessed_column_rounds_a_later_file_only_on_request:
    needs_postgres(postgres), needs_mariadb(mariadb), needs_mysql(mysql));

fn a_widened_source_is_not_rounded(source: &Db, target: &Db) {
    let sandbox = Sandbox::new();
    let run = || copy(&sandbox, &source.url(), &target.url(), "--incremental id");
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v decimal(10,2)); INSERT INTO t VALUES (1, 1.25)",
    );
    run().success();
    source.sql("ALTER TABLE t MODIFY v decimal(12,4); INSERT INTO t VALUES (2, 1.75)");
    run().success();
    source.sql("INSERT INTO t VALUES (3, 0.0049)");
    run().failure().says("0.0049");
    assert_eq!(target.sql("SELECT * FROM t ORDER BY id"), ["1|1.25", "2|1.75"]);
}
with_databases!(a_widened_source_is_not_rounded:
    needs_mariadb_to_needs_postgres(mariadb, postgres), needs_mariadb_to_sqlite(mariadb, sqlite));

fn a_repeated_hour_needs_a_zone(target: &Db) {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "at\n2024-10-27T00:30:00Z\n2024-10-27T01:30:00Z\n");
    let run = |zone| copy_command(&sandbox, "t.csv", &target.url(), "").env("TZ", zone).run();
    run("Europe/Berlin").failure().says("shows twice");
    run("UTC").success();
    assert_eq!(target.sql("SELECT count(DISTINCT at) FROM t"), ["2"]);
}
with_databases!(a_repeated_hour_needs_a_zone: needs_mariadb(mariadb), sqlite(sqlite));

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn only_a_declared_type_rounds_in_a_job_needs_postgres() {
    let (sandbox, database) = (Sandbox::new(), Postgres::new());
    sandbox.write("in.csv", "v\n1.255\n");
    let run = |table, options| {
        let reader = plugin("txtfilereader", json!({"path": "in.csv"}));
        let job = Job::new(reader, database.writer(table, options));
        sandbox.run_job(&job.setting("errorLimit.record", 0))
    };
    run("t", json!({"createTable": true, "columnTypes": {"v": "numeric(5,2)"}})).success();
    run("t", json!({})).success();
    run("t", json!({"round": false})).failure().says("1.255");
    run("t", json!({"createTable": true})).failure().says("1.255");
    assert_eq!(database.sql("SELECT v FROM t"), ["1.26", "1.26"]);
}

fn every_type_returns_from_json_and_csv(database: &Db) {
    let sandbox = Sandbox::new();
    let columns = "(id int, b bytea, f float8, r real, n numeric, d numeric(40,20), at timestamptz,
        ts timestamp, day date, t time, i interval, code text, word text, j jsonb, a int[], ok boolean)";
    database.sql(&format!(
        r#"CREATE TABLE old {columns}; INSERT INTO old VALUES
        (1, '\x9c00e741', 'NaN', 0.1, 1e30, 12345678901234567890.12345678901234567891, '1880-01-01 00:00Z',
            '0044-03-15 01:02:03.000001', '12024-02-29', '24:00', '700:01:02.5', '007', 'true', '{{"a": 1.10}}', '{{1,NULL}}', true),
        (2, '', '-Infinity', '-0', 0.1234567890123456789012, -1, '2150-07-01 12:00:00.5Z',
            '12024-02-29 01:02:03', '0044-03-15 BC', '01:02:03.000004', '1 mon', '12', '2031-01-02T03:04:05Z', '"x"', '{{}}', false),
        (3, 'abcd', 1e-300, 3e38, 'NaN', 0, NULL, NULL, NULL, NULL, NULL, '1.50', '\x41', NULL, NULL, NULL)"#
    ));
    for (index, file) in ["t.jsonl", "t.csv"].into_iter().enumerate() {
        let table = format!("new{index}");
        database.sql(&format!("CREATE TABLE {table} {columns}"));
        for (from, to) in
            [(database.table("old"), file.into()), (file.into(), database.table(&table))]
        {
            copy_command(&sandbox, &from, &to, "").env("TZ", "Europe/Berlin").run().success();
        }
        let rows = |table| database.sql(&format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!(rows(table.as_str()), rows("old"), "{file}");
    }
}
with_databases!(every_type_returns_from_json_and_csv: needs_postgres(postgres));

fn a_timestamp_of_mysql_is_an_instant_in_csv(source: &Db) {
    let sandbox = Sandbox::new();
    source.sql(
        "CREATE TABLE t (at timestamp(1) NULL); INSERT INTO t VALUES (from_unixtime(1700000000.5))",
    );
    copy(&sandbox, &source.table("t"), "t.csv", "").success();
    assert_eq!(sandbox.text("t.csv"), "at\n2023-11-15 06:13:20.5+08:00\n");
}
with_databases!(a_timestamp_of_mysql_is_an_instant_in_csv: needs_mariadb(mariadb));

fn sql_turns_an_exact_number_into_a_float_only_by_a_cast(source: &Db) {
    let sandbox = Sandbox::new();
    source.sql("CREATE TABLE t (v numeric); INSERT INTO t VALUES (0.12345678901234567891)");
    let select = |list: &str| {
        let args = ["copy", &source.table("t"), "t.csv", "--mode", "overwrite", "--select", list];
        sandbox.run(args)
    };
    select("coalesce(v, 0) AS v").failure().says("cast the column");
    select("CAST(v AS DOUBLE) AS f, CAST(v AS DECIMAL(21,20)) AS d, v > 0 AS b").success();
    assert_eq!(sandbox.text("t.csv"), "f,d,b\n0.12345678901234568,0.12345678901234567891,true\n");
}
with_databases!(sql_turns_an_exact_number_into_a_float_only_by_a_cast: needs_postgres(postgres));

#[test]
fn a_column_without_a_type_keeps_an_offset() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    target.sql("CREATE TABLE t (at, n REAL)");
    sandbox.write("t.jsonl", "{\"at\":\"2031-01-02T03:04:05+02:00\",\"n\":1e2}\n");
    copy(&sandbox, "t.jsonl", &target.url(), "--verify").success();
    assert_eq!(target.sql("SELECT * FROM t"), ["2031-01-02T03:04:05+02:00|100"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn digits_in_a_file_are_bits_and_an_iso_period_keeps_its_months_needs_postgres() {
    let (sandbox, target) = (Sandbox::new(), Db::postgres());
    target.sql("CREATE TABLE b (some_bits varbit, four bit(4))");
    sandbox.write("b.csv", "some_bits,four\n10,1010\n11,1111\n");
    copy(&sandbox, "b.csv", &target.table("b"), "").success();
    assert_eq!(target.sql("SELECT * FROM b"), ["10|1010", "11|1111"]);

    target.sql("CREATE TABLE i (v interval year)");
    sandbox.write("i.csv", "v\nP1Y0M\nP1Y2M\n");
    copy(&sandbox, "i.csv", &target.table("i"), "--max-errors 1").success().says("P1Y2M");
    assert_eq!(target.sql("SELECT * FROM i"), ["1 year"]);
}
