//! Turns columns of text into the fields of a file, and joins those into rows.
//!
//! A column is searched as one buffer for the few values that need care. If it has none, its buffer
//! is used as it is.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{Array, StringArray};
use arrow::buffer::BooleanBuffer;
use datax_arrow_engine::{Error, Result};
use memchr::{memchr, memchr2, memchr3};

use super::dialect::{Dialect, Hazard, Style};
use super::options::OnDelimiter;
use crate::infer::looks_typed;

/// Most fields are short, and a copy of fixed size is a few instructions with no branch.
const WIDE: usize = 32;

/// Which values of a column start a row.
#[derive(Clone, Copy)]
pub(super) enum Starts<'a> {
    None,
    All,
    /// Those at these indices, which ascend.
    At(&'a [usize]),
}

/// The fields of one column, exactly as the file will have them.
pub(super) struct Fields<'a> {
    bytes: Cow<'a, [u8]>,
    offsets: Cow<'a, [i32]>,
    /// The values that will not read back as themselves.
    pub hazards: Vec<(usize, Hazard)>,
}

impl<'a> Fields<'a> {
    pub fn new(texts: &'a StringArray, starts: Starts<'_>, dialect: &Dialect) -> Result<Self> {
        let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
        let suspects = suspects(texts, starts, dialect);
        let mut hazards = Vec::new();
        if suspects.is_empty() {
            return Ok(Self { bytes: bytes.into(), offsets: offsets.into(), hazards });
        }
        let size = (offsets[texts.len()] - offsets[0]) as usize;
        let mut spelt = Vec::with_capacity(size + 4 * suspects.len() + WIDE);
        let mut ends = Vec::with_capacity(offsets.len());
        ends.push(0);
        let copy = |rows: Range<usize>, spelt: &mut Vec<u8>, ends: &mut Vec<i32>| {
            let shift = (spelt.len() as i32).wrapping_sub(offsets[rows.start]);
            spelt.extend_from_slice(
                &bytes[offsets[rows.start] as usize..offsets[rows.end] as usize],
            );
            ends.extend(
                offsets[rows.start + 1..=rows.end].iter().map(|end| end.wrapping_add(shift)),
            );
        };
        let (mut next, mut field, mut null) = (0, String::new(), String::new());
        dialect.push_null(false, &mut null);
        for row in suspects {
            if next < row {
                copy(next..row, &mut spelt, &mut ends);
            }
            // `""` has to stay the empty text, even if the row is a blank line without it.
            let may_quote = texts.is_valid(row) || dialect.policy != OnDelimiter::Escape;
            let is_first = match starts {
                Starts::None => false,
                Starts::All => may_quote,
                Starts::At(rows) => may_quote && rows.binary_search(&row).is_ok(),
            };
            field.clear();
            match texts.is_valid(row) {
                true => hazards
                    .extend(dialect.push(texts.value(row), is_first, &mut field).map(|h| (row, h))),
                false if is_first => dialect.push_null(true, &mut field),
                false => spelt.extend_from_slice(null.as_bytes()),
            }
            spelt.extend_from_slice(field.as_bytes());
            ends.push(spelt.len() as i32);
            next = row + 1;
        }
        copy(next..texts.len(), &mut spelt, &mut ends);
        i32::try_from(spelt.len()).map_err(|_| Error::new("one batch makes over 2 GiB of text"))?;
        Ok(Self { bytes: spelt.into(), offsets: ends.into(), hazards })
    }

    /// The bytes that the fields at `indices` take.
    pub fn size(&self, indices: Range<usize>) -> usize {
        (self.offsets[indices.end] - self.offsets[indices.start]) as usize
    }
}

/// In order, every value whose field may differ from its text.
fn suspects(texts: &StringArray, starts: Starts<'_>, dialect: &Dialect) -> Vec<usize> {
    if dialect.changes_every_value() {
        return (0..texts.len()).collect();
    }
    let offsets = texts.value_offsets();
    let bytes = &texts.value_data()[..offsets[texts.len()] as usize];
    let used = &bytes[offsets[0] as usize..];
    let values = || offsets.windows(2).map(|ends| &bytes[ends[0] as usize..ends[1] as usize]);
    let mut rows = Vec::new();

    for needles in dialect.special_bytes().chunks(3) {
        let [a, b, c] = [0, 1, 2].map(|index| needles[index % needles.len()]);
        let mut row = 0;
        while let Some(distance) = memchr3(a, b, c, &bytes[offsets[row] as usize..]) {
            let at = offsets[row] + distance as i32;
            row += offsets[row..].iter().take_while(|start| **start <= at).count();
            rows.push(row - 1);
        }
    }
    let null = dialect.null.as_bytes();
    if null.is_empty() && matches!(starts, Starts::None) {
        // A null that takes no room in the buffer is spelt already.
        let has_text =
            BooleanBuffer::collect_bool(texts.len(), |row| offsets[row] < offsets[row + 1]);
        let differs = texts.nulls().map_or_else(|| !&has_text, |nulls| nulls.inner() ^ &has_text);
        rows.extend(differs.set_indices());
    } else if let Some(nulls) = texts.nulls() {
        rows.extend((!nulls.inner()).set_indices());
    }
    let may_look_null = match null.first() {
        Some(first) => memchr(*first, used).is_some(),
        None => !matches!(starts, Starts::None),
    };
    if may_look_null {
        let starts_alike =
            |value: &[u8]| (value.len() == null.len()) & (value.first() == null.first());
        rows.extend(positions(values(), |value| starts_alike(value) && value == null));
    }
    if matches!(dialect.style, Style::Quoted { .. }) {
        if memchr2(b' ', b'\t', used).is_some() {
            let is_blank = |byte: Option<&u8>| byte.is_some_and(|byte| *byte <= b' ');
            rows.extend(positions(values(), |value| {
                is_blank(value.first()) | is_blank(value.last())
            }));
        }
        if dialect.quotes_typed {
            rows.extend(positions(values(), looks_typed));
        }
        let is_bad_start = |row: &usize| dialect.is_bad_start(texts.value(*row));
        match starts {
            Starts::None => {}
            Starts::All => rows.extend((0..texts.len()).filter(is_bad_start)),
            Starts::At(first) => rows.extend(first.iter().copied().filter(is_bad_start)),
        }
    }
    // The stable sort merges the runs that are in order already.
    rows.sort();
    rows.dedup();
    rows
}

