//! A watermark as a target keeps it.

use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use super::{VERSION, Watermark, unreadable};
use crate::{Error, Result, state};

/// What a target finds the position of one table's job by.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PositionKey {
    /// 16 hexadecimal digits.
    pub job: String,
    /// The same for the jobs that differ only in their reader's filter.
    pub family: String,
    /// How many of the last folders of a target's path change from run to run. The position is
    /// kept above those.
    pub changing_folders: usize,
}

/// A watermark, and the run that has stored it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    version: u64,
    /// The key of that run: letters, digits and a dot.
    pub run: String,
    /// When it was taken, in a form that sorts.
    pub taken_at: String,
    /// The one place that all runs have written to, unless that has changed.
    pub(crate) only_target: Option<String>,
    pub(crate) watermark: Watermark,
}

impl Position {
    pub(crate) fn new(run: &str, only_target: Option<String>, watermark: Watermark) -> Self {
        let taken_at = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        Self { version: VERSION, run: run.to_owned(), taken_at, only_target, watermark }
    }

    /// As it is stored.
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::new)
    }

    /// The other way.
    pub fn from_json(json: &str) -> Result<Self> {
        state::parse_versioned(json.as_bytes(), VERSION, unreadable)
    }
}

/// What a target has for a [`PositionKey`].
#[derive(Default)]
pub struct Stored {
    /// The run whose commit was the last under this key.
    pub last_run: Option<String>,
    /// The position that holds for the rows that are there.
    pub own: Option<Position>,
    /// Without one, the latest of another job of its family.
    pub related: Option<Position>,
}

/// The position that a commit has to store with its rows.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advance {
    /// Where it is stored.
    pub key: PositionKey,
    /// [`Stored::last_run`] when the source was split. If it is another by now, the commit must fail.
    pub after_run: Option<String>,
    /// What is stored.
    pub position: Position,
}

impl Advance {
    /// The error for a commit that another run has overtaken.
    pub fn overtaken() -> Error {
        Error::new("another run of this job has loaded new rows since this one began")
            .help("run the job again")
    }
}
