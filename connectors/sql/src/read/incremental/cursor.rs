//! The incremental column of one table: conditions on it, and the questions that a run asks of it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use chrono::{TimeDelta, Utc};
use datax_arrow_engine::{Error, Result, Tag, Timing, Want, Wants};

use super::fingerprints::Fingerprints;
use super::position::{Columns, Settled};
use crate::connection::{Connection, Scan};
use crate::dialect::Dialect;
use crate::read::cursor_params::{Incremental, Lookback, number_before, time_before};
use crate::read::split::{all_of, key_column};
use crate::schema::{self, rows};

pub(super) const NO_ROWS: &str = "1 = 0";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number,
    Date,
    Time,
    /// A time that is compared by its seconds since 1970, with the function back from those.
    EpochSeconds(&'static str),
    Text,
}

pub(in crate::read) struct Cursor<'a> {
    pub(super) connection: &'a mut dyn Connection,
    pub(super) params: &'a Incremental,
    pub(super) table: &'a str,
    pub(super) filter: Option<&'a str>,
    /// What is compared: the column, or a function of it.
    pub(super) expression: String,
    /// What version 1 has compared.
    pub(super) old_expression: String,
    pub(super) kind: Kind,
    /// Whether values far in the future are left out of the watermark.
    pub(super) has_horizon: bool,
    lookback: Lookback,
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
        let mut kind = match (field.data_type(), dialect.epoch_seconds) {
            (DataType::Timestamp(_, Some(_)), Some((_, instant))) => Kind::EpochSeconds(instant),
            (DataType::Timestamp(..), _) => Kind::Time,
            (DataType::Date32, _) => Kind::Date,
            (it, _) if it.is_integer() || it.is_decimal() || Tag::of(&field).is_some() => {
                Kind::Number
            }
            (DataType::Utf8, _) => Kind::Text,
            _ => {
                let error = Error::new(format!("{column} has no exact order"));
                return Err(blame(error.help("choose a column of whole numbers or times")));
            }
        };
        let remedy = match (lookback, kind) {
            (Lookback::Nothing, _) | (Lookback::Steps(_), Kind::Number) => None,
            (Lookback::Steps(_), _) => Some("give it a unit, as in `5m`"),
            (Lookback::Seconds(_), Kind::Number) => {
                Some("give it as a plain number, in the column's own unit")
            }
            (Lookback::Seconds(_), _) => None,
        };
        if let Some(remedy) = remedy {
            return Err(Error::new(format!("it does not suit the type of {column}"))
                .key("incremental.lookback")
                .help(remedy));
        }
        let old_expression = match (kind, dialect.epoch_seconds) {
            (Kind::EpochSeconds(_), Some((seconds, _))) => format!("{seconds}({column})"),
            _ => column.to_owned(),
        };
        let mut expression = match kind {
            // MariaDB gives null for the seconds of a zero date.
            Kind::EpochSeconds(_) => format!("COALESCE({old_expression}, {column} + 0)"),
            _ => old_expression.clone(),
        };
        if let Some(sortable) = connection.sortable_time(column).filter(|_| kind != Kind::Number)
            && (kind != Kind::Text || holds_times(connection, table, column)?)
        {
            (expression, kind) = (sortable, Kind::Time);
        }
        Ok(Self {
            connection,
            params,
            table,
            filter,
            expression,
            old_expression,
            kind,
            has_horizon: true,
            lookback,
        })
    }

    fn literal(&self, value: &str) -> String {
        match self.kind {
            Kind::Number | Kind::EpochSeconds(_) if schema::is_number(value) => value.to_owned(),
            Kind::Date | Kind::Time => self.connection.time_literal(value),
            _ => self.connection.literal(value),
        }
    }

    pub(super) fn compare(&self, operator: &str, value: &str) -> String {
        self.compare_by(&self.expression, operator, value)
    }

    pub(super) fn compare_by(&self, expression: &str, operator: &str, value: &str) -> String {
        let (column, value) = (&self.params.column, self.literal(value));
        let is_recent = value.parse::<f64>().is_ok_and(|seconds| seconds > 86401.0);
        match self.kind {
            // An index on the column serves only a comparison with the column itself.
            Kind::EpochSeconds(instant) if is_recent && !operator.starts_with('<') => format!(
                "({expression} {operator} {value} AND {column} >= {instant}({value} - 86400))"
            ),
            _ => format!("{expression} {operator} {value}"),
        }
    }

    pub(super) fn is_null(&self, expression: &str) -> String {
        match self.kind {
            Kind::EpochSeconds(_) => self.connection.is_null(&self.params.column),
            _ => self.connection.is_null(expression),
        }
    }

    pub(super) fn has_value(&self) -> String {
        format!("NOT ({})", self.is_null(&self.expression))
    }

    /// The settled rows that have a value.
    pub(super) fn below(&self, expression: &str, settled: &Settled) -> String {
        let operator = if settled.includes_bound { "<=" } else { "<" };
        match &settled.bound {
            Some(bound) => self.compare_by(expression, operator, bound),
            None => NO_ROWS.to_owned(),
        }
    }

    pub(super) fn settled(&self, expression: &str, settled: &Settled) -> String {
        match settled.includes_nulls {
            true => format!("{} OR {}", self.below(expression, settled), self.is_null(expression)),
            false => self.below(expression, settled),
        }
    }

    /// All other rows.
    pub(super) fn unsettled(&self, expression: &str, settled: &Settled) -> String {
        let (operator, is_null) =
            (if settled.includes_bound { ">" } else { ">=" }, self.is_null(expression));
        let above = match &settled.bound {
            Some(bound) => self.compare_by(expression, operator, bound),
            None => format!("NOT ({is_null})"),
        };
        if settled.includes_nulls { above } else { format!("{above} OR {is_null}") }
    }

    /// The latest value that can be meant as now, in whatever zone. `None` unless it holds times.
    fn horizon(&self) -> Option<String> {
        let horizon = Utc::now() + TimeDelta::days(1);
        match self.kind {
            Kind::Date => Some(horizon.format("%F").to_string()),
            Kind::Time => Some(horizon.format("%F %T").to_string()),
            Kind::EpochSeconds(_) => Some(horizon.timestamp().to_string()),
            Kind::Number | Kind::Text => None,
        }
    }

    /// The conditions for the rows with a value up to now, and for those far in the future.
    pub(super) fn present_and_future(&self) -> (String, String) {
        match self.horizon().filter(|_| self.has_horizon) {
            Some(horizon) => (self.compare("<=", &horizon), self.compare(">", &horizon)),
            None => (self.has_value(), NO_ROWS.to_owned()),
        }
    }

    /// `value` less the job's `lookback`.
    pub(super) fn look_back(&self, value: &str) -> Result<String> {
        let earlier = match self.lookback {
            Lookback::Nothing => Some(value.to_owned()),
            Lookback::Steps(count) => number_before(value, count.into()),
            Lookback::Seconds(count) => self.seconds_before(value, count),
        };
        earlier.ok_or_else(|| {
            Error::new(format!("it cannot be taken from the watermark {value:?}"))
                .key("incremental.lookback")
                .help("choose a column of numbers or times")
        })
    }

    /// `None` unless it is a time.
    pub(super) fn seconds_before(&self, value: &str, seconds: i64) -> Option<String> {
        match self.kind {
            Kind::Number => None,
            Kind::EpochSeconds(_) => number_before(value, seconds),
            Kind::Date | Kind::Time | Kind::Text => time_before(value, seconds),
        }
    }

    /// Among the job's rows.
    pub(super) fn count(&mut self, condition: &str) -> Result<u64> {
        self.count_among(self.filter, condition)
    }

    pub(super) fn count_among(&mut self, filter: Option<&str>, condition: &str) -> Result<u64> {
        if condition == NO_ROWS {
            return Ok(0);
        }
        let sql = format!("SELECT COUNT(*) {}", self.from(filter, condition));
        rows::<1>(self.connection, &sql)?.concat().concat().parse().map_err(Error::new)
    }

    /// `MIN` or `MAX`, as it is compared and as the column shows it.
    pub(super) fn extreme(
        &mut self,
        function: &str,
        condition: &str,
    ) -> Result<Option<(String, String)>> {
        if condition == NO_ROWS {
            return Ok(None);
        }
        let (expression, from) = (&self.expression, self.from(self.filter, condition));
        let shown = if self.kind == Kind::Time { expression } else { &self.params.column };
        // Of no rows, ClickHouse's `MAX` is zero and not null.
        let sql = format!(
            "SELECT {function}({expression}), {function}({shown}) {from} HAVING COUNT(*) > 0"
        );
        Ok(match &self.connection.query(&sql)?.pop().unwrap_or_default()[..] {
            [Some(value), Some(shown)] => {
                Some((value.clone(), shown.trim_end_matches(".000").to_owned()))
            }
            _ => None,
        })
    }

    /// The value of the newest row after so many `rows`.
    pub(super) fn value_after(&mut self, rows: u64, condition: &str) -> Result<Option<String>> {
        let (expression, from) = (&self.expression, self.from(self.filter, condition));
        let order = if self.kind == Kind::Time || self.expression == self.params.column {
            expression
        } else {
            "1"
        };
        let sql = format!(
            "SELECT {expression} {from} ORDER BY {order} DESC {}",
            self.connection.row_after(rows)
        );
        Ok(self.connection.query(&sql)?.into_iter().flatten().next().flatten())
    }

    pub(super) fn fingerprints(
        &mut self,
        columns: &Columns,
        condition: &str,
    ) -> Result<Fingerprints> {
        let list = aliased(columns.id.iter().chain(&columns.content));
        let query = format!("SELECT {list} {}", self.from(self.filter, condition));
        let described = self.connection.describe(&format!("SELECT {list} FROM {}", self.table))?;
        let fields = described.iter().map(|column| (column.deliver)(&column.field, &Want::Any));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (wants, mut all) = (Wants::all(&schema, Want::Any), Fingerprints::default());
        let _timing = Timing::of(&query);
        // A value that its type cannot hold is a null each time, and its row is dirty once it is read.
        self.connection.scan(
            &Scan { query: &query, schema: &schema, wants: &wants },
            &mut |records, _| {
                all.extend(&Fingerprints::of(records.columns(), columns.id.len())?);
                Ok(())
            },
        )?;
        Ok(all)
    }

    fn from(&self, filter: Option<&str>, condition: &str) -> String {
        format!(
            "FROM {} WHERE {}",
            self.table,
            all_of([filter, Some(condition)]).unwrap_or_default()
        )
    }
}

/// A select list in which no two columns have one name.
pub(super) fn aliased<'a>(columns: impl Iterator<Item = &'a String>) -> String {
    let each =
        columns.enumerate().map(|(index, column)| format!("{column} AS datax_arrow_{index}"));
    each.collect::<Vec<_>>().join(", ")
}

/// Whether a column of text starts with a date, by its first value.
fn holds_times(connection: &mut dyn Connection, table: &str, column: &str) -> Result<bool> {
    let sql = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL LIMIT 1");
    let first = rows::<1>(connection, &sql)?.concat().concat();
    Ok(first.get(..10).is_some_and(|date| time_before(date, 0).is_some()))
}
