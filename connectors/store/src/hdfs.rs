//! HDFS, spoken natively.

use std::ops::Range;
use std::pin::pin;

use datax_arrow_engine::{ByteSize, Error, ErrorKind, Result};
use futures_util::StreamExt;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::sync::OnceCell;

use super::hadoop::{self, Properties};
use super::remote::{Chunks, Delivery, Download, with_timeout};
use super::renaming::FileSystem;
use super::storage::given;
use super::{Entry, Storage, join, split_path};

const NAME_NODE_PORT: u16 = 8020;

pub(super) struct Hdfs {
    url: String,
    storage: Storage,
    properties: Properties,
    new_files: WriteOptions,
    umask: u32,
    client: OnceCell<Client>,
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
            client: OnceCell::new(),
        })
    }

    fn build(&self, url: &str) -> Result<Client, HdfsError> {
        let mut builder = ClientBuilder::new().with_url(url).with_config(self.properties.clone());
        if let Some(user) = given(&self.storage.username) {
            builder = builder.with_user(user);
        }
        if let Some(principal) = given(&self.storage.kerberos_principal) {
            builder = builder.with_kerberos_principal(principal);
        }
        if let Some(keytab) = given(&self.storage.kerberos_keytab_file_path) {
            builder = builder.with_kerberos_keytab(keytab);
        }
        builder.build()
    }

    async fn client(&self) -> Result<&Client> {
        let connect = async || {
            // A name without a port is a name service or, if none is so called, a host.
            let as_host =
                |error| self.build(&format!("{}:{NAME_NODE_PORT}", self.url)).or(Err(error));
            self.build(&self.url).or_else(as_host).map_err(explain)
        };
        self.client.get_or_try_init(connect).await
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        let client = self.client().await?;
        self.call(async { existing(client.get_file_info(path).await) }).await
    }

    async fn call<T>(&self, request: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        with_timeout(self.storage.timeout(), request).await?.map_err(explain)
    }
}

impl Download for Hdfs {
    const REQUESTS: usize = 8;

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.status(path).await?.map(|status| entry(path.to_owned(), &status)))
    }

    /// The NameNode does not know how much a writer has flushed to the last block of an open file.
    async fn was_unchanged(&self, file: &Entry) -> Result<bool> {
        let usage = self.call(self.client().await?.get_content_summary(&file.path));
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

    async fn download(
        &self,
        Entry { path, .. }: &Entry,
        range: Range<u64>,
        to: Delivery,
    ) -> Result<()> {
        let file = self.call(self.client().await?.read(path)).await?;
        let [start, end] = [range.start, range.end].map(|at| file.file_length().min(at as usize));
        let mut chunks = pin!(file.read_range_stream(start, end - start));
        while let Some(chunk) = self.call(async { chunks.next().await.transpose() }).await? {
            to.send(chunk).await?;
        }
        Ok(())
    }
}

