//! Makes columns of values that come a row at a time, as text: from JSON and from spreadsheets.

use std::fmt::{Display, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datax_arrow_engine::convert::ByteEncoding;
use datax_arrow_engine::convert::exact::double_holds;
use datax_arrow_engine::{
    BATCH_BYTES, DeclaredType, JobContext, Logical, Origin, Rejection, Result, Source, Want, Wants,
    positional_name,
};

use crate::column::{ColumnEntry, ColumnSource};
use crate::infer::{Guess, exists, is_non_finite};
use crate::select::{RowMaker, Selection};
use crate::{FileOutput, SourceFile};

const BATCH_ROWS: usize = 1 << 14;

/// The values of one row. Its memory serves row after row.
#[derive(Default)]
pub(super) struct Row {
    text: String,
    cells: Vec<Option<(Range<usize>, Held)>>,
}

/// Whether the file holds a value as text, which is then never taken for a number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Held {
    AsText,
    Typed,
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
    }

    pub fn set(&mut self, index: usize, value: impl Display, held: Held) {
        let start = self.text.len();
        write!(self.text, "{value}").expect("a String takes any write");
        self.place(index, start, held);
    }

    #[inline]
    pub fn set_text(&mut self, index: usize, text: &str, held: Held) {
        let start = self.text.len();
        self.text.push_str(text);
        self.place(index, start, held);
    }

    #[inline]
    fn place(&mut self, index: usize, start: usize, held: Held) {
        let cell = Some((start..self.text.len(), held));
        match self.cells.get_mut(index) {
            Some(own) => *own = cell,
            None => {
                self.cells.resize(index, None);
                self.cells.push(cell);
            }
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        Some(&self.text[self.cells.get(index)?.as_ref()?.0.clone()])
    }

    pub fn held(&self, index: usize) -> Option<Held> {
        Some(self.cells.get(index)?.as_ref()?.1)
    }

    /// One more than the position of its last value.
    pub fn width(&self) -> usize {
        self.cells.len()
    }
}

/// The types that all values of a column so far would fit, the narrowest first.
#[derive(Clone, Default)]
pub(super) struct Inference {
    candidates: Option<Vec<Guess>>,
    /// Without a value that is not text, `"NaN"` is only a word.
    has_typed_value: bool,
    /// Whether it has objects or arrays, and the type that they all fit.
    is_nested: bool,
    unfolded: Option<DataType>,
}

impl Inference {
    pub fn observe(&mut self, row: &Row, index: usize) {
        use Guess::*;
        let Some(Some((span, held))) = row.cells.get(index) else { return };
        let text = row.text[span.clone()].as_bytes();
        let all = || [[Boolean, Integer, Float, Date], Guess::TIMESTAMPS].concat();
        self.has_typed_value |= *held == Held::Typed;
        self.candidates.get_or_insert_with(all).retain(|guess| match guess {
            Float if *held == Held::Typed => double_holds(text, b'.'),
            Boolean | Integer | Float => {
                (*held == Held::Typed || is_non_finite(text)) && guess.fits(text)
            }
            // The shape alone would let `0000-00-00` through.
            _ => guess.fits(text) && exists(text),
        });
    }

    pub fn nested(self, unfolded: Option<DataType>) -> Self {
        Self { is_nested: true, unfolded, ..self }
    }

    pub fn merge(&mut self, other: &Self) {
        self.has_typed_value |= other.has_typed_value;
        match (&mut self.candidates, &other.candidates) {
            (Some(own), Some(others)) => own.retain(|guess| others.contains(guess)),
            (None, _) => self.candidates.clone_from(&other.candidates),
            (_, None) => {}
        }
    }

    pub fn has_values(&self) -> bool {
        self.candidates.is_some()
    }

    pub fn guess(&self) -> Option<Guess> {
        let guess = *self.candidates.as_ref()?.first()?;
        (guess.is_temporal() || self.has_typed_value).then_some(guess)
    }
}

/// A column that the files hold.
struct Numbered {
    /// The type that later values are held to.
    guess: Option<Guess>,
    /// What has been seen of it, if its type is left to us and its writer.
    seen: Option<Inference>,
    /// Whether its values are passed on as JSON.
    is_raw: bool,
}

/// The job's columns. Those that the files hold are numbered, in the order of the job.
pub(super) struct TextColumns {
    pub entries: Vec<ColumnEntry>,
    selection: Selection,
    fields: Fields,
    numbered: Vec<Numbered>,
    /// For each column of the job that has no declared type, its number.
    inferred: Vec<Option<usize>>,
    pub is_json: bool,
}

