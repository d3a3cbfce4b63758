//! Finishes the values that the `parquet` crate would change or take at face value: INT96,
//! INTERVAL, UUID, and the dates of Java's old calendar.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, PrimitiveArray, StringBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, TimeUnit, TimestampMicrosecondType,
    TimestampMillisecondType,
};
use datax_arrow_engine::Result;

use super::rebase::Rebase;
use crate::calendar::gregorian_time;
use crate::leaves::{Faults, map_arrays};
use crate::timestamps::{self, Timestamp};
use crate::uuids;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// What is left to do for a leaf of a column, once the crate has decoded it.
#[derive(Clone, PartialEq)]
pub(super) enum Leaf {
    Finished,
    /// Twelve bytes, which become this type.
    Int96 {
        data_type: DataType,
        is_instant: bool,
    },
    /// Twelve bytes, which become text. The format has them unsigned, and Arrow's writer signed.
    Interval {
        is_signed: bool,
    },
    /// Sixteen bytes, which become text.
    Uuid,
    /// A date or an instant that is not in the Gregorian calendar.
    Rebased,
}

/// Finishes one column, whose leaves are `leaves`.
pub(super) fn finish(
    column: &ArrayRef,
    leaves: &[Leaf],
    rebase: &Rebase,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    if leaves.iter().all(|leaf| *leaf == Leaf::Finished) {
        return Ok(column.clone());
    }
    let mut leaves = leaves.iter();
    map_arrays(column, faults, &mut |array, faults| {
        Ok(match (leaves.next(), array.as_fixed_size_binary_opt()) {
            (Some(Leaf::Int96 { data_type, is_instant }), Some(bytes)) => {
                let values = words(bytes).map(|words| int96(words, *is_instant, rebase));
                timestamps::array(values, array.nulls().cloned(), (data_type, *is_instant), faults)
            }
            (Some(Leaf::Interval { is_signed }), Some(bytes)) => intervals(bytes, *is_signed),
            (Some(Leaf::Uuid), Some(bytes)) => uuids::to_text(bytes),
            (Some(Leaf::Rebased), _) => rebased(array, rebase, faults),
            _ => array.clone(),
        })
    })
}

/// The three little-endian words of each value, nulls included.
fn words(array: &FixedSizeBinaryArray) -> impl Iterator<Item = [u32; 3]> {
    let values = array.value_data().as_chunks::<4>().0.as_chunks::<3>().0;
    values.iter().take(array.len()).map(|words| words.map(u32::from_le_bytes))
}

/// The words are the nanoseconds of the day, and then the Julian day.
fn int96([low, high, day]: [u32; 3], is_instant: bool, rebase: &Rebase) -> Option<Timestamp> {
    let nanos = (u64::from(high) << 32 | u64::from(low)) as i64;
    // Spark's own sum wraps around for the last years that it holds.
    let midnight = (i64::from(day as i32) - JULIAN_DAY_OF_EPOCH).wrapping_mul(MICROS_PER_DAY);
    let mut micros = midnight.wrapping_add(nanos.div_euclid(1000));
    if !rebase.keeps_int96() {
        micros = if is_instant { rebase.instant(micros).ok()? } else { gregorian_time(micros)? };
    }
    Some(Timestamp { micros, nanos: nanos.rem_euclid(1000) })
}

/// Spelt as PostgreSQL and DuckDB read them: `14 months 3 days 04:05:06.007`.
fn intervals(array: &FixedSizeBinaryArray, is_signed: bool) -> ArrayRef {
    let mut texts = StringBuilder::new();
    for (row, words) in words(array).enumerate() {
        if array.is_null(row) {
            texts.append_null();
            continue;
        }
        let [months, days, millis] =
            words.map(|word| if is_signed { i64::from(word as i32) } else { i64::from(word) });
        let sign = if millis < 0 { "-" } else { "" };
        let (seconds, millis) = (millis.abs() / 1000, millis.abs() % 1000);
        let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        write!(
            texts,
            "{months} months {days} days {sign}{hours:02}:{minutes:02}:{seconds:02}.{millis:03}"
        )
        .expect("a builder takes any write");
        texts.append_value("");
    }
    Arc::new(texts.finish())
}

fn rebased(array: &ArrayRef, rebase: &Rebase, faults: &mut Faults) -> ArrayRef {
    match array.data_type() {
        DataType::Date32 => each::<Date32Type>(array, faults, |day| rebase.day(day)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            each::<TimestampMicrosecondType>(array, faults, |micros| rebase.instant(micros))
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            each::<TimestampMillisecondType>(array, faults, |millis| match millis {
                0.. => Ok(millis),
                _ => Ok(rebase.instant(millis.saturating_mul(1000))? / 1000),
            })
        }
        _ => array.clone(),
    }
}

fn each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    faults: &mut Faults,
    change: impl Fn(T::Native) -> Result<T::Native, &'static str>,
) -> ArrayRef {
    let values = array.as_primitive::<T>().values().iter().enumerate().map(|(at, value)| {
        change(*value).unwrap_or_else(|reason| {
            faults.push((at, reason));
            *value
        })
    });
    let changed = PrimitiveArray::<T>::new(values.collect(), array.nulls().cloned());
    Arc::new(changed.with_data_type(array.data_type().clone()))
}
