//! The SQL of the write modes.

use datax_arrow_engine::Result;
use datax_arrow_sql::upsert::{choose_key, first_written_key, is_same_key, positions};
use datax_arrow_sql::write_mode::WriteMode;

use super::shape::{Column, Shape};
use crate::{identifier, literal};

pub(super) const STAGE: &str = "pg_temp.datax_arrow_stage";
/// The column of the stage that keeps the order of the rows.
const ORDINAL: &str = "datax_arrow_row";

/// An `INSERT`, less its rows.
pub(super) struct Insert {
    table: String,
    names: String,
    /// A null of each column's type in a stage, in a form that no domain can refuse.
    nulls: String,
    overriding: &'static str,
    /// The key by which a row changes an older one, quoted.
    key: Vec<String>,
    /// The same, as positions among the columns.
    pub key_positions: Vec<usize>,
    on_conflict: String,
    update: Option<Update>,
    /// Whether the same rows a second time would leave the table as it is.
    pub is_repeatable: bool,
}

/// An `UPDATE` that takes the rows whose key is there, and leaves the rest to the `INSERT`.
///
/// `ON CONFLICT` cannot name a deferrable key. It also checks a row as if it were new, and so
/// refuses one that lacks a `NOT NULL` column which the old row has.
struct Update {
    /// What it is called in a `WITH`, where those of several tables may stand.
    name: String,
    table: String,
    changes: String,
}

impl Insert {
    pub fn new(
        shape: &Shape,
        columns: &[Column],
        mode: &WriteMode,
        has_identities: bool,
    ) -> Result<Self> {
        let written: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let key = key_for(shape, &written, mode)?;
        let changes_from = |row: &str| {
            list(shape.columns.iter().filter_map(|column| {
                let name = identifier(&column.name);
                match written.contains(&column.name) {
                    _ if key.contains(&column.name) || column.is_generated => None,
                    true => Some(format!("{name} = {row}.{name}")),
                    false => (*mode == WriteMode::Replace).then(|| format!("{name} = DEFAULT")),
                }
            }))
        };
        let is_deferrable = shape.deferrable_keys.iter().any(|other| is_same_key(other, &key));
        let (changes, target) =
            (changes_from("EXCLUDED"), list(key.iter().map(|name| identifier(name))));
        let on_conflict = match mode {
            WriteMode::Ignore if shape.has_unique_index || !shape.takes_copy && has_identities => {
                " ON CONFLICT DO NOTHING".to_owned()
            }
            _ if key.is_empty() || (is_deferrable && shape.oid.is_some()) => String::new(),
            _ if changes.is_empty() => format!(" ON CONFLICT ({target}) DO NOTHING"),
            _ => format!(" ON CONFLICT ({target}) DO UPDATE SET {changes}"),
        };
        let is_left_out = |column: &Column| !column.is_generated && !written.contains(&column.name);
        let is_partial =
            matches!(mode, WriteMode::Update { .. }) && shape.columns.iter().any(is_left_out);
        let update = shape.oid.as_ref().filter(|_| is_deferrable || is_partial).map(|oid| Update {
            name: format!("datax_arrow_updated_{oid}"),
            // A key does not bind the tables that inherit from this one.
            table: format!("{}{}", if shape.is_partitioned { "" } else { "ONLY " }, shape.table),
            changes: changes_from("incoming"),
        });
        let has_own_key = first_written_key(&shape.keys, &written).is_some();
        Ok(Self {
            table: shape.table.clone(),
            names: list(written.iter().map(|name| identifier(name))),
            nulls: list(
                columns
                    .iter()
                    .map(|column| format!("(SELECT NULL::{} WHERE false)", staged_type(column))),
            ),
            overriding: if has_identities { " OVERRIDING SYSTEM VALUE" } else { "" },
            is_repeatable: !key.is_empty() || (*mode == WriteMode::Ignore && has_own_key),
            key_positions: positions(&key, &written),
            key: key.iter().map(|name| identifier(name)).collect(),
            on_conflict,
            update,
        })
    }

    pub fn copy(&self, is_staged: bool, is_binary: bool) -> String {
        let table = if is_staged { STAGE } else { &self.table };
        let format = if is_binary { "binary" } else { "text" };
        format!("COPY {table} ({}) FROM STDIN (FORMAT {format})", self.names)
    }

