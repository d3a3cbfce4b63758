//! Reads any format from any store.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::convert::Conventions;
use datax_arrow_engine::{Error, JobContext, Output, Reader, Result, Split, SplitAdvice, Wants};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::ReadFormat;
use crate::listing;
use crate::partition::{FileOutput, FolderColumns};
use crate::store::{Address, Entry, SourceFile};

/// Where the files are.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sources {
    /// Files, folders, or patterns with `*` and `?`. Folders are read with all that is below them.
    pub path: Vec<String>,
}

pub(crate) struct FileReader<F> {
    addresses: Vec<Address>,
    format: F,
    folder_columns: FolderColumns,
    conventions: Arc<Conventions>,
    /// Each with the index of the address that it was found at.
    files: Vec<(usize, SourceFile)>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct FilePart<T> {
    address: usize,
    file: Entry,
    part: T,
}

impl<F> FileReader<F> {
    pub fn new(Sources { path }: Sources, format: F) -> Result<Self> {
        if path.is_empty() {
            return Err(Error::new("the list is empty")
                .key("path")
                .help("name a file or a folder"));
        }
        let parse = |(index, text): (usize, &String)| {
            Address::parse(text).map_err(|error| error.key(format!("path[{index}]")))
        };
        let addresses = path.iter().enumerate().map(parse).collect::<Result<_>>()?;
        Ok(Self {
            addresses,
            format,
            folder_columns: FolderColumns::default(),
            conventions: Arc::default(),
            files: Vec::new(),
        })
    }
}

impl<F: ReadFormat> Reader for FileReader<F> {
    type Split = FilePart<F::Part>;

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        let mut seen = HashSet::new();
        for (index, address) in self.addresses.iter().enumerate() {
            let found = listing::find(address, F::SKIP, job);
            for entry in found.map_err(|error| error.key(format!("path[{index}]")))? {
                // Two entries of `path` may name one file, whose rows must not come twice.
                if seen.insert(address.store.identity(&entry.path)) {
                    self.files.push((index, SourceFile { store: address.store.clone(), entry }));
                }
            }
        }
        if self.files.is_empty() {
            let paths: Vec<_> =
                self.addresses.iter().map(|at| at.store.display(&at.path)).collect();
            let error = Error::new(format!("no file matches {}", paths.join(", "))).key("path");
            return Err(error.help("check the path, and that the files have arrived"));
        }
        let files: Vec<SourceFile> = self.files.iter().map(|(_, file)| file.clone()).collect();
        let paths = self.files.iter().map(|(address, file)| {
            (file.entry.path.as_str(), listing::part_below(&self.addresses[*address], &file.entry))
        });
        self.folder_columns = FolderColumns::new(self.format.column_list(), paths);
        self.conventions = job.conventions().clone();
        self.folder_columns.schema(self.format.schema(&files, job)?, None, &self.conventions)
    }

    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        let Some((own, own_wants)) = self.folder_columns.inner_wants(wants) else {
            return Ok(offered);
        };
        self.folder_columns.schema(
            self.format.negotiate(own, &own_wants)?,
            Some(wants),
            &self.conventions,
        )
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Self::Split>>> {
        let total = self.files.iter().map(|(_, file)| file.size()).sum();
        let mut splits = Vec::new();
        for (address, file) in &self.files {
            job.check_cancelled()?;
            let parts = self.format.cut(file, advice.parts(file.size(), total), job)?;
            let count = parts.len();
            for (index, (part, size)) in parts.into_iter().enumerate() {
                let label = match count {
                    1 => file.name(),
                    _ => format!("{}, part {} of {count}", file.name(), index + 1),
                };
                let part = FilePart { address: *address, file: file.entry.clone(), part };
                splits.push(Split::new(part, label).with_size(size));
            }
        }
        Ok(splits)
    }

    fn read(&self, split: Self::Split, output: &mut Output<'_>) -> Result<()> {
        let address = self.addresses.get(split.address);
        let store =
            address.ok_or_else(|| Error::new("the split belongs to another job"))?.store.clone();
        let file = SourceFile { store, entry: split.file };
        let mut output = FileOutput::new(output, &self.folder_columns, &file.entry.path)?;
        self.format.read(&file, split.part, &mut output)?;
        // Parts of two versions of a file would not add up to either.
        if file.store.stat(&file.entry.path)?.as_ref() != Some(&file.entry) {
            let error = Error::new("the file changed while it was read").at(file.name());
            return Err(error.help("run the job again when nothing writes to it"));
        }
        Ok(())
    }
}
