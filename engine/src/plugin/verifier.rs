//! What a target has to do for its rows to be compared with the source's.

use super::erased::{AnyReader, AnyTransformer, Placed, Site};
use super::{JobContext, Reader, Transformer};
use crate::{Input, Result};

/// The part of a [`crate::Writer`] that can tell what its target holds.
///
/// While [`Input::is_verified`], the writer shows [`Input::expect`] every row that it takes.
pub trait Verifier: Sync {
    /// Fails if the target could not be read back. Comes before `prepare`.
    fn check_readable(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Fails if the target would hold other rows beside this run's. Comes after `prepare`.
    fn check_alone(&self, job: &JobContext) -> Result<()>;

    /// Whether the target is known to hold no rows. It may come without `init`.
    fn is_empty(&self, _job: &JobContext) -> Result<bool> {
        Ok(false)
    }

    /// Shows `input` what `write` would, and changes nothing. Gives the partitions of the rows.
    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>>;

    /// A reader of the target, or of these `partitions` if the job leaves the others alone.
    fn read_back(&self, partitions: &[String], job: &JobContext) -> Result<ReadBack>;
}

type Place<T> = Box<dyn FnOnce(Site) -> Box<T>>;

/// Reads a target's rows, in the form in which its writer showed them to [`Input::expect`].
pub struct ReadBack {
    pub(crate) reader: Place<dyn AnyReader>,
    pub(crate) transformer: Option<Place<dyn AnyTransformer>>,
    pub(crate) names: Vec<String>,
}

impl ReadBack {
    /// The rows as `reader` gives them.
    pub fn new(reader: impl Reader) -> Self {
        Self {
            reader: Box::new(|site| Box::new(Placed::at(reader, site))),
            transformer: None,
            names: Vec::new(),
        }
    }

    /// The same rows, whose columns go by these `names` if there is one for each.
    #[must_use]
    pub fn named(self, names: Vec<String>) -> Self {
        Self { names, ..self }
    }

    /// The same rows, after `transformer`.
    #[must_use]
    pub fn through(self, transformer: impl Transformer) -> Self {
        Self { transformer: Some(Box::new(|site| Box::new(Placed::at(transformer, site)))), ..self }
    }
}
