//! Waits out a server's restart, failover or throttling.
//!
//! Only a server that has answered is waited for, so that a wrong address still fails in seconds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, JobContext, Result};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// What a job has seen of one server. Clones share it.
#[derive(Clone)]
pub struct Availability(Arc<Mutex<State>>);

struct State {
    server: String,
    has_answered: bool,
    /// Since when no request has worked. Once that is too long ago, none is repeated any more.
    down_since: Option<Instant>,
    last_logged: Option<Instant>,
}

/// The attempts at one request, which must bear repeating.
pub struct OutageRetry {
    availability: Availability,
    job: JobContext,
    failing_since: Option<Instant>,
}

impl Availability {
    /// `server` is what the log calls it.
    pub fn new(server: impl Into<String>) -> Self {
        let server = server.into();
        let state = State { server, has_answered: false, down_since: None, last_logged: None };
        Self(Arc::new(Mutex::new(state)))
    }

    /// For a request that `job` makes.
    pub fn retry(&self, job: &JobContext) -> OutageRetry {
        OutageRetry { availability: self.clone(), job: job.clone(), failing_since: None }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OutageRetry {
    /// For another request to the same server.
    #[must_use]
    pub fn another(&self) -> Self {
        self.availability.retry(&self.job)
    }

    /// Notes that the server works, though the request may not be at its end.
    pub fn note_progress(&mut self) {
        let mut state = self.availability.state();
        (state.has_answered, state.down_since, self.failing_since) = (true, None, None);
    }

    /// Waits for the next attempt, or gives `error` back if there is to be none.
    pub async fn pause_after(&mut self, error: Error) -> Result<()> {
        tokio::time::sleep(self.pause_for(&error, Instant::now()).ok_or(error)?).await;
        Ok(())
    }

    /// Repeats `request` until it works, fails for good, or has been failing for too long.
    pub async fn run<T, F>(mut self, mut request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match request().await {
                Ok(value) => {
                    self.note_progress();
                    return Ok(value);
                }
                Err(error) => self.pause_after(error).await?,
            }
        }
    }

    /// The same for a request that blocks.
    pub fn run_blocking<T>(mut self, mut request: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match request() {
                Ok(value) => {
                    self.note_progress();
                    return Ok(value);
                }
                Err(error) => {
                    let pause = self.pause_for(&error, Instant::now()).ok_or(error)?;
                    self.job.sleep(pause)?;
                }
            }
        }
    }

    fn pause_for(&mut self, error: &Error, now: Instant) -> Option<Duration> {
        let mut state = self.availability.state();
        state.has_answered |= error.is_busy();
        if error.kind() != ErrorKind::Transient || !state.has_answered {
            return None;
        }
        let since = *self.failing_since.get_or_insert(now).min(state.down_since.get_or_insert(now));
        let waited = now.saturating_duration_since(since);
        let left = self.job.outage_timeout().checked_sub(waited).filter(|left| !left.is_zero())?;
        if state.last_logged.is_none_or(|then| now.saturating_duration_since(then) > LOG_INTERVAL) {
            state.last_logged = Some(now);
            let (server, cause, seconds) = (&state.server, error.message(), left.as_secs_f64());
            tracing::warn!("{server}: {cause}; trying again for up to {seconds:.0} s");
        }
        Some((waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how long a request that always fails so is repeated.
    fn waited(server: &Availability, job: &JobContext, error: &Error, start: Instant) -> Duration {
        let (mut retry, mut waited) = (server.retry(job), Duration::ZERO);
        while let Some(pause) = retry.pause_for(error, start + waited) {
            waited += pause;
        }
        waited
    }

    #[test]
    fn only_a_server_that_has_answered_is_waited_for_and_only_once() {
        let (server, job, start) = (Availability::new("db"), JobContext::default(), Instant::now());
        let refused = Error::transient("refused");
        assert_eq!(waited(&server, &job, &refused, start), Duration::ZERO);
        server.retry(&job).note_progress();
        assert_eq!(waited(&server, &job, &Error::new("denied"), start), Duration::ZERO);
        assert_eq!(waited(&server, &job, &refused, start), DEFAULT_TIMEOUT);
        assert_eq!(waited(&server, &job, &refused, start + DEFAULT_TIMEOUT), Duration::ZERO);

        let throttled = Error::busy("slow down");
        assert_eq!(waited(&Availability::new("s3"), &job, &throttled, start), DEFAULT_TIMEOUT);
    }

    #[test]
    fn the_cleanup_of_a_stopped_job_waits_for_no_server() {
        let job = JobContext::default();
        let cleanup = job.uncancellable().uncancellable();
        assert_eq!(cleanup.outage_timeout(), DEFAULT_TIMEOUT);
        job.cancel.cancel();
        assert_eq!(cleanup.outage_timeout(), Duration::ZERO);
    }
}
