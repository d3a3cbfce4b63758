//! `plan --out`, `work`, `commit` and `abort`.

use std::cell::RefCell;
use std::path::Path;
use std::process::ExitCode;

use datax_arrow_engine::{
    Error, Job, Observer, Options, Plan, Registry, Report, Result, Run, StoredPlan,
};

use super::args::{JobArgs, PlanArgs, ReportArgs, StoredPlanArgs, TaskArgs};
use super::home::{self, registry};
use super::metrics::Labels;
use super::progress::Progress;
use super::run::supervise;
use super::{console, inspect, load};

pub fn plan(job: &JobArgs, folder: &str, args: &PlanArgs) -> Result<ExitCode> {
    let output = ReportArgs { report: args.report.clone(), metrics: None };
    supervise(
        &output,
        Labels::of_job(job.name()),
        args.options(),
        || job.load(),
        |job, options, progress| {
            let planning = Planning { progress, listing: RefCell::default() };
            Ok(Run::new(job, &registry(), options)?.distribute(folder, args.hold, &planning))
        },
    )
}

pub fn work(args: &StoredPlanArgs, group: usize, tasks: &TaskArgs) -> Result<ExitCode> {
    let labels = Labels { group: Some(group), ..labels(args) };
    supervise(
        &tasks.output,
        labels,
        tasks.options(),
        || open(args),
        |Opened { plan, job, registry }, options, progress| {
            Ok(plan.work(group, job, &registry, options, progress))
        },
    )
}

pub fn commit(args: &StoredPlanArgs, output: &ReportArgs) -> Result<ExitCode> {
    supervise(
        output,
        labels(args),
        Options::default(),
        || open(args),
        |Opened { plan, job, registry }, options, progress| {
            Ok(plan.commit(job, &registry, options, progress))
        },
    )
}

pub fn abort(args: &StoredPlanArgs) -> Result<String> {
    let Opened { plan, job, registry } = open(args)?;
    plan.abort(job, &registry, Options::default())?;
    Ok("The plan is aborted.\n".to_owned())
}

fn labels(args: &StoredPlanArgs) -> Labels {
    Labels::of_job(load::short_name(Path::new(&args.folder)))
}

struct Opened {
    plan: StoredPlan,
    job: Job,
    registry: Registry,
}

impl AsRef<Job> for Opened {
    fn as_ref(&self) -> &Job {
        &self.job
    }
}

fn open(args: &StoredPlanArgs) -> Result<Opened> {
    let (registry, variables) = (registry(), args.variables.parse());
    let plan = StoredPlan::open(&args.folder, &registry)?;
    let original = args.job.as_deref().map(|job| load::as_written(job, &variables)).transpose()?;
    // The plan has the defaults of the machine that made it.
    let job = home::decrypt(plan.job(original.as_ref())?)?;
    enter(&plan)?;
    Ok(Opened { plan, job, registry })
}

/// Moves to where the job's relative paths start.
fn enter(plan: &StoredPlan) -> Result<()> {
    let Some(folder) = plan.working_folder() else { return Ok(()) };
    std::env::set_current_dir(folder).map_err(|error| {
        Error::new(format!("the job's relative paths start at {}: {error}", folder.display()))
            .help("mount that folder here too, or plan a job that has URLs")
    })
}

/// Prints the plan last, so that whoever waits for that finds the plan and the report complete.
struct Planning<'a> {
    progress: &'a Progress<'a>,
    listing: RefCell<String>,
}

impl Observer for Planning<'_> {
    fn planned(&self, plan: &Plan) {
        self.listing.replace(inspect::listing(plan));
    }

    fn ended(&self, report: &Report) {
        self.progress.ended_without_rows(report);
        if let Err(error) = console::print(&self.listing.take()) {
            tracing::warn!("{error}");
        }
    }
}
