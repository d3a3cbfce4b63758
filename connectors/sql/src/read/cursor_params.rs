//! The key `incremental` of a reader, and the arithmetic of its `lookback`.

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use datax_arrow_engine::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Incremental {
    /// A column of numbers or times that rises when a row is added or changed.
    pub column: String,
    /// How far before the watermark to look, for rows that commit late: `30s`, `5m`, `2h` or `1d`,
    /// or a plain number for a column of numbers.
    lookback: Option<String>,
    /// Lets rows come again although the target does not upsert, as for a staging table that
    /// `postSql` merges.
    #[serde(default)]
    pub(super) allow_repeats: bool,
    /// Lets all of the newest rows change in place, which otherwise shows that ids have started again.
    #[serde(default)]
    pub(super) allow_updates: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lookback {
    Nothing,
    Steps(u32),
    Seconds(i64),
}

impl Incremental {
    pub(super) fn lookback(&self) -> Result<Lookback> {
        let text = self.lookback.as_deref().unwrap_or("0").trim();
        let (count, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let seconds = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]
            .into_iter()
            .find(|(name, _)| *name == unit.trim());
        match (count.parse::<u32>(), seconds) {
            (Ok(0), _) => Ok(Lookback::Nothing),
            (Ok(count), Some((_, seconds))) => Ok(Lookback::Seconds(i64::from(count) * seconds)),
            (Ok(count), None) if unit.is_empty() => Ok(Lookback::Steps(count)),
            _ => Err(Error::new(format!("`{text}` is not a length of time"))
                .key("incremental.lookback")
                .help("write `30s`, `5m`, `2h` or `1d`")),
        }
    }

    pub fn check(&self) -> Result<()> {
        self.lookback().map(drop)
    }
}

/// Rounded down to a whole number.
pub(super) fn number_before(value: &str, steps: i64) -> Option<String> {
    let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
    let below = i128::from(value.starts_with('-') && !fraction.is_empty());
    Some(whole.parse::<i128>().ok()?.checked_sub(i128::from(steps) + below)?.to_string())
}

/// In the same spelling, since SQLite compares times as text.
pub(super) fn time_before(value: &str, seconds: i64) -> Option<String> {
    if let Ok(date) = NaiveDate::parse_from_str(value, "%F") {
        return Some(
            date.and_hms_opt(0, 0, 0)?
                .checked_sub_signed(TimeDelta::try_seconds(seconds)?)?
                .date()
                .to_string(),
        );
    }
    let format = if value.get(10..11)? == "T" { "%FT%T" } else { "%F %T" };
    let (time, rest) = NaiveDateTime::parse_and_remainder(value, format).ok()?;
    Some(format!(
        "{}{rest}",
        time.checked_sub_signed(TimeDelta::try_seconds(seconds)?)?.format(format)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookback_keeps_the_spelling_and_never_falls_short() {
        assert_eq!(
            time_before("2031-01-01 00:02:00.25+08", 300).unwrap(),
            "2030-12-31 23:57:00.25+08"
        );
        assert_eq!(time_before("2031-03-01T00:00:00Z", 86_400).unwrap(), "2031-02-28T00:00:00Z");
        assert_eq!(time_before("2031-01-02", 300).unwrap(), "2031-01-01");
        assert_eq!(time_before("infinity", 1), None);
        assert_eq!(number_before("1000.75", 300).unwrap(), "700");
        assert_eq!(number_before("-1.5", 1).unwrap(), "-3");
    }
}
