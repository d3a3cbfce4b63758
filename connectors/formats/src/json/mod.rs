//! JSON Lines, and for reading also whole JSON documents.

mod extract;
mod path;
mod read;
mod records;
mod shape;
mod survey;
mod write;

pub use read::JsonRead;
pub use write::{JsonWrite, JsonWriteOptions};
