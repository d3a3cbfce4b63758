//! Arrow's date and time types, as ways to count a [`Moment`].

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, TimeUnit};

use super::Zone;
use super::calendar::{BILLION, DAY, Moment};
use super::cells::primitive_array;
use crate::Result;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Meaning {
    Date,
    TimeOfDay,
    Elapsed,
    WallClock,
    Instant,
    /// An instant in an integer column.
    EpochNumber,
}

/// What the numbers of a column count.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    pub meaning: Meaning,
    /// `None` for days.
    unit: Option<TimeUnit>,
}

pub(super) const OUT_OF_RANGE: &str = "is outside the range of the column's type";

impl Clock {
    pub const EPOCH_MILLIS: Self =
        Self { meaning: Meaning::EpochNumber, unit: Some(TimeUnit::Millisecond) };

    pub fn of(data_type: &DataType) -> Option<Self> {
        let (meaning, unit) = match data_type {
            DataType::Date32 => return Some(Self { meaning: Meaning::Date, unit: None }),
            DataType::Date64 => (Meaning::Date, &TimeUnit::Millisecond),
            DataType::Time32(unit) | DataType::Time64(unit) => (Meaning::TimeOfDay, unit),
            DataType::Duration(unit) => (Meaning::Elapsed, unit),
            DataType::Timestamp(unit, None) => (Meaning::WallClock, unit),
            DataType::Timestamp(unit, Some(_)) => (Meaning::Instant, unit),
            _ => return None,
        };
        Some(Self { meaning, unit: Some(*unit) })
    }

    pub fn has_no_date(self) -> bool {
        matches!(self.meaning, Meaning::TimeOfDay | Meaning::Elapsed)
    }

    fn is_instant(self) -> bool {
        matches!(self.meaning, Meaning::Instant | Meaning::EpochNumber)
    }

    #[inline]
    pub fn moment(self, ticks: i64) -> Moment {
        let split = |per_second: i64| {
            let nanos = ticks.rem_euclid(per_second) as u32 * (BILLION / per_second as u32);
            (ticks.div_euclid(per_second), nanos)
        };
        let (seconds, nanos) = match self.unit {
            None => (ticks * DAY, 0),
            Some(TimeUnit::Second) => (ticks, 0),
            Some(TimeUnit::Millisecond) => split(1_000),
            Some(TimeUnit::Microsecond) => split(1_000_000),
            Some(TimeUnit::Nanosecond) => split(1_000_000_000),
        };
        Moment { seconds, nanos, offset: self.is_instant().then_some(0) }
    }

    /// The number for `moment`, or why there is none.
    #[inline]
    pub fn ticks(self, moment: Moment, zone: &Zone) -> Result<i64, &'static str> {
        let seconds = if self.is_instant() {
            let offset = moment.offset.or_else(|| zone.offset_for(moment.seconds));
            let offset = offset.ok_or("does not exist on the clocks of the job's `timeZone`")?;
            moment.seconds.checked_sub(offset.into()).ok_or(OUT_OF_RANGE)?
        } else {
            zone.localise(moment).ok_or(OUT_OF_RANGE)?.seconds
        };
        let (seconds, nanos) = match (self.meaning, self.unit) {
            (_, None) => {
                return i32::try_from(seconds.div_euclid(DAY)).map(i64::from).or(Err(OUT_OF_RANGE));
            }
            (Meaning::Date, _) => (seconds.saturating_sub(seconds.rem_euclid(DAY)), 0),
            (Meaning::EpochNumber, _) => (seconds, moment.nanos - moment.nanos % 1_000_000),
            _ => (seconds, moment.nanos),
        };
        // Only a target that declares so few digits asks for seconds or milliseconds, so those
        // round. Microseconds are the default, which nobody chose.
        let (per_second, part) = match self.unit {
            Some(TimeUnit::Nanosecond) => (1_000_000_000, nanos),
            Some(TimeUnit::Microsecond) if nanos % 1_000 == 0 => (1_000_000, nanos / 1_000),
            Some(TimeUnit::Microsecond) => return Err("has digits finer than a microsecond"),
            Some(TimeUnit::Millisecond) => (1_000, (nanos + 500_000) / 1_000_000),
            _ => (1, u32::from(nanos >= BILLION / 2)),
        };
        let ticks = i128::from(seconds) * per_second + i128::from(part);
        // PostgreSQL's day ends at 24:00:00 inclusive.
        if self.meaning == Meaning::TimeOfDay && !(0..=per_second * DAY as i128).contains(&ticks) {
            return Err("is not a time of day");
        }
        i64::try_from(ticks).or(Err(OUT_OF_RANGE))
    }

    /// What `moment` has lost in becoming `ticks`, if anything.
    #[inline]
    pub fn loss(self, moment: Moment, ticks: i64, zone: &Zone) -> Option<&'static str> {
        const DIGITS: &str = "would lose digits of its second";
        let kept = self.moment(ticks);
        if self.is_instant() {
            return (kept.nanos != moment.nanos).then_some(DIGITS);
        }
        let local = zone.localise(moment)?;
        if self.meaning == Meaning::Date && (kept.seconds, 0) != (local.seconds, local.nanos) {
            Some("would lose its time of day")
        } else if kept.nanos != local.nanos {
            Some(DIGITS)
        } else if kept.seconds != local.seconds {
            Some("would lose its date")
        } else if moment.offset != local.offset && moment.offset != Some(0) {
            Some("would lose its offset, which is not that of the job's time zone")
        } else if moment.offset.is_some() && zone.repeats(local.seconds) {
            Some("is in an hour that the job's time zone shows twice, which `TZ=UTC` avoids")
        } else {
            None
        }
    }
}

/// What the clocks of `zone` show at `moment`, without the date.
pub(super) fn time_of_day(moment: Moment, zone: &Zone) -> Result<Moment, &'static str> {
    let local = zone.localise(moment).ok_or(OUT_OF_RANGE)?;
    Ok(Moment { seconds: local.seconds.rem_euclid(DAY), nanos: local.nanos, offset: None })
}

/// The numbers of a column of 32-bit or 64-bit dates, times or signed integers.
pub(super) fn ticks_of(array: &dyn Array) -> ScalarBuffer<i64> {
    let data = array.to_data();
    match array.data_type().primitive_width() {
        Some(4) => data.buffer::<i32>(0)[..array.len()].iter().map(|n| i64::from(*n)).collect(),
        _ => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), array.len()),
    }
}

/// The reverse of [`ticks_of`], for numbers from [`Clock::ticks`].
pub(super) fn array_of(
    to: &DataType,
    ticks: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    match to.primitive_width() {
        Some(4) => primitive_array(to, ticks.iter().map(|n| *n as i32).collect(), nulls),
        _ => primitive_array(to, ticks, nulls),
    }
}
