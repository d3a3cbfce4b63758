//! ClickHouse as either end of `copy`: Debian's old server, and a recent engine.

use super::SHOP;
use crate::support::{Postgres, Program, Sandbox, provided, request};

struct ClickHouse {
    address: String,
    database: String,
}

impl ClickHouse {
    fn new(server: &str) -> Self {
        let password = std::env::var("TEST_CLICKHOUSE_PASSWORD").unwrap_or("unchecked".to_owned());
        let address =
            format!("default:{password}@127.0.0.1:{}", provided(&format!("TEST_{server}_PORT")));
        let (first, database) = (
            Self { address, database: "default".to_owned() },
            format!("test_{:x}", fastrand::u64(..)),
        );
        first.sql(&format!("CREATE DATABASE {database}"));
        Self { database, ..first }
    }

    /// Runs statements, and gives their rows with `|` between the values.
    fn sql(&self, statements: &str) -> Vec<String> {
        let url = format!("http://{}/?database={}", self.address, self.database);
        let replies: String = statements.split(';').map(|sql| request("POST", &url, sql)).collect();
        replies.lines().map(|line| line.replace('\t', "|")).collect()
    }

    fn url(&self) -> String {
        format!("clickhouse://{}/{}", self.address, self.database)
    }
}

fn url_of(database: &Postgres) -> String {
    format!("{}/{}", database.server_url(), database.name)
}

fn copy(sandbox: &Sandbox, source: &str, target: &str, more: &str) -> Program {
    sandbox.command(["copy", source, target]).args(more.split_whitespace())
}

fn a_database_comes_and_goes(server: &str) -> ClickHouse {
    let (sandbox, source, middle, back) =
        (Sandbox::new(), Postgres::new(), ClickHouse::new(server), Postgres::new());
    source.sql(SHOP);
    copy(&sandbox, &url_of(&source), &middle.url(), "")
        .run()
        .failure()
        .says("the uniqueness of the primary key in orders")
        .says("the foreign key orders_customer_fkey")
        .says("the counter of id in customers");
    assert_eq!(middle.sql("SHOW TABLES"), [""; 0]);

    copy(&sandbox, &url_of(&source), &middle.url(), "--allow-partial-schema --verify")
        .run()
        .success();
    assert_eq!(middle.sql("SELECT name, sorting_key FROM system.tables WHERE database = currentDatabase() AND engine != 'View' ORDER BY name"), ["customers|id", "orders|id"]);
    copy(&sandbox, &middle.url(), &url_of(&back), "--verify --allow-partial-schema")
        .run()
        .success();
    let rows = "SELECT id, email, name, is_active::int, born FROM customers ORDER BY id; SELECT * FROM orders ORDER BY id";
    assert_eq!(back.sql(rows), source.sql(rows));

    copy(&sandbox, &url_of(&source), &middle.url(), "").run().failure().says("has rows already");
    copy(&sandbox, &url_of(&source), &middle.url(), "--mode overwrite")
        .run()
        .failure()
        .says("cannot be changed in one step");
    copy(&sandbox, &url_of(&source), &middle.url(), "--mode upsert")
        .run()
        .failure()
        .says("only inserts");
    copy(&sandbox, &url_of(&source), &middle.url(), "--mode append").run().success();
    assert_eq!(middle.sql("SELECT count() FROM orders"), ["4"]);
    middle
}

fn a_killed_copy_shows_no_table_and_doubles_no_row(server: &str) {
    for (point, more) in
        [("after-sql-commit:2", ""), ("after-sql-commit:2", "--resume"), ("published-table", "")]
    {
        let (sandbox, target) = (Sandbox::new(), ClickHouse::new(server));
        for file in 0..4 {
            sandbox.write(format!("in/{file}.csv"), format!("id\n{file}\n{}\n", file + 10));
        }
        let run = || copy(&sandbox, "in/", &format!("{}?table=t", target.url()), more);
        run().env("DATAX_ARROW_FAIL_AT", point).run();
        assert_eq!(target.sql("EXISTS TABLE t") == ["1"], point == "published-table");
        run().run().success();
        assert_eq!(
            target.sql("SELECT count(), sum(id) FROM t; SHOW TABLES"),
            ["8|52", "t"],
            "{point} {more}"
        );
    }
}

