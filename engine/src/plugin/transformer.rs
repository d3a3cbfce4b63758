//! What changes rows between the reader and the channel.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::JobContext;
use crate::{Rejection, Result, Want};

/// One entry of a job's `transformer` list.
pub trait Transformer: Send + Sync + 'static {
    /// Binds the step to its input columns, before any row moves. It is called twice: with the
    /// reader's natural types, and again with those that the reader will deliver.
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>>;
}

/// A compiled [`Transformer`], shared by all tasks.
pub trait Transform: Send + Sync {
    /// The columns that it puts out.
    fn schema(&self) -> SchemaRef;

    /// What it wants for each input column, given what is wanted of each output column. A column
    /// that passes through untouched hands the wish on.
    fn input_wants(&self, output: &[Want]) -> Vec<Want>;

    /// Maps a batch to a batch.
    fn apply(&self, records: &RecordBatch) -> Result<Transformed>;
}

/// What a [`Transform`] made of a batch.
#[derive(Debug)]
pub struct Transformed {
    /// The rows that go on, in their order.
    pub records: RecordBatch,
    /// Which input rows those are, unless they are all there.
    pub kept: Option<BooleanArray>,
    /// The input rows that failed. The other missing ones count as filtered.
    pub rejections: Vec<Rejection>,
}
