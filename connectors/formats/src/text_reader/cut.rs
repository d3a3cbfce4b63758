//! Finds places where a plain UTF-8 file can be cut. Each is proven to start a record.
//!
//! Right after a line break the grammar is in one of two states: at the start of a record, or
//! inside quotes. Where both readings of the bytes that follow arrive at the same record start,
//! that is a cut, whichever was true. Where they do not, the bytes before the line break decide.

use std::ops::Range;

use datax_arrow_engine::{JobContext, MAX_ROW_BYTES, Result};

use super::tokens::{Block, Blocks, Dialect, Parser, Scanned};
use crate::SourceFile;
use crate::lines::{LineCounts, each_chunk};

/// How far past a candidate the two readings are followed: a short way first, then a long one.
const WINDOWS: [u64; 2] = [32 << 10, 2 << 20];
const CHUNK: u64 = 256 << 10;

pub(super) struct Cutter<'a> {
    pub file: &'a dyn SourceFile,
    pub dialect: &'a Dialect,
    /// The bytes that hold rows. They start with a record.
    pub rows: Range<u64>,
    pub job: &'a JobContext,
}

impl Cutter<'_> {
    /// Up to `count` ranges of about one size, which together hold every row once.
    pub fn cut(&self, count: usize) -> Result<Vec<Range<u64>>> {
        self.cut_with(count, &WINDOWS)
    }

    fn cut_with(&self, count: usize, windows: &[u64]) -> Result<Vec<Range<u64>>> {
        let Range { mut start, end } = self.rows;
        let mut ranges = Vec::new();
        for left in (2..=count as u64).rev() {
            let candidate = start + (end - start).div_ceil(left);
            let cut = match self.nearby_cut(start, candidate, windows)? {
                Some(cut) => cut,
                None => self.scan_to(start, candidate)?,
            };
            if cut >= end {
                break;
            }
            ranges.push(start..cut);
            start = cut;
        }
        ranges.push(start..end);
        Ok(ranges)
    }

    /// A cut soon after `candidate` that needs no parsing from `proven`, the last cut, on.
    fn nearby_cut(&self, proven: u64, candidate: u64, windows: &[u64]) -> Result<Option<u64>> {
        // Where a longer terminator starts, as in `|||` for `||`, depends on what came before.
        if self.dialect.terminator.as_ref().is_some_and(|terminator| terminator.len() > 1) {
            return Ok(None);
        }
        let mut line_start = None;
        for window in windows {
            let end = (candidate + window).min(self.rows.end);
            let bytes = self.file.bytes(candidate..end)?;
            let Some(start) = self.first_line_start(&bytes) else { continue };
            line_start = Some(candidate + start as u64);
            if let Some(agreed) = self.agreed_record(&bytes[start..], end == self.rows.end) {
                return Ok(Some(candidate + (start + agreed) as u64));
            }
        }
        let (Some(cut), Some(quote)) = (line_start, self.dialect.quote) else { return Ok(None) };
        // A quote that opened further back than a row may be long fails the task that reads it.
        let reach = proven.max(cut.saturating_sub(MAX_ROW_BYTES as u64 + CHUNK));
        let mut is_quoted = false;
        each_chunk(self.file, reach..cut, |chunk| {
            is_quoted = memchr::memchr(quote, chunk).is_some();
            self.job.check_cancelled().map(|()| !is_quoted)
        })?;
        Ok((!is_quoted).then_some(cut))
    }

    /// The place after the first terminator that is whole and that no backslash can have escaped.
    fn first_line_start(&self, bytes: &[u8]) -> Option<usize> {
        let mut from = bytes.len().min(1);
        loop {
            let terminator = self.dialect.find_terminator(bytes, from)?;
            if !self.dialect.backslash || bytes[terminator.start - 1] != b'\\' {
                return (terminator.end < bytes.len()).then_some(terminator.end);
            }
            from = terminator.end;
        }
    }

    /// The first place in `lines` that starts a record whether or not `lines` starts in quotes.
    fn agreed_record(&self, lines: &[u8], is_last: bool) -> Option<usize> {
        let Some(quote) = self.dialect.quote else { return Some(0) };
        // The parser gets into the second state by reading a quote and a line break. If it finds
        // that quote unclosed, it goes on after the line break, as the first reading does.
        let opening = [quote, self.dialect.terminator.as_ref().map_or(b'\n', |only| only[0])];
        let bytes = [&opening, lines].concat();
        let parser = Parser { dialect: self.dialect, bytes: &bytes, is_last };
        let (mut inside, mut outside) = (0, opening.len());
        while inside != outside {
            let behind = if inside < outside { &mut inside } else { &mut outside };
            *behind = match parser.record(*behind, |_, _| {}) {
                Scanned::Incomplete => return None,
                Scanned::Skipped(end) | Scanned::Record(end, _) => end,
            };
        }
        Some(outside - opening.len())
    }

    /// The first record start at or after `candidate`, by reading every row from `proven` on.
    fn scan_to(&self, proven: u64, candidate: u64) -> Result<u64> {
        let mut input = self.file.stream(proven..self.rows.end)?;
        let lines = LineCounts::default().of(self.file);
        let locate = |line| format!("{}, line {}", self.file.name(), lines.before(proven) + line);
        let mut blocks = Blocks::new(&mut input, self.dialect, &locate);
        let mut block = Block::default();
        while proven + blocks.offset() < candidate && !block.is_last {
            self.job.check_cancelled()?;
            let left = candidate - proven - blocks.offset();
            blocks.next(&mut block, left.min(CHUNK) as usize)?;
        }
        Ok(proven + blocks.offset())
    }
}

