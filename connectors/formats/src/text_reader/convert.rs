//! Turns a block of rows into batches, one column at a time, and sets its dirty rows aside.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryBuilder, BooleanArray, ListArray, RecordBatch, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::convert::Cells;
use datax_arrow_engine::{
    BATCH_BYTES, Batch, DirtyRow, Origin, Rejection, Result, Source, Tag, positional_name,
};

use super::cells::{Empty, Nullable, Picked, Repeated};
use super::diagnose::{Hint, USUAL_NULLS};
use super::layout::{Place, Reading, Width};
use super::options::TextOptions;
use super::tokens::{Block, Dialect, Fault, MAX_FIELDS, Row};
use crate::infer::{ColumnEvidence, Spelling, has_decimal_comma};

/// Converts the blocks of one text.
pub(super) struct Converter<'a> {
    pub schema: &'a SchemaRef,
    pub readings: &'a [Reading],
    /// One for each reading, or None if rows go whole into one list column.
    pub places: Option<Vec<Place<'a>>>,
    pub width: Width,
    pub void_rows: VoidRows,
    pub options: &'a TextOptions,
    pub dialect: Dialect,
    pub source: Arc<Source>,
}

/// What becomes of a row of nothing but delimiters. A database writes a row of nulls so, and a
/// spreadsheet an empty row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum VoidRows {
    Kept,
    Dropped,
    Dirty,
}

/// Which ends of its file a run of rows touches.
#[derive(Clone, Copy)]
pub(super) struct Edges {
    pub top: bool,
    pub bottom: bool,
}

impl Edges {
    pub(super) const BOTH: Self = Self { top: true, bottom: true };

    /// Those of one block of the run.
    pub(super) fn of(self, is_first: bool, block: &Block) -> Self {
        Self { top: self.top && is_first, bottom: self.bottom && block.is_last }
    }
}

#[derive(Default)]
pub(super) struct Converted {
    pub batches: Vec<Batch>,
    /// In the order of the file.
    pub dirty: Vec<Dirty>,
    /// A value that does not fit the guess about its column, and where it is.
    pub misfit: Option<String>,
}

pub(super) struct Dirty {
    /// The row's index in its block.
    pub index: usize,
    pub column: Option<String>,
    pub reason: String,
    pub hint: Option<Hint>,
    /// Whether it has too few or too many fields.
    pub is_misshapen: bool,
}

