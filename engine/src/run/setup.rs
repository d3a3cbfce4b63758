//! All that is fixed for the whole of a run: its settings, its options, its budget and its handlers.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;
use std::time::{Instant, SystemTime};

use super::budget::{self, Budget};
use super::handlers::Handlers;
use super::pipeline::Pipeline;
use super::{Observer, Options, changing};
use crate::changes::CaptureMode;
use crate::convert::Conventions;
use crate::job::settings::{Rate, Settings};
use crate::state::RemoteStores;
use crate::{Error, Job, JobContext, Placement, Registry, Report, Result, Stage};

pub(super) struct Setup {
    pub file: Job,
    pub settings: Settings,
    pub options: Options,
    pub context: JobContext,
    /// Set if the job has `changes`.
    pub capture: Option<CaptureOptions>,
    pub budget: Budget,
    /// The part of the job's rate that is this process's.
    pub share: f64,
    pub before: Handlers,
    pub after: Handlers,
    pub remote: Option<RemoteStores>,
    pub started: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct CaptureOptions {
    pub mode: CaptureMode,
    /// In place of [`Options::verify`]: the target is compared once it has caught up.
    pub verifies: bool,
}

impl Setup {
    /// Checks every parameter of `file`. Also gives a pipeline for each entry of `job.content`.
    pub fn new(
        file: Job,
        registry: &Registry,
        mut options: Options,
    ) -> Result<(Self, Vec<Pipeline>)> {
        let started = Instant::now();
        file.check_variables()?;
        let settings = Settings::read(&file)?;
        let conventions = Conventions::new(&settings.columns)
            .map_err(|error| file.place("common.column").blame(error))?;
        // A job that allows no second attempt wants to fail at once.
        let retries = settings.fail_over.take(1).count() > 0;
        let by_default = if retries { crate::outage::DEFAULT_TIMEOUT } else { Duration::ZERO };
        let mut context = JobContext {
            outage_timeout: options.outage_timeout.unwrap_or(by_default),
            conventions: Arc::new(conventions.with_declared(settings.declared_formats)),
            cancel: options.stop.cancel.child_token(),
            warnings: file.warnings().clone(),
            ..JobContext::default()
        };

        let job = &settings.job;
        let entries = if job.setting.run_all_content == Some(true) { job.content.len() } else { 1 };
        let mut pipelines = Vec::new();
        for (index, content) in job.content[..entries].iter().enumerate() {
            let place = file.place(format!("job.content[{index}]"));
            pipelines.push(Pipeline::new((index, content), place, registry, &context)?);
        }
        let job_key = options.journal.as_ref().and_then(|journal| journal.key.as_deref());
        for (pipeline, content) in pipelines.iter_mut().zip(&job.content) {
            let template = changing::target_template(pipeline, content, (&file, registry));
            let has_position = pipeline.reader.is_incremental() || pipeline.captured.is_some();
            if has_position && job.setting.max_records.is_some() {
                let error =
                    Error::new("an incremental job would never read the rows beyond the limit");
                return Err(file.place("job.setting.maxRecords").blame(error.help("leave it out")));
            }
            if has_position {
                pipeline.name_watermarks(template, job_key, context.own_folder());
            }
        }
        let capture = capture_options(&pipelines, &mut options)?;
        if let Some(rejects) = &options.rejects {
            context.local_files.check_is_other("--rejects", rejects)?;
        }
        let before = Handlers::new(Stage::Before, &job.pre_handler, (&file, registry), &context)?;
        let after = Handlers::new(Stage::After, &job.post_handler, (&file, registry), &context)?;

        let has_database = pipelines.iter().any(Pipeline::has_database);
        let wanted_channels = budget::wanted_channels(&settings, &options, has_database);
        let budget = Budget::new(wanted_channels, &settings, &options);
        (context.channels, context.memory_per_channel) = (budget.channels, budget.plugin_memory);
        context.memory_limit = budget.memory_limit;
        let (share, remote) = (1.0, registry.remote);
        let setup = Self {
            file,
            settings,
            options,
            context,
            capture,
            budget,
            share,
            before,
            after,
            remote,
            started,
        };
        Ok((setup, pipelines))
    }

    /// Whether the user has asked to be able to resume.
    pub fn is_resumable(&self) -> bool {
        let is_asked_for = self.options.journal.as_ref().is_some_and(|it| it.is_asked_for);
        // The snapshot that a log joins does not outlive its process.
        (is_asked_for && self.capture.is_none()) || self.context.placement != Placement::Here
    }

    pub fn job_rate(&self) -> Rate {
        let rate = self.settings.job.setting.speed.rate();
        let bytes = self.options.max_rate.map_or(rate.bytes, |size| NonZeroU64::new(size.0));
        Rate { bytes, ..rate }.scaled(self.share)
    }

    pub fn warn_of_few_channels(&self) {
        let Budget { channels, wanted_channels: wanted, .. } = self.budget;
        if channels < wanted {
            self.context
                .warn(format!("the memory limit allows {channels} of the {wanted} channels"));
        }
    }

    pub fn new_report(&self) -> Report {
        Report::started_at(SystemTime::now() - self.started.elapsed())
    }

    pub fn run_pre_handlers(&self, report: Report) -> Report {
        self.before.run(report, &self.file, &self.context)
    }

    pub fn run_post_handlers(&self, report: Report) -> Report {
        self.after.run(self.stamp(report), &self.file, &self.context.uncancellable())
    }

    /// Adds the time and the warnings so far.
    pub fn stamp(&self, mut report: Report) -> Report {
        report.elapsed_seconds = self.started.elapsed().as_secs_f64();
        report.warnings = self.context.warnings.list();
        report
    }

    pub fn end(&self, report: Report, observer: &dyn Observer) -> Report {
        let report = self.stamp(report);
        observer.ended(&report);
        report
    }
}

fn capture_options(
    pipelines: &[Pipeline],
    options: &mut Options,
) -> Result<Option<CaptureOptions>> {
    let Some(own_mode) = pipelines.iter().find_map(Pipeline::capture_mode) else {
        return match options.capture_mode {
            None => Ok(None),
            Some(_) => Err(Error::new("`--follow`, `--cutover` and `--release` are for changes")
                .help(r#"add `--changes` to `copy`, or `"changes": true` to a job's reader"#)),
        };
    };
    let [pipeline] = pipelines else {
        return Err(Error::new("a job with `changes` can have only one entry in `job.content`")
            .help("give that entry a job of its own; its reader's `tables` can name many"));
    };
    let Some(target) = pipeline.writer.changes() else {
        return Err(Error::new(format!("{} cannot follow changes", pipeline.name))
            .help("write to PostgreSQL, MySQL, SQLite, Iceberg or a folder of files"));
    };
    let mode = options.capture_mode.unwrap_or(own_mode);
    let verifies = std::mem::take(&mut options.verify) || mode == CaptureMode::Cutover;
    if verifies && target.mirror().is_none() {
        return Err(Error::new(
            "files hold a log of changes, which cannot be compared with a table",
        )
        .help("leave out `--verify` and `--cutover`; to end the job for good, use `--release`"));
    }
    if verifies && mode == CaptureMode::Follow {
        return Err(Error::new("a run that follows its source never ends, and so cannot verify")
            .help("leave out `--verify` or `--follow`"));
    }
    Ok(Some(CaptureOptions { mode, verifies }))
}
