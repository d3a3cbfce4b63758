//! The writer of the command `read`: one Arrow stream on standard output, which all tasks share.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use datax_arrow_engine::{
    Error, Guarantee, Input, JobContext, Published, Registry, Result, Want, Wants, Writer,
};
use serde_json::{Map, Value};

pub const NAME: &str = "standard output";
/// The start of a message. Readers take a stream that merely stops for a whole one.
const BROKEN_END: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 8, 0, 0, 0];

type Stream = StreamWriter<BufWriter<File>>;

#[derive(Default)]
struct ArrowStream {
    schema: Option<SchemaRef>,
    /// It is there from `prepare` until the commit.
    stream: Mutex<Option<Stream>>,
}

pub fn register(registry: &mut Registry) {
    registry.writer(NAME, "", |_: Map<String, Value>, _: &JobContext| Ok(ArrowStream::default()));
}

/// Older releases of DuckDB read the narrow decimals as zeros, and those of Polars refuse them.
fn widely_readable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) => DataType::List(widely_readable(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(widely_readable(entry), *is_sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(widely_readable).collect())
        }
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

impl ArrowStream {
    fn schema(&self) -> Result<&SchemaRef> {
        self.schema.as_ref().ok_or_else(|| Error::new("the source has no columns"))
    }

    fn send(
        &self,
        write: impl FnOnce(&mut Option<Stream>) -> Result<(), ArrowError>,
    ) -> Result<()> {
        let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        let sent = write(&mut stream).and_then(|()| stream.as_mut().map_or(Ok(()), Stream::flush));
        sent.map_err(|error| Error::new(error).at("cannot write to standard output"))
    }
}

impl Writer for ArrowStream {
    type Receipt = ();
    type Commit = ();

    fn init(&mut self, offered: &SchemaRef, _: &JobContext) -> Result<Wants> {
        let fields = offered.fields().iter().map(widely_readable);
        self.schema = Some(Arc::new(Schema::new(Vec::from_iter(fields))));
        Ok(Wants::all(offered, Want::Any))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AppendOnly
    }

    fn prepare(&self, _: &JobContext) -> Result<()> {
        let schema = self.schema()?;
        // The standard library's handle would search the bytes for line breaks.
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        self.send(|stream| {
            StreamWriter::try_new_buffered(output, schema).map(|new| *stream = Some(new))
        })
    }

    fn write(&self, input: &mut Input<'_>) -> Result<()> {
        let schema = self.schema()?;
        while let Some(batch) = input.next_batch()? {
            let columns = batch.records.columns().iter().zip(schema.fields());
            let columns = columns.map(|(column, field)| cast(column, field.data_type()));
            let records = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?;
            self.send(|stream| stream.as_mut().map_or(Ok(()), |it| it.write(&records)))?;
        }
        Ok(())
    }

    fn seal(&self, _: Vec<()>, _: &JobContext) -> Result<()> {
        Ok(())
    }

    fn commit(&self, (): (), _: &JobContext) -> Result<Published> {
        self.send(|stream| stream.take().map_or(Ok(()), |mut stream| stream.finish()))?;
        Ok(Published::default())
    }
}

impl Drop for ArrowStream {
    fn drop(&mut self) {
        if let Ok(Some(stream)) = self.stream.get_mut() {
            // The reader may be gone.
            let _ = stream.get_mut().write_all(&BROKEN_END);
        }
    }
}
