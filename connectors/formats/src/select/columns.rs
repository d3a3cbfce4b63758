//! Settles which columns a job reads and their types, and finds them in each file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datax_arrow_engine::convert::{ByteEncoding, Conventions, TextParser};
use datax_arrow_engine::{
    DeclaredType, Error, Logical, Result, WALL_CLOCK, Want, positional_name, suggest,
};

use super::types::{common, marked, offered};
use crate::column::{ColumnEntry, ColumnSource};

/// The columns of one file.
pub(super) struct Layout {
    pub file: String,
    pub fields: Fields,
    /// Positions by name in lower case.
    positions: HashMap<String, Vec<usize>>,
}

impl Layout {
    pub fn new(file: String, fields: &Fields) -> Self {
        let mut positions: HashMap<_, Vec<_>> = HashMap::new();
        for (position, field) in fields.iter().enumerate() {
            positions.entry(field.name().to_lowercase()).or_default().push(position);
        }
        Self { file, fields: fields.clone(), positions }
    }

    fn name(&self, position: usize) -> Option<&str> {
        self.fields.get(position).map(|field| field.name().as_str())
    }

    /// The columns with exactly this name, or else those that differ from it in letter case.
    fn named(&self, name: &str) -> Vec<usize> {
        let mut found = self.positions.get(&name.to_lowercase()).cloned().unwrap_or_default();
        if found.iter().any(|at| self.name(*at) == Some(name)) {
            found.retain(|at| self.name(*at) == Some(name));
        }
        found
    }
}

/// Where the values of a column come from.
pub(super) enum Content {
    Stored(Stored),
    Constant(String),
    SourceFile,
}

/// A column of the files, as the first one that has it knows it.
pub(super) struct Stored {
    name: String,
    position: usize,
    /// Whether the job gave its position, which then also holds in a file with other names.
    is_indexed: bool,
}

pub(super) struct Column {
    pub content: Content,
    pub entry: ColumnEntry,
    pub bytes: ByteEncoding,
    /// What the files have, before any declared type.
    natural: DataType,
    /// What the text stands for, if all files agree on it.
    logical: Option<Logical>,
    want: Want,
    pub field: Field,
}

/// The columns that a job reads.
#[derive(Default)]
pub(super) struct Columns {
    pub list: Vec<Column>,
    pub conventions: Arc<Conventions>,
    /// The name of every column that any file has, as it was first spelt.
    names: HashSet<String>,
    first_file: Option<Layout>,
}

impl Columns {
    /// `layouts` is not empty.
    pub fn new(
        entries: &[ColumnEntry],
        layouts: &[Layout],
        job: &Arc<Conventions>,
    ) -> Result<Self> {
        let all = union(layouts);
        let mut columns = Self {
            list: Vec::new(),
            conventions: job.clone(),
            names: all.iter().map(|(name, _)| (*name).to_owned()).collect(),
            first_file: Some(Layout::new(layouts[0].file.clone(), &layouts[0].fields)),
        };
        let star = [ColumnEntry::ALL];
        for (at, entry) in if entries.is_empty() { &star } else { entries }.iter().enumerate() {
            let blame = |error: Error| error.key(format!("column[{at}]"));
            for content in contents(entry, &all, layouts).map_err(blame)? {
                columns.add(content, entry, layouts).map_err(|error| match entries.is_empty() {
                    true => error,
                    false => blame(error),
                })?;
            }
        }
        Ok(columns)
    }

    fn add(&mut self, content: Content, entry: &ColumnEntry, layouts: &[Layout]) -> Result<()> {
        let (own_name, natural) = match &content {
            Content::Stored(stored) => (stored.name.clone(), self.natural(stored, entry, layouts)?),
            _ => (positional_name(self.list.len()), DataType::Utf8),
        };
        let logical = match &content {
            Content::Stored(stored) => self.logical(stored, layouts)?,
            _ => None,
        };
        let field = Field::new(entry.name.clone().unwrap_or(own_name), natural.clone(), true);
        let mut column = Column {
            content,
            entry: entry.clone(),
            bytes: ByteEncoding::Text,
            natural,
            logical,
            want: Want::Any,
            field,
        };
        column.settle_type(&self.conventions)?;
        self.list.push(column);
        Ok(())
    }

