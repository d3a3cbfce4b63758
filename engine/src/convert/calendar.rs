//! Days and dates of the Gregorian calendar, extended backwards as Arrow and SQL extend it.

pub(super) const DAY: i64 = 86_400;
pub(super) const BILLION: u32 = 1_000_000_000;

/// A reading of a clock.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) struct Moment {
    /// Since 1970-01-01 00:00:00 on that clock.
    pub seconds: i64,
    pub nanos: u32,
    /// The seconds that the clock is ahead of UTC. Without it, the reading is a wall clock.
    pub offset: Option<i32>,
}

impl Moment {
    /// The wall clock at a time of day, if there is such a time.
    #[inline]
    pub fn on(days: i64, [hour, minute, second]: [u32; 3], nanos: u32) -> Option<Self> {
        (hour < 24 && minute < 60 && second < 60).then(|| {
            let seconds = days * DAY + i64::from(hour * 3600 + minute * 60 + second);
            Self { seconds, nanos, offset: None }
        })
    }

    #[inline]
    pub fn days(&self) -> i64 {
        self.seconds.div_euclid(DAY)
    }

    /// The hour, minute and second.
    #[inline]
    pub fn time(&self) -> [u32; 3] {
        let second = self.seconds.rem_euclid(DAY) as u32;
        [second / 3600, second / 60 % 60, second % 60]
    }
}

/// The days from 0000-03-01 to 1970-01-01. Years that start in March have their leap day last.
const MARCH_EPOCH: i64 = 719_468;
const DAYS_IN_400_YEARS: i64 = 146_097;

/// The days since 1970-01-01, if there is such a date.
#[inline(always)]
pub fn days_from_date(year: u32, month: u32, day: u32) -> Option<i64> {
    /// For each month, its usual length and the days since 1 March.
    const MONTHS: [(u32, u32); 12] = [
        (31, 306),
        (28, 337),
        (31, 0),
        (30, 31),
        (31, 61),
        (30, 92),
        (31, 122),
        (31, 153),
        (30, 184),
        (31, 214),
        (30, 245),
        (31, 275),
    ];
    let (length, before) = *MONTHS.get(month.wrapping_sub(1) as usize)?;
    if day.wrapping_sub(1) >= length && !(day == 29 && is_leap(year)) {
        return None;
    }
    // One cycle later, so that January of year 0 needs no sign.
    let year = u64::from(year) + 400 - u64::from(month < 3);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + u64::from(before + day - 1);
    Some(days as i64 - DAYS_IN_400_YEARS - MARCH_EPOCH)
}

/// As [`days_from_date`], also for years before 0.
pub(super) fn days_from_any_date(year: i64, month: u32, day: u32) -> Option<i64> {
    let days = days_from_date(year.rem_euclid(400) as u32, month, day)?;
    Some(days + year.div_euclid(400) * DAYS_IN_400_YEARS)
}

fn is_leap(year: u32) -> bool {
    year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
}

/// The year, month and day.
#[inline]
pub(super) fn date_from_days(days: i64) -> (i64, u32, u32) {
    let quarters = 4 * (days + MARCH_EPOCH) + 3;
    let century = quarters.div_euclid(DAYS_IN_400_YEARS);
    let quarters = quarters.rem_euclid(DAYS_IN_400_YEARS) as u32 | 3;
    let (year, day_of_year) = (quarters / 1461, quarters % 1461 / 4);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    let is_next_year = u32::from(month >= 10);
    (100 * century + i64::from(year + is_next_year), month + 3 - 12 * is_next_year, day)
}

/// From 1.
pub(super) fn day_of_year(year: i64, month: u32, day: u32) -> u32 {
    let year = year.rem_euclid(400) as u32;
    let days = days_from_date(year, month, day).zip(days_from_date(year, 1, 1));
    days.map_or(0, |(date, new_year)| (date - new_year) as u32 + 1)
}

/// Monday is 0.
pub(super) fn weekday(days: i64) -> usize {
    (days + 3).rem_euclid(7) as usize
}
