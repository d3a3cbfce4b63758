//! One table, as the data dictionary describes it.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Check, Column, Counter, Definition, Index, KeyPart, Omission, Trait, group, parse_default,
    quoted, rows,
};

use super::catalog::{enabled_keys, enabled_triggers, naming};

pub(super) fn read(connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
    let mut definition = Definition::new("oracle", table);
    add_properties(connection, &mut definition)?;
    add_columns(connection, &mut definition)?;
    add_collations(connection, &mut definition)?;
    add_constraints(connection, &mut definition)?;
    add_indexes(connection, &mut definition)?;
    definition.foreign_keys = enabled_keys(connection, &naming("k.owner", "k.table_name", table))?;
    for [_, name] in enabled_triggers(connection, table)? {
        definition.attachments.push(format!("the trigger {name}"));
    }
    Ok(definition)
}

fn add_properties(connection: &mut dyn Connection, definition: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT m.comments, t.partitioned, t.read_only FROM all_tables t
         LEFT JOIN all_tab_comments m ON m.owner = t.owner AND m.table_name = t.table_name
         WHERE {}",
        naming("t.owner", "t.table_name", &definition.table)
    );
    let [comment, partitioned, read_only] = rows(connection, &sql)?.pop().unwrap_or_default();
    definition.comment = comment;
    if partitioned == "YES" {
        definition.extras.push(Omission::minor("the partitioning"));
    }
    if read_only == "YES" {
        definition.extras.push(Omission::vital("READ ONLY"));
    }
    Ok(())
}

fn add_columns(connection: &mut dyn Connection, definition: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT c.column_name, c.nullable, c.virtual_column, c.hidden_column, c.default_on_null,
             c.data_default, m.comments, i.generation_type, s.last_number, s.increment_by,
             c.data_type, c.data_length, c.data_precision, c.data_scale, c.char_length, c.char_used
         FROM all_tab_cols c
         LEFT JOIN all_col_comments m
             ON m.owner = c.owner AND m.table_name = c.table_name AND m.column_name = c.column_name
         LEFT JOIN all_tab_identity_cols i
             ON i.owner = c.owner AND i.table_name = c.table_name AND i.column_name = c.column_name
         LEFT JOIN all_sequences s ON s.sequence_owner = i.owner AND s.sequence_name = i.sequence_name
         WHERE {} AND c.user_generated = 'YES' ORDER BY c.column_id, c.internal_column_id",
        naming("c.owner", "c.table_name", &definition.table)
    );
    for row in rows::<16>(connection, &sql)? {
        let [
            name,
            nullable,
            is_virtual,
            hidden,
            on_null,
            default,
            comment,
            identity,
            next,
            step,
            of_type @ ..,
        ] = row;
        let (declared, has) = declared_type(of_type);
        let mut column = Column {
            declared,
            has,
            is_required: nullable == "N",
            is_identity: !identity.is_empty(),
            is_always_identity: identity == "ALWAYS",
            is_generated: is_virtual == "YES",
            comment,
            ..Column::default()
        };
        // The ids before `last_number` may be in the server's cache, and so count as used.
        if let (Ok(next), Ok(step)) = (next.parse(), step.parse()) {
            column.counter = Some(Counter { next, step });
        } else if column.is_identity {
            let what = format!("the next id of {name}, which this user may not see");
            definition.extras.push(Omission::vital(what));
        }
        if column.is_generated {
            column.expression = default.trim().to_owned();
        } else if !column.is_identity {
            column.default = parse_default(default.trim());
        }
        if on_null == "YES" {
            definition.extras.push(Omission::vital(format!("DEFAULT ON NULL of {name}")));
        }
        if hidden == "YES" {
            definition.extras.push(Omission::minor(format!("INVISIBLE of {name}")));
        }
        definition.columns.push(Column { name, ..column });
    }
    Ok(())
}

fn declared_type(row: [String; 6]) -> (String, Trait) {
    let [name, bytes, precision, scale, characters, unit] = row;
    let declared = match (name.as_str(), precision.as_str(), scale.as_str()) {
        ("CHAR" | "VARCHAR2", ..) if unit == "C" => format!("{name}({characters} CHAR)"),
        ("CHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR2", ..) => format!("{name}({characters})"),
        ("RAW" | "UROWID", ..) => format!("{name}({bytes})"),
        ("NUMBER" | "FLOAT", "", "") => name.clone(),
        ("NUMBER", "", _) => format!("NUMBER(38,{scale})"),
        ("NUMBER" | "FLOAT", _, "" | "0") => format!("{name}({precision})"),
        ("NUMBER", ..) => format!("NUMBER({precision},{scale})"),
        _ => name.clone(),
    };
    let length = characters.parse().ok().filter(|_| name.contains("CHAR"));
    (declared, length.map_or(Trait::Nothing, Trait::Length))
}

