//! The values of one generated column.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray, UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, TimestampMicrosecondType};
use datax_arrow_engine::convert::{Conventions, DatePattern, TextParser};
use datax_arrow_engine::{DeclaredType, Error, MAX_ROW_BYTES, Result, WALL_CLOCK, Want};
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

/// One column: a constant `value`, or `random` values, or an `incr`easing number.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Column {
    /// The column's name.
    pub name: Option<String>,
    /// `string` (the default), `long`, `double`, `date`, `bool`, `bytes`, or a Hive type.
    #[serde(rename = "type")]
    declared: Option<DeclaredType>,
    /// The same value in every row.
    #[schemars(extend("x-sample" = "hello"))]
    value: Option<String>,
    /// `"low, high"`: bounds of a number or date, lengths of text, or the odds of false to true.
    random: Option<String>,
    /// `"first, step"`: a `long` or a `date` that counts on through all tasks. A date's step is in
    /// days, or in a third part's unit: `w`, `d`, `h`, `m` or `s`.
    incr: Option<String>,
    /// The Java pattern of the dates in `value` and `random`.
    #[serde(alias = "format")]
    date_format: Option<DatePattern>,
}

pub(crate) enum Generator {
    /// An array of one value.
    Constant(ArrayRef),
    Counter {
        first: i64,
        step: i64,
        data_type: DataType,
    },
    Long(RangeInclusive<i64>),
    Double(RangeInclusive<f64>),
    /// Between these microseconds, in whole milliseconds.
    Timestamp(RangeInclusive<i64>),
    Text(RangeInclusive<usize>),
    Bytes(RangeInclusive<usize>),
    Boolean {
        share_true: f64,
    },
}

impl Column {
    pub fn generator(
        &self,
        name: &str,
        want: &Want,
        conventions: &Arc<Conventions>,
    ) -> Result<(Field, Generator)> {
        let declared = self.declared.clone().unwrap_or(DeclaredType::Exact(DataType::Utf8));
        let parse = |text: &str, want: &Want| {
            let parser =
                TextParser::new(name, &declared, self.date_format.as_ref(), want, conventions)?;
            let mut rejections = Vec::new();
            let value = parser.parse(&StringArray::from(vec![text]), 0, &mut rejections)?;
            match rejections.pop() {
                Some(rejection) => {
                    Err(Error::new(rejection.reason).help("mend it, or change `type`"))
                }
                None => Ok((parser.field().clone(), value)),
            }
        };
        let date = |text: &str| {
            let (_, value) = parse(text, &Want::Type(WALL_CLOCK))?;
            let value = value.as_primitive_opt::<TimestampMicrosecondType>();
            value
                .map(|value| value.value(0))
                .ok_or_else(|| Error::new("this is not a date and time"))
        };
        let generator = match (&self.value, &self.random, &self.incr) {
            (Some(value), ..) if !value.is_empty() || self.random.is_none() => {
                let (field, value) = parse(value, want)?;
                return Ok((field, Generator::Constant(value)));
            }
            (_, Some(bounds), _) => Generator::random(&declared, bounds, date)?,
            (_, _, Some(steps)) => Generator::counter(&declared, steps, date)?,
            _ => {
                let error = Error::new("the column has no values");
                return Err(error.help("give it a `value`, `random` or `incr`"));
            }
        };
        let data_type = generator.generate(0, 0, &mut Rng::new())?.data_type().clone();
        Ok((Field::new(name, data_type, true), generator))
    }
}

impl Generator {
    fn counter(
        declared: &DeclaredType,
        steps: &str,
        date: impl Fn(&str) -> Result<i64>,
    ) -> Result<Self> {
        let mut parts = steps.split(',').map(str::trim);
        let (first, step) =
            (parts.next().unwrap_or_default(), number::<i64>(parts.next().unwrap_or("1"))?);
        let seconds: i64 = match (declared, parts.next().unwrap_or("d")) {
            (DeclaredType::Long, _) => {
                return Ok(Self::Counter {
                    first: number(first)?,
                    step,
                    data_type: DataType::Int64,
                });
            }
            (DeclaredType::Double | DeclaredType::Exact(_), _) => {
                return Err(Error::new("only a `long` or a `date` can count"));
            }
            (_, "s" | "second") => 1,
            (_, "m" | "minute") => 60,
            (_, "h" | "hour") => 3600,
            (_, "d" | "day") => 86_400,
            (_, "w" | "week") => 7 * 86_400,
            (_, unit) => {
                return Err(Error::new(format!("a date cannot count in `{unit}`"))
                    .help("use w, d, h, m or s"));
            }
        };
        Ok(Self::Counter {
            first: date(first)?,
            step: step.saturating_mul(seconds * 1_000_000),
            data_type: WALL_CLOCK,
        })
    }

