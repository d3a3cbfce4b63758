//! What the engine lends to the plugins of one run.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use regex::Regex;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::changes::CapturedTable;
use crate::convert::Conventions;
use crate::warnings::Warnings;
use crate::{Advance, ByteSize, Error, Guesses, LocalFiles, Outputs, Result};

/// The settings and services of one run of a job. Clones share them.
#[derive(Clone, Debug)]
pub struct JobContext {
    pub(crate) conventions: Arc<Conventions>,
    pub(crate) channels: usize,
    pub(crate) memory_per_channel: usize,
    /// For all channels together.
    pub(crate) memory_limit: u64,
    /// The tasks that this one shares that with, itself included.
    pub(crate) tasks_at_once: usize,
    pub(crate) cancel: CancellationToken,
    /// What `cancel` was, before it was made deaf.
    pub(crate) overheard: Option<CancellationToken>,
    pub(crate) outage_timeout: Duration,
    pub(crate) warnings: Arc<Warnings>,
    pub(crate) run_key: Arc<str>,
    pub(crate) is_marking: bool,
    /// Whether a later run will find the journal of this one.
    pub(crate) has_journal: bool,
    pub(crate) is_incremental: bool,
    pub(crate) advance: Option<Arc<Advance>>,
    pub(crate) captured: Option<Arc<CapturedTable>>,
    pub(crate) outputs: Arc<Outputs>,
    pub(crate) guesses: Arc<Guesses>,
    pub(crate) placement: Placement,
    pub(crate) has_relative_path: Arc<AtomicBool>,
    pub(crate) local_files: Arc<LocalFiles>,
    pub(crate) sources: Arc<Mutex<HashSet<String>>>,
    pub(crate) locks: Arc<Mutex<HashSet<String>>>,
    /// Each with the run key of its writer.
    pub(crate) targets: Arc<Mutex<HashMap<String, Arc<str>>>>,
}

/// Where the tasks run of the splits that this process makes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Placement {
    /// In this process.
    Here,
    /// In others, while this one keeps its reader open.
    Held,
    /// In others, after this one has ended.
    Detached,
}

impl JobContext {
    /// Whether a split may count on something that its reader holds, such as a snapshot.
    #[doc(hidden)]
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// How the job reads and writes dates and bytes as text, and its time zone.
    #[doc(hidden)]
    pub fn conventions(&self) -> &Arc<Conventions> {
        &self.conventions
    }

    /// The most tasks that run at once. Final by the time of `split`.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The bytes that one task's plugins may keep in buffers, such as an open row group.
    pub fn memory_per_channel(&self) -> usize {
        self.memory_per_channel
    }

    /// The part of that for bytes that were asked of a remote store and are not yet used, or
    /// that are on their way to one.
    #[doc(hidden)]
    pub fn memory_for_requests(&self) -> u64 {
        (self.memory_per_channel as u64 / 4).min(16 << 20)
    }

    /// Fails if there is no room for a row of so many `bytes`, of which a task holds about five
    /// copies. If it would fit were no other task running, its task runs again alone.
    #[doc(hidden)]
    pub fn check_row_size(&self, bytes: usize) -> Result<()> {
        let (bytes, alone) = (bytes as u64, self.memory_limit / 4);
        if bytes <= alone / (2 * self.tasks_at_once as u64 - 1) {
            return Ok(());
        }
        let (size, limit) = (ByteSize(bytes), ByteSize(self.memory_limit));
        let cause =
            format!("a row of {size} or more does not fit into the memory limit of {limit}");
        Err(match bytes <= alone {
            true => Error::conflict(cause).help("use one channel, or raise `--memory`"),
            false => {
                Error::new(cause).help("set `--memory` to four times the size of the largest row")
            }
        })
    }

    /// Fails if `what` would take more than the memory limit.
    #[doc(hidden)]
    pub fn check_room_for(&self, what: impl Display, bytes: u64) -> Result<()> {
        if bytes <= self.memory_limit {
            return Ok(());
        }
        let (size, limit) = (ByteSize(bytes), ByteSize(self.memory_limit));
        Err(Error::new(format!("{what} would take {size}, and the memory limit is {limit}"))
            .help("raise `--memory`, or give each run a part of the source"))
    }

    /// Unique to one writer in a run and its resumptions: 32 letters and digits, a dot and a number.
    #[doc(hidden)]
    pub fn run_key(&self) -> &str {
        &self.run_key
    }

    /// The same, if the user has asked to be able to resume. A writer whose target has transactions
    /// then stores it with each commit, to tell later whether that has landed.
    #[doc(hidden)]
    pub fn commit_key(&self) -> Option<&str> {
        self.is_marking.then_some(&self.run_key)
    }

    /// Whether a later run will know what this one has done, and can look for its commit markers.
    #[doc(hidden)]
    pub fn has_journal(&self) -> bool {
        self.has_journal
    }

    /// Whether the reader gives only what is new since the last run.
    #[doc(hidden)]
    pub fn is_incremental(&self) -> bool {
        self.is_incremental
    }

    /// The position that the writer has to commit with its rows, once the source is split.
    #[doc(hidden)]
    pub fn advance(&self) -> Option<&Advance> {
        self.advance.as_deref()
    }

    /// What happens to the writer's table, if the job has `changes`.
    #[doc(hidden)]
    pub fn captured(&self) -> Option<&CapturedTable> {
        self.captured.as_deref()
    }

