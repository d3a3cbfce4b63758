//! Looks at the top of the files before the job starts: settles the columns, and refuses a job
//! that plainly does not describe its files.

use datax_arrow_engine::{Error, JobContext, Result, Source};

use super::TextReader;
use super::convert::Dirty;
use super::diagnose::{self, Hint};
use super::header::Heading;
use super::infer::{Guess, has_decimal_comma};
use super::layout::{Layout, Place, Typing, Width, schema_of};
use super::open::Sample;
use super::tokens::Row;
use crate::store::SourceFile;

/// The most files that are looked at. The headers of the others are checked as they are read.
const FILES: usize = 16;
/// The text that types are inferred from, over all those files.
const INFERENCE_BYTES: usize = 4 << 20;
const CHECK_BYTES: usize = 64 << 10;

impl TextReader {
    pub(super) fn survey(&mut self, files: &[SourceFile], job: &JobContext) -> Result<()> {
        let infers = self.heading == Heading::Names || self.options.column.is_empty();
        let size = if infers { INFERENCE_BYTES / files.len().clamp(1, FILES) } else { CHECK_BYTES };
        let (mut samples, mut bytes) = (Vec::new(), 0);
        for file in files {
            job.check_cancelled()?;
            if let Some(sample) = self.sample(file, size)? {
                bytes += sample.block.bytes.len();
                samples.push(sample);
            }
            if samples.len() == FILES || bytes > 2 * INFERENCE_BYTES {
                break;
            }
        }
        if self.heading == Heading::Names {
            let point = self.options.decimal_point();
            samples.iter().try_for_each(|sample| diagnose::check_header(sample, point))?;
        }
        let with_rows = samples.iter().find(|sample| !sample.block.rows.is_empty());
        let model = with_rows.filter(|_| self.heading != Heading::Names).or(samples.first());
        self.layout = Layout::new(&self.options, model)?;
        if let Some(sample) = model.filter(|sample| sample.usual_width() == 1) {
            match diagnose::other_delimiter(sample) {
                Some(error) if self.options.column.is_empty() && sample.header.is_none() => {
                    return Err(error);
                }
                doubt => self.one_column = doubt.filter(|_| self.reads_all_as_text()),
            }
        }
        if infers {
            self.infer(&samples, job)?;
        }
        self.readings = self.layout.readings(&[], &self.options, job.conventions())?;
        self.schema = schema_of(&self.readings);
        self.try_out(&samples, job)
    }

    fn infer(&mut self, samples: &[Sample], job: &JobContext) -> Result<()> {
        let point = self.options.decimal_point();
        let null = self.options.null_format.as_deref().unwrap_or_default().as_bytes();
        let mut bound = Vec::new();
        for sample in samples {
            let (places, width) = self.layout.bind(&sample.name, sample.header.as_ref())?;
            let (Width::AtLeast(least) | Width::Exactly(least)) = width;
            let is_sound = |row: &&Row| {
                let mut extra = sample.block.values(row).skip(least);
                row.fault.is_none() && row.width as usize >= least && extra.all(<[u8]>::is_empty)
            };
            bound.push((
                sample,
                places,
                sample.block.rows.iter().filter(is_sound).collect::<Vec<_>>(),
            ));
        }
        let mut guesses = Vec::new();
        let mut header_fits = Vec::new();
        for (index, column) in self.layout.columns.iter().enumerate() {
            let Typing::Inferred(_) = column.typing else { continue };
            let mut values: Vec<&[u8]> = Vec::new();
            for (sample, places, rows) in &bound {
                if let Place::Field(field) = places[index] {
                    let all = rows.iter().filter_map(|row| sample.block.value(row, field));
                    values.extend(all.filter(|value| !value.is_empty() && *value != null));
                }
            }
            let guess = Guess::of(values.iter().copied(), point);
            let is_number = |value: &&[u8]| Guess::of([*value].into_iter(), b',').is_some();
            if guess.is_none()
                && values.iter().all(|value| has_decimal_comma(value) || is_number(value))
                && values.iter().any(|value| has_decimal_comma(value))
                && !self.options.decimal_comma
            {
                job.warn(format!(
                    "column `{}` is read as text; {}",
                    column.name,
                    Hint::DecimalComma
                ));
            }
            header_fits.extend(guess.map(|guess| {
                guess.is_number()
                    && Guess::of([column.name.as_bytes()].into_iter(), point).is_some()
                    || guess.fits(column.name.as_bytes(), point)
            }));
            guesses.push((index, guess));
        }
        let is_row = !header_fits.is_empty() && header_fits.iter().all(|fits| *fits);
        if is_row && self.options.skip_header.is_none() && self.options.column.is_empty() {
            return Err(Error::new("the first line looks like a row, not like a header")
                .at(&samples[0].name)
                .help(
                    "set `skipHeader` to false if there is no header, or to true if this is it",
                ));
        }
        for (index, guess) in guesses {
            self.layout.columns[index].typing = Typing::Inferred(guess);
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
            let converted = converter.convert(&sample.block, (true, sample.block.is_last))?;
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
