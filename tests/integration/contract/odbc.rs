//! The `rdbms` plugins, through unixODBC and PostgreSQL's driver.

use serde_json::{Value, json};

use super::{Row, Subject, dirty_columns, keeps_the_contract, row_of, sql_plugin, text_source};
use crate::support::{Job, Postgres, Sandbox, merged, provided};

struct Odbc(Postgres);

impl Odbc {
    fn new(columns: &str) -> Self {
        let database = Postgres::new();
        database.sql(&format!("CREATE TABLE t ({columns})"));
        Self(database)
    }

    fn plugin(&self, role: &str, port: u16, more: Value) -> Value {
        let Postgres { name, user, password, .. } = &self.0;
        let url = format!(
            "jdbc:odbc:Driver={{{}}};Server=127.0.0.1;Port={port};Database={name};SSLmode=disable",
            provided("TEST_ODBC_DRIVER")
        );
        sql_plugin(
            &format!("rdbms{role}"),
            &url,
            "t",
            merged(json!({"username": user, "password": password}), more),
        )
    }
}

impl Subject for Odbc {
    fn port(&self) -> u16 {
        self.0.port.parse().unwrap()
    }

    fn writer(&self, port: u16) -> Value {
        self.plugin("writer", port, json!({}))
    }

    /// With a cursor, the driver crashes if its link is cut in the middle of a result.
    fn reader(&self, port: u16) -> Value {
        let mut reader = self.plugin("reader", port, json!({"splitPk": "id"}));
        let url = &mut reader["parameter"]["connection"][0]["jdbcUrl"];
        *url = json!(format!(
            "{};UseDeclareFetch={}",
            url.as_str().unwrap(),
            u8::from(port == self.port())
        ));
        reader
    }

    fn rows(&self) -> Vec<Row> {
        self.0
            .sql("SELECT to_json(t) FROM t")
            .iter()
            .map(|line| row_of(&serde_json::from_str(line).unwrap()))
            .collect()
    }

    fn password(&self) -> String {
        self.0.password.clone()
    }
}

mod needs_odbc_needs_postgres {
    use super::*;

    keeps_the_contract!(
        "needs ODBC and PostgreSQL; run tests/run",
        Odbc::new("id bigint, note varchar(200)")
    );

    #[test]
    #[ignore = "needs ODBC and PostgreSQL; run tests/run"]
    fn a_timestamp_keeps_its_zone() {
        let (sandbox, table) = (Sandbox::new(), Odbc::new("at timestamptz, plain timestamp"));
        table.0.sql(&format!(
            "ALTER DATABASE {} SET timezone = 'America/New_York'; CREATE TABLE u (LIKE t);
             INSERT INTO t VALUES (NULL, NULL), ('2024-11-03 05:30:00.5Z', '2024-01-01'), ('2024-11-03 06:30:00.5Z', NULL)",
            table.0.name
        ));
        let reader = table.plugin("reader", table.port(), json!({}));
        sandbox.run_job(&Job::new(reader, table.0.writer("u", json!({})))).success();
        assert_eq!(table.0.sql("TABLE u ORDER BY 1"), table.0.sql("TABLE t ORDER BY 1"));
    }

    /// A `text` column makes the reader go value by value.
    #[test]
    #[ignore = "needs ODBC and PostgreSQL; run tests/run"]
    fn types_arrive_exactly_in_blocks_and_value_by_value() {
        for (kind, note) in [("varchar(9)", "中文".to_owned()), ("text", "长".repeat(50_000))] {
            let columns = format!(
                "id int PRIMARY KEY CHECK (id <> 3), money numeric(38, 4), real float8, flag bool, day date, at timestamp, note {kind}"
            );
            let (sandbox, table) = (Sandbox::allowing_dirty_rows(), Odbc::new(&columns));
            let row = |id| {
                format!(
                    "{id}|-{}.0001|0.30000000000000004|true|0001-01-02|2031-01-02 03:04:05.678901|{note}",
                    "9".repeat(34)
                )
            };
            let lines = [
                row(1),
                row(1),
                "2|NULL|NULL|NULL|NULL|NULL|NULL".to_owned(),
                row(3),
                row(4).replace("0001-01", "0001-13"),
            ];
            let job =
                Job::new(text_source(&sandbox, &lines.join("\n")), table.writer(table.port()));
            sandbox.job_command(&job).args(["--verify"]).run().success();
            assert_eq!(dirty_columns(&sandbox), ["", "", "day"]);
            assert!(
                table.0.sql("TABLE t ORDER BY id")
                    == [row(1).replace("true", "t"), lines[2].clone()]
            );
            assert!(sandbox.rows_of(table.reader(table.port())) == [row(1), lines[2].clone()]);
        }
    }

    #[test]
    #[ignore = "needs ODBC and PostgreSQL; run tests/run"]
    fn what_the_driver_or_the_server_would_lose_is_dirty() {
        let (sandbox, table) =
            (Sandbox::allowing_dirty_rows(), Odbc::new("id numeric, note varchar(3), bytes bytea"));
        table.0.sql(
            "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN NEW.id <> 3 THEN NEW END; END';
             CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip()",
        );
        let rows = "0.1234567|a|x\n2|long|x\n3|a|x\n4|a\0b|x\n5|a|x\0y\n";
        sandbox
            .run_job(&Job::new(text_source(&sandbox, rows), table.writer(table.port())))
            .success();
        assert_eq!(table.0.sql("TABLE t ORDER BY id"), [r"0.1234567|a|\x78", r"5|a|\x780079"]);
        assert_eq!(sandbox.rejects().len(), 3);
        assert_eq!(
            sandbox.rows_of(table.plugin("reader", table.port(), json!({}))),
            ["5.000000|a|x\0y"]
        );
        assert_eq!(dirty_columns(&sandbox), ["id"]);
    }
}
