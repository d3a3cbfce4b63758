//! The life of a job: preHandle, init, prepare, split, the tasks, commit, post and postHandle.
//!
//! Everything that can be checked is checked before `prepare`, the first step that changes anything.

mod appends;
mod attempt;
mod budget;
mod channel;
mod cluster;
mod commit;
mod counters;
mod dirty;
mod earlier;
mod handlers;
mod incremental;
mod input;
mod output;
mod pipeline;
mod plan;
mod preview;
mod recovery;
mod retry;
mod scheduler;
mod split;
mod tables;
mod task;
mod throttle;
mod transfer;
mod verify;

use std::collections::BTreeSet;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use budget::Budget;
pub use cluster::StoredPlan;
use dirty::DirtyRows;
use handlers::Handlers;
pub use input::Input;
pub use output::Output;
use pipeline::{Flow, Pipeline};
pub use plan::{Plan, PlannedTask, TaskGroup};
pub use preview::Preview;
pub use task::Task;
use tokio_util::sync::CancellationToken;
use transfer::{Purpose, Transfer};

use crate::convert::Conventions;
use crate::job::settings::{Rate, Settings};
use crate::journal::{Journal, Record};
use crate::{
    ByteSize, Job, JobContext, Journaling, OpenJournal, OpenState, Registry, Report, Result, Stage,
    TaskLayout,
};

/// What the caller can set from outside the job file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Replaces the job's channel count.
    pub channels: Option<NonZeroUsize>,
    /// Replaces `speed.byte`.
    pub max_rate: Option<ByteSize>,
    /// The memory for all channels together. By default, 60 % of the machine's or the container's.
    pub memory: Option<ByteSize>,
    /// A file that gets every dirty row, as JSON Lines.
    pub rejects: Option<PathBuf>,
    /// Without one, a run that is killed cannot be resumed, and leaves what it has staged.
    pub journal: Option<Journaling>,
    /// Whether to compare the target with the source after the commit.
    pub verify: bool,
    /// Whether to start afresh even beside rows that an earlier run has left in a table.
    pub restart: bool,
    /// Stops the run from another thread.
    pub stop: Stop,
}

/// Stops a run. Its tasks end, but a commit under way is finished.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    cancel: CancellationToken,
    is_suspended: Arc<AtomicBool>,
}

impl Stop {
    /// Asks the run to stop as if it had failed, and returns at once.
    pub fn request(&self) {
        self.cancel.cancel();
    }

    /// The same, but a run that has a journal keeps what its finished tasks have staged.
    pub fn suspend(&self) {
        self.is_suspended.store(true, Ordering::SeqCst);
        self.request();
    }

    fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::SeqCst)
    }
}

/// Watches a run, on the thread that started it.
pub trait Observer {
    /// The tasks are known, and about to start.
    #[doc(hidden)]
    fn planned(&self, _plan: &Plan) {}

    /// How often to call `counted`, if more often than at the job's `reportInterval`.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// The tasks are running, and the job's `reportInterval` has passed.
    fn progress(&self, _report: &Report) {}

    /// The counts so far. It is also called when a task has failed, and when all have ended.
    fn counted(&self, _report: &Report) {}

    /// The run has ended. The journal goes only afterwards, so that a success is never forgotten
    /// before it has been told.
    fn ended(&self, _report: &Report) {}
}

/// Watches nothing.
impl Observer for () {}

/// A job whose parameters are all valid, ready to be checked further, planned or executed.
pub struct Run {
    file: Job,
    settings: Settings,
    options: Options,
    context: JobContext,
    wanted_channels: usize,
    budget: Budget,
    /// The part of the job's rate that is this process's.
    share: f64,
    pipelines: Vec<Pipeline>,
    before: Handlers,
    after: Handlers,
    journal: Journal,
    open_remote_journal: Option<OpenJournal>,
    open_remote_state: Option<OpenState>,
    has_left_debris: AtomicBool,
    started: Instant,
}

impl Run {
    /// Checks every parameter of `file`. Touches no other file and no server.
    pub fn new(file: Job, registry: &Registry, options: Options) -> Result<Self> {
        let started = Instant::now();
        file.check_variables()?;
        let settings = Settings::read(&file)?;
        let conventions = Conventions::new(&settings.columns)
            .map_err(|error| file.place("common.column").blame(error))?;
        let mut context = JobContext {
            conventions: Arc::new(conventions.with_declared(settings.declared_formats)),
            cancel: options.stop.cancel.child_token(),
            warnings: file.warnings().clone(),
            ..JobContext::default()
        };

        let job = &settings.job;
        let entries = if job.setting.run_all_content == Some(true) { job.content.len() } else { 1 };
        let pipelines = job.content[..entries].iter().enumerate().map(|(index, content)| {
            Pipeline::new(
                (index, content),
                file.place(format!("job.content[{index}]")),
                registry,
                &context,
            )
        });
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        if let Some(rejects) = &options.rejects {
            context.local_files.check_is_other("--rejects", rejects)?;
        }
        let before = Handlers::new(Stage::Before, &job.pre_handler, (&file, registry), &context)?;
        let after = Handlers::new(Stage::After, &job.post_handler, (&file, registry), &context)?;

        let has_database = pipelines.iter().any(Pipeline::has_database);
        let wanted_channels = budget::wanted_channels(&settings, &options, has_database);
        let budget = Budget::new(wanted_channels, &settings, &options);
        (context.channels, context.memory_per_channel) = (budget.channels, budget.plugin_memory);
        Ok(Self {
            journal: Journal::in_memory(Vec::new()),
            open_remote_journal: registry.open_journal,
            open_remote_state: registry.open_state,
            has_left_debris: AtomicBool::new(false),
            file,
            settings,
            options,
            context,
            wanted_channels,
            budget,
            share: 1.0,
            pipelines,
            before,
            after,
            started,
        })
    }