mod needs_clickhouse {
    use super::*;

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn a_database_comes_from_and_goes_to_needs_postgres() {
        a_database_comes_and_goes("CLICKHOUSE");
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn a_killed_copy_is_finished_by_the_next() {
        a_killed_copy_shows_no_table_and_doubles_no_row("CLICKHOUSE");
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn an_incremental_copy_creates_its_table_and_then_appends() {
        let (sandbox, source, target) =
            (Sandbox::new(), ClickHouse::new("CLICKHOUSE"), ClickHouse::new("CLICKHOUSE"));
        source.sql("CREATE TABLE t (id Int64) ENGINE = MergeTree() ORDER BY id");
        for id in 1..3 {
            source.sql(&format!("INSERT INTO t VALUES ({id})"));
            copy(&sandbox, &source.url(), &target.url(), "--incremental id --mode append")
                .run()
                .success();
        }
        assert_eq!(target.sql("SELECT id FROM t ORDER BY id; SHOW TABLES"), ["1", "2", "t"]);
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn a_new_column_rounds_only_on_request() {
        let (sandbox, target) = (Sandbox::new(), ClickHouse::new("CLICKHOUSE"));
        sandbox.write("t.csv", "at\n2031-01-02 03:04:05.25\n");
        copy(&sandbox, "t.csv", &target.url(), "").run().failure().says("digits of its second");
        assert_eq!(target.sql("SHOW TABLES"), [""; 0]);
        copy(&sandbox, "t.csv", &target.url(), "--round").run().success();
        assert_eq!(target.sql("SELECT * FROM t"), ["2031-01-02 03:04:05"]);
        sandbox.write("t.csv", "at,note\n2031-01-02 03:04:06,new\n");
        copy(&sandbox, "t.csv", &target.url(), "--mode append --write onNewColumn=add")
            .run()
            .success();
        assert_eq!(target.sql("SELECT note FROM t ORDER BY at"), [r"\N", "new"]);
    }
}

mod needs_chdb {
    use super::*;

    const EVENTS: &str = "
        CREATE TABLE events (
            id UInt32, `a b` LowCardinality(String) DEFAULT 'x' COMMENT 'it\\'s', kind Enum8('in' = 1, 'out' = 2),
            at DateTime64(3) DEFAULT now64(), big UInt64, tags Array(String), note Nullable(String),
            twice Int64 MATERIALIZED id * 2, same UInt32 ALIAS id,
            CONSTRAINT lucky CHECK id != 13, INDEX by_big big TYPE minmax GRANULARITY 1)
        ENGINE = ReplacingMergeTree PARTITION BY kind ORDER BY (id, `a b`) TTL toDateTime(at) + INTERVAL 50 YEAR COMMENT 'All';
        INSERT INTO events VALUES (1, '词', 'out', toDateTime64(1925089445.125, 3), 18446744073709551615, ['a'], NULL);
        CREATE TABLE nothing (id Int8) ENGINE = Log;
        CREATE TABLE all_events AS events ENGINE = Merge(currentDatabase(), '^events$');
        CREATE VIEW late AS SELECT id, kind FROM events WHERE id > 0;
        CREATE VIEW merged AS SELECT id FROM events FINAL;
        CREATE MATERIALIZED VIEW counts ENGINE = SummingMergeTree ORDER BY id AS SELECT id, count() AS n FROM events GROUP BY id";

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn a_database_comes_from_and_goes_to_needs_postgres() {
        let copied = a_database_comes_and_goes("CHDB");
        let sql = "INSERT INTO customers (id) VALUES (9); SELECT name, is_active FROM customers WHERE id = 9;
                   SELECT DISTINCT * FROM dear; SELECT name FROM system.tables WHERE database = currentDatabase() AND create_table_query LIKE '%CONSTRAINT positive%'";
        assert_eq!(copied.sql(sql), [r"it\'s|true", "1|9.5", "orders"]);
    }

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn a_killed_copy_is_finished_by_the_next() {
        a_killed_copy_shows_no_table_and_doubles_no_row("CHDB");
    }

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn its_own_features_are_carried_or_listed_for_needs_postgres() {
        let (sandbox, source, target) = (Sandbox::new(), ClickHouse::new("CHDB"), Postgres::new());
        source.sql(EVENTS);
        let mut run = copy(&sandbox, &source.url(), &url_of(&target), "").run().failure();
        for lost in [
            "the engine ReplacingMergeTree in events",
            "the TTL in events",
            "the partitioning in events",
            "the alias column same in events",
            "the index by_big in events",
            "the Merge table all_events",
            "the materialized view counts",
            "the view merged",
        ] {
            run = run.says(lost);
        }
        run.never_says("the view late").never_says(".inner");
        let flags = "--allow-partial-schema --verify";
        copy(&sandbox, &source.url(), &url_of(&target), flags).run().success();
        assert_eq!(
            target.sql("SELECT * FROM events; SELECT * FROM late; SELECT obj_description('events'::regclass), col_description('events'::regclass, 2)"),
            [r#"1|词|out|2031-01-02 11:04:05.125+08|18446744073709551615|{a}|NULL|2"#, "1|out", "All|it's"]
        );
        let insert = |id| {
            format!(
                "INSERT INTO events (id, kind, big, tags) VALUES ({id}, 'in', 0, '{{}}') RETURNING \"a b\", twice"
            )
        };
        assert_eq!(target.sql(&insert(1)), ["x|2"]);
        target.psql().args(["-c", &insert(13)]).run().failure().says("lucky");
    }

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn a_table_keeps_its_types_and_its_order_within_the_family() {
        let (sandbox, source, target) =
            (Sandbox::new(), ClickHouse::new("CHDB"), ClickHouse::new("CHDB"));
        source.sql(EVENTS);
        copy(&sandbox, &source.url(), &target.url(), "--allow-partial-schema --verify")
            .run()
            .success();
        let sql = "SELECT id, `a b`, kind, at, big, tags, note, twice FROM events; SELECT * FROM late; SELECT count() FROM nothing;
                   SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 'events' AND name != 'same';
                   SELECT sorting_key, comment FROM system.tables WHERE database = currentDatabase() AND name = 'events'";
        assert_eq!(target.sql(sql), source.sql(sql));
    }
}
