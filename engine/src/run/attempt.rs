//! One attempt at a task, as the journal and the checksums see it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::checksum::Checksum;
use crate::journal::{Counts, Journal, Record};
use crate::{Guarantee, Result};

pub(super) struct Attempt<'a> {
    pub id: String,
    /// With the number of the task's entry.
    journal: Option<(&'a Journal, usize)>,
    pub guarantee: Guarantee,
    state: Mutex<AttemptState>,
}

#[derive(Default)]
pub(super) struct AttemptState {
    is_committing: bool,
    /// Of the rows that the writer has taken, if they are verified.
    pub checksum: Option<Checksum>,
    /// Of the rows that the reader has sent, if a later run may want to compare them.
    pub source: Option<Checksum>,
    /// The counts of an earlier attempt, whose commit has landed.
    pub adopted: Option<Counts>,
    /// How often it has given each warning.
    pub warnings: HashMap<String, u64>,
}

impl<'a> Attempt<'a> {
    pub fn new(
        journal: &'a Journal,
        entry: usize,
        guarantee: Guarantee,
        is_verified: bool,
    ) -> Self {
        let state =
            AttemptState { checksum: is_verified.then(Checksum::default), ..Default::default() };
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { id, journal: Some((journal, entry)), guarantee, state: Mutex::new(state) }
    }

    #[must_use]
    pub fn with_source_checksum(self, is_wanted: bool) -> Self {
        self.state().source = is_wanted.then(Checksum::default);
        self
    }

    /// For a task that writes nothing.
    pub fn unrecorded() -> Self {
        Self {
            id: String::new(),
            journal: None,
            guarantee: Guarantee::Idempotent,
            state: Mutex::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, AttemptState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, record: impl FnOnce(usize) -> Record) -> Result<()> {
        self.journal.map_or(Ok(()), |(journal, entry)| journal.record(record(entry)))
    }

    /// Says, once, that rows of the task may be in the target from now on.
    pub fn start_committing(&self, slice: usize, is_marked: bool) -> Result<()> {
        match std::mem::replace(&mut self.state().is_committing, true) {
            true => Ok(()),
            false => self.record(|entry| Record::Committing { entry, slice, is_marked }),
        }
    }

    /// Whether it has announced a commit that, if it was not sent, left nothing behind.
    pub fn is_sure_rollback(&self) -> bool {
        self.guarantee == Guarantee::Transactional && self.state().is_committing
    }

    pub fn take_adopted(&self) -> Option<Counts> {
        self.state().adopted.take()
    }
}
