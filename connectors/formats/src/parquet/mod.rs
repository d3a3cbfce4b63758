//! Apache Parquet.

mod read;
mod write;

use datax_arrow_engine::Error;
use parquet::errors::ParquetError;

pub use read::{Calendar, ParquetRead, ParquetReadOptions, TableFile};
pub use write::{
    Codec, Compatibility, FileEncoder, ParquetWrite, ParquetWriteOptions, columns_of_schema,
};

/// In Thrift's compact form, starts a 32-bit field whose number follows that of the last field.
const THRIFT_NEXT_I32: u8 = 0x15;

/// Keeps the kind and the remedy of a store's error that passed through the `parquet` crate.
fn from_parquet(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => (*cause).into(),
            Err(cause) => Error::new(cause),
        },
        ParquetError::General(cause) | ParquetError::ArrowError(cause) => Error::new(cause),
        other => Error::new(other),
    }
}
