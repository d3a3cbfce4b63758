//! Tries a step again after a transient error, with pauses that double.

use std::time::Duration;

use crate::{Error, ErrorKind, JobContext, Result};

/// The pauses between the attempts at one step. There is one fewer than there are attempts.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pauses_left: u32,
    pause: Duration,
    longest_pause: Duration,
}

impl Backoff {
    /// For so many `attempts` in all.
    pub fn new(attempts: u32, first_pause: Duration, longest_pause: Duration) -> Self {
        let pause = first_pause.min(longest_pause);
        Self { pauses_left: attempts.saturating_sub(1), pause, longest_pause }
    }

    /// Runs `step` until it works, fails for good or has had its attempts. `on_retry` hears each
    /// error after which it runs again.
    pub fn retry<T>(
        mut self,
        job: &JobContext,
        mut step: impl FnMut() -> Result<T>,
        on_retry: impl Fn(&Error),
    ) -> Result<T> {
        loop {
            let error = match step() {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Conflict) =>
                {
                    error
                }
                outcome => return outcome,
            };
            let Some(pause) = self.next() else { return Err(error) };
            on_retry(&error);
            job.sleep(pause).map_err(|_| error)?;
        }
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.pauses_left = self.pauses_left.checked_sub(1)?;
        let longer = self.pause.saturating_mul(2).min(self.longest_pause);
        Some(std::mem::replace(&mut self.pause, longer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let backoff = Backoff::new(5, Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!(backoff.map(|pause| pause.as_secs()).collect::<Vec<_>>(), [1, 2, 4, 5]);
    }

    #[test]
    fn only_an_error_that_may_pass_is_tried_again() {
        for (error, expected) in [(Error::transient("busy"), 3), (Error::new("wrong"), 1)] {
            let mut attempts = 0;
            let step = || {
                attempts += 1;
                Err::<(), _>(error.clone())
            };
            let backoff = Backoff::new(3, Duration::ZERO, Duration::ZERO);
            assert!(backoff.retry(&JobContext::default(), step, |_| {}).is_err());
            assert_eq!(attempts, expected);
        }
    }
}
