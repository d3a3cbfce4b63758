//! The parameters of a stream load.

use std::collections::BTreeMap;

use datax_arrow_engine::{ByteSize, Error, JobContext, Result};
use schemars::JsonSchema;
use serde::Deserialize;

/// `loadProps` with their names in lower case, as headers have them.
pub(super) type Properties = BTreeMap<String, String>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// The `host:port` of frontends or backends, which are tried in turn. `https://` may stand before it.
    pub load_url: Vec<String>,
    /// The columns that are written. `*` is all of the table's.
    pub column: Vec<String>,
    /// The table.
    #[serde(default)]
    #[schemars(extend("x-sample" = [{"jdbcUrl": "", "selectedDatabase": "", "table": [""]}]))]
    connection: Vec<Destination>,
    /// In place of that in `connection`.
    #[serde(alias = "selectedDatabase")]
    database: Option<String>,
    /// In place of that in `connection`.
    table: Option<String>,
    /// In place of that in `connection`.
    jdbc_url: Option<String>,
    /// Headers for each load, such as `format`, `column_separator` or `max_filter_ratio`.
    #[serde(default)]
    load_props: BTreeMap<String, String>,
    /// Statements that run before the load. `@table` is the table's name.
    #[serde(default)]
    pub pre_sql: Vec<String>,
    /// Statements that run after a load that succeeded.
    #[serde(default)]
    pub post_sql: Vec<String>,
    /// The most rows in one load. Default 500,000.
    max_batch_rows: Option<usize>,
    /// The most bytes in one load, and at least 1 MiB. Default 32 MiB.
    #[serde(alias = "maxBatchSize")]
    batch_size: Option<ByteSize>,
    /// The milliseconds after which a load is sent with the next rows, however small it is. Default 30,000.
    pub flush_interval: Option<u64>,
    /// What each label starts with.
    pub label_prefix: Option<String>,
    /// How often a load is sent again. Default 3.
    pub max_retries: Option<u32>,
    /// Accepted for DataX's sake: rows are read while a load is sent.
    #[serde(rename = "flushQueueLength")]
    _flush_queue_length: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Destination {
    /// The frontend's query port, for `preSql`, `postSql` and `*`.
    jdbc_url: Option<String>,
    /// The database.
    #[serde(alias = "database")]
    selected_database: Option<String>,
    /// One table.
    #[serde(default)]
    table: Vec<String>,
}

impl Params {
    /// The database, the table and the JDBC URL.
    pub fn destination(&self) -> Result<(&str, &str, Option<&str>)> {
        fn given<'a>(first: Option<&'a String>, second: &'a Option<String>) -> Option<&'a str> {
            first
                .into_iter()
                .chain(second)
                .map(|text| text.trim().trim_matches('`'))
                .find(|text| !text.is_empty())
        }
        let entry = self.connection.first();
        let database = given(entry.and_then(|it| it.selected_database.as_ref()), &self.database);
        let table = given(entry.and_then(|it| it.table.first()), &self.table);
        let has_more = self.connection.len() > 1 || entry.is_some_and(|it| it.table.len() > 1);
        let (Some(database), Some(table), false) = (database, table, has_more) else {
            return Err(Error::new("it does not name one table")
                .key("connection")
                .help("give one entry, with a `selectedDatabase` and one `table`"));
        };
        Ok((database, table, given(entry.and_then(|it| it.jdbc_url.as_ref()), &self.jdbc_url)))
    }

    pub fn properties(&self) -> Properties {
        self.load_props.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect()
    }

    /// The most rows and bytes in a load.
    pub fn limits(&self, job: &JobContext) -> (usize, usize) {
        let bytes = self.batch_size.map_or(32 << 20, |size| size.0 as usize);
        (
            self.max_batch_rows.unwrap_or(500_000),
            bytes.min(job.memory_per_channel() / 2).max(1 << 20),
        )
    }
}
