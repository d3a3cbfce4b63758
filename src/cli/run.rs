//! `run` and `copy`: a job from its file to its exit status.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use datax_arrow::{Error, Job, Options, Report, Result, Run, Status, registry};

use super::args::RunArgs;
use super::progress::Progress;
use super::signals::Signals;
use super::{datax_summary, summary};

pub fn run(load: impl FnOnce() -> Result<Job>, args: &RunArgs) -> ExitCode {
    try_run(load, args).unwrap_or_else(|error| {
        log::error!("{error}");
        ExitCode::FAILURE
    })
}

fn try_run(load: impl FnOnce() -> Result<Job>, args: &RunArgs) -> Result<ExitCode> {
    let options = args.options();
    let signals = Signals::watch(options.stop.clone())?;
    let job = load();
    // Opened first: a job must not commit and then fail over its report, nor leave an old one.
    let report_file = args.report.as_deref().map(ReportFile::create).transpose()?;

    let report = job.and_then(|job| execute(job, options)).unwrap_or_else(Report::invalid);
    summary::log(&report);
    datax_summary::print_end(&report);
    report_file.map(|file| file.write(&report)).transpose()?;
    Ok(match (report.status, signals.exit_status()) {
        (Status::Succeeded, _) => ExitCode::SUCCESS,
        (_, Some(status)) => status.into(),
        _ => ExitCode::FAILURE,
    })
}

fn execute(job: Job, options: Options) -> Result<Report> {
    let run = Run::new(job, &registry(), options)?;
    Ok(run.execute(&Progress::new()))
}

struct ReportFile<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> ReportFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let file = File::create(path).map_err(|error| cannot_write(path, error))?;
        Ok(Self { path, file })
    }

    fn write(mut self, report: &Report) -> Result<()> {
        let json = serde_json::to_string_pretty(report).map_err(Error::new)? + "\n";
        self.file.write_all(json.as_bytes()).map_err(|error| cannot_write(self.path, error))
    }
}

fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::new(format!("cannot write the report {}: {error}", path.display()))
        .help("give `--report` a file in a folder that exists and has room")
}
