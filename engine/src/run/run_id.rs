//! Makes a scheduler's retry safe: a run whose id has succeeded before only repeats its report.
//!
//! The state folder has a file `runs/MONTH/HASH` for each id, from the first attempt until the end
//! of the next month. Later releases must read what this one writes.

use chrono::{Months, Utc};
use serde::{Deserialize, Serialize};

use super::epoch::Epoch;
use super::pipeline::Flow;
use super::setup::Setup;
use crate::journal::hash;
use crate::state::{self, StateStore};
use crate::{Error, Report, Result};

const VERSION: u32 = 1;
const FOLDER: &str = "runs";

#[derive(Deserialize, Serialize)]
struct RunRecord {
    version: u32,
    /// The hash of the job's text.
    job: String,
    /// Missing until an attempt has succeeded.
    report: Option<Report>,
}

pub(super) struct RunId {
    store: Box<dyn StateStore>,
    name: String,
    job: String,
    /// This month and the last one.
    months: [String; 2],
    earlier: Option<RunRecord>,
}

impl RunId {
    /// `None` for a run without one.
    pub fn open(setup: &Setup) -> Result<Option<Self>> {
        let (Some(id), Some(journal)) = (&setup.options.run_id, &setup.options.journal) else {
            return Ok(None);
        };
        let store = state::open(&journal.folder, setup.remote, &setup.context.uncancellable())?;
        let (name, today) = (hash(id.as_bytes()), Utc::now().date_naive());
        let months = [today, today - Months::new(1)].map(|day| day.format("%Y-%m").to_string());
        let mut earlier = None;
        for month in months.iter().rev() {
            if let Some(bytes) = store.read(&format!("{FOLDER}/{month}/{name}"))? {
                earlier = Some(parse(&bytes)?);
            }
        }
        let job = hash(setup.file.to_own_masked_json().to_string().as_bytes());
        Ok(Some(Self { store, name, job, months, earlier }))
    }

    /// Whether an earlier attempt has used this state folder.
    pub fn is_known(&self) -> bool {
        self.earlier.is_some()
    }

    pub fn earlier_success(&self) -> Result<Option<Report>> {
        match &self.earlier {
            Some(RunRecord { job, report: Some(_), .. }) if *job != self.job => {
                Err(Error::new("another job has succeeded under this `--run-id`")
                    .help("give each job an id of its own"))
            }
            earlier => Ok(earlier.as_ref().and_then(|record| record.report.clone())),
        }
    }

    pub fn record(&self, success: Option<&Report>) -> Result<()> {
        let record =
            RunRecord { version: VERSION, job: self.job.clone(), report: success.cloned() };
        let bytes = serde_json::to_vec(&record).map_err(Error::new)?;
        self.store.write(&format!("{FOLDER}/{}/{}", self.months[0], self.name), &bytes)
    }

    pub fn forget_old_ones(&self) -> Result<()> {
        for month in self.store.names(FOLDER)?.iter().filter(|month| **month < self.months[1]) {
            self.store.remove(&format!("{FOLDER}/{month}"))?;
        }
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<RunRecord> {
    let record = serde_json::from_slice::<RunRecord>(bytes).ok();
    record.filter(|record| record.version <= VERSION).ok_or_else(|| {
        Error::new("the record of this `--run-id` is damaged, or a newer release has written it")
            .help("use that release, or check the target and give another id")
    })
}

/// Without the journal of the earlier attempt, an append could load its rows twice.
pub(super) fn check_blind_retry(epoch: &Epoch<'_>, flows: &[Flow]) -> Result<()> {
    if !epoch.is_blind_retry || epoch.entries().iter().any(|entry| entry.has_rows()) {
        return Ok(());
    }
    for (pipeline, flow) in epoch.pipelines.iter().zip(flows) {
        let (job, has_position) = (&epoch.setup.context, pipeline.key.is_some());
        if !has_position && pipeline.only_appends(flow, job)? && !pipeline.writer.is_empty(job)? {
            return Err(Error::new(
                "this is a retry of an append, and the earlier attempt has left no record on this machine",
            )
            .help(
                "check whether its rows are in the target before you start the job anew; \
                 a `--state-dir` that all machines share, such as a URL, lets any of them retry",
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole_and_a_later_one_is_refused() {
        let report = include_str!("version-1.run.json");
        let record = parse(report.as_bytes()).unwrap();
        assert_eq!(record.report.unwrap().records.committed, 300);
        assert!(parse(report.replacen(r#""version":1"#, r#""version":2"#, 1).as_bytes()).is_err());
    }
}
