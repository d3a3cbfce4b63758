//! The types of new columns, and what a new table has to give up.

use arrow::datatypes::DataType;
use datax_arrow_sql::schema::translate::Kind;
use datax_arrow_sql::schema::{Blueprint, Column, NewKey, Omission, Source, Trait, quoted};

const LONGEST_NVARCHAR: u32 = 4000;

pub(super) fn column_type(source: &Source<'_>) -> Option<String> {
    if source.is_same_family {
        return Some(own_type(source.column));
    }
    let sql_type = foreign_type(source)?;
    // The database's own collation is likely to take `a` and `A` for one key.
    let collation = match (sql_type.starts_with("nvarchar"), source.column.ignores_case) {
        (false, _) => "",
        (true, false) => " COLLATE Latin1_General_100_BIN2",
        (true, true) => " COLLATE Latin1_General_100_CI_AS",
    };
    Some(sql_type + collation)
}

fn own_type(Column { declared, collation, .. }: &Column) -> String {
    // A collation cannot be quoted.
    let is_word = collation.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match declared.as_str() {
        "rowversion" => "binary(8)".to_owned(),
        _ if !collation.is_empty() && is_word => format!("{declared} COLLATE {collation}"),
        _ => declared.clone(),
    }
}

fn foreign_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match (source.field.data_type(), &source.column.has) {
        (_, Trait::Peculiar(_)) if !source.is_migrated => return None,
        (_, Trait::Geometry(_)) => "varbinary(max)",
        (Utf8, Trait::Length(length @ 1..=LONGEST_NVARCHAR)) => {
            return Some(format!("nvarchar({length})"));
        }
        (Utf8, Trait::Uuid) => "uniqueidentifier",
        (Utf8, Trait::Labels { .. }) => "nvarchar(255)",
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _)
            if *p <= 38 && *s >= 0 =>
        {
            return Some(format!("decimal({p},{s})"));
        }
        // No decimal holds a number of any size.
        (Utf8 | LargeUtf8 | Utf8View | Null, _) => "nvarchar(max)",
        (Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..), _) => "nvarchar(max)",
        (List(_) | LargeList(_) | FixedSizeList(..) | Struct(_) | Map(..), _) => "nvarchar(max)",
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "varbinary(max)",
        (Boolean, _) => "bit",
        (UInt8, _) => "tinyint",
        (Int8 | Int16, _) => "smallint",
        (UInt16 | Int32, _) => "int",
        (UInt32 | Int64, _) => "bigint",
        (UInt64, _) => "decimal(20,0)",
        (Float16 | Float32, _) => "real",
        (Float64, _) => "float",
        (Date32 | Date64, _) => "date",
        (Timestamp(_, None), _) => "datetime2(6)",
        // With fewer digits, these two could not go by bulk insert.
        (Timestamp(..), _) => "datetimeoffset(7)",
        (Time32(_) | Time64(_), _) => "time(7)",
        // A `time` ends at midnight.
        (Duration(_), _) => "nvarchar(40)",
        _ => return None,
    };
    Some(name.to_owned())
}

pub(super) fn fit(table: &mut Blueprint) {
    table.omit_stamps();
    fit_columns(table);
    for mut index in std::mem::take(&mut table.indexes) {
        if !can_build(&index, table) {
            table.omit_index(&index);
            continue;
        }
        if index.is_unique && !index.has_equal_nulls {
            leave_nulls_out(&mut index, table);
        }
        table.indexes.push(index);
    }
    // `RESTRICT` refuses the same changes as no action does.
    for key in &mut table.foreign_keys {
        key.actions =
            key.actions.replace(" ON DELETE RESTRICT", "").replace(" ON UPDATE RESTRICT", "");
    }
}

/// A key holds 900 bytes, so its columns get a limit.
fn fit_columns(table: &mut Blueprint) {
    let (keys, mut has_identity) = (table.key_columns(), false);
    for column in &mut table.columns {
        if keys.contains(&column.name) {
            column.sql_type =
                column.sql_type.replace("nvarchar(max)", "nvarchar(450)").replace("(max)", "(900)");
        }
        let can_count =
            Kind::of_type(&column.sql_type) == Kind::Integer || column.sql_type.ends_with(",0)");
        if column.identity.is_some() && (has_identity || !can_count) {
            column.identity = None;
            table.omissions.push(Omission::vital(format!("the counter of {}", column.name)));
        }
        has_identity |= column.identity.is_some();
    }
}

fn can_build(index: &NewKey, table: &Blueprint) -> bool {
    let has_limit = |name: &&String| {
        table.columns.iter().any(|it| it.name == **name && !it.sql_type.contains("(max)"))
    };
    index.columns().filter(has_limit).count() == index.parts.len()
        && index.filter.as_deref().is_none_or(is_simple)
}

/// A filter can only compare columns with constants, and join such comparisons by `AND`.
fn is_simple(filter: &str) -> bool {
    let outside_strings: String = filter.split('\'').step_by(2).collect();
    let outside_names = outside_strings.split('"').step_by(2).collect::<Vec<_>>().join(" ");
    let mut words =
        outside_names.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let has_arithmetic =
        [" + ", " - ", " * ", " / ", " % "].iter().any(|it| outside_names.contains(it));
    words.all(|word| ["AND", "IN", "IS", "NOT", "NULL", "N"].contains(&word))
        && !outside_names.contains("NOT (")
        && !has_arithmetic
}

/// A unique index takes nulls for equal. No foreign key can refer to one that leaves them out.
fn leave_nulls_out(index: &mut NewKey, table: &mut Blueprint) {
    let mut conditions = Vec::new();
    for column in table.columns.iter().filter(|column| !column.is_required) {
        let condition = format!("{} IS NOT NULL", quoted(&column.name, '"'));
        let has_it = index.filter.as_ref().is_some_and(|filter| filter.contains(&condition));
        if index.columns().any(|name| *name == column.name) && !has_it {
            conditions.push(condition);
        }
    }
    if conditions.is_empty() {
        return;
    }
    if table.referenced.iter().any(|key| key.iter().eq(index.columns())) {
        table.omissions.push(Omission::vital(format!("NULLS DISTINCT of {}", index.name)));
        return;
    }
    conditions.extend(index.filter.take());
    index.filter = Some(conditions.join(" AND "));
}

#[cfg(test)]
mod tests {
    use super::is_simple;

    #[test]
    fn a_filter_only_compares_and_joins() {
        assert!(is_simple(r#"(("a OR b" IS NOT NULL) AND ("c" IN (N'x OR y', -1)))"#));
        for filter in [
            r#"(("a" = 1) OR ("b" = 2))"#,
            r#"(NOT ("a" = 1))"#,
            r#"(LOWER("a") = N'x')"#,
            r#"(("a" + 1) > 2)"#,
        ] {
            assert!(!is_simple(filter), "{filter}");
        }
    }
}
