//! The job model, plugin traits and scheduler of datax-arrow.

mod batch;
pub mod convert;
mod error;
mod secret;
mod types;

pub use batch::{BATCH_BYTES, Batch, DirtyRow, Location, MAX_ROW_BYTES, Origin, Rejection, Source};
pub use error::{Error, ErrorKind, Result, nearest, suggest};
pub use secret::{Secret, mask_secrets};
pub use types::{
    DeclaredType, Tag, WALL_CLOCK, Want, Wants, decimal_type, instant_type, positional_name,
};
