//! What a table's catalog needs of the writer of its files.

use std::collections::BTreeSet;

use datax_arrow_engine::{JobContext, Result};
use datax_arrow_formats::WriteFormat;
use datax_arrow_store::{Address, Storage};

use super::{Commit, FileWriter, Layout, Names, Target, WriteMode, partitions};

impl FileWriter {
    /// Writes the files of a table, whose names have this `ending`.
    pub fn of_table(
        (folder, storage): (&str, &Storage),
        (write_mode, partition_by): (WriteMode, Vec<String>),
        (format, ending): (Box<dyn WriteFormat>, &str),
        job: &JobContext,
    ) -> Result<Self> {
        let layout = Layout {
            write_mode,
            partition_by,
            success_file: false,
            max_file_size: None,
            generate_empty_file: Some(false),
            single_file: false,
        };
        let (folder, storage, names) =
            (folder.to_owned(), storage.clone(), Names::new("part", ending)?);
        Self::new(Target { folder, key: "tableName", storage, names, layout }, format, job)
    }

    pub fn folder(&self) -> &Address {
        &self.folder
    }

    pub fn storage(&self) -> &Storage {
        &self.target.storage
    }

    /// After `init`: the source's position and the name of each column in the files, and of each in
    /// the folders.
    pub fn columns(&self) -> [Vec<(usize, &str)>; 2] {
        let names = self.names.iter().map(String::as_str);
        if self.partitioning.stored.is_empty() {
            return [names.enumerate().collect(), Vec::new()];
        }
        let positions = self.partitioning.stored.iter().copied().chain(self.partitioning.keys());
        let mut stored: Vec<_> = positions.zip(names).collect();
        let keys = stored.split_off(self.partitioning.stored.len());
        [stored, keys]
    }
}

impl Commit {
    /// The folders below the writer's that get files. That one itself has an empty name.
    pub fn partitions(&self) -> BTreeSet<String> {
        partitions(&self.publish)
    }
}
