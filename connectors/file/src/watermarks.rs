//! The watermarks of incremental jobs on a remote store.

use std::io::Write;

use datax_arrow_engine::{JobContext, Result, WatermarkStore};

use crate::store::{Address, Entry, Storage, Stores, join};

/// Opens the folder at `url`, with the keys of the environment.
pub(crate) fn open(url: &str, job: &JobContext) -> Result<Box<dyn WatermarkStore>> {
    Ok(Box::new(Stores::new(&Storage::default(), job).address(url)?))
}

impl WatermarkStore for Address {
    fn names(&self) -> Result<Vec<String>> {
        Ok(self.store.list(&[&self.path])?.iter().map(|entry| entry.name().to_owned()).collect())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let file = self.store.stat(&join(&self.path, name))?;
        file.map(|file| Ok(self.store.fetch(&file.path, 0..file.size)()?.into())).transpose()
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let path = join(&self.path, name);
        let mut staging = self.store.stage(&self.path, &path)?;
        staging.write_all(content)?;
        let mut staged = staging.finish()?;
        staged.replaces = self.store.stat(&path)?.map(|old| old.version);
        self.store.publish(&[staged])
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.store.delete(&[Entry::file(join(&self.path, name), 0, "")])
    }
}
