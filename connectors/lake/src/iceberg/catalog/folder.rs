//! The catalog that Iceberg calls `hadoop`: a folder for each table, with numbered metadata files.
//!
//! A commit creates the next of those only if it is absent. The file `version-hint.text` follows, and
//! may be behind.

use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result, in_parallel};
use datax_arrow_store::{Address, Entry, Stores, split_path};

use super::{Catalog, NewTable, Table, TableName};
use crate::iceberg::spec::{Change, Metadata};
use crate::locations::{Locations, without_file_scheme};

const HINT: &str = "version-hint.text";
const ENDINGS: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

pub(super) struct Folder {
    /// A URL with no `/` at its end. It may be that of one metadata file.
    warehouse: String,
    locations: Arc<Locations>,
}

impl Folder {
    pub fn new(warehouse: &str, locations: &Arc<Locations>, job: &JobContext) -> Result<Self> {
        let warehouse = without_file_scheme(warehouse);
        let mut address = Stores::new(&locations.storage, job).address(warehouse)?;
        let default_fs = locations.storage.hadoop_config.get("fs.defaultFS");
        if let Some(default_fs) = default_fs.filter(|_| warehouse.starts_with('/')) {
            address = locations
                .address(&format!("{}{warehouse}", default_fs.trim_end_matches('/')), job)?;
        }
        // Metadata names its files by whole paths, which must not depend on links or on `..`.
        let warehouse = match address.store.is_local() {
            true => {
                format!("file://{}", address.store.real_path(&address.path).trim_end_matches('/'))
            }
            false => address.identity(),
        };
        Ok(Self { warehouse, locations: locations.clone() })
    }

    /// The name of the table, if the job has named one of its metadata files.
    pub fn only_table(&self) -> Option<String> {
        let is_file = ENDINGS.iter().any(|ending| self.warehouse.ends_with(ending));
        let table = split_path(split_path(split_path(&self.warehouse).0).0).1;
        is_file.then(|| table.replace('.', "_"))
    }

    fn root(&self, name: &TableName) -> Result<String> {
        let mut root = self.warehouse.clone();
        for part in name.namespace.iter().chain([&name.name]) {
            if part.is_empty()
                || part.starts_with('.')
                || part.contains(|c: char| c == '/' || c.is_control())
            {
                return Err(Error::new(format!("{part:?} cannot be the name of a folder"))
                    .key("tableName")
                    .help("give the table another name"));
            }
            root = format!("{root}/{part}");
        }
        Ok(root)
    }

    fn list(&self, folder: &str, job: &JobContext) -> Result<Vec<Entry>> {
        let Address { store, path } = self.locations.address(folder, job)?;
        store.list(&[&path])
    }

    /// The latest version in the folder `metadata`, and its file.
    fn latest(&self, folder: &str, job: &JobContext) -> Result<Option<(u64, String)>> {
        let hint = format!("{folder}/{HINT}");
        let hinted = match self.locations.size(&hint, job)? {
            // Another commit may be replacing it.
            Some(size) => self.locations.read_sized(&hint, size, job).unwrap_or_default(),
            None => Default::default(),
        };
        let hinted = String::from_utf8_lossy(&hinted).trim().to_owned();
        if let Ok(version) = hinted.parse::<u64>() {
            let file = |version: u64, ending: &str| format!("{folder}/v{version}{ending}");
            let next = ENDINGS.map(|ending| file(version.saturating_add(1), ending));
            let exists = |file: &String| Ok(self.locations.size(file, job)?.is_some());
            // Old versions are deleted oldest first, so the hinted one is looked for last.
            let own = file(version, ENDINGS[0]);
            if !in_parallel(&next, next.len(), exists)?.contains(&true) && exists(&own)? {
                return Ok(Some((version, own)));
            }
        }
        let files = self.list(folder, job)?;
        let names = files.iter().map(Entry::name);
        let latest = names.clone().filter_map(|name| Some((version_of(name)?, name))).max();
        // DuckDB numbers no versions, and puts a name into the hint.
        let named = names
            .clone()
            .find(|name| *name == hinted || name.strip_suffix(ENDINGS[0]) == Some(&hinted));
        let latest = latest.or(named.map(|name| (0, name)));
        let foreign =
            names.filter(|name| ENDINGS.iter().any(|ending| name.ends_with(ending))).max();
        match (latest, foreign) {
            (None, Some(name)) => Err(Error::new(format!(
                "{} belongs to another catalog, which alone knows its current version",
                split_path(folder).0
            ))
            .help(format!(
                "use that catalog; or read one version, as in `iceberg+{folder}/{name}`"
            ))),
            _ => Ok(latest.map(|(version, name)| (version, format!("{folder}/{name}")))),
        }
    }

    /// Some readers believe the hint. Of two commits, the earlier may be the last to write it.
    fn write_hint(&self, folder: &str, mut version: u64, job: &JobContext) -> Result<()> {
        loop {
            self.locations.write(
                &format!("{folder}/{HINT}"),
                version.to_string().as_bytes(),
                job,
            )?;
            // Hadoop would check the new hint against this checksum of the old one.
            if folder.starts_with("file:") {
                self.locations.delete(&format!("{folder}/.{HINT}.crc"), job)?;
            }
            match self.latest(folder, job)? {
                Some((latest, _)) if latest > version => version = latest,
                _ => return Ok(()),
            }
        }
    }

