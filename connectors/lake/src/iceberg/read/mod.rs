//! Reads a snapshot of a table, or what has been added since an earlier one.

mod condition;
mod deletes;
mod increment;
mod keys;
mod plan;
mod projection;
mod pruning;
mod scanner;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::{Fields, SchemaRef};
use datax_arrow_engine::definition::{self, Definition, Index, Inventory, KeyPart, Trait};
use datax_arrow_engine::{
    Batch, DefinedSource, Error, Identified, Identity, JobContext, MakeAnother, Output, Reader,
    ReaderAbilities, Result, Split, SplitAdvice, TablePatterns, TableSource, suggest,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::condition::Condition;
pub use self::condition::is_plain_condition;
pub(crate) use self::keys::Keys;
pub(crate) use self::plan::{FileScan, label, plan};
pub(crate) use self::pruning::Range;
pub(crate) use self::scanner::Scanner;
use super::catalog::{CatalogParams, Place, Table, TableName};
use super::spec::{Column, Entry, Schema, Snapshot, Values};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReadParams {
    /// The columns to read. Without it, or with `*`, all are read.
    column: Vec<String>,
    /// The rows to read: comparisons of columns with constants, joined by `AND`, `OR` and `NOT`.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Reads this snapshot, with the columns that it had.
    snapshot_id: Option<i64>,
    /// Reads this branch or tag.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// `true` reads only the rows that were added since the last run.
    incremental: bool,
}

pub(crate) struct IcebergReader {
    place: Place,
    params: ReadParams,
    patterns: TablePatterns,
    /// The labels of the only partitions that are read.
    partitions: Option<HashSet<String>>,
    opened: Option<Opened>,
}

/// What `init` has found.
struct Opened {
    table: Table,
    snapshot: Option<Snapshot>,
    /// Those that are given out, and then those that only the condition needs.
    columns: Vec<Column>,
    width: usize,
    condition: Option<Condition>,
}

/// Files that one task reads.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Part {
    snapshot_id: Option<i64>,
    files: Vec<FileScan>,
}

impl IcebergReader {
    pub fn new(
        (catalog, params, patterns): (CatalogParams, ReadParams, TablePatterns),
        job: &JobContext,
    ) -> Result<Self> {
        let place = Place::new(catalog, job)?;
        if patterns.is_empty() {
            place.name()?;
        }
        if params.snapshot_id.is_some() && params.reference.is_some() {
            return Err(Error::new("`ref` names a snapshot too")
                .key("snapshotId")
                .help("give one of them"));
        }
        Ok(Self { place, params, patterns, partitions: None, opened: None })
    }

    /// Reads back what a job has written.
    pub fn of_columns(
        place: Place,
        column: Vec<String>,
        partitions: Option<HashSet<String>>,
    ) -> Self {
        let params = ReadParams { column, ..ReadParams::default() };
        Self { place, params, patterns: TablePatterns::default(), partitions, opened: None }
    }

    fn opened(&self) -> Result<&Opened> {
        self.opened.as_ref().ok_or_else(|| Error::new("the table has not been opened"))
    }

