//! The files that a run writes beside its target: the report, the rejects, the metrics and the log.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Job, LocalFiles, Result};

use super::args::ReportArgs;
use super::home::registry;
use super::{console, load, metrics};

/// Each by its whole path, since a worker moves to the folder of its plan.
pub struct SideFiles {
    pub report: Option<PathBuf>,
    /// A file, or an address to serve them at.
    pub metrics: Option<String>,
    rejects: Option<PathBuf>,
    log: Option<PathBuf>,
}

impl SideFiles {
    pub fn new(output: &ReportArgs, rejects: Option<&Path>) -> Self {
        let whole = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let metrics = output.metrics.as_ref().map(|place| match metrics::address(place) {
            Some(_) => place.clone(),
            None => whole(place.as_ref()).display().to_string(),
        });
        Self {
            report: output.report.as_deref().map(whole),
            metrics,
            rejects: rejects.map(whole),
            log: console::log_path(),
        }
    }

    /// Fails if one of them is a file of the `job`, or is named twice. That one is then not written.
    /// The job is `None` if it could not be read.
    pub fn check(&mut self, job: Option<&Job>) -> Result<()> {
        let metrics = self.metrics.as_deref().filter(|place| metrics::address(place).is_none());
        let metrics = metrics.map(PathBuf::from);
        let named = [
            ("--log-file", self.log.clone()),
            ("--report", self.report.clone()),
            ("--metrics", metrics),
            ("--rejects", self.rejects.clone()),
        ];
        if named.iter().all(|(_, path)| path.is_none()) {
            return Ok(());
        }
        let in_use = job.map_or_else(LocalFiles::unknown, |job| LocalFiles::of(job, &registry()));
        if let Some(job_file) = load::job_file() {
            in_use.add(job_file, None);
        }
        let mut outcome = Ok(());
        for (flag, path) in named {
            // A device such as /dev/null holds nothing to lose.
            let Some(path) = path.filter(|path| path.is_file() || !path.exists()) else { continue };
            let checked = in_use.check_is_other(flag, &path);
            let may_be_source = in_use.is_partial() && !is_empty_or_ours(&path);
            match flag {
                "--log-file" if checked.is_err() => console::drop_log_file(),
                "--report" if checked.is_err() || may_be_source => self.report = None,
                "--metrics" if checked.is_err() || may_be_source => self.metrics = None,
                _ => {}
            }
            in_use.add(&path, None);
            outcome = outcome.and(checked);
        }
        outcome
    }
}

/// Whether `path` holds nothing, or starts like a report or like metrics.
fn is_empty_or_ours(path: &Path) -> bool {
    let mut top = Vec::new();
    if File::open(path).and_then(|file| file.take(256).read_to_end(&mut top)).is_err() {
        return true;
    }
    let top = String::from_utf8_lossy(&top);
    let is_report = top.starts_with('{') && top.contains("\"status\"");
    top.trim().is_empty() || is_report || top.starts_with("# HELP datax_arrow_")
}
