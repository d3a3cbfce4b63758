//! The parameters that every reader of delimited text shares.

use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tokens::Dialect;
use crate::column::{ColumnEntry, ColumnSource};
use crate::compression::Compression;

/// How delimited text is read.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TextOptions {
    /// The columns to read. `["*"]` gives every field as text. With no list, the header gives the
    /// names and the first rows give the types.
    #[schemars(extend("x-sample" = [{"index": 0, "name": "id", "type": "long"}]))]
    pub column: Vec<ColumnEntry>,
    /// What stands between two fields. It may be several characters, and `\t`, `\u0001` or `\001`
    /// may be spelt out. Unset, it is `,` for columns that go by `index`, and else the file tells.
    #[schemars(extend("x-sample" = ","))]
    pub field_delimiter: Option<String>,
    /// The character set: UTF-8 by default. A byte-order mark overrides it.
    #[schemars(extend("x-sample" = "UTF-8"))]
    encoding: Option<String>,
    /// The compression. Unset, the first bytes of each file tell.
    pub compress: Compression,
    /// Whether each file starts with a header. Unset, it does if `column` has names, and with
    /// no `column` the file tells.
    #[schemars(extend("x-sample" = false))]
    pub(crate) skip_header: Option<bool>,
    /// The number of lines to drop at the top of each file, above the header. Unset, a title is
    /// dropped unless columns go by `index`.
    pub(crate) skip_rows: Option<usize>,
    /// The number of lines to drop at the end of each file. Blank lines do not count.
    pub(crate) skip_footer: usize,
    /// The text that stands for null, such as `\N`.
    pub null_format: Option<String>,
    /// Whether an empty field without quotes is null in every column. `""` stays empty text.
    pub(crate) empty_as_null: bool,
    /// Whether numbers are written as `1,5`. Unset, the file tells for the types that are guessed.
    pub(crate) decimal_comma: Option<bool>,
    /// Whether `01/02/2024` is in February, for the types that are guessed. Unset, the file tells.
    pub(crate) day_first: Option<bool>,
    /// The details of quoting and line ends.
    csv_reader_config: CsvConfig,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "bufferSize")]
    _buffer_size: Option<u64>,
    /// Whether the files are a Hive table's, in which quotes and spaces are data.
    #[serde(skip)]
    pub is_hive: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct CsvConfig {
    /// Whether fields may be quoted: true by default, except in Hive's text.
    use_text_qualifier: Option<bool>,
    /// The quote: `"` by default.
    text_qualifier: Option<String>,
    /// Whether spaces and tabs around an unquoted field are dropped. By default they are for columns
    /// that go by `index`, as in DataX, except in Hive's text.
    trim_whitespace: Option<bool>,
    /// Whether empty lines are dropped: true by default. Set, it also decides about rows of nothing
    /// but delimiters, where a header names the columns.
    skip_empty_records: Option<bool>,
    /// Whether lines that start with `comment` are dropped.
    use_comments: bool,
    /// What starts a comment: `#` by default.
    comment: Option<String>,
    /// 1, the default, if a quote inside quotes is doubled; 2 if a backslash escapes.
    escape_mode: Option<u8>,
    /// What ends a row. Unset, LF, CRLF and CR all do.
    record_delimiter: Option<String>,
    /// Overrides `fieldDelimiter`.
    delimiter: Option<String>,
    /// Accepted for DataX's sake, and ignored: only a whole row has a size limit.
    #[serde(rename = "safetySwitch")]
    _safety_switch: Option<bool>,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "captureRawRecord")]
    _capture_raw_record: Option<bool>,
}

impl TextOptions {
    /// Every field just as it stands, in files whose grammar is known.
    pub(crate) fn exact(
        delimiter: &str,
        terminator: &str,
        quote: Option<char>,
        backslash: bool,
        charset: Charset,
    ) -> Self {
        let spelt = |text: &str| text.replace('\\', r"\x5c");
        let csv_reader_config = CsvConfig {
            use_text_qualifier: Some(quote.is_some()),
            text_qualifier: quote.map(String::from),
            trim_whitespace: Some(false),
            skip_empty_records: Some(false),
            escape_mode: backslash.then_some(2),
            record_delimiter: (!["\n", "\r\n"].contains(&terminator)).then(|| spelt(terminator)),
            ..CsvConfig::default()
        };
        Self {
            column: vec![ColumnEntry::ALL],
            field_delimiter: Some(spelt(delimiter)),
            encoding: Some(charset.to_string()),
            skip_header: Some(false),
            csv_reader_config,
            ..Self::default()
        }
    }

    /// Each line as one field, in UTF-8 that has no control characters.
    pub(crate) fn of_lines(compress: Compression) -> Self {
        let line = ColumnEntry {
            from: ColumnSource::Index(0),
            name: Some("record".into()),
            ..ColumnEntry::ALL
        };
        Self {
            column: vec![line],
            compress,
            ..Self::exact("\x01", "\n", None, false, Charset::default())
        }
    }

