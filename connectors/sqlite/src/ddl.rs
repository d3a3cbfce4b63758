//! The statements that make and fill tables in SQLite.

use arrow::datatypes::DataType;
use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::{
    Blueprint, Catalog, Column, Ddl, DdlRules, Definition, ForeignKey, NewColumn, NewKey, Omission,
    Scope, Source, Survey, Trait, foreign_keys, list, quoted, rows,
};

use super::definition::SqliteCatalog;

const QUOTE: char = '"';

pub(super) struct SqliteDdl;

/// Few statements take the schema, which can only be `main`.
fn name(table: &Table) -> String {
    quoted(&table.name, QUOTE)
}

impl Ddl for SqliteDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: true,
            has_comments: false,
            has_schemas: false,
            has_one_writer: true,
            index_names: Scope::Schema,
            constraint_names: Scope::Table,
            has_search_path: false,
            backslash: Backslash::IsPlain,
            has_deferrable_keys: true,
            indexes_expressions: true,
            computes_from_ids: true,
            checks_by_the_clock: false,
            object_settings: "",
            cascade: "",
            unchecked_session: &["PRAGMA foreign_keys = OFF"],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let taken = rows(connection, "SELECT name FROM sqlite_schema")?.into_iter();
        let taken = taken.map(|[name]| Table::new(name.to_lowercase())).collect();
        Ok(Survey { taken, folds_table_names: true, ..Survey::default() })
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        _: &Table,
        _: &Survey,
    ) -> bool {
        let chosen = if source.is_same_family {
            let Column { declared, collation, .. } = source.column;
            let is_built_in = ["nocase", "rtrim"].contains(&collation.to_lowercase().as_str());
            Some(
                as_declared(declared)
                    + &if is_built_in { format!(" COLLATE {collation}") } else { String::new() },
            )
        } else {
            foreign_type(source)
        };
        chosen.map(|sql_type| column.sql_type = sql_type).is_some()
    }

    /// Any column can hold any value.
    fn has_native_values(&self, _: &Column) -> bool {
        true
    }

    /// Only an `INTEGER PRIMARY KEY` is counted, and only by one.
    fn fit(&self, table: &mut Blueprint, _: &Survey) {
        let key = table.primary_key.as_ref().filter(|key| key.parts.len() == 1);
        for column in &mut table.columns {
            let Some(identity) = column.identity else { continue };
            let is_key = key.is_some_and(|key| key.parts[0].column == column.name);
            if !is_key || identity.step != 1 || !column.sql_type.eq_ignore_ascii_case("integer") {
                column.identity = None;
                table.omissions.push(Omission::vital(format!("the counter of {}", column.name)));
            }
        }
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> =
            table.columns.iter().map(|column| column.declaration(QUOTE)).collect();
        let has_counter =
            table.columns.iter().any(|column| column.identity.is_some_and(|it| it.has_counter));
        let counter = if has_counter { " AUTOINCREMENT" } else { "" };
        lines.extend(
            table
                .primary_key
                .iter()
                .map(|key| format!("PRIMARY KEY ({}{counter})", key.list(QUOTE))),
        );
        lines.extend(table.checks.iter().map(|check| check.declaration(QUOTE)));
        lines.extend(table.foreign_keys.iter().map(|key| foreign_keys::constraint(key, QUOTE)));
        vec![format!("CREATE TABLE {} (\n  {}\n)", name(stage), lines.join(",\n  "))]
    }

    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        index.create_on(&name(stage), QUOTE)
    }

    /// The old way leaves views alone, which may be waiting for the new name.
    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("PRAGMA legacy_alter_table = ON; ALTER TABLE {} RENAME TO {}", name(from), name(to))
    }

    /// A change of name has put quotes into the statement that SQLite keeps.
    fn finish_copy(&self, table: &Table, sql: &str) -> Option<String> {
        Some(format!(
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = {} WHERE type = 'table' AND name = {}; PRAGMA writable_schema = RESET",
            quoted(sql, '\''),
            quoted(&table.name, '\'')
        ))
    }

    fn stamp_trigger(&self, table: &Blueprint) -> Option<String> {
        let (stamped, others) = table.stamped_and_other_columns();
        if stamped.is_empty() || others.is_empty() {
            return None;
        }
        let is_same =
            |column: &NewColumn| format!("NEW.{0} IS OLD.{0}", quoted(&column.name, QUOTE));
        let unchanged: Vec<String> = others.into_iter().map(is_same).collect();
        let stamp = |column: &NewColumn| {
            format!(
                "{0} = iif({1}, CURRENT_TIMESTAMP, {0})",
                quoted(&column.name, QUOTE),
                is_same(column)
            )
        };
        let (own, trigger) =
            (name(&table.name), quoted(&format!("on_update_{}", table.name.name), QUOTE));
        Some(format!(
            "CREATE TRIGGER IF NOT EXISTS {trigger} AFTER UPDATE ON {own} WHEN NOT ({})\nBEGIN UPDATE {own} SET {} WHERE _rowid_ = NEW._rowid_; END",
            unchanged.join(" AND "),
            stamped.into_iter().map(stamp).collect::<Vec<_>>().join(", ")
        ))
    }

    fn add_foreign_key(&self, _: &ForeignKey) -> Option<String> {
        None
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        // Only a constant can be the default of rows that are there.
        let default = column
            .default
            .clone()
            .filter(|sql| !sql.starts_with("CURRENT_") && !sql.starts_with('('));
        let column = NewColumn {
            name: column.name.clone(),
            sql_type: column.sql_type.clone(),
            default,
            ..NewColumn::default()
        };
        vec![format!("ALTER TABLE {table} ADD COLUMN {}", column.declaration(QUOTE))]
    }

    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String> {
        let declarations =
            columns.iter().filter_map(|name| definition.column(name)).map(|column| {
                let is_required = column.is_required && !column.is_identity;
                let sql_type = as_declared(&column.declared);
                NewColumn {
                    name: column.name.clone(),
                    sql_type,
                    is_required,
                    ..NewColumn::default()
                }
                .declaration(QUOTE)
            });
        let keys = definition
            .keys_among(columns)
            .map(|key| format!("UNIQUE ({})", list(key.columns(), QUOTE)));
        vec![format!(
            "CREATE TABLE {} ({})",
            name(stage),
            declarations.chain(keys).collect::<Vec<_>>().join(", ")
        )]
    }

    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        _: &str,
        next: i128,
    ) -> Result<()> {
        let definition = SqliteCatalog.definition(connection, table)?;
        if !definition.columns.iter().any(|column| column.counter.is_some_and(|it| it.next < next))
        {
            return Ok(());
        }
        let own = quoted(&table.name, '\'');
        connection.execute(&format!(
            "BEGIN; DELETE FROM sqlite_sequence WHERE name = {own}; INSERT INTO sqlite_sequence VALUES ({own}, {}); COMMIT",
            next - 1
        ))
    }
}

