//! Decodes blocks of rows into Arrow columns, with one typed loop for each column.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::types::Column;
use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray, RecordBatch,
    StringArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use datax_arrow_engine::convert::{exact, plain_number, type_name};
use datax_arrow_engine::{Rejection, Result, Tag, Want, Wants};
use datax_arrow_sql::connection::Scan;

use super::block::{Block, Cell};
use super::columns_changed;
use super::types::source_column;
use crate::numeric::Numeric;
use crate::protocol::Format;
use crate::{EPOCH_DAYS, EPOCH_MICROS};

/// Gathers one batch at a time.
pub(crate) struct Decoder {
    schema: SchemaRef,
    columns: Vec<(Box<dyn Values>, Gaps)>,
    rows: usize,
}

impl Decoder {
    pub fn new(columns: &[Column], scan: &Scan<'_>) -> Result<Self> {
        let wants = &scan.wants.columns;
        let delivered = columns.iter().map(|column| source_column(column, 0)).zip(wants);
        let fields: Fields =
            delivered.map(|(each, want)| (each.deliver)(&each.field, want)).collect();
        let is_same = |(now, then): (&FieldRef, &FieldRef)| {
            (now.name(), now.data_type(), Tag::of(now))
                == (then.name(), then.data_type(), Tag::of(then))
        };
        if columns.len() != wants.len() || !fields.iter().zip(scan.schema.fields()).all(is_same) {
            return Err(columns_changed());
        }
        Ok(Self::of(scan.schema, scan.wants))
    }

    /// For rows whose values come in the [`format_for`] their fields.
    pub fn of(schema: &SchemaRef, wants: &Wants) -> Self {
        let values = schema.fields().iter().zip(&wants.columns).map(|(field, want)| {
            let to = field.data_type();
            let infinities = wants.infinities && *want == Want::Type(to.clone());
            values_for(to, infinities)
        });
        Self::with_values(schema, values)
    }

    fn with_values(schema: &SchemaRef, values: impl Iterator<Item = Box<dyn Values>>) -> Self {
        let columns = values.map(|values| (values, Gaps::default())).collect();
        Self { schema: schema.clone(), columns, rows: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|(values, _)| values.bytes()).sum()
    }

    /// Adds the `rows` that lie in `bytes`. `None` if they are damaged.
    pub fn append(&mut self, bytes: &[u8], rows: &mut [Range<usize>]) -> Option<()> {
        let mut block = Block::open(bytes, rows, self.columns.len())?;
        for (values, gaps) in &mut self.columns {
            values.append(&mut block, gaps)?;
        }
        self.rows += block.rows();
        block.is_used_up().then_some(())
    }

    pub fn finish(&mut self) -> Result<(RecordBatch, Vec<Rejection>)> {
        let (rows, mut arrays, mut rejections) =
            (mem::take(&mut self.rows), Vec::new(), Vec::new());
        for (index, (values, gaps)) in self.columns.iter_mut().enumerate() {
            arrays.push(values.finish(gaps.take_nulls(rows))?);
            let rejected = gaps.rejected.drain(..);
            rejections.extend(rejected.map(|(row, reason)| Rejection {
                row,
                column: Some(index),
                reason,
            }));
        }
        Ok((RecordBatch::try_new(self.schema.clone(), arrays)?, rejections))
    }
}

/// The rows of one column that have no value, and among them those whose value was rejected.
#[derive(Default)]
struct Gaps {
    nulls: Vec<usize>,
    rejected: Vec<(usize, String)>,
}

impl Gaps {
    fn take_nulls(&mut self, rows: usize) -> Option<NullBuffer> {
        (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
            valid.finish().into()
        })
    }
}

