//! What changes rows between the reader and the channel.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::JobContext;
use crate::changes::Lineage;
use crate::{Rejection, Result, Want};

/// One entry of a job's `transformer` list.
pub trait Transformer: Send + Sync + 'static {
    /// Binds the step to its input columns, in their natural types, before any row moves.
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>>;

    /// What it drops rows by, as text. Incremental jobs that differ in this have a watermark each.
    fn filter(&self) -> Option<String> {
        None
    }
}

/// A compiled [`Transformer`], shared by all tasks.
pub trait Transform: Send + Sync {
    /// The columns that it puts out.
    fn schema(&self) -> SchemaRef;

    /// Hears what is wanted of each `output` column, and says what it wants of each `input`, which
    /// starts as [`Want::Any`]. Handing a wish on for an untouched column lets the reader parse it
    /// straight into the writer's type.
    fn negotiate(&mut self, _output: &[Want], _input: &mut [Want]) {}

    /// Hears the types that its input will really have. They differ from the natural ones only where
    /// `negotiate` wished for something, and `schema` may change with them.
    fn receive(&mut self, _delivered: &SchemaRef) -> Result<()> {
        Ok(())
    }

    /// Where its columns come from. A job with `changes` needs that.
    #[doc(hidden)]
    fn lineage(&self) -> Option<Lineage> {
        None
    }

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