impl FileSystem for Hdfs {
    async fn create(&self, path: &str, replaced: &str, mut chunks: Chunks) -> Result<()> {
        let mut file = self.call(self.client().await?.create(path, &self.new_files)).await?;
        if replaced != path {
            let kept = self.copy_permissions(replaced, path).await;
            kept.map_err(|error| error.at("cannot keep the old file's permissions"))?;
        }
        while let Some(chunk) = chunks.recv().await {
            self.call(file.write_bytes(chunk)).await?;
        }
        self.call(file.close()).await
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

    async fn remove_file(&self, path: &str) -> Result<()> {
        self.call(self.client().await?.delete(path, false)).await.map(drop)
    }

    async fn remove_empty_folder(&self, path: &str) -> Result<()> {
        self.remove_file(path).await
    }
}

/// Our defaults, then the `site` files, then the job.
fn merged(site: Properties, storage: &Storage) -> Properties {
    let timeout = storage.timeout().as_millis().to_string();
    // Hadoop's 15 attempts would hide a wrong address for minutes, and tasks are retried anyway.
    let mut properties = Properties::from([
        ("dfs.client.failover.max.attempts".to_owned(), "4".to_owned()),
        ("dfs.client.socket-timeout".to_owned(), timeout),
    ]);
    properties.extend(site);
    if given(&storage.kerberos_principal).is_some() {
        properties.insert("hadoop.security.authentication".into(), "kerberos".into());
    }
    properties.extend(storage.hadoop_config.clone());
    // Hadoop trims the items of a list, and the client would pass over one with a space.
    for value in properties.values_mut() {
        *value = value.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    }
    properties
}

/// The space that a file is charged while it has an unfinished block, which counts as a full one.
/// The client tells in no other way that a file is open.
fn space_while_open(status: &FileStatus) -> Option<u64> {
    let block = status.blocksize?;
    let blocks = (status.length as u64).checked_div(block)? + 1;
    blocks.checked_mul(block)?.checked_mul(status.replication?.into()).filter(|space| *space > 0)
}

/// Traffic is signed or encrypted only after a Kerberos login, and then as strongly as the cluster
/// offers. Fails if `properties` ask for that without one.
fn check_protection(properties: &Properties, has_principal: bool) -> Result<()> {
    let value = |key: &str| properties.get(key).map(|value| value.trim().to_ascii_lowercase());
    if has_principal || value("hadoop.security.authentication").is_some_and(|way| way == "kerberos")
    {
        return Ok(());
    }
    for key in
        ["hadoop.rpc.protection", "dfs.data.transfer.protection", "dfs.encrypt.data.transfer"]
    {
        let Some(wanted) = value(key) else { continue };
        if !wanted.split(',').any(|level| ["", "authentication", "false"].contains(&level.trim())) {
            return Err(Error::new(format!("`{key}` is `{wanted}`, which needs Kerberos"))
                .help("log in with Kerberos, or set it to \"\" in `hadoopConfig`"));
        }
    }
    Ok(())
}

fn entry(path: String, status: &FileStatus) -> Entry {
    match status.isdir {
        true => Entry::folder(path),
        false => Entry::file(path, status.length as u64, status.modification_time.to_string()),
    }
}

fn existing<T>(result: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn explain(error: HdfsError) -> Error {
    match &error {
        HdfsError::IOError(cause) => Error::transient(cause).help(
            "check the NameNode's address and RPC port, or the name service in `hadoopConfig`, \
             and that this machine reaches the DataNodes",
        ),
        HdfsError::DataTransferError(_) | HdfsError::BlocksNotFound(_) => Error::transient(error),
        HdfsError::RPCError(class, trace) | HdfsError::FatalRPCError(class, trace) => {
            let class = class.rsplit('.').next().unwrap_or_default();
            let cause = format!("{class}: {}", trace.lines().next().unwrap_or_default());
            match class {
                "StandbyException" | "RetriableException" | "SafeModeException" => {
                    Error::transient(cause).help("wait for the NameNode, or name the active one")
                }
                "AccessControlException" => Error::new(cause)
                    .help("set HADOOP_USER_NAME to a user who may, or log in with Kerberos"),
                _ if class.ends_with("QuotaExceededException") => {
                    Error::new(cause).help("make room; the old files are untouched")
                }
                _ => Error::new(cause),
            }
        }
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            Error::new(error).help("run `kinit`, or check the principal and the keytab")
        }
        _ => Error::new(error),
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

    #[test]
    fn site_files_overrule_our_defaults_and_their_lists_are_trimmed() {
        let site = [("dfs.client.socket-timeout", "7"), ("dfs.ha.namenodes.w", "nn1,\n  nn2")];
        let site = site.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let properties = merged(site.into(), &Storage::default());
        assert_eq!(properties["dfs.client.socket-timeout"], "7");
        assert_eq!(properties["dfs.ha.namenodes.w"], "nn1,nn2");
    }
}
