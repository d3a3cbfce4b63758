//! The keys of `icebergwriter`.

use std::collections::BTreeMap;

use datax_arrow_engine::ByteSize;
use datax_arrow_formats::parquet::Codec;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WriteParams {
    /// What becomes of the rows that are there.
    pub(super) write_mode: WriteMode,
    /// The table's column for each of the source's.
    pub(super) column: Vec<String>,
    /// Without `column`: how the source's columns find those of a table that is there.
    pub(super) match_columns: MatchColumns,
    /// Whether a missing table or column is made: true by default.
    pub(super) create_table: Option<bool>,
    /// Whether a column gets the source's type if that is wider. By default it does, unless that is guessed.
    pub(super) widen_columns: Option<bool>,
    /// The partitions of a new table, such as `city`, `day(created_at)` or `bucket(16, id)`.
    pub(super) partition_by: Vec<String>,
    /// The columns that identify a row, if not the table's identifier or the source's primary key.
    pub(super) primary_key: Vec<String>,
    /// The properties of a new table.
    pub(super) properties: BTreeMap<String, String>,
    /// Whether values may be rounded or cut to fit their columns.
    pub(super) round: bool,
    /// How pages are compressed. By default, as the table's properties say, or else by Snappy.
    pub(super) compress: Option<Codec>,
    /// Starts another file when one reaches this size. By default, that of the table's properties, or 128 MiB.
    pub(super) max_file_size: Option<ByteSize>,
    /// Accepted for Addax's sake, and ignored: all rows are one commit.
    #[serde(rename = "batchSize")]
    _batch_size: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) enum WriteMode {
    /// They stay.
    #[default]
    #[serde(alias = "insert")]
    Append,
    /// The job fails if there are any.
    NonConflict,
    /// They are replaced.
    #[serde(alias = "truncate")]
    Overwrite,
    /// Those in the partitions that get rows are replaced.
    OverwritePartitions,
    /// Those that have the key of a new row are replaced.
    #[serde(alias = "update")]
    Upsert,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) enum MatchColumns {
    /// In their order, as in Addax.
    #[default]
    Position,
    /// By their names, in any letter case.
    Name,
}
