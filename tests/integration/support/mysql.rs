//! A fresh database on one of the two MySQL servers, reached through the `mariadb` client.
//!
//! Both run in New York's zone, offer TLS, take packets of 32 MiB, and hang up on a client that
//! stalls for 2 s. MariaDB allows `LOAD DATA LOCAL`, and MySQL does not.

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{merged, plugin, provided};

/// A database of a test's own, dropped afterwards with the user that [`MySql::add_user`] made.
pub struct MySql {
    variable: &'static str,
    pub port: u16,
    pub name: String,
    pub user: String,
    pub password: String,
}

impl MySql {
    /// For tests marked `needs_mariadb`.
    pub fn mariadb() -> Self {
        Self::create("TEST_MARIADB")
    }

    /// For tests marked `needs_mysql`.
    #[expect(clippy::self_named_constructors, reason = "it names one of two servers")]
    pub fn mysql() -> Self {
        Self::create("TEST_MYSQL")
    }

    /// For tests marked `needs_group`.
    pub fn in_group() -> Self {
        Self::create("TEST_GROUP")
    }

    fn create(variable: &'static str) -> Self {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        let server = provided(variable);
        let [_, user, password, _, port] = server.split([':', '@']).collect::<Vec<_>>()[..] else {
            panic!("{variable} should be mysql://user:password@127.0.0.1:port");
        };
        let name = format!("t{}x{}", std::process::id(), CREATED.fetch_add(1, Ordering::Relaxed));
        let (user, password) = (user.trim_start_matches('/').to_owned(), password.to_owned());
        let database = Self { variable, port: port.parse().unwrap(), name, user, password };
        let created = database.feed(&format!("CREATE DATABASE {}", database.name));
        assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        database
    }

    /// The JDBC URL, without a login.
    pub fn url(&self) -> String {
        format!("jdbc:mysql://127.0.0.1:{}/{}", self.port, self.name)
    }

    /// The native URL of the server, with the login and without a database.
    pub fn server_url(&self) -> String {
        provided(self.variable)
    }

    /// The path of `ca.pem`, which signed the server's certificate, or of `stranger.pem`.
    pub fn certificate(&self, name: &str) -> String {
        format!("{}/{name}", provided(&format!("{}_FOLDER", self.variable)))
    }

    /// Makes a user with the database's name, and with `privileges` on it.
    pub fn add_user(&self, password: &str, privileges: &str) {
        let name = &self.name;
        self.sql(&format!(
            "CREATE USER {name} IDENTIFIED BY '{password}'; GRANT {privileges} ON {name}.* TO {name}"
        ));
    }

    /// The client, logged in, which runs what it reads from its input.
    pub fn client(&self) -> Command {
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "-BNn", "-h127.0.0.1", "--default-character-set=utf8mb4"]);
        client.args([format!("-P{}", self.port), format!("-u{}", self.user)]);
        client.env("MYSQL_PWD", &self.password);
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        client
    }

    fn feed(&self, statements: &str) -> Output {
        let mut client = self.client().spawn().expect("the mariadb client should start");
        let mut input = client.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(statements.as_bytes()));
            client.wait_with_output().unwrap()
        })
    }

    /// Runs statements, and gives their rows as text, such as `1|2.50|NULL`. The client escapes
    /// backslashes, tabs, line feeds and NUL.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let output = self.feed(&format!("USE {};\n{statements}", self.name));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let rows = String::from_utf8(output.stdout).expect("binary values need HEX()");
        rows.split_terminator('\n').map(|row| row.replace('\t', "|")).collect()
    }

    /// A `mysqlreader` of all columns of `table`, with `more` parameters.
    pub fn reader(&self, table: &str, more: Value) -> Value {
        let connection = json!([{"jdbcUrl": [self.url()], "table": [table]}]);
        plugin("mysqlreader", self.parameters(connection, more))
    }

    /// A `mysqlwriter` of all columns of `table`, with `more` parameters.
    pub fn writer(&self, table: &str, more: Value) -> Value {
        let connection = json!([{"jdbcUrl": self.url(), "table": [table]}]);
        plugin("mysqlwriter", self.parameters(connection, more))
    }

    fn parameters(&self, connection: Value, more: Value) -> Value {
        merged(
            json!({"username": self.user, "password": self.password, "connection": connection}),
            more,
        )
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.feed(&format!("DROP USER IF EXISTS {0}; DROP DATABASE {0}", self.name));
    }
}

/// Makes two tests, one for each server, of every function in it. Each takes a `&MySql`.
macro_rules! on_both_servers {
    ($(fn $name:ident($database:ident) $body:block)+) => {$(
        fn $name($database: &$crate::support::MySql) $body

        mod $name {
            #[test]
            #[ignore = "needs MariaDB; run tests/run"]
            fn needs_mariadb() {
                super::$name(&$crate::support::MySql::mariadb());
            }

            #[test]
            #[ignore = "needs MySQL; run tests/run"]
            fn needs_mysql() {
                super::$name(&$crate::support::MySql::mysql());
            }
        }
    )+};
}
pub(crate) use on_both_servers;
