//! A table's metadata file, and the changes that a commit makes to it.

use std::collections::{BTreeMap, HashMap};

use datax_arrow_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Column, Schema, Transform};

const NEWEST_VERSION: u8 = 3;
const KEPT_VERSIONS: usize = 100;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Metadata {
    pub format_version: u8,
    #[serde(default)]
    pub table_uuid: String,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    #[serde(default)]
    last_updated_ms: i64,
    pub last_column_id: i32,
    pub schemas: Vec<Schema>,
    #[serde(default)]
    pub current_schema_id: i32,
    partition_specs: Vec<Spec>,
    #[serde(default)]
    default_spec_id: i32,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    snapshots: Vec<Snapshot>,
    /// All of it, with what we do not know.
    #[serde(skip)]
    pub json: Json,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Spec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub name: String,
    pub transform: Transform,
    /// A transform of several columns has none.
    #[serde(default)]
    pub source_id: i32,
    #[serde(default)]
    pub field_id: i32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    /// The earliest writers had none.
    #[serde(default)]
    pub manifest_list: String,
    #[serde(default)]
    pub summary: BTreeMap<String, String>,
    pub schema_id: Option<i32>,
}

/// What one commit does.
#[derive(Default)]
pub(crate) struct Change {
    /// With the greatest id that a column has ever had.
    pub schema: Option<(Schema, i32)>,
    pub snapshot: Option<Snapshot>,
    pub properties: BTreeMap<String, String>,
}

impl Spec {
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }
}

impl Snapshot {
    pub fn operation(&self) -> &str {
        self.summary.get("operation").map_or("overwrite", String::as_str)
    }
}

impl Metadata {
    pub fn parse(mut json: Json) -> Result<Self> {
        let version =
            json["format-version"].as_u64().ok_or_else(|| corrupt("it has no version"))?;
        if version > NEWEST_VERSION.into() {
            return Err(Error::new(format!("the table has the format version {version}"))
                .help(format!("only versions up to {NEWEST_VERSION} are known here")));
        }
        if version == 1 && json["schemas"].is_null() {
            json["schemas"] = json!([json["schema"]]);
        }
        if version == 1 && json["partition-specs"].is_null() {
            json["partition-specs"] = json!([{"spec-id": 0, "fields": json["partition-spec"]}]);
        }
        let mut metadata = Self::deserialize(&json).map_err(corrupt)?;
        metadata.json = json;
        metadata.current_snapshot_id.take_if(|id| *id == -1);
        let is_whole = metadata.schema_with(metadata.current_schema_id).is_some()
            && metadata.spec_with(metadata.default_spec_id).is_ok()
            && metadata.current_snapshot_id.is_some() == metadata.current().is_some();
        if is_whole { Ok(metadata) } else { Err(corrupt("it lacks its schema, spec or snapshot")) }
    }

    /// That of a new table.
    pub fn draft(
        location: &str,
        (schema, last_column_id): (&Schema, i32),
        spec: &Spec,
        properties: &BTreeMap<String, String>,
    ) -> Result<Self> {
        Self::parse(json!({
            "format-version": 2,
            "table-uuid": uuid::Uuid::new_v4().to_string(),
            "location": location,
            "last-sequence-number": 0,
            "last-updated-ms": 0,
            "last-column-id": last_column_id,
            "current-schema-id": schema.schema_id,
            "schemas": [schema],
            "default-spec-id": spec.spec_id,
            "partition-specs": [spec],
            "last-partition-id": spec.fields.last().map_or(999, |last| last.field_id),
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": properties,
            "refs": {},
            "snapshots": [],
            "snapshot-log": [],
            "metadata-log": [],
        }))
    }

    pub fn schema(&self) -> &Schema {
        self.schema_with(self.current_schema_id).expect("`parse` has found it")
    }

