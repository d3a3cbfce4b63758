//! The steps of a run, each of which consumes the one before:
//!
//! ```text
//! Checked -> Prepared -> Loaded -> Sealed -> Committed -> Finished
//! ```
//!
//! A step leaves out what the journal has as done. So a first run, a resumed one and the commit of
//! a plan all take the same way.

use std::collections::BTreeSet;

use super::dirty::DirtyRows;
use super::epoch::Epoch;
use super::pipeline::Flow;
use super::transfer::{self, Purpose, Transfer};
use super::{Observer, Plan, abort, appends, incremental, init, resume, run_id, split, verify};
use crate::changes::Phase;
use crate::journal::Record;
use crate::{Error, Published, Report, Result, TaskLayout};

/// Why a step before the end of the commit has failed.
pub(super) struct Failure {
    pub error: Error,
    /// Whether it would fail again if it were resumed: for its dirty rows, its count or its columns.
    pub is_past_limits: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_past_limits: false }
    }
}

/// All that can be checked is, and the types are agreed. Nothing has been changed.
pub(super) struct Checked<'a> {
    pub epoch: &'a Epoch<'a>,
    /// Empty if only a commit is left, for which the source may be gone.
    flows: Vec<Flow>,
    dirty: DirtyRows,
}

/// The targets are ready, and the tasks are known.
pub(super) struct Prepared<'a> {
    checked: Checked<'a>,
    pub plan: Plan,
}

/// Every task is done, within the job's limits.
pub(super) struct Loaded<'a>(Checked<'a>);

/// The journal has all that the commit will do.
pub(super) struct Sealed<'a>(Checked<'a>);

/// The rows are visible.
pub(super) struct Committed<'a>(Checked<'a>);

/// All that follows the commit is done, but for the `postHandler`s.
pub(super) struct Finished;

impl<'a> Checked<'a> {
    pub fn new(epoch: &'a mut Epoch<'_>) -> Result<Self> {
        let (dirty, verifies) = (transfer::dirty_rows(epoch)?, epoch.setup.options.verify);
        let flows = if !epoch.is_sealed() {
            init::for_loading(epoch)?
        } else if verifies {
            init::init(epoch)?
        } else {
            Vec::new()
        };
        if verifies {
            verify::check_verifiable(epoch)?;
        }
        Ok(Self { epoch, flows, dirty })
    }

    /// What the writers would create, and what they would delete, as a plan without tasks.
    pub fn changes(&self) -> Result<Plan> {
        let mut changes = Plan::default();
        for (pipeline, Flow { load, .. }) in self.epoch.pipelines.iter().zip(&self.flows) {
            changes.statements.extend_from_slice(&load.statements);
            changes.removals.extend(pipeline.writer.removals(&self.epoch.setup.context)?);
            changes.removals.extend_from_slice(&load.removed_before);
            changes.removals.extend_from_slice(&load.removed_after);
        }
        for flow in &self.flows {
            changes.statements.extend_from_slice(&flow.schema_statements);
        }
        Ok(changes)
    }

    /// Works out the tasks without preparing the targets.
    pub fn plan(self) -> Result<Plan> {
        split::split(self.epoch, &self.flows, 0..self.flows.len())?;
        let Plan { statements, removals, .. } = self.changes()?;
        Ok(Plan { statements, removals, ..split::recorded_plan(self.epoch, &self.flows) })
    }

