//! A file writer's place, the names of its files, and which of those that are there it replaces.

use std::collections::BTreeSet;

use datax_arrow_engine::{ByteSize, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::store::{Address, Entry, Storage, join};

pub(crate) struct Target {
    /// The local path or the URL of the folder.
    pub folder: String,
    /// The parameter that gives it, for messages.
    pub key: &'static str,
    pub storage: Storage,
    pub names: Names,
    pub layout: Layout,
}

/// How the rows are spread over files, and what becomes of the files that are there.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Layout {
    /// What to do about the files of earlier runs.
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
    pub generate_empty_file: Option<bool>,
    /// Writes one file, whose name has no unique part. The source is then read in order, as one task.
    #[serde(default)]
    pub single_file: bool,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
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
    /// Replaces every data file, whatever its name, in the folder and all its partitions.
    Overwrite,
}

/// A new file's name is `start`, a unique part and `ending`.
#[derive(Default)]
pub(crate) struct Names {
    /// The whole name of a single file.
    pub single: String,
    pub start: String,
    /// Whether the unique part is bare digits, or has the separators of a UUID.
    pub is_compact: bool,
    pub ending: String,
    /// What the names of an earlier run's files start and end with.
    pub old_start: String,
    pub old_ending: String,
}

impl Names {
    /// As most of DataX's writers have them.
    pub fn new(file_name: &str, ending: &str) -> Result<Self> {
        if file_name.trim().is_empty()
            || file_name.contains(['/', '\0'])
            || [".", ".."].contains(&file_name)
        {
            let error = Error::new(format!("{file_name:?} is not the name of a file"));
            return Err(error.key("fileName").help("put folders in `path`"));
        }
        Self::starting(file_name, ending)
    }

    /// The same, but `start` may be empty.
    pub fn starting(start: &str, ending: &str) -> Result<Self> {
        if ending.contains(['/', '\0']) {
            return Err(
                Error::new(format!("{ending:?} cannot end the name of a file")).key("suffix")
            );
        }
        Ok(Self {
            single: start.to_owned(),
            start: format!("{start}__"),
            ending: ending.to_owned(),
            old_start: start.to_owned(),
            ..Self::default()
        })
    }

    fn is_old(&self, entry: &Entry) -> bool {
        entry.name().starts_with(&self.old_start)
            && entry.name().ends_with(&self.old_ending)
            && !entry.is_staged()
    }
}

impl Target {
    pub(super) fn check(&self) -> Result<()> {
        let Layout { write_mode, partition_by, max_file_size, single_file, .. } = &self.layout;
        let makes_several = max_file_size.is_some() || !partition_by.is_empty();
        let is_about_one = matches!(write_mode, WriteMode::NonConflict | WriteMode::Truncate);
        if *single_file && (makes_several || !is_about_one || self.names.single.is_empty()) {
            let error = Error::new(
                "a single file needs a name, and cannot be rolled, partitioned or appended to",
            );
            return Err(error.key("singleFile").help("write to a folder instead"));
        }
        Ok(())
    }

    pub(super) fn new_name(&self) -> String {
        let Names { single, start, is_compact, ending, .. } = &self.names;
        let unique =
            uuid::Uuid::new_v4().to_string().replace('-', if *is_compact { "" } else { "_" });
        if self.layout.single_file { single.clone() } else { format!("{start}{unique}{ending}") }
    }

    /// The files that count as the job's, once it has `written` these partitions.
    pub(super) fn own_files(
        &self,
        folder: &Address,
        written: &BTreeSet<String>,
    ) -> Result<Vec<Entry>> {
        let Address { store, path } = folder;
        let Layout { write_mode, partition_by, single_file, .. } = &self.layout;
        let is_data = |entry: &Entry| !entry.is_hidden();
        let mut files = match write_mode {
            WriteMode::OverwritePartitions => find(
                folder,
                written.iter().map(|partition| join(path, partition)).collect(),
                0,
                is_data,
            )?,
            WriteMode::Overwrite => find(folder, vec![path.clone()], partition_by.len(), is_data)?,
            _ if *single_file => Vec::from_iter(store.stat(&join(path, &self.names.single))?),
            _ => find(folder, vec![path.clone()], partition_by.len(), |entry| {
                self.names.is_old(entry)
            })?,
        };
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Those of them that the job replaces. Fails if there are any and it may not.
    pub(super) fn replaced_files(
        &self,
        folder: &Address,
        written: &BTreeSet<String>,
    ) -> Result<Vec<Entry>> {
        let Layout { write_mode, single_file, .. } = &self.layout;
        if *write_mode == WriteMode::Append {
            return Ok(Vec::new());
        }
        let old = self.own_files(folder, written)?;
        match old.first() {
            Some(first)
                if *write_mode == WriteMode::NonConflict || (*single_file && first.is_folder) =>
            {
                let cause = format!("{} is already there", folder.store.display(&first.path));
                Err(Error::new(cause).key("writeMode").help(
                    "set `writeMode` to `truncate` to replace the old files, or to `append` to keep \
                     them (`--mode overwrite` or `--mode append` for `copy`)",
                ))
            }
            _ => Ok(old),
        }
    }
}

/// What is `wanted` in `folders`, and in `levels` of partitions below them.
fn find(
    Address { store, .. }: &Address,
    mut folders: Vec<String>,
    levels: usize,
    wanted: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for _ in 0..=levels {
        let entries = store.list(&folders.iter().map(String::as_str).collect::<Vec<_>>())?;
        // `part_id=1` starts with `part`, and is still no file of ours.
        let (partitions, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(Entry::is_partition);
        found.extend(others.into_iter().filter(&wanted));
        folders = partitions.into_iter().map(|entry| entry.path).collect();
    }
    Ok(found)
}
