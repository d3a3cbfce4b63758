//! Makes a [`Store`] of an asynchronous client.
//!
//! Transfers run on the I/O threads, behind short queues, so that they overlap with decoding and
//! encoding in bounded memory.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Timing, fail_point};
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::{Entry, Fetch, Staged, Staging, Store};

/// Uploads travel in chunks of exactly this size, but for the last.
pub(super) const CHUNK_BYTES: usize = 1 << 20;
const QUEUED_UPLOAD_CHUNKS: usize = 2;
const QUEUED_DOWNLOAD_CHUNKS: usize = 16;

/// How long a job that has failed or was stopped waits for each step of cleaning up a file.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type Chunks = mpsc::Receiver<Bytes>;

pub(super) trait Reply<T>: Future<Output = Result<T>> + Send {}

impl<T, F: Future<Output = Result<T>> + Send> Reply<T> for F {}

/// The reading half of a client. Paths start with `/`. Errors need not name them.
pub(super) trait Download: Send + Sync + 'static {
    /// How many requests of one plugin the server is asked to work on at once.
    const REQUESTS: usize;

    fn stat(&self, path: &str) -> impl Reply<Option<Entry>>;

    /// What is directly in `folder`, which need not exist.
    fn list(&self, folder: &str) -> impl Reply<Vec<Entry>>;

    /// The same, but a folder that the server refuses to show counts as empty.
    fn list_permitted(&self, folder: &str) -> impl Reply<Vec<Entry>> {
        async {
            match self.list(folder).await {
                Err(error) if error.kind() == ErrorKind::Fatal => Ok(Vec::new()),
                listed => listed,
            }
        }
    }

    /// Sends the bytes of `range`, which is not empty, as far as the file has them.
    fn download(&self, path: &str, range: Range<u64>, to: Delivery) -> impl Reply<()>;
}

/// The writing half. Its methods are those of [`Store`], for one file each.
pub(super) trait Upload: Download {
    fn largest_file(&self) -> u64 {
        u64::MAX
    }

    /// Gives the [`Staged::handle`] of a new file.
    fn begin(&self, root: &str, path: &str) -> impl Reply<String>;

    /// Stores the chunks, holding about `memory` bytes of them, and gives the [`Staged::parts`].
    fn upload(&self, file: &Staged, chunks: Chunks, memory: usize) -> impl Reply<Vec<String>>;

    fn put(&self, path: &str, bytes: Bytes) -> impl Reply<()>;

    /// A file's permission bits, if the store has such.
    fn mode(&self, _path: &str) -> impl Reply<Option<u32>> {
        async { Ok(None) }
    }

    /// Gives the file `to` the permissions of `from`, for which [`Self::mode`] gave some.
    fn copy_permissions(&self, _from: &str, _to: &str) -> impl Reply<()> {
        async { Ok(()) }
    }

    fn publish(&self, file: &Staged) -> impl Reply<()>;

    fn discard(&self, file: &Staged) -> impl Reply<()>;

    fn delete(&self, entry: &Entry) -> impl Reply<()>;

    fn prune(&self, folder: &str) -> impl Reply<()>;
}

/// Takes the bytes of a download.
pub(super) struct Delivery(mpsc::Sender<Bytes>);

impl Delivery {
    pub async fn send(&self, bytes: Bytes) -> Result<()> {
        self.0.send(bytes).await.map_err(|_| Error::new("the bytes are no longer wanted"))
    }
}

/// Gives up on a server that says nothing for `time`.
pub(super) async fn with_timeout<T>(time: Duration, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(time, work).await.map_err(|_| {
        Error::transient(format!("the server did not answer within {time:?}"))
            .help("check the server and the network, or raise `timeout`")
    })
}

pub(super) struct RemoteStore<C> {
    shared: Arc<Shared<C>>,
    job: JobContext,
}

struct Shared<C> {
    client: C,
    /// Without a path.
    url: String,
    fetches: Semaphore,
}

impl<C> Shared<C> {
    fn timing(&self, action: &str, path: &str) -> Timing {
        Timing::of(format_args!("{action} {}{path}", self.url))
    }

    fn failed(&self, action: &str, path: &str) -> impl FnOnce(Error) -> Error + use<C> {
        let place = format!("cannot {action} {}{path}", self.url);
        move |error| error.at(place)
    }
}

