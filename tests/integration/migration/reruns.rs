//! What an incremental job is known by, and what it does when its source or its target has changed.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::{Job, STATE, Sandbox, plugin};

fn ids(database: &Db, table: &str) -> String {
    database.sql(&format!("SELECT id FROM {table} ORDER BY id")).join(" ")
}

fn written(sandbox: &Sandbox) -> u64 {
    sandbox.report()["records"]["written"].as_u64().unwrap()
}

/// The statement that adds the ids from `first` to `last`, all with the value `at`.
fn many(first: u32, last: u32, at: &str) -> String {
    let rows: Vec<String> = (first..=last).map(|id| format!("({id}, {at})")).collect();
    format!("INSERT INTO t VALUES {}", rows.join(","))
}

with_databases!(two_schemas_have_a_watermark_each: needs_postgres(postgres));

fn two_schemas_have_a_watermark_each(database: &Db) {
    let sandbox = Sandbox::new();
    for (schema, id) in [("a", 9), ("b", 1)] {
        database.sql(&format!("CREATE SCHEMA {schema}; CREATE TABLE {schema}.t AS SELECT {id} id"));
        let source = format!("{}&currentSchema={schema}", database.table("t"));
        copy(&sandbox, &source, &database.table("public.sum"), "--incremental id --mode append")
            .success();
    }
    assert_eq!(ids(database, "sum"), "1 9");
}

#[test]
fn filters_have_a_watermark_each_and_a_wider_one_adds_what_the_other_left_out() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql("CREATE TABLE t (id int, shop int); INSERT INTO t VALUES (1, 20240116), (2, 20240115), (3, 7)");
    let run = |filter: &str| {
        let flags = format!("--incremental id --mode append --where {filter}");
        copy(&sandbox, &source.table("t"), &target.table("t"), &flags).success();
        ids(&target, "t")
    };
    assert_eq!(run("shop=20240115"), "2");
    assert_eq!(run("shop=20240116"), "1 2");
    assert_eq!(run("shop<>20240115"), "1 2 3");
    assert_eq!(run("shop=20240115"), "1 2 3");
}

#[test]
fn two_filters_on_files_have_a_watermark_each() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    sandbox.write("in/a.csv", "id\n1\n2\n");
    for flags in ["--where id=1", "--where id=2", "--where id=2"] {
        copy(&sandbox, "in/*.csv", &target.table("t"), &format!("--incremental {flags}")).success();
    }
    assert_eq!(ids(&target, "t"), "1 2");
}

#[test]
fn a_literal_date_in_the_target_stops_the_job_until_it_has_a_key() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    let on = |day: u32, more: &str| {
        copy(
            &sandbox,
            &source.table("t"),
            &format!("out/dt=2031-01-0{day}/"),
            &format!("--incremental id {more}"),
        )
    };
    on(1, "").success();
    source.sql("INSERT INTO t VALUES (2)");
    let refusal = on(2, "").failure().says("only by a date").stderr;
    let key = &refusal.split("always pass `").nth(1).unwrap()[.."--job-key 0123456789abcdef".len()];
    for (day, rows) in [(2, 1), (3, 0)] {
        on(day, key).success();
        assert_eq!(written(&sandbox), rows);
        std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    }
    on(4, "--job-key another").success();
    assert_eq!(written(&sandbox), 2);
}

#[test]
fn a_variable_that_names_another_target_or_source_makes_another_job() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source
        .sql("CREATE TABLE t1 (id int); INSERT INTO t1 VALUES (5); CREATE TABLE t2 AS SELECT 1 id");
    let reader = json!({"connection": [{"jdbcUrl": source.url(), "table": ["${t}"]}], "incremental": {"column": "id"}});
    let writer = json!({"path": "${env}/${t}/${run}", "writeMode": "append"});
    let job = Job::new(plugin("sqlitereader", reader), plugin("txtfilewriter", writer));
    for (variables, rows) in [("dev t1 1", 1), ("dev t1 2", 0), ("prod t1 3", 1), ("prod t2 4", 1)]
    {
        let pairs = ["env", "t", "run"].into_iter().zip(variables.split(' '));
        sandbox
            .job_command(&job)
            .args(pairs.map(|(name, value)| format!("-D{name}={value}")))
            .run()
            .success();
        assert_eq!(written(&sandbox), rows, "{variables}");
        std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    }
}

on_each_server!(a_table_keeps_its_position_and_one_that_is_dropped_or_emptied_is_filled_again);

