//! The columns that a job reads, and where each of them is in a given file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::{ByteEncoding, Conventions, DatePattern, TextParser};
use datax_arrow_engine::{DeclaredType, Error, Result, Tag, Want, positional_name, suggest};

use super::header::Header;
use super::options::TextOptions;
use super::sample::Sample;
use super::tokens::{Block, Row};
use crate::column::ColumnSource;
use crate::infer::{Found, Guess, Spelling};

const TEXT: DeclaredType = DeclaredType::Exact(DataType::Utf8);

pub(super) struct Column {
    pub name: String,
    /// Never [`ColumnSource::All`].
    pub from: ColumnSource,
    pub typing: Typing,
    /// Whether the rows that its type is inferred from have no value for it.
    pub is_unseen: bool,
    pub has_open_date_order: bool,
    /// Why it is inferred as text, if it looks as if it had a type.
    pub why_text: Option<String>,
}

pub(super) enum Typing {
    Declared(DeclaredType, Option<DatePattern>),
    /// None is text.
    Inferred(Option<Found>),
}

/// How the values of a column are read.
pub(super) struct Reading {
    pub parser: TextParser,
    /// What each value must fit before it is parsed.
    pub guess: Option<Guess>,
    /// How its values are written, if not as the parser takes them.
    pub spelling: Option<Spelling>,
    /// Whether it is text only for want of values to go by.
    pub is_unseen: bool,
    pub empty_is_null: bool,
    /// Whether it gives text that is parsed further on, into a number or a date.
    pub is_parsed_later: bool,
}

/// Which numbers of fields a row may have.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Width {
    AtLeast(usize),
    /// More would be lost, so only blank ones may follow.
    Exactly(usize),
}

impl Width {
    /// Whether `row` is well formed and of such a width.
    #[inline]
    pub fn admits(self, block: &Block, row: &Row) -> bool {
        let (Self::AtLeast(least) | Self::Exactly(least)) = self;
        let loses_nothing = || match self {
            Self::AtLeast(_) => true,
            Self::Exactly(_) if row.width as usize == least => true,
            Self::Exactly(_) => {
                block.values(row).skip(least).all(|value| value.trim_ascii().is_empty())
            }
        };
        row.fault.is_none() && row.width as usize >= least && loses_nothing()
    }
}

/// Where the values of a column are in one file.
pub(super) enum Place<'a> {
    Field(usize),
    Constant(&'a str),
    /// Only other files have the column.
    Missing,
}

#[derive(Default)]
pub(super) struct Layout {
    pub columns: Vec<Column>,
    /// The number of fields, if the job reads them all.
    all_fields: Option<usize>,
    /// The file that gave the names, if the job has no column list.
    model: Option<String>,
    /// Whether `""` is empty text even among numbers or dates, where it is otherwise a null.
    pub keeps_quoted_empty: bool,
}

impl Layout {
    /// The columns that `options` ask of a file like `sample`. Types are not inferred yet.
    pub fn new(options: &TextOptions, sample: Option<&Sample>) -> Result<Self> {
        // Any guess at the width of no rows could be wrong for the target.
        if sample.is_none() && options.column.iter().any(|entry| entry.from == ColumnSource::All) {
            return Ok(Self { all_fields: Some(0), ..Self::default() });
        }
        let width = sample.map_or(0, Sample::usual_width);
        let by_position = |typing: fn() -> Typing| {
            (0..width).map(move |index| {
                Column::new(positional_name(index), ColumnSource::Index(index), typing())
            })
        };
        let mut layout = Self::default();
        for entry in &options.column {
            if entry.from == ColumnSource::All {
                layout.columns.extend(by_position(|| Typing::Declared(TEXT, None)));
                layout.all_fields = Some(width);
                continue;
            }
            let typing = match (&entry.declared, &entry.from) {
                (Some(declared), _) => Typing::Declared(declared.clone(), entry.format.clone()),
                (None, ColumnSource::Name(_)) => Typing::Inferred(None),
                (None, _) => Typing::Declared(TEXT, None),
            };
            let position = layout.columns.len();
            let name = entry.name.clone().unwrap_or_else(|| positional_name(position));
            layout.columns.push(Column::new(name, entry.from.clone(), typing));
        }
        if !options.column.is_empty() {
            return Ok(layout);
        }
        let sample = sample.ok_or_else(|| {
            Error::new("the input is empty, so nothing says what its columns are")
                .key("path")
                .help("list them in `column` if an empty input is expected")
        })?;
        match &sample.header {
            Some(header) => {
                // A delimiter at the end of every line makes no column.
                let block = &sample.block;
                let is_used = |&field: &usize| {
                    let is_filled = |row| block.value(row, field).is_some_and(|v| !v.is_empty());
                    !header.cells[field].is_empty() || block.rows.iter().any(is_filled)
                };
                let used = (0..header.cells.len()).rfind(is_used).map_or(1, |last| last + 1);
                layout.columns.extend(header.names().into_iter().take(used).map(Column::named));
                layout.model = Some(sample.name.clone());
            }
            None => layout.columns.extend(by_position(|| Typing::Inferred(None))),
        }
        layout.all_fields = Some(layout.columns.len());
        Ok(layout)
    }

