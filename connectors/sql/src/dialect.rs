//! What one kind of database has to do. All else is the shared core.
//!
//! Table names, column lists and filters are SQL from the job, and are passed on as written. A name
//! that a dialect takes from the catalogue is quoted, and a value is never pasted in unescaped.
//!
//! Errors come classified: a lost connection is transient, a deadlock or a lock timeout is a
//! conflict, and only what is wrong with a row itself is a [`Refusal`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, JobContext, Rejection, Result, Want, Wants};

use crate::schema::{Catalog, Ddl};
use crate::url::Url;
use crate::write_mode::WriteMode;

/// A family of databases that speak one protocol.
pub(crate) struct Dialect {
    /// The URL schemes that it takes, the usual one first. Empty for any.
    pub schemes: &'static [&'static str],
    pub parse_url: fn(&str) -> Result<Url>,
    /// The environment variable that its own client takes a password from.
    pub password_variable: Option<&'static str>,
    pub snapshots: Snapshots,
    /// Whether an integer column rounds `1.5`, as the server would. If not, the row is dirty.
    pub rounds_to_integers: bool,
    /// Whether its dates and timestamps can be infinite: see [`Wants::infinities`].
    pub has_infinities: bool,
    /// What a name is quoted with.
    pub quote: char,
    /// Whether a name without quotes stands for its lower case.
    pub folds_names: bool,
    /// Where it compares instants by their wall clocks, which show one hour a year twice: the
    /// functions from an instant to seconds since 1970, and back.
    pub epoch_seconds: Option<(&'static str, &'static str)>,
    /// Without these, tables are read and written, but neither listed nor made.
    pub schemas: Option<(&'static dyn Catalog, &'static dyn Ddl)>,
    /// Without it, a commit that was cut short cannot be settled.
    pub marks: Option<MarkSql>,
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
            snapshots: Snapshots::Locking,
            rounds_to_integers: false,
            has_infinities: false,
            quote: '"',
            folds_names: false,
            epoch_seconds: None,
            schemas: None,
            marks: None,
            timeout_unit: Duration::from_millis(1),
            server,
        }
    }

    pub fn catalog(&self) -> Result<&'static dyn Catalog> {
        self.known_schemas().map(|(catalog, _)| catalog)
    }

    pub fn ddl(&self) -> Result<&'static dyn Ddl> {
        self.known_schemas().map(|(_, ddl)| ddl)
    }

    fn known_schemas(&self) -> Result<(&'static dyn Catalog, &'static dyn Ddl)> {
        self.schemas.ok_or_else(|| {
            Error::new("this plugin can neither list nor create tables")
                .help("name each table in `connection`, and prepare a target with a `preSql`")
        })
    }

    /// The start of `name` that the server keeps.
    pub fn shorten<'a>(&self, name: &'a str) -> &'a str {
        self.schemas.map_or(name, |(_, ddl)| ddl.shorten(name))
    }
}

/// How several connections come to see one state of the database.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Snapshots {
    /// They join while writers are held off, if at all.
    Locking,
    /// They join at any time, and no lock is taken. Only such a snapshot is the default.
    Exported,
    /// The same, but it takes a privilege that few users have.
    #[cfg(feature = "oracle")]
    Privileged,
}

/// The SQL that the table of commit marks needs.
#[derive(Clone, Copy)]
pub(crate) struct MarkSql {
    /// A type for text of any length.
    pub text_type: &'static str,
    /// What a `CREATE TABLE` ends with for the table to have transactions.
    pub with_transactions: &'static str,
    /// What stands before the table and after the values, to insert a row unless its key is there.
    pub insert_if_absent: (&'static str, &'static str),
    /// ASCII of any length, without quotes or backslashes, as an expression.
    pub text: fn(&str) -> String,
}

impl MarkSql {
    pub const USUAL: Self = Self {
        text_type: "TEXT NOT NULL",
        with_transactions: "",
        insert_if_absent: ("INSERT INTO", "ON CONFLICT DO NOTHING"),
        text: |text| format!("'{text}'"),
    };
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ServerOptions {
    /// The server only speaks the protocol. Assume no more of it than plain `SELECT` and `INSERT`:
    /// no bulk path, savepoints, snapshots or system catalogues.
    pub compatible_only: bool,
    /// Whether connections will write.
    pub writes: bool,
    /// Whether a database that is a missing file counts as an empty one, until [`Server::create`].
    pub may_create: bool,
    /// Leaves the server's statement, idle and network timeouts in force, instead of lifting them.
    pub keep_server_timeouts: bool,
    /// The encoding that text columns really hold, whatever they declare.
    pub mandatory_encoding: Option<Charset>,
    /// Removes NUL from text where the server cannot store it, instead of refusing the row.
    pub strip_nul: bool,
}

/// One database, not yet connected to.
pub(crate) trait Server: Send + Sync {
    /// Logs in, or fails within seconds. The connection's waits end when `job` is stopped.
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>>;