    /// The error of a writer that refuses a `table` with rows. `modes` are those of its own that would take it.
    #[doc(hidden)]
    pub fn refusal_of_rows(&self, table: impl Display, modes: &str) -> Error {
        let error = Error::new(format!("{table} has rows already")).key("writeMode");
        match self.captured() {
            Some(_) => error.help(
                "it has no position in the source's log for this job, so the first load has to replace \
                 them: use `--mode overwrite`; in a job, the `writeMode` of that name",
            ),
            None => error.help(format!(
                "use `--mode append`, `--mode overwrite` or `--mode upsert`; in a job, `writeMode` {modes}"
            )),
        }
    }

    /// Where the writer of this entry of `job.content` puts its files.
    #[doc(hidden)]
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// What the readers have guessed about their columns.
    #[doc(hidden)]
    pub fn guesses(&self) -> &Guesses {
        &self.guesses
    }

    /// Names a local path while a plugin is made. A job with a relative one is another job in
    /// another folder.
    #[doc(hidden)]
    pub fn uses_path(&self, path: impl AsRef<Path>) {
        self.has_relative_path.fetch_or(path.as_ref().is_relative(), Ordering::Relaxed);
        self.local_files.add(path.as_ref(), None);
    }

    /// The same for the files of a local `folder` whose paths below it match `pattern`.
    #[doc(hidden)]
    pub fn uses_files_in(&self, folder: impl AsRef<Path>, pattern: Regex) {
        self.local_files.add(folder.as_ref(), Some(pattern));
    }

    /// Names a file that the job reads, by its path without links or its URL, so that no writer
    /// deletes it or a folder above it.
    #[doc(hidden)]
    pub fn add_source(&self, place: &str) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        let mut place = place;
        while sources.insert(place.to_owned())
            && let Some((folder, _)) = place.rsplit_once('/')
        {
            place = folder;
        }
    }

    /// Whether a reader of this run has named `place`, or a file below it.
    #[doc(hidden)]
    pub fn is_source(&self, place: &str) -> bool {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).contains(place)
    }

    /// Takes `place` for this writer alone. Tells whether no other writer of the run has it.
    #[doc(hidden)]
    pub fn claim_target(&self, place: &str) -> bool {
        let mut targets = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        *targets.entry(place.to_owned()).or_insert_with(|| self.run_key.clone()) == self.run_key
    }

    /// Tells whether no writer of the run has asked for the lock with this `name` before.
    #[doc(hidden)]
    pub fn claim_lock(&self, name: &str) -> bool {
        self.locks.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned())
    }

    /// The places that other writers of the run have taken.
    #[doc(hidden)]
    pub fn others_targets(&self) -> Vec<String> {
        let targets = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        let others = targets.iter().filter(|(_, owner)| **owner != self.run_key);
        others.map(|(place, _)| place.clone()).collect()
    }

    pub(crate) fn release_targets(&self) {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The current folder, if the job has a path that starts there.
    pub(crate) fn own_folder(&self) -> String {
        if !self.has_relative_path.load(Ordering::Relaxed) {
            return String::new();
        }
        std::env::current_dir().unwrap_or_default().display().to_string()
    }

    /// Tells the user, in the log and in the report, of something that fails nothing.
    pub fn warn(&self, message: impl Into<String>) {
        self.warnings.add(&message.into(), 1);
    }

    /// Fails once the job has been stopped. For long loops that move no batch.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.cancel.is_cancelled() {
            true => Err(Error::cancelled()),
            false => Ok(()),
        }
    }

    /// Waits for asynchronous work, or drops it when the job is stopped.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        runtime()?.block_on(self.cancel.run_until_cancelled(work)).ok_or_else(Error::cancelled)
    }

    /// Waits for a while, or until the job is stopped.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.block_on(async { tokio::time::sleep(duration).await })
    }

    /// The same context, deaf to cancellation: for steps that must not be left half done.
    #[must_use]
    pub fn uncancellable(&self) -> Self {
        let overheard = self.overheard.clone().or_else(|| Some(self.cancel.clone()));
        Self { cancel: CancellationToken::new(), overheard, ..self.clone() }
    }

    /// For how long a server that has answered before is waited for. A stopped job waits for none.
    #[doc(hidden)]
    pub fn outage_timeout(&self) -> Duration {
        match self.overheard.as_ref().unwrap_or(&self.cancel).is_cancelled() {
            true => Duration::ZERO,
            false => self.outage_timeout,
        }
    }

    /// The same context for requests that must not take effect late.
    #[doc(hidden)]
    #[must_use]
    pub fn without_outage_timeout(&self) -> Self {
        Self { outage_timeout: Duration::ZERO, ..self.clone() }
    }
}

/// A context outside any job, with DataX's default formats in UTC: for testing a plugin.
impl Default for JobContext {
    fn default() -> Self {
        Self {
            conventions: Arc::default(),
            channels: 1,
            memory_per_channel: 256 << 20,
            memory_limit: u64::MAX,
            tasks_at_once: 1,
            cancel: CancellationToken::new(),
            overheard: None,
            outage_timeout: crate::outage::DEFAULT_TIMEOUT,
            warnings: Arc::default(),
            run_key: format!("{}.0", uuid::Uuid::nil().simple()).into(),
            is_marking: false,
            has_journal: false,
            is_incremental: false,
            advance: None,
            captured: None,
            outputs: Arc::default(),
            guesses: Arc::default(),
            placement: Placement::Here,
            has_relative_path: Arc::default(),
            local_files: Arc::default(),
            sources: Arc::default(),
            locks: Arc::default(),
            targets: Arc::default(),
        }
    }
}

/// Started on first use, since a job between local files never needs it.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    RUNTIME
        .get_or_init(|| Builder::new_multi_thread().thread_name("io").enable_all().build())
        .as_ref()
        .map_err(|error| Error::new(error).at("cannot start the I/O threads"))
}
