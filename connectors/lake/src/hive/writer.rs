//! Writes a table's files as any others, and then registers them.

use std::sync::OnceLock;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, MakeAnother, PlannedLoad,
    PositionKey, PositionStore, Published, ReadBack, Rerun, Result, Stored, Table, TableTarget,
    Verifier, Wants, Writer, WriterAbilities, fail_point, in_parallel,
};
use datax_arrow_file::{
    FileWriter, HdfsWriterParams, HiveFormat, StagedFile, WriteMode, hdfs_writer,
};
use datax_arrow_store::join;
use serde::{Deserialize, Serialize};

use super::design::TableParams;
use super::hdfs::{self, TableKey};
use super::place::{FOLDERS_AT_ONCE, Place, PlaceParams};
use super::registration::Registration;
use super::shape::Shape;
use crate::metastore::{HivePartition, MetastoreParams};

/// Who says where the files go, and what is in them.
enum Origin {
    /// The job, as in DataX. It may name their table.
    Job(Option<Place>, HiveFormat),
    Metastore(Place, TableParams),
}

pub(super) struct HiveWriter {
    origin: Origin,
    files: OnceLock<FileWriter>,
    /// After `init`, with whether the table is still to be made.
    shape: Option<(Shape, bool)>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Commit {
    #[serde(flatten)]
    files: datax_arrow_file::Commit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    registration: Option<Registration>,
}

impl HiveWriter {
    pub fn of_table((place, params): (PlaceParams, TableParams), _: &JobContext) -> Result<Self> {
        Ok(Self {
            origin: Origin::Metastore(Place::new(place)?, params),
            files: OnceLock::new(),
            shape: None,
        })
    }

    pub fn of_folder(
        (params, key, login): (HdfsWriterParams, TableKey, MetastoreParams),
        job: &JobContext,
    ) -> Result<Self> {
        let (files, format) = hdfs_writer(params, job)?;
        let place = key
            .hive_table
            .map(|url| Place::parse(&url, login, files.storage().clone()))
            .transpose();
        Ok(Self {
            origin: Origin::Job(place.map_err(|error| error.key("hiveTable"))?, format),
            files: files.into(),
            shape: None,
        })
    }

    fn place(&self) -> Option<&Place> {
        match &self.origin {
            Origin::Job(place, _) => place.as_ref(),
            Origin::Metastore(place, _) => Some(place),
        }
    }

    fn mode(&self) -> Option<WriteMode> {
        if let Origin::Metastore(_, params) = &self.origin { Some(params.write_mode) } else { None }
    }

    /// A process that only commits or clears up has had no `init`.
    fn files(&self, job: &JobContext) -> Result<&FileWriter> {
        match (self.files.get(), &self.origin) {
            (None, Origin::Metastore(place, params)) => {
                let files = params.without_columns(place, job)?;
                Ok(self.files.get_or_init(|| files))
            }
            (files, _) => files.ok_or_else(|| Error::new("the writer has no folder")),
        }
    }

    /// Whether a table that the metastore has located has rows, or its folder has files.
    fn has_rows(&self, job: &JobContext) -> Result<bool> {
        Ok(!self.files(job)?.is_empty(job)? || self.has_filled_partition(job)?)
    }

