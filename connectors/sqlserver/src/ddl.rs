//! The statements that make and fill tables in SQL Server.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::{
    Blueprint, Ddl, DdlRules, Definition, ForeignKey, Merge, NewColumn, NewKey, Scope, Source,
    Survey, add_keys, check_no_row_policy, foreign_keys, list, quoted, rows, table_in,
};

use super::catalog::{enabled_keys, object_id, schema_of};
use super::{design, literal, table_name};

const QUOTE: char = '"';
/// In UTF-16.
const NAME_UNITS: usize = 128;

pub(super) struct SqlServerDdl;

impl Ddl for SqlServerDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: true,
            has_comments: true,
            has_schemas: true,
            has_search_path: false,
            // Transactions that change the catalogue side by side end in deadlocks.
            has_one_writer: true,
            backslash: Backslash::IsPlain,
            // A primary key has one name for its index and its constraint.
            index_names: Scope::Schema,
            constraint_names: Scope::Schema,
            has_deferrable_keys: false,
            indexes_expressions: false,
            computes_from_ids: true,
            checks_by_the_clock: true,
            object_settings: "",
            cascade: "",
            unchecked_session: &[],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let taken =
            rows(connection, &format!("SELECT {}, o.name FROM sys.objects o", schema_of("o")))?;
        Ok(Survey {
            taken: taken
                .into_iter()
                .map(|[schema, name]| table_in(schema, name.to_lowercase()))
                .collect(),
            folds_table_names: true,
            ..Survey::default()
        })
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        let mut units = 0;
        for (at, character) in name.char_indices() {
            units += character.len_utf16();
            if units > NAME_UNITS {
                return &name[..at];
            }
        }
        name
    }

    fn fold(&self, name: &str) -> String {
        name.trim_end_matches(' ').to_lowercase()
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        _: &Table,
        _: &Survey,
    ) -> bool {
        design::column_type(source).map(|sql_type| column.sql_type = sql_type).is_some()
    }

    fn has_equal_nulls(&self) -> bool {
        true
    }

    fn has_caseless_columns(&self) -> bool {
        true
    }

    fn fit(&self, table: &mut Blueprint, _: &Survey) {
        design::fit(table);
        // `CREATE SCHEMA` has to be a batch of its own.
        table.needs = table.name.schema.as_ref().map(|schema| {
            let create = literal(&format!("CREATE SCHEMA {}", quoted(schema, QUOTE)));
            format!("IF SCHEMA_ID({}) IS NULL EXEC ({create})", literal(schema))
        });
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> = table.columns.iter().map(declaration).collect();
        if let Some(key) = &table.primary_key {
            lines.push(format!(
                "CONSTRAINT {} PRIMARY KEY ({})",
                quoted(&key.name, QUOTE),
                key.list(QUOTE)
            ));
        }
        lines.extend(table.checks.iter().map(|check| check.declaration(QUOTE)));
        let mut statements = Vec::from_iter(table.needs.clone());
        statements.push(format!(
            "CREATE TABLE {} (\n  {}\n)",
            table_name(stage),
            lines.join(",\n  ")
        ));
        statements.extend(comments(table, stage));
        statements
    }

    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        index.create_on(&table_name(stage), QUOTE)
    }

    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("EXEC sp_rename {}, {}", literal(&table_name(from)), literal(&to.name))
    }

    fn drop_if_exists(&self, table: &str) -> String {
        format!("IF OBJECT_ID({}, 'U') IS NOT NULL DROP TABLE {table}", literal(table))
    }

    fn add_foreign_key(&self, key: &ForeignKey) -> Option<String> {
        Some(foreign_keys::alter_table(key, QUOTE))
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        vec![format!("ALTER TABLE {table} ADD {}", declaration(column))]
    }

    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String> {
        let (stage, table, names) =
            (table_name(stage), table_name(&definition.table), list(columns, QUOTE));
        let mut statements = vec![format!("SELECT {names} INTO {stage} FROM {table} WHERE 1 = 0")];
        statements.extend(add_keys(definition, columns, &stage, QUOTE));
        statements
    }

    fn check_deletable(&self, connection: &mut dyn Connection, rows: &str) -> Result<()> {
        check_no_row_policy(connection, rows)
    }

    fn merge(&self, connection: &mut dyn Connection, merges: &[Merge]) -> Result<()> {
        let keys = enabled_keys(connection, None)?;
        foreign_keys::move_rows_in_order(connection, merges, &keys)
    }

    /// The ids that were written have moved it already, but not past those of deleted rows.
    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &str,
        next: i128,
    ) -> Result<()> {
        let sql = format!(
            "SELECT CAST(seed_value AS nvarchar(40)), CAST(increment_value AS nvarchar(40)),
                 CAST(last_value AS nvarchar(40))
             FROM sys.identity_columns WHERE object_id = {} AND name = {}",
            object_id(table),
            literal(column)
        );
        let numbers = rows(connection, &sql)?
            .pop()
            .unwrap_or_default()
            .map(|it: String| it.parse::<i128>().ok());
        let [Some(seed), Some(step), last] = numbers else { return Ok(()) };
        // A table that has had no row takes the new value itself, and any other the one after it.
        let (own, wished) = last.map_or((seed, next), |last| (last, next.saturating_sub(step)));
        if wished.cmp(&own) != step.cmp(&0) {
            return Ok(());
        }
        connection.execute(&format!(
            "DBCC CHECKIDENT ({}, RESEED, {wished})",
            literal(&table_name(table))
        ))
    }
}

/// It always says whether the column takes null, since the default depends on the session.
fn declaration(column: &NewColumn) -> String {
    let NewColumn { sql_type, is_required, .. } = column;
    let name = quoted(&column.name, QUOTE);
    if let Some(expression) = &column.expression {
        let (bare, collation) =
            sql_type.split_at(sql_type.find(" COLLATE ").unwrap_or(sql_type.len()));
        let required = if *is_required { " NOT NULL" } else { "" };
        return format!("{name} AS (CAST({expression} AS {bare}){collation}) PERSISTED{required}");
    }
    let mut sql = format!("{name} {sql_type}");
    if let Some(identity) = column.identity {
        sql += &format!(" IDENTITY({}, {})", identity.step.signum(), identity.step);
    } else if let Some(default) = &column.default {
        sql += &format!(" DEFAULT {default}");
    }
    sql + if *is_required { " NOT NULL" } else { " NULL" }
}

/// One batch for all. A procedure takes no function call for an argument.
fn comments(table: &Blueprint, stage: &Table) -> Option<String> {
    let add = |text: &str| {
        let (text, table) = (literal(text), literal(&stage.name));
        format!(
            "EXEC sp_addextendedproperty 'MS_Description', {text}, 'SCHEMA', @schema, 'TABLE', {table}"
        )
    };
    let mut calls = Vec::from_iter((!table.comment.is_empty()).then(|| add(&table.comment)));
    for column in table.columns.iter().filter(|column| !column.comment.is_empty()) {
        calls.push(format!("{}, 'COLUMN', {}", add(&column.comment), literal(&column.name)));
    }
    let schema = stage.schema.as_deref().map_or("SCHEMA_NAME()".to_owned(), literal);
    (!calls.is_empty())
        .then(|| format!("DECLARE @schema sysname = {schema};\n{}", calls.join(";\n")))
}
