//! Values on the way in: what a column can take, and the driver's form of it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimestampMicrosecondType, UInt8Type,
};
use datax_arrow_engine::{Rejection, Result};
use datax_arrow_sql::screening::{
    DAY_MICROS, FOUR_DIGIT_YEARS, encoded_length, reject_each, reject_nulls, rounded_times,
    step_of, to_nearest,
};
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime, DateTime2, DateTimeOffset, Time};
use tiberius::{ColumnData, Uuid};

use super::types::{Column, SINCE_1900, SINCE_YEAR_1};

/// From 1753 on.
const DATETIME: Range<i64> = -79_257 * DAY_MICROS..FOUR_DIGIT_YEARS.end;
const SMALLDATETIME: Range<i64> = -SINCE_1900 * DAY_MICROS..(65_536 - SINCE_1900) * DAY_MICROS;

/// Gives the values as the server will keep them. It rejects all that the driver would stumble on
/// in the middle of a bulk load, and all for which the server would end the transaction.
pub(super) fn screened(
    array: &ArrayRef,
    column: &Column,
    at: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    if !column.is_nullable {
        reject_nulls(array, at, rejections);
    }
    let too_long = |length: usize| {
        column
            .length
            .filter(|most| length > *most)
            .map(|_| format!("it is too long for {}", column.declaration))
    };
    let to_scale = to_nearest(step_of(column.scale.into()));
    match (column.kind(), array.data_type()) {
        ("datetime", _) => return rounded_times(array, to_300ths, DATETIME, at, rejections),
        ("smalldatetime", _) => {
            return rounded_times(array, to_nearest(60_000_000), SMALLDATETIME, at, rejections);
        }
        ("time", _) => return rounded_times(array, to_scale, 0..DAY_MICROS, at, rejections),
        (_, DataType::Timestamp(..)) => {
            return rounded_times(array, to_scale, FOUR_DIGIT_YEARS, at, rejections);
        }
        (_, DataType::Date32) => {
            reject_each(array.as_primitive::<Date32Type>(), at, rejections, |days| {
                let is_beyond =
                    !FOUR_DIGIT_YEARS.contains(&i64::from(days).saturating_mul(DAY_MICROS));
                is_beyond.then(|| "the date is outside the years 1 to 9999".to_owned())
            })
        }
        (_, real) if real.is_floating() => {
            reject_each(
                cast(array, &DataType::Float64)?.as_primitive::<Float64Type>(),
                at,
                rejections,
                |real| (!real.is_finite()).then(|| format!("SQL Server has no {real}")),
            );
        }
        (kind, decimal) if decimal.is_decimal() => {
            let wide = cast(array, &DataType::Decimal128(38, column.scale as i8))?;
            reject_each(wide.as_primitive::<Decimal128Type>(), at, rejections, |units| {
                let is_beyond = (kind == "money" && i64::try_from(units).is_err())
                    || (kind == "smallmoney" && i32::try_from(units).is_err());
                is_beyond.then(|| format!("it is too large for {kind}"))
            });
            return Ok(wide);
        }
        ("uniqueidentifier", _) => reject_each(array.as_string::<i32>(), at, rejections, |text| {
            Uuid::try_parse(text).is_err().then(|| format!("{text:.60?} is not a GUID"))
        }),
        (_, DataType::Utf8) => {
            let (charset, mut scratch) = (column.charset(), Vec::new());
            reject_each(array.as_string::<i32>(), at, rejections, |text| match charset {
                Some(charset) => {
                    encoded_length(text, charset, &mut scratch).map_or_else(Some, too_long)
                }
                None => too_long(2 * text.encode_utf16().count()),
            });
        }
        (kind, DataType::Binary) => {
            let values = array.as_binary::<i32>();
            reject_each(values, at, rejections, |bytes| too_long(bytes.len()));
            if let Some(length) = column.length.filter(|_| kind == "binary") {
                let padded =
                    |bytes: &[u8]| [bytes, &vec![0; length.saturating_sub(bytes.len())]].concat();
                return Ok(Arc::new(
                    values.iter().map(|bytes| bytes.map(padded)).collect::<BinaryArray>(),
                ));
            }
        }
        _ => {}
    }
    Ok(array.clone())
}

/// To the millisecond that a `datetime` shows for it: one that ends in 0, 3 or 7.
fn to_300ths(micros: i64) -> i64 {
    let ticks = (micros.rem_euclid(1_000_000) * 3 + 5000) / 10_000;
    micros.saturating_sub(micros.rem_euclid(1_000_000)).saturating_add((ticks * 10 + 1) / 3 * 1000)
}

pub(super) type Values<'a> = Box<dyn Fn(usize) -> ColumnData<'a> + Send + Sync + 'a>;