    /// The type that holds the column's values in all files. With a declared type, each file is
    /// converted by itself, and they need not agree.
    fn natural(
        &self,
        stored: &Stored,
        entry: &ColumnEntry,
        layouts: &[Layout],
    ) -> Result<DataType> {
        let (mut natural, mut first) = (DataType::Null, &layouts[0].file);
        for layout in layouts {
            let Some(position) = self.locate(stored, layout)? else { continue };
            let own = offered(layout.fields[position].data_type());
            if natural == DataType::Null {
                first = &layout.file;
            }
            match common(&natural, &own) {
                Some(both) => natural = both,
                None if entry.declared.is_some() => {}
                None => {
                    let (name, file) = (&stored.name, &layout.file);
                    let cause =
                        format!("column `{name}` is {natural} in {first}, but {own} in {file}");
                    return Err(Error::new(cause).help("give the column a `type` in `column`"));
                }
            }
        }
        Ok(natural)
    }

    fn logical(&self, stored: &Stored, layouts: &[Layout]) -> Result<Option<Logical>> {
        let mut found = Vec::new();
        for layout in layouts {
            found.extend(self.locate(stored, layout)?.map(|at| Logical::of(&layout.fields[at])));
        }
        found.dedup();
        Ok(if let [only] = found[..] { only } else { None })
    }

    /// The position of a column in a file, unless the file is without it.
    pub fn locate(&self, stored: &Stored, layout: &Layout) -> Result<Option<usize>> {
        let in_place = layout.name(stored.position);
        if in_place == Some(&stored.name) {
            return Ok(Some(stored.position));
        }
        let mut found = layout.named(&stored.name);
        // Where `a` and `A` are two columns, neither stands in for the other.
        found.retain(|at| {
            layout.name(*at).is_some_and(|name| name == stored.name || !self.names.contains(name))
        });
        let is_new = |name: &str| self.first_file.iter().all(|first| first.named(name).is_empty());
        match found[..] {
            [] => {
                Ok((stored.is_indexed && in_place.is_some_and(is_new)).then_some(stored.position))
            }
            [position] => Ok(Some(position)),
            _ => Err(ambiguous(&stored.name, layout)),
        }
    }

    /// The positions in a file of the columns that are read, in rising order.
    pub fn positions(&self, layout: &Layout) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for column in &self.list {
            if let Content::Stored(stored) = &column.content {
                positions.extend(self.locate(stored, layout)?);
            }
        }
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    pub fn negotiate(&mut self, wants: &[Want]) -> Result<()> {
        self.list.iter_mut().zip(wants).try_for_each(|(column, want)| {
            column.want = want.clone();
            column.settle_type(&self.conventions)
        })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.list.iter().map(|c| c.field.clone()).collect::<Fields>()))
    }
}

impl Column {
    /// Reads the declared type from text, if the job declares one.
    pub fn parser(&self, conventions: &Arc<Conventions>) -> Result<Option<TextParser>> {
        let ColumnEntry { declared, format, .. } = &self.entry;
        let new = |declared| {
            TextParser::new(self.field.name(), declared, format.as_ref(), &self.want, conventions)
                .map(|parser| parser.with_byte_encoding(self.bytes))
        };
        declared.as_ref().map(new).transpose()
    }

    /// Whether the files have UUIDs, and the job takes their 16 bytes rather than their text.
    pub fn is_uuid_in_bytes(&self) -> bool {
        let wants_bytes = match &self.entry.declared {
            Some(declared) => *declared == DeclaredType::Exact(DataType::Binary),
            None => self.want.data_type() == Some(&DataType::Binary),
        };
        wants_bytes && self.logical == Some(Logical::Uuid)
    }

