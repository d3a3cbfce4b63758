//! Reads JSON. A line that is not JSON costs only itself.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::json_parts::each_part;
use datax_arrow_engine::{
    DeclaredType, DirtyRow, Error, JobContext, Result, Source, TextOr, Wants, nearest,
    positional_name,
};
use indexmap::IndexSet;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::extract::Picker;
use super::path::{JsonPath, Step};
use super::records::{Visit, each_item, each_line};
use crate::column::{ColumnEntry, ColumnSource, Keys};
use crate::compression::Compression;
use crate::lines::{LineCounts, as_utf8, each_chunk, entry_name, is_utf8};
use crate::text_rows::{Inference, Row, TextColumns};
use crate::{FileOutput, Part, Progress, ReadFormat, SourceFile, changed};

/// Keys and types come from this much of the first files.
const SAMPLE_BYTES: usize = 4 << 20;
const SAMPLE_FILES: usize = 16;
const MAX_KEYS: usize = 10_000;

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
    is_lines: bool,
    charset: Charset,
    compression: Compression,
    columns: TextColumns,
    /// In a document, the arrays whose items are the records. JSON Lines has one, with no steps.
    arrays: Vec<Vec<Step>>,
    /// One for each array.
    pickers: Vec<Picker>,
    line_counts: LineCounts,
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
            pickers: Vec::new(),
            line_counts: LineCounts::default(),
        }
    }

    /// Calls `each` with every text in `file`, and its name.
    fn each_text(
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

    /// The first records of the first files.
    fn sample(&self, files: &[&dyn SourceFile], job: &JobContext) -> Result<Vec<Vec<String>>> {
        let mut sample = Vec::new();
        for &file in files.iter().take(SAMPLE_FILES) {
            job.check_cancelled()?;
            let mut room = SAMPLE_BYTES / files.len().min(SAMPLE_FILES);
            let mut keep = |_, records: Result<&[&str], &[u8]>| {
                let records = records.map_or_else(
                    |_| vec![String::new()],
                    |all| all.iter().map(|&r| r.into()).collect(),
                );
                room = room.saturating_sub(records.iter().map(|record| record.len() + 32).sum());
                sample.push(records);
                Ok(room > 0)
            };
            self.each_text(file, |text, name| match self.is_lines {
                true => each_line(text, &Source::lines(name, || 0), &mut keep),
                false => each_item(text, &self.arrays, &name, &mut keep),
            })?;
        }
        Ok(sample)
    }

    fn is_one_object(&self, file: &dyn SourceFile, job: &JobContext) -> Result<bool> {
        let mut top = Vec::new();
        self.each_text(file, |text, _| Ok(text.take(4096).read_to_end(&mut top).map(drop)?))?;
        let opening = top.iter().find(|byte| b"{[".contains(byte));
        Ok(opening == Some(&b'{') && self.sample(&[file], job)?.len() == 1)
    }

    /// Gives each path its array. In Addax's documents, a path without `[*]` names an array itself.
    fn place(&mut self, mut path: JsonPath, names_arrays: bool) -> Result<(usize, JsonPath)> {
        if self.is_lines && path.array.is_some() {
            return Err(Error::new("`[*]` gives many values for one line").help(
                "set `singleLine` to false if the file is one document with an array of rows",
            ));
        }
        if names_arrays && path.array.is_none() {
            path.array = Some(std::mem::take(&mut path.steps));
        }
        let array = path.array.clone().unwrap_or_default();
        let known = self.arrays.iter().position(|known| *known == array);
        self.arrays.extend(known.is_none().then_some(array));
        Ok((known.unwrap_or(self.arrays.len() - 1), path))
    }

    fn pick(&self, records: &[impl AsRef<str>], row: &mut Row) -> Result<(), serde_json::Error> {
        row.clear();
        self.pickers
            .iter()
            .zip(records)
            .try_for_each(|(picker, record)| picker.pick_record(record.as_ref(), row))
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
                    let fault = match self.pick(records, &mut row) {
                        Ok(()) => self.columns.stray_text(&row).map(|(text, guess)| {
                            let shown = &text[..text.floor_char_boundary(60)];
                            format!("the string {shown:?} is no {guess}, as the first values were; give the column a `type`")
                        }),
                        Err(error) => Some(reason(&error)),
                    };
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
        let sources = self.columns.sources();
        // Where the document is itself the list of records, paths start at a record.
        let is_one_object = !self.is_lines && self.is_one_object(files[0], job)?;
        self.arrays.clear();
        let mut places = Vec::new();
        for (at, source) in sources.iter().enumerate() {
            let place = match source {
                ColumnSource::Name(path) if path.starts_with('$') => {
                    JsonPath::parse(path).and_then(|path| self.place(path, is_one_object))
                }
                ColumnSource::Name(key) => self.place(JsonPath::key(key), false),
                ColumnSource::All => self.place(JsonPath::default(), false),
                _ => {
                    places.push(Vec::new());
                    continue;
                }
            };
            places.push(vec![place.map_err(|error| error.key(format!("column[{at}]")))?]);
        }
        self.arrays.resize_with(self.arrays.len().max(1), Vec::new);
        self.pickers = self.arrays.iter().map(|_| Picker::default()).collect();

        let sample = self.sample(files, job)?;
        let keys: Vec<_> =
            (0..self.arrays.len()).map(|array| keys_of(&sample, array)).collect::<Result<_>>()?;
        for (places, _) in
            places.iter_mut().zip(&sources).filter(|(_, source)| **source == ColumnSource::All)
        {
            let array = places[0].0;
            self.pickers[array].is_closed = true;
            *places = keys[array].iter().map(|key| (array, JsonPath::key(key))).collect();
        }
        for (column, (array, path)) in places.iter().flatten().enumerate() {
            self.pickers[*array].add(&path.steps, column);
        }

        let mut seen = vec![Inference::default(); places.iter().flatten().count()];
        let (mut row, mut faults) = (Row::default(), Vec::new());
        for records in &sample {
            match self.pick(records, &mut row) {
                Ok(()) => {
                    seen.iter_mut().enumerate().for_each(|(at, column)| column.observe(&row, at))
                }
                Err(error) => faults.push(error),
            }
        }
        if let Some(first) = faults.first().filter(|_| 2 * faults.len() > sample.len()) {
            let cause = format!(
                "{}, and {} of the first {} records are dirty",
                reason(first),
                faults.len(),
                sample.len()
            );
            return Err(Error::new(cause).at(files[0].name()).help(
                "set `singleLine` to false if the file is one document, and check `encoding`",
            ));
        }
        let mut seen = seen.into_iter().enumerate();
        let mut found = Vec::new();
        for (at, places) in places.iter().enumerate() {
            let mut columns = Vec::new();
            for ((array, path), (column, inference)) in places.iter().zip(&mut seen) {
                if !sample.is_empty() && !inference.has_values() {
                    check_absent(path, &keys[*array], job)
                        .map_err(|error| error.key(format!("column[{at}]")))?;
                }
                columns.push((
                    path.name().map_or_else(|| positional_name(column), str::to_owned),
                    inference,
                ));
            }
            found.push(columns);
        }
        self.columns.settle(found, files, job)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.columns.read_strings_for(wants);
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

/// The keys of the sampled records of one array, in the order in which they first appear.
fn keys_of(sample: &[Vec<String>], array: usize) -> Result<IndexSet<String>> {
    let mut keys = IndexSet::new();
    for records in sample {
        let known = keys.len();
        let note = |_, key: Option<&str>, _| {
            keys.extend(key.filter(|key| !keys.contains(*key)).map(str::to_owned));
            Ok(())
        };
        if each_part(&records[array], note).is_err() {
            keys.truncate(known);
        }
    }
    match keys.len() {
        ..=MAX_KEYS => Ok(keys),
        _ => Err(Error::new(format!("the records have more than {MAX_KEYS} different keys"))
            .help("put keys that are data inside one member")),
    }
}

/// A key that the first records lack may be rare, unless they have one that is nearly the same.
fn check_absent(path: &JsonPath, keys: &IndexSet<String>, job: &JobContext) -> Result<()> {
    let name = path.name().unwrap_or_default();
    match &path.steps[..] {
        [Step::Key(key)] if keys.contains(key) => return Ok(()),
        [Step::Key(key), ..] if !keys.contains(key) => {
            let others = || keys.iter().map(String::as_str);
            if let Some(meant) = others().find(|other| other.trim().eq_ignore_ascii_case(key)) {
                let error = Error::new(format!("the records have no key `{key}`"));
                return Err(error.help(format!("did you mean `{meant}`?")));
            } else if let Some(meant) = nearest(key, others()) {
                job.warn(format!("the first records have no key `{key}`; did you mean `{meant}`?"));
                return Ok(());
            }
        }
        _ => {}
    }
    job.warn(format!("column `{name}` is null in all of the first records; check its path"));
    Ok(())
}

/// The parser counts lines within the record, which would mislead.
fn reason(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    match error.is_data() {
        true => cause.to_owned(),
        false => format!("the line is not JSON: {cause} at character {}", error.column()),
    }
}
