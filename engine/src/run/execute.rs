//! A run in one process, from its `preHandler`s to its report.

use super::epoch::Epoch;
use super::pipeline::Pipeline;
use super::setup::Setup;
use super::steps::{Checked, Finished};
use super::{Observer, abort, appends, incremental, recovery};
use crate::{Report, Result};

pub(super) fn execute(setup: &Setup, contents: Vec<Pipeline>, observer: &dyn Observer) -> Report {
    setup.warn_of_few_channels();
    let mut report = setup.new_report();
    let mut epoch = match open(setup, contents) {
        Ok(epoch) => epoch,
        Err(error) => return setup.end(report.ended(Err(error)), observer),
    };
    if !epoch.journal.history().is_handled {
        report = setup.run_pre_handlers(report);
    }
    if report.error.is_none() {
        let outcome = move_rows(&mut epoch, &mut report, observer);
        report = report.ended(outcome.map(drop));
    }
    let mut report = setup.run_post_handlers(report);
    report.resumable =
        report.error.is_some() && epoch.journal.is_stored() && recovery::is_journal_needed(&epoch);
    let report = setup.end(report, observer);
    if !report.resumable
        && let Err(error) = epoch.journal.clear().and_then(|()| appends::withdraw(&epoch))
    {
        tracing::warn!("{}", error.message());
    }
    report
}

fn open(setup: &Setup, contents: Vec<Pipeline>) -> Result<Epoch<'_>> {
    let mut epoch = Epoch::new(setup, contents)?;
    if let Some(options) = &setup.options.journal {
        recovery::open_journal(&epoch, options)?;
    }
    incremental::load_watermarks(&mut epoch)?;
    Ok(epoch)
}

fn move_rows(
    epoch: &mut Epoch<'_>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let was_sealed = epoch.is_sealed();
    match take_steps(Checked::new(epoch)?, report, observer) {
        // A kill can break a staged file, as when a store drops an upload that it was completing.
        Err(error) if was_sealed && !epoch.is_sealed() => {
            epoch.setup.context.warn(format!("the rows are loaded again: {}", error.message()));
            report.messages.clear();
            epoch.renew_plugins()?;
            incremental::load_watermarks(epoch)?;
            take_steps(Checked::new(epoch)?, report, observer)
        }
        outcome => outcome,
    }
}

fn take_steps(
    checked: Checked<'_>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let epoch = checked.epoch;
    let commit = || checked.prepare()?.load(report, observer)?.seal()?.commit(report);
    match commit() {
        Ok(committed) => committed.finish(report),
        Err(failure) => {
            abort::abort(epoch, &failure);
            Err(failure.error)
        }
    }
}
