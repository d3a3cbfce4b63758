//! What Iceberg's specification lays down. Nothing here touches a file or a server.

mod avro;
mod manifest;
mod manifest_schema;
mod metadata;
mod schema;
mod transform;
mod value;

pub(crate) use self::manifest::{Content, DataFile, Entry, Manifest, Partition, Status};
pub(crate) use self::metadata::{Change, Metadata, PartitionField, Snapshot, Spec};
pub(crate) use self::schema::{Column, Schema, Type};
pub(crate) use self::transform::Transform;
pub(crate) use self::value::{Value, Values};
