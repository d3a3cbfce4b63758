//! The keys that name a catalog and a table in it.

use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::folder::Folder;
use super::hive::Hive;
use super::rest::Rest;
use super::rest_client::RestParams;
use super::{Catalog, Table, TableName};
use crate::locations::{Access, Locations};
use crate::metastore::{Metastore, MetastoreParams};

pub(crate) type CatalogParams = (Keys, RestParams, MetastoreParams, Access);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Keys {
    /// The table, as `namespace.name`.
    #[schemars(extend("x-sample" = "shop.orders"))]
    table_name: Option<String>,
    /// The namespace of a name that has none, and of many tables.
    namespace: Option<String>,
    /// The kind of catalog. Unset, `uri` tells.
    catalog_type: Option<CatalogType>,
    /// The folder of a `hadoop` catalog, or a metadata file to read. For `rest`, the warehouse's name.
    #[schemars(extend("x-sample" = "lake"))]
    warehouse: Option<String>,
    /// The URL of a REST catalog, or the `thrift://` URLs of a Hive Metastore.
    uri: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CatalogType {
    /// A folder, which needs no server.
    Hadoop,
    /// A REST catalog.
    Rest,
    /// A Hive Metastore.
    Hive,
}

/// A catalog, and the table in it that a plugin is about.
#[derive(Clone)]
pub(crate) struct Place {
    pub catalog: Arc<dyn Catalog>,
    pub locations: Arc<Locations>,
    /// The one that the job names, if any.
    pub namespace: Option<Vec<String>>,
    /// That of a name without one.
    pub home: Vec<String>,
    name: Option<TableName>,
}

impl Place {
    pub fn new((keys, rest, metastore, access): CatalogParams, job: &JobContext) -> Result<Self> {
        let given =
            |text: Option<String>| text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let (warehouse, uri) = (given(keys.warehouse), given(keys.uri));
        let needs = |key: &str| Error::new("the catalog needs this key").key(key);
        let locations = Arc::new(Locations::new(access.into_storage()));
        let kind = keys.catalog_type.unwrap_or(match &uri {
            Some(uri) if uri.starts_with("thrift:") => CatalogType::Hive,
            Some(_) => CatalogType::Rest,
            None => CatalogType::Hadoop,
        });
        let mut table_name = given(keys.table_name);
        let catalog: Arc<dyn Catalog> = match kind {
            CatalogType::Hadoop => {
                let warehouse =
                    warehouse.ok_or_else(|| needs("warehouse").help("name a folder"))?;
                let folder = Folder::new(&warehouse, &locations, job);
                let folder = folder.map_err(|error| error.key("warehouse"))?;
                table_name = table_name.or(folder.only_table());
                Arc::new(folder)
            }
            CatalogType::Rest => {
                let uri = uri.ok_or_else(|| needs("uri").help("give the catalog's URL"))?;
                Arc::new(Rest::new(&uri, warehouse, rest, &locations)?)
            }
            CatalogType::Hive => {
                let uri =
                    uri.ok_or_else(|| needs("uri").help("give it as `thrift://host:9083`"))?;
                let metastore = Metastore::new(&uri, metastore, &locations.storage);
                Arc::new(Hive::new(
                    metastore.map_err(|error| error.key("uri"))?,
                    warehouse,
                    &locations,
                ))
            }
        };
        let parts = |text: &str| text.split('.').map(str::to_owned).collect::<Vec<_>>();
        let namespace = given(keys.namespace).as_deref().map(parts);
        // As for Iceberg's own library, such a table lies right in the folder.
        let usual = if matches!(kind, CatalogType::Hadoop) { Vec::new() } else { parts("default") };
        let home = namespace.clone().unwrap_or(usual);
        let mut place = Self { catalog, locations, namespace, home, name: None };
        match table_name.as_deref().map(|text| text.rsplit_once('.').unwrap_or(("", text))) {
            None => {}
            Some(("", name)) => place.name = Some(place.in_own_namespace(name)),
            Some((namespace, name)) => {
                place.name = Some(TableName { namespace: parts(namespace), name: name.to_owned() });
            }
        }
        Ok(place)
    }

    fn in_own_namespace(&self, name: &str) -> TableName {
        TableName { namespace: self.home.clone(), name: name.to_owned() }
    }

    pub fn name(&self) -> Result<&TableName> {
        self.name.as_ref().ok_or_else(|| {
            Error::new("the job names no table").key("tableName").help("write it as `shop.orders`")
        })
    }

    pub fn with_name(&self, name: TableName) -> Self {
        Self { name: Some(name), ..self.clone() }
    }

    /// Where one of a reader's many tables goes.
    pub fn for_source(&self, source: &datax_arrow_engine::Table) -> Result<Self> {
        let flat = source.to_string().replace('.', "_");
        let placeholder = datax_arrow_engine::Table::PLACEHOLDER;
        Ok(self.with_name(match (&self.name, &self.namespace, &source.schema) {
            (Some(own), ..) if own.name.contains(placeholder) => {
                TableName { name: own.name.replace(placeholder, &flat), ..own.clone() }
            }
            (Some(_), ..) => {
                return Err(Error::new(
                    "the reader has many tables, and they would share this one",
                )
                .key("tableName")
                .help("put `@table` in it, or give only a `namespace`"));
            }
            (None, None, Some(schema)) => {
                TableName { namespace: vec![schema.clone()], name: source.name.replace('.', "_") }
            }
            _ => self.in_own_namespace(&flat),
        }))
    }

    pub fn identity(&self) -> String {
        self.catalog.identity(&self.name.clone().unwrap_or_else(|| self.in_own_namespace("*")))
    }

    pub fn load(&self, job: &JobContext) -> Result<Option<Table>> {
        self.catalog.load(self.name()?, job)
    }

    /// The error for a table that is not there.
    pub fn missing(&self, job: &JobContext) -> Error {
        let all = self.catalog.tables(None, job).unwrap_or_default();
        let all: Vec<String> = all.iter().map(ToString::to_string).collect();
        let name = self.name.as_ref().map(ToString::to_string).unwrap_or_default();
        let error = Error::new(format!("there is no table {name} ({})", self.identity()));
        error.key("tableName").help(
            match datax_arrow_engine::nearest(&name, all.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "check its name, its namespace and the catalog".to_owned(),
            },
        )
    }
}
