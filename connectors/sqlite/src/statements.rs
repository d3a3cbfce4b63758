//! The SQL of the write modes.

use datax_arrow_engine::Result;
use datax_arrow_sql::schema::{list, quoted};
use datax_arrow_sql::upsert::{choose_key, first_written_key, positions};
use datax_arrow_sql::write_mode::WriteMode;

/// What the statements need to know of a table. The names are those of its catalogue.
pub(super) struct Shape<'a> {
    pub table: &'a str,
    pub written: Vec<String>,
    /// The columns that are neither written nor generated.
    pub left_out: Vec<String>,
    pub primary_key: Vec<String>,
    /// The columns of each unique index on whole values of all rows, the primary key first.
    pub unique: Vec<Vec<String>>,
    /// Whether a constraint of its own says to drop a row, as `UNIQUE ON CONFLICT REPLACE` does.
    pub has_conflict_clause: bool,
}

pub(super) struct Statements {
    table: String,
    /// Quoted.
    names: Vec<String>,
    /// The columns by which rows are matched, as positions among `names`.
    pub key: Vec<usize>,
    /// What follows the verb, to override the table's own way with a conflict.
    or_abort: &'static str,
    on_conflict: String,
    /// `ON CONFLICT` checks a row as if it were new, and so refuses one that lacks a `NOT NULL`
    /// column which the old row has. So an `UPDATE` is tried first.
    updates_first: bool,
}

impl Statements {
    /// `named` is the key that `mode` names, as the catalogue spells it.
    pub fn new(shape: &Shape<'_>, mode: &WriteMode, named: &[String]) -> Result<Self> {
        let Shape { written, left_out, unique, .. } = shape;
        let mut changed: Vec<&String> = written.iter().collect();
        let key = match mode {
            WriteMode::Insert | WriteMode::Ignore => Vec::new(),
            WriteMode::Update { .. } => choose_key(named, unique, written)?,
            // `REPLACE` would delete the rows that clash on any other key too.
            WriteMode::Replace => {
                changed.extend(left_out.iter().filter(|name| !shape.primary_key.contains(name)));
                first_written_key(unique, written).cloned().unwrap_or_default()
            }
        };
        let on_conflict = match mode {
            // `OR IGNORE` would pass over rows that break any other constraint too.
            WriteMode::Ignore => " ON CONFLICT DO NOTHING".to_owned(),
            _ if key.is_empty() => String::new(),
            _ => {
                let changes =
                    changed.iter().map(|name| format!("{0} = excluded.{0}", quoted(name, '"')));
                let changes = changes.collect::<Vec<_>>().join(", ");
                format!(" ON CONFLICT ({}) DO UPDATE SET {changes}", list(&key, '"'))
            }
        };
        Ok(Self {
            table: shape.table.to_owned(),
            names: written.iter().map(|name| quoted(name, '"')).collect(),
            key: positions(&key, written),
            or_abort: if shape.has_conflict_clause { " OR ABORT" } else { "" },
            on_conflict,
            updates_first: matches!(mode, WriteMode::Update { .. }) && !left_out.is_empty(),
        })
    }

    /// For one row, with a parameter for each column.
    pub fn insert(&self) -> String {
        self.insert_of(&format!("VALUES ({})", vec!["?"; self.names.len()].join(", ")))
    }

    /// What is to be tried before [`Self::insert`], with the same parameters.
    pub fn update(&self) -> Option<String> {
        self.updates_first.then(|| self.update_to("", |at| format!("?{}", at + 1)))
    }

    /// For all rows of `stage`.
    pub fn copy_of(&self, stage: &str) -> String {
        // Without a `WHERE`, `ON CONFLICT` would be taken for the condition of a join.
        let rows = format!("SELECT {} FROM {stage} AS incoming WHERE", self.names.join(", "));
        if !self.updates_first {
            return self.insert_of(&format!("{rows} true"));
        }
        let value = |at: usize| format!("incoming.{}", self.names[at]);
        let is_new = format!(
            "NOT EXISTS (SELECT 1 FROM {} AS present WHERE {})",
            self.table,
            self.same_key(value)
        );
        let update = self.update_to(&format!(" FROM {stage} AS incoming"), value);
        format!("{update}; {}", self.insert_of(&format!("{rows} {is_new}")))
    }

    fn insert_of(&self, rows: &str) -> String {
        let Self { table, names, or_abort, on_conflict, .. } = self;
        format!("INSERT{or_abort} INTO {table} ({}) {rows}{on_conflict}", names.join(", "))
    }

    fn update_to(&self, from: &str, value: impl Fn(usize) -> String) -> String {
        let Self { table, names, or_abort, .. } = self;
        let changes = names.iter().enumerate().map(|(at, name)| format!("{name} = {}", value(at)));
        let changes = changes.collect::<Vec<_>>().join(", ");
        format!(
            "UPDATE{or_abort} {table} AS present SET {changes}{from} WHERE {}",
            self.same_key(value)
        )
    }

    fn same_key(&self, value: impl Fn(usize) -> String) -> String {
        let pairs =
            self.key.iter().map(|at| format!("present.{} = {}", self.names[*at], value(*at)));
        pairs.collect::<Vec<_>>().join(" AND ")
    }
}
