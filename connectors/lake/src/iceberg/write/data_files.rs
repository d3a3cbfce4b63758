//! New data files. They lie side by side in one folder, since only the metadata knows partitions.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, SchemaRef};
use datax_arrow_engine::{Batch, Error, JobContext, Rejection, Result};
use datax_arrow_file::Spill;
use datax_arrow_formats::parquet::{Codec, FileEncoder};
use datax_arrow_store::{Address, Entry, Staged, Staging, Store, join};
use serde::{Deserialize, Serialize};

use super::design::Design;
use super::metrics;
use super::params::WriteParams;
use super::partitioning::Partitions;
use crate::iceberg::catalog::Table;
use crate::iceberg::spec::{Column, DataFile, Partition, Schema};
use crate::locations::Locations;

/// An upsert rewrites whole files, so they are smaller than Iceberg's own 512 MiB.
const FILE_BYTES: u64 = 128 << 20;

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct NewFile {
    pub staged: Staged,
    pub file: DataFile,
}

pub(super) struct OpenFile {
    staging: Box<dyn Staging>,
    file: DataFile,
}

impl OpenFile {
    pub fn so_far(&self) -> NewFile {
        NewFile { staged: self.staging.staged().clone(), file: self.file.clone() }
    }
}

pub(super) fn stored_schema(schema: &Schema) -> SchemaRef {
    Arc::new(arrow::datatypes::Schema::new(Fields::from_iter(
        schema.fields.iter().map(Column::stored_field),
    )))
}

/// Dropped before [`Self::into_written`], it discards them.
pub(super) struct DataFiles<'a> {
    table: &'a Table,
    design: &'a Design,
    job: &'a JobContext,
    pub schema: SchemaRef,
    codec: Codec,
    most_bytes: u64,
    written: Mutex<Vec<NewFile>>,
}

impl<'a> DataFiles<'a> {
    pub fn new(
        table: &'a Table,
        design: &'a Design,
        params: &WriteParams,
        job: &'a JobContext,
    ) -> Result<Self> {
        let codec =
            table.metadata.property("write.parquet.compression-codec").map(str::to_lowercase);
        let codec = codec.and_then(|name| serde_json::from_value(name.into()).ok());
        let bytes =
            table.metadata.property("write.target-file-size-bytes").and_then(|it| it.parse().ok());
        let bytes = params.max_file_size.map(|size| size.0).or(bytes).unwrap_or(FILE_BYTES);
        let store = table.locations.address(&table.folder("data"), job)?.store;
        Ok(Self {
            table,
            design,
            job,
            schema: stored_schema(&design.schema),
            codec: params.compress.or(codec).unwrap_or_default(),
            most_bytes: bytes.min(store.largest_file() / 4 * 3),
            written: Mutex::default(),
        })
    }

    pub fn begin(&self, partition: Partition) -> Result<OpenFile> {
        let (folder, name) =
            (self.table.folder("data"), format!("{}.parquet", uuid::Uuid::new_v4()));
        let Address { store, path: root } = self.table.locations.address(&folder, self.job)?;
        let file = DataFile {
            path: join(&folder, &name),
            format: "PARQUET".to_owned(),
            partition,
            ..DataFile::default()
        };
        Ok(OpenFile { staging: store.stage(&root, &join(&root, &name))?, file })
    }

    /// Writes `next` and `more` until the file is full, and leaves the rows after that in `next`.
    pub fn fill(
        &self,
        file: OpenFile,
        next: &mut Option<RecordBatch>,
        mut more: impl FnMut() -> Result<Option<RecordBatch>>,
    ) -> Result<()> {
        self.encode(file, |encoder| {
            while let Some(records) = next.take() {
                encoder.append(&records)?;
                drop(records);
                *next = more()?;
                if encoder.size() >= self.most_bytes {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Ends the file once `write` has given it its rows. One without any is not kept.
    pub fn encode(
        &self,
        OpenFile { mut staging, mut file }: OpenFile,
        write: impl FnOnce(&mut FileEncoder<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut encoder =
            FileEncoder::standard(self.schema.fields(), self.codec, &mut staging, self.job)?;
        write(&mut encoder)?;
        metrics::describe(&mut file, &encoder.finish()?, &self.design.schema, &self.table.metadata);
        if file.records > 0 {
            let staged = staging.finish()?;
            let file = DataFile { size: staged.size, ..file };
            self.written
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(NewFile { staged, file });
        }
        Ok(())
    }

    /// Writes rows of any partitions, which `each_batch` shows to its argument.
    pub fn write_unsorted(
        &self,
        each_batch: impl FnOnce(&mut dyn FnMut(Batch) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let (mut partitions, Design { spec, schema, .. }) = (Partitions::default(), self.design);
        let mut spill = Spill::new(&self.schema, self.job.memory_per_channel() / 4);
        each_batch(&mut |batch| {
            let mut rejections = Vec::new();
            let numbers = partitions.assign(&batch.records, (spec, schema), &mut rejections)?;
            refuse_any(&batch, rejections)?;
            // It keeps no rows of the partition 0.
            spill.add(batch, numbers.into_iter().map(|number| number + 1).collect())
        })?;
        for (number, partition) in (1..).zip(partitions.0) {
            let mut take = || Ok(spill.take(number)?.map(|batch| batch.records));
            let mut next = take()?;
            while next.is_some() {
                self.fill(self.begin(partition.clone())?, &mut next, &mut take)?;
            }
        }
        Ok(())
    }

    pub fn into_written(mut self) -> Vec<NewFile> {
        std::mem::take(self.written.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for DataFiles<'_> {
    fn drop(&mut self) {
        let written = self.written.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = discard(written, &self.table.locations, &self.job.uncancellable()) {
            self.job.warn(error.message());
        }
    }
}

/// A row that the table has already cannot be left out as a dirty one.
pub(super) fn refuse_any(batch: &Batch, rejections: Vec<Rejection>) -> Result<()> {
    let first = rejections.into_iter().next();
    first.map_or(Ok(()), |it| Err(Error::new(it.reason).at(batch.origin.locate(it.row))))
}

pub(super) fn publish(files: &[NewFile], locations: &Locations, job: &JobContext) -> Result<()> {
    on_their_stores(files, locations, job, |store, staged| store.publish(staged))
}

/// Removes those that are still staged.
pub(super) fn discard(files: &[NewFile], locations: &Locations, job: &JobContext) -> Result<()> {
    on_their_stores(files, locations, job, |store, staged| store.discard(staged))
}

/// Removes them, published or not. No snapshot may have them, or come to have them.
pub(super) fn delete(files: &[NewFile], locations: &Locations, job: &JobContext) -> Result<()> {
    on_their_stores(files, locations, job, |store, staged| {
        store.discard(staged)?;
        store.delete(&Vec::from_iter(staged.iter().map(|it| Entry::file(&it.path, it.size, ""))))
    })
}

fn on_their_stores(
    files: &[NewFile],
    locations: &Locations,
    job: &JobContext,
    work: impl Fn(&dyn Store, &[Staged]) -> Result<()>,
) -> Result<()> {
    fn server(it: &NewFile) -> Option<&str> {
        it.file.path.strip_suffix(&it.staged.path)
    }
    for same in files.chunk_by(|a, b| server(a) == server(b)) {
        let store = locations.address(&same[0].file.path, job)?.store;
        work(store.as_ref(), &Vec::from_iter(same.iter().map(|it| it.staged.clone())))?;
    }
    Ok(())
}
