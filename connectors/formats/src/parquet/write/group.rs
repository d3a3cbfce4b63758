//! What the open row group asks of each of its columns, and the room that they have.

use arrow::array::ArrayRef;
use datax_arrow_engine::Result;
use parquet::file::writer::SerializedRowGroupWriter;

use super::codec::Compressor;
use super::footer::Sink;

/// Columns get at most this many bytes at a time, unless it is a single row.
pub(super) const SLICE_BYTES: usize = 2 << 20;

const ROW_GROUP_BYTES: usize = 32 << 20;

/// About what a column takes beside its values: spare capacity, and its arrays in each batch.
const COLUMN_OVERHEAD: usize = 24 << 10;

pub(super) type RowGroup<'g, 'a> = SerializedRowGroupWriter<'g, Sink<'a>>;

/// Encodes one top-level column, a row group at a time.
pub(super) trait Column {
    fn write(&mut self, array: &ArrayRef, codec: &mut Compressor) -> Result<()>;

    fn size(&self) -> Size;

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
    pub row_group_bytes: usize,
    pub page_bytes: usize,
    pub dictionary_bytes: usize,
}

impl Limits {
    pub fn new(memory: usize, columns: usize) -> Self {
        let most =
            ROW_GROUP_BYTES.saturating_sub(columns * COLUMN_OVERHEAD).max(ROW_GROUP_BYTES / 4);
        let row_group_bytes = (memory / 2).clamp(1 << 20, most);
        let share = row_group_bytes / columns.max(1);
        // Were all of many columns to fill their share, row groups would hold little else.
        let dictionary_share = if columns > 64 { share / 4 } else { share };
        Self {
            row_group_bytes,
            page_bytes: (share / 8).clamp(1 << 10, 256 << 10),
            dictionary_bytes: dictionary_share.clamp(1 << 10, 2 << 20),
        }
    }
}
