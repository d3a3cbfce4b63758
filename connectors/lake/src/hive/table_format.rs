//! Gives rows the columns of a table, in its order, before its format encodes them.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datax_arrow_engine::{Batch, Error, Input, JobContext, Rejection, Result, Want, Wants};
use datax_arrow_file::FileType;
use datax_arrow_formats::hive_text::HiveText;
use datax_arrow_formats::orc::{OrcCodec, OrcWrite, OrcWriteOptions};
use datax_arrow_formats::output::OutputColumns;
use datax_arrow_formats::parquet::{Compatibility, ParquetWrite, ParquetWriteOptions};
use datax_arrow_formats::select::conform;
use datax_arrow_formats::text_writer::TextOptions;
use datax_arrow_formats::{ColumnList, Encoder, ReadFormat, WriteFormat};

use super::shape::Shape;
use super::types;

pub(super) struct TableFormat {
    inner: Box<dyn WriteFormat>,
    /// The table's columns, in the types that the format takes them in.
    pub schema: SchemaRef,
    /// For each, its position among the columns that arrive.
    sources: Vec<Option<usize>>,
    /// Hive would cut longer text when it reads it.
    lengths: Vec<Option<usize>>,
    no_list: Option<Vec<String>>,
}

impl TableFormat {
    pub fn new(Shape { format, columns, .. }: &Shape) -> Result<Self> {
        let plain = OutputColumns { column: Vec::new(), logical_types: Some(false) };
        let mut inner: Box<dyn WriteFormat> = match format.file_type {
            FileType::Orc => {
                Box::new(OrcWrite::new(OrcWriteOptions { compress: OrcCodec::Zlib }, plain))
            }
            FileType::Parquet => {
                let options = ParquetWriteOptions {
                    compatibility: Compatibility::Hive,
                    ..Default::default()
                };
                Box::new(ParquetWrite::new(options, plain))
            }
            FileType::Text => {
                let (field_delimiter, null_format) =
                    (Some(format.delimiter.clone()), Some(format.null.clone()));
                Box::new(HiveText::new(
                    TextOptions { field_delimiter, null_format, ..Default::default() },
                    plain,
                )?)
            }
        };
        let fields = columns.iter().map(types::field).collect::<Result<Vec<_>>>()?;
        if let Some(nested) = fields
            .iter()
            .find(|it| it.data_type().is_nested() && format.file_type == FileType::Text)
        {
            return Err(Error::new(format!(
                "`{}` is nested, which is not written as text",
                nested.name()
            ))
            .help("use ORC or Parquet"));
        }
        let wants = inner.wants(&Arc::new(Schema::new(fields.clone())))?.columns;
        let retyped = |(field, want): (Field, Want)| match want.data_type() {
            Some(wanted) => field.with_data_type(wanted.clone()),
            None => field,
        };
        Ok(Self {
            inner,
            schema: Arc::new(Schema::new(Fields::from_iter(
                fields.into_iter().zip(wants).map(retyped),
            ))),
            sources: Vec::new(),
            lengths: columns.iter().map(|(_, kind)| types::length(kind)).collect(),
            no_list: None,
        })
    }
}

impl WriteFormat for TableFormat {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.no_list
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        self.sources =
            self.schema.fields().iter().map(|field| offered.index_of(field.name()).ok()).collect();
        Ok(Wants::all(offered, Want::Any))
    }

    fn encoder<'a>(
        &'a self,
        _: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        Ok(Box::new(TableEncoder {
            format: self,
            inner: self.inner.encoder(&self.schema, sink, job)?,
        }))
    }

    fn read_back(&self, job: &JobContext) -> Result<Box<dyn ReadFormat>> {
        self.inner.read_back(job)
    }
}

struct TableEncoder<'a> {
    format: &'a TableFormat,
    inner: Box<dyn Encoder + 'a>,
}

impl Encoder for TableEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        let TableFormat { schema, sources, lengths, .. } = self.format;
        let (mut arrays, mut rejections) = (Vec::new(), Vec::new());
        for (at, (field, source)) in schema.fields().iter().zip(sources).enumerate() {
            let array = match source {
                Some(source) => conform(
                    batch.records.column(*source),
                    field.data_type(),
                    input.job().conventions(),
                    (at, &mut rejections),
                )?,
                None => new_null_array(field.data_type(), batch.num_rows()),
            };
            if let (Some(most), DataType::Utf8) = (lengths[at], array.data_type()) {
                let is_too_long = |text: &str| text.len() > most && text.chars().count() > most;
                for (row, _) in array
                    .as_string::<i32>()
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.is_some_and(is_too_long))
                {
                    rejections.push(Rejection {
                        row,
                        column: Some(at),
                        reason: format!("the text has more than {most} characters"),
                    });
                }
            }
            arrays.push(array);
        }
        let batch = Batch {
            records: RecordBatch::try_new(schema.clone(), arrays)?,
            origin: batch.origin.clone(),
        };
        self.inner.write(&input.reject(&batch, rejections)?, input)
    }

    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.inner.finish()
    }
}
