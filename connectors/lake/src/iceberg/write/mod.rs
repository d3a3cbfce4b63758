//! Writes a table. Tasks stage data files, and one commit adds them all.

mod commit;
mod data_files;
mod deletes;
mod design;
mod key_range;
mod metrics;
mod mirror;
mod params;
mod partitioning;
mod positions;
mod refusals;
mod removal;
mod snapshot;
mod task;
mod upsert;
mod verify;

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    DefinedSource, Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan,
    MakeAnother, PlannedLoad, Published, Rerun, Result, TableCreator, TableTarget, TaskLayout,
    Undefined, Wants, Writer, WriterAbilities,
};
use serde::{Deserialize, Serialize};

use self::commit::Commit;
use self::data_files::NewFile;
use self::deletes::Deletes;
use self::design::Design;
use self::mirror::Window;
use self::params::{WriteMode, WriteParams};
use self::removal::Removal;
use super::catalog::{CatalogParams, NewTable, Place, Table};

/// Without these, a table that is loaded every hour would keep a copy of its history for each hour.
const NEW_PROPERTIES: [(&str, &str); 1] = [("write.metadata.delete-after-commit.enabled", "true")];

pub(crate) struct IcebergWriter {
    place: Place,
    params: WriteParams,
    design: Option<Design>,
    /// As `init` has found it, or else its draft, from when that is first needed.
    table: Mutex<Option<Table>>,
    /// The changes since the last commit, if it is a mirror.
    window: Mutex<Window>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Receipt {
    /// Stands for the columns and the partitions that the files were written for.
    design: u64,
    /// The table's last sequence number when the task's process began.
    sequence: i64,
    files: Vec<NewFile>,
}

impl IcebergWriter {
    pub fn new((catalog, params): (CatalogParams, WriteParams), job: &JobContext) -> Result<Self> {
        Ok(Self::at(Place::new(catalog, job)?, params))
    }

    fn at(place: Place, params: WriteParams) -> Self {
        Self { place, params, design: None, table: Mutex::default(), window: Mutex::default() }
    }

    fn design(&self) -> Result<&Design> {
        self.design.as_ref().ok_or_else(|| Error::new("the table has not been opened"))
    }

    fn table(&self, job: &JobContext) -> Result<Table> {
        let mut known = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = &*known {
            return Ok(table.clone());
        }
        let Design { schema, last_column_id, spec, .. } = self.design()?;
        let mut properties =
            NEW_PROPERTIES.map(|(key, value)| (key.to_owned(), value.to_owned())).to_vec();
        properties.extend(self.params.properties.clone());
        let new = NewTable {
            schema,
            last_column_id: *last_column_id,
            spec,
            properties: properties.into_iter().collect(),
        };
        let draft = self.place.catalog.draft(self.place.name()?, &new, job)?;
        Ok(known.insert(Table::new(draft, None, &self.place.locations)).clone())
    }

    fn has_data(&self, job: &JobContext) -> Result<bool> {
        self.place.load(job)?.map_or(Ok(false), |table| table.has_data(job))
    }
}

impl Writer for IcebergWriter {
    type Receipt = Receipt;
    type Commit = Commit;

    fn abilities() -> WriterAbilities<Self> {
        let abilities = WriterAbilities::none().with_identity().with_tables().with_creation();
        abilities.with_load_plan().with_positions().with_changes().with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        self.init_like(offered, &Undefined, job)
    }

