//! Decodes the values of a column that is not nested. None of them is null.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, StringArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal64Type, Decimal128Type, DecimalType,
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use datax_arrow_engine::Result;

use super::clock::{Clock, Timestamps};
use super::error::corrupt;
use super::stream::{Runs, Stream};
use super::stripe::StripeParts;
use crate::leaves::Faults;
use crate::orc::integers::decode_decimal;
use crate::orc::proto::{encoding, kind, stream};
use crate::timestamps;

const LARGEST_DICTIONARY: usize = 1 << 30;
const MAX_DECIMAL_BYTES: usize = 19;

#[expect(clippy::large_enum_variant, reason = "there is one for each column")]
pub(super) enum Values {
    Booleans(Runs<bool>),
    Bytes(Runs<u8>),
    Integers(Runs<i64>),
    Floats(Stream),
    Decimals { digits: Stream, scales: Runs<i64> },
    PlainDecimals(Runs<i64>),
    Dates(Runs<i64>, Clock),
    Timestamps { seconds: Runs<i64>, nanos: Runs<i64>, clock: Timestamps },
    Strings(Strings),
}

pub(super) struct Strings {
    /// The strings themselves, or those of the dictionary.
    bytes: Stream,
    lengths: Runs<i64>,
    dictionary: Option<Dictionary>,
    /// A CHAR is filled up with spaces, which Hive drops again.
    is_padded: bool,
}

struct Dictionary {
    size: usize,
    /// Read when first needed, so that opening a stripe waits for nothing.
    entries: Option<BinaryArray>,
    indices: Runs<i64>,
}

impl Values {
    pub fn new(id: u32, data_type: &DataType, stripe: &mut StripeParts<'_>) -> Result<Self> {
        use DataType::*;
        Ok(match data_type {
            Boolean => Self::Booleans(Runs::booleans(stripe.stream(id, stream::DATA))),
            Int8 => Self::Bytes(Runs::bytes(stripe.stream(id, stream::DATA))),
            Int16 | Int32 | Int64 => Self::Integers(stripe.integers(id, stream::DATA, true)?),
            Float32 | Float64 => Self::Floats(stripe.stream(id, stream::DATA)),
            Decimal64(..) if stripe.has_plain_decimals => {
                Self::PlainDecimals(Runs::integers(stripe.stream(id, stream::DATA), true, true))
            }
            Decimal64(..) | Decimal128(..) => Self::Decimals {
                digits: stripe.stream(id, stream::DATA),
                scales: stripe.integers(id, stream::SECONDARY, true)?,
            },
            Date32 => Self::Dates(stripe.integers(id, stream::DATA, true)?, stripe.clock.clone()),
            _ if stripe.types[id as usize].is_timestamp() => Self::Timestamps {
                seconds: stripe.integers(id, stream::DATA, true)?,
                nanos: stripe.integers(id, stream::SECONDARY, false)?,
                clock: stripe.clock.timestamps(&stripe.types[id as usize])?,
            },
            Utf8 | Binary => Self::Strings(Strings::new(id, stripe)?),
            _ => return Err(corrupt("it has a union or a geometry")),
        })
    }

    /// The bytes of the next `count` values, beyond those that any value takes.
    pub fn extra_bytes(&mut self, count: usize) -> Result<usize> {
        match self {
            Self::Strings(strings) => strings.bytes_of(count),
            _ => Ok(0),
        }
    }

