//! Change capture, from real servers into each kind of target.

mod binlog;
mod definitions;
mod lakes;
mod mirrors;
mod transfers;
mod types;
mod wal;

use serde_json::Value;

use super::{Db, copy_command};
use crate::support::{Program, Run, Sandbox};

/// A `copy --changes` that releases its source at the end, since a server has few slots.
struct Capture {
    sandbox: Sandbox,
    source: String,
    target: String,
    flags: Vec<String>,
}

impl Capture {
    fn new(source: &Db, target: &Db) -> Self {
        Self::between(&source.url(), &target.url(), &[])
    }

    fn between(source: &str, target: &str, flags: &[&str]) -> Self {
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        Self { sandbox: Sandbox::new(), source: source.into(), target: target.into(), flags }
    }

    fn command(&self, more: &str) -> Program {
        let command = copy_command(&self.sandbox, &self.source, &self.target, more);
        command.args(["--changes"]).args(&self.flags)
    }

    #[track_caller]
    fn run(&self, more: &str) -> Run {
        self.command(more).run()
    }

    /// Catches up from the log alone, and gives the report's `changes`.
    #[track_caller]
    fn catch_up(&self) -> Value {
        self.run("").success().never_says("loaded again");
        self.sandbox.report()["changes"].take()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        // Its outcome must not hide that of the test.
        let _ = self.command("--release").into_command().output();
    }
}

#[track_caller]
fn assert_same(source: &Db, target: &Db, query: &str) {
    assert_eq!(target.sql(query), source.sql(query), "{query}");
}

/// Makes a test of a function for each source, with a target of another family.
macro_rules! from_each_source {
    ($function:ident) => {
        $crate::migration::with_databases!($function:
            needs_postgres_to_needs_mariadb(postgres, mariadb),
            needs_mariadb_to_needs_postgres(mariadb, postgres),
            needs_mysql_to_sqlite(mysql, sqlite),
        );
    };
}
use from_each_source;

macro_rules! into_each_mirror {
    ($function:ident) => {
        $crate::migration::with_databases!($function:
            needs_postgres_to_postgres(postgres, postgres),
            needs_postgres_to_needs_mysql(postgres, mysql),
            needs_postgres_to_sqlite(postgres, sqlite),
            needs_mariadb_to_mariadb(mariadb, mariadb),
            needs_mariadb_to_sqlite(mariadb, sqlite),
            needs_mysql_to_needs_postgres(mysql, postgres),
        );
    };
}
use into_each_mirror;
