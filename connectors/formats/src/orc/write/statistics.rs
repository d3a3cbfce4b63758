//! What a file says of each column, so that readers can skip groups, stripes and files.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DecimalType, Float32Type,
    Float64Type, Int8Type, Int64Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};

use crate::orc::proto;

/// A longer string is given only as a bound.
const LONGEST_EXTREME: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Summary {
    values: u64,
    has_null: bool,
    detail: Detail,
}

/// The least and the greatest value, if there is any.
type Extremes<T> = Option<(T, T)>;

#[derive(Clone, Default)]
enum Detail {
    #[default]
    None,
    /// Of booleans, the sum counts the true ones. Of binaries, it is their length.
    Exact {
        data_type: DataType,
        extremes: Extremes<i128>,
        sum: i128,
    },
    Floats {
        /// Of the values that are numbers.
        extremes: Extremes<f64>,
        sum: f64,
        has_nan: bool,
    },
    Strings {
        extremes: Extremes<String>,
        length: u64,
    },
}

fn widen<T: PartialOrd + Clone>(extremes: &mut Extremes<T>, least: &T, greatest: &T) {
    let (low, high) = extremes.get_or_insert_with(|| (least.clone(), greatest.clone()));
    if least < low {
        low.clone_from(least);
    }
    if greatest > high {
        high.clone_from(greatest);
    }
}

fn extremes_of<T: PartialOrd + Clone>(values: impl Iterator<Item = T>) -> Extremes<T> {
    let mut extremes = None;
    values.for_each(|value| widen(&mut extremes, &value, &value));
    extremes
}

fn exact<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Detail {
    let values = array.as_primitive::<T>().values().iter().copied();
    Detail::Exact {
        data_type: array.data_type().clone(),
        extremes: extremes_of(values.clone()).map(|(low, high)| (low.into(), high.into())),
        sum: values.fold(0, |sum: i128, value| sum.wrapping_add(value.into())),
    }
}

fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Detail {
    let values = array.as_primitive::<T>().values().iter().map(|value| (*value).into());
    Detail::Floats {
        extremes: extremes_of(values.clone().filter(|v: &f64| !v.is_nan())),
        has_nan: values.clone().any(f64::is_nan),
        sum: values.sum(),
    }
}

impl Summary {
    /// `array` has the values that are not null.
    pub fn of(array: &dyn Array, has_null: bool) -> Self {
        use DataType::*;
        let counted = |sum: usize| Detail::Exact {
            data_type: array.data_type().clone(),
            extremes: None,
            sum: sum as i128,
        };
        let detail = match array.data_type() {
            Boolean => counted(array.as_boolean().true_count()),
            Binary => counted(array.as_binary::<i32>().offsets().lengths().sum()),
            Int8 => exact::<Int8Type>(array),
            Int64 => exact::<Int64Type>(array),
            Date32 => exact::<Date32Type>(array),
            Decimal128(..) => exact::<Decimal128Type>(array),
            Timestamp(TimeUnit::Nanosecond, _) => exact::<TimestampNanosecondType>(array),
            Timestamp(..) => exact::<TimestampMicrosecondType>(array),
            Float32 => floats::<Float32Type>(array),
            Float64 => floats::<Float64Type>(array),
            Utf8 => {
                let strings = array.as_string::<i32>();
                // What is kept of a long one is still too long to pass for the value itself.
                let kept =
                    |text: &str| text[..text.ceil_char_boundary(LONGEST_EXTREME + 1)].to_owned();
                let extremes = extremes_of(strings.iter().flatten())
                    .map(|(low, high)| (kept(low), kept(high)));
                Detail::Strings {
                    extremes,
                    length: strings.offsets().lengths().sum::<usize>() as u64,
                }
            }
            _ => Detail::None,
        };
        Self { values: array.len() as u64, has_null, detail }
    }

    pub fn merge(&mut self, other: &Self) {
        use Detail::*;
        self.values += other.values;
        self.has_null |= other.has_null;
        match (&mut self.detail, &other.detail) {
            (Exact { extremes, sum, .. }, Exact { extremes: more, sum: added, .. }) => {
                more.iter().for_each(|(low, high)| widen(extremes, low, high));
                *sum = sum.wrapping_add(*added);
            }
            (
                Floats { extremes, sum, has_nan },
                Floats { extremes: more, sum: added, has_nan: also },
            ) => {
                *has_nan |= also;
                more.iter().for_each(|(low, high)| widen(extremes, low, high));
                *sum += added;
            }
            (Strings { extremes, length }, Strings { extremes: more, length: added }) => {
                more.iter().for_each(|(low, high)| widen(extremes, low, high));
                *length += added;
            }
            (own, other) => own.clone_from(other),
        }
    }

