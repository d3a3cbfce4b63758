//! One table, as the catalogue views describe it.
//!
//! An expression is empty for a user without `VIEW DEFINITION`, and so is listed as not carried.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Check, Column, ColumnDefault, Counter, Definition, Index, KeyPart, Omission, Trait, group, rows,
};

use super::catalog::{enabled_keys, enabled_triggers, object_id};
use super::identifier;

pub(super) fn read(connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
    let (mut definition, id) = (Definition::new("sqlserver", table), object_id(table));
    add_properties(connection, &id, &mut definition)?;
    add_columns(connection, &id, &mut definition)?;
    add_special_columns(connection, &id, &mut definition)?;
    add_checks(connection, &id, &mut definition)?;
    add_indexes(connection, &id, &mut definition)?;
    definition.foreign_keys = enabled_keys(connection, Some(table))?;
    for name in enabled_triggers(connection, table)? {
        definition.attachments.push(format!("the trigger {name}"));
    }
    Ok(definition)
}

/// An expression for the comment on a column, or with the number 0 on its table.
fn comment(object_id: &str, column_id: &str) -> String {
    format!(
        "(SELECT CAST(p.value AS nvarchar(4000)) FROM sys.extended_properties p
          WHERE p.class = 1 AND p.major_id = {object_id} AND p.minor_id = {column_id} AND p.name = 'MS_Description')"
    )
}

fn add_properties(
    connection: &mut dyn Connection,
    id: &str,
    definition: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT {}, (SELECT MAX(partition_number) FROM sys.partitions WHERE object_id = {id})",
        comment(id, "0")
    );
    let [comment, partitions] = rows(connection, &sql)?.pop().unwrap_or_default();
    definition.comment = comment;
    if partitions.parse().is_ok_and(|count: u32| count > 1) {
        definition.extras.push(Omission::minor("the partitioning"));
    }
    let sql = format!(
        "SELECT name FROM sys.foreign_keys WHERE parent_object_id = {id} AND is_disabled = 1"
    );
    for [name] in rows(connection, &sql)? {
        definition.extras.push(Omission::minor(format!("the disabled foreign key {name}")));
    }
    Ok(())
}

fn add_columns(
    connection: &mut dyn Connection,
    id: &str,
    definition: &mut Definition,
) -> Result<()> {
    // An alias type counts as the one that it stands for.
    let sql = format!(
        "SELECT c.name, c.collation_name, c.is_nullable, c.is_computed, e.definition,
             c.default_object_id, d.definition, c.rule_object_id, {}, c.is_identity,
             CAST(i.seed_value AS nvarchar(40)), CAST(i.increment_value AS nvarchar(40)),
             CAST(i.last_value AS nvarchar(40)),
             COALESCE(base.name, own.name), c.max_length, c.precision, c.scale
         FROM sys.columns c
         LEFT JOIN sys.types base ON base.user_type_id = c.system_type_id
         LEFT JOIN sys.types own ON own.user_type_id = c.user_type_id
         LEFT JOIN sys.computed_columns e ON e.object_id = c.object_id AND e.column_id = c.column_id
         LEFT JOIN sys.identity_columns i ON i.object_id = c.object_id AND i.column_id = c.column_id
         LEFT JOIN sys.default_constraints d ON d.object_id = c.default_object_id
         WHERE c.object_id = {id} ORDER BY c.column_id",
        comment("c.object_id", "c.column_id")
    );
    for row in rows::<17>(connection, &sql)? {
        let [name, collation, nullable, computed, expression, rest @ ..] = row;
        let [default_id, default, rule_id, comment, identity, seed, step, last, of_type @ ..] =
            rest;
        let (declared, has) = declared_type(of_type);
        if rule_id != "0" {
            definition.extras.push(Omission::vital(format!("the rule that is bound to {name}")));
        }
        if declared == "rowversion" {
            definition.extras.push(Omission::vital(format!("the counter of {name}")));
        }
        definition.columns.push(Column {
            name,
            declared,
            has,
            ignores_case: collation.contains("_CI_"),
            collation,
            is_required: nullable == "0",
            default: (default_id != "0").then_some(ColumnDefault::Expression(default)),
            is_identity: identity == "1",
            is_always_identity: identity == "1",
            counter: counter(&seed, &step, &last),
            is_generated: computed == "1",
            expression,
            comment,
            ..Column::default()
        });
    }
    Ok(())
}

/// There is no `last` id until the table has had a row.
fn counter(seed: &str, step: &str, last: &str) -> Option<Counter> {
    let step: i64 = step.parse().ok()?;
    let next = match last.parse::<i128>() {
        Ok(last) => last.checked_add(step.into())?,
        Err(_) => seed.parse().ok()?,
    };
    Some(Counter { next, step })
}

