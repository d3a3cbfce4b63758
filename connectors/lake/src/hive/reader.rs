//! Reads the partitions that a metastore has, each from its own folder and by its own columns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, new_null_array};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datax_arrow_engine::{
    Error, Identified, Identity, JobContext, MakeAnother, Output, Reader, ReaderAbilities, Result,
    Split, SplitAdvice, Table, TablePatterns, TableSource, in_parallel, suggest,
};
use datax_arrow_file::{DEFAULT_PARTITION, StoredFile, files_of_table, parse_folder};
use datax_arrow_formats::select::conform;
use datax_arrow_formats::{FileOutput, Part, Slot, SourceFile, changed};
use datax_arrow_store::Entry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decoding::Decoding;
use super::place::{FOLDERS_AT_ONCE, Place, PlaceParams};
use super::types;
use crate::metastore::{Descriptor, HiveColumn, HiveTable};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReadParams {
    /// The columns to read. Without it, all are read.
    column: Vec<String>,
    /// The partitions to read, such as `day=2031-01-02`. Without it, all are read.
    partition: Vec<String>,
}

pub(super) struct HiveReader {
    place: Place,
    params: ReadParams,
    patterns: TablePatterns,
    /// By their locations and values.
    folders: BTreeMap<(String, Vec<String>), Folder>,
    decodings: Vec<Decoding>,
}

/// A partition, or a table without any.
struct Folder {
    files: Vec<StoredFile>,
    /// The position of its [`Decoding`].
    decoding: usize,
    order: Vec<Slot>,
    constants: Vec<ArrayRef>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct FilePart {
    folder: (String, Vec<String>),
    file: Entry,
    part: Part,
}

impl HiveReader {
    pub fn new(
        (place, params, patterns): (PlaceParams, ReadParams, TablePatterns),
        _: &JobContext,
    ) -> Result<Self> {
        Ok(Self { patterns, ..Self::at(Place::new(place)?, params) })
    }

    fn at(place: Place, params: ReadParams) -> Self {
        Self {
            place,
            params,
            patterns: TablePatterns::default(),
            folders: BTreeMap::new(),
            decodings: Vec::new(),
        }
    }

    /// The values and the descriptor of each partition that the job asks for.
    fn partitions(
        &self,
        table: &HiveTable,
        job: &JobContext,
    ) -> Result<Vec<(Vec<String>, Descriptor)>> {
        let (metastore, wished) = (&self.place.metastore, &self.params.partition);
        let is_partitioned = !table.partition_keys().is_empty();
        let mut names =
            if is_partitioned { metastore.partition_names(table, job)? } else { Vec::new() };
        let steps =
            |name: &str| {
                BTreeSet::from_iter(name.split('/').map(|it| {
                    parse_folder(it.trim()).map(|(key, value)| (key.to_lowercase(), value))
                }))
            };
        let is_in = |name: &String, wish: &String| steps(wish).is_subset(&steps(name));
        if let Some(wish) = wished.iter().find(|wish| !names.iter().any(|name| is_in(name, wish))) {
            return Err(Error::new(format!("{} has no partition {wish}", self.place))
                .key("partition")
                .help("write it as `day=2031-01-02`, and check that it has been registered"));
        }
        if !is_partitioned {
            return Ok(vec![(Vec::new(), table.descriptor())]);
        }
        names.retain(|name| wished.is_empty() || wished.iter().any(|wish| is_in(name, wish)));
        Ok(metastore
            .partitions(table, &names, job)?
            .iter()
            .map(|it| (it.values(), it.descriptor()))
            .collect())
    }

