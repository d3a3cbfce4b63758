//! A job's journal on a remote store: a folder with one small file for each write.

use datax_arrow_engine::{Error, JobContext, JournalStore, Result};
use datax_arrow_store::{Address, Entry, Storage, Stores, join};

use crate::lease::Lease;

struct RemoteJournal {
    folder: Address,
    /// The number of files. Each is named after its place among them.
    length: usize,
    lease: Option<Lease>,
}

/// Opens the journal `name` below `url`, with the keys of the environment.
pub(crate) fn open(
    url: &str,
    name: &str,
    job: &JobContext,
) -> Result<Option<Box<dyn JournalStore>>> {
    let (storage, uncancellable) = (Storage::default(), job.uncancellable());
    let Address { store, path } = Stores::new(&storage, &uncancellable).address(url)?;
    let folder = Address { store, path: join(&path, name) };
    let lease = Lease::take(&folder, job)?;
    Ok(lease.map(|lease| Box::new(RemoteJournal { folder, length: 0, lease: Some(lease) }) as _))
}

impl RemoteJournal {
    fn path(&self, number: usize) -> String {
        join(&self.folder.path, &format!("{number:08}.line"))
    }

    fn files(&self) -> Result<Vec<Entry>> {
        let mut files = self.folder.store.list(&[&self.folder.path])?;
        files.retain(|file| file.name().ends_with(".line"));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    fn delete(&self, number: usize) -> Result<()> {
        self.folder.store.delete(&[Entry::file(self.path(number), 0, "")])
    }

    fn check_lease(&self) -> Result<()> {
        self.lease.as_ref().map_or(Ok(()), Lease::check)
    }
}

impl JournalStore for RemoteJournal {
    fn name(&self) -> String {
        self.folder.store.display(&self.folder.path)
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let files = self.files()?;
        if files.first().is_none_or(|first| first.path != self.path(0)) {
            // Whatever is there is the rest of a journal that was being cleared.
            return self.folder.store.delete(&files).map(|()| Vec::new());
        }
        let fetch = |file: &Entry| self.folder.store.fetch(file, 0..file.size);
        let (fetches, mut lines): (Vec<_>, _) = (files.iter().map(fetch).collect(), Vec::new());
        for (number, (file, fetch)) in files.iter().zip(fetches).enumerate() {
            let bytes = fetch()?;
            if file.path != self.path(number) {
                return Err(Error::new(format!("the journal {} lacks a line", self.name()))
                    .help("delete that folder, take the earlier run's rows out of the target, and start afresh"));
            }
            if number + 1 == files.len() && !bytes.ends_with(b"\n") {
                self.delete(number)?;
                break;
            }
            lines.extend_from_slice(&bytes);
            self.length = number + 1;
        }
        Ok(lines)
    }

    fn append(&mut self, line: &[u8], _is_durable: bool) -> Result<()> {
        self.check_lease()?;
        let written = self.folder.store.put(&self.path(self.length), line);
        // A part that stays is the last file, and is dropped when the journal is read.
        written.inspect_err(|_| drop(self.delete(self.length)))?;
        self.length += 1;
        // The line may have waited out an outage.
        self.check_lease()
    }

    fn clear(&mut self) -> Result<()> {
        self.check_lease()?;
        self.delete(0)?;
        self.length = 0;
        self.folder.store.delete(&self.files()?)
    }
}

impl Drop for RemoteJournal {
    fn drop(&mut self) {
        self.lease = None;
        self.folder.store.prune(&self.folder.path);
    }
}
