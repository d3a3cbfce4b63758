//! Foreign keys: from the rows of a catalogue, and to SQL.

use datax_arrow_engine::{Error, Result, Table};

use super::names::{list, quoted, sql_name};
use super::{ForeignKey, Merge};
use crate::connection::Connection;

/// From rows that each give its name, the child's schema, name and column, the same of the
/// parent, the actions on delete and on update, and `DEFERRED` or `IMMEDIATE` if it is deferrable.
pub fn from_rows(rows: Vec<[String; 10]>) -> Vec<ForeignKey> {
    let key = |parts: &[[String; 10]]| {
        let [name, schema, child, _, parent_schema, parent, _, on_delete, on_update, initially] =
            parts[0].clone();
        let action = |event: &str, given: &str| {
            let known = ["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT"]
                .into_iter()
                .find(|known| *known == given);
            known.map(|action| format!(" ON {event} {action}")).unwrap_or_default()
        };
        ForeignKey {
            name,
            child: super::table_in(schema, child),
            columns: parts.iter().map(|part| part[3].clone()).collect(),
            parent: super::table_in(parent_schema, parent),
            parent_columns: parts.iter().map(|part| part[6].clone()).collect(),
            actions: action("DELETE", &on_delete) + &action("UPDATE", &on_update),
            deferral: match initially.as_str() {
                "DEFERRED" | "IMMEDIATE" => format!(" DEFERRABLE INITIALLY {initially}"),
                _ => String::new(),
            },
        }
    };
    rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect()
}

pub fn constraint(key: &ForeignKey, quote: char) -> String {
    format!(
        "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({}){}{}",
        quoted(&key.name, quote),
        list(&key.columns, quote),
        sql_name(&key.parent, quote),
        list(&key.parent_columns, quote),
        key.actions,
        key.deferral
    )
}

pub fn alter_table(key: &ForeignKey, quote: char) -> String {
    format!("ALTER TABLE {} ADD {}", sql_name(&key.child, quote), constraint(key, quote))
}

/// The query for a key among `rows` that the parent lacks.
pub(crate) fn orphan(key: &ForeignKey, rows: &Table, quote: char) -> String {
    let own = || key.columns.iter().map(|column| format!("c.{}", quoted(column, quote)));
    let pairs = own()
        .zip(&key.parent_columns)
        .map(|(own, theirs)| format!("p.{} = {own}", quoted(theirs, quote)));
    format!(
        "SELECT {} FROM {} c WHERE {} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {} p WHERE {}) LIMIT 1",
        own().collect::<Vec<_>>().join(", "),
        sql_name(rows, quote),
        own().collect::<Vec<_>>().join(" IS NOT NULL AND "),
        sql_name(&key.parent, quote),
        pairs.collect::<Vec<_>>().join(" AND ")
    )
}

/// Moves the rows for a server that checks its `keys` after each statement: old rows go from
/// children first, and new ones into parents first.
pub fn move_rows_in_order(
    connection: &mut dyn Connection,
    merges: &[Merge],
    keys: &[ForeignKey],
) -> Result<()> {
    let is_replaced =
        |table: &Table| merges.iter().any(|it| it.table == *table && it.old_rows.is_some());
    for ForeignKey { name, child, parent, actions, .. } in keys {
        if is_replaced(parent) && !is_replaced(child) && actions.contains("ON DELETE") {
            let cause =
                format!("emptying {parent} would change {child}, by the foreign key {name}");
            return Err(Error::new(cause).help("overwrite both tables in one job, or upsert"));
        }
    }
    let (mut waiting, mut ordered): (Vec<&Merge>, _) = (merges.iter().collect(), Vec::new());
    while !waiting.is_empty() {
        let is_ready = |merge: &&Merge| {
            let mut own =
                keys.iter().filter(|key| key.child == merge.table && key.parent != key.child);
            own.all(|key| waiting.iter().all(|other| other.table != key.parent))
        };
        // Keys that go round in a circle are left for the server to judge.
        let next = waiting.iter().position(is_ready).unwrap_or(0);
        ordered.push(waiting.remove(next));
    }
    for Merge { table, old_rows, .. } in ordered.iter().rev() {
        if let Some(rows) = old_rows {
            connection.execute(&format!("DELETE FROM {rows}")).map_err(|error| error.at(table))?;
        }
    }
    for Merge { table, insert, .. } in ordered {
        connection.execute(insert).map_err(|error| error.at(table))?;
    }
    Ok(())
}
