//! Each value is the same from the log as from the snapshot.

use super::super::with_databases;
use super::{Capture, Db};

/// Each column's type, and its values.
type Columns<'a> = &'a [(&'a str, &'a [&'a str])];

const POSTGRES: Columns<'_> = &[
    ("bool", &["true", "false"]),
    ("smallint", &["-32768"]),
    ("bigint", &["9223372036854775807"]),
    ("real", &["'NaN'", "'-0'", "1e-45", "0.1", "'Infinity'"]),
    ("float8", &["0.30000000000000004", "5e-324", "'-Infinity'"]),
    ("numeric(38, 10)", &["-9999999999999999999999999999.9999999999", "0.0000000001", "0"]),
    ("numeric", &["1.500", "1e-30", "123456789012345678901234567890.1"]),
    ("money", &["-1234.56", "0.01"]),
    ("char(4)", &["'a'", "''"]),
    ("text", &["E'a\\tb\\n\\\\ 世界 🙂'", "''"]),
    ("bytea", &["'\\x00ff5c'", "''"]),
    ("date", &["'0001-01-01'", "'9999-12-31'", "'0044-03-15 BC'"]),
    ("time", &["'23:59:59.999999'", "'00:00'"]),
    ("timetz", &["'12:00:00.5+05:30'"]),
    ("timestamp", &["'1969-12-31 23:59:59.000001'"]),
    ("timestamptz", &["'1890-06-01 12:00+00'", "'2024-11-03 05:30+00'"]),
    ("interval", &["'-1 year 2 days -00:00:00.5'"]),
    ("uuid", &["'00000000-0000-0000-0000-0000000000ff'"]),
    ("json", &[r#"'{"b": 1.0,  "a": null}'"#]),
    ("jsonb", &[r#"'{"b": 1.0,  "a": [1e30]}'"#]),
    ("int[]", &["'{1,NULL}'", "'{}'"]),
    ("text[]", &[r#"'{"a,b",""}'"#]),
    ("timestamptz[]", &["'{2024-01-01 00:00+00}'"]),
    ("inet", &["'10.0.0.1'", "'::1/64'"]),
    ("bit(3)", &["'101'"]),
    ("bit(1)", &["'1'"]),
    ("point", &["'(1.5,-2)'"]),
    ("int4range", &["'[1,5)'", "'empty'"]),
    ("mood", &["'sad'"]),
    ("positive", &["7"]),
    ("xml", &["'<a/>'"]),
    ("oid", &["4294967295"]),
];

const MYSQL: Columns<'_> = &[
    ("tinyint(1)", &["-128", "2"]),
    ("tinyint unsigned", &["255"]),
    ("year", &["0", "2155"]),
    ("mediumint", &["-8388608", "8388607"]),
    ("mediumint unsigned", &["16777215"]),
    ("int(5) unsigned zerofill", &["4294967295", "7"]),
    ("bigint unsigned", &["18446744073709551615"]),
    ("float", &["0.1", "-3.4e38", "16777217"]),
    ("float(7, 3)", &["1.001"]),
    ("double", &["0.30000000000000004", "5e-324"]),
    ("decimal(65, 30)", &["-99999999999999999999999999999999999.000000000000000000000000000001"]),
    ("decimal(4, 4)", &["-0.0001", "0"]),
    ("decimal(18, 0)", &["999999999999999999"]),
    ("bit(1)", &["1", "0"]),
    ("bit(11)", &["1025"]),
    ("bit(64)", &["18446744073709551615"]),
    ("char(100)", &["'a  '", "''", "'世界 🙂'"]),
    ("varchar(300)", &["'a  '", "repeat('é', 300)"]),
    ("varchar(9) CHARACTER SET latin1", &["'€é'", "'plain'"]),
    ("char(5) CHARACTER SET gbk", &["'世界'"]),
    ("char(5) CHARACTER SET utf16", &["'a🙂'", "'a'"]),
    ("binary(4)", &["x'61'", "''"]),
    ("varbinary(9)", &["x'00ff00'"]),
    ("tinyblob", &["x'00'"]),
    ("longtext", &["repeat('ab', 40000)"]),
    ("enum('a', 'b,c', 'é') CHARACTER SET latin1", &["'é'", "'b,c'"]),
    ("set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i')", &["'i,a'", "''"]),
    ("date", &["'1000-01-01'", "'9999-12-31'"]),
    ("time(1)", &["'-00:00:00.1'", "'-838:59:59'", "'12:00:00.5'"]),
    ("time(6)", &["'-01:02:03.000004'", "'838:59:59'"]),
    ("time", &["'-00:00:01'"]),
    ("datetime(3)", &["'1969-12-31 23:59:59.999'", "'2024-01-01'"]),
    ("timestamp(6) NULL", &["'2024-07-01 12:00:00.000001'", "'1970-01-02'"]),
    ("point", &["POINT(1.5, -2)"]),
    (
        "json",
        &[
            r#"'{"bb": [1, -70000, 1.0, 1e300, 1e15, 1e-7, 0.1, 18446744073709551615], "a": {"é\\n\\"": null}}'"#,
            r#"'"\\u0001"'"#,
            "'null'",
            "JSON_ARRAY(1.50, DATE '2024-01-02', TIME '-01:02:03.5', TIMESTAMP '2024-01-02 03:04:05', true)",
            "JSON_OBJECT('long', repeat('x', 70000), 'n', 70000)",
        ],
    ),
];

const MARIADB: Columns<'_> = &[
    ("uuid", &["'123e4567-e89b-12d3-a456-426655440000'", "'123e4567-e89b-72d3-a456-426655440100'"]),
    ("inet6", &["'2001:db8::'", "'::ffff:10.0.0.1'"]),
    ("inet4", &["'10.0.0.0'"]),
    ("text COMPRESSED", &["repeat('z', 999)", "'z'", "''"]),
    ("varchar(300) COMPRESSED", &["repeat('z', 299)"]),
];

/// Loads the rows 0 to 9, gets the same again as 10 to 19 from the log, and compares them in both.
fn check(source: &Db, target: &Db, columns: Columns<'_>) {
    let names: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
    let declared = names.iter().zip(columns).map(|(name, (kind, _))| format!("{name} {kind}"));
    source.own_sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, {})",
        Vec::from_iter(declared).join(", ")
    ));
    for row in 0..10 {
        let values = columns.iter().map(|(_, values)| *values.get(row).unwrap_or(&"NULL"));
        source.own_sql(&format!(
            "INSERT INTO t VALUES ({row}, {})",
            Vec::from_iter(values).join(", ")
        ));
    }
    let (mirror, log) = (
        Capture::new(source, target),
        Capture::between(&source.table("t"), "log/", &["--to", "jsonl"]),
    );
    mirror.catch_up();
    log.catch_up();
    let names = names.join(", ");
    source.own_sql(&format!("INSERT INTO t SELECT id + 10, {names} FROM t"));
    mirror.catch_up();
    log.catch_up();

    let mut rows: Vec<serde_json::Value> =
        log.sandbox.lines("log").iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_key(|row| row["id"].as_u64());
    assert_eq!(rows.len(), 20);
    for (loaded, logged) in rows[..10].iter().zip(&rows[10..]) {
        for (name, (kind, _)) in names.split(", ").zip(columns) {
            assert_eq!(logged[name], loaded[name], "{kind}");
        }
    }
    mirror.run("--cutover").success();
}

with_databases!(of_postgres: needs_postgres(postgres, postgres));

fn of_postgres(source: &Db, target: &Db) {
    let Db::Postgres(server) = source else { unreachable!() };
    // The log must not be printed by these settings.
    source.sql(&format!(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
         ALTER DATABASE {0} SET DateStyle = 'German'; ALTER DATABASE {0} SET bytea_output = 'escape';
         ALTER DATABASE {0} SET extra_float_digits = -3; ALTER DATABASE {0} SET IntervalStyle = 'sql_standard'",
        server.name
    ));
    check(source, target, POSTGRES);
}

with_databases!(of_mysql:
    needs_mysql(mysql, mysql),
    needs_mysql_to_needs_postgres(mysql, postgres),
    needs_mariadb(mariadb, mariadb));

fn of_mysql(source: &Db, target: &Db) {
    check(source, target, MYSQL);
}

with_databases!(of_mariadb: needs_mariadb_to_needs_postgres(mariadb, postgres));

fn of_mariadb(source: &Db, target: &Db) {
    check(source, target, MARIADB);
}
