//! A server and its sessions: statements, scans, snapshots and what the catalogue knows.
//!
//! Errors come classified: a lost connection is transient, a deadlock or a lock timeout is a
//! conflict, and only what is wrong with a row itself is a [`Refusal`].

mod batching;
mod target;

use std::ops::Range;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, JobContext, Rejection, Result, Want, Wants};

pub use self::batching::{Answers, Batching, for_all, try_for_all};
pub use self::target::{
    Accepts, Atomicity, Form, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target, TargetColumn,
    TargetSpec, TextRows,
};
use crate::changes::{LogReader, LogRequest};

pub const ROW_SECURITY_REMEDY: &str = "log in as a user whom no policy binds, or set \
    `visibleRowsOnly` to true to copy just the rows that this one sees (`--read visibleRowsOnly=true`)";

#[derive(Clone, Copy, Default)]
pub struct ServerOptions {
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
    /// Lets row-level security hide rows from a reader, instead of failing its queries.
    pub visible_rows_only: bool,
    /// Makes a row with a zero date dirty, instead of giving null.
    pub rejects_zero_dates: bool,
}

/// One database, not yet connected to.
pub trait Server: Send + Sync {
    /// Logs in, or fails within seconds. The connection's waits end when `job` is stopped.
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>>;

    /// A connection that can [`Connection::read_log`].
    fn connect_to_log(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.connect(job)
    }

    /// Makes the database if it is a missing file, and tells so. Earlier connections do not reach it.
    fn create(&self) -> Result<bool> {
        Ok(false)
    }
}

/// One session. Dropping it rolls back what it has not committed.
pub trait Connection: Send {
    /// How long the server may be silent from now on.
    fn set_timeout(&mut self, _timeout: Option<Duration>) {}

    /// Runs statements and ignores their rows.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Runs statements inside a transaction, in one round trip where the server allows that.
    fn execute_all(&mut self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|sql| self.execute(sql))
    }

    /// Itself, if it can send many queries at once. Only [`for_all`] has a use for that.
    fn batching(&mut self) -> Option<&mut dyn Batching> {
        None
    }

    /// The rows of a small result, as text.
    fn query(&mut self, sql: &str) -> Result<TextRows>;

    /// `text` as a string literal.
    fn literal(&self, text: &str) -> String;

    /// Text as a literal in a default, a check or a view, which the server keeps.
    fn stored_literal(&self, text: &str) -> String {
        self.literal(text)
    }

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

    /// What follows an `ORDER BY` to give only the row after so many others.
    fn row_after(&self, rows: u64) -> String {
        format!("LIMIT 1 OFFSET {rows}")
    }

    /// An expression that sorts as the times in `column` do, where the column itself may not.
    fn sortable_time(&self, _column: &str) -> Option<String> {
        None
    }

    /// What the server knows of the transactions that others have open.
    fn open_transactions(&mut self) -> Result<OpenTransactions> {
        Ok(OpenTransactions::Unknown)
    }

    /// The greatest id that the counter of `column` has handed out, if it has one.
    fn last_id(&mut self, _table: &str, _column: &str) -> Result<Option<i128>> {
        Ok(None)
    }

    /// Text that differs once `table` has been emptied, or dropped and made anew.
    fn storage_id(&mut self, _table: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Takes the lock with this `name` until the connection is dropped, unless another has it. The
    /// connection serves for nothing else.
    fn try_lock(&mut self, _name: u64) -> Result<bool> {
        Ok(true)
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

    /// The columns of the table with this name, in their order. A dialect whose `*` leaves none out
    /// need not list them.
    fn table_columns(&mut self, _table: &str) -> Result<Vec<TableColumn>> {
        Ok(Vec::new())
    }

    /// The name of a policy that may hide rows of `table`, where the server would not say so itself.
    fn row_policy(&mut self, _table: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The condition that `column` has digits below the microsecond, for a dialect that describes
    /// columns with [`SourceColumn::may_have_nanos`].
    fn has_nanos(&self, _column: &str) -> Option<String> {
        None
    }

    /// Text that differs once a row of `table` has changed, as of the snapshot that has been joined.
    /// It may take a scan.
    fn fingerprint(&mut self, _table: &str) -> Result<Option<String>> {
        Ok(None)
    }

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

    /// Turns into a reader of the server's log. Only a dialect that has one is asked.
    fn read_log(self: Box<Self>, _request: LogRequest) -> Result<Box<dyn LogReader>> {
        Err(Error::new("this database has no log that can be read"))
    }

    /// Resolves the table and its columns, and checks that they can be written in that mode.
    /// Changes nothing.
    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>>;
}

/// The transactions that may yet commit rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpenTransactions {
    None,
    /// The age of the oldest.
    Since(Duration),
    /// The server cannot say, or does not tell this user.
    Unknown,
}

fn no_snapshots() -> Error {
    Error::new("this database cannot share a snapshot between connections")
        .help("set this to false, or read with one channel")
}

pub struct Scan<'a> {
    pub query: &'a str,
    /// What [`SourceColumn::deliver`] gave for `wants` when the job started.
    pub schema: &'a SchemaRef,
    pub wants: &'a Wants,
}

