//! The statements that make and fill tables in SQLite.

use arrow::datatypes::DataType;
use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Blueprint, Ddl, DdlRules, Definition, ForeignKey, NewColumn, NewKey, Scope, Source, Survey,
    Trait, foreign_keys, list, quoted, rows,
};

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
            foreign_key_names: Scope::Table,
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
            Some(as_declared(&source.column.declared))
        } else {
            foreign_type(source)
        };
        chosen.map(|sql_type| column.sql_type = sql_type).is_some()
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> =
            table.columns.iter().map(|column| column.declaration(QUOTE)).collect();
        lines.extend(
            table.primary_key.iter().map(|key| format!("PRIMARY KEY ({})", key.list(QUOTE))),
        );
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

    fn add_foreign_key(&self, _: &ForeignKey) -> Option<String> {
        None
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        // Only a constant can be the default of rows that are there.
        let default = column.default.clone().filter(|sql| !sql.starts_with("CURRENT_"));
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
}

/// A type can be any text.
fn as_declared(text: &str) -> String {
    let (words, size) =
        text.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((text, ""));
    let is_plain = words.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ')
        && size.chars().all(|c| c.is_ascii_digit() || ", ".contains(c));
    if is_plain { text.to_owned() } else { quoted(text, QUOTE) }
}

fn foreign_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match source.field.data_type() {
        _ if matches!(source.column.has, Trait::Peculiar(_)) => return None,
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
