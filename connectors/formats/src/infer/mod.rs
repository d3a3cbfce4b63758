//! Guesses the type of a column from its first values.
//!
//! A guess is made only if the type keeps all that every sampled value says, and each later value
//! is held to the same test. So `007` and `+8610` are text, and `2.345` is never rounded to cents.

mod evidence;
mod respell;

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::convert::ByteEncoding;
use datax_arrow_engine::convert::exact::{double_holds, is_negative_zero};
use datax_arrow_engine::{DeclaredType, decimal_type};

use self::evidence::Evidence;
pub(crate) use self::evidence::{ColumnEvidence, Customs, Found};
pub(crate) use self::respell::Spelling;

/// The whole years that a timestamp in nanoseconds can reach.
const NANOSECOND_YEARS: std::ops::RangeInclusive<[u8; 4]> = *b"1678"..=*b"2261";

/// A type other than text.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Guess {
    Boolean,
    Integer,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Date,
    WallClock(TimeUnit),
    Instant(TimeUnit),
    /// In PostgreSQL's notation, as `\x9c00`.
    Bytes,
}

impl Guess {
    /// The timestamps, with the usual unit first.
    pub const TIMESTAMPS: [Self; 4] = [
        Self::WallClock(TimeUnit::Microsecond),
        Self::Instant(TimeUnit::Microsecond),
        Self::WallClock(TimeUnit::Nanosecond),
        Self::Instant(TimeUnit::Nanosecond),
    ];

    /// The type of `values`, which leave out nulls.
    pub fn of<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut evidence = Evidence::default();
        values.all(|value| evidence.observe(value)).then(|| evidence.guess())?
    }

    pub fn of_one(value: &[u8]) -> Option<Self> {
        Self::of([value].into_iter())
    }

    /// Whether `value` is spelt as this type, and would lose nothing in it.
    #[inline]
    pub fn fits(self, value: &[u8]) -> bool {
        let number = || Number::read(value);
        match self {
            Self::Boolean => {
                value.eq_ignore_ascii_case(b"true") || value.eq_ignore_ascii_case(b"false")
            }
            // Every value of a file comes through here, so the usual spellings go first.
            Self::Integer if is_short_integer(value) => true,
            Self::Date if is_padded_date(value) => true,
            Self::Integer => number().is_some_and(|number| {
                let in_range = || str::from_utf8(value).is_ok_and(|v| v.parse::<i64>().is_ok());
                number.is_whole() && (number.whole.len() < 19 || in_range()) && value != b"-0"
            }),
            Self::Decimal { precision, scale } => number().is_some_and(|number| {
                let extra = number.fraction.get(usize::from(scale)..).unwrap_or_default();
                !number.has_exponent
                    && number.whole.len() <= usize::from(precision - scale)
                    && extra.iter().all(|digit| *digit == b'0')
                    && !is_negative_zero(value)
            }),
            Self::Float => match number() {
                Some(number) if !number.has_exponent && value.len() <= f64::DIGITS as usize => true,
                Some(_) => double_holds(value, b'.'),
                None => is_non_finite(value),
            },
            Self::Bytes => ByteEncoding::is_hex(value),
            Self::Date => after_date(value).is_some_and(<[u8]>::is_empty),
            // Spreadsheets leave out a time of midnight.
            Self::WallClock(unit) => {
                after_time(value, unit).is_some_and(<[u8]>::is_empty)
                    || (Self::Date.fits(value) && most_digits(value, unit).is_some())
            }
            Self::Instant(unit) => after_time(value, unit).is_some_and(|zone| match zone {
                [b'+' | b'-', offset @ ..] => {
                    // Local mean times, which zones had before 1900 or so, have seconds.
                    let rest = after_shape(offset, b"99:99:99").or(after_shape(offset, b"99:99"));
                    rest.is_some_and(<[u8]>::is_empty)
                }
                _ => zone == b"Z",
            }),
        }
    }

    /// The type and date format that a job would declare for it.
    pub fn declaration(self) -> (DeclaredType, Option<&'static str>) {
        match self {
            Self::Boolean => (DeclaredType::Exact(DataType::Boolean), None),
            Self::Integer => (DeclaredType::Long, None),
            Self::Decimal { precision, scale } => {
                let decimal = decimal_type(precision, scale as i8);
                (DeclaredType::Exact(decimal.unwrap_or(DataType::Utf8)), None)
            }
            Self::Float => (DeclaredType::Double, None),
            Self::Date => (DeclaredType::Date, Some("yyyy-MM-dd")),
            Self::WallClock(TimeUnit::Microsecond) => (DeclaredType::Timestamp, None),
            Self::WallClock(unit) => (DeclaredType::Exact(DataType::Timestamp(unit, None)), None),
            Self::Instant(unit) => {
                (DeclaredType::Exact(DataType::Timestamp(unit, Some("UTC".into()))), None)
            }
            Self::Bytes => (DeclaredType::Exact(DataType::Binary), None),
        }
    }

    /// A target's own number type says more than a sample about the values that will fit.
    pub fn widened_to(self, target: &DataType) -> Self {
        match (self, target) {
            (Self::Integer | Self::Decimal { .. }, DataType::Float32 | DataType::Float64) => {
                Self::Float
            }
            (
                Self::Integer | Self::Decimal { .. },
                &(DataType::Decimal32(precision, scale @ 0..)
                | DataType::Decimal64(precision, scale @ 0..)
                | DataType::Decimal128(precision, scale @ 0..)
                | DataType::Decimal256(precision, scale @ 0..)),
            ) => Self::Decimal { precision, scale: (scale as u8).min(precision) },
            _ => self,
        }
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::WallClock(_) | Self::Instant(_))
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal { .. } | Self::Float)
    }
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Integer => f.write_str("long"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Float => f.write_str("double"),
            Self::Date => f.write_str("date"),
            Self::WallClock(TimeUnit::Nanosecond) => f.write_str("timestamp in nanoseconds"),
            Self::WallClock(_) => f.write_str("timestamp"),
            Self::Instant(TimeUnit::Nanosecond) => {
                f.write_str("timestamp with a zone, in nanoseconds")
            }
            Self::Instant(_) => f.write_str("timestamp with a zone"),
            Self::Bytes => f.write_str("bytes"),
        }
    }
}

