//! Reads JSON. A line that is not JSON costs only itself.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{DeclaredType, DirtyRow, JobContext, Result, Source, TextOr, Wants};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::extract::{NEW_KEY, Picker};
use super::path::{JsonPath, Step};
use super::records::{Visit, each_item, each_line};
use crate::column::{ColumnEntry, ColumnSource, Keys};
use crate::compression::Compression;
use crate::lines::{LineCounts, as_utf8, each_chunk, entry_name, is_utf8};
use crate::text_rows::{Row, TextColumns};
use crate::{FileOutput, Part, Progress, ReadFormat, SourceFile, changed};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JsonReadOptions {
    /// The columns to read. Without it, the first records give the keys and their types.
    #[serde(default)]
    column: Vec<JsonColumn>,
    /// Whether each line is a record: true by default. If not, the file is one document.
    single_line: Option<bool>,
    /// The character set: UTF-8 by default.
    #[serde(default)]
    encoding: Charset,
    /// The compression. Unset, the first bytes of each file tell.
    #[serde(default)]
    compress: Compression,
}

/// An entry whose source is a path, which starts with `$`, or a key.
struct JsonColumn(ColumnEntry);

#[derive(Default, Deserialize, JsonSchema)]
struct JsonKeys {
    /// The JSONPath of the value, such as `$.address.city`.
    index: Option<String>,
    /// The name that the column gets. Without `index` or `value`, also its key.
    name: Option<String>,
    /// A constant.
    value: Option<String>,
    /// One of DataX's types or of Hive's.
    #[serde(rename = "type")]
    declared: Option<DeclaredType>,
    /// A Java date pattern, such as `yyyy-MM-dd`.
    format: Option<String>,
}

impl<'de> Deserialize<'de> for JsonColumn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let JsonKeys { index, name, value, declared, format } =
            match TextOr::deserialize(deserializer)? {
                TextOr::Text(path) if path.starts_with('$') => {
                    JsonKeys { index: Some(path), ..JsonKeys::default() }
                }
                TextOr::Text(name) => JsonKeys { name: Some(name), ..JsonKeys::default() },
                TextOr::Object(keys) => keys,
            };
        let entry = || -> Result<_> {
            let keys = Keys { index: index.as_ref().map(|_| 0), name, value, declared, format };
            let mut entry = ColumnEntry::try_from(keys)?;
            if let Some(path) = index.as_deref().map(str::trim) {
                JsonPath::parse(path)?;
                let dot = if path.starts_with('$') { "" } else { "$." };
                entry.from = ColumnSource::Name(format!("{dot}{path}"));
            }
            Ok(Self(entry))
        };
        entry().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for JsonColumn {
    fn schema_name() -> Cow<'static, str> {
        "JsonColumn".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "anyOf": [generator.subschema_for::<JsonKeys>(), {"type": "string"}],
            "examples": [{"index": "$.id", "type": "long"}],
        })
    }
}

pub struct JsonRead {
    pub(super) is_lines: bool,
    charset: Charset,
    compression: Compression,
    pub(super) columns: TextColumns,
    /// In a document, the arrays whose items are the records. JSON Lines has one, with no steps.
    pub(super) arrays: Vec<Vec<Step>>,
    /// The array in whose records every key has to be a column.
    pub(super) closed_array: Option<usize>,
    /// One for each column that the records hold.
    pub(super) places: Vec<Place>,
    /// One for each array.
    pub(super) pickers: Vec<Picker>,
    line_counts: LineCounts,
}

/// Where the values of a column are.
#[derive(Clone)]
pub(super) struct Place {
    pub array: usize,
    /// More than one where records spell its key in different letter case.
    pub paths: Vec<JsonPath>,
}

impl JsonRead {
    pub fn new(
        JsonReadOptions { column, single_line, encoding, compress }: JsonReadOptions,
    ) -> Self {
        Self {
            is_lines: single_line.unwrap_or(true),
            charset: encoding,
            compression: compress,
            columns: TextColumns::new(column.into_iter().map(|column| column.0).collect()),
            arrays: vec![Vec::new()],
            closed_array: None,
            places: Vec::new(),
            pickers: Vec::new(),
            line_counts: LineCounts::default(),
        }
    }

    /// Calls `each` with every text in `file`, and its name.
    pub(super) fn each_text(
        &self,
        file: &dyn SourceFile,
        mut each: impl FnMut(&mut dyn Read, String) -> Result<()>,
    ) -> Result<()> {
        let mut entries = 0;
        self.compression.of(file)?.decode(file, &mut |bytes| {
            entries += 1;
            each(&mut as_utf8(self.charset, bytes)?, entry_name(file, entries))
        })
    }

