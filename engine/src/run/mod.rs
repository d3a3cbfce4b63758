//! The life of a job. [`steps`] has the order in which things happen.

mod abort;
mod appends;
mod attempt;
mod budget;
mod capture;
mod changing;
mod channel;
mod checksums;
mod cluster;
mod counters;
mod dirty;
mod earlier;
mod epoch;
mod execute;
mod handlers;
mod incremental;
mod init;
mod input;
mod new_input;
mod options;
mod output;
mod pipeline;
mod plan;
mod preview;
mod recovery;
mod resume;
mod retry;
mod run_id;
mod scheduler;
mod setup;
mod split;
mod steps;
mod task;
mod throttle;
mod transfer;
mod verify;

pub use cluster::StoredPlan;
use epoch::Epoch;
pub use input::Input;
pub use options::{Observer, Options, Stop};
pub use output::Output;
use pipeline::Pipeline;
pub use plan::{Plan, PlannedTask, TaskGroup};
pub use preview::Preview;
use serde_json::{Map, Value};
use setup::Setup;
use steps::Checked;
pub use task::Task;

use crate::{Job, Registry, Report, Result};

/// A job whose parameters are all valid, ready to be checked further, planned or executed.
pub struct Run {
    setup: Setup,
    pipelines: Vec<Pipeline>,
}

impl Run {
    /// Checks every parameter of `file`. Touches no other file and no server.
    pub fn new(file: Job, registry: &Registry, options: Options) -> Result<Self> {
        let (setup, pipelines) = Setup::new(file, registry, options)?;
        Ok(Self { setup, pipelines })
    }

    /// The dry run: checks the source, the transformers and the target. Changes nothing.
    pub fn check(self) -> Result<()> {
        dry_run(&self.setup, self.pipelines)
    }

    /// Runs the job to its end. The report says how that went.
    pub fn execute(self, observer: &dyn Observer) -> Report {
        let Self { setup, pipelines } = self;
        if setup.settings.job.setting.dry_run {
            let report = Report { dry_run: true, ..setup.new_report() };
            return setup.end(report.ended(dry_run(&setup, pipelines)), observer);
        }
        execute::execute(&setup, pipelines, observer)
    }

    /// Compares the target with what the source gives now. Changes nothing, and runs no handler.
    pub fn verify(self, observer: &dyn Observer) -> Report {
        let Self { setup, pipelines } = self;
        let mut report = setup.new_report();
        let outcome = verify::verify(&setup, pipelines, &mut report, observer);
        setup.end(report.ended(outcome), observer)
    }

    /// Checks the job, and works out its tasks and what it would delete. Changes nothing.
    #[doc(hidden)]
    pub fn plan(self) -> Result<Plan> {
        self.setup.warn_of_few_channels();
        let mut epoch = Epoch::new(&self.setup, self.pipelines)?;
        capture::check(&mut epoch)?;
        Checked::new(&mut epoch)?.plan()
    }

    /// Reads up to `count` rows for each entry of `job.content`. Dirty ones are logged.
    #[doc(hidden)]
    pub fn preview(self, count: usize) -> Result<Vec<Preview>> {
        preview::preview(Epoch::new(&self.setup, self.pipelines)?, count)
    }

    /// The parameters that the readers settle by themselves when they look at their input.
    #[doc(hidden)]
    pub fn settled_parameters(self) -> Result<Map<String, Value>> {
        let (job, mut epoch) = (&self.setup.context, Epoch::new(&self.setup, self.pipelines)?);
        if let [only] = &mut epoch.pipelines[..] {
            only.reader.init(job)?;
        }
        Ok(job.guesses.parameters())
    }

    /// Runs the `preHandler`s, prepares the target, splits the source, and leaves a [`StoredPlan`]
    /// in `folder`, a local path or a URL.
    ///
    /// With `hold`, the tasks share a snapshot of the source. To keep that open, the call goes on
    /// after [`Observer::ended`], until the plan is committed or aborted, or the run is stopped.
    #[doc(hidden)]
    pub fn distribute(self, folder: &str, hold: bool, observer: &dyn Observer) -> Report {
        cluster::distribute(self.setup, self.pipelines, folder, hold, observer)
    }

    /// The keys under which the job's watermarks are stored, for each incremental entry of
    /// `job.content`: today's, and that of version 1.
    #[doc(hidden)]
    pub fn watermark_keys(&self) -> Vec<[String; 2]> {
        let keys = self.pipelines.iter().filter_map(|pipeline| pipeline.key.as_deref());
        keys.map(|key| [key.key.clone(), key.version_1.clone()]).collect()
    }
}

fn dry_run(setup: &Setup, pipelines: Vec<Pipeline>) -> Result<()> {
    setup.warn_of_few_channels();
    let mut epoch = Epoch::new(setup, pipelines)?;
    capture::check(&mut epoch)?;
    init::for_loading(&mut epoch)?;
    for (entry, pipeline) in epoch.pipelines.iter().enumerate() {
        pipeline.writer.check_rights(&epoch.context_of(entry))?;
    }
    if setup.options.verify {
        verify::check_verifiable(&epoch)?;
    }
    Ok(())
}
