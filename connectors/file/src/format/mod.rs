//! File formats. They turn bytes into batches and back, and know nothing of where files live.

pub(crate) mod charset;
pub(crate) mod column;
pub(crate) mod compression;
pub(crate) mod parquet;
pub(crate) mod text_reader;
pub(crate) mod text_writer;

use std::io::Write;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{Batch, Input, JobContext, Result, Wants};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::column::ColumnEntry;
use crate::listing::Skip;
use crate::partition::FileOutput;
use crate::store::SourceFile;

/// A format that can be read.
pub(crate) trait ReadFormat: Send + Sync + 'static {
    /// The part of one file that a task reads.
    type Part: Serialize + DeserializeOwned;

    /// What the search for its files passes over.
    const SKIP: Skip = Skip::Hidden;

    /// The job's `column` list, from which those that partition folders give are taken out first.
    fn column_list(&mut self) -> &mut Vec<ColumnEntry>;

    /// The columns of `files` in their natural types. There is at least one file.
    fn schema(&mut self, files: &[SourceFile], job: &JobContext) -> Result<SchemaRef>;

    /// As [`datax_arrow_engine::Reader::negotiate`].
    fn negotiate(&mut self, offered: SchemaRef, _wants: &Wants) -> Result<SchemaRef> {
        Ok(offered)
    }

    /// Cuts `file` into about `count` parts, and at least one. Each comes with its size in bytes.
    fn cut(
        &self,
        file: &SourceFile,
        count: usize,
        job: &JobContext,
    ) -> Result<Vec<(Self::Part, u64)>>;

    /// Sends the rows of a part, and advances `output` by its size on the way.
    fn read(
        &self,
        file: &SourceFile,
        part: Self::Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()>;
}

/// A format that can be written.
pub(crate) trait WriteFormat: Send + Sync + 'static {
    /// Whether every task without rows leaves a file, as in DataX, or only a job without rows.
    const EMPTY_FILE_PER_TASK: bool = false;

    /// The name that the job gives a column, in place of the source's.
    fn column_name(&self, index: usize) -> Option<&str>;

    /// Forgets what the job says of a column that names a folder, and so is not in the files.
    fn leave_out(&mut self, index: usize);

    /// The number of columns that the job's own list has. Zero if there is none.
    fn listed_columns(&self) -> usize;

    /// Checks the columns on offer, and says which types it can store them in.
    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants>;

    /// What ends the name of a file, with its dot.
    fn extension(&self) -> &str;

    /// Starts one file.
    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>>;
}

/// Writes one file.
pub(crate) trait Encoder {
    /// Adds rows, and tells how many: those that the format cannot hold go to [`Input::reject`].
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<usize>;

    /// About how large the file would be if it ended now.
    fn size(&self) -> u64;

    /// Ends the file.
    fn finish(self: Box<Self>) -> Result<()>;
}
