//! ClickHouse: Debian's server, and a recent engine for the types that it lacks.

use serde_json::{Value, json};

use super::{
    Row, Subject, dirty_columns, fresh_name, keeps_the_contract, row_of, sql_plugin, text_source,
};
use crate::support::{Job, Sandbox, merged, plugin, provided, request};

struct ClickHouse {
    port: u16,
    database: String,
}

impl ClickHouse {
    /// A new database with the table `t`.
    fn new(server: &str, columns: &str) -> Self {
        let port = provided(&format!("TEST_{server}_PORT")).parse().unwrap();
        let (first, database) = (Self { port, database: "default".to_owned() }, fresh_name());
        first.sql(&format!("CREATE DATABASE {database}"));
        first.sql(&format!(
            "CREATE TABLE {database}.t ({columns}) ENGINE = MergeTree() ORDER BY id"
        ));
        Self { port, database }
    }

    fn plain(server: &str) -> Self {
        Self::new(server, "id Int64, note Nullable(String)")
    }

    /// The rows as the server spells them, with `|` between the values.
    fn sql(&self, sql: &str) -> Vec<String> {
        let url = format!(
            "http://default:{}@127.0.0.1:{}/?database={}",
            self.password(),
            self.port,
            self.database
        );
        request("POST", &url, sql).lines().map(|line| line.replace('\t', "|")).collect()
    }

    fn plugin(&self, role: &str, port: u16, more: Value) -> Value {
        let url = format!("jdbc:clickhouse://127.0.0.1:{port}/{}", self.database);
        sql_plugin(
            &format!("clickhouse{role}"),
            &url,
            "t",
            merged(json!({"password": self.password()}), more),
        )
    }

    /// Reads `t` into a table like it, with a check of the sums, and has the server compare the two.
    fn assert_copies_itself(&self, sandbox: &Sandbox) {
        self.sql("CREATE TABLE u AS t");
        let job = Job::new(self.plugin("reader", self.port, json!({})), self.writer(self.port));
        let job = job
            .set("job.content.0.writer.parameter.connection.0.table", "u")
            .setting("errorLimit.record", 0);
        sandbox.job_command(&job).args(["--verify"]).run().success();
        assert_eq!(
            self.sql("SELECT * FROM u ORDER BY id"),
            self.sql("SELECT * FROM t ORDER BY id")
        );
    }
}

impl Subject for ClickHouse {
    fn port(&self) -> u16 {
        self.port
    }

    fn writer(&self, port: u16) -> Value {
        self.plugin("writer", port, json!({}))
    }

    fn reader(&self, port: u16) -> Value {
        self.plugin("reader", port, json!({"splitPk": "id"}))
    }

    fn rows(&self) -> Vec<Row> {
        self.sql("SELECT * FROM t FORMAT JSONEachRow")
            .iter()
            .map(|line| row_of(&serde_json::from_str(line).unwrap()))
            .collect()
    }

    fn password(&self) -> String {
        std::env::var("TEST_CLICKHOUSE_PASSWORD").unwrap_or("unchecked".to_owned())
    }
}

mod needs_clickhouse {
    use super::*;

