//! The record of a run's steps, from which another process can take it up.
//!
//! A step that cannot be repeated is recorded before it is taken. One that can is recorded after.

mod history;
mod record;
mod store;

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub(crate) use self::history::{EntryHistory, History};
pub(crate) use self::record::{Counts, Done, NextWatermark, Record, Tasks, hash};
use self::record::{Start, VERSION};
pub use self::store::JournalStore;
use self::store::LocalJournal;
use crate::{Error, JobContext, RemoteStores, Result, fail_point, state};

/// Whether and where a run keeps a journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Journaling {
    /// A local folder, or the URL of one on a store.
    pub folder: String,
    /// What the job is known by, in place of its text.
    pub key: Option<String>,
    /// Whether to take up an earlier run that did not end.
    pub resume: bool,
    /// Whether the user has asked to be able to resume. Then a failed job keeps what its finished
    /// tasks have staged. If not, a folder that
    /// cannot be written is only a warning.
    pub is_asked_for: bool,
}

impl Journaling {
    /// A journal in `folder` that was asked for, for a run that starts afresh.
    pub fn new(folder: impl Into<String>) -> Self {
        Self { folder: folder.into(), key: None, resume: false, is_asked_for: true }
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    history: Mutex<History>,
    /// Apart from the history, so that looking at that never waits for a disk.
    written: Mutex<Written>,
    /// The lines that wait for the store. Whoever gets to it next writes them all at once, so a
    /// task waits for at most two writes however many tasks there are.
    queue: Mutex<Queue>,
    /// Takes the records in place of a store, in a process that is one of many.
    relay: Option<Relay>,
    /// Whether `written` has a store. It can be asked while the history is locked.
    is_stored: AtomicBool,
}

pub(crate) type Relay = Box<dyn Fn(&Record) -> Result<()> + Send + Sync>;

#[derive(Default)]
struct Queue {
    lines: String,
    is_durable: bool,
    /// What became of `lines`, once they are written.
    outcome: Arc<OnceLock<Result<()>>>,
}

#[derive(Default)]
struct Written {
    store: Option<Box<dyn JournalStore>>,
    name: String,
    /// The start is held back until there is more, so a job that fails its checks leaves nothing.
    pending: Option<Record>,
    is_optional: bool,
}

impl Written {
    fn append(&mut self, line: &str, is_durable: bool) -> Result<()> {
        let lines = match &self.pending {
            Some(start) => Cow::Owned(start.line()? + line),
            None => Cow::Borrowed(line),
        };
        let Some(store) = self.store.as_mut().filter(|_| !lines.is_empty()) else { return Ok(()) };
        match store.append(lines.as_bytes(), is_durable) {
            Ok(()) => self.pending = None,
            // A journal with a gap would be worse than none.
            Err(error) if self.is_optional => {
                tracing::warn!("this run cannot be resumed: {}", error.message());
                return self.store.take().map_or(Ok(()), |mut store| store.clear());
            }
            Err(error) => return Err(error.of_job()),
        }
        Ok(())
    }
}

impl Journal {
    /// One that nothing outlives.
    pub fn in_memory(plugins: Vec<String>) -> Self {
        let journal = Self::default();
        journal.begin("", plugins);
        journal
    }

    /// One that goes on from `steps`, which are kept elsewhere, and gives further ones to `relay`.
    pub fn after(steps: Vec<Record>, relay: Option<Relay>) -> Result<Self> {
        let written = Mutex::new(Written { pending: steps.first().cloned(), ..Written::default() });
        Ok(Self { history: Mutex::new(History::of(steps)?), written, relay, ..Self::default() })
    }

    /// Adds steps that other processes have taken and recorded.
    pub fn take_as_done(&self, steps: Vec<Record>) {
        let mut history = self.history();
        for step in steps {
            history.apply(step);
        }
    }

    /// Takes over how far an earlier process, which went on from the same steps, came with the commit.
    pub fn take_up_commit(&self, earlier: History) {
        self.written().pending = None;
        for (entry, earlier) in self.history().entries.iter_mut().zip(earlier.entries) {
            (entry.sealed, entry.published, entry.is_posted) =
                (earlier.sealed, earlier.published, earlier.is_posted);
        }
    }

