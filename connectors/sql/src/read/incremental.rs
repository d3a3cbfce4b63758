//! Which rows of a table are new since the last run, by a column whose values rise.
//!
//! The new watermark is read before the rows are, or in their snapshot, so it is never ahead of them.

use arrow::datatypes::DataType;
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use datax_arrow_engine::{Error, JobContext, Result, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::split::{all_of, key_column};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::schema::{self, rows};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Incremental {
    /// A column of numbers or times that rises when a row is added or changed.
    pub column: String,
    /// How far before the watermark to start, for rows that commit late: `30s`, `5m`, `2h` or `1d`,
    /// or a plain number for a column of numbers.
    lookback: Option<String>,
    /// Lets rows come again although the target does not upsert, as for a staging table that
    /// `postSql` merges.
    #[serde(default)]
    allow_repeats: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Lookback {
    Nothing,
    Steps(u32),
    Seconds(i64),
}

/// How far one table has been loaded. A watermark stores a list of these.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Position {
    pub table: String,
    pub database: usize,
    column: String,
    /// The greatest so far, as it is compared. None before the first row that has one.
    value: Option<String>,
    /// The same, as the column shows it.
    shown: String,
    /// The rows that had it.
    ties: u64,
    /// The rows with a value that the next run will pass over. If it finds more, some came late.
    #[serde(default)]
    passed: Option<u64>,
    /// The rows without a value, where each is read only once.
    #[serde(default)]
    nulls: Option<u64>,
}

impl Position {
    pub fn summary(&self) -> String {
        match self.value {
            Some(_) => format!("{} = {}", self.column.trim_matches(['"', '`']), self.shown),
            None => format!("no row with a value in {}", self.column),
        }
    }
}

/// The rows that a run has to read.
pub(super) struct Delta {
    pub condition: Option<String>,
    /// About how many they are, unless they are all.
    pub rows: Option<u64>,
    pub position: Position,
}

impl Incremental {
    fn lookback(&self) -> Result<Lookback> {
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

/// The column in one table.
pub(super) struct Cursor<'a> {
    connection: &'a mut dyn Connection,
    table: &'a str,
    filter: Option<&'a str>,
    column: &'a str,
    /// What is compared: the column, or its seconds since 1970.
    expression: String,
    from_epoch: Option<&'static str>,
    is_number: bool,
    is_time: bool,
    lookback: Lookback,
    allows_repeats: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(
        params: &'a Incremental,
        (table, filter): (&'a str, Option<&'a str>),
        dialect: &Dialect,
        connection: &'a mut dyn Connection,
    ) -> Result<Self> {
        let (column, lookback) = (params.column.as_str(), params.lookback()?);
        let blame = |error: Error| error.at(table).key("incremental.column");
        let field = key_column(connection, table, column).map_err(blame)?.field;
        let data_type = field.data_type();
        let is_number =
            data_type.is_integer() || data_type.is_decimal() || Tag::of(&field).is_some();
        if !is_number
            && !matches!(data_type, DataType::Date32 | DataType::Timestamp(..) | DataType::Utf8)
        {
            return Err(blame(
                Error::new(format!("{column} has no exact order"))
                    .help("choose a column of whole numbers or times"),
            ));
        }
        let remedy = match lookback {
            Lookback::Steps(_) if !is_number => Some("give it a unit, as in `5m`"),
            Lookback::Seconds(_) if is_number => {
                Some("give it as a plain number, in the column's own unit")
            }
            _ => None,
        };
        if let Some(remedy) = remedy {
            return Err(Error::new(format!("it does not suit the type of {column}"))
                .key("incremental.lookback")
                .help(remedy));
        }
        let epoch =
            dialect.epoch_seconds.filter(|_| matches!(data_type, DataType::Timestamp(_, Some(_))));
        Ok(Self {
            connection,
            table,
            filter,
            column,
            expression: epoch
                .map_or(column.to_owned(), |(seconds, _)| format!("{seconds}({column})")),
            from_epoch: epoch.map(|(_, instant)| instant),
            is_number: is_number || epoch.is_some(),
            is_time: matches!(data_type, DataType::Date32 | DataType::Timestamp(..)),
            lookback,
            allows_repeats: params.allow_repeats,
        })
    }

    /// Where rows may come again, it starts at the watermark or before it. Elsewhere each row
    /// belongs to exactly one run, and it fails if it finds one that belongs to none.
    pub fn advance(
        &mut self,
        database: usize,
        earlier: Option<&Position>,
        upserts: bool,
        job: &JobContext,
    ) -> Result<Delta> {
        let (column, may_repeat) = (self.column, upserts || self.allows_repeats);
        if let Some(earlier) = earlier.filter(|earlier| earlier.column != column) {
            let cause = format!("the watermark is one of {}", earlier.column);
            return Err(Error::new(cause)
                .key("incremental.column")
                .help("`datax-arrow state reset` starts afresh"));
        }
        if !may_repeat && self.lookback != Lookback::Nothing {
            return Err(Error::new("the target does not upsert, so it would get these rows twice")
                .key("incremental.lookback")
                .help("upsert by a key, take `lookback` out, or set `incremental.allowRepeats`"));
        }
        let low = earlier.and_then(|earlier| earlier.value.as_deref());
        let beyond = low.map_or(self.has_value(), |low| self.compare(">", low));
        let mut position = self.highest(database, &beyond, earlier, may_repeat)?;
        // Counted first, a row that comes in between shows as late in the next run.
        position.passed = self.count_passed(&position, may_repeat)?;
        let nulls = self.count(&self.connection.is_null(column))?;
        position.nulls = Some(nulls).filter(|_| !may_repeat);
        let condition = match (earlier, may_repeat) {
            (None, true) => None,
            (Some(earlier), true) => self.rows_to_repeat(earlier, nulls)?,
            (_, false) => Some(self.rows_to_append(earlier, &position, &beyond, job)?),
        };
        let counted = condition.as_deref().filter(|_| earlier.is_some());
        let rows = counted.map(|condition| self.count(condition)).transpose()?;
        Ok(Delta { condition, rows, position })
    }

    /// The condition for a target that takes a row again. `None` is all rows.
    fn rows_to_repeat(&mut self, earlier: &Position, nulls: u64) -> Result<Option<String>> {
        let (table, column) = (self.table, self.column);
        let late = self.count_late(earlier, true)?;
        if late > 0 {
            tracing::info!(
                "{table} is read whole: {late} more rows now lie before {}",
                earlier.summary()
            );
            return Ok(None);
        }
        let from = match &earlier.value {
            Some(low) => self.compare(">=", &self.before(low)?),
            None => self.has_value(),
        };
        if nulls == 0 {
            return Ok(Some(from));
        }
        tracing::info!(
            "{table}: {column} is NULL in {nulls} of its rows; every run reads them again"
        );
        Ok(Some(format!("{from} OR {}", self.connection.is_null(column))))
    }

    /// The condition for a target that must get each row once.
    fn rows_to_append(
        &mut self,
        earlier: Option<&Position>,
        position: &Position,
        beyond: &str,
        job: &JobContext,
    ) -> Result<String> {
        let (table, column) = (self.table, self.column);
        let missed = |cause: String| {
            Error::new(format!("{cause}, and cannot be told from those that were copied"))
                .at(table)
                .help(
                    "upsert by a key, or empty the target and run `datax-arrow state reset`; \
                 `incremental.allowRepeats` copies them, and the others again",
                )
        };
        if let Some(earlier) = earlier {
            let late = self.count_late(earlier, false)?;
            if late > 0 {
                return Err(missed(format!(
                    "{late} more rows now lie at or before {}",
                    earlier.summary()
                )));
            }
        }
        let new = match &position.value {
            Some(high) => format!("{beyond} AND {} <= {}", self.expression, self.literal(high)),
            None => "1 = 0".to_owned(),
        };
        let nulls = position.nulls.unwrap_or(0);
        match earlier.map_or(Some(0), |earlier| earlier.nulls) {
            _ if nulls == 0 => {}
            Some(0) => return Ok(format!("{new} OR {}", self.connection.is_null(column))),
            Some(copied) if nulls > copied => {
                return Err(missed(format!("{} more rows now have NULL in {column}", nulls - copied)));
            }
            Some(_) => {}
            None => job.warn(format!(
                "{table}: the watermark has no count of the rows with NULL in {column}, so all {nulls} count as copied"
            )),
        }
        Ok(new)
    }

    /// The rows with a value that a run from `position` does not read.
    fn count_passed(&mut self, position: &Position, may_repeat: bool) -> Result<Option<u64>> {
        let Some(value) = &position.value else { return Ok(None) };
        let (operator, bound) =
            if may_repeat { ("<", self.before(value)?) } else { ("<=", value.clone()) };
        self.count(&format!("{} {operator} {}", self.expression, self.literal(&bound))).map(Some)
    }

    /// At least so many rows have come since the `earlier` run, where this one would not look.
    fn count_late(&mut self, earlier: &Position, may_repeat: bool) -> Result<u64> {
        let mut late = 0;
        if let Some(passed) = earlier.passed {
            late = self.count_passed(earlier, may_repeat)?.unwrap_or(0).saturating_sub(passed);
        }
        // Rows that were deleted or changed can hide late ones from that count.
        if let Some(low) = earlier.value.as_deref().filter(|_| earlier.ties > 0 && !may_repeat) {
            late = late.max(self.count(&self.compare("=", low))?.saturating_sub(earlier.ties));
        }
        Ok(late)
    }

    fn has_value(&self) -> String {
        format!("NOT ({})", self.connection.is_null(self.column))
    }

    fn highest(
        &mut self,
        database: usize,
        beyond: &str,
        earlier: Option<&Position>,
        may_repeat: bool,
    ) -> Result<Position> {
        let Self { table, column, expression, .. } = &*self;
        let (table, column) = ((*table).to_owned(), (*column).to_owned());
        // Of no rows, ClickHouse's `MAX` is zero and not null.
        let sql = format!(
            "SELECT MAX({expression}), MAX({column}) FROM {table} WHERE {} HAVING COUNT(*) > 0",
            self.among(beyond)
        );
        let row = self.connection.query(&sql)?.pop().unwrap_or_default();
        let [Some(value), Some(shown)] = &row[..] else {
            let start = Position {
                table,
                database,
                column,
                value: None,
                shown: String::new(),
                ties: 0,
                passed: None,
                nulls: None,
            };
            return Ok(earlier.cloned().unwrap_or(start));
        };
        let ties = if may_repeat { 0 } else { self.count(&self.compare("=", value))? };
        Ok(Position {
            table,
            database,
            column,
            value: Some(value.clone()),
            shown: shown.clone(),
            ties,
            passed: None,
            nulls: None,
        })
    }

    fn literal(&self, value: &str) -> String {
        if self.is_number && schema::is_number(value) {
            value.to_owned()
        } else if self.is_time {
            self.connection.time_literal(value)
        } else {
            self.connection.literal(value)
        }
    }

    /// For `>`, `>=` and `=`.
    fn compare(&self, operator: &str, value: &str) -> String {
        let (column, value) = (self.column, self.literal(value));
        // An index on the column serves only a comparison with the column itself.
        let roughly = self
            .from_epoch
            .map(|instant| format!(" AND {column} >= {instant}(greatest({value} - 86400, 1))"));
        format!("{} {operator} {value}{}", self.expression, roughly.unwrap_or_default())
    }

    fn before(&self, value: &str) -> Result<String> {
        let earlier = match self.lookback {
            Lookback::Nothing => Some(value.to_owned()),
            Lookback::Steps(count) => number_before(value, count.into()),
            Lookback::Seconds(count) if self.is_number => number_before(value, count),
            Lookback::Seconds(count) => time_before(value, count),
        };
        earlier.ok_or_else(|| {
            Error::new(format!("it cannot be taken from the watermark {value:?}"))
                .key("incremental.lookback")
                .help("choose a column of numbers or times")
        })
    }

    fn among(&self, condition: &str) -> String {
        all_of([self.filter, Some(condition)]).unwrap_or_default()
    }

    fn count(&mut self, condition: &str) -> Result<u64> {
        let sql = format!("SELECT COUNT(*) FROM {} WHERE {}", self.table, self.among(condition));
        rows::<1>(self.connection, &sql)?.concat().concat().parse().map_err(Error::new)
    }
}

/// Rounded down to a whole number.
fn number_before(value: &str, steps: i64) -> Option<String> {
    let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
    let below = i128::from(value.starts_with('-') && !fraction.is_empty());
    Some(whole.parse::<i128>().ok()?.checked_sub(i128::from(steps) + below)?.to_string())
}

/// In the same spelling, since SQLite compares times as text.
fn time_before(value: &str, seconds: i64) -> Option<String> {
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