impl TextColumns {
    pub fn new(entries: Vec<ColumnEntry>) -> Self {
        Self {
            entries,
            selection: Selection::default(),
            fields: Fields::empty(),
            numbered: Vec::new(),
            inferred: Vec::new(),
            is_json: false,
        }
    }

    /// The job's list, in which none means all.
    pub fn sources(&mut self) -> Vec<ColumnSource> {
        if self.entries.is_empty() {
            self.entries.push(ColumnEntry::ALL);
        }
        self.entries.iter().map(|entry| entry.from.clone()).collect()
    }

    /// `found` has, for each of [`Self::sources`], the columns of the files that it stands for.
    pub fn settle(
        &mut self,
        found: Vec<Vec<(String, Inference)>>,
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<SchemaRef> {
        let mut list = Vec::new();
        for (entry, found) in self.entries.iter().zip(found) {
            if matches!(entry.from, ColumnSource::Constant(_) | ColumnSource::SourceFile) {
                list.push(entry.clone());
                self.inferred.push(None);
            }
            for (name, inference) in found {
                let guess = inference.guess().filter(|_| entry.declared.is_none());
                let declared = guess.map(|guess| match guess {
                    // DataX's `date` would gain a time of day as text.
                    Guess::Date => DeclaredType::Exact(DataType::Date32),
                    other => other.declaration().0,
                });
                list.push(ColumnEntry {
                    from: ColumnSource::Index(self.numbered.len()),
                    name: entry.name.clone().or(Some(name)),
                    declared: entry.declared.clone().or(declared),
                    format: entry.format.clone(),
                });
                self.inferred.push(entry.declared.is_none().then_some(self.numbered.len()));
                let seen = entry.declared.is_none().then_some(inference);
                let is_raw = seen.as_ref().is_some_and(|seen| seen.is_nested);
                self.numbered.push(Numbered { guess, seen, is_raw });
            }
        }
        let field = |index| Field::new(positional_name(index), DataType::Utf8, true);
        self.fields = (0..self.numbered.len()).map(field).collect();
        self.selection = Selection::new(list);
        let schema = self.selection.settle(files, |_| 0..0, job, |_| Ok(self.fields.clone()))?;
        Ok(self.marked(schema))
    }

    /// `schema` with the marks of the columns that are JSON, or can be.
    fn marked(&self, schema: SchemaRef) -> SchemaRef {
        let mark = |(field, number): (&FieldRef, &Option<usize>)| {
            let field = Field::clone(field);
            let Some(column) = number.map(|number| &self.numbered[number]).filter(|_| self.is_json)
            else {
                return field;
            };
            match column.seen.as_ref().and_then(|seen| seen.unfolded.clone()) {
                _ if !column.is_raw => Logical::FromJson.mark(field),
                Some(unfolded) => Logical::Json.mark_folded(field, unfolded),
                None => Logical::Json.mark(field),
            }
        };
        Arc::new(Schema::new(
            schema.fields().iter().zip(&self.inferred).map(mark).collect::<Fields>(),
        ))
    }

    pub fn negotiate(&mut self, wants: &Wants) -> Result<SchemaRef> {
        let schema = self.selection.negotiate(wants)?;
        Ok(self.marked(schema))
    }

    /// For JSON, whose strings stand for bytes and times only if the target takes them so.
    pub fn read_strings_for(&mut self, wants: &Wants) {
        self.selection.set_byte_encoding(ByteEncoding::Base64);
        for (index, (number, want)) in self.inferred.iter().zip(&wants.columns).enumerate() {
            let Some(column) = number.map(|number| &mut self.numbered[number]) else { continue };
            let read_as = match want {
                Want::Json => DataType::Utf8,
                Want::Type(to) if to.is_nested() => continue,
                // The target's type says more than a sample, and the writer holds each value to it.
                Want::Text | Want::Number | Want::Exactly(DataType::Float64 | DataType::Utf8)
                    if column.guess == Some(Guess::Integer) =>
                {
                    DataType::Utf8
                }
                _ if column.guess.is_some_and(|guess| !guess.is_temporal()) => continue,
                Want::Type(DataType::Binary) => DataType::Binary,
                Want::Text | Want::Type(DataType::Utf8) | Want::Exactly(_) => DataType::Utf8,
                _ => continue,
            };
            // A file's column of text may still be a guess.
            let is_guess = *want == Want::Type(DataType::Utf8) && !column.is_raw;
            let seen = column.seen.take().filter(|_| is_guess);
            self.selection.declare(index, DeclaredType::Exact(read_as));
            *column = Numbered { guess: None, seen, is_raw: *want == Want::Json };
        }
    }

    pub fn is_raw(&self, column: usize) -> bool {
        self.numbered[column].is_raw
    }

    /// Why `row` is dirty, if it has text in a column whose first values were not.
    pub fn stray_text(&self, row: &Row) -> Option<String> {
        self.numbered.iter().zip(&row.cells).find_map(|(column, cell)| match (column.guess, cell) {
            (Some(guess), Some((span, Held::AsText))) if !guess.is_temporal() => {
                let text = &row.text[span.clone()];
                let shown = &text[..text.floor_char_boundary(60)];
                (!is_non_finite(text.as_bytes())).then(|| {
                    format!("the string {shown:?} is no {guess}, as the first values were; give the column a `type`")
                })
            }
            _ => None,
        })
    }

    /// Whether `row` has a value that would have given a column of text another type.
    pub fn has_new_kind(&self, row: &Row) -> bool {
        self.numbered.iter().zip(&row.cells).any(|(column, cell)| match (&column.seen, cell) {
            (Some(seen), Some((span, Held::Typed))) if !column.is_raw => {
                !seen.has_values() || row.text[span.clone()].starts_with(['{', '['])
            }
            _ => false,
        })
    }

    /// In JSON, `12E3` without quotes is a number, and no code.
    fn fits(&self, guess: Guess, text: &[u8]) -> bool {
        match guess {
            Guess::Float if self.is_json => double_holds(text, b'.'),
            _ => guess.fits(text) && (!guess.is_temporal() || exists(text)),
        }
    }

    pub fn gatherer(&self, file: &dyn SourceFile, source: Arc<Source>) -> Result<Gatherer<'_>> {
        Ok(Gatherer {
            columns: self,
            maker: self.selection.row_maker(file, &self.fields)?,
            builders: self.numbered.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect(),
            source,
            positions: Vec::new(),
            faults: Vec::new(),
            bytes: 0,
        })
    }
}