/// Whether text needs quotes so as not to be taken for another type. They do not stop a date.
pub(super) fn looks_typed(value: &[u8]) -> bool {
    is_non_finite(value)
        || Number::read(value).is_some()
        || [Guess::Boolean, Guess::Bytes].iter().any(|guess| guess.fits(value))
}

/// Whether `value` is one of the floats that have no digits, as we write them.
#[inline]
pub(super) fn is_non_finite(value: &[u8]) -> bool {
    matches!(value, b"NaN" | b"Infinity" | b"-Infinity")
}

/// Whether `value` is a number with a fraction after a comma.
pub(super) fn has_decimal_comma(value: &[u8]) -> bool {
    let digits = value.strip_prefix(b"-").unwrap_or(value);
    let Some(comma) = memchr::memchr(b',', digits) else { return false };
    let (whole, fraction) = (&digits[..comma], &digits[comma + 1..]);
    whole.first().is_some_and(u8::is_ascii_digit)
        && whole.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
        && !fraction.is_empty()
        && fraction.iter().all(u8::is_ascii_digit)
}

/// A number as a program prints it: no plus sign, no leading zero, digits on both sides of a point.
struct Number<'a> {
    whole: &'a [u8],
    fraction: &'a [u8],
    has_exponent: bool,
}

impl<'a> Number<'a> {
    #[inline]
    fn read(value: &'a [u8]) -> Option<Self> {
        let (whole, rest) = split_digits(value.strip_prefix(b"-").unwrap_or(value))?;
        let (fraction, rest) = match rest.strip_prefix(b".") {
            Some(rest) => split_digits(rest)?,
            None => (&[][..], rest),
        };
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', b'+' | b'-', digits @ ..] => Some(digits),
            // Without a point or a sign, as in `12E3`, it is more likely a code.
            [b'e' | b'E', digits @ ..] if !fraction.is_empty() => Some(digits),
            _ => return None,
        };
        let is_short = |digits| {
            split_digits(digits).is_some_and(|(all, rest)| all.len() <= 3 && rest.is_empty())
        };
        ((whole.len() == 1 || whole[0] != b'0') && exponent.is_none_or(is_short)).then_some(Self {
            whole,
            fraction,
            has_exponent: exponent.is_some(),
        })
    }

    fn is_whole(&self) -> bool {
        self.fraction.is_empty() && !self.has_exponent
    }
}

#[inline]
fn is_short_integer(text: &[u8]) -> bool {
    matches!(text, [b'1'..=b'9', rest @ ..] if rest.len() < 18 && rest.iter().all(u8::is_ascii_digit))
}

#[inline]
fn is_padded_date(text: &[u8]) -> bool {
    let &[a, b, c, d, first, e, f, second, g, h] = text else { return false };
    [first, second] == *b"--" && [a, b, c, d, e, f, g, h].iter().all(u8::is_ascii_digit)
}

/// One digit or more, and what follows them.
#[inline]
fn split_digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| text.split_at(count))
}

/// What follows `shape`, in which `9` stands for any digit.
#[inline]
fn after_shape<'a>(text: &'a [u8], shape: &[u8]) -> Option<&'a [u8]> {
    let (head, rest) = text.split_at_checked(shape.len())?;
    let agree = |(byte, wanted): (&u8, &u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    head.iter().zip(shape).all(agree).then_some(rest)
}

#[inline]
fn after_date(text: &[u8]) -> Option<&[u8]> {
    let (month, rest) = split_digits(after_shape(text, b"9999-")?)?;
    let (day, rest) = split_digits(rest.strip_prefix(b"-")?)?;
    (month.len() <= 2 && day.len() <= 2).then_some(rest)
}

