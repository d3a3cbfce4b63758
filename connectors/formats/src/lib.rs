//! File formats: text, Parquet, ORC, JSON, Excel, Arrow and Avro. They turn bytes into batches and back.
//!
//! They know nothing of where files live. A format reads ranges of a [`SourceFile`], and writes to
//! any [`Write`].

pub mod batch_files;
mod block_codec;
mod calendar;
pub mod column;
pub mod compression;
pub mod excel;
mod file_output;
pub mod hive_text;
mod infer;
pub mod json;
mod leaves;
mod lines;
pub mod orc;
pub mod output;
pub mod parquet;
mod range_reader;
mod read_ahead;
pub mod select;
mod size;
mod source;
mod table_top;
pub mod text_reader;
mod text_rows;
pub mod text_writer;
pub mod timestamps;
pub mod uuids;

use std::io::Write;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{Batch, Error, Input, JobContext, Result, Wants};
use serde::{Deserialize, Serialize};

use self::column::ColumnEntry;
pub use self::file_output::{FileOutput, Slot};
pub use self::source::{Fetch, SourceFile};

/// A format that can be read.
pub trait ReadFormat: Send + Sync {
    /// Whether empty files, and those whose names start with `.` or `_`, count as data.
    fn reads_hidden_files(&self) -> bool {
        false
    }

    /// What chooses among the rows of a file, such as the name of a sheet. Empty for all of them.
    fn filter(&self) -> String {
        String::new()
    }

    /// The job's `column` list, from which those that partition folders give are taken out first.
    fn column_list(&mut self) -> &mut Vec<ColumnEntry>;

    /// The columns of `files` in their natural types. There is at least one file.
    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef>;

    /// As [`datax_arrow_engine::Reader::negotiate`].
    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef>;

    /// Cuts `file` into about `count` parts, which is at least 2. Each comes with its size in bytes.
    fn cut(
        &self,
        file: &dyn SourceFile,
        count: usize,
        job: &JobContext,
    ) -> Result<Vec<(Part, u64)>>;

    /// The bytes that reading `part` of a file of `size` starts with.
    fn first_bytes(&self, size: u64, part: &Part) -> Range<u64> {
        match part {
            Part::Whole { .. } => read_ahead::head(size),
            _ => 0..0,
        }
    }

    /// Sends the rows of a part, and advances `output` by its size on the way.
    fn read(
        &self,
        file: &dyn SourceFile,
        part: Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()>;
}

/// The part of one file that a task reads.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// All of it, with the number of extra threads that may parse it.
    Whole { helpers: usize },
    /// Whole rows of plain text, and whether they are the first and the last of the file.
    Rows { bytes: Range<u64>, top: bool, bottom: bool },
    /// Row groups or stripes.
    Groups(Range<usize>),
}

impl Part {
    pub const WHOLE: Self = Self::Whole { helpers: 0 };

    /// Its row groups or stripes, in a file that has `count`.
    fn groups(self, count: usize, file: &dyn SourceFile) -> Result<Range<usize>> {
        match self {
            Self::Whole { .. } => Ok(0..count),
            Self::Groups(groups) if groups.start <= groups.end && groups.end <= count => Ok(groups),
            _ => Err(changed(file)),
        }
    }
}

pub fn changed(file: &dyn SourceFile) -> Error {
    Error::new("the file changed while it was read")
        .at(file.name())
        .help("run the job again when nothing writes to it")
}

/// Spreads the bytes of a row group or a file over its rows or its text, for the progress bar.
struct Progress {
    bytes: u64,
    units: u64,
}

impl Progress {
    fn new(bytes: u64, units: u64) -> Self {
        Self { bytes, units }
    }

    /// The bytes that the next `units` stand for.
    fn step(&mut self, units: u64) -> u64 {
        let units = units.min(self.units);
        let bytes =
            (u128::from(self.bytes) * u128::from(units) / u128::from(self.units.max(1))) as u64;
        (self.bytes, self.units) = (self.bytes - bytes, self.units - units);
        bytes
    }
}

/// A format that can be written.
pub trait WriteFormat: Send + Sync {
    /// Whether every task without rows leaves a file, as in DataX, or only a job without rows.
    fn has_empty_file_per_task(&self) -> bool {
        false
    }

    fn column_list(&mut self) -> &mut dyn ColumnList;

    /// Checks the columns on offer, and says which types it can store them in.
    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants>;

    /// Starts one file.
    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>>;

    /// The format that reads its files' rows as [`Encoder::write`] gives them.
    fn read_back(&self, job: &JobContext) -> Result<Box<dyn ReadFormat>>;
}

/// What a job says of the columns that it writes, by position. It may say nothing.
pub trait ColumnList {
    /// For each entry, the name that it gives.
    fn names(&self) -> Vec<Option<&str>>;

    /// Forgets the entry of a column that names a folder, and so is not in the files.
    fn leave_out(&mut self, index: usize);
}

/// A text file's header.
impl ColumnList for Option<Vec<String>> {
    fn names(&self) -> Vec<Option<&str>> {
        self.iter().flatten().map(|name| Some(name.as_str())).collect()
    }

    fn leave_out(&mut self, index: usize) {
        self.iter_mut().for_each(|names| drop(names.remove(index)));
    }
}

/// Writes one file.
pub trait Encoder {
    /// Adds rows, and gives their columns: as they will read back, if [`Input::is_verified`]. Rows
    /// that the format cannot hold go to [`Input::reject`].
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>>;

    /// About how large the file would be if it ended now.
    fn size(&self) -> u64;

    /// Ends the file.
    fn finish(self: Box<Self>) -> Result<()>;
}
