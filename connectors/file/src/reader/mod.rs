//! Reads any format from any store.

mod mended;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::Conventions;
use datax_arrow_engine::{
    Error, Identified, Identity, Increment, IncrementalSource, JobContext, MakeAnother, Output,
    OwnOutput, Reader, ReaderAbilities, Result, Since, Split, SplitAdvice, Table, TablePatterns,
    TableSource, Wants, Watermark, positional_name,
};
use datax_arrow_formats::column::{ColumnEntry, ColumnSource};
use datax_arrow_formats::{Part, ReadFormat, SourceFile};
use datax_arrow_store::{Address, Entry, Storage, Stores, split_path};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::listing::{self, Skip, Wildcards};
use crate::partition::FolderColumns;
use crate::stored_file::{Cache, StoredFile};
use crate::{incremental, lake, tables};

/// Where the files are.
pub(crate) struct Sources {
    /// Local paths or URLs.
    pub paths: Vec<String>,
    /// The parameter that gives them, for messages.
    pub key: &'static str,
    pub storage: Storage,
    pub wildcards: Wildcards,
    /// What is passed over, if not what the format says.
    pub skip: Option<Skip>,
    /// Whether there may be no file.
    pub may_be_empty: bool,
    pub choice: Choice,
}

/// The keys that every file reader has.
pub(crate) type Choice = (TablePatterns, Incremental);

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Incremental {
    /// `true` reads only the files that no earlier run has loaded.
    incremental: Option<bool>,
}

impl Sources {
    pub fn new(
        key: &'static str,
        paths: Vec<String>,
        storage: Storage,
        may_be_empty: bool,
        choice: Choice,
    ) -> Self {
        Self { paths, key, storage, wildcards: Wildcards::DataX, skip: None, may_be_empty, choice }
    }
}

pub(crate) struct FileReader {
    sources: Sources,
    addresses: Vec<Address>,
    format: Box<dyn ReadFormat>,
    folder_columns: FolderColumns,
    conventions: Arc<Conventions>,
    /// Each with the index of the address that it was found at.
    files: Vec<(usize, StoredFile)>,
    cache: Cache,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct FilePart {
    address: usize,
    file: Entry,
    part: Part,
    /// Of the part's bytes, once it is loaded and another part of its file has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<u64>,
}

impl FileReader {
    pub fn new(sources: Sources, format: Box<dyn ReadFormat>, job: &JobContext) -> Result<Self> {
        let Sources { paths, key, storage, .. } = &sources;
        if paths.is_empty() {
            return Err(Error::new("the list is empty").key(key).help("name a file or a folder"));
        }
        let mut stores = Stores::new(storage, job);
        let parse = |(index, text): (usize, &String)| {
            stores.address(text).map_err(|error| error.key(format!("{key}[{index}]")))
        };
        let addresses: Vec<Address> = paths.iter().enumerate().map(parse).collect::<Result<_>>()?;
        for address in addresses.iter().filter(|address| address.store.is_local()) {
            // A path that is no valid pattern may still name a file.
            let _ = listing::declare_local(&address.path, sources.wildcards, job);
        }
        Ok(Self {
            addresses,
            sources,
            format,
            folder_columns: FolderColumns::default(),
            conventions: job.conventions().clone(),
            files: Vec::new(),
            cache: Cache::new(job),
        })
    }

    /// Reads just these files of `folder`.
    pub fn of_files(
        folder: &Address,
        files: Vec<Entry>,
        format: Box<dyn ReadFormat>,
        job: &JobContext,
    ) -> Self {
        let cache = Cache::new(job);
        let file = |entry| (0, StoredFile::new(folder.store.clone(), entry).cached_in(&cache));
        Self {
            sources: Sources::new("path", Vec::new(), Storage::default(), true, Choice::default()),
            addresses: vec![folder.clone()],
            format,
            folder_columns: FolderColumns::default(),
            conventions: job.conventions().clone(),
            files: files.into_iter().map(file).collect(),
            cache,
        }
    }

