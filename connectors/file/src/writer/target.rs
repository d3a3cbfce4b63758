//! A file writer's place, and which of the files that are there it replaces.

use std::collections::BTreeSet;

use datax_arrow_engine::{ByteSize, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::{Address, Entry, Store, join};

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
    /// Columns whose values name folders, such as `day=2031-01-02`, and are left out of the files.
    #[serde(default)]
    pub partition_by: Vec<String>,
    /// Whether an empty file `_SUCCESS` marks the end of the commit.
    #[serde(default)]
    pub success_file: bool,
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
    /// Replaces every data file, whatever its name, in the partitions that get rows.
    OverwritePartitions,
}

impl Target {
    pub(super) fn check(&self) -> Result<()> {
        let name = self.file_name.as_str();
        if name.trim().is_empty() || name.contains(['/', '\0']) || name == "." || name == ".." {
            let error = Error::new(format!("{name:?} is not the name of a file")).key("fileName");
            return Err(error.help("put folders in `path`"));
        }
        let makes_several = self.max_file_size.is_some() || !self.partition_by.is_empty();
        let is_about_one = matches!(self.write_mode, WriteMode::NonConflict | WriteMode::Truncate);
        if self.single_file && (makes_several || !is_about_one) {
            let error = Error::new("a single file cannot be rolled, partitioned or appended to");
            return Err(error.key("singleFile").help("write to a folder instead"));
        }
        Ok(())
    }

    /// The files that the job replaces, once it has `written` these partitions. Fails if there are
    /// any and it may not.
    pub(super) fn replaced_files(
        &self,
        folder: &Address,
        written: &BTreeSet<String>,
    ) -> Result<Vec<String>> {
        let Address { store, path } = folder;
        let mut old = Vec::new();
        match self.write_mode {
            WriteMode::Append => {}
            WriteMode::OverwritePartitions => {
                written.iter().try_for_each(|partition| {
                    data_files(store.as_ref(), &join(path, partition), &mut old)
                })?;
            }
            _ if self.single_file => old.extend(store.stat(&join(path, &self.file_name))?),
            _ => self.namesakes(store.as_ref(), path, self.partition_by.len(), &mut old)?,
        }
        old.sort_by(|a, b| a.path.cmp(&b.path));
        match old.first() {
            Some(first)
                if self.write_mode == WriteMode::NonConflict
                    || (self.single_file && first.is_folder) =>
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

    /// What starts with `fileName`, in `folder` and in `levels` of partitions below it.
    fn namesakes(
        &self,
        store: &dyn Store,
        folder: &str,
        levels: usize,
        found: &mut Vec<Entry>,
    ) -> Result<()> {
        for entry in store.list(folder)? {
            // `part_id=1` starts with `part`, and is still no file of ours.
            if !entry.is_partition() {
                found.extend(
                    (entry.name().starts_with(&self.file_name) && !entry.is_staged())
                        .then_some(entry),
                );
            } else if levels > 0 {
                self.namesakes(store, &entry.path, levels - 1, found)?;
            }
        }
        Ok(())
    }
}

/// All that a reader would take for the rows of one partition, whoever wrote it.
fn data_files(store: &dyn Store, partition: &str, found: &mut Vec<Entry>) -> Result<()> {
    found.extend(
        store
            .list(partition)?
            .into_iter()
            .filter(|entry| !entry.is_hidden() && !entry.is_partition()),
    );
    Ok(())
}
