//! Where watermarks are kept, and how that is done on a local disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use crate::{Error, JobContext, Result};

/// Opens the folder at a URL.
pub type OpenWatermarks = fn(&str, &JobContext) -> Result<Box<dyn WatermarkStore>>;

/// A folder of small files, which need not exist yet.
pub trait WatermarkStore {
    /// The names of its files.
    fn names(&self) -> Result<Vec<String>>;

    /// The content of a file, if it is there.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Replaces a file in one step, which outlasts a power cut.
    fn write(&self, name: &str, content: &[u8]) -> Result<()>;

    /// Removes a file that is there.
    fn remove(&self, name: &str) -> Result<()>;
}

pub(super) struct LocalWatermarks(pub PathBuf);

impl LocalWatermarks {
    fn failed(&self, error: io::Error) -> Error {
        Error::new(format!("cannot keep watermarks in {}: {error}", self.0.display()))
            .help("make room there, or give `--state-dir` a folder that this user may write to")
    }

    fn unless_missing<T>(&self, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failed(error)),
        }
    }
}

impl WatermarkStore for LocalWatermarks {
    fn names(&self) -> Result<Vec<String>> {
        let entries = self.unless_missing(fs::read_dir(&self.0))?.into_iter().flatten();
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect::<io::Result<_>>().map_err(|error| self.failed(error))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.unless_missing(fs::read(self.0.join(name)))
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let replace = || {
            fs::create_dir_all(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(self.0.join(name))?;
            // Some network file systems cannot sync a folder.
            let _ = File::open(&self.0).and_then(|folder| folder.sync_all());
            Ok(())
        };
        replace().map_err(|error| self.failed(error))
    }

    fn remove(&self, name: &str) -> Result<()> {
        fs::remove_file(self.0.join(name)).map_err(|error| self.failed(error))
    }
}
