use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::proxy::Proxy;
use super::*;

fn split_by_k(database: &MySql, column: &str) -> Job {
    let reader = database.reader("src", json!({"column": [column], "splitPk": "k"}));
    Job::new(reader, text_writer()).channels(8)
}

on_both_servers! {
    fn every_row_is_read_once_whatever_the_key(database) {
        for (kind, keys, is_split) in [
            ("varchar(9)", r"'0a', 'B1', 'b2', 'Zz', 'é1', 'o''k', 'b1 ', 'a\\', '', NULL", true),
            ("varchar(9) CHARSET gbk", "'杭', '啊', '州', 'a', '?', x'AAA1'", true),
            ("varbinary(9)", "x'00', x'FF', 'a', 'A', x'5C27', NULL", true),
            ("bigint", "-9223372036854775808, 9223372036854775807, 0, NULL", true),
            ("bigint unsigned", "0, 18446744073709551614, 18446744073709551615", true),
            ("int", "5, 5, 5", true),
            ("decimal(30,10)", "1.0000000001, 1.0000000002, -1, 12345678901234567890", true),
            ("date NOT NULL", "0, 0, '2031-00-09', '2024-01-01', '2024-02-29', '0007-03-04'", true),
            ("time(6)", "'-12:00:00.5', '700:01:02', '09:00:00', '100:00:00'", true),
            ("enum('z', 'a', 'm')", "'z', 'a', 'm'", false),
            ("year", "0, 1901, 1999, 2024, 2155", false),
            ("float", "0.1, 0.2, 0.3", false),
        ] {
            let rows: Vec<String> =
                keys.split(", ").zip(0..).map(|(key, id)| format!("({id}, {key})")).collect();
            database.sql(&format!(
                "SET sql_mode = ''; DROP TABLE IF EXISTS src; CREATE TABLE src (id int, k {kind});
                 INSERT INTO src VALUES {}",
                rows.join(", ")
            ));
            let sandbox = run(split_by_k(database, "id"));
            assert_eq!(
                sandbox.lines("out"),
                database.sql("SELECT id FROM src ORDER BY 1"),
                "{kind}"
            );
            assert_eq!(sandbox.report()["tasks"]["total"] != 1, is_split, "{kind}");
        }
        database.sql("DROP TABLE src; CREATE TABLE src (k int)");
        assert!(run(split_by_k(database, "k")).lines("out").is_empty());
    }

    fn even_keys_are_not_sampled_and_skewed_ones_are(database) {
        add_numbers(database, 5);
        database.sql("CREATE TABLE src (k bigint PRIMARY KEY) AS SELECT n AS k FROM numbers");
        let proxy = Proxy::start(database, Duration::ZERO);
        let reader = at(database.reader("src", json!({"splitPk": "k"})), &proxy.url);
        let job = Job::new(reader, text_writer()).channels(2);
        assert_eq!(run(job.clone()).report()["records"]["written"], 100_000);
        assert!(!proxy.has_seen("RAND()") && !proxy.has_seen("LOCK"));
        assert!(proxy.has_seen("MAX(k) FROM src") && !proxy.has_seen("MAX(k) FROM src WHERE"));
        assert!((1..=3).contains(&proxy.seen.lock().unwrap().most_at_once));

        database.sql("INSERT INTO src SELECT 9000000000000000000 + n FROM numbers WHERE n <= 100");
        let sandbox = run(job);
        let rows = |file| sandbox.text(format!("out/{file}")).lines().count();
        let sizes: Vec<usize> = sandbox.files("out").into_iter().map(rows).collect();
        assert_eq!(sizes.iter().sum::<usize>(), 100_100);
        assert!(sizes.iter().all(|rows| *rows < 20_000), "{sizes:?}");
    }

    fn a_snapshot_holds_while_amounts_and_keys_move(database) {
        add_numbers(database, 4);
        database.sql("CREATE TABLE src (k bigint PRIMARY KEY, amount int) AS SELECT n AS k, 10 AS amount FROM numbers");
        let proxy = Proxy::start(database, Duration::ZERO);
        let parameters = json!({"column": ["amount"], "splitPk": "k", "consistentSnapshot": true});
        let job =
            Job::new(at(database.reader("src", parameters), &proxy.url), text_writer()).channels(4);
        let moves = "BEGIN; UPDATE src SET amount = amount + 1 WHERE k = 1; UPDATE src SET amount = amount - 1 WHERE k = 9999;
                     UPDATE src SET k = -k WHERE k IN (5000, -5000); COMMIT;";
        let is_done = AtomicBool::new(false);
        let sandboxes = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    database.sql(&moves.repeat(300));
                }
            });
            let runs = scope.spawn(|| [(); 3].map(|()| run(job.clone()))).join();
            is_done.store(true, Ordering::Relaxed);
            runs.unwrap()
        });
        for sandbox in sandboxes {
            let amounts: Vec<i64> =
                sandbox.lines("out").iter().map(|line| line.parse().unwrap()).collect();
            assert_eq!((amounts.len(), amounts.iter().sum()), (10_000, 100_000_i64));
        }
        assert_eq!(proxy.seen.lock().unwrap().most_at_once, 5);
    }
}