    /// One statement cannot change a row twice, so only the last row of each key is taken.
    pub fn select(&self, stage: &str) -> String {
        let Self { names, key, .. } = self;
        if key.is_empty() {
            return self.with_rows(&format!("SELECT {names} FROM {stage} ORDER BY {ORDINAL}"));
        }
        let last_rows = format!(
            "(SELECT *, lead({ORDINAL}) OVER (PARTITION BY {} ORDER BY {ORDINAL}) AS datax_arrow_next
              FROM {stage}) AS ranked WHERE datax_arrow_next IS NULL",
            key.join(", ")
        );
        let Some(update) = self.update_from("datax_arrow_rows") else {
            return self.with_rows(&format!("SELECT {names} FROM {last_rows} ORDER BY {ORDINAL}"));
        };
        let rest = format!("{} ORDER BY {ORDINAL}", self.rows_to_insert("datax_arrow_rows"));
        format!(
            "WITH datax_arrow_rows AS (SELECT * FROM {last_rows}), {update} {}",
            self.with_rows(&rest)
        )
    }

    /// The member of a `WITH` that [`Self::copy_of`] needs before it, if it needs one.
    pub fn update_from(&self, rows: &str) -> Option<String> {
        let Update { name, table, changes } = self.update.as_ref()?;
        let (same_key, key) =
            (self.same_key(), list(self.key.iter().map(|name| format!("incoming.{name}"))));
        if changes.is_empty() {
            return Some(format!(
                "{name} AS (SELECT {key} FROM {table} AS present, {rows} AS incoming WHERE {same_key})"
            ));
        }
        Some(format!(
            "{name} AS (UPDATE {table} AS present SET {changes} FROM {rows} AS incoming WHERE {same_key} RETURNING {key})"
        ))
    }

    /// For rows that have no key twice.
    pub fn copy_of(&self, table: &str) -> String {
        self.with_rows(&self.rows_to_insert(table))
    }

    fn rows_to_insert(&self, rows: &str) -> String {
        let all = format!("SELECT {} FROM {rows} AS incoming", self.names);
        match &self.update {
            Some(Update { name, .. }) => {
                format!(
                    "{all} WHERE NOT EXISTS (SELECT FROM {name} AS present WHERE {})",
                    self.same_key()
                )
            }
            None => all,
        }
    }

    fn same_key(&self) -> String {
        let pairs = self.key.iter().map(|name| format!("present.{name} = incoming.{name}"));
        pairs.collect::<Vec<_>>().join(" AND ")
    }

    /// With a key twice among the rows, the server refuses them, and they are sent in halves.
    pub fn values(&self, lists: &str) -> String {
        let Self { names, nulls, .. } = self;
        if self.update.is_none() {
            return self.with_rows(&format!("VALUES {lists}"));
        }
        // The first row gives the literals of the others their types.
        self.select(&format!(
            "(SELECT *, row_number() OVER () AS {ORDINAL}
              FROM (VALUES ({nulls}), {lists} OFFSET 1) AS given ({names})) AS numbered"
        ))
    }

    /// Has the server check the privileges, the key and the columns, and write nothing.
    pub fn rehearsal(&self) -> String {
        let nothing = format!("SELECT {} WHERE false", self.nulls);
        if self.update.is_none() {
            return format!("EXPLAIN {}", self.with_rows(&nothing));
        }
        let stage = format!(
            "(SELECT 0, * FROM ({nothing}) AS given) AS numbered ({ORDINAL}, {})",
            self.names
        );
        format!("EXPLAIN {}", self.select(&stage))
    }

    fn with_rows(&self, rows: &str) -> String {
        let Self { table, names, overriding, on_conflict, .. } = self;
        format!("INSERT INTO {table} ({names}){overriding} {rows}{on_conflict}")
    }
}

/// The columns by which `mode` matches rows. None if it only inserts.
fn key_for(shape: &Shape, written: &[String], mode: &WriteMode) -> Result<Vec<String>> {
    match mode {
        WriteMode::Insert | WriteMode::Ignore => Ok(Vec::new()),
        WriteMode::Replace if !shape.has_unique_index => Ok(Vec::new()),
        WriteMode::Update { keys } if !keys.is_empty() => {
            let named = keys.iter().map(|key| Ok(shape.find(key)?.name.clone()));
            let named: Vec<String> = named.collect::<Result<_>>()?;
            // Where the indexes are not known, it is `ON CONFLICT` that fails for want of one.
            let unique =
                if shape.oid.is_some() { &shape.keys } else { std::slice::from_ref(&named) };
            choose_key(&named, unique, written)
        }
        _ => choose_key(&[], &shape.keys, written),
    }
}

fn staged_type(column: &Column) -> &str {
    if column.is_money() { "numeric" } else { &column.declaration }
}

pub(super) fn create_stage(columns: &[Column]) -> String {
    let declare = |column: &Column| format!("{} {}", identifier(&column.name), staged_type(column));
    let columns = list(columns.iter().map(declare));
    format!("CREATE TEMP TABLE {STAGE} ({columns}, {ORDINAL} bigserial) ON COMMIT DROP")
}

/// Tasks take turns, or one could undo the step of another.
pub(crate) fn advance_sequence(sequence: &str, id: i64) -> String {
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
