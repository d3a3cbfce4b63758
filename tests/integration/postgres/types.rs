//! Every type arrives exactly, or its row is dirty.

use serde_json::json;

use super::{assert_same, blamed, copy, database, load, renamed, text_writer};
use crate::support::{Job, Postgres, Sandbox, plugin};

const HELPERS: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'o k', '好');
    CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN cents AS numeric(9,2);
    CREATE FUNCTION upto(n float8) RETURNS int8 LANGUAGE sql AS 'SELECT floor(random() * n)::int8';
    CREATE FUNCTION digits(most int) RETURNS text LANGUAGE sql AS $$
        SELECT '0' || coalesce(string_agg(greatest(upto(15) - 5, 0)::text, ''), '')
        FROM generate_series(1, upto(most + 1)) $$;
    CREATE FUNCTION number(whole int, places int) RETURNS numeric LANGUAGE sql AS $$
        SELECT (digits(whole) || '.' || substr(digits(places), 2))::numeric * (upto(2) * 2 - 1) $$;
    CREATE FUNCTION word() RETURNS text LANGUAGE sql AS $$
        SELECT coalesce(string_agg(substr(E'aN .,"''\\{}\t\n\r字😀', upto(15)::int + 1, 1), ''), '')
        FROM generate_series(1, upto(9)) $$;
    CREATE FUNCTION moment() RETURNS timestamp LANGUAGE sql AS $$
        SELECT date '1970-01-01' + (upto(4e6) - 1e6)::int + upto(864e8) * interval '1 us' $$;
"#;

/// Types that are written by binary `COPY`, each with a random value.
const BINARY: &[(&str, &str)] = &[
    ("bool", "random() < 0.5"),
    ("int2", "upto(65536) - 32768"),
    ("int4", "upto(2^32) - 2^31"),
    ("int8", "(upto(2^32) << 32) | upto(2^32)"),
    ("float4", "(random() - 0.5) * 10 ^ (upto(60) - 30)"),
    ("float8", "(random() - 0.5) * 10 ^ (upto(600) - 300)"),
    ("numeric", "number(90, 90)"),
    ("numeric(18,3)", "number(15, 3)"),
    ("numeric(5,5)", "number(0, 5)"),
    ("numeric(38,10)", "number(28, 10)"),
    ("numeric(70,21)", "number(49, 21)"),
    ("numeric(200,4)", "number(196, 4)"),
    ("cents", "number(7, 2)"),
    ("money", "number(12, 2)"),
    ("text", "word()"),
    ("varchar(8)", "word()"),
    ("char(9)", "word()"),
    ("name", "word()"),
    ("bytea", "substr(decode(md5(random()::text), 'hex'), upto(18)::int)"),
    ("date", "moment()"),
    ("time", "moment()"),
    ("timestamp", "moment()"),
    ("timestamptz", "moment()"),
    ("json", "json_build_object(word(), number(30, 9))"),
    ("jsonb", "json_build_array(word(), number(30, 9), null)"),
    ("mood", "(enum_range(null::mood))[upto(3) + 1]"),
];

const TEXT: &[(&str, &str)] = &[
    ("uuid", "md5(random()::text)"),
    ("interval", "make_interval(0, upto(99)::int - 50, 0, upto(99)::int - 50, 0, 0, number(6, 6))"),
    ("timetz", "moment()::time || '-03:30'"),
    ("int[]", "(ARRAY['{}', '{4,NULL}', '{{1},{2}}', '[0:1]={1,2}'])[upto(4) + 1]"),
    ("text[]", "ARRAY[word(), NULL, 'NULL', word()]"),
    ("tstzrange", "tstzrange(moment(), NULL)"),
    ("inet", "inet '10.0.0.0' + upto(99999)"),
    ("bit(12)", "upto(4096)"),
    ("varbit", "substring(upto(2^30)::bit(30), upto(32)::int)"),
    ("pair", "ROW(nullif(upto(2), 0), nullif(word(), ''))"),
    ("point", "point(random(), random())"),
    ("tsvector", "to_tsvector('simple', md5(random()::text))"),
    ("oid", "upto(2^32)"),
    ("\"char\"", "chr(65 + upto(26)::int)"),
];

