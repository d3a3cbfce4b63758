//! Folders of small files, for watermarks and plans, and how those are kept on a local disk.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Error, JobContext, JournalStore, Result};

/// Opens the journals, watermarks and plans whose folder is a URL.
#[derive(Clone, Copy)]
pub struct RemoteStores {
    /// Takes the folder and the journal's name. `None` means that another process has it.
    pub journal: OpenJournal,
    /// Takes the folder.
    pub folder: fn(&str, &JobContext) -> Result<Box<dyn StateStore>>,
}

type OpenJournal = fn(&str, &str, &JobContext) -> Result<Option<Box<dyn JournalStore>>>;

/// A folder of small files, which need not exist yet. Paths are relative to it, and use `/`.
pub trait StateStore: Send + Sync {
    /// The names in a folder, less those of files that are still being written.
    fn names(&self, folder: &str) -> Result<Vec<String>>;

    /// Whether a file is there.
    fn contains(&self, path: &str) -> Result<bool>;

    /// The content of a file, if it is there.
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;

    /// The name and the content of each file in a folder.
    fn read_folder(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>>;

    /// Makes or replaces a file in one step, which outlasts a power cut.
    fn write(&self, path: &str, content: &[u8]) -> Result<()>;

    /// Removes a file, or a folder with all that is in it, if it is there.
    fn remove(&self, path: &str) -> Result<()>;
}

/// The path of a folder that is not on a remote store.
pub(crate) fn local_path(folder: &str) -> Option<&str> {
    folder.strip_prefix("file://").or((!folder.contains("://")).then_some(folder))
}

/// The same folder, wherever the process goes afterwards.
pub(crate) fn anchored(folder: &str) -> String {
    let absolute = local_path(folder).and_then(|path| std::path::absolute(path).ok());
    absolute.map_or_else(|| folder.to_owned(), |path| path.display().to_string())
}

/// `folder` is a local path or a URL.
pub(crate) fn open(
    folder: &str,
    remote: Option<RemoteStores>,
    job: &JobContext,
) -> Result<Box<dyn StateStore>> {
    match (local_path(folder), remote) {
        (Some(path), _) => Ok(Box::new(LocalState(path.into()))),
        (None, Some(remote)) => (remote.folder)(folder, job),
        (None, None) => Err(Error::new(format!("there is no store for {folder}"))),
    }
}

struct LocalState(PathBuf);

impl LocalState {
    fn failed(&self, error: io::Error) -> Error {
        Error::new(format!("cannot use the folder {}: {error}", self.0.display()))
            .help("make room there, or name a folder that this user may write to")
    }

    fn unless_missing<T>(&self, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failed(error)),
        }
    }
}

impl StateStore for LocalState {
    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let entries = self.unless_missing(fs::read_dir(self.0.join(folder)))?.into_iter().flatten();
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names: Vec<_> =
            names.collect::<io::Result<_>>().map_err(|error| self.failed(error))?;
        names.retain(|name| !name.starts_with('.'));
        Ok(names)
    }

    fn contains(&self, path: &str) -> Result<bool> {
        fs::exists(self.0.join(path)).map_err(|error| self.failed(error))
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.unless_missing(fs::read(self.0.join(path)))
    }

    fn read_folder(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut files = Vec::new();
        for name in self.names(folder)? {
            files.extend(
                self.read(&Path::new(folder).join(&name).to_string_lossy())?
                    .map(|content| (name, content)),
            );
        }
        Ok(files)
    }

    fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        let path = self.0.join(path);
        let folder = path.parent().unwrap_or(Path::new("."));
        let replace = || {
            fs::create_dir_all(folder)?;
            // The workers of a plan may be other users, so the umask decides.
            let open = Permissions::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(open).tempfile_in(folder)?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(&path)?;
            // Some network file systems cannot sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
            Ok(())
        };
        replace().map_err(|error| self.failed(error))
    }

    fn remove(&self, path: &str) -> Result<()> {
        let path = self.0.join(path);
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        self.unless_missing(removed).map(drop)
    }
}

/// Parses a stored JSON file whose `version` is at most `newest`. `corrupt` explains a bad one.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    content: &[u8],
    newest: u64,
    corrupt: fn(serde_json::Error) -> Error,
) -> Result<T> {
    let json: serde_json::Value = serde_json::from_slice(content).map_err(corrupt)?;
    match json["version"].as_u64() {
        Some(version) if version > newest => {
            Err(Error::new(format!("it has version {version}, from a newer release"))
                .help("run the job with that release"))
        }
        _ => T::deserialize(json).map_err(corrupt),
    }
}