    fn check_free(&self, job: &JobContext) -> Result<()> {
        let (name, mode) = (self.place.name()?, self.params.write_mode);
        let is_shared = !job.claim_target(&self.place.identity());
        if is_shared && (mode != WriteMode::Append || self.design()?.changes_table()) {
            return Err(Error::new(format!("the job writes {name} twice"))
                .help("read both sources with one reader, or give the second a job of its own"));
        }
        if mode == WriteMode::NonConflict && self.has_data(job)? {
            return Err(refusals::has_rows(name, job));
        }
        Ok(())
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn removals(&self, job: &JobContext) -> Result<Vec<String>> {
        let name = self.place.name()?;
        Ok(match self.params.write_mode {
            WriteMode::Overwrite if job.is_incremental() || self.has_data(job)? => {
                vec![format!("every row of {name}")]
            }
            WriteMode::OverwritePartitions => {
                vec![format!("every row in the partitions of {name} that get rows")]
            }
            _ => Vec::new(),
        })
    }

    fn prepare(&self, _: &JobContext) -> Result<()> {
        let statements = self.design()?.statements(self.place.name()?);
        for change in statements.iter().filter(|statement| statement.starts_with("ALTER")) {
            tracing::info!("the commit will {change}");
        }
        Ok(())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Receipt> {
        let (design, table) = (self.design()?, self.table(input.job())?);
        let receipt = |files| Receipt {
            design: design.digest(),
            sequence: table.metadata.last_sequence_number,
            files,
        };
        let files = task::write(&table, design, &self.params, &receipt, input)?;
        Ok(receipt(files))
    }

    fn seal(&self, receipts: Vec<Receipt>, job: &JobContext) -> Result<Commit> {
        let (design, mut table) = (self.design()?, self.table(job)?);
        if receipts.iter().any(|receipt| receipt.design != design.digest()) {
            return Err(refusals::has_other_columns(self.place.name()?)
                .help("run the job again with `--restart`"));
        }
        let sequences = receipts.iter().map(|receipt| receipt.sequence);
        let mut sequence = sequences.fold(table.metadata.last_sequence_number, i64::min);
        let mut added: Vec<NewFile> =
            receipts.into_iter().flat_map(|receipt| receipt.files).collect();
        let mut superseded = Vec::new();
        let removal = match self.params.write_mode {
            WriteMode::Append => Removal::Nothing,
            WriteMode::NonConflict => Removal::MustBeEmpty,
            WriteMode::Overwrite => Removal::All,
            WriteMode::OverwritePartitions => Removal::Partitions,
            WriteMode::Upsert => {
                // The later it looks, the fewer commits of others can get in its way.
                table = self.place.load(job)?.unwrap_or(table);
                sequence = table.metadata.last_sequence_number;
                let upsert = upsert::rewrite(
                    (&table, table.metadata.current()),
                    design,
                    &self.params,
                    (added, Deletes::default()),
                    job,
                )?;
                (added, superseded) = (upsert.added, upsert.superseded);
                upsert.removal
            }
        };
        let sealed = commit::Sealed { table: &table, design, sequence, removal, added, superseded };
        Ok(Commit::new(sealed))
    }

    fn commit(&self, commit: Commit, job: &JobContext) -> Result<Published> {
        commit.run(&self.place, job)
    }

    fn withdraw(&self, commit: Commit, job: &JobContext) -> Result<bool> {
        commit.withdraw(&self.place, job)
    }

    fn abort(&self, receipts: Vec<Receipt>, job: &JobContext) -> Result<()> {
        let files: Vec<NewFile> = receipts.into_iter().flat_map(|receipt| receipt.files).collect();
        data_files::discard(&files, &self.place.locations, job)
    }
}

impl TableCreator for IcebergWriter {
    fn init_like(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<Wants> {
        self.adopt_capture(offered, job)?;
        let table = self.place.load(job)?;
        if table.is_none() && self.params.create_table == Some(false) {
            return Err(self.place.missing(job));
        }
        if table.as_ref().is_some_and(|table| table.is_read_only) {
            return Err(Error::new(format!(
                "{} does not number its versions, and can only be read",
                self.place.identity()
            ))
            .help("write it through its own catalog, or copy it to a new table"));
        }
        let metadata = table.as_ref().map(|table| &table.metadata);
        let (design, wants) = Design::new(metadata, offered, source, &self.params, job)?;
        (self.design, self.table) = (Some(design), Mutex::new(table));
        Ok(wants)
    }

    fn plan_schema(&self, _: &JobContext) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

impl Identified for IcebergWriter {
    fn identity(&self) -> Identity {
        Identity::of(self.place.identity())
    }
}

impl PlannedLoad for IcebergWriter {
    fn load_plan(&self) -> LoadPlan {
        let merges_rows = self.params.write_mode == WriteMode::Upsert;
        let statements = self.design.as_ref().zip(self.place.name().ok());
        LoadPlan {
            layout: if merges_rows { TaskLayout::Keyed } else { TaskLayout::Free },
            merges_rows,
            rerun: match self.params.write_mode {
                WriteMode::Append | WriteMode::Upsert => Rerun::Adds,
                WriteMode::NonConflict => Rerun::Refuses,
                WriteMode::Overwrite | WriteMode::OverwritePartitions => Rerun::Replaces,
            },
            statements: statements
                .map(|(design, name)| design.statements(name))
                .unwrap_or_default(),
            ..LoadPlan::default()
        }
    }
}

impl TableTarget<Self> for IcebergWriter {
    fn writers(
        &self,
        tables: &[datax_arrow_engine::Table],
        _: MakeAnother<'_, Self>,
        _: &JobContext,
    ) -> Result<Vec<Self>> {
        let (mut writers, mut taken) = (Vec::new(), HashSet::new());
        for table in tables {
            let place = self.place.for_source(table)?;
            if !taken.insert(place.identity().to_lowercase()) {
                return Err(Error::new(format!("two tables would both become {}", place.name()?))
                    .help(format!("leave {table} out, and copy it under another name")));
            }
            writers.push(Self::at(place, self.params.clone()));
        }
        Ok(writers)
    }
}
