//! Makes a [`Store`] of an asynchronous client.
//!
//! Transfers run on the I/O threads, behind short queues, so that they overlap with decoding and
//! encoding in bounded memory. Every request here bears repeating, and is repeated through an outage.

use std::io::{self, Read};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes};
use datax_arrow_engine::{
    Availability, Error, ErrorKind, JobContext, OutageRetry, Result, Timing, fail_point,
};
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::outgoing::Outgoing;
use super::striped::Striped;
use super::{Entry, Fetch, Staged, Staging, Store, hidden_path};

const QUEUED_DOWNLOAD_CHUNKS: usize = 16;

pub(super) type Chunks = mpsc::Receiver<Bytes>;

pub(super) trait Reply<T>: Future<Output = Result<T>> + Send {}

impl<T, F: Future<Output = Result<T>> + Send> Reply<T> for F {}

/// The reading half of a client. Paths start with `/`. Errors need not name them.
pub(super) trait Download: Send + Sync + 'static {
    /// How many requests of one plugin the server is asked to work on at once.
    const REQUESTS: usize;

    /// Whether any range of a file costs one request.
    const HAS_CHEAP_RANGES: bool = false;

    fn stat(&self, path: &str) -> impl Reply<Option<Entry>>;

    /// As [`Store::stat_permitted`].
    fn stat_permitted(&self, path: &str) -> impl Reply<Option<Entry>> {
        self.stat(path)
    }

    /// As [`Store::was_unchanged`].
    fn was_unchanged(&self, file: &Entry) -> impl Reply<bool> {
        async { Ok(self.stat(&file.path).await?.as_ref() == Some(file)) }
    }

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
    fn download(&self, file: &Entry, range: Range<u64>, to: &Delivery) -> impl Reply<()>;
}

/// The writing half. Its methods are those of [`Store`], for one file each.
pub(super) trait Upload: Download {
    fn largest_file(&self) -> u64 {
        u64::MAX
    }

    /// Gives the [`Staged::handle`] of a new file.
    fn begin(&self, root: &str, path: &str) -> impl Reply<String>;

    /// Stores the chunks, holding about `memory` bytes of them, and gives the [`Staged::parts`].
    /// Only it can tell what of that bears repeating.
    fn upload(
        &self,
        file: &Staged,
        chunks: Chunks,
        memory: usize,
        retry: OutageRetry,
    ) -> impl Reply<Vec<String>>;

    /// As [`Store::check_rights`], for a `path` that is not there.
    fn check_rights(&self, _path: &str, _deletes: bool) -> impl Reply<()> {
        async { Ok(()) }
    }

    fn put(&self, path: &str, bytes: Bytes) -> impl Reply<()>;

    fn put_if_absent(&self, path: &str, bytes: Bytes) -> impl Reply<bool>;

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
pub(super) struct Delivery {
    chunks: mpsc::Sender<Bytes>,
    delivered: AtomicU64,
}

impl Delivery {
    pub async fn send(&self, bytes: Bytes) -> Result<()> {
        self.delivered.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.chunks.send(bytes).await.map_err(|_| Error::new("the bytes are no longer wanted"))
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
    pub shared: Arc<Shared<C>>,
    pub job: JobContext,
}

impl<C> Clone for RemoteStore<C> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), job: self.job.clone() }
    }
}

pub(super) struct Shared<C> {
    pub client: C,
    /// Without a path.
    url: String,
    fetches: Semaphore,
    availability: Availability,
}

impl<C> Shared<C> {
    pub fn timing(&self, action: &str, path: &str) -> Timing {
        Timing::of(format_args!("{action} {}{path}", self.url))
    }

    pub fn failed(&self, action: &str, path: &str) -> impl FnOnce(Error) -> Error + use<C> {
        let place = format!("cannot {action} {}{path}", self.url);
        move |error| error.at(place)
    }
}

impl<C: Upload> RemoteStore<C> {
    pub fn shared(client: C, url: &str, job: &JobContext) -> Arc<dyn Store> {
        let (fetches, availability) = (Semaphore::new(C::REQUESTS), Availability::new(url));
        let shared = Shared { client, url: url.to_owned(), fetches, availability };
        Arc::new(Self { shared: Arc::new(shared), job: job.clone() })
    }

    pub fn retry(&self) -> OutageRetry {
        self.shared.availability.retry(&self.job)
    }