    keeps_the_contract!("needs ClickHouse; run tests/run", ClickHouse::plain("CLICKHOUSE"));

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn a_star_reads_materialized_columns() {
        let columns = "id UInt8, twice UInt16 MATERIALIZED id * 2, same UInt8 ALIAS id";
        let (sandbox, server) = (Sandbox::new(), ClickHouse::new("CLICKHOUSE", columns));
        server.sql("INSERT INTO t VALUES (4)");
        assert_eq!(sandbox.rows_of(server.plugin("reader", server.port, json!({}))), ["4|8"]);
        server.assert_copies_itself(&sandbox);
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn values_fit_their_types_or_are_dirty() {
        let columns = "id UInt8, money Decimal(9, 2), wide Decimal(38, 10), day Date, at DateTime, kind Enum8('a' = 1, 'b\\'' = -2), \
                       code FixedString(3), key Nullable(UUID), list Array(Nullable(Int16)), twice UInt16 MATERIALIZED id * 2";
        let (sandbox, server) =
            (Sandbox::allowing_dirty_rows(), ClickHouse::new("CLICKHOUSE", columns));
        let good = [
            "1",
            "-1.5",
            "1e27",
            "2031-01-02",
            "2031-01-02 03:04:05",
            "b'",
            "ab",
            "61f0c404-5cb3-11e7-907b-a6006ad3dba0",
            "[1, null]",
        ];
        let bad = [
            "256",
            "1e7",
            "NULL",
            "1969-12-31",
            "2200-01-01 00:00:00",
            "c",
            "abcd",
            "61f0",
            "[1.5]",
        ];
        let spoilt = |at: usize| {
            (0..9)
                .map(|own| if own == at { bad[own] } else { good[own] })
                .collect::<Vec<_>>()
                .join("|")
                + "\n"
        };
        sandbox
            .run_job(&Job::new(
                text_source(&sandbox, &(0..10).map(spoilt).collect::<String>()),
                server.writer(server.port),
            ))
            .success();
        assert_eq!(
            dirty_columns(&sandbox),
            ["id", "money", "wide", "day", "at", "kind", "code", "key", "list"]
        );
        let wide = format!("1{}.0000000000", "0".repeat(27));
        assert_eq!(
            server.sql("SELECT * FROM t"),
            [format!(
                r"1|-1.50|{wide}|2031-01-02|2031-01-02 03:04:05|b\'|ab\0|{}|[1,NULL]",
                good[7]
            )]
        );
        assert_eq!(
            sandbox.rows_of(server.reader(server.port)),
            [format!("1|-1.50|{wide}|2031-01-02|2031-01-02 03:04:05|b'|ab|{}|[1,null]|2", good[7])]
        );
        server.assert_copies_itself(&sandbox);
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn text_keys_split_settings_hold_and_a_late_error_fails_the_job() {
        let (sandbox, server) = (
            Sandbox::allowing_dirty_rows(),
            ClickHouse::new("CLICKHOUSE", "id Int64, note String"),
        );
        server.sql(r"INSERT INTO t SELECT number, concat('\'\\', toString(number % 1000), if(number = 7, '\xff', '')) FROM numbers(300000)");
        let counting = |more| {
            Job::new(
                server.plugin("reader", server.port, more),
                plugin("streamwriter", json!({"print": false})),
            )
            .channels(2)
        };
        sandbox.run_job(&counting(json!({"splitPk": "note"}))).success().says("not UTF-8");
        assert_eq!(
            (&sandbox.report()["records"]["written"], &sandbox.report()["tasks"]["total"]),
            (&json!(299_999), &json!(11))
        );
        sandbox
            .run_job(&counting(
                json!({"session": ["SET max_threads = 1, max_result_rows = 250000"]}),
            ))
            .failure()
            .says("Limit for result");
        let urls = [
            "jdbc:clickhouse://127.0.0.1:bad/".to_owned(),
            format!("jdbc:ch:http://127.0.0.1:{}/{}", server.port, server.database),
        ];
        sandbox
            .run_job(&counting(json!({"connection": [{"jdbcUrl": urls, "querySql": "SELECT 1"}]})))
            .success()
            .says("a URL is passed over");
        sandbox
            .run_job(&counting(json!({"password": "wrong"})))
            .failure()
            .says("check `username` and `password`");
    }

    #[test]
    #[ignore = "needs ClickHouse; run tests/run"]
    fn an_incremental_read_takes_each_row_once() {
        let (sandbox, server) =
            (Sandbox::new(), ClickHouse::new("CLICKHOUSE", "id Int64, at DateTime"));
        let reader = server.plugin(
            "reader",
            server.port,
            json!({"incremental": {"column": "at"}, "column": ["id"]}),
        );
        let job = Job::new(
            reader,
            plugin("txtfilewriter", json!({"path": "out", "writeMode": "append"})),
        );
        for id in ["1", "", "2"] {
            if !id.is_empty() {
                server.sql(&format!("INSERT INTO t VALUES ({id}, '2031-01-02 03:04:0{id}')"));
            }
            sandbox.run_job(&job).success();
        }
        assert_eq!(sandbox.lines("out"), ["1", "2"]);
    }
}

mod needs_chdb {
    use super::*;

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn newer_types_come_back_as_they_were() {
        let columns = "id Int64, flag Bool, day Date32, fine DateTime64(9, 'America/New_York'), at Nullable(DateTime64(3)), money Decimal(70, 20), \
                       big UInt256, small Int128, word LowCardinality(Nullable(String)), v4 IPv4, v6 IPv6, tags Map(LowCardinality(String), Array(UUID)), \
                       pair Tuple(a Int8, `b c` Nullable(Date)), bare Tuple(String, Float64), most SimpleAggregateFunction(max, Int32), doc JSON";
        let (sandbox, server) = (Sandbox::new(), ClickHouse::new("CHDB", columns));
        server.sql(&format!(
            r#"INSERT INTO t VALUES (1, true, '1900-01-01', toDateTime64(1951885800, 9) + INTERVAL 7 NANOSECOND, '1969-12-31 23:59:59.999', '-{}.5',
               '115792089237316195423570985008687907853269984665640564039457584007913129639935', '-170141183460469231731687303715884105728',
               '词', '10.0.0.1', '2001:db8::1', {{'k': ['61f0c404-5cb3-11e7-907b-a6006ad3dba0'], '': []}}, (-1, NULL), ('"', 0.1), 7, '{{"a": {{"b": [1, 2]}}}}')"#,
            "9".repeat(50)
        ));
        server.sql("INSERT INTO t (id) VALUES (2)");
        server.assert_copies_itself(&sandbox);
    }

    #[test]
    #[ignore = "needs chDB; run tests/run"]
    fn a_constraint_costs_only_the_rows_that_break_it() {
        let (sandbox, server) = (
            Sandbox::allowing_dirty_rows(),
            ClickHouse::new("CHDB", "id Int64, CONSTRAINT lucky CHECK id != 13"),
        );
        let ids: String = (0..100).map(|id| format!("{id}\n")).collect();
        sandbox
            .run_job(&Job::new(text_source(&sandbox, &ids), server.writer(server.port)))
            .success()
            .says("lucky");
        assert_eq!(server.sql("SELECT count(), sum(id) FROM t"), ["99|4937"]);
    }
}

#[test]
#[ignore = "needs chDB; run tests/run"]
fn a_block_that_is_like_an_earlier_one_is_kept_needs_chdb() {
    let (sandbox, server) = (Sandbox::new(), ClickHouse::plain("CHDB"));
    server.sql("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 100");
    for _ in 0..2 {
        let job = Job::new(text_source(&sandbox, "1|a\n"), server.writer(server.port));
        sandbox.run_job(&job).success();
    }
    assert_eq!(server.sql("SELECT * FROM t"), ["1|a", "1|a"]);
}
