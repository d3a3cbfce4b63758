//! The local file system.
//!
//! A file is staged under a hidden name in the job's folder, and published by a rename.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::time::UNIX_EPOCH;

use datax_arrow_engine::{Error, Result};

use super::{Entry, STAGED_ENDING, Staged, Staging, Store, join, split_path};

/// The disk is told of new data in steps of this size, so that the final sync finds little to do.
const WRITE_BACK_STEP: u64 = 8 << 20;

pub(crate) struct LocalStore;

impl Store for LocalStore {
    fn display(&self, path: &str) -> String {
        path.to_owned()
    }

    fn identity(&self, path: &str) -> String {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        absolute.display().to_string()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let metadata = existing(fs::metadata(or_here(path))).map_err(failed("read", path))?;
        metadata.map(|metadata| entry(path.to_owned(), &metadata)).transpose()
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let children = existing(fs::read_dir(or_here(folder))).map_err(failed("list", folder))?;
        let mut entries = Vec::new();
        for child in children.into_iter().flatten() {
            let name = child.map_err(failed("list", folder))?.file_name();
            let name = name.to_str().ok_or_else(|| {
                Error::new(format!("the name {name:?} in {folder} is not UTF-8")).help("rename it")
            })?;
            // Follows links. One that leads nowhere, or a file that has just gone, is left out.
            entries.extend(self.stat(&join(folder, name))?);
        }
        Ok(entries)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let mut file = File::open(path).map_err(failed("read", path))?;
        file.seek(SeekFrom::Start(range.start)).map_err(failed("read", path))?;
        let rest = file.take(range.end.saturating_sub(range.start));
        Ok(Box::new(Part { rest, path: path.to_owned() }))
    }

    fn check_writable(&self, folder: &str) -> Result<()> {
        let mut ancestors = Path::new(folder).ancestors();
        let nearest = ancestors.find(|path| path.exists()).unwrap_or(Path::new("."));
        if !nearest.is_dir() {
            let cause = format!("{} is a file, not a folder", nearest.display());
            return Err(Error::new(cause).help("`path` names the folder, and `fileName` the files"));
        }
        rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
            .map_err(|error| failed("write to", folder)(error.into()))
    }

    fn stage(&self, root: &str, path: &str) -> Result<Box<dyn Staging>> {
        let name = split_path(path).1;
        fs::create_dir_all(root).map_err(failed("create", root))?;
        let unique = uuid::Uuid::new_v4().as_fields().0;
        let handle = join(root, &format!(".{name}.{unique:08x}{STAGED_ENDING}"));
        let file = File::create_new(&handle).map_err(failed("create", path))?;
        let staged = Staged { path: path.to_owned(), handle, size: 0 };
        Ok(Box::new(HiddenFile { file, staged, written_back: 0, finished: false }))
    }

    fn publish(&self, files: &[Staged]) -> Result<()> {
        let mut changed = BTreeSet::new();
        for Staged { path, handle, size } in files {
            let folder = split_path(path).0;
            fs::create_dir_all(folder).map_err(failed("create", folder))?;
            let root = Path::new(split_path(handle).0);
            changed.extend(
                Path::new(folder).ancestors().take_while(|folder| folder.starts_with(root)),
            );
            match fs::rename(handle, path) {
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && self.stat(path)?.is_some_and(|published| published.size == *size) => {}
                renamed => renamed.map_err(failed("publish", path))?,
            }
        }
        changed.into_iter().filter_map(Path::to_str).try_for_each(|folder| {
            let synced = File::open(or_here(folder)).and_then(|folder| folder.sync_all());
            match synced {
                // Some network file systems cannot sync a folder.
                Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
                synced => synced.map_err(failed("sync", folder)),
            }
        })
    }

    fn discard(&self, file: &Staged) -> Result<()> {
        self.delete(&file.handle)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let removed = fs::symlink_metadata(path).and_then(|metadata| match metadata.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        });
        existing(removed).map(drop).map_err(failed("delete", path))
    }

    fn prune(&self, folder: &str) {
        // It fails if there is anything in it, and then it is meant to stay.
        let _ = fs::remove_dir(folder);
    }
}

/// A range of a file. A file that has shrunk is an error, not an early end.
struct Part {
    rest: io::Take<File>,
    path: String,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer).map_err(failed("read", &self.path))?;
        if count == 0 && !buffer.is_empty() && self.rest.limit() > 0 {
            let error = Error::new("the file became shorter while it was read").at(&self.path);
            return Err(error.help("run the job again when nothing writes to it").into());
        }
        Ok(count)
    }
}

struct HiddenFile {
    file: File,
    staged: Staged,
    written_back: u64,
    finished: bool,
}

impl Write for HiddenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes).map_err(failed("write", &self.staged.path))?;
        self.staged.size += count as u64;
        if self.staged.size - self.written_back >= WRITE_BACK_STEP {
            start_write_back(&self.file, self.written_back..self.staged.size);
            self.written_back = self.staged.size;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staging for HiddenFile {
    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.file.sync_data().map_err(failed("write", &self.staged.path))?;
        self.finished = true;
        Ok(self.staged.clone())
    }
}

impl Drop for HiddenFile {
    fn drop(&mut self) {
        if !self.finished
            && let Err(error) = LocalStore.discard(&self.staged)
        {
            log::warn!("{}", error.message());
        }
    }
}

/// Only a hint: whatever goes wrong here, the final sync reports.
#[cfg(target_os = "linux")]
fn start_write_back(file: &File, range: Range<u64>) {
    use std::os::fd::AsRawFd;
    let (offset, length) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_write_back(_: &File, _: Range<u64>) {}

fn entry(path: String, metadata: &Metadata) -> Result<Entry> {
    let modified = metadata.modified().map_err(failed("read", &path))?;
    Ok(Entry {
        is_folder: metadata.is_dir(),
        is_stream: !metadata.is_dir() && !metadata.is_file(),
        size: metadata.len(),
        version: modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string(),
        path,
    })
}

fn or_here(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

fn existing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn failed(action: &str, path: &str) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let error = Error::new(format!("cannot {action} {}: {cause}", or_here(path)));
        match cause.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                error.help("give this user access, or choose another `path`")
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                error.help("make room, or choose another `path`; the old files are untouched")
            }
            _ => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &str) -> Vec<String> {
        let mut names: Vec<_> =
            LocalStore.list(folder).unwrap().iter().map(|e| e.name().to_owned()).collect();
        names.sort();
        names
    }

    fn staged(path: &str) -> Staged {
        let mut file = LocalStore.stage(split_path(path).0, path).unwrap();
        file.write_all(b"rows").unwrap();
        file.finish().unwrap()
    }

    #[test]
    fn a_replayed_publish_finishes_the_rest() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().to_str().unwrap();
        let files = [staged(&join(folder, "a")), staged(&join(folder, "b"))];
        drop(LocalStore.stage(folder, &join(folder, "abandoned")).unwrap());
        assert!(names(folder).iter().all(|name| name.starts_with('.')));

        LocalStore.publish(&files[..1]).unwrap();
        LocalStore.publish(&files).unwrap();
        assert_eq!(names(folder), ["a", "b"]);
    }

    #[test]
    fn a_lost_file_is_not_taken_for_a_published_one() {
        let temporary = tempfile::tempdir().unwrap();
        let file = staged(&join(temporary.path().to_str().unwrap(), "a"));
        LocalStore.discard(&file).unwrap();
        assert!(LocalStore.publish(&[file]).unwrap_err().message().starts_with("cannot publish"));
    }
}