    pub fn schema_with(&self, id: i32) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == id)
    }

    /// The column with this id, even if it has been dropped.
    pub fn column(&self, id: i32) -> Option<&Column> {
        let mut schemas = [self.schema()].into_iter().chain(self.schemas.iter().rev());
        schemas.find_map(|schema| schema.find(id))
    }

    pub fn spec(&self) -> &Spec {
        self.spec_with(self.default_spec_id).expect("`parse` has found it")
    }

    pub fn spec_with(&self, id: i32) -> Result<&Spec> {
        let found = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        found.ok_or_else(|| corrupt(format_args!("it lacks the partition spec {id}")))
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(|value| value.trim())
    }

    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id?)
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id)
    }

    /// `latest` and its ancestors, as far as they have not expired.
    pub fn history<'a>(
        &'a self,
        latest: Option<&'a Snapshot>,
    ) -> impl Iterator<Item = &'a Snapshot> {
        let by_id: HashMap<i64, &Snapshot> =
            self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect();
        let parent = move |child: &&Snapshot| by_id.get(&child.parent_snapshot_id?).copied();
        // Corrupt parents could form a ring.
        std::iter::successors(latest, parent).take(self.snapshots.len())
    }

    /// The time of a change, which is never before that of the last one.
    pub fn now(&self) -> i64 {
        chrono::Utc::now().timestamp_millis().max(self.last_updated_ms.saturating_add(1))
    }

    /// The next version. `file` holds this one, unless it is a draft.
    pub fn changed(&self, change: &Change, file: Option<&str>) -> Result<Self> {
        let mut json = self.json.clone();
        let now = change.snapshot.as_ref().map_or(self.now(), |snapshot| snapshot.timestamp_ms);
        json["last-updated-ms"] = now.into();
        if let Some((schema, last_column_id)) = &change.schema {
            list(&mut json, "schemas").push(json!(schema));
            json["current-schema-id"] = schema.schema_id.into();
            json["last-column-id"] = (*last_column_id).into();
        }
        if let Some(snapshot @ Snapshot { snapshot_id: id, .. }) = &change.snapshot {
            list(&mut json, "snapshots").push(json!(snapshot));
            list(&mut json, "snapshot-log").push(json!({"snapshot-id": id, "timestamp-ms": now}));
            json["current-snapshot-id"] = (*id).into();
            json["last-sequence-number"] = snapshot.sequence_number.into();
            if !json["refs"].is_object() {
                json["refs"] = json!({});
            }
            json["refs"]["main"] = self.main_at(*id);
        }
        let properties = self.properties.iter().chain(&change.properties);
        json["properties"] = json!(BTreeMap::from_iter(properties));
        if let Some(file) = file {
            let kept = self.property("write.metadata.previous-versions-max");
            let kept = kept.and_then(|it| it.parse().ok()).unwrap_or(KEPT_VERSIONS).max(1);
            let log = list(&mut json, "metadata-log");
            log.push(json!({"metadata-file": file, "timestamp-ms": self.last_updated_ms}));
            log.drain(..log.len().saturating_sub(kept));
        }
        Self::parse(json)
    }

    /// The branch `main` at another snapshot, with its settings as they are.
    pub fn main_at(&self, snapshot_id: i64) -> Json {
        let mut main = self.json["refs"]["main"].as_object().cloned().unwrap_or_default();
        main.insert("snapshot-id".to_owned(), snapshot_id.into());
        main.insert("type".to_owned(), "branch".into());
        main.into()
    }

    /// The old metadata files that the table wants deleted, now that it has come to `next`.
    pub fn files_dropped_by<'a>(&'a self, next: &'a Self) -> Vec<&'a str> {
        let files = |metadata: &'a Self| {
            let log = metadata.json["metadata-log"].as_array().into_iter().flatten();
            log.filter_map(|entry| entry["metadata-file"].as_str())
        };
        let deletes = next.property("write.metadata.delete-after-commit.enabled") == Some("true");
        files(self).filter(|file| deletes && files(next).all(|kept| kept != *file)).collect()
    }
}

fn list<'a>(json: &'a mut Json, key: &str) -> &'a mut Vec<Json> {
    if !json[key].is_array() {
        json[key] = json!([]);
    }
    json[key].as_array_mut().expect("it has just been made one")
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the table's metadata is corrupt: {cause}"))
        .help("check that the tool that wrote the table can read it")
}
