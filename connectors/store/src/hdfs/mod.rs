//! HDFS, spoken natively.

mod failure;
mod name_nodes;
mod read;
mod settings;
mod write;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datax_arrow_engine::{ByteSize, Error, ErrorKind, OutageRetry, Result};
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, HdfsError, WriteOptions};
use tokio::sync::Mutex;

use self::failure::{existing, explain};
use self::settings::{check_protection, merged};
use self::write::Writing;
use super::hadoop::{self, Properties};
use super::remote::{Chunks, Delivery, Download, with_timeout};
use super::renaming::FileSystem;
use super::storage::given;
use super::{Entry, Staged, Storage, join, split_path};

pub(super) struct Hdfs {
    url: String,
    storage: Storage,
    properties: Properties,
    new_files: WriteOptions,
    umask: u32,
    client: Mutex<Option<Client>>,
    /// Whether the next request looks for the active NameNode anew.
    is_lost: AtomicBool,
}

impl Hdfs {
    pub fn new(url: &str, storage: Storage) -> Result<Self> {
        let properties = merged(hadoop::site_properties()?, &storage);
        let invalid = |key: &str| Error::new(format!("Hadoop's `{key}` is not a number"));
        let mut new_files = WriteOptions::default();
        if let Some(text) = properties.get("dfs.replication") {
            new_files.replication = Some(text.parse().map_err(|_| invalid("dfs.replication"))?);
        }
        if let Some(text) = properties.get("dfs.blocksize") {
            let ByteSize(size) = text.parse().map_err(|_| invalid("dfs.blocksize"))?;
            new_files.block_size = Some(size);
        }
        if given(&storage.kerberos_keytab_file_path).is_some()
            && given(&storage.kerberos_principal).is_none()
        {
            return Err(Error::new("a keytab needs a principal").help("set `kerberosPrincipal`"));
        }
        check_protection(&properties, given(&storage.kerberos_principal).is_some())?;
        let umask = hadoop::umask(&properties)?;
        new_files.permission = 0o666 & !umask;
        Ok(Self {
            url: url.to_owned(),
            storage,
            properties,
            new_files,
            umask,
            client: Mutex::default(),
            is_lost: AtomicBool::new(false),
        })
    }

    async fn client(&self) -> Result<Client> {
        let mut current = self.client.lock().await;
        if self.is_lost.swap(false, Ordering::Relaxed) {
            *current = None;
        }
        if let Some(client) = &*current {
            return Ok(client.clone());
        }
        let client = name_nodes::connect(&self.url, &self.storage, &self.properties).await?;
        Ok(current.insert(client).clone())
    }

    fn disconnect(&self) {
        self.is_lost.store(true, Ordering::Relaxed);
    }

    /// Outlasts the client's own waits for each DataNode of a block.
    fn transfer_timeout(&self) -> Duration {
        let millis =
            self.properties.get("dfs.client.socket-timeout").and_then(|it| it.parse().ok());
        4 * Duration::from_millis(millis.unwrap_or(0)).max(self.storage.timeout())
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        let client = self.client().await?;
        self.call(async { existing(client.get_file_info(path).await) }).await
    }

    async fn call<T>(&self, request: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        let outcome = with_timeout(self.storage.timeout(), request).await;
        outcome.inspect_err(|_| self.disconnect())?.map_err(explain)
    }
}

impl Download for Hdfs {
    const REQUESTS: usize = 8;

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.status(path).await?.map(|status| entry(path.to_owned(), &status)))
    }

    /// The NameNode does not know how much a writer has flushed to the last block of an open file.
    async fn was_unchanged(&self, file: &Entry) -> Result<bool> {
        let client = self.client().await?;
        let usage = self.call(client.get_content_summary(&file.path));
        let (usage, status) = tokio::join!(usage, self.status(&file.path));
        let Some(status) = status?.filter(|now| entry(file.path.clone(), now) == *file) else {
            return Ok(false);
        };
        if Some(usage?.space_consumed) == space_while_open(&status) {
            return Err(Error::new("the file is still open for writing").help(
                "wait for its writer; if that has died, run `hdfs debug recoverLease -path FILE`",
            ));
        }
        Ok(true)
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let client = self.client().await?;
        let all = self.call(async { existing(client.list_status(folder, false).await) }).await?;
        let children = all.iter().flatten().filter(|status| status.path != folder);
        Ok(children.map(|child| entry(join(folder, split_path(&child.path).1), child)).collect())
    }

    async fn download(&self, file: &Entry, range: Range<u64>, to: &Delivery) -> Result<()> {
        self.read(&file.path, range, to).await
    }
}

