//! Reads delimited text: CSV, TSV, Hive's text and their kin.
//!
//! A file gives the same rows, and the same dirty rows on the same lines, however it is cut into
//! tasks. A bad row costs only itself. Rows keep their order within a task.
//!
//! The way of the bytes: [`open`] decodes them, [`tokens`] finds the fields, and [`convert`] makes
//! the columns that [`layout`] describes. Before the job starts, [`survey`] tries all that on the
//! first rows. What the job leaves open, [`look`] and [`columns`] settle from those.

mod cells;
mod columns;
mod convert;
mod cut;
mod diagnose;
mod header;
mod layout;
mod look;
mod open;
mod options;
mod parallel;
mod sample;
mod sniff;
mod survey;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{DirtyRow, Error, JobContext, Result, Source, Wants};

use crate::column::ColumnEntry;
use crate::column::ColumnSource;
use crate::infer::Guess;
use crate::lines::LineCounts;
use crate::{FileOutput, Part, Progress, ReadFormat, SourceFile, changed};
use convert::{Converter, Edges, VoidRows};
use cut::Cutter;
use header::{Header, Heading};
use layout::{Layout, Reading, Width};
use open::Opened;
pub use options::TextOptions;
use tokens::{Block, Blocks, Dialect};

/// Small enough for a block, its spans and its columns to stay in the CPU's cache together.
const BLOCK_BYTES: usize = 256 << 10;
/// A wide file gets larger blocks, so that each column of a batch still has many values.
const BLOCK_BYTES_PER_COLUMN: usize = 4 << 10;
const LARGEST_BLOCK_BYTES: usize = 8 << 20;
/// One thread reads and tokenises, and cannot feed more than this many.
const MAX_HELPERS: usize = 6;
/// Proving a cut may take as many bytes as the longest row can have, which are then fetched twice.
const SMALLEST_REMOTE_PART: u64 = 128 << 20;

pub struct TextReader {
    options: TextOptions,
    dialect: Dialect,
    charset: Charset,
    heading: Heading,
    /// Whether the first file has been looked at.
    is_settled: bool,
    job: JobContext,
    layout: Layout,
    readings: Vec<Reading>,
    schema: SchemaRef,
    /// Whether rows go whole into one list column.
    is_ragged: bool,
    /// Why `["*"]` should not give just one column, as it does.
    one_column: Option<Error>,
    line_counts: LineCounts,
}

impl TextReader {
    pub fn new(options: TextOptions, job: &JobContext) -> Result<Self> {
        let by_name = options.column.iter().position(|c| matches!(c.from, ColumnSource::Name(_)));
        let heading = match (options.skip_header, by_name) {
            (Some(false), Some(entry)) => {
                return Err(Error::new("only a header can say where this column is")
                    .key(format!("column[{entry}]"))
                    .help("give its `index`, or set `skipHeader` to true"));
            }
            (Some(false), None) => Heading::None,
            _ if by_name.is_some() || options.column.is_empty() => Heading::Names,
            (Some(true), _) => Heading::Skipped,
            (None, _) => Heading::None,
        };
        Ok(Self {
            dialect: options.dialect()?,
            charset: options.charset()?,
            options,
            heading,
            is_settled: false,
            job: job.clone(),
            layout: Layout::default(),
            readings: Vec::new(),
            schema: Arc::new(Schema::empty()),
            is_ragged: false,
            one_column: None,
            line_counts: LineCounts::default(),
        })
    }

    fn reads_all_as_text(&self) -> bool {
        matches!(&self.options.column[..], [only] if only.from == ColumnSource::All)
    }

    /// Whether the files say what the columns are, as opposed to the job.
    fn goes_by_content(&self) -> bool {
        self.heading == Heading::Names || self.options.column.is_empty()
    }

    /// To DataX, and so by position, `,,,` is a row like any other.
    fn void_rows(&self, header: Option<&Header>) -> VoidRows {
        match self.options.skips_empty_rows() {
            _ if !self.goes_by_content() => VoidRows::Kept,
            Some(true) => VoidRows::Dropped,
            None if header.is_some_and(|header| header.follows_void_row) => VoidRows::Dropped,
            None if header.is_some_and(|header| header.ends_with_crlf) => VoidRows::Dirty,
            _ => VoidRows::Kept,
        }
    }

