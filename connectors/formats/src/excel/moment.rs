//! Dates, times and durations, which a workbook holds as numbers of days.

use std::fmt::{self, Display};

use calamine::ExcelDateTime;

/// A number that is formatted as a date or a time.
pub(super) enum Moment<'a> {
    Date(&'a ExcelDateTime),
    /// A time of day or a duration, in days.
    Time(f64),
}

impl Display for Moment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = match *self {
            Self::Time(days) => {
                f.write_str(if days < 0.0 { "-" } else { "" })?;
                (days.abs() * 86_400_000.0).round() as u64
            }
            Self::Date(date) => {
                let (year, month, day, hour, minute, second, milli) = date.to_ymd_hms_milli();
                write!(f, "{year:04}-{month:02}-{day:02}")?;
                let seconds = u64::from(hour) * 3600 + u64::from(minute) * 60 + u64::from(second);
                if (seconds, milli) == (0, 0) {
                    return Ok(());
                }
                f.write_str(" ")?;
                seconds * 1000 + u64::from(milli)
            }
        };
        let seconds = millis / 1000;
        write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if millis.is_multiple_of(1000) { Ok(()) } else { write!(f, ".{:03}", millis % 1000) }
    }
}
