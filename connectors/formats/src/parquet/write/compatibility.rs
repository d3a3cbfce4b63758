//! The choice between the standard types and those that old readers need.

use schemars::JsonSchema;
use serde::Deserialize;

/// Which readers the types of a Parquet file are chosen for.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Compatibility {
    /// Timestamps as 64-bit numbers, and decimals of up to 18 digits as integers.
    #[default]
    Standard,
    /// INT96 timestamps and fixed-length decimals, for Hive 2 and 3 and older Impala.
    Hive,
}