    pub fn statistics(&self) -> proto::Statistics {
        let mut all = proto::Statistics {
            values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        match &self.detail {
            Detail::None => {}
            Detail::Exact { data_type, extremes, sum } => {
                add_exact(&mut all, data_type, *extremes, *sum)
            }
            Detail::Floats { extremes, sum, has_nan } => {
                let (minimum, maximum) = float_bounds(*extremes, *has_nan).unzip();
                all.doubles = Some(proto::DoubleStatistics { minimum, maximum, sum: Some(*sum) });
            }
            Detail::Strings { extremes, length } => {
                let (low, high) =
                    extremes.as_ref().map(|(low, high)| (low.as_str(), high.as_str())).unzip();
                let whole = |text: &str| (text.len() <= LONGEST_EXTREME).then(|| text.into());
                let head = |text: &str| {
                    (text.len() > LONGEST_EXTREME)
                        .then(|| text[..text.floor_char_boundary(LONGEST_EXTREME)].to_owned())
                };
                let lower_bound = low.and_then(head).map(String::into_bytes);
                let upper_bound = high.and_then(head).map(|head| after(head).into_bytes());
                all.strings = Some(proto::StringStatistics {
                    // Readers that know nothing of bounds take a column without extremes for null.
                    minimum: low.and_then(whole).or(lower_bound.clone()),
                    maximum: high.and_then(whole).or(upper_bound.clone()),
                    lower_bound,
                    upper_bound,
                    length: Some(*length as i64),
                });
            }
        }
        all
    }
}

/// Bounds in Java's order, where -0.0 is less than 0.0 and NaN is the greatest. Newer readers see a
/// NaN in the sum, and then do not go by them.
fn float_bounds(numbers: Extremes<f64>, has_nan: bool) -> Extremes<f64> {
    let (least, most) = numbers.or(has_nan.then_some((f64::NAN, f64::NAN)))?;
    let least = if least == 0.0 { -0.0 } else { least };
    // Adding zero makes -0.0 positive.
    Some((least, if has_nan { f64::NAN } else { most + 0.0 }))
}

fn add_exact(
    all: &mut proto::Statistics,
    data_type: &DataType,
    extremes: Extremes<i128>,
    sum: i128,
) {
    fn both<T>(extremes: Extremes<i128>, convert: impl Fn(i128) -> T) -> (Option<T>, Option<T>) {
        extremes.map(|(low, high)| (convert(low), convert(high))).unzip()
    }
    match *data_type {
        DataType::Boolean => {
            all.booleans = Some(proto::BooleanStatistics { true_count: vec![sum as u64] })
        }
        DataType::Binary => {
            all.binaries = Some(proto::BinaryStatistics { length: Some(sum as i64) })
        }
        DataType::Date32 => {
            let (minimum, maximum) = both(extremes, |day| day as i32);
            all.dates = Some(proto::DateStatistics { minimum, maximum });
        }
        DataType::Decimal128(precision, scale) => {
            let (minimum, maximum) =
                both(extremes, |n| Decimal128Type::format_decimal(n, precision, scale));
            all.decimals = Some(proto::DecimalStatistics { minimum, maximum });
        }
        DataType::Timestamp(unit, _) => {
            let per_milli = if unit == TimeUnit::Nanosecond { 1_000_000 } else { 1000 };
            let (minimum, maximum) = both(extremes, |ticks| ticks.div_euclid(per_milli) as i64);
            all.timestamps = Some(proto::TimestampStatistics {
                minimum,
                maximum,
                minimum_utc: minimum,
                maximum_utc: maximum,
            });
        }
        _ => {
            let (minimum, maximum) = both(extremes, |n| n as i64);
            all.integers =
                Some(proto::IntegerStatistics { minimum, maximum, sum: sum.try_into().ok() });
        }
    }
}

/// A string that is greater than any that starts with `head`.
fn after(mut head: String) -> String {
    let length = head.len();
    while let Some(last) = head.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            head.push(next);
            return head;
        }
    }
    std::iter::repeat_n(char::MAX, length).collect()
}
