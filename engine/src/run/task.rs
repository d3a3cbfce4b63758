//! One task: a reader's thread and a writer's thread, with a channel between them.

use std::thread;

use super::attempt::Attempt;
use super::channel::Channel;
use super::counters::Ledger;
use super::dirty::AttemptRejects;
use super::pipeline::Flow;
use super::throttle::Throttle;
use super::{Input, Output};
use crate::convert::row_texts;
use crate::journal::Counts;
use crate::tally::Side;
use crate::{Batch, DirtyRow, Error, ErrorKind, JobContext, Rejection, Result};

/// The task that a reader or a writer is working on.
pub struct Task<'a> {
    pub(super) id: usize,
    pub(super) slice: usize,
    pub(super) job: &'a JobContext,
    pub(super) ledger: &'a Ledger,
    pub(super) dirty: AttemptRejects<'a>,
    pub(super) channel: Channel,
    pub(super) attempt: Attempt<'a>,
}

impl Task<'_> {
    /// The task's number in the job, from 0.
    pub fn id(&self) -> usize {
        self.id
    }

    /// Its number among the tasks of its entry of `job.content`, in the order of the splits.
    #[doc(hidden)]
    pub fn slice(&self) -> usize {
        self.slice
    }

    /// Leaves a message for the handlers and the report.
    pub fn leave_message(&self, key: impl Into<String>, message: impl Into<String>) {
        self.ledger.messages().push((key.into(), message.into()));
    }

    /// Counts `count` occurrences of a warning, which is logged once for the whole job.
    pub fn warn(&self, message: impl Into<String>, count: u64) {
        let message = message.into();
        if self.job.warnings.add(&message, count) {
            *self.attempt.state().warnings.entry(message).or_default() += count;
        }
    }

    pub(super) fn counts(&self) -> Counts {
        let (tally, state) = (*self.ledger.tally(), self.attempt.state());
        Counts { tally, checksum: state.checksum.clone(), source: state.source.clone() }
    }

    /// Runs both sides to their end. Neither outlives the other's failure.
    pub(super) fn run<T>(
        &self,
        flow: &Flow,
        throttle: Throttle<'_>,
        read: impl FnOnce(&mut Output<'_>) -> Result<()> + Send,
        write: impl FnOnce(&mut Input<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut output = Output {
            task: self,
            schema: &flow.delivered,
            transforms: &flow.transforms,
            throttle,
            room: flow.most_rows,
        };
        let mut input = Input { task: self, converter: &flow.converter, exhausted: false };
        thread::scope(|scope| {
            let reader = spawn(scope, format!("read-{}", self.id), move || {
                let outcome = match read(&mut output) {
                    Err(error)
                        if output.room == Some(0) && error.kind() == ErrorKind::Cancelled =>
                    {
                        Ok(())
                    }
                    outcome => outcome,
                };
                if outcome.is_ok() {
                    self.channel.finish()
                } else {
                    self.channel.break_off()
                }
                outcome
            })?;
            let written = write(&mut input);
            self.channel.break_off();
            let read = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match (read, written) {
                (_, Ok(receipt)) if self.attempt.state().adopted.is_some() => Ok(receipt),
                // A side that was cut off by the other's failure has nothing to add to it.
                (Err(error), _) if error.kind() != ErrorKind::Cancelled => Err(error),
                (_, Ok(_)) if !input.exhausted => {
                    Err(Error::new("the writer stopped before the last row"))
                }
                (_, written) => written,
            }
        })
    }

    pub(super) fn reject(&self, side: Side, row: &DirtyRow) -> Result<()> {
        self.record(side, row)?;
        self.dirty.job.check_count()
    }

    /// Counts the rows as dirty, each once, and gives their number.
    pub(super) fn reject_rows(
        &self,
        side: Side,
        batch: &Batch,
        rejections: &[Rejection],
    ) -> Result<usize> {
        if rejections.is_empty() {
            return Ok(0);
        }
        let mut rejections: Vec<&Rejection> = rejections.iter().collect();
        rejections.sort_by_key(|rejection| rejection.row);
        rejections.dedup_by_key(|rejection| rejection.row);
        let rows: Vec<usize> = rejections.iter().map(|rejection| rejection.row).collect();
        if self.dirty.job.wants_details() {
            let fields = batch.records.schema_ref().fields();
            let texts = row_texts(&batch.records, &rows, self.job.conventions());
            for (Rejection { row, column, reason }, values) in rejections.into_iter().zip(texts) {
                let column =
                    column.and_then(|index| fields.get(index)).map(|field| field.name().clone());
                let location = batch.origin.locate(*row);
                self.record(side, &DirtyRow { location, column, reason: reason.clone(), values })?;
            }
        } else {
            self.tally_dirty(side, rows.len(), batch.num_bytes() * rows.len() / batch.num_rows());
            self.dirty.job.count(rows.len() as u64);
        }
        self.dirty.job.check_count()?;
        Ok(rows.len())
    }

    fn record(&self, side: Side, row: &DirtyRow) -> Result<()> {
        self.tally_dirty(side, 1, row.values.iter().flatten().map(String::len).sum());
        self.dirty.record(self.id, side, row)
    }

    fn tally_dirty(&self, side: Side, rows: usize, bytes: usize) {
        let mut tally = self.ledger.tally();
        tally.dirty[side as usize] += rows as u64;
        tally.dirty_bytes[side as usize] += bytes as u64;
    }
}

/// Starts a named thread, or says that the machine has no more.
pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: String,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, T>> {
    // Expressions are evaluated by recursion, so threads get the stack of a main thread.
    thread::Builder::new().name(name).stack_size(8 << 20).spawn_scoped(scope, work).map_err(
        |error| Error::new(format!("cannot start a thread: {error}")).help("use fewer channels"),
    )
}
