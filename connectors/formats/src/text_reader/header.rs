//! What stands above the rows of a file: a byte-order mark, `sep=`, a title and the header.

use std::collections::{HashMap, HashSet};

use datax_arrow_engine::{Result, positional_name};

use super::options::TextOptions;
use super::tokens::{Block, Blocks};
use crate::lines::count_lines;

/// What the first record of a file is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Heading {
    /// A row like any other.
    None,
    /// A header that the job drops.
    Skipped,
    /// A header whose names the job uses.
    Names,
}

#[derive(Clone, Debug)]
pub(super) struct Header {
    /// Trimmed, and perhaps empty or repeated.
    pub cells: Vec<String>,
    pub line: u64,
    pub is_utf8: bool,
    /// Whether its quotes are out of order.
    pub is_faulty: bool,
    /// Whether a space follows each of its delimiters, as in `id, name`.
    pub is_padded: bool,
    /// Whether it ends as the lines of a spreadsheet do.
    pub ends_with_crlf: bool,
    /// Whether a row of nothing but delimiters stands above it, where no row of nulls can.
    pub follows_void_row: bool,
}

impl Header {
    /// A distinct name for each field.
    pub fn names(&self) -> Vec<String> {
        let given: HashSet<&String> = self.cells.iter().collect();
        let (mut taken, mut numbers) = (HashSet::new(), HashMap::new());
        let name = |(index, cell): (usize, &String)| {
            let stem = if cell.is_empty() { positional_name(index) } else { cell.clone() };
            let number = numbers.entry(stem.clone()).or_insert(1usize);
            let mut name = stem.clone();
            while (name != *cell && given.contains(&name)) || !taken.insert(name.clone()) {
                *number += 1;
                name = format!("{stem}_{number}");
            }
            name
        };
        self.cells.iter().enumerate().map(name).collect()
    }
}

/// Moves past the mark, Excel's `sep=;` line and the first `skip_rows` lines, which count that one.
pub(super) fn skip_title(blocks: &mut Blocks<'_>, options: &TextOptions) -> Result<()> {
    blocks.skip_prefix("\u{feff}".as_bytes())?;
    let head = blocks.peek(8)?;
    let line = head.split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
    let announced = match line.to_ascii_lowercase().as_slice() {
        [b's', b'e', b'p', b'=', byte] | [b'"', b's', b'e', b'p', b'=', byte, b'"'] => Some(*byte),
        _ => None,
    };
    let announced = announced.filter(|byte| b",;\t|:^~ ".contains(byte) && !options.is_hive);
    if let Some(delimiter) = announced {
        blocks.set_dialect(blocks.dialect().with_delimiter(&[delimiter]));
    }
    let given = options.skip_rows.unwrap_or(0) as u64;
    skip_lines(blocks, given.max(announced.map_or(0, |_| 1)))
}

pub(super) fn skip_lines(blocks: &mut Blocks<'_>, count: u64) -> Result<()> {
    let mut block = Block::default();
    for _ in 0..count {
        blocks.next_line(&mut block)?;
        if block.is_last {
            break;
        }
    }
    Ok(())
}

/// Moves past the header and the blank lines above it. None if there is no header, or no text.
pub(super) fn read_header(blocks: &mut Blocks<'_>, heading: Heading) -> Result<Option<Header>> {
    let (mut block, mut follows_void_row) = (Block::default(), false);
    while heading != Heading::None && !block.is_last {
        let line = blocks.line();
        blocks.next_record(&mut block)?;
        let row = block.rows.first();
        // DataX drops the first line whatever it holds, so `#id,name` and `,,` are its headers.
        let is_header = match heading {
            Heading::Names => row.is_some_and(|row| !block.is_void(row, blocks.dialect())),
            _ => !block.bytes.trim_ascii().is_empty(),
        };
        if is_header {
            let values = || row.into_iter().flat_map(|row| block.values(row));
            let is_line = count_lines(block.bytes.trim_ascii_end()) == 0;
            let is_faulty = row.is_some_and(|row| row.fault.is_some());
            let padded_delimiter = [&blocks.dialect().delimiter[..], b" "].concat();
            let gaps = memchr::memmem::find_iter(&block.bytes, &padded_delimiter).count();
            return Ok(Some(Header {
                is_padded: gaps > 0 && gaps + 1 >= values().filter(|cell| !cell.is_empty()).count(),
                follows_void_row,
                ends_with_crlf: block.bytes.ends_with(b"\r\n"),
                cells: values().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect(),
                line,
                is_utf8: values().all(|cell| str::from_utf8(cell).is_ok()),
                // A dropped header may be anything, so long as it takes no row with it.
                is_faulty: is_faulty && (heading == Heading::Names || !is_line),
            }));
        }
        follows_void_row |= row.is_some_and(|row| row.width > 1);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_and_repeated_names_become_distinct() {
        let cells = ["a", "", "a", "a_2", "", "c4", "a"].map(String::from).to_vec();
        let header = Header {
            is_padded: false,
            ends_with_crlf: false,
            follows_void_row: false,
            cells,
            line: 1,
            is_utf8: true,
            is_faulty: false,
        };
        assert_eq!(header.names(), ["a", "c1", "a_3", "a_2", "c4_2", "c4", "a_4"]);
    }
}
