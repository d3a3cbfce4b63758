//! What becomes of dirty rows: they are counted against the limit, logged and kept.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::job::settings::ErrorLimit;
use crate::tally::Side;
use crate::{DirtyRow, Error, JobContext, Records, Result, mask_secrets};

/// The dirty rows of a whole job.
pub(crate) struct DirtyRows {
    limit: ErrorLimit,
    most_logged: u64,
    count: AtomicU64,
    file: Option<(PathBuf, Mutex<File>)>,
    first: OnceLock<String>,
    /// Whether the lines in the reject file are of earlier steps of this same run.
    pub keeps_file: bool,
}

/// The dirty rows of one attempt at a task. They are set aside until it is known to be the last.
pub(crate) struct AttemptRejects<'a> {
    pub job: &'a DirtyRows,
    spool: Mutex<Option<BufWriter<SpooledTempFile>>>,
}

/// One line of the reject file.
#[derive(Serialize)]
struct Reject<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<u64>,
    column: Option<&'a str>,
    reason: &'a str,
    record: &'a [Option<String>],
    side: Side,
    task: usize,
}

#[derive(Deserialize)]
struct OfTask {
    task: usize,
}

const LACKS_ROWS: &str =
    "the reject file lacks dirty rows of tasks that an earlier attempt finished";

impl DirtyRows {
    pub fn new(limit: ErrorLimit, most_logged: i64, rejects: Option<&Path>) -> Result<Self> {
        let create = |path: &Path| {
            // What a run that is resumed has written there is still needed.
            let file = File::options().append(true).create(true).open(path);
            let file = file.map_err(|error| cannot_write(path, &error))?;
            Ok::<_, Error>((path.to_owned(), Mutex::new(file)))
        };
        Ok(Self {
            limit,
            most_logged: most_logged.try_into().unwrap_or(u64::MAX),
            count: AtomicU64::new(0),
            file: rejects.map(create).transpose()?,
            first: OnceLock::new(),
            keeps_file: false,
        })
    }

    /// Starts from the dirty rows of the `reused` tasks, given by number and count. The reject file
    /// keeps their lines, and loses all others.
    pub fn take_up(&self, reused: &[(usize, u64)], job: &JobContext) -> Result<()> {
        let rows = reused.iter().map(|(_, rows)| rows).sum();
        self.count(rows);
        let Some((path, file)) =
            self.file.as_ref().filter(|(path, _)| path.is_file() && !self.keeps_file)
        else {
            return Ok(());
        };
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let tasks: HashSet<usize> = reused.iter().map(|(task, _)| *task).collect();
        let mut rewrite = || {
            let (mut spool, mut kept) = (BufWriter::new(SpooledTempFile::new(1 << 20)), 0);
            for line in BufReader::new(File::open(path)?).split(b'\n').take_while(|_| rows > 0) {
                let line = line?;
                if serde_json::from_slice(&line).is_ok_and(|OfTask { task }| tasks.contains(&task))
                {
                    spool.write_all(&line).and_then(|()| spool.write_all(b"\n"))?;
                    kept += 1;
                }
            }
            file.set_len(0)?;
            spool.rewind().and_then(|()| io::copy(spool.get_mut(), &mut *file)).map(|_| kept)
        };
        let kept = rewrite().map_err(|error| cannot_write(path, &error))?;
        if kept < rows {
            job.warn(LACKS_ROWS);
        }
        Ok(())
    }

    /// Whether anyone will see the next row. If not, its place and values need not be worked out.
    pub fn wants_details(&self) -> bool {
        self.file.is_some() || self.count.load(Ordering::Relaxed) < self.most_logged.max(1)
    }

