//! One table, from its columns and from the statement that the server keeps for it.

use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{Backslash, inside, items, words};
use datax_arrow_sql::schema::{
    Check, Column, ColumnDefault, Definition, Index, KeyPart, Omission, Trait, rows,
};

use super::catalog::naming;
use super::types::{Shape, Type, arguments};
use super::{table_name, unescaped};

/// What the name ends with of the index that stands for a table's `ORDER BY`.
pub(super) const SORTING_KEY: &str = "_sorting_key";

pub(super) fn read(connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
    let mut definition = Definition::new("clickhouse", table);
    for row in rows(connection, &format!("DESCRIBE TABLE {}", table_name(table)))? {
        add_column(row, &mut definition)?;
    }
    let sql = format!(
        "SELECT engine, sorting_key, partition_key, create_table_query FROM system.tables WHERE {}",
        naming(table)
    );
    let [engine, sorting_key, partition_key, statement] =
        rows(connection, &sql)?.pop().unwrap_or_default();
    add_engine(&engine, &mut definition);
    add_sorting_key(&sorting_key, &mut definition);
    if !partition_key.is_empty() {
        definition.extras.push(
            Omission::minor("the partitioning").with_sql(format!("PARTITION BY {partition_key}")),
        );
    }
    add_clauses(&statement, &mut definition);
    Ok(definition)
}

fn add_column(row: [String; 5], definition: &mut Definition) -> Result<()> {
    let [name, declared, default_kind, expression, comment] = row;
    if ["ALIAS", "EPHEMERAL"].contains(&default_kind.as_str()) {
        let what = format!("the {} column {name}", default_kind.to_lowercase());
        definition.extras.push(Omission::minor(what).with_sql(expression));
        return Ok(());
    }
    let kind = Type::parse(&declared, &Zone::default()).map_err(|error| error.at(&name))?;
    let has = match &kind.shape {
        Shape::Uuid => Trait::Uuid,
        Shape::Enum(_, members) => {
            let labels = members.iter().map(|(label, _)| label.clone()).collect();
            Trait::Labels { type_name: String::new(), labels }
        }
        _ => Trait::Nothing,
    };
    let mut column = Column {
        name,
        declared,
        has,
        is_required: !kind.is_read_with_nulls(),
        comment,
        ..Column::default()
    };
    match default_kind.as_str() {
        "MATERIALIZED" => (column.is_generated, column.expression) = (true, expression),
        "DEFAULT" => column.default = Some(ColumnDefault::Expression(expression)),
        _ => {}
    }
    definition.columns.push(column);
    Ok(())
}

/// Most engines only store rows. The others replace them, add them up or cancel them out.
fn add_engine(engine: &str, definition: &mut Definition) {
    let what = format!("the engine {engine}");
    match engine.trim_start_matches("Replicated").trim_start_matches("Shared") {
        _ if engine == "MergeTree" => {}
        "MergeTree" | "Log" | "TinyLog" | "StripeLog" | "Memory" => {
            definition.extras.push(Omission::minor(what))
        }
        _ => definition.extras.push(Omission::vital(what)),
    }
}

/// Even a primary key is not unique here, so it is a plain index.
fn add_sorting_key(key: &str, definition: &mut Definition) {
    let key = match words(key, Backslash::Escapes)[..] {
        [(_, only)] => inside(only).unwrap_or(key),
        _ => key,
    };
    let mut parts = Vec::new();
    for part in arguments(key).filter(|part| *part != "tuple()") {
        parts.push(match definition.column(&unescaped(part)) {
            Some(column) => KeyPart { column: column.name.clone(), ..KeyPart::default() },
            None => KeyPart { expression: Some(part.to_owned()), ..KeyPart::default() },
        });
    }
    if !parts.is_empty() {
        let name = format!("{}{SORTING_KEY}", definition.table.name);
        definition.indexes.push(Index { name, parts, ..Index::default() });
    }
}

/// The server prints keywords in capitals, and quotes a column whose name is one.
fn add_clauses(statement: &str, definition: &mut Definition) {
    let outer = words(statement, Backslash::Escapes);
    let list = outer.iter().find_map(|(_, word)| inside(word)).unwrap_or_default();
    for item in items(list, Backslash::Escapes) {
        let words = words(item, Backslash::Escapes);
        let omission = match words[..] {
            [(_, "CONSTRAINT"), (_, name), (_, "CHECK"), (start, _), ..] => {
                definition
                    .checks
                    .push(Check { name: unescaped(name), condition: item[start..].to_owned() });
                continue;
            }
            [(_, kind @ ("CONSTRAINT" | "INDEX" | "PROJECTION")), (_, name), ..] => {
                Omission::minor(format!("the {} {}", kind.to_lowercase(), unescaped(name)))
            }
            [(_, name), ..] if words.iter().any(|(_, word)| *word == "TTL") => {
                Omission::vital(format!("the TTL of {}", unescaped(name)))
            }
            _ => continue,
        };
        definition.extras.push(omission.with_sql(item.trim()));
    }
    for pair in outer.windows(2) {
        match (pair[0].1, pair[1].1) {
            ("TTL", _) => definition.extras.push(Omission::vital("the TTL")),
            ("SAMPLE", "BY") => definition.extras.push(Omission::minor("the sampling key")),
            ("COMMENT", text) => definition.comment = unescaped(text),
            _ => {}
        }
    }
}
