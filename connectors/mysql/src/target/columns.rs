//! The columns that are written, as the server would describe them in a result.

use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::connection::{TargetSpec, no_such_column};
use datax_arrow_sql::schema::parse_name;
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;

use crate::catalog::ShownColumn;
use crate::error::{COLUMN_DENIED, TABLE_DENIED};
use crate::session::Session;
use crate::types::BINARY_CHARSET;

const UNKNOWN_COLUMN: u16 = 1054;

/// The server resolves the names, so they may be quoted or not, and in any letter case.
pub(super) fn resolve(
    session: &mut Session,
    spec: &TargetSpec<'_>,
    shown: &[ShownColumn],
) -> Result<Vec<Column>> {
    let mut describe = |list: &str| {
        let listing =
            session.client.try_list(&format!("SELECT {list} FROM {} LIMIT 0", spec.table));
        listing.map(|listing| listing.map(|listing| listing.columns))
    };
    let mut columns =
        match describe(&spec.columns.map_or("*".to_owned(), |names| names.join(", ")))? {
            Err(server_error) if server_error.code == UNKNOWN_COLUMN => {
                let all: Vec<String> =
                    describe("*")??.iter().map(|column| column.name_str().into()).collect();
                let is_named = |name: &&String| {
                    server_error.message.contains(&format!("'{}'", name.trim().trim_matches('`')))
                };
                return Err(match spec.columns.unwrap_or_default().iter().find(is_named) {
                    Some(name) => no_such_column(spec.table, name, all.iter().map(String::as_str)),
                    None => server_error.into(),
                });
            }
            Err(server_error)
                if [TABLE_DENIED, COLUMN_DENIED].contains(&server_error.code)
                    && !shown.is_empty() =>
            {
                unreadable(spec, shown)?
            }
            columns => columns?,
        };
    let is_generated = |column: &Column| {
        shown.iter().any(|it| {
            it.column.is_generated && it.column.name.eq_ignore_ascii_case(&column.name_str())
        })
    };
    if let Some(column) = spec.columns.and(columns.iter().find(|column| is_generated(column))) {
        let cause = format!("the column {} is generated, and cannot be written", column.name_str());
        return Err(Error::new(cause).help("leave it out of `column` on both sides"));
    }
    columns.retain(|column| !is_generated(column));
    Ok(columns)
}

/// For a user who may insert, and not select.
fn unreadable(spec: &TargetSpec<'_>, shown: &[ShownColumn]) -> Result<Vec<Column>> {
    let Some(listed) = spec.columns else {
        return Ok(shown.iter().filter(|it| !it.column.is_hidden).map(described).collect());
    };
    let find = |written: &String| {
        let name = parse_name(written.trim(), false).map(|it| it.name.to_lowercase());
        let found = shown.iter().find(|it| Some(it.column.name.to_lowercase()) == name);
        let names = shown.iter().map(|it| it.column.name.as_str());
        found.map(described).ok_or_else(|| no_such_column(spec.table, written, names))
    };
    listed.iter().map(find).collect()
}

/// From a type such as `decimal(8,2) unsigned`.
fn described(shown: &ShownColumn) -> Column {
    use ColumnType::*;
    let name = shown.sql_type.split(['(', ' ']).next().unwrap_or_default();
    let arguments = shown.sql_type[name.len()..].strip_prefix('(').unwrap_or_default();
    let mut sizes = arguments.split([',', ')']).map(|size| size.parse::<u32>().unwrap_or(0));
    let (size, scale) = (sizes.next().unwrap_or(0), sizes.next().unwrap_or(0));
    let is_unsigned = shown.sql_type.contains(" unsigned");
    let is_bytes = name.ends_with("binary") || name.ends_with("blob");
    let (column_type, length, decimals) = match name {
        "tinyint" => (MYSQL_TYPE_TINY, size, 0),
        "smallint" => (MYSQL_TYPE_SHORT, size, 0),
        "mediumint" | "int" => (MYSQL_TYPE_LONG, size, 0),
        "bigint" => (MYSQL_TYPE_LONGLONG, size, 0),
        "float" => (MYSQL_TYPE_FLOAT, size, scale),
        "double" => (MYSQL_TYPE_DOUBLE, size, scale),
        "decimal" => {
            (MYSQL_TYPE_NEWDECIMAL, size + u32::from(scale > 0) + u32::from(!is_unsigned), scale)
        }
        "bit" => (MYSQL_TYPE_BIT, size, 0),
        "year" => (MYSQL_TYPE_YEAR, 4, 0),
        "date" => (MYSQL_TYPE_DATE, 0, 0),
        "datetime" => (MYSQL_TYPE_DATETIME, 0, size),
        "timestamp" => (MYSQL_TYPE_TIMESTAMP, 0, size),
        "time" => (MYSQL_TYPE_TIME, 0, size),
        "json" => (MYSQL_TYPE_JSON, 0, 0),
        "enum" | "set" => (MYSQL_TYPE_ENUM, 0, 0),
        "char" | "binary" => (MYSQL_TYPE_STRING, 4 * size, 0),
        "varchar" | "varbinary" => (MYSQL_TYPE_VAR_STRING, 4 * size, 0),
        "vector" => (MYSQL_TYPE_VECTOR, 0, 0),
        _ if ["geom", "point", "linestring", "polygon"].iter().any(|it| name.contains(it)) => {
            (MYSQL_TYPE_GEOMETRY, 0, 0)
        }
        _ => (MYSQL_TYPE_BLOB, 0, 0),
    };
    let mut flags = ColumnFlags::empty();
    flags.set(ColumnFlags::UNSIGNED_FLAG, is_unsigned);
    flags.set(ColumnFlags::NOT_NULL_FLAG, !shown.is_nullable);
    flags.set(ColumnFlags::AUTO_INCREMENT_FLAG, shown.is_auto_increment);
    Column::new(column_type)
        .with_name(shown.column.name.as_bytes())
        .with_column_length(length)
        .with_decimals(decimals as u8)
        .with_flags(flags)
        .with_character_set(if is_bytes { BINARY_CHARSET } else { 0 })
}