/// Gives each value of a column that [`screened`] made.
pub(super) fn values<'a>(array: &'a dyn Array, column: &Column) -> Values<'a> {
    fn each<'a, A>(
        array: A,
        encode: impl Fn(Option<A::Item>) -> ColumnData<'a> + Send + Sync + 'a,
    ) -> Values<'a>
    where
        A: arrow::array::ArrayAccessor + 'a,
    {
        Box::new(move |row| encode(array.is_valid(row).then(|| array.value(row))))
    }
    let (scale, times) = (column.scale, || array.as_primitive::<TimestampMicrosecondType>());
    match (array.data_type(), column.kind()) {
        (DataType::Boolean, _) => each(array.as_boolean(), ColumnData::Bit),
        (DataType::UInt8, _) => each(array.as_primitive::<UInt8Type>(), ColumnData::U8),
        (DataType::Int16, _) => each(array.as_primitive::<Int16Type>(), ColumnData::I16),
        (DataType::Int32, _) => each(array.as_primitive::<Int32Type>(), ColumnData::I32),
        (DataType::Int64, _) => each(array.as_primitive::<Int64Type>(), ColumnData::I64),
        (DataType::Float32, _) => each(array.as_primitive::<Float32Type>(), ColumnData::F32),
        (DataType::Float64, _) => each(array.as_primitive::<Float64Type>(), ColumnData::F64),
        (DataType::Decimal128(..), _) => {
            each(array.as_primitive::<Decimal128Type>(), move |units| {
                ColumnData::Numeric(units.map(|units| Numeric::new_with_scale(units, scale)))
            })
        }
        (DataType::Binary, _) => {
            each(array.as_binary::<i32>(), |bytes| ColumnData::Binary(bytes.map(Into::into)))
        }
        (DataType::Date32, _) => each(array.as_primitive::<Date32Type>(), |days| {
            ColumnData::Date(days.map(|days| date(days.into())))
        }),
        (DataType::Time64(_), _) => {
            each(array.as_primitive::<Time64MicrosecondType>(), move |micros| {
                ColumnData::Time(micros.map(|micros| time(micros, scale)))
            })
        }
        (DataType::Timestamp(..), "datetime" | "smalldatetime") => {
            each(times(), |micros| ColumnData::DateTime(micros.map(datetime)))
        }
        (DataType::Timestamp(_, None), _) => each(times(), move |micros| {
            ColumnData::DateTime2(micros.map(|micros| datetime2(micros, scale)))
        }),
        (DataType::Timestamp(..), _) => each(times(), move |micros| {
            ColumnData::DateTimeOffset(
                micros.map(|micros| DateTimeOffset::new(datetime2(micros, scale), 0)),
            )
        }),
        (_, "uniqueidentifier") => each(array.as_string::<i32>(), |text| {
            ColumnData::Guid(text.and_then(|text| Uuid::try_parse(text).ok()))
        }),
        _ => each(array.as_string::<i32>(), |text| ColumnData::String(text.map(Into::into))),
    }
}

fn date(days: i64) -> Date {
    Date::new((days + SINCE_YEAR_1) as u32)
}

fn time(micros: i64, scale: u8) -> Time {
    Time::new((micros * 10 / 10_i64.pow(7_u32.saturating_sub(scale.into()))) as u64, scale)
}

fn datetime2(micros: i64, scale: u8) -> DateTime2 {
    DateTime2::new(date(micros.div_euclid(DAY_MICROS)), time(micros.rem_euclid(DAY_MICROS), scale))
}

fn datetime(micros: i64) -> DateTime {
    let ticks = (micros.rem_euclid(DAY_MICROS) * 3 + 5000) / 10_000;
    DateTime::new((micros.div_euclid(DAY_MICROS) + SINCE_1900) as i32, ticks as u32)
}

#[cfg(test)]
mod tests {
    use arrow::array::{StringArray, TimestampMicrosecondArray};

    use super::super::types::cell;
    use super::*;
    use datax_arrow_sql::gather::Cell;

    fn column(declaration: &str, scale: &str, length: &str, code_page: &str) -> Column {
        Column::new(
            0,
            ["c", declaration, "0", scale, length, "0", "0", "1", code_page, "0"].map(String::from),
        )
    }

    fn rejected(array: &ArrayRef, column: &Column) -> (ArrayRef, Vec<usize>) {
        let mut rejections = Vec::new();
        let array = screened(array, column, 0, &mut rejections).unwrap();
        (array, rejections.iter().map(|rejection| rejection.row).collect())
    }

    #[test]
    fn a_screened_time_comes_back_from_the_drivers_form() {
        let mut random = fastrand::Rng::with_seed(5);
        let times =
            (0..2000).map(|_| random.i64(SMALLDATETIME.start..SMALLDATETIME.end - DAY_MICROS));
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from_iter_values(times));
        for (declaration, scale, step) in [
            ("datetime", "3", 4000),
            ("smalldatetime", "0", 60_000_000),
            ("datetime2(2)", "2", 10_000),
            ("datetime2(7)", "7", 1),
        ] {
            let column = column(declaration, scale, "8", "");
            let (kept, rejected) = rejected(&times, &column);
            assert!(rejected.is_empty());
            let (values, micros) = (values(&kept, &column), |array: &ArrayRef, row| {
                array.as_primitive::<TimestampMicrosecondType>().value(row)
            });
            for row in 0..times.len() {
                assert!(
                    (micros(&kept, row) - micros(&times, row)).abs() <= step / 2,
                    "{declaration}"
                );
                assert_eq!(
                    cell(&values(row), false, &mut String::new()),
                    Cell::Nanos(i128::from(micros(&kept, row)) * 1000)
                );
            }
        }
    }

    #[test]
    fn text_is_measured_in_the_columns_own_encoding() {
        let texts: ArrayRef =
            Arc::new(StringArray::from(vec![Some("中文"), Some("中文a"), Some("😀"), None]));
        assert_eq!(rejected(&texts, &column("varchar(4)", "0", "4", "936")).1, [3, 1, 2]);
        assert_eq!(rejected(&texts, &column("nvarchar(2)", "0", "4", "1252")).1, [3, 1]);
        assert_eq!(rejected(&texts, &column("ntext", "0", "16", "1252")).1, [3]);
    }
}
