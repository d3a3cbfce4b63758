//! The log of statements and requests, which `-v` shows.

use std::fmt::Display;
use std::time::Instant;

use crate::mask_secrets;

/// A statement may hold a megabyte of values.
const LONGEST_TEXT: usize = 2000;

/// Logs a statement or a request when it is dropped, with the time that it has taken.
#[must_use]
pub struct Timing(Option<(String, Instant)>);

impl Timing {
    /// Starts the clock. It costs nothing unless the log has that much detail.
    pub fn of(what: impl Display) -> Self {
        let is_shown = tracing::enabled!(tracing::Level::DEBUG);
        Self(is_shown.then(|| (what.to_string(), Instant::now())))
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        let Some((text, start)) = &self.0 else { return };
        let millis = start.elapsed().as_secs_f64() * 1000.0;
        let text = mask_secrets(text).split_whitespace().collect::<Vec<_>>().join(" ");
        tracing::debug!("{millis:.1} ms: {text:.LONGEST_TEXT$}");
    }
}
