//! Keeps two processes from one remote folder, with neither locks nor clocks that agree.
//!
//! Each has a file there, which it replaces with one of another name at every heartbeat. A newcomer
//! makes its own before it looks for others, so of two that start together at least one sees the
//! other.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result};
use datax_arrow_store::{Address, Entry, join};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// An owner that misses this many is taken for dead.
const MAX_MISSED_HEARTBEATS: u32 = 5;
const ENDING: &str = ".lease";

pub(crate) struct Lease {
    folder: Address,
    owner: String,
    loss: Arc<OnceLock<Error>>,
    /// When the last heartbeat began that worked.
    renewed: Arc<Mutex<Instant>>,
    /// Dropping the sender ends the thread.
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// `None` if another process has the folder.
    pub fn take(folder: &Address, job: &JobContext) -> Result<Option<Self>> {
        let owner = uuid::Uuid::new_v4().simple().to_string();
        let lease = Self::start(folder, &owner, job)?;
        let others = || -> Result<BTreeSet<String>> {
            let files = folder.store.list(&[&folder.path])?.into_iter();
            let is_foreign =
                |file: &Entry| file.name().ends_with(ENDING) && !file.name().starts_with(&owner);
            Ok(files.filter(is_foreign).map(|file| file.path).collect())
        };
        let first = others()?;
        for _ in (0..MAX_MISSED_HEARTBEATS).filter(|_| !first.is_empty()) {
            job.sleep(HEARTBEAT_INTERVAL)?;
            let now = others()?;
            if !now.is_subset(&first) {
                return Ok(None);
            }
            if now.is_empty() {
                break;
            }
        }
        folder
            .store
            .delete(&Vec::from_iter(first.into_iter().map(|path| Entry::file(path, 0, ""))))?;
        Ok(Some(lease))
    }

    fn start(folder: &Address, owner: &str, job: &JobContext) -> Result<Self> {
        // A heartbeat that outlasted an outage would bring back a lease that another has taken.
        let prompt = folder.for_job(&job.uncancellable().without_outage_timeout());
        let mut heartbeat = Heartbeat { folder: prompt, owner: owner.to_owned(), beats: 0 };
        folder.store.put(&heartbeat.file(0).path, b"\n")?;
        let (loss, renewed) = (Arc::new(OnceLock::new()), Arc::new(Mutex::new(Instant::now())));
        let (lost, last_beat, (sender, end)) = (loss.clone(), renewed.clone(), mpsc::channel());
        let beat = move || {
            while end.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                match heartbeat.beat() {
                    Ok(()) => *last_beat.lock().unwrap_or_else(PoisonError::into_inner) = start,
                    Err(error) if error.kind() == ErrorKind::Fatal => return drop(lost.set(error)),
                    Err(_) => {}
                }
            }
        };
        let heartbeat = Some((sender, thread::Builder::new().name("lease".into()).spawn(beat)?));
        Ok(Self { folder: folder.clone(), owner: owner.to_owned(), loss, renewed, heartbeat })
    }

    /// Fails if another process has taken over. After missed heartbeats, it asks the store.
    pub fn check(&self) -> Result<()> {
        self.loss.get().cloned().map_or(Ok(()), Err)?;
        let renewed = *self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        if renewed.elapsed() < HEARTBEAT_INTERVAL * (MAX_MISSED_HEARTBEATS - 1) {
            return Ok(());
        }
        let files = self.folder.store.list(&[&self.folder.path])?;
        let is_held = files.iter().any(|file| file.name().starts_with(&self.owner));
        if is_held { Ok(()) } else { Err(taken_over()) }
    }
}

fn taken_over() -> Error {
    Error::new("another run of this job has taken this one for dead, and goes on in its place")
        .help("leave the job to that run")
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.heartbeat.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

struct Heartbeat {
    folder: Address,
    owner: String,
    beats: u64,
}

impl Heartbeat {
    fn file(&self, beat: u64) -> Entry {
        Entry::file(join(&self.folder.path, &format!("{}.{beat}{ENDING}", self.owner)), 0, "")
    }

    fn beat(&mut self) -> Result<()> {
        let (store, old) = (&self.folder.store, self.file(self.beats));
        if store.stat(&old.path)?.is_none() {
            return Err(taken_over());
        }
        store.put(&self.file(self.beats + 1).path, b"\n")?;
        self.beats += 1;
        store.delete(&[old])
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        // One that stays only makes the next run wait.
        let _ = self.folder.store.delete(&[self.file(self.beats)]);
    }
}
