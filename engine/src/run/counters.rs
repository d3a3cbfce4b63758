//! What each task counts. No two tasks share a counter, so counting takes no shared lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::tally::Tally;

/// What a task has done so far, for its two threads to add to and the progress report to read.
#[derive(Default)]
pub(crate) struct Ledger {
    tally: Mutex<Tally>,
    messages: Mutex<Vec<(String, String)>>,
}

impl Ledger {
    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn messages(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
