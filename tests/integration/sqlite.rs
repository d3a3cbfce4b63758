//! The SQL core and SQLite. The other side is a plain SQLite connection, without any of our code.

use rusqlite::Connection;
use rusqlite::types::Value as Stored;
use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

fn with_database(sql: &str) -> Sandbox {
    let sandbox = Sandbox::allowing_dirty_rows();
    Connection::open(sandbox.path("shop.db")).unwrap().execute_batch(sql).unwrap();
    sandbox
}

/// Each row as its values joined by `|`, with text in quotes so that its storage shows.
fn rows(sandbox: &Sandbox, query: &str) -> Vec<String> {
    let database = Connection::open(sandbox.path("shop.db")).unwrap();
    let mut statement = database.prepare(query).unwrap();
    let width = statement.column_count();
    let show = |value| match value {
        Stored::Null => "NULL".to_owned(),
        Stored::Integer(number) => number.to_string(),
        Stored::Real(number) => format!("{number:?}"),
        Stored::Text(text) => format!("'{text}'"),
        Stored::Blob(bytes) => format!("{bytes:?}"),
    };
    let row = |row: &rusqlite::Row<'_>| {
        Ok((0..width).map(|at| show(row.get(at).unwrap())).collect::<Vec<_>>().join("|"))
    };
    statement.query_map([], row).unwrap().map(Result::unwrap).collect()
}

fn table(name: &str, tables: &str, mut parameter: Value) -> Value {
    parameter["connection"] = json!([{"jdbcUrl": "jdbc:sqlite:shop.db", "table": [tables]}]);
    plugin(name, parameter)
}

fn to_text(tables: &str, parameter: Value) -> Job {
    let writer = plugin(
        "txtfilewriter",
        json!({"path": "out", "writeMode": "truncate", "fieldDelimiter": "|"}),
    );
    Job::new(table("sqlitereader", tables, parameter), writer)
}

fn from_text(sandbox: &Sandbox, lines: &str, parameter: Value) -> Job {
    sandbox.write("in.csv", lines);
    let reader =
        plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"], "nullFormat": "\\N"}));
    Job::new(reader, table("sqlitewriter", "dst", parameter))
}

fn counting(to: usize) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {to})")
}

fn dirty_lines(sandbox: &Sandbox) -> Vec<u64> {
    let mut lines: Vec<_> =
        sandbox.rejects().iter().map(|reject| reject["line"].as_u64().unwrap()).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn random_values_of_every_type_survive_parquet() {
    const COLUMNS: &str = r#"("desc" INTEGER, "Group" TEXT, "单 价" DECIMAL(12,2), r REAL, b BLOB, f BOOLEAN,
                              d DATE, t DATETIME, n NUMERIC, j JSON)"#;
    let sandbox = with_database(&format!("CREATE TABLE src {COLUMNS}; CREATE TABLE dst {COLUMNS}"));
    let mut database = Connection::open(sandbox.path("shop.db")).unwrap();
    let transaction = database.transaction().unwrap();
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..3000 {
        let day = format!(
            "{:04}-{:02}-{:02}",
            random.u32(1..=9999),
            random.u32(1..=12),
            random.u32(1..=28)
        );
        let text: String = (0..random.usize(..9))
            .filter_map(|_| random.choice(['a', '\'', '\0', '\n', '杭', '😀']))
            .collect();
        let values = [
            Stored::Integer(random.i64(..)),
            Stored::Text(text),
            Stored::Real(random.i64(-999_999_999_999..=999_999_999_999) as f64 / 100.0),
            Stored::Real(f64::from_bits(random.u64(..))),
            Stored::Blob((0..random.usize(..9)).map(|_| random.u8(..)).collect()),
            Stored::Integer(random.i64(0..=1)),
            Stored::Text(day.clone()),
            Stored::Text(format!(
                "{day} 23:59:{:02}.{:05}1",
                random.u32(..60),
                random.u32(..100_000)
            )),
            Stored::Real(random.i32(..) as f64 / 1000.0),
            Stored::Text(format!("[{}]", random.u8(..))),
        ];
        let values = values.map(|value| if random.u8(..10) == 0 { Stored::Null } else { value });
        transaction
            .execute(
                "INSERT INTO src VALUES (?,?,?,?,?,?,?,?,?,?)",
                rusqlite::params_from_iter(values),
            )
            .unwrap();
    }
    transaction.commit().unwrap();

    sandbox.run(["copy", "sqlite://shop.db?table=src", "src.parquet"]).success();
    sandbox.run(["copy", "src.parquet", "sqlite://shop.db?table=dst"]).success();
    assert_eq!(rows(&sandbox, "SELECT * FROM dst"), rows(&sandbox, "SELECT * FROM src"));
}