    /// The dry run: checks the source, the transformers and the target. Changes nothing.
    pub fn check(mut self) -> Result<()> {
        self.warn_of_few_channels();
        self.dry_run()
    }

    fn dry_run(&mut self) -> Result<()> {
        self.find_tables()?;
        self.init_for_loading()?;
        if self.options.verify { self.check_verifiable() } else { Ok(()) }
    }

    /// Checks the job, and works out its tasks and what it would delete. Changes nothing.
    #[doc(hidden)]
    pub fn plan(mut self) -> Result<Plan> {
        self.warn_of_few_channels();
        self.find_tables()?;
        self.load_watermarks()?;
        let flows = self.init_for_loading()?;
        (0..flows.len()).try_for_each(|entry| self.split(entry, &flows[entry]))?;
        let (statements, removals) = self.changes()?;
        Ok(Plan { statements, removals, ..self.recorded_plan() })
    }

    /// What the writers would create, and what they would delete.
    fn changes(&self) -> Result<(Vec<String>, Vec<String>)> {
        let (mut statements, mut removals) = (Vec::new(), Vec::new());
        for pipeline in &self.pipelines {
            statements.extend(pipeline.writer.statements());
            removals.extend(pipeline.writer.removals(&self.context)?);
            removals.extend(pipeline.writer.scripted_removals(Stage::Before));
            removals.extend(pipeline.writer.scripted_removals(Stage::After));
        }
        Ok((statements, removals))
    }

    /// Runs the job to its end. The report says how that went.
    pub fn execute(mut self, observer: &dyn Observer) -> Report {
        self.warn_of_few_channels();
        let mut report = self.new_report();
        if self.settings.job.setting.dry_run {
            report.dry_run = true;
            let outcome = self.dry_run();
            return self.end(report.ended(outcome), observer);
        }
        let opened = self.find_tables().and_then(|()| self.open_journal());
        if let Err(error) = opened.and_then(|()| self.load_watermarks()) {
            return self.end(report.ended(Err(error)), observer);
        }
        if !self.journal.history().is_handled {
            report = self.before.run(report, &self.file, &self.context);
        }
        if report.error.is_none() {
            let outcome = self.move_rows(&mut report, observer);
            report = report.ended(outcome);
        }
        let mut report = self.handle_end(report);
        report.resumable =
            report.error.is_some() && self.journal.is_stored() && self.is_journal_needed();
        let report = self.end(report, observer);
        if !report.resumable
            && let Err(error) = self.journal.clear().and_then(|()| self.withdraw_announcements())
        {
            log::warn!("{}", error.message());
        }
        report
    }

    /// Compares the target with what the source gives now. Changes nothing, and runs no handler.
    pub fn verify(mut self, observer: &dyn Observer) -> Report {
        self.warn_of_few_channels();
        let mut report = self.new_report();
        let outcome = self.find_tables().and_then(|()| self.init()).and_then(|flows| {
            self.check_verifiable()?;
            let dirty = self.dirty_rows()?;
            (0..flows.len()).try_for_each(|entry| self.split_whole(entry, &flows[entry]))?;
            let plan = self.recorded_plan();
            observer.planned(&plan);
            Transfer::new(&self, &flows, &plan, &dirty, Purpose::Verify)?
                .execute(&mut report, observer)?;
            dirty.check_share(report.records)?;
            self.compare(&flows, &mut report)
        });
        self.end(report.ended(outcome), observer)
    }

    fn move_rows(&mut self, report: &mut Report, observer: &dyn Observer) -> Result<()> {
        let dirty = self.dirty_rows()?;
        if !self.journal.history().is_sealed() {
            let flows = self.init_for_loading()?;
            return self.load(&flows, &dirty, report, observer);
        }
        // The source may be gone by now, and the commit does not need it.
        let flows = if self.options.verify { self.init()? } else { Vec::new() };
        match self.load(&flows, &dirty, report, observer) {
            // A kill can break a staged file, as when a store drops an upload that it was completing.
            Err(error) if !self.journal.history().is_sealed() => {
                self.context.warn(format!("the rows are loaded again: {}", error.message()));
                report.messages.clear();
                let flows = if flows.is_empty() { self.init_for_loading()? } else { flows };
                let dirty = self.dirty_rows()?;
                self.load(&flows, &dirty, report, observer)
            }
            outcome => outcome,
        }
    }

