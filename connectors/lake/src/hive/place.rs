//! A metastore, and the table in it that a plugin is about.

use std::fmt;
use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_file::files_of_table;
use datax_arrow_store::Storage;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::locations::{Access, Locations};
use crate::metastore::{HiveTable, Metastore, MetastoreParams};

pub(super) const FOLDERS_AT_ONCE: usize = 32;

pub(super) type PlaceParams = (Keys, MetastoreParams, Access);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Keys {
    /// The `thrift://` URLs of the metastore, with commas between them.
    #[schemars(extend("x-sample" = "thrift://metastore:9083"))]
    uri: String,
    /// The table, as `database.name`.
    #[schemars(extend("x-sample" = "shop.orders"))]
    table_name: Option<String>,
    /// The database of a name that has none, and of many tables: `default` by default.
    database: Option<String>,
}

#[derive(Clone)]
pub(super) struct Place {
    pub metastore: Arc<Metastore>,
    pub locations: Arc<Locations>,
    pub database: String,
    /// Empty where the job has many tables.
    pub name: String,
}

impl Place {
    pub fn new((keys, login, access): PlaceParams) -> Result<Self> {
        let table = (keys.database.as_deref(), keys.table_name.as_deref().unwrap_or_default());
        Self::at(&keys.uri, table, login, access.into_storage()).map_err(|error| error.key("uri"))
    }

    /// From `hive://host:port/database?table=name`.
    pub fn parse(url: &str, login: MetastoreParams, storage: Storage) -> Result<Self> {
        let parts = url.trim().strip_prefix("hive://").and_then(|rest| rest.split_once("?table="));
        let (place, table) = parts.filter(|(_, table)| !table.is_empty()).ok_or_else(|| {
            Error::new("this is no URL of a Hive table")
                .help("write it as `hive://host:9083/database?table=name`")
        })?;
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        Self::at(servers, (Some(database), table), login, storage)
    }

    fn at(
        uri: &str,
        (database, table): (Option<&str>, &str),
        login: MetastoreParams,
        storage: Storage,
    ) -> Result<Self> {
        let usual = database.filter(|name| !name.is_empty()).unwrap_or("default");
        let (database, name) = table.split_once('.').unwrap_or((usual, table));
        Ok(Self {
            metastore: Arc::new(Metastore::new(uri, login, &storage)?),
            locations: Arc::new(Locations::new(storage)),
            database: database.trim().to_lowercase(),
            name: name.trim().to_lowercase(),
        })
    }

    pub fn with_name(&self, name: &str) -> Self {
        Self { name: name.to_lowercase(), ..self.clone() }
    }

    pub fn identity(&self) -> String {
        format!("{}/{self}", self.metastore.identity())
    }

    pub fn holds_files(&self, folder: &str, job: &JobContext) -> Result<bool> {
        Ok(!files_of_table(&self.locations.address(folder, job)?, job)?.is_empty())
    }

    /// Fails for a table whose folders are not just its rows.
    pub fn load(&self, job: &JobContext) -> Result<Option<HiveTable>> {
        if self.name.is_empty() {
            return Err(Error::new("the job names no table")
                .key("tableName")
                .help("write it as `shop.orders`"));
        }
        let Some(table) = self.metastore.table(&self.database, &self.name, job)? else {
            return Ok(None);
        };
        let is_set = |key: &str| {
            table.parameter(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        let (kind, remedy) = match () {
            () if table.is_iceberg() => {
                ("an Iceberg table", "use an `iceberg+hive://` URL, or the `iceberg` plugins")
            }
            () if is_set("transactional") => {
                ("a transactional table", "go through an external table, by Hive's `INSERT`")
            }
            () if table.is_view() => ("a view", "name a table"),
            () if table.parameter("storage_handler").is_some() => {
                ("kept by a storage handler", "use the plugin for that store")
            }
            () => return Ok(Some(table)),
        };
        Err(Error::new(format!("{self} is {kind}")).help(remedy))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}
