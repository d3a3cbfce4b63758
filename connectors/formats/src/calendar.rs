//! Java's old calendar, in which Hive, Spark 2 and ORC's Java writer count days.
//!
//! It is Julian before October 1582, and its time zones know no local mean times before 1900. All
//! times here are microseconds since 1970.

use chrono::{Datelike, NaiveDate};
use datax_arrow_engine::convert::Zone;

const MICROS: i64 = 1_000_000;
const DAY: i64 = 86_400 * MICROS;

/// 1582-10-15, from which on the two calendars agree.
pub(super) const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// From here on, Java's old time zones agree with today's.
pub(super) const YEAR_1900: i64 = -2_208_988_800 * MICROS;

/// The first of January and of July 2024, one of which is not in summer time.
const SEASONS: [i64; 2] = [1_704_067_200 * MICROS, 1_719_792_000 * MICROS];

/// The Gregorian day with the year, month and day that `day` has in the hybrid calendar. There is
/// none for a leap day that only the Julian calendar has.
pub(super) fn gregorian_day(day: i64) -> Option<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    // Counted from the first of March of the year 0, leap days end their four years.
    let since = day.checked_add(719_470)?;
    let year = since.checked_mul(4)?.checked_add(3)?.div_euclid(1461);
    let in_year = since - (year * 1461).div_euclid(4);
    let year = i32::try_from(year).ok()?;
    let march = NaiveDate::from_ymd_opt(year, 3, 1)?;
    if in_year == 365 {
        NaiveDate::from_ymd_opt(year + 1, 2, 29)?;
    }
    Some(i64::from(march.num_days_from_ce()) - 719_163 + in_year)
}

/// As [`gregorian_day`], keeping the time of day.
pub(super) fn gregorian_time(time: i64) -> Option<i64> {
    gregorian_day(time.div_euclid(DAY))?.checked_mul(DAY)?.checked_add(time.rem_euclid(DAY))
}

/// What Java takes for the offset of `zone` before 1900: that of today's standard time.
pub(super) fn early_offset(zone: &Zone) -> i64 {
    let offset = |instant: i64| Some(zone.to_wall_clock(instant)? - instant);
    SEASONS.into_iter().filter_map(offset).min().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_dates() {
        let day =
            |date: &str| i64::from(date.parse::<NaiveDate>().unwrap().num_days_from_ce()) - 719_163;
        assert_eq!(gregorian_day(-141_427), Some(day("1582-10-15")));
        assert_eq!(gregorian_day(-141_428), Some(day("1582-10-04")));
        assert_eq!(gregorian_day(-719_164), Some(day("0001-01-01")));
        assert_eq!(gregorian_day(day("1500-03-11")), Some(day("1500-03-01")));
        assert_eq!(gregorian_day(day("1500-03-10")), None, "1500-02-29");
        assert_eq!(gregorian_day(i64::MIN), None);
    }
}
