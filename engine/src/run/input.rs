//! The writer's end of a task: the channel, then conversion into the wanted types.

use arrow::datatypes::SchemaRef;

use super::counters::Side;
use super::task::Task;
use crate::convert::Converter;
use crate::{Batch, JobContext, Rejection, Result};

/// Where a [`crate::Writer`] gets the rows of its task.
pub struct Input<'a> {
    pub(super) task: &'a Task<'a>,
    pub(super) converter: &'a Converter,
    pub(super) exhausted: bool,
}

impl<'a> Input<'a> {
    /// The job that the task belongs to.
    pub fn job(&self) -> &'a JobContext {
        self.task.job
    }

    /// The task, for its number, messages and warnings.
    pub fn task(&self) -> &'a Task<'a> {
        self.task
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &'a SchemaRef {
        self.converter.schema()
    }

    /// The next batch, which is never empty. `None` means that the reader has sent every row of its
    /// split: if it failed, or the job was stopped, this fails too.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        loop {
            self.task.job.check_cancelled()?;
            let (next, waited) = self.task.channel.pop()?;
            let mut tally = self.task.ledger.tally();
            tally.writer_starved += waited;
            let Some((batch, bytes)) = next else {
                self.exhausted = true;
                return Ok(None);
            };
            tally.received += batch.num_rows() as u64;
            tally.received_bytes += bytes as u64;
            drop(tally);

            let (records, rejections) = self.converter.convert(&batch.records)?;
            self.task.reject_rows(Side::Writer, &batch, &rejections)?;
            let batch = Batch { records, origin: batch.origin }.without(&rejections)?;
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
    }

    /// Counts rows of `batch` as dirty, and gives the batch without them. A row that is named more
    /// than once counts once, for its first reason. Fails once the error limit is passed.
    pub fn reject(&self, batch: &Batch, rejections: Vec<Rejection>) -> Result<Batch> {
        self.task.reject_rows(Side::Writer, batch, &rejections)?;
        batch.without(&rejections)
    }

    /// Says that `rows` more are in the target for good. From then on the task is repeated only if
    /// the writer is idempotent.
    pub fn mark_committed(&self, rows: u64) {
        self.task.ledger.tally().committed += rows;
    }
}
