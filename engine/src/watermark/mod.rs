//! How far the runs of incremental jobs have come.
//!
//! A target that can keeps each watermark as a [`Position`], which it commits with the rows. The
//! state folder has a copy of every one, and for other targets that copy is what counts.
//!
//! Later releases must read what this one writes. Add a field only with a default, and raise
//! [`VERSION`] for anything that an earlier release would misread.

mod copies;
mod key;
mod position;
mod version_1;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::copies::{WatermarkFile, Watermarks};
pub(crate) use self::key::{JobKey, Route};
pub use self::position::{Advance, Position, PositionKey, Stored};
use crate::{Error, Result};

const VERSION: u64 = 2;

/// How far a source has been loaded.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Watermark {
    /// For people, such as `updated_at = 2031-01-02 03:04:05`.
    pub summary: String,
    /// What its reader needs to go on from there.
    pub state: Json,
}

impl Watermark {
    /// `state` is plain data, with no credentials.
    pub fn new(summary: impl Into<String>, state: impl Serialize) -> Result<Self> {
        Ok(Self {
            summary: summary.into(),
            state: serde_json::to_value(state).map_err(Error::new)?,
        })
    }

    /// The state, in its reader's type.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(&self.state).map_err(|error| unreadable(error).at("the watermark"))
    }
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::new(format!("it is corrupt: {cause}"))
        .help("`datax-arrow state reset` removes it, and the next run then reads everything")
}
