use super::*;

/// The first two are the same wall clock in New York, and the last one is in winter.
const INSTANTS: &str = "SET time_zone = '+00:00';
    CREATE TABLE src (id int, at timestamp(6) NULL); CREATE TABLE dst LIKE src;
    INSERT INTO src VALUES (1, '2024-11-03 05:30:00.5'), (2, '2024-11-03 06:30:00.5'), (3, NULL),
                           (4, '2024-07-01 04:00:00'), (5, '2024-01-01 05:00:00')";

fn epochs(database: &MySql, table: &str) -> Vec<String> {
    database.sql(&format!("SELECT id, UNIX_TIMESTAMP(at) FROM {table} ORDER BY id"))
}

on_both_servers! {
    fn instants_are_exact_in_the_repeated_hour(database) {
        database.sql(INSTANTS);
        database.sql("CREATE VIEW shown AS SELECT * FROM src");
        for reader in [
            database.reader("src", json!({})),
            database.reader("src", json!({"session": ["SET time_zone = '+08:00'"]})),
            database.reader("shown", json!({})),
            named(database.reader("src", json!({})), "oceanbasev10reader"),
            query(
                database,
                "select a.id, b.at as moment from src a join src b using (id) order by -a.id",
            ),
            query(database, "SELECT * FROM (SELECT * FROM src) q"),
            query(database, "SELECT * FROM src WHERE id < 2 UNION SELECT * FROM src WHERE id > 1"),
        ] {
            run(Job::new(
                reader.clone(),
                database.writer("dst", json!({"preSql": ["DELETE FROM dst"]})),
            ));
            assert_eq!(epochs(database, "dst"), epochs(database, "src"), "{reader}");
        }
    }

    fn a_filter_is_in_the_servers_zone_in_either_season(database) {
        database.sql(INSTANTS);
        let reader = database.reader("src", json!({"where": "at IN ('2024-07-01', '2024-01-01')"}));
        run(Job::new(reader, database.writer("dst", json!({}))));
        assert_eq!(epochs(database, "dst"), epochs(database, "src")[3..]);
    }

    fn a_filter_on_a_view_is_not_moved_to_another_season(database) {
        database.sql(INSTANTS);
        database.sql("CREATE VIEW shown AS SELECT * FROM src");
        let reader = database.reader("shown", json!({"where": "at IN ('2024-07-01', '2024-01-01')"}));
        let job = Job::new(reader, database.writer("dst", json!({})));
        Sandbox::new().run_job(&job).failure().says("SET time_zone");
    }

    fn wall_clocks_and_defaults_hold_beside_instants(database) {
        database.sql(
            "CREATE TABLE src (a timestamp NULL, b datetime);
             INSERT INTO src VALUES ('2024-01-01', '2024-01-01'), ('2024-07-01', '2024-07-01');
             CREATE TABLE dst (a timestamp NULL, b timestamp NULL, c datetime DEFAULT CURRENT_TIMESTAMP)",
        );
        run(Job::new(
            database.reader("src", json!({})),
            database.writer("dst", json!({"column": ["a", "b"]})),
        ));
        let rows = database
            .sql("SELECT a, a = b, ABS(TIMESTAMPDIFF(MINUTE, c, NOW())) < 30 FROM dst ORDER BY 1");
        assert_eq!(rows, ["2024-01-01 00:00:00|1|1", "2024-07-01 00:00:00|1|1"]);
    }

    fn text_gets_the_servers_wall_clock_in_any_zone_of_ours(database) {
        database.sql(
            "SET time_zone = '+08:00'; CREATE TABLE src (a datetime, b timestamp NULL, c date);
             INSERT INTO src VALUES ('1989-04-16 02:30:00', '2031-05-06 07:08:09', '1988-07-01')",
        );
        let url =
            format!("{}?serverTimezone=UTC&sessionVariables=time_zone='%2B08:00'", database.url());
        let job = Job::new(at(database.reader("src", json!({})), &url), text_writer());
        for zone in ["UTC", "Asia/Shanghai", "America/Los_Angeles"] {
            let sandbox = Sandbox::new();
            sandbox.job_command(&job).env("TZ", zone).run().success();
            assert_eq!(
                sandbox.lines("out"),
                ["1989-04-16 02:30:00|2031-05-06 07:08:09|1988-07-01"]
            );
        }
    }

    fn text_is_the_servers_wall_clock_and_a_narrow_column_rounds(database) {
        database.sql("CREATE TABLE dst (a timestamp(6) NULL, b datetime, c time(1))");
        load(
            "2031-05-06 07:08:09.654321,1969-12-31 23:59:59.5,-12:00:00.25\n",
            database.writer("dst", json!({})),
        );
        assert_eq!(
            database.sql("SELECT * FROM dst"),
            ["2031-05-06 07:08:09.654321|1970-01-01 00:00:00|-12:00:00.3"]
        );
    }
}

#[test]
#[ignore = "needs MySQL and Python; run tests/run"]
fn parquet_gets_instants_needs_mysql_needs_python() {
    let database = MySql::mysql();
    database.sql(INSTANTS);
    let sandbox = run(Job::new(
        database.reader("src", json!({})),
        plugin("parquetwriter", json!({"path": "out"})),
    ));
    let seen =
        sandbox.duckdb("SELECT id, epoch(t.at)::DECIMAL(18,6) FROM 'out/*.parquet' t ORDER BY 1");
    assert_eq!(seen, epochs(&database, "src"));
}