impl Converter<'_> {
    pub fn convert(&self, block: &Block, edges: Edges) -> Result<Converted> {
        let mut converted = Converted::default();
        let mut sound = Vec::with_capacity(block.rows.len());
        for (index, row) in block.rows.iter().enumerate() {
            if !self.width.admits(block, row) {
                let is_dropped = row.width == 1 || self.void_rows == VoidRows::Dropped;
                if !(is_dropped && self.dialect.skip_empty && block.is_void(row, &self.dialect)) {
                    converted.dirty.push(self.malformed(block, index));
                }
            } else if self.void_rows == VoidRows::Kept || !block.is_void(row, &self.dialect) {
                sound.push(index);
            } else if self.void_rows == VoidRows::Dirty {
                let reason =
                    "the row is empty, which may be a row of nulls or no row at all".into();
                let hint = Some(Hint::EmptyRows);
                converted.dirty.push(Dirty {
                    index,
                    column: None,
                    reason,
                    hint,
                    is_misshapen: false,
                });
            }
        }
        for indices in sound.chunks(self.rows_per_batch()) {
            self.add_batch(block, indices, &mut converted)?;
        }
        converted.dirty.sort_by_key(|dirty| dirty.index);
        self.blame_edges(block, &sound, edges, &mut converted.dirty);
        Ok(converted)
    }

    pub fn dirty_row(&self, block: &Block, dirty: Dirty) -> DirtyRow {
        let row = &block.rows[dirty.index];
        DirtyRow {
            location: self.source.locate(row.line),
            column: dirty.column,
            reason: match dirty.hint {
                Some(hint) => format!("{}; {hint}", dirty.reason),
                None => dirty.reason,
            },
            values: block.values(row).map(|v| Some(String::from_utf8_lossy(v).into())).collect(),
        }
    }

    /// Constants and typed values take room that the text of a block does not show.
    fn rows_per_batch(&self) -> usize {
        let size = |place: &Place<'_>| match place {
            Place::Field(_) | Place::Missing => 8,
            Place::Constant(value) => 8 + value.len(),
        };
        let row_bytes: usize = self.places.iter().flatten().map(size).sum();
        (8 * BATCH_BYTES / row_bytes.max(1)).max(1)
    }

    fn add_batch(&self, block: &Block, indices: &[usize], into: &mut Converted) -> Result<()> {
        let rows = || indices.iter().map(|index| &block.rows[*index]);
        let mut rejections = Vec::new();
        let columns: Vec<ArrayRef> = match &self.places {
            Some(places) => {
                let firsts: Vec<u32> = rows().map(|row| row.first).collect();
                let column = |(column, place): (usize, &Place<'_>)| match *place {
                    Place::Field(field) => {
                        let fields = &block.fields[field..];
                        let cells = Picked { bytes: &block.bytes, fields, picks: &firsts };
                        self.parse_padded(cells, column, &mut rejections)
                    }
                    Place::Missing => {
                        Ok(new_null_array(self.schema.field(column).data_type(), firsts.len()))
                    }
                    Place::Constant(value) => {
                        let cells = Repeated { bytes: value.as_bytes(), count: firsts.len() };
                        self.parse(cells, column, &mut rejections)
                    }
                };
                places.iter().enumerate().map(column).collect::<Result<_>>()?
            }
            None => vec![self.parse_lists(block, rows(), &mut rejections)?],
        };
        if let Some((row, column)) = self.first_misfit(&columns, &rejections) {
            let (place, name) = (
                self.source.locate(block.rows[indices[row]].line),
                self.schema.field(column).name(),
            );
            into.misfit =
                Some(format!("{place}: column `{name}` has a value unlike its first ones"));
        }
        let batch = Batch {
            records: RecordBatch::try_new(self.schema.clone(), columns)?,
            origin: Origin::each(&self.source, rows().map(|row| row.line).collect()),
        };
        if rejections.is_empty() {
            into.batches.push(batch);
            return Ok(());
        }
        let mut keep = vec![true; indices.len()];
        for rejection in rejections {
            if std::mem::take(&mut keep[rejection.row]) {
                into.dirty.push(self.rejected(block, indices[rejection.row], rejection));
            }
        }
        let batch = batch.filter(&BooleanArray::from(keep))?;
        into.batches.extend((batch.num_rows() > 0).then_some(batch));
        Ok(())
    }

    /// The row and the column of a value that a guess from all rows would have allowed for.
    fn first_misfit(
        &self,
        columns: &[ArrayRef],
        rejections: &[Rejection],
    ) -> Option<(usize, usize)> {
        self.places.as_ref()?;
        let rejected = rejections.iter().filter_map(|it| Some((it.row, it.column?)));
        let has_type = |(column, (array, reading)): (usize, (&ArrayRef, &Reading))| {
            let texts = array.as_string_opt::<i32>().filter(|_| reading.is_unseen)?;
            let row = texts.iter().position(|text| text.is_some_and(|text| !text.is_empty()))?;
            let mut evidence = ColumnEvidence::new(&Spelling::ALL);
            let mut values = texts.iter().flatten().filter(|text| !text.is_empty());
            values.all(|text| evidence.observe(text.as_bytes())).then_some((row, column))
        };
        let unseen = columns.iter().zip(self.readings).enumerate().filter_map(has_type);
        rejected.filter(|(_, column)| self.readings[*column].guess.is_some()).chain(unseen).next()
    }

    /// Every field of `rows` as one list for each. A rejection's column is then the field's index.
    fn parse_lists<'b>(
        &self,
        block: &Block,
        rows: impl Iterator<Item = &'b Row> + Clone,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let mut picks = Vec::with_capacity(block.fields.len());
        rows.clone().for_each(|row| picks.extend(row.first..row.first + row.width));
        let cells = Picked { bytes: &block.bytes, fields: &block.fields, picks: &picks };
        let values = self.parse(cells, 0, rejections)?;
        let offsets = OffsetBuffer::<i32>::from_lengths(rows.map(|row| row.width as usize));
        for rejection in rejections {
            let row = offsets.partition_point(|first| *first as usize <= rejection.row) - 1;
            (rejection.row, rejection.column) = (row, Some(rejection.row - offsets[row] as usize));
        }
        let item = Arc::new(Field::new_list_field(DataType::Utf8, true));
        Ok(Arc::new(ListArray::try_new(item, offsets, values, None)?))
    }

    /// Spaces are part of a text, but around a number or a date they mean nothing.
    fn parse_padded(
        &self,
        cells: Picked<'_>,
        column: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let reading = &self.readings[column];
        let field = reading.parser.field();
        let is_text = matches!(field.data_type(), DataType::Utf8 | DataType::Binary)
            && Tag::of(field).is_none()
            && !reading.is_parsed_later;
        if is_text || self.dialect.trim || self.options.trims().is_some() {
            return self.parse(cells, column, rejections);
        }
        if !reading.is_parsed_later {
            let earlier = rejections.len();
            let values = self.parse(cells, column, rejections)?;
            if rejections.len() == earlier {
                return Ok(values);
            }
            rejections.truncate(earlier);
        }
        let spans = cells
            .picks
            .iter()
            .map(|pick| cells.fields[*pick as usize].unpadded(cells.bytes, &self.dialect));
        let (fields, picks) = (Vec::from_iter(spans), Vec::from_iter(0..cells.len() as u32));
        self.parse(
            Picked { bytes: cells.bytes, fields: &fields, picks: &picks },
            column,
            rejections,
        )
    }

    fn parse(
        &self,
        cells: impl Cells,
        column: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let Reading { parser, guess, spelling, empty_is_null, .. } = &self.readings[column];
        let null = self.options.null_format.as_deref().map(str::as_bytes);
        let empty = match self.options.empty_as_null {
            _ if *empty_is_null || null == Some(b"") => Empty::Null,
            true => self.dialect.quote.map_or(Empty::Null, Empty::NullIfBare),
            false => Empty::Text,
        };
        if null.is_none() && empty == Empty::Text {
            return parser.parse(&cells, column, rejections);
        }
        let cells = Nullable { cells, null: null.unwrap_or_default(), empty };
        let Some(guess) = guess else { return parser.parse(&cells, column, rejections) };
        let mut reject = |row, value: &[u8]| {
            let shown = String::from_utf8_lossy(&value[..value.len().min(80)]);
            let reason = format!(
                "{shown:?} does not fit {guess}, the type guessed from the first rows: \
                 declare the column's type in `column`"
            );
            rejections.push(Rejection { row, column: Some(column), reason });
        };
        let values = (0..cells.len()).map(|row| cells.span(row).map(|span| &cells.bytes()[span]));
        let Some(spelling) = spelling else {
            for (row, value) in values.enumerate() {
                if let Some(value) = value.filter(|value| !guess.fits(value)) {
                    reject(row, value);
                }
            }
            return parser.parse(&cells, column, rejections);
        };
        let (mut respelt, mut plain) = (BinaryBuilder::new(), Vec::new());
        for (row, value) in values.enumerate() {
            plain.clear();
            let fits = value.is_some_and(|value| {
                spelling.respell(value, &mut plain).is_some() && guess.fits(&plain)
            });
            if let Some(value) = value.filter(|_| !fits) {
                reject(row, value);
            }
            respelt.append_option(fits.then_some(&plain));
        }
        parser.parse(&respelt.finish(), column, rejections)
    }

    fn malformed(&self, block: &Block, index: usize) -> Dirty {
        let row = &block.rows[index];
        let width = row.width as usize;
        let fields = if width == 1 { "1 field".to_owned() } else { format!("{width} fields") };
        let (field, reason) = match (row.fault, self.width) {
            (Some(Fault::Unclosed), _) => (width - 1, "a quote is never closed".to_owned()),
            (Some(Fault::AfterQuote(field)), _) => {
                (field as usize, "text follows a closing quote".to_owned())
            }
            (Some(Fault::TooWide), _) => (width, format!("the row has over {MAX_FIELDS} fields")),
            (None, Width::AtLeast(least)) => {
                (width, format!("the row has {fields}, but `column` reads index {}", least - 1))
            }
            (None, Width::Exactly(wanted)) => {
                (width, format!("the row has {fields}, not {wanted}"))
            }
        };
        let reads_it = |place: &Place<'_>| match *place {
            Place::Field(index) => index == field || (row.fault.is_none() && index > field),
            Place::Constant(_) | Place::Missing => false,
        };
        let column = self.places.as_ref().and_then(|places| places.iter().position(reads_it));
        let (Width::AtLeast(wanted) | Width::Exactly(wanted)) = self.width;
        let hint = Hint::delimiter(block.values(row), wanted, &self.dialect)
            .or(row.fault.filter(|fault| *fault != Fault::TooWide).map(|_| Hint::Quotes));
        let column = column.map(|column| self.schema.field(column).name().clone());
        Dirty { index, column, reason, hint, is_misshapen: row.fault.is_none() }
    }

    fn rejected(&self, block: &Block, index: usize, rejection: Rejection) -> Dirty {
        let (row, column) = (&block.rows[index], rejection.column.unwrap_or_default());
        let (name, field) = match self.places.as_ref().map(|places| &places[column]) {
            None => (positional_name(column), Some(column)),
            Some(Place::Field(field)) => (self.schema.field(column).name().clone(), Some(*field)),
            Some(Place::Constant(_) | Place::Missing) => {
                (self.schema.field(column).name().clone(), None)
            }
        };
        let hint = field.and_then(|field| block.value(row, field)).and_then(|value| {
            if str::from_utf8(value).is_err() {
                Some(Hint::Encoding)
            } else if has_decimal_comma(value) && self.options.decimal_comma != Some(true) {
                Some(Hint::DecimalComma)
            } else if value.is_empty() {
                Some(Hint::NullFormat(""))
            } else if let Some(null) = USUAL_NULLS.iter().find(|n| n.as_bytes() == value) {
                Some(Hint::NullFormat(null))
            } else {
                let wanted = row.width as usize;
                Hint::delimiter([value].into_iter(), wanted.max(2), &self.dialect)
            }
        });
        Dirty { index, column: Some(name), reason: rejection.reason, hint, is_misshapen: false }
    }

    /// A few dirty rows above or below all the good ones are likely no rows at all.
    fn blame_edges(&self, block: &Block, sound: &[usize], edges: Edges, dirty: &mut [Dirty]) {
        const FEW: usize = 5;
        let is_good = |index: &&usize| dirty.binary_search_by_key(*index, |d| d.index).is_err();
        let (Some(&first), Some(&last)) = (sound.iter().find(is_good), sound.iter().rfind(is_good))
        else {
            return;
        };
        for dirty in dirty {
            let is_vague = matches!(dirty.hint, None | Some(Hint::NullFormat("")));
            if is_vague && edges.top && dirty.index < first && first <= FEW {
                dirty.hint = Some(Hint::Top);
            } else if is_vague
                && edges.bottom
                && dirty.index > last
                && block.rows.len() - last <= FEW
            {
                dirty.hint = Some(Hint::Footer);
            }
        }
    }
}
