//! Where a job's writer puts its files, which its reader must not take for input.

use std::sync::{Mutex, PoisonError};

use regex::Regex;

/// The files of a writer.
#[derive(Clone, Debug)]
pub struct OwnOutput {
    /// Matches the start of the paths in its folder, which have no links and no scheme.
    pub folder: Regex,
    /// Matches the names of its files, if those of earlier runs stay.
    pub kept_names: Option<Regex>,
    /// Whether the folder is named like a partition, and so may be a part of the source.
    pub is_partition: bool,
}

/// What the writer of one entry of `job.content` has named while it was made.
#[derive(Debug, Default)]
pub struct Outputs(Mutex<Vec<OwnOutput>>);

impl Outputs {
    /// Adds one.
    pub fn add(&self, output: OwnOutput) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(output);
    }

    /// All of them.
    pub fn list(&self) -> Vec<OwnOutput> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
