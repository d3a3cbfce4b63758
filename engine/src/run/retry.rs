//! Decides whether a failed task runs again, when, and in whose company.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use crate::tally::Tally;
use crate::{Backoff, Error, ErrorKind, Guarantee};

/// The attempts at one task.
pub(super) struct Retry {
    backoff: Backoff,
    alone: bool,
}

impl Retry {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, alone: false }
    }

    pub fn is_alone(&self) -> bool {
        self.alone
    }

    /// Runs an attempt beside the other tasks or, after a conflict, when none of them runs.
    pub fn in_turn<T>(&self, turns: &RwLock<()>, attempt: impl FnOnce() -> T) -> T {
        let _alone = self.alone.then(|| turns.write().unwrap_or_else(PoisonError::into_inner));
        let _beside = (!self.alone).then(|| turns.read().unwrap_or_else(PoisonError::into_inner));
        attempt()
    }

    /// The pause before the next attempt, if there is to be one.
    pub fn after(&mut self, error: &Error, guarantee: Guarantee, done: &Tally) -> Option<Duration> {
        let is_safe = match guarantee {
            Guarantee::Staged | Guarantee::Idempotent => true,
            Guarantee::Transactional => done.committed == 0,
            Guarantee::AppendOnly => done.received == 0,
        };
        match error.kind() {
            _ if !is_safe => None,
            // Our own tasks were probably in each other's way, which is not held against this one.
            ErrorKind::Conflict if !self.alone => {
                self.alone = true;
                Some(Duration::ZERO)
            }
            ErrorKind::Conflict | ErrorKind::Transient => self.backoff.next(),
            ErrorKind::Fatal | ErrorKind::Cancelled => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(error: &Error, guarantee: Guarantee, done: Tally) -> Vec<u64> {
        let mut retry = Retry::new(Backoff::new(3, Duration::from_secs(1), Duration::MAX));
        std::iter::from_fn(|| retry.after(error, guarantee, &done))
            .map(|pause| pause.as_secs())
            .collect()
    }

    #[test]
    fn only_passing_faults_are_retried_and_only_where_no_row_can_double() {
        let (lost, deadlock) = (Error::transient("lost"), Error::conflict("deadlock"));
        let received = Tally { received: 5, ..Tally::default() };
        let committed = Tally { committed: 1, ..received };
        assert_eq!(pauses(&lost, Guarantee::Transactional, received), [1, 2]);
        assert_eq!(pauses(&deadlock, Guarantee::Transactional, received), [0, 1, 2]);
        assert_eq!(pauses(&lost, Guarantee::Idempotent, committed), [1, 2]);
        assert!(pauses(&deadlock, Guarantee::Transactional, committed).is_empty());
        assert!(pauses(&lost, Guarantee::AppendOnly, received).is_empty());
        assert!(pauses(&Error::new("broken"), Guarantee::Staged, received).is_empty());
    }
}
