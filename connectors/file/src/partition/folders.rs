//! Gives the rows of a file the columns that its partition folders stand for.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::{Conventions, DatePattern, TextParser};
use datax_arrow_engine::{DeclaredType, Error, Output, Rejection, Result, Want, Wants};
use datax_arrow_formats::column::{ColumnEntry, ColumnSource};
use datax_arrow_formats::{FileOutput, Slot};
use indexmap::IndexMap;

use super::parse_folder;

/// The columns of a job that come from folders, and where they stand among the format's own.
#[derive(Default)]
pub(crate) struct FolderColumns {
    columns: Vec<FolderColumn>,
    /// Whether the job names no column of the files themselves.
    is_all: bool,
    order: Vec<Slot>,
    /// What the format delivers.
    inner: Option<SchemaRef>,
}

struct FolderColumn {
    key: String,
    name: String,
    declared: DeclaredType,
    format: Option<DatePattern>,
    place: Place,
    parser: Option<TextParser>,
}

/// Among the format's columns. A `*` makes it unknown how many come before.
#[derive(Clone, Copy)]
enum Place {
    After(usize),
    Before(usize),
    /// At the end, unless the files have a column of that name.
    Unasked,
}

/// The partitions among the folders of `path`, from the top.
fn partitions(path: &str) -> impl Iterator<Item = (String, Option<String>)> {
    path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/').filter_map(parse_folder)
}

impl FolderColumns {
    /// Takes the entries that name a partition out of `list`. Without a list, the partitions below
    /// the job's `path` are added unasked. `files` has each one's path, and the part of it below that.
    pub fn new<'a>(
        list: &mut Vec<ColumnEntry>,
        files: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let mut values: IndexMap<String, Vec<String>> = IndexMap::new();
        let mut unasked = Vec::new();
        for (path, below) in files {
            partitions(path).for_each(|(key, value)| values.entry(key).or_default().extend(value));
            for (key, _) in partitions(below) {
                unasked.extend((!unasked.contains(&key)).then_some(key));
            }
        }
        let column = |key: &String, place| FolderColumn {
            key: key.clone(),
            name: key.clone(),
            declared: infer(&values[key]),
            format: None,
            place,
            parser: None,
        };
        if list.is_empty() {
            return Self {
                columns: unasked.iter().map(|key| column(key, Place::Unasked)).collect(),
                ..Self::default()
            };
        }
        let key_of = |entry: &ColumnEntry| match &entry.from {
            ColumnSource::Name(name) => values.keys().find(|key| key.eq_ignore_ascii_case(name)),
            _ => None,
        };
        let own = |entries: &[ColumnEntry]| {
            entries.iter().filter(|entry| key_of(entry).is_none()).count()
        };
        let columns = list.iter().enumerate().filter_map(|(at, entry)| {
            let follows_star = list[..at].iter().any(|entry| entry.from == ColumnSource::All);
            let found = column(
                key_of(entry)?,
                if follows_star {
                    Place::Before(own(&list[at..]))
                } else {
                    Place::After(own(&list[..at]))
                },
            );
            let (name, declared) = (
                entry.name.clone().unwrap_or(found.name),
                entry.declared.clone().unwrap_or(found.declared),
            );
            Some(FolderColumn {
                name,
                declared,
                format: entry.format.clone().or(found.format),
                ..found
            })
        });
        let columns = columns.collect();
        list.retain(|entry| key_of(entry).is_none());
        Self { columns, is_all: list.is_empty(), ..Self::default() }
    }

    /// The job's columns, given the format's and what is wanted of them all, if that is known.
    pub fn schema(
        &mut self,
        inner: SchemaRef,
        wants: Option<&Wants>,
        conventions: &Arc<Conventions>,
    ) -> Result<SchemaRef> {
        let is_stored =
            |name: &str| inner.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name));
        self.columns
            .retain(|column| !matches!(column.place, Place::Unasked) || !is_stored(&column.name));
        let width = if self.is_all { 0 } else { inner.fields().len() };
        self.order = (0..width).map(Slot::File).collect();
        for (index, column) in self.columns.iter().enumerate() {
            let position = match column.place {
                Place::After(count) => count.min(width),
                Place::Before(count) => width.saturating_sub(count),
                Place::Unasked => width,
            };
            self.order.insert(position + index, Slot::Constant(index));
        }
        let fields = self.order.iter().enumerate().map(|(at, slot)| match *slot {
            Slot::File(index) => Ok(inner.field(index).clone()),
            Slot::Constant(index) => self.columns[index]
                .settle(wants.map_or(&Want::Any, |wants| &wants.columns[at]), conventions),
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        self.inner = Some(inner);
        Ok(Arc::new(Schema::new(fields)))
    }

    /// What the format had offered, and what is wanted of that.
    pub fn inner_wants(&self, wants: &Wants) -> Option<(SchemaRef, Wants)> {
        let inner = self.inner.clone()?;
        let mut narrowed = wants.clone();
        if !self.columns.is_empty() {
            (narrowed.columns, narrowed.ragged) = (vec![Want::Any; inner.fields().len()], false);
            for (slot, want) in self.order.iter().zip(&wants.columns) {
                if let Slot::File(index) = slot {
                    narrowed.columns[*index] = want.clone();
                }
            }
        }
        Some((inner, narrowed))
    }
}

impl FolderColumn {
    fn settle(&mut self, want: &Want, conventions: &Arc<Conventions>) -> Result<Field> {
        let parser =
            TextParser::new(&self.name, &self.declared, self.format.as_ref(), want, conventions)?;
        Ok(self.parser.insert(parser).field().clone())
    }
}

/// Only a type whose text is the folder's again: `007` and `20310102.0` stay text.
fn infer(values: &[String]) -> DeclaredType {
    let is_long =
        |value: &String| value.parse::<i64>().is_ok_and(|number| number.to_string() == *value);
    let is_date = |value: &String| {
        value
            .parse::<chrono::NaiveDate>()
            .is_ok_and(|date| date.to_string() == *value && value.len() == 10)
    };
    match values {
        [_, ..] if values.iter().all(is_long) => DeclaredType::Long,
        [_, ..] if values.iter().all(is_date) => DeclaredType::Exact(DataType::Date32),
        _ => DeclaredType::Exact(DataType::Utf8),
    }
}

/// An output for the file at `path`, which adds the values of its folders to each row.
pub(crate) fn file_output<'a, 'task>(
    output: &'a mut Output<'task>,
    columns: &'a FolderColumns,
    path: &str,
) -> Result<FileOutput<'a, 'task>> {
    let mut values = Vec::new();
    for column in &columns.columns {
        let Some(parser) = &column.parser else { continue };
        let folder = partitions(path).filter(|(key, _)| *key == column.key).last();
        let text = folder.and_then(|(_, value)| value);
        let mut rejections = Vec::new();
        values.push(parser.parse(&StringArray::from(vec![text]), 0, &mut rejections)?);
        if let Some(Rejection { reason, .. }) = rejections.pop() {
            return Err(Error::new(reason)
                .at(format!("{path}: partition `{}`", column.key))
                .help("check its `type` in `column`"));
        }
    }
    Ok(FileOutput::new(output, &columns.order, values))
}