fn add_collations(connection: &mut dyn Connection, definition: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT column_name, collation FROM all_tab_cols
         WHERE {} AND user_generated = 'YES' AND collation NOT IN ('USING_NLS_COMP', 'BINARY')",
        naming("owner", "table_name", &definition.table)
    );
    let collations = match rows(connection, &sql) {
        // Columns have them from 12.2 on.
        Err(error) if error.message().contains("ORA-00904") => Vec::new(),
        collations => collations?,
    };
    for [column, collation] in collations {
        definition.extras.push(Omission::vital(format!("the collation {collation} of {column}")));
    }
    Ok(())
}

/// All but the foreign keys that are enabled.
fn add_constraints(connection: &mut dyn Connection, definition: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT k.constraint_name, k.constraint_type, k.status, k.validated, k.deferrable,
             k.search_condition, c.column_name
         FROM all_constraints k
         LEFT JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
         WHERE {} ORDER BY k.constraint_type, k.constraint_name, c.position",
        naming("k.owner", "k.table_name", &definition.table)
    );
    for parts in group(&rows::<7>(connection, &sql)?) {
        let [name, kind, status, validated, deferrable, condition, column] = parts[0].clone();
        let omitted = |what: String| match condition.is_empty() {
            true => Omission::vital(what),
            false => Omission::vital(what).with_sql(format!("CHECK ({condition})")),
        };
        let is_required = definition.column(&column).is_some_and(|it| it.is_required);
        match kind.as_str() {
            // Supplemental logging constrains nothing.
            "S" => continue,
            _ if status != "ENABLED" => {
                let what = format!("the disabled constraint {name}");
                definition.extras.push(Omission { is_vital: false, ..omitted(what) });
                continue;
            }
            "R" => continue,
            "C" if is_required && condition == format!("{} IS NOT NULL", quoted(&column, '"')) => {}
            "C" | "P" | "U" if validated != "VALIDATED" => {
                definition
                    .extras
                    .push(omitted(format!("the constraint {name}, which old rows may break")));
            }
            "C" => definition.checks.push(Check { name: name.clone(), condition }),
            "P" | "U" => {
                let part =
                    |row: &[String; 7]| KeyPart { column: row[6].clone(), ..KeyPart::default() };
                let index = Index {
                    name: name.clone(),
                    parts: parts.iter().map(part).collect(),
                    is_unique: true,
                    is_primary: kind == "P",
                    ..Index::default()
                };
                add_index(index, definition);
            }
            _ => definition.extras.push(omitted(format!("the constraint {name}"))),
        }
        if deferrable == "DEFERRABLE" {
            definition.extras.push(Omission::vital(format!("DEFERRABLE of {name}")));
        }
    }
    Ok(())
}

/// Those that do not just serve a constraint.
fn add_indexes(connection: &mut dyn Connection, definition: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT i.index_name, i.index_type, i.join_index, i.uniqueness, c.column_name, c.descend,
             e.column_expression
         FROM all_indexes i
         JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
         LEFT JOIN all_ind_expressions e ON e.index_owner = i.owner AND e.index_name = i.index_name
             AND e.column_position = c.column_position
         WHERE {} AND i.index_type <> 'LOB' ORDER BY i.owner, i.index_name, c.column_position",
        naming("i.table_owner", "i.table_name", &definition.table)
    );
    for parts in group(&rows::<7>(connection, &sql)?) {
        let [name, kind, is_join, uniqueness, ..] = parts[0].clone();
        if kind.contains("DOMAIN") || kind == "VECTOR" || is_join == "YES" {
            definition.extras.push(Omission::minor(format!("the index {name}")));
            continue;
        }
        let index = Index {
            name,
            parts: parts.iter().map(|row| key_part(row, definition)).collect(),
            is_unique: uniqueness == "UNIQUE",
            ..Index::default()
        };
        let is_served =
            |key: &Index| key.is_unique && key.is_plain() && key.columns().eq(index.columns());
        if !definition.indexes.iter().any(is_served) {
            add_index(index, definition);
        }
    }
    Ok(())
}

/// A column in descending order is listed as an expression that only names it.
fn key_part([.., column, order, expression]: &[String; 7], definition: &Definition) -> KeyPart {
    let part = KeyPart { is_descending: order == "DESC", ..KeyPart::default() };
    let named = definition
        .columns
        .iter()
        .find(|it| it.name == *column || quoted(&it.name, '"') == *expression);
    match named {
        Some(named) => KeyPart { column: named.name.clone(), ..part },
        None if expression.is_empty() => KeyPart { column: column.clone(), ..part },
        None => KeyPart { expression: Some(expression.clone()), ..part },
    }
}

/// In a unique key nulls are equal, unless all its parts are null.
fn add_index(mut index: Index, definition: &mut Definition) {
    let is_required = |name: &&String| definition.column(name).is_some_and(|it| it.is_required);
    let required = index.columns().filter(is_required).count();
    if index.is_unique && !index.is_primary && index.parts.len() > required.max(1) {
        index.has_equal_nulls = required > 0;
        if required == 0 {
            let what = format!("the uniqueness of partly null keys of {}", index.name);
            definition.extras.push(Omission::vital(what));
        }
    }
    definition.indexes.push(index);
}
