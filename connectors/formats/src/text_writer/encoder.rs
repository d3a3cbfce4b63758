//! Writes the batches of one text file.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{Batch, Error, Input, JobContext, Rejection, Result};

use super::dialect::{Dialect, Hazard};
use super::fields::{Fields, Frame, Starts};
use super::options::OnDelimiter;
use super::writer::{TextWriter, is_ragged};
use crate::Encoder;
use crate::compression::Compressor;

/// Text is joined in pieces of about this size, which stay in the CPU's cache until they are written.
const PIECE_BYTES: usize = 128 << 10;

pub(super) struct TextEncoder<'a> {
    format: &'a TextWriter,
    is_ragged: bool,
    renderers: Vec<TextRenderer>,
    /// For the columns in which text is quoted that looks like another type.
    text_dialect: Dialect,
    frame: Frame,
    output: Transcoder<'a>,
    buffer: Vec<u8>,
    uncommitted: usize,
}

/// The values of a batch as text.
struct Texts {
    columns: Vec<StringArray>,
    /// For ragged rows: where each starts in the one column, and where the last ends.
    bounds: Option<Vec<usize>>,
}

impl<'a> TextEncoder<'a> {
    pub fn new(
        format: &'a TextWriter,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Self> {
        let renderers = schema.fields().iter().map(|field| {
            let renderer =
                TextRenderer::new(field, format.date_format.as_ref(), job.conventions())?;
            Ok(renderer
                .fractions(format.fractions)
                .offsets(format.offsets)
                .with_byte_encoding(format.bytes))
        });
        let mut compressor = format.compression.encoder(sink)?;
        compressor.write_all(format.charset.byte_order_mark())?;
        let mut output = Transcoder { format, compressor, buffer: Vec::new() };
        output.write(format.header_line(schema).as_bytes())?;
        Ok(Self {
            format,
            is_ragged: is_ragged(schema),
            renderers: renderers.collect::<Result<_>>()?,
            text_dialect: Dialect { quotes_typed: true, ..format.dialect.clone() },
            frame: format.frame(schema),
            output,
            buffer: Vec::new(),
            uncommitted: 0,
        })
    }

    fn render(&self, records: &RecordBatch, rejections: &mut Vec<Rejection>) -> Result<Texts> {
        if self.is_ragged {
            return Texts::of_lists(records.column(0).as_list_opt());
        }
        let columns = records.columns().iter().zip(&self.renderers).enumerate();
        let columns =
            columns.map(|(column, (array, renderer))| renderer.render(array, column, rejections));
        Ok(Texts { columns: columns.collect::<Result<_>>()?, bounds: None })
    }

    fn find_unencodable(&self, texts: &Texts, rejections: &mut Vec<Rejection>) {
        let (charset, mut scratch) = (self.format.charset, Vec::new());
        for (column, values) in texts.columns.iter().enumerate() {
            if charset.is_utf8() || values.value_data().is_ascii() {
                continue;
            }
            for (index, value) in values.iter().enumerate() {
                scratch.clear();
                if let Err(lacking) = charset.encode(value.unwrap_or_default(), &mut scratch) {
                    let why = format!("holds {lacking:?}, which the `encoding` {charset} lacks");
                    rejections.push(texts.rejection(column, index, &why));
                }
            }
        }
    }

    fn write_rows(&mut self, texts: &Texts, fields: &[Fields<'_>], rows: usize) -> Result<()> {
        let values = texts.bounds.as_ref().map_or(rows, |bounds| bounds[rows]);
        let size: usize = fields.iter().map(|column| column.size(0..values)).sum();
        let piece =
            (PIECE_BYTES / (size / rows + fields.len() + self.frame.prefix.len() + 1)).max(1);
        let mut start = 0;
        while start < rows {
            let until_commit =
                self.format.sql.as_ref().map(|sql| sql.commit_size - self.uncommitted);
            let count = piece.min(rows - start).min(until_commit.unwrap_or(usize::MAX));
            let (frame, buffer) = (&self.frame, &mut self.buffer);
            self.output.write(match &texts.bounds {
                Some(bounds) => {
                    frame.join_ragged(&fields[0], &bounds[start..=start + count], buffer)
                }
                None => frame.join(fields, start..start + count, buffer),
            })?;
            start += count;
            self.uncommitted += count;
            if until_commit == Some(count) {
                self.commit()?;
            }
        }
        Ok(())
    }

    /// A reader takes a value that equals `nullFormat` for a null.
    fn as_read_back(&self, records: &RecordBatch, texts: &Texts) -> Result<Vec<ArrayRef>> {
        let null = StringArray::new_scalar(&self.format.dialect.null);
        let nulled = |values: &StringArray| Ok(nullif(values, &eq(values, &null)?)?);
        if !self.is_ragged {
            return texts.columns.iter().map(nulled).collect();
        }
        let (field, offsets, values, nulls) =
            records.column(0).as_list::<i32>().clone().into_parts();
        Ok(vec![Arc::new(ListArray::try_new(field, offsets, nulled(values.as_string())?, nulls)?)])
    }

    fn commit(&mut self) -> Result<()> {
        self.uncommitted = 0;
        self.output.write(format!("commit;{}", self.format.dialect.terminator).as_bytes())
    }
}

impl Encoder for TextEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        if batch.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let (dialect, mut rejections) = (&self.format.dialect, Vec::new());
        let texts = self.render(&batch.records, &mut rejections)?;
        self.find_unencodable(&texts, &mut rejections);