    fn random(
        declared: &DeclaredType,
        bounds: &str,
        date: impl Fn(&str) -> Result<i64>,
    ) -> Result<Self> {
        let mut parts = bounds.split(',').map(str::trim);
        let (Some(low), Some(high)) = (parts.next(), parts.next()) else {
            return Err(
                Error::new(format!("{bounds:?} is not two bounds")).help(r#"write "0, 10""#)
            );
        };
        let lengths = || match ordered(number(low)?, number(high)?)? {
            lengths if *lengths.end() <= MAX_ROW_BYTES => Ok(lengths),
            _ => Err(Error::new("random text cannot be longer than 256 MiB")),
        };
        Ok(match declared {
            DeclaredType::Long => Self::Long(ordered(number(low)?, number(high)?)?),
            DeclaredType::Double => Self::Double(ordered(number(low)?, number(high)?)?),
            DeclaredType::Date | DeclaredType::Timestamp => {
                Self::Timestamp(ordered(date(low)?, date(high)?)?)
            }
            DeclaredType::Exact(DataType::Utf8) => Self::Text(lengths()?),
            DeclaredType::Exact(DataType::Binary) => Self::Bytes(lengths()?),
            DeclaredType::Exact(DataType::Boolean) => {
                let (no, yes) = (f64::from(number::<u32>(low)?), f64::from(number::<u32>(high)?));
                Self::Boolean { share_true: if no == yes { 0.5 } else { yes / (no + yes) } }
            }
            DeclaredType::Exact(_) => {
                let error = Error::new("there are no random values of this type");
                return Err(error.help("use long, double, date, string, bytes or bool"));
            }
        })
    }

    /// The most bytes that one value takes.
    pub fn width(&self) -> usize {
        match self {
            Self::Constant(value) => value.to_data().get_slice_memory_size().unwrap_or(8).max(1),
            Self::Text(lengths) | Self::Bytes(lengths) => lengths.end() + 4,
            _ => 8,
        }
    }

    /// The values of `rows` rows, after the `before` rows of this task and those ahead of it.
    pub fn generate(&self, before: u64, rows: usize, random: &mut Rng) -> Result<ArrayRef> {
        let each = 0..rows;
        Ok(match self {
            Self::Constant(value) => take(value, &UInt32Array::from_value(0, rows), None)?,
            Self::Counter { first, step, data_type } => {
                let value = |row| {
                    i64::try_from(*first as i128 + *step as i128 * (before as i128 + row as i128))
                };
                let values: Result<Vec<i64>, _> = each.map(value).collect();
                cast(
                    &Int64Array::from(
                        values.map_err(|_| Error::new("`incr` has outgrown its type"))?,
                    ),
                    data_type,
                )?
            }
            Self::Long(range) => {
                Arc::new(Int64Array::from_iter_values(each.map(|_| random.i64(range.clone()))))
            }
            Self::Double(range) => {
                let value = |_| range.start() + random.f64() * (range.end() - range.start());
                Arc::new(Float64Array::from_iter_values(each.map(value)))
            }
            Self::Timestamp(range) => {
                let value =
                    |_| range.start() + random.i64(0..=(range.end() - range.start()) / 1000) * 1000;
                Arc::new(TimestampMicrosecondArray::from_iter_values(each.map(value)))
            }
            Self::Text(lengths) => {
                Arc::new(StringArray::try_from_binary(letters(lengths, rows, random))?)
            }
            Self::Bytes(lengths) => Arc::new(letters(lengths, rows, random)),
            Self::Boolean { share_true } => {
                Arc::new(each.map(|_| Some(random.f64() < *share_true)).collect::<BooleanArray>())
            }
        })
    }
}

fn letters(lengths: &RangeInclusive<usize>, rows: usize, random: &mut Rng) -> BinaryArray {
    let offsets =
        OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| random.usize(lengths.clone())));
    let bytes: Vec<u8> = (0..offsets[rows]).map(|_| random.alphanumeric() as u8).collect();
    BinaryArray::new(offsets, bytes.into(), None)
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| Error::new(format!("{text:?} is not a number that fits here")))
}

fn ordered<T: PartialOrd>(low: T, high: T) -> Result<RangeInclusive<T>> {
    match low <= high {
        true => Ok(low..=high),
        false => Err(Error::new("the first bound is above the second").help("swap them")),
    }
}
