//! The part of a run that moves rows: its tasks, with their attempts and their counters.

use std::sync::RwLock;
use std::time::Instant;

use super::attempt::Attempt;
use super::channel::Channel;
use super::counters::Ledger;
use super::dirty::DirtyRows;
use super::epoch::Epoch;
use super::pipeline::{Flow, Pipeline};
use super::retry::Retry;
use super::scheduler::run_tasks;
use super::setup::Setup;
use super::task::Task;
use super::throttle::{Limiter, Throttle};
use super::{Observer, Plan, PlannedTask, new_input};
use crate::journal::{Done, EntryHistory, Record};
use crate::tally::Tally;
use crate::{
    ErrorKind, Guarantee, Input, JobContext, Packed, Report, Result, TableReport, Tasks,
    mask_secrets,
};

/// What the tasks do with their rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Load,
    LoadAndVerify,
    /// They only take the source's checksums.
    Verify,
}

impl Purpose {
    pub fn of_load(setup: &Setup) -> Self {
        if setup.options.verify { Self::LoadAndVerify } else { Self::Load }
    }
}

pub(super) struct Transfer<'a> {
    epoch: &'a Epoch<'a>,
    flows: &'a [Flow],
    plan: &'a Plan,
    dirty: &'a DirtyRows,
    purpose: Purpose,
    /// The run's context, but for a token of its own by which a failure stops the other tasks.
    job: JobContext,
    /// One for each entry of `job.content`.
    contexts: Vec<JobContext>,
    /// For each entry, whether its tasks take a checksum of what they read.
    source_checksums: Vec<bool>,
    limiter: Limiter,
    ledgers: Vec<Ledger>,
    turns: RwLock<()>,
}

impl<'a> Transfer<'a> {
    /// Tasks that the journal has as done start with their counters, and do not run.
    pub fn new(
        epoch: &'a Epoch<'a>,
        flows: &'a [Flow],
        plan: &'a Plan,
        dirty: &'a DirtyRows,
        purpose: Purpose,
    ) -> Result<Self> {
        let ledgers: Vec<Ledger> = plan.tasks.iter().map(|_| Ledger::default()).collect();
        let mut reused = Vec::new();
        for (task, ledger) in plan.tasks.iter().zip(&ledgers) {
            if let Some(done) = epoch.journal.history().entries[task.content].done.get(&task.slice)
            {
                *ledger.tally() = Tally { reused: 1, ..done.counts.tally };
                ledger.messages().clone_from(&done.messages);
                reused.push((task.id, done.counts.tally.records().dirty));
            }
        }
        dirty.take_up(&reused, &epoch.setup.context)?;
        let cancel = epoch.setup.context.cancel.child_token();
        let for_tasks = |job| JobContext { cancel: cancel.clone(), ..job };
        let contexts =
            (0..epoch.pipelines.len()).map(|entry| for_tasks(epoch.context_of(entry))).collect();
        let job = for_tasks(epoch.setup.context.clone());
        let wants_checksum = |entry| {
            flows
                .get(entry)
                .is_some_and(|flow| new_input::wants_source_checksum(epoch, entry, flow))
        };
        let source_checksums = (0..epoch.pipelines.len()).map(wants_checksum).collect();
        let (limiter, turns) = (Limiter::new(epoch.setup.job_rate()), RwLock::default());
        Ok(Self {
            epoch,
            flows,
            plan,
            dirty,
            purpose,
            job,
            contexts,
            source_checksums,
            limiter,
            ledgers,
            turns,
        })
    }

    /// Runs the tasks that are left. Fills in `report`.
    pub fn execute(&self, report: &mut Report, observer: &dyn Observer) -> Result<()> {
        let every = self.epoch.setup.settings.report_interval;
        let interval = observer.interval().map_or(every, |interval| interval.min(every));
        let mut last_shown = Instant::now();
        let show = || {
            self.measure(report);
            observer.counted(report);
            if last_shown.elapsed() >= every {
                last_shown = Instant::now();
                observer.progress(report);
            }
        };
        let (_, outcome) =
            run_tasks(self.plan, &self.job, |index| self.run_task(index), (interval, show));
        self.epoch.pipelines.iter().for_each(|pipeline| pipeline.reader.close());
        self.sum_up(report);
        observer.counted(report);
        outcome
    }

    /// Fills in `report` for tasks that are all done, by processes of this same run.
    pub fn collect(&self, report: &mut Report) {
        self.ledgers.iter().for_each(|ledger| ledger.tally().reused = 0);
        self.sum_up(report);
    }