impl FileSystem for Hdfs {
    async fn create(&self, path: &str, replaced: &str, chunks: Chunks) -> Result<()> {
        Writing::new(self, path, replaced, chunks, 0).run_once().await
    }

    async fn create_resumably(
        &self,
        file: &Staged,
        chunks: Chunks,
        memory: usize,
        retry: OutageRetry,
    ) -> Result<()> {
        Writing::new(self, &file.handle, &file.path, chunks, memory).run(retry).await
    }

    async fn mode(&self, path: &str) -> Result<Option<u32>> {
        Ok(self.status(path).await?.map(|status| status.permission.into()))
    }

    async fn copy_permissions(&self, from: &str, to: &str) -> Result<()> {
        let Some(old) = self.status(from).await?.filter(|old| !old.isdir) else { return Ok(()) };
        let client = self.client().await?;
        let new = self.call(client.get_file_info(to)).await?;
        if new.group != old.group {
            self.call(client.set_owner(to, None, Some(&old.group))).await?;
        }
        // A cluster without ACLs refuses to be asked for one.
        match self.call(client.get_acl_status(from)).await {
            Ok(acl) => {
                self.call(client.remove_acl(to)).await?;
                if !acl.entries.is_empty() {
                    self.call(client.modify_acl_entries(to, acl.entries)).await?;
                }
            }
            Err(error) if error.kind() == ErrorKind::Fatal => {}
            Err(error) => return Err(error),
        }
        self.call(client.set_permission(to, u32::from(old.permission) & 0o777)).await?;
        if new.owner != old.owner {
            // Only the superuser may give a file away.
            let _ = self.call(client.set_owner(to, Some(&old.owner), None)).await;
        }
        Ok(())
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        self.call(self.client().await?.mkdirs(path, 0o777 & !self.umask, true)).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.call(self.client().await?.rename(from, to, true)).await
    }

    async fn rename_if_absent(&self, from: &str, to: &str) -> Result<bool> {
        match self.call(self.client().await?.rename(from, to, false)).await {
            Err(_) if self.status(to).await?.is_some() => Ok(false),
            renamed => renamed.map(|()| true),
        }
    }

    async fn remove_file(&self, path: &str) -> Result<()> {
        self.call(self.client().await?.delete(path, false)).await.map(drop)
    }

    async fn remove_empty_folder(&self, path: &str) -> Result<()> {
        self.remove_file(path).await
    }
}

/// The space that a file is charged while it has an unfinished block, which counts as a full one.
/// The client tells in no other way that a file is open.
fn space_while_open(status: &FileStatus) -> Option<u64> {
    let block = status.blocksize?;
    let blocks = (status.length as u64).checked_div(block)? + 1;
    blocks.checked_mul(block)?.checked_mul(status.replication?.into()).filter(|space| *space > 0)
}

fn entry(path: String, status: &FileStatus) -> Entry {
    match status.isdir {
        true => Entry::folder(path),
        false => Entry::file(path, status.length as u64, status.modification_time.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_turns_kerberos_on_and_the_jobs_properties_win() {
        let storage = Storage {
            kerberos_principal: Some("hive@EXAMPLE.COM".into()),
            hadoop_config: [("dfs.client.failover.max.attempts", "9"), ("dfs.blocksize", "64m")]
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .into(),
            ..Storage::default()
        };
        let hdfs = Hdfs::new("hdfs://warehouse", storage).unwrap();
        assert_eq!(hdfs.properties["hadoop.security.authentication"], "kerberos");
        assert_eq!(hdfs.properties["dfs.client.failover.max.attempts"], "9");
        assert_eq!(hdfs.new_files.block_size, Some(64 << 20));

        let keytab = Some("hive.keytab".into());
        let alone = Storage { kerberos_keytab_file_path: keytab, ..Storage::default() };
        assert!(Hdfs::new("hdfs://warehouse", alone).is_err());
    }
}
