//! Things that the user should know, though they fail nothing.

use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;

use crate::{Warning, mask_secrets};

/// A job file full of unknown keys must not flood the log.
const MOST_WARNINGS: usize = 200;

/// Each is logged when it first occurs, and counted for the report.
#[derive(Debug, Default)]
pub(crate) struct Warnings {
    counts: Mutex<IndexMap<String, u64>>,
    is_muted: bool,
}

impl Warnings {
    /// Warnings that are neither logged nor counted.
    pub fn muted() -> Self {
        Self { is_muted: true, ..Self::default() }
    }

    /// Tells whether there was room to count it.
    pub fn add(&self, message: &str, count: u64) -> bool {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(total) = counts.get_mut(message) {
            *total += count;
        } else if count > 0 && !self.is_muted && counts.len() < MOST_WARNINGS {
            tracing::warn!("{}", mask_secrets(message));
            counts.insert(message.to_owned(), count);
        }
        counts.contains_key(message)
    }

    /// Takes back occurrences that a task will meet again. The log keeps its line.
    pub fn withdraw(&self, occurrences: impl IntoIterator<Item = (String, u64)>) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        for (message, count) in occurrences {
            counts.get_mut(&message).into_iter().for_each(|total| *total -= count);
        }
    }

    /// Those that have come, or come again, since the list was `earlier`.
    pub fn since(&self, earlier: &[Warning]) -> Vec<Warning> {
        let mut all = self.list();
        for now in &mut all {
            let then = earlier.iter().find(|then| then.message == now.message);
            now.count = now.count.saturating_sub(then.map_or(0, |then| then.count));
        }
        all.retain(|warning| warning.count > 0);
        all
    }

    pub fn list(&self) -> Vec<Warning> {
        let counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let warning =
            |(text, count): (&String, &u64)| Warning { message: mask_secrets(text), count: *count };
        counts.iter().filter(|(_, count)| **count > 0).map(warning).collect()
    }
}
