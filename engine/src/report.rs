//! What a run did: for `--report`, for handlers and for the summary.
//!
//! Scripts read this as JSON, so a field may be added, but never renamed or removed.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind, PublishedFile};

/// The state of a run, during it or after it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// How it ended.
    pub status: Status,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "error_as_json")]
    #[serde(default, deserialize_with = "error_from_json")]
    pub error: Option<Error>,
    /// Whether it only checked the job.
    pub dry_run: bool,
    /// Whether it has failed, and left a journal that another run can take up.
    pub resumable: bool,
    /// What became of the rows.
    pub records: Records,
    /// The size in memory of the rows that reached the writer.
    pub bytes: u64,
    /// What became of the tasks.
    pub tasks: Tasks,
    /// The same for each table, if the job has many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableReport>,
    /// The number of task groups.
    pub task_groups: usize,
    /// The most tasks that ran at once.
    pub channels: usize,
    /// When it started.
    #[serde(serialize_with = "time_as_json", deserialize_with = "time_from_json")]
    pub started_at: SystemTime,
    /// How long it has run.
    pub elapsed_seconds: f64,
    /// The share of the source that has been read, from 0 to 1.
    pub progress: f64,
    /// The side that the other waited for.
    pub bottleneck: Option<Bottleneck>,
    /// The files that were committed.
    pub files: Vec<PublishedFile>,
    /// The partitions that were committed.
    pub partitions: Vec<String>,
    /// The old data that the commit has deleted or replaced.
    #[serde(default)]
    pub deleted: Deleted,
    /// How far a job with `changes` has come in its source's log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeReport>,
    /// What verifying found, for each entry of `job.content` or each of its tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verification: Vec<Verification>,
    /// What the user should know.
    pub warnings: Vec<Warning>,
    /// What the tasks left for the handlers, by key, in the order of the tasks.
    pub messages: BTreeMap<String, Vec<String>>,
    /// The counters under DataX's names. Times are in nanoseconds.
    pub counters: BTreeMap<String, u64>,
}

impl Report {
    pub(crate) fn started_at(started_at: SystemTime) -> Self {
        Self {
            version: 1,
            status: Status::Running,
            error: None,
            dry_run: false,
            resumable: false,
            records: Records::default(),
            bytes: 0,
            tasks: Tasks::default(),
            tables: Vec::new(),
            task_groups: 0,
            channels: 0,
            started_at,
            elapsed_seconds: 0.0,
            progress: 0.0,
            bottleneck: None,
            files: Vec::new(),
            partitions: Vec::new(),
            deleted: Deleted::default(),
            changes: None,
            verification: Vec::new(),
            warnings: Vec::new(),
            messages: BTreeMap::new(),
            counters: BTreeMap::new(),
        }
    }

    /// The report of a job that could not even be read.
    #[doc(hidden)]
    pub fn invalid(error: Error) -> Self {
        Self::started_at(SystemTime::now()).ended(Err(error))
    }

    /// The same counts, for a run that was stopped and is not waited for.
    #[must_use]
    #[doc(hidden)]
    pub fn abandoned(self) -> Self {
        self.ended(Err(Error::cancelled().help(
            "if it was committing, the target may show a part of the new rows beside the old ones, \
             which is not counted here; run the same command again to finish",
        )))
    }

    /// One of DataX's counters, such as `totalReadRecords`.
    pub fn counter(&self, name: &str) -> u64 {
        self.counters.get(name).copied().unwrap_or_default()
    }

    /// Adds what the same run has done for an `earlier` one, which it has finished first.
    pub(crate) fn include(&mut self, earlier: Self) {
        self.records += earlier.records;
        self.bytes += earlier.bytes;
        self.tasks += earlier.tasks;
        self.deleted += earlier.deleted;
        self.files.splice(..0, earlier.files);
        self.partitions.extend(earlier.partitions);
        self.partitions.sort();
        self.partitions.dedup();
        self.verification.splice(..0, earlier.verification);
        for (table, earlier) in self.tables.iter_mut().zip(earlier.tables) {
            table.records += earlier.records;
            table.bytes += earlier.bytes;
            table.tasks += earlier.tasks;
        }
        for (key, messages) in earlier.messages {
            self.messages.entry(key).or_default().splice(..0, messages);
        }
        for (name, count) in earlier.counters {
            *self.counters.entry(name).or_default() += count;
        }
    }

    /// Adds a load of some tables to the report of a job with `changes`.
    pub(crate) fn add_load(&mut self, mut load: Self) {
        for table in std::mem::take(&mut load.tables) {
            let own = self.table(&table.name);
            own.records += table.records;
            own.bytes += table.bytes;
            own.tasks += table.tasks;
        }
        (self.task_groups, self.channels, self.progress) =
            (load.task_groups, load.channels, load.progress);
        self.include(load);
    }

    /// The entry of the table with this `name`, which is added if it is missing.
    pub(crate) fn table(&mut self, name: &str) -> &mut TableReport {
        let at = self.tables.iter().position(|table| table.name == name).unwrap_or_else(|| {
            let (records, tasks) = Default::default();
            self.tables.push(TableReport {
                name: name.to_owned(),
                records,
                bytes: 0,
                tasks,
                progress: 1.0,
            });
            self.tables.len() - 1
        });
        &mut self.tables[at]
    }

