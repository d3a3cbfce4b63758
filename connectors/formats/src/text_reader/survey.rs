//! Looks at the top of the files before the job starts: settles the columns, and refuses a job
//! that plainly does not describe its files.

use arrow::datatypes::TimeUnit::Nanosecond;
use datax_arrow_engine::{DeclaredType, Error, JobContext, Result, Source};

use super::TextReader;
use super::convert::{Dirty, Edges};
use super::diagnose::{self, Hint, USUAL_NULLS};
use super::header::{Header, Heading};
use super::layout::{Column, Layout, Place, Typing, schema_of};
use super::sample::Sample;
use crate::SourceFile;
use crate::infer::Guess;

/// The most files that are looked at. The headers of the others are checked as they are read.
const FILES: usize = 16;
/// The text that types are inferred from, over all those files.
const INFERENCE_BYTES: usize = 4 << 20;
const CHECK_BYTES: usize = 64 << 10;

impl TextReader {
    pub(super) fn survey(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<()> {
        let samples = self.samples(files, job)?;
        let point = self.options.decimal_point();
        for sample in &samples {
            if self.heading == Heading::Names {
                diagnose::check_header(sample, point)?;
            } else if let Err(doubt) = diagnose::check_title(sample, point) {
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
        let is_one_column = |sample: &&Sample| sample.usual_width() == 1;
        if let Some(doubt) = model.filter(is_one_column).and_then(diagnose::other_delimiter) {
            if self.reads_all_as_text() {
                self.one_column = Some(doubt);
            } else if self.options.column.is_empty() {
                return Err(doubt);
            }
        }
        self.infer(&samples, job)?;
        if self.options.skip_header.is_none()
            && self.options.column.is_empty()
            && let Some(Sample { name, header: Some(header), .. }) = samples.first()
        {
            self.check_has_header(header).map_err(|error| error.at(name))?;
        }
        self.readings = self.layout.readings(&[], &self.options, job.conventions())?;
        self.schema = schema_of(&self.readings);
        self.try_out(&samples, job)
    }

    fn samples(&self, files: &[&dyn SourceFile], job: &JobContext) -> Result<Vec<Sample>> {
        let size = match self.goes_by_content() {
            true => INFERENCE_BYTES / files.len().clamp(1, FILES),
            false => CHECK_BYTES,
        };
        let (mut samples, mut bytes) = (Vec::new(), 0);
        for &file in files {
            job.check_cancelled()?;
            if let Some(sample) = self.sample(file, size, job)? {
                bytes += sample.block.bytes.len();
                samples.push(sample);
            }
            if samples.len() == FILES || bytes > 2 * INFERENCE_BYTES {
                break;
            }
        }
        Ok(samples)
    }

    fn infer(&mut self, samples: &[Sample], job: &JobContext) -> Result<()> {
        let null = self.options.null_format.as_deref().unwrap_or_default().as_bytes();
        let mut values: Vec<Vec<&[u8]>> = vec![Vec::new(); self.layout.columns.len()];
        let mut has_quotes = vec![false; values.len()];
        // A decimal comma may need quotes itself.
        let quotes_mean_text =
            !self.options.decimal_comma && !samples.iter().any(quotes_everything);
        // Programs quote the null of a single column, so that its line is not blank.
        self.layout.keeps_quoted_empty =
            quotes_mean_text && self.options.empty_as_null && values.len() > 1;
        for sample @ Sample { name, header, block, dialect, .. } in samples {
            let (places, width) = self.layout.bind(name, header.as_ref())?;
            let sound: Vec<_> = block.rows.iter().filter(|row| width.admits(block, row)).collect();
            for (index, (column, place)) in self.layout.columns.iter().zip(places).enumerate() {
                let Place::Field(field) = place else { continue };
                if !matches!(column.typing, Typing::Inferred(_))
                    && !is_plain_timestamp(&column.typing)
                {
                    continue;
                }
                for span in sound.iter().filter_map(|row| block.spans(row).get(field)) {
                    let value = match self.options.trims() {
                        None => &block.bytes[span.unpadded(&block.bytes, dialect).range()],
                        Some(_) => &block.bytes[span.range()],
                    };
                    let is_text = quotes_mean_text && is_quoted(sample, span.range().end);
                    let is_value = match value {
                        [] => is_text && self.layout.keeps_quoted_empty,
                        _ => value != null,
                    };
                    if is_value {
                        values[index].push(value);
                        has_quotes[index] |= is_text;
                    }
                }
            }
        }
        for ((column, values), has_quotes) in
            self.layout.columns.iter_mut().zip(values).zip(has_quotes)
        {
            let found = Guess::of(values.iter().copied(), self.options.decimal_point());
            let Typing::Inferred(guess) = &mut column.typing else {
                if let Some(nanos @ (Guess::WallClock(Nanosecond) | Guess::Instant(Nanosecond))) =
                    found
                {
                    column.typing = Typing::Declared(nanos.declaration().0, None);
                }
                continue;
            };
            *guess = found.filter(|guess| guess.is_temporal() || !has_quotes);
            if found.is_none()
                && let Some(hint) = diagnose::why_text(&values, self.options.decimal_point())
            {
                job.warn(format!("column `{}` is read as text; {hint}", column.name));
            }
        }
        Ok(())
    }

    /// Refuses to lose a first row as names: in every typed column, its name is such a value.
    fn check_has_header(&self, header: &Header) -> Result<()> {
        let point = self.options.decimal_point();
        let name_fits = |(column, cell): (&Column, &String)| {
            let Typing::Inferred(Some(guess)) = column.typing else { return None };
            if cell.is_empty() {
                return None;
            }
            let own = Guess::of_one(cell.as_bytes(), point);
            Some(own.is_some_and(|own| own == guess || (own.is_number() && guess.is_number())))
        };
        let typed = self.layout.columns.iter().zip(&header.cells).filter_map(name_fits);
        match typed.reduce(|all, fits| all && fits) {
            Some(true) => Err(Error::new("the first line looks like a row, not like a header")
                .help("set `skipHeader` to false if there is no header, or to true if this is it")),
            _ => Ok(()),
        }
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

/// Whether it is declared as a timestamp, whose unit the values may still choose.
fn is_plain_timestamp(typing: &Typing) -> bool {
    matches!(typing, Typing::Declared(DeclaredType::Date | DeclaredType::Timestamp, None))
}

/// Whether a quote closes the value that ends at `end`.
fn is_quoted(sample: &Sample, end: usize) -> bool {
    sample.dialect.quote.is_some_and(|quote| sample.block.bytes.get(end) == Some(&quote))
}

/// Some programs quote every field, the header's too. Their quotes say nothing about types.
fn quotes_everything(sample: &Sample) -> bool {
    let Sample { top, dialect, block, .. } = sample;
    let first = top.strip_prefix("\u{feff}".as_bytes()).unwrap_or(top).first();
    let may_be_null =
        |value: &[u8]| value.is_empty() || USUAL_NULLS.iter().any(|null| null.as_bytes() == value);
    let mut spans = block.rows.iter().flat_map(|row| block.spans(row)).map(|span| span.range());
    first == dialect.quote.as_ref()
        && spans.all(|span| is_quoted(sample, span.end) || may_be_null(&block.bytes[span]))
}
