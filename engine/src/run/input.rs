//! The writer's end of a task: the channel, then conversion into the wanted types.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use serde::Serialize;

use super::task::Task;
use crate::checksum::Checksum;
use crate::convert::Converter;
use crate::journal::{Counts, Record};
use crate::tally::Side;
use crate::{Batch, DirtyRow, Error, Guarantee, JobContext, Packed, Rejection, Result};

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
            let is_of_shape = |rejection: &&Rejection| {
                rejection.column.is_some_and(|at| self.converter.unfolds_json(at))
            };
            if let Some(misfit) = rejections.iter().find(is_of_shape) {
                let place = batch.origin.locate(misfit.row);
                self.task
                    .job
                    .guesses
                    .outgrow(&format!("{place}: nested JSON has another shape"))?;
            }
            self.task.reject_rows(Side::Writer, &batch, &rejections)?;
            let batch = Batch { records, origin: batch.origin }.without(&rejections)?;
            if batch.num_rows() > 0 {
                if self.task.attempt.guarantee == Guarantee::AppendOnly {
                    self.will_commit()?;
                }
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

    /// Counts a row as dirty that is no longer in a batch. Fails once the error limit is passed.
    pub fn reject_row(&self, row: &DirtyRow) -> Result<()> {
        self.task.reject(Side::Writer, row)
    }

    /// Leaves a receipt for something that is about to be staged. If the process dies before the
    /// task is done, the next run has the writer abort it.
    pub fn will_stage(&self, receipt: &impl Serialize) -> Result<()> {
        let (receipt, attempt) = (Packed::new(receipt)?, &self.task.attempt);
        attempt.record(|entry| Record::Staging { entry, attempt: attempt.id.clone(), receipt })
    }

    /// Must come before a transaction is committed. Should the outcome of that be lost, the task is
    /// not run again.
    pub fn will_commit(&self) -> Result<()> {
        self.task.attempt.start_committing(self.task.slice, false)
    }

    /// The same for a transaction that also stores [`Self::counts`] under
    /// [`JobContext::commit_key`], where a later attempt will look.
    #[doc(hidden)]
    pub fn will_commit_marked(&self) -> Result<()> {
        self.task.attempt.start_committing(self.task.slice, true)
    }

    /// What the task has done, as JSON without a single quote or a backslash.
    #[doc(hidden)]
    pub fn counts(&self) -> Result<String> {
        serde_json::to_string(&self.task.counts()).map_err(Error::new)
    }

    /// Ends the task as done by an earlier attempt, whose [`Self::counts`] these are.
    #[doc(hidden)]
    pub fn adopt(&mut self, counts: &str) -> Result<()> {
        let mut counts: Counts = serde_json::from_str(counts)
            .map_err(|error| Error::new(error).at("an earlier commit's counts"))?;
        counts.tally.committed = counts.tally.records().written;
        self.task.attempt.state().adopted = Some(counts);
        Ok(())
    }

    /// Whether the target will be verified, so that [`Self::expect`] must see every row.
    #[doc(hidden)]
    pub fn is_verified(&self) -> bool {
        self.task.attempt.state().checksum.is_some()
    }

    /// Says that the target should hold these rows, as its [`crate::ReadBack`] will give them.
    #[doc(hidden)]
    pub fn expect(&self, columns: &[ArrayRef]) -> Result<()> {
        let more = Checksum::of(columns)?;
        self.task.attempt.state().checksum.iter_mut().for_each(|checksum| checksum.add(&more));
        Ok(())
    }

    /// Says that `rows` more are in the target for good. From then on the task is repeated only if
    /// the writer is idempotent.
    pub fn mark_committed(&self, rows: u64) {
        self.task.ledger.tally().committed += rows;
    }
}
