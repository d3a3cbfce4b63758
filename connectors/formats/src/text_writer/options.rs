//! The parameters of delimited text output, which every plugin that writes text shares.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::compression::Compression;
use datax_arrow_engine::convert::Charset;

/// How rows are written as text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TextOptions {
    /// Plain joined fields, CSV with quotes, or INSERT statements.
    #[serde(default)]
    #[schemars(extend("x-sample" = "csv"))]
    pub file_format: Syntax,
    /// What goes between two fields. By default, a comma.
    #[schemars(extend("x-sample" = ","))]
    pub field_delimiter: Option<String>,
    /// What ends a row. By default, a line feed.
    pub line_delimiter: Option<String>,
    /// The text of a null. By default, `null`.
    pub null_format: Option<String>,
    /// The pattern of every date and time, such as `yyyy-MM-dd`.
    pub date_format: Option<String>,
    /// An older name for `dateFormat`.
    pub format: Option<String>,
    /// Whether times keep their fractions of a second. By default they do, unless the job has a format.
    pub fractions: Option<bool>,
    /// Whether instants end in their offset from UTC. By default, only in an hour that clocks repeat.
    pub offsets: Option<bool>,
    /// For `csv`: whether text is quoted that would otherwise read back as a number, a boolean or bytes.
    #[serde(default)]
    pub quote_text: bool,
    /// The first row of every file: a list of names, or `true` for those of the columns.
    pub header: Option<Header>,
    /// The encoding of the files. A row with a character that it lacks is dirty.
    #[serde(default)]
    pub encoding: Charset,
    /// How each file is compressed. Its name gets no extension.
    #[serde(default)]
    pub compress: Compression,
    /// How bytes are written: `base64`, or `hex` as in `\x9c00`. Otherwise they are decoded as text.
    pub byte_encoding: Option<String>,
    /// What becomes of a value that would read back as something else. By default, its row is dirty.
    pub on_delimiter: Option<OnDelimiter>,
    /// The details of `csv`.
    #[serde(default)]
    pub csv_writer_config: CsvConfig,
    /// For `sql`: the table to insert into.
    pub table: Option<String>,
    /// For `sql`: what goes around names. A double quote gives standard SQL, the default MySQL's.
    pub quote_char: Option<String>,
    /// For `sql`: the rows between two commits. By default, 2000.
    pub commit_size: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Syntax {
    /// Fields are joined, and never quoted.
    #[default]
    Text,
    /// Fields are quoted where they need it.
    Csv,
    /// One INSERT statement a row.
    Sql,
    /// No text: only for the plugins that also write ORC.
    #[schemars(skip)]
    Orc,
    /// The same for Parquet.
    #[schemars(skip)]
    Parquet,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of names, or true")]
pub enum Header {
    Names(Vec<String>),
    OfColumns(bool),
    /// Either of the others as JSON in a string, as a variable gives it.
    #[schemars(skip)]
    Quoted(String),
}

/// For a value that holds a delimiter or a line break and cannot be quoted, or equals `nullFormat`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum OnDelimiter {
    /// Writes it as it is, as DataX does, and counts a warning.
    Warn,
    /// Escapes it with backslashes. In `csv`, quotes a value that equals `nullFormat`.
    Escape,
    /// Puts a space for each delimiter and line break, and counts a warning.
    Replace,
    /// Makes its row dirty.
    Reject,
}

/// The settings of DataX's CSV library.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CsvConfig {
    /// Whether every field is quoted.
    #[serde(default)]
    pub(crate) force_qualifier: bool,
    /// Whether fields may be quoted at all. By default, they may.
    pub(crate) use_text_qualifier: Option<bool>,
    /// The quote. By default, `"`.
    pub(crate) text_qualifier: Option<char>,
    /// 1 doubles a quote inside a field; 2 puts a backslash before it.
    pub(crate) escape_mode: Option<u8>,
    /// Overrules `fieldDelimiter`.
    pub(crate) delimiter: Option<String>,
    /// Overrules `lineDelimiter`.
    pub(crate) record_delimiter: Option<String>,
    /// A first field that starts with this is quoted. By default, `#`.
    pub(crate) comment: Option<char>,
}
