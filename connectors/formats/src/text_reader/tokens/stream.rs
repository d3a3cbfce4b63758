//! Reads a stream block by block, in memory that only the longest row can raise.

use std::io::{self, Read};

use datax_arrow_engine::{Error, JobContext, MAX_ROW_BYTES, Result};

use super::scan::{Kernel, Scanner};
use super::{Block, Dialect, Parser, Tokeniser};
use crate::lines::count_lines;

/// Room for a row of the largest size, its terminator and one byte to look ahead.
const LARGEST_BLOCK: usize = MAX_ROW_BYTES + 3;

/// The rows of a stream that starts with a record.
pub struct Blocks<'a> {
    input: &'a mut dyn Read,
    tokeniser: Tokeniser,
    /// Names a line of the stream for an error.
    locate: &'a dyn Fn(u64) -> String,
    /// From `resume` on, the bytes that were read from `input` but are in no block yet.
    ahead: Vec<u8>,
    resume: usize,
    offset: u64,
    /// It says how long a row may be.
    job: Option<&'a JobContext>,
}

impl<'a> Blocks<'a> {
    pub fn new(
        input: &'a mut dyn Read,
        dialect: &Dialect,
        locate: &'a dyn Fn(u64) -> String,
    ) -> Self {
        let scanner = Scanner::new(dialect, Kernel::fastest());
        let tokeniser =
            Tokeniser { dialect: dialect.clone(), scanner, line: 1, escaped: Vec::new() };
        Self { input, tokeniser, locate, ahead: Vec::new(), resume: 0, offset: 0, job: None }
    }

    /// Keeps its rows within the memory limit of `job`.
    #[must_use]
    pub fn within(self, job: &'a JobContext) -> Self {
        Self { job: Some(job), ..self }
    }

    pub fn dialect(&self) -> &Dialect {
        &self.tokeniser.dialect
    }

    pub fn set_dialect(&mut self, dialect: Dialect) {
        self.tokeniser.scanner = Scanner::new(&dialect, Kernel::fastest());
        self.tokeniser.dialect = dialect;
    }

    #[cfg(test)]
    pub(super) fn set_kernel(&mut self, kernel: Option<Kernel>) {
        self.tokeniser.scanner = kernel.and_then(|kernel| Scanner::new(self.dialect(), kernel));
    }

    /// The number of bytes before the next row.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The line on which the next row starts.
    pub fn line(&self) -> u64 {
        self.tokeniser.line
    }

    /// Fills `block` with the rows in the next `size` bytes, or with one row that is longer.
    pub fn next(&mut self, block: &mut Block, size: usize) -> Result<()> {
        self.start(block, size)?;
        match self.tokeniser.add_rows(block) {
            0 => self.grow_until(block, |tokeniser, block| tokeniser.add_record(block, 0)),
            end => {
                self.keep(block, end);
                Ok(())
            }
        }
    }

    /// Fills `block` with one record, or with none if a blank line or a comment comes next.
    pub fn next_record(&mut self, block: &mut Block) -> Result<()> {
        self.start(block, 256)?;
        self.grow_until(block, |tokeniser, block| tokeniser.add_record(block, 0))
    }

    /// Fills the bytes of `block` with one line, whatever its quotes.
    pub fn next_line(&mut self, block: &mut Block) -> Result<()> {
        self.start(block, 256)?;
        self.grow_until(block, |tokeniser, Block { bytes, is_last, .. }| {
            let parser = Parser { dialect: &tokeniser.dialect, bytes, is_last: *is_last };
            let end = parser.line_end(0)?.end;
            tokeniser.line += count_lines(&bytes[..end]) as u64;
            Some(end)
        })
    }

    /// The next `size` bytes, or all that is left. They stay in the stream.
    pub fn peek(&mut self, size: usize) -> Result<Vec<u8>> {
        let mut block = Block::default();
        self.start(&mut block, size)?;
        self.put_back(&block.bytes);
        Ok(block.bytes)
    }

