//! Tables on files: Apache Iceberg, and the plain tables of a Hive Metastore.
//!
//! Imports run one way: `iceberg` and `hive` -> `metastore` -> `locations`.

mod hive;
mod iceberg;
mod locations;
mod metastore;

use datax_arrow_engine::Registry;

pub use self::iceberg::is_plain_condition;

/// Adds the readers and writers of both kinds of table.
pub fn register(registry: &mut Registry) {
    iceberg::register(registry);
    hive::register(registry);
}
