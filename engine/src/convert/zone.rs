//! Time zones, under the names that Java gives them.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::{DAY, Moment, date_from_days, days_from_date, weekday};
use crate::{Error, Result, nearest};

/// A fixed offset such as `GMT+8`, or a region such as `Asia/Shanghai`. The default is UTC.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone(Rules);

#[derive(Clone, Debug, PartialEq)]
enum Rules {
    /// Seconds ahead of UTC.
    Fixed(i32),
    Region(Tz),
}

/// Java's own abbreviations, where they are neither ambiguous nor in the IANA database.
const SHORT_IDS: [(&str, Tz); 4] = [
    ("CTT", Tz::Asia__Shanghai),
    ("JST", Tz::Asia__Tokyo),
    ("PST", Tz::America__Los_Angeles),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

const MICROS: i64 = 1_000_000;

/// 2099-01-01. The tables of `chrono_tz` list no change of clocks after that year.
const END_OF_TABLES: i64 = 4_070_908_800;

impl Zone {
    /// What this zone's clocks show at an instant. Both are microseconds since 1970. `None` is
    /// for values hundreds of thousands of years away.
    pub fn to_wall_clock(&self, instant: i64) -> Option<i64> {
        instant.checked_add(i64::from(self.offset_at(instant.div_euclid(MICROS))?) * MICROS)
    }

    /// The instant at which this zone's clocks show `wall_clock`: the later one if they show it
    /// twice, and `None` if they skip it. Both are microseconds since 1970.
    pub fn to_instant(&self, wall_clock: i64) -> Option<i64> {
        wall_clock.checked_sub(i64::from(self.offset_for(wall_clock.div_euclid(MICROS))?) * MICROS)
    }

    /// `moment` on this zone's clocks. A wall clock is not moved.
    #[inline]
    pub(super) fn localise(&self, moment: Moment) -> Option<Moment> {
        let Some(offset) = moment.offset else { return Some(moment) };
        let utc = moment.seconds.checked_sub(offset.into())?;
        let offset = self.offset_at(utc)?;
        Some(Moment { seconds: utc.checked_add(offset.into())?, offset: Some(offset), ..moment })
    }

    fn offset_at(&self, utc_seconds: i64) -> Option<i32> {
        match &self.0 {
            Rules::Fixed(offset) => Some(*offset),
            Rules::Region(region) => {
                let utc = within_tables(utc_seconds)?;
                Some(region.offset_from_utc_datetime(&utc).fix().local_minus_utc())
            }
        }
    }

    pub(super) fn offset_for(&self, wall_seconds: i64) -> Option<i32> {
        match &self.0 {
            Rules::Fixed(offset) => Some(*offset),
            Rules::Region(region) => {
                let wall = within_tables(wall_seconds)?;
                Some(region.offset_from_local_datetime(&wall).latest()?.fix().local_minus_utc())
            }
        }
    }

    /// Whether its clocks show this time twice, as they do when summer time ends.
    pub(super) fn repeats(&self, wall_seconds: i64) -> bool {
        let Rules::Region(region) = &self.0 else { return false };
        within_tables(wall_seconds).is_some_and(|wall| {
            matches!(region.offset_from_local_datetime(&wall), MappedLocalTime::Ambiguous(..))
        })
    }

    /// Whether Arrow, which knows no summer time after 2099, has the wrong offset for the instant
    /// at so many seconds since 1970.
    #[doc(hidden)]
    pub fn differs_from_arrow(&self, utc_seconds: i64) -> bool {
        let (Rules::Region(region), END_OF_TABLES..) = (&self.0, utc_seconds) else { return false };
        DateTime::from_timestamp(utc_seconds, 0).is_some_and(|utc| {
            let theirs = region.offset_from_utc_datetime(&utc.naive_utc()).fix().local_minus_utc();
            self.offset_at(utc_seconds) != Some(theirs)
        })
    }

    pub(super) fn of_machine() -> Result<Self> {
        match std::env::var("TZ") {
            Ok(value) if !matches!(value.trim_start_matches(':'), "" | "/etc/localtime") => {
                Self::from_variable(&value).map_err(|error| error.at("the variable TZ"))
            }
            // A machine that names no zone, as many containers do not, runs in UTC.
            _ => iana_time_zone::get_timezone().map_or(Ok(Self::default()), |name| name.parse()),
        }
    }

    /// `TZ` may also hold a file's path, or POSIX's `CST-8`, whose sign is the other way round.
    fn from_variable(value: &str) -> Result<Self> {
        let name = value.rsplit("zoneinfo/").next().unwrap_or(value).trim_start_matches(':');
        name.parse().or_else(|error| {
            let behind = name.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let behind = parse_offset(behind.as_bytes())
                .or_else(|| parse_offset(format!("+{behind}").as_bytes()));
            behind.map(|behind| Self(Rules::Fixed(-behind))).ok_or(error)
        })
    }
}

/// A time that the tables cover, and that has the same offset as `seconds` in every zone.
///
/// The rules that have no end name weekdays from March on. So they fall on the same dates in all
/// years whose March starts on the same weekday, and any eleven years in a row hold all seven.
fn within_tables(seconds: i64) -> Option<NaiveDateTime> {
    let mut shift = 0;
    if seconds >= END_OF_TABLES {
        let (year, month, _) = date_from_days(seconds / DAY);
        let march = days_from_date(u32::try_from(year - i64::from(month < 3)).ok()?, 3, 1)?;
        let mut covered = (2088..=2098).filter_map(|year| days_from_date(year, 3, 1));
        shift = (march - covered.find(|day| weekday(*day) == weekday(march))?) * DAY;
    }
    Some(DateTime::from_timestamp(seconds - shift, 0)?.naive_utc())
}

/// Reads all of `Z`, `UTC`, `GMT+8`, `+08`, `+0800`, `-03:30` or `+08:05:43`.
pub(super) fn parse_offset(text: &[u8]) -> Option<i32> {
    let names: [&[u8]; 4] = [b"GMT", b"UTC", b"UT", b"Z"];
    let name = names
        .into_iter()
        .find(|name| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)));
    let (sign, digits) = match &text[name.map_or(0, <[u8]>::len)..] {
        [] if name.is_some() => return Some(0),
        [b'+', digits @ ..] => (1, digits),
        [b'-', digits @ ..] => (-1, digits),
        _ => return None,
    };
    let digits = match *digits {
        [h] => [b'0', h, b'0', b'0', b'0', b'0'],
        [g, h] => [g, h, b'0', b'0', b'0', b'0'],
        [h, b':', l, m] | [h, l, m] => [b'0', h, l, m, b'0', b'0'],
        [g, h, b':', l, m] | [g, h, l, m] => [g, h, l, m, b'0', b'0'],
        [g, h, b':', l, m, b':', r, s] => [g, h, l, m, r, s],
        _ => return None,
    };
    let pair = |at: usize| i32::from(digits[at] & 15) * 10 + i32::from(digits[at + 1] & 15);
    (digits.iter().all(u8::is_ascii_digit) && pair(0) <= 18 && pair(2) < 60 && pair(4) < 60)
        .then(|| sign * (pair(0) * 3600 + pair(2) * 60 + pair(4)))
}

impl Default for Zone {
    fn default() -> Self {
        Self(Rules::Fixed(0))
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = text.trim();
        if let Some(offset) = parse_offset(id.strip_prefix("Etc/").unwrap_or(id).as_bytes())
            // `Etc/GMT+8` is eight hours behind.
            && (offset == 0 || !id.starts_with("Etc/"))
        {
            return Ok(Self(Rules::Fixed(offset)));
        }
        let regions = || TZ_VARIANTS.iter().map(|region| (region.name(), *region)).chain(SHORT_IDS);
        match regions().find(|(name, _)| name.eq_ignore_ascii_case(id)) {
            Some((_, region)) => Ok(Self(Rules::Region(region))),
            None => Err(Error::new(format!("no time zone `{id}`")).help(
                match nearest(id, regions().map(|(name, _)| name).filter(|n| n.contains('/'))) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => "name a region, as `Asia/Shanghai`, or an offset, as `GMT+8`".into(),
                },
            )),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rules::Fixed(0) => f.write_str("UTC"),
            Rules::Fixed(offset) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                write!(f, "GMT{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            Rules::Region(region) => f.write_str(region.name()),
        }
    }
}

super::from_job_string!(Zone, "Asia/Shanghai", "GMT+8", "UTC");