    /// Drops `prefix` if the stream goes on with it.
    pub fn skip_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        if self.peek(prefix.len())? == prefix {
            self.resume += prefix.len();
            self.offset += prefix.len() as u64;
        }
        Ok(())
    }

    fn start(&mut self, block: &mut Block, size: usize) -> Result<()> {
        block.fields.clear();
        block.rows.clear();
        if block.bytes.capacity() > 4 * size.max(1 << 16) {
            block.bytes = Vec::new();
        }
        self.fill(block, 0, size)
    }

    /// Doubles `block` until `complete` finds an end in it, which keeps the time linear.
    fn grow_until(
        &mut self,
        block: &mut Block,
        complete: impl Fn(&mut Tokeniser, &mut Block) -> Option<usize>,
    ) -> Result<()> {
        while !block.bytes.is_empty() {
            if let Some(end) = complete(&mut self.tokeniser, block) {
                self.keep(block, end);
                break;
            }
            let size = block.bytes.len();
            if size >= LARGEST_BLOCK {
                return Err(row_too_long().at((self.locate)(self.tokeniser.line)));
            }
            if let Some(job) = self.job {
                job.check_row_size(size)
                    .map_err(|error| error.at((self.locate)(self.tokeniser.line)))?;
            }
            let doubled = if 2 * size >= MAX_ROW_BYTES { LARGEST_BLOCK } else { 2 * size };
            self.fill(block, size, doubled)?;
        }
        Ok(())
    }

    /// Reads into `block` after its first `filled` bytes, until it has `size` or the stream ends.
    fn fill(&mut self, block: &mut Block, mut filled: usize, size: usize) -> Result<()> {
        let bytes = &mut block.bytes;
        bytes.reserve_exact(size.saturating_sub(bytes.len()));
        bytes.truncate(size);
        while filled < size {
            // In steps, so that a small file does not pay for clearing a whole block.
            if filled == bytes.len() {
                bytes.resize((filled + filled.clamp(1 << 14, 1 << 22)).min(size), 0);
            }
            let read = match &self.ahead[self.resume..] {
                [] => self.input.read(&mut bytes[filled..]),
                mut ahead => ahead.read(&mut bytes[filled..]).inspect(|read| self.resume += read),
            };
            match read {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        bytes.truncate(filled);
        block.is_last = filled < size;
        Ok(())
    }

    /// Ends `block` at `end`, and leaves the rest for the next one.
    fn keep(&mut self, block: &mut Block, end: usize) {
        self.put_back(&block.bytes[end..]);
        block.is_last &= end == block.bytes.len();
        block.bytes.truncate(end);
        self.offset += end as u64;
    }

    /// Returns the bytes that were read last to the stream.
    fn put_back(&mut self, bytes: &[u8]) {
        if self.resume < self.ahead.len() {
            // They all came from `ahead`, where they still are.
            self.resume -= bytes.len();
        } else {
            (self.ahead, self.resume) = (bytes.to_vec(), 0);
        }
    }
}

fn row_too_long() -> Error {
    Error::new(format!("the row is longer than {} MiB", MAX_ROW_BYTES >> 20)).help(
        "look there for a quote that is never closed; if quotes are data in this file, set \
         `csvReaderConfig.useTextQualifier` to false",
    )
}

/// A stream less its last lines. Blank lines do not count.
pub struct WithoutFooter<'a> {
    input: &'a mut dyn Read,
    dialect: &'a Dialect,
    lines: usize,
    held: Vec<u8>,
    /// The part of `held` that is known to lie before the footer, and has not been read.
    free: std::ops::Range<usize>,
}

impl<'a> WithoutFooter<'a> {
    pub fn new(input: &'a mut dyn Read, dialect: &'a Dialect, lines: usize) -> Self {
        Self { input, dialect, lines, held: Vec::new(), free: 0..0 }
    }
}

impl Read for WithoutFooter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.lines == 0 {
            return self.input.read(buffer);
        }
        while self.free.is_empty() {
            self.held.drain(..self.free.end);
            self.free = 0..0;
            if self.held.len() > MAX_ROW_BYTES {
                let cause = format!("a row or the footer is over {} MiB", MAX_ROW_BYTES >> 20);
                return Err(Error::new(cause).key("skipFooter").into());
            }
            let more = self.held.len().max(1 << 18) as u64;
            if self.input.take(more).read_to_end(&mut self.held)? == 0 {
                return Ok(0);
            }
            self.free.end = self.dialect.footer_start(&self.held, self.lines).unwrap_or(0);
        }
        let read = (&self.held[self.free.clone()]).read(buffer)?;
        self.free.start += read;
        Ok(read)
    }
}
