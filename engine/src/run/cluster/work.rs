//! `work`: the tasks of one group that no worker has finished yet.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use super::StoredPlan;
use super::folder::Phase;
use super::records::{Recorder, Work};
use crate::journal::{Record, Relay};
use crate::run::epoch::Epoch;
use crate::run::pipeline::{Flow, Pipeline};
use crate::run::setup::Setup;
use crate::run::transfer::{self, Purpose, Transfer};
use crate::run::{Observer, Options, Plan, init};
use crate::{Error, Job, Registry, Report, Result, TaskGroup};

impl StoredPlan {
    /// Runs one group of the plan's `job`. It is safe to repeat, also while an earlier call still
    /// runs. The report counts only that group.
    pub fn work(
        &self,
        group: usize,
        job: Job,
        registry: &Registry,
        mut options: Options,
        observer: &dyn Observer,
    ) -> Report {
        let started = self.group(group).and_then(|own| {
            options.channels = options.channels.or(NonZeroUsize::new(own.channels));
            let (mut setup, contents) = self.start(job, registry, options)?;
            let channels: usize = self.manifest.groups.iter().map(|group| group.channels).sum();
            setup.share = own.channels as f64 / channels as f64;
            Ok((setup, contents))
        });
        let (setup, contents) = match started {
            Ok(started) => started,
            Err(error) => return Report::invalid(error),
        };
        let mut report = setup.new_report();
        let outcome = match self.folder.is_open() {
            Ok(true) => self.run_group(group, &setup, contents, &mut report, observer),
            Ok(false) => self.too_late(),
            Err(error) => Err(error),
        };
        setup.end(report.ended(outcome), observer)
    }

    fn group(&self, number: usize) -> Result<&TaskGroup> {
        let groups = &self.manifest.groups;
        groups.get(number).ok_or_else(|| {
            Error::new(format!("the plan has no group {number}")).help(match groups.len() {
                0 => "it has no tasks, so `commit` it".to_owned(),
                count => format!("its groups are 0 to {}", count - 1),
            })
        })
    }

    fn run_group(
        &self,
        number: usize,
        setup: &Setup,
        contents: Vec<Pipeline>,
        report: &mut Report,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (group, earlier) = (self.group(number)?, Work::of(&self.folder, [number])?);
        let recorder = Arc::new(Recorder::new(self.folder.clone(), number));
        // A writer knows its guarantee only after `init`, which needs the journal.
        let allows_repeats = Arc::new(OnceLock::<Vec<bool>>::new());
        let relay: Relay = {
            let (recorder, allows) = (recorder.clone(), allows_repeats.clone());
            Box::new(move |step| {
                recorder.record(step, |entry| allows.get().is_some_and(|all| all[entry]))
            })
        };
        let (mut epoch, whole) = match self.take_up(setup, contents, Some(relay)) {
            Ok(taken_up) => taken_up,
            Err(_) if self.has_ended() => return self.too_late(),
            Err(error) => return Err(error),
        };
        epoch.journal.take_as_done(earlier.done_steps());
        let plan = whole.only(group, setup.budget.channels);
        setup.warn_of_few_channels();

        let mut run_tasks = || {
            let flows = init::init(&mut epoch)?;
            let guarantees = epoch.pipelines.iter().map(|pipeline| pipeline.writer.guarantee());
            let allows_repeats =
                allows_repeats.get_or_init(|| guarantees.map(|it| it.allows_repeats()).collect());
            check_shapes(&epoch, &flows)?;
            check_none_in_doubt(&plan, &earlier, allows_repeats)?;

            observer.planned(&plan);
            let dirty = transfer::dirty_rows(&epoch)?;
            let transfer = Transfer::new(&epoch, &flows, &plan, &dirty, Purpose::of_load(setup))?;
            let known_to_all = setup.context.warnings.list();
            transfer.execute(report, observer)?;
            dirty.check_count()?;
            recorder.leave_warnings(setup.context.warnings.since(&known_to_all))
        };
        match run_tasks() {
            Err(_) if self.has_ended() => self.abort_late_tasks(&epoch),
            outcome => outcome,
        }
    }

    /// A plan that has ended meanwhile explains any failure.
    fn has_ended(&self) -> bool {
        !self.folder.is_open().unwrap_or(true)
    }

    /// Nobody else will clear up after tasks that finish when the plan has ended.
    fn abort_late_tasks(&self, epoch: &Epoch<'_>) -> Result<()> {
        let chosen = self.folder.chosen()?;
        let is_chosen = |attempt: &str| {
            chosen
                .iter()
                .any(|step| matches!(step, Record::Done { task, .. } if task.attempt == attempt))
        };
        let entries = epoch.entries();
        for (index, (entry, pipeline)) in entries.iter().zip(&epoch.pipelines).enumerate() {
            let spare = entry.done.values().filter(|task| !is_chosen(&task.attempt));
            let receipts: Vec<_> = spare.map(|task| task.receipt.clone()).collect();
            pipeline.writer.abort(&receipts, &epoch.context_of(index).uncancellable())?;
        }
        self.too_late()
    }

    fn too_late(&self) -> Result<()> {
        match self.folder.phase()? {
            Phase::Aborted => Err(Error::new("the plan was aborted").help("make another")),
            _ => {
                tracing::info!("every task is done, and the plan's commit has begun");
                Ok(())
            }
        }
    }
}

/// A table fixes its columns itself, but files would differ from worker to worker.
fn check_shapes(epoch: &Epoch<'_>, flows: &[Flow]) -> Result<()> {
    for (entry, flow) in flows.iter().enumerate().filter(|(entry, _)| epoch.stages_files(*entry)) {
        let now = flow.shape(&epoch.setup.context);
        if let Some(tasks) = &epoch.journal.history().entries[entry].tasks
            && tasks.shape != now
        {
            let cause = format!("the columns were {} for the plan, and are now {now}", tasks.shape);
            return Err(Error::new(cause).help("`abort` the plan, and make another"));
        }
    }
    Ok(())
}

fn check_none_in_doubt(plan: &Plan, earlier: &Work, allows_repeats: &[bool]) -> Result<()> {
    let in_doubt = plan.tasks.iter().find(|task| {
        let key = (task.content, task.slice);
        !allows_repeats[task.content]
            && earlier.announced.contains(&key)
            && !earlier.done.contains_key(&key)
    });
    in_doubt.map_or(Ok(()), |task| {
        let cause = format!("another worker has begun task {}, and a repeat would double its rows", task.id);
        Err(Error::new(cause).help(
            "if that worker still runs, wait for it; if not, `abort` the plan and take its rows out of the target",
        ))
    })
}
