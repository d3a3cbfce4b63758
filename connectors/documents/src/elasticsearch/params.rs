//! The writer's parameters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::column::Column;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// The fields, by position. An index that is missing is made from them.
    pub column: Vec<Column>,
    /// What is done with each row.
    #[serde(default)]
    pub action_type: Action,
    /// Drops the index first, and makes it anew with as many shards and replicas.
    #[serde(default, alias = "cleanup")]
    pub truncate: bool,
    /// The settings of an index that is made.
    #[serde(default)]
    pub settings: Json,
    /// Makes the index without a mapping.
    #[serde(default)]
    pub dynamic: bool,
    /// The mapping's own `dynamic`.
    pub dst_dynamic: Option<String>,
    /// An alias that the index gets after the load.
    pub alias: Option<String>,
    /// `exclusive` takes it from all other indexes.
    #[serde(default)]
    pub alias_mode: AliasMode,
    /// A regular expression for what stands between the items of an `array`. Default `-,-`.
    pub splitter: Option<String>,
    /// Whether a null is sent as one, or left out. Default true.
    pub enable_write_null: Option<bool>,
    /// The columns that make the id: `{"column": [...], "fieldDelimiter": ","}`.
    #[serde(default)]
    pub primary_key_info: Json,
    /// What stands between them, unless that says.
    pub field_delimiter: Option<String>,
    /// The columns that make the routing: `[{"name": ...}]`.
    #[serde(default)]
    pub es_partition_column: Json,
    /// The rows whose documents are deleted: `[{"status": [-1, -2]}]`.
    #[serde(default)]
    pub delete_by: Json,
    /// The query of each bulk request, such as `pipeline`.
    #[serde(default)]
    pub url_params: BTreeMap<String, String>,
    /// The most rows in one request. Default 1,024.
    pub batch_size: Option<usize>,
    /// How often rows are sent to a server that is busy or silent. Default 30.
    pub try_size: Option<u32>,
    /// The longest pause between two tries, in milliseconds. Default 60,000.
    pub try_interval: Option<u64>,
    /// The milliseconds for which the server may be silent. Default 600,000.
    pub timeout: Option<u64>,
    /// Whether a document that the server cannot parse is dirty, or fails the job. Default true.
    pub ignore_parse_error: Option<bool>,
    /// Whether a row that the server is still too busy for after all tries is dirty, or fails the job.
    #[serde(default)]
    pub ignore_write_error: bool,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action {
    /// Adds its document, or replaces the one with its id.
    #[default]
    Index,
    /// Adds it. If its id is there, the row is dirty.
    Create,
    /// Adds it, or changes these fields of the one with its id.
    Update,
    /// Deletes the one with its id.
    Delete,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) enum AliasMode {
    #[default]
    Append,
    Exclusive,
}
