//! Swaps the table's metadata for one that has the new files: once, however often it is tried.
//!
//! The id of the snapshot is chosen beforehand. Every attempt loads the table and looks for that id
//! first, so a lost reply or a killed process adds nothing twice. Files are deleted only once the
//! table has moved on in a way that no attempt can follow.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use datax_arrow_engine::{
    Advance, Deleted, Error, ErrorKind, JobContext, Published, PublishedFile, Result, fail_point,
};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::data_files::{self, NewFile};
use super::design::{self, Design};
use super::refusals::has_other_columns;
use super::removal::Removal;
use super::{positions, snapshot};
use crate::iceberg::catalog::{Place, Table, TableName};
use crate::iceberg::read::label;
use crate::iceberg::spec::{Change, Column, Metadata, Schema, Spec};
use crate::locations::without_file_scheme;

/// For so long, other commits may keep coming first.
const LONGEST_RACE: Duration = Duration::from_secs(600);

pub(super) struct Sealed<'a> {
    pub table: &'a Table,
    pub design: &'a Design,
    pub sequence: i64,
    pub removal: Removal,
    pub added: Vec<NewFile>,
    pub superseded: Vec<NewFile>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Commit {
    /// The metadata of the table, if this creates it.
    draft: Option<Json>,
    table_uuid: String,
    /// What the files were written for.
    schema: Schema,
    last_column_id: i32,
    pub(super) spec: Spec,
    /// The table's current snapshot, and its last sequence number, when the job looked at it.
    parent_id: Option<i64>,
    pub(super) sequence: i64,
    pub(super) snapshot_id: i64,
    /// The manifest of the new files. While it is not there, no swap has been tried.
    pub(super) manifest: String,
    pub(super) removal: Removal,
    pub(super) added: Vec<NewFile>,
    superseded: Vec<NewFile>,
}

/// Either what an attempt needs, or why none can succeed any more.
pub(super) type Outcome<T> = Result<Result<T, Error>>;

impl Commit {
    pub(super) fn new(
        Sealed { table, design, sequence, removal, added, superseded }: Sealed<'_>,
    ) -> Self {
        let unique = uuid::Uuid::new_v4();
        Self {
            draft: table.file.is_none().then(|| table.metadata.json.clone()),
            table_uuid: table.metadata.table_uuid.clone(),
            schema: design.schema.clone(),
            last_column_id: design.last_column_id,
            spec: design.spec.clone(),
            parent_id: table.metadata.current().map(|snapshot| snapshot.snapshot_id),
            sequence,
            snapshot_id: ((unique.as_u64_pair().0 ^ unique.as_u64_pair().1) >> 1) as i64,
            manifest: format!("{}/{unique}-m0.avro", table.folder("metadata")),
            removal,
            added,
            superseded,
        }
    }

    pub(super) fn run(self, place: &Place, job: &JobContext) -> Result<Published> {
        let (name, start) = (place.name()?, Instant::now());
        let (mut attempts, mut unknown_since, mut is_published) = (0, None, false);
        let (table, deleted) = loop {
            let base = match (place.load(job)?, &self.draft) {
                (Some(table), _) if let Some(deleted) = self.landed_in(&table, job)? => {
                    place.catalog.settle(name, job)?;
                    break (table, deleted);
                }
                (Some(table), _) => table,
                (None, Some(draft)) => {
                    Table::new(Metadata::parse(draft.clone())?, None, &place.locations)
                }
                (None, None) => return Err(self.give_up(place, place.missing(job), job)),
            };
            let (mut change, next) = match self.change_of_columns(name, &base, job)? {
                Ok(both) => both,
                Err(conflict) => return Err(self.give_up(place, conflict, job)),
            };
            if !std::mem::replace(&mut is_published, true) {
                data_files::publish(&self.added, &place.locations, job)?;
                fail_point("published");
            }
            attempts += 1;
            let next = match snapshot::write(&self, name, (&base, &next), attempts, job)? {
                Ok(next) => next,
                Err(conflict) => return Err(self.give_up(place, conflict, job)),
            };
            change.snapshot = next.snapshot.clone();
            let head =
                change.snapshot.as_ref().or(base.metadata.current()).map(|it| it.snapshot_id);
            change
                .properties
                .extend(job.advance().map(|it| positions::property(it, head)).transpose()?);
            let is_idle = change.schema.is_none()
                && change.snapshot.is_none()
                && change.properties.is_empty();
            if is_idle && base.file.is_some() {
                break (base, Deleted::default());
            }
            match place.catalog.commit(name, &base, &change, job) {
                Ok(true) => break (base, next.deleted),
                Ok(false) if start.elapsed() < LONGEST_RACE => {}
                Ok(false) => {
                    return Err(Error::transient(format!(
                        "other commits to {name} have kept coming first"
                    ))
                    .help("run the job again when the table is less busy"));
                }
                Err(error) if error.kind() != ErrorKind::Transient => return Err(error),
                Err(error) => {
                    // One more look is always taken, since the commit may well have landed.
                    if unknown_since.is_some_and(|it: Instant| it.elapsed() > job.outage_timeout())
                    {
                        return Err(error);
                    }
                    unknown_since.get_or_insert_with(Instant::now);
                    tracing::warn!("{}; looking whether the commit has landed", error.message());
                }
            }
            job.sleep(Duration::from_millis(fastrand::u64(..20 << attempts.min(7))))?;
        };
        data_files::delete(&self.superseded, &place.locations, job)?;
        Ok(self.published(&table, deleted))
    }

