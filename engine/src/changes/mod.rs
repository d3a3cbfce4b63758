//! The changes of a source's log, on their way to a target that mirrors or lists them.

pub(crate) mod collapse;
mod lineage;
pub(crate) mod log_columns;
pub(crate) mod position;

use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

pub use self::lineage::Lineage;
pub use self::position::LogPosition;
use crate::{Batch, Error, Rejection, Result};

/// What a run of a job with `changes` does.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CaptureMode {
    /// It applies the log up to now, and ends.
    CatchUp,
    /// It goes on until it is stopped.
    Follow,
    /// It catches up, verifies, completes the target's schema, and releases the source.
    Cutover,
    /// It only removes what the job has made beside its rows.
    Release,
}

/// What a writer is told of its table in a job with `changes`.
#[derive(Clone, Debug, Default)]
pub struct CapturedTable {
    /// Its number among the job's tables.
    pub number: usize,
    /// What happens to it now.
    pub phase: Phase,
    /// Whether the source has gained columns since the last run.
    pub has_new_columns: bool,
    /// Among the columns on offer, those that identify a row. They are known from `init` on.
    pub key: Vec<usize>,
    /// Those whose values the source computes, and leaves out of its log.
    pub unlogged: Vec<usize>,
}

impl CapturedTable {
    /// Fails if the writer stores a column that the log lacks.
    pub fn check_logged(&self, offered: &Schema, is_written: impl Fn(usize) -> bool) -> Result<()> {
        let Some(at) = self.unlogged.iter().find(|at| is_written(**at)) else { return Ok(()) };
        let name = offered.field(*at).name();
        Err(Error::new(format!("the log lacks the generated column {name}, and the target does not compute it"))
            .help("give this table a job whose `column` leaves that out (for `copy`, as in `--read 'column=[\"id\"]'`)"))
    }
}

/// What happens to a table whose changes are captured.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Phase {
    /// It gets its first rows.
    Load,
    /// All its rows are replaced, since the log does not tell what has become of them.
    Reload,
    /// It gets the changes of the log.
    #[default]
    Follow,
    /// It gets what was held back, such as its foreign keys.
    Cutover,
}

/// What one row of [`Changes`] stands for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Operation {
    /// A new row.
    Insert,
    /// The new values of a row.
    Update,
    /// The old key of the row in the next `Update`.
    OldKey,
    /// The key of a row that is gone.
    Delete,
    /// The same, where the source has also followed foreign keys without logging that.
    CascadingDelete,
    /// All rows are gone.
    Truncate,
}

/// Changes of one table, in the order of the log. In a table without a key, an old row is whole.
pub struct Changes {
    /// In the schema that the table's reader delivers.
    pub records: RecordBatch,
    /// The values that this cannot hold.
    pub rejections: Vec<Rejection>,
    /// One for each row.
    pub operations: Vec<Operation>,
    /// For each row, where in the log its transaction has committed.
    pub offsets: Vec<u64>,
    /// The row and the column of each large value that an update has left alone, and the log omits.
    pub unchanged: Vec<(usize, usize)>,
}

/// As much of the log as is held in memory at once.
#[derive(Default)]
pub struct Chunk {
    /// Each with the number of its table.
    pub tables: Vec<(usize, Changes)>,
    /// The foreign keys that its cascading deletes follow, once all else in it is applied.
    pub cascades: Arc<[Cascade]>,
    /// Missing if it ends inside a transaction.
    pub end: Option<LogPosition>,
    /// When its last transaction has committed.
    pub committed_at: Option<SystemTime>,
}

/// A foreign key to the key of `parent`, by which a delete there changes `child`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cascade {
    /// The number of a table.
    pub parent: usize,
    /// The same.
    pub child: usize,
    /// Those of the child, in the order of the parent's key.
    pub columns: Vec<usize>,
    /// If not, its rows are deleted.
    pub sets_null: bool,
    /// Whether the source takes texts for equal in it that are not the same.
    pub is_inexact: bool,
}

/// What the changes of one table come to. They apply in the order of the fields, and then come the
/// new rows. A batch of keys has all the writer's columns, with nulls outside the key.
pub struct ChangeSet {
    /// Whether all earlier rows go.
    pub is_truncated: bool,
    /// The keys of the rows that go, or that come again among the new ones.
    pub deleted: RecordBatch,
    /// The rows that keep some of their values.
    pub updated: Vec<PartialRows>,
}

/// Updates whose values in some columns have to be those of the target's own rows.
pub struct PartialRows {
    /// With nulls in those columns. No key comes twice.
    pub rows: Batch,
    /// The key that each has in the target.
    pub old_keys: RecordBatch,
    /// The rows for which that is another than their own.
    pub moved: Vec<usize>,
    /// Those columns.
    pub unchanged: Vec<usize>,
}
