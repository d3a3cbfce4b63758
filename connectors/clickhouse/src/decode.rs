//! Reads `Native` blocks into columns.

use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StringArray,
    StructArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal64Type, Int32Type, Int64Type};
use datax_arrow_engine::{Error, Result};

use super::types::{Shape, Type, ticks_for};

/// The values of a column that are not text, though they are read as that.
pub(super) type Faults = Vec<usize>;

pub(super) struct Decoder<R>(pub R);

impl<R: BufRead> Decoder<R> {
    /// The number of rows in the next block, if there is one.
    pub fn start_block(&mut self, columns: usize) -> Result<Option<usize>> {
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        // A server that fails after the first rows goes on with its message.
        if self.0.fill_buf()?.starts_with(b"Code: ")
            || self.0.fill_buf()?.starts_with(b"\r\n__exception__")
        {
            let mut message = Vec::new();
            let _ = self.0.by_ref().take(1000).read_to_end(&mut message);
            return Err(super::client::explain(Error::new(
                String::from_utf8_lossy(&message).trim(),
            )));
        }
        match self.length()? == columns {
            true => self.length().map(Some),
            false => Err(garbled()),
        }
    }

    /// Passes over a column's name, and gives that of its type.
    pub fn start_column(&mut self) -> Result<String> {
        let mut text = || self.length().and_then(|length| self.bytes(length));
        text()?;
        String::from_utf8(text()?).map_err(|_| garbled())
    }

