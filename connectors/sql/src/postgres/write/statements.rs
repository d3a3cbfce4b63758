//! The SQL of the write modes.

use datax_arrow_engine::{Error, Result};

use super::shape::{Column, Shape};
use crate::postgres::{identifier, literal};
use crate::write_mode::WriteMode;

pub(super) const STAGE: &str = "pg_temp.datax_arrow_stage";
/// The column of the stage that keeps the order of the rows.
const ORDINAL: &str = "datax_arrow_row";

/// An `INSERT`, less its rows.
pub(super) struct Insert {
    table: String,
    names: String,
    overriding: &'static str,
    /// The key by which a row changes an older one, quoted.
    key: Vec<String>,
    on_conflict: String,
    /// Whether the same rows a second time would leave the table as it is.
    pub is_repeatable: bool,
}

impl Insert {
    pub fn new(
        shape: &Shape,
        columns: &[Column],
        mode: &WriteMode,
        has_identities: bool,
    ) -> Result<Self> {
        let is_listed = |name: &String| columns.iter().any(|column| column.name == *name);
        let own_key = shape.keys.iter().find(|key| key.iter().all(is_listed));
        let key = match mode {
            WriteMode::Insert | WriteMode::Ignore => Vec::new(),
            WriteMode::Replace if !shape.has_unique_index => Vec::new(),
            WriteMode::Update { keys } if !keys.is_empty() => {
                keys.iter().map(|key| Ok(shape.find(key)?.name.clone())).collect::<Result<_>>()?
            }
            _ => own_key.cloned().ok_or_else(|| {
                Error::new("no primary or unique key is among the columns that are written").help(
                    "list a key's columns in `column`, and name them as in `update (key1, key2)`",
                )
            })?,
        };
        let change = |column: &Column| {
            let name = identifier(&column.name);
            match is_listed(&column.name) {
                _ if key.contains(&column.name) || column.is_generated => None,
                true => Some(format!("{name} = EXCLUDED.{name}")),
                false => (*mode == WriteMode::Replace).then(|| format!("{name} = DEFAULT")),
            }
        };
        let changes = list(shape.columns.iter().filter_map(change));
        let target = list(key.iter().map(|name| identifier(name)));
        let on_conflict = match mode {
            WriteMode::Ignore if shape.has_unique_index || !shape.takes_copy && has_identities => {
                " ON CONFLICT DO NOTHING".to_owned()
            }
            _ if key.is_empty() => String::new(),
            _ if changes.is_empty() => format!(" ON CONFLICT ({target}) DO NOTHING"),
            _ => format!(" ON CONFLICT ({target}) DO UPDATE SET {changes}"),
        };
        // The server works out a key that is not among the rows, so they cannot be thinned by it.
        let key = if key.iter().all(is_listed) { key } else { Vec::new() };
        Ok(Self {
            table: shape.table.clone(),
            names: list(columns.iter().map(|column| identifier(&column.name))),
            overriding: if has_identities { " OVERRIDING SYSTEM VALUE" } else { "" },
            is_repeatable: !key.is_empty() || (*mode == WriteMode::Ignore && own_key.is_some()),
            key: key.iter().map(|name| identifier(name)).collect(),
            on_conflict,
        })
    }

    pub fn copy(&self, is_staged: bool, is_binary: bool) -> String {
        let table = if is_staged { STAGE } else { &self.table };
        let format = if is_binary { "binary" } else { "text" };
        format!("COPY {table} ({}) FROM STDIN (FORMAT {format})", self.names)
    }

    /// One statement cannot change a row twice, so only the last row of each key is taken. Rows
    /// whose key has a null conflict with nothing, and are all taken.
    pub fn select(&self, stage: &str) -> String {
        let names = &self.names;
        let source = match self.key.join(", ") {
            key if key.is_empty() => stage.to_owned(),
            key => format!(
                "(SELECT *, lead({ORDINAL}) OVER (PARTITION BY {key} ORDER BY {ORDINAL}) AS datax_arrow_next
                  FROM {stage}) AS ranked WHERE datax_arrow_next IS NULL OR NOT ({key}) IS NOT NULL"
            ),
        };
        self.with_rows(&format!("SELECT {names} FROM {source} ORDER BY {ORDINAL}"))
    }

    /// For rows that have no key twice.
    pub fn copy_of(&self, table: &str) -> String {
        self.with_rows(&format!("SELECT {} FROM {table}", self.names))
    }

    /// With a key twice among the rows, the server refuses them, and they are sent in halves.
    pub fn values(&self, lists: &str) -> String {
        self.with_rows(&format!("VALUES {lists}"))
    }

    /// Has the server check the privileges, the key and the columns, and write nothing.
    pub fn rehearsal(&self, columns: &[Column]) -> String {
        let nulls = list(columns.iter().map(|column| format!("NULL::{}", column.declaration)));
        format!("EXPLAIN {}", self.with_rows(&format!("SELECT {nulls} WHERE false")))
    }

    fn with_rows(&self, rows: &str) -> String {
        let Self { table, names, overriding, on_conflict, .. } = self;
        format!("INSERT INTO {table} ({names}){overriding} {rows}{on_conflict}")
    }
}

pub(super) fn create_stage(columns: &[Column]) -> String {
    let columns = list(columns.iter().map(|column| {
        let declaration = if column.is_money() { "numeric" } else { &column.declaration };
        format!("{} {declaration}", identifier(&column.name))
    }));
    format!("CREATE TEMP TABLE {STAGE} ({columns}, {ORDINAL} bigserial) ON COMMIT DROP")
}

/// Tasks take turns, or one could undo the step of another.
pub(in crate::postgres) fn advance_sequence(sequence: &str, id: i64) -> String {
    let oid = format!("{}::regclass", literal(sequence));
    format!(
        "SELECT pg_advisory_xact_lock('pg_sequence'::regclass::int4, {oid}::int4);
         SELECT setval(seqrelid, {id}) FROM pg_sequence, {sequence}
         WHERE seqrelid = {oid} AND seqincrement > 0 AND {id} BETWEEN last_value AND seqmax"
    )
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
