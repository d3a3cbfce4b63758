//! Apache Iceberg.
//!
//! Imports run one way: `write` -> `read` -> `catalog` -> `spec`.

mod catalog;
mod read;
mod spec;
mod write;

use datax_arrow_engine::Registry;

pub use self::read::is_plain_condition;

pub(crate) fn register(registry: &mut Registry) {
    registry.reader("icebergreader", "Reads an Iceberg table", read::IcebergReader::new);
    registry.writer("icebergwriter", "Writes an Iceberg table", write::IcebergWriter::new);
}
