//! `commit` and `abort`: the two ends of a plan. Each can be repeated, and they exclude each other.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::StoredPlan;
use super::folder::Phase;
use super::records::Work;
use crate::journal::{Done, Record};
use crate::run::transfer::Transfer;
use crate::run::{Observer, Options, Plan, Run};
use crate::{Error, ErrorKind, Job, Journaling, Registry, Report, Result};

const MOST_NAMED_GROUPS: usize = 20;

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
        let mut run = match self.start_ending(job, registry, options) {
            Ok(run) => run,
            Err(error) => return Report::invalid(error),
        };
        let mut report = self.new_report(&run);
        let plan = match self.close(&mut run) {
            Ok(Ok(plan)) => plan,
            Ok(Err(earlier)) => {
                log::info!("the plan is committed already");
                observer.ended(&earlier);
                return *earlier;
            }
            Err(error) => return run.end(report.ended(Err(error)), observer),
        };
        let outcome = self.publish(&mut run, &plan, &mut report);
        let mut report = run.stamp(run.handle_end(report.ended(outcome)));
        if report.error.is_none() {
            match self.folder.mark_committed(&report) {
                Ok(()) => self.tidy_up(&run),
                Err(error) => report = report.ended(Err(error)),
            }
        }
        run.end(report, observer)
    }

    /// Removes all that the workers have staged, and runs the `postHandler`s that have `onFailure`.
    /// Rows that tasks have committed to a table stay.
    pub fn abort(&self, job: Job, registry: &Registry, options: Options) -> Result<()> {
        let mut run = self.start_ending(job, registry, options)?;
        let plan = self.take_up_writers(&mut run)?;
        self.lock(&run)?;
        if matches!(self.folder.phase()?, Phase::Committed(_)) {
            return Err(Error::new("the plan is committed, and cannot be aborted"));
        }
        let mut report = self.new_report(&run);
        (report.tasks.total, report.task_groups) = (plan.tasks.len(), plan.groups.len());
        if self.discard(&run)? {
            run.handle_end(report.ended(Err(Error::new("the plan was aborted"))));
        }
        Ok(())
    }

    fn start_ending(&self, job: Job, registry: &Registry, options: Options) -> Result<Run> {
        let mut run = self.start(job, registry, options)?;
        let age = SystemTime::now().duration_since(self.started_at()).unwrap_or_default();
        run.started = Instant::now().checked_sub(age).unwrap_or(run.started);
        Ok(run)
    }

    fn started_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.manifest.started_at.min(1 << 45))
    }

    fn new_report(&self, run: &Run) -> Report {
        Report { started_at: self.started_at(), ..run.new_report() }
    }

    /// Opens the journal of the commit, which only one process can have.
    fn lock(&self, run: &Run) -> Result<()> {
        let journal = Journaling::new(self.folder.place());
        let earlier =
            run.journal.open(&journal, "commit", run.open_remote_journal, &run.context)?;
        if let Some(earlier) = earlier {
            run.journal.take_up_commit(earlier?);
        }
        Ok(())
    }

    /// Chooses an attempt at each task, and stops the workers. Gives the report instead if that and
    /// all the rest has been done.
    fn close(&self, run: &mut Run) -> Result<Result<Plan, Box<Report>>> {
        // By now the source may be gone.
        if let Phase::Committed(report) = self.folder.phase()? {
            return Ok(Err(report));
        }
        let plan = self.take_up(run, None)?;
        self.lock(run)?;
        let chosen = match self.folder.phase()? {
            Phase::Committed(report) => return Ok(Err(report)),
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
        run.journal.take_as_done(chosen);
        let history = run.journal.history();
        match plan
            .tasks
            .iter()
            .all(|task| history.entries[task.content].done.contains_key(&task.slice))
        {
            true => Ok(Ok(plan)),
            false => Err(self.folder.corrupt()),
        }
    }

    fn publish(&self, run: &mut Run, plan: &Plan, report: &mut Report) -> Result<()> {
        let is_sealed = run.journal.history().is_sealed();
        let flows = match is_sealed {
            false => run.init_for_loading()?,
            true if run.options.verify => run.init()?,
            true => Vec::new(),
        };
        // Read again, for what a worker has staged between the choice and the closing.
        let work = Work::of(&self.folder, 0..plan.groups.len())?;
        for warning in &work.warnings {
            run.context.warnings.add(&warning.message, warning.count);
        }
        abort_spare(run, work, &self.folder.chosen()?)?;

        let dirty = run.dirty_rows()?;
        let transfer = Transfer::new(run, &flows, plan, &dirty, run.loading())?;
        transfer.collect(report);
        let limits = transfer.check_totals(report);
        let is_within_limits = limits.is_ok();
        let outcome = limits.and_then(|()| run.commit(report));
        transfer.count_committed(report);
        let Err(error) = outcome else { return run.verify_and_post(&flows, report) };
        // A commit that failed for good may have published some files, which must not stay.
        let has_failed_for_good = error.kind() == ErrorKind::Fatal && {
            let history = run.journal.history();
            history.is_sealed() && history.entries.iter().all(|entry| entry.published.is_none())
        };
        match (!is_within_limits || has_failed_for_good).then(|| self.discard(run)) {
            Some(Ok(_)) => log::warn!("the plan is aborted"),
            Some(Err(error)) => run.context.warn(error.message()),
            None => log::warn!("`commit` can be run again"),
        }
        Err(error)
    }

    /// Tells whether the plan had not been aborted before.
    fn discard(&self, run: &Run) -> Result<bool> {
        let entries = run.journal.history().entries.clone();
        let is_published = entries.iter().all(|entry| entry.published.is_some());
        for (index, entry) in entries.iter().enumerate().filter(|_| !is_published) {
            let (writer, job) =
                (&run.pipelines[index].writer, run.context_of(index).uncancellable());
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
            run.context
                .warn("the rows are committed and stay; only what follows the commit is left out");
        } else if work.done.values().any(has_landed) {
            run.context
                .warn("rows that tasks have committed to a table that was there before stay in it");
        }
        abort_spare(run, work, &[])?;
        run.forget_all();
        self.tidy_up(run);
        Ok(is_first)
    }

    fn tidy_up(&self, run: &Run) {
        if let Err(error) = run.journal.close().and_then(|()| self.folder.remove_groups()) {
            log::warn!("could not remove the plan's records: {}", error.message());
        }
    }
}

fn abort_spare(run: &Run, work: Work, chosen: &[Record]) -> Result<()> {
    for (entry, receipts) in work.spare(chosen) {
        if let Some(pipeline) = run.pipelines.get(entry) {
            pipeline.writer.abort(&receipts, &run.context_of(entry).uncancellable())?;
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
