//! One Parquet file: its footer, and its row groups as batches that are bounded in bytes.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{Field, Fields, Schema};
use bytes::Bytes;
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{BATCH_BYTES, Error, Rejection, Result, unless_it_panics};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
    RowGroupMetaData,
};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescriptor;

use super::pages::Pages;
use super::rebase::{Calendar, Rebase};
use super::types::{Types, is_raw, with_raw_leaves};
use super::values::{self, Leaf};
use super::views::without_views;
use crate::size::slices;
use crate::timestamps::Precision;
use crate::{SourceFile, leaves, read_ahead};

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
const LARGEST_FOOTER: u64 = 256 << 20;

const BATCH_ROWS: u64 = 1 << 14;

/// The pages of one column that one batch may hold on to.
const PINNED_BYTES: u64 = 16 << 20;

/// A column chunk above this size is checked for stretches of large rows before it is read.
const SURVEYED_CHUNK: i64 = 48 << 20;

pub(super) struct ParquetFile<'a> {
    source: &'a dyn SourceFile,
    metadata: ArrowReaderMetadata,
    types: Types,
    rebase: Rebase,
}

/// What a file does not say of its dates and timestamps.
#[derive(Clone, Copy)]
pub(super) struct Times<'a> {
    pub precision: &'a Precision,
    /// Whether an INT96 is a timestamp without a time zone.
    pub int96_is_local: bool,
    pub calendar: Option<Calendar>,
    pub job_zone: &'a Zone,
}