    fn has_filled_partition(&self, job: &JobContext) -> Result<bool> {
        let Origin::Metastore(place, _) = &self.origin else { return Ok(false) };
        let Some(table) = place.load(job)?.filter(|it| !it.partition_keys().is_empty()) else {
            return Ok(false);
        };
        for names in place.metastore.partition_names(&table, job)?.chunks(FOLDERS_AT_ONCE) {
            let has_files = |it: HivePartition| place.holds_files(it.descriptor().location(), job);
            if in_parallel(
                place.metastore.partitions(&table, names, job)?,
                FOLDERS_AT_ONCE,
                has_files,
            )?
            .contains(&true)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Writer for HiveWriter {
    type Receipt = Vec<StagedFile>;
    type Commit = Commit;

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none()
            .with_identity()
            .with_tables()
            .with_load_plan()
            .with_positions()
            .with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        let (place, params) = match (&self.origin, self.files.get_mut()) {
            (Origin::Metastore(place, params), _) => (place, params),
            (Origin::Job(place, format), files) => {
                let files = files.ok_or_else(|| Error::new("the writer has no folder"))?;
                let wants = files.init(offered, job)?;
                self.shape = place
                    .as_ref()
                    .map(|it| hdfs::shape(it, (files, format), (offered, &wants), job))
                    .transpose()?;
                return Ok(wants);
            }
        };
        let (files, shape, wants) = params.init(place, offered, job)?;
        (self.files, self.shape) = (files.into(), Some(shape));
        Ok(wants)
    }

    fn check_free(&self, job: &JobContext) -> Result<()> {
        if let (Some(WriteMode::NonConflict), Some(place)) = (self.mode(), self.place())
            && self.has_rows(job)?
        {
            return Err(Error::new(format!("{place} has rows already, or its folder has files")).key("writeMode").help(
                "use `--mode append`, `--mode overwrite` or `--mode overwrite-partitions`; in a job, the `writeMode` of that name",
            ));
        }
        self.files(job)?.check_free(job)
    }

    fn check_rights(&self, job: &JobContext) -> Result<()> {
        self.files(job)?.check_rights(job)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn removals(&self, job: &JobContext) -> Result<Vec<String>> {
        self.files(job)?.removals(job)
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Vec<StagedFile>> {
        self.files(input.job())?.write(input)
    }

    fn seal(&self, receipts: Vec<Vec<StagedFile>>, job: &JobContext) -> Result<Commit> {
        let writer = self.files(job)?;
        let files = writer.seal(receipts, job)?;
        let Some((place, (shape, _))) = self.place().zip(self.shape.clone()) else {
            return Ok(Commit { files, registration: None });
        };
        let above = if self.mode().is_some() {
            String::new()
        } else {
            hdfs::table_folder(writer.folder()).1
        };
        let folders = files
            .partitions()
            .iter()
            .map(|it| join(&above, it).trim_end_matches('/').to_owned())
            .collect();
        let drops_others = self.mode() == Some(WriteMode::Overwrite);
        let registration = Registration { shape, folders, drops_others };
        let table = place.load(job)?;
        // Hive's own `INSERT OVERWRITE` would keep it, so the job may be a backfill.
        if let Some(table) = table.as_ref().filter(|_| self.mode() == Some(WriteMode::Truncate))
            && let Some(other) = registration.others(place, table, job)?.first()
        {
            return Err(Error::new(format!("the partition {other} would be deleted, and get no rows")).key("writeMode").help(
                "`--mode overwrite-partitions` keeps the partitions that get no rows, and `--mode overwrite-all` \
                 deletes them (`overwritePartitions` and `overwrite` in a job)",
            ));
        }
        match table {
            _ if self.mode() == Some(WriteMode::Append) => {
                registration.check_no_files_return(place, job)?
            }
            Some(table) => drop(registration.compare(place, &table, job)?),
            None => {}
        }
        Ok(Commit { files, registration: Some(registration) })
    }

    fn commit(
        &self,
        Commit { files, registration }: Commit,
        job: &JobContext,
    ) -> Result<Published> {
        let registration = registration.zip(self.place());
        // The watermark moves with the files, and no later run would register them.
        if let Some((registration, place)) = registration.as_ref().filter(|_| job.is_incremental())
        {
            registration.register(place, job)?;
        }
        let published = self.files(job)?.commit(files, job)?;
        if let Some((registration, place)) = registration {
            fail_point("before-registering");
            registration.register(place, job)?;
        }
        Ok(published)
    }

    fn withdraw(&self, commit: Commit, job: &JobContext) -> Result<bool> {
        self.files(job)?.withdraw(commit.files, job)
    }

    fn abort(&self, receipts: Vec<Vec<StagedFile>>, job: &JobContext) -> Result<()> {
        if receipts.is_empty() { Ok(()) } else { self.files(job)?.abort(receipts, job) }
    }
}

impl Identified for HiveWriter {
    fn identity(&self) -> Identity {
        match (&self.origin, self.files.get()) {
            (Origin::Job(..), Some(files)) => files.identity(),
            _ => Identity::of(self.place().map(Place::identity).unwrap_or_default()),
        }
    }
}

impl PlannedLoad for HiveWriter {
    fn load_plan(&self) -> LoadPlan {
        let mut plan = self.files.get().map(FileWriter::load_plan).unwrap_or_default();
        if self.mode() == Some(WriteMode::NonConflict) {
            plan.rerun = Rerun::Refuses;
        }
        if let Some((place, (shape, true))) = self.place().zip(self.shape.as_ref()) {
            plan.statements.push(shape.statement(place));
        }
        plan
    }
}

impl TableTarget<Self> for HiveWriter {
    fn writers(
        &self,
        tables: &[Table],
        make: MakeAnother<'_, Self>,
        job: &JobContext,
    ) -> Result<Vec<Self>> {
        let mut names = std::collections::HashSet::new();
        let mut place_of = |own: &Place, table: &Table| {
            let pattern = if own.name.is_empty() { Table::PLACEHOLDER } else { &own.name };
            let place = own.with_name(
                &pattern.replace(Table::PLACEHOLDER, &table.to_string().replace('.', "_")),
            );
            match names.insert(place.name.clone()) {
                true => Ok(place),
                false => Err(Error::new(format!("two tables would both become {place}"))
                    .help("put `@table` in the table's name")),
            }
        };
        match &self.origin {
            Origin::Metastore(own, params) => {
                let mut writer = |table| {
                    let (place, mut params) = (place_of(own, table)?, params.clone());
                    params.location = params.location.map(|folder| join(&folder, &place.name));
                    Ok(Self {
                        origin: Origin::Metastore(place, params),
                        files: OnceLock::new(),
                        shape: None,
                    })
                };
                tables.iter().map(&mut writer).collect()
            }
            Origin::Job(own, format) => {
                let another = || {
                    make()?.files.into_inner().ok_or_else(|| Error::new("the writer has no folder"))
                };
                let writer = |(files, table): (FileWriter, _)| {
                    let place = own.as_ref().map(|own| place_of(own, table)).transpose()?;
                    Ok(Self {
                        origin: Origin::Job(place, format.clone()),
                        files: files.into(),
                        shape: None,
                    })
                };
                self.files(job)?
                    .writers(tables, &another, job)?
                    .into_iter()
                    .zip(tables)
                    .map(writer)
                    .collect()
            }
        }
    }
}

impl PositionStore for HiveWriter {
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>> {
        self.files(job)?.stored(key, job)
    }

    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>> {
        match (&self.shape, self.mode()) {
            // The files of a table that has been dropped are still in its folder.
            (Some((shape, _)), Some(_)) if !shape.partition_keys.is_empty() => {
                self.has_filled_partition(job).map(Some)
            }
            _ => self.files(job)?.holds_rows(job),
        }
    }
}

impl Verifier for HiveWriter {
    fn check_readable(&self, job: &JobContext) -> Result<()> {
        self.files(job)?.check_readable(job)
    }

    fn check_alone(&self, job: &JobContext) -> Result<()> {
        match (self.mode(), self.place()) {
            (Some(WriteMode::Append), Some(place)) if self.has_rows(job)? => {
                Err(Error::new(format!("cannot verify: {place} has rows already"))
                    .help("overwrite it, or run the job without verifying"))
            }
            _ => self.files(job)?.check_alone(job),
        }
    }

    fn is_empty(&self, job: &JobContext) -> Result<bool> {
        Ok(!self.has_rows(job)?)
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        self.files(input.job())?.rehearse(input)
    }

    fn read_back(&self, partitions: &[String], job: &JobContext) -> Result<ReadBack> {
        let read_back = self.files(job)?.read_back(partitions, job)?;
        Ok(match (&self.shape, self.mode()) {
            (Some((shape, _)), Some(_)) => read_back.named(
                shape.columns.iter().chain(&shape.partition_keys).map(|it| it.0.clone()).collect(),
            ),
            _ => read_back,
        })
    }
}