fn declared_type([name, bytes, precision, scale]: [String; 4]) -> (String, Trait) {
    let length = bytes
        .parse::<u32>()
        .ok()
        .map(|bytes| if name.starts_with('n') { bytes / 2 } else { bytes });
    match (name.as_str(), length) {
        ("char" | "varchar" | "nchar" | "nvarchar", Some(length)) => {
            (format!("{name}({length})"), Trait::Length(length))
        }
        ("binary" | "varbinary", Some(length)) => (format!("{name}({length})"), Trait::Nothing),
        ("varchar" | "nvarchar" | "varbinary", None) => (format!("{name}(max)"), Trait::Nothing),
        ("decimal" | "numeric", _) => (format!("{name}({precision},{scale})"), Trait::Nothing),
        ("time" | "datetime2" | "datetimeoffset", _) => {
            (format!("{name}({scale})"), Trait::Nothing)
        }
        ("timestamp", _) => ("rowversion".to_owned(), Trait::Nothing),
        ("uniqueidentifier", _) => (name, Trait::Uuid),
        _ => (name, Trait::Nothing),
    }
}

fn add_special_columns(
    connection: &mut dyn Connection,
    id: &str,
    definition: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT name, CASE WHEN is_masked = 1 THEN 'mask' WHEN encryption_type > 0 THEN 'encryption'
             ELSE 'system versioning' END
         FROM sys.columns WHERE object_id = {id}
             AND (is_masked = 1 OR encryption_type > 0 OR generated_always_type > 0) ORDER BY column_id"
    );
    let columns = match rows(connection, &sql) {
        // A server before 2016 has none of these.
        Err(error) if error.message().contains("(error 207)") => Vec::new(),
        columns => columns?,
    };
    for [name, what] in columns {
        definition.extras.push(Omission::vital(format!("the {what} of {name}")));
    }
    Ok(())
}

fn add_checks(
    connection: &mut dyn Connection,
    id: &str,
    definition: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT name, definition, is_disabled, is_not_trusted FROM sys.check_constraints
         WHERE parent_object_id = {id} ORDER BY name"
    );
    for [name, condition, disabled, not_trusted] in rows(connection, &sql)? {
        let omission = match (disabled == "1", not_trusted == "1") {
            (true, _) => Omission::minor(format!("the disabled check {name}")),
            (_, true) => Omission::vital(format!("the check {name}, which old rows may break")),
            _ => {
                definition.checks.push(Check { name, condition });
                continue;
            }
        };
        definition.extras.push(omission.with_sql(format!("CHECK {condition}")));
    }
    Ok(())
}

fn add_indexes(
    connection: &mut dyn Connection,
    id: &str,
    definition: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT i.name, i.type_desc, i.is_disabled, i.is_unique, i.is_primary_key, i.ignore_dup_key,
             i.has_filter, i.filter_definition, k.is_included_column, k.key_ordinal, k.is_descending_key, c.name
         FROM sys.indexes i
         LEFT JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
         LEFT JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
         WHERE i.object_id = {id} AND i.index_id > 0 AND i.is_hypothetical = 0
         ORDER BY i.index_id, k.key_ordinal"
    );
    for parts in group(&rows::<12>(connection, &sql)?) {
        let [name, kind, disabled, unique, primary, ignores_duplicates, has_filter, filter, ..] =
            parts[0].clone();
        if disabled == "1"
            || !["CLUSTERED", "NONCLUSTERED", "NONCLUSTERED HASH"].contains(&kind.as_str())
        {
            definition.extras.push(Omission::minor(format!("the index {name}")));
            continue;
        }
        if ignores_duplicates == "1" {
            definition.extras.push(Omission::vital(format!("IGNORE_DUP_KEY of {name}")));
        }
        if parts.iter().any(|[.., included, _, _, _]| included == "1") {
            definition.extras.push(Omission::minor(format!("the included columns of {name}")));
        }
        let mut index = Index {
            name,
            is_unique: unique == "1",
            is_primary: primary == "1",
            ..Index::default()
        };
        for [.., _, descending, name] in parts.iter().filter(|[.., ordinal, _, _]| ordinal != "0") {
            let column = definition.column(name);
            let has_nulls = column.is_some_and(|it| !it.is_required)
                && !filter.contains(&format!("{} IS NOT NULL", identifier(name)));
            index.has_equal_nulls |= index.is_unique && has_nulls;
            index.parts.push(KeyPart {
                column: name.clone(),
                is_descending: descending == "1",
                ignores_case: column.is_some_and(|it| it.ignores_case),
                ..KeyPart::default()
            });
        }
        index.filter = (has_filter == "1").then_some(filter);
        definition.indexes.push(index);
    }
    Ok(())
}
