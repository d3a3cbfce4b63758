//! Writes a file, past DataNodes that are dead and across a failover.
//!
//! The client gives up on a file if the first DataNode of a new block is down, and the NameNode goes
//! on choosing a dead one for ten minutes. So the last bytes are kept. After a fault the NameNode is
//! made to close the file, and what is missing is appended.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use datax_arrow_engine::{Error, ErrorKind, OutageRetry, Result};
use hdfs_native::HdfsError;
use hdfs_native::file::FileWriter;

use super::Hdfs;
use super::failure::explain;
use crate::remote::{Chunks, with_timeout};
use crate::renaming::FileSystem;

/// More than the client has under way without an acknowledgement.
const MOST_KEPT_BYTES: usize = 16 << 20;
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
        Self { hdfs, path, replaced, chunks, kept, kept_from: 0, length: 0, most_kept }
    }

    pub async fn run_once(&mut self) -> Result<()> {
        let file = self.create().await?;
        self.write_from(0, file).await
    }

    pub async fn run(mut self, mut retry: OutageRetry) -> Result<()> {
        let (mut outcome, mut reached) = (self.run_once().await, 0);
        while let Err(error) = outcome {
            if std::mem::replace(&mut reached, self.kept_from) < self.kept_from {
                retry.note_progress();
            }
            retry.pause_after(error.clone()).await?;
            outcome = match self.reopen().await {
                Ok((stored, _)) if stored < self.kept_from || stored > self.length => {
                    return Err(error);
                }
                Ok((stored, file)) => self.write_from(stored, file).await,
                Err(error) => Err(error),
            };
            if outcome.is_ok() && self.stored_length().await? != self.length {
                return Err(Error::transient("the file has the wrong length after its recovery"));
            }
        }
        Ok(())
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

    /// Writes all that comes after the first `stored` bytes, and closes the file.
    async fn write_from(&mut self, stored: usize, mut file: FileWriter) -> Result<()> {
        let mut skipped = stored - self.kept_from;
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

    /// How many bytes the file has, and a writer for more.
    async fn reopen(&self) -> Result<(usize, FileWriter)> {
        if self.kept_from == 0 {
            self.hdfs.remove_file(self.path).await?;
            return Ok((0, self.create().await?));
        }
        let (hdfs, start, mut wait) = (self.hdfs, Instant::now(), FIRST_RECOVERY_WAIT);
        let client = hdfs.client().await?;
        loop {
            hdfs.call(client.recover_lease(self.path)).await?;
            while start.elapsed() < wait {
                match hdfs.call(client.append(self.path)).await {
                    Ok(file) => return Ok((self.stored_length().await?, file)),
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

    async fn stored_length(&self) -> Result<usize> {
        Ok(self.hdfs.call(self.hdfs.client().await?.get_file_info(self.path)).await?.length)
    }
}
