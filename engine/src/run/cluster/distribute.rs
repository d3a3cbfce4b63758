//! `plan --out`: all that a run does before its first task, once for all workers.

use std::time::{Duration, UNIX_EPOCH};

use super::folder::{Manifest, PlanFolder, RunFolder, VERSION, WatermarkPlace};
use crate::job::StoredJob;
use crate::run::{Observer, Plan, Run};
use crate::secret::mask_value;
use crate::{Error, Journaling, Placement, Report, Result, state};

const PAUSE_WHILE_HOLDING: Duration = Duration::from_millis(500);

impl Run {
    /// Runs the `preHandler`s, prepares the target, splits the source, and leaves a
    /// [`super::StoredPlan`] in `folder`, a local path or a URL.
    ///
    /// With `hold`, the tasks share a snapshot of the source. To keep that open, the call goes on
    /// after [`Observer::ended`], until the plan is committed or aborted, or the run is stopped.
    #[doc(hidden)]
    pub fn distribute(mut self, folder: &str, hold: bool, observer: &dyn Observer) -> Report {
        self.context.placement = if hold { Placement::Held } else { Placement::Detached };
        // This machine's memory says nothing of the workers'.
        (self.budget.channels, self.context.channels) =
            (self.wanted_channels, self.wanted_channels);
        let mut report = self.new_report();
        let folder = match self.claim(folder) {
            Ok(folder) => folder,
            Err(error) => return self.end(report.ended(Err(error)), observer),
        };
        report = self.before.run(report, &self.file, &self.context);
        let stored = match report.error.clone() {
            Some(error) => Err(error),
            None => self.prepare_plan(folder, &mut report, observer),
        };
        let report = match &stored {
            Ok(_) => report.ended(Ok(())),
            Err(error) => {
                if self.journal.history().is_marking {
                    self.forget_all();
                }
                self.handle_end(report.ended(Err(error.clone())))
            }
        };
        if let Err(error) = self.journal.close() {
            log::warn!("{}", error.message());
        }
        let report = self.end(report, observer);
        if let (true, Ok(folder)) = (hold, stored) {
            self.hold(&folder);
        }
        report
    }

    /// The journal keeps a second planner out, and lets the next clear up if this one is killed.
    fn claim(&mut self, folder: &str) -> Result<PlanFolder> {
        if self.settings.job.setting.dry_run {
            return Err(self.file.place("job.setting.dryRun").blame(
                Error::new("a dry run has nothing for workers to do").help("use `check` for it"),
            ));
        }
        let folder = PlanFolder::open(folder, self.open_remote_state)?;
        folder.check_free()?;
        self.watermark_place()?;
        self.find_tables()?;
        let key = Some("plan".to_owned());
        self.open_journal_as(&Journaling { key, ..Journaling::new(folder.name()) })?;
        folder.check_free()?;
        self.load_watermarks().map(|()| folder)
    }

    fn prepare_plan(
        &mut self,
        folder: PlanFolder,
        report: &mut Report,
        observer: &dyn Observer,
    ) -> Result<RunFolder> {
        let flows = self.init_for_loading()?;
        if self.options.verify {
            self.check_verifiable()?;
        }
        let (statements, removals) = self.changes()?;
        self.prepare_and_split(&flows)?;
        let plan = Plan { statements, removals, ..self.recorded_plan() };
        let (run, steps) = {
            let history = self.journal.history();
            (history.start.run.clone(), history.preparation())
        };
        let since_1970 = report.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let folder = folder.publish(&Manifest {
            version: VERSION,
            run,
            started_at: since_1970.as_millis() as u64,
            working_folder: Some(self.own_folder()).filter(|folder| !folder.is_empty()),
            max_rate: self.options.max_rate.map(|size| size.0),
            verify: self.options.verify,
            watermarks: self.watermark_place()?,
            job: StoredJob::new(&self.file, &self.context.conventions.zone().to_string()),
            groups: plan.groups.clone(),
            tables: self.tables(),
            steps,
        })?;
        (report.tasks.total, report.task_groups, report.channels) =
            (plan.tasks.len(), plan.groups.len(), plan.channels());
        observer.planned(&plan);
        Ok(folder)
    }

    /// The commit must move the very watermark that the plan has started from.
    fn watermark_place(&self) -> Result<Option<WatermarkPlace>> {
        let journal = self.options.journal.as_ref().filter(|_| !self.watermark_keys().is_empty());
        let Some(Journaling { folder, key, .. }) = journal else { return Ok(None) };
        if mask_value(folder) != *folder {
            return Err(Error::new("a plan cannot keep the password in the URL of `--state-dir`")
                .help("use a store whose keys come from the environment"));
        }
        Ok(Some(WatermarkPlace { state_folder: state::anchored(folder), job_key: key.clone() }))
    }

    fn hold(&self, folder: &RunFolder) {
        log::info!("holding the source's snapshot until the plan is committed or aborted");
        // A store that does not answer for a while is no reason to fail every worker.
        while self.context.sleep(PAUSE_WHILE_HOLDING).is_ok() && folder.is_open().unwrap_or(true) {}
        self.pipelines.iter().for_each(|pipeline| pipeline.reader.close());
    }
}
