//! A run of a job with `changes`.
//!
//! Each table has a position in the source's log, which only its target keeps. A *pass* reads those
//! positions. It loads the tables that lack one, as an ordinary epoch that commits the position of
//! its snapshot. If none does, it applies the log. Whatever ends a pass early, from a lost
//! connection to a new column, is met by another pass with new plugins.

mod drain;
mod log_rows;
mod mirror_rows;
mod survey;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use self::survey::{Survey, Wishes};
use self::window::Window;
use super::dirty::DirtyRows;
use super::epoch::Epoch;
use super::setup::CaptureOptions;
use super::steps::{Checked, Failure, Finished};
use super::{Observer, abort, init, recovery, transfer, verify};
use crate::changes::{CaptureMode, Phase};
use crate::journal::NextWatermark;
use crate::{Backoff, Error, ErrorKind, Interruption, Report, Result};

/// A job that follows its source has tables loaded again no more often than this.
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);

struct CaptureRun<'a, 'setup> {
    epoch: &'a mut Epoch<'setup>,
    mode: CaptureMode,
    report: &'a mut Report,
    observer: &'a dyn Observer,
    dirty: DirtyRows,
    wishes: Wishes,
    /// Whether the plugins have been used, and the journal may have something to clear.
    is_used: bool,
    has_failed: bool,
    /// Whether both servers have answered. Before that, a wrong address must fail at once.
    is_connected: bool,
    /// The offset that this run has to reach.
    end: Option<u64>,
    /// The tables that were loaded again since all were last at one position.
    reloaded: BTreeMap<String, String>,
    last_reload: Option<Instant>,
    loads: usize,
    /// What the source knows the job by.
    name: String,
}

/// How a pass has ended.
enum Pass {
    /// Another has to follow.
    Again,
    CaughtUp,
    /// The target has rows, and the source no log for them. It may have been cut over before.
    Unlinked(String),
}

/// For a dry run: checks the source's log, and finds out what a run would do with each table.
pub(super) fn check(epoch: &mut Epoch<'_>) -> Result<()> {
    if epoch.setup.capture.is_none() {
        return Ok(());
    }
    let mut survey = Survey::read(epoch)?;
    survey.capture.check(&survey.name, &epoch.setup.context)?;
    survey.assign_phases(epoch, &Wishes::default())
}