impl<C: Upload> RemoteStore<C> {
    pub fn shared(client: C, url: &str, job: &JobContext) -> Arc<dyn Store> {
        let shared = Shared { client, url: url.to_owned(), fetches: Semaphore::new(C::REQUESTS) };
        Arc::new(Self { shared: Arc::new(shared), job: job.clone() })
    }

    /// Does `work` for several items at once. After a failure no more are started, but those under
    /// way are seen to their end, so that the caller knows that nothing happens any more.
    fn each<'a, I, T, F: Future<Output = Result<T>>>(
        &'a self,
        action: &str,
        items: &'a [I],
        path: impl Fn(&I) -> &str,
        work: impl Fn(&'a C, &'a I) -> F,
    ) -> Result<Vec<T>> {
        let failure = std::sync::OnceLock::new();
        let one = async |item| {
            let _timing = self.shared.timing(action, path(item));
            let outcome = work(&self.shared.client, item).await;
            outcome.map_err(self.shared.failed(action, path(item))).map_err(|e| failure.set(e)).ok()
        };
        let started = items.iter().take_while(|_| failure.get().is_none()).map(one);
        let done: Vec<_> =
            self.job.block_on(stream::iter(started).buffer_unordered(C::REQUESTS).collect())?;
        failure.into_inner().map_or_else(|| Ok(done.into_iter().flatten().collect()), Err)
    }

    fn spawn<T: Send + 'static>(&self, work: impl Reply<T> + 'static) -> Result<Background<T>> {
        let runtime = self.job.block_on(async { tokio::runtime::Handle::current() })?;
        Ok(Background(runtime.spawn(work)))
    }

    /// The work of a download, and where its bytes arrive.
    fn download(&self, path: &str, range: Range<u64>) -> (impl Reply<()> + use<C>, Chunks) {
        let (sender, receiver) = mpsc::channel(QUEUED_DOWNLOAD_CHUNKS);
        let (shared, path) = (self.shared.clone(), path.to_owned());
        let work = async move {
            if range.is_empty() {
                return Ok(());
            }
            let _timing = shared.timing("read", &path);
            let download = shared.client.download(&path, range, Delivery(sender));
            download.await.map_err(shared.failed("read", &path))
        };
        (work, receiver)
    }
}

impl<C: Upload> Store for RemoteStore<C> {
    fn for_job(&self, job: &JobContext) -> Arc<dyn Store> {
        Arc::new(Self { shared: self.shared.clone(), job: job.clone() })
    }

    fn display(&self, path: &str) -> String {
        format!("{}{path}", self.shared.url)
    }

    fn is_local(&self) -> bool {
        false
    }

    fn largest_file(&self) -> u64 {
        self.shared.client.largest_file()
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let _timing = self.shared.timing("stat", path);
        self.job.block_on(self.shared.client.stat(path))?.map_err(self.shared.failed("read", path))
    }

    fn list(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        Ok(self.each("list", folders, |path| path, |client, path| client.list(path))?.concat())
    }

    fn list_permitted(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        Ok(self
            .each("list", folders, |path| path, |client, path| client.list_permitted(path))?
            .concat())
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let missing = range.end.saturating_sub(range.start);
        let (work, chunks) = self.download(path, range);
        let (work, job, name) = (Some(self.spawn(work)?), self.job.clone(), self.display(path));
        Ok(Box::new(Incoming { work, chunks, chunk: Bytes::new(), missing, job, name }))
    }

    fn fetch(&self, path: &str, range: Range<u64>) -> Fetch {
        let (length, name) = ((range.end - range.start) as usize, self.display(path));
        let ((work, mut chunks), shared) = (self.download(path, range), self.shared.clone());
        let work = self.spawn(async move {
            let _turn = shared.fetches.acquire().await;
            let gather = async {
                let mut bytes = Vec::with_capacity(length);
                while let Some(chunk) = chunks.recv().await {
                    bytes.extend_from_slice(&chunk);
                }
                Ok(bytes)
            };
            let ((), bytes) = tokio::try_join!(work, gather)?;
            if bytes.len() == length { Ok(bytes.into()) } else { Err(ended_early(&name)) }
        });
        let job = self.job.clone();
        Box::new(move || job.block_on(work?.outcome())?)
    }

    fn check_writable(&self, folder: &str) -> Result<()> {
        let found = self.job.block_on(self.shared.client.stat(folder))?;
        match found.map_err(self.shared.failed("write to", folder))? {
            // An empty object is how some tools mark a folder.
            Some(entry) if !entry.is_folder && entry.size > 0 => {
                Err(Error::new(format!("{} is a file, not a folder", self.display(folder)))
                    .help("`path` names the folder, and `fileName` the files"))
            }
            _ => Ok(()),
        }
    }