    /// Locks the journal of the job with this `text`, and gives what an earlier run left in it.
    pub fn open(
        &self,
        options: &Journaling,
        text: &str,
        remote: Option<RemoteStores>,
        job: &JobContext,
    ) -> Result<Option<Result<History>>> {
        let name = hash(options.key.as_deref().unwrap_or(text).as_bytes());
        match self.lock(&options.folder, &name, remote, job) {
            Ok(true) => {}
            Ok(false) => {
                return Err(Error::new("another run of this job is under way").help(
                    "wait for it to end; if both are meant to run, give each its own `--job-key`",
                ));
            }
            Err(error) if options.is_asked_for => return Err(error),
            Err(error) => {
                job.warn(format!("this run cannot be resumed: {}", error.message()));
                return Ok(None);
            }
        }
        self.written().is_optional = !options.is_asked_for;
        self.read()
    }

    /// Takes the journal with this `name` as its store, unless another process has it.
    pub fn lock(
        &self,
        folder: &str,
        name: &str,
        remote: Option<RemoteStores>,
        job: &JobContext,
    ) -> Result<bool> {
        let store = match (state::local_path(folder), remote) {
            (Some(path), _) => {
                LocalJournal::open(path, name)?.map(|journal| Box::new(journal) as _)
            }
            (None, Some(remote)) => (remote.journal)(folder, name, job)?,
            (None, None) => return Err(Error::new("there is no store for journals at a URL")),
        };
        let mut written = self.written();
        (written.store, written.name) = (store, name.to_owned());
        self.is_stored.store(written.store.is_some(), Ordering::Relaxed);
        Ok(written.store.is_some())
    }

    /// What an earlier run has left in the store.
    pub fn read(&self) -> Result<Option<Result<History>>> {
        let mut written = self.written();
        let Some(store) = &mut written.store else { return Ok(None) };
        let (lines, place) = (store.read()?, format!("the journal {}", store.name()));
        let read = || History::of(Record::parse_all(&lines)?);
        Ok((!lines.is_empty()).then(|| read().map_err(|error| error.at(place))))
    }

    /// What it is stored as, if it is.
    pub fn name(&self) -> Option<String> {
        let written = self.written();
        written.store.is_some().then(|| written.name.clone())
    }

    /// Forgets any earlier run, and starts a new one.
    pub fn start(&self, text: &str, plugins: Vec<String>) -> Result<()> {
        self.clear()?;
        self.begin(text, plugins);
        Ok(())
    }

    fn begin(&self, text: &str, plugins: Vec<String>) {
        let run = uuid::Uuid::new_v4().simple().to_string();
        let start =
            Record::Start(Start { version: VERSION, run, text: hash(text.as_bytes()), plugins });
        self.history().apply(start.clone());
        self.written().pending = Some(start);
    }

    /// Goes on from an earlier run. Tells whether that had the same text.
    pub fn take_up(&self, history: History, text: &str) -> bool {
        *self.history() = history;
        self.written().pending = None;
        self.history().start.text == hash(text.as_bytes())
    }

    pub fn record(&self, record: Record) -> Result<()> {
        // A power cut may take these. It then only costs work, or leaves hidden files.
        let is_durable = !matches!(record, Record::Split { .. } | Record::Staging { .. });
        self.write(record, is_durable)
    }

    /// For a step that does no harm if a power cut makes it happen again.
    pub fn record_lightly(&self, record: Record) -> Result<()> {
        self.write(record, false)
    }

    /// Stores the start, if it is still held back.
    pub fn flush(&self) -> Result<()> {
        let mut written = self.written();
        written.append("", true)?;
        self.is_stored.store(written.store.is_some(), Ordering::Relaxed);
        Ok(())
    }

