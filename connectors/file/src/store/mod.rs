//! Places that hold files. They move bytes, and know nothing of formats.
//!
//! A new file is staged where no reader sees it, and published later, perhaps by another process.
//! Publishing one file is atomic; publishing several is not, but can be repeated.

mod local;

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use datax_arrow_engine::{Error, Result};
use serde::{Deserialize, Serialize};

use local::LocalStore;

pub(crate) const SUCCESS_FILE: &str = "_SUCCESS";
const STAGED_ENDING: &str = ".staged";

/// One file system, bucket or server. Paths are separated by `/`. Every error names its path.
pub(crate) trait Store: Send + Sync {
    /// The path as a user would write it: for a remote store, its URL.
    fn display(&self, path: &str) -> String;

    /// The same text for every spelling of one file's path.
    fn identity(&self, path: &str) -> String {
        self.display(path)
    }

    /// Whether reading a part twice is cheap.
    fn is_local(&self) -> bool;

    /// What is at `path`, if anything.
    fn stat(&self, path: &str) -> Result<Option<Entry>>;

    /// What is directly in `folder`, which need not exist.
    fn list(&self, folder: &str) -> Result<Vec<Entry>>;

    /// The bytes of `range`, without any buffer of its own.
    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read + Send>>;

    /// Fails if files cannot be made in `folder`. Changes nothing.
    fn check_writable(&self, folder: &str) -> Result<()>;

    /// Starts a file that will be published as `path`. Until then only `root`, a folder above it,
    /// is made.
    fn stage(&self, root: &str, path: &str) -> Result<Box<dyn Staging>>;

    /// Makes staged files visible, durably. Those that are already published are skipped.
    fn publish(&self, files: &[Staged]) -> Result<()>;

    /// Removes a staged file, if it is still there.
    fn discard(&self, file: &Staged) -> Result<()>;

    /// Removes a file, or a folder with all that is in it, if it is still there.
    fn delete(&self, path: &str) -> Result<()>;

    /// Removes a folder if it is empty.
    fn prune(&self, folder: &str);
}

/// A file or folder.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Entry {
    pub path: String,
    pub is_folder: bool,
    /// A pipe or a device, which has no size and cannot be read twice.
    pub is_stream: bool,
    pub size: u64,
    /// Changes when the content does: the time of the last write, or an ETag.
    pub version: String,
}

impl Entry {
    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }

    /// Whether Hive and Spark pass over it.
    pub fn is_hidden(&self) -> bool {
        self.name().starts_with('.') || (self.name().starts_with('_') && !self.is_partition())
    }

    /// Whether it is one of the files that Hadoop's writers leave beside the data.
    pub fn is_marker(&self) -> bool {
        let name = self.name();
        [SUCCESS_FILE, "_temporary"].contains(&name)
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
pub(crate) trait Staging: Write + Send {
    /// Makes the content durable, still out of sight.
    fn finish(self: Box<Self>) -> Result<Staged>;
}

/// A complete file that waits to be published.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Staged {
    pub path: String,
    /// What the store finds it by until then.
    pub handle: String,
    pub size: u64,
}

/// A file to read, as formats see it.
#[derive(Clone)]
pub(crate) struct SourceFile {
    pub store: Arc<dyn Store>,
    pub entry: Entry,
}

impl SourceFile {
    /// The name for messages and for `_source_file`.
    pub fn name(&self) -> String {
        self.store.display(&self.entry.path)
    }

    pub fn size(&self) -> u64 {
        self.entry.size
    }

    /// Streams the part of `range` that lies in the file. Errors name the file.
    pub fn stream(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.store.read(&self.entry.path, range.start.min(self.size())..range.end.min(self.size()))
    }

    /// Reads all of `range`.
    pub fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.size() {
            let cause = format!("it has {} bytes, but refers to bytes {range:?}", self.size());
            return Err(Error::new(cause).at(self.name()).help("the file is cut short or corrupt"));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.stream(range)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// `name` inside `folder`.
pub(crate) fn join(folder: &str, name: &str) -> String {
    match folder.is_empty() || folder.ends_with('/') {
        true => format!("{folder}{name}"),
        false => format!("{folder}/{name}"),
    }
}

/// The folder and the name of `path`.
pub(crate) fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("", path),
    }
}

/// A path in a store.
#[derive(Clone)]
pub(crate) struct Address {
    pub store: Arc<dyn Store>,
    pub path: String,
}

impl Address {
    /// Reads a `path` parameter: a local path or a URL.
    pub fn parse(text: &str) -> Result<Self> {
        let path = match text.split_once("://") {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => path,
            Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric()) => {
                let error = Error::new(format!("there is no store for `{scheme}://`"));
                return Err(error.help("give a local path"));
            }
            _ => text,
        };
        if path.trim().is_empty() {
            return Err(Error::new("the path is empty").help("write `.` for the current folder"));
        }
        Ok(Self { store: Arc::new(LocalStore), path: path.to_owned() })
    }
}
