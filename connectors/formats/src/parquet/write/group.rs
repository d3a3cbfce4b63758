//! What the open row group asks of each of its columns, and the room that they have.

use std::io;

use arrow::array::ArrayRef;
use datax_arrow_engine::Result;
use parquet::file::writer::SerializedRowGroupWriter;

use super::codec::Compressor;
use super::footer::Sink;
use super::pieces::SpillFile;

/// Columns get at most this many bytes at a time, unless it is a single row.
pub(super) const SLICE_BYTES: usize = 2 << 20;

/// What the open row group may hold in memory.
const ROW_GROUP_MEMORY: usize = 24 << 20;

/// Smaller column chunks waste room, since dictionaries do not pay in them.
const SMALLEST_CHUNK: usize = 128 << 10;
const LARGEST_ROW_GROUP: usize = 256 << 20;

pub(super) type RowGroup<'g, 'a> = SerializedRowGroupWriter<'g, Sink<'a>>;

/// Encodes one top-level column, a row group at a time.
pub(super) trait Column {
    fn write(&mut self, array: &ArrayRef, codec: &mut Compressor) -> Result<()>;

    fn size(&self) -> Size;

    /// Moves its finished pages out of memory, if it can.
    fn spill(&mut self, _file: &mut SpillFile) -> io::Result<()> {
        Ok(())
    }

    /// Moves what was written into `group`, and starts afresh.
    fn flush(&mut self, group: &mut RowGroup<'_, '_>, codec: &mut Compressor) -> Result<()>;
}

/// The bytes of a column in the open row group.
pub(super) struct Size {
    /// About what it will take in the file.
    pub encoded: usize,
    pub memory: usize,
}

/// How much may be held before it is written. The more columns, the less for each.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub memory: usize,
    /// A row group that fills the memory before it has this size goes on in a temporary file.
    pub least_row_group_bytes: usize,
    pub page_bytes: usize,
    pub dictionary_bytes: usize,
}

impl Limits {
    pub fn new(task_memory: usize, columns: usize) -> Self {
        let memory = (task_memory / 2).clamp(1 << 20, ROW_GROUP_MEMORY);
        let share = memory / columns.max(1);
        // Were all of many columns to fill their share, the memory would hold little else.
        let dictionary_share = if columns > 64 { share / 3 } else { share };
        let wished = (columns * SMALLEST_CHUNK).min(LARGEST_ROW_GROUP);
        Self {
            memory,
            least_row_group_bytes: if wished > ROW_GROUP_MEMORY { wished } else { 0 },
            page_bytes: (share / 6).clamp(1 << 10, 256 << 10),
            dictionary_bytes: dictionary_share.clamp(1 << 10, 2 << 20),
        }
    }
}
