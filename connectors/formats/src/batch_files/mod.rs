//! Arrow IPC and Avro files, which Arrow's own crates turn into batches and back.

mod read;
mod write;

pub use self::read::BatchRead;
pub use self::write::BatchWrite;

/// The format of such a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    /// The file format, also known as Feather. The stream format is read too.
    Arrow,
    /// An object container file.
    Avro,
}