/// Where the last `lines` lines of `rows` start.
pub(super) fn footer_start(
    file: &dyn SourceFile,
    dialect: &Dialect,
    rows: Range<u64>,
    lines: usize,
) -> Result<Option<u64>> {
    if lines == 0 {
        return Ok(Some(rows.end));
    }
    let tail = rows.end.saturating_sub(CHUNK).max(rows.start)..rows.end;
    let start = dialect.footer_start(&file.bytes(tail.clone())?, lines);
    Ok(start.map(|start| tail.start + start as u64))
}

#[cfg(test)]
mod tests {
    use super::super::tokens::tests::{random_dialect, random_text, rows_of};
    use super::*;
    use crate::source::MemoryFile;

    #[test]
    fn parts_hold_the_same_rows_and_lines_as_the_whole_file() {
        let job = JobContext::default();
        let mut rng = fastrand::Rng::with_seed(26);
        let mut cuts = 0;
        for _ in 0..1500 {
            let dialect = random_dialect(&mut rng);
            let text = random_text(&mut rng, &dialect);
            let file = MemoryFile::new(&text);
            let cutter = Cutter { file: &file, dialect: &dialect, rows: 0..file.size(), job: &job };
            let ranges = cutter.cut_with(rng.usize(2..20), &[rng.u64(1..200)]).unwrap();
            cuts += ranges.len() - 1;

            let lines = LineCounts::default().of(&file);
            let mut rows = Vec::new();
            for range in ranges {
                let before = lines.before(range.start);
                let part = rows_of(&file.bytes(range).unwrap(), &dialect).into_iter();
                rows.extend(part.map(|(line, fault, values)| (before + line, fault, values)));
            }
            assert_eq!(rows, rows_of(&text, &dialect), "{dialect:?} {}", text.escape_ascii());
        }
        assert!(cuts > 5000, "only {cuts} cuts");
    }

    #[test]
    fn quoted_lines_that_look_like_rows_are_told_apart_nearby() {
        let job = JobContext::default();
        let row = "7,\"a\n8,\"\"b\"\"\"\n";
        let file = MemoryFile::new(row.repeat(100).as_bytes());
        let dialect = Dialect::default();
        let cutter = Cutter { file: &file, dialect: &dialect, rows: 0..file.size(), job: &job };
        for candidate in 100..200 {
            let cut = cutter.nearby_cut(0, candidate, &[64]).unwrap().unwrap();
            assert_eq!(cut % row.len() as u64, 0);
        }
    }
}