fn a_table_keeps_its_position_and_one_that_is_dropped_or_emptied_is_filled_again(target: &Db) {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)");
    let run = || copy(&sandbox, &source.url(), &target.url(), "--incremental id --mode append");
    run().success();
    std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    source.sql("INSERT INTO t VALUES (3)");
    for loss in ["SELECT 1", "DROP TABLE t", "DELETE FROM t"] {
        target.sql(loss);
        run().success();
        assert_eq!(ids(target, "t"), "1 2 3", "{loss}");
    }
    target.sql("DROP TABLE datax_arrow_positions");
    run().failure().says("has lost its watermark");
    copy(&sandbox, &source.url(), &target.url(), "--incremental id --mode append --restart")
        .success();
    assert_eq!(ids(target, "t"), "1 2 3");
}

#[test]
fn a_restored_target_gets_the_rows_that_it_has_lost() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    let run = || {
        copy(&sandbox, &source.url(), "sqlite://new.db", "--incremental id --mode append").success()
    };
    run();
    let backup = sandbox.read("new.db");
    source.sql("INSERT INTO t VALUES (2)");
    run();
    sandbox.write("new.db", backup);
    run();
    assert_eq!(written(&sandbox), 1);
}

on_each_server!(ids_that_start_again_stop_the_job);

fn ids_that_start_again_stop_the_job(source: &Db) {
    let sandbox = Sandbox::new();
    let refill = |rows: &str| {
        source.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, name varchar(9))");
        source.sql(&format!("INSERT INTO t VALUES {rows}"));
    };
    let run = |more: &str| {
        copy(&sandbox, &source.table("t"), "out/", &format!("--incremental id {more}"))
    };
    refill("(1, 'a'), (2, 'b')");
    run("").success();
    source.sql("UPDATE t SET name = 'changed' WHERE id = 2");
    run("").success();
    assert_eq!(written(&sandbox), 0);
    refill("(1, 'c')");
    run("").failure().says("gone backwards");
    refill("(1, 'c'), (2, 'd'), (3, 'e')");
    run("").failure().says("now all stand for other rows");
    run("--restart").success();
    assert_eq!(written(&sandbox), 3);
}

on_each_server!(deleting_the_newest_row_is_no_restart_where_a_counter_shows_that);

fn deleting_the_newest_row_is_no_restart_where_a_counter_shows_that(source: &Db) {
    let sandbox = Sandbox::new();
    source.ask([
        "CREATE TABLE t (id serial PRIMARY KEY, n int)",
        "CREATE TABLE t (id int PRIMARY KEY AUTO_INCREMENT, n int)",
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, n int)",
    ]);
    for (sql, rows) in [("INSERT INTO t (n) VALUES (1), (2)", 2), ("DELETE FROM t WHERE n = 2", 0)]
    {
        source.sql(sql);
        copy(&sandbox, &source.table("t"), "out/", "--incremental id").success();
        assert_eq!(written(&sandbox), rows);
    }
}

on_each_server!(ties_nulls_and_the_far_future_arrive_once_in_a_table_that_outgrows_the_window);

fn ties_nulls_and_the_far_future_arrive_once_in_a_table_that_outgrows_the_window(source: &Db) {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    let time = if matches!(source, Db::Postgres(_)) { "timestamp" } else { "datetime" };
    source.sql(&format!("CREATE TABLE t (id int, at {time})"));
    let mut last = 0;
    for (count, at) in [
        (1500, "'2020-01-01 00:00:00'"),
        (1500, "'2999-01-01 00:00:00'"),
        (1500, "'2020-02-01 00:00:00'"),
        (1, "'2020-02-01 00:00:00'"),
        (2, "NULL"),
        (1500, "'2020-03-01 00:00:00'"),
        (1, "NULL"),
        (1500, "'2020-04-01 00:00:00'"),
    ] {
        source.sql(&many(last + 1, last + count, at));
        last += count;
        copy(&sandbox, &source.table("t"), &target.table("t"), "--incremental at --mode append")
            .success();
        assert_eq!(
            target.sql("SELECT count(*), count(DISTINCT id) FROM t"),
            [format!("{last}|{last}")],
            "{at}"
        );
    }
}

#[test]
fn a_row_far_behind_the_window_stops_an_append_and_reaches_an_upsert() {
    let (sandbox, source, target) = (Sandbox::new(), Db::sqlite(), Db::sqlite());
    source.sql("CREATE TABLE t (id int PRIMARY KEY, at date)");
    source.sql(&many(1, 500, "'2020-02-01'"));
    source.sql(&many(501, 1500, "'2020-03-01'"));
    let append = || copy(&sandbox, &source.table("t"), "out/", "--incremental at");
    let upsert = || copy(&sandbox, &source.url(), &target.url(), "--incremental at").success();
    append().success();
    upsert();
    source.sql("INSERT INTO t VALUES (0, '2020-01-01')");
    append().failure().says("1 more rows now lie at or far before");
    upsert();
    assert_eq!(target.sql("SELECT count(*) FROM t"), ["1501"]);
}

