//! A few rows as they lie in the socket's buffer, which are then read one column at a time.
//!
//! A row is its count of values, then for each value its length (-1 for null) and its bytes.

use std::ops::Range;

/// Small enough to stay in the nearest caches while every column passes over it.
pub(crate) const BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Block<'a> {
    bytes: &'a [u8],
    /// What is left of each row.
    rows: &'a mut [Range<usize>],
}

/// A value, with the bytes around it, which let a number be read in whole words.
pub(super) struct Cell<'a> {
    pub buffer: &'a [u8],
    pub span: Range<usize>,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8] {
        &self.buffer[self.span.clone()]
    }
}

impl<'a> Block<'a> {
    /// Goes to the first column, if every row has `width` of them.
    pub fn open(bytes: &'a [u8], rows: &'a mut [Range<usize>], width: usize) -> Option<Self> {
        let count = u16::try_from(width).ok()?.to_be_bytes();
        for row in rows.iter_mut() {
            bytes.get(row.clone())?.strip_prefix(&count)?;
            row.start += count.len();
        }
        Some(Self { bytes, rows })
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Gives `take` each row's index and its value in the next column. `None` means damage.
    #[inline(always)]
    pub fn next_column(
        &mut self,
        mut take: impl FnMut(usize, Option<Cell<'a>>) -> Option<()>,
    ) -> Option<()> {
        let buffer = self.bytes;
        for (index, row) in self.rows.iter_mut().enumerate() {
            let length = u32::from_be_bytes(*buffer.get(row.start..)?.first_chunk()?);
            row.start += 4;
            let cell = match length {
                u32::MAX => None,
                length => {
                    let span = row.start..row.start + length as usize;
                    buffer.get(span.clone())?;
                    row.start = span.end;
                    Some(Cell { buffer, span })
                }
            };
            take(index, cell)?;
        }
        Some(())
    }

    /// Whether the columns have used up each row exactly.
    pub fn is_used_up(&self) -> bool {
        self.rows.iter().all(|row| row.start == row.end)
    }
}
