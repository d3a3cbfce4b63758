//! Single values, as partitions and bounds have them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, FixedSizeBinaryArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datax_arrow_engine::{Error, Result};
use datax_arrow_formats::uuids;
use serde::{Deserialize, Serialize};

use super::Type;

/// Values of one column are all of one variant. NaN is equal to itself, and above all numbers.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) enum Value<'a> {
    /// A truth value, an integer, the digits of a decimal, or a count of days or ticks.
    Whole(i128),
    Float(f64),
    /// Text, bytes or a UUID.
    Bytes(Cow<'a, [u8]>),
}

/// JSON has neither 128 bits nor NaN.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Stored {
    Whole(String),
    Float(u64),
    Bytes(Vec<u8>),
}

impl From<Value<'_>> for Stored {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Whole(whole) => Self::Whole(whole.to_string()),
            Value::Float(float) => Self::Float(float.to_bits()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into_owned()),
        }
    }
}

impl TryFrom<Stored> for Value<'_> {
    type Error = std::num::ParseIntError;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        Ok(match stored {
            Stored::Whole(digits) => Self::Whole(digits.parse()?),
            Stored::Float(bits) => Self::Float(f64::from_bits(bits)),
            Stored::Bytes(bytes) => Self::Bytes(bytes.into()),
        })
    }
}

impl<'a> Value<'a> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Whole(whole) => Value::Whole(whole),
            Self::Float(float) => Value::Float(float),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(float) if float.is_nan())
    }

    /// As SQL compares, for which the two zeros are one.
    pub fn compare(&self, other: &Value<'_>) -> Ordering {
        match (self, other) {
            (Self::Float(a), Value::Float(b)) if a == b => Ordering::Equal,
            _ => self.order(other),
        }
    }

    fn order(&self, other: &Value<'_>) -> Ordering {
        match (self, other) {
            (Self::Whole(a), Value::Whole(b)) => a.cmp(b),
            (Self::Float(a), Value::Float(b)) => one_nan(*a).total_cmp(&one_nan(*b)),
            (Self::Bytes(a), Value::Bytes(b)) => a[..].cmp(b),
            (Self::Whole(_), _) | (_, Value::Bytes(_)) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }

    /// Whether a column of the type can hold it.
    pub fn fits(&self, kind: &Type) -> bool {
        match (self, kind) {
            (Self::Whole(whole), Type::Int | Type::Date) => i32::try_from(*whole).is_ok(),
            (Self::Whole(whole), Type::Decimal(digits, _)) => {
                whole.unsigned_abs() < 10u128.pow((*digits).into())
            }
            (Self::Whole(whole), _) => i64::try_from(*whole).is_ok(),
            _ => true,
        }
    }

    /// The binary form of a bound.
    pub fn encode(&self, kind: &Type) -> Vec<u8> {
        match (self, kind) {
            (Self::Whole(whole), Type::Decimal(..)) => {
                whole.to_be_bytes()[16 - fewest_bytes(*whole)..].to_vec()
            }
            (Self::Whole(whole), Type::Boolean) => vec![*whole as u8],
            (Self::Whole(whole), Type::Int | Type::Date) => (*whole as i32).to_le_bytes().into(),
            (Self::Whole(whole), _) => (*whole as i64).to_le_bytes().into(),
            (Self::Float(float), Type::Float) => (*float as f32).to_le_bytes().into(),
            (Self::Float(float), _) => float.to_le_bytes().into(),
            (Self::Bytes(bytes), _) => bytes.to_vec(),
        }
    }

    /// The other way. A bound keeps its width when its column is widened.
    pub fn decode(bytes: &'a [u8], kind: &Type) -> Option<Self> {
        let (four, eight) = (bytes.try_into().ok(), bytes.try_into().ok());
        match kind {
            Type::Decimal(..) => from_big_endian(bytes).map(Self::Whole),
            Type::Boolean => bytes.first().map(|byte| Self::Whole((*byte != 0).into())),
            Type::Int | Type::Long | Type::Date if four.is_some() => {
                four.map(|bytes| Self::Whole(i32::from_le_bytes(bytes).into()))
            }
            Type::Long | Type::Time | Type::Timestamp { .. } => {
                eight.map(|bytes| Self::Whole(i64::from_le_bytes(bytes).into()))
            }
            Type::Float | Type::Double => {
                let single = four.map(|bytes| f32::from_le_bytes(bytes).into());
                single.or(eight.map(f64::from_le_bytes)).map(Self::Float)
            }
            Type::String | Type::Uuid | Type::Fixed(_) | Type::Binary => {
                Some(Self::Bytes(bytes.into()))
            }
            _ => None,
        }
    }
}

