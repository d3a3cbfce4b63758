//! What the core knows of a family of databases: how to reach its servers, and where its SQL differs.
//!
//! Table names, column lists and filters are SQL from the job, and are passed on as written. A name
//! that a dialect takes from the catalogue is quoted, and a value is never pasted in unescaped.

use std::time::Duration;

use datax_arrow_engine::{Error, Result, Table};

use crate::changes::LogDialect;
use crate::connection::{Server, ServerOptions};
use crate::schema::{Catalog, Ddl, TaskTables, parse_name};
use crate::url::Url;

/// A family of databases that speak one protocol.
pub struct Dialect {
    /// The URL schemes that it takes, the usual one first. Empty for any.
    pub schemes: &'static [&'static str],
    pub parse_url: fn(&str) -> Result<Url>,
    /// The environment variable that its own client takes a password from.
    pub password_variable: Option<&'static str>,
    /// Fills in what a URL leaves open, as its own client would from the environment and from the
    /// user's files, and refuses what we cannot honour.
    pub complete_url: fn(&mut Url) -> Result<()>,
    pub snapshots: Snapshots,
    /// Whether an integer column rounds `1.5`, as the server would. If not, the row is dirty.
    pub rounds_to_integers: bool,
    /// Whether its dates and timestamps can be infinite: see [`datax_arrow_engine::Wants::infinities`].
    pub has_infinities: bool,
    /// What a name is quoted with.
    pub quote: char,
    /// Reads a name as a job writes it, and spells it as the catalogue does.
    pub parse_name: fn(&str) -> Option<Table>,
    /// Where it compares instants by their wall clocks, which show one hour a year twice: the
    /// functions from an instant to seconds since 1970, and back.
    pub epoch_seconds: Option<(&'static str, &'static str)>,
    /// Without these, tables are read and written, but neither listed nor made.
    pub schemas: Option<(&'static dyn Catalog, &'static dyn Ddl)>,
    /// Without it, a commit that was cut short cannot be settled.
    pub markers: Option<MarkerSql>,
    /// Whether the server helps to keep track of every run: it has locks, keeps markers and
    /// positions in tables of ours, and names the key by which incremental reads know a row.
    pub tracks_runs: bool,
    /// Without it, its changes cannot be captured.
    pub log: Option<&'static dyn LogDialect>,
    /// What its JDBC driver counts `socketTimeout` in.
    pub timeout_unit: Duration,
    /// Checks a URL, without touching the network.
    pub server: fn(Url, ServerOptions) -> Result<Box<dyn Server>>,
}

impl Dialect {
    /// One that has no more than standard SQL.
    pub const fn basic(
        schemes: &'static [&'static str],
        server: fn(Url, ServerOptions) -> Result<Box<dyn Server>>,
    ) -> Self {
        Self {
            schemes,
            parse_url: Url::parse,
            password_variable: None,
            complete_url: |_| Ok(()),
            snapshots: Snapshots::None,
            rounds_to_integers: false,
            has_infinities: false,
            quote: '"',
            parse_name: |written| parse_name(written, false),
            epoch_seconds: None,
            schemas: None,
            markers: None,
            tracks_runs: false,
            log: None,
            timeout_unit: Duration::from_millis(1),
            server,
        }
    }

    pub(crate) fn catalog(&self) -> Result<&'static dyn Catalog> {
        self.known_schemas().map(|(catalog, _)| catalog)
    }

    pub(crate) fn ddl(&self) -> Result<&'static dyn Ddl> {
        self.known_schemas().map(|(_, ddl)| ddl)
    }

    fn known_schemas(&self) -> Result<(&'static dyn Catalog, &'static dyn Ddl)> {
        self.schemas.ok_or_else(|| {
            Error::new("this plugin can neither list nor create tables")
                .help("name each table in `connection`, and prepare a target with a `preSql`")
        })
    }

    pub(crate) fn task_tables(&self) -> Option<&'static dyn TaskTables> {
        self.schemas?.1.task_tables()
    }

    /// The start of `name` that the server keeps.
    pub(crate) fn shorten<'a>(&self, name: &'a str) -> &'a str {
        self.schemas.map_or(name, |(_, ddl)| ddl.shorten(name))
    }
}

/// How several connections come to see one state of the database.
#[derive(Clone, Copy, PartialEq)]
pub enum Snapshots {
    /// They cannot.
    None,
    /// They join while writers are held off.
    Locking,
    /// They join at any time, and no lock is taken.
    Exported,
    /// The same, but it takes a privilege that few users have.
    Privileged,
}

/// The SQL that the table of commit markers needs.
#[derive(Clone, Copy)]
pub struct MarkerSql {
    /// A type for text of any length.
    pub text_type: &'static str,
    /// What a `CREATE TABLE` ends with for the table to have transactions.
    pub with_transactions: &'static str,
    /// What stands before the table and after the values, to insert a row unless its key is there.
    pub insert_if_absent: (&'static str, &'static str),
    /// ASCII of any length, without quotes or backslashes, as an expression.
    pub text: fn(&str) -> String,
}

impl MarkerSql {
    pub const USUAL: Self = Self {
        text_type: "TEXT NOT NULL",
        with_transactions: "",
        insert_if_absent: ("INSERT INTO", "ON CONFLICT DO NOTHING"),
        text: |text| format!("'{text}'"),
    };
}
