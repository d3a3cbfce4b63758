//! `commit` and `abort`: the two ends of a plan. Each can be repeated, and they exclude each other.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::StoredPlan;
use super::folder::Phase;
use super::records::Work;
use crate::journal::{Done, Record};
use crate::run::epoch::Epoch;
use crate::run::pipeline::Pipeline;
use crate::run::setup::Setup;
use crate::run::steps::{Checked, Finished};
use crate::run::{Observer, Options, Plan, abort};
use crate::{Error, ErrorKind, Job, Journaling, Registry, Report, Result};

const MOST_NAMED_GROUPS: usize = 20;

enum Closing<'a> {
    /// The workers are stopped, and the commit can begin or go on.
    Closed(Box<Epoch<'a>>, Plan),
    CommittedAlready(Box<Report>),
}

impl StoredPlan {
    /// Does all that a run of the plan's `job` does after its last task, and reports on all groups.
    /// While a group is not done, it fails and changes nothing.
    pub fn commit(
        &self,
        job: Job,
        registry: &Registry,
        options: Options,
        observer: &dyn Observer,
    ) -> Report {
        let (setup, contents) = match self.start_ending(job, registry, options) {
            Ok(started) => started,
            Err(error) => return Report::invalid(error),
        };
        let mut report = self.new_report(&setup);
        let (mut epoch, plan) = match self.close(&setup, contents) {
            Ok(Closing::Closed(epoch, plan)) => (epoch, plan),
            Ok(Closing::CommittedAlready(earlier)) => {
                tracing::info!("the plan is committed already");
                observer.ended(&earlier);
                return *earlier;
            }
            Err(error) => return setup.end(report.ended(Err(error)), observer),
        };
        let outcome = self.publish(&mut epoch, plan, &mut report);
        let mut report = setup.stamp(setup.run_post_handlers(report.ended(outcome.map(drop))));
        if report.error.is_none() {
            match self.folder.mark_committed(&report) {
                Ok(()) => self.tidy_up(&epoch),
                Err(error) => report = report.ended(Err(error)),
            }
        }
        setup.end(report, observer)
    }

    /// Removes all that the workers have staged, and runs the `postHandler`s that have `onFailure`.
    /// Rows that tasks have committed to a table stay.
    pub fn abort(&self, job: Job, registry: &Registry, options: Options) -> Result<()> {
        let (setup, contents) = self.start_ending(job, registry, options)?;
        let (epoch, plan) = self.take_up_writers(&setup, contents)?;
        self.lock(&epoch)?;
        if matches!(self.folder.phase()?, Phase::Committed(_)) {
            return Err(Error::new("the plan is committed, and cannot be aborted"));
        }
        let mut report = self.new_report(&setup);
        (report.tasks.total, report.task_groups) = (plan.tasks.len(), plan.groups.len());
        if self.discard(&epoch)? {
            setup.run_post_handlers(report.ended(Err(Error::new("the plan was aborted"))));
        }
        Ok(())
    }

    fn start_ending(
        &self,
        job: Job,
        registry: &Registry,
        options: Options,
    ) -> Result<(Setup, Vec<Pipeline>)> {
        let (mut setup, contents) = self.start(job, registry, options)?;
        let age = SystemTime::now().duration_since(self.started_at()).unwrap_or_default();
        setup.started = Instant::now().checked_sub(age).unwrap_or(setup.started);
        Ok((setup, contents))
    }