    /// Makes the database if it is a missing file, and tells so. Earlier connections do not reach it.
    fn create(&self) -> Result<bool> {
        Ok(false)
    }
}

/// One session. Dropping it rolls back what it has not committed.
pub(crate) trait Connection: Send {
    /// How long the server may be silent from now on.
    fn set_patience(&mut self, _patience: Option<Duration>) {}

    /// Runs statements and ignores their rows.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// The rows of a small result, as text.
    fn query(&mut self, sql: &str) -> Result<TextRows>;

    /// `text` as a string literal.
    fn literal(&self, text: &str) -> String;

    /// A date or a time that `query` gave, as a literal.
    fn time_literal(&self, text: &str) -> String {
        self.literal(text)
    }

    /// Starts or ends a transaction that `execute` and `query` are part of.
    fn transact(&mut self, step: Step) -> Result<()> {
        step.statements().iter().try_for_each(|sql| self.execute(sql))
    }

    fn has_rows(&mut self, table: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 FROM {table} LIMIT 1"))?.is_empty())
    }

    /// The condition for the rows in which `column` is null, and for no others.
    fn is_null(&self, column: &str) -> String {
        format!("{column} IS NULL")
    }

    /// Fails if the server is a replica that has stopped, or has not caught up with midnight.
    fn check_replica(&mut self) -> Result<()> {
        Ok(())
    }

    /// The columns of a query, without running it.
    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>>;

    /// Streams a query's rows in batches of about [`datax_arrow_engine::BATCH_BYTES`]. A value that
    /// its field cannot hold is a null there, and a rejection.
    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()>;

    /// What the catalogue knows of a table. It may be anything that `FROM` takes.
    fn inspect(&mut self, table: &str) -> Result<TableFacts>;

    /// About the `share` (up to 1) of the non-null keys, chosen at random, as SQL literals, in the
    /// order in which the server compares them. Whole numbers are plain digits. Long keys, which
    /// the server may sort by a prefix, are left out.
    fn sample_keys(&mut self, keys: &Keys<'_>, share: f64) -> Result<Vec<String>>;

    /// About how many rows meet `condition`, if the server can tell that reliably without a scan.
    fn estimate_rows(&mut self, _table: &str, _condition: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Names a query whose tables `share_snapshot` is to keep from being emptied or rewritten, where
    /// an older snapshot would then miss their rows.
    fn pin(&mut self, _query: &str) {}

    /// Lets other connections see `tables` as they are now, until this one is dropped, and gives the
    /// token that they join by. A dialect that cannot export a snapshot holds off writers instead,
    /// and is dropped as soon as the others have joined. There are no tables for a `querySql`.
    fn share_snapshot(&mut self, _tables: &[&str]) -> Result<String> {
        Err(no_snapshots())
    }

    /// Makes all later reads see the snapshot.
    fn join_snapshot(&mut self, _token: &str) -> Result<()> {
        Err(no_snapshots())
    }

    /// Resolves the table and its columns, and checks that they can be written in that mode.
    /// Changes nothing.
    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>>;
}

fn no_snapshots() -> Error {
    Error::new("this database cannot share a snapshot between connections")
        .help("set this to false, or read with one channel")
}

pub(crate) type TextRows = Vec<Vec<Option<String>>>;

pub(crate) struct Scan<'a> {
    pub query: &'a str,
    /// What [`SourceColumn::deliver`] gave for `wants` when the job started.
    pub schema: &'a SchemaRef,
    pub wants: &'a Wants,
}

pub(crate) type Sink<'a> = dyn FnMut(RecordBatch, Vec<Rejection>) -> Result<()> + 'a;

/// A column of a query.
#[derive(Clone, Debug)]
pub(crate) struct SourceColumn {
    /// In its natural type, and nullable.
    pub field: Field,
    /// Its field for a writer's wish. Most columns ignore the wish: see [`SourceColumn::natural`].
    pub deliver: fn(&Field, &Want) -> Field,
    /// Whether `ORDER BY` and a comparison with a literal agree on its order, so that ranges of it
    /// cannot overlap.
    pub splittable: bool,
}

impl SourceColumn {
    pub fn natural(field: &Field, _: &Want) -> Field {
        field.clone()
    }

    /// For an instant: text and types without a zone get the server's wall clock.
    pub fn on_server_clock(field: &Field, want: &Want) -> Field {
        match (want, field.data_type()) {
            (Want::Any | Want::Type(DataType::Timestamp(_, Some(_))), _) => field.clone(),
            (Want::Type(epoch), _) if epoch.is_integer() => field.clone(),
            (_, DataType::Timestamp(unit, _)) => {
                field.clone().with_data_type(DataType::Timestamp(*unit, None))
            }
            _ => field.clone(),
        }
    }
}

/// Estimates, all of which may be missing or stale. They decide only how even the splits are.
#[derive(Clone, Debug, Default)]
pub(crate) struct TableFacts {
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    /// The first column of the primary key, quoted.
    pub key: Option<String>,
    pub pages: Option<Pages>,
    /// A pseudo-column for a row's place, whose ranges are like those of `pages`.
    pub address: Option<&'static str>,
}

/// A table's storage, where ranges of it can be read cheaply. They hold only under a snapshot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pages {
    pub count: u64,
    /// The condition for a range. The last one ends at `u64::MAX`, which means no end.
    pub condition: fn(Range<u64>) -> String,
}

/// The values of one column among the rows that a job reads.
pub(crate) struct Keys<'a> {
    pub table: &'a str,
    pub column: &'a str,
    /// Selects the job's rows that have a key.
    pub condition: &'a str,
}

