//! The local file system.
//!
//! A file is staged under a hidden name in the job's folder, and published by a rename.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use datax_arrow_engine::{Error, JobContext, Result, copy_permissions, fail_point, resolve_path};

use super::{Entry, Fetch, Staged, Staging, Store, became_shorter, hidden_path, join, split_path};

/// The disk is told of new data in steps of this size, so that the final sync finds little to do.
const WRITE_BACK_STEP: u64 = 8 << 20;

pub(crate) struct LocalStore;

impl Store for LocalStore {
    fn for_job(&self, _: &JobContext) -> Arc<dyn Store> {
        Arc::new(Self)
    }

    fn display(&self, path: &str) -> String {
        path.to_owned()
    }

    fn identity(&self, path: &str) -> String {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        absolute.display().to_string()
    }

    fn real_path(&self, path: &str) -> String {
        resolve_path(path.as_ref()).display().to_string()
    }

    fn is_local(&self) -> bool {
        true
    }

    /// A file system joins the syncs of several files into one.
    fn requests(&self) -> usize {
        32
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let metadata = existing(fs::metadata(or_here(path))).map_err(failed("read", path))?;
        metadata.map(|metadata| entry(path.to_owned(), &metadata)).transpose()
    }

    fn list(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for folder in folders {
            let children = existing(fs::read_dir(or_here(folder)));
            for child in children.map_err(failed("list", folder))?.into_iter().flatten() {
                let name = child.map_err(failed("list", folder))?.file_name();
                let name = name.to_str().ok_or_else(|| {
                    let cause = format!("the name {name:?} in {folder} is not UTF-8");
                    Error::new(cause).help("rename it")
                })?;
                // Follows links. A file that has just gone is left out.
                let path = join(folder, name);
                let broken = || Path::new(&path).is_symlink().then(|| Entry::broken_link(&path));
                entries.extend(self.stat(&path)?.or_else(broken));
            }
        }
        Ok(entries)
    }

    fn fetch(&self, file: &Entry, range: Range<u64>) -> Fetch {
        let file = file.clone();
        Box::new(move || {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            Self.read(&file, range)?.read_exact(&mut bytes)?;
            Ok(bytes.into())
        })
    }

    fn read(&self, Entry { path, .. }: &Entry, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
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
        fs::create_dir_all(root).map_err(failed("create", root))?;
        let staged = Staged::new(path, hidden_path(root, path));
        Ok(Box::new(HiddenFile { file: None, staged, written_back: 0, finished: false }))
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let written = fs::create_dir_all(split_path(path).0).and_then(|()| fs::write(path, bytes));
        written.map_err(failed("write", path))
    }

    fn put_if_absent(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        let folder = split_path(path).0;
        let mut file = self.stage(folder, path)?;
        file.write_all(bytes)?;
        let handle = file.finish()?.handle;
        // Unlike a rename, a link replaces nothing.
        let linked = fs::hard_link(&handle, path);
        remove(&handle)?;
        match linked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => linked.map_err(failed("write", path)).and(sync(folder)).map(|()| true),
        }
    }

    fn keep_permissions(&self, old: &[Entry], new: &[Staged]) -> Result<()> {
        let openness = |file: &&Entry| {
            fs::metadata(&file.path).map_or(u32::MAX, |file| (file.mode() & 0o077).count_ones())
        };
        let Some(model) = old.iter().filter(|entry| !entry.is_folder).min_by_key(openness) else {
            return Ok(());
        };
        for Staged { path, handle, .. } in new {
            // `publish` tells of a staged file that is gone.
            existing(copy_permissions(model.path.as_ref(), handle.as_ref()))
                .map_err(failed("write", path))?;
        }
        Ok(())
    }

    fn publish(&self, files: &[Staged]) -> Result<()> {
        let mut changed = BTreeSet::new();
        for file @ Staged { path, handle, .. } in files {
            let folder = split_path(path).0;
            fs::create_dir_all(folder).map_err(failed("create", folder))?;
            let root = Path::new(split_path(handle).0);
            changed.extend(
                Path::new(folder).ancestors().take_while(|folder| folder.starts_with(root)),
            );
            match fs::rename(handle, path) {
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && self.stat(path)?.is_some_and(|found| file.is_published_as(&found)) => {}
                renamed => renamed.map_err(failed("publish", path))?,
            }
            fail_point("published-file");
        }
        changed.into_iter().filter_map(Path::to_str).try_for_each(sync)
    }

    fn discard(&self, files: &[Staged]) -> Result<()> {
        files.iter().try_for_each(|file| remove(&file.handle))
    }

    fn delete(&self, entries: &[Entry]) -> Result<()> {
        entries.iter().try_for_each(|entry| remove(&entry.path))
    }

    fn prune(&self, folder: &str) {
        // It fails if there is anything in it, and then it is meant to stay.
        let _ = fs::remove_dir(folder);
    }
}

fn sync(folder: &str) -> Result<()> {
    match File::open(or_here(folder)).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        synced => synced.map_err(failed("sync", folder)),
    }
}

/// Of a link to a folder, only the link goes.
fn remove(path: &str) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|metadata| match metadata.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    existing(removed).map(drop).map_err(failed("delete", path))
}

/// A range of a file.
struct Part {
    rest: io::Take<File>,
    path: String,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer).map_err(failed("read", &self.path))?;
        if count == 0 && !buffer.is_empty() && self.rest.limit() > 0 {
            return Err(became_shorter(&self.path).into());
        }
        Ok(count)
    }
}

struct HiddenFile {
    /// Made on first use, by when the journal knows its name.
    file: Option<File>,
    staged: Staged,
    written_back: u64,
    finished: bool,
}

impl HiddenFile {
    fn file(&mut self) -> Result<&File> {
        let Staged { handle, path, .. } = &self.staged;
        Ok(match &mut self.file {
            Some(file) => file,
            none => {
                let file = File::create_new(handle).map_err(failed("create", path))?;
                // Before the first byte, which its namesake may have kept from others.
                copy_permissions(path.as_ref(), handle.as_ref()).map_err(failed("create", path))?;
                none.insert(file)
            }
        })
    }
}

impl Write for HiddenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file()?.write(bytes).map_err(failed("write", &self.staged.path))?;
        self.staged.size += count as u64;
        if self.staged.size - self.written_back >= WRITE_BACK_STEP {
            let fresh = self.written_back..self.staged.size;
            start_write_back(self.file()?, fresh);
            self.written_back = self.staged.size;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staging for HiddenFile {
    fn staged(&self) -> &Staged {
        &self.staged
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.file()?.sync_data().map_err(failed("write", &self.staged.path))?;
        self.finished = true;
        Ok(self.staged.clone())
    }
}

impl Drop for HiddenFile {
    fn drop(&mut self) {
        if !self.finished
            && let Err(error) = remove(&self.staged.handle)
        {
            tracing::warn!("{}", error.message());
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
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory if action == "create" => {
                error.help("a file has the name of that folder; move it, or choose another `path`")
            }
            _ => error,
        }
    }
}
