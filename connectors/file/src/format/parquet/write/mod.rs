//! Writes Parquet that warehouses read: version 1 data pages, plain or with a dictionary.
//!
//! The `parquet` crate lays out the file and encodes nested columns. Flat columns are encoded here,
//! which takes a fraction of the time.

mod booleans;
mod chunk;
mod codec;
mod column;
mod dictionary;
mod file;
mod nested;
mod numbers;
mod physical;
mod rle;
mod strings;
#[cfg(test)]
mod tests;
mod types;

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{Batch, DeclaredType, Error, Input, JobContext, Result, Want, Wants};
use schemars::JsonSchema;
use serde::Deserialize;

use self::codec::Codec;
use self::file::{FileEncoder, Limits};
use crate::format::{Encoder, WriteFormat};

/// The parameters of every plugin that writes Parquet.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ParquetWriteOptions {
    /// How pages are compressed.
    pub compress: Codec,
    /// Which readers the types are chosen for.
    pub compatibility: Compatibility,
    /// The name and type of each column, by position. Without it, they are the source's.
    pub column: Vec<OutputColumn>,
}

/// Which readers the types of a Parquet file are chosen for.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compatibility {
    /// Timestamps in microseconds, and decimals of up to 18 digits as integers.
    #[default]
    Standard,
    /// INT96 timestamps and fixed-length decimals, for Hive 2 and 3 and older Impala.
    Hive,
}

/// One column of the file.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct OutputColumn {
    /// Its name. Without one, it keeps the source's.
    pub name: Option<String>,
    /// The type to convert it to. Without one, it keeps the source's.
    #[serde(rename = "type")]
    pub declared: Option<DeclaredType>,
}

/// The Parquet format, for writing.
pub(crate) struct ParquetWrite {
    options: ParquetWriteOptions,
}

impl ParquetWrite {
    pub fn new(options: ParquetWriteOptions) -> Self {
        Self { options }
    }

    fn name<'a>(&'a self, index: usize, field: &'a Field) -> &'a str {
        self.column_name(index).unwrap_or(field.name())
    }

    /// The file's column for one that arrives as `wanted`.
    fn stored(&self, index: usize, field: &Field, wanted: &DataType) -> Field {
        let stored = if types::is_spelt_out(wanted) { &DataType::Utf8 } else { wanted };
        Field::new(self.name(index, field), stored.clone(), true)
    }

    /// Hive, Spark and DuckDB ignore the letter case of names, and refuse or rename repeats.
    fn check_names(&self, fields: &Fields) -> Result<()> {
        let mut seen = HashMap::new();
        for (index, field) in fields.iter().enumerate() {
            let name = self.name(index, field);
            if let Some(earlier) = seen.insert(name.to_lowercase(), index) {
                return Err(Error::new(format!(
                    "columns {earlier} and {index} are both named `{name}`"
                ))
                .key("column")
                .help("give each column a name of its own in `column`"));
            }
        }
        Ok(())
    }
}

impl WriteFormat for ParquetWrite {
    fn column_name(&self, index: usize) -> Option<&str> {
        self.options.column.get(index)?.name.as_deref().map(str::trim)
    }

    fn leave_out(&mut self, index: usize) {
        self.options.column.remove(index);
    }

    fn listed_columns(&self) -> usize {
        self.options.column.len()
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let (listed, width) = (self.options.column.len(), offered.fields().len());
        if width == 0 {
            return Err(Error::new("a Parquet file needs a column, and the reader gives none"));
        }
        if listed != 0 && listed != width {
            return Err(Error::new(format!("it lists {listed} columns, but rows have {width}"))
                .key("column")
                .help("list one entry for each of the reader's columns, in the same order"));
        }
        self.check_names(offered.fields())?;
        let mut columns = Vec::with_capacity(width);
        for (index, field) in offered.fields().iter().enumerate() {
            let declared = self.options.column.get(index).and_then(|c| c.declared.as_ref());
            let wanted = types::wanted(field, declared, self.options.compatibility);
            physical::parquet_type(
                &self.stored(index, field, &wanted),
                self.options.compatibility,
            )?;
            columns.push(Want::Type(wanted));
        }
        Ok(Wants::new(columns))
    }

    fn extension(&self) -> &str {
        ".parquet"
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        let (mut fields, mut renderers) = (Vec::new(), Vec::new());
        for (index, field) in schema.fields().iter().enumerate() {
            fields.push(self.stored(index, field, field.data_type()));
            if types::is_spelt_out(field.data_type()) {
                let renderer = TextRenderer::new(field, None, job.conventions())?;
                renderers.push((index, renderer.with_fractions()));
            }
        }
        let schema = Arc::new(Schema::new(fields));
        let limits = Limits::new(job.memory_per_channel(), schema.flattened_fields().len());
        let ParquetWriteOptions { compress, compatibility, .. } = self.options;
        let file = FileEncoder::new(schema.fields(), compress, compatibility, limits, sink)?;
        Ok(Box::new(ParquetEncoder { file, schema, renderers }))
    }
}

struct ParquetEncoder<'a> {
    file: FileEncoder<'a>,
    schema: SchemaRef,
    /// The columns that are stored as text. The engine's own text would drop fractions of a second.
    renderers: Vec<(usize, TextRenderer)>,
}

impl Encoder for ParquetEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<usize> {
        let (mut columns, mut rejections) = (batch.records.columns().to_vec(), Vec::new());
        for (index, renderer) in &self.renderers {
            columns[*index] =
                Arc::new(renderer.render(&columns[*index], *index, &mut rejections)?);
        }
        let records = RecordBatch::try_new(self.schema.clone(), columns)?;
        let batch = input.reject(&Batch { records, origin: batch.origin.clone() }, rejections)?;
        self.file.append(&batch.records)?;
        Ok(batch.num_rows())
    }

    fn size(&self) -> u64 {
        self.file.size()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish()
    }
}