    /// The snapshot that the job asks for, and the schema to read it by.
    fn choose<'a>(&self, table: &'a Table) -> Result<(Option<&'a Snapshot>, &'a Schema)> {
        let metadata = &table.metadata;
        let (id, is_branch) = match (self.params.snapshot_id, self.params.reference.as_deref()) {
            (Some(id), _) => (id, false),
            (None, None | Some("main")) => return Ok((metadata.current(), metadata.schema())),
            (None, Some(name)) => {
                let refs = &metadata.json["refs"];
                let id = refs[name]["snapshot-id"].as_i64().ok_or_else(|| {
                    let known =
                        refs.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str));
                    Error::new(format!("there is no branch or tag `{name}`"))
                        .key("ref")
                        .help(suggest(name, known))
                })?;
                (id, refs[name]["type"] == "branch")
            }
        };
        let snapshot = metadata.snapshot(id).ok_or_else(|| {
            Error::new(format!("the table has no snapshot {id}"))
                .key("snapshotId")
                .help("it may have expired")
        })?;
        let own = snapshot.schema_id.filter(|_| !is_branch).and_then(|id| metadata.schema_with(id));
        Ok((Some(snapshot), own.unwrap_or(metadata.schema())))
    }

    /// The files of `snapshot` that are `wanted`, and that may have rows which the job asks for.
    fn scans(
        &self,
        snapshot: Option<&Snapshot>,
        is_only_its_own: bool,
        wanted: impl Fn(&Entry) -> bool + Sync,
        job: &JobContext,
    ) -> Result<Vec<FileScan>> {
        let Opened { table, columns, condition, .. } = self.opened()?;
        let metadata = &table.metadata;
        let mut manifests = table.manifests(snapshot, job)?;
        if let Some(snapshot) = snapshot.filter(|_| is_only_its_own) {
            manifests.retain(|it| {
                it.snapshot_id.is_none_or(|id| id == snapshot.snapshot_id) && !it.has_deletes
            });
        }
        if let Some(condition) = condition {
            manifests
                .retain(|it| it.has_deletes || pruning::may_list(condition, columns, it, metadata));
        }
        let is_wanted = |entry: &Entry| {
            wanted(entry)
                && condition
                    .as_ref()
                    .is_none_or(|it| pruning::may_hold(it, columns, entry, metadata))
                && self.partitions.as_ref().is_none_or(|it| {
                    it.contains(&label(entry.spec_id, &entry.file.partition, metadata))
                })
        };
        plan(table, &manifests, is_wanted, job)
    }

    fn cut(&self, scans: Vec<FileScan>, advice: SplitAdvice) -> Result<Vec<Split<Part>>> {
        let snapshot_id = self.opened()?.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id);
        let split = |files: Vec<FileScan>| {
            let label = match &files[..] {
                [only] => only.path.clone(),
                _ => format!("{} files of {}", files.len(), self.place.identity()),
            };
            let size = files.iter().map(FileScan::share).sum();
            Split::new(Part { snapshot_id, files }, label).with_size(size)
        };
        Ok(plan::bundles(scans, advice).into_iter().map(split).collect())
    }
}

/// The position of the column that a job names.
pub(crate) fn find_column(columns: &[Column], name: &str) -> Result<usize> {
    Schema::position(columns, name).or(Schema::position(columns, name.trim())).ok_or_else(|| {
        let known = columns.iter().map(|column| column.name.as_str());
        Error::new(format!("the table has no column `{name}`")).help(suggest(name, known))
    })
}

impl Reader for IcebergReader {
    type Split = Part;

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none().with_identity().with_tables().with_definition().with_increments()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        let table = self.place.load(job)?.ok_or_else(|| self.place.missing(job))?;
        let (snapshot, schema) = self.choose(&table)?;
        let mut columns =
            if self.params.column.is_empty() { schema.fields.clone() } else { Vec::new() };
        for name in &self.params.column {
            match find_column(&schema.fields, name) {
                Ok(at) => columns.push(schema.fields[at].clone()),
                Err(_) if name == "*" => columns.extend_from_slice(&schema.fields),
                Err(error) => return Err(error.key("column")),
            }
        }
        let (width, fields) = (columns.len(), Fields::from_iter(columns.iter().map(Column::field)));
        let text = self.params.condition.as_deref().filter(|text| !text.trim().is_empty());
        let condition =
            text.map(|text| Condition::parse(text, schema, &mut columns, job)).transpose();
        let condition = condition.map_err(|error| error.key("where"))?;
        for column in &columns {
            if let Some(kind) = column.kind.unsupported() {
                return Err(Error::new(format!(
                    "`{}` has the type {kind}, which cannot be read",
                    column.name
                ))
                .key("column")
                .help("list the other columns"));
            }
        }
        self.opened =
            Some(Opened { snapshot: snapshot.cloned(), table, columns, width, condition });
        Ok(Arc::new(arrow::datatypes::Schema::new(fields)))
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Part>>> {
        self.cut(self.scans(self.opened()?.snapshot.as_ref(), false, |_| true, job)?, advice)
    }

