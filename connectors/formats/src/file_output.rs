//! Where a format sends the rows of one file.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use datax_arrow_engine::{Batch, DirtyRow, JobContext, Output, Rejection, Result};

use crate::select::conform;

/// Where a column of the output comes from.
#[derive(Clone, Copy)]
pub enum Slot {
    /// The format's column with this index.
    File(usize),
    /// The constant with this index.
    Constant(usize),
}

/// An [`Output`] that adds columns with one value for the whole file, such as its partition's, and
/// gives each column the output's type.
pub struct FileOutput<'a, 'task> {
    output: &'a mut Output<'task>,
    order: &'a [Slot],
    constants: Vec<ArrayRef>,
}

impl<'a, 'task> FileOutput<'a, 'task> {
    /// `order` has a slot for each column of `output`. Each constant is an array of one value.
    pub fn new(output: &'a mut Output<'task>, order: &'a [Slot], constants: Vec<ArrayRef>) -> Self {
        Self { output, order, constants }
    }

    pub(crate) fn job(&self) -> &'task JobContext {
        self.output.job()
    }

    pub(crate) fn send(&mut self, batch: Batch) -> Result<()> {
        self.send_except(batch, Vec::new())
    }

    pub(crate) fn send_except(
        &mut self,
        batch: Batch,
        mut rejections: Vec<Rejection>,
    ) -> Result<()> {
        let (rows, order) = (batch.num_rows(), self.order);
        for rejection in &mut rejections {
            rejection.column = order.iter().position(
                |slot| matches!(slot, Slot::File(index) if Some(*index) == rejection.column),
            );
        }
        let (schema, mut columns) = (self.output.schema(), Vec::new());
        for (at, (slot, field)) in order.iter().zip(schema.fields()).enumerate() {
            let array = match *slot {
                Slot::File(index) => batch.records.column(index).clone(),
                Slot::Constant(index) => {
                    take(&self.constants[index], &UInt32Array::from_value(0, rows), None)?
                }
            };
            let conventions = self.job().conventions();
            columns.push(conform(&array, field.data_type(), conventions, (at, &mut rejections))?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let records = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
        self.output.send_except(Batch { records, origin: batch.origin }, rejections)
    }

    pub(crate) fn reject(&mut self, row: DirtyRow) -> Result<()> {
        self.output.reject(row)
    }

    pub(crate) fn advance(&mut self, size: u64) {
        self.output.advance(size);
    }
}
