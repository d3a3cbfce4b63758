//! Gets from the bytes of a file to its rows: decompresses, decodes, and drops what is not a row.

use datax_arrow_engine::{Error, JobContext, Result};

use super::header::{Header, Heading, read_header, skip_lines, skip_title};
use super::look::Look;
use super::sample::Sample;
use super::sniff::Top;
use super::tokens::{Block, Blocks, Dialect, WithoutFooter};
use super::{TextReader, diagnose};
use crate::SourceFile;
use crate::compression::Compression;
use crate::lines::{as_utf8, entry_name, is_utf8};
use crate::table_top::FirstRow;

/// How much of the top of a file is searched for the reason why it does not read.
const TOP_BYTES: usize = 32 << 10;

/// One file, or one entry of an archive, at its first row.
pub(super) struct Opened<'a, 'b> {
    pub name: &'a str,
    pub header: Option<Header>,
    pub blocks: &'a mut Blocks<'b>,
    /// The text from the header on, as it stands in the file.
    pub top: Vec<u8>,
    pub look: Option<Look>,
}

impl TextReader {
    /// Whether the text of `file` is its very bytes, so that a range of them can be read alone.
    pub(super) fn is_plain(&self, file: &dyn SourceFile) -> Result<bool> {
        Ok(self.options.compress.of(file)? == Compression::None
            && is_utf8(self.charset, &file.bytes(0..file.size().min(2))?))
    }

    /// Shows `visit` each text in `file`, for as long as it answers true.
    pub(super) fn open(
        &self,
        file: &dyn SourceFile,
        compression: Compression,
        job: &JobContext,
        mut visit: impl FnMut(Opened<'_, '_>) -> Result<bool>,
    ) -> Result<()> {
        let (mut entries, mut goes_on, mut first_header) = (0, true, None);
        compression.decode(file, &mut |bytes| {
            if !goes_on {
                return Ok(());
            }
            entries += 1;
            let (name, mut text) = (entry_name(file, entries), as_utf8(self.charset, bytes)?);
            let mut text = WithoutFooter::new(&mut text, &self.dialect, self.options.skip_footer);
            let locate = |line| format!("{name}, line {line}");
            let mut blocks = Blocks::new(&mut text, &self.dialect, &locate).within(job);
            let (header, top, look) = self.read_top(&mut blocks, &name, &mut first_header)?;
            goes_on = visit(Opened { name: &name, header, blocks: &mut blocks, top, look })?;
            Ok(())
        })
    }

    /// Moves `blocks` to its first row. Gives the header, the text from there on, and what that says.
    pub(super) fn read_top(
        &self,
        blocks: &mut Blocks<'_>,
        name: &str,
        first_header: &mut Option<Vec<u8>>,
    ) -> Result<(Option<Header>, Vec<u8>, Option<Look>)> {
        skip_title(blocks, &self.options)?;
        let mut top = blocks.peek(TOP_BYTES)?;
        diagnose::check_is_text(&top).map_err(|error| error.at(name))?;
        let mut look = None;
        if self.goes_by_content() && !self.options.is_hive {
            let bytes = Top { bytes: &top, is_cut: top.len() >= TOP_BYTES };
            let found = self.look_at(bytes, blocks.dialect(), (name, blocks.line() - 1))?;
            if self.heading == Heading::None
                && self.leaves_header_open()
                && found.first_row == FirstRow::Header
            {
                return Err(Error::new("this file has a header, and the first file has none")
                    .at(name)
                    .help("read them in separate jobs, or set `skipHeader`"));
            }
            blocks.set_dialect(found.dialect.clone());
            if found.title_lines > 0 {
                skip_lines(blocks, found.title_lines)?;
                top = blocks.peek(TOP_BYTES)?;
            }
            look = Some(found);
        }

        // DataX drops only the first header of an archive, so later entries need not have one.
        let first_line = top.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
        let is_row = first_line.filter(|line| !line.is_empty()).is_some_and(|line| {
            self.heading == Heading::Skipped
                && first_header.get_or_insert_with(|| line.to_vec()) != line
        });
        let mut header = read_header(blocks, if is_row { Heading::None } else { self.heading })?;
        if let Some((header, look)) = header.as_mut().zip(look.as_ref()) {
            header.follows_void_row |= look.has_padded_title;
            if look.has_row_names {
                header.cells.insert(0, String::new());
            }
        }
        if let Some(header) = header.as_ref().filter(|header| header.is_faulty) {
            return Err(Error::new("the header's quotes do not match")
                .at(format!("{name}, line {}", header.line))
                .help(diagnose::FAULTY_HEADER));
        }
        if self.goes_by_content() {
            blocks.set_dialect(self.dialect_below(header.as_ref(), blocks.dialect()));
        }
        Ok((header, top, look))
    }

    /// A job that DataX could not run need not drop what DataX drops.
    fn dialect_below(&self, header: Option<&Header>, dialect: &Dialect) -> Dialect {
        let mut dialect = dialect.clone();
        if self.options.trims().is_none() {
            dialect.trim &= header.is_some_and(|header| header.is_padded);
        }
        // In a file of one column, a blank line is how a null is written.
        if self.options.skips_empty_rows().is_none() && self.options.empty_as_null {
            dialect.skip_empty &= header.is_none_or(|header| header.cells.len() > 1);
        }
        dialect
    }

    /// The rows in the first `size` bytes of `file`, or None if it has no text at all.
    pub(super) fn sample(
        &self,
        file: &dyn SourceFile,
        size: usize,
        job: &JobContext,
    ) -> Result<Option<Sample>> {
        let (mut sample, compression) = (None, self.options.compress.of(file)?);
        let is_of_archive = compression == Compression::Zip;
        self.open(file, compression, job, |Opened { name, header, blocks, top, look }| {
            let (mut block, dialect) = (Block::default(), blocks.dialect().clone());
            let mut has_void_rows = false;
            while block.rows.is_empty() && !block.is_last {
                blocks.next(&mut block, size)?;
                // They say nothing about the columns.
                let mut rows = std::mem::take(&mut block.rows);
                has_void_rows |=
                    rows.iter().any(|row| row.width > 1 && block.is_void(row, &dialect));
                rows.retain(|row| !(self.goes_by_content() && block.is_void(row, &dialect)));
                block.rows = rows;
            }
            if header.is_some() || !block.rows.is_empty() {
                sample = Some(Sample {
                    name: name.to_owned(),
                    dialect,
                    header,
                    top,
                    look,
                    is_of_archive,
                    has_void_rows,
                    block,
                });
            }
            Ok(sample.is_none())
        })?;
        Ok(sample)
    }
}