    fn sum_up(&self, report: &mut Report) {
        self.measure(report);
        for (key, message) in self.ledgers.iter().flat_map(|ledger| ledger.messages().clone()) {
            report.messages.entry(key).or_default().push(message);
        }
    }

    /// Runs a task, again if it meets a passing fault and the writer makes that safe.
    fn run_task(&self, index: usize) -> Result<()> {
        let (planned, ledger) = (&self.plan.tasks[index], &self.ledgers[index]);
        let PlannedTask { id, content: entry, slice, .. } = *planned;
        if ledger.tally().finished == 1 {
            return Ok(());
        }
        let journal = &self.epoch.journal;
        let guarantee = match self.purpose {
            Purpose::Verify => Guarantee::Idempotent,
            _ => self.epoch.pipelines[entry].writer.guarantee(),
        };
        let mut retry = Retry::new(self.epoch.setup.settings.fail_over);
        loop {
            let tasks_at_once = if retry.is_alone() { 1 } else { self.plan.channels() };
            let job = &JobContext { tasks_at_once, ..self.contexts[entry].clone() };
            let attempt = Attempt::new(journal, entry, guarantee, self.purpose != Purpose::Load)
                .with_source_checksum(self.source_checksums[entry]);
            let channel = Channel::new(self.epoch.setup.budget.channel_capacity);
            let task =
                Task { id, slice, job, ledger, dirty: self.dirty.attempt(), channel, attempt };
            let error = match retry.in_turn(&self.turns, || self.attempt(planned, &task)) {
                Ok(receipt) => return self.finish(entry, task, receipt),
                Err(error) => error,
            };
            let tally = *ledger.tally();
            let Some(pause) = retry.after(&error, guarantee, &tally) else {
                // A commit that was sent is waited for, so a task that was stopped has sent none.
                if error.kind() == ErrorKind::Cancelled
                    && tally.committed == 0
                    && task.attempt.is_sure_rollback()
                {
                    journal.record(Record::RolledBack { entry, slice })?;
                }
                return task.dirty.keep().and(Err(error));
            };
            job.warn(format!("task {id} runs again: {}", error.message()));
            // After a commit that may have landed, the rows may not be read again.
            if !task.attempt.is_sure_rollback() {
                job.warnings.withdraw(task.attempt.state().warnings.drain());
            }
            task.dirty.withdraw(tally.records().dirty);
            *ledger.tally() = Tally { retried: 1, ..Tally::default() };
            ledger.messages().clear();
            job.sleep(pause)?;
        }
    }

    fn attempt(&self, planned: &PlannedTask, task: &Task<'_>) -> Result<Packed> {
        task.job.check_cancelled()?;
        let Pipeline { reader, writer, .. } = &self.epoch.pipelines[planned.content];
        let throttle = Throttle {
            job: &self.limiter,
            channel: Limiter::new(self.epoch.setup.settings.channel_rate),
        };
        let write = |input: &mut Input<'_>| match self.purpose {
            Purpose::Verify => Packed::new(&writer.rehearse(input)?),
            _ => writer.write(input),
        };
        task.run(
            &self.flows[planned.content],
            throttle,
            |output| reader.read(&planned.splits, output),
            write,
        )
    }

    /// The receipt reaches the history whatever fails here, so that it is committed or aborted.
    fn finish(&self, entry: usize, task: Task<'_>, receipt: Packed) -> Result<()> {
        let own = *task.ledger.tally();
        let adopted = task.attempt.take_adopted();
        let mut counts = adopted.clone().unwrap_or_else(|| task.counts());
        counts.tally = Tally {
            finished: 1,
            retried: own.retried,
            reused: u64::from(adopted.is_some() && own.retried == 0),
            ..counts.tally
        };
        *task.ledger.tally() = counts.tally;
        task.ledger.messages().iter_mut().for_each(|(_, message)| *message = mask_secrets(message));
        let messages = task.ledger.messages().clone();
        let done = Done { attempt: task.attempt.id.clone(), receipt, counts, messages };
        let kept = match adopted {
            Some(earlier) => {
                task.dirty.replace(own.records().dirty, earlier.tally.records().dirty, task.job);
                Ok(())
            }
            None => task.dirty.keep(),
        };
        let record = Record::Done { entry, slice: task.slice, task: done };
        self.epoch.journal.record(record).and(kept)
    }

    /// The rows of each entry that its tasks have put in the target for good.
    fn committed_rows(&self) -> Vec<u64> {
        let mut rows = vec![0; self.epoch.pipelines.len()];
        for (task, ledger) in self.plan.tasks.iter().zip(&self.ledgers) {
            let tally = ledger.tally();
            rows[task.content] +=
                if tally.finished == 1 { tally.records().written } else { tally.committed };
        }
        rows
    }

    fn measure(&self, report: &mut Report) {
        let tallies: Vec<Tally> = self.ledgers.iter().map(|ledger| *ledger.tally()).collect();
        let total: Tally = tallies.iter().copied().sum();
        let elapsed = self.epoch.setup.started.elapsed();
        (report.task_groups, report.channels) = (self.plan.groups.len(), self.plan.channels());
        report.records = total.records();
        report.bytes = total.received_bytes;
        report.tasks = task_counts(&total, tallies.len());
        report.elapsed_seconds = elapsed.as_secs_f64();
        report.progress = progress(&self.plan.tasks, &tallies);
        report.tables = self.measure_tables(&tallies);
        report.bottleneck = total.bottleneck();
        report.counters = total.under_datax_names(elapsed);
        if self.purpose != Purpose::Verify {
            show_committed(self.epoch, self.committed_rows(), report);
        }
    }

    /// The tasks of a table are neighbours.
    fn measure_tables(&self, tallies: &[Tally]) -> Vec<TableReport> {
        let tasks = &self.plan.tasks;
        let measure = |(entry, pipeline): (usize, &Pipeline)| {
            let name = pipeline.table_name()?;
            let own = tasks.partition_point(|task| task.content < entry)
                ..tasks.partition_point(|task| task.content <= entry);
            let total: Tally = tallies[own.clone()].iter().copied().sum();
            Some(TableReport {
                name,
                records: total.records(),
                bytes: total.received_bytes,
                tasks: task_counts(&total, own.len()),
                progress: progress(&tasks[own.clone()], &tallies[own]),
            })
        };
        self.epoch.pipelines.iter().enumerate().filter_map(measure).collect()
    }
}