#[test]
fn a_value_that_does_not_fit_its_declared_type_is_dirty() {
    let sandbox = with_database(
        "CREATE TABLE t (i INT, m DECIMAL(6,2), d DATETIME);
         INSERT INTO t VALUES (1, 0.1 + 0.2, '2031-01-02T03:04:05'), ('x', 1, NULL), (1.5, 1, NULL),
                              (4, 1.255, NULL), (5, 1, 'soon')",
    );
    sandbox.run_job(&to_text("t", json!({}))).success().says("t, row 4, column `m`");
    assert_eq!(sandbox.lines("out"), ["1|0.30|2031-01-02 03:04:05"]);
    assert_eq!(sandbox.report()["records"]["dirty"], 4);
}

#[test]
fn a_value_that_sqlite_would_change_is_dirty() {
    let sandbox = with_database("CREATE TABLE dst (i INT, r REAL, n NUMERIC, u UUID)");
    let lines = "1,,1.50,a\n2.5,1,1,a\n3,NaN,1,a\n4,1,0.1234567890123456789,a\n5,1,1,007\n6.0,1,9223372036854775807,7\n";
    sandbox.run_job(&from_text(&sandbox, lines, json!({}))).success();
    assert_eq!(
        rows(&sandbox, "SELECT * FROM dst"),
        ["1|NULL|1.5|'a'", "6|1.0|9223372036854775807|7"]
    );
    assert_eq!(dirty_lines(&sandbox), [2, 3, 4, 5]);
    assert_eq!(sandbox.rejects()[0]["column"], "i");
}

#[test]
fn refused_rows_are_isolated_wherever_they_are() {
    let sandbox = with_database("CREATE TABLE dst (id INT PRIMARY KEY, n INT CHECK (n > 0))");
    let mut random = fastrand::Rng::with_seed(5);
    let is_bad: Vec<bool> =
        (0..60_000).map(|id| (500..900).contains(&id) || random.u32(..200) == 0).collect();
    let lines: String =
        is_bad.iter().zip(1..).map(|(bad, id)| format!("{id},{}\n", u8::from(!bad))).collect();
    sandbox
        .run_job(&from_text(&sandbox, &lines, json!({})))
        .success()
        .says("CHECK constraint failed");

    let ids =
        |bad: bool| is_bad.iter().zip(1_u64..).filter(move |(is, _)| **is == bad).map(|(_, id)| id);
    assert_eq!(dirty_lines(&sandbox), ids(true).collect::<Vec<_>>());
    let written: Vec<String> = ids(false).map(|id| id.to_string()).collect();
    assert_eq!(rows(&sandbox, "SELECT id FROM dst ORDER BY rowid"), written);
}

#[test]
fn a_failed_task_lands_nothing_and_skips_post_sql() {
    let sandbox = with_database("CREATE TABLE dst (id INT PRIMARY KEY); CREATE TABLE log (note)");
    let statements = json!({"preSql": ["INSERT INTO log VALUES ('pre @table');"], "postSql": ["INSERT INTO log VALUES ('post')"]});
    sandbox
        .run_job(&from_text(&sandbox, "1\n2\n2\n3\n", statements).setting("errorLimit.record", 0))
        .failure();
    assert_eq!(rows(&sandbox, "SELECT id FROM dst UNION ALL SELECT note FROM log"), ["'pre dst'"]);
}

