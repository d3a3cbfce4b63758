//! The commands that end in a report: from their signals and metrics to their exit status.

use std::process::ExitCode;
use std::sync::Arc;

use datax_arrow_engine::{Job, Options, Report, Result, Run, Status};

use super::args::{JobArgs, ReportArgs, RunArgs, TaskArgs};
use super::console;
use super::home::registry;
use super::metrics::{Labels, Metrics};
use super::outcome::Outcome;
use super::progress::Progress;
use super::side_files::SideFiles;
use super::signals::Signals;

pub fn run(name: String, load: impl FnOnce() -> Result<Job>, args: &RunArgs) -> Result<ExitCode> {
    let (output, labels) = (&args.tasks.output, Labels::of_job(name));
    supervise(output, labels, args.options(), load, |job, options, progress| {
        Ok(Run::new(job, &registry(), options)?.execute(progress))
    })
}

pub fn verify(job: &JobArgs, args: &TaskArgs) -> Result<ExitCode> {
    supervise(
        &args.output,
        Labels::of_job(job.name()),
        args.options(),
        || job.load(),
        |job, options, progress| Ok(Run::new(job, &registry(), options)?.verify(progress)),
    )
}

/// Has `act` work on what `load` gives. A failure of either still ends in a report.
pub fn supervise<T: AsRef<Job>>(
    output: &ReportArgs,
    labels: Labels,
    options: Options,
    load: impl FnOnce() -> Result<T>,
    act: impl FnOnce(T, Options, &Progress<'_>) -> Result<Report>,
) -> Result<ExitCode> {
    // Before the signals are ours, so that Ctrl-C ends a wait for standard input.
    let mut files = SideFiles::new(output, options.rejects.as_deref());
    let loaded = load();
    let checked = files.check(loaded.as_ref().ok().map(T::as_ref));
    console::open_log_file()?;
    let outcome = Arc::new(Outcome::new(options.journal.is_some()));
    let signals = Signals::watch(options.stop.clone(), outcome.clone())?;
    // Opened first: a job must not commit and then fail over its report, nor leave an old one.
    files.report.as_deref().map(|path| outcome.write_to(path)).transpose()?;
    let metrics = files.metrics.as_deref().map(|place| Metrics::start(place, labels)).transpose();

    let report = metrics.and_then(|metrics| {
        metrics.into_iter().for_each(|metrics| outcome.publish_to(metrics));
        checked?;
        act(loaded?, options, &Progress::new(&outcome))
    });
    let report = report.unwrap_or_else(Report::invalid);
    outcome.tell(&report)?;
    Ok(match (report.status, signals.exit_status()) {
        (Status::Succeeded, _) => ExitCode::SUCCESS,
        (_, Some(status)) => status.into(),
        _ => ExitCode::FAILURE,
    })
}
