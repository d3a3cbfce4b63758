//! Writes any format to any store.
//!
//! Tasks stage their files, each under a name of its own, so a late attempt cannot overwrite its
//! replacement. The commit publishes them all, and only then deletes the old ones. It is not atomic:
//! for a moment a reader may see both. But a job that fails before it leaves the old files alone.

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    Batch, ByteSize, Error, Guarantee, Input, JobContext, Published, PublishedFile, Result,
    TaskLayout, Wants, Writer,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::WriteFormat;
use crate::store::{Address, Staged, join};

/// Where the files go, and what becomes of those that are there.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Target {
    /// The folder that gets the files. It is created if it is missing.
    pub path: String,
    /// What the names of the files start with.
    #[serde(default = "default_file_name")]
    pub file_name: String,
    /// What to do about files whose names start with `fileName`.
    #[serde(default)]
    pub write_mode: WriteMode,
    /// Starts another file when one reaches this size.
    pub max_file_size: Option<ByteSize>,
    /// Whether a job without rows leaves a file that has only the header or the schema.
    #[serde(default = "yes")]
    pub generate_empty_file: bool,
    /// Writes one file, named exactly `fileName`. The source is then read in order, as one task.
    #[serde(default)]
    pub single_file: bool,
}

fn default_file_name() -> String {
    "part".to_owned()
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WriteMode {
    /// Fails if there are any.
    #[default]
    NonConflict,
    /// Deletes them, once the new files are in place.
    Truncate,
    /// Leaves them.
    Append,
}

pub(crate) struct FileWriter<F> {
    target: Target,
    folder: Address,
    format: F,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct StagedFile {
    staged: Staged,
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
        let name = target.file_name.as_str();
        if name.trim().is_empty() || name.contains(['/', '\0']) || name == "." || name == ".." {
            let error = Error::new(format!("{name:?} is not the name of a file")).key("fileName");
            return Err(error.help("put folders in `path`"));
        }
        if target.single_file
            && (target.max_file_size.is_some() || target.write_mode == WriteMode::Append)
        {
            let error = Error::new("a single file can be neither rolled nor appended to");
            return Err(error.key("singleFile").help("write to a folder instead"));
        }
        let folder = Address::parse(&target.path).map_err(|error| error.key("path"))?;
        Ok(Self { target, folder, format })
    }
}

impl<F: WriteFormat> Writer for FileWriter<F> {
    type Receipt = Vec<StagedFile>;
    type Commit = Commit;

    fn init(&mut self, offered: &SchemaRef, _: &JobContext) -> Result<Wants> {
        self.folder.store.check_writable(&self.folder.path).map_err(|error| error.key("path"))?;
        self.replaced_files()?;
        self.format.wants(offered)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn layout(&self) -> TaskLayout {
        if self.target.single_file { TaskLayout::Single } else { TaskLayout::Free }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        Ok(self.replaced_files()?.iter().map(|path| self.folder.store.display(path)).collect())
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
        if self.target.generate_empty_file {
            let kept = match F::EMPTY_FILE_PER_TASK {
                true => empty.len(),
                false => usize::from(publish.is_empty()).min(empty.len()),
            };
            publish.extend(empty.drain(..kept));
        }
        self.discard(&empty)?;
        let mut delete = self.replaced_files()?;
        delete.retain(|old| {
            !self.target.single_file || publish.iter().all(|new| new.staged.path != *old)
        });
        Ok(Commit { publish, delete })
    }

    fn commit(&self, Commit { publish, delete }: Commit, job: &JobContext) -> Result<Published> {
        let store = &self.folder.store;
        let staged: Vec<Staged> = publish.iter().map(|file| file.staged.clone()).collect();
        if let Err(error) = store.publish(&staged) {
            // Nothing old is gone yet, so taking the new files back leaves the target as it was.
            for file in staged.iter().filter(|_| !self.target.single_file) {
                store.delete(&file.path).unwrap_or_else(|error| job.warn(error.message()));
            }
            return Err(error);
        }
        for old in &delete {
            store
                .delete(old)
                .map_err(|error| error.at("the new files are in place beside old ones"))?;
        }
        let mut published = Published::default();
        published.files.extend(publish.into_iter().map(|StagedFile { staged, records }| {
            PublishedFile { path: store.display(&staged.path), records, bytes: staged.size }
        }));
        Ok(published)
    }

    fn abort(&self, receipts: Vec<Vec<StagedFile>>, _: &JobContext) -> Result<()> {
        receipts.iter().try_for_each(|files| self.discard(files))
    }
}

impl<F: WriteFormat> FileWriter<F> {
    /// The files that the job replaces. Fails if there are any and it may not.
    fn replaced_files(&self) -> Result<Vec<String>> {
        let Target { file_name, write_mode, single_file, .. } = &self.target;
        let Address { store, path } = &self.folder;
        let mut old = match (write_mode, single_file) {
            (WriteMode::Append, _) => Vec::new(),
            (_, true) => store.stat(&join(path, file_name))?.into_iter().collect(),
            (_, false) => store.list(path)?,
        };
        old.retain(|entry| entry.name().starts_with(file_name) && !entry.is_staged());
        old.sort_by(|a, b| a.path.cmp(&b.path));
        match old.first() {
            Some(first)
                if *write_mode == WriteMode::NonConflict || (*single_file && first.is_folder) =>
            {
                let cause = format!("{} is already there", store.display(&first.path));
                Err(Error::new(cause).key("writeMode").help(
                    "set `writeMode` to `truncate` to replace the old files, or to `append` to keep \
                     them (`--mode overwrite` or `--mode append` for `copy`)",
                ))
            }
            _ => Ok(old.into_iter().map(|entry| entry.path).collect()),
        }
    }

    fn write_files(&self, input: &mut Input<'_>, files: &mut Vec<StagedFile>) -> Result<()> {
        let mut next = input.next_batch()?;
        loop {
            files.push(self.write_file(&mut next, input)?);
            if next.is_none() {
                return Ok(());
            }
        }
    }

    /// Writes from `next` on until the file is full, and leaves the rows after that in `next`.
    fn write_file(&self, next: &mut Option<Batch>, input: &mut Input<'_>) -> Result<StagedFile> {
        let limit = self.target.max_file_size.map_or(u64::MAX, |size| size.0);
        let mut staging = self.folder.store.stage(&self.new_path())?;
        let mut encoder = self.format.encoder(input.schema(), &mut staging, input.job())?;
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
                *next = input.next_batch()?;
            }
        }
        encoder.finish()?;
        Ok(StagedFile { staged: staging.finish()?, records })
    }

    fn new_path(&self) -> String {
        let Target { file_name, single_file, .. } = &self.target;
        let id = uuid::Uuid::new_v4().to_string().replace('-', "_");
        let unique = format!("{file_name}__{id}{}", self.format.extension());
        join(&self.folder.path, if *single_file { file_name } else { &unique })
    }

    fn discard(&self, files: &[StagedFile]) -> Result<()> {
        files.iter().try_for_each(|file| self.folder.store.discard(&file.staged))
    }
}