/// The count of dirty rows and the file of rejects, for tasks that are about to run.
pub(super) fn dirty_rows(epoch: &Epoch<'_>) -> Result<DirtyRows> {
    let Setup { settings, options, context, .. } = epoch.setup;
    let (limit, rejects) = (settings.job.setting.error_limit, options.rejects.as_deref());
    let mut dirty = DirtyRows::new(limit, settings.logged_dirty_rows, rejects)?;
    dirty.keeps_file = epoch.setup.capture.is_some();
    if epoch.journal.history().entries.iter().all(|entry| entry.done.is_empty()) {
        dirty.take_up(&[], context)?;
    }
    Ok(dirty)
}

/// Fills in the rows that are known to be in the target, once all tasks are done.
pub(super) fn count_committed(epoch: &Epoch<'_>, report: &mut Report) {
    let written = |entry: &EntryHistory| {
        entry.done.values().map(|task| task.counts.tally.records().written).sum()
    };
    let rows = epoch.journal.history().entries.iter().map(written).collect();
    show_committed(epoch, rows, report);
}

/// `rows` has those that the tasks of each entry have written. Staged ones count once published.
fn show_committed(epoch: &Epoch<'_>, mut rows: Vec<u64>, report: &mut Report) {
    let history = epoch.journal.history();
    let mut tables = report.tables.iter_mut();
    for (entry, rows) in rows.iter_mut().enumerate() {
        if epoch.is_staged_in(&history, entry) && history.entries[entry].published.is_none() {
            *rows = 0;
        }
        if epoch.pipelines[entry].table.is_some()
            && let Some(table) = tables.next()
        {
            table.records.committed = *rows;
        }
    }
    report.records.committed = rows.iter().sum();
}

fn task_counts(total: &Tally, tasks: usize) -> Tasks {
    let [finished, retried, reused] =
        [total.finished, total.retried, total.reused].map(|count| count as usize);
    Tasks { total: tasks, finished, retried, reused }
}

/// By size where the reader knows it. A split of unknown size weighs as much as an average one.
fn progress(tasks: &[PlannedTask], tallies: &[Tally]) -> f64 {
    let sizes = || tasks.iter().map(PlannedTask::size);
    let average = sizes().flatten().map(|size| size as f64).sum::<f64>()
        / sizes().flatten().count().max(1) as f64;
    let (mut done, mut all) = (0.0, 0.0);
    for (size, tally) in sizes().zip(tallies) {
        let weight = size.map_or(average, |size| size as f64).max(1.0);
        all += weight;
        done +=
            if tally.finished == 1 { weight } else { tally.advanced.min(size.unwrap_or(0)) as f64 };
    }
    if all > 0.0 { done / all } else { 1.0 }
}
