//! Holds readers to the job's rate, and to the rate of one channel.

use std::num::NonZeroU64;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::job::settings::Rate;
use crate::{JobContext, Result};

/// Rows move in steps of about this long, and an idle reader saves up no more than this.
const STEP: Duration = Duration::from_millis(50);

/// One limit, shared by all who hold it.
pub(crate) struct Limiter {
    rate: Rate,
    /// When all that has been let through so far is paid for.
    paid_at: Mutex<Option<Instant>>,
}

impl Limiter {
    pub fn new(rate: Rate) -> Self {
        Self { rate, paid_at: Mutex::default() }
    }

    fn cost(&self, rows: usize, bytes: usize) -> Duration {
        let seconds = |amount: usize, limit: Option<NonZeroU64>| {
            limit.map_or(0.0, |limit| amount as f64 / limit.get() as f64)
        };
        Duration::from_secs_f64(
            seconds(rows, self.rate.records).max(seconds(bytes, self.rate.bytes)),
        )
    }

    /// Books the rows, and tells when they may go.
    fn book(&self, rows: usize, bytes: usize, now: Instant) -> Instant {
        if self.rate == Rate::default() {
            return now;
        }
        let mut paid_at = self.paid_at.lock().unwrap_or_else(PoisonError::into_inner);
        let earliest = now.checked_sub(STEP).unwrap_or(now);
        let start = paid_at.map_or(now, |paid_at| paid_at.max(earliest));
        *paid_at.insert(start + self.cost(rows, bytes))
    }
}

/// The limits that apply to one task.
pub(crate) struct Throttle<'a> {
    pub job: &'a Limiter,
    pub channel: Limiter,
}

impl Throttle<'_> {
    pub fn none() -> Self {
        static UNLIMITED: LazyLock<Limiter> = LazyLock::new(|| Limiter::new(Rate::default()));
        Self { job: &UNLIMITED, channel: Limiter::new(Rate::default()) }
    }

    /// How many rows of a batch to send at once, so that a slow job still flows evenly.
    pub fn rows_per_step(&self, rows: usize, bytes: usize) -> usize {
        let cost = self.job.cost(rows, bytes).max(self.channel.cost(rows, bytes));
        ((rows as f64 / cost.div_duration_f64(STEP).max(1.0)) as usize).max(1)
    }

    /// Waits until the rows may go, and tells how long that was.
    pub fn wait(&self, rows: usize, bytes: usize, job: &JobContext) -> Result<Duration> {
        let now = Instant::now();
        let until = self.job.book(rows, bytes, now).max(self.channel.book(rows, bytes, now));
        if until > now {
            job.sleep(until - now)?;
        }
        Ok(until.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stricter_limit_sets_the_pace_and_idle_time_is_not_saved_up() {
        let rate = Rate { records: NonZeroU64::new(100), bytes: NonZeroU64::new(1000) };
        let (limiter, start) = (Limiter::new(rate), Instant::now());
        let seconds = Duration::from_secs;
        assert_eq!(limiter.book(200, 1000, start), start + seconds(2));
        assert_eq!(limiter.book(100, 3000, start), start + seconds(5));
        assert_eq!(limiter.book(100, 0, start + seconds(60)), start + seconds(61) - STEP);
    }

    #[test]
    fn a_batch_is_cut_only_under_a_limit() {
        let unlimited = Limiter::new(Rate::default());
        let step = |records| {
            let channel = Limiter::new(Rate { records: NonZeroU64::new(records), bytes: None });
            Throttle { job: &unlimited, channel }.rows_per_step(8000, 1 << 20)
        };
        assert_eq!([step(0), step(1), step(1000)], [8000, 1, 50]);
    }
}
