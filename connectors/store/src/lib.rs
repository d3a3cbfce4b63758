//! Places that hold files: the local disk, object stores, HDFS, SFTP and FTP. They move bytes, and
//! know nothing of formats.
//!
//! A new file is staged where no reader sees it, and published later, perhaps by another process.
//! Publishing one file is atomic; publishing several is not, but can be repeated.

mod address;
#[cfg(test)]
mod contract;
mod ftp;
mod hadoop;
mod hdfs;
mod local;
mod objects;
mod outgoing;
mod remote;
mod renaming;
mod server;
mod sftp;
mod storage;
mod striped;

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datax_arrow_engine::{Error, JobContext, Result};
use serde::{Deserialize, Serialize};

pub use self::address::{Address, Stores};
pub use self::objects::AwsSigner;
pub use self::storage::{Credentials, Storage};

pub const SUCCESS_FILE: &str = "_SUCCESS";
/// What the names of our own positions and locks start with.
pub const OWN_PREFIX: &str = ".datax-arrow-";
const STAGED_ENDING: &str = ".staged";

/// One file system, bucket or server. Paths are separated by `/`. Every error names its path.
pub trait Store: Send + Sync {
    /// The same store, which stops waiting only when `job` is stopped.
    fn for_job(&self, job: &JobContext) -> Arc<dyn Store>;

    /// The path as a user would write it: for a remote store, its URL.
    fn display(&self, path: &str) -> String;

    /// The same text for every spelling of one file's path.
    fn identity(&self, path: &str) -> String {
        self.display(path)
    }

    /// The same for every way that leads to one file: through a link, or by another scheme.
    fn real_path(&self, path: &str) -> String {
        let url = self.display(path);
        url.split_once("://").map_or(url.as_str(), |(_, rest)| rest).to_owned()
    }

    /// Whether reading a part twice is cheap.
    fn is_local(&self) -> bool;

    /// How many requests are worth having under way at once.
    fn requests(&self) -> usize;

    /// Whether what has been read of `file` was all of the version that was listed.
    fn was_unchanged(&self, file: &Entry) -> Result<bool> {
        Ok(self.stat(&file.path)?.as_ref() == Some(file))
    }

    /// The size that no file can pass.
    fn largest_file(&self) -> u64 {
        u64::MAX
    }

    /// What is at `path`, if anything.
    fn stat(&self, path: &str) -> Result<Option<Entry>>;

    /// The same, but what the login may not see counts as absent.
    fn stat_permitted(&self, path: &str) -> Result<Option<Entry>> {
        self.stat(path)
    }

    /// What is directly in `folders`, which need not exist.
    fn list(&self, folders: &[&str]) -> Result<Vec<Entry>>;

    /// As [`Self::list`], but a folder that the store refuses to show counts as empty.
    fn list_permitted(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        Ok(folders.iter().flat_map(|folder| self.list(&[folder]).unwrap_or_default()).collect())
    }

    /// The bytes of `range`. Fewer than that are an error, not an early end.
    fn read(&self, file: &Entry, range: Range<u64>) -> Result<Box<dyn Read + Send>>;

    /// Asks for the bytes of `range`. A remote store gets them in the meantime.
    fn fetch(&self, file: &Entry, range: Range<u64>) -> Fetch;

    /// Fails if it can tell that files cannot be made in `folder`. Changes nothing.
    fn check_writable(&self, folder: &str) -> Result<()>;

    /// Fails if it can tell that the login may not make files in `folder`, or not delete any though
    /// the job `deletes`. It may try that out, and leaves nothing behind.
    fn check_rights(&self, _folder: &str, _deletes: bool) -> Result<()> {
        Ok(())
    }

    /// Starts a file that will be published as `path`. Until then only `root`, a folder above it,
    /// is made.
    fn stage(&self, root: &str, path: &str) -> Result<Box<dyn Staging>>;

    /// Writes a small file where it belongs. A crash may leave only its start.
    fn put(&self, path: &str, bytes: &[u8]) -> Result<()>;

    /// Writes a small file whole and durably, unless there is one at `path`. Tells whether it has. Of
    /// several that try at once, one succeeds. After a lost reply, the answer may be no for that one too.
    fn put_if_absent(&self, path: &str, bytes: &[u8]) -> Result<bool>;

    /// Makes staged files no more open than the `old` ones of other names that they replace.
    fn keep_permissions(&self, _old: &[Entry], _new: &[Staged]) -> Result<()> {
        Ok(())
    }

