//! A writer's parameters.

use datax_arrow_engine::{ByteSize, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::read::all_columns;
use crate::tables::split_list;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Destination {
    /// The databases and their tables. With several tables, each task writes one of them.
    pub connection: Vec<ConnectionParams>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConnectionParams {
    /// A JDBC or native URL.
    #[serde(alias = "url")]
    pub jdbc_url: String,
    /// `t_[0-99]` stands for a hundred.
    pub table: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params {
    /// The columns, matched to the source's by position. `*` is all that are not generated.
    #[serde(default = "all_columns")]
    pub column: Vec<String>,
    /// `insert`, `insert ignore`, `replace`, `update`, or `update (key1, key2)`.
    #[serde(alias = "obWriteMode")]
    #[schemars(extend("x-sample" = "insert"))]
    pub write_mode: Option<String>,
    /// Statements that run before the load, for each table. `@table` is its name.
    #[serde(default)]
    pub pre_sql: Vec<String>,
    /// Statements that run after a load that succeeded.
    #[serde(default)]
    pub post_sql: Vec<String>,
    /// Whether empty text is null in a numeric column. If not, its row is dirty. Default true.
    pub empty_as_null: Option<bool>,
    /// PostgreSQL: removes NUL from text, instead of leaving its row out as dirty.
    pub strip_nul: Option<bool>,
    /// Keeps the fraction of a second when a time goes into a text column.
    pub fractions: Option<bool>,
    /// Accepted for DataX's sake: rows go in bulk, in units that are sized in bytes.
    #[serde(rename = "batchSize")]
    _batch_size: Option<u64>,
    /// The most bytes in a unit that is sent as one, and halved if the server refuses it.
    pub batch_byte_size: Option<ByteSize>,
}

/// What happens to a row whose key is already there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WriteMode {
    /// It is dirty.
    Insert,
    /// It is passed over.
    Ignore,
    /// It replaces the old row, so that columns not listed go back to their defaults.
    Replace,
    /// It changes the listed columns of the old row. With no `keys`, the table's own key counts.
    Update { keys: Vec<String> },
}

impl WriteMode {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (verb, keys) = text
            .trim()
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .unwrap_or((text, ""));
        let keys: Vec<String> = split_list(keys).map(str::to_owned).collect();
        let verb = verb.to_lowercase();
        match verb.split_whitespace().filter(|word| *word != "into").collect::<Vec<_>>()[..] {
            ["update" | "upsert"] => Ok(Self::Update { keys }),
            ["insert"] if keys.is_empty() => Ok(Self::Insert),
            ["insert", "ignore"] | ["ignore"] if keys.is_empty() => Ok(Self::Ignore),
            ["replace"] if keys.is_empty() => Ok(Self::Replace),
            _ => Err(Error::new(format!("`{text}` is not a write mode")).help(
                "use `insert`, `insert ignore`, `replace`, `update` or `update (key1, key2)`",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_modes_in_any_case_and_spacing() {
        let keys = vec!["Id".to_owned(), "\"a,b\"".to_owned()];
        assert_eq!(WriteMode::parse("UPDATE(Id, \"a,b\") ").unwrap(), WriteMode::Update { keys });
        assert_eq!(WriteMode::parse("Insert  Ignore").unwrap(), WriteMode::Ignore);
        assert!(WriteMode::parse("insert; drop table t").is_err());
    }
}
