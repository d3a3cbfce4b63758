//! What a dialect has to do for its server's log of changes to be read.

mod cascades;
mod chunk;
mod table;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::changes::LogPosition;
use datax_arrow_engine::{Interruption, JobContext, Rejection, Result, Table, Verdict, Wants};

pub(crate) use self::cascades::Cascades;
pub use self::chunk::ChunkBuilder;
pub use self::table::{CascadingKey, LoggedColumn, LoggedTable};
use crate::connection::Connection;
use crate::database::Database;

/// The log of a family of databases. `name` is what the server knows one job by.
pub trait LogDialect: Sync {
    /// Whether a change of a definition always shows in the log. If not, the catalogue is watched.
    fn logs_definitions(&self) -> bool;

    /// An offset that every transaction so far has committed before, and that the log will reach.
    fn end(&self, connection: &mut dyn Connection) -> Result<u64>;

    fn describe(
        &self,
        connection: &mut dyn Connection,
        tables: &[Table],
    ) -> Result<Vec<LoggedTable>>;

    /// What the server and the user lack, each in words and with the statement that mends it.
    fn unmet_needs(&self, source: &mut LogSource<'_>) -> Result<Vec<String>>;

    /// What has happened to a table that has kept its key and its columns, if anything has.
    fn compare(
        &self,
        source: &mut LogSource<'_>,
        then: &LoggedTable,
        now: &LoggedTable,
    ) -> Result<Option<Verdict>>;

    /// Why the server cannot go on from `position`, if it cannot.
    fn loss_of(&self, source: &mut LogSource<'_>, position: &LogPosition)
    -> Result<Option<String>>;

    /// Has the server stop logging other tables for this job, and those that it would do harm to.
    fn leave_others(&self, source: &mut LogSource<'_>) -> Result<()>;

    /// Has the server log the tables, and takes a snapshot of them that joins the log exactly.
    /// With `starts_afresh`, no earlier part of the log is needed.
    fn snapshot(&self, source: &mut LogSource<'_>, starts_afresh: bool) -> Result<Snapshot>;

    /// The size of the log that the server keeps only for this job.
    fn retained_bytes(&self, connection: &mut dyn Connection, name: &str) -> Result<Option<u64>>;

    /// Removes all that the job has made. It can be repeated.
    fn release(&self, connection: &mut dyn Connection, name: &str) -> Result<()>;
}

/// The database whose log a job reads.
pub struct LogSource<'a> {
    pub name: &'a str,
    pub tables: &'a [LoggedTable],
    pub connection: &'a mut dyn Connection,
    /// For more connections.
    pub database: &'a Database,
    pub job: &'a JobContext,
}

pub struct Snapshot {
    pub position: LogPosition,
    /// What other connections join it by. Without one, only the `connections` can read it.
    pub token: Option<String>,
    /// They keep it alive.
    pub connections: Vec<Box<dyn Connection>>,
}

/// What [`Connection::read_log`] is to give.
pub struct LogRequest {
    pub tables: Vec<LogScan>,
    /// Those of the tables. It starts at the first.
    pub positions: Vec<LogPosition>,
    /// An ordinary connection to the same server.
    pub connection: Box<dyn Connection>,
}

/// How a table's rows are wanted. They must come as a scan of `query` would give them.
#[derive(Clone)]
pub struct LogScan {
    pub table: LoggedTable,
    pub query: String,
    pub schema: SchemaRef,
    pub wants: Wants,
}

impl LogScan {
    /// For each column, whether an old row needs it. Without a key, it needs all.
    pub fn identifying_columns(&self) -> Vec<bool> {
        let (fields, key) = (self.schema.fields().iter(), &self.table.key);
        fields.map(|field| key.is_empty() || key.contains(field.name())).collect()
    }
}

/// An open log. Dropping it waits until the server has heard the last acknowledgement.
pub trait LogReader: Send {
    /// Reads a little, and tells `chunk` of each row that it keeps. It waits only briefly.
    fn read(&mut self, chunk: &mut ChunkBuilder) -> Result<Progress>;

    /// Where it is, after [`Progress::Between`].
    fn position(&self) -> Result<LogPosition>;

    /// The rows of a table since the last call.
    fn take_rows(&mut self, table: usize) -> Result<(RecordBatch, Vec<Rejection>)>;

    /// Lets the server drop what is before `offset`.
    fn acknowledge(&mut self, offset: u64) -> Result<()>;
}

/// Where a log is after a read.
pub enum Progress {
    /// In a transaction.
    Inside,
    /// Between two, at this offset.
    Between(u64),
    /// Before a change for which [`ChunkBuilder::must_end_before`] holds.
    Barrier,
    Interrupted(Interruption),
}