#[test]
fn each_write_mode_treats_a_known_key_its_own_way() {
    for (mode, kept, dirty) in [
        ("insert", ["1|'old'|'kept'", "2|'a'|'default'"], 3),
        ("INSERT IGNORE", ["1|'old'|'kept'", "2|'a'|'default'"], 1),
        ("replace", ["1|'new'|'default'", "2|'b'|'default'"], 1),
        ("update (id)", ["1|'new'|'kept'", "2|'b'|'default'"], 1),
        ("update", ["1|'new'|'kept'", "2|'b'|'default'"], 1),
    ] {
        let sandbox = with_database(
            "CREATE TABLE dst (id INT PRIMARY KEY, name TEXT NOT NULL, note TEXT DEFAULT 'default');
             INSERT INTO dst VALUES (1, 'old', 'kept')",
        );
        let parameter = json!({"column": ["ID", "\"name\""], "writeMode": mode});
        sandbox.run_job(&from_text(&sandbox, "1,new\n2,a\n2,b\n3,\\N\n", parameter)).success();
        assert_eq!(rows(&sandbox, "SELECT * FROM dst ORDER BY id"), kept, "{mode}");
        assert_eq!(sandbox.report()["records"]["dirty"], dirty, "{mode}");
    }
}

#[test]
fn a_wrong_job_fails_before_pre_sql() {
    let sandbox =
        with_database("CREATE TABLE dst (id INT, name TEXT); INSERT INTO dst VALUES (1, 'old')");
    for (mut parameter, message) in [
        (json!({"column": ["id", "nmae"]}), "did you mean `name`?"),
        (json!({"column": ["id"]}), "the source has 2 columns, but dst takes 1"),
        (json!({"column": ["id", "id"]}), "id is listed twice"),
        (json!({"writeMode": "update (name)"}), "no unique index is on exactly (name)"),
    ] {
        parameter["preSql"] = json!(["DELETE FROM @table"]);
        sandbox.run_job(&from_text(&sandbox, "2,a\n", parameter)).failure().says(message);
        assert_eq!(rows(&sandbox, "SELECT name FROM dst"), ["'old'"]);
    }
    sandbox.run_job(&to_text("nope", json!({}))).failure().says("no such table: nope");
    sandbox
        .run_job(&to_text("dst", json!({"column": ["\"nope\""]})))
        .failure()
        .says("no such column");
    sandbox.run(["copy", "sqlite://typo.db?table=dst", "out/"]).failure().says("typo.db");
    sandbox
        .run(["copy", "sqlite://shop.db?table=dst;DROP TABLE dst", "out/"])
        .failure()
        .says("no such table");
    assert!(!sandbox.path("typo.db").exists());
}

#[test]
fn splits_hold_each_row_once_whatever_the_keys() {
    for (declared, keys) in [
        ("INT", "(NULL), (-9223372036854775808), (9223372036854775807), (0), (0), ('text'), (1.5)"),
        ("INT", "(7), (7), (7)"),
        ("INT", "(NULL)"),
        ("TEXT COLLATE NOCASE", "('0a'), ('B1'), ('b2'), ('Zz'), ('é1'), ('o''k'), ('b1'), (NULL)"),
    ] {
        let sandbox =
            with_database(&format!("CREATE TABLE t (k {declared}); INSERT INTO t VALUES {keys}"));
        for snapshot in [false, true] {
            let parameter =
                json!({"column": ["rowid"], "splitPk": "k", "consistentSnapshot": snapshot});
            sandbox.run_job(&to_text("t", parameter).channels(8)).success();
            assert_eq!(sandbox.lines("out"), rows(&sandbox, "SELECT rowid FROM t"), "{keys}");
        }
    }
}

#[test]
fn skewed_keys_give_datax_task_count_and_even_splits() {
    let sandbox = with_database(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY);
         {} INSERT INTO t SELECT i FROM n UNION ALL SELECT 9000000000000000000 + i FROM n WHERE i <= 100",
        counting(200_000)
    ));
    sandbox
        .run_job(&to_text("t", json!({"splitPk": "id", "where": "id > 0 -- all;"})).channels(10))
        .success();
    let report = sandbox.report();
    assert_eq!((&report["tasks"]["total"], &report["taskGroups"]), (&json!(51), &json!(2)));
    assert_eq!(report["records"]["written"], 200_100);
    let largest = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["records"].as_u64().unwrap())
        .max();
    assert!(largest < Some(2 * 200_100 / 50), "{largest:?}");
}

