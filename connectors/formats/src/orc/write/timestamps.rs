//! Timestamps as ORC stores them: the seconds and nanoseconds that a clock shows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowTimestampType, DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use datax_arrow_engine::convert::Zone;

use crate::leaves::Faults;
use crate::orc::{EPOCH_SECONDS, MICROS};

const NANOS: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * MICROS;

const UNSTORABLE: &str =
    "ORC cannot hold a fraction of the last second of 1969: readers would add a second";
const REPEATED: &str = "the clocks of the job's time zone show this time twice, and ORC's \
    `timestamp` cannot say which is meant; run with `TZ=UTC`, or set `timeZone` to UTC in the job";
const OUT_OF_RANGE: &str = "the timestamp is out of range";

/// `array` with its instants as the clocks of `zone` show them. Reports the timestamps that would
/// not read back as they are. Any other array stays as it is.
pub(super) fn on_clocks(array: &ArrayRef, zone: &Zone, faults: &mut Faults) -> ArrayRef {
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            shown::<TimestampNanosecondType>(array.as_primitive(), NANOS, zone, faults)
        }
        DataType::Timestamp(..) => {
            shown::<TimestampMicrosecondType>(array.as_primitive(), MICROS, zone, faults)
        }
        _ => array.clone(),
    }
}

fn shown<T: ArrowTimestampType>(
    array: &PrimitiveArray<T>,
    per_second: i64,
    zone: &Zone,
    faults: &mut Faults,
) -> ArrayRef {
    let is_moved = array.timezone().is_some() && *zone != Zone::default();
    let per_micro = per_second / MICROS;
    let show = |mut ticks: i64| {
        if is_moved {
            let offset = sole_offset(ticks.div_euclid(per_micro), zone)?;
            ticks = ticks.checked_add(offset * per_micro).ok_or(OUT_OF_RANGE)?;
        }
        if (per_second / 1000 - per_second..0).contains(&ticks) {
            return Err(UNSTORABLE);
        }
        Ok(ticks)
    };
    let values = array.values().iter().enumerate().map(|(at, ticks)| {
        show(*ticks).unwrap_or_else(|reason| {
            faults.push((at, reason));
            0
        })
    });
    let shown = PrimitiveArray::<T>::new(values.collect(), array.nulls().cloned());
    Arc::new(shown.with_data_type(array.data_type().clone()))
}

/// The offset of `zone` at `instant`, unless its clocks show the same at another. In microseconds.
fn sole_offset(instant: i64, zone: &Zone) -> Result<i64, &'static str> {
    let offset_at = |instant: i64| match zone.to_wall_clock(instant) {
        Some(shown) => Ok(shown - instant),
        None => Err(OUT_OF_RANGE),
    };
    let offset = offset_at(instant)?;
    for near in [instant.saturating_sub(DAY), instant.saturating_add(DAY)] {
        let other = offset_at(near)?;
        if other != offset && offset_at(instant.saturating_add(offset - other))? == other {
            return Err(REPEATED);
        }
    }
    Ok(offset)
}

/// The two streams of an array of timestamps without nulls.
pub(super) fn encode(array: &dyn Array) -> (Vec<i64>, Vec<i64>) {
    if let Some(nanos) = array.as_primitive_opt::<TimestampNanosecondType>() {
        return nanos.values().iter().map(|ticks| split::<NANOS>(*ticks)).unzip();
    }
    let micros = array.as_primitive::<TimestampMicrosecondType>();
    micros.values().iter().map(|ticks| split::<MICROS>(*ticks)).unzip()
}

fn split<const PER_SECOND: i64>(ticks: i64) -> (i64, i64) {
    let seconds = ticks.div_euclid(PER_SECOND);
    let mut nanos = ticks.rem_euclid(PER_SECOND) * (NANOS / PER_SECOND);
    // Readers take a second off a time before 1970 that has milliseconds.
    let seconds = seconds + i64::from(seconds < 0 && nanos >= 1_000_000) - EPOCH_SECONDS;
    // If two or more zeros end the number, the low bits count them, less one.
    let mut zeros = 0;
    if nanos != 0 && nanos % 100 == 0 {
        (nanos, zeros) = (nanos / 100, 1);
        while nanos % 10 == 0 {
            (nanos, zeros) = (nanos / 10, zeros + 1);
        }
    }
    (seconds, nanos << 3 | zeros)
}