    fn started_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.manifest.started_at.min(1 << 45))
    }

    fn new_report(&self, setup: &Setup) -> Report {
        Report { started_at: self.started_at(), ..setup.new_report() }
    }

    /// Opens the journal of the commit, which only one process can have.
    fn lock(&self, epoch: &Epoch<'_>) -> Result<()> {
        let journal = Journaling::new(self.folder.place());
        let earlier =
            epoch.journal.open(&journal, "commit", epoch.setup.remote, &epoch.setup.context)?;
        if let Some(earlier) = earlier {
            epoch.journal.take_up_commit(earlier?);
        }
        Ok(())
    }

    /// Chooses an attempt at each task, and stops the workers.
    fn close<'a>(&self, setup: &'a Setup, contents: Vec<Pipeline>) -> Result<Closing<'a>> {
        // By now the source may be gone.
        if let Phase::Committed(report) = self.folder.phase()? {
            return Ok(Closing::CommittedAlready(report));
        }
        let (epoch, plan) = self.take_up(setup, contents, None)?;
        self.lock(&epoch)?;
        let chosen = match self.folder.phase()? {
            Phase::Committed(report) => return Ok(Closing::CommittedAlready(report)),
            Phase::Aborted => return Err(Error::new("the plan was aborted").help("make another")),
            Phase::Committing(chosen) => chosen,
            Phase::Open => {
                let work = Work::of(&self.folder, 0..plan.groups.len())?;
                check_complete(&plan, &work)?;
                let chosen = work.done_steps();
                self.folder.choose(&chosen).map(|()| chosen)?
            }
        };
        self.folder.close()?;
        epoch.journal.take_as_done(chosen);
        let entries = epoch.entries();
        if !plan.tasks.iter().all(|task| entries[task.content].done.contains_key(&task.slice)) {
            return Err(self.folder.corrupt());
        }
        Ok(Closing::Closed(Box::new(epoch), plan))
    }

    fn publish(&self, epoch: &mut Epoch<'_>, plan: Plan, report: &mut Report) -> Result<Finished> {
        let checked = Checked::new(epoch)?;
        let epoch = checked.epoch;
        // Read again, for what a worker has staged between the choice and the closing.
        let work = Work::of(&self.folder, 0..plan.groups.len())?;
        for warning in &work.warnings {
            epoch.setup.context.warnings.add(&warning.message, warning.count);
        }
        abort_spare(epoch, work, &self.folder.chosen()?)?;

        let commit = || checked.prepared_as(plan).collect(report)?.seal()?.commit(report);
        let failure = match commit() {
            Ok(committed) => return committed.finish(report),
            Err(failure) => failure,
        };
        // A commit that failed for good may have published some files, which must not stay.
        let is_refused = failure.error.kind() == ErrorKind::Fatal
            && epoch.is_sealed()
            && epoch.entries().iter().all(|entry| entry.published.is_none());
        if !failure.is_past_limits && !is_refused {
            tracing::warn!("`commit` can be run again");
        } else if let Err(error) = self.discard(epoch) {
            epoch.setup.context.warn(error.message());
        } else {
            tracing::warn!("the plan is aborted");
        }
        Err(failure.error)
    }

    /// Tells whether the plan had not been aborted before.
    fn discard(&self, epoch: &Epoch<'_>) -> Result<bool> {
        let entries = epoch.entries();
        let is_published = entries.iter().all(|entry| entry.published.is_some());
        for (index, entry) in entries.iter().enumerate().filter(|_| !is_published) {
            let (writer, job) =
                (&epoch.pipelines[index].writer, epoch.context_of(index).uncancellable());
            let withdraw = |commit| writer.withdraw(commit, &job);
            if entry.published.is_some() || !entry.sealed.as_ref().map_or(Ok(true), withdraw)? {
                return Err(Error::new("the commit has gone too far to be taken back")
                    .help("run `commit` again to finish it"));
            }
        }
        let is_first = self.folder.mark_aborted()?;
        let work = Work::of(&self.folder, 0..self.manifest.groups.len())?;
        let has_landed = |done: &Done| done.counts.tally.committed > 0;
        if is_published {
            epoch
                .setup
                .context
                .warn("the rows are committed and stay; only what follows the commit is left out");
        } else if work.done.values().any(has_landed) {
            epoch
                .setup
                .context
                .warn("rows that tasks have committed to a table that was there before stay in it");
        }
        abort_spare(epoch, work, &[])?;
        abort::cleanup_all(epoch);
        self.tidy_up(epoch);
        Ok(is_first)
    }

    fn tidy_up(&self, epoch: &Epoch<'_>) {
        if let Err(error) = epoch.journal.close().and_then(|()| self.folder.remove_groups()) {
            tracing::warn!("could not remove the plan's records: {}", error.message());
        }
    }
}

fn abort_spare(epoch: &Epoch<'_>, work: Work, chosen: &[Record]) -> Result<()> {
    for (entry, receipts) in work.spare(chosen) {
        if let Some(pipeline) = epoch.pipelines.get(entry) {
            pipeline.writer.abort(&receipts, &epoch.context_of(entry).uncancellable())?;
        }
    }
    Ok(())
}

fn check_complete(plan: &Plan, work: &Work) -> Result<()> {
    let is_done =
        |id: &usize| work.done.contains_key(&(plan.tasks[*id].content, plan.tasks[*id].slice));
    let groups = plan.groups.iter().enumerate();
    let open: Vec<_> = groups.filter(|(_, group)| !group.tasks.iter().all(is_done)).collect();
    let names: Vec<_> =
        open.iter().take(MOST_NAMED_GROUPS).map(|(number, _)| number.to_string()).collect();
    let cause = match (open.len(), names.join(", ")) {
        (0, _) => return Ok(()),
        (1, name) => format!("group {name} is not done"),
        (..=MOST_NAMED_GROUPS, names) => format!("groups {names} are not done"),
        (count, names) => format!("{count} groups are not done, the first of them {names}"),
    };
    Err(Error::new(cause).help("run `work` with each as its `--group`, or `abort` the plan"))
}
