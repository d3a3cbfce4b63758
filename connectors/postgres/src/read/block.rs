//! A few rows as the server sends them, which are then read one column at a time.
//!
//! A row is its count of values, then for each value its length (-1 for null) and its bytes.

/// Small enough to stay in the nearest caches while every column passes over it.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// For each row, where its next value is.
    cursors: Vec<usize>,
}

impl Block {
    #[inline]
    pub fn start_row(&mut self) {
        self.starts.push(self.bytes.len());
    }

    /// Adds to the last row.
    #[inline]
    pub fn extend(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BLOCK_BYTES
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// Goes to the first column, if every row has `width` of them.
    pub fn open(&mut self, width: usize) -> Option<()> {
        let count = u16::try_from(width).ok()?.to_be_bytes();
        self.cursors.clear();
        self.cursors.extend(self.starts.iter().map(|start| start + count.len()));
        self.starts.iter().all(|start| self.bytes[*start..].starts_with(&count)).then_some(())
    }

    /// Gives `take` each row's index and its value in the next column. `None` means damage.
    #[inline(always)]
    pub fn next_column(
        &mut self,
        mut take: impl FnMut(usize, Option<&[u8]>) -> Option<()>,
    ) -> Option<()> {
        let bytes = self.bytes.as_slice();
        for (row, cursor) in self.cursors.iter_mut().enumerate() {
            let (length, rest) = bytes.get(*cursor..)?.split_first_chunk()?;
            let value = match u32::from_be_bytes(*length) {
                u32::MAX => None,
                length => Some(rest.get(..length as usize)?),
            };
            *cursor += length.len() + value.map_or(0, <[u8]>::len);
            take(row, value)?;
        }
        Some(())
    }

    /// Empties the block, if the columns have used up each row exactly.
    pub fn close(&mut self) -> Option<()> {
        self.starts.push(self.bytes.len());
        let is_used_up = self.cursors == self.starts[1..];
        self.starts.clear();
        self.bytes.clear();
        is_used_up.then_some(())
    }
}
