//! Writes any format to any store.
//!
//! Tasks stage their files, each under a name of its own, so a late attempt cannot overwrite its
//! replacement. The commit publishes them all, and only then deletes the old ones. It is not atomic:
//! for a moment a reader may see both. But a job that fails before it leaves the old files alone.

mod target;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{
    Batch, Guarantee, Input, JobContext, Published, PublishedFile, Result, TaskLayout, Want, Wants,
    Writer,
};
use serde::{Deserialize, Serialize};
use target::{Target, WriteMode};

use crate::format::WriteFormat;
use crate::partition::{Partitioning, Router};
use crate::store::{Address, SUCCESS_FILE, Staged, join, split_path};

pub(crate) struct FileWriter<F> {
    target: Target,
    folder: Address,
    format: F,
    partitioning: Partitioning,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct StagedFile {
    staged: Staged,
    /// Its folder below the job's, such as `day=2031-01-02`. Empty without `partitionBy`.
    partition: String,
    records: u64,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Commit {
    publish: Vec<StagedFile>,
    /// Fixed before the first publish, so that a replay cannot take new files for old ones.
    delete: Vec<String>,
}

impl<F> FileWriter<F> {
    pub fn new(target: Target, format: F) -> Result<Self> {
        target.check()?;
        let folder = Address::parse(&target.path).map_err(|error| error.key("path"))?;
        Ok(Self { target, folder, format, partitioning: Partitioning::default() })
    }
}

impl<F: WriteFormat> Writer for FileWriter<F> {
    type Receipt = Vec<StagedFile>;
    type Commit = Commit;

    fn init(&mut self, offered: &SchemaRef, _: &JobContext) -> Result<Wants> {
        self.folder.store.check_writable(&self.folder.path).map_err(|error| error.key("path"))?;
        self.target.replaced_files(&self.folder, &BTreeSet::new())?;
        match self.target.partition_by.is_empty() {
            true => self.format.wants(offered),
            false => self.partition(offered),
        }
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn layout(&self) -> TaskLayout {
        if self.target.single_file { TaskLayout::Single } else { TaskLayout::Free }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        let Address { store, path } = &self.folder;
        if self.target.write_mode == WriteMode::OverwritePartitions {
            return Ok(vec![format!(
                "every data file in the partitions of {} that get rows",
                store.display(path)
            )]);
        }
        Ok(self
            .target
            .replaced_files(&self.folder, &BTreeSet::new())?
            .iter()
            .map(|path| store.display(path))
            .collect())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Vec<StagedFile>> {
        let mut files = Vec::new();
        let outcome = self.write_files(input, &mut files);
        if outcome.is_err() {
            self.discard(&files).unwrap_or_else(|error| input.job().warn(error.message()));
        }
        outcome.map(|()| files)
    }

    fn seal(&self, receipts: Vec<Vec<StagedFile>>, _: &JobContext) -> Result<Commit> {
        let (mut publish, mut empty): (Vec<_>, Vec<_>) =
            receipts.into_iter().flatten().partition(|file| file.records > 0);
        let mut delete = self.target.replaced_files(&self.folder, &partitions(&publish))?;
        if self.target.generate_empty_file && self.target.partition_by.is_empty() {
            let kept = match F::EMPTY_FILE_PER_TASK {
                true => empty.len(),
                false => usize::from(publish.is_empty()).min(empty.len()),
            };
            publish.extend(empty.drain(..kept));
        }
        self.discard(&empty)?;
        delete.retain(|old| {
            !self.target.single_file || publish.iter().all(|new| new.staged.path != *old)
        });
        Ok(Commit { publish, delete })
    }

    fn commit(&self, Commit { publish, delete }: Commit, job: &JobContext) -> Result<Published> {
        let Address { store, path: root } = &self.folder;
        let marker = self.target.success_file.then(|| join(root, SUCCESS_FILE));
        marker.iter().try_for_each(|stale| store.delete(stale))?;
        let staged: Vec<Staged> = publish.iter().map(|file| file.staged.clone()).collect();
        if let Err(error) = store.publish(&staged) {
            // Nothing old is gone yet, so taking the new files back leaves the target as it was.
            for file in staged.iter().filter(|_| !self.target.single_file) {
                self.remove(&file.path).unwrap_or_else(|error| job.warn(error.message()));
            }
            return Err(error);
        }
        for old in &delete {
            self.remove(old)
                .map_err(|error| error.at("the new files are in place beside old ones"))?;
        }
        marker
            .iter()
            .try_for_each(|marker| store.publish(&[store.stage(root, marker)?.finish()?]))?;

        let mut published = Published::default();
        published
            .partitions
            .extend(partitions(&publish).into_iter().filter(|folder| !folder.is_empty()));
        published.files.extend(publish.into_iter().map(
            |StagedFile { staged, records, .. }| PublishedFile {
                path: store.display(&staged.path),
                records,
                bytes: staged.size,
            },
        ));
        Ok(published)
    }

    fn abort(&self, receipts: Vec<Vec<StagedFile>>, _: &JobContext) -> Result<()> {
        receipts.iter().try_for_each(|files| self.discard(files))
    }
}

impl<F: WriteFormat> FileWriter<F> {
    /// Sets the partition columns aside, and asks the format about the others.
    fn partition(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let fields = offered.fields();
        // A list of another length describes only the columns of the files.
        let lists_all = self.format.listed_columns() == fields.len();
        let name = |index| {
            self.format
                .column_name(index)
                .filter(|_| lists_all)
                .unwrap_or(offered.field(index).name())
        };
        let names: Vec<&str> = (0..fields.len()).map(name).collect();
        self.partitioning = Partitioning::new(&self.target.partition_by, &names)
            .map_err(|error| error.key("partitionBy"))?;
        let keys: BTreeSet<usize> = self.partitioning.keys().collect();
        keys.iter().rev().filter(|_| lists_all).for_each(|key| self.format.leave_out(*key));

        let mut columns =
            self.format.wants(&Arc::new(offered.project(&self.partitioning.stored)?))?.columns;
        for key in keys {
            // DataX's `double` keeps its spelling only as text.
            columns.insert(
                key,
                if *fields[key].data_type() == DataType::Float64 { Want::Text } else { Want::Any },
            );
        }
        Ok(Wants::new(columns))
    }

    fn write_files(&self, input: &mut Input<'_>, files: &mut Vec<StagedFile>) -> Result<()> {
        let mut router = Router::new(&self.partitioning, input)?;
        while let Some(partition) = router.next_partition(input)? {
            let mut next = router.next_batch(input)?;
            files.push(self.write_file(&partition, &mut next, &mut router, input)?);
            while next.is_some() {
                files.push(self.write_file(&partition, &mut next, &mut router, input)?);
            }
        }
        Ok(())
    }

    /// Writes from `next` on until the file is full, and leaves the rows after that in `next`.
    fn write_file(
        &self,
        partition: &str,
        next: &mut Option<Batch>,
        router: &mut Router<'_>,
        input: &mut Input<'_>,
    ) -> Result<StagedFile> {
        let limit = self.target.max_file_size.map_or(u64::MAX, |size| size.0);
        let mut staging = self.folder.store.stage(&self.folder.path, &self.new_path(partition))?;
        let mut encoder = self.format.encoder(&router.schema, &mut staging, input.job())?;
        let mut records = 0;
        while let Some(batch) = next.take_if(|_| records == 0 || encoder.size() < limit) {
            // The size in memory stands in for the size on disk, which is known only afterwards.
            let room = limit.saturating_sub(encoder.size()).max(limit / 64);
            let rows = batch.num_rows();
            let fit = (rows as f64 * room as f64 / batch.num_bytes().max(1) as f64) as usize;
            let fit = fit.clamp(1, rows);
            if fit < rows {
                records += encoder.write(&batch.slice(0, fit), input)? as u64;
                *next = Some(batch.slice(fit, rows - fit));
            } else {
                records += encoder.write(&batch, input)? as u64;
                drop(batch);
                *next = router.next_batch(input)?;
            }
        }
        encoder.finish()?;
        Ok(StagedFile { staged: staging.finish()?, partition: partition.to_owned(), records })
    }

    fn new_path(&self, partition: &str) -> String {
        let Target { file_name, single_file, .. } = &self.target;
        let id = uuid::Uuid::new_v4().to_string().replace('-', "_");
        let unique = format!("{file_name}__{id}{}", self.format.extension());
        join(&join(&self.folder.path, partition), if *single_file { file_name } else { &unique })
    }

    /// Deletes a file, and the partition folders that this leaves empty.
    fn remove(&self, path: &str) -> Result<()> {
        self.folder.store.delete(path)?;
        let folders =
            std::iter::successors(Some(split_path(path).0), |folder| Some(split_path(folder).0));
        folders
            .take_while(|folder| folder.len() > self.folder.path.len())
            .for_each(|folder| self.folder.store.prune(folder));
        Ok(())
    }

    fn discard(&self, files: &[StagedFile]) -> Result<()> {
        files.iter().try_for_each(|file| self.folder.store.discard(&file.staged))
    }
}

fn partitions(files: &[StagedFile]) -> BTreeSet<String> {
    files.iter().map(|file| file.partition.clone()).collect()
}
