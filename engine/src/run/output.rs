//! The reader's end of a task: transformers, throttle, then the channel.

use std::time::Instant;

use arrow::datatypes::SchemaRef;

use super::task::Task;
use super::throttle::Throttle;
use crate::checksum::Checksum;
use crate::tally::Side;
use crate::{Batch, DirtyRow, Error, JobContext, Rejection, Result, Transform};

/// A transformer can make rows far wider, so it gets no more than these at once.
const TRANSFORMED_ROWS: usize = 16 << 10;

/// Where a [`crate::Reader`] sends the rows of its split.
pub struct Output<'a> {
    pub(super) task: &'a Task<'a>,
    pub(super) schema: &'a SchemaRef,
    pub(super) transforms: &'a [Box<dyn Transform>],
    pub(super) throttle: Throttle<'a>,
    /// The rows that it still takes, if the job wants only the first ones.
    pub(super) room: Option<u64>,
}

impl<'a> Output<'a> {
    /// The job that the task belongs to.
    pub fn job(&self) -> &'a JobContext {
        self.task.job
    }

    /// The task, for its number, messages and warnings.
    pub fn task(&self) -> &'a Task<'a> {
        self.task
    }

    /// The schema that every batch must have: the one that `negotiate` gave.
    pub fn schema(&self) -> &'a SchemaRef {
        self.schema
    }

    /// Sends rows on, waiting while the channel is full. Fails once the job has been stopped.
    pub fn send(&mut self, batch: Batch) -> Result<()> {
        self.task.job.check_cancelled()?;
        if batch.records.schema_ref().fields() != self.schema.fields() {
            let (sent, announced) = (batch.records.schema(), self.schema);
            return Err(Error::new(format!("the reader sent {sent}, but announced {announced}")));
        }
        self.task.job.check_row_size(batch.num_bytes() / batch.num_rows().max(1))?;
        if self.task.attempt.state().source.is_some() {
            let more = Checksum::of(batch.records.columns())?;
            self.task.attempt.state().source.get_or_insert_default().add(&more);
        }
        if self.transforms.is_empty() {
            return self.push(batch);
        }
        let rows = batch.num_rows();
        (0..rows).step_by(TRANSFORMED_ROWS).try_for_each(|offset| {
            let batch = self.transform(batch.slice(offset, TRANSFORMED_ROWS.min(rows - offset)))?;
            self.push(batch)
        })
    }

    /// Sends the rows that none of `rejections` names, and counts the others as dirty.
    pub fn send_except(&mut self, batch: Batch, rejections: Vec<Rejection>) -> Result<()> {
        self.task.reject_rows(Side::Reader, &batch, &rejections)?;
        self.send(batch.without(&rejections)?)
    }

    /// Leaves out a row that could not be read. Fails once the error limit is passed.
    pub fn reject(&mut self, row: DirtyRow) -> Result<()> {
        self.task.reject(Side::Reader, &row)
    }

    /// Moves the progress bar on by a part of the split's size.
    pub fn advance(&mut self, size: u64) {
        self.task.ledger.tally().advanced += size;
    }

    /// Stops the reader once there is no more room.
    pub(super) fn push(&mut self, batch: Batch) -> Result<()> {
        let Some(room) = self.room else { return self.push_all(batch) };
        let rows = room.min(batch.num_rows() as u64);
        self.push_all(batch.slice(0, rows as usize))?;
        self.room = Some(room - rows);
        if rows < room { Ok(()) } else { Err(Error::cancelled()) }
    }

    fn push_all(&self, batch: Batch) -> Result<()> {
        let (rows, bytes) = (batch.num_rows(), batch.num_bytes());
        let step = self.throttle.rows_per_step(rows, bytes);
        for offset in (0..rows).step_by(step) {
            let length = step.min(rows - offset);
            let size = bytes * (offset + length) / rows - bytes * offset / rows;
            let throttled = self.throttle.wait(length, size, self.task.job)?;
            let piece = if length == rows { batch.clone() } else { batch.slice(offset, length) };
            let blocked = self.task.channel.push(piece, size)?;
            let mut tally = self.task.ledger.tally();
            tally.sent += length as u64;
            tally.sent_bytes += size as u64;
            tally.throttled += throttled;
            tally.reader_blocked += blocked;
        }
        Ok(())
    }

    pub(super) fn transform(&self, mut batch: Batch) -> Result<Batch> {
        let start = Instant::now();
        for transform in self.transforms {
            let transformed = transform.apply(&batch.records)?;
            let dirty =
                self.task.reject_rows(Side::Transformer, &batch, &transformed.rejections)?;
            let gone = batch.num_rows() - transformed.records.num_rows();
            self.task.ledger.tally().filtered += (gone - dirty) as u64;
            let origin = match &transformed.kept {
                Some(kept) => batch.origin.filter(kept),
                None => batch.origin,
            };
            batch = Batch { records: transformed.records, origin };
        }
        let mut tally = self.task.ledger.tally();
        tally.transformed += batch.num_rows() as u64;
        tally.transform_time += start.elapsed();
        Ok(batch)
    }
}
