//! Where a field is in its block, and what can be wrong with the fields of a row.

use std::ops::Range;

use super::dialect::{Dialect, is_blank};

/// The most fields in a row. It bounds the memory that a row of nothing but delimiters takes.
pub const MAX_FIELDS: u32 = 1 << 20;

/// Where a value is in its block.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Without the blanks at its ends, unless they stand between quotes.
    pub fn unpadded(self, bytes: &[u8], dialect: &Dialect) -> Self {
        let is_quoted =
            dialect.quote.is_some_and(|quote| bytes[..self.start as usize].ends_with(&[quote]));
        if is_quoted { self } else { self.trimmed(bytes) }
    }

    #[inline]
    pub(super) fn trimmed(self, bytes: &[u8]) -> Self {
        let value = &bytes[self.range()];
        let leading = value.iter().take_while(|byte| is_blank(**byte)).count();
        let trailing = value[leading..].iter().rev().take_while(|byte| is_blank(**byte)).count();
        Self { start: self.start + leading as u32, end: self.end - trailing as u32 }
    }
}

impl From<Range<usize>> for Span {
    #[inline]
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

/// Why the fields of a row cannot be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fault {
    /// The quote that opens its last field is never closed.
    Unclosed,
    /// The field with this index has text after its closing quote.
    AfterQuote(u32),
    /// It has more than [`MAX_FIELDS`].
    TooWide,
}
