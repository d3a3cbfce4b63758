//! Staging on a remote file system: under a hidden name, which a rename then replaces.

use bytes::Bytes;
use datax_arrow_engine::{Error, ErrorKind, OutageRetry, Result};

use super::remote::{Chunks, Download, Reply, Upload};
use super::{Entry, Staged, cannot_put_if_absent, hidden_path, split_path};

/// What HDFS, FTP and SFTP have in common.
pub(super) trait FileSystem: Download {
    /// If there is a file at `replaced`, the new one gets its permissions before it gets any data.
    fn create(&self, path: &str, replaced: &str, chunks: Chunks) -> impl Reply<()>;

    /// The same for a file that may be large. Where that cannot go on after a fault, its task runs
    /// again.
    fn create_resumably(
        &self,
        file: &Staged,
        chunks: Chunks,
        _memory: usize,
        _retry: OutageRetry,
    ) -> impl Reply<()> {
        self.create(&file.handle, &file.path, chunks)
    }

    /// As [`Upload::mode`].
    fn mode(&self, _path: &str) -> impl Reply<Option<u32>> {
        async { Ok(None) }
    }

    /// Gives `to` the mode and the group of the file `from`, if there is one, and its owner if the
    /// server lets us.
    fn copy_permissions(&self, _from: &str, _to: &str) -> impl Reply<()> {
        async { Ok(()) }
    }

    /// The folder above it exists.
    fn make_folder(&self, path: &str) -> impl Reply<()>;

    /// May refuse to replace a file.
    fn rename(&self, from: &str, to: &str) -> impl Reply<()>;

    /// Renames unless there is a file at `to`, and tells whether it has.
    fn rename_if_absent(&self, _from: &str, _to: &str) -> impl Reply<bool> {
        async { Err(cannot_put_if_absent()) }
    }

    /// Also removes a link, but no folder.
    fn remove_file(&self, path: &str) -> impl Reply<()>;

    fn remove_empty_folder(&self, path: &str) -> impl Reply<()>;
}

impl<F: FileSystem> Upload for F {
    async fn begin(&self, root: &str, path: &str) -> Result<String> {
        make_folders(self, root).await?;
        Ok(hidden_path(root, path))
    }

    async fn upload(
        &self,
        file: &Staged,
        chunks: Chunks,
        memory: usize,
        retry: OutageRetry,
    ) -> Result<Vec<String>> {
        self.create_resumably(file, chunks, memory, retry).await?;
        Ok(Vec::new())
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let (sender, chunks) = tokio::sync::mpsc::channel(1);
        sender.send(bytes).await.map_err(Error::new)?;
        drop(sender);
        make_folders(self, split_path(path).0).await?;
        let created = self.create(path, path, chunks).await;
        if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
            // The start of it would be in the way of the next attempt.
            let _ = self.remove_file(path).await;
        }
        created
    }

    async fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let hidden = hidden_path(split_path(path).0, path);
        self.put(&hidden, bytes).await?;
        let outcome = self.rename_if_absent(&hidden, path).await;
        if !matches!(outcome, Ok(true)) {
            // A hidden file that stays does no harm.
            let _ = self.remove_file(&hidden).await;
        }
        outcome
    }

    async fn mode(&self, path: &str) -> Result<Option<u32>> {
        FileSystem::mode(self, path).await
    }

    async fn copy_permissions(&self, from: &str, to: &str) -> Result<()> {
        FileSystem::copy_permissions(self, from, to).await
    }

    async fn publish(&self, file: &Staged) -> Result<()> {
        let Staged { path, handle, .. } = file;
        make_folders(self, split_path(path).0).await?;
        let Err(error) = self.rename(handle, path).await else { return Ok(()) };
        match (self.stat(handle).await?, self.stat(path).await?) {
            (None, Some(found)) if file.is_published_as(&found) => Ok(()),
            (Some(_), Some(old)) if !old.is_folder && error.kind() == ErrorKind::Fatal => {
                replace(self, handle, path).await
            }
            _ => Err(error),
        }
    }

    async fn discard(&self, file: &Staged) -> Result<()> {
        remove(self, &file.handle).await
    }

    async fn delete(&self, entry: &Entry) -> Result<()> {
        remove(self, &entry.path).await
    }

    async fn prune(&self, folder: &str) -> Result<()> {
        self.remove_empty_folder(folder).await
    }
}

async fn make_folders(system: &impl FileSystem, path: &str) -> Result<()> {
    let mut missing = Vec::new();
    let mut folder = path;
    while folder != "/" && system.stat(folder).await?.is_none() {
        missing.push(folder);
        folder = split_path(folder).0;
    }
    for folder in missing.into_iter().rev() {
        // Another task may have been quicker.
        if let Err(error) = system.make_folder(folder).await
            && !system.stat(folder).await?.is_some_and(|found| found.is_folder)
        {
            return Err(error);
        }
    }
    Ok(())
}

/// The old file steps aside, and goes only once the new one has its name.
async fn replace(system: &impl FileSystem, new: &str, path: &str) -> Result<()> {
    let aside = hidden_path(split_path(path).0, path);
    system.rename(path, &aside).await?;
    match system.rename(new, path).await {
        Ok(()) => system.remove_file(&aside).await,
        Err(error) => system.rename(&aside, path).await.and(Err(error)),
    }
}

async fn remove(system: &impl FileSystem, path: &str) -> Result<()> {
    let (mut pending, mut folders) = (vec![path.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let Err(error) = system.remove_file(&path).await else { continue };
        match system.stat(&path).await? {
            None => {}
            Some(found) if found.is_folder => {
                pending.extend(system.list(&path).await?.into_iter().map(|entry| entry.path));
                folders.push(path);
            }
            Some(_) => return Err(error),
        }
    }
    while let Some(folder) = folders.pop() {
        system.remove_empty_folder(&folder).await?;
    }
    Ok(())
}
