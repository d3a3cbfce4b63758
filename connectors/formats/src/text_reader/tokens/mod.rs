//! Cuts UTF-8 text into rows and fields, a block at a time. Knows nothing of columns or types.
//!
//! [`scan`] finds the separators of ordinary rows, and [`exact`] reads every row that it cannot
//! vouch for. Which of them read a row, and where a block ended, never shows in the result.

mod dialect;
mod exact;
mod field;
mod scan;
mod stream;
#[cfg(test)]
pub(super) mod tests;

use crate::lines::count_lines;
pub(super) use dialect::Dialect;
pub(super) use exact::{Parser, Scanned};
pub(super) use field::{Fault, MAX_FIELDS, Span};
pub(super) use stream::{Blocks, WithoutFooter};

use exact::unescape;
use scan::Scanner;

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// The index of its first field in the block.
    pub first: u32,
    pub width: u32,
    /// The physical line on which it starts, counted from 1 at the start of the stream.
    pub line: u64,
    pub fault: Option<Fault>,
}

/// Whole rows, with their values unquoted, unescaped and trimmed in place.
#[derive(Default)]
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub fields: Vec<Span>,
    pub rows: Vec<Row>,
    /// Whether the stream ends with this block.
    pub is_last: bool,
}

impl Block {
    pub fn spans(&self, row: &Row) -> &[Span] {
        &self.fields[row.first as usize..][..row.width as usize]
    }

    pub fn values(&self, row: &Row) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.spans(row).iter().map(|span| &self.bytes[span.range()])
    }

    pub fn value(&self, row: &Row, field: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.spans(row).get(field)?.range()])
    }

    /// Whether `row` is nothing but delimiters and blanks. A quoted empty value is something.
    #[inline]
    pub fn is_void(&self, row: &Row, dialect: &Dialect) -> bool {
        let is_quoted = |at| dialect.quote.is_some_and(|quote| self.bytes.get(at) == Some(&quote));
        // In a file of one column that is not trimmed, blanks are a value.
        let is_blank_line = row.width == 1 && dialect.skip_empty;
        self.spans(row).iter().all(|span| {
            let value = if is_blank_line { span.trimmed(&self.bytes) } else { *span };
            value.start == value.end && !is_quoted(span.end as usize)
        })
    }
}

/// Fills blocks with rows, and counts the lines on the way.
struct Tokeniser {
    dialect: Dialect,
    scanner: Option<Scanner>,
    /// The line on which the next row starts.
    line: u64,
    escaped: Vec<usize>,
}

impl Tokeniser {
    /// Adds the complete rows of `block`, and tells where they end.
    fn add_rows(&mut self, block: &mut Block) -> usize {
        let mut at = 0;
        loop {
            at = self.add_ordinary_rows(block, at);
            match self.add_record(block, at) {
                Some(end) => at = end,
                None => return at,
            }
        }
    }

    /// The second pass: turns separators into spans, and visits only the marked fields.
    fn add_ordinary_rows(&mut self, block: &mut Block, start: usize) -> usize {
        let (Some(scanner), dialect) = (&mut self.scanner, &self.dialect) else { return start };
        let Block { bytes, fields, rows, is_last } = block;
        let undecided = usize::from(!*is_last && bytes.last() == Some(&b'\r'));
        let (separators, marks) =
            scanner.scan(&bytes[..(bytes.len() - undecided).max(start)], start);
        let delimiter = dialect.delimiter[0];
        let ends_row = |mark: &scan::Mark| bytes[separators[mark.field()] as usize] != delimiter;
        let Some(last) = marks.iter().rposition(ends_row) else { return start };

        let (offset, separators) = (fields.len(), &separators[..=marks[last].field()]);
        fields.push(Span { start: start as u32, end: separators[0] });
        let between = |(before, &end): (&u32, &u32)| Span { start: before + 1, end };
        fields.extend(separators.iter().zip(&separators[1..]).map(between));

        let (mut first, mut row_start, mut row_line) = (offset, start, self.line);
        for mark in &marks[..=last] {
            let index = offset + mark.field();
            let field = &mut fields[index];
            let end = field.end as usize;
            let is_quoted = Some(bytes[field.start as usize]) == dialect.quote;
            field.start += u32::from(is_quoted);
            field.end -= u32::from(is_quoted);
            if mark.is_rough() {
                if is_quoted {
                    let value = &mut bytes[field.range()];
                    self.line += count_lines(value) as u64;
                    field.end = field.start + unescape(value, dialect) as u32;
                } else {
                    *field = field.trimmed(bytes);
                }
            }
            if bytes[end] == delimiter {
                continue;
            }
            let width = (index + 1 - first) as u32;
            if end > row_start || !dialect.skip_empty {
                rows.push(Row { first: first as u32, width, line: row_line, fault: None });
            }
            self.line += 1;
            row_start = end + 1 + usize::from(bytes[end..].starts_with(b"\r\n"));
            (first, row_line) = (index + 1, self.line);
            if let Some(next) = fields.get_mut(first) {
                next.start = row_start as u32;
            }
        }
        row_start
    }

    /// Adds the record at `start` by the exact grammar, and tells where it ends if it is complete.
    fn add_record(&mut self, block: &mut Block, start: usize) -> Option<usize> {
        let Block { bytes, fields, rows, is_last } = block;
        let (first, line) = (fields.len(), self.line);
        self.escaped.clear();
        let parser = Parser { dialect: &self.dialect, bytes, is_last: *is_last };
        let end = match parser.record(start, |span, escaped| {
            self.escaped.extend(escaped.then_some(fields.len()));
            fields.push(span);
        }) {
            Scanned::Incomplete => {
                fields.truncate(first);
                return None;
            }
            Scanned::Skipped(end) => end,
            Scanned::Record(end, fault) => {
                let width = (fields.len() - first) as u32;
                rows.push(Row { first: first as u32, width, line, fault });
                end
            }
        };
        self.line += count_lines(&bytes[start..end]) as u64;
        for &index in &self.escaped {
            let field = &mut fields[index];
            field.end = field.start + unescape(&mut bytes[field.range()], &self.dialect) as u32;
        }
        Some(end)
    }
}
