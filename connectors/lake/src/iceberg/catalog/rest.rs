//! A catalog that speaks Iceberg's REST API. The server writes the metadata files.

use std::sync::{Arc, OnceLock};

use datax_arrow_engine::{Error, JobContext, Result, in_parallel};
use datax_arrow_http::Url;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::rest_client::{RestClient, RestParams};
use super::{Catalog, NewTable, Table, TableName};
use crate::iceberg::spec::{Change, Metadata};
use crate::locations::Locations;

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

pub(super) struct Rest {
    client: RestClient,
    warehouse: Option<String>,
    prefix: OnceLock<String>,
    locations: Arc<Locations>,
}

impl Rest {
    pub fn new(
        uri: &str,
        warehouse: Option<String>,
        params: RestParams,
        locations: &Arc<Locations>,
    ) -> Result<Self> {
        let client = RestClient::new(uri, params, &locations.storage)?;
        Ok(Self { client, warehouse, prefix: OnceLock::new(), locations: locations.clone() })
    }

    fn prefix(&self, job: &JobContext) -> Result<&str> {
        if let Some(prefix) = self.prefix.get() {
            return Ok(prefix);
        }
        let mut url = self.client.url(["config"]);
        if let Some(warehouse) = &self.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let config = self.client.ask(&url, None, &[], job)?.unwrap_or_default();
        let told = |part: &str| config[part]["prefix"].as_str();
        let prefix =
            told("overrides").or(self.client.params.prefix.as_deref()).or(told("defaults"));
        Ok(self.prefix.get_or_init(|| prefix.unwrap_or_default().to_owned()))
    }

    /// The URL of `steps` below `namespaces`.
    fn url(&self, steps: &[&str], job: &JobContext) -> Result<Url> {
        let mut url = self.client.url([]);
        // The prefix is a part of a path already, with its escapes.
        url.set_path(format!("{}/{}", url.path(), self.prefix(job)?).trim_end_matches('/'));
        if let Ok(mut path) = url.path_segments_mut() {
            path.push("namespaces").extend(steps);
        }
        Ok(url)
    }

    fn table_url(&self, name: &TableName, job: &JobContext) -> Result<Url> {
        self.url(&[&joined(&name.namespace), "tables", &name.name], job)
    }

    /// The list under `key`, from all pages.
    fn list(&self, first: &Url, key: &str, job: &JobContext) -> Result<Vec<Json>> {
        let (mut url, mut all) = (first.clone(), Vec::new());
        loop {
            let page = self.client.ask(&url, None, &[], job)?.unwrap_or_default();
            all.extend(page[key].as_array().into_iter().flatten().cloned());
            let Some(token) = page["next-page-token"].as_str().filter(|it| !it.is_empty()) else {
                return Ok(all);
            };
            url = first.clone();
            url.query_pairs_mut().append_pair("pageToken", token);
        }
    }
}

fn joined(namespace: &[String]) -> String {
    namespace.join("\u{1F}")
}

impl Catalog for Rest {
    fn identity(&self, name: &TableName) -> String {
        let (base, params) = (&self.client.base, &self.client.params);
        let warehouse = self.warehouse.as_ref().or(params.prefix.as_ref());
        let warehouse = warehouse.map(|it| format!("{it} ")).unwrap_or_default();
        let server = datax_arrow_http::server_of(base);
        format!("{server}{} {warehouse}{name}", base.path().trim_end_matches('/'))
    }

    fn tables(&self, namespace: Option<&[String]>, job: &JobContext) -> Result<Vec<TableName>> {
        let namespaces = match namespace {
            Some(namespace) => vec![namespace.to_vec()],
            None => {
                let listed = Json::from(self.list(&self.url(&[], job)?, "namespaces", job)?);
                Vec::deserialize(listed).map_err(Error::new)?
            }
        };
        let tables = in_parallel(namespaces, 8, |namespace| {
            let listed =
                self.list(&self.url(&[&joined(&namespace), "tables"], job)?, "identifiers", job)?;
            let names = listed.iter().filter_map(|it| it["name"].as_str().map(str::to_owned));
            Ok(Vec::from_iter(names.map(|name| TableName { namespace: namespace.clone(), name })))
        })?;
        Ok(tables.concat())
    }

