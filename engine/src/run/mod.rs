//! The life of a job: preHandle, init, prepare, split, the tasks, commit, post and postHandle.
//!
//! Everything that can be checked is checked before `prepare`, the first step that changes anything.

mod budget;
mod channel;
mod counters;
mod dirty;
mod handlers;
mod input;
mod output;
mod pipeline;
mod plan;
mod preview;
mod retry;
mod scheduler;
mod task;
mod throttle;
mod transfer;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use budget::Budget;
use dirty::DirtyRows;
use handlers::Handlers;
pub use input::Input;
pub use output::Output;
use pipeline::{Flow, Pipeline};
pub use plan::{Plan, PlannedTask, TaskGroup};
pub use preview::Preview;
pub use task::Task;
use tokio_util::sync::CancellationToken;
use transfer::Transfer;

use crate::convert::Conventions;
use crate::job::settings::{Rate, Settings};
use crate::{
    ByteSize, Error, Job, JobContext, Registry, Report, Result, SplitAdvice, Stage, TaskLayout,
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
    /// Stops the run from another thread.
    pub stop: Stop,
}

/// Stops a run: its tasks end, and what they staged is removed. A commit under way is finished.
#[derive(Clone, Debug, Default)]
pub struct Stop(CancellationToken);

impl Stop {
    /// Asks the run to stop, and returns at once.
    pub fn request(&self) {
        self.0.cancel();
    }
}

/// Watches a run, on the thread that started it.
pub trait Observer {
    /// The tasks are known, and about to start.
    fn planned(&self, _plan: &Plan) {}

    /// How often to call `progress`, if not at the job's `reportInterval`.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// The tasks are running.
    fn progress(&self, _report: &Report) {}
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
    pipelines: Vec<Pipeline>,
    before: Handlers,
    after: Handlers,
    started: Instant,
}

impl Run {
    /// Checks every parameter of `file`. Touches no other file and no server.
    pub fn new(file: Job, registry: &Registry, options: Options) -> Result<Self> {
        let started = Instant::now();
        let settings = Settings::read(&file)?;
        let conventions = Conventions::new(&settings.columns)
            .map_err(|error| file.place("common.column").blame(error))?;
        let mut context = JobContext {
            conventions: Arc::new(conventions),
            cancel: options.stop.0.child_token(),
            warnings: file.warnings().clone(),
            ..JobContext::default()
        };

        let job = &settings.job;
        let entries = if job.setting.run_all_content { job.content.len() } else { 1 };
        if entries < job.content.len() {
            context.warn(format!(
                "only the first of the {} entries of `job.content` runs, as in DataX; \
                 set `job.setting.runAllContent` to run them all",
                job.content.len()
            ));
        }
        let pipelines = job.content[..entries].iter().enumerate().map(|(index, content)| {
            Pipeline::new(content, file.place(format!("job.content[{index}]")), registry, &context)
        });
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        let before = Handlers::new(Stage::Before, &job.pre_handler, (&file, registry), &context)?;
        let after = Handlers::new(Stage::After, &job.post_handler, (&file, registry), &context)?;

        let has_database = pipelines.iter().any(Pipeline::has_database);
        let wanted_channels = budget::wanted_channels(&settings, &options, has_database);
        let budget = Budget::new(wanted_channels, &settings, &options);
        if budget.channels < wanted_channels {
            let channels = budget.channels;
            context.warn(format!(
                "the memory limit allows {channels} of the {wanted_channels} channels"
            ));
        }
        (context.channels, context.memory_per_channel) = (budget.channels, budget.plugin_memory);
        Ok(Self {
            file,
            settings,
            options,
            context,
            wanted_channels,
            budget,
            pipelines,
            before,
            after,
            started,
        })
    }

    /// The dry run: checks the source, the transformers and the target. Changes nothing.
    pub fn check(mut self) -> Result<()> {
        self.init().map(drop)
    }

    /// Checks the job, and works out its tasks and what it would delete. Changes nothing.
    pub fn plan(mut self) -> Result<Plan> {
        self.init()?;
        let mut plan = self.split()?;
        for pipeline in &self.pipelines {
            plan.removals.extend(pipeline.writer.removals(&self.context)?);
        }
        Ok(plan)
    }