pub(crate) struct TargetSpec<'a> {
    pub table: &'a str,
    /// `None` for all columns that are not generated, in the table's order.
    pub columns: Option<&'a [String]>,
    pub mode: &'a WriteMode,
}

/// A table that is being written, over one connection.
pub(crate) trait Target {
    fn columns(&self) -> &[TargetColumn];

    fn atomicity(&self) -> Atomicity;

    /// Whether it has a primary or unique key.
    fn has_key(&self) -> bool;

    /// The statement that writes the rows of `table`, which has its columns, in the same mode.
    /// Only a dialect that can create tables is asked.
    fn insert_from(&self, _table: &str) -> Option<String> {
        None
    }

    /// Starts or ends a transaction, or a savepoint inside one. A `Commit` may follow a `Rollback`.
    /// Once sent, a `Commit` is waited for even if the job is stopped.
    fn transact(&mut self, step: Step) -> Result<()>;

    /// As [`Connection::query`], inside the transaction.
    fn query(&mut self, sql: &str) -> Result<TextRows>;

    /// Makes the function that checks each batch before `load` gets it.
    fn screen(&self) -> Screen {
        Arc::new(|records| Ok((records, Vec::new())))
    }

    /// Sends the rows as one unit, in their order, as they come. It may stop taking them at a
    /// refusal, after which the core rolls the unit back. A warning of lost data is a refusal.
    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>>;
}

/// Rejects what the server cannot be sent, or would change without saying so, and may put the rows
/// into another form. It gives as many rows as it got.
pub(crate) type Screen =
    Arc<dyn Fn(RecordBatch) -> Result<(RecordBatch, Vec<Rejection>)> + Send + Sync>;

pub(crate) type Rows<'a> = dyn Iterator<Item = Result<RecordBatch>> + 'a;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TargetColumn {
    pub name: String,
    pub accepts: Accepts,
    pub keeps: Keeps,
}

/// What a column keeps of a value that has passed the [`Screen`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keeps {
    All,
    /// Its text, whatever type it comes back in.
    Text,
    /// Not the spaces at its end.
    Unpadded,
    /// Its worth, rounded to this many places if the column has a scale.
    Number(Option<i32>),
    /// A time, rounded to a multiple of so many microseconds.
    Time(i64),
    /// Neither the layout nor the order of keys.
    Json,
    /// Its digits.
    Uuid,
}

/// What the core turns a column into before the dialect sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Accepts {
    Type(DataType),
    /// A number that the server will fit to the column: `Int64`, a decimal of any width, or `Utf8`
    /// that is a valid number, `NaN` or an infinity.
    Number,
    /// `Utf8` for the server to parse, in which times keep their fractions.
    Literal,
    /// An instant if the source has instants or epoch numbers, and else a wall clock, which the
    /// server places in its own zone.
    Moment(TimeUnit),
    /// `Binary` if the source has bytes, and else `Utf8`.
    #[cfg_attr(not(feature = "clickhouse"), expect(dead_code))]
    Octets,
    /// Whatever the source has.
    Anything,
}

/// What can be undone when the server refuses a row.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Atomicity {
    /// Nothing, as in MyISAM. Rows go one at a time.
    None,
    /// A whole transaction. Each unit is committed by itself.
    Transactions,
    /// A part of a transaction. A task is committed as a whole.
    Savepoints,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Begin,
    Commit,
    Rollback,
    Save,
    Release,
    /// Goes back to the savepoint, and releases it.
    Undo,
}

impl Step {
    /// The step in standard SQL.
    pub fn statements(self) -> &'static [&'static str] {
        match self {
            Self::Begin => &["BEGIN"],
            Self::Commit => &["COMMIT"],
            Self::Rollback => &["ROLLBACK"],
            Self::Save => &["SAVEPOINT datax_arrow"],
            Self::Release => &["RELEASE SAVEPOINT datax_arrow"],
            Self::Undo => &["ROLLBACK TO SAVEPOINT datax_arrow", "RELEASE SAVEPOINT datax_arrow"],
        }
    }
}

/// The server's objection to one or more of the rows.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub reason: String,
    /// The index of the column that it names, if it names one.
    pub column: Option<usize>,
}

/// `name` between two `quote`s, with those inside it doubled.
pub(crate) fn quoted(name: &str, quote: char) -> String {
    format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
}

/// The error for a name that is not among a table's `columns`.
pub(crate) fn no_such_column<'a>(
    table: &str,
    name: &str,
    columns: impl IntoIterator<Item = &'a str>,
) -> Error {
    Error::new(format!("{table} has no column {name}"))
        .help(datax_arrow_engine::suggest(name.trim_matches(['"', '`']), columns))
}
