//! A run in one process, from its `preHandler`s to its report.

use super::epoch::Epoch;
use super::pipeline::Pipeline;
use super::recovery::{self, AFRESH};
use super::run_id::RunId;
use super::setup::Setup;
use super::steps::{Checked, Finished};
use super::{Observer, abort, appends, capture, init, new_input};
use crate::journal::Record;
use crate::{ErrorKind, Report, Result, TargetLock};

pub(super) fn execute(setup: &Setup, contents: Vec<Pipeline>, observer: &dyn Observer) -> Report {
    setup.warn_of_few_channels();
    let mut report = setup.new_report();
    let (mut epoch, run_id) = match open(setup, contents) {
        Ok(Opened::Unfinished(both)) => *both,
        Ok(Opened::Succeeded(report)) => {
            tracing::info!("an earlier attempt of this run has succeeded, and this is its report");
            observer.ended(&report);
            return *report;
        }
        Err(error) => return setup.end(report.ended(Err(error)), observer),
    };
    // They may bring the new input that a run which has only its commit left must look for.
    if !epoch.journal.history().is_handled || epoch.is_sealed() {
        report = setup.run_pre_handlers(report);
    }
    if report.error.is_none() {
        let outcome = move_rows(&mut epoch, &mut report, observer);
        report = report.ended(outcome.map(drop));
    }
    let mut report = setup.run_post_handlers(report);
    if let Some(run_id) = run_id.filter(|_| report.error.is_none())
        && let Err(error) = run_id.record(Some(&setup.stamp(report.clone())))
    {
        report = report.ended(Err(error));
    }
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

enum Opened<'a> {
    Unfinished(Box<(Epoch<'a>, Option<RunId>)>),
    Succeeded(Box<Report>),
}

fn open(setup: &Setup, contents: Vec<Pipeline>) -> Result<Opened<'_>> {
    let (mut epoch, run_id) = (Epoch::new(setup, contents)?, RunId::open(setup)?);
    if let Some(run_id) = &run_id {
        if let Some(report) = run_id.earlier_success()? {
            return Ok(Opened::Succeeded(Box::new(report)));
        }
        epoch.is_blind_retry = setup.options.may_lack_earlier_attempt && !run_id.is_known();
    }
    if let Some(options) = &setup.options.journal {
        recovery::open_journal(&epoch, options)?;
    }
    if let Some(run_id) = run_id.as_ref().filter(|_| !epoch.is_blind_retry) {
        run_id.forget_old_ones()?;
        run_id.record(None)?;
    }
    Ok(Opened::Unfinished(Box::new((epoch, run_id))))
}

/// Takes the run to its end. If an earlier one had cut its source, it then loads what is new since.
fn move_rows(
    epoch: &mut Epoch<'_>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let _locks = lock_targets(epoch)?;
    if let Some(options) = epoch.setup.capture {
        return capture::run(epoch, options, report, observer);
    }
    let entries = epoch.entries();
    let was_committed = entries.iter().all(|entry| entry.published.is_some());
    let is_old_increment = epoch.pipelines.iter().all(|pipeline| pipeline.key.is_some())
        && entries.iter().any(|entry| entry.has_rows());
    let may_have_new_input = epoch.is_sealed() || is_old_increment;
    let finished = finish_epoch(epoch, report, observer)?;
    if !may_have_new_input {
        return Ok(finished);
    }
    let Some(carried_over) = new_input::find(epoch)? else { return Ok(finished) };

    tracing::info!("the earlier run is finished; loading what is new since");
    recovery::start_afresh(epoch)?;
    for (entry, parts) in carried_over.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        epoch.journal.record(Record::CarriedOver { entry, parts })?;
    }
    epoch.renew_plugins()?;
    let earlier = std::mem::replace(report, epoch.setup.new_report());
    let outcome = finish_epoch(epoch, report, observer);
    if !was_committed {
        report.include(earlier);
    }
    outcome
}

fn lock_targets(epoch: &Epoch<'_>) -> Result<Vec<TargetLock>> {
    let mut locks = Vec::new();
    for (entry, pipeline) in epoch.pipelines.iter().enumerate() {
        if entry == 0 || epoch.pipelines[entry - 1].content != pipeline.content {
            let watermark = pipeline.key.as_ref().map(|key| key.key.as_str());
            locks.extend(pipeline.writer.lock(watermark, &epoch.setup.context)?);
        }
    }
    Ok(locks)
}

fn finish_epoch(
    epoch: &mut Epoch<'_>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let was_sealed = epoch.is_sealed();
    let outcome = take_steps(Checked::new(epoch)?, report, observer);
    if outcome.is_err() && init::widen_guesses(epoch)? {
        recovery::start_afresh(epoch)?;
        *report = epoch.setup.new_report();
        return take_steps(Checked::new(epoch)?, report, observer);
    }
    let error = match outcome {
        Err(error) if was_sealed => error,
        outcome => return outcome,
    };
    // A kill can break a staged file, as when a store drops an upload that it was completing.
    if !epoch.is_sealed() {
        epoch.setup.context.warn(format!("the rows are loaded again: {}", error.message()));
        report.messages.clear();
        epoch.renew_plugins()?;
        return take_steps(Checked::new(epoch)?, report, observer);
    }
    if error.kind() == ErrorKind::Fatal && epoch.entries().iter().any(|it| it.published.is_none()) {
        let remedy = error.remedy().unwrap_or("remove the cause".to_owned());
        return Err(error.help(format!("{remedy}\nhelp: to give up this commit, {AFRESH}")));
    }
    Err(error)
}

fn take_steps(
    checked: Checked<'_>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let epoch = checked.epoch;
    if epoch.can_start_again() {
        epoch.setup.context.guesses.allow_starting_again();
    }
    let commit = || checked.prepare()?.load(report, observer)?.seal()?.commit(report);
    match commit() {
        Ok(committed) => committed.finish(report),
        Err(failure) => {
            abort::abort(epoch, &failure);
            Err(failure.error)
        }
    }
}
