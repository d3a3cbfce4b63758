//! Oracle and SQL Server, which run only against a server that the user names. No other client is at
//! hand for those, so our own reader looks at what was written.

use serde_json::{Value, json};

use super::{Row, Subject, fresh_name, keeps_the_contract, read, sql_plugin};
use crate::support::{Job, Sandbox, plugin, provided};

struct Table {
    product: &'static str,
    url: String,
    name: String,
}

impl Table {
    fn new(product: &'static str, columns: &str) -> Self {
        let table = Self {
            product,
            url: provided(&format!("TEST_{}_URL", product.to_uppercase())),
            name: fresh_name(),
        };
        // A reader's `session` runs before it looks for its table.
        let create = json!({"session": [format!("CREATE TABLE {} ({columns})", table.name)]});
        let sandbox = Sandbox::new();
        let reader = sql_plugin(&format!("{product}reader"), &table.url, &table.name, create);
        sandbox.write_job(&Job::new(reader, plugin("streamwriter", json!({}))));
        sandbox.run(["check", "job.json"]).success();
        table
    }

    fn plugin(&self, role: &str, port: u16, more: Value) -> Value {
        let url =
            self.url.replace(&format!("127.0.0.1:{}", self.port()), &format!("127.0.0.1:{port}"));
        sql_plugin(&format!("{}{role}", self.product), &url, &self.name, more)
    }
}

impl Subject for Table {
    fn port(&self) -> u16 {
        let (_, rest) = self
            .url
            .split_once("127.0.0.1:")
            .expect("the server is reached at 127.0.0.1 and a port");
        rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
    }

    fn writer(&self, port: u16) -> Value {
        self.plugin("writer", port, json!({}))
    }

    fn reader(&self, port: u16) -> Value {
        self.plugin("reader", port, json!({"splitPk": "id"}))
    }

    fn rows(&self) -> Vec<Row> {
        read(self.plugin("reader", self.port(), json!({})), &Sandbox::new())
    }
}

/// Has `copy` create a table, overwrite it and read it back.
fn copy_makes_a_table(product: &str) {
    let (sandbox, url) =
        (Sandbox::new(), provided(&format!("TEST_{}_URL", product.to_uppercase())));
    let table = format!("{url}?table={}", fresh_name());
    for (rows, mode) in [("id,note\n1,a\n", "append"), ("id,note\n2,b\n", "overwrite")] {
        sandbox.write("in.csv", rows);
        sandbox.run(["copy", "in.csv", &table, "--verify", "--mode", mode]).success();
    }
    sandbox.run(["copy", &table, "out.csv"]).success();
    assert_eq!(sandbox.text("out.csv"), "id,note\n2,b\n");
}

mod needs_oracle {
    use super::{Table, keeps_the_contract};

    #[test]
    #[ignore = "needs TEST_ORACLE_URL"]
    fn copy_makes_a_table() {
        super::copy_makes_a_table("oracle");
    }

    keeps_the_contract!(
        "needs TEST_ORACLE_URL",
        Table::new("oracle", "id NUMBER(19), note VARCHAR2(200)")
    );
}

mod needs_sqlserver {
    use super::{Table, keeps_the_contract};

    #[test]
    #[ignore = "needs TEST_SQLSERVER_URL"]
    fn copy_makes_a_table() {
        super::copy_makes_a_table("sqlserver");
    }

    keeps_the_contract!(
        "needs TEST_SQLSERVER_URL",
        Table::new("sqlserver", "id bigint, note nvarchar(200)")
    );
}

#[test]
fn without_a_server_the_job_names_the_address_and_no_password() {
    let (sandbox, port) = (Sandbox::new(), crate::support::free_port());
    for (name, url) in [
        ("oraclereader", format!("jdbc:oracle:thin:scott/tiger-77@127.0.0.1:{port}:ORCL")),
        (
            "sqlserverreader",
            format!("jdbc:sqlserver://127.0.0.1:{port};user=sa;password={{tiger-77;}}"),
        ),
    ] {
        sandbox.write_job(&Job::new(
            sql_plugin(name, &url, "t", json!({})),
            plugin("streamwriter", json!({})),
        ));
        sandbox
            .run(["check", "job.json"])
            .failure()
            .says("cannot connect to 127.0.0.1")
            .says("that the server runs")
            .never_says("tiger");
    }
}
