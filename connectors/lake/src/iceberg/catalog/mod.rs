//! Where the current metadata of each table is found, and swapped for the next.

mod folder;
mod hive;
mod params;
mod rest;
mod rest_client;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result, in_parallel};

pub(crate) use self::params::{CatalogParams, Place};
use super::spec::{Change, Entry, Manifest, Metadata, Schema, Snapshot, Spec};
use crate::locations::{LARGEST_METADATA, Locations};

/// Manifests are fetched and decoded so many at a time.
const MANIFESTS_AT_ONCE: usize = 16;

pub(crate) trait Catalog: Send + Sync {
    /// Where the table is, with no secret.
    fn identity(&self, name: &TableName) -> String;

    /// The tables of one namespace, or else those at the top and in each namespace there.
    fn tables(&self, namespace: Option<&[String]>, job: &JobContext) -> Result<Vec<TableName>>;

    fn load(&self, name: &TableName, job: &JobContext) -> Result<Option<Table>>;

    /// The metadata of a table that a commit will create. It may make the namespace.
    fn draft(&self, name: &TableName, new: &NewTable, job: &JobContext) -> Result<Metadata>;

    /// Makes the change if the table is still as `base` has it, and tells whether it has. After an
    /// error or a no, only loading the table shows whether it has been made.
    fn commit(
        &self,
        name: &TableName,
        base: &Table,
        change: &Change,
        job: &JobContext,
    ) -> Result<bool>;

    /// Finishes what follows a commit that is found to have landed.
    fn settle(&self, _name: &TableName, _job: &JobContext) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct TableName {
    pub namespace: Vec<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|part| write!(f, "{part}."))?;
        f.write_str(&self.name)
    }
}

pub(crate) struct NewTable<'a> {
    pub schema: &'a Schema,
    pub last_column_id: i32,
    pub spec: &'a Spec,
    pub properties: BTreeMap<String, String>,
}

impl NewTable<'_> {
    fn at(&self, location: &str) -> Result<Metadata> {
        Metadata::draft(location, (self.schema, self.last_column_id), self.spec, &self.properties)
    }
}

/// One version of a table.
#[derive(Clone)]
pub(crate) struct Table {
    pub metadata: Metadata,
    /// The file that holds it. A draft has none.
    pub file: Option<String>,
    /// The folder that new files go below.
    root: String,
    /// Whether only another catalog can commit to it.
    pub is_read_only: bool,
    pub locations: Arc<Locations>,
}

impl Table {
    pub fn new(metadata: Metadata, file: Option<String>, locations: &Arc<Locations>) -> Self {
        let root = metadata.location.trim_end_matches('/').to_owned();
        Self { metadata, file, root, is_read_only: false, locations: locations.clone() }
    }

    fn read(file: &str, locations: &Arc<Locations>, job: &JobContext) -> Result<Self> {
        let mut bytes = locations.read(file, job)?.to_vec();
        if bytes.starts_with(&[0x1F, 0x8B]) {
            let packed = std::mem::take(&mut bytes);
            let mut unpacked =
                flate2::read::MultiGzDecoder::new(&packed[..]).take(LARGEST_METADATA);
            unpacked.read_to_end(&mut bytes).map_err(|error| Error::new(error).at(file))?;
        }
        let metadata = serde_json::from_slice(&bytes).map_err(Error::new).and_then(Metadata::parse);
        Ok(Self::new(metadata.map_err(|error| error.at(file))?, Some(file.to_owned()), locations))
    }

    /// The URL of the folder `data` or `metadata`.
    pub fn folder(&self, kind: &str) -> String {
        let chosen = self.metadata.property(&format!("write.{kind}.path"));
        chosen.map_or(format!("{}/{kind}", self.root), |url| url.trim_end_matches('/').to_owned())
    }

    /// Those that may list a file of `snapshot`.
    pub fn manifests(
        &self,
        snapshot: Option<&Snapshot>,
        job: &JobContext,
    ) -> Result<Vec<Manifest>> {
        let Some(Snapshot { manifest_list: list, .. }) = snapshot else { return Ok(Vec::new()) };
        if list.is_empty() {
            return Err(Error::new("the snapshot is too old to have a list of manifests")
                .help("have an engine rewrite the table's manifests"));
        }
        let bytes = self.locations.read(list, job)?;
        let mut manifests = Manifest::read_list(&bytes).map_err(|error| error.at(list))?;
        manifests.retain(Manifest::has_live_files);
        Ok(manifests)
    }

    /// For each of `manifests`, what `keep` makes of its files.
    pub fn entries<'a, T: Send>(
        &self,
        manifests: impl IntoIterator<Item = &'a Manifest>,
        keep: impl Fn(Entry) -> Result<Option<T>> + Sync,
        job: &JobContext,
    ) -> Result<Vec<Vec<T>>> {
        in_parallel(manifests, MANIFESTS_AT_ONCE, |manifest| {
            job.check_cancelled()?;
            let (bytes, mut kept) =
                (self.locations.read_sized(&manifest.path, manifest.size, job)?, Vec::new());
            let take = |entry| keep(entry).map(|made| kept.extend(made));
            manifest.read(&bytes, take).map_err(|error| error.at(&manifest.path))?;
            Ok(kept)
        })
    }

    pub fn has_data(&self, job: &JobContext) -> Result<bool> {
        Ok(self.manifests(self.metadata.current(), job)?.iter().any(|it| !it.has_deletes))
    }

    /// Deletes the metadata files that the version after this one no longer wants.
    fn drop_old_versions(&self, next: &Metadata, job: &JobContext) {
        let folder = self.folder("metadata");
        // A table that has been copied still names the files of the original.
        let dropped = self.metadata.files_dropped_by(next).into_iter();
        for file in dropped.filter(|file| file.starts_with(&folder)) {
            if let Err(error) = self.locations.delete(file, job) {
                job.warn(format!("an old metadata file stays: {}", error.message()));
            }
        }
    }
}
