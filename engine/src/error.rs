//! The one error type: a cause, a place and a remedy, and whether trying again can help.

use std::fmt;

use crate::secret::mask_secrets;

/// The result of anything that can fail a task or a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the engine does about an [`Error`]. A bad row is no error: see [`crate::DirtyRow`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another attempt would fail the same way.
    Fatal,
    /// Another attempt may work: a lost connection, a busy server.
    Transient,
    /// The task was in the way of another, and will work if it runs alone: a deadlock, a lock timeout.
    Conflict,
    /// The work was stopped from outside, by a signal or by another task's failure.
    Cancelled,
}

/// Why a task or a job failed. Its text never holds a secret of the job.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    key: Option<String>,
    /// Set once the message names its plugin, or where it is about the whole job and needs no place.
    attributed: bool,
    is_busy: bool,
}

impl Error {
    /// A fatal error. `cause` is lower case, with no full stop.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self::of_kind(ErrorKind::Fatal, cause.to_string())
    }

    /// An error that another attempt may not meet.
    pub fn transient(cause: impl fmt::Display) -> Self {
        Self::of_kind(ErrorKind::Transient, cause.to_string())
    }

    /// A transient error that the server itself has sent, which shows that its address is right.
    #[doc(hidden)]
    pub fn busy(cause: impl fmt::Display) -> Self {
        let mut error = Self::transient(cause);
        error.0.is_busy = true;
        error
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.0.is_busy
    }

    /// An error that the task will not meet if it runs alone.
    pub fn conflict(cause: impl fmt::Display) -> Self {
        Self::of_kind(ErrorKind::Conflict, cause.to_string())
    }

    pub(crate) fn cancelled() -> Self {
        Self::of_kind(ErrorKind::Cancelled, "the job was stopped".to_owned()).of_job()
    }

    fn of_kind(kind: ErrorKind, message: String) -> Self {
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            key: None,
            attributed: false,
            is_busy: false,
        }))
    }

    /// Says where it happened, or during what: `place: cause`.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        if !self.0.attributed {
            self.0.message = format!("{place}: {}", self.0.message);
        }
        self
    }

    /// Blames a key under the plugin's `parameter`, such as `column[2].type`. The engine turns it
    /// into the job file's name, line and JSON path.
    #[must_use]
    pub fn key(mut self, key: impl fmt::Display) -> Self {
        self.0.key = Some(key.to_string());
        self
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn help(mut self, remedy: impl fmt::Display) -> Self {
        self.0.help = Some(remedy.to_string());
        self
    }

    /// Whether trying again can help.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The place and the cause.
    pub fn message(&self) -> String {
        mask_secrets(&self.0.message)
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        self.0.help.as_deref().map(mask_secrets)
    }

    /// Marks an error that only passes through a plugin, such as a passed limit.
    pub(crate) fn of_job(mut self) -> Self {
        self.0.attributed = true;
        self
    }

    /// Puts `words` first, even where the message has its place already.
    pub(crate) fn before(mut self, words: &str) -> Self {
        if self.0.kind != ErrorKind::Cancelled {
            self.0.message = format!("{words}: {}", self.0.message);
        }
        self
    }

    pub(crate) fn in_plugin(self, name: &str) -> Self {
        self.at(name).of_job()
    }

    pub(crate) fn has_key(&self) -> bool {
        self.0.key.is_some()
    }

    pub(crate) fn take_key(&mut self) -> Option<String> {
        self.0.key.take()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        match self.remedy() {
            Some(remedy) => write!(f, "\nhelp: {remedy}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::new(error)
    }
}

/// Keeps the kind and the remedy of an [`Error`] that crossed a `Read` or `Write`.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(Self::new)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// The candidate that `wrong` is most likely a misspelling of.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let letters = wrong.chars().count();
    // With half of its letters changed, a word is another word.
    let tolerance = letters.div_ceil(3).min(letters.saturating_sub(1) / 2).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(wrong.len()) <= 4 * tolerance)
        .map(|candidate| (strsim::osa_distance(&wrong, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A remedy for a name that is none of `candidates`: the nearest one, or else all of them.
pub fn suggest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(wrong, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of: {}", candidates.join(", ")),
    }
}