    /// What an incremental job finds to be newer is left for its next run.
    fn resume(&self, splits: Vec<Part>, _: &JobContext) -> Result<Option<Vec<Part>>> {
        let now = self.opened()?.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id);
        let is_current = self.params.incremental || splits.iter().all(|it| it.snapshot_id == now);
        Ok(is_current.then_some(splits))
    }

    fn read(&self, Part { files, .. }: Part, output: &mut Output<'_>) -> Result<()> {
        let (Opened { table, columns, width, condition, .. }, job) = (self.opened()?, output.job());
        let (given, mut done) = (Vec::from_iter(0..*width), 0);
        Scanner::new(table, job)?.read_each(&files, columns, |at, batch| {
            output.advance(
                files[std::mem::replace(&mut done, at)..at].iter().map(FileScan::share).sum(),
            );
            let Some(condition) = condition else { return output.send(batch) };
            let values = |at: usize| Values::new(batch.records.column(at), &columns[at].kind);
            let keep = BooleanArray::new(condition.evaluate(&values, batch.num_rows())?, None);
            let records = batch.records.project(&given)?;
            output.send(Batch { records, origin: batch.origin }.filter(&keep)?)
        })?;
        output.advance(files[done..].iter().map(FileScan::share).sum());
        Ok(())
    }
}

impl Identified for IcebergReader {
    fn identity(&self) -> Identity {
        let branch =
            self.params.reference.as_ref().map(|name| format!("@{name}")).unwrap_or_default();
        let filter = self.params.condition.clone().unwrap_or_default();
        Identity { place: self.place.identity() + &branch, filter }
    }
}

impl TableSource<Self> for IcebergReader {
    fn readers(
        &self,
        _: MakeAnother<'_, Self>,
        job: &JobContext,
    ) -> Result<Option<Vec<(datax_arrow_engine::Table, Self)>>> {
        if self.patterns.is_empty() {
            return Ok(None);
        }
        let mut names = self.place.catalog.tables(self.place.namespace.as_deref(), job)?;
        names.sort();
        let home = self.place.home.join(".");
        let as_source = |name: &TableName| datax_arrow_engine::Table {
            schema: Some(name.namespace.join(".")).filter(|namespace| *namespace != home),
            name: name.name.clone(),
        };
        self.patterns.check(&Vec::from_iter(names.iter().map(as_source)), Some(&home))?;
        let is_chosen = self.patterns.matcher(Some(&home))?;
        let reader = |name: TableName| {
            let (table, place) = (as_source(&name), self.place.with_name(name));
            (
                table,
                Self { params: self.params.clone(), ..Self::of_columns(place, Vec::new(), None) },
            )
        };
        Ok(Some(names.into_iter().map(reader).filter(|(table, _)| is_chosen(table)).collect()))
    }
}

impl DefinedSource for IcebergReader {
    /// Its identifier is the primary key.
    fn definition(&self, _: &JobContext) -> Result<Option<Definition>> {
        let (Opened { table, columns, width, .. }, name) = (self.opened()?, self.place.name()?);
        let (columns, ids) = (&columns[..*width], &table.metadata.schema().identifier_field_ids);
        let mut defined = Definition::new("iceberg", &datax_arrow_engine::Table::new(&name.name));
        defined.columns.extend(columns.iter().map(|column| definition::Column {
            name: column.name.clone(),
            declared: column.kind.to_string(),
            has: Trait::of(&column.field()),
            is_required: column.required,
            ..definition::Column::default()
        }));
        let part = |id: &i32| {
            let column = columns.iter().find(|column| column.id == *id)?.name.clone();
            Some(KeyPart { column, ..KeyPart::default() })
        };
        if let Some(parts) =
            ids.iter().map(part).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
        {
            defined.indexes.push(Index {
                parts,
                is_unique: true,
                is_primary: true,
                ..Index::default()
            });
        }
        Ok(Some(defined))
    }

    fn inventory(&self, _: &JobContext) -> Result<Option<Arc<Inventory>>> {
        Ok(None)
    }
}
