//! Reads a whole file, batch by batch.

use std::io::BufReader;
use std::sync::Arc;

use crate::read_ahead;
use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_ipc::reader::{FileReader, StreamReader};
use datax_arrow_engine::{
    BATCH_BYTES, Error, JobContext, Logical, Origin, Result, Source, Wants, unless_it_panics,
};

use super::Container;
use crate::column::ColumnEntry;
use crate::select::{Selection, map_leaves, marked};
use crate::size::slices;
use crate::source::Seekable;
use crate::{FileOutput, Part, ReadFormat, SourceFile, uuids};

const BUFFER_BYTES: usize = 256 << 10;
const AVRO_BATCH_ROWS: usize = 2048;

pub struct BatchRead {
    container: Container,
    selection: Selection,
}

impl BatchRead {
    pub fn new(container: Container, selection: Selection) -> Self {
        Self { container, selection }
    }
}

impl Container {
    fn open(self, file: &dyn SourceFile) -> Result<Box<dyn RecordBatchReader>> {
        let stream =
            || file.stream(0..file.size()).map(|it| BufReader::with_capacity(BUFFER_BYTES, it));
        if self == Self::Avro {
            let (builder, stream) = (arrow_avro::reader::ReaderBuilder::new(), stream()?);
            let reader =
                self.decode(file, || builder.with_batch_size(AVRO_BATCH_ROWS).build(stream))?;
            // The crate would stop without a word at a block that is cut short.
            if file.bytes(file.size().saturating_sub(16)..file.size())?
                != reader.avro_header().sync()[..]
            {
                return Err(self.corrupt(file, "it does not end where a block does"));
            }
            return Ok(Box::new(reader));
        }
        if file.bytes(0..file.size().min(6))? == b"ARROW1"[..] {
            return Ok(Box::new(
                self.decode(file, || FileReader::try_new_buffered(Seekable::new(file), None))?,
            ));
        }
        let stream = stream()?;
        Ok(Box::new(self.decode(file, || StreamReader::try_new(stream, None))?))
    }

    /// An error of the store is passed on as it is, since it may be worth another attempt.
    fn decode<T>(
        self,
        file: &dyn SourceFile,
        step: impl FnOnce() -> Result<T, ArrowError>,
    ) -> Result<T> {
        match unless_it_panics(step) {
            Some(Ok(decoded)) => Ok(decoded),
            Some(Err(ArrowError::IoError(_, error))) => {
                Err(error.downcast().unwrap_or_else(|error| self.corrupt(file, error)))
            }
            Some(Err(error)) => Err(self.corrupt(file, error)),
            None => Err(self.corrupt(file, "its parts do not agree")),
        }
    }

    fn corrupt(self, file: &dyn SourceFile, cause: impl std::fmt::Display) -> Error {
        let name = if self == Self::Avro { "Avro" } else { "Arrow IPC" };
        Error::new(format!("cannot be read as {name}: {cause}"))
            .at(file.name())
            .help("the file is cut short, corrupt or in another format")
    }
}

/// The columns of a file in the engine's types.
fn plain_fields(schema: &Schema) -> Fields {
    use DataType::*;
    let plain = |field: &Field| {
        let extension =
            field.extension_type_name().or(field.metadata().get("logicalType").map(String::as_str));
        let (data_type, logical) = match (map_leaves(field.data_type(), &mut plain_leaf), extension)
        {
            (FixedSizeBinary(uuids::BYTES), Some("arrow.uuid" | "uuid")) => {
                (Utf8, Some(Logical::Uuid))
            }
            (Utf8, Some("arrow.json")) => (Utf8, Some(Logical::Json)),
            (data_type, _) => (data_type, Logical::of(field).filter(|it| *it == Logical::Uuid)),
        };
        marked(Field::new(field.name(), data_type, true), logical)
    };
    schema.fields().iter().map(|field| plain(field)).collect()
}

fn plain_leaf(leaf: &DataType) -> DataType {
    use DataType::*;
    match leaf {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("UTC".into())),
        Decimal32(precision, scale) => Decimal64(*precision, *scale),
        RunEndEncoded(_, values) => plain_leaf(values.data_type()),
        other => other.clone(),
    }
}

fn plain_array(array: &ArrayRef, to: &Field) -> Result<ArrayRef> {
    Ok(match array.as_fixed_size_binary_opt() {
        Some(bytes) if Logical::of(to) == Some(Logical::Uuid) => uuids::to_text(bytes),
        _ => cast_with_options(
            array,
            to.data_type(),
            &CastOptions { safe: false, ..Default::default() },
        )?,
    })
}

impl ReadFormat for BatchRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.selection.column
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        self.selection.settle(files, read_ahead::glimpse, job, |file| {
            let schema = self.container.open(file)?.schema();
            let is_union = |field: &&Field| matches!(field.data_type(), DataType::Union(..));
            if let Some(union) = schema.flattened_fields().into_iter().find(is_union) {
                return Err(Error::new(format!("`{}` is a union of types", union.name()))
                    .at(file.name())
                    .help("give it one type, such as text, where the data is made"));
            }
            Ok(plain_fields(&schema))
        })
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.selection.negotiate(wants)
    }

    fn cut(&self, file: &dyn SourceFile, _: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        Ok(vec![(Part::WHOLE, file.size())])
    }

    fn read(&self, file: &dyn SourceFile, _: Part, output: &mut FileOutput<'_, '_>) -> Result<()> {
        let mut reader = self.container.open(file)?;
        let fields = plain_fields(&reader.schema());
        let maker = self.selection.row_maker(file, &fields)?;
        let needed = Arc::new(Schema::new(fields).project(maker.needed())?);
        let (source, mut row) = (Source::rows(file.name()), 1);
        while let Some(records) = self.container.decode(file, || reader.next().transpose())? {
            let columns = maker.needed().iter().zip(needed.fields());
            let columns = columns.map(|(at, field)| plain_array(records.column(*at), field));
            let options = RecordBatchOptions::new().with_row_count(Some(records.num_rows()));
            let records = RecordBatch::try_new_with_options(
                needed.clone(),
                columns.collect::<Result<_>>()?,
                &options,
            )?;
            for slice in slices(&records, 1 << 16, 2 * BATCH_BYTES) {
                maker.send(&slice, Vec::new(), Origin::consecutive(&source, row), output)?;
                row += slice.num_rows() as u64;
            }
        }
        output.advance(file.size());
        Ok(())
    }
}
