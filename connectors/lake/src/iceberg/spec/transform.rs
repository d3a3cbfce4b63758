//! The functions that make a partition's values of a row's.

use std::borrow::Cow;
use std::fmt;

use chrono::{Datelike, NaiveDate};
use murmur3::murmur3_32_of_slice;
use serde::{Deserialize, Serialize};

use super::value::fewest_bytes;
use super::{Type, Value};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    /// Always null.
    Void,
    /// A table that has one can be read, but not written.
    Unknown(String),
}

impl Transform {
    /// The type of its results, if it takes `source`.
    pub fn result(&self, source: &Type) -> Option<Type> {
        use Type::*;
        let is_flat = !source.is_nested() && !matches!(source, Unknown | Other(_));
        match (self, source) {
            (Self::Identity | Self::Void, _) if is_flat => Some(source.clone()),
            (Self::Bucket(_), Boolean | Float | Double) => None,
            (Self::Bucket(_), _) if is_flat => Some(Int),
            (Self::Truncate(_), Int | Long | Decimal(..) | String | Binary) => Some(source.clone()),
            (Self::Year | Self::Month, Date | Timestamp { .. }) => Some(Int),
            (Self::Day, Date | Timestamp { .. }) => Some(Date),
            (Self::Hour, Timestamp { .. }) => Some(Int),
            _ => None,
        }
    }

    /// `None` if it has no result for a value of `source`.
    pub fn apply<'a>(&self, value: Value<'a>, source: &Type) -> Option<Value<'a>> {
        let has_nanos = matches!(source, Type::Timestamp { has_nanos: true, .. });
        let hour = if has_nanos { 3_600_000_000_000 } else { 3_600_000_000 };
        let days =
            |ticks: i128| if *source == Type::Date { ticks } else { ticks.div_euclid(24 * hour) };
        let date = |ticks| NaiveDate::from_epoch_days(days(ticks).try_into().ok()?);
        Some(match (self, value) {
            (Self::Identity, value) => value,
            (Self::Bucket(count), value) => {
                let hash = match value {
                    Value::Whole(whole) if matches!(source, Type::Decimal(..)) => {
                        murmur3_32_of_slice(&whole.to_be_bytes()[16 - fewest_bytes(whole)..], 0)
                    }
                    Value::Whole(whole) => {
                        let long = if has_nanos { whole.div_euclid(1000) } else { whole } as i64;
                        murmur3_32_of_slice(&long.to_le_bytes(), 0)
                    }
                    Value::Bytes(bytes) => murmur3_32_of_slice(&bytes, 0),
                    Value::Float(_) => return None,
                };
                Value::Whole(((hash & i32::MAX as u32) % count).into())
            }
            (Self::Truncate(width), Value::Whole(whole)) => {
                Value::Whole(whole.checked_sub(whole.rem_euclid((*width).into()))?)
            }
            (Self::Truncate(width), Value::Bytes(bytes)) => {
                let is_start = |at: &usize| *source != Type::String || bytes[*at] & 0xC0 != 0x80;
                let end = (0..bytes.len()).filter(is_start).nth(*width as usize);
                Value::Bytes(match (bytes, end) {
                    (Cow::Borrowed(bytes), Some(end)) => bytes[..end].into(),
                    (Cow::Owned(bytes), Some(end)) => bytes[..end].to_vec().into(),
                    (bytes, None) => bytes,
                })
            }
            (Self::Year, Value::Whole(ticks)) => Value::Whole((date(ticks)?.year() - 1970).into()),
            (Self::Month, Value::Whole(ticks)) => {
                let date = date(ticks)?;
                Value::Whole(((date.year() - 1970) * 12 + date.month0() as i32).into())
            }
            (Self::Day, Value::Whole(ticks)) => Value::Whole(days(ticks)),
            (Self::Hour, Value::Whole(ticks)) => Value::Whole(ticks.div_euclid(hour)),
            _ => return None,
        })
    }

    pub fn is_of_time(&self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }
}

impl From<String> for Transform {
    fn from(text: String) -> Self {
        let number = |start: &str| {
            let digits = text.strip_prefix(start)?.strip_suffix(']')?;
            digits.trim().parse().ok().filter(|number| (1..=i32::MAX as u32).contains(number))
        };
        match text.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ if let Some(count) = number("bucket[") => Self::Bucket(count),
            _ if let Some(width) = number("truncate[") => Self::Truncate(width),
            _ => Self::Unknown(text),
        }
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Unknown(text) => f.write_str(text),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        transform.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMESTAMP: Type = Type::Timestamp { is_instant: false, has_nanos: false };

    #[test]
    fn the_specifications_examples_come_out() {
        let (text, hash) =
            (|it: &'static str| Value::Bytes(it.as_bytes().into()), "bucket[2147483647]");
        for (transform, source, value, result) in [
            (hash, Type::Int, Value::Whole(34), Value::Whole(2_017_239_379)),
            (hash, Type::String, text("iceberg"), Value::Whole(1_210_000_089)),
            (
                hash,
                Type::Decimal(4, 2),
                Value::Whole(1420),
                Value::Whole(-500_754_589 & 0x7FFF_FFFF),
            ),
            ("truncate[10]", Type::Int, Value::Whole(-1), Value::Whole(-10)),
            ("truncate[2]", Type::String, text("杭州市"), text("杭州")),
            ("year", Type::Date, Value::Whole(-1), Value::Whole(-1)),
            ("month", Type::Date, Value::Whole(31), Value::Whole(1)),
            ("day", TIMESTAMP, Value::Whole(-1), Value::Whole(-1)),
            ("hour", TIMESTAMP, Value::Whole(3_600_000_000), Value::Whole(1)),
        ] {
            let parsed = Transform::from(transform.to_owned());
            assert_eq!(parsed.to_string(), transform);
            assert_eq!(parsed.apply(value, &source), Some(result), "{transform}");
        }
    }
}