pub(super) fn run(
    epoch: &mut Epoch<'_>,
    CaptureOptions { mode, verifies }: CaptureOptions,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Finished> {
    let mut dirty = transfer::dirty_rows(epoch)?;
    dirty.keeps_file = false;
    dirty.take_up(&[], &epoch.setup.context)?;
    let mut run = CaptureRun {
        epoch,
        mode,
        report,
        observer,
        dirty,
        wishes: Wishes::default(),
        is_used: false,
        has_failed: false,
        is_connected: false,
        end: None,
        reloaded: BTreeMap::new(),
        last_reload: None,
        loads: 0,
        name: String::new(),
    };
    if mode == CaptureMode::Release {
        run.name = survey::stored_name(run.epoch);
        return run.release();
    }
    let unlinked = run.catch_up()?;
    if verifies {
        run.verify(unlinked)?;
    }
    if mode == CaptureMode::Cutover {
        run.retrying(CaptureRun::complete_schema)?;
        return run.release();
    }
    Ok(Finished)
}

impl CaptureRun<'_, '_> {
    /// Applies the log up to now. Tells why the target follows none, if that is so.
    fn catch_up(&mut self) -> Result<Option<String>> {
        self.end = None;
        loop {
            match self.retrying(Self::pass)? {
                Pass::Again => {}
                Pass::CaughtUp => return Ok(None),
                Pass::Unlinked(cause) => return Ok(Some(cause)),
            }
        }
    }

    /// Takes a step with new plugins, and again for as long as a server may be away.
    fn retrying<T>(&mut self, step: fn(&mut Self) -> Result<T>) -> Result<T> {
        let job = &self.epoch.setup.context;
        let pauses = || Backoff::new(u32::MAX, Duration::from_millis(100), Duration::from_secs(5));
        let mut outage = None;
        loop {
            let progress = self.progress();
            let error = match self.renew().and_then(|()| step(self)) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Conflict) =>
                {
                    error
                }
                outcome => return outcome,
            };
            self.has_failed = true;
            outage.take_if(|_| self.progress() != progress);
            let (since, pauses) = outage.get_or_insert_with(|| (Instant::now(), pauses()));
            if !self.is_connected || since.elapsed() >= job.outage_timeout() {
                return Err(error);
            }
            tracing::warn!("going on from the target's position: {}", error.message());
            job.sleep(pauses.next().unwrap_or_default())?;
        }
    }

    /// It differs once anything has been committed.
    fn progress(&self) -> (usize, Option<String>) {
        (self.loads, self.report.changes.as_ref().map(|changes| changes.position.clone()))
    }

    fn renew(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_used, true) {
            if self.has_failed {
                recovery::clear_own(self.epoch)?;
                self.has_failed = false;
            }
            self.epoch.renew_tables()?;
            recovery::start_afresh(self.epoch)?;
        }
        Ok(())
    }

    fn pass(&mut self) -> Result<Pass> {
        let job = &self.epoch.setup.context;
        let mut survey = Survey::read(self.epoch)?;
        self.name.clone_from(&survey.name);
        if self.mode == CaptureMode::Cutover
            && let Some(cause) = survey.why_unlinked(self.epoch)?
        {
            return Ok(Pass::Unlinked(cause));
        }
        // It comes before the definitions are read, so that those show every change before it.
        let end = match self.end {
            Some(end) => Ok(end),
            None => survey.capture.log_end(job),
        };
        survey.capture.leave_others(&survey.name, job)?;
        survey.capture.check(&survey.name, job)?;
        let end = *self.end.insert(end?);
        self.is_connected = true;
        survey.assign_phases(self.epoch, &self.wishes)?;
        self.check_rules(&survey.changed_rules)?;
        if survey.phases.iter().any(|phase| *phase != Phase::Follow) {
            self.load(&survey)?;
            return Ok(Pass::Again);
        }
        self.follow(survey, end)
    }

    /// They change no row, so only the cutover has to stop for them.
    fn check_rules(&self, changed: &[String]) -> Result<()> {
        let setup = self.epoch.setup;
        if changed.is_empty() || (self.mode == CaptureMode::Cutover && setup.options.restart) {
            return Ok(());
        }
        let cause = format!("since the first load, {}", changed.join("; "));
        let remedy = "change the target alike, and add `--restart` to the cutover to say so";
        if self.mode == CaptureMode::Cutover {
            return Err(Error::new(cause).help(remedy));
        }
        setup.context.warn(format!("{cause}; {remedy}"));
        Ok(())
    }

    fn load(&mut self, survey: &Survey) -> Result<()> {
        let setup = self.epoch.setup;
        let (job, mut report) = (&setup.context, setup.new_report());
        let checked = Checked::new(self.epoch)?;
        let epoch = checked.epoch;
        let starts_afresh = survey.starts_afresh;
        let take_steps = || -> Result<_, Failure> {
            let position = survey.capture.snapshot(&survey.name, starts_afresh, job)?;
            tracing::info!("the snapshot is at {} in the source's log", position.label);
            for (entry, advance) in survey.advances_to(&position, epoch)? {
                let pipeline = &epoch.pipelines[entry];
                if let Some((captured, key)) = pipeline.captured.as_ref().zip(pipeline.key.clone())
                {
                    captured.offset.store(position.offset, Ordering::Relaxed);
                    let advance = Arc::new(advance);
                    captured.position.get_or_init(|| NextWatermark {
                        key,
                        advance,
                        is_kept_in_target: true,
                    });
                }
            }
            checked.prepare()?.load(&mut report, self.observer)?.seal()?.commit(&mut report)
        };
        let outcome = match take_steps() {
            Ok(committed) => committed.finish(&mut report).map(drop),
            Err(failure) => {
                abort::abort(epoch, &failure);
                // No table could go on from the log that the source would keep from now on.
                if starts_afresh
                    && !epoch.is_sealed()
                    && let Err(error) = survey
                        .capture
                        .release(&survey.name, &job.uncancellable().without_outage_timeout())
                {
                    job.warn(format!(
                        "the source keeps its log until `--release`: {}",
                        error.message()
                    ));
                }
                Err(failure.error)
            }
        };
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
            return outcome;
        }
        self.dirty.count(report.records.dirty);
        self.report.add_load(report);
        outcome?;
        self.loads += 1;
        self.wishes.reload.clear();
        self.wishes.just_loaded.extend(survey.loaded_tables(self.epoch));
        Ok(())
    }

    fn follow(&mut self, survey: Survey, end: u64) -> Result<Pass> {
        let flows = init::init(self.epoch)?;
        let epoch = &*self.epoch;
        for (entry, flow) in flows.iter().enumerate() {
            if !flow.load.statements.is_empty() {
                epoch.pipelines[entry].writer.prepare(&epoch.context_of(entry))?;
            }
        }
        let Survey { capture, tables, .. } = survey;
        let mut window = Window::new(epoch, &flows, tables, &self.dirty)?;
        let follows = self.mode == CaptureMode::Follow;
        let drained =
            drain::drain(&*capture, &mut window, (end, follows), self.report, self.observer);
        if window.has_been_level {
            self.reloaded.clear();
            self.wishes.just_loaded = BTreeSet::new();
        }
        let (tables, reason) = match drained? {
            None => return Ok(Pass::CaughtUp),
            Some(Interruption::Redefined) => return Ok(Pass::Again),
            Some(Interruption::Reload(tables, reason)) => (tables, reason),
            Some(Interruption::Unreadable(error)) if epoch.setup.options.restart => {
                ((0..flows.len()).collect(), error.message())
            }
            Some(Interruption::Unreadable(error)) => return Err(survey::with_way_out(error)),
        };
        // Loading them together keeps two busy tables from overtaking each other for ever.
        let name = |table: usize| epoch.pipelines[table].full_name();
        self.reloaded.extend(tables.into_iter().map(|table| (name(table), reason.clone())));
        self.wishes.reload.clone_from(&self.reloaded);
        if let Some(last) = self.last_reload.filter(|_| follows) {
            epoch.setup.context.sleep(RELOAD_INTERVAL.saturating_sub(last.elapsed()))?;
        }
        self.last_reload = Some(Instant::now());
        Ok(Pass::Again)
    }

    /// The comparison holds only if the log shows that nothing was written meanwhile.
    fn verify(&mut self, unlinked: Option<String>) -> Result<()> {
        let counts = |run: &Self| (run.loads, run.report.changes.as_ref().map(|it| it.count()));
        let (before, verdict) = (counts(self), self.retrying(Self::compare));
        if let Some(cause) = unlinked {
            return verdict.map_err(|error| {
                survey::with_way_out(
                    error.before(&format!(
                        "the target does not follow the source's log, since {cause}"
                    )),
                )
            });
        }
        if verdict.is_err() || self.mode == CaptureMode::Cutover {
            self.catch_up()?;
            if counts(self) != before {
                self.report.verification.clear();
                return Err(Error::new("the source is still being written to").help(
                    "stop its writers, and run this again; the target goes on following it",
                ));
            }
        }
        verdict
    }

    fn compare(&mut self) -> Result<()> {
        let setup = self.epoch.setup;
        let (content, mut report) =
            (self.epoch.pipelines[0].remake(&setup.context)?, setup.new_report());
        let verdict = verify::verify(setup, vec![content], &mut report, &());
        self.report.verification = report.verification;
        verdict
    }

    fn complete_schema(&mut self) -> Result<()> {
        for entry in 0..self.epoch.pipelines.len() {
            survey::set_phase(self.epoch, entry, Phase::Cutover, false);
        }
        init::init(self.epoch)?;
        let job = self.epoch.context_of(0);
        self.epoch.pipelines[0].writer.plan_schema(&job)?;
        self.epoch.pipelines[0].mirror().map_or(Ok(()), |mirror| mirror.complete_schema(&job))
    }

    /// The source comes first, since the positions tell what it knows the job by.
    fn release(&mut self) -> Result<Finished> {
        survey::capture_of(self.epoch)?.release(&self.name, &self.epoch.setup.context)?;
        tracing::info!("the source keeps nothing for this job any more");
        if let Some(changes) = &mut self.report.changes {
            changes.retained_bytes = None;
        }
        for (entry, pipeline) in self.epoch.pipelines.iter().enumerate() {
            if let Some(mirror) = pipeline.mirror() {
                mirror.forget(&survey::position_key(pipeline), &self.epoch.context_of(entry))?;
            }
        }
        Ok(Finished)
    }
}
