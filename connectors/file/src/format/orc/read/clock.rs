//! From the days and seconds in a file to the dates and times that its writer meant.
//!
//! A timestamp is stored as an instant, and means what the writer's clocks showed then. Java's
//! writer goes by the Julian calendar before October 1582, and knows no local mean times.

use chrono::{Datelike, NaiveDate};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result};

use crate::format::orc::proto::{Footer, GREGORIAN_CALENDAR, HYBRID_CALENDAR};
use crate::format::orc::{EPOCH_SECONDS, MICROS};

const DAY: i64 = 86_400 * MICROS;
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const YEAR_1900: i64 = -2_208_988_800 * MICROS;
/// The first of January and of July 2024, one of which is not in summer time.
const SEASONS: [i64; 2] = [1_704_067_200 * MICROS, 1_719_792_000 * MICROS];

#[derive(Clone)]
pub(super) struct Clock {
    is_hybrid: bool,
    is_java: bool,
    /// An error counts only if a timestamp is read.
    zone: Result<Zone>,
}

/// A [`Clock`] for one column of timestamps. All its numbers are microseconds.
pub(super) struct Timestamps {
    clock: Clock,
    zone: Option<Zone>,
    epoch: i64,
    /// What Java takes for the zone's offset before 1900.
    early_offset: Option<i64>,
}

impl Clock {
    pub fn new(footer: &Footer, zone: Option<&str>) -> Self {
        let is_java = footer.writer() == 0;
        let is_hybrid = match footer.calendar() {
            HYBRID_CALENDAR => true,
            GREGORIAN_CALENDAR => false,
            _ => is_java,
        };
        let zone = zone.filter(|name| !name.is_empty()).map_or(Ok(Zone::default()), str::parse);
        Self {
            is_hybrid,
            is_java,
            zone: zone.map_err(|error: Error| error.at("the writer's zone")),
        }
    }

    /// The Gregorian day with the year, month and day that the writer meant by `day`.
    pub fn day(&self, day: i64) -> Option<i64> {
        if !self.is_hybrid || day >= FIRST_GREGORIAN_DAY {
            return Some(day);
        }
        // Counted from the first of March of the year 0, leap days end their four years.
        let since = day.checked_add(719_470)?;
        let year = since.checked_mul(4)?.checked_add(3)?.div_euclid(1461);
        let in_year = since - (year * 1461).div_euclid(4);
        let march = NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?;
        Some(i64::from(march.num_days_from_ce()) - 719_163 + in_year)
    }

    pub fn timestamps(&self, are_instants: bool) -> Result<Timestamps> {
        let zone = if are_instants { Zone::default() } else { self.zone.clone()? };
        let offset = |instant: i64| Some(zone.to_wall_clock(instant)? - instant);
        Ok(Timestamps {
            clock: self.clone(),
            epoch: zone.to_instant(EPOCH_SECONDS * MICROS).unwrap_or(EPOCH_SECONDS * MICROS),
            early_offset: SEASONS.into_iter().filter_map(offset).min().filter(|_| self.is_java),
            zone: (zone != Zone::default()).then_some(zone),
        })
    }
}

impl Timestamps {
    /// The nanoseconds that a value of the second stream stands for. Its low bits count zeros.
    pub fn nanos(stored: i64) -> i64 {
        match stored as u32 & 7 {
            0 => stored >> 3,
            zeros => (stored >> 3).saturating_mul(10i64.pow(zeros + 1)),
        }
    }

    pub fn micros(&self, seconds: i64, nanos: i64) -> Option<i64> {
        let mut instant = seconds.checked_mul(MICROS)?.checked_add(self.epoch)?;
        // Writers round the seconds of a time before 1970 towards zero, going by its milliseconds.
        if instant < 0 && nanos > 999_999 {
            instant = instant.checked_sub(MICROS)?;
        }
        let instant =
            instant.checked_add((nanos.abs() < 1_000_000_000).then(|| nanos.div_euclid(1000))?)?;
        let shown = match (&self.zone, self.early_offset) {
            (None, _) => instant,
            (_, Some(offset)) if instant < YEAR_1900 => instant.checked_add(offset)?,
            (Some(zone), _) => zone.to_wall_clock(instant)?,
        };
        self.clock.day(shown.div_euclid(DAY))?.checked_mul(DAY)?.checked_add(shown.rem_euclid(DAY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_dates() {
        let clock = Clock::new(&Footer::default(), None);
        let day =
            |date: &str| i64::from(date.parse::<NaiveDate>().unwrap().num_days_from_ce()) - 719_163;
        assert_eq!(clock.day(-141_427), Some(day("1582-10-15")));
        assert_eq!(clock.day(-141_428), Some(day("1582-10-04")));
        assert_eq!(clock.day(-719_164), Some(day("0001-01-01")));
        assert_eq!(clock.day(i64::MIN), None);
    }
}
