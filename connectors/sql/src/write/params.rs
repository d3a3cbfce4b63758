//! A writer's parameters.

use std::collections::BTreeMap;
use std::path::PathBuf;

use datax_arrow_engine::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::designer::Names;
use crate::database::all_columns;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// The databases and their tables. With several tables, each task writes one of them.
    pub connection: Vec<ConnectionParams>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionParams {
    /// A JDBC or native URL.
    #[serde(alias = "url")]
    pub jdbc_url: String,
    /// `t_[0-99]` stands for a hundred, and `@table` for each of the reader's `tables`.
    pub table: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    /// The columns that are written. `*` is all that are not generated.
    #[serde(default = "all_columns")]
    pub(crate) column: Vec<String>,
    /// How they are paired with the source's.
    #[serde(default)]
    pub(crate) match_columns: MatchColumns,
    /// What to do about a column of the source that the table lacks.
    #[serde(default)]
    pub(crate) on_new_column: OnNewColumn,
    /// Whether a table that is missing is made like the source.
    #[serde(default)]
    pub(crate) create_table: bool,
    /// SQL types for new columns, by `column` or `table.column`, in place of the usual ones.
    #[serde(default)]
    pub(crate) column_types: BTreeMap<String, String>,
    /// SQL types for new columns, by their type in the source, such as `tinyint(1)` or `datetime`.
    #[serde(default)]
    pub(crate) cast_types: BTreeMap<String, String>,
    /// How the names of the source's tables and columns are spelt in the target.
    #[serde(default)]
    pub(crate) names: Names,
    /// PostgreSQL: the schema that takes the place of the source's current one. It is made if it is missing.
    pub(crate) target_schema: Option<String>,
    /// Lets a migration go on without what it cannot carry, and writes that to `remainingSchemaFile`.
    #[serde(default)]
    pub(crate) allow_partial_schema: bool,
    /// The file for what a migration cannot carry. Default `remaining-schema.sql`.
    pub(crate) remaining_schema_file: Option<PathBuf>,
    /// Makes a migration create nothing, and only fill the tables and move the counters that are there.
    #[serde(default)]
    pub(crate) data_only: bool,
    /// Makes a migration leave counters at their start. It is for a reader that gives no rows.
    #[serde(default)]
    pub(crate) schema_only: bool,
    /// Lets the triggers of a table that is there fire for the rows of a migration.
    #[serde(default)]
    pub(crate) fire_triggers: bool,
    /// `insert`, `insert ignore`, `replace`, `update`, `update (key1, key2)`, `overwrite` to replace
    /// all rows in one step, or `nonConflict` to refuse a table that has rows.
    #[serde(alias = "obWriteMode")]
    #[schemars(extend("x-sample" = "insert"))]
    pub write_mode: Option<String>,
    /// Statements that run before the load, for each table. `@table` is its name.
    #[serde(default)]
    pub(crate) pre_sql: Vec<String>,
    /// Statements that run after a load that succeeded.
    #[serde(default)]
    pub(crate) post_sql: Vec<String>,
    /// Whether empty text is null in a numeric column. If not, its row is dirty. By default, as `round`.
    pub empty_as_null: Option<bool>,
    /// Whether a value may be rounded or cut to fit its column. If not, its row is dirty. By
    /// default it may, except with `createTable`.
    pub(crate) round: Option<bool>,
    /// PostgreSQL: removes NUL from text, instead of leaving its row out as dirty.
    pub(crate) strip_nul: Option<bool>,
    /// Whether a time in a text column keeps its fraction. By default it does, unless the job has a format.
    pub(crate) fractions: Option<bool>,
    /// Accepted for DataX's sake: rows go in bulk, in units that are sized in bytes.
    #[serde(rename = "batchSize")]
    _batch_size: Option<u64>,
    /// The most bytes in a unit that is sent as one, and halved if the server refuses it.
    pub(crate) batch_byte_size: Option<ByteSize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum MatchColumns {
    /// The first with the first, as in DataX.
    #[default]
    Position,
    /// By their names, in any letter case.
    Name,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnNewColumn {
    /// Fails, and gives the statement that would add it.
    #[default]
    Fail,
    /// Adds it. Columns are then paired by name.
    Add,
}