    /// The values as `to`, which is the type's own, or bytes for its text, or a wall clock for its instant.
    pub fn column(
        &mut self,
        kind: &Type,
        to: &DataType,
        rows: usize,
        faults: &mut Faults,
    ) -> Result<ArrayRef> {
        let marks = kind.is_read_with_nulls().then(|| self.bytes(rows)).transpose()?;
        let nulls: Option<NullBuffer> =
            marks.map(|marks| marks.iter().map(|mark| *mark == 0).collect());
        Ok(match (&kind.shape, to) {
            (Shape::Fixed(..), DataType::Boolean) => Arc::new(BooleanArray::new(
                self.bytes(rows)?.iter().map(|byte| *byte != 0).collect(),
                nulls,
            )),
            (Shape::Fixed(2, _), DataType::Date32) => {
                cast(&cast(&self.fixed(&DataType::UInt16, rows, nulls)?, &DataType::Int32)?, to)?
            }
            (Shape::Fixed(4, _), DataType::Decimal64(..)) => {
                let narrow = self.fixed(&DataType::Int32, rows, nulls)?;
                Arc::new(
                    narrow
                        .as_primitive::<Int32Type>()
                        .unary::<_, Decimal64Type>(i64::from)
                        .with_data_type(to.clone()),
                )
            }
            (Shape::Fixed(..), _) => self.fixed(to, rows, nulls)?,
            (Shape::Instant { digits, zone }, _) => {
                let stored = self.fixed(
                    if digits.is_some() { &DataType::Int64 } else { &DataType::UInt32 },
                    rows,
                    nulls,
                )?;
                let ((second, tick), is_wall_clock) =
                    (ticks_for(*digits), matches!(to, DataType::Timestamp(_, None)));
                let shift = |ticks: i64| {
                    let micros = ticks.div_euclid(second).checked_mul(1_000_000)?;
                    ticks.checked_add((zone.to_wall_clock(micros)? - micros) / 1_000_000 * second)
                };
                let ticks: PrimitiveArray<Int64Type> = cast(&stored, &DataType::Int64)?
                    .as_primitive::<Int64Type>()
                    .try_unary(|stored| {
                        let ticks = stored.checked_mul(tick).and_then(|ticks| {
                            if is_wall_clock { shift(ticks) } else { Some(ticks) }
                        });
                        ticks.ok_or_else(|| {
                            Error::new("a time is too far off to be held")
                                .help("read its column through `toString`")
                        })
                    })?;
                cast(&ticks, to)?
            }
            (
                Shape::Array(item) | Shape::Map(item),
                DataType::List(field) | DataType::Map(field, _),
            ) => {
                let ends = self.fixed(&DataType::UInt64, rows, None)?;
                let ends = ends
                    .as_primitive::<arrow::datatypes::UInt64Type>()
                    .values()
                    .iter()
                    .map(|end| i32::try_from(*end).unwrap_or(-1));
                let offsets: Vec<i32> = std::iter::once(0).chain(ends).collect();
                if !offsets.is_sorted() {
                    return Err(garbled());
                }
                let mut inner = Faults::new();
                let items =
                    self.column(item, field.data_type(), offsets[rows] as usize, &mut inner)?;
                faults.extend(
                    inner
                        .iter()
                        .map(|item| offsets.partition_point(|start| *start as usize <= *item) - 1),
                );
                let offsets = OffsetBuffer::new(offsets.into());
                match to {
                    DataType::List(_) => {
                        Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?)
                    }
                    _ => Arc::new(MapArray::try_new(
                        field.clone(),
                        offsets,
                        items.as_struct().clone(),
                        nulls,
                        false,
                    )?),
                }
            }
            (Shape::Tuple(members), DataType::Struct(fields)) => {
                let columns = members
                    .iter()
                    .zip(fields)
                    .map(|((_, kind), field)| self.column(kind, field.data_type(), rows, faults));
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    columns.collect::<Result<_>>()?,
                    nulls,
                )?)
            }
            (shape, _) => {
                let values = self.strings(shape, *to == DataType::Utf8, rows, nulls)?;
                if *to == DataType::Utf8 {
                    Arc::new(as_text(values, faults))
                } else {
                    Arc::new(values)
                }
            }
        })
    }

    fn fixed(
        &mut self,
        data_type: &DataType,
        rows: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let length = data_type
            .primitive_width()
            .and_then(|width| width.checked_mul(rows))
            .ok_or_else(garbled)?;
        let data = arrow::array::ArrayData::builder(data_type.clone()).len(rows).nulls(nulls);
        Ok(make_array(
            data.add_buffer(Buffer::from_vec(self.bytes(length)?)).align_buffers(true).build()?,
        ))
    }

    /// As text, a `FixedString` loses its padding.
    fn strings(
        &mut self,
        shape: &Shape,
        is_text: bool,
        rows: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<BinaryArray> {
        let (mut offsets, mut values) = (vec![0], Vec::new());
        for _ in 0..rows {
            let start = values.len();
            let length =
                if let Shape::FixedString(length) = shape { *length } else { self.length()? };
            self.append(length, &mut values)?;
            if is_text && matches!(shape, Shape::FixedString(_)) {
                values.truncate(
                    start
                        + values[start..]
                            .iter()
                            .rposition(|byte| *byte != 0)
                            .map_or(0, |last| last + 1),
                );
            }
            offsets.push(i32::try_from(values.len()).map_err(|_| {
                Error::new("a column of one block is larger than 2 GiB")
                    .help("add `SET max_block_size = 1000` to `session`")
            })?);
        }
        Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls)?)
    }

    fn length(&mut self) -> Result<usize> {
        let mut length = 0;
        for shift in (0..35).step_by(7) {
            let byte = *self.0.fill_buf()?.first().ok_or_else(garbled)?;
            self.0.consume(1);
            length |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(length);
            }
        }
        Err(garbled())
    }

    fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(length, &mut bytes).map(|()| bytes)
    }

    /// Memory grows only with the bytes that really come.
    fn append(&mut self, mut length: usize, to: &mut Vec<u8>) -> Result<()> {
        while length > 0 {
            let ready = self.0.fill_buf()?;
            let count =
                Some(ready.len().min(length)).filter(|count| *count > 0).ok_or_else(garbled)?;
            to.extend_from_slice(&ready[..count]);
            self.0.consume(count);
            length -= count;
        }
        Ok(())
    }
}

fn as_text(values: BinaryArray, faults: &mut Faults) -> StringArray {
    StringArray::try_from_binary(values.clone()).unwrap_or_else(|_| {
        let mut text = |row, bytes| {
            str::from_utf8(bytes).inspect_err(|_| faults.push(row)).unwrap_or_default()
        };
        values.iter().enumerate().map(|(row, bytes)| bytes.map(|bytes| text(row, bytes))).collect()
    })
}

fn garbled() -> Error {
    Error::transient("the server's rows broke off, or are not in the Native format")
}
