//! The top of a file, from which its columns are found and its faults explained.

use super::header::Header;
use super::look::Look;
use super::tokens::{Block, Dialect, Row};
use crate::table_top;

/// The first rows of a file.
pub(super) struct Sample {
    pub name: String,
    pub dialect: Dialect,
    pub header: Option<Header>,
    pub top: Vec<u8>,
    pub look: Option<Look>,
    /// Whether more texts may follow it in its file.
    pub is_of_archive: bool,
    pub block: Block,
    /// Whether rows of nothing but delimiters were left out of `block`.
    pub has_void_rows: bool,
}

impl Sample {
    /// The number of fields that most rows have, or else that of the header.
    pub fn usual_width(&self) -> usize {
        let header = self.header.as_ref().map_or(1, |header| header.cells.len().max(1));
        usual_width(&self.block.rows).map_or(header, |(width, _)| width)
    }
}

/// The commonest width of `rows`, and how many have it. Of two, the greater wins.
pub(super) fn usual_width(rows: &[Row]) -> Option<(usize, usize)> {
    table_top::usual_width(
        rows.iter().filter(|row| row.fault.is_none()).map(|row| row.width as usize),
    )
}
