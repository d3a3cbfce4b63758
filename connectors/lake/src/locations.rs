//! The stores behind the URLs that a table's metadata names.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_file::StoredFile;
use datax_arrow_store::{Address, Entry, Storage, Store, Stores, split_path};
use schemars::JsonSchema;
use serde::Deserialize;

/// No file of metadata is read that is larger.
pub(crate) const LARGEST_METADATA: u64 = 1 << 30;

/// The keys that say how to reach a table's files.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Access {
    /// How to reach the store that holds the files.
    storage: Storage,
    /// Hadoop's and Hive's properties.
    hadoop_config: BTreeMap<String, String>,
    /// The principal to log in as. Without one, the ticket cache is used.
    kerberos_principal: Option<String>,
    /// The keytab of `kerberosPrincipal`.
    kerberos_keytab_file_path: Option<String>,
}

impl Access {
    pub fn into_storage(self) -> Storage {
        let mut storage = self.storage;
        storage.hadoop_config.extend(self.hadoop_config);
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        storage.kerberos_principal = given(self.kerberos_principal).or(storage.kerberos_principal);
        storage.kerberos_keytab_file_path =
            given(self.kerberos_keytab_file_path).or(storage.kerberos_keytab_file_path);
        storage
    }
}

/// Files on one server share its connections.
pub(crate) struct Locations {
    pub storage: Storage,
    servers: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl Locations {
    pub fn new(storage: Storage) -> Self {
        Self { storage, servers: Mutex::default() }
    }

    pub fn address(&self, url: &str, job: &JobContext) -> Result<Address> {
        let url = without_file_scheme(url);
        let start = url.find("://").map_or(0, |at| at + "://".len());
        let end =
            if start == 0 { 0 } else { url[start..].find('/').map_or(url.len(), |at| start + at) };
        let (server, path) = url.split_at(end);
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let store = match servers.get(server) {
            Some(store) => store.for_job(job),
            None => Stores::new(&self.storage, job).address(url)?.store,
        };
        servers.entry(server.to_owned()).or_insert_with(|| store.clone());
        Ok(Address { store, path: if path.is_empty() { "/" } else { path }.to_owned() })
    }

    /// A file whose size is known, and that never changes.
    pub fn file(&self, url: &str, size: u64, job: &JobContext) -> Result<StoredFile> {
        let Address { store, path } = self.address(url, job)?;
        Ok(StoredFile::new(store, Entry::file(path, size, "")))
    }

    pub fn size(&self, url: &str, job: &JobContext) -> Result<Option<u64>> {
        let Address { store, path } = self.address(url, job)?;
        Ok(store.stat(&path)?.filter(|found| !found.is_folder).map(|found| found.size))
    }

    pub fn read(&self, url: &str, job: &JobContext) -> Result<Bytes> {
        let size = self.size(url, job)?.ok_or_else(|| {
            Error::new(format!("{url} is missing"))
                .help("if the table has been moved, move it back; if its snapshot has just expired, run the job again")
        })?;
        self.read_sized(url, size, job)
    }

    pub fn read_sized(&self, url: &str, size: u64, job: &JobContext) -> Result<Bytes> {
        if size > LARGEST_METADATA {
            return Err(Error::new(format!("{url} is larger than 1 GiB"))
                .help("have an engine rewrite the table's manifests, and expire its snapshots"));
        }
        let StoredFile { store, entry, .. } = self.file(url, size, job)?;
        store.fetch(&entry, 0..size)()
    }

    /// Writes a file that appears whole.
    pub fn write(&self, url: &str, bytes: &[u8], job: &JobContext) -> Result<()> {
        let Address { store, path } = self.address(url, job)?;
        let mut file = store.stage(split_path(&path).0, &path)?;
        file.write_all(bytes)?;
        store.publish(&[file.finish()?])
    }

    pub fn delete(&self, url: &str, job: &JobContext) -> Result<()> {
        let Address { store, path } = self.address(url, job)?;
        store.delete(&[Entry::file(path, 0, "")])
    }
}

/// Hadoop writes a local path as `file:/path`, and others as `file:///path`.
pub(crate) fn without_file_scheme(url: &str) -> &str {
    url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url)
}
