//! Looks at the top of the files before the job starts: settles the columns, and refuses a job
//! that plainly does not describe its files.

use datax_arrow_engine::{Error, JobContext, Result, Scan, Source};

use super::TextReader;
use super::convert::{Dirty, Edges, VoidRows};
use super::diagnose::{self, Hint};
use super::header::{Header, Heading};
use super::layout::{Layout, schema_of};
use super::sample::Sample;
use crate::{SourceFile, read_ahead};

/// The most files that are looked at. The headers of the others are checked as they are read.
const FILES: usize = 16;
/// The text that types are inferred from, over all those files.
const INFERENCE_BYTES: usize = 4 << 20;
const CHECK_BYTES: usize = 64 << 10;

impl TextReader {
    pub(super) fn survey(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<()> {
        let samples = self.samples(files, job)?;
        for sample in &samples {
            if self.heading == Heading::Names {
                diagnose::check_header(sample)?;
            } else if let Some(doubt) = diagnose::title(sample) {
                diagnose::warn(job, &doubt);
            }
        }
        let with_rows = samples.iter().find(|sample| !sample.block.rows.is_empty());
        let model = with_rows.filter(|_| self.heading != Heading::Names).or(samples.first());
        self.layout = Layout::new(&self.options, model)?;
        // In a Hive table of one column, a blank line is a row of empty text.
        if self.options.is_hive && model.is_none_or(|sample| sample.usual_width() == 1) {
            self.dialect.skip_empty = self.options.skips_empty_rows().unwrap_or(false);
        }
        let is_one_column = |sample: &&Sample| {
            // `copy` sets a tab by the name of a file, which may be wrong.
            let is_meant = sample.look.is_some() && sample.dialect.delimiter != b"\t";
            sample.usual_width() == 1 && !is_meant
        };
        if let Some(doubt) = model.filter(is_one_column).and_then(diagnose::other_delimiter) {
            if self.reads_all_as_text() {
                self.one_column = Some(doubt);
            } else if self.goes_by_content() {
                return Err(doubt);
            }
        }
        self.find_columns(&samples, files, job)?;
        self.readings = self.layout.readings(&[], &self.options, job.conventions())?;
        self.schema = schema_of(&self.readings);
        self.try_out(&samples, job)
    }

    fn samples(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<Vec<Sample>> {
        let size = match self.goes_by_content() {
            true => INFERENCE_BYTES / files.len().clamp(1, FILES),
            false => CHECK_BYTES,
        };
        let (mut samples, mut bytes) = (Vec::new(), 0);
        read_ahead::each_file(files, read_ahead::head, job, |file| {
            let (heading, mut sample) = (self.heading, self.sample(file, size, job)?);
            if let Some(first) = sample.as_ref().filter(|_| !self.is_settled) {
                self.settle_by(first)?;
            }
            if self.heading != heading {
                sample = self.sample(file, size, job)?;
            }
            bytes += sample.as_ref().map_or(0, |sample| sample.block.bytes.len());
            samples.extend(sample);
            Ok(samples.len() < FILES && bytes <= 2 * INFERENCE_BYTES)
        })?;
        Ok(samples)
    }

    /// Adds the columns that only later files have, and finds the types.
    fn find_columns(
        &mut self,
        samples: &[Sample],
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<()> {
        job.guesses().note_guessing();
        let scan = if self.goes_by_content() { job.guesses().scan() } else { Scan::Sample };
        let mut headers = Vec::new();
        let scanned = if scan > Scan::Sample { files } else { &[] };
        read_ahead::each_file(scanned, read_ahead::glimpse, job, |file| {
            self.open(file, self.options.compress.of(file)?, job, |opened| {
                let is_new = |header: &Header| {
                    headers.iter().all(|(_, known): &(String, Header)| known.cells != header.cells)
                };
                let new = opened.header.filter(is_new);
                headers.extend(new.map(|header| (opened.name.to_owned(), header)));
                Ok(true)
            })?;
            Ok(true)
        })?;
        let sampled = samples.iter().filter_map(|it| Some((&it.name, it.header.as_ref()?)));
        for (name, header) in sampled.chain(headers.iter().map(|(name, header)| (name, header))) {
            self.layout.add_columns_of(name, header)?;
        }
        let has_all_files =
            samples.len() == files.len() && !samples.iter().any(|it| it.is_of_archive);
        let is_partial = self.goes_by_content()
            && scan < Scan::Everything
            && !(has_all_files && samples.iter().all(|sample| sample.block.is_last));
        let mut has_decimal_comma =
            self.infer(samples, (scan == Scan::Everything).then_some(files), job)?;
        // Sorted dates may show only far down whether their day comes first.
        if is_partial && self.layout.columns.iter().any(|column| column.has_open_date_order) {
            has_decimal_comma = self.infer(samples, Some(files), job)?;
        }
        if is_partial {
            let is_by_header = self.options.column.is_empty() && self.heading == Heading::Names;
            job.guesses().note_sample(is_by_header && !has_all_files && scan == Scan::Sample);
        }
        self.tell_choices(samples, has_decimal_comma, job);
        let keeps_void_rows =
            |it: &&Sample| it.has_void_rows && self.void_rows(it.header.as_ref()) == VoidRows::Kept;
        let is_open = self.goes_by_content() && self.options.skips_empty_rows().is_none();
        if let Some(sample) = samples.iter().find(keeps_void_rows).filter(|_| is_open) {
            job.warn(format!(
                "{} has rows of nothing but separators, which are read as rows; {}",
                sample.name,
                Hint::EmptyRows
            ));
        }
        for column in &self.layout.columns {
            if let Some(hint) = &column.why_text {
                job.warn(format!("column `{}` is read as text; {hint}", column.name));
            }
        }
        Ok(())
    }

    /// Converts the sampled rows, and fails if no file reads and they tell why.
    fn try_out(&self, samples: &[Sample], job: &JobContext) -> Result<()> {
        let mut first_refusal = None;
        for sample in samples.iter().filter(|sample| !sample.block.rows.is_empty()) {
            job.check_cancelled()?;
            let source = Source::lines(&sample.name, || 0);
            let converter =
                self.converter(&sample.name, sample.header.as_ref(), &sample.dialect, source)?;
            let converted =
                converter.convert(&sample.block, Edges::BOTH.of(true, &sample.block))?;
            let (rows, dirty) = (sample.block.rows.len(), converted.dirty);
            let is_telling = |dirty: &&Dirty| {
                (dirty.is_misshapen && !self.reads_all_as_text())
                    || dirty.hint.is_some_and(Hint::is_about_the_file)
            };
            let undecoded = dirty.iter().filter(|dirty| dirty.hint == Some(Hint::Encoding)).count();
            let is_hopeless = match converted.batches.is_empty() {
                true => 2 * dirty.iter().filter(is_telling).count() >= rows,
                false => undecoded > 1 && 2 * undecoded > rows,
            };
            let hinted = dirty.iter().filter(is_telling).min_by_key(|dirty| dirty.hint.is_none());
            let Some(example) = hinted.filter(|_| is_hopeless) else { return Ok(()) };

            let line = sample.block.rows[example.index].line;
            let cause = format!(
                "{}, and {} of the first {rows} rows are dirty",
                example.reason,
                dirty.len()
            );
            let error = Error::new(cause).at(format!("{}, line {line}", sample.name));
            first_refusal.get_or_insert(match example.hint {
                Some(hint) => error.help(hint),
                None => error.help(
                    "check `column` and `fieldDelimiter`; `skipRows` drops a title above the header",
                ),
            });
        }
        first_refusal.map_or(Ok(()), Err)
    }
}
