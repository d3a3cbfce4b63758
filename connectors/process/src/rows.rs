//! The Arrow stream that a reader's program sends, in the types that the engine works with.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::Buffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal64Type, Decimal128Type, Decimal256Type, Field, FieldRef, Schema, SchemaRef,
    TimeUnit,
};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use datax_arrow_engine::{ByteSize, MAX_ROW_BYTES, decimal_type, unless_it_panics};

use crate::call::quoted;

const CONTINUATION: [u8; 4] = [0xff; 4];
const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

/// Arrow's own reader would trust the lengths that the stream states, and take a cut for its end.
#[derive(Default)]
pub(crate) struct Decoder {
    inner: StreamDecoder,
    seen: usize,
    since_last_batch: usize,
    tail: Vec<u8>,
}

impl Decoder {
    /// The batches that `bytes` complete. An error says what is wrong with the stream.
    pub fn push(&mut self, mut bytes: Buffer) -> Result<Vec<RecordBatch>, String> {
        if CONTINUATION.iter().skip(self.seen).zip(bytes.iter()).any(|(due, sent)| due != sent) {
            return Err(format!("{} is not the start of an Arrow stream", quoted(&bytes)));
        }
        self.seen += bytes.len();
        self.since_last_batch += bytes.len();
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(END_OF_STREAM.len())..]);
        self.tail.drain(..self.tail.len().saturating_sub(END_OF_STREAM.len()));
        let mut batches = Vec::new();
        while !bytes.is_empty() {
            // The decoder asserts some of what a stream states.
            let decoded = unless_it_panics(|| self.inner.decode(&mut bytes))
                .ok_or("its Arrow stream is corrupt")?;
            batches
                .extend(decoded.map_err(|error| format!("its Arrow stream is corrupt: {error}"))?);
        }
        if !batches.is_empty() {
            self.since_last_batch = 0;
        }
        let has_too_many_rows = batches.iter().any(|batch| batch.num_rows() > MAX_ROW_BYTES);
        if self.since_last_batch > MAX_ROW_BYTES || has_too_many_rows {
            return Err(format!("a batch is larger than {}", ByteSize(MAX_ROW_BYTES as u64)));
        }
        Ok(batches)
    }

    /// The schema, if the stream is complete.
    pub fn finish(mut self) -> Option<SchemaRef> {
        self.inner.schema().filter(|_| self.tail == END_OF_STREAM && self.inner.finish().is_ok())
    }
}

/// The columns as the engine takes them.
pub(crate) fn offered(sent: &Schema) -> Vec<FieldRef> {
    sent.fields().iter().map(|field| plain(field.name(), field)).collect()
}

/// A column in its [`offered`] type. Nothing is lost, or it fails.
pub(crate) fn converted(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let column =
        cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?;
    match *column.data_type() {
        DataType::Decimal64(digits, _) => {
            column.as_primitive::<Decimal64Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal128(digits, _) => {
            column.as_primitive::<Decimal128Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal256(digits, _) => {
            column.as_primitive::<Decimal256Type>().validate_decimal_precision(digits)
        }
        _ => Ok(()),
    }?;
    Ok(column)
}

fn plain(name: &str, field: &Field) -> FieldRef {
    Arc::new(Field::new(name, plain_type(field.data_type()), true))
}

fn plain_type(sent: &DataType) -> DataType {
    use DataType::*;
    match sent {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        Timestamp(unit, zone) => {
            Timestamp((*unit).max(TimeUnit::Microsecond), zone.as_ref().map(|_| "UTC".into()))
        }
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            decimal_type(*digits, *scale).unwrap_or_else(|| sent.clone())
        }
        Dictionary(_, values) => plain_type(values),
        RunEndEncoded(_, values) => plain_type(values.data_type()),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => List(plain("item", item)),
        Struct(fields) => Struct(fields.iter().map(|field| plain(field.name(), field)).collect()),
        Map(entries, is_sorted) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                let key = Field::new("key", plain_type(pair[0].data_type()), false);
                let pair = vec![Arc::new(key), plain("value", &pair[1])];
                Map(Field::new_struct("entries", pair, false).into(), *is_sorted)
            }
            _ => sent.clone(),
        },
        _ => sent.clone(),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, StringArray};
    use arrow::ipc::writer::StreamWriter;

    use super::*;

    fn decode(stream: &[u8], step: usize) -> Result<Option<Vec<RecordBatch>>, String> {
        let (mut decoder, mut batches) = (Decoder::default(), Vec::new());
        for bytes in stream.chunks(step) {
            batches.extend(decoder.push(Buffer::from(bytes))?);
        }
        Ok(decoder.finish().map(|_| batches))
    }

    #[test]
    fn only_a_whole_stream_is_complete_and_a_damaged_one_is_survived() {
        let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
        let names: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None]));
        let batch = RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap();
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
        (0..2).for_each(|_| writer.write(&batch).unwrap());
        let stream = writer.into_inner().unwrap();
        for step in [1, 3, 100, stream.len()] {
            assert_eq!(decode(&stream, step), Ok(Some(vec![batch.clone(); 2])));
        }
        for length in 0..stream.len() {
            assert_eq!(decode(&stream[..length], 7), Ok(None), "cut at {length}");
        }
        let mut random = fastrand::Rng::with_seed(1);
        let mut is_refused = || {
            let mut damaged = stream.clone();
            damaged[random.usize(..stream.len())] = random.u8(..);
            !matches!(decode(&damaged, 64), Ok(Some(_)))
        };
        assert!((0..3000).filter(|_| is_refused()).count() > 500);
    }
}
