//! The types of new columns, and what a new table has to give up.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datax_arrow_engine::Tag;
use datax_arrow_sql::schema::{Blueprint, KeyPart, NewKey, Omission, Source, Trait, quoted};

/// A `VARCHAR2` holds 4,000 bytes, and a character takes up to four.
const LONGEST_VARCHAR: u32 = 1000;

pub(super) fn column_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match (source.field.data_type(), &source.column.has) {
        _ if source.is_same_family => match source.column.declared.as_str() {
            "LONG" => "CLOB",
            "LONG RAW" => "BLOB",
            declared => declared,
        },
        (_, Trait::Peculiar(_)) if !source.is_migrated => return None,
        (_, Trait::Geometry(_)) => "BLOB",
        (Utf8, _) if Tag::of(source.field).is_some() => "NUMBER",
        (Utf8, Trait::Length(length @ 1..=LONGEST_VARCHAR)) => {
            return Some(format!("VARCHAR2({length} CHAR)"));
        }
        (Utf8, Trait::Uuid) => "VARCHAR2(36 CHAR)",
        (Utf8, Trait::Labels { .. }) => "VARCHAR2(255 CHAR)",
        (Utf8 | LargeUtf8 | Utf8View | Null, _) => "CLOB",
        (List(_) | LargeList(_) | FixedSizeList(..) | Struct(_) | Map(..), _) => "CLOB",
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "BLOB",
        (Boolean, _) => "NUMBER(1)",
        (Int8 | UInt8, _) => "NUMBER(3)",
        (Int16 | UInt16, _) => "NUMBER(5)",
        (Int32 | UInt32, _) => "NUMBER(10)",
        (Int64, _) => "NUMBER(19)",
        (UInt64, _) => "NUMBER(20)",
        (Float16 | Float32, _) => "BINARY_FLOAT",
        (Float64, _) => "BINARY_DOUBLE",
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _) => {
            return Some(if *p <= 38 { format!("NUMBER({p},{s})") } else { "NUMBER".to_owned() });
        }
        (Date32 | Date64, _) => "DATE",
        (Timestamp(_, None), _) => "TIMESTAMP(6)",
        (Timestamp(..), _) => "TIMESTAMP(6) WITH TIME ZONE",
        (Time32(_) | Time64(_), _) => "VARCHAR2(18 CHAR)",
        (Duration(_), _) => "INTERVAL DAY(9) TO SECOND(6)",
        _ => return None,
    };
    Some(name.to_owned())
}

pub(super) fn fit(table: &mut Blueprint) {
    table.omit_stamps();
    fit_columns(table);
    fit_indexes(table);
    for key in &mut table.foreign_keys {
        // `RESTRICT` refuses the same changes as no action does.
        let wished =
            key.actions.replace(" ON DELETE RESTRICT", "").replace(" ON UPDATE RESTRICT", "");
        let kept = [" ON DELETE CASCADE", " ON DELETE SET NULL"]
            .into_iter()
            .find(|it| wished.starts_with(it));
        key.actions = kept.unwrap_or_default().to_owned();
        let lost = wished[key.actions.len()..].trim();
        if !lost.is_empty() {
            table.omissions.push(Omission::vital(format!("{lost} of {}", key.name)));
        }
    }
}

fn is_large_object(sql_type: &str) -> bool {
    sql_type.ends_with("LOB")
}

/// A large object can be neither a key nor compared, so such a column gets a limit.
fn fit_columns(table: &mut Blueprint) {
    let keys = table.key_columns();
    let checked: HashSet<&String> = table.checks.iter().flat_map(|check| &check.columns).collect();
    let large: Vec<String> = table
        .columns
        .iter()
        .filter(|it| is_large_object(&it.sql_type))
        .map(|it| quoted(&it.name, '"'))
        .collect();
    let mut has_identity = false;
    for column in &mut table.columns {
        let (is_key, is_checked) = (keys.contains(&column.name), checked.contains(&column.name));
        match column.sql_type.as_str() {
            "CLOB" if is_key => column.sql_type = "VARCHAR2(500 CHAR)".to_owned(),
            "CLOB" if is_checked => column.sql_type = "VARCHAR2(4000 CHAR)".to_owned(),
            "BLOB" if is_key || is_checked => column.sql_type = "RAW(2000)".to_owned(),
            _ => {}
        }
        let is_large = is_large_object(&column.sql_type);
        let cannot_be_virtual =
            |sql: &mut String| is_large || large.iter().any(|name| sql.contains(name));
        if let Some(sql) = column.expression.take_if(cannot_be_virtual) {
            table
                .omissions
                .push(Omission::vital(format!("the expression of {}", column.name)).with_sql(sql));
        }
        if column.identity.is_some() && (has_identity || !column.sql_type.starts_with("NUMBER")) {
            column.identity = None;
            table.omissions.push(Omission::vital(format!("the counter of {}", column.name)));
        }
        has_identity |= column.identity.is_some();
    }
}

fn fit_indexes(table: &mut Blueprint) {
    let mut indexes = std::mem::take(&mut table.indexes);
    indexes.sort_by_key(|index| !index.is_unique);
    for mut index in indexes {
        let parts = index.list('"');
        let mut large = table.columns.iter().filter(|column| is_large_object(&column.sql_type));
        if large.any(|column| parts.contains(&quoted(&column.name, '"'))) {
            table.omit_index(&index);
            continue;
        }
        if index.is_unique {
            fit_nulls(&mut index, table);
        }
        // There are no partial indexes, but a row whose parts are all null is in none.
        if let Some(filter) = index.filter.take() {
            for part in &mut index.parts {
                let value = part.expression.take().unwrap_or_else(|| quoted(&part.column, '"'));
                let expression = Some(format!("CASE WHEN {filter} THEN {value} END"));
                *part = KeyPart { expression, ..KeyPart::default() };
            }
        }
        // The server refuses a second index on the same parts.
        let mut earlier = table.primary_key.iter().chain(&table.indexes);
        if !earlier.any(|other| other.list('"') == index.list('"')) {
            table.indexes.push(index);
        }
    }
}

/// In a unique key nulls are equal, unless all its parts are null.
fn fit_nulls(index: &mut NewKey, table: &mut Blueprint) {
    let mut conditions = Vec::new();
    for part in &index.parts {
        if !table.columns.iter().any(|column| column.name == part.column && column.is_required) {
            let value = part.expression.clone().unwrap_or_else(|| quoted(&part.column, '"'));
            conditions.push(format!("{value} IS NOT NULL"));
        }
    }
    if index.has_equal_nulls && conditions.len() == index.parts.len() {
        table.omissions.push(Omission::vital(format!("NULLS NOT DISTINCT of {}", index.name)));
    } else if !index.has_equal_nulls && !conditions.is_empty() && index.parts.len() > 1 {
        // A foreign key can refer only to plain columns.
        if table.referenced.iter().any(|key| key.iter().eq(index.columns())) {
            table.omissions.push(Omission::vital(format!("NULLS DISTINCT of {}", index.name)));
            return;
        }
        conditions.extend(index.filter.take());
        index.filter = Some(conditions.join(" AND "));
    }
}
