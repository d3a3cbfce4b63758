//! Foreign keys: from the rows of a catalogue, and to SQL.

use datax_arrow_engine::Table;

use super::ForeignKey;
use super::names::{list, quoted, sql_name};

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