/// `src` with seeded random values, and an empty `dst`.
fn random_table(types: &[(&str, &str)]) -> (Sandbox, Postgres) {
    let column = |(at, (name, value)): (usize, &(&str, &str))| {
        format!("(CASE WHEN random() > 0.1 THEN ({value})::{name} END)::{name} AS c{at}")
    };
    let columns = types.iter().enumerate().map(column).collect::<Vec<_>>().join(", ");
    database(&format!(
        "{HELPERS} SELECT setseed(0.25);
         CREATE TABLE src AS SELECT {columns} FROM generate_series(1, 2500);
         CREATE TABLE dst (LIKE src)"
    ))
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn random_values_of_every_type_come_back_by_every_route_needs_postgres() {
    for types in [BINARY.to_vec(), [BINARY, TEXT].concat()] {
        let (sandbox, server) = random_table(&types);
        let reader = server.reader("src", json!({}));
        let writer = server.writer("dst", json!({"preSql": ["TRUNCATE dst"]}));
        // No list has the bounds or the changing depth of these arrays.
        let as_text = plugin("parquetwriter", json!({"path": "lake", "logicalTypes": false}));
        sandbox.run_job(&Job::new(reader.clone(), as_text)).success();
        for job in [
            Job::new(plugin("parquetreader", json!({"path": "lake"})), writer.clone()),
            Job::new(reader.clone(), writer.clone()),
            Job::new(renamed(reader, "greenplumreader"), renamed(writer, "kingbaseeswriter")),
        ] {
            sandbox.run_job(&job.setting("errorLimit.record", 0)).success();
            assert_same(&server, "src", "dst");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn extreme_values_are_kept_by_binary_and_by_text_copy_needs_postgres() {
    for other in ["text", "uuid"] {
        let (sandbox, server) = database(&format!(
            "CREATE TABLE src (n numeric(8,3), f float8, d date, t timestamp, z timestamptz, c time, o {other});
             INSERT INTO src VALUES
                 ('NaN', 'NaN', 'infinity', '-infinity', 'infinity', '24:00'),
                 (0, '-0', '-infinity', 'infinity', '-infinity', '00:00'),
                 (1, '5e-324', '5874897-12-31', '294000-01-01', '4713-01-01 BC', '23:59:59.999999'),
                 (2, '-Infinity', '4713-01-01 BC', '1969-12-31 23:59:59.5', '2031-05-06 07:08:09.654321', NULL);
             CREATE TABLE dst (LIKE src)"
        ));
        sandbox.run_job(&copy(&server, "src", "dst")).success();
        assert_same(&server, "src", "dst");
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn nan_and_infinity_are_dirty_where_the_target_has_none_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE src (n numeric(8,3), d date, t timestamp);
         INSERT INTO src VALUES ('NaN', NULL, NULL), (1, 'infinity', NULL), (2, NULL, '-infinity'), (3, NULL, NULL)",
    );
    let writer = plugin("parquetwriter", json!({"path": "out"}));
    sandbox
        .run_job(&Job::new(server.reader("src", json!({})), writer).allowing_dirty_rows())
        .success();
    assert_eq!(blamed(&sandbox), ["d", "n", "t"]);
    assert_eq!(sandbox.report()["records"]["written"], 1);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn numbers_are_rounded_only_to_a_declared_scale_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE src (bare numeric, narrow numeric, whole bigint, real float8);
         INSERT INTO src VALUES (3, 3, 42, 2.5), (0.125, 0.125, 0, 0), (1e-60, 1e-60, -1, 1e-9), (0, 1e10, 0, 0);
         CREATE TABLE dst (bare numeric, narrow numeric(12,2), whole numeric(12,2), real numeric(12,2))",
    );
    sandbox.run_job(&copy(&server, "src", "dst").allowing_dirty_rows()).success();
    let tiny = format!("0.{:0>60}|0.00|-1.00|0.00", 1);
    assert_eq!(server.sql("TABLE dst"), ["3|3.00|42.00|2.50", "0.125|0.13|0.00|0.00", &tiny]);
    assert_eq!(blamed(&sandbox), ["narrow"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn other_types_are_the_servers_own_text_in_the_jobs_zone_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TYPE pair AS (a int, b int);
         CREATE TABLE src (a inet, b pair, c interval, d int[], e tstzrange, f money);
         INSERT INTO src VALUES ('192.0.2.1', '(,)', '1 day 02:03:04', '{{1},{2}}', '[2024-01-01 00:00Z,)', 1234.5);
         INSERT INTO src DEFAULT VALUES",
    );
    server.sql(&format!(
        "ALTER DATABASE {0} SET DateStyle = German; ALTER DATABASE {0} SET IntervalStyle = iso_8601",
        server.name
    ));
    let job = Job::new(server.reader("src", json!({})), text_writer());
    sandbox.run_job(&job.set("common.column.timeZone", "GMT+3")).success();
    let row = r#"192.0.2.1|(,)|1 day 02:03:04|{{1},{2}}|"[""2024-01-01 03:00:00+03"",)"|1234.50"#;
    let unquoted = |line: &str| line.replace('"', "");
    let lines: Vec<String> = sandbox.lines("out").iter().map(|line| unquoted(line)).collect();
    assert_eq!(lines, [unquoted(row), ["null"; 6].join("|")]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn text_is_never_cut_and_nul_goes_only_on_request_needs_postgres() {
    let (sandbox, server) = database("CREATE TABLE dst (v varchar(3), n name, u uuid)");
    let lines = format!(
        "\"ab  \"|x|\\N\nabcd|x|\\N\nok|{}|\\N\nx\0y|x|\\N\n字字字|x|\\N\nok|x|no\n",
        "n".repeat(64)
    );
    sandbox.run_job(&load(&sandbox, &lines, server.writer("dst", json!({})))).success();
    assert_eq!(server.sql("DELETE FROM dst RETURNING v"), ["字字字"]);
    assert_eq!(blamed(&sandbox), ["n", "u", "v", "v", "v"]);
    let writer = server.writer("dst", json!({"stripNul": true}));
    sandbox.run_job(&load(&sandbox, &lines, writer)).success();
    assert_eq!(server.sql("SELECT v FROM dst"), ["xy", "字字字"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn numbers_and_bytes_keep_every_bit_needs_postgres() {
    let (sandbox, server) = database(
        r"CREATE TABLE src AS SELECT true AS a, 2565 AS b, '\x0a05'::bytea AS c UNION ALL SELECT false, 4096, NULL;
          CREATE TABLE dst (a bit(1), b bit(12), c bit(12))",
    );
    sandbox.run_job(&copy(&server, "src", "dst").allowing_dirty_rows()).success();
    assert_eq!(server.sql("TABLE dst"), ["1|101000000101|101000000101"]);
    assert_eq!(blamed(&sandbox), ["b"]);
}

#[test]
#[ignore = "needs PostgreSQL and Python; run tests/run"]
fn parquet_lists_become_arrays_and_structs_json_needs_postgres_needs_python() {
    let (sandbox, server) = database("CREATE TABLE dst (a int[], b text[], c jsonb)");
    sandbox.python(
        r#"pq.write_table(pa.table({'a': [[[1], [2]], [], None], 'b': [['x"\\', None, 'NULL'], [], None], 'c': [{'k': 1}, None, None]}), 'in.parquet')"#,
    );
    let reader = plugin("parquetreader", json!({"path": "in.parquet"}));
    sandbox.run_job(&Job::new(reader, server.writer("dst", json!({})))).success();
    let first = r#"{{1},{2}}|{"x\"\\",NULL,"NULL"}|{"k": 1}"#;
    assert_eq!(server.sql("TABLE dst"), [first, "{}|{}|NULL", "NULL|NULL|NULL"]);
}