    /// Some stores ignore the condition, and two commits at once would then lose one.
    fn check_store(&self, folder: &str, job: &JobContext) -> Result<()> {
        let probe = format!("{folder}/.{}.probe", uuid::Uuid::new_v4());
        let Address { store, path } = self.locations.address(&probe, job)?;
        if store.is_local() {
            return Ok(());
        }
        store.put_if_absent(&path, b"\n")?;
        let has_replaced = store.put_if_absent(&path, b"\n")?;
        // A key may have no right to delete, and the file does no harm.
        let _ = self.locations.delete(&probe, job);
        if has_replaced {
            return Err(Error::new("this store ignores `If-None-Match`, which a commit relies on")
                .help("keep the table in a REST catalog or a Hive Metastore"));
        }
        Ok(())
    }
}

fn version_of(name: &str) -> Option<u64> {
    ENDINGS.iter().find_map(|ending| name.strip_prefix('v')?.strip_suffix(ending)?.parse().ok())
}

impl Catalog for Folder {
    fn identity(&self, name: &TableName) -> String {
        let url = self.root(name).ok().filter(|_| self.only_table().is_none());
        without_file_scheme(url.as_ref().unwrap_or(&self.warehouse)).to_owned()
    }

    fn tables(&self, namespace: Option<&[String]>, job: &JobContext) -> Result<Vec<TableName>> {
        let folders = |url: String| -> Result<Vec<String>> {
            let found = self.list(&url, job)?.into_iter();
            let found = found.filter(|it| it.is_folder && !it.name().starts_with('.'));
            Ok(found.map(|it| it.name().to_owned()).collect())
        };
        let namespaces = match namespace {
            Some(namespace) => vec![namespace.to_vec()],
            None => {
                let below = folders(self.warehouse.clone())?.into_iter().map(|it| vec![it]);
                below.chain([Vec::new()]).collect()
            }
        };
        let names = in_parallel(namespaces, 16, |namespace| {
            let names = folders(
                format!("{}/{}", self.warehouse, namespace.join("/"))
                    .trim_end_matches('/')
                    .to_owned(),
            )?
            .into_iter();
            Ok(Vec::from_iter(names.map(|name| TableName { namespace: namespace.clone(), name })))
        })?;
        let tables = in_parallel(names.concat(), 16, |name| {
            Ok(self.latest(&format!("{}/metadata", self.root(&name)?), job)?.map(|_| name))
        })?;
        Ok(tables.into_iter().flatten().collect())
    }

    fn load(&self, name: &TableName, job: &JobContext) -> Result<Option<Table>> {
        if self.only_table().is_some() {
            return Ok(Some(Table {
                is_read_only: true,
                ..Table::read(&self.warehouse, &self.locations, job)?
            }));
        }
        let root = self.root(name)?;
        let Some((_, file)) = self.latest(&format!("{root}/metadata"), job)? else {
            return Ok(None);
        };
        // The table may have been copied here, and its metadata still have the old folder.
        let is_read_only = version_of(split_path(&file).1).is_none();
        Ok(Some(Table { root, is_read_only, ..Table::read(&file, &self.locations, job)? }))
    }

    fn draft(&self, name: &TableName, new: &NewTable, job: &JobContext) -> Result<Metadata> {
        // An engine would take its files for orphans of the other.
        for depth in 1..=name.namespace.len() {
            let outer = format!("{}/{}", self.warehouse, name.namespace[..depth].join("/"));
            if self.locations.size(&format!("{outer}/metadata/{HINT}"), job)?.is_some() {
                return Err(Error::new(format!("{name} would lie within the table {outer}"))
                    .help("choose another namespace"));
            }
        }
        new.at(&self.root(name)?)
    }

    fn commit(
        &self,
        name: &TableName,
        base: &Table,
        change: &Change,
        job: &JobContext,
    ) -> Result<bool> {
        let folder = format!("{}/metadata", self.root(name)?);
        self.check_store(&folder, job)?;
        let old = base.file.as_deref();
        let version = old.and_then(|file| version_of(split_path(file).1)).unwrap_or(0) + 1;
        // Once the next version has been deleted as an old one, it could be created a second time.
        if self.latest(&folder, job)?.map_or(1, |(latest, _)| latest + 1) != version {
            return Ok(false);
        }
        let next = base.metadata.changed(change, old)?;
        let file = self.locations.address(&format!("{folder}/v{version}{}", ENDINGS[0]), job)?;
        if !file.store.put_if_absent(&file.path, next.json.to_string().as_bytes())? {
            return Ok(false);
        }
        datax_arrow_engine::fail_point("iceberg-swapped");
        self.write_hint(&folder, version, job)?;
        base.drop_old_versions(&next, job);
        Ok(true)
    }

    fn settle(&self, name: &TableName, job: &JobContext) -> Result<()> {
        let folder = format!("{}/metadata", self.root(name)?);
        self.latest(&folder, job)?
            .map_or(Ok(()), |(version, _)| self.write_hint(&folder, version, job))
    }
}