    pub fn read(
        &mut self,
        count: usize,
        data_type: &DataType,
        faults: &mut Faults,
    ) -> Result<ArrayRef> {
        Ok(match self {
            Self::Booleans(runs) => {
                Arc::new(BooleanArray::new(BooleanBuffer::from(runs.take(count)?), None))
            }
            Self::Bytes(runs) => array::<Int8Type>(
                data_type,
                runs.take(count)?.iter().map(|byte| Some(*byte as i8)),
                faults,
            ),
            Self::Integers(runs) => {
                let values = runs.take(count)?.iter().copied();
                match data_type {
                    DataType::Int16 => array::<Int16Type>(data_type, values.map(narrowed), faults),
                    DataType::Int32 => array::<Int32Type>(data_type, values.map(narrowed), faults),
                    _ => array::<Int64Type>(data_type, values.map(Some), faults),
                }
            }
            Self::Floats(stream) if *data_type == DataType::Float32 => {
                let bytes = stream.take(4 * count)?;
                let values =
                    bytes.as_chunks().0.iter().map(|bytes| Some(f32::from_le_bytes(*bytes)));
                array::<Float32Type>(data_type, values, faults)
            }
            Self::Floats(stream) => {
                let bytes = stream.take(8 * count)?;
                let values =
                    bytes.as_chunks().0.iter().map(|bytes| Some(f64::from_le_bytes(*bytes)));
                array::<Float64Type>(data_type, values, faults)
            }
            Self::Decimals { digits, scales } => {
                decimals(digits, scales.take(count)?, data_type, faults)?
            }
            Self::PlainDecimals(runs) => {
                let DataType::Decimal64(precision, _) = *data_type else {
                    return Err(corrupt("a column is not of its type"));
                };
                let fits =
                    |value: &i64| Decimal64Type::is_valid_decimal_precision(*value, precision);
                array::<Decimal64Type>(
                    data_type,
                    runs.take(count)?.iter().map(|value| Some(*value).filter(fits)),
                    faults,
                )
            }
            Self::Dates(runs, clock) => {
                let days = runs.take(count)?.iter().map(|day| narrowed(clock.day(*day)?));
                array::<Date32Type>(data_type, days, faults)
            }
            Self::Timestamps { seconds, nanos, clock } => {
                let pairs = seconds.take(count)?.iter().zip(nanos.take(count)?);
                let values = pairs.map(|(seconds, nanos)| clock.value(*seconds, *nanos));
                timestamps::array(values, None, (data_type, clock.are_instants), faults)
            }
            Self::Strings(strings) if *data_type == DataType::Binary => {
                Arc::new(strings.read(count)?)
            }
            Self::Strings(strings) => {
                Arc::new(text(strings.read(count)?, strings.is_padded, faults))
            }
        })
    }
}

fn narrowed<T: TryFrom<i64>>(value: i64) -> Option<T> {
    value.try_into().ok()
}

/// `None` stands for a value that the type cannot hold.
fn array<T: ArrowPrimitiveType>(
    data_type: &DataType,
    values: impl Iterator<Item = Option<T::Native>>,
    faults: &mut Faults,
) -> ArrayRef {
    let values = values.enumerate().map(|(at, value)| {
        value.unwrap_or_else(|| {
            faults.push((at, "the file holds a value that is out of its type's range"));
            T::Native::default()
        })
    });
    Arc::new(
        PrimitiveArray::<T>::new(values.collect::<Vec<_>>().into(), None)
            .with_data_type(data_type.clone()),
    )
}

/// Each value has its own scale, since Java drops trailing zeros.
fn decimals(
    digits: &mut Stream,
    scales: &[i64],
    data_type: &DataType,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let (DataType::Decimal64(precision, scale) | DataType::Decimal128(precision, scale)) =
        *data_type
    else {
        return Err(corrupt("a column is not of its type"));
    };
    let mut stored = Vec::with_capacity(scales.len());
    for some in scales.chunks(256) {
        digits.decode(some.len() * MAX_DECIMAL_BYTES, |input| {
            some.iter().try_for_each(|_| decode_decimal(input).map(|value| stored.push(value)))
        })?;
    }
    let bound = 10u128.pow(precision.into());
    let power = |exponent: i64| 10i128.checked_pow(exponent.unsigned_abs().try_into().ok()?);
    let values = stored.into_iter().zip(scales).map(|(value, own)| {
        let scaled = match i64::from(scale).checked_sub(*own)? {
            0 => value,
            more @ 1.. => value.checked_mul(power(more)?)?,
            fewer => power(fewer).filter(|power| value % power == 0).map(|power| value / power)?,
        };
        (scaled.unsigned_abs() < bound).then_some(scaled)
    });
    Ok(match data_type {
        DataType::Decimal64(..) => {
            array::<Decimal64Type>(data_type, values.map(|v| Some(v? as i64)), faults)
        }
        _ => array::<Decimal128Type>(data_type, values, faults),
    })
}

