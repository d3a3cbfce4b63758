//! Writes batches as they come, in types that every reader of the format knows.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use arrow_ipc::writer::FileWriter;
use datax_arrow_engine::{Batch, Error, Input, JobContext, Logical, Result, Tag, Want, Wants};

use super::{BatchRead, Container};
use crate::column::ColumnEntry;
use crate::compression::Counted;
use crate::output::{OutputColumns, Storing, portable};
use crate::select::{Selection, map_leaves};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

pub struct BatchWrite {
    container: Container,
    columns: OutputColumns,
}

impl BatchWrite {
    pub fn new(container: Container, columns: OutputColumns) -> Self {
        Self { container, columns }
    }

    fn in_file(&self, field: &Field) -> Field {
        use DataType::*;
        let data_type =
            map_leaves(field.data_type(), &mut |leaf| match if self.container == Container::Avro {
                portable(leaf)
            } else {
                leaf.clone()
            } {
                Decimal32(precision, scale) | Decimal64(precision, scale) => {
                    Decimal128(precision, scale)
                }
                Int8 | Int16 if self.container == Container::Avro => Int32,
                other => other,
            });
        let stored = Field::new(field.name(), data_type, true);
        match Logical::of(field).filter(|_| self.container == Container::Arrow) {
            Some(Logical::Json) => {
                let extension =
                    [("ARROW:extension:name", "arrow.json"), ("ARROW:extension:metadata", "")];
                stored.with_metadata(HashMap::from(
                    extension.map(|(key, value)| (key.to_owned(), value.to_owned())),
                ))
            }
            Some(Logical::Uuid) => Logical::Uuid.mark(stored),
            _ => stored,
        }
    }
}

/// The crate would replace the characters that Avro does not allow.
fn check_avro_name(name: &str, data_type: &DataType) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.is_empty()
        || name.starts_with(|c: char| c.is_ascii_digit())
        || !name.chars().all(is_allowed)
    {
        return Err(Error::new(format!("Avro does not allow the name `{name}`"))
            .help("give it one of letters, digits and `_`, in `column` or by `AS` in `--select`"));
    }
    match data_type {
        DataType::List(part) | DataType::Map(part, _) => check_avro_name("part", part.data_type()),
        DataType::Struct(members) => {
            members.iter().try_for_each(|it| check_avro_name(it.name(), it.data_type()))
        }
        _ => Ok(()),
    }
}

impl WriteFormat for BatchWrite {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.columns
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let mut wants = self.columns.wants(self.columns.wanted(offered)?);
        self.columns.check_names(offered)?;
        for (index, (field, want)) in offered.fields().iter().zip(&mut wants.columns).enumerate() {
            let wanted = want.data_type().unwrap_or(field.data_type());
            let is_natural = self.columns.keeps_logical_type(index)
                && Tag::of(field).is_none()
                && !wanted.is_nested();
            match self.container {
                Container::Avro => check_avro_name(self.columns.name(index, field), wanted)?,
                Container::Arrow if is_natural => *want = Want::Any,
                Container::Arrow => {}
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
        let storing = match self.container {
            Container::Arrow => self.columns.naming(schema),
            Container::Avro => self.columns.storing(schema, job)?,
        };
        let fields: Fields =
            storing.schema.fields().iter().map(|field| self.in_file(field)).collect();
        let (schema, size) = (Schema::new(fields), Arc::default());
        let sink = Counted { sink, size: Arc::clone(&size) };
        let file = match self.container {
            Container::Arrow => File::Arrow(Box::new(FileWriter::try_new(sink, &schema)?)),
            Container::Avro => {
                let builder = WriterBuilder::new(schema.clone())
                    .with_compression(Some(CompressionCodec::Deflate));
                File::Avro(builder.build::<_, AvroOcfFormat>(sink).map_err(Error::new)?)
            }
        };
        Ok(Box::new(BatchEncoder { storing, schema: Arc::new(schema), file, size }))
    }

    fn read_back(&self, _: &JobContext) -> Result<Box<dyn ReadFormat>> {
        Ok(Box::new(BatchRead::new(self.container, Selection::new(vec![ColumnEntry::ALL]))))
    }
}

type Sink<'a> = Counted<&'a mut (dyn Write + Send)>;

enum File<'a> {
    Arrow(Box<FileWriter<Sink<'a>>>),
    Avro(AvroWriter<Sink<'a>>),
}

struct BatchEncoder<'a> {
    storing: Storing,
    schema: SchemaRef,
    file: File<'a>,
    size: Arc<AtomicU64>,
}

impl Encoder for BatchEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        let (batch, exactly) = (
            self.storing.convert(batch, input)?,
            CastOptions { safe: false, ..Default::default() },
        );
        let columns = batch.records.columns().iter().zip(self.schema.fields());
        let columns =
            columns.map(|(array, field)| cast_with_options(array, field.data_type(), &exactly));
        let records =
            RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_, _>>()?)?;
        match &mut self.file {
            File::Arrow(file) => file.write(&records)?,
            File::Avro(file) => file.write(&records).map_err(Error::new)?,
        }
        Ok(records.columns().to_vec())
    }

    fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        match self.file {
            File::Arrow(mut file) => Ok(file.finish()?),
            File::Avro(mut file) => file.finish().map_err(Error::new),
        }
    }
}