/// A type can be any text.
fn as_declared(text: &str) -> String {
    // Outside a strict table, that one would turn text into numbers.
    if text.eq_ignore_ascii_case("any") {
        return String::new();
    }
    let (words, size) =
        text.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((text, ""));
    let is_plain = words.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ')
        && size.chars().all(|c| c.is_ascii_digit() || ", ".contains(c));
    if is_plain { text.to_owned() } else { quoted(text, QUOTE) }
}

fn foreign_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match source.field.data_type() {
        _ if matches!(source.column.has, Trait::Peculiar(_)) && !source.is_migrated => return None,
        _ if matches!(source.column.has, Trait::Geometry(_)) => "BLOB",
        _ if source.column.is_identity => "INTEGER",
        Boolean => "BOOLEAN",
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => "INTEGER",
        Float16 | Float32 | Float64 => "REAL",
        // It stores a decimal as a double.
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s)
            if u32::from(*p) <= f64::DIGITS && *s >= 0 =>
        {
            return Some(format!("DECIMAL({p},{s})"));
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 | Date64 => "DATE",
        Timestamp(..) => "DATETIME",
        Time32(_) | Time64(_) | Duration(_) => "TIME",
        Interval(_) | Union(..) => return None,
        _ => "TEXT",
    };
    Some(name.to_owned())
}
