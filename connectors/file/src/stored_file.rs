//! Lets a format read a file of a store, from bytes that were fetched early where there are any.

use std::any::Any;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use datax_arrow_engine::{JobContext, Result};
use datax_arrow_formats::{Fetch, SourceFile};
use datax_arrow_store::{Entry, Store};

/// A file as it was listed, and the store that holds it.
#[derive(Clone)]
pub struct StoredFile {
    pub store: Arc<dyn Store>,
    pub entry: Entry,
    /// A local file has none.
    early: Option<Arc<Mutex<Early>>>,
}

/// The bytes that a file's columns are found from, which its task would otherwise fetch again.
/// Clones share one limit.
#[derive(Clone)]
pub(crate) struct Cache {
    room: Arc<AtomicU64>,
}

#[derive(Default)]
struct Early {
    request: Weak<Request>,
    /// The same, if the cache had room for it.
    kept: Option<Arc<Request>>,
    cache: Option<Cache>,
}

struct Request {
    range: Range<u64>,
    bytes: LazyLock<Result<Bytes>, Fetch>,
}

impl Cache {
    pub fn new(job: &JobContext) -> Self {
        Self { room: Arc::new(AtomicU64::new(2 * job.memory_for_requests())) }
    }

    fn admits(&self, bytes: u64) -> bool {
        let take = |room: u64| room.checked_sub(bytes);
        self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok()
    }
}

impl Request {
    fn holds(&self, range: &Range<u64>) -> bool {
        self.range.start <= range.start && range.end <= self.range.end
    }

    fn slice(&self, range: Range<u64>) -> Result<Bytes> {
        let [start, end] = [range.start, range.end].map(|at| (at - self.range.start) as usize);
        Ok((*self.bytes).clone()?.slice(start..end))
    }
}

impl StoredFile {
    pub fn new(store: Arc<dyn Store>, entry: Entry) -> Self {
        let early = (!store.is_local()).then(Arc::default);
        Self { store, entry, early }
    }

    #[must_use]
    pub(crate) fn cached_in(self, cache: &Cache) -> Self {
        if let Some(mut early) = self.early() {
            early.cache = Some(cache.clone());
        }
        self
    }

    /// Takes over what the cache has kept of `listed`, which is the same file.
    pub fn take_cached(&self, listed: &Self) {
        if let (Some(mut own), Some(mut other)) = (self.early(), listed.early()) {
            *own = Early { cache: None, ..std::mem::take(&mut *other) };
        }
    }

    pub fn as_source(&self) -> &dyn SourceFile {
        self
    }

    fn early(&self) -> Option<MutexGuard<'_, Early>> {
        Some(self.early.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn request(&self) -> Option<Arc<Request>> {
        self.early()?.request.upgrade()
    }
}

impl SourceFile for StoredFile {
    fn name(&self) -> String {
        self.store.display(&self.entry.path)
    }

    fn size(&self) -> u64 {
        self.entry.size
    }

    fn is_local(&self) -> bool {
        self.store.is_local()
    }

    fn stream(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let (start, end) = (range.start.min(self.size()), range.end.min(self.size()));
        let Some(request) = self.request().filter(|it| it.range.contains(&start) && start < end)
        else {
            return self.store.read(&self.entry, start..end);
        };
        let middle = request.range.end.min(end);
        let first = io::Cursor::new(request.slice(start..middle)?);
        Ok(Box::new(first.chain(Rest { file: self.clone(), range: middle..end, stream: None })))
    }

    fn fetch(&self, range: Range<u64>) -> Fetch {
        match self.request().filter(|request| request.holds(&range)) {
            Some(request) => Box::new(move || request.slice(range)),
            None => self.store.fetch(&self.entry, range),
        }
    }

    fn preload(&self, range: Range<u64>) -> Option<Arc<dyn Any>> {
        let mut early = self.early().filter(|_| !range.is_empty())?;
        if let Some(request) = early.request.upgrade().filter(|request| request.holds(&range)) {
            return Some(request);
        }
        let bytes = LazyLock::new(self.store.fetch(&self.entry, range.clone()));
        let is_kept = early.cache.as_ref().is_some_and(|it| it.admits(range.end - range.start));
        let request = Arc::new(Request { range, bytes });
        (early.request, early.kept) = (Arc::downgrade(&request), is_kept.then(|| request.clone()));
        Some(request)
    }

    fn share(&self) -> Arc<dyn SourceFile> {
        Arc::new(self.clone())
    }
}

/// What follows the bytes that were fetched early. It costs a request only if it is reached.
struct Rest {
    file: StoredFile,
    range: Range<u64>,
    stream: Option<Box<dyn Read + Send>>,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { file, range, stream } = self;
        match stream {
            Some(stream) => stream.read(buffer),
            None if range.is_empty() => Ok(0),
            None => stream.insert(file.store.read(&file.entry, range.clone())?).read(buffer),
        }
    }
}
