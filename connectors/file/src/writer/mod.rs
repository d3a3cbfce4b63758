//! Writes any format to any store.
//!
//! Tasks stage their files, each under a name of its own, so a late attempt cannot overwrite its
//! replacement. The commit publishes them all, and only then deletes the old ones. It is not atomic:
//! for a moment a reader may see both. But a job that fails before it leaves the old files alone.

mod changes;
mod data_files;
mod lock;
mod old_files;
mod old_types;
mod position;
mod table;
mod target;
mod task;
mod verify;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{
    Deleted, Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, MakeAnother,
    PlannedLoad, Published, PublishedFile, Rerun, Result, Table, TableTarget, TaskLayout, Want,
    Wants, Writer, WriterAbilities, fail_point, in_parallel,
};
use datax_arrow_formats::WriteFormat;
use datax_arrow_store::{Address, Entry, SUCCESS_FILE, Staged, Stores, join, split_path};
use serde::{Deserialize, Serialize};

use self::lock::FolderLock;
use self::position::PositionFile;
pub use self::target::WriteMode;
pub(crate) use self::target::{Layout, MatchFiles, Names, Target};
use crate::lake;
use crate::partition::Partitioning;
use crate::tables::fill_in;

pub struct FileWriter {
    target: Target,
    folder: Address,
    format: Box<dyn WriteFormat>,
    partitioning: Partitioning,
    /// Of the columns in the files, and then of those in the folders.
    names: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct StagedFile {
    staged: Staged,
    /// Its folder below the job's, such as `day=2031-01-02`. Empty without `partitionBy`.
    partition: String,
    records: u64,
}

#[derive(Deserialize, Serialize)]
pub struct Commit {
    publish: Vec<StagedFile>,
    /// Files without rows that are not wanted after all.
    discard: Vec<StagedFile>,
    /// The old files when the commit was sealed.
    delete: Vec<Entry>,
    /// The new files of the job's other writers in this folder. With them, the commit can tell which
    /// files another job has published since it was sealed.
    #[serde(default)]
    siblings: Option<Vec<String>>,
    /// Those, or the namesake of a single file.
    #[serde(default)]
    deleted: Deleted,
}

impl FileWriter {
    pub(crate) fn new(
        target: Target,
        format: Box<dyn WriteFormat>,
        job: &JobContext,
    ) -> Result<Self> {
        target.check()?;
        let folder = Stores::new(&target.storage, job).address(&target.folder);
        let folder = folder.map_err(|error| error.key(target.key))?;
        if folder.store.is_local() {
            target.declare_local(&folder.path, job)?;
        }
        job.outputs().add(target.own_output(&folder)?);
        Ok(Self {
            target,
            folder,
            format,
            partitioning: Partitioning::default(),
            names: Vec::new(),
        })
    }
}

impl Writer for FileWriter {
    type Receipt = Vec<StagedFile>;
    type Commit = Commit;

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none()
            .with_identity()
            .with_tables()
            .with_load_plan()
            .with_positions()
            .with_changes()
            .with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        self.folder = self.folder.for_job(job);
        self.adopt_capture(offered, job)?;
        let Address { store, path } = &self.folder;
        store.check_writable(path).map_err(|error| error.key(self.target.key))?;
        lake::check_writable(&self.folder, self.target.layout.partition_by.len())
            .map_err(|error| error.key(self.target.key))?;
        let (fields, listed) = (offered.fields(), self.format.column_list().names());
        // A list of another length describes only the columns of the files.
        let (has_column_list, lists_all) = (!listed.is_empty(), listed.len() == fields.len());
        let name = |index: usize| {
            lists_all.then(|| listed[index]).flatten().unwrap_or(fields[index].name())
        };
        self.names = (0..fields.len()).map(name).map(str::to_owned).collect();
        let mut wants = if self.target.layout.partition_by.is_empty() || fields.is_empty() {
            self.format.wants(offered)?
        } else {
            self.partition(offered, lists_all)?
        };
        if !has_column_list {
            self.keep_old_types(offered, &mut wants, job)?;
        }
        Ok(wants)
    }

    fn check_free(&self, job: &JobContext) -> Result<()> {
        let Address { store, path } = &self.folder;
        let file = join(path, &self.target.names.single);
        if self.target.layout.single_file && !job.claim_target(&store.real_path(&file)) {
            return Err(Error::new(format!("the job writes {} twice", store.display(&file)))
                .key("fileName")
                .help("give each writer a file of its own, or read both sources with one reader"));
        }
        self.target.replaced_files(&self.folder, &BTreeSet::new(), job).map(drop)
    }

