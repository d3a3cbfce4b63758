//! The journal's format: a line for each step of a run, which is JSON, a tab and its hash.
//!
//! Later releases must read what this one writes. Add a field only with a default, and raise
//! [`VERSION`] for anything that an earlier release would misread.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use twox_hash::XxHash64;

use crate::checksum::Checksum;
use crate::tally::Tally;
use crate::watermark::JobKey;
use crate::{Advance, Deleted, Error, Guarantee, Packed, PublishedFile, Result, Split, Watermark};

pub(super) const VERSION: u64 = 1;

/// `entry` counts those of `job.content`, and `slice` the tasks of one.
#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "step", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "most records are of the large kind")]
pub(crate) enum Record {
    Start(Start),
    /// From here on, writers keep a note of each commit in their target.
    Marking,
    /// The `preHandler`s have run.
    Handled,
    Prepared {
        entry: usize,
    },
    /// Replaces any earlier tasks of the entry.
    Split {
        entry: usize,
        tasks: Arc<Tasks>,
    },
    /// Replaces the splits of the entry's tasks, which keep their numbers and what they have done.
    Resplit {
        entry: usize,
        splits: Vec<Vec<Split<Packed>>>,
    },
    /// The parts of files that the run before has appended, and that this one must pass over.
    CarriedOver {
        entry: usize,
        parts: Vec<Packed>,
    },
    /// What to abort, unless `attempt` turns out to be the one that is done.
    Staging {
        entry: usize,
        attempt: String,
        receipt: Packed,
    },
    /// Rows of the task may be in the target from here on.
    Committing {
        entry: usize,
        slice: usize,
        is_marked: bool,
    },
    RolledBack {
        entry: usize,
        slice: usize,
    },
    Done {
        entry: usize,
        slice: usize,
        task: Done,
    },
    /// What the entry's tasks have staged counts no more, nor does any seal.
    Discarded {
        entry: usize,
    },
    Sealed {
        commits: Vec<Packed>,
    },
    Committed {
        entry: usize,
        files: Vec<PublishedFile>,
        partitions: Vec<String>,
        #[serde(default)]
        deleted: Deleted,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_incomplete: bool,
    },
    Posted {
        entry: usize,
    },
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Start {
    pub version: u64,
    /// Unique to a run and its resumptions.
    pub run: String,
    /// The hash of the job's text, which `--job-key` lets change.
    pub text: String,
    /// The names of each entry's reader and writer, and of its table if it is one of many.
    pub plugins: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Tasks {
    /// The columns and the zone, which all tasks must share.
    pub shape: String,
    pub splits: Vec<Vec<Split<Packed>>>,
    /// What to store once they are committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub increment: Option<NextWatermark>,
    /// The same in a journal that goes with watermarks of version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
    /// Whether they add rows to a target that nothing empties first, so that a new run doubles them.
    #[serde(default)]
    pub only_append: bool,
    /// Whether the user's own statements follow the commit, and may move the rows on.
    #[serde(default)]
    pub has_post_sql: bool,
    /// The writer's, as `init` has settled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guarantee: Option<Guarantee>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NextWatermark {
    pub key: Arc<JobKey>,
    pub advance: Arc<Advance>,
    /// If not, only the state folder keeps it.
    pub is_kept_in_target: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Done {
    pub attempt: String,
    pub receipt: Packed,
    pub counts: Counts,
    pub messages: Vec<(String, String)>,
}

/// What a task has done. It has no text in it, so a writer can put its JSON between quotes.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Counts {
    pub tally: Tally,
    pub checksum: Option<Checksum>,
    /// Of the rows as the reader gave them, by which a later run can tell whether they are the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Checksum>,
}

pub(crate) fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash64::oneshot(0, bytes))
}

impl Record {
    /// For fail points.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Prepared { .. } => "prepared",
            Self::Split { .. } => "split",
            Self::Staging { .. } => "staging",
            Self::Committing { .. } => "committing",
            Self::Done { .. } => "done",
            Self::Sealed { .. } => "sealed",
            Self::Committed { .. } => "committed",
            Self::Posted { .. } => "posted",
            _ => "other",
        }
    }

    pub(super) fn line(&self) -> Result<String> {
        let mut line = serde_json::to_string(self).map_err(Error::new)?;
        line += &format!("\t{}\n", hash(line.as_bytes()));
        Ok(line)
    }

    pub(super) fn parse_all(lines: &[u8]) -> Result<Vec<Self>> {
        let first = serde_json::Deserializer::from_slice(lines).into_iter::<Json>().next();
        let version = first.and_then(|start| start.ok()?["version"].as_u64());
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return Err(Error::new(format!("it has version {version}, from a newer release"))
                .help("resume with that release, or run without `--resume` to start afresh"));
        }
        let parse = |(index, line): (usize, &[u8])| {
            let (json, stated) = str::from_utf8(line).ok()?.trim_end().rsplit_once('\t')?;
            let record =
                serde_json::from_str(json).ok().filter(|_| hash(json.as_bytes()) == stated)?;
            (matches!(record, Self::Start(_)) == (index == 0)).then_some(record)
        };
        let lines = lines.split_inclusive(|byte| *byte == b'\n').enumerate();
        lines.map(|line| parse(line).ok_or_else(|| corrupt(line.0 + 1))).collect()
    }
}

pub(super) fn corrupt(line: usize) -> Error {
    Error::new(format!("it is corrupt at line {line}")).help(
        "take the earlier run's rows out of the target, and run without `--resume` to start afresh",
    )
}
