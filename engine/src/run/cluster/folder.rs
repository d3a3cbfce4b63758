//! The format of a plan's folder.
//!
//! ```text
//! plan.json          the manifest, which is written last and names RUN
//! RUN/open           is there for as long as workers may go on
//! RUN/groups/N/...   their records
//! RUN/chosen.json    the attempt at each task that the commit takes
//! RUN/report.json    the commit is complete
//! RUN/aborted        there will be none
//! ```
//!
//! Later releases must read what this one writes. Add a field only with a default, and raise
//! [`VERSION`] for anything that an earlier release would misread.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::job::StoredJob;
use crate::journal::Record;
use crate::state::{self, RemoteStores, StateStore};
use crate::{Error, JobContext, Report, Result, TaskGroup};

pub(super) const VERSION: u64 = 1;
const MANIFEST: &str = "plan.json";
const OPEN: &str = "open";
const CHOSEN: &str = "chosen.json";
const REPORT: &str = "report.json";
const ABORTED: &str = "aborted";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    pub version: u64,
    pub run: String,
    /// In milliseconds since 1970.
    pub started_at: u64,
    pub working_folder: Option<String>,
    pub max_rate: Option<u64>,
    pub verify: bool,
    pub watermarks: Option<WatermarkPlace>,
    pub job: StoredJob,
    pub groups: Vec<TaskGroup>,
    /// The source's tables if it has many, each with the number of its entry of `job.content`.
    #[serde(default)]
    pub tables: Vec<(usize, crate::Table)>,
    /// The journal's records up to the first task.
    pub steps: Vec<Record>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WatermarkPlace {
    pub state_folder: String,
    pub job_key: Option<String>,
}

pub(super) enum Phase {
    Open,
    /// With the `Done` record of each task.
    Committing(Vec<Record>),
    Committed(Box<Report>),
    Aborted,
}

pub(super) struct PlanFolder {
    name: String,
    store: Box<dyn StateStore>,
}

/// The part of the folder that belongs to one plan. A later plan may take the folder over.
pub(super) struct RunFolder {
    plan: PlanFolder,
    run: String,
}

impl PlanFolder {
    pub fn open(folder: &str, remote: Option<RemoteStores>) -> Result<Self> {
        let name = state::anchored(folder);
        Ok(Self { store: state::open(&name, remote, &JobContext::default())?, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let parse = |content: Vec<u8>| {
            let manifest: Manifest = state::parse_versioned(&content, VERSION, corrupt)?;
            // It goes into paths that are removed.
            match !manifest.run.is_empty()
                && manifest.run.bytes().all(|byte| byte.is_ascii_hexdigit())
            {
                true => Ok(manifest),
                false => Err(corrupt(serde::de::Error::custom("`run` is not hexadecimal"))),
            }
        };
        let manifest = self.store.read(MANIFEST)?.map(parse).transpose();
        manifest.map_err(|error| error.at(format!("the plan {}", self.name)))
    }

    /// Fails if it has a plan that has not ended. Gives the run of one that has.
    pub fn check_free(&self) -> Result<Option<String>> {
        let Some(Manifest { run, .. }) = self.manifest()? else { return Ok(None) };
        let has = |name| self.store.contains(&format!("{run}/{name}"));
        // An abort that was cut short still has the groups' records.
        if has(REPORT)? || (has(ABORTED)? && self.store.names(&format!("{run}/groups"))?.is_empty())
        {
            return Ok(Some(run));
        }
        Err(Error::new(format!("{} holds a plan that has not ended", self.name))
            .help("`commit` or `abort` that one first, or name another folder"))
    }

    pub fn publish(self, manifest: &Manifest) -> Result<RunFolder> {
        let ended = self.check_free()?;
        let folder = self.of_run(&manifest.run);
        folder.write(OPEN, &true)?;
        let content = serde_json::to_vec_pretty(manifest).map_err(Error::new)?;
        folder.plan.store.write(MANIFEST, &content)?;
        if let Some(Err(error)) = ended.map(|run| folder.plan.store.remove(&run)) {
            tracing::warn!("could not remove the plan before: {}", error.message());
        }
        Ok(folder)
    }

    pub fn of_run(self, run: &str) -> RunFolder {
        RunFolder { plan: self, run: run.to_owned() }
    }
}

impl RunFolder {
    /// Its path or URL.
    pub fn place(&self) -> String {
        format!("{}/{}", self.plan.name.trim_end_matches('/'), self.run)
    }

    pub fn is_open(&self) -> Result<bool> {
        self.plan.store.contains(&self.path(OPEN))
    }

    pub fn phase(&self) -> Result<Phase> {
        // First, since whatever ends a plan is written before this is removed.
        let is_open = self.is_open()?;
        if let Some(report) = self.read(REPORT)? {
            return Ok(Phase::Committed(report));
        }
        if self.plan.store.contains(&self.path(ABORTED))? {
            return Ok(Phase::Aborted);
        }
        Ok(match self.read(CHOSEN)? {
            Some(chosen) => Phase::Committing(chosen),
            None if is_open => Phase::Open,
            None => Phase::Aborted,
        })
    }

    /// The attempts that are, or were, committed.
    pub fn chosen(&self) -> Result<Vec<Record>> {
        Ok(self.read(CHOSEN)?.unwrap_or_default())
    }

    pub fn choose(&self, done: &[Record]) -> Result<()> {
        self.write(CHOSEN, &done)
    }

    /// A worker that writes a record after this sees that, and clears up after itself.
    pub fn close(&self) -> Result<()> {
        self.plan.store.remove(&self.path(OPEN))
    }

    pub fn mark_committed(&self, report: &Report) -> Result<()> {
        self.write(REPORT, report)
    }

    /// Tells whether it was not aborted already.
    pub fn mark_aborted(&self) -> Result<bool> {
        let is_first = !self.plan.store.contains(&self.path(ABORTED))?;
        if is_first {
            self.write(ABORTED, &true)?;
        }
        self.close().map(|()| is_first)
    }

    pub fn add_to_group(&self, group: usize, name: &str, content: &impl Serialize) -> Result<()> {
        self.write(&format!("groups/{group}/{name}"), content)
    }

    /// The name and the content of each file of a group, in the order of the names.
    pub fn of_group<T: DeserializeOwned>(&self, group: usize) -> Result<Vec<(String, T)>> {
        let mut files = self.plan.store.read_folder(&self.path(&format!("groups/{group}")))?;
        files.sort();
        let parse = |(name, content): (String, Vec<u8>)| {
            let parsed = self.parse(&format!("groups/{group}/{name}"), &content)?;
            Ok((name, parsed))
        };
        files.into_iter().map(parse).collect()
    }

    pub fn remove_groups(&self) -> Result<()> {
        self.plan.store.remove(&self.path("groups"))
    }

    pub fn corrupt(&self) -> Error {
        corrupt(serde::de::Error::custom("its parts do not agree"))
            .at(format!("the plan {}", self.plan.name))
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.run)
    }

    fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let content = serde_json::to_vec(content).map_err(Error::new)?;
        self.plan.store.write(&self.path(name), &content)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.plan
            .store
            .read(&self.path(name))?
            .map(|content| self.parse(name, &content))
            .transpose()
    }

    fn parse<T: DeserializeOwned>(&self, name: &str, content: &[u8]) -> Result<T> {
        serde_json::from_slice(content)
            .map_err(|error| corrupt(error).at(format!("{}/{name}", self.place())))
    }
}

fn corrupt(cause: serde_json::Error) -> Error {
    Error::new(format!("it is corrupt: {cause}"))
        .help("make a plan in another folder; what this one's workers have staged is left behind")
}
