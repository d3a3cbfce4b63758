//! The values of one column, as the engine's parsers take them.

use std::ops::Range;

use datax_arrow_engine::convert::Cells;

use super::tokens::Span;

/// Some fields of a block.
#[derive(Clone, Copy)]
pub(super) struct Picked<'a> {
    pub bytes: &'a [u8],
    pub fields: &'a [Span],
    pub picks: &'a [u32],
}

impl Cells for Picked<'_> {
    fn len(&self) -> usize {
        self.picks.len()
    }

    fn bytes(&self) -> &[u8] {
        self.bytes
    }

    #[inline]
    fn span(&self, row: usize) -> Option<Range<usize>> {
        Some(self.fields[self.picks[row] as usize].range())
    }
}

/// One value for every row.
pub(super) struct Repeated<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
}

impl Cells for Repeated<'_> {
    fn len(&self) -> usize {
        self.count
    }

    fn bytes(&self) -> &[u8] {
        self.bytes
    }

    #[inline]
    fn span(&self, _row: usize) -> Option<Range<usize>> {
        Some(0..self.bytes.len())
    }
}

/// Cells of which some stand for null. Columns with no such cells are spared the test.
pub(super) struct Nullable<'a, C> {
    pub cells: C,
    /// Empty for none.
    pub null: &'a [u8],
    pub empty: Empty,
}

/// What an empty cell stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Empty {
    Text,
    Null,
    /// Text if this quote closes it.
    NullIfBare(u8),
}

impl<C: Cells> Cells for Nullable<'_, C> {
    fn len(&self) -> usize {
        self.cells.len()
    }

    fn bytes(&self) -> &[u8] {
        self.cells.bytes()
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Option<Range<usize>> {
        let span = self.cells.span(row)?;
        let is_null = match span.end - span.start {
            0 => match self.empty {
                Empty::NullIfBare(quote) => self.bytes().get(span.end) != Some(&quote),
                empty => empty == Empty::Null,
            },
            length => length == self.null.len() && self.bytes()[span.clone()].iter().eq(self.null),
        };
        (!is_null).then_some(span)
    }
}
