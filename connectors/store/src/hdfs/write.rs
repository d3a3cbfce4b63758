//! Writes a file, past DataNodes that are dead and across a failover.
//!
//! The client gives up on a file if a DataNode of a new block is down, and the NameNode goes on
//! choosing a dead one for ten minutes. So the last bytes are kept. After a fault the NameNode is
//! made to close the file, and what is missing is appended.
//!
//! In a small cluster every block gets the dead node. The file is then written with one replica
//! fewer, as Hadoop's own client would, and the NameNode adds that afterwards.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use datax_arrow_engine::{Error, ErrorKind, OutageRetry, Result};
use hdfs_native::HdfsError;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;

use super::Hdfs;
use super::failure::explain;
use crate::remote::{Chunks, with_timeout};
use crate::renaming::FileSystem;

/// More than the client has under way without an acknowledgement.
const MOST_KEPT_BYTES: usize = 16 << 20;
/// So many faults in a row, with no byte stored between them, are no chance.
const FAULTS_FOR_FEWER_REPLICAS: usize = 3;
const RECOVERY_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// To ask again starts the recovery afresh, so that is done ever more rarely.
const FIRST_RECOVERY_WAIT: Duration = Duration::from_secs(8);

pub(super) struct Writing<'a> {
    hdfs: &'a Hdfs,
    path: &'a str,
    /// As for [`FileSystem::create`].
    replaced: &'a str,
    chunks: Chunks,
    /// The last chunks, which start so far into the file.
    kept: VecDeque<Bytes>,
    kept_from: usize,
    length: usize,
    most_kept: usize,
    /// How many bytes the file had after the last fault, and how many faults have left it so.
    stored: usize,
    faults: usize,
    /// What the file should have, once that has been lowered.
    replicas: Option<u32>,
}

impl<'a> Writing<'a> {
    pub fn new(
        hdfs: &'a Hdfs,
        path: &'a str,
        replaced: &'a str,
        chunks: Chunks,
        memory: usize,
    ) -> Self {
        let (kept, most_kept) = (VecDeque::new(), memory.min(MOST_KEPT_BYTES));
        Self {
            hdfs,
            path,
            replaced,
            chunks,
            kept,
            kept_from: 0,
            length: 0,
            most_kept,
            stored: 0,
            faults: 0,
            replicas: None,
        }
    }

    pub async fn run_once(&mut self) -> Result<()> {
        let file = self.create().await?;
        self.write_rest(file).await
    }

    pub async fn run(mut self, mut retry: OutageRetry) -> Result<()> {
        let Err(mut error) = self.run_once().await else { return Ok(()) };
        loop {
            retry.pause_after(error.clone()).await?;
            let file = self.reopen().await;
            if file.is_ok() && self.faults == 0 {
                retry.note_progress();
            }
            error = match file {
                Ok(_) if !(self.kept_from..=self.length).contains(&self.stored) => {
                    return Err(error);
                }
                Ok(file) => match self.write_rest(file).await {
                    Ok(()) => return retry.another().run(|| self.finish_recovered()).await,
                    Err(error) => error,
                },
                Err(error) => error,
            };
        }
    }

    async fn finish_recovered(&self) -> Result<()> {
        if self.status().await?.length != self.length {
            return Err(Error::new("the file has the wrong length after its recovery")
                .help("run the job again"));
        }
        match self.replicas {
            Some(replicas) => self.set_replicas(replicas).await,
            None => Ok(()),
        }
    }

    async fn create(&self) -> Result<FileWriter> {
        let hdfs = self.hdfs;
        let file = hdfs.call(hdfs.client().await?.create(self.path, &hdfs.new_files)).await?;
        if self.replaced != self.path {
            let kept = hdfs.copy_permissions(self.replaced, self.path).await;
            kept.map_err(|error| error.at("cannot keep the old file's permissions"))?;
        }
        Ok(file)
    }

    /// Writes all that is not stored yet, and closes the file.
    async fn write_rest(&mut self, mut file: FileWriter) -> Result<()> {
        let mut skipped = self.stored - self.kept_from;
        for chunk in &self.kept {
            let missing = chunk.slice(skipped.min(chunk.len())..);
            skipped = skipped.saturating_sub(chunk.len());
            self.transfer(file.write_bytes(missing)).await?;
        }
        while let Some(chunk) = self.chunks.recv().await {
            while self.length - self.kept_from > self.most_kept
                && let Some(oldest) = self.kept.pop_front()
            {
                self.kept_from += oldest.len();
            }
            self.length += chunk.len();
            self.kept.push_back(chunk.clone());
            self.transfer(file.write_bytes(chunk)).await?;
        }
        self.transfer(file.close()).await
    }

    async fn transfer<T>(&self, step: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        let outcome = with_timeout(self.hdfs.transfer_timeout(), step).await;
        outcome.inspect_err(|_| self.hdfs.disconnect())?.map_err(explain)
    }

    /// Finds out how many bytes are stored, and gives a writer for more.
    async fn reopen(&mut self) -> Result<FileWriter> {
        let is_empty = self.hdfs.status(self.path).await?.is_none_or(|file| file.length == 0);
        let file = if is_empty && self.kept_from == 0 {
            self.hdfs.remove_file(self.path).await?;
            self.create().await?
        } else {
            self.recover().await?
        };
        let FileStatus { length, replication, .. } = self.status().await?;
        self.faults = if length > self.stored { 0 } else { self.faults + 1 };
        self.stored = length;
        if self.faults >= FAULTS_FOR_FEWER_REPLICAS {
            self.replicas = self.replicas.or(replication).filter(|replicas| *replicas > 1);
        }
        if let Some(replicas) = self.replicas {
            self.set_replicas(replicas - 1).await?;
        }
        Ok(file)
    }

    async fn recover(&self) -> Result<FileWriter> {
        let (hdfs, start, mut wait) = (self.hdfs, Instant::now(), FIRST_RECOVERY_WAIT);
        let client = hdfs.client().await?;
        loop {
            hdfs.call(client.recover_lease(self.path)).await?;
            while start.elapsed() < wait {
                match hdfs.call(client.append(self.path)).await {
                    Ok(file) => return Ok(file),
                    Err(error) if error.kind() != ErrorKind::Fatal => return Err(error),
                    // It is refused in several ways until the recovery has ended.
                    Err(error) if start.elapsed() > hdfs.transfer_timeout() => {
                        return Err(Error::transient(error.message()).at("cannot recover the file"));
                    }
                    Err(_) => tokio::time::sleep(RECOVERY_POLL_INTERVAL).await,
                }
            }
            wait *= 4;
        }
    }

    async fn status(&self) -> Result<FileStatus> {
        self.hdfs.call(self.hdfs.client().await?.get_file_info(self.path)).await
    }

    async fn set_replicas(&self, replicas: u32) -> Result<()> {
        self.hdfs
            .call(self.hdfs.client().await?.set_replication(self.path, replicas))
            .await
            .map(drop)
    }
}