    /// Takes the steps that the journal does not have as done.
    fn load(
        &self,
        flows: &[Flow],
        dirty: &DirtyRows,
        report: &mut Report,
        observer: &dyn Observer,
    ) -> Result<()> {
        if self.options.verify {
            self.check_verifiable()?;
        }
        if !self.journal.history().is_sealed() {
            self.prepare_and_split(flows).inspect_err(|error| self.abort(error, true))?;
        }
        let plan = self.recorded_plan();
        observer.planned(&plan);

        let transfer = Transfer::new(self, flows, &plan, dirty, self.loading())?;
        let moved = transfer.execute(report, observer);
        // Another run would pass the same limits again.
        let limits =
            if moved.is_ok() { transfer.check_totals(report) } else { dirty.check_count() };
        let can_go_on = limits.is_ok();
        let outcome = moved.and(limits).and_then(|()| self.commit(report));
        outcome.as_ref().err().into_iter().for_each(|error| self.abort(error, can_go_on));
        transfer.count_committed(report);
        outcome.and_then(|()| self.verify_and_post(flows, report))
    }

    fn verify_and_post(&self, flows: &[Flow], report: &mut Report) -> Result<()> {
        // `postSql` may change the rows.
        if self.options.verify
            && !self.journal.history().entries.iter().any(|entry| entry.is_posted)
        {
            self.compare(flows, report)?;
        }
        self.post()
    }

    fn prepare_and_split(&self, flows: &[Flow]) -> Result<()> {
        self.announce_appends()?;
        let mut unsplit = self.take_up_tasks(flows)?;
        if !self.before.is_empty() && !self.journal.history().is_handled {
            self.journal.record(Record::Handled)?;
        }
        let writes_rows = (0..flows.len()).any(|entry| !self.stages_files(entry));
        if self.is_resumable() && writes_rows && !self.journal.history().is_marking {
            self.journal.record(Record::Marking)?;
        }
        // `preSql` may fill the source, so as in DataX it comes before the split, unless the split
        // can still show that the job is wrong.
        let counts_tasks = |entry: &usize| {
            matches!(self.pipelines[*entry].writer.layout(), TaskLayout::Exactly(_))
        };
        let early: BTreeSet<usize> = unsplit.extract_if(.., counts_tasks).collect();
        early.into_iter().try_for_each(|entry| self.split(entry, &flows[entry]))?;
        for (entry, pipeline) in self.pipelines.iter().enumerate() {
            if entry == 0 || self.pipelines[entry - 1].content != pipeline.content {
                log::info!(
                    "{}, in the time zone {}",
                    pipeline.name,
                    self.context.conventions.zone()
                );
            }
            self.context.check_cancelled()?;
            if !self.journal.history().entries[entry].is_prepared {
                // The next run finds a staging table only by this run's key.
                if self.stages_tables(entry) {
                    self.journal.flush()?;
                }
                pipeline.writer.prepare(&self.context_of(entry))?;
                self.record_step(entry, Record::Prepared { entry })?;
            }
            if self.options.verify && !self.journal.history().entries[entry].has_rows() {
                pipeline.writer.check_alone(&self.context)?;
            }
        }
        unsplit.into_iter().try_for_each(|entry| self.split(entry, &flows[entry]))
    }

    fn dirty_rows(&self) -> Result<DirtyRows> {
        let dirty = DirtyRows::new(
            self.settings.job.setting.error_limit,
            self.settings.logged_dirty_rows,
            self.options.rejects.as_deref(),
        )?;
        if self.journal.history().entries.iter().all(|entry| entry.done.is_empty()) {
            dirty.take_up(&[], &self.context)?;
        }
        Ok(dirty)
    }

    fn loading(&self) -> Purpose {
        if self.options.verify { Purpose::LoadAndVerify } else { Purpose::Load }
    }

    fn warn_of_few_channels(&self) {
        let (channels, wanted) = (self.budget.channels, self.wanted_channels);
        if channels < wanted {
            self.context
                .warn(format!("the memory limit allows {channels} of the {wanted} channels"));
        }
    }

    fn handle_end(&self, report: Report) -> Report {
        self.after.run(self.stamp(report), &self.file, &self.context.uncancellable())
    }

    fn new_report(&self) -> Report {
        Report::started_at(SystemTime::now() - self.started.elapsed())
    }

    fn end(&self, report: Report, observer: &dyn Observer) -> Report {
        let report = self.stamp(report);
        observer.ended(&report);
        report
    }

    fn job_rate(&self) -> Rate {
        let rate = self.settings.job.setting.speed.rate();
        let bytes = self.options.max_rate.map_or(rate.bytes, |size| NonZeroU64::new(size.0));
        Rate { bytes, ..rate }.scaled(self.share)
    }

    fn stamp(&self, mut report: Report) -> Report {
        report.elapsed_seconds = self.started.elapsed().as_secs_f64();
        report.warnings = self.context.warnings.list();
        report
    }
}
