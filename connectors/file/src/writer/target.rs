//! A file writer's place, and the names of its files.

use datax_arrow_engine::{ByteSize, Error, Result};
use datax_arrow_store::{Entry, Storage};
use schemars::JsonSchema;
use serde::Deserialize;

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
pub struct Layout {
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
pub enum WriteMode {
    /// Fails if there are any.
    #[default]
    NonConflict,
    /// Deletes them, once the new files are in place.
    Truncate,
    /// Leaves them.
    Append,
    /// Replaces every file that is not hidden, in the partitions that get rows.
    OverwritePartitions,
    /// Replaces every file that is not hidden, in the folder and all its partitions.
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
    /// Whether the job has left `old_start` to our default, and so has named no other tool's files.
    pub is_default: bool,
    pub matching: MatchFiles,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum MatchFiles {
    /// Those that `writeMode` names, whatever they hold.
    #[default]
    Name,
    /// The Parquet files of the folder and its partitions, whoever wrote them, and no other file.
    /// `truncate` then refuses to delete a partition that gets no rows.
    Format,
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

    pub(super) fn is_old(&self, entry: &Entry) -> bool {
        let Some(rest) = entry.name().strip_prefix(&self.old_start) else { return false };
        // Ours, or such as Spark's `part-00000`, but not `parts.csv`.
        let is_part = rest.starts_with("__")
            || rest.trim_start_matches(['-', '_', '.']).starts_with(|c: char| c.is_ascii_digit());
        entry.name().ends_with(&self.old_ending)
            && (is_part || !self.is_default)
            && !entry.is_folder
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
}
