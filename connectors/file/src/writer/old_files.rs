//! Which of the files that are there a writer takes for its own, and which of those it replaces.

use std::collections::BTreeSet;

use datax_arrow_engine::{Error, JobContext, OwnOutput, Result, Table};
use datax_arrow_store::{Address, Entry, join, split_path};
use regex::Regex;

use super::data_files;
use super::target::{Layout, MatchFiles, Names, Target, WriteMode};

impl Target {
    /// The files that count as the job's, once it has `written` these partitions.
    pub(super) fn own_files(
        &self,
        folder: &Address,
        written: &BTreeSet<String>,
    ) -> Result<Vec<Entry>> {
        let Address { store, path } = folder;
        let Layout { write_mode, partition_by, single_file, .. } = &self.layout;
        let is_visible = |entry: &Entry| !entry.is_hidden();
        let mut files = match write_mode {
            _ if *single_file => Vec::from_iter(store.stat(&join(path, &self.names.single))?),
            _ if self.names.matching == MatchFiles::Format => {
                data_files::find(folder, self, written)?
            }
            WriteMode::OverwritePartitions => {
                let folders = written.iter().map(|partition| join(path, partition)).collect();
                find(folder, folders, 0, is_visible)?
            }
            WriteMode::Overwrite => {
                find(folder, vec![path.clone()], partition_by.len(), is_visible)?
            }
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
        job: &JobContext,
    ) -> Result<Vec<Entry>> {
        let (Layout { write_mode, single_file, .. }, store) = (&self.layout, &folder.store);
        if *write_mode == WriteMode::Append {
            return Ok(Vec::new());
        }
        let old = self.own_files(folder, written)?;
        if let Some(source) = old.iter().find(|file| job.is_source(&store.real_path(&file.path))) {
            let source = store.display(&source.path);
            return Err(Error::new(format!(
                "{source} is both a source and old data of the target"
            ))
            .key(self.key)
            .help("write to another place, and move the new files afterwards"));
        }
        if let Some(first) = old.first().filter(|first| *single_file && first.is_folder) {
            return Err(Error::new(format!("{} is a folder", store.display(&first.path)))
                .key("fileName")
                .help("write into it as a folder; for `copy`, end the target with `/`"));
        }
        if let Some(first) = old.first()
            && *write_mode == WriteMode::NonConflict
        {
            let cause = format!("{} is already there", store.display(&first.path));
            return Err(Error::new(cause).key("writeMode").help(
                "set `writeMode` to `truncate` to replace the old files, or to `append` to keep \
                 them (`--mode overwrite` or `--mode append` for `copy`)",
            ));
        }
        Ok(old)
    }

    /// What the job's reader must pass over, if `folder` lies where that reads.
    pub(super) fn own_output(&self, folder: &Address) -> Result<OwnOutput> {
        // What stands for many tables or for many days.
        let wildcard = Regex::new(r"@table|\$\{[^}]*\}|\$\w+").map_err(Error::new)?;
        let pattern =
            |text: &str| wildcard.split(text).map(regex::escape).collect::<Vec<_>>().join(".+");
        let path = folder.store.real_path(&folder.path);
        let Names { start, ending, .. } = &self.names;
        let names = format!("^{}[0-9a-f_]{{32,36}}{}$", pattern(start), pattern(ending));
        let keeps_files = self.layout.write_mode == WriteMode::Append;
        Ok(OwnOutput {
            folder: Regex::new(&format!("^{}/", pattern(path.trim_end_matches('/'))))
                .map_err(Error::new)?,
            kept_names: keeps_files.then(|| Regex::new(&names)).transpose().map_err(Error::new)?,
            is_partition: split_path(&path).1.contains('=') && !wildcard.is_match(&path),
        })
    }

    /// Tells the job which local files are the target's, whether or not they exist yet.
    pub(super) fn declare_local(&self, folder: &str, job: &JobContext) -> Result<()> {
        let pattern = |text: &str| regex::escape(text).replace(Table::PLACEHOLDER, "[^/]*");
        let (names, layout) = (&self.names, &self.layout);
        let name = match layout.write_mode {
            _ if layout.single_file => pattern(&names.single),
            _ if names.matching == MatchFiles::Format => data_files::name_pattern(),
            WriteMode::Overwrite | WriteMode::OverwritePartitions => "[^._][^/]*".to_owned(),
            _ => format!("{}[^/]*{}", pattern(&names.old_start), pattern(&names.old_ending)),
        };
        let fixed = match folder.split_once(Table::PLACEHOLDER) {
            Some((before, _)) => before.rfind('/').map_or(0, |slash| slash + 1),
            None => folder.len(),
        };
        let (fixed, tables) = folder.split_at(fixed);
        let below = format!("^{}(?:[^/]*=[^/]*/)*{name}$", pattern(&join(tables, "")));
        job.uses_files_in(fixed, Regex::new(&below).map_err(Error::new)?);
        Ok(())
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
