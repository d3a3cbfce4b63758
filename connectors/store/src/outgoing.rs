//! A file on its way to a remote store, behind a short queue.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use datax_arrow_engine::{Error, Result};
use tokio::sync::mpsc;

use super::remote::{Background, RemoteStore, Upload, with_timeout};
use super::{Staged, Staging};

/// Uploads travel in chunks of exactly this size, but for the last.
pub(super) const CHUNK_BYTES: usize = 1 << 20;
const QUEUED_UPLOAD_CHUNKS: usize = 2;

/// How long a job that has failed or was stopped waits for each step of cleaning up a file.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

type Running = (mpsc::Sender<Bytes>, Background<Vec<String>>);

pub(super) struct Outgoing<C: Upload> {
    store: RemoteStore<C>,
    staged: Staged,
    chunk: Vec<u8>,
    /// Starts with the first chunk, so that no connection idles while a row group fills.
    upload: Option<Running>,
    finished: bool,
}

impl<C: Upload> Outgoing<C> {
    pub fn begin(store: &RemoteStore<C>, root: &str, path: &str) -> Result<Self> {
        let RemoteStore { shared, job } = store;
        job.check_cancelled()?;
        let _timing = shared.timing("create", path);
        let mut begin = pin!(store.retry().run(|| shared.client.begin(root, path)));
        // Were this simply broken off, the server might keep an upload whose id nobody knows.
        let handle = job.block_on(&mut begin).or_else(|stopped| {
            job.uncancellable().block_on(with_timeout(CLEANUP_TIMEOUT / 2, begin))?.or(Err(stopped))
        })?;
        let staged = Staged::new(path, handle.map_err(shared.failed("create", path))?);
        Ok(Self { store: store.clone(), staged, chunk: Vec::new(), upload: None, finished: false })
    }

    fn start(&self) -> Result<Running> {
        let (sender, chunks) = mpsc::channel(QUEUED_UPLOAD_CHUNKS);
        let (shared, file) = (self.store.shared.clone(), self.staged.clone());
        let (memory, retry) = (self.store.job.memory_per_channel() / 2, self.store.retry());
        let work = async move {
            let _timing = shared.timing("write", &file.path);
            let upload = shared.client.upload(&file, chunks, memory, retry);
            upload.await.map_err(shared.failed("write", &file.path))
        };
        Ok((sender, self.store.spawn(work)?))
    }

    fn send_chunk(&mut self) -> Result<()> {
        let (sender, _) = match &mut self.upload {
            Some(upload) => upload,
            None => self.upload.insert(self.start()?),
        };
        let chunk = Bytes::from(std::mem::take(&mut self.chunk));
        if chunk.is_empty() || self.store.job.block_on(sender.send(chunk))?.is_ok() {
            return Ok(());
        }
        self.end().and(Err(Error::new("the upload ended before the file")))
    }

    fn end(&mut self) -> Result<Vec<String>> {
        let (sender, work) = self.upload.take().ok_or_else(|| Error::new("the upload failed"))?;
        drop(sender);
        self.store.job.block_on(work.outcome())?
    }
}

impl<C: Upload> Write for Outgoing<C> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        if self.staged.size >= CHUNK_BYTES as u64 {
            self.chunk.reserve_exact(CHUNK_BYTES - self.chunk.len());
        }
        self.chunk.extend_from_slice(&bytes[..length]);
        self.staged.size += length as u64;
        if self.chunk.len() == CHUNK_BYTES {
            self.send_chunk()?;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<C: Upload> Staging for Outgoing<C> {
    fn staged(&self) -> &Staged {
        &self.staged
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.send_chunk()?;
        self.staged.parts = self.end()?;
        self.finished = true;
        Ok(self.staged.clone())
    }
}

impl<C: Upload> Drop for Outgoing<C> {
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        let (shared, file, upload) = (&self.store.shared, &self.staged, self.upload.take());
        let cleanup = async {
            // An upload that is still under way could make its file again after the discard.
            if let Some(work) = upload.map(|(_, work)| work) {
                let _ = with_timeout(CLEANUP_TIMEOUT / 2, work.outcome()).await;
            }
            with_timeout(CLEANUP_TIMEOUT, shared.client.discard(file)).await?
        };
        if let Err(error) = self.store.job.uncancellable().block_on(cleanup).flatten() {
            tracing::warn!("{}", shared.failed("discard", &file.path)(error).message());
        }
    }
}