    fn load(&self, name: &TableName, job: &JobContext) -> Result<Option<Table>> {
        let url = self.table_url(name, job)?;
        let Some(mut reply) = self.client.ask(&url, None, &[NOT_FOUND], job)? else {
            return Ok(None);
        };
        let file = reply["metadata-location"].as_str().unwrap_or_default().to_owned();
        Ok(Some(Table::new(metadata_of(&mut reply)?, Some(file), &self.locations)))
    }

    fn draft(&self, name: &TableName, new: &NewTable, job: &JobContext) -> Result<Metadata> {
        let namespace = joined(&name.namespace);
        if self.client.ask(&self.url(&[&namespace], job)?, None, &[NOT_FOUND], job)?.is_none() {
            let body = json!({"namespace": name.namespace, "properties": {}});
            self.client.ask(&self.url(&[], job)?, Some(&body), &[CONFLICT], job)?;
        }
        let body = json!({
            "name": name.name,
            "schema": new.schema,
            "partition-spec": new.spec,
            "stage-create": true,
            "properties": new.properties,
        });
        let url = self.url(&[&namespace, "tables"], job)?;
        let staged = match self.client.ask(&url, Some(&body), &[CONFLICT], job)? {
            Some(mut reply) => metadata_of(&mut reply)?,
            // Another job has just made it, and the commit will see whether our rows fit.
            None => {
                self.load(name, job)?
                    .ok_or_else(|| Error::new(format!("{name} is in the way")))?
                    .metadata
            }
        };
        // The commit sends our own ids, whatever the server has made of them.
        let mut json = new.at(&staged.location)?.json;
        json["table-uuid"] = staged.table_uuid.into();
        Metadata::parse(json)
    }

    fn commit(
        &self,
        name: &TableName,
        base: &Table,
        change: &Change,
        job: &JobContext,
    ) -> Result<bool> {
        let body = json!({
            "identifier": {"namespace": name.namespace, "name": name.name},
            "requirements": requirements(base),
            "updates": updates(base, change),
        });
        Ok(self
            .client
            .ask_once(&self.table_url(name, job)?, Some(&body), &[CONFLICT], job)?
            .is_some())
    }
}

fn metadata_of(reply: &mut Json) -> Result<Metadata> {
    Metadata::parse(reply.get_mut("metadata").map(Json::take).unwrap_or_default())
}

fn requirements(Table { metadata, file, .. }: &Table) -> Json {
    if file.is_none() {
        return json!([{"type": "assert-create"}]);
    }
    json!([
        {"type": "assert-table-uuid", "uuid": metadata.table_uuid},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": metadata.current().map(|it| it.snapshot_id)},
        {"type": "assert-current-schema-id", "current-schema-id": metadata.current_schema_id},
        {"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id},
    ])
}

fn updates(Table { metadata, file, .. }: &Table, change: &Change) -> Vec<Json> {
    // An id of -1 stands for what the same request has added.
    let set_schema = |schema, last_column_id| {
        [
            json!({"action": "add-schema", "schema": schema, "last-column-id": last_column_id}),
            json!({"action": "set-current-schema", "schema-id": -1}),
        ]
    };
    let (mut updates, mut properties) = (Vec::new(), change.properties.clone());
    if file.is_none() {
        updates.push(json!({"action": "assign-uuid", "uuid": metadata.table_uuid}));
        updates.push(json!({"action": "upgrade-format-version", "format-version": 2}));
        updates.extend(set_schema(metadata.schema(), metadata.last_column_id));
        updates.extend([
            json!({"action": "add-spec", "spec": metadata.spec()}),
            json!({"action": "set-default-spec", "spec-id": -1}),
            json!({"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}}),
            json!({"action": "set-default-sort-order", "sort-order-id": -1}),
            json!({"action": "set-location", "location": metadata.location}),
        ]);
        properties.extend(metadata.properties.clone());
    }
    if let Some((schema, last_column_id)) = &change.schema {
        updates.extend(set_schema(schema, *last_column_id));
    }
    if let Some(snapshot) = &change.snapshot {
        let mut main = metadata.main_at(snapshot.snapshot_id);
        (main["action"], main["ref-name"]) = ("set-snapshot-ref".into(), "main".into());
        updates.extend([json!({"action": "add-snapshot", "snapshot": snapshot}), main]);
    }
    if !properties.is_empty() {
        updates.push(json!({"action": "set-properties", "updates": properties}));
    }
    updates
}
