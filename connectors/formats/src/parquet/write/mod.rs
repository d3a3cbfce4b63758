//! Writes Parquet that warehouses read: version 1 data pages, plain or with a dictionary.
//!
//! The `parquet` crate lays out the file and encodes nested columns. Flat columns are encoded here,
//! which takes a fraction of the time.

mod booleans;
mod chunk;
mod codec;
mod column;
mod compatibility;
mod dictionary;
mod file;
mod footer;
mod group;
mod key;
mod logical;
mod nested;
mod numbers;
mod physical;
mod pieces;
mod rle;
mod strings;
#[cfg(test)]
mod tests;

use std::io::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datax_arrow_engine::{
    Batch, DeclaredType, Error, Input, JobContext, Logical, Result, Want, Wants, decimal_type,
};
use parquet::basic::Type as Physical;
use parquet::schema::types::SchemaDescriptor;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::codec::Codec;
pub use self::compatibility::Compatibility;
pub use self::file::FileEncoder;
use self::group::Limits;
use super::{ParquetRead, ParquetReadOptions, from_parquet};
use crate::column::ColumnEntry;
use crate::output::{OutputColumn, OutputColumns, Storing};
use crate::select::Selection;
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ParquetWriteOptions {
    /// How pages are compressed.
    pub compress: Codec,
    /// Which readers the types are chosen for.
    pub compatibility: Compatibility,
    /// Whether an INT96 is a timestamp without a time zone, as in Impala.
    #[serde(skip)]
    pub int96_is_local: bool,
}

/// The Parquet format, for writing.
pub struct ParquetWrite {
    options: ParquetWriteOptions,
    columns: OutputColumns,
}

impl ParquetWrite {
    pub fn new(options: ParquetWriteOptions, columns: OutputColumns) -> Self {
        Self { options, columns }
    }
}

impl WriteFormat for ParquetWrite {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.columns
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let ParquetWriteOptions { compatibility, int96_is_local, .. } = self.options;
        let mut types = self.columns.wanted(offered)?;
        self.columns.check_names(offered)?;
        for (index, (field, wanted)) in offered.fields().iter().zip(&mut types).enumerate() {
            if let DataType::Timestamp(unit, zone) = wanted {
                if compatibility == Compatibility::Hive {
                    // An INT96 does not say which of the two it is, so all are made the same.
                    *zone = (!int96_is_local).then(|| "UTC".into());
                } else if self.columns.is_declared(index) {
                    // Spark cannot read nanoseconds in any other form than INT96.
                    *unit = TimeUnit::Microsecond;
                }
            }
            physical::parquet_type(&self.columns.stored(index, field, wanted), compatibility)?;
        }
        let mut wants = self.columns.wants(types);
        for (index, (field, want)) in offered.fields().iter().zip(&mut wants.columns).enumerate() {
            let has_own_type = matches!(Logical::of(field), Some(Logical::Uuid | Logical::Json))
                && self.columns.keeps_logical_type(index);
            if has_own_type && want.data_type() == Some(&DataType::Utf8) {
                *want = Want::Any;
            }
        }
        Ok(wants)
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        let storing = self.columns.storing(schema, job)?;
        let limits = Limits::new(job.memory_per_channel(), storing.schema.flattened_fields().len());
        let ParquetWriteOptions { compress, compatibility, .. } = self.options;
        let file =
            FileEncoder::new(storing.schema.fields(), compress, compatibility, limits, sink)?;
        Ok(Box::new(ParquetEncoder { file, storing }))
    }

    fn read_back(&self, _: &JobContext) -> Result<Box<dyn ReadFormat>> {
        let all = Selection::new(vec![ColumnEntry::ALL]);
        let int96_is_local = self.options.int96_is_local;
        let options = ParquetReadOptions { int96_is_local, ..ParquetReadOptions::default() };
        Ok(Box::new(ParquetRead::new(all, options)))
    }
}

struct ParquetEncoder<'a> {
    file: FileEncoder<'a>,
    storing: Storing,
}

impl Encoder for ParquetEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        let batch = self.storing.convert(batch, input)?;
        self.file.append(&batch.records)?;
        Ok(batch.records.columns().to_vec())
    }

    fn size(&self) -> u64 {
        self.file.size()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish().map(drop)
    }
}

/// The columns that the text of a Parquet schema, `message m { ... }`, describes.
pub fn columns_of_schema(text: &str) -> Result<(OutputColumns, Compatibility)> {
    const DEEPEST: usize = 256;
    if text.matches('{').count() > DEEPEST {
        return Err(Error::new(format!("it has more than {DEEPEST} groups")));
    }
    let message = parquet::schema::parser::parse_message_type(text).map_err(from_parquet)?;
    let schema = SchemaDescriptor::new(message.into());
    let arrow = parquet::arrow::parquet_to_arrow_schema(&schema, None).map_err(from_parquet)?;
    let mut compatibility = Compatibility::Hive;
    let mut column = Vec::new();
    for (field, stored) in arrow.fields().iter().zip(schema.root_schema().get_fields()) {
        let declared = match field.data_type() {
            nested if nested.is_nested() => None,
            DataType::Timestamp(..) => Some(DeclaredType::Timestamp),
            &DataType::Decimal128(p, s) => decimal_type(p, s).map(DeclaredType::Exact),
            other => Some(DeclaredType::Exact(crate::output::portable(other))),
        };
        if matches!(field.data_type(), DataType::Timestamp(..) | DataType::Decimal128(..))
            && matches!(stored.get_physical_type(), Physical::INT32 | Physical::INT64)
        {
            compatibility = Compatibility::Standard;
        }
        column.push(OutputColumn { name: Some(field.name().clone()), declared, is_assumed: false });
    }
    Ok((OutputColumns { column, logical_types: Some(false) }, compatibility))
}