    fn stage(&self, root: &str, path: &str) -> Result<Box<dyn Staging>> {
        self.job.check_cancelled()?;
        let mut begin = pin!(self.shared.client.begin(root, path));
        // Were this simply broken off, the server might keep an upload whose id nobody knows.
        let handle = self.job.block_on(&mut begin).or_else(|stopped| {
            self.job
                .uncancellable()
                .block_on(with_timeout(CLEANUP_TIMEOUT / 2, begin))?
                .or(Err(stopped))
        })?;
        let staged = Staged::new(path, handle.map_err(self.shared.failed("create", path))?);
        let store = Self { shared: self.shared.clone(), job: self.job.clone() };
        Ok(Box::new(Outgoing { store, staged, chunk: Vec::new(), upload: None, finished: false }))
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let put = self.shared.client.put(path, Bytes::copy_from_slice(bytes));
        self.job.block_on(put)?.map_err(self.shared.failed("write", path))
    }

    fn keep_permissions(&self, old: &[Entry], new: &[Staged]) -> Result<()> {
        let old: Vec<&Entry> = old.iter().filter(|entry| !entry.is_folder).collect();
        let openness = async |client: &C, file: &&Entry| {
            let mode = client.mode(&file.path).await?;
            Ok(mode.map(|mode| ((mode & 0o077).count_ones(), file.path.clone())))
        };
        let modes = self.each("read", &old, |file| &file.path, openness)?;
        let Some((_, model)) = modes.into_iter().flatten().min() else { return Ok(()) };
        let copy =
            async |client: &C, file: &Staged| client.copy_permissions(&model, &file.handle).await;
        self.each("set the permissions of", new, |file| &file.path, copy).map(drop)
    }

    fn publish(&self, files: &[Staged]) -> Result<()> {
        let publish = async |client: &C, file| {
            client.publish(file).await.inspect(|()| fail_point("published-file"))
        };
        self.each("publish", files, |file| &file.path, publish).map(drop)
    }

    fn discard(&self, files: &[Staged]) -> Result<()> {
        self.each("discard", files, |file| &file.path, C::discard).map(drop)
    }

    fn delete(&self, entries: &[Entry]) -> Result<()> {
        self.each("delete", entries, |entry| &entry.path, C::delete).map(drop)
    }

    fn prune(&self, folder: &str) {
        // It fails if there is anything in it, and then it is meant to stay.
        let _ = self.job.block_on(self.shared.client.prune(folder));
    }
}

/// Work on the I/O threads, which ends when this is dropped.
struct Background<T>(JoinHandle<Result<T>>);

impl<T> Background<T> {
    async fn outcome(mut self) -> Result<T> {
        Pin::new(&mut self.0).await.unwrap_or_else(|_| {
            Err(Error::new("a transfer stopped on an internal error")
                .help("please report this as a bug"))
        })
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn ended_early(name: &str) -> Error {
    Error::transient("the server sent fewer bytes than the file had")
        .at(name)
        .help("check the network, and that nothing writes to the file")
}

struct Incoming {
    work: Option<Background<()>>,
    chunks: Chunks,
    chunk: Bytes,
    missing: u64,
    job: JobContext,
    name: String,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.job.block_on(self.chunks.recv())? else {
                self.work.take().map_or(Ok(()), |work| self.job.block_on(work.outcome())?)?;
                return if self.missing == 0 { Ok(0) } else { Err(ended_early(&self.name).into()) };
            };
            self.missing = self.missing.saturating_sub(chunk.len() as u64);
            self.chunk = chunk;
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

type Running = (mpsc::Sender<Bytes>, Background<Vec<String>>);

struct Outgoing<C: Upload> {
    store: RemoteStore<C>,
    staged: Staged,
    chunk: Vec<u8>,
    /// Starts with the first chunk, so that no connection idles while a row group fills.
    upload: Option<Running>,
    finished: bool,
}

impl<C: Upload> Outgoing<C> {
    fn start(&self) -> Result<Running> {
        let (sender, chunks) = mpsc::channel(QUEUED_UPLOAD_CHUNKS);
        let (shared, file) = (self.store.shared.clone(), self.staged.clone());
        let memory = self.store.job.memory_per_channel() / 2;
        let work = async move {
            let upload = shared.client.upload(&file, chunks, memory);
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
