//! The part of a run that moves rows: the tasks, then the commit or the abort.

use std::sync::{OnceLock, RwLock};

use serde_json::Value as Json;

use super::channel::Channel;
use super::counters::{Ledger, Tally};
use super::dirty::DirtyRows;
use super::pipeline::{Flow, Pipeline};
use super::retry::Retry;
use super::scheduler::run_tasks;
use super::task::Task;
use super::throttle::{Limiter, Throttle};
use super::{Observer, Plan, PlannedTask, Run};
use crate::{Error, Guarantee, Report, Result, mask_secrets};

pub(super) struct Transfer<'a> {
    run: &'a Run,
    flows: &'a [Flow],
    plan: &'a Plan,
    dirty: &'a DirtyRows,
    limiter: Limiter,
    ledgers: Vec<Ledger>,
    turns: RwLock<()>,
    rejects_error: OnceLock<Error>,
}

impl<'a> Transfer<'a> {
    pub fn new(run: &'a Run, flows: &'a [Flow], plan: &'a Plan, dirty: &'a DirtyRows) -> Self {
        let ledgers = plan.tasks.iter().map(|_| Ledger::default()).collect();
        let (limiter, turns, rejects_error) =
            (Limiter::new(run.job_rate()), RwLock::default(), OnceLock::new());
        Self { run, flows, plan, dirty, limiter, ledgers, turns, rejects_error }
    }

    /// Moves the rows and commits them, or else removes what was staged. Fills in `report`.
    pub fn execute(&self, report: &mut Report, observer: &dyn Observer) -> Result<()> {
        (report.task_groups, report.channels) = (self.plan.groups.len(), self.plan.channels());
        let interval = observer.interval().unwrap_or(self.run.settings.report_interval);
        let show_progress = || {
            self.measure(report);
            observer.progress(report);
        };
        let job = &self.run.context;
        let (receipts, outcome) =
            run_tasks(self.plan, job, |id| self.run_task(id), (interval, show_progress));
        self.run.pipelines.iter().for_each(|pipeline| pipeline.reader.close());
        self.measure(report);
        self.collect_messages(report);

        let mut by_pipeline: Vec<Vec<Json>> = vec![Vec::new(); self.flows.len()];
        for (task, receipt) in self.plan.tasks.iter().zip(receipts) {
            by_pipeline[task.content].extend(receipt);
        }
        let mut committed = 0;
        let flushed = self.rejects_error.get().cloned().map_or(Ok(()), Err);
        let outcome = (outcome.and(flushed))
            .and_then(|()| self.check_totals(report))
            .and_then(|()| self.commit(&by_pipeline, &mut committed, report));
        for (pipeline, receipts) in self.run.pipelines.iter().zip(&by_pipeline).skip(committed) {
            if let Err(error) = pipeline.writer.abort(receipts, &job.uncancellable()) {
                job.warn(format!("could not remove staged data: {}", error.message()));
            }
        }
        report.records.committed = self.rows_in_target(committed);
        outcome
    }

    /// Runs a task, again if it meets a passing fault and the writer makes that safe.
    fn run_task(&self, id: usize) -> Result<Json> {
        let (job, ledger) = (&self.run.context, &self.ledgers[id]);
        let guarantee = self.run.pipelines[self.plan.tasks[id].content].writer.guarantee();
        let mut retry = Retry::new(self.run.settings.fail_over);
        loop {
            let channel = Channel::new(self.run.budget.channel_capacity);
            let (slice, dirty) = (self.plan.tasks[id].slice, self.dirty.attempt());
            let task = Task { id, slice, job, ledger, dirty, channel };
            let outcome = retry.in_turn(&self.turns, || self.attempt(&task));
            let tally = *ledger.tally();
            match outcome
                .as_ref()
                .err()
                .and_then(|error| Some((error, retry.after(error, guarantee, &tally)?)))
            {
                Some((error, pause)) => {
                    job.warn(format!("task {id} runs again: {}", error.message()));
                    task.dirty.withdraw(tally.records().dirty);
                    *ledger.tally() = Tally { retried: 1, ..Tally::default() };
                    ledger.messages().clear();
                    job.sleep(pause)?;
                }
                None => {
                    ledger.tally().finished = outcome.is_ok().into();
                    // A receipt must reach the caller, who commits it or aborts it.
                    task.dirty.keep().unwrap_or_else(|error| drop(self.rejects_error.set(error)));
                    return outcome;
                }
            }
        }
    }