fn one_nan(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float }
}

/// How many bytes hold `whole` with its sign.
pub(super) fn fewest_bytes(whole: i128) -> usize {
    let same_as_sign = if whole < 0 { whole.leading_ones() } else { whole.leading_zeros() };
    (128 - same_as_sign as usize) / 8 + 1
}

pub(super) fn from_big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = if *bytes.first()? >= 0x80 { -1 } else { 0 };
    (bytes.len() <= 16)
        .then(|| bytes.iter().fold(sign, |whole, byte| whole << 8 | i128::from(*byte)))
}

impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order(other)
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Whole(whole) => whole.hash(state),
            Self::Float(float) => one_nan(*float).to_bits().hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
        }
    }
}

/// The values of a column that is not nested.
pub(crate) struct Values {
    nulls: Option<NullBuffer>,
    layout: Layout,
}

enum Layout {
    Booleans(BooleanArray),
    Four(ScalarBuffer<i32>),
    Eight(ScalarBuffer<i64>),
    Sixteen(ScalarBuffer<i128>),
    Floats(ScalarBuffer<f64>),
    Bytes(BinaryArray),
    Fixed(FixedSizeBinaryArray),
}

impl Values {
    /// `array` has one of the two Arrow types of `kind`.
    pub fn new(array: &ArrayRef, kind: &Type) -> Result<Self> {
        let data = array.to_data();
        let buffer = || data.buffers()[0].clone();
        let layout = match (array.data_type(), array.data_type().primitive_width()) {
            (DataType::Utf8, _) if *kind == Type::Uuid => {
                Layout::Fixed(uuids::to_bytes(array.as_string())?.as_fixed_size_binary().clone())
            }
            (DataType::Boolean, _) => Layout::Booleans(array.as_boolean().clone()),
            (DataType::FixedSizeBinary(_), _) => {
                Layout::Fixed(array.as_fixed_size_binary().clone())
            }
            (DataType::Utf8 | DataType::Binary | DataType::Null, _) => {
                Layout::Bytes(cast(array, &DataType::Binary)?.as_binary().clone())
            }
            (DataType::Float32 | DataType::Float64, _) => Layout::Floats(
                cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone(),
            ),
            (_, Some(4)) => Layout::Four(ScalarBuffer::new(buffer(), data.offset(), data.len())),
            (_, Some(8)) => Layout::Eight(ScalarBuffer::new(buffer(), data.offset(), data.len())),
            (_, Some(16)) => {
                Layout::Sixteen(ScalarBuffer::new(buffer(), data.offset(), data.len()))
            }
            _ => return Err(Error::new(format!("values of the type {kind} cannot be compared"))),
        };
        Ok(Self { nulls: array.logical_nulls(), layout })
    }

    pub fn get(&self, row: usize) -> Option<Value<'_>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        Some(match &self.layout {
            Layout::Booleans(values) => Value::Whole(values.value(row).into()),
            Layout::Four(values) => Value::Whole(values[row].into()),
            Layout::Eight(values) => Value::Whole(values[row].into()),
            Layout::Sixteen(values) => Value::Whole(values[row]),
            Layout::Floats(values) => Value::Float(values[row]),
            Layout::Bytes(values) => Value::Bytes(values.value(row).into()),
            Layout::Fixed(values) => Value::Bytes(values.value(row).into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_its_shortest_form_and_any_whole_comes_back() {
        let decimal = Type::Decimal(38, 0);
        for (whole, bytes) in
            [(0, &[0][..]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])]
        {
            assert_eq!(Value::Whole(whole).encode(&decimal), bytes);
        }
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let value = Value::Whole(random.i128(..) >> random.u32(..128));
            for kind in [Type::Int, Type::Long, decimal.clone()].iter().filter(|it| value.fits(it))
            {
                let wider = if *kind == Type::Int { &Type::Long } else { kind };
                assert_eq!(Value::decode(&value.encode(kind), wider).as_ref(), Some(&value));
            }
            let json = serde_json::to_value(&value).unwrap();
            assert_eq!(Value::deserialize(json).unwrap(), value);
        }
    }
}