    /// What the commit has deleted, if it is in `table`.
    fn landed_in(&self, table: &Table, job: &JobContext) -> Result<Option<Deleted>> {
        let metadata = &table.metadata;
        if let Some(snapshot) = metadata.snapshot(self.snapshot_id) {
            return Ok(Some(snapshot::deleted_by(snapshot, &self.removal)));
        }
        if let Some(Advance { key, position, .. }) = job.advance()
            && positions::last_run(metadata, key)?.as_ref() == Some(&position.run)
        {
            return Ok(Some(Deleted::default()));
        }
        // Our snapshot may have expired, unless all that came after its parent is still there.
        let is_whole = metadata.current().map(|it| it.snapshot_id) == self.parent_id
            || metadata
                .history(metadata.current())
                .any(|it| it.parent_snapshot_id == self.parent_id);
        if is_whole || self.added.is_empty() {
            return Ok(None);
        }
        let own: BTreeSet<&str> = self.added.iter().map(|it| it.file.path.as_str()).collect();
        let manifests = table.manifests(metadata.current(), job)?;
        let found = table.entries(
            &manifests,
            |it| Ok(own.contains(it.file.path.as_str()).then_some(())),
            job,
        )?;
        Ok(found.iter().any(|found| !found.is_empty()).then(Deleted::default))
    }

    /// The part of the change that is about columns, and the metadata after it.
    fn change_of_columns(
        &self,
        name: &TableName,
        base: &Table,
        job: &JobContext,
    ) -> Outcome<(Change, Metadata)> {
        let metadata = &base.metadata;
        if self.draft.is_none() && metadata.table_uuid != self.table_uuid {
            return Ok(Err(Error::new(format!("{name} has been replaced since the job began"))
                .help("run the job again")));
        }
        if let Some(advance) = job.advance()
            && positions::last_run(metadata, &advance.key)? != advance.after_run
        {
            return Ok(Err(Advance::overtaken()));
        }
        let mut schema = metadata.schema().clone();
        let fits = metadata.spec_with(self.spec.spec_id).is_ok_and(|spec| *spec == self.spec)
            && take_in(&mut schema.fields, &self.schema.fields, metadata.last_column_id);
        // The files that an upsert has written anew would lack a column that it has not seen.
        let has_seen_all = metadata.last_column_id <= self.last_column_id;
        if !fits || (matches!(self.removal, Removal::Files { .. }) && !has_seen_all) {
            return Ok(Err(has_other_columns(name)));
        }
        let mut change = Change::default();
        if schema != *metadata.schema() {
            schema.schema_id =
                metadata.schemas.iter().map(|it| it.schema_id).max().unwrap_or(0) + 1;
            change.schema = Some((schema, metadata.last_column_id.max(self.last_column_id)));
        }
        let next = metadata.changed(&change, None)?;
        Ok(design::check_writable(metadata).map(|()| (change, next)))
    }

    fn give_up(&self, place: &Place, conflict: Error, job: &JobContext) -> Error {
        if let Err(error) = self.delete_files(place, job) {
            job.warn(format!("files that the table does not use stay: {}", error.message()));
        }
        conflict
    }

    fn delete_files(&self, place: &Place, job: &JobContext) -> Result<()> {
        place.locations.delete(&self.manifest, job)?;
        data_files::delete(&self.added, &place.locations, job)?;
        data_files::delete(&self.superseded, &place.locations, job)
    }

    /// A swap that has been tried may yet land, so from then on the commit can only be finished.
    pub(super) fn withdraw(self, place: &Place, job: &JobContext) -> Result<bool> {
        let landed = place.load(job)?.map(|table| self.landed_in(&table, job)).transpose()?;
        if landed.flatten().is_some() || place.locations.size(&self.manifest, job)?.is_some() {
            return Ok(false);
        }
        self.delete_files(place, job).map(|()| true)
    }

    fn published(self, table: &Table, deleted: Deleted) -> Published {
        let mut published = Published::default();
        let labels = self
            .added
            .iter()
            .map(|it| label(self.spec.spec_id, &it.file.partition, &table.metadata));
        published
            .partitions
            .extend(labels.filter(|label| !label.is_empty()).collect::<BTreeSet<_>>());
        published.files.extend(self.added.into_iter().map(|NewFile { file, .. }| PublishedFile {
            path: without_file_scheme(&file.path).to_owned(),
            records: file.records,
            bytes: file.size,
        }));
        published.deleted = deleted;
        published
    }
}

/// Adds and widens `columns` so that they hold those `written`, and tells whether they can. A new
/// column's id must be above all that the table has ever used.
fn take_in(columns: &mut Vec<Column>, written: &[Column], last_id: i32) -> bool {
    if columns.iter().any(|column| column.required && written.iter().all(|it| it.id != column.id)) {
        return false;
    }
    written.iter().all(|own| {
        match columns.iter().position(|it| it.id == own.id || it.name == own.name) {
            Some(at) => widen(&mut columns[at], own, last_id),
            None => {
                columns.push(own.clone());
                own.id > last_id
            }
        }
    })
}

fn widen(column: &mut Column, own: &Column, last_id: i32) -> bool {
    use crate::iceberg::spec::Type::{List, Map, Struct};
    let is_same =
        column.id == own.id && column.name == own.name && (own.required || !column.required);
    is_same
        && match (&mut column.kind, &own.kind) {
            (Struct(members), Struct(own)) => take_in(members, own, last_id),
            (kind @ List(_), List(_)) | (kind @ Map(_), Map(_)) => kind
                .parts_mut()
                .iter_mut()
                .zip(own.kind.parts())
                .all(|(part, own)| widen(part, own, last_id)),
            (kind, wider) if kind.widens_to(wider) => {
                kind.clone_from(wider);
                true
            }
            (kind, own) => kind == own || own.widens_to(kind),
        }
}
