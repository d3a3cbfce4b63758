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

pub(super) use self::distribute::distribute;
use self::folder::{Manifest, PlanFolder, RunFolder};
use super::earlier::changed_table;
use super::epoch::Epoch;
use super::pipeline::Pipeline;
use super::setup::Setup;
use super::{Options, Plan, TaskGroup, split};
use crate::journal::{Journal, Relay};
use crate::{ByteSize, Error, Job, Journaling, Registry, Result};

/// A job that [`crate::Run::distribute`] has prepared and split, for other processes to work on.
pub struct StoredPlan {
    folder: Arc<RunFolder>,
    manifest: Manifest,
}

impl StoredPlan {
    /// Reads the plan in `folder`, which is a local path or a URL.
    pub fn open(folder: &str, registry: &Registry) -> Result<Self> {
        let folder = PlanFolder::open(folder, registry.remote)?;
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
    fn start(
        &self,
        job: Job,
        registry: &Registry,
        mut options: Options,
    ) -> Result<(Setup, Vec<Pipeline>)> {
        let Manifest { max_rate, verify, watermarks, working_folder, .. } = &self.manifest;
        options.max_rate = options.max_rate.or(max_rate.map(ByteSize));
        options.verify = *verify;
        options.journal = watermarks.as_ref().map(|place| Journaling {
            key: place.job_key.clone(),
            ..Journaling::new(&place.state_folder)
        });
        let (setup, contents) = Setup::new(job, registry, options)?;
        match working_folder {
            Some(folder) if *folder != setup.context.own_folder() => {
                Err(Error::new(format!("the job's relative paths start at {folder}"))
                    .help("run this there, or plan a job that has absolute paths"))
            }
            _ => Ok((setup, contents)),
        }
    }

    /// Goes on from where the planning process left off.
    fn take_up<'a>(
        &self,
        setup: &'a Setup,
        contents: Vec<Pipeline>,
        relay: Option<Relay>,
    ) -> Result<(Epoch<'a>, Plan)> {
        // A table that is new is left for the next plan.
        let planned = self.journal(None)?.history().start.plugins.clone();
        let planned: HashSet<&str> = planned.iter().map(String::as_str).collect();
        self.take_up_steps(Epoch::among(setup, contents, &|name| planned.contains(name))?, relay)
    }

    /// The same for a run that reads nothing, and so needs no source.
    fn take_up_writers<'a>(
        &self,
        setup: &'a Setup,
        contents: Vec<Pipeline>,
    ) -> Result<(Epoch<'a>, Plan)> {
        if self.manifest.tables.is_empty() {
            return self.take_up(setup, contents, None);
        }
        self.take_up_steps(Epoch::without_source(setup, contents, &self.manifest.tables)?, None)
    }

    fn journal(&self, relay: Option<Relay>) -> Result<Journal> {
        let journal = Journal::after(self.manifest.steps.clone(), relay);
        let journal = journal.map_err(|_| self.folder.corrupt())?;
        if journal.history().start.run != self.manifest.run {
            return Err(self.folder.corrupt());
        }
        Ok(journal)
    }

    fn take_up_steps<'a>(
        &self,
        mut epoch: Epoch<'a>,
        relay: Option<Relay>,
    ) -> Result<(Epoch<'a>, Plan)> {
        epoch.journal = self.journal(relay)?;
        let then = epoch.journal.history().start.plugins.clone();
        let now = epoch.plugin_names();
        if then != now {
            let change = changed_table(&then, &now).unwrap_or("the job has changed".to_owned());
            return Err(Error::new(format!("{change} since the plan was made"))
                .help("put it back, if only empty, or `abort` the plan"));
        }
        let plan =
            Plan { groups: self.manifest.groups.clone(), ..split::recorded_plan(&epoch, &[]) };
        let mut ids: Vec<usize> =
            plan.groups.iter().flat_map(|group| group.tasks.clone()).collect();
        ids.sort_unstable();
        let is_sound = |group: &TaskGroup| (1..=group.tasks.len()).contains(&group.channels);
        match ids.into_iter().eq(0..plan.tasks.len()) && plan.groups.iter().all(is_sound) {
            true => Ok((epoch, plan)),
            false => Err(self.folder.corrupt()),
        }
    }
}
