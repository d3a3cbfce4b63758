//! What a source with a log, and a target that follows one, have to do.

use std::time::Duration;

use arrow::array::RecordBatch;
use serde_json::Value as Json;

use super::{JobContext, Published};
use crate::changes::{CaptureMode, Cascade, ChangeSet, Chunk, LogPosition};
use crate::{Error, Input, PositionKey, Result};

/// A reader whose source logs its changes.
pub trait ChangeSource {
    /// What the job asks for, if it has `changes`.
    fn capture_mode(&self) -> Option<CaptureMode>;

    /// What the log has of its columns. It comes after `init`.
    fn logged_columns(&self, job: &JobContext) -> Result<LoggedColumns>;

    /// The log of all the job's tables, which any of their readers can give.
    fn capture(&self) -> Box<dyn Capture>;
}

/// All numbers are those of a reader's columns.
#[derive(Clone, Debug, Default)]
pub struct LoggedColumns {
    /// Those by which the log names a row. It may have none.
    pub key: Vec<usize>,
    /// Those in other unique indexes.
    pub unique: Vec<usize>,
    /// Those that the source computes, and does not log.
    pub unlogged: Vec<usize>,
}

/// The log of a job's tables. It reads their definitions once, and goes by those from then on.
///
/// Tables are numbered in the order of their readers. `name` is that of a [`LogPosition`].
pub trait Capture {
    /// An offset that every transaction so far has committed before.
    fn log_end(&self, job: &JobContext) -> Result<u64>;

    /// Fails with every setting and privilege that is missing. Changes nothing.
    fn check(&self, name: &str, job: &JobContext) -> Result<()>;

    /// What each table is now, as plain data.
    fn definitions(&self, job: &JobContext) -> Result<Vec<Json>>;

    /// What a table needs that had the definition `earlier`.
    fn compare(
        &self,
        name: &str,
        table: usize,
        earlier: &Json,
        job: &JobContext,
    ) -> Result<Verdict>;

    /// The defaults and constraints that a copy of the table lacks or has too many, if it was made
    /// for the definition `earlier`.
    fn changed_rules(&self, table: usize, earlier: &Json, job: &JobContext) -> Result<Vec<String>>;

    /// Why the source cannot go on from `position`, if it cannot.
    fn loss_of(&self, position: &LogPosition, job: &JobContext) -> Result<Option<String>>;

    /// Whether the table has any now.
    fn has_rows(&self, table: usize, job: &JobContext) -> Result<bool>;

    /// The tables that a change of this one can change without a trace in the log.
    fn dependants(&self, table: usize, job: &JobContext) -> Result<Vec<usize>>;

    /// Has the source stop logging the tables that the job no longer reads, or cannot follow.
    fn leave_others(&self, name: &str, job: &JobContext) -> Result<()>;

    /// Has the source log all tables from now on, and gives the readers a snapshot of that moment.
    /// With `starts_afresh`, no earlier position is needed any more.
    fn snapshot(&self, name: &str, starts_afresh: bool, job: &JobContext) -> Result<LogPosition>;

    /// Reads each table's changes from its position on. It comes after every reader's `negotiate`.
    fn open(&self, start: LogStart<'_>, job: &JobContext) -> Result<Box<dyn ChangeLog>>;

    /// The size of the log that the source keeps only for this job.
    fn retained_bytes(&self, name: &str, job: &JobContext) -> Result<Option<u64>>;

    /// Removes all that the job has made in the source. It can be repeated.
    fn release(&self, name: &str, job: &JobContext) -> Result<()>;
}

/// What has become of a table's definition.
pub enum Verdict {
    /// The log tells all.
    Same,
    /// It has more columns, in which the old rows have nulls.
    NewColumns,
    /// Its rows may have changed without a trace in the log, for this reason.
    Reload(String),
    /// It is no longer what the target has.
    Changed(String),
    /// The log tells all, but this other table of the job is gone.
    Dropped(String),
}

/// Where and how a log is read.
#[derive(Clone, Copy)]
pub struct LogStart<'a> {
    /// One for each table.
    pub positions: &'a [LogPosition],
    /// Whether the target can follow foreign keys. If not, a cascade has tables loaded again.
    pub can_cascade: bool,
}

/// An open log.
pub trait ChangeLog: Send {
    /// The next chunk, or why there is none.
    fn read(&mut self, limit: ChunkLimit) -> Result<Result<Chunk, Interruption>>;

    /// Tells the source that all before `offset` is in the target for good.
    fn acknowledge(&mut self, offset: u64) -> Result<()>;
}

/// A chunk ends with the transaction in which it reaches one of these, unless that is far too large.
#[derive(Clone, Copy)]
pub struct ChunkLimit {
    /// Of its values.
    pub bytes: usize,
    /// An offset in the log.
    pub until: u64,
    /// Set if the job follows the source, whose definitions then have to be watched.
    pub time: Option<Duration>,
}

/// Why changes cannot go on as they are. What has not been committed is read again.
pub enum Interruption {
    /// The tables or their definitions are no longer those that the job has started with.
    Redefined,
    /// These tables have to be loaded again, for this reason.
    Reload(Vec<usize>, String),
    /// The log has something that cannot be read, and that may have changed any table.
    Unreadable(Error),
}

/// A writer that can take the changes of a log. It has to be a [`super::PositionStore`] too.
pub trait ChangeTarget {
    /// `None` if it only appends, and so gets each change as a row.
    fn mirror(&self) -> Option<&dyn Mirror>;
}

/// A table that is kept equal to its source. No change is visible before `commit`.
pub trait Mirror {
    /// Whether all tables commit together and cheaply, and can follow foreign keys.
    fn is_transactional(&self) -> bool;

    /// Applies `changes`, and then adds the rows of `input`.
    fn apply(&self, changes: &ChangeSet, input: &mut Input<'_>) -> Result<Applied>;

    /// Follows foreign keys from the deleted rows with these `keys`. Only a transactional one is asked.
    fn cascade(
        &self,
        keys: &RecordBatch,
        cascades: &[Cascade],
        job: &JobContext,
    ) -> Result<Applied>;

    /// Adds [`JobContext::advance`] to what it will commit. All tables have this before the first commits.
    fn seal(&self, job: &JobContext) -> Result<()>;

    /// Makes all that it has got visible.
    fn commit(&self, job: &JobContext) -> Result<Published>;

    /// Drops what it has not committed.
    fn roll_back(&self, job: &JobContext);

    /// After an `init` of all tables for the cutover, the first builds what was held back.
    fn complete_schema(&self, job: &JobContext) -> Result<()>;

    /// Removes its position, where that would be in anyone's way. It needs no `init`.
    fn forget(&self, key: &PositionKey, job: &JobContext) -> Result<()>;
}

/// Whether a mirror had all that it needed.
#[must_use]
pub enum Applied {
    /// It had.
    Whole,
    /// It lacks rows that the changes build on, so they have to be loaded again.
    Impossible,
}
