//! One job in many processes: one plans it, any number work on its groups, and one commits.
//!
//! They share nothing but a folder, and workers take no lock in it. So a worker that was taken for
//! dead can never hold up its replacement, and each guarantee keeps two of them apart by itself:
//!
//! - *Staged* tasks are staged twice. The commit chooses one attempt, and aborts the other.
//! - *Transactional* tasks mark their commit in the target, which takes the mark only once.
//! - *Idempotent* tasks may simply land twice.
//! - Any other task is announced before its first row lands, and gives way to another's announcement.
//!
//! A worker also looks, after each record that it writes, whether the plan is still open. That keeps
//! a late one out of a target whose marks are gone.

mod commit;
mod distribute;
mod folder;
mod records;
mod work;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use self::folder::{Manifest, PlanFolder, RunFolder};
use super::earlier::changed_table;
use super::{Options, Plan, Run, TaskGroup};
use crate::journal::{Journal, Relay};
use crate::{ByteSize, Error, Job, Journaling, Registry, Result};

/// A job that [`Run::distribute`] has prepared and split, for other processes to work on.
pub struct StoredPlan {
    folder: Arc<RunFolder>,
    manifest: Manifest,
}

impl StoredPlan {
    /// Reads the plan in `folder`, which is a local path or a URL.
    pub fn open(folder: &str, registry: &Registry) -> Result<Self> {
        let folder = PlanFolder::open(folder, registry.open_state)?;
        let manifest = folder.manifest()?.ok_or_else(|| {
            Error::new(format!("there is no plan in {}", folder.name()))
                .help("give the folder that `plan --out` has written, as this machine reaches it")
        })?;
        Ok(Self { folder: Arc::new(folder.of_run(&manifest.run)), manifest })
    }

    /// Its job. A plan holds no secret, so those that were written out come from the `original`.
    pub fn job(&self, original: Option<&Job>) -> Result<Job> {
        self.manifest.job.restore(original)
    }

    /// The folder that a process must be in, if the job has a relative path.
    pub fn working_folder(&self) -> Option<&Path> {
        self.manifest.working_folder.as_deref().map(Path::new)
    }

    /// A run of `job` with the options that the plan has fixed.
    fn start(&self, job: Job, registry: &Registry, mut options: Options) -> Result<Run> {
        let Manifest { max_rate, verify, watermarks, working_folder, .. } = &self.manifest;
        options.max_rate = options.max_rate.or(max_rate.map(ByteSize));
        options.verify = *verify;
        options.journal = watermarks.as_ref().map(|place| Journaling {
            key: place.job_key.clone(),
            ..Journaling::new(&place.state_folder)
        });
        let run = Run::new(job, registry, options)?;
        match working_folder {
            Some(folder) if *folder != run.own_folder() => {
                Err(Error::new(format!("the job's relative paths start at {folder}"))
                    .help("run this there, or plan a job that has absolute paths"))
            }
            _ => Ok(run),
        }
    }

    /// Puts `run` where the planning process left off.
    fn take_up(&self, run: &mut Run, relay: Option<Relay>) -> Result<Plan> {
        // A table that is new is left for the next plan.
        let planned = self.journal(None)?.history().start.plugins.clone();
        let planned: HashSet<&str> = planned.iter().map(String::as_str).collect();
        run.find_tables_among(&|name| planned.contains(name))?;
        self.take_up_steps(run, relay)
    }

    /// The same for a run that reads nothing, and so needs no source.
    fn take_up_writers(&self, run: &mut Run) -> Result<Plan> {
        if self.manifest.tables.is_empty() {
            return self.take_up(run, None);
        }
        run.restore_tables(&self.manifest.tables)?;
        self.take_up_steps(run, None)
    }

    fn journal(&self, relay: Option<Relay>) -> Result<Journal> {
        let journal = Journal::after(self.manifest.steps.clone(), relay);
        let journal = journal.map_err(|_| self.folder.corrupt())?;
        if journal.history().start.run != self.manifest.run {
            return Err(self.folder.corrupt());
        }
        Ok(journal)
    }

    fn take_up_steps(&self, run: &mut Run, relay: Option<Relay>) -> Result<Plan> {
        run.journal = self.journal(relay)?;
        let then = run.journal.history().start.plugins.clone();
        let now = run.plugin_names();
        if then != now {
            let change = changed_table(&then, &now).unwrap_or("the job has changed".to_owned());
            return Err(Error::new(format!("{change} since the plan was made"))
                .help("put it back, if only empty, or `abort` the plan"));
        }
        let plan = Plan { groups: self.manifest.groups.clone(), ..run.recorded_plan() };
        let mut ids: Vec<usize> =
            plan.groups.iter().flat_map(|group| group.tasks.clone()).collect();
        ids.sort_unstable();
        let is_sound = |group: &TaskGroup| (1..=group.tasks.len()).contains(&group.channels);
        match ids.into_iter().eq(0..plan.tasks.len()) && plan.groups.iter().all(is_sound) {
            true => Ok(plan),
            false => Err(self.folder.corrupt()),
        }
    }
}
