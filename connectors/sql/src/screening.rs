//! Parts for a dialect's [`Screen`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Rejection, Result};

use crate::connection::Screen;

pub const DAY_MICROS: i64 = 86_400_000_000;
/// From 0001-01-01 to the end of 9999, in microseconds since 1970.
pub const FOUR_DIGIT_YEARS: std::ops::Range<i64> = -719_162 * DAY_MICROS..2_932_897 * DAY_MICROS;

/// Rejects each value that is not null and for which `fault` gives a reason.
pub fn reject_each<T>(
    values: impl IntoIterator<Item = Option<T>>,
    column: usize,
    rejections: &mut Vec<Rejection>,
    mut fault: impl FnMut(T) -> Option<String>,
) {
    let reasons = values.into_iter().map(|value| value.and_then(&mut fault)).enumerate();
    rejections.extend(reasons.filter_map(|(row, reason)| {
        Some(Rejection { row, column: Some(column), reason: reason? })
    }));
}

/// A [`Screen`] that takes each column by itself, with its index.
pub fn screen_by_column(
    screen: impl Fn(&ArrayRef, usize, &mut Vec<Rejection>) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Screen {
    Arc::new(move |records| {
        let (fields, mut rejections) = (records.schema_ref().fields(), Vec::new());
        let columns =
            fields.iter().zip(records.columns()).enumerate().map(|(at, (field, array))| {
                Ok((field.name(), screen(array, at, &mut rejections)?, true))
            });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok((RecordBatch::try_from_iter_with_nullable(columns)?, rejections))
    })
}

/// Rejects the nulls, for a column that takes none.
pub fn reject_nulls(array: &dyn Array, column: usize, rejections: &mut Vec<Rejection>) {
    let nulls = array.nulls().into_iter().flatten().map(|is_valid| (!is_valid).then_some(()));
    reject_each(nulls, column, rejections, |()| {
        Some("it is null, which the column cannot be".into())
    });
}

/// The same times, after `round` has moved their microseconds. Those not `within` are rejected.
pub fn rounded_times(
    array: &ArrayRef,
    round: impl Fn(i64) -> i64,
    within: std::ops::Range<i64>,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    let micros = cast(array, &DataType::Int64)?;
    let rounded = micros.as_primitive::<Int64Type>().unary::<_, Int64Type>(round);
    reject_each(&rounded, column, rejections, |micros| {
        (!within.contains(&micros)).then(|| "the time is outside the column's range".to_owned())
    });
    Ok(cast(&rounded, array.data_type())?)
}

/// Rounds microseconds to a multiple of `step`, half up.
pub fn to_nearest(step: i64) -> impl Fn(i64) -> i64 {
    move |micros| micros.saturating_add(step / 2).div_euclid(step).saturating_mul(step)
}

/// The microseconds in the last of so many digits of a second.
pub fn step_of(digits: u32) -> i64 {
    10_i64.pow(6_u32.saturating_sub(digits))
}

/// The bytes that `text` takes in `charset`, or why the server would store a `?` in it.
#[inline]
pub fn encoded_length(
    text: &str,
    charset: Charset,
    scratch: &mut Vec<u8>,
) -> Result<usize, String> {
    scratch.clear();
    let lacks = |lacking| format!("the column's encoding, {charset}, has no {lacking:?}");
    charset.encode(text, scratch).map(|()| scratch.len()).map_err(lacks)
}
