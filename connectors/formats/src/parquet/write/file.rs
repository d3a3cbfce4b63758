//! Writes one file: cuts rows into row groups by bytes, and hands each column to its encoder.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema};
use datax_arrow_engine::{JobContext, Result};
use parquet::basic::Compression;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::codec::{Codec, Compressor};
use super::compatibility::Compatibility;
use super::footer::{self, Sink};
use super::group::{Column, Limits, SLICE_BYTES, Size};
use super::logical::Annotations;
use super::nested::{NestedColumn, embed_schema};
use super::physical::{flat_column, parquet_type};
use super::pieces::SpillFile;
use crate::parquet::from_parquet;
use crate::size::slices;

const SLICE_ROWS: usize = 1 << 14;

const ROW_GROUP_ROWS: usize = 1 << 20;

/// About what one column chunk adds to the footer.
const FOOTER_BYTES_PER_CHUNK: usize = 100;

/// Writes one Parquet file. Fields keep their ids.
pub struct FileEncoder<'a> {
    file: SerializedFileWriter<Sink<'a>>,
    columns: Vec<Box<dyn Column>>,
    annotations: Vec<Annotations>,
    compressor: Compressor,
    limits: Limits,
    open_rows: usize,
    spill: Option<SpillFile>,
}

impl<'a> FileEncoder<'a> {
    /// Starts a file with `fields`, for a table that has chosen their types itself.
    pub fn standard(
        fields: &Fields,
        codec: Codec,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Self> {
        let leaves = Schema::new(fields.clone()).flattened_fields().len();
        let limits = Limits::new(job.memory_per_channel(), leaves);
        Self::new(fields, codec, Compatibility::Standard, limits, sink)
    }

    /// Starts a file with `fields`, which have the types that the format asked for.
    pub(super) fn new(
        fields: &Fields,
        codec: Codec,
        compatibility: Compatibility,
        limits: Limits,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Self> {
        let annotations: Vec<_> =
            fields.iter().map(|field| Annotations::new(field, compatibility)).collect();
        let fields: Fields = annotations.iter().map(|column| column.field.clone()).collect();
        let types = annotations.iter().map(|column| {
            column.add_to(&parquet_type(&column.field, compatibility)?).map_err(from_parquet)
        });
        let root = Type::group_type_builder("schema").with_fields(types.collect::<Result<_>>()?);
        let root = Arc::new(root.build().map_err(from_parquet)?);
        let mut properties = properties(codec, limits);
        embed_schema(&Schema::new(fields.clone()), &mut properties);
        let properties = Arc::new(properties);

        let descriptors = SchemaDescriptor::new(root.clone());
        let mut leaves = (0..descriptors.num_columns()).peekable();
        let mut columns = Vec::with_capacity(fields.len());
        for (index, (field, stored)) in fields.iter().zip(root.get_fields()).enumerate() {
            let own = || leaves.next_if(|leaf| descriptors.get_column_root_idx(*leaf) == index);
            let leaf = std::iter::from_fn(own).last().map(|leaf| descriptors.column(leaf));
            columns.push(
                match leaf.and_then(|leaf| flat_column(field.data_type(), leaf, limits)) {
                    Some(column) => column,
                    None => Box::new(NestedColumn::new(field, stored, &properties)?),
                },
            );
        }
        let file = SerializedFileWriter::new(Sink::new(sink), root, properties);
        let mut file = file.map_err(from_parquet)?;
        if compatibility == Compatibility::Hive {
            // Without this, Hive takes dates before 1582 for Julian ones.
            let flag = KeyValue::new("writer.date.proleptic".to_owned(), "true".to_owned());
            file.append_key_value_metadata(flag);
        }
        Ok(Self {
            file,
            columns,
            annotations,
            compressor: Compressor::new(codec),
            limits,
            open_rows: 0,
            spill: None,
        })
    }

    pub fn append(&mut self, records: &RecordBatch) -> Result<()> {
        for slice in slices(records, SLICE_ROWS, SLICE_BYTES) {
            let columns = self.columns.iter_mut().zip(&self.annotations);
            for ((column, annotations), array) in columns.zip(slice.columns()) {
                annotations
                    .encode(array)
                    .and_then(|array| column.write(&array, &mut self.compressor))
                    .map_err(|error| {
                        error.at(format_args!("column `{}`", annotations.field.name()))
                    })?;
            }
            self.open_rows += slice.num_rows();
            if self.open_rows >= ROW_GROUP_ROWS || !self.make_room() {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    /// Tells whether the open row group can take more rows.
    fn make_room(&mut self) -> bool {
        let Size { encoded, memory } = self.open_size();
        if memory < self.limits.memory {
            return true;
        }
        // Without a temporary file, row groups are only smaller.
        encoded < self.limits.least_row_group_bytes
            && self.spill_pages().is_ok()
            && self.open_size().memory < self.limits.memory / 8 * 7
    }

    fn spill_pages(&mut self) -> io::Result<()> {
        let file = match &mut self.spill {
            Some(file) => file,
            none => none.insert(SpillFile::new()?),
        };
        self.columns.iter_mut().try_for_each(|column| column.spill(file))
    }

    fn open_size(&self) -> Size {
        let mut total = Size { encoded: 0, memory: 0 };
        for Size { encoded, memory } in self.columns.iter().map(|column| column.size()) {
            total = Size { encoded: total.encoded + encoded, memory: total.memory + memory };
        }
        total
    }

    pub fn size(&self) -> u64 {
        let open = self.open_size().encoded;
        let chunks = (self.file.flushed_row_groups().len() + 1) * self.columns.len();
        (self.file.bytes_written() + open + chunks * FOOTER_BYTES_PER_CHUNK) as u64
    }

    pub fn finish(mut self) -> Result<ParquetMetaData> {
        self.end_row_group()?;
        footer::finish(self.file)
    }

    fn end_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.open_rows) == 0 {
            return Ok(());
        }
        self.spill = None;
        let mut group = self.file.next_row_group().map_err(from_parquet)?;
        for column in &mut self.columns {
            column.flush(&mut group, &mut self.compressor)?;
        }
        group.close().map(drop).map_err(from_parquet)
    }
}

/// The settings of the file, and of the columns that the `parquet` crate encodes.
fn properties(codec: Codec, limits: Limits) -> WriterProperties {
    WriterProperties::builder()
        .set_created_by(concat!("datax-arrow version ", env!("CARGO_PKG_VERSION")).to_owned())
        // The crate makes a page one LZ4 block, which may be more than Spark can decode.
        .set_compression(if codec == Codec::Lz4 { Compression::SNAPPY } else { codec.into() })
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(limits.page_bytes)
        .set_dictionary_page_size_limit(limits.dictionary_bytes)
        .build()
}