    /// Runs the job to its end. The report says how that went.
    pub fn execute(mut self, observer: &dyn Observer) -> Report {
        let mut report = Report::started_at(SystemTime::now() - self.started.elapsed());
        if self.settings.job.setting.dry_run {
            report.dry_run = true;
            let outcome = self.init().map(drop);
            return self.stamp(report.ended(outcome));
        }
        let mut report = self.before.run(report, &self.file, &self.context);
        if report.error.is_none() {
            let outcome = self.move_rows(&mut report, observer);
            report = report.ended(outcome);
        }
        let report = self.after.run(self.stamp(report), &self.file, &self.context.uncancellable());
        self.stamp(report)
    }

    fn move_rows(&mut self, report: &mut Report, observer: &dyn Observer) -> Result<()> {
        let (limit, logged) =
            (self.settings.job.setting.error_limit, self.settings.logged_dirty_rows);
        let dirty = DirtyRows::new(limit, logged, self.options.rejects.as_deref())?;
        let flows = self.init()?;
        // `preSql` may fill the source, so as in DataX it comes before the split, unless the split
        // can still show that the job is wrong.
        let counts_tasks =
            |pipeline: &Pipeline| matches!(pipeline.writer.layout(), TaskLayout::Exactly(_));
        let early_plan =
            self.pipelines.iter().any(counts_tasks).then(|| self.split()).transpose()?;
        for pipeline in &self.pipelines {
            log::info!("{}, in the time zone {}", pipeline.name, self.context.conventions.zone());
            self.context.check_cancelled()?;
            pipeline.writer.prepare(&self.context)?;
        }
        let plan = early_plan.map_or_else(|| self.split(), Ok)?;
        observer.planned(&plan);
        Transfer::new(self, &flows, &plan, &dirty).execute(report, observer)?;
        for pipeline in &self.pipelines {
            pipeline.writer.post(&self.context)?;
            pipeline.reader.post(&self.context)?;
        }
        Ok(())
    }

    fn init(&mut self) -> Result<Vec<Flow>> {
        self.pipelines.iter_mut().map(|pipeline| pipeline.init(&self.context)).collect()
    }

    fn split(&self) -> Result<Plan> {
        let mut tasks = Vec::new();
        for (content, pipeline) in self.pipelines.iter().enumerate() {
            let layout = pipeline.writer.layout();
            let auto_split = match layout {
                TaskLayout::Free | TaskLayout::Single => true,
                TaskLayout::Keyed => self.wanted_channels > 1,
                TaskLayout::Exactly(_) => false,
            };
            let auto_split = auto_split && self.settings.job.setting.auto_split != Some(false);
            let advice = SplitAdvice::new(self.wanted_channels, auto_split);
            let splits = pipeline.reader.split(advice, &self.context)?;
            let slices: Vec<Vec<_>> = match layout {
                TaskLayout::Single => vec![splits],
                TaskLayout::Exactly(wanted) if wanted != splits.len() => {
                    let cause = format!(
                        "the target has {wanted} tables, but the source {} tasks",
                        splits.len()
                    );
                    return Err(Error::new(cause)
                        .help("name one target table, or one for each task of the source"));
                }
                _ => splits.into_iter().map(|split| vec![split]).collect(),
            };
            tasks.extend(slices.into_iter().enumerate().map(|(slice, splits)| PlannedTask {
                content,
                slice,
                splits,
            }));
        }
        Ok(Plan::new(tasks, self.budget.channels, self.settings.channels_per_group.get()))
    }

    fn job_rate(&self) -> Rate {
        let rate = self.settings.job.setting.speed.rate();
        Rate {
            bytes: self.options.max_rate.map_or(rate.bytes, |size| NonZeroU64::new(size.0)),
            ..rate
        }
    }

    fn stamp(&self, mut report: Report) -> Report {
        report.elapsed_seconds = self.started.elapsed().as_secs_f64();
        report.warnings = self.context.warnings.list();
        report
    }
}