pub type Sink<'a> = dyn FnMut(RecordBatch, Vec<Rejection>) -> Result<()> + 'a;

/// A column of a query.
#[derive(Clone, Debug)]
pub struct SourceColumn {
    /// In its natural type, and nullable.
    pub field: Field,
    /// Its field for a writer's wish. Most columns ignore the wish: see [`SourceColumn::natural`].
    pub deliver: fn(&Field, &Want) -> Field,
    /// Whether `ORDER BY` and a comparison with a literal agree on its order, so that ranges of it
    /// cannot overlap.
    pub splittable: bool,
    /// Whether it holds times that can be finer than `field`'s microseconds.
    pub may_have_nanos: bool,
}

/// A column of a table, as its catalogue lists it.
pub struct TableColumn {
    pub name: String,
    /// Whether `SELECT *` leaves it out.
    pub is_hidden: bool,
    pub is_generated: bool,
}

impl SourceColumn {
    pub fn natural(field: &Field, _: &Want) -> Field {
        field.clone()
    }

    /// For an instant: text and types without a zone get the server's wall clock.
    pub fn on_server_clock(field: &Field, want: &Want) -> Field {
        match (want, field.data_type()) {
            (
                Want::Any
                | Want::Native
                | Want::Exactly(_)
                | Want::Type(DataType::Timestamp(_, Some(_))),
                _,
            ) => field.clone(),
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
pub struct TableFacts {
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    /// The first column of the primary key, quoted.
    pub key: Option<String>,
    pub pages: Option<Pages>,
    /// A pseudo-column for a row's place, whose ranges are like those of `pages`.
    pub address: Option<&'static str>,
    /// Whether it cannot be read in a snapshot, though its database has them. This is no estimate.
    pub lacks_snapshots: bool,
}

/// A table's storage, where ranges of it can be read cheaply. They hold only under a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Pages {
    pub count: u64,
    /// The condition for a range. The last one ends at `u64::MAX`, which means no end.
    pub condition: fn(Range<u64>) -> String,
}

/// The values of one column among the rows that a job reads.
pub struct Keys<'a> {
    pub table: &'a str,
    pub column: &'a str,
    /// Selects the job's rows that have a key.
    pub condition: &'a str,
}

/// The error for a name that is not among a table's `columns`.
pub fn no_such_column<'a>(
    table: &str,
    name: &str,
    columns: impl IntoIterator<Item = &'a str>,
) -> Error {
    Error::new(format!("{table} has no column {name}"))
        .help(datax_arrow_engine::suggest(name.trim_matches(['"', '`']), columns))
}
