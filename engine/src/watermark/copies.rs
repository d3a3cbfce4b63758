//! The watermarks in a state folder: one JSON file for each job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{JobKey, VERSION, Watermark, unreadable};
use crate::state::{self, RemoteStores, StateStore};
use crate::{Error, JobContext, Registry, Result};

const ENDING: &str = ".json";

/// The watermarks of one job.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WatermarkFile {
    version: u64,
    /// The job's source and target, for people.
    pub job: String,
    /// When a run last stored it.
    pub stored_at: String,
    /// By the table's name. A job without `tables` has one, under the empty name.
    pub tables: BTreeMap<String, Watermark>,
    /// Version 1 has none.
    #[serde(default)]
    pub(crate) key: Option<JobKey>,
    /// The tables whose target keeps the watermark too.
    #[serde(default)]
    pub(crate) kept_in_target: BTreeSet<String>,
    /// The one place that all runs have written to, by table.
    #[serde(default)]
    pub(crate) only_targets: BTreeMap<String, String>,
    /// Whether a table that is not among `tables` starts afresh, whatever its target says.
    #[serde(default)]
    pub(crate) is_reset: bool,
}

/// The watermarks in a state folder, by the keys of their jobs.
pub struct Watermarks {
    folder: String,
    store: Box<dyn StateStore>,
}

impl Watermarks {
    /// Those under `state_folder`, which is a local path or a URL, and need not exist.
    pub fn open(state_folder: &str, registry: &Registry) -> Result<Self> {
        Self::open_with(state_folder, registry.remote, &JobContext::default())
    }

    pub(crate) fn open_with(
        state_folder: &str,
        remote: Option<RemoteStores>,
        job: &JobContext,
    ) -> Result<Self> {
        let folder = format!("{}/watermarks", state_folder.trim_end_matches('/'));
        Ok(Self { store: state::open(&folder, remote, job)?, folder })
    }

    /// The keys of all jobs that have some, in order.
    pub fn keys(&self) -> Result<Vec<String>> {
        let names = self.store.names("")?;
        let mut keys: Vec<_> =
            names.iter().filter_map(|name| Some(name.strip_suffix(ENDING)?.to_owned())).collect();
        keys.sort();
        Ok(keys)
    }

    /// Those of the job with this key.
    pub fn get(&self, key: &str) -> Result<Option<WatermarkFile>> {
        let name = format!("{key}{ENDING}");
        let parse = |bytes: Vec<u8>| state::parse_versioned(&bytes, VERSION, unreadable);
        let file = self.store.read(&name)?.map(parse).transpose();
        file.map_err(|error| error.at(format!("the watermark {}/{name}", self.folder)))
    }

    /// Has the job's next run read everything. The file stays, to overrule the target's position.
    pub fn reset(&self, key: &str) -> Result<()> {
        self.put(key, WatermarkFile { is_reset: true, ..WatermarkFile::default() })
    }

    /// Those of all jobs that can be read.
    pub(crate) fn all(&self) -> Result<Vec<WatermarkFile>> {
        let files = self.store.read_folder("")?.into_iter();
        let parse = |bytes: Vec<u8>| state::parse_versioned(&bytes, VERSION, unreadable).ok();
        Ok(files.filter_map(|(_, bytes)| parse(bytes)).collect())
    }

    pub(crate) fn put(&self, key: &str, file: WatermarkFile) -> Result<()> {
        let json = serde_json::to_vec_pretty(&WatermarkFile { version: VERSION, ..file });
        self.store.write(&format!("{key}{ENDING}"), &json.map_err(Error::new)?)
    }

    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        self.store.remove(&format!("{key}{ENDING}"))
    }
}
