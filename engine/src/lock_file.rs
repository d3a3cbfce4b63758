//! A lock between processes, on a local file that is there only while it is needed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// It is held until it is dropped, or its process ends.
pub struct LockFile {
    path: PathBuf,
    _file: File,
}

impl LockFile {
    /// `None` if another process has it.
    pub fn try_take(path: PathBuf) -> io::Result<Option<Self>> {
        Ok(open_locked(&path)?.map(|file| Self { path, _file: file }))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // One that stays holds nobody up.
        let _ = fs::remove_file(&self.path);
    }
}

/// Opens or creates a file for this process alone. `None` if another has it.
pub(crate) fn open_locked(path: &Path) -> io::Result<Option<File>> {
    loop {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
            // The holder before may have removed the file between our opening and locking it.
            Ok(()) if file.metadata()?.nlink() == 0 => {}
            Ok(()) => return Ok(Some(file)),
        }
    }
}