trait Values: Send {
    /// Takes the next column of `block`. `None` if it is damaged.
    fn append(&mut self, block: &mut Block<'_>, gaps: &mut Gaps) -> Option<()>;

    fn bytes(&self) -> usize;

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

/// The server allocates a kilobyte for each value in binary form, so text costs it less. That is
/// asked for wherever it is no more work for us.
pub(crate) fn format_for(to: &DataType) -> Format {
    match to {
        DataType::Utf8 | DataType::Decimal64(..) => Format::Text,
        _ if to.is_integer() => Format::Text,
        _ => Format::Binary,
    }
}

fn values_for(to: &DataType, infinities: bool) -> Box<dyn Values> {
    fn plain<T: ArrowPrimitiveType, const N: usize>(
        to: &DataType,
        decode: impl Fn([u8; N]) -> T::Native + Send + 'static,
    ) -> Box<dyn Values> {
        fixed::<T>(to, move |cell| Some(decode(cell.bytes().try_into().ok()?)), |_, _| None)
    }
    fn integer<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(to: &DataType) -> Box<dyn Values> {
        fixed::<T>(to, |cell| scaled(cell, 0)?.try_into().ok(), |_, _| None)
    }
    fn decimal<T: DecimalType>(to: &DataType, precision: u8, scale: i8) -> Box<dyn Values> {
        let decode =
            move |cell: &Cell<'_>| Numeric::parse(cell.bytes())?.scaled::<T>(precision, scale);
        fixed::<T>(to, decode, |bytes, to| Some(unfit(Numeric::parse(bytes)?.name(), to)))
    }

    match *to {
        DataType::Boolean => Box::new(Booleans(Vec::new())),
        DataType::Int16 => integer::<Int16Type>(to),
        DataType::Int32 => integer::<Int32Type>(to),
        DataType::Int64 => integer::<Int64Type>(to),
        DataType::Float32 => plain::<Float32Type, 4>(to, f32::from_be_bytes),
        DataType::Float64 => plain::<Float64Type, 8>(to, f64::from_be_bytes),
        DataType::Time64(_) => plain::<Time64MicrosecondType, 8>(to, i64::from_be_bytes),
        DataType::Decimal64(precision, scale) => {
            let fits =
                move |value: &i64| Decimal64Type::is_valid_decimal_precision(*value, precision);
            let explain: Explain = |text, to| Some(unfit(str::from_utf8(text).ok()?, to));
            fixed::<Decimal64Type>(to, move |cell| scaled(cell, scale).filter(fits), explain)
        }
        DataType::Decimal128(precision, scale) => decimal::<Decimal128Type>(to, precision, scale),
        DataType::Decimal256(precision, scale) => decimal::<Decimal256Type>(to, precision, scale),
        DataType::Date32 => {
            let decode =
                move |cell: &Cell<'_>| match i32::from_be_bytes(cell.bytes().try_into().ok()?) {
                    infinity @ (i32::MIN | i32::MAX) => infinities.then_some(infinity),
                    days => days.checked_add(EPOCH_DAYS),
                };
            fixed::<Date32Type>(to, decode, unfit_moment)
        }
        DataType::Timestamp(..) => {
            let decode =
                move |cell: &Cell<'_>| match i64::from_be_bytes(cell.bytes().try_into().ok()?) {
                    infinity @ (i64::MIN | i64::MAX) => infinities.then_some(infinity),
                    micros => micros.checked_add(EPOCH_MICROS).filter(|micros| *micros != i64::MAX),
                };
            fixed::<TimestampMicrosecondType>(to, decode, unfit_moment)
        }
        _ => Box::new(Varying {
            offsets: vec![0],
            bytes: Vec::new(),
            is_text: *to == DataType::Utf8,
        }),
    }
}

/// A number's text in units of the last of `scale` places.
#[inline(always)]
fn scaled(cell: &Cell<'_>, scale: i8) -> Option<i64> {
    match plain_number(cell.buffer, cell.span.clone()) {
        Some((value, places)) if places as i8 == scale => Some(value),
        _ => exact::scaled(cell.bytes(), scale)?.to_i128()?.try_into().ok(),
    }
}

