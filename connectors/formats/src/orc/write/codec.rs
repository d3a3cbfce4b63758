//! The choice of compression.

use schemars::JsonSchema;
use serde::Deserialize;

/// How the streams of an ORC file are compressed.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum OrcCodec {
    /// Fast, and read by everything.
    #[default]
    Snappy,
    /// Hive's default: small files, slowly.
    #[serde(alias = "gzip")]
    Zlib,
    /// Small and fast. Needs Hive 4 or Spark 3.2.
    Zstd,
    /// Fast. Needs Hive 2.3.
    Lz4,
    /// No compression.
    #[serde(alias = "uncompressed", alias = "")]
    None,
}
