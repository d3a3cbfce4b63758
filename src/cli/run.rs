//! `run`, `copy` and `verify`: a job from its file to its exit status.

use std::process::ExitCode;
use std::sync::Arc;

use datax_arrow::{Job, Observer, Options, Report, Result, Run, Status, registry};

use super::args::{RunArgs, TaskArgs};
use super::outcome::Outcome;
use super::progress::Progress;
use super::signals::Signals;

type Action = fn(Run, &dyn Observer) -> Report;

pub fn run(load: impl FnOnce() -> Result<Job>, args: &RunArgs) -> ExitCode {
    exit_code(perform(load, &args.tasks, args.options(), Run::execute))
}

pub fn verify(load: impl FnOnce() -> Result<Job>, args: &TaskArgs) -> ExitCode {
    exit_code(perform(load, args, args.options(), Run::verify))
}

fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        log::error!("{error}");
        ExitCode::FAILURE
    })
}

fn perform(
    load: impl FnOnce() -> Result<Job>,
    args: &TaskArgs,
    options: Options,
    action: Action,
) -> Result<ExitCode> {
    let outcome = Arc::new(Outcome::new(options.journal.is_some()));
    let signals = Signals::watch(options.stop.clone(), outcome.clone())?;
    let job = load();
    // Opened first: a job must not commit and then fail over its report, nor leave an old one.
    args.report.as_deref().map(|path| outcome.write_to(path)).transpose()?;

    let report = match job.and_then(|job| Run::new(job, &registry(), options)) {
        Ok(run) => action(run, &Progress::new(&outcome)),
        Err(error) => Report::invalid(error),
    };
    outcome.tell(&report)?;
    Ok(match (report.status, signals.exit_status()) {
        (Status::Succeeded, _) => ExitCode::SUCCESS,
        (_, Some(status)) => status.into(),
        _ => ExitCode::FAILURE,
    })
}
