//! Apache Parquet.

mod read;
mod size;
mod write;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datax_arrow_engine::Error;
use parquet::errors::ParquetError;

pub(crate) use read::ParquetRead;
pub(crate) use write::ParquetWrite;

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

/// `data_type` with every leaf replaced, in the order of the file's columns. Lists of all kinds
/// become plain ones, and dictionaries their values.
fn map_leaves(data_type: &DataType, leaf: &mut impl FnMut(&DataType) -> DataType) -> DataType {
    use DataType::*;
    let mut child = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), leaf)))
    };
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(child(item)),
        ListView(item) | LargeListView(item) => List(child(item)),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        Dictionary(_, values) => map_leaves(values, leaf),
        _ => leaf(data_type),
    }
}