    /// The first name in `header` that no column has, if the files give the columns.
    pub fn unknown_column(&self, header: &Header) -> Option<String> {
        self.unknown_columns(header).into_iter().next()
    }

    fn unknown_columns(&self, header: &Header) -> Vec<String> {
        let known: HashSet<String> = self.columns.iter().map(|it| it.name.to_lowercase()).collect();
        let named =
            header.names().into_iter().zip(&header.cells).filter(|(_, cell)| !cell.is_empty());
        let names = named.map(|(name, _)| name).filter(|_| self.model.is_some());
        names.filter(|name| !known.contains(&name.to_lowercase())).collect()
    }

    /// Adds those columns of the file `name` that the earlier files lack.
    pub fn add_columns_of(&mut self, name: &str, header: &Header) -> Result<()> {
        let unknown = self.unknown_columns(header);
        let named = header.cells.iter().filter(|cell| !cell.is_empty()).count();
        if let Some(model) = self.model.as_ref().filter(|_| named > 0 && unknown.len() == named) {
            return Err(Error::new(format!(
                "the header has no column in common with that of {model}"
            ))
            .at(format!("{name}, line {}", header.line))
            .help("read such files in separate jobs, or choose them with a pattern"));
        }
        self.columns.extend(unknown.into_iter().map(Column::named));
        Ok(())
    }

    /// The place of each column in the file `name`, and the width that its rows need.
    pub fn bind<'a>(
        &'a self,
        name: &'a str,
        header: Option<&Header>,
    ) -> Result<(Vec<Place<'a>>, Width)> {
        let names = header.map(Header::names).unwrap_or_default();
        let (mut exact, mut folded) = (HashMap::new(), HashMap::new());
        for (index, name) in names.iter().enumerate() {
            exact.insert(name.as_str(), index);
            folded
                .entry(name.to_lowercase())
                .and_modify(|only| *only = None)
                .or_insert(Some(index));
        }
        let at = || format!("{name}, line {}", header.map_or(1, |header| header.line));
        let place = |column: &'a Column| match &column.from {
            ColumnSource::Index(index) => Ok(Place::Field(*index)),
            ColumnSource::Constant(value) => Ok(Place::Constant(value)),
            ColumnSource::SourceFile | ColumnSource::All => Ok(Place::Constant(name)),
            ColumnSource::Name(wanted) => {
                let found = exact.get(wanted.as_str()).copied();
                let found = found.or_else(|| *folded.get(&wanted.to_lowercase())?);
                let missing = self.model.as_ref().map(|_| Place::Missing);
                found.map(Place::Field).or(missing).ok_or_else(|| {
                    Error::new(format!("the header has no column `{wanted}`"))
                        .at(at())
                        .help(suggest(wanted, names.iter().map(String::as_str)))
                })
            }
        };
        let places = self.columns.iter().map(place).collect::<Result<Vec<_>>>()?;
        let fields = places.iter().filter_map(|place| match place {
            Place::Field(index) => Some(*index),
            Place::Constant(_) | Place::Missing => None,
        });
        let needed = fields.clone().max().map_or(0, |last| last.saturating_add(1));
        if let (Some(model), Some(header)) = (&self.model, header) {
            let mut is_read = vec![false; names.len()];
            fields.for_each(|index| is_read[index] = true);
            let is_lost =
                |&at: &usize| !is_read[at] && (at < needed || !header.cells[at].is_empty());
            if let Some(extra) = (0..names.len()).find(is_lost) {
                return Err(Error::new(format!(
                    "the header has a column `{}`, unlike that of {model}",
                    names[extra]
                ))
                .at(at())
                .help("read such files in separate jobs, or list the shared columns in `column`"));
            }
        }
        let by_name = |column: &Column| matches!(column.from, ColumnSource::Name(_));
        let width = match self.all_fields {
            Some(_) if self.model.is_some() => Width::Exactly(needed),
            Some(all) => Width::Exactly(all.max(needed)),
            // In a row that is not as wide as the header, a name may point at the wrong field.
            None if self.columns.iter().any(by_name) => Width::Exactly(names.len().max(needed)),
            None => Width::AtLeast(needed),
        };
        Ok((places, width))
    }

    /// How each column is read for a target that `wants` these types, or any if there are none.
    pub fn readings(
        &self,
        wants: &[Want],
        options: &TextOptions,
        conventions: &Arc<Conventions>,
    ) -> Result<Vec<Reading>> {
        let reading = |(index, column): (usize, &Column)| {
            let want = wants.get(index).unwrap_or(&Want::Any);
            let mut reading = column.reading(want, options, conventions)?;
            reading.empty_is_null &= !self.keeps_quoted_empty;
            Ok(reading)
        };
        self.columns.iter().enumerate().map(reading).collect()
    }
}

