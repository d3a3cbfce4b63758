//! How far one table has been loaded. A watermark stores a list of these.

use serde::{Deserialize, Serialize};

use super::fingerprints::Fingerprints;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::read) struct Position {
    pub table: String,
    pub database: usize,
    pub(super) column: String,
    /// The greatest value that is not far in the future, as it is compared.
    pub(super) value: Option<String>,
    /// The same as the column shows it, or else the greatest of all.
    pub(super) shown: String,
    /// The rows with that value, if they are settled.
    pub(super) ties: u64,
    /// The settled rows that have a value. If the next run finds more, some came late.
    pub(super) passed: Option<u64>,
    /// The rows without a value, if those are settled.
    pub(super) nulls: Option<u64>,
    /// Version 1 has none, and has settled all up to `value`.
    pub(super) window: Option<Window>,
}

/// The rows that are not settled.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Window {
    /// The job's `where`.
    pub filter: Option<String>,
    /// What is compared: the column, or a function of it.
    pub expression: String,
    /// The schema that a bare name has meant.
    pub home: String,
    /// As [`crate::connection::Connection::storage_id`].
    pub storage: Option<String>,
    pub settled: Settled,
    /// The least value that was far in the future.
    pub first_ahead: Option<String>,
    /// The greatest value at earlier times, in seconds since 1970.
    pub checkpoints: Vec<(i64, String)>,
    pub columns: Columns,
    pub known: Fingerprints,
}

/// The rows that are all loaded, and among which no more are expected.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settled {
    /// Those below this value.
    pub bound: Option<String>,
    /// And those that have it, where they are too many to remember.
    pub includes_bound: bool,
    /// And likewise those without a value.
    pub includes_nulls: bool,
}

/// What fingerprints are made of, as SQL.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Columns {
    pub id: Vec<String>,
    pub content: Vec<String>,
}

impl Position {
    pub fn summary(&self) -> String {
        if self.value.is_none() && self.shown.is_empty() {
            return format!("no row with a value in {}", self.column);
        }
        format!("{} = {}", self.column.trim_matches(['"', '`']), self.shown)
    }
}