impl Strings {
    fn new(id: u32, stripe: &mut StripeParts<'_>) -> Result<Self> {
        let (way, size) =
            stripe.encoding(id).map(|own| (own.kind(), own.dictionary_size() as usize))?;
        let dictionary = match way {
            encoding::DICTIONARY | encoding::DICTIONARY_V2 => Some(Dictionary {
                size,
                entries: None,
                indices: stripe.integers(id, stream::DATA, false)?,
            }),
            _ => None,
        };
        Ok(Self {
            bytes: stripe.stream(
                id,
                if dictionary.is_some() { stream::DICTIONARY_DATA } else { stream::DATA },
            ),
            lengths: stripe.integers(id, stream::LENGTH, false)?,
            dictionary,
            is_padded: stripe.types[id as usize].kind() == kind::CHAR,
        })
    }

    fn bytes_of(&mut self, count: usize) -> Result<usize> {
        let Some(dictionary) = &mut self.dictionary else {
            return Ok(total(self.lengths.peek(count)?));
        };
        if dictionary.entries.is_none() {
            if dictionary.size > LARGEST_DICTIONARY / 16
                || total(self.lengths.peek(dictionary.size)?) > LARGEST_DICTIONARY
            {
                return Err(corrupt("a dictionary is too large"));
            }
            dictionary.entries =
                Some(direct(&mut self.bytes, self.lengths.take(dictionary.size)?)?);
        }
        let starts = dictionary.entries.as_ref().map_or(&[][..], |entries| entries.value_offsets());
        let length = |index: &i64| match starts.get(usize::try_from(*index).ok()?..)? {
            [start, end, ..] => Some((end - start) as usize),
            _ => None,
        };
        let sum: Option<usize> = dictionary.indices.peek(count)?.iter().map(length).sum();
        sum.ok_or_else(|| corrupt("a value is not in its dictionary"))
    }

    fn read(&mut self, count: usize) -> Result<BinaryArray> {
        let Some(Dictionary { entries: Some(entries), indices, .. }) = &mut self.dictionary else {
            return direct(&mut self.bytes, self.lengths.take(count)?);
        };
        let indices =
            UInt32Array::from_iter_values(indices.take(count)?.iter().map(|index| *index as u32));
        Ok(take(entries, &indices, None)?.as_binary().clone())
    }
}

fn direct(bytes: &mut Stream, lengths: &[i64]) -> Result<BinaryArray> {
    let offsets = offsets(lengths)?;
    let values = bytes.take(offsets[lengths.len()] as usize)?;
    Ok(BinaryArray::try_new(offsets, values.into(), None)?)
}

fn text(bytes: BinaryArray, is_padded: bool, faults: &mut Faults) -> StringArray {
    if let (false, Ok(text)) = (is_padded, StringArray::try_from_binary(bytes.clone())) {
        return text;
    }
    StringArray::from_iter_values((0..bytes.len()).map(|at| {
        match str::from_utf8(bytes.value(at)) {
            Ok(text) if is_padded => text.trim_end_matches(' '),
            Ok(text) => text,
            Err(_) => {
                faults.push((at, "the file holds a string that is not UTF-8"));
                ""
            }
        }
    }))
}

/// The sum of some lengths, or the largest number if one is impossible.
pub(super) fn total(lengths: &[i64]) -> usize {
    lengths.iter().fold(0, |sum: usize, length| sum.saturating_add(*length as usize))
}

pub(super) fn offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    match total(lengths) > i32::MAX as usize {
        true => Err(corrupt("a length is impossible")),
        false => Ok(OffsetBuffer::from_lengths(lengths.iter().map(|length| *length as usize))),
    }
}