        let first_values = texts.first_values();
        let (mut fields, mut warnings) = (Vec::new(), BTreeMap::new());
        for (column, values) in texts.columns.iter().enumerate() {
            let starts = match &first_values {
                Some(indices) => Starts::At(indices),
                None if column == 0 => Starts::All,
                None => Starts::None,
            };
            let quotes_text = self.format.quotes_text
                && !self.is_ragged
                && self.format.is_text.get(column) == Some(&true);
            fields.push(Fields::new(
                values,
                starts,
                if quotes_text { &self.text_dialect } else { dialect },
            )?);
            for &(index, hazard) in &fields[column].hazards {
                match dialect.policy == OnDelimiter::Reject || hazard == Hazard::Nul {
                    true => {
                        let why = format!("{}{}", describe(hazard), remedy(hazard));
                        rejections.push(texts.rejection(column, index, &why));
                    }
                    false => *warnings.entry((column, hazard)).or_insert(0) += 1,
                }
            }
        }
        if !rejections.is_empty() {
            // Whether a row is rejected depends on it alone, so the second round has none.
            return self.write(&input.reject(batch, rejections)?, input);
        }
        for ((column, hazard), count) in warnings {
            let place = match self.is_ragged {
                true => "a value".to_owned(),
                false => format!("a value of column `{}`", input.schema().field(column).name()),
            };
            let outcome = match (hazard, dialect.policy) {
                (Hazard::Separator, OnDelimiter::Replace) => "which was replaced",
                (Hazard::Separator, _) => {
                    "so its row will not read back; set `fileFormat` to `csv`, or set `onDelimiter`"
                }
                _ => "so it will read back as null; choose another `nullFormat`",
            };
            input.task().warn(format!("{place} {}, {outcome}", describe(hazard)), count);
        }
        self.write_rows(&texts, &fields, batch.num_rows())?;
        match input.is_verified() {
            true => self.as_read_back(&batch.records, &texts),
            false => Ok(batch.records.columns().to_vec()),
        }
    }

    fn size(&self) -> u64 {
        self.output.compressor.size()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.format.sql.is_some() {
            self.commit()?;
        }
        self.output.compressor.finish()
    }
}

fn describe(hazard: Hazard) -> &'static str {
    match hazard {
        Hazard::Separator => "holds a delimiter or a line break",
        Hazard::LooksNull => "equals `nullFormat`",
        Hazard::Nul => "holds a NUL character, which standard SQL cannot spell",
    }
}

fn remedy(hazard: Hazard) -> &'static str {
    match hazard {
        Hazard::Separator => {
            "; choose a format that quotes, such as `csv`, or set `onDelimiter` to `escape` or `replace`"
        }
        Hazard::LooksNull => {
            "; choose another `nullFormat`, or set `onDelimiter` to `warn` to write it as a null"
        }
        Hazard::Nul => "",
    }
}

impl Texts {
    fn of_lists(lists: Option<&ListArray>) -> Result<Self> {
        let values = lists.and_then(|lists| lists.values().as_string_opt::<i32>());
        let (lists, values) =
            lists.zip(values).ok_or_else(|| Error::new("a ragged row is not a list of text"))?;
        let offsets = lists.value_offsets();
        let bounds: Vec<usize> = offsets.iter().map(|at| (at - offsets[0]) as usize).collect();
        let values = values.slice(offsets[0] as usize, bounds[lists.len()]);
        Ok(Self { columns: vec![values], bounds: Some(bounds) })
    }

    /// For ragged rows, the index of each one's first value.
    fn first_values(&self) -> Option<Vec<usize>> {
        let rows = self.bounds.as_ref()?.windows(2);
        Some(rows.filter(|row| row[0] < row[1]).map(|row| row[0]).collect())
    }

    fn rejection(&self, column: usize, index: usize, why: &str) -> Rejection {
        let value = self.columns[column].value(index);
        let shown = &value[..value.floor_char_boundary(60)];
        let reason =
            format!("{shown:?}{} {why}", if shown.len() < value.len() { "..." } else { "" });
        match &self.bounds {
            Some(bounds) => Rejection {
                row: bounds.partition_point(|at| *at <= index) - 1,
                column: None,
                reason,
            },
            None => Rejection { row: index, column: Some(column), reason },
        }
    }
}

/// Takes UTF-8 to the file.
struct Transcoder<'a> {
    format: &'a TextWriter,
    compressor: Compressor<&'a mut (dyn Write + Send)>,
    buffer: Vec<u8>,
}

impl Transcoder<'_> {
    fn write(&mut self, text: &[u8]) -> Result<()> {
        if self.format.charset.is_utf8() {
            return self.compressor.write_all(text);
        }
        self.buffer.clear();
        let text = simdutf8::basic::from_utf8(text).map_err(Error::new)?;
        self.format.encode(text, &mut self.buffer)?;
        self.compressor.write_all(&self.buffer)
    }
}