/// Whether a value in the shape of a date or a timestamp is one, which `0000-00-00` is not.
pub(super) fn exists(value: &[u8]) -> bool {
    let number = |digits: &[u8]| digits.iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'));
    let mut numbers = value.split(|byte| !byte.is_ascii_digit()).map(number);
    let [year, month, day, hour, minute, second] = [(); 6].map(|()| numbers.next().unwrap_or(0));
    let date = chrono::NaiveDate::from_ymd_opt(year as i32, month, day);
    year > 0 && date.is_some_and(|date| date.and_hms_opt(hour, minute, second).is_some())
}

/// The digits of a second that `unit` has, if it reaches the year that `text` starts with.
fn most_digits(text: &[u8], unit: TimeUnit) -> Option<usize> {
    match unit {
        TimeUnit::Nanosecond => NANOSECOND_YEARS.contains(text.first_chunk()?).then_some(9),
        _ => Some(6),
    }
}

fn after_time(text: &[u8], unit: TimeUnit) -> Option<&[u8]> {
    let max_digits = most_digits(text, unit)?;
    let [b' ' | b'T', time @ ..] = after_shape(text, b"9999-99-99")? else { return None };
    match after_shape(time, b"99:99:99")? {
        [b'.', rest @ ..] => {
            split_digits(rest).filter(|(digits, _)| digits.len() <= max_digits).map(|s| s.1)
        }
        rest => Some(rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(values: &str) -> String {
        let guess = Guess::of(values.split('|').map(str::as_bytes));
        guess.map_or("text".to_owned(), |guess| guess.to_string())
    }

    #[test]
    fn a_type_is_guessed_only_where_it_loses_nothing() {
        for (values, expected) in [
            ("1|-20|0|9223372036854775807", "long"),
            ("1|007", "text"),
            ("+8613800138000", "text"),
            ("9223372036854775808", "text"),
            ("12E3|45E6", "text"),
            ("1|2.50|-0.125", "decimal(18,3)"),
            ("12345678901234567.89", "decimal(38,2)"),
            ("0.1|0.30000000000000004", "double"),
            ("1.5e10|2", "double"),
            ("1.5e400", "text"),
            ("0.1|0.1234567890123456789", "decimal(38,19)"),
            ("true|FALSE", "boolean"),
            ("2024-02-29|2024-3-1", "date"),
            ("01/02/2024", "text"),
            ("2024-02-29|0000-00-00", "text"),
            ("2024-02-29 13:14:15|2024-02-29T13:14:15.123456", "timestamp"),
            ("2024-02-29 13:14:15.1234567", "timestamp in nanoseconds"),
            ("2024-02-29 13:14:15.1234567|9999-12-31 00:00:00", "text"),
            ("1|-0", "double"),
            ("1.5|NaN|-Infinity", "double"),
            ("NaN", "text"),
            ("1e-7|0.12345678901234567", "text"),
            (r"\x9c00|\x", "bytes"),
            ("2024-02-29T13:14:15Z|2024-02-29T13:14:15+08:00", "timestamp with a zone"),
            ("2024-02-29T13:14:15Z|2024-02-29T13:14:15", "text"),
        ] {
            assert_eq!(guess(values), expected, "{values}");
        }
    }

    #[test]
    fn another_spelling_counts_only_where_it_has_one_meaning() {
        let found = |values: &str, decimal_comma| {
            let mut evidence = ColumnEvidence::new(&Spelling::ALL);
            values.split('|').for_each(|value| _ = evidence.observe(value.as_bytes()));
            let found = evidence.found(Customs { decimal_comma, ..Customs::default() });
            found.map_or("text".to_owned(), |it| format!("{} {:?}", it.guess, it.spelling))
        };
        for (values, decimal_comma, expected) in [
            ("1,5|1.000", Some(true), "decimal(18,1) Some(DecimalComma)"),
            ("1.000|12", Some(true), "long Some(DecimalComma)"),
            ("1,234|5,678", None, "text"),
            ("1,234.5|7", None, "decimal(18,1) Some(Thousands)"),
            ("912 345 678", Some(true), "text"),
            ("192.168.100.200", Some(true), "text"),
            ("01/02/2024|03/04/2024", None, "text"),
            ("01/02/2024|13/04/2024", None, "date Some(DayFirst)"),
            ("01/02/2024|04/13/2024 3:04 PM", None, "timestamp Some(MonthFirst)"),
            ("13/02/2024|04/13/2024", None, "text"),
            ("2024-01-02 03:04:05+00", None, "timestamp with a zone Some(DayFirst)"),
            ("2024-01-02 25:04:05", None, "text"),
        ] {
            assert_eq!(found(values, decimal_comma), expected, "{values}");
        }
    }

    #[test]
    fn a_later_value_is_held_to_the_same_test() {
        let money = Guess::Decimal { precision: 18, scale: 2 };
        assert!(money.fits(b"2.5") && money.fits(b"2.500"));
        assert!(!money.fits(b"2.345"));
        assert!(!Guess::Integer.fits(b"1.5") && !Guess::Integer.fits(b"01"));
        assert!(!Guess::Float.fits(b"9007199254740993"));
        assert!(!Guess::Float.fits(b"9007199254740993.0"));
        assert!(Guess::Float.fits(b"9007199254740992"));
    }
}
