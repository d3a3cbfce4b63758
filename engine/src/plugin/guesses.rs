//! What readers have guessed about their columns, and how much input they may look at for it.
//!
//! A reader first guesses from a sample. If a later value does not fit, a run whose output is still
//! staged starts again, and the reader then looks at all of its input.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};

use crate::{Error, Result};

/// How much of its input a reader looks at to find the columns.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Scan {
    /// The first rows of the first files.
    #[default]
    Sample,
    /// All that it takes to know the name of every column.
    Names,
    /// Every value.
    Everything,
}

/// The guesses of one run's readers.
#[derive(Debug, Default)]
pub struct Guesses(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    scan: Scan,
    has_guessed: bool,
    is_sampled: bool,
    may_lack_names: bool,
    may_start_again: bool,
    /// Why the guesses have turned out too narrow.
    misfit: Option<String>,
    parameters: Map<String, Value>,
}

impl Guesses {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How much a reader has to look at.
    pub fn scan(&self) -> Scan {
        self.state().scan
    }

    /// Says that a reader takes its types from the values.
    pub fn note_guessing(&self) {
        self.state().has_guessed = true;
    }

    /// Whether one does.
    pub fn has_guessed(&self) -> bool {
        self.state().has_guessed
    }

    /// Says that a reader has not looked at all of its input, and whether the rest may have more
    /// columns.
    pub fn note_sample(&self, may_lack_names: bool) {
        let mut state = self.state();
        state.is_sampled = true;
        state.may_lack_names |= may_lack_names;
    }

    /// Says which of its parameters a reader has settled by itself.
    pub fn note_parameters(&self, parameters: Map<String, Value>) {
        self.state().parameters.extend(parameters);
    }

    /// For a value that does not fit a guess. It fails the task if the run can start again with
    /// wider columns. If it returns, the value's row is dirty.
    pub fn outgrow(&self, misfit: &str) -> Result<()> {
        let mut state = self.state();
        if !(state.is_sampled && state.may_start_again) {
            return Ok(());
        }
        state.misfit.get_or_insert_with(|| misfit.to_owned());
        Err(Error::new(misfit))
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.state().is_sampled
    }

    pub(crate) fn may_lack_names(&self) -> bool {
        self.state().may_lack_names
    }

    pub(crate) fn misfit(&self) -> Option<String> {
        self.state().misfit.clone()
    }

    pub(crate) fn parameters(&self) -> Map<String, Value> {
        self.state().parameters.clone()
    }

    pub(crate) fn allow_starting_again(&self) {
        let mut state = self.state();
        state.may_start_again = state.scan < Scan::Everything;
    }

    /// Forgets the guesses, for readers that are made anew.
    pub(crate) fn widen_to(&self, scan: Scan) {
        *self.state() = State { scan, ..State::default() };
    }
}