    fn one<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        action: &str,
        path: &str,
        work: impl Fn(&'a C) -> F,
    ) -> Result<T> {
        let _timing = self.shared.timing(action, path);
        let outcome = self.job.block_on(self.retry().run(|| work(&self.shared.client)))?;
        outcome.map_err(self.shared.failed(action, path))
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
            let outcome = self.retry().run(|| work(&self.shared.client, item)).await;
            outcome.map_err(self.shared.failed(action, path(item))).map_err(|e| failure.set(e)).ok()
        };
        let started = items.iter().take_while(|_| failure.get().is_none()).map(one);
        let done: Vec<_> =
            self.job.block_on(stream::iter(started).buffer_unordered(C::REQUESTS).collect())?;
        failure.into_inner().map_or_else(|| Ok(done.into_iter().flatten().collect()), Err)
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Reply<T> + 'static) -> Result<Background<T>> {
        let runtime = self.job.block_on(async { tokio::runtime::Handle::current() })?;
        Ok(Background(runtime.spawn(work)))
    }

    /// The work of a download, and where its bytes arrive.
    fn download(&self, file: &Entry, range: Range<u64>) -> (impl Reply<()> + use<C>, Chunks) {
        let (chunks, receiver) = mpsc::channel(QUEUED_DOWNLOAD_CHUNKS);
        let (shared, file, mut retry) = (self.shared.clone(), file.clone(), self.retry());
        let work = async move {
            let _timing = shared.timing("read", &file.path);
            let (to, mut rest) = (Delivery { chunks, delivered: AtomicU64::new(0) }, range);
            while !rest.is_empty() {
                let outcome = shared.client.download(&file, rest.clone(), &to).await;
                let delivered = to.delivered.swap(0, Ordering::Relaxed);
                if delivered > 0 {
                    retry.note_progress();
                }
                rest.start += delivered;
                let Err(error) = outcome else { break };
                retry.pause_after(error).await.map_err(shared.failed("read", &file.path))?;
            }
            Ok(())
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

    fn requests(&self) -> usize {
        C::REQUESTS
    }

    fn was_unchanged(&self, file: &Entry) -> Result<bool> {
        self.one("read", &file.path, |client| client.was_unchanged(file))
    }

    fn largest_file(&self) -> u64 {
        self.shared.client.largest_file()
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.one("read", path, |client| client.stat(path))
    }

    fn stat_permitted(&self, path: &str) -> Result<Option<Entry>> {
        self.one("read", path, |client| client.stat_permitted(path))
    }

    fn list(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        Ok(self.each("list", folders, |path| path, |client, path| client.list(path))?.concat())
    }

    fn list_permitted(&self, folders: &[&str]) -> Result<Vec<Entry>> {
        Ok(self
            .each("list", folders, |path| path, |client, path| client.list_permitted(path))?
            .concat())
    }

    fn read(&self, file: &Entry, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        if C::HAS_CHEAP_RANGES {
            let (store, file, room) = (self.clone(), file.clone(), self.job.memory_for_requests());
            return Ok(Box::new(Striped::new(range, room, move |it| store.fetch(&file, it))));
        }
        let missing = range.end.saturating_sub(range.start);
        let (work, chunks) = self.download(file, range);
        let (work, job, name) =
            (Some(self.spawn(work)?), self.job.clone(), self.display(&file.path));
        Ok(Box::new(Incoming { work, chunks, chunk: Bytes::new(), missing, job, name }))
    }

    fn fetch(&self, file: &Entry, range: Range<u64>) -> Fetch {
        let (length, name) = ((range.end - range.start) as usize, self.display(&file.path));
        let ((work, mut chunks), shared) = (self.download(file, range), self.shared.clone());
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
        match self.one("write to", folder, |client| client.stat_permitted(folder))? {
            // An empty object is how some tools mark a folder.
            Some(entry) if !entry.is_folder && entry.size > 0 => {
                Err(Error::new(format!("{} is a file, not a folder", self.display(folder)))
                    .help("`path` names the folder, and `fileName` the files"))
            }
            _ => Ok(()),
        }
    }

    fn check_rights(&self, folder: &str, deletes: bool) -> Result<()> {
        let probe = hidden_path(folder, "check");
        self.one("write to", folder, |client| client.check_rights(&probe, deletes))
    }

    fn stage(&self, root: &str, path: &str) -> Result<Box<dyn Staging>> {
        Ok(Box::new(Outgoing::begin(self, root, path)?))
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.one("write", path, |client| client.put(path, Bytes::copy_from_slice(bytes)))
    }

    fn put_if_absent(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        self.one("write", path, |client| client.put_if_absent(path, Bytes::copy_from_slice(bytes)))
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
pub(super) struct Background<T>(JoinHandle<Result<T>>);

impl<T> Background<T> {
    pub async fn outcome(mut self) -> Result<T> {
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