impl<'a> ParquetFile<'a> {
    pub fn open(source: &'a dyn SourceFile, times: Times<'_>) -> Result<Self> {
        let bytes = read_footer(source)?;
        decode(source, || -> ParquetResult<_> {
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let parse = |options: &ParquetMetaDataOptions| {
                ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(options))
                    .map(with_row_count)
            };
            let mut footer = Arc::new(parse(&options)?);
            // An embedded Arrow schema only refines types, so a file is read without a bad one.
            let natural = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new())
                .or_else(|_| {
                let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
                ArrowReaderMetadata::try_new(footer.clone(), options)
            })?;
            let rebase = Rebase::new(footer.file_metadata(), times.calendar, times.job_zone);
            let types = Types::new(&natural, times.precision, !times.int96_is_local, &rebase);

            let stored = natural.parquet_schema();
            if stored.columns().iter().any(|leaf| is_raw(leaf.self_type())) {
                let raw = SchemaDescriptor::new(with_raw_leaves(&stored.root_schema_ptr())?);
                footer = Arc::new(parse(&options.with_schema(Arc::new(raw)))?);
            }
            let decoded = Arc::new(Schema::new(types.decoded.clone()));
            let options = ArrowReaderOptions::new().with_schema(decoded);
            let metadata = ArrowReaderMetadata::try_new(footer, options)?;
            Ok(Self { source, metadata, types, rebase })
        })
    }

    /// The columns, in the types that [`Self::read`] gives.
    pub fn fields(&self) -> &Fields {
        &self.types.fields
    }

    pub fn stored_schema(&self) -> &SchemaDescriptor {
        self.metadata.parquet_schema()
    }

    /// Whether a column is an INT96 or holds one.
    pub fn has_int96(&self, column: usize) -> bool {
        self.types.leaves[column].iter().any(|leaf| matches!(leaf, Leaf::Int96 { .. }))
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// The chunks of a row group that make up the given columns, and the mask that selects them.
    fn chunks(
        &self,
        row_group: usize,
        columns: &[usize],
    ) -> (Vec<&ColumnChunkMetaData>, ProjectionMask) {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let chunks = self.row_groups()[row_group].columns().iter().enumerate();
        (chunks.filter(|(at, _)| mask.leaf_included(*at)).map(|(_, chunk)| chunk).collect(), mask)
    }

    /// Asks for the first pages of the given columns.
    pub fn fetch(&self, row_group: usize, columns: &[usize], memory: usize) -> Result<Pages> {
        let is_empty = self.row_groups()[row_group].num_rows() == 0;
        let chunks = if is_empty { Vec::new() } else { self.chunks(row_group, columns).0 };
        decode(self.source, || Pages::new(self.source, &chunks, memory))
    }

    /// Passes on the rows of a row group with the given columns, which are in rising order, for as
    /// long as `send` wants more. Rejections name their column by its position in the file.
    pub fn read(
        &self,
        row_group: usize,
        columns: &[usize],
        pages: Pages,
        mut send: impl FnMut(RecordBatch, Vec<Rejection>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let group = &self.row_groups()[row_group];
        let rows = decode(self.source, || u64::try_from(group.num_rows()))?;
        if rows == 0 {
            return Ok(());
        }
        let (chunks, mask) = self.chunks(row_group, columns);
        let reader = decode(self.source, || {
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), self.metadata.clone())
                .with_batch_size(batch_rows(rows, &chunks, &pages)? as usize)
                .with_row_groups(vec![row_group])
                .with_projection(mask)
                .build()
        });
        pages.check_store()?;
        let mut reader = reader?;

        let fields = columns.iter().map(|at| Field::clone(&self.fields()[*at]).with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
        let mut found = 0;
        loop {
            let next = decode(self.source, || reader.next().transpose());
            pages.check_store()?;
            let Some(records) = next? else { break };
            found += records.num_rows() as u64;
            if found > rows {
                break;
            }
            for slice in slices(&records, usize::MAX, 2 * BATCH_BYTES) {
                let (arrays, rejections) = self.finish(&slice, columns)?;
                let options =
                    arrow::array::RecordBatchOptions::new().with_row_count(Some(slice.num_rows()));
                let records = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
                if send(records, rejections)?.is_break() {
                    return Ok(());
                }
            }
        }
        match found == rows {
            true => Ok(()),
            false => Err(corrupt(
                self.source,
                format_args!("row group {row_group} does not have the {rows} rows that it states"),
            )),
        }
    }

    /// The `decoded` columns, which are at these positions, in the types of [`Self::fields`].
    fn finish(
        &self,
        decoded: &RecordBatch,
        columns: &[usize],
    ) -> Result<(Vec<ArrayRef>, Vec<Rejection>)> {
        let (mut arrays, mut rejections, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for (array, &column) in decoded.columns().iter().zip(columns) {
            let (array, steps) = (without_views(array)?, &self.types.leaves[column]);
            let array = values::finish(&array, steps, &self.rebase, &mut faults)?;
            // The parts of a nested column get the marks of their logical types.
            arrays.push(cast(&array, self.fields()[column].data_type())?);
            rejections.extend(leaves::rejections(&mut faults, column));
        }
        Ok((arrays, rejections))
    }
}

/// Some writers leave the file's number of rows at 0, and the crate would then decode none.
fn with_row_count(footer: ParquetMetaData) -> ParquetMetaData {
    let file = footer.file_metadata();
    if file.num_rows() > 0 {
        return footer;
    }
    let rows =
        footer.row_groups().iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    let (writer, keys) = (file.created_by().map(str::to_owned), file.key_value_metadata().cloned());
    let file = FileMetaData::new(file.version(), rows, writer, keys, file.schema_descr_ptr(), None);
    ParquetMetaData::new(file, footer.row_groups().to_vec())
}

fn read_footer(source: &dyn SourceFile) -> Result<Bytes> {
    let refuse = |cause, remedy| Err(Error::new(cause).at(source.name()).help(remedy));
    let size = source.size();
    let _footer = source.preload(read_ahead::tail(size));
    let tail = source.bytes(size.saturating_sub(8)..size)?;
    match tail.split_first_chunk() {
        Some((length, MAGIC)) => {
            let length = u64::from(u32::from_le_bytes(*length));
            if length + 12 > size || length > LARGEST_FOOTER {
                return Err(corrupt(source, format_args!("its footer claims {length} bytes")));
            }
            source.bytes(size - 8 - length..size - 8)
        }
        Some((_, ENCRYPTED_MAGIC)) => {
            refuse("the Parquet file is encrypted", "decrypt it with the tool that wrote it")
        }
        _ if source.bytes(0..size.min(4))? == MAGIC => refuse(
            "the Parquet file is cut short: it has no footer",
            "wait until it is completely written, or copy it again",
        ),
        _ => refuse(
            "this is not a Parquet file",
            "narrow `path` to the Parquet files, or use the reader for this format",
        ),
    }
}

fn corrupt(source: &dyn SourceFile, cause: impl Display) -> Error {
    Error::new(format!("the Parquet file is corrupt or unsupported: {cause}"))
        .at(source.name())
        .help("check that the tool that wrote it can read it, and write or copy it again")
}

/// Runs a step of the `parquet` crate, which answers some corrupt input with a panic.
fn decode<T, E: Display>(
    source: &dyn SourceFile,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match unless_it_panics(step) {
        Some(result) => result.map_err(|error| {
            let text = error.to_string();
            corrupt(source, text.rsplit("Parquet error: ").next().unwrap_or_default())
        }),
        None => Err(corrupt(source, "its data cannot be decoded")),
    }
}

/// How many rows to decode at a time, so that they come to about [`BATCH_BYTES`].
fn batch_rows(rows: u64, chunks: &[&ColumnChunkMetaData], pages: &Pages) -> ParquetResult<u64> {
    let mut bytes = 0u64;
    let mut max_rows = BATCH_ROWS;
    for chunk in chunks {
        let values = chunk.num_values().max(1) as u64;
        let mut stored = chunk.uncompressed_size();
        if chunk.column_descr().path().parts().len() > 1 {
            // Nested strings are copied out of their dictionary.
            stored = stored.max(chunk.unencoded_byte_array_data_bytes().unwrap_or_default());
        }
        bytes = bytes.saturating_add((stored as u64).max(values.saturating_mul(8)));
        let varies = chunk.column_type() == Physical::BYTE_ARRAY || values > rows;
        if varies && chunk.uncompressed_size() > SURVEYED_CHUNK {
            let values_per_row = values.div_ceil(rows);
            max_rows = max_rows.min(values_within_budget(&pages.survey(chunk)?) / values_per_row);
        }
    }
    // Very wide rows get larger batches, or the cost of each column would outweigh its values.
    let budget = BATCH_BYTES.max(chunks.len() * 4096) as u64;
    Ok((budget / bytes.div_ceil(rows).max(1)).min(max_rows).max(1))
}

/// The most values that can be read from anywhere in `pages`, given as values and bytes, while the
/// pages between the first and the last stay within [`PINNED_BYTES`].
fn values_within_budget(pages: &[(u64, u64)]) -> u64 {
    let (mut first, mut values, mut bytes, mut most) = (0, 0, 0, u64::MAX);
    for (last, page) in pages.iter().enumerate() {
        (values, bytes) = (values + page.0, bytes + page.1);
        while bytes > PINNED_BYTES && first < last {
            most = most.min(values);
            (values, bytes) = (values - pages[first].0, bytes - pages[first].1);
            first += 1;
        }
    }
    most
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_of_large_rows_shortens_batches_and_a_single_one_does_not() {
        let small = vec![(20_000, 1 << 20); 100];
        let stretch = [&small[..], &[(1, 4 << 20); 600]].concat();
        assert_eq!(values_within_budget(&stretch), 5);
        let single = [&small[..], &[(1, 80 << 20)], &small[..]].concat();
        assert!(values_within_budget(&single) > BATCH_ROWS);
    }
}
