//! Time zones, under the names that Java gives them.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::Moment;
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
                let utc = DateTime::from_timestamp(utc_seconds, 0)?.naive_utc();
                Some(region.offset_from_utc_datetime(&utc).fix().local_minus_utc())
            }
        }
    }

    pub(super) fn offset_for(&self, wall_seconds: i64) -> Option<i32> {
        match &self.0 {
            Rules::Fixed(offset) => Some(*offset),
            Rules::Region(region) => {
                let wall = DateTime::from_timestamp(wall_seconds, 0)?.naive_utc();
                Some(region.offset_from_local_datetime(&wall).latest()?.fix().local_minus_utc())
            }
        }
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