with_databases!(a_transaction_that_was_open_commits_far_below_the_watermark: needs_postgres(postgres), needs_mariadb(mariadb), needs_mysql(mysql));

fn a_transaction_that_was_open_commits_far_below_the_watermark(source: &Db) {
    let sandbox = Sandbox::new();
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n int)");
    let mut client = match source {
        Db::Postgres(database) => database.psql().into_command(),
        Db::MySql(database) => {
            let mut client = database.client();
            client.arg(&database.name);
            client
        }
        Db::Sqlite(_) => unreachable!("it has one writer at a time"),
    };
    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = client.stdin.take().unwrap();
    writeln!(input, "BEGIN; INSERT INTO t VALUES (1, 0);").unwrap();
    let open = [
        "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND datname = current_database()",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT 1 FROM t",
        "",
    ];
    while source.ask(open).is_empty() {
        assert!(client.try_wait().unwrap().is_none());
    }
    let run = || copy(&sandbox, &source.table("t"), "out/", "--incremental id").success();
    for first in [2, 2002] {
        source.sql(&many(first, first + 1999, "0"));
        run();
    }
    writeln!(input, "COMMIT;").unwrap();
    drop(input);
    assert!(client.wait().unwrap().success());
    run();
    assert_eq!(written(&sandbox), 1);
}

#[test]
fn sqlite_times_with_offsets_are_compared_as_instants() {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int, at TEXT)");
    for (first, at) in [(1, "'2020-01-02T11:00:00+08:00'"), (2001, "'2020-01-02 04:00:00Z'")] {
        source.sql(&many(first, first + 1999, at));
        copy(&sandbox, &source.table("t"), "out/", "--incremental at").success();
        assert_eq!(written(&sandbox), 2000);
    }
}

with_databases!(sqlite_times_with_offsets_arrive_as_instants: needs_postgres(sqlite, postgres));

fn sqlite_times_with_offsets_arrive_as_instants(source: &Db, target: &Db) {
    let sandbox = Sandbox::new();
    source.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME)");
    for row in ["1, '2031-01-02 11:00:00+09:00'", "2, '2031-01-02 04:00:00+00:00'"] {
        source.sql(&format!("INSERT INTO t VALUES ({row})"));
        copy(&sandbox, &source.url(), &target.url(), "--incremental at").success();
    }
    assert_eq!(
        target.sql("SELECT at AT TIME ZONE 'UTC' FROM t ORDER BY id"),
        ["2031-01-02 02:00:00", "2031-01-02 04:00:00"]
    );
}

on_each_server!(a_post_sql_that_fails_loses_no_row_and_doubles_none);

fn a_post_sql_that_fails_loses_no_row_and_doubles_none(target: &Db) {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)");
    for (stage, pre_sql) in [("emptied", "DELETE FROM @table"), ("kept", "SELECT 1")] {
        target.sql(&format!("DROP TABLE IF EXISTS fin; CREATE TABLE {stage} (id int)"));
        let run = || {
            let post_sql = "postSql=INSERT INTO fin SELECT * FROM @table";
            copy_command(
                &sandbox,
                &source.table("t"),
                &target.table(stage),
                "--incremental id --mode append",
            )
            .args(["--write", &format!("preSql={pre_sql}"), "--write", post_sql])
            .run()
        };
        run().failure().says("postSql");
        std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
        target.sql("CREATE TABLE fin (id int)");
        run().success();
        assert_eq!(ids(target, "fin"), "1 2", "{stage}");
        run().success();
        assert_eq!(written(&sandbox), 0);
    }
}

#[test]
fn output_below_the_source_folder_is_not_read() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id\n1\n");
    for day in 1..=2 {
        let reader =
            json!({"path": "in", "column": ["*"], "skipHeader": true, "incremental": true});
        let writer = json!({"path": "in/out/dt=${day}", "writeMode": "append", "header": ["id"]});
        let job = Job::new(plugin("txtfilereader", reader), plugin("txtfilewriter", writer));
        sandbox.job_command(&job).args([format!("-Dday={day}")]).run().success();
    }
    assert_eq!(sandbox.lines("in/out"), ["1", "id"]);
}