/// Why a value that did not decode is rejected, or `None` if it is damaged.
type Explain = fn(&[u8], &DataType) -> Option<String>;

fn unfit(number: &str, to: &DataType) -> String {
    format!("{number:.80} does not fit {}", type_name(to))
}

fn unfit_moment(bytes: &[u8], to: &DataType) -> Option<String> {
    let value = match bytes {
        _ if Some(bytes.len()) != to.primitive_width() => return None,
        [0x80, ..] => "-infinity",
        [0x7F, 0xFF, 0xFF, 0xFF, ..] => "infinity",
        _ => "a year after 294246",
    };
    Some(format!("{value} does not fit the target's {}", type_name(to)))
}

struct Fixed<T: ArrowPrimitiveType, F> {
    values: Vec<T::Native>,
    data_type: DataType,
    decode: F,
    explain: Explain,
}

fn fixed<T: ArrowPrimitiveType>(
    data_type: &DataType,
    decode: impl Fn(&Cell<'_>) -> Option<T::Native> + Send + 'static,
    explain: Explain,
) -> Box<dyn Values> {
    Box::new(Fixed::<T, _> { values: Vec::new(), data_type: data_type.clone(), decode, explain })
}

impl<T: ArrowPrimitiveType, F: Fn(&Cell<'_>) -> Option<T::Native> + Send> Values for Fixed<T, F> {
    fn append(&mut self, block: &mut Block<'_>, gaps: &mut Gaps) -> Option<()> {
        let first = self.values.len();
        self.values.resize(first + block.rows(), T::Native::default());
        let slots = &mut self.values[first..];
        block.next_column(|row, cell| {
            match cell.as_ref().and_then(&self.decode) {
                Some(value) => slots[row] = value,
                None => {
                    gaps.nulls.push(first + row);
                    if let Some(bytes) = cell.map(|cell| cell.bytes()) {
                        gaps.rejected.push((first + row, (self.explain)(bytes, &self.data_type)?));
                    }
                }
            }
            Some(())
        })
    }

    fn bytes(&self) -> usize {
        size_of_val(self.values.as_slice())
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let array = PrimitiveArray::<T>::try_new(renew(&mut self.values).into(), nulls)?;
        Ok(Arc::new(array.with_data_type(self.data_type.clone())))
    }
}

struct Booleans(Vec<bool>);

impl Values for Booleans {
    fn append(&mut self, block: &mut Block<'_>, gaps: &mut Gaps) -> Option<()> {
        block.next_column(|_, cell| {
            gaps.nulls.extend(cell.is_none().then_some(self.0.len()));
            let [byte] = cell.map_or(&[0][..], |cell| cell.bytes()) else { return None };
            self.0.push(*byte != 0);
            Some(())
        })
    }

    fn bytes(&self) -> usize {
        self.0.len()
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(self.0.drain(..).collect(), nulls)))
    }
}

/// Text or bytes, which are kept as they come.
struct Varying {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    is_text: bool,
}

/// A copy of fixed size, cut back afterwards, is much cheaper than one of the right size.
#[inline(always)]
fn push(out: &mut Vec<u8>, cell: &Cell<'_>) {
    match cell.buffer[cell.span.start..].first_chunk::<48>() {
        Some(chunk) if cell.span.len() <= chunk.len() => {
            let end = out.len() + cell.span.len();
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(cell.bytes()),
    }
}

impl Values for Varying {
    fn append(&mut self, block: &mut Block<'_>, gaps: &mut Gaps) -> Option<()> {
        let first = self.offsets.len() - 1;
        self.offsets.resize(first + 1 + block.rows(), 0);
        let ends = &mut self.offsets[first + 1..];
        block.next_column(|row, cell| {
            match cell {
                Some(cell) => push(&mut self.bytes, &cell),
                None => gaps.nulls.push(first + row),
            }
            ends[row] = self.bytes.len().try_into().ok()?;
            Some(())
        })
    }

    fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.offsets.as_slice())
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::new(renew(&mut self.offsets).into());
        self.offsets.push(0);
        let array = BinaryArray::try_new(offsets, renew(&mut self.bytes).into(), nulls)?;
        Ok(if self.is_text {
            Arc::new(StringArray::try_from_binary(array)?)
        } else {
            Arc::new(array)
        })
    }
}

