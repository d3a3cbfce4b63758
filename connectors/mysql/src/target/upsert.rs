//! Makes `update` and `replace` match rows by one key, where the server would take any unique one.

use datax_arrow_engine::Result;
use datax_arrow_sql::connection::{TargetSpec, no_such_column};
use datax_arrow_sql::schema::{parse_name, quoted};
use datax_arrow_sql::upsert::{choose_key, first_written_key, positions};
use datax_arrow_sql::write_mode::WriteMode;

use crate::catalog::{ShownColumn, UniqueIndex};
use crate::error::ServerError;

/// An expression cannot raise an error of its own, but adding one to this does.
const LARGEST_INTEGER: &str = "18446744073709551615";
const OUT_OF_RANGE: u16 = 1690;

/// How a row meets those that are in the table.
pub(super) struct Upsert {
    /// The mode that the statement has, which is `update` for a `replace` that needs a guard.
    pub mode: WriteMode,
    /// The columns by which rows are matched, as positions among the written ones.
    pub key: Vec<usize>,
    /// Whether a row can clash with another on some other unique index.
    needs_guard: bool,
    /// The columns that go back to their defaults, quoted.
    reset: Vec<String>,
    /// The required columns that are not written, quoted. The server demands them even of a row
    /// that only updates, so they are read from the old row. A new row gets null, and is refused.
    pub borrowed: Vec<String>,
}

/// What the server has told of the table.
pub(super) struct Described<'a> {
    pub columns: &'a [ShownColumn],
    pub indexes: &'a [UniqueIndex],
    /// A server that only speaks the protocol may not list its indexes.
    pub is_native: bool,
    pub is_strict: bool,
}

impl Upsert {
    /// `written` has the names of the columns in lower case.
    pub fn new(spec: &TargetSpec<'_>, written: &[String], table: &Described<'_>) -> Result<Self> {
        let plain = |mode: &WriteMode| Self {
            mode: mode.clone(),
            key: Vec::new(),
            needs_guard: false,
            reset: Vec::new(),
            borrowed: Vec::new(),
        };
        let exact = table.indexes.iter().filter(|index| !index.is_inexact);
        let unique: Vec<Vec<String>> = exact.map(|index| index.columns.clone()).collect();
        let named = match spec.mode {
            WriteMode::Insert | WriteMode::Ignore => return Ok(plain(spec.mode)),
            _ if !table.is_native && table.indexes.is_empty() => return Ok(plain(spec.mode)),
            WriteMode::Update { keys } => {
                keys.iter().map(|key| table.name_of(key, spec.table)).collect::<Result<_>>()?
            }
            WriteMode::Replace => Vec::new(),
        };
        // With no key to replace by, a row is new. Some compatible servers have `update` by default.
        let may_insert = *spec.mode == WriteMode::Replace || (!table.is_native && named.is_empty());
        if may_insert && first_written_key(&unique, written).is_none() {
            return Ok(plain(&WriteMode::Insert));
        }
        let key = choose_key(&named, &unique, written)?;

        let is_left_out = |shown: &&ShownColumn| {
            !shown.column.is_generated && !written.contains(&shown.column.name.to_lowercase())
        };
        let left_out: Vec<&ShownColumn> = table.columns.iter().filter(is_left_out).collect();
        let counter = left_out.iter().find(|shown| shown.is_auto_increment);
        let counter = counter.map(|shown| shown.column.name.to_lowercase());
        let can_clash = |index: &UniqueIndex| {
            let has_key = !index.is_inexact && key.iter().all(|name| index.columns.contains(name));
            !has_key && !counter.as_ref().is_some_and(|name| index.columns.contains(name))
        };
        let names = |is_chosen: fn(&ShownColumn) -> bool| {
            let chosen = left_out.iter().filter(|shown| is_chosen(shown));
            chosen.map(|shown| quoted(&shown.column.name, '`')).collect()
        };
        let mut upsert = plain(spec.mode);
        upsert.key = positions(&key, written);
        upsert.needs_guard = table.indexes.iter().any(can_clash);
        if *spec.mode != WriteMode::Replace && table.is_strict {
            upsert.borrowed = names(|shown| shown.is_required);
        } else if *spec.mode == WriteMode::Replace && upsert.needs_guard {
            upsert.mode = WriteMode::Update { keys: Vec::new() };
            upsert.reset = names(|shown| !shown.is_auto_increment);
        }
        Ok(upsert)
    }

    /// What follows the rows of an `INSERT` of the quoted `names`.
    pub fn tail(&self, names: &[String]) -> String {
        if !matches!(self.mode, WriteMode::Update { .. }) {
            return String::new();
        }
        let mut changes = Vec::new();
        if self.needs_guard {
            // It comes first, since later assignments see the values of earlier ones.
            let same = self.key.iter().map(|at| format!("{0} <=> VALUES({0})", names[*at]));
            let (same, name) = (same.collect::<Vec<_>>().join(" AND "), &names[self.key[0]]);
            changes
                .push(format!("{name} = IF({LARGEST_INTEGER} + (NOT ({same})), {name}, {name})"));
        }
        changes.extend(names.iter().map(|name| format!("{name} = VALUES({name})")));
        changes.extend(self.reset.iter().map(|name| format!("{name} = DEFAULT")));
        format!(" ON DUPLICATE KEY UPDATE {}", changes.join(", "))
    }

    /// What follows a row's own values in a `SELECT` from `rows`, up to the key that it is joined by.
    pub fn join(&self, rows: &str, table: &str, names: &[String]) -> String {
        let borrowed = self.borrowed.iter().enumerate();
        let borrowed: String = borrowed
            .map(|(at, name)| format!(", present.{name} AS datax_arrow_old_{at}"))
            .collect();
        let key: Vec<String> =
            self.key.iter().map(|at| format!("present.{}", names[*at])).collect();
        format!("{borrowed} FROM {rows} LEFT JOIN {table} AS present ON ({}) = ", key.join(", "))
    }

    /// Whether `objection` is the guard's, against a row that would have changed another key's.
    pub fn has_stopped(&self, server_error: &ServerError) -> bool {
        self.needs_guard
            && server_error.code == OUT_OF_RANGE
            && server_error.message.contains(LARGEST_INTEGER)
    }
}

impl Described<'_> {
    /// The name in lower case of the column that a job has `written`.
    fn name_of(&self, written: &str, table: &str) -> Result<String> {
        let name = parse_name(written, false).map_or(written.to_owned(), |name| name.name);
        let names = self.columns.iter().map(|shown| shown.column.name.as_str());
        match names.clone().map(str::to_lowercase).find(|own| *own == name.to_lowercase()) {
            Some(name) => Ok(name),
            None => Err(no_such_column(table, written, names)),
        }
    }
}