    /// Each with the index of the address that it was found at.
    fn find_files(&self, may_be_empty: bool, job: &JobContext) -> Result<Vec<(usize, StoredFile)>> {
        let Sources { key, wildcards, skip, .. } = self.sources;
        let (mut files, outputs) = (Vec::new(), job.outputs().list());
        let usual = if self.format.reads_hidden_files() { Skip::Staged } else { Skip::Hidden };
        let search = (wildcards, skip.unwrap_or(usual));
        let (mut seen, mut folders, mut doubtful) = (HashSet::new(), Vec::new(), Vec::new());
        for (index, address) in self.addresses.iter().enumerate() {
            let blame = |error: Error| error.key(format!("{key}[{index}]"));
            let found = listing::find(address, search, job).map_err(blame)?;
            let Some(found) = found else {
                if !may_be_empty {
                    return Err(blame(listing::missing(address)));
                }
                if self.sources.may_be_empty {
                    job.warn(listing::missing(address).message());
                }
                continue;
            };
            let root = found.folder.as_ref().map(|it| address.store.real_path(&it.path) + "/");
            folders.extend(found.folder);
            doubtful.extend(found.doubtful.into_iter().map(|file| (&address.store, file.path)));
            // Two entries of `path` may name one file, whose rows must not come twice.
            for entry in found.files {
                let path = address.store.real_path(&entry.path);
                if root.as_ref().is_some_and(|root| is_own_output(&path, root, &outputs)) {
                    continue;
                }
                if seen.insert(address.store.identity(&entry.path)) {
                    job.add_source(&path);
                    let file = StoredFile::new(address.store.clone(), entry);
                    files.push((index, file.cached_in(&self.cache)));
                }
            }
        }
        // The listing, the splits, the plan and the journal each have a file's path.
        let bytes = files.iter().map(|(_, file)| 700 + 6 * file.entry.path.len() as u64).sum();
        job.check_room_for(format_args!("the list of {} files", files.len()), bytes)?;
        lake::check_readable(&folders).map_err(|error| error.key(key))?;
        for (store, path) in doubtful {
            if !seen.contains(&store.identity(&path)) {
                return Err(listing::doubtful(&store.display(&path)).key(key));
            }
        }
        if files.is_empty() && !may_be_empty {
            let paths: Vec<_> =
                self.addresses.iter().map(|at| at.store.display(&at.path)).collect();
            let error = Error::new(format!("no file matches {}", paths.join(", "))).key(key);
            return Err(error.help("check the path, and that the files have arrived"));
        }
        Ok(files)
    }
}

/// Whether the job itself has written a file that a search of the folder `root` has found.
fn is_own_output(path: &str, root: &str, outputs: &[OwnOutput]) -> bool {
    outputs.iter().any(|output| {
        let is_below_source = !output.is_partition && !output.folder.is_match(root);
        let is_own_name = |names: &Regex| names.is_match(split_path(path).1);
        output.folder.is_match(path)
            && (is_below_source || output.kept_names.as_ref().is_some_and(is_own_name))
    })
}

/// Where there is no file, the job's list is all that is known of the columns.
fn columns_without_files(list: &[ColumnEntry]) -> SchemaRef {
    let field = |(index, entry): (usize, &ColumnEntry)| {
        let name = entry.name.clone().unwrap_or_else(|| positional_name(index));
        (entry.from != ColumnSource::All).then(|| Field::new(name, DataType::Null, true))
    };
    let fields: Option<Vec<Field>> = list.iter().enumerate().map(field).collect();
    Arc::new(Schema::new(fields.unwrap_or_default()))
}

fn cut(
    files: &[&(usize, StoredFile)],
    format: &dyn ReadFormat,
    advice: SplitAdvice,
    job: &JobContext,
) -> Result<Vec<Split<FilePart>>> {
    let total = files.iter().map(|(_, file)| file.size()).sum();
    let mut splits = Vec::new();
    for (address, file) in files {
        job.check_cancelled()?;
        let parts = match advice.parts(file.size(), total) {
            1 => vec![(Part::WHOLE, file.size())],
            count => format.cut(file, count, job)?,
        };
        let count = parts.len();
        for (index, (part, size)) in parts.into_iter().enumerate() {
            let label = match count {
                1 => file.name(),
                _ => format!("{}, part {} of {count}", file.name(), index + 1),
            };
            let part = FilePart { address: *address, file: file.entry.clone(), part, digest: None };
            splits.push(Split::new(part, label).with_size(size));
        }
    }
    Ok(splits)
}

impl Reader for FileReader {
    type Split = FilePart;

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none().with_identity().with_tables().with_increments().with_files()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        if !self.sources.paths.is_empty() {
            self.files = self.find_files(self.sources.may_be_empty, job)?;
        }
        if self.files.is_empty() {
            return Ok(columns_without_files(self.format.column_list()));
        }
        let files: Vec<_> = self.files.iter().map(|(_, file)| file.as_source()).collect();
        let paths = self.files.iter().map(|(address, StoredFile { entry, .. })| {
            (
                entry.path.as_str(),
                listing::part_below(&self.addresses[*address], self.sources.wildcards, entry),
            )
        });
        self.folder_columns = FolderColumns::new(self.format.column_list(), paths);
        self.folder_columns.schema(self.format.schema(&files, job)?, None, &self.conventions)
    }

    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        let Some((own, own_wants)) = self.folder_columns.inner_wants(wants) else {
            return Ok(offered);
        };
        let own = self.format.negotiate(own, &own_wants)?;
        self.folder_columns.schema(own, Some(wants), &self.conventions)
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<FilePart>>> {
        cut(&self.files.iter().collect::<Vec<_>>(), self.format.as_ref(), advice, job)
    }

