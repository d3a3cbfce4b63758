//! The types of new columns, and what a new table has to give up.

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_sql::schema::{Blueprint, NewKey, Omission, Source, Trait};

use super::definition::SORTING_KEY;

/// Without `Nullable`. A server that `is_old` has no wide dates and times, and no booleans.
pub(super) fn column_type(source: &Source<'_>, is_old: bool) -> Option<String> {
    use DataType::*;
    let most_digits = if is_old { 38 } else { 76 };
    let name = match (source.field.data_type(), &source.column.has) {
        _ if source.is_same_family => &source.column.declared,
        (_, Trait::Peculiar(_)) if !source.is_migrated => return None,
        (Utf8, Trait::Uuid) => "UUID",
        (Boolean, _) if is_old => "UInt8",
        (Boolean, _) => "Bool",
        (integer, _) if integer.is_integer() => return Some(integer.to_string()),
        (Float16 | Float32, _) => "Float32",
        (Float64, _) => "Float64",
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _)
            if *p <= most_digits && *s >= 0 =>
        {
            return Some(format!("Decimal({p}, {s})"));
        }
        (Date32 | Date64, _) if is_old => "Date",
        (Date32 | Date64, _) => "Date32",
        // The clocks of UTC skip no hour, so they can show any time without a zone.
        (Timestamp(..), _) if is_old => "DateTime('UTC')",
        (Timestamp(TimeUnit::Nanosecond, _), _) => "DateTime64(9, 'UTC')",
        (Timestamp(..), _) => "DateTime64(6, 'UTC')",
        (Interval(_) | Union(..), _) => return None,
        _ => "String",
    };
    Some(name.to_owned())
}

pub(super) fn fit(table: &mut Blueprint, is_old: bool) {
    table.omit_stamps();
    fit_keys(table);
    for column in &mut table.columns {
        if column.identity.take().is_some() {
            table.omissions.push(Omission::vital(format!("the counter of {}", column.name)));
        }
        if let Some(sql) = column.expression.take() {
            table
                .omissions
                .push(Omission::vital(format!("the expression of {}", column.name)).with_sql(sql));
        }
        if is_old && column.default.as_deref() == Some("(now64(6))") {
            column.default = Some("now()".to_owned());
        }
    }
    if is_old {
        for check in std::mem::take(&mut table.checks) {
            table.omissions.push(
                Omission::vital(format!("the check {}", check.name))
                    .with_sql(check.declaration('"')),
            );
        }
        if !std::mem::take(&mut table.comment).is_empty() {
            table.omissions.push(Omission::minor("the comment"));
        }
    }
}

/// One key gives the table its order, and none is enforced.
fn fit_keys(table: &mut Blueprint) {
    let is_required =
        |name: &&String| table.columns.iter().any(|it| it.name == **name && it.is_required);
    let can_sort = |key: &NewKey| {
        key.name.ends_with(SORTING_KEY)
            && key.columns().filter(is_required).count() == key.parts.len()
    };
    if table.primary_key.is_some() {
        table.omissions.push(Omission::vital("the uniqueness of the primary key"));
    } else if let Some(at) = table.indexes.iter().position(can_sort) {
        table.primary_key = Some(table.indexes.remove(at));
    }
    for index in std::mem::take(&mut table.indexes) {
        table.omit_index(&index);
    }
    for key in std::mem::take(&mut table.foreign_keys) {
        table.omissions.push(Omission::vital(format!("the foreign key {}", key.name)));
    }
}