    /// The first step that may change anything.
    pub fn prepare(self) -> Result<Prepared<'a>, Failure> {
        if !self.epoch.is_sealed() {
            self.prepare_and_split()?;
        }
        let plan = split::recorded_plan(self.epoch, &self.flows);
        Ok(self.prepared_as(plan))
    }

    /// For a run that another process has prepared.
    pub fn prepared_as(self, plan: Plan) -> Prepared<'a> {
        Prepared { checked: self, plan }
    }

    fn prepare_and_split(&self) -> Result<()> {
        let Self { epoch, flows, .. } = self;
        let (setup, journal) = (epoch.setup, &epoch.journal);
        run_id::check_blind_retry(epoch, flows)?;
        appends::announce(epoch, flows)?;
        let unsplit = resume::take_up_tasks(epoch, flows)?;
        if !setup.before.is_empty() && !journal.history().is_handled {
            journal.record(Record::Handled)?;
        }
        let writes_rows = (0..flows.len()).any(|entry| !epoch.stages_files(entry));
        // The tasks of a run that was not asked to be resumable have their markers elsewhere.
        let has_begun = epoch.entries().iter().any(|entry| entry.has_rows());
        if setup.is_resumable() && writes_rows && !has_begun && !journal.history().is_marking {
            journal.record(Record::Marking)?;
        }
        // `preSql` may fill the source, so as in DataX it comes before the split, unless the split
        // can still show that the job is wrong.
        let (early, late): (BTreeSet<usize>, BTreeSet<usize>) = unsplit
            .into_iter()
            .partition(|entry| matches!(flows[*entry].load.layout, TaskLayout::Exactly(_)));
        split::split(epoch, flows, early)?;
        for entry in 0..flows.len() {
            self.prepare_target(entry)?;
        }
        split::split(epoch, flows, late)
    }

    fn prepare_target(&self, entry: usize) -> Result<()> {
        let epoch = self.epoch;
        let (pipeline, job) = (&epoch.pipelines[entry], epoch.context_of(entry));
        if entry == 0 || epoch.pipelines[entry - 1].content != pipeline.content {
            tracing::info!("{}, in the time zone {}", pipeline.name, job.conventions.zone());
        }
        job.check_cancelled()?;
        if !epoch.journal.history().entries[entry].is_prepared {
            // The next run finds a staging table only by this run's key.
            if epoch.stages_tables(entry) {
                epoch.journal.flush()?;
            }
            pipeline.writer.prepare(&job)?;
            epoch.record_step(entry, Record::Prepared { entry })?;
        }
        if epoch.setup.options.verify && !epoch.journal.history().entries[entry].has_rows() {
            pipeline.writer.check_alone(&job)?;
        }
        Ok(())
    }
}

impl<'a> Prepared<'a> {
    /// Runs the tasks that are left.
    pub fn load(self, report: &mut Report, observer: &dyn Observer) -> Result<Loaded<'a>, Failure> {
        observer.planned(&self.plan);
        if let Err(error) = self.transfer()?.execute(report, observer) {
            let has_misfit = self.checked.epoch.setup.context.guesses.misfit().is_some();
            let is_past_limits = has_misfit || self.checked.dirty.check_count().is_err();
            return Err(Failure { error, is_past_limits });
        }
        self.check_totals(report)
    }

    /// Adds up the tasks, all of which other processes have done.
    pub fn collect(self, report: &mut Report) -> Result<Loaded<'a>, Failure> {
        self.transfer()?.collect(report);
        self.check_totals(report)
    }

    fn transfer(&self) -> Result<Transfer<'_>> {
        let Checked { epoch, flows, dirty } = &self.checked;
        Transfer::new(epoch, flows, &self.plan, dirty, Purpose::of_load(epoch.setup))
    }

    fn check_totals(self, report: &Report) -> Result<Loaded<'a>, Failure> {
        let Checked { epoch, dirty, .. } = &self.checked;
        let past_limits = |error| Failure { error, is_past_limits: true };
        dirty.check_count().map_err(past_limits)?;
        dirty.check_share(report.records).map_err(past_limits)?;
        let (written, least) =
            (report.records.written, epoch.setup.settings.job.setting.min_records);
        // Other loads of a job with `changes` are of a part of its tables, and may rightly be empty.
        let mut captured = epoch.pipelines.iter().filter_map(|pipeline| pipeline.captured.as_ref());
        if written < least && captured.all(|captured| captured.table.phase == Phase::Load) {
            let cause =
                format!("the job has {written} rows to write, but `minRecords` asks for {least}");
            let help = "check the source, or lower it (`--allow-empty` for `copy`)";
            return Err(past_limits(Error::new(cause).help(help)));
        }
        Ok(Loaded(self.checked))
    }
}