    pub(crate) fn ended(self, outcome: Result<(), Error>) -> Self {
        let status = match outcome.as_ref().map_err(Error::kind) {
            Ok(()) => Status::Succeeded,
            Err(ErrorKind::Cancelled) => Status::Cancelled,
            Err(_) => Status::Failed,
        };
        Self { status, error: outcome.err(), ..self }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Status {
    /// It has not ended.
    Running,
    /// Every row was written, dirty within the limit, or filtered.
    Succeeded,
    /// See the error.
    Failed,
    /// It was stopped from outside.
    Cancelled,
}

/// Row counts. `read` is always `written + dirty + filtered`: rows that were still in a channel
/// when the job stopped are in none of them.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Records {
    /// Rows taken from the source.
    pub read: u64,
    /// Rows that the writer took.
    pub written: u64,
    /// Rows that were left out for a fault.
    pub dirty: u64,
    /// Rows that a transformer dropped.
    pub filtered: u64,
    /// Written rows that are known to be in the target. After a success, all of them.
    pub committed: u64,
}

/// The old data that a commit has deleted or replaced. A job's own SQL is not counted.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deleted {
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The number of rows in tables.
    pub rows: u64,
}

impl std::ops::AddAssign for Records {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.written += more.written;
        self.dirty += more.dirty;
        self.filtered += more.filtered;
        self.committed += more.committed;
    }
}

impl std::ops::AddAssign for Tasks {
    fn add_assign(&mut self, more: Self) {
        self.total += more.total;
        self.finished += more.finished;
        self.retried += more.retried;
        self.reused += more.reused;
    }
}

impl std::ops::AddAssign for Deleted {
    fn add_assign(&mut self, more: Self) {
        self.files += more.files;
        self.bytes += more.bytes;
        self.rows += more.rows;
    }
}

/// Task counts.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tasks {
    /// All tasks of the job.
    pub total: usize,
    /// Those that have finished.
    pub finished: usize,
    /// Those that took more than one attempt.
    pub retried: usize,
    /// Those that an earlier run had finished.
    pub reused: usize,
}

/// What became of one of many tables.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TableReport {
    /// Its name at the source.
    pub name: String,
    /// What became of its rows.
    pub records: Records,
    /// The size in memory of those that reached the writer.
    pub bytes: u64,
    /// What became of its tasks.
    pub tasks: Tasks,
    /// The share of it that has been read, from 0 to 1.
    pub progress: f64,
}

/// The changes that a run has applied and committed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangeReport {
    /// As the source has logged them. Several to one row are written as one.
    pub inserts: u64,
    /// The same.
    pub updates: u64,
    /// The same.
    pub deletes: u64,
    /// The same.
    pub truncates: u64,
    /// The position in the log, as the source's own tools show it.
    pub position: String,
    /// How long ago the source has committed the last change that the target has got. It is 0 if
    /// nothing is waiting.
    pub lag_seconds: f64,
    /// The size of the log that the source keeps only for this job, if it keeps any.
    pub retained_bytes: Option<u64>,
}

impl ChangeReport {
    /// The number of changes of all kinds.
    pub fn count(&self) -> u64 {
        self.inserts + self.updates + self.deletes + self.truncates
    }
}

/// How a target compares with its source.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verification {
    /// The table, if the job has many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Whether it holds the same rows, each as often.
    #[serde(rename = "equal")]
    pub is_equal: bool,
    /// The rows that the source gave, less the dirty and the filtered.
    pub source_rows: u64,
    /// The rows that the target holds.
    pub target_rows: u64,
    /// The columns whose checksums differ.
    pub differing_columns: Vec<String>,
}

/// What set a job's pace.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The reader, with the transformers.
    Reader,
    /// The writer.
    Writer,
    /// The job's rate limit.
    Throttle,
}

/// Something that the user should know.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// What happened.
    pub message: String,
    /// How often.
    pub count: u64,
}

fn error_as_json<S: Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    let json =
        |error: &Error| serde_json::json!({"message": error.message(), "help": error.remedy()});
    error.as_ref().map(json).serialize(to)
}

fn time_as_json<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    DateTime::<Utc>::from(*time).to_rfc3339_opts(SecondsFormat::Millis, true).serialize(to)
}

fn error_from_json<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Error>, D::Error> {
    #[derive(Deserialize)]
    struct Told {
        message: String,
        help: Option<String>,
    }
    let Told { message, help } = Told::deserialize(from)?;
    Ok(Some(help.into_iter().fold(Error::new(message), Error::help)))
}

fn time_from_json<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    let time = DateTime::parse_from_rfc3339(&String::deserialize(from)?);
    time.map(SystemTime::from).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_is_cut_off_says_that_its_commit_may_be_half_done() {
        let report = Report::invalid(Error::new("")).abandoned();
        assert_eq!(report.status, Status::Cancelled);
        assert!(serde_json::to_string(&report).unwrap().contains("a part of the new rows"));
    }
}