    fn attempt(&self, task: &Task<'_>) -> Result<Json> {
        task.job.check_cancelled()?;
        let planned = &self.plan.tasks[task.id];
        let Pipeline { reader, writer, .. } = &self.run.pipelines[planned.content];
        let throttle =
            Throttle { job: &self.limiter, channel: Limiter::new(self.run.settings.channel_rate) };
        task.run(
            &self.flows[planned.content],
            throttle,
            |output| planned.splits.iter().try_for_each(|split| reader.read(&split.part, output)),
            |input| writer.write(input),
        )
    }

    fn check_totals(&self, report: &Report) -> Result<()> {
        self.dirty.check_share(report.records)?;
        let (written, least) = (report.records.written, self.run.settings.job.setting.min_records);
        if written < least {
            let cause =
                format!("the job has {written} rows to write, but `minRecords` asks for {least}");
            return Err(Error::new(cause)
                .help("check the source, or lower it (`--allow-empty` for `copy`)"));
        }
        Ok(())
    }

    /// Counts the pipelines that have `committed`. A signal waits for it: half a commit is worse
    /// than either end of one.
    fn commit(
        &self,
        receipts: &[Vec<Json>],
        committed: &mut usize,
        report: &mut Report,
    ) -> Result<()> {
        let job = self.run.context.uncancellable();
        let writers = || self.run.pipelines.iter().map(|pipeline| &pipeline.writer);
        let sealed = writers().zip(receipts).map(|(writer, receipts)| writer.seal(receipts, &job));
        for (writer, commit) in writers().zip(sealed.collect::<Result<Vec<_>>>()?) {
            let published = writer.commit(&commit, &job)?;
            report.files.extend(published.files);
            report.partitions.extend(published.partitions);
            *committed += 1;
        }
        Ok(())
    }

    fn rows_in_target(&self, committed_pipelines: usize) -> u64 {
        let landed = self.plan.tasks.iter().zip(&self.ledgers).map(|(task, ledger)| {
            let staged = self.run.pipelines[task.content].writer.guarantee() == Guarantee::Staged;
            let tally = ledger.tally();
            let visible = tally.finished == 1 && (!staged || task.content < committed_pipelines);
            if visible { tally.records().written } else { tally.committed }
        });
        landed.sum()
    }

    fn measure(&self, report: &mut Report) {
        let tallies: Vec<Tally> = self.ledgers.iter().map(|ledger| *ledger.tally()).collect();
        let total: Tally = tallies.iter().copied().sum();
        let elapsed = self.run.started.elapsed();
        report.records = total.records();
        report.bytes = total.received_bytes;
        (report.tasks.total, report.tasks.finished) = (tallies.len(), total.finished as usize);
        report.tasks.retried = total.retried as usize;
        report.elapsed_seconds = elapsed.as_secs_f64();
        report.progress = self.progress(&tallies);
        report.bottleneck = total.bottleneck();
        report.counters = total.under_datax_names(elapsed);
    }

    /// By size where the reader knows it. A split of unknown size weighs as much as an average one.
    fn progress(&self, tallies: &[Tally]) -> f64 {
        let sizes = || self.plan.tasks.iter().map(PlannedTask::size);
        let average = sizes().flatten().map(|size| size as f64).sum::<f64>()
            / sizes().flatten().count().max(1) as f64;
        let (mut done, mut all) = (0.0, 0.0);
        for (size, tally) in sizes().zip(tallies) {
            let weight = size.map_or(average, |size| size as f64).max(1.0);
            all += weight;
            done += if tally.finished == 1 {
                weight
            } else {
                tally.advanced.min(size.unwrap_or(0)) as f64
            };
        }
        if all > 0.0 { done / all } else { 1.0 }
    }

    fn collect_messages(&self, report: &mut Report) {
        for ledger in &self.ledgers {
            for (key, message) in ledger.messages().drain(..) {
                report.messages.entry(key).or_default().push(mask_secrets(&message));
            }
        }
    }
}
