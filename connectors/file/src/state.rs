//! The folders of watermarks and plans on a remote store.

use std::io::Write;
use std::sync::Arc;

use datax_arrow_engine::{JobContext, Result, StateStore};
use datax_arrow_store::{Address, Entry, Storage, Store, Stores, join, split_path};

/// The files that are asked for at once.
const FETCHES: usize = 32;

/// A folder that holds watermarks or plans.
struct RemoteState {
    store: Arc<dyn Store>,
    path: String,
}

/// Opens the folder at `url`, with the keys of the environment.
pub(crate) fn open(url: &str, job: &JobContext) -> Result<Box<dyn StateStore>> {
    let Address { store, path } = Stores::new(&Storage::default(), job).address(url)?;
    Ok(Box::new(RemoteState { store, path }))
}

impl RemoteState {
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        self.store.stat(&join(&self.path, path))
    }

    fn visible_in(&self, folder: &str) -> Result<Vec<Entry>> {
        let mut entries = self.store.list(&[&join(&self.path, folder)])?;
        entries.retain(|entry| !entry.is_staged());
        Ok(entries)
    }
}

impl StateStore for RemoteState {
    fn names(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.visible_in(folder)?.iter().map(|entry| entry.name().to_owned()).collect())
    }

    fn contains(&self, path: &str) -> Result<bool> {
        Ok(self.find(path)?.is_some())
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let file = self.find(path)?;
        file.map(|file| Ok(self.store.fetch(&file, 0..file.size)()?.into())).transpose()
    }

    fn read_folder(&self, folder: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut contents = Vec::new();
        for files in self.visible_in(folder)?.chunks(FETCHES) {
            let fetch = |file: &Entry| self.store.fetch(file, 0..file.size);
            for (file, fetch) in files.iter().zip(Vec::from_iter(files.iter().map(fetch))) {
                contents.push((file.name().to_owned(), fetch()?.into()));
            }
        }
        Ok(contents)
    }

    fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        let path = join(&self.path, path);
        let mut staging = self.store.stage(split_path(&path).0, &path)?;
        staging.write_all(content)?;
        let mut staged = staging.finish()?;
        staged.replaces = self.store.stat(&path)?.map(|old| old.version);
        self.store.publish(&[staged])
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.store.delete(self.find(path)?.as_slice())
    }
}
