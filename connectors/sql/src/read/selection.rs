//! One table or query that a reader reads, and the SQL for it.

use arrow::datatypes::Field;
use datax_arrow_engine::{Error, Result, Table, Wants};

use super::nanos;
use super::params::Params;
use super::split::{all_of, key_column};
use crate::connection::{Connection, ROW_SECURITY_REMEDY, SourceColumn, TableFacts};
use crate::schema::{parse_name, quoted};

#[derive(Clone, Default)]
pub(super) struct Selection {
    pub database: usize,
    /// The key of its entry in `connection`.
    pub key: String,
    pub table: Option<String>,
    /// The same as the catalogue has it, if it is one of many.
    pub listed: Option<Table>,
    /// Whether its entry has no other table.
    pub is_alone: bool,
    /// Without the job's `where`. For a table, it and the rest are known after `init`.
    pub select: String,
    /// The same before its `FROM`, with a `*` that other columns can follow.
    pub open_list: String,
    pub columns: Vec<SourceColumn>,
    pub facts: TableFacts,
}

impl Selection {
    pub fn of_table(database: usize, key: &str, table: String) -> Self {
        Self {
            database,
            key: key.to_owned(),
            table: Some(table),
            is_alone: true,
            ..Self::default()
        }
    }

    pub fn resolve(
        &mut self,
        connection: &mut dyn Connection,
        params: &Params,
        database: &str,
        quote: char,
    ) -> Result<()> {
        if let Some(table) = &self.table {
            let shown = self.listed.as_ref().map_or(table.clone(), Table::to_string);
            if !params.visible_rows_only
                && let Some(policy) = connection.row_policy(table)?
            {
                let error =
                    Error::new(format!("the row-level security policy {policy} may hide rows"));
                return Err(error.at(table).key(&self.key).help(ROW_SECURITY_REMEDY));
            }
            let has_star = params.column.iter().any(|column| column.trim() == "*");
            let star =
                if has_star { all_columns(connection, table, quote)? } else { String::new() };
            let expressions = params.column.iter().map(|column| match column.trim() {
                name @ "_source_table" => {
                    format!("{} AS {}", connection.literal(&shown), quoted(name, quote))
                }
                name @ "_source_database" => {
                    format!("{} AS {}", connection.literal(database), quoted(name, quote))
                }
                "*" => star.clone(),
                expression => expression.to_owned(),
            });
            let (hint, list) = (params.hint_for(table)?, expressions.collect::<Vec<_>>());
            self.select = format!("SELECT {hint}{} FROM {table}", list.join(", "));
            // Oracle lets nothing stand beside a bare `*`.
            let mut list = list;
            if params.incremental.is_some() && list.iter().any(|it| it == "*") {
                let names = column_names(connection, table, quote)?.join(", ");
                for entry in list.iter_mut().filter(|it| *it == "*") {
                    entry.clone_from(&names);
                }
            }
            self.open_list = format!("SELECT {hint}{}", list.join(", "));
        }
        let blame = |error: Error| error.at(self.name()).key(&self.key);
        let query = self.query(params.filter.as_deref(), None);
        let mut columns = connection.describe(&query).map_err(blame)?;
        if columns.is_empty() {
            return Err(blame(Error::new("it gives no columns").help("write a SELECT")));
        }
        nanos::choose_types(&mut columns, &query, connection, quote).map_err(blame)?;
        if let Some(table) = &self.table {
            if let Some(key) = &params.split_pk {
                key_column(connection, table, key)
                    .map_err(|error| error.at(table).key("splitPk"))?;
            }
            self.facts = connection.inspect(table).map_err(blame)?;
        }
        self.columns = columns;
        Ok(())
    }

    /// The same for planning, if only so many of its `rows` are read. `None` if that is none.
    pub fn narrowed(&self, rows: Option<u64>) -> Option<Self> {
        let mut narrowed = self.clone();
        if let Some((rows, all)) = rows.zip(self.facts.rows).filter(|(rows, all)| rows < all) {
            narrowed.facts.bytes = self.facts.bytes.map(|bytes| bytes / all * rows);
        }
        (rows != Some(0)).then_some(narrowed)
    }

    pub fn fields(&self, wants: &Wants) -> Vec<Field> {
        self.columns
            .iter()
            .zip(&wants.columns)
            .map(|(column, want)| (column.deliver)(&column.field, want))
            .collect()
    }

    pub fn query(&self, filter: Option<&str>, range: Option<&str>) -> String {
        match all_of([filter, range]).filter(|_| self.table.is_some()) {
            Some(condition) => format!("{} WHERE {condition}", self.select),
            None => self.select.clone(),
        }
    }

    /// The query for a table, with `more` columns after the job's own.
    pub fn query_with(&self, more: &str, filter: Option<&str>, condition: &str) -> String {
        let (table, condition) =
            (self.table.as_deref().unwrap_or_default(), all_of([filter, Some(condition)]));
        format!("{}\n, {more} FROM {table} WHERE {}", self.open_list, condition.unwrap_or_default())
    }

    /// The table, or the start of the query.
    pub fn name(&self) -> String {
        const SHOWN: usize = 60;
        self.table.clone().unwrap_or_else(|| {
            let words = self.select.split_whitespace().collect::<Vec<_>>().join(" ");
            let ellipsis = if words.chars().count() > SHOWN { "..." } else { "" };
            format!("`{words:.SHOWN$}{ellipsis}`")
        })
    }

    pub fn label(&self, range: Option<&str>) -> String {
        range.map_or_else(|| self.name(), |range| format!("{} where {range}", self.name()))
    }
}

/// Those that `*` stands for, quoted.
pub(super) fn column_names(
    connection: &mut dyn Connection,
    table: &str,
    quote: char,
) -> Result<Vec<String>> {
    let columns = connection.describe(&format!("SELECT * FROM {table}"))?;
    Ok(columns.iter().map(|column| quoted(column.field.name(), quote)).collect())
}

/// What stands for all columns of `table`: `*`, unless that leaves some out.
fn all_columns(connection: &mut dyn Connection, table: &str, quote: char) -> Result<String> {
    let is_name = parse_name(table, false).is_some();
    let columns = if is_name { connection.table_columns(table)? } else { Vec::new() };
    if !columns.iter().any(|column| column.is_hidden) {
        return Ok("*".to_owned());
    }
    Ok(columns.iter().map(|column| quoted(&column.name, quote)).collect::<Vec<_>>().join(", "))
}