impl<'a> Loaded<'a> {
    /// From here on a signal waits: half a commit is worse than either end of one.
    pub fn seal(self) -> Result<Sealed<'a>, Failure> {
        let epoch = self.0.epoch;
        if epoch.is_sealed() {
            return Ok(Sealed(self.0));
        }
        let (entries, mut commits) = (epoch.entries(), Vec::new());
        for tables in epoch.pipelines.chunk_by(|a, b| a.content == b.content) {
            let first = commits.len();
            // The first of many tables comes last, since it may commit for all.
            for (entry, pipeline) in (first..first + tables.len()).zip(tables).rev() {
                let (job, receipts) =
                    (epoch.context_of(entry).uncancellable(), entries[entry].receipts());
                commits.push(with_retries(epoch, || pipeline.writer.seal(&receipts, &job))?);
            }
            commits[first..].reverse();
        }
        epoch.journal.record(Record::Sealed { commits })?;
        Ok(Sealed(self.0))
    }
}

impl<'a> Sealed<'a> {
    pub fn commit(self, report: &mut Report) -> Result<Committed<'a>, Failure> {
        let epoch = self.0.epoch;
        let outcome = self.commit_each(report);
        transfer::count_committed(epoch, report);
        outcome?;
        incremental::move_watermarks(epoch, &epoch.entries())?;
        Ok(Committed(self.0))
    }

    fn commit_each(&self, report: &mut Report) -> Result<()> {
        let epoch = self.0.epoch;
        for (entry, history) in epoch.entries().into_iter().enumerate() {
            let (writer, job) =
                (&epoch.pipelines[entry].writer, epoch.context_of(entry).uncancellable());
            let commit = history.sealed.ok_or_else(|| Error::new("the journal lacks a commit"))?;
            let published = match history.published {
                Some(published) if published.is_incomplete && !history.is_posted => {
                    with_retries(epoch, || writer.complete(&commit, &job))?;
                    published
                }
                Some(published) => published,
                None => {
                    let published = with_retries(epoch, || writer.commit(&commit, &job))?;
                    let Published { files, partitions, deleted, is_incomplete } = published.clone();
                    let record =
                        Record::Committed { entry, files, partitions, deleted, is_incomplete };
                    epoch.journal.record(record)?;
                    published
                }
            };
            report.files.extend(published.files);
            report.partitions.extend(published.partitions);
            report.deleted += published.deleted;
        }
        Ok(())
    }
}

impl Committed<'_> {
    pub fn finish(self, report: &mut Report) -> Result<Finished> {
        let Checked { epoch, flows, .. } = &self.0;
        let entries = epoch.entries();
        // `postSql` may have changed the rows.
        if epoch.setup.options.verify && !entries.iter().any(|entry| entry.is_posted) {
            verify::compare(epoch, flows, report)?;
        }
        for (entry, pipeline) in epoch.pipelines.iter().enumerate() {
            let job = epoch.context_of(entry);
            if !entries[entry].is_posted {
                pipeline.writer.post(&job)?;
                pipeline.reader.post(&job)?;
                epoch.record_step(entry, Record::Posted { entry })?;
            }
            abort::cleanup(pipeline, &job);
        }
        if entries.iter().any(|entry| entry.tasks.as_ref().is_some_and(|tasks| tasks.has_post_sql))
        {
            incremental::move_watermarks(epoch, &epoch.entries())?;
        }
        Ok(Finished)
    }
}

/// Repeats a step that can be replayed, while its faults may pass.
fn with_retries<T>(epoch: &Epoch<'_>, step: impl Fn() -> Result<T>) -> Result<T> {
    let job = &epoch.setup.context;
    let warn = |error: &Error| job.warn(format!("the commit is tried again: {}", error.message()));
    epoch.setup.settings.fail_over.retry(job, step, warn)
}