/// Gathers rows into batches.
pub(super) struct Gatherer<'a> {
    columns: &'a TextColumns,
    maker: RowMaker,
    builders: Vec<StringBuilder>,
    source: Arc<Source>,
    positions: Vec<u64>,
    faults: Vec<Rejection>,
    bytes: usize,
}

impl Gatherer<'_> {
    /// Makes the row that is pushed next dirty, because of a numbered column.
    pub fn reject_next(&mut self, column: usize, reason: String) {
        self.faults.push(Rejection { row: self.positions.len(), column: Some(column), reason });
    }

    /// Adds the row at `position`, for which `cell` gives the value of each numbered column.
    pub fn push<'v>(
        &mut self,
        position: u64,
        cell: impl Fn(usize) -> Option<&'v str>,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        for (index, (builder, column)) in
            self.builders.iter_mut().zip(&self.columns.numbered).enumerate()
        {
            let value = cell(index);
            if let (Some(text), Some(guess)) = (value, column.guess)
                && !self.columns.fits(guess, text.as_bytes())
            {
                let place = self.source.locate(position);
                output.job().guesses().outgrow(&format!("{place} is unlike the first records"))?;
                let shown: String = text.chars().take(60).collect();
                let reason = format!(
                    "{shown:?} is no {guess}, as the first values were; give the column a `type`"
                );
                self.faults.push(Rejection {
                    row: self.positions.len(),
                    column: Some(index),
                    reason,
                });
            }
            self.bytes += 4 + value.map_or(0, str::len);
            builder.append_option(value);
        }
        self.positions.push(position);
        match self.bytes >= BATCH_BYTES || self.positions.len() >= BATCH_ROWS {
            true => self.flush(output),
            false => Ok(()),
        }
    }

    pub fn flush(&mut self, output: &mut FileOutput<'_, '_>) -> Result<()> {
        let arrays = self.builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef);
        let records = RecordBatch::try_new_with_options(
            Arc::new(Schema::new(self.columns.fields.clone())),
            arrays.collect(),
            &RecordBatchOptions::new().with_row_count(Some(self.positions.len())),
        )?;
        self.bytes = 0;
        let origin = Origin::each(&self.source, std::mem::take(&mut self.positions));
        self.maker.send(&records, std::mem::take(&mut self.faults), origin, output)
    }
}
