//! The statements that make tables in ClickHouse.

use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::{
    Blueprint, Ddl, DdlRules, Definition, ForeignKey, NewColumn, NewKey, Scope, Source, Survey,
    TaskTables, rows,
};

use super::catalog::beside;
use super::types::{Shape, Type};
use super::{design, escaped, table_name};

/// The [`Survey::flavor`] of a server before version 22.
const OLD: &str = "old";

pub(super) struct ClickHouseDdl;

impl Ddl for ClickHouseDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: false,
            has_comments: true,
            has_schemas: false,
            has_search_path: false,
            has_one_writer: false,
            backslash: Backslash::Escapes,
            index_names: Scope::Table,
            constraint_names: Scope::Table,
            has_deferrable_keys: true,
            indexes_expressions: false,
            computes_from_ids: true,
            checks_by_the_clock: true,
            object_settings: "",
            cascade: "",
            unchecked_session: &[],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let version = rows::<1>(connection, "SELECT version()")?.concat().concat();
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        Ok(Survey { flavor: if major < Some(22) { OLD } else { "" }, ..Survey::default() })
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    fn name_fault(&self, name: &str) -> Option<&'static str> {
        name.contains('\\').then_some("ClickHouse takes a backslash for an escape")
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        _: &Table,
        survey: &Survey,
    ) -> bool {
        design::column_type(source, survey.flavor == OLD)
            .map(|sql_type| column.sql_type = sql_type)
            .is_some()
    }

    fn fit(&self, table: &mut Blueprint, survey: &Survey) {
        design::fit(table, survey.flavor == OLD);
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> = table.columns.iter().map(declaration).collect();
        for check in &table.checks {
            // Elsewhere, a condition that is null lets the row pass.
            lines.push(format!(
                "CONSTRAINT {} CHECK ifNull({}, 1)",
                escaped(&check.name, '`'),
                check.condition
            ));
        }
        let order = match &table.primary_key {
            Some(key) if key.parts.len() == 1 => names(key),
            Some(key) => format!("({})", names(key)),
            None => "tuple()".to_owned(),
        };
        let (stage, lines) = (table_name(stage), lines.join(",\n  "));
        vec![format!(
            "CREATE TABLE {stage} (\n  {lines}\n) ENGINE = MergeTree() ORDER BY {order}{}",
            comment(&table.comment)
        )]
    }

    /// An index only lets a query skip blocks.
    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        let (stage, name) = (table_name(stage), escaped(&index.name, '`'));
        format!("ALTER TABLE {stage} ADD INDEX {name} ({}) TYPE minmax GRANULARITY 1", names(index))
    }

    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("RENAME TABLE {} TO {}", table_name(from), table_name(to))
    }

    fn task_tables(&self) -> Option<&'static dyn TaskTables> {
        Some(&Self)
    }

    fn add_foreign_key(&self, _: &ForeignKey) -> Option<String> {
        None
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        vec![format!("ALTER TABLE {table} ADD COLUMN {}", declaration(column))]
    }

    fn create_like(&self, definition: &Definition, _: &[String], stage: &Table) -> Vec<String> {
        vec![TaskTables::create(self, stage, &definition.table)]
    }

    /// No column has a counter.
    fn raise_counter(&self, _: &mut dyn Connection, _: &Table, _: &str, _: i128) -> Result<()> {
        Ok(())
    }
}

impl TaskTables for ClickHouseDdl {
    fn create(&self, table: &Table, stage: &Table) -> String {
        format!("CREATE TABLE {} AS {}", table_name(table), table_name(stage))
    }

    fn list(&self, connection: &mut dyn Connection, prefix: &Table) -> Result<Vec<Table>> {
        let sql = format!(
            "SELECT name FROM system.tables WHERE {} AND position(name, {}) = 1 ORDER BY name",
            beside(prefix),
            escaped(&prefix.name, '\'')
        );
        let table = |[name]: [String; 1]| Table { schema: prefix.schema.clone(), name };
        Ok(rows(connection, &sql)?.into_iter().map(table).collect())
    }

    /// A new table has one partition, whose files are linked and not copied.
    fn gather(&self, tables: &[Table], stage: &Table) -> Vec<String> {
        let stage = table_name(stage);
        let mut statements = vec![format!("TRUNCATE TABLE {stage}")];
        for table in tables {
            statements.push(format!(
                "ALTER TABLE {stage} ATTACH PARTITION ID 'all' FROM {}",
                table_name(table)
            ));
        }
        statements
    }
}

fn names(key: &NewKey) -> String {
    key.columns().map(|name| escaped(name, '`')).collect::<Vec<_>>().join(", ")
}

fn declaration(column: &NewColumn) -> String {
    let NewColumn { name, sql_type, is_required, default, .. } = column;
    let mut sql = match !is_required && can_be_made_nullable(sql_type) {
        true => format!("{} Nullable({sql_type})", escaped(name, '`')),
        false => format!("{} {sql_type}", escaped(name, '`')),
    };
    if let Some(default) = default {
        sql += &format!(" DEFAULT {default}");
    }
    sql + &comment(&column.comment)
}

fn can_be_made_nullable(sql_type: &str) -> bool {
    let Ok(kind) = Type::parse(sql_type, &Zone::default()) else { return false };
    let is_wrapped =
        sql_type.starts_with("LowCardinality") || sql_type.starts_with("SimpleAggregateFunction");
    !kind.is_read_with_nulls()
        && !is_wrapped
        && !matches!(kind.shape, Shape::Array(_) | Shape::Map(_) | Shape::Tuple(_))
}

fn comment(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(" COMMENT {}", escaped(text, '\'')) }
}
