use std::time::Duration;

use super::proxy::Proxy;
use super::*;

on_both_servers! {
    fn what_the_server_would_change_is_dirty_in_every_mode(database) {
        let rows = "1,C:\\,1999\n2,NULL,0\n3,ninechars,\\N\n4,\\N,\\N\n5,\"ab    \",\\N\n6,😀,\\N\n7,x,24\n-8,x,\\N\n9,o'k,\\N\n";
        for engine in ["InnoDB", "MyISAM"] {
            for mode in ["insert", "insert ignore", "replace", "update"] {
                database.sql(&format!(
                    "DROP TABLE IF EXISTS dst; CREATE TABLE dst (id int PRIMARY KEY CHECK (id > 0),
                     a varchar(4) CHARSET latin1 NOT NULL, y year) ENGINE = {engine}"
                ));
                let sandbox = load(rows, database.writer("dst", json!({"writeMode": mode})));
                let stored = database.sql("SELECT * FROM dst ORDER BY 1");
                assert_eq!(
                    stored,
                    [r"1|C:\\|1999", "2|NULL|0000", "9|o'k|NULL"],
                    "{engine} {mode}"
                );
                assert_eq!(dirty_lines(&sandbox), [3, 4, 5, 6, 7, 8], "{engine} {mode}");
            }
        }
    }

    fn a_repeated_key_is_dirty_unless_it_is_ignored(database) {
        for engine in ["InnoDB", "MyISAM"] {
            for (mode, lines) in [("insert", &[3][..]), ("insert ignore", &[])] {
                database.sql(&format!("DROP TABLE IF EXISTS dst; CREATE TABLE dst (id int PRIMARY KEY, a text) ENGINE = {engine}"));
                let sandbox = load(
                    "1,a\n2,b\n1,c\n3,d\n",
                    database.writer("dst", json!({"writeMode": mode})),
                );
                assert_eq!(database.sql("SELECT * FROM dst ORDER BY 1"), ["1|a", "2|b", "3|d"]);
                assert_eq!(dirty_lines(&sandbox), lines);
            }
        }
    }

    fn a_bad_row_is_found_behind_more_duplicates_than_the_server_lists(database) {
        database.sql("CREATE TABLE dst (id int PRIMARY KEY, a int NOT NULL)");
        let rows = "1,1\n".repeat(70_000) + "2,\\N\n3,3\n";
        let sandbox = load(&rows, database.writer("dst", json!({"writeMode": "insert ignore"})));
        assert_eq!(database.sql("SELECT * FROM dst ORDER BY 1"), ["1|1", "3|3"]);
        assert_eq!(dirty_lines(&sandbox), [70_001]);
    }

    fn rows_go_in_bulk_where_the_server_allows_it(database) {
        database.sql("CREATE TABLE dst (a text)");
        let proxy = Proxy::start(database, Duration::ZERO);
        load("first\nsecond\n", at(database.writer("dst", json!({})), &proxy.url));
        let is_allowed = database.sql("SELECT @@local_infile") == ["1"];
        assert_eq!(proxy.has_seen("first\nsecond\n"), is_allowed);
        assert_eq!(proxy.has_seen("('first'),('second')"), !is_allowed);
    }

    fn an_id_of_zero_is_kept_unless_the_job_sets_a_mode(database) {
        database.sql("CREATE TABLE dst (id int AUTO_INCREMENT PRIMARY KEY, a text)");
        load("0,kept\n", database.writer("dst", json!({})));
        load(
            "0,new\n",
            database.writer("dst", json!({"session": ["SET SESSION sql_mode = 'ANSI'"]})),
        );
        assert_eq!(database.sql("SELECT * FROM dst ORDER BY 1"), ["0|kept", "1|new"]);
    }

    fn a_star_quotes_names_and_writes_no_generated_or_unnamed_invisible_column(database) {
        database.sql(
            "CREATE TABLE dst (`desc` int UNIQUE, twice int AS (`desc` * 2) STORED, `Group` text, unseen int INVISIBLE,
                               `单 价` datetime DEFAULT CURRENT_TIMESTAMP, `a``b` int)",
        );
        load("4,g,2024-01-01,5\n", database.writer("dst", json!({"writeMode": "update"})));
        load("1,g,2024-01-01,5\n", database.writer("dst", json!({})));
        assert_eq!(
            read(database.reader("dst", json!({}))),
            ["1|2|g|null|2024-01-01 00:00:00|5", "4|8|g|null|2024-01-01 00:00:00|5"]
        );
        let job = Job::new(
            query(database, "SELECT 1"),
            database.writer("dst", json!({"column": ["twice"]})),
        );
        Sandbox::new().run_job(&job).failure().says("twice is generated");
    }

    fn a_required_column_that_is_not_listed_fails_the_job(database) {
        database.sql("CREATE TABLE dst (id int, required int NOT NULL)");
        let job = Job::new(
            query(database, "SELECT 1"),
            database.writer("dst", json!({"column": ["id"]})),
        );
        Sandbox::new().run_job(&job).failure().says("required");
        assert_eq!(database.sql("SELECT COUNT(*) FROM dst"), ["0"]);
    }

    fn views_and_compatible_servers_isolate_dirty_rows(database) {
        database.sql("CREATE TABLE dst (id int PRIMARY KEY, a int NOT NULL); CREATE VIEW shown AS SELECT * FROM dst");
        let emptied = json!({"preSql": ["DELETE FROM dst"]});
        let compatible = ["drdswriter", "adbmysqlwriter", "oceanbasev10writer"]
            .map(|name| named(database.writer("dst", emptied.clone()), name));
        for writer in [database.writer("shown", emptied)].into_iter().chain(compatible) {
            assert_eq!(dirty_lines(&load("1,1\n2,\\N\n3,3\n", writer)), [2]);
            assert_eq!(database.sql("SELECT * FROM dst ORDER BY 1"), ["1|1", "3|3"]);
        }
    }

    fn a_row_above_the_packet_limit_is_loaded_or_dirty(database) {
        database.sql("CREATE TABLE dst (id int, a longtext, b longtext)");
        let half = "x".repeat(17 << 20);
        let sandbox =
            load(&format!("1,a,b\n2,{half},{half}\n3,c,d\n"), database.writer("dst", json!({})));
        let stored = database.sql("SELECT id, LENGTH(a) + LENGTH(b) FROM dst ORDER BY 1");
        if database.sql("SELECT @@local_infile") == ["1"] {
            assert_eq!(stored, ["1|2", "2|35651584", "3|2"]);
        } else {
            assert_eq!(stored, ["1|2", "3|2"]);
            assert!(
                matches!(&dirty(&sandbox)[..], [(2, reason)] if reason.contains("max_allowed_packet"))
            );
        }
    }

    fn upserts_that_deadlock_all_land(database) {
        add_numbers(database, 4);
        database.sql("CREATE TABLE dst (id bigint PRIMARY KEY, code char(32) NOT NULL UNIQUE)");
        let each = |order| format!("SELECT n, MD5(n) FROM numbers ORDER BY {order}");
        let queries = ["n", "-n", "2", "2 DESC", "SHA(n)", "SHA(-n)", "n % 7", "n % 9"].map(each);
        let reader = database.reader(
            "",
            json!({"connection": [{"jdbcUrl": [database.url()], "querySql": queries}]}),
        );
        let sandbox =
            run(Job::new(reader, database.writer("dst", json!({"writeMode": "update"})))
                .channels(8));
        assert_eq!(sandbox.report()["records"]["written"], 80_000);
        assert_eq!(database.sql("SELECT COUNT(*), SUM(code = MD5(id)) FROM dst"), ["10000|10000"]);
    }
}
