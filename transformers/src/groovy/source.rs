//! Places in a script, and errors that point at them.

use std::fmt::Display;

use datax_arrow_engine::Error;

/// A byte offset in the script.
pub(super) type At = usize;

/// What cannot be translated, and where.
#[derive(Debug)]
pub(super) struct Refusal {
    pub at: At,
    pub why: String,
}

pub(super) type Translated<T> = Result<T, Refusal>;

pub(super) fn refuse<T>(at: At, why: impl Display) -> Translated<T> {
    Err(Refusal { at, why: why.to_string() })
}

/// Gives an error from outside the script a place in it.
pub(super) trait Placed<T> {
    fn at(self, at: At) -> Translated<T>;
}

impl<T> Placed<T> for Result<T, Error> {
    fn at(self, at: At) -> Translated<T> {
        self.or_else(|error| refuse(at, error.message()))
    }
}

/// The line and the column, from 1.
pub(super) fn position(script: &str, at: At) -> (usize, usize) {
    let before = &script[..at];
    (before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1)
}

impl Refusal {
    pub fn explain(&self, script: &str) -> Error {
        let (line, column) = position(script, self.at);
        let near = script[self.at..].lines().next().unwrap_or_default();
        Error::new(format!("line {line}, column {column} of the script, at `{near:.40}`: {}", self.why))
            .help("there is no JVM here, and only common Groovy is translated; write this step with the `sql` transformer")
    }
}
