//! Tells how a run has ended, once: in the log, in the metrics, and in the `--report` file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use datax_arrow_engine::{Error, Report, Result, Status, mask_secrets};

use super::console::{self, BAR};
use super::metrics::Metrics;
use super::{datax_summary, summary};

pub struct Outcome {
    has_journal: bool,
    file: OnceLock<(PathBuf, File)>,
    metrics: OnceLock<Metrics>,
    latest: Mutex<Option<Report>>,
    told: OnceLock<(Status, Result<()>)>,
}

impl Outcome {
    pub fn new(has_journal: bool) -> Self {
        Self {
            has_journal,
            file: OnceLock::new(),
            metrics: OnceLock::new(),
            latest: Mutex::default(),
            told: OnceLock::new(),
        }
    }

    pub fn write_to(&self, path: &Path) -> Result<()> {
        let file = File::create(path).map_err(|error| cannot_write(path, error))?;
        self.file.get_or_init(|| (path.to_owned(), file));
        Ok(())
    }

    pub fn publish_to(&self, metrics: Metrics) {
        self.metrics.get_or_init(|| metrics);
    }

    pub fn has_metrics(&self) -> bool {
        self.metrics.get().is_some()
    }

    /// Keeps the counts, should the run not end in time.
    pub fn remember(&self, report: &Report) {
        *self.latest() = Some(report.clone());
        self.metrics.get().into_iter().for_each(|metrics| metrics.update(report));
    }

    /// After the first call, it only gives that one's result.
    pub fn tell(&self, report: &Report) -> Result<()> {
        self.told_once(report).1.clone()
    }

    pub fn is_told(&self) -> bool {
        self.told.get().is_some()
    }

    /// Writes only the report, for a success that has moved no rows.
    pub fn tell_quietly(&self, report: &Report) {
        self.told.get_or_init(|| (report.status, self.write(report)));
    }

    /// For a run that is not waited for any longer. Tells whether it has succeeded after all.
    pub fn abandon(&self) -> bool {
        let latest = self.latest().take();
        let mut report = latest.unwrap_or_else(|| Report::invalid(Error::new(""))).abandoned();
        report.resumable = self.has_journal;
        matches!(self.told_once(&report), (Status::Succeeded, Ok(())))
    }

    fn told_once(&self, report: &Report) -> &(Status, Result<()>) {
        self.told.get_or_init(|| {
            BAR.finish_and_clear();
            summary::log(report);
            if report.resumable && report.verification.iter().all(|found| found.is_equal) {
                tracing::warn!("to go on from here: {}", resuming_command());
            }
            if console::is_json() {
                console::log_report("ended", report);
            }
            datax_summary::print_end(report);
            self.metrics.get().into_iter().for_each(|metrics| metrics.update(report));
            (report.status, self.write(report))
        })
    }

    fn write(&self, report: &Report) -> Result<()> {
        let Some((path, file)) = self.file.get() else { return Ok(()) };
        let json = serde_json::to_string_pretty(report).map_err(Error::new)? + "\n";
        (&mut &*file).write_all(json.as_bytes()).map_err(|error| cannot_write(path, error))
    }

    fn latest(&self) -> MutexGuard<'_, Option<Report>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn resuming_command() -> String {
    let words = std::env::args_os().map(|word| mask_secrets(&word.to_string_lossy()));
    let words: Vec<String> =
        words.filter(|word| word != "--resume" && word != "--restart").collect();
    shlex::try_join(words.iter().map(String::as_str).chain(["--resume"])).unwrap_or_default()
}

fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::new(format!("cannot write the report {}: {error}", path.display()))
        .help("give `--report` a file in a folder that exists and has room")
}