    fn write(&self, record: Record, is_durable: bool) -> Result<()> {
        let step = record.name();
        if let Some(relay) = &self.relay {
            self.history().apply(record.clone());
            fail_point(&format!("before-{step}"));
            relay(&record).map_err(Error::of_job)?;
            fail_point(&format!("after-{step}"));
            return Ok(());
        }
        if !self.is_stored() {
            self.history().apply(record);
            return Ok(());
        }
        let line = record.line()?;
        fail_point(&format!("before-{step}"));
        let outcome = {
            let mut queue = self.queue();
            self.history().apply(record);
            queue.lines += &line;
            queue.is_durable |= is_durable;
            queue.outcome.clone()
        };
        outcome.get_or_init(|| self.write_queue()).clone()?;
        fail_point(&format!("after-{step}"));
        Ok(())
    }

    fn write_queue(&self) -> Result<()> {
        let mut written = self.written();
        let Queue { lines, is_durable, .. } = std::mem::take(&mut *self.queue());
        written.append(&lines, is_durable)?;
        self.is_stored.store(written.store.is_some(), Ordering::Relaxed);
        Ok(())
    }

    pub fn is_stored(&self) -> bool {
        self.is_stored.load(Ordering::Relaxed)
    }

    pub fn clear(&self) -> Result<()> {
        self.written().store.as_mut().map_or(Ok(()), |store| store.clear())
    }

    /// Clears it, and lets another process have it.
    pub fn close(&self) -> Result<()> {
        self.is_stored.store(false, Ordering::Relaxed);
        self.written().store.take().map_or(Ok(()), |mut store| store.clear())
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(folder: &tempfile::TempDir) -> (Journal, Option<Result<History>>) {
        let (journal, options) =
            (Journal::in_memory(Vec::new()), Journaling::new(folder.path().to_str().unwrap()));
        let earlier = journal.open(&options, "job", None, &JobContext::default()).unwrap();
        (journal, earlier)
    }

    /// Holds its first write back until all other tasks have queued their lines.
    struct SlowStore(Arc<Journal>, Arc<Mutex<Vec<usize>>>);

    impl JournalStore for SlowStore {
        fn name(&self) -> String {
            String::new()
        }

        fn read(&mut self) -> Result<Vec<u8>> {
            Ok(Vec::new())
        }

        fn append(&mut self, lines: &[u8], _: bool) -> Result<()> {
            while !self.0.history().entries.iter().all(|entry| entry.is_prepared) {
                std::thread::yield_now();
            }
            self.1.lock().unwrap().push(memchr::memchr_iter(b'\n', lines).count());
            Ok(())
        }

        fn clear(&mut self) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn tasks_that_wait_for_the_store_share_one_write() {
        let journal = Arc::new(Journal::in_memory(vec![String::new(); 20]));
        let writes = Arc::new(Mutex::default());
        journal.written().store = Some(Box::new(SlowStore(journal.clone(), writes.clone())));
        journal.is_stored.store(true, Ordering::Relaxed);
        crate::in_parallel(0..20, 20, |entry| journal.record(Record::Prepared { entry })).unwrap();
        let writes = writes.lock().unwrap();
        assert!(writes.len() <= 2 && writes.iter().sum::<usize>() == 21, "{writes:?}");
    }

    #[test]
    fn a_cut_journal_loses_only_its_last_line_and_a_changed_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, _) = read(&folder);
        journal.start("job", vec!["a -> b".into()]).unwrap();
        journal.record(Record::Prepared { entry: 0 }).unwrap();
        journal.record(Record::Posted { entry: 0 }).unwrap();
        drop(journal);
        let path = folder.path().join(format!("{}.journal", hash(b"job")));
        let whole = std::fs::read(&path).unwrap();
        let ends: Vec<usize> = memchr::memchr_iter(b'\n', &whole).collect();
        for length in 1..=whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            let steps = read(&folder).1.map(|history| history.unwrap().entries.remove(0));
            let steps = steps.map(|entry| (entry.is_prepared, entry.is_posted));
            assert_eq!(steps, (length > ends[0]).then_some((length > ends[1], length > ends[2])));
        }
        for at in 0..ends[2] {
            let mut changed = whole.clone();
            changed[at] ^= 4;
            std::fs::write(&path, changed).unwrap();
            assert!(read(&folder).1.unwrap().is_err(), "byte {at}");
        }
    }
}