    pub fn attempt(&self) -> AttemptRejects<'_> {
        AttemptRejects { job: self, spool: Mutex::default() }
    }

    /// Counts more rows, and tells how many there were before.
    pub fn count(&self, rows: u64) -> u64 {
        self.count.fetch_add(rows, Ordering::Relaxed)
    }

    /// Fails as soon as there are more dirty rows than `errorLimit.record`.
    pub fn check_count(&self) -> Result<()> {
        let count = self.count.load(Ordering::Relaxed);
        match self.limit.most_rows().filter(|limit| count > *limit) {
            None => Ok(()),
            Some(0) => {
                Err(self.passed("rows are dirty, and `errorLimit.record` allows none".into()))
            }
            Some(limit) => Err(self.passed(format!(
                "more rows are dirty than the {limit} that `errorLimit.record` allows"
            ))),
        }
    }

    /// Checks `errorLimit.percentage` at the end. As in DataX it counts only without `record`.
    pub fn check_share(&self, records: Records) -> Result<()> {
        let Records { dirty, written, .. } = records;
        match (self.limit.record, self.limit.percentage) {
            (None, Some(limit)) if dirty as f64 / (dirty + written) as f64 > limit => Err(self.passed(format!(
                "{dirty} of {} rows are dirty, more than the {limit} that `errorLimit.percentage` allows",
                dirty + written
            ))),
            _ => Ok(()),
        }
    }

    fn passed(&self, cause: String) -> Error {
        let first = self.first.get().map(|first| format!("; the first is {first}"));
        Error::new(cause + &first.unwrap_or_default())
            .help(
                "mend the rows, or allow some with `\"errorLimit\": {\"record\": 100}` in \
                 `job.setting` (`--max-errors 100` for `copy`); `--rejects FILE` keeps them",
            )
            .of_job()
    }
}

impl AttemptRejects<'_> {
    /// Counts, logs and keeps a row.
    pub fn record(&self, task: usize, side: Side, row: &DirtyRow) -> Result<()> {
        let describe = || match &row.column {
            Some(column) => format!("{}, column `{column}`: {}", row.location, row.reason),
            None => format!("{}: {}", row.location, row.reason),
        };
        self.job.first.get_or_init(describe);
        if self.job.count(1) < self.job.most_logged {
            tracing::warn!("dirty row: {}", mask_secrets(&describe()));
        }
        let Some((path, _)) = &self.job.file else { return Ok(()) };
        let (name, unit, number) = row.location.parts();
        let in_file = unit == "line";
        let reject = Reject {
            file: in_file.then_some(name),
            line: in_file.then_some(number),
            source: (!in_file).then_some(name),
            row: (!in_file).then_some(number),
            column: row.column.as_deref(),
            reason: &row.reason,
            record: &row.values,
            side,
            task,
        };
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        let spool = spool.get_or_insert_with(|| BufWriter::new(SpooledTempFile::new(1 << 20)));
        let written = serde_json::to_writer(&mut *spool, &reject).map_err(io::Error::from);
        written.and_then(|()| spool.write_all(b"\n")).map_err(|error| cannot_write(path, &error))
    }

    /// The same rows, to be kept after their task has gone. `None` if there are none.
    pub fn hand_to(self, job: &DirtyRows) -> Option<AttemptRejects<'_>> {
        let spool = self.spool.into_inner().unwrap_or_else(PoisonError::into_inner)?;
        Some(AttemptRejects { job, spool: Mutex::new(Some(spool)) })
    }

    /// Adds the rows to the reject file.
    pub fn keep(self) -> Result<()> {
        let spool = self.spool.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (Some(mut spool), Some((path, file))) = (spool, &self.job.file) else { return Ok(()) };
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let copied = spool.rewind().and_then(|()| io::copy(spool.get_mut(), &mut *file));
        copied.map(drop).map_err(|error| cannot_write(path, &error))
    }

    /// Counts an `earlier` attempt's rows in place of this one's `own`.
    pub fn replace(self, own: u64, earlier: u64, job: &JobContext) {
        if earlier > 0 && self.job.file.is_some() {
            job.warn(LACKS_ROWS);
        }
        self.job.count(earlier);
        self.withdraw(own);
    }

    /// Forgets the attempt's `rows`, which the next attempt will meet again.
    pub fn withdraw(self, rows: u64) {
        self.job.count.fetch_sub(rows, Ordering::Relaxed);
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot write the reject file {}: {error}", path.display()))
        .help("give `--rejects` a file in a folder that exists and has room")
        .of_job()
}
