//! JSON Lines, and for reading also whole JSON documents.

mod extract;
mod path;
mod read;
mod records;
mod write;

pub(crate) use read::JsonRead;
pub(crate) use write::{JsonWrite, JsonWriteOptions};