    fn converter<'a>(
        &'a self,
        name: &'a str,
        header: Option<&Header>,
        dialect: &Dialect,
        source: Arc<Source>,
    ) -> Result<Converter<'a>> {
        if let Some(column) = header.and_then(|header| self.layout.unknown_column(header)) {
            self.job.guesses().outgrow(&format!("{name} has a column `{column}`"))?;
        }
        let has_marks =
            |it: &Reading| it.spelling.is_some() && it.guess.is_some_and(Guess::is_number);
        if dialect.delimiter != self.dialect.delimiter && self.readings.iter().any(has_marks) {
            let doubt = format!(
                "{name} has another separator than the first file, and may have another decimal mark"
            );
            self.job.guesses().outgrow(&doubt)?;
            return Err(Error::new(doubt).help("read them in separate jobs"));
        }
        let (places, width) = self.layout.bind(name, header)?;
        Ok(Converter {
            schema: &self.schema,
            readings: &self.readings,
            places: (!self.is_ragged).then_some(places),
            width: if self.is_ragged { Width::AtLeast(0) } else { width },
            void_rows: self.void_rows(header),
            options: &self.options,
            dialect: dialect.clone(),
            source,
        })
    }

    /// The header and dialect of a plain file, and where its rows start.
    fn top_of(&self, file: &dyn SourceFile) -> Result<(Option<Header>, Dialect, u64)> {
        let mut input = file.stream(0..file.size())?;
        let locate = |line| format!("{}, line {line}", file.name());
        let mut blocks = Blocks::new(&mut input, &self.dialect, &locate);
        let (header, ..) = self.read_top(&mut blocks, &file.name(), &mut None)?;
        Ok((header, blocks.dialect().clone(), blocks.offset()))
    }

    fn read_whole(
        &self,
        file: &dyn SourceFile,
        helpers: usize,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        let name = file.name();
        let compression = self.options.compress.of(file)?;
        let mut progress = Progress::new(file.size(), compression.usual_content(file.size()));
        self.open(
            file,
            compression,
            output.job(),
            |Opened { name: entry, header, blocks, .. }| {
                if header.is_none() && self.heading == Heading::Names {
                    return Ok(true);
                }
                let source = Source::lines(entry, || 0);
                let converter = self.converter(&name, header.as_ref(), blocks.dialect(), source)?;
                self.send_rows(blocks, &converter, Edges::BOTH, helpers, output, |text| {
                    progress.step(text)
                })?;
                Ok(true)
            },
        )?;
        output.advance(progress.step(u64::MAX));
        Ok(())
    }

    fn read_rows(
        &self,
        file: &dyn SourceFile,
        bytes: Range<u64>,
        edges: Edges,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        let (name, lines) = (file.name(), self.line_counts.of(file));
        let (header, dialect, _) = self.top_of(file)?;
        let source = Source::lines(&name, move || lines.before(bytes.start));
        let converter = self.converter(&name, header.as_ref(), &dialect, source.clone())?;
        let (mut input, locate) = (file.stream(bytes)?, |line| source.locate(line).to_string());
        let mut blocks = Blocks::new(&mut input, &dialect, &locate).within(output.job());
        self.send_rows(&mut blocks, &converter, edges, 0, output, |text| text)
    }

    /// `progress` tells how much of the file the text of a block stands for.
    fn send_rows(
        &self,
        blocks: &mut Blocks<'_>,
        converter: &Converter<'_>,
        edges: Edges,
        helpers: usize,
        output: &mut FileOutput<'_, '_>,
        mut progress: impl FnMut(u64) -> u64,
    ) -> Result<()> {
        let size = self.layout.columns.len() * BLOCK_BYTES_PER_COLUMN;
        let size = size.clamp(BLOCK_BYTES, LARGEST_BLOCK_BYTES);
        let parse = |block: &Block, is_first: bool| {
            let converted = converter.convert(block, edges.of(is_first, block))?;
            if let Some(misfit) = &converted.misfit {
                self.job.guesses().outgrow(misfit)?;
            }
            let dirty = converted.dirty.into_iter().map(|dirty| converter.dirty_row(block, dirty));
            let dirty: Vec<DirtyRow> = dirty.collect();
            Ok((converted.batches, dirty, block.bytes.len() as u64))
        };
        parallel::parse_blocks(blocks, size, helpers, parse, |(batches, dirty, text)| {
            output.job().check_cancelled()?;
            dirty.into_iter().try_for_each(|row| output.reject(row))?;
            batches.into_iter().try_for_each(|batch| output.send(batch))?;
            output.advance(progress(text));
            Ok(())
        })
    }
}

impl ReadFormat for TextReader {
    fn reads_hidden_files(&self) -> bool {
        true
    }

    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.options.column
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        self.survey(files, job)?;
        Ok(self.schema.clone())
    }

    fn negotiate(&mut self, _offered: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        let conventions = self.job.conventions();
        self.is_ragged = wants.ragged && self.reads_all_as_text();
        match self.one_column.take() {
            // Whole lines from text to text come out as they went in, as in DataX.
            Some(doubt) if self.is_ragged => diagnose::warn(&self.job, &doubt),
            Some(doubt) => return Err(doubt),
            None => {}
        }
        if self.is_ragged {
            let (schema, reading) = layout::ragged(conventions)?;
            (self.schema, self.readings) = (schema, vec![reading]);
        } else {
            self.readings = self.layout.readings(&wants.columns, &self.options, conventions)?;
            self.schema = layout::schema_of(&self.readings);
        }
        Ok(self.schema.clone())
    }

    fn cut(
        &self,
        file: &dyn SourceFile,
        count: usize,
        job: &JobContext,
    ) -> Result<Vec<(Part, u64)>> {
        let cores = count.min(job.channels());
        let helpers = if cores > 1 { cores.min(MAX_HELPERS) } else { 0 };
        let whole = vec![(Part::Whole { helpers }, file.size())];
        let count = match file.is_local() {
            true => count,
            false => count.min((file.size() / SMALLEST_REMOTE_PART) as usize),
        };
        if count < 2 || !self.is_plain(file)? {
            return Ok(whole);
        }
        let (_, dialect, start) = self.top_of(file)?;
        let footer = self.options.skip_footer;
        let Some(end) = cut::footer_start(file, &dialect, start..file.size(), footer)? else {
            return Ok(whole);
        };
        let ranges = Cutter { file, dialect: &dialect, rows: start..end, job }.cut(count)?;
        let part = |bytes: Range<u64>| {
            let (top, bottom) = (bytes.start == start, bytes.end == end);
            let size = bytes.end - bytes.start;
            (Part::Rows { bytes, top, bottom }, size)
        };
        Ok(ranges.into_iter().map(part).collect())
    }

    fn read(
        &self,
        file: &dyn SourceFile,
        part: Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        match part {
            Part::Whole { helpers } => self.read_whole(file, helpers, output),
            Part::Rows { bytes, .. } if bytes.is_empty() => Ok(()),
            Part::Rows { bytes, top, bottom } => {
                self.read_rows(file, bytes, Edges { top, bottom }, output)
            }
            Part::Groups(_) => Err(changed(file)),
        }
    }
}