    fn columns(&self, table: &HiveTable) -> Result<Vec<HiveColumn>> {
        let all = [table.descriptor().columns(), table.partition_keys()].concat();
        let find = |name: &String| {
            all.iter().find(|(known, _)| *known == name.trim().to_lowercase()).cloned().ok_or_else(
                || {
                    Error::new(format!("the table has no column `{name}`"))
                        .key("column")
                        .help(suggest(name, all.iter().map(|it| it.0.as_str())))
                },
            )
        };
        if self.params.column.is_empty() || self.params.column == ["*"] {
            Ok(all)
        } else {
            self.params.column.iter().map(find).collect()
        }
    }
}

/// The value of a partition's column, as an array.
fn constant(text: &str, to: &DataType, job: &JobContext) -> Result<ArrayRef> {
    let (texts, mut rejections) =
        (StringArray::from(vec![Some(text).filter(|it| *it != DEFAULT_PARTITION)]), Vec::new());
    let array =
        conform(&(Arc::new(texts) as ArrayRef), to, job.conventions(), (0, &mut rejections))?;
    if rejections.is_empty() {
        Ok(array)
    } else {
        Err(Error::new(format!("a partition has {text:?}, which does not fit its column's type")))
    }
}

impl Reader for HiveReader {
    type Split = FilePart;

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none().with_identity().with_tables()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        let (place, missing) = (&self.place, || {
            Error::new(format!("there is no table {}", self.place)).key("tableName")
        });
        let table =
            place.load(job)?.ok_or_else(|| missing().help("check its name and its database"))?;
        let (columns, keys, partitions) =
            (self.columns(&table)?, table.partition_keys(), self.partitions(&table, job)?);
        let fields = columns.iter().map(types::field).collect::<Result<Vec<_>>>()?;
        let listed = in_parallel(&partitions, FOLDERS_AT_ONCE, |(_, descriptor)| {
            let folder = place.locations.address(descriptor.location(), job)?;
            let stored = |entry: Entry| {
                job.add_source(&folder.store.real_path(&entry.path));
                StoredFile::new(folder.store.clone(), entry)
            };
            Ok(Vec::from_iter(files_of_table(&folder, job)?.into_iter().map(stored)))
        })?;
        let filled: Vec<_> =
            partitions.into_iter().zip(listed).filter(|(_, files)| !files.is_empty()).collect();
        let kinds = filled.iter().map(|((_, descriptor), files)| (descriptor, &files[..]));
        let (decodings, positions) =
            Decoding::of_each(&table, kinds, &columns, job).map_err(|error| error.at(place))?;
        for (((values, descriptor), files), decoding) in filled.into_iter().zip(positions) {
            let (mut order, mut constants) = (Vec::new(), Vec::new());
            for (at, field) in fields.iter().enumerate() {
                let value = keys.iter().zip(&values).find(|((key, _), _)| key == field.name());
                order
                    .push(decodings[decoding].positions[at].map_or(Slot::Constant(at), Slot::File));
                constants.push(
                    value.map_or(Ok(new_null_array(field.data_type(), 1)), |(_, it)| {
                        constant(it, field.data_type(), job)
                    })?,
                );
            }
            self.folders.insert(
                (descriptor.location().to_owned(), values),
                Folder { files, decoding, order, constants },
            );
        }
        self.decodings = decodings;
        Ok(Arc::new(Schema::new(Fields::from(fields))))
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<FilePart>>> {
        let (total, mut splits) = (
            self.folders.values().flat_map(|it| &it.files).map(StoredFile::size).sum(),
            Vec::new(),
        );
        for (key, folder) in &self.folders {
            for file in &folder.files {
                let parts = match advice.parts(file.size(), total) {
                    1 => vec![(Part::WHOLE, file.size())],
                    count => self.decodings[folder.decoding].format.cut(file, count, job)?,
                };
                let split = |(part, size)| {
                    Split::new(
                        FilePart { folder: key.clone(), file: file.entry.clone(), part },
                        file.name(),
                    )
                    .with_size(size)
                };
                splits.extend(parts.into_iter().map(split));
            }
        }
        Ok(splits)
    }

    fn resume(&self, splits: Vec<FilePart>, _: &JobContext) -> Result<Option<Vec<FilePart>>> {
        let mark = |folder: &(String, Vec<String>), file: &Entry| {
            (folder.clone(), file.path.clone(), file.size, file.version.clone())
        };
        let now = self
            .folders
            .iter()
            .flat_map(|(key, folder)| folder.files.iter().map(move |it| mark(key, &it.entry)));
        let is_same = BTreeSet::from_iter(now)
            == splits.iter().map(|it| mark(&it.folder, &it.file)).collect();
        Ok(is_same.then_some(splits))
    }

    fn read(
        &self,
        FilePart { folder: key, file, part }: FilePart,
        output: &mut Output<'_>,
    ) -> Result<()> {
        let file = StoredFile::new(self.place.locations.address(&key.0, output.job())?.store, file);
        let folder = self.folders.get(&key).ok_or_else(|| changed(&file))?;
        let format = &self.decodings[folder.decoding].format;
        let _bytes = file.preload(format.first_bytes(file.size(), &part));
        format.read(
            &file,
            part,
            &mut FileOutput::new(output, &folder.order, folder.constants.clone()),
        )?;
        if file.store.was_unchanged(&file.entry)? { Ok(()) } else { Err(changed(&file)) }
    }
}

impl Identified for HiveReader {
    fn identity(&self) -> Identity {
        Identity { place: self.place.identity(), filter: self.params.partition.join(", ") }
    }
}

impl TableSource<Self> for HiveReader {
    fn readers(
        &self,
        _: MakeAnother<'_, Self>,
        job: &JobContext,
    ) -> Result<Option<Vec<(Table, Self)>>> {
        if self.patterns.is_empty() {
            return Ok(None);
        }
        let found = self.place.metastore.tables(&self.place.database, job)?;
        let mut tables: Vec<Table> =
            found.iter().filter(|it| !it.is_view()).map(|it| Table::new(it.name())).collect();
        tables.sort();
        self.patterns.check(&tables, None)?;
        tables.retain(self.patterns.matcher(None)?);
        let with_reader = |table: Table| {
            let reader = Self::at(self.place.with_name(&table.name), self.params.clone());
            (table, reader)
        };
        Ok(Some(tables.into_iter().map(with_reader).collect()))
    }
}