    fn settle_type(&mut self, conventions: &Arc<Conventions>) -> Result<()> {
        use DataType::*;
        if self.is_uuid_in_bytes() {
            self.field = Field::new(self.field.name(), Binary, true);
            return Ok(());
        }
        let Some(declared) = &self.entry.declared else {
            let natural = Field::new(self.field.name(), self.natural.clone(), true);
            self.field = marked(natural, self.logical);
            return Ok(());
        };
        let natural = &self.natural;
        if *natural == Utf8
            && let Some(parser) = self.parser(conventions)?
        {
            self.field = parser.field().clone().with_nullable(true);
            return Ok(());
        }
        // DataX's numbers have no limit of their own, so a target that states a type gets every digit.
        let has_target = self.want != Want::Any;
        let is_whole =
            natural.is_integer() || matches!(natural, Decimal128(_, 0) | Decimal256(_, 0));
        let data_type = match declared {
            DeclaredType::Exact(exact) => exact,
            DeclaredType::Long if has_target && is_whole => natural,
            DeclaredType::Long => &Int64,
            DeclaredType::Double if has_target && natural.is_numeric() => natural,
            DeclaredType::Double => &Float64,
            DeclaredType::Date if natural.is_temporal() => natural,
            DeclaredType::Timestamp if matches!(natural, Timestamp(..)) => natural,
            DeclaredType::Date | DeclaredType::Timestamp => &WALL_CLOCK,
        };
        self.field = Field::new(self.field.name(), data_type.clone(), true);
        Ok(())
    }
}

/// The name and position of every column of any file, in the order in which they first appear.
fn union(layouts: &[Layout]) -> Vec<(&str, usize)> {
    let (mut all, mut exact, mut folded) = (Vec::new(), HashSet::new(), HashSet::new());
    for layout in layouts {
        let known = all.len();
        for (position, name) in layout.fields.iter().map(|f| f.name().as_str()).enumerate() {
            let lower = name.to_lowercase();
            let is_respelt = folded.contains(&lower) && layout.positions[&lower].len() == 1;
            if !exact.contains(name) && !is_respelt {
                all.push((name, position));
            }
        }
        exact.extend(all[known..].iter().map(|(name, _)| *name));
        folded.extend(all[known..].iter().map(|(name, _)| name.to_lowercase()));
    }
    all
}

/// The columns that one entry of `column` stands for.
fn contents(
    entry: &ColumnEntry,
    all: &[(&str, usize)],
    layouts: &[Layout],
) -> Result<Vec<Content>> {
    let stored = |name: &str, position, is_indexed| {
        Content::Stored(Stored { name: name.to_owned(), position, is_indexed })
    };
    let content = match &entry.from {
        ColumnSource::All => return Ok(all.iter().map(|(n, at)| stored(n, *at, false)).collect()),
        ColumnSource::Constant(text) => Content::Constant(text.clone()),
        ColumnSource::SourceFile => Content::SourceFile,
        ColumnSource::Index(index) => {
            let name = layouts.iter().find_map(|layout| layout.name(*index)).ok_or_else(|| {
                let Layout { file, fields, .. } = &layouts[0];
                Error::new(format!(
                    "there is no index {index}: {file} has {} columns",
                    fields.len()
                ))
                .help("indices count from 0")
            })?;
            stored(name, *index, true)
        }
        ColumnSource::Name(name) => {
            let mut found = layouts.iter().map(|layout| (layout, layout.named(name)));
            match found.find(|(_, positions)| !positions.is_empty()) {
                Some((layout, positions)) if positions.len() > 1 => Err(ambiguous(name, layout))?,
                Some((layout, at)) => stored(layout.fields[at[0]].name(), at[0], false),
                None => Err(Error::new(format!("{} has no column `{name}`", layouts[0].file))
                    .help(suggest(name, all.iter().map(|(name, _)| *name))))?,
            }
        }
    };
    Ok(vec![content])
}

fn ambiguous(name: &str, layout: &Layout) -> Error {
    Error::new(format!("more than one column is named `{name}`"))
        .at(&layout.file)
        .help("give the name in its exact letter case, or the column's `index`")
}