    fn resume(&self, splits: Vec<FilePart>, _: &JobContext) -> Result<Option<Vec<FilePart>>> {
        let then = splits.iter().map(|split| ((split.address, &split.file.path), &split.file));
        let now =
            self.files.iter().map(|(address, file)| ((*address, &file.entry.path), &file.entry));
        let (then, now): (BTreeMap<_, _>, BTreeMap<_, _>) = (then.collect(), now.collect());
        // To an incremental job, the other files are old ones, or are left for its next run.
        let others = now.keys().filter(|_| !self.is_incremental());
        let Some(key) = then.keys().chain(others).find(|key| then.get(key) != now.get(key)) else {
            return Ok(Some(splits));
        };
        let change = match (then.get(key), now.get(key)) {
            (None, _) => "is new",
            (_, None) => "is gone",
            _ => "has changed",
        };
        let name =
            self.addresses.get(key.0).map_or_else(|| key.1.clone(), |at| at.store.display(key.1));
        Err(Error::new(format!("{name} {change} since the earlier run")).help(
            "run with `--restart`; a table keeps the rows that the earlier run has committed",
        ))
    }

    fn read(&self, split: FilePart, output: &mut Output<'_>) -> Result<()> {
        self.read_parts(&[split], output)
    }
}

impl Identified for FileReader {
    fn identity(&self) -> Identity {
        let mut paths: Vec<String> = self.addresses.iter().map(Address::identity).collect();
        paths.sort();
        Identity { place: paths.join(", "), filter: self.format.filter() }
    }
}

impl TableSource<Self> for FileReader {
    fn readers(
        &self,
        make: MakeAnother<'_, Self>,
        _: &JobContext,
    ) -> Result<Option<Vec<(Table, Self)>>> {
        let (patterns, key) = (&self.sources.choice.0, self.sources.key);
        let address = match &self.addresses[..] {
            _ if patterns.is_empty() => return Ok(None),
            [only] => only,
            _ => {
                return Err(Error::new("with `tables`, there can be only one path")
                    .key(key)
                    .help("give one that has `@table`"));
            }
        };
        let reader = |(table, path)| {
            let addresses = vec![Address { store: address.store.clone(), path }];
            Ok((table, Self { addresses, cache: self.cache.clone(), ..make()? }))
        };
        tables::find(address, patterns)?.into_iter().map(reader).collect::<Result<_>>().map(Some)
    }
}

impl IncrementalSource<FilePart> for FileReader {
    fn is_incremental(&self) -> bool {
        self.sources.choice.1.incremental == Some(true)
    }

    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<FilePart>> {
        let files: Vec<&StoredFile> = self.files.iter().map(|(_, file)| file).collect();
        let (chosen, watermark) =
            incremental::choose(&files, since.watermark, advice.may_repeat_rows)?;
        let new: Vec<_> = self
            .files
            .iter()
            .zip(chosen)
            .filter_map(|(file, is_new)| is_new.then_some(file))
            .collect();
        Ok(Increment { splits: cut(&new, self.format.as_ref(), advice, job)?, watermark })
    }

    fn overlaps(&self, other: &Watermark, _: &JobContext) -> Result<bool> {
        incremental::overlaps(&Vec::from_iter(self.files.iter().map(|(_, file)| file)), other)
    }
}
