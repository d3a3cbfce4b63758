//! A reader's parameters, and the queries that they stand for.

use std::num::NonZeroUsize;

use datax_arrow_engine::changes::CaptureMode;
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, JobContext, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::cursor_params::Incremental;
use crate::database::{all_columns, statement_text};
use crate::tables;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params {
    /// The databases, each with its tables or queries.
    pub connection: Vec<ConnectionParams>,
    /// SQL expressions. `_source_table` and `_source_database` give a row's origin.
    #[serde(default = "all_columns")]
    pub column: Vec<String>,
    /// An SQL condition on the rows.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// A column of whole numbers, text or dates, by whose ranges tasks share a table.
    pub split_pk: Option<String>,
    /// With `splitPk`, the ranges for each channel of a connection with one table. Default 5.
    pub split_factor: Option<NonZeroUsize>,
    /// Reads only the rows that are new since the last run.
    pub incremental: Option<Incremental>,
    /// PostgreSQL, MySQL and MariaDB: loads the tables once, and from then on applies the server's
    /// log of changes.
    #[serde(default)]
    pub changes: Changes,
    /// Whether all tasks read one snapshot. By default they do in PostgreSQL, with `tables`, and
    /// where a table is split without `splitPk`. With `false`, it is split without one.
    pub consistent_snapshot: Option<bool>,
    /// Copies just the rows that row-level security shows this user, instead of failing.
    #[serde(default)]
    pub visible_rows_only: bool,
    /// PostgreSQL: lets `tables` leave out a table that inherits from one of them, and its rows.
    #[serde(default)]
    pub own_rows_only: bool,
    /// Lets a migration within a family carry owners and grants too.
    #[serde(default)]
    pub owners: bool,
    /// With `tables`, also reads what a target of the same family needs for PostgreSQL's large
    /// objects and SQLite's virtual tables.
    #[serde(default)]
    pub internal_tables: bool,
    /// MySQL: what becomes of `0000-00-00`.
    #[serde(default)]
    pub zero_dates: ZeroDates,
    /// Health checks: a URL is used only if each of these gives one row that holds 0.
    #[serde(default)]
    pub pre_sql: Vec<String>,
    /// MySQL: passes over a replica that has stopped, or has not caught up with midnight.
    pub check_slave: Option<bool>,
    /// MySQL: the encoding that text columns really hold, whatever they declare.
    pub mandatory_encoding: Option<String>,
    /// Oracle: an optimiser hint, in which `@table` is the table. `pattern#hint` is for matching tables.
    pub hint: Option<String>,
    /// Accepted for DataX's sake: a sample is as large as the number of ranges needs.
    #[serde(rename = "samplePercentage")]
    _sample_percentage: Option<f64>,
    /// Accepted for DataX's sake: rows always stream.
    #[serde(rename = "fetchSize")]
    _fetch_size: Option<i64>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Changes {
    /// Each run reads the tables themselves.
    #[default]
    False,
    /// Each run applies the log up to now, and ends.
    True,
    /// A run goes on until it is stopped.
    Follow,
    /// A run catches up, verifies, builds what was held back, and releases the source.
    Cutover,
    /// A run only removes what the job has made in the source.
    Release,
}

impl Changes {
    pub fn mode(self) -> Option<CaptureMode> {
        match self {
            Self::False => None,
            Self::True => Some(CaptureMode::CatchUp),
            Self::Follow => Some(CaptureMode::Follow),
            Self::Cutover => Some(CaptureMode::Cutover),
            Self::Release => Some(CaptureMode::Release),
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ZeroDates {
    /// It is null, as in DataX.
    #[default]
    AsNull,
    /// Its row is dirty.
    Dirty,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConnectionParams {
    /// JDBC or native URLs of one database. The first that answers is used.
    #[serde(alias = "url")]
    pub jdbc_url: Vec<String>,
    /// Tables or views. `t_[0-99]` stands for a hundred.
    #[serde(default)]
    #[schemars(extend("x-sample" = [""]))]
    table: Vec<String>,
    /// Instead of tables, whole queries. Each is one task.
    #[serde(default)]
    query_sql: Vec<String>,
    /// Whether each of `table` is one name, whatever it holds.
    #[serde(skip)]
    is_expanded: bool,
}

/// What a `connection` entry reads.
pub(super) enum Subject {
    Table(String),
    Query(String),
}

impl Params {
    /// Reads back a target: the rows that its user sees of the tables at each URL.
    pub fn of_tables(
        tables: impl Iterator<Item = (String, Vec<String>)>,
        column: Vec<String>,
    ) -> Self {
        let entry = |(url, table)| ConnectionParams {
            jdbc_url: vec![url],
            table,
            query_sql: Vec::new(),
            is_expanded: true,
        };
        Self {
            connection: tables.map(entry).collect(),
            column,
            visible_rows_only: true,
            ..Self::default()
        }
    }

    pub(super) fn check(&mut self, job: &JobContext) -> Result<()> {
        let text =
            |key: &Option<String>| key.as_deref().and_then(statement_text).map(str::to_owned);
        (self.filter, self.split_pk) = (text(&self.filter), text(&self.split_pk));
        if self.connection.is_empty() {
            let error = Error::new("the list is empty").key("connection");
            return Err(error.help("add an entry with a `jdbcUrl` and a `table`"));
        }
        self.hint_for("")?;
        let has_queries = self.connection.iter().any(|entry| !entry.queries().is_empty());
        if let Some(incremental) = &self.incremental {
            incremental.check()?;
            if has_queries {
                return Err(Error::new("it does not apply to a `querySql`")
                    .key("incremental")
                    .help("read a table or a view"));
            }
        }
        if has_queries
            && (self.filter.is_some() || self.split_pk.is_some() || self.column != all_columns())
        {
            job.warn("`column`, `where` and `splitPk` do not apply to a `querySql`");
        }
        if !has_queries && self.column.iter().all(|column| column.trim().is_empty()) {
            return Err(Error::new("the list is empty")
                .key("column")
                .help(r#"write ["*"] for all columns"#));
        }
        Ok(())
    }

    /// With `tables`, the job names a database and nothing in it.
    pub(super) fn check_names_none(&self) -> Result<()> {
        match &self.connection[..] {
            [only]
                if only.table.iter().all(|table| table.trim().is_empty())
                    && only.queries().is_empty() =>
            {
                Ok(())
            }
            _ => Err(Error::new("with `tables`, it must be one entry with only a `jdbcUrl`")
                .key("connection")
                .help("take `table` and `querySql` out")),
        }
    }

    /// What stands after `SELECT` for `table`.
    pub(super) fn hint_for(&self, table: &str) -> Result<String> {
        let Some(written) = self.hint.as_deref().and_then(statement_text) else {
            return Ok(String::new());
        };
        let (pattern, hint) = written.split_once('#').unwrap_or((".*", written));
        let pattern = regex::Regex::new(pattern).map_err(|error| {
            Error::new(error).key("hint").help("write a regular expression before the `#`")
        })?;
        let hint = hint.trim().trim_start_matches("/*+").trim_end_matches("*/").trim();
        let name = table.rsplit('.').next().unwrap_or(table);
        Ok(match pattern.is_match(table) {
            true => format!("/*+ {} */ ", hint.replace("@table", name)),
            false => String::new(),
        })
    }

    pub(super) fn encoding(&self) -> Result<Option<Charset>> {
        let name = self.mandatory_encoding.as_deref().filter(|name| !name.trim().is_empty());
        name.map(str::parse).transpose().map_err(|error: Error| error.key("mandatoryEncoding"))
    }
}

impl ConnectionParams {
    fn queries(&self) -> Vec<&str> {
        self.query_sql.iter().filter_map(|sql| statement_text(sql)).collect()
    }

    pub(super) fn subjects(&self) -> Result<Vec<Subject>> {
        let tables =
            if self.is_expanded { self.table.clone() } else { tables::expand(&self.table)? };
        let queries = self.queries();
        match (tables.is_empty(), queries.is_empty()) {
            (false, true) => Ok(tables.into_iter().map(Subject::Table).collect()),
            (true, false) => {
                Ok(queries.into_iter().map(|sql| Subject::Query(sql.to_owned())).collect())
            }
            _ => Err(Error::new("it is not clear what to read")
                .help("give one of `table` and `querySql`, or `tables` beside `connection`")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_for_the_tables_that_match_it() {
        let hint = |hint: &str, table| {
            Params { hint: Some(hint.to_owned()), ..Params::default() }.hint_for(table).unwrap()
        };
        assert_eq!(hint("/*+ FULL(@table) */", "hr.emp"), "/*+ FULL(emp) */ ");
        assert_eq!(hint("^hr#parallel(@table, 4)", "hr.emp"), "/*+ parallel(emp, 4) */ ");
        assert_eq!(hint("^hr#parallel(@table, 4)", "emp"), "");
    }
}