    pub(super) fn pick(&self, records: &[&str], row: &mut Row) -> Result<(), serde_json::Error> {
        row.clear();
        self.pickers
            .iter()
            .zip(records)
            .try_for_each(|(picker, record)| picker.pick_record(record, row))
    }

    fn send(
        &self,
        file: &dyn SourceFile,
        source: &Arc<Source>,
        output: &mut FileOutput<'_, '_>,
        progress: &mut Progress,
        records: impl FnOnce(&mut Visit<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut rows, mut row) = (self.columns.gatherer(file, source.clone())?, Row::default());
        let mut bytes = 0;
        records(&mut |position, records| {
            let fault = match records {
                Ok(records) => {
                    bytes += records.iter().map(|record| record.len() as u64 + 1).sum::<u64>();
                    let (fault, is_misfit) = match self.pick(records, &mut row) {
                        Ok(()) => (self.columns.stray_text(&row), true),
                        Err(error) => (Some(reason(&error)), reason(&error).starts_with(NEW_KEY)),
                    };
                    if (is_misfit && fault.is_some()) || self.columns.has_new_kind(&row) {
                        let place = source.locate(position);
                        output
                            .job()
                            .guesses()
                            .outgrow(&format!("{place} is unlike the first records"))?;
                    }
                    fault.map(|reason| (reason, records.join(" ")))
                }
                Err(line) => Some((
                    "the line is not text in the reader's `encoding`".to_owned(),
                    String::from_utf8_lossy(line).into_owned(),
                )),
            };
            match fault {
                None => rows.push(position, |column| row.get(column), output)?,
                Some((reason, text)) => {
                    let (location, values) = (source.locate(position), vec![Some(text)]);
                    output.reject(DirtyRow { location, column: None, reason, values })?;
                }
            }
            if bytes > 1 << 20 {
                output.job().check_cancelled()?;
                output.advance(progress.step(std::mem::take(&mut bytes)));
            }
            Ok(true)
        })?;
        rows.flush(output)
    }
}

impl ReadFormat for JsonRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.columns.entries
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let as_lines = self.survey(files, job);
        if as_lines.is_ok() || !self.is_lines || self.closed_array.is_none() {
            return as_lines;
        }
        // Where the lines are no records, the file may be one array of them.
        self.is_lines = false;
        self.survey(files, job).or(as_lines)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.columns.read_strings_for(wants);
        self.pickers = self.make_pickers(|column| self.columns.is_raw(column));
        self.columns.negotiate(wants)
    }

    /// JSON has no line feed inside a string, so every one is the end of a record.
    fn cut(&self, file: &dyn SourceFile, count: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        let size = file.size();
        if !self.is_lines
            || self.compression.of(file)? != Compression::None
            || !is_utf8(self.charset, &file.bytes(0..size.min(2))?)
        {
            return Ok(vec![(Part::WHOLE, size)]);
        }
        let (mut parts, mut start) = (Vec::new(), 0);
        for number in 1..=count as u64 {
            let mut end = start.max(size.div_ceil(count as u64) * number).min(size);
            each_chunk(file, end..size, |chunk| {
                let line_end = memchr::memchr(b'\n', chunk);
                end += line_end.map_or(chunk.len(), |at| at + 1) as u64;
                Ok(line_end.is_none())
            })?;
            if start < end {
                parts.push((
                    Part::Rows { bytes: start..end, top: start == 0, bottom: end == size },
                    end - start,
                ));
            }
            start = end;
        }
        Ok(parts)
    }

    fn read(
        &self,
        file: &dyn SourceFile,
        part: Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        match part {
            Part::Rows { bytes, .. } => {
                let (lines, size) = (self.line_counts.of(file), bytes.end - bytes.start);
                let source = Source::lines(file.name(), move || lines.before(bytes.start));
                let (mut text, mut progress) = (file.stream(bytes)?, Progress::new(size, size));
                self.send(file, &source, output, &mut progress, |visit| {
                    each_line(&mut text, &source, visit)
                })
            }
            Part::Whole { .. } => {
                let content = self.compression.of(file)?.usual_content(file.size());
                let mut progress = Progress::new(file.size(), content);
                self.each_text(file, |text, name| {
                    let source = if self.is_lines {
                        Source::lines(&name, || 0)
                    } else {
                        Source::rows(&name)
                    };
                    self.send(file, &source, output, &mut progress, |visit| match self.is_lines {
                        true => each_line(text, &source, visit),
                        false => each_item(text, &self.arrays, &name, visit),
                    })
                })
            }
            Part::Groups(_) => Err(changed(file)),
        }
    }
}

/// The parser counts lines within the record, which would mislead.
pub(super) fn reason(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    match error.is_data() {
        true => cause.to_owned(),
        false => format!("the line is not JSON: {cause} at character {}", error.column()),
    }
}
