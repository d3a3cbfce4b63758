//! From the days and seconds in a file to the dates and times that its writer meant.
//!
//! A timestamp is stored as an instant, and means what the writer's clocks showed then. Java's
//! writer goes by the Julian calendar before October 1582, and knows no local mean times.

use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result};

use crate::calendar::{YEAR_1900, early_offset, gregorian_day, gregorian_time};
use crate::orc::proto::{Footer, GREGORIAN_CALENDAR, HYBRID_CALENDAR, Type, kind};
use crate::orc::{EPOCH_SECONDS, MICROS};
use crate::timestamps::Timestamp;

#[derive(Clone)]
pub(super) struct Clock {
    is_hybrid: bool,
    is_java: bool,
    /// An error counts only if a timestamp is read.
    zone: Result<Zone>,
}

/// A [`Clock`] for one column of timestamps. All its numbers are microseconds.
pub(super) struct Timestamps {
    pub are_instants: bool,
    is_hybrid: bool,
    zone: Option<Zone>,
    epoch: i64,
    /// What Java takes for the zone's offset before 1900.
    early_offset: Option<i64>,
    /// The zone that turns what the file shows back into the instants that we wrote.
    instant_zone: Option<Zone>,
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
        if self.is_hybrid { gregorian_day(day) } else { Some(day) }
    }

    pub fn timestamps(&self, stored: &Type) -> Result<Timestamps> {
        let zone =
            if stored.kind() == kind::INSTANT { Zone::default() } else { self.zone.clone()? };
        Ok(Timestamps {
            are_instants: stored.is_instant(),
            is_hybrid: self.is_hybrid,
            epoch: zone.to_instant(EPOCH_SECONDS * MICROS).unwrap_or(EPOCH_SECONDS * MICROS),
            early_offset: self.is_java.then(|| early_offset(&zone)),
            zone: (zone != Zone::default()).then_some(zone),
            instant_zone: stored.instant_zone().map(str::parse).transpose()?,
        })
    }
}

impl Timestamps {
    /// What a value of each of the two streams stands for.
    pub fn value(&self, seconds: i64, stored_nanos: i64) -> Option<Timestamp> {
        // The low bits count zeros.
        let nanos = match stored_nanos as u32 & 7 {
            0 => stored_nanos >> 3,
            zeros => (stored_nanos >> 3).saturating_mul(10i64.pow(zeros + 1)),
        };
        if nanos.unsigned_abs() >= 1_000_000_000 {
            return None;
        }
        let mut instant = seconds.checked_mul(MICROS)?.checked_add(self.epoch)?;
        // Writers round the seconds of a time before 1970 towards zero, going by its milliseconds.
        if instant < 0 && nanos > 999_999 {
            instant = instant.checked_sub(MICROS)?;
        }
        let instant = instant.checked_add(nanos.div_euclid(1000))?;
        let mut micros = match (&self.zone, self.early_offset) {
            (None, _) => instant,
            (_, Some(offset)) if instant < YEAR_1900 => instant.checked_add(offset)?,
            (Some(zone), _) => zone.to_wall_clock(instant)?,
        };
        if self.is_hybrid {
            micros = gregorian_time(micros)?;
        }
        if let Some(zone) = &self.instant_zone {
            micros = zone.to_instant(micros)?;
        }
        Some(Timestamp { micros, nanos: nanos.rem_euclid(1000) })
    }
}