#[test]
fn a_large_table_splits_into_its_own_file_if_it_needs_no_snapshot() {
    let sandbox = with_database(&format!(
        "CREATE TABLE src (id INT, pad TEXT); CREATE TABLE dst (id INT, pad TEXT);
         {} INSERT INTO src SELECT i, printf('%01000d', i) FROM n",
        counting(40_000)
    ));
    let reader = table("sqlitereader", "src", json!({"consistentSnapshot": false}));
    let job = Job::new(reader, table("sqlitewriter", "dst", json!({})));
    sandbox.run_job(&job.channels(2)).success();
    assert_eq!(sandbox.report()["tasks"]["total"], 2);
    assert_eq!(
        rows(&sandbox, "SELECT count(*), count(DISTINCT id) FROM dst WHERE pad + 0 = id"),
        ["40000|40000"]
    );

    // These would give one result for each part.
    for (column, rows) in [("count(*)", ["40000"]), ("DISTINCT id > 0", ["1"])] {
        sandbox.run_job(&to_text("src", json!({"column": [column]})).channels(2)).success();
        assert_eq!(sandbox.lines("out"), rows);
    }
}

#[test]
fn tables_that_differ_in_type_are_read_without_loss() {
    let sandbox = with_database(
        "CREATE TABLE t_0 (v INT, w DATE); INSERT INTO t_0 VALUES (9223372036854775807, '2031-01-02');
         CREATE TABLE t_1 (v DECIMAL(5,3), w TEXT); INSERT INTO t_1 VALUES (0.125, 'soon')",
    );
    sandbox.run_job(&to_text("t_[0-1]", json!({"column": ["_source_table", "v", "w"]}))).success();
    assert_eq!(sandbox.lines("out"), ["t_0|9223372036854775807|2031-01-02", "t_1|0.125|soon"]);
}

#[test]
fn several_target_tables_need_as_many_tasks() {
    let sandbox = with_database(
        "CREATE TABLE a AS SELECT 1 v; CREATE TABLE b AS SELECT 2 v;
         CREATE TABLE dst_0 AS SELECT 9 v; CREATE TABLE dst_1 AS SELECT 9 v",
    );
    let writer = table("sqlitewriter", "dst_[0-1]", json!({"preSql": ["DELETE FROM @table"]}));
    let job =
        |tables| Job::new(table("sqlitereader", tables, json!({})), writer.clone()).channels(1);
    sandbox.run_job(&job("a")).failure().says("the target has 2 tables, but the source 1 tasks");
    assert_eq!(rows(&sandbox, "SELECT * FROM dst_0, dst_1"), ["9|9"]);
    sandbox.run_job(&job("a, b")).success();
    assert_eq!(rows(&sandbox, "SELECT * FROM dst_0, dst_1"), ["1|2"]);
}

#[test]
fn text_that_says_more_than_its_column_is_dirty() {
    let sandbox = with_database(
        "CREATE TABLE t (day DATE, at DATETIME, code INTEGER_OR_TEXT);
         INSERT INTO t VALUES ('2024-01-01 00:00:00', '2024-07-01T10:00:00Z', 1),
             ('2024-01-01', '2024-07-01 10:00:00', 'x'), ('2024-01-01 10:30:00', NULL, 2),
             (NULL, '2024-10-27T00:30:00Z', 3), (NULL, '2024-07-01 10:00:00+05:00', 4)",
    );
    let job = to_text("t", json!({})).set("common.column.timeZone", "Europe/Berlin");
    sandbox.run_job(&job).success().says("CAST(x AS TEXT)").never_says("--round");
    assert_eq!(
        sandbox.lines("out"),
        ["2024-01-01|2024-07-01 10:00:00|x", "2024-01-01|2024-07-01 12:00:00|1"]
    );
}
