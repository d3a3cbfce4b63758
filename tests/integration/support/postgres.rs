//! A fresh PostgreSQL database for each test, read and written through `psql`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Program, Sandbox, merged, plugin, provided};

const HOST: &str = "127.0.0.1";

/// An empty database on the server of `tests/run`, which takes it away with all the rest.
pub struct Postgres {
    /// The database's name, which no other database or role has.
    pub name: String,
    pub port: String,
    /// A superuser, unless [`Self::role`] made this.
    pub user: String,
    pub password: String,
}

impl Postgres {
    #[track_caller]
    pub fn new() -> Self {
        let server = Self {
            name: "postgres".to_owned(),
            port: provided("TEST_POSTGRES_PORT"),
            user: "tester".to_owned(),
            password: provided("TEST_POSTGRES_PASSWORD"),
        };
        let name = format!("test_{:x}", fastrand::u64(..));
        server.sql(&format!("CREATE DATABASE {name} TEMPLATE template0"));
        Self { name, ..server }
    }

    /// The same database, for a new role without privileges. `options` are those of `CREATE ROLE`.
    #[track_caller]
    pub fn role(&self, password: &str, options: &str) -> Self {
        let user = format!("role_{:x}", fastrand::u64(..));
        self.sql(&format!("CREATE ROLE {user} LOGIN PASSWORD $p${password}$p$ {options}"));
        Self { name: self.name.clone(), port: self.port.clone(), user, password: password.into() }
    }

    /// The same database and user, on another `port`.
    pub fn at(&self, port: impl ToString) -> Self {
        let Self { name, user, password, .. } = self;
        Self {
            name: name.clone(),
            port: port.to_string(),
            user: user.clone(),
            password: password.clone(),
        }
    }

    /// The database with the login, as `copy` takes it.
    pub fn copy_url(&self) -> String {
        format!("{}/{}", self.server_url(), self.name)
    }

    /// The JDBC URL, without the login.
    pub fn url(&self) -> String {
        format!("jdbc:postgresql://{HOST}:{}/{}", self.port, self.name)
    }

    /// The server with the login, as `CONFORMANCE_POSTGRES` and `copy` take it.
    pub fn server_url(&self) -> String {
        format!("postgresql://{}:{}@{HOST}:{}", self.user, self.password, self.port)
    }

    /// The folder that holds `psql`.
    pub fn programs() -> PathBuf {
        provided("TEST_POSTGRES_PROGRAMS").into()
    }

    /// `psql`, logged in and waiting for its `-c` or `-f`.
    pub fn psql(&self) -> Program {
        Program::new(Self::programs().join("psql"), Path::new("/"))
            .args(["-XqAtw", "-Pnull=NULL", "-vON_ERROR_STOP=1", "-h", HOST, "-p", &self.port])
            .args(["-U", &self.user, "-d", &self.name])
            .env("PGPASSWORD", &self.password)
            .env("PGTZ", "Asia/Shanghai")
            .env("PGCLIENTENCODING", "UTF8")
    }

    /// Runs statements, and gives their rows as text, such as `1|2.50|NULL`.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let folder = Sandbox::new();
        let script = folder.path("script.sql");
        fs::write(&script, statements).unwrap();
        let run = self.psql().args(["-f".as_ref(), script.as_os_str()]).run().success();
        run.stdout.split_terminator('\n').map(str::to_owned).collect()
    }

    /// A `postgresqlreader` of all columns of `table`, with `more` parameters.
    pub fn reader(&self, table: &str, more: Value) -> Value {
        let connection = json!({"jdbcUrl": [self.url()], "table": [table]});
        self.plugin("postgresqlreader", connection, more)
    }

    /// A `postgresqlwriter` of all columns of `table`, with `more` parameters.
    pub fn writer(&self, table: &str, more: Value) -> Value {
        self.plugin("postgresqlwriter", json!({"jdbcUrl": self.url(), "table": [table]}), more)
    }

    fn plugin(&self, name: &str, connection: Value, more: Value) -> Value {
        let parameter = json!({
            "username": self.user,
            "password": self.password,
            "column": ["*"],
            "connection": [connection],
        });
        plugin(name, merged(parameter, more))
    }
}