    /// Makes staged files visible, durably. Those that are already published are skipped.
    fn publish(&self, files: &[Staged]) -> Result<()>;

    /// Removes staged files, as far as they are still there.
    fn discard(&self, files: &[Staged]) -> Result<()>;

    /// Removes files, and folders with all that is in them, as far as they are still there.
    fn delete(&self, entries: &[Entry]) -> Result<()>;

    /// Removes a folder if it is empty.
    fn prune(&self, folder: &str);
}

/// Waits for the bytes that were asked for.
pub type Fetch = Box<dyn FnOnce() -> Result<Bytes> + Send>;

/// A file or folder.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Entry {
    pub path: String,
    pub is_folder: bool,
    /// A pipe, a device or a broken link, which has no size and cannot be read twice.
    pub is_stream: bool,
    pub size: u64,
    /// Changes when the content does: the time of the last write, or an ETag. A listing that does
    /// not know leaves it empty.
    pub version: String,
}

impl Entry {
    pub fn file(path: impl Into<String>, size: u64, version: impl Into<String>) -> Self {
        let (path, version) = (path.into(), version.into());
        Self { path, is_folder: false, is_stream: false, size, version }
    }

    pub fn folder(path: impl Into<String>) -> Self {
        Self { is_folder: true, ..Self::file(path, 0, "") }
    }

    /// A link that leads nowhere.
    fn broken_link(path: impl Into<String>) -> Self {
        Self { is_stream: true, ..Self::file(path, 0, "") }
    }

    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }

    /// Whether Hive and Spark pass over it.
    pub fn is_hidden(&self) -> bool {
        self.name().starts_with('.') || (self.name().starts_with('_') && !self.is_partition())
    }

    /// Whether it is one of the files that Hadoop's writers or ours leave beside the data.
    pub fn is_marker(&self) -> bool {
        let name = self.name();
        [SUCCESS_FILE, "_temporary"].contains(&name)
            || name.starts_with(OWN_PREFIX)
            || (name.starts_with('.') && name.ends_with(".crc"))
    }

    pub fn is_partition(&self) -> bool {
        self.is_folder && self.name().contains('=')
    }

    /// Whether a job has staged it and not published it.
    pub fn is_staged(&self) -> bool {
        self.name().starts_with('.') && self.name().ends_with(STAGED_ENDING)
    }
}

/// A file that is being written. Dropped before `finish`, it leaves nothing behind.
pub trait Staging: Write + Send {
    /// Enough to discard the file by, should this process die.
    fn staged(&self) -> &Staged;

    /// Makes the content durable, still out of sight.
    fn finish(self: Box<Self>) -> Result<Staged>;
}

/// A complete file that waits to be published.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Staged {
    pub path: String,
    /// What the store finds it by until then.
    pub(crate) handle: String,
    pub size: u64,
    /// What a multipart upload is completed with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parts: Vec<String>,
    /// The version of the file that it takes the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
}

impl Staged {
    fn new(path: &str, handle: String) -> Self {
        Self { path: path.to_owned(), handle, size: 0, parts: Vec::new(), replaces: None }
    }

    /// Whether `entry`, found at its path, is this file after an earlier try to publish it.
    pub fn is_published_as(&self, entry: &Entry) -> bool {
        entry.size == self.size && self.replaces.as_ref() != Some(&entry.version)
    }
}

fn cannot_put_if_absent() -> Error {
    Error::new("this store cannot create a file only if it is absent")
        .help("keep the table in a REST catalog or a Hive Metastore")
}

/// Where a store that publishes by renaming keeps a new file: hidden, in `root`.
fn hidden_path(root: &str, path: &str) -> String {
    let unique = uuid::Uuid::new_v4().as_fields().0;
    join(root, &format!(".{}.{unique:08x}{STAGED_ENDING}", split_path(path).1))
}

fn became_shorter(name: &str) -> Error {
    Error::new("the file became shorter while it was read")
        .at(name)
        .help("run the job again when nothing writes to it")
}

fn has_changed() -> Error {
    Error::new("the file changed while it was read")
        .help("run the job again when nothing writes to it")
}

/// `name` inside `folder`.
pub fn join(folder: &str, name: &str) -> String {
    match folder.is_empty() || folder.ends_with('/') {
        true => format!("{folder}{name}"),
        false => format!("{folder}/{name}"),
    }
}

/// The folder and the name of `path`.
pub fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("", path),
    }
}