impl Column {
    fn new(name: String, from: ColumnSource, typing: Typing) -> Self {
        Self { name, from, typing, is_unseen: false, has_open_date_order: false, why_text: None }
    }

    fn named(name: String) -> Self {
        Self::new(name.clone(), ColumnSource::Name(name), Typing::Inferred(None))
    }

    pub fn reading(
        &self,
        want: &Want,
        options: &TextOptions,
        conventions: &Arc<Conventions>,
    ) -> Result<Reading> {
        let target = want.data_type();
        let wants_text = *want == Want::Text || target.is_some_and(is_text);
        // The target's type says more than a sample, and the writer holds each value to it.
        let is_checked_later = matches!(want, Want::Exactly(_) | Want::Number);
        let needs_guess = |found: Found| {
            found.guess == Guess::Boolean
                || target == Some(&DataType::Boolean)
                || found.spelling.is_some()
        };
        let (declared, pattern, found) = match self.typing {
            Typing::Declared(ref declared, ref pattern) => {
                (declared.clone(), pattern.clone(), None)
            }
            Typing::Inferred(_) if target == Some(&DataType::Binary) => {
                (DeclaredType::Exact(DataType::Binary), None, None)
            }
            Typing::Inferred(Some(found))
                if !wants_text && (!is_checked_later || needs_guess(found)) =>
            {
                let guess = target.map_or(found.guess, |target| found.guess.widened_to(target));
                let (declared, pattern) = guess.declaration();
                (declared, pattern.map(str::parse).transpose()?, Some(Found { guess, ..found }))
            }
            Typing::Inferred(_) => (TEXT, None, None),
        };
        let (bytes, empty_is_null) = match self.typing {
            Typing::Declared(..) => (ByteEncoding::Text, false),
            Typing::Inferred(Some(_)) => (ByteEncoding::Hex, !wants_text),
            Typing::Inferred(None) => (ByteEncoding::Hex, !wants_text && *want != Want::Any),
        };
        let parser = TextParser::new(&self.name, &declared, pattern.as_ref(), want, conventions)?;
        let is_inferred = matches!(self.typing, Typing::Inferred(_));
        let has_decimal_comma = options.decimal_comma == Some(true) && !is_inferred;
        Ok(Reading {
            parser: parser.with_decimal_comma(has_decimal_comma).with_byte_encoding(bytes),
            guess: found.map(|found| found.guess),
            spelling: found.and_then(|found| found.spelling),
            is_unseen: self.is_unseen && *want != Want::Text && !is_checked_later,
            empty_is_null,
            is_parsed_later: is_checked_later && found.is_none() && is_inferred,
        })
    }
}

fn is_text(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

pub(super) fn schema_of(readings: &[Reading]) -> SchemaRef {
    let fields = readings.iter().map(|reading| reading.parser.field().clone());
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The one column that carries rows of any width, and how its values are read.
pub(super) fn ragged(conventions: &Arc<Conventions>) -> Result<(SchemaRef, Reading)> {
    let list = Field::new_list("fields", Field::new_list_field(DataType::Utf8, true), false);
    let parser = TextParser::new("fields", &TEXT, None, &Want::Any, conventions)?;
    let schema = Arc::new(Schema::new(vec![Tag::Fields.mark(list)]));
    Ok((
        schema,
        Reading {
            parser,
            guess: None,
            spelling: None,
            is_unseen: false,
            empty_is_null: false,
            is_parsed_later: false,
        },
    ))
}
