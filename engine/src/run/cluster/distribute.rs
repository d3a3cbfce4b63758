//! `plan --out`: all that a run does before its first task, once for all workers.

use std::time::{Duration, UNIX_EPOCH};

use super::folder::{Manifest, PlanFolder, RunFolder, VERSION, WatermarkPlace};
use crate::job::StoredJob;
use crate::run::epoch::Epoch;
use crate::run::pipeline::Pipeline;
use crate::run::setup::Setup;
use crate::run::steps::Checked;
use crate::run::{Observer, Plan, abort, recovery};
use crate::secret::mask_value;
use crate::{Error, Journaling, Placement, Report, Result, state};

const PAUSE_WHILE_HOLDING: Duration = Duration::from_millis(500);

/// See [`crate::Run::distribute`].
pub(in crate::run) fn distribute(
    mut setup: Setup,
    contents: Vec<Pipeline>,
    folder: &str,
    hold: bool,
    observer: &dyn Observer,
) -> Report {
    setup.context.placement = if hold { Placement::Held } else { Placement::Detached };
    // This machine's memory says nothing of the workers'.
    setup.budget.channels = setup.budget.wanted_channels;
    setup.context.channels = setup.budget.wanted_channels;
    let report = setup.new_report();
    let (mut epoch, folder) = match claim(&setup, contents, folder) {
        Ok(claimed) => claimed,
        Err(error) => return setup.end(report.ended(Err(error)), observer),
    };
    let mut report = setup.run_pre_handlers(report);
    let stored = match report.error.clone() {
        Some(error) => Err(error),
        None => prepare(&mut epoch, folder, &mut report, observer),
    };
    let report = match &stored {
        Ok(_) => report.ended(Ok(())),
        Err(error) => {
            if epoch.journal.history().is_marking {
                abort::cleanup_all(&epoch);
            }
            setup.run_post_handlers(report.ended(Err(error.clone())))
        }
    };
    if let Err(error) = epoch.journal.close() {
        tracing::warn!("{}", error.message());
    }
    let report = setup.end(report, observer);
    if hold && let Ok(folder) = stored {
        hold_snapshot(&epoch, &folder);
    }
    report
}

/// The journal keeps a second planner out, and lets the next clear up if this one is killed.
fn claim<'a>(
    setup: &'a Setup,
    contents: Vec<Pipeline>,
    folder: &str,
) -> Result<(Epoch<'a>, PlanFolder)> {
    if setup.settings.job.setting.dry_run {
        return Err(setup.file.place("job.setting.dryRun").blame(
            Error::new("a dry run has nothing for workers to do").help("use `check` for it"),
        ));
    }
    if setup.capture.is_some() {
        return Err(Error::new(
            "a log is read by one process, so a job with `changes` has no workers",
        )
        .help("use `run` for it"));
    }
    let folder = PlanFolder::open(folder, setup.remote)?;
    folder.check_free()?;
    watermark_place(setup, &contents)?;
    let epoch = Epoch::new(setup, contents)?;
    let key = Some("plan".to_owned());
    recovery::open_journal(&epoch, &Journaling { key, ..Journaling::new(folder.name()) })?;
    folder.check_free()?;
    Ok((epoch, folder))
}

fn prepare(
    epoch: &mut Epoch<'_>,
    folder: PlanFolder,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<RunFolder> {
    let checked = Checked::new(epoch)?;
    let (epoch, setup) = (checked.epoch, checked.epoch.setup);
    let Plan { statements, removals, .. } = checked.changes()?;
    let prepared = checked.prepare().map_err(|failure| failure.error)?;
    let plan = Plan { statements, removals, ..prepared.plan };
    let (run, steps) = {
        let history = epoch.journal.history();
        (history.start.run.clone(), history.preparation())
    };
    let since_1970 = report.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
    let folder = folder.publish(&Manifest {
        version: VERSION,
        run,
        started_at: since_1970.as_millis() as u64,
        working_folder: Some(setup.context.own_folder()).filter(|folder| !folder.is_empty()),
        max_rate: setup.options.max_rate.map(|size| size.0),
        verify: setup.options.verify,
        watermarks: watermark_place(setup, &epoch.pipelines)?,
        job: StoredJob::new(&setup.file, &setup.context.conventions.zone().to_string()),
        groups: plan.groups.clone(),
        tables: epoch.tables(),
        steps,
    })?;
    (report.tasks.total, report.task_groups, report.channels) =
        (plan.tasks.len(), plan.groups.len(), plan.channels());
    observer.planned(&plan);
    Ok(folder)
}

/// The commit must move the very watermark that the plan has started from.
fn watermark_place(setup: &Setup, pipelines: &[Pipeline]) -> Result<Option<WatermarkPlace>> {
    let Some(Journaling { folder, key, .. }) = &setup.options.journal else { return Ok(None) };
    if !pipelines.iter().any(|pipeline| pipeline.reader.is_incremental()) {
        return Ok(None);
    }
    if mask_value(folder) != *folder {
        return Err(Error::new("a plan cannot keep the password in the URL of `--state-dir`")
            .help("use a store whose keys come from the environment"));
    }
    Ok(Some(WatermarkPlace { state_folder: state::anchored(folder), job_key: key.clone() }))
}

fn hold_snapshot(epoch: &Epoch<'_>, folder: &RunFolder) {
    tracing::info!("holding the source's snapshot until the plan is committed or aborted");
    let job = &epoch.setup.context;
    // A store that does not answer for a while is no reason to fail every worker.
    while job.sleep(PAUSE_WHILE_HOLDING).is_ok() && folder.is_open().unwrap_or(true) {}
    for pipeline in &epoch.pipelines {
        pipeline.reader.close();
    }
}
