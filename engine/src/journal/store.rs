//! Where a journal is kept, and how that is done on a local disk.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::lock_file::open_locked;
use crate::{Error, Result};

/// The journal of one job, which no other process can open while this is held.
pub trait JournalStore: Send {
    /// Its place, for messages.
    fn name(&self) -> String;

    /// All lines, less a last one that a crash has cut short.
    fn read(&mut self) -> Result<Vec<u8>>;

    /// Adds lines, all or none. If `is_durable`, they and all before them outlast a power cut.
    fn append(&mut self, line: &[u8], is_durable: bool) -> Result<()>;

    /// Removes all lines, in one step.
    fn clear(&mut self) -> Result<()>;
}

/// A file that stays locked for as long as it is open. An empty one is removed at the end.
pub(super) struct LocalJournal {
    path: PathBuf,
    file: File,
    length: u64,
    is_named_durably: bool,
}

impl LocalJournal {
    /// `None` if another process has it.
    pub fn open(folder: &str, name: &str) -> Result<Option<Self>> {
        let path = Path::new(folder).join(format!("{name}.journal"));
        let open = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let Some(file) = open_locked(&path)? else { return Ok(None) };
            Ok(Some((file.metadata()?.len(), file)))
        };
        let opened = open().map_err(|error| failed(&path, &error))?;
        Ok(opened.map(|(length, file)| Self { path, file, length, is_named_durably: false }))
    }

    fn write(&mut self, line: &[u8], is_durable: bool) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.length))?;
        self.file.write_all(line)?;
        if is_durable {
            self.file.sync_data()?;
            if !std::mem::replace(&mut self.is_named_durably, true) {
                // Some network file systems cannot sync a folder.
                let _ = File::open(self.path.parent().unwrap_or(&self.path))
                    .and_then(|folder| folder.sync_all());
            }
        }
        Ok(())
    }

    fn cut(&mut self, length: u64) -> Result<()> {
        self.file.set_len(length).map_err(|error| failed(&self.path, &error))?;
        self.length = length;
        Ok(())
    }
}

impl JournalStore for LocalJournal {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        self.file.read_to_end(&mut lines).map_err(|error| failed(&self.path, &error))?;
        // Of a file without one whole line, only the start of ours can have been cut short.
        let whole = memchr::memrchr(b'\n', &lines).map(|end| end + 1);
        if let Some(whole) = whole.or(lines.starts_with(b"{").then_some(0)) {
            lines.truncate(whole);
            self.cut(whole as u64)?;
        }
        Ok(lines)
    }

    fn append(&mut self, line: &[u8], is_durable: bool) -> Result<()> {
        match self.write(line, is_durable) {
            Ok(()) => self.length += line.len() as u64,
            Err(error) => return self.cut(self.length).and(Err(failed(&self.path, &error))),
        }
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        self.cut(0)
    }
}

impl Drop for LocalJournal {
    fn drop(&mut self) {
        if self.length == 0 {
            // An empty journal that stays says nothing.
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough: a program that another thread is starting shares the lock.
        let _ = self.file.unlock();
    }
}

fn failed(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot keep the journal {}: {error}", path.display()))
        .help("make room there, or give `--state-dir` a folder that this user may write to")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_journal_is_free_although_a_child_process_shares_its_descriptor() {
        let folder = tempfile::tempdir().unwrap();
        let open = || LocalJournal::open(folder.path().to_str().unwrap(), "job").unwrap();
        let journal = open().unwrap();
        let _inherited = journal.file.try_clone().unwrap();
        assert!(open().is_none());
        drop(journal);
        assert!(open().is_some());
    }
}