    pub(super) fn dialect(&self) -> Result<Dialect> {
        let config = &self.csv_reader_config;
        let (delimiter, key) = match &config.delimiter {
            Some(delimiter) => (delimiter.as_str(), "csvReaderConfig.delimiter"),
            None => (self.field_delimiter.as_deref().unwrap_or(","), "fieldDelimiter"),
        };
        let terminator = config.record_delimiter.as_deref();
        let quote =
            || mark(config.text_qualifier.as_deref(), b'"', "csvReaderConfig.textQualifier");
        let comment = || mark(config.comment.as_deref(), b'#', "csvReaderConfig.comment");
        let is_quoted =
            config.use_text_qualifier.unwrap_or(!self.is_hive || config.text_qualifier.is_some());
        let dialect = Dialect {
            delimiter: separator(delimiter, key)?,
            terminator: terminator
                .map(|text| separator(text, "csvReaderConfig.recordDelimiter"))
                .transpose()?,
            quote: is_quoted.then(quote).transpose()?,
            comment: config.use_comments.then(comment).transpose()?,
            backslash: match config.escape_mode {
                None | Some(1) => false,
                Some(2) => true,
                Some(other) => {
                    return Err(Error::new(format!("no escape mode {other}"))
                        .key("csvReaderConfig.escapeMode")
                        .help("use 1 for doubled quotes, or 2 for backslashes"));
                }
            },
            trim: config.trim_whitespace.unwrap_or(!self.is_hive),
            skip_empty: config.skip_empty_records.unwrap_or(true),
        };
        check_distinct(&dialect).map_err(|error| error.key(key))?;
        Ok(dialect)
    }

    /// What the job says about spaces around a field, if anything.
    pub(super) fn trims(&self) -> Option<bool> {
        self.csv_reader_config.trim_whitespace
    }

    /// What the job says about empty rows, if anything.
    pub(super) fn skips_empty_rows(&self) -> Option<bool> {
        self.csv_reader_config.skip_empty_records
    }

    pub(super) fn charset(&self) -> Result<Charset> {
        let name = self.encoding.as_deref().filter(|name| !name.trim().is_empty());
        name.unwrap_or("UTF-8").parse().map_err(|error: Error| error.key("encoding"))
    }

    pub(super) fn leaves_delimiter_open(&self) -> bool {
        self.field_delimiter.is_none() && self.csv_reader_config.delimiter.is_none()
    }

    pub(super) fn leaves_quoting_open(&self) -> bool {
        let config = &self.csv_reader_config;
        config.use_text_qualifier.is_none()
            && config.text_qualifier.is_none()
            && config.escape_mode.is_none()
            && !self
                .field_delimiter
                .iter()
                .any(|delimiter| delimiter.contains(['\'', '\\']) && delimiter != r"\t")
    }
}

/// The parts of a dialect must not be mistaken for each other.
fn check_distinct(dialect: &Dialect) -> Result<()> {
    let (delimiter, terminator) = (&dialect.delimiter[..], dialect.terminator.as_deref());
    let holds = |outer: &[u8], inner: &[u8]| memchr::memmem::find(outer, inner).is_some();
    let overlap = match terminator {
        Some(terminator) => holds(delimiter, terminator) || delimiter == terminator,
        None => holds(delimiter, b"\r") || holds(delimiter, b"\n"),
    };
    let backslash = dialect.backslash.then_some(b'\\');
    let marks: Vec<u8> =
        [dialect.quote, dialect.comment, backslash].into_iter().flatten().collect();
    let is_taken = |(index, mark): (usize, &u8)| {
        marks[..index].contains(mark)
            || mark.is_ascii_whitespace()
            || delimiter.contains(mark)
            || terminator.is_some_and(|terminator| terminator.contains(mark))
    };
    match overlap || marks.iter().enumerate().any(is_taken) {
        true => Err(Error::new("one character has two meanings").help(
            "the field delimiter, the line end, the quote, the comment mark and the escape must \
             all differ; `csvReaderConfig` sets the last four",
        )),
        false => Ok(()),
    }
}

fn mark(text: Option<&str>, default: u8, key: &str) -> Result<u8> {
    let Some(text) = text else { return Ok(default) };
    match separator(text, key)?[..] {
        [byte] => Ok(byte),
        _ => Err(Error::new(format!("{text:?} is not one ASCII character")).key(key)),
    }
}

fn separator(text: &str, key: &str) -> Result<Vec<u8>> {
    match text.is_empty() {
        true => Err(Error::new("it is empty").key(key).help("give one character or more")),
        false => Ok(unspell(text).into_bytes()),
    }
}

/// Replaces `\t`, `\n`, `\r`, `\u0001`, `\x01` and `\001`, which tools that write jobs leave spelt.
fn unspell(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, rest)) = text.split_once('\\') {
        let code = |from: usize, to: usize, radix: u32| {
            Some((char::from_u32(u32::from_str_radix(rest.get(from..to)?, radix).ok()?)?, to))
        };
        let spelt = match rest.bytes().next() {
            Some(b't') => Some(('\t', 1)),
            Some(b'n') => Some(('\n', 1)),
            Some(b'r') => Some(('\r', 1)),
            Some(b'u') => code(1, 5, 16),
            Some(b'x') => code(1, 3, 16),
            _ => code(0, 3, 8),
        };
        let (character, length) = spelt.unwrap_or(('\\', 0));
        plain.extend(before.chars().chain([character]));
        text = &rest[length..];
    }
    plain + text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delimiter(text: &str) -> Result<Vec<u8>> {
        let options = TextOptions { field_delimiter: Some(text.into()), ..TextOptions::default() };
        Ok(options.dialect()?.delimiter)
    }

    #[test]
    fn a_delimiter_may_be_spelt_out() {
        for (text, expected) in
            [(r"\t", "\t"), (r"\u0001", "\x01"), (r"|\001|", "|\x01|"), (r"\", r"\"), ("、", "、")]
        {
            assert_eq!(delimiter(text).unwrap(), expected.as_bytes());
        }
    }

    #[test]
    fn a_delimiter_that_means_something_else_is_refused() {
        for text in ["", "\"", r"\n"] {
            assert!(delimiter(text).is_err(), "{text}");
        }
    }
}