/// Takes the values, and leaves room for a few more than as many again.
fn renew<T>(values: &mut Vec<T>) -> Vec<T> {
    let room = values.len().min(datax_arrow_engine::BATCH_BYTES);
    mem::replace(values, Vec::with_capacity(room + room / 8))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, AsArray};
    use datax_arrow_engine::WALL_CLOCK;

    use super::*;

    const ONE_AND_A_HALF: &[u8] = b"\0\x02\0\0\0\0\0\x02\0\x01\x13\x88";

    fn sample() -> (SchemaRef, Vec<u8>) {
        let field = |data_type| Field::new("c", data_type, true);
        let columns: [(Field, Option<&[u8]>); 7] = [
            (field(DataType::Int32), Some(b"-7")),
            (field(DataType::Boolean), None),
            (field(DataType::Utf8), Some("字".as_bytes())),
            (field(DataType::Decimal64(5, 2)), Some(b"1.50")),
            (field(DataType::Decimal128(20, 2)), Some(ONE_AND_A_HALF)),
            (field(DataType::Date32), Some(b"\x7f\xff\xff\xff")),
            (field(WALL_CLOCK), Some(&[0; 8])),
        ];
        let mut row = vec![0, columns.len() as u8];
        for (_, value) in &columns {
            row.extend(value.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            row.extend(value.unwrap_or_default());
        }
        (Arc::new(Schema::new(columns.map(|(field, _)| field).to_vec())), row)
    }

    fn decode(schema: &SchemaRef, rows: &[&[u8]]) -> Option<(RecordBatch, Vec<Rejection>)> {
        let values = |field: &FieldRef| values_for(field.data_type(), false);
        let mut decoder = Decoder::with_values(schema, schema.fields().iter().map(values));
        let mut end = 0;
        let span = |row: &&[u8]| {
            end += row.len();
            end - row.len()..end
        };
        decoder.append(&rows.concat(), &mut rows.iter().map(span).collect::<Vec<_>>())?;
        decoder.finish().ok()
    }

    #[test]
    fn a_value_that_does_not_fit_is_a_null_and_a_rejection() {
        let (schema, row) = sample();
        let (records, rejections) = decode(&schema, &[&row, &row]).unwrap();
        assert_eq!(records.column(3).as_primitive::<Decimal64Type>().values(), &[150, 150]);
        assert_eq!(records.column(4).as_primitive::<Decimal128Type>().values(), &[150, 150]);
        assert_eq!(records.column(5).null_count(), 2);
        let places: Vec<_> = rejections.iter().map(|each| (each.row, each.column)).collect();
        assert_eq!(places, [(0, Some(5)), (1, Some(5))]);
    }

    #[test]
    fn fuzzed_damage_never_panics_and_never_reaches_the_next_row() {
        let (schema, row) = sample();
        let (intact, _) = decode(&schema, &[&row]).unwrap();
        let mut random = fastrand::Rng::with_seed(11);
        for _ in datax_arrow_sql::fuzz::rounds(20_000) {
            assert!(decode(&schema, &[&row[..random.usize(..row.len())], &row]).is_none());
            let mut damaged = row.clone();
            for _ in 0..random.usize(1..4) {
                damaged[random.usize(..row.len())] = random.u8(..);
            }
            if let Some((records, _)) = decode(&schema, &[&damaged, &row]) {
                assert_eq!(records.slice(1, 1), intact);
            }
        }
    }
}