fn positions<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    holds: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = usize> {
    values.enumerate().filter(move |(_, value)| holds(value)).map(|(row, _)| row)
}

/// What goes around the fields of a row.
pub(super) struct Frame {
    pub prefix: String,
    pub delimiter: String,
    pub suffix: String,
}

impl Frame {
    /// Writes `rows` of `columns` into `buffer`, and gives the part that they take.
    pub fn join<'b>(
        &self,
        columns: &[Fields<'_>],
        rows: Range<usize>,
        buffer: &'b mut Vec<u8>,
    ) -> &'b [u8] {
        let size = columns.iter().map(|column| column.size(rows.clone())).sum();
        let mut out = self.cursor(buffer, size, rows.len() * columns.len(), rows.len());
        let columns: Vec<_> =
            columns.iter().map(|column| (&*column.bytes, &*column.offsets)).collect();
        for row in rows {
            self.put_row(
                &mut out,
                columns.iter().map(|(bytes, ends)| (*bytes, ends[row], ends[row + 1])),
            );
        }
        &out.buffer[..out.end]
    }

    /// As [`Self::join`], for rows whose fields follow one another, from one of `bounds` to the next.
    pub fn join_ragged<'b>(
        &self,
        fields: &Fields<'_>,
        bounds: &[usize],
        buffer: &'b mut Vec<u8>,
    ) -> &'b [u8] {
        let (bytes, offsets) = (&*fields.bytes, &*fields.offsets);
        let all = bounds[0]..bounds[bounds.len() - 1];
        let mut out = self.cursor(buffer, fields.size(all.clone()), all.len(), bounds.len());
        for row in bounds.windows(2) {
            self.put_row(
                &mut out,
                offsets[row[0]..=row[1]].windows(2).map(|ends| (bytes, ends[0], ends[1])),
            );
        }
        &out.buffer[..out.end]
    }

    fn cursor<'b>(
        &self,
        buffer: &'b mut Vec<u8>,
        size: usize,
        fields: usize,
        rows: usize,
    ) -> Cursor<'b> {
        let frames = fields * self.delimiter.len() + rows * (self.prefix.len() + self.suffix.len());
        buffer.resize(buffer.len().max(size + frames + WIDE), 0);
        Cursor { buffer, end: 0 }
    }

    #[inline(always)]
    fn put_row<'a>(
        &self,
        out: &mut Cursor<'_>,
        fields: impl ExactSizeIterator<Item = (&'a [u8], i32, i32)>,
    ) {
        let delimiter = self.delimiter.as_bytes();
        let last_delimiter = fields.len().min(1) * delimiter.len();
        out.put(self.prefix.as_bytes());
        for (bytes, start, end) in fields {
            out.put_field(bytes, start as u32 as usize..end as u32 as usize);
            out.put(delimiter);
        }
        out.end -= last_delimiter;
        out.put(self.suffix.as_bytes());
    }
}

/// The end of what is written in a buffer that is long enough for all that will be.
struct Cursor<'a> {
    buffer: &'a mut [u8],
    end: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        match bytes {
            [byte] => self.buffer[self.end] = *byte,
            [] => {}
            _ => self.buffer[self.end..][..bytes.len()].copy_from_slice(bytes),
        }
        self.end += bytes.len();
    }

    #[inline(always)]
    fn put_field(&mut self, bytes: &[u8], span: Range<usize>) {
        let length = span.end - span.start;
        match bytes.get(span.start..span.start + WIDE) {
            Some(wide) if length <= WIDE => self.buffer[self.end..][..WIDE].copy_from_slice(wide),
            _ => self.buffer[self.end..][..length].copy_from_slice(&bytes[span]),
        }
        self.end += length;
    }
}
