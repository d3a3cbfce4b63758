//! How far the runs of incremental jobs have come: one JSON file for each job.
//!
//! Later releases must read what this one writes. Add a field only with a default, and raise
//! [`VERSION`] for anything that an earlier release would misread.

pub(crate) mod key;

use std::collections::BTreeMap;

use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::state::{self, RemoteStores, StateStore};
use crate::{Error, JobContext, Registry, Result, mask_secrets};

const VERSION: u64 = 1;
const ENDING: &str = ".json";

/// How far a source has been loaded.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Watermark {
    /// For people, such as `updated_at = 2031-01-02 03:04:05`.
    pub summary: String,
    /// What its reader needs to go on from there.
    pub state: Json,
}

impl Watermark {
    /// `state` is plain data, with no credentials.
    pub fn new(summary: impl Into<String>, state: impl Serialize) -> Result<Self> {
        Ok(Self {
            summary: summary.into(),
            state: serde_json::to_value(state).map_err(Error::new)?,
        })
    }

    /// The state, in its reader's type.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(&self.state).map_err(|error| unreadable(error).at("the watermark"))
    }
}

/// The watermarks of one job.
#[derive(Clone, Debug, Deserialize, Serialize)]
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

    /// Forgets them, so that the job's next run reads everything.
    pub fn remove(&self, key: &str) -> Result<()> {
        self.store.remove(&format!("{key}{ENDING}"))
    }

    /// Those of tables that are not among `moved` stay as they are.
    pub(crate) fn advance(
        &self,
        key: &str,
        job: &str,
        moved: BTreeMap<String, Watermark>,
    ) -> Result<()> {
        let mut tables = self.get(key)?.map(|file| file.tables).unwrap_or_default();
        tables.extend(moved);
        let stored_at = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let file = WatermarkFile { version: VERSION, job: mask_secrets(job), stored_at, tables };
        self.store.write(
            &format!("{key}{ENDING}"),
            &serde_json::to_vec_pretty(&file).map_err(Error::new)?,
        )
    }
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::new(format!("it is corrupt: {cause}"))
        .help("`datax-arrow state reset` removes it, and the next run then reads everything")
}
