//! The rows of one load, as CSV or JSON. The CSV has no quoting, so no value may hold a separator.

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bytes::Bytes;
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{Batch, Error, Input, Rejection, Result};
use datax_arrow_sql::schema::quoted;
use memchr::memmem;

use super::Flavour;
use super::params::Properties;

const NULL: &str = r"\N";

#[derive(Clone)]
pub(super) enum Format {
    Csv {
        separator: Vec<u8>,
        delimiter: Vec<u8>,
        /// The delimiter's header.
        header: &'static str,
        /// What the server would take for something else, beside those two.
        marks: Vec<Vec<u8>>,
        /// Whether the job has left the separators to us.
        is_free: bool,
    },
    Json {
        is_array: bool,
    },
}

impl Format {
    pub fn new(flavour: &Flavour, properties: &Properties) -> Result<Self> {
        let is_set = |name: &str| {
            properties.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        match properties.get("format").map(|name| name.to_lowercase()).as_deref() {
            Some("json") => {
                return Ok(Self::Json {
                    is_array: is_set("strip_outer_array") || !is_set("read_json_by_line"),
                });
            }
            Some("csv") | None => {}
            Some(other) => {
                return Err(Error::new(format!("rows cannot be sent as `{other}`"))
                    .help("use `csv` or `json`"));
            }
        }
        let given = |name: &str| {
            properties
                .get(name)
                .filter(|text| !text.is_empty())
                .map(|text| unescaped(text))
                .transpose()
        };
        let (separator, delimiter) = (given("column_separator")?, given(flavour.row_delimiter)?);
        let mut marks: Vec<Vec<u8>> =
            [given("enclose")?, given("escape")?].into_iter().flatten().collect();
        marks.extend(is_set("trim_double_quotes").then(|| b"\"".to_vec()));
        Ok(Self::Csv {
            is_free: separator.is_none() && delimiter.is_none(),
            separator: separator.unwrap_or(b"\t".into()),
            delimiter: delimiter.unwrap_or(b"\n".into()),
            header: flavour.row_delimiter,
            marks,
        })
    }

    /// The rows of `texts` whose value the server would not read back.
    fn clashes<'a>(&'a self, texts: &'a StringArray) -> impl Iterator<Item = usize> + 'a {
        let mut reserved: Vec<&[u8]> = Vec::new();
        if let Self::Csv { separator, delimiter, marks, .. } = self {
            reserved.extend([separator, delimiter].into_iter().chain(marks).map(Vec::as_slice));
            // Before a line feed, it would be taken for a part of the line's end.
            reserved.extend((delimiter == b"\n").then_some(&b"\r"[..]));
            reserved.push(NULL.as_bytes());
            reserved.retain(|mark| memchr::memchr(mark[0], texts.value_data()).is_some());
        }
        let rows = if reserved.is_empty() { 0 } else { texts.len() };
        (0..rows).filter(move |row| {
            let value = texts.value(*row).as_bytes();
            let clashes = |mark: &&[u8]| match *mark == NULL.as_bytes() {
                true => value == *mark,
                // The end of a value and the start of a separator may make a whole one.
                false => {
                    memmem::find(value, mark).is_some()
                        || (1..mark.len()).any(|cut| {
                            value.ends_with(&mark[..cut]) && mark.starts_with(&mark[cut..])
                        })
                }
            };
            texts.is_valid(*row) && reserved.iter().any(clashes)
        })
    }
}

/// `\x01` and the like stand for their bytes.
fn unescaped(written: &str) -> Result<Vec<u8>> {
    let Some(digits) = written.strip_prefix(r"\x").or(written.strip_prefix(r"\X")) else {
        return Ok(written.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r").into());
    };
    let digits = digits.replace(r"\x", "");
    let byte = |pair: &[u8]| {
        u8::from_str_radix(str::from_utf8(pair).ok().filter(|pair| pair.len() == 2)?, 16).ok()
    };
    let bytes: Option<Vec<u8>> = digits.as_bytes().chunks(2).map(byte).collect();
    bytes.filter(|bytes| !bytes.is_empty()).ok_or_else(|| {
        Error::new(format!("`{written}` is not pairs of hexadecimal digits"))
            .help(r#"write it as "\\x01""#)
    })
}

/// A header cannot hold every byte.
fn spelt(separator: &[u8]) -> String {
    match separator.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'\\') {
        true => String::from_utf8_lossy(separator).into_owned(),
        false => separator.iter().fold(r"\x".to_owned(), |text, byte| format!("{text}{byte:02x}")),
    }
}

pub(super) struct Body<'a> {
    pub format: Format,
    pub rows: usize,
    names: &'a [String],
    /// Each name as a key of JSON.
    keys: Vec<String>,
    renderers: Vec<TextRenderer>,
    bytes: Vec<u8>,
}

/// A whole body, with the headers that say how to read it.
pub(super) struct Load {
    pub rows: usize,
    pub bytes: Bytes,
    pub headers: Vec<(&'static str, String)>,
}

impl<'a> Body<'a> {
    pub fn new(format: Format, names: &'a [String], input: &Input<'_>) -> Result<Self> {
        // A DATETIME has no zone, and an offset would make the server shift it or load a null.
        let renderer = |field| {
            let renderer = TextRenderer::new(field, None, input.job().conventions())?;
            Ok(renderer.with_fractions().offsets(Some(false)))
        };
        let renderers =
            input.schema().fields().iter().map(|field| renderer(field)).collect::<Result<_>>()?;
        let keys = names.iter().map(|name| format!("{}:", serde_json::json!(name))).collect();
        Ok(Self { format, rows: 0, names, keys, renderers, bytes: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The columns as text, and the values that have none.
    pub fn render(&self, batch: &Batch) -> Result<(Vec<StringArray>, Vec<Rejection>)> {
        let mut rejections = Vec::new();
        let columns = batch.records.columns().iter().zip(&self.renderers).enumerate();
        let texts = columns.map(|(at, (array, renderer))| match array.data_type() {
            DataType::Boolean => {
                renderer.render(&cast(array, &DataType::Int8)?, at, &mut rejections)
            }
            _ => renderer.render(array, at, &mut rejections),
        });
        Ok((texts.collect::<Result<_>>()?, rejections))
    }

    /// The format with separators that text hardly ever holds, if these `texts` need it and may have it.
    pub fn format_for(&self, texts: &[StringArray]) -> Option<Format> {
        let Format::Csv { header, marks, is_free: true, .. } = &self.format else { return None };
        let safer = || Format::Csv {
            separator: vec![0x1F],
            delimiter: vec![0x1E],
            header,
            marks: marks.clone(),
            is_free: false,
        };
        texts.iter().any(|column| self.format.clashes(column).next().is_some()).then(safer)
    }

    /// Counts the rows that cannot be sent as dirty, and gives the others.
    pub fn sort_out(
        &self,
        batch: &Batch,
        texts: Vec<StringArray>,
        mut rejections: Vec<Rejection>,
        input: &Input<'_>,
    ) -> Result<Vec<StringArray>> {
        for (at, column) in texts.iter().enumerate() {
            rejections.extend(self.format.clashes(column).map(|row| {
                let reason = format!(
                    "{:.60?} would be misread in CSV; set `format` to `json` in `loadProps`",
                    column.value(row)
                );
                Rejection { row, column: Some(at), reason }
            }));
        }
        let named = |columns: Vec<arrow::array::ArrayRef>| {
            Ok::<_, Error>(Batch {
                records: RecordBatch::try_from_iter(self.names.iter().zip(columns))?,
                origin: batch.origin.clone(),
            })
        };
        let kept =
            named(texts.into_iter().map(|column| std::sync::Arc::new(column) as _).collect())?
                .without(&rejections)?;
        input.reject(&named(batch.records.columns().to_vec())?, rejections)?;
        Ok(kept.records.columns().iter().map(|column| column.as_string().clone()).collect())
    }

    pub fn push(&mut self, texts: &[StringArray], row: usize) {
        let values =
            texts.iter().map(|column| column.is_valid(row).then(|| column.value(row))).enumerate();
        let out = &mut self.bytes;
        match &self.format {
            Format::Csv { separator, delimiter, .. } => {
                for (at, value) in values {
                    out.extend_from_slice(value.unwrap_or(NULL).as_bytes());
                    out.extend_from_slice(if at + 1 < texts.len() { separator } else { delimiter });
                }
            }
            Format::Json { is_array } => {
                out.extend(is_array.then_some(if self.rows == 0 { b'[' } else { b',' }));
                for (at, value) in values {
                    out.push(if at == 0 { b'{' } else { b',' });
                    out.extend_from_slice(self.keys[at].as_bytes());
                    serde_json::to_writer(&mut *out, &value).expect("a Vec takes any write");
                }
                out.extend_from_slice(if *is_array { b"}" } else { b"}\n" });
            }
        }
        self.rows += 1;
    }

    /// All the rows so far.
    pub fn take(&mut self) -> Load {
        let headers = match &self.format {
            Format::Csv { separator, delimiter, header, .. } => {
                let columns: Vec<String> =
                    self.names.iter().map(|name| quoted(name, '`')).collect();
                let own = [("column_separator", separator, b"\t"), (*header, delimiter, b"\n")];
                let unusual = own
                    .into_iter()
                    .filter(|(_, own, usual)| own != usual)
                    .map(|(name, own, _)| (name, spelt(own)));
                unusual.chain([("columns", columns.join(","))]).collect()
            }
            Format::Json { is_array: true } => {
                self.bytes.push(b']');
                vec![("strip_outer_array", "true".to_owned())]
            }
            Format::Json { is_array: false } => Vec::new(),
        };
        Load {
            rows: std::mem::take(&mut self.rows),
            bytes: std::mem::take(&mut self.bytes).into(),
            headers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_do_not_clash_come_back_from_their_row() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut word = |lengths| {
            (0..random.usize(lengths)).map(|_| random.char('a'..='c')).collect::<String>()
        };
        for _ in 0..3000 {
            let (separator, values) = (word(1..4), [word(0..4), word(0..4), word(0..4)]);
            let format = Format::new(
                &super::super::FLAVOURS[0],
                &[("column_separator".to_owned(), separator.clone())].into(),
            )
            .unwrap();
            if format.clashes(&StringArray::from(values.to_vec())).next().is_none() {
                assert_eq!(values.join(&separator).split(&separator).collect::<Vec<_>>(), values);
            }
        }
    }

    #[test]
    fn a_separator_is_sent_as_the_bytes_that_it_stands_for() {
        let sent =
            [r"\x01", r"\X0D0a", r"\t", "||"].map(|written| spelt(&unescaped(written).unwrap()));
        assert_eq!(sent, [r"\x01", r"\x0d0a", r"\x09", "||"]);
        assert!(unescaped(r"\x1").is_err());
    }
}