    fn check_rights(&self, job: &JobContext) -> Result<()> {
        let deletes = self.needs_lock() || job.is_incremental();
        self.folder.store.check_rights(&self.folder.path, deletes)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn removals(&self, job: &JobContext) -> Result<Vec<String>> {
        let Address { store, path } = &self.folder;
        if self.target.layout.write_mode == WriteMode::OverwritePartitions {
            let folder = store.display(path);
            return Ok(vec![format!(
                "every data file in the partitions of {folder} that get rows"
            )]);
        }
        let old = self.target.replaced_files(&self.folder, &BTreeSet::new(), job)?;
        Ok(old.iter().map(|entry| store.display(&entry.path)).collect())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Vec<StagedFile>> {
        let mut files = Vec::new();
        let Err(error) = self.write_files(input, &mut files) else { return Ok(files) };
        let job = input.job();
        self.abort(vec![files], &job.uncancellable())
            .unwrap_or_else(|error| job.warn(error.message()));
        Err(error)
    }

    fn seal(&self, receipts: Vec<Vec<StagedFile>>, job: &JobContext) -> Result<Commit> {
        let layout = &self.target.layout;
        let (mut publish, mut empty): (Vec<_>, Vec<_>) =
            receipts.into_iter().flatten().partition(|file| file.records > 0);
        let (folder, written) = (self.folder.for_job(job), partitions(&publish));
        let mut delete = self.target.replaced_files(&folder, &written, job)?;
        if self.target.names.matching == MatchFiles::Format
            && layout.write_mode == WriteMode::Truncate
        {
            if layout.partition_by.is_empty() {
                data_files::check_partitions_are_not_forgotten(&folder, &delete, &self.names)?;
            } else {
                data_files::check_partitions_stay(&folder, &delete, &written)?;
            }
        }
        let mut deleted = Deleted::default();
        deleted.files = delete.len() as u64;
        deleted.bytes = delete.iter().filter(|old| !old.is_folder).map(|old| old.size).sum();
        if layout.generate_empty_file != Some(false) && layout.partition_by.is_empty() {
            let kept = match self.format.has_empty_file_per_task() {
                true => empty.len(),
                false => usize::from(publish.is_empty()).min(empty.len()),
            };
            publish.extend(empty.drain(..kept));
        }
        if let (true, [new]) = (layout.single_file, &mut publish[..]) {
            new.staged.replaces = delete.pop().map(|old| old.version);
        }
        folder.store.keep_permissions(&delete, &staged(&publish))?;
        let root = folder.store.real_path(&folder.path);
        for file in &publish {
            job.claim_target(&folder.store.real_path(&file.staged.path));
        }
        let mut siblings = job.others_targets();
        siblings.retain(|path| path.starts_with(&root));
        Ok(Commit { publish, discard: empty, delete, siblings: Some(siblings), deleted })
    }

    fn commit(&self, mut commit: Commit, job: &JobContext) -> Result<Published> {
        let folder = self.folder.for_job(job);
        let Address { store, path: root } = &folder;
        let position = job.advance().map(|it| (PositionFile::new(&folder, &it.key), it));
        let lock = match &position {
            Some((file, _)) => Some(FolderLock::take(&file.folder, job)?),
            None if self.needs_lock() => Some(FolderLock::take(&folder, job)?),
            None => None,
        };
        if position.is_none() {
            self.add_late_files(&mut commit, &folder, job)?;
        }
        let Commit { publish, discard, delete, deleted, .. } = commit;
        store.discard(&staged(&discard))?;
        let marker = self.target.layout.success_file.then(|| join(root, SUCCESS_FILE));
        if let Some(marker) = &marker {
            store.delete(store.stat_permitted(marker)?.as_slice())?;
        }
        match &position {
            Some((file, advance)) => file.commit(advance, &staged(&publish))?,
            None => store.publish(&staged(&publish))?,
        }
        fail_point("published");
        lock.as_ref().map_or(Ok(()), FolderLock::check)?;
        remove(&folder, &delete)
            .map_err(|error| error.at("the new files are in place beside old ones"))?;
        if let Some(marker) = marker {
            store.put(&marker, b"")?;
        }

        let mut published = Published::default();
        published.deleted = deleted;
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

    /// Old files go only once all new ones are there. Until then, taking those back loses nothing.
    fn withdraw(&self, Commit { publish, delete, .. }: Commit, job: &JobContext) -> Result<bool> {
        let folder = self.folder.for_job(job);
        let found =
            in_parallel(&publish, folder.store.requests(), |StagedFile { staged, .. }| {
                Ok(folder.store.stat(&staged.path)?.filter(|found| staged.is_published_as(found)))
            })?;
        let published: Vec<Entry> = found.into_iter().flatten().collect();
        let replaces =
            !delete.is_empty() || publish.iter().any(|file| file.staged.replaces.is_some());
        if (replaces || job.advance().is_some()) && published.len() == publish.len() {
            return Ok(false);
        }
        remove(&folder, &published).map(|()| true)
    }

    fn abort(&self, receipts: Vec<Vec<StagedFile>>, job: &JobContext) -> Result<()> {
        self.folder.store.for_job(job).discard(&staged(receipts.iter().flatten()))
    }
}

impl Identified for FileWriter {
    fn identity(&self) -> Identity {
        Identity::of(format!("{}/{}", self.folder.identity(), self.target.names.single))
    }
}

impl PlannedLoad for FileWriter {
    fn load_plan(&self) -> LoadPlan {
        let is_single = self.target.layout.single_file;
        let layout = if is_single { TaskLayout::Single } else { TaskLayout::Free };
        let rerun = match self.target.layout.write_mode {
            WriteMode::Append => Rerun::Adds,
            WriteMode::NonConflict => Rerun::Refuses,
            _ => Rerun::Replaces,
        };
        LoadPlan { layout, rerun, ..LoadPlan::default() }
    }
}

impl TableTarget<Self> for FileWriter {
    fn writers(
        &self,
        tables: &[Table],
        make: MakeAnother<'_, Self>,
        _: &JobContext,
    ) -> Result<Vec<Self>> {
        let Address { store, path } = &self.folder;
        let is_in_name = self.target.names.start.contains(Table::PLACEHOLDER);
        let empties_folder = matches!(
            self.target.layout.write_mode,
            WriteMode::Overwrite | WriteMode::OverwritePartitions
        ) && self.target.names.matching == MatchFiles::Name;
        if !path.contains(Table::PLACEHOLDER) && (!is_in_name || empties_folder) {
            let error = Error::new("the reader has many tables, and they would share these files");
            return Err(error
                .key(self.target.key)
                .help("put `@table` in the path, as in `lake/@table`"));
        }
        let writer = |table: &Table| {
            let mut writer = make()?;
            writer.folder = Address { store: store.clone(), path: fill_in(path, table) };
            if is_in_name {
                let names = &mut writer.target.names;
                (names.single, names.start) =
                    (fill_in(&names.single, table), fill_in(&names.start, table));
                // `order` must not take the files of `order_item` for its own.
                names.old_start.clone_from(&names.start);
            }
            Ok(writer)
        };
        tables.iter().map(writer).collect()
    }
}

impl FileWriter {
    /// A key for a store may have no right to delete, which a lease needs.
    fn needs_lock(&self) -> bool {
        match self.target.layout.write_mode {
            WriteMode::Append => false,
            WriteMode::NonConflict => self.folder.store.is_local(),
            // One rename replaces a single file.
            _ => !self.target.layout.single_file,
        }
    }

    /// Treats the files that another job has published since the seal as old ones.
    fn add_late_files(
        &self,
        commit: &mut Commit,
        folder: &Address,
        job: &JobContext,
    ) -> Result<()> {
        let (store, Layout { write_mode, single_file, .. }) = (&folder.store, &self.target.layout);
        let Some(siblings) = commit.siblings.take() else { return Ok(()) };
        if *write_mode == WriteMode::Append
            || (*single_file && *write_mode != WriteMode::NonConflict)
        {
            return Ok(());
        }
        let mut known: HashSet<String> = siblings.into_iter().chain(job.others_targets()).collect();
        known.extend(commit.delete.iter().map(|old| store.real_path(&old.path)));
        let own: HashMap<String, &Staged> = commit
            .publish
            .iter()
            .map(|it| (store.real_path(&it.staged.path), &it.staged))
            .collect();
        for file in self.target.own_files(folder, &partitions(&commit.publish))? {
            let path = store.real_path(&file.path);
            let is_own =
                own.get(&path).is_some_and(|it| !*single_file || it.is_published_as(&file));
            if is_own || known.contains(&path) {
                continue;
            }
            if *write_mode == WriteMode::NonConflict || job.is_source(&path) {
                let cause =
                    format!("another job has written {} meanwhile", store.display(&file.path));
                return Err(Error::new(cause).help("give each job a folder of its own"));
            }
            commit.deleted.files += 1;
            commit.deleted.bytes += file.size;
            commit.delete.push(file);
        }
        Ok(())
    }

    /// Sets the partition columns aside, and asks the format about the others.
    fn partition(&mut self, offered: &SchemaRef, lists_all: bool) -> Result<Wants> {
        let fields = offered.fields();
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        self.partitioning = Partitioning::new(&self.target.layout.partition_by, &names)
            .map_err(|error| error.key("partitionBy"))?;
        let in_order = self.partitioning.stored.iter().copied().chain(self.partitioning.keys());
        self.names = in_order.map(|index| names[index].to_owned()).collect();
        let keys: BTreeSet<usize> = self.partitioning.keys().collect();
        keys.iter()
            .rev()
            .filter(|_| lists_all)
            .for_each(|key| self.format.column_list().leave_out(*key));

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
}

/// Deletes files, and the partition folders that this leaves empty.
fn remove(Address { store, path: root }: &Address, files: &[Entry]) -> Result<()> {
    store.delete(files)?;
    let mut by_depth: BTreeMap<usize, BTreeSet<&str>> = BTreeMap::new();
    for file in files {
        let mut folder = split_path(&file.path).0;
        while folder.len() > root.len() {
            by_depth.entry(folder.matches('/').count()).or_default().insert(folder);
            folder = split_path(folder).0;
        }
    }
    for folders in by_depth.into_values().rev() {
        in_parallel(folders, store.requests(), |folder| {
            store.prune(folder);
            Ok(())
        })?;
    }
    Ok(())
}

fn staged<'a>(files: impl IntoIterator<Item = &'a StagedFile>) -> Vec<Staged> {
    files.into_iter().map(|file| file.staged.clone()).collect()
}

fn partitions(files: &[StagedFile]) -> BTreeSet<String> {
    files.iter().map(|file| file.partition.clone()).collect()
}
