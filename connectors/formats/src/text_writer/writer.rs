//! The checked options of a text file, and the text that they put around the values.

use arrow::datatypes::Schema;
use datax_arrow_engine::convert::{ByteEncoding, Charset, DatePattern};
use datax_arrow_engine::{Error, Result, Tag};

use super::dialect::{Dialect, push_quoted};
use super::fields::Frame;
use super::options::{Header, Syntax, TextOptions};
use crate::compression::Compression;

/// [`TextOptions`], checked.
pub struct TextWriter {
    pub(super) dialect: Dialect,
    /// `None` for the names of the columns.
    pub(super) header: Option<Vec<String>>,
    pub(super) sql: Option<Statements>,
    pub(super) date_format: Option<DatePattern>,
    pub(super) fractions: Option<bool>,
    pub(super) offsets: Option<bool>,
    pub(super) bytes: ByteEncoding,
    pub(super) quotes_text: bool,
    /// For each column, whether the source has text there, and not just delivers it as that.
    pub(super) is_text: Vec<bool>,
    pub(super) charset: Charset,
    pub(super) compression: Compression,
}

pub(super) struct Statements {
    table: String,
    pub(super) quote: Option<char>,
    pub(super) commit_size: usize,
}

impl TextWriter {
    pub fn new(options: TextOptions) -> Result<Self> {
        let is_sql = options.file_format == Syntax::Sql;
        let date_format = [("dateFormat", &options.date_format), ("format", &options.format)]
            .into_iter()
            .find_map(|(key, text)| Some((key, non_blank(text)?)))
            .map(|(key, text)| text.parse().map_err(|error: Error| error.key(key)));
        let bytes = match non_blank(&options.byte_encoding) {
            None => ByteEncoding::Text,
            Some(name) if name.eq_ignore_ascii_case("base64") => ByteEncoding::Base64,
            Some(name) if name.eq_ignore_ascii_case("hex") => ByteEncoding::Hex,
            Some(name) => {
                let error = Error::new(format!("no byte encoding `{name}`")).key("byteEncoding");
                return Err(
                    error.help("use `base64` or `hex`, or leave it out to decode bytes as text")
                );
            }
        };
        Ok(Self {
            dialect: Dialect::new(&options)?,
            header: header_names(options.header.as_ref())?
                .filter(|names| !is_sql || !names.is_empty()),
            sql: is_sql.then(|| Statements::new(&options)).transpose()?,
            date_format: date_format.transpose()?,
            fractions: options.fractions,
            offsets: options.offsets,
            bytes,
            quotes_text: options.quote_text,
            is_text: Vec::new(),
            charset: options.encoding,
            compression: options.compress,
        })
    }

    pub(super) fn names<'a>(&'a self, schema: &'a Schema) -> Vec<&'a String> {
        match &self.header {
            Some(names) => names.iter().collect(),
            None => schema.fields().iter().map(|field| field.name()).collect(),
        }
    }

    pub(super) fn header_line(&self, schema: &Schema) -> String {
        let names = if self.sql.is_none() { self.names(schema) } else { Vec::new() };
        let mut line = String::new();
        for (index, name) in names.iter().enumerate() {
            self.dialect.push(name, index == 0, &mut line);
            let is_last = index + 1 == names.len();
            line += if is_last { &self.dialect.terminator } else { &self.dialect.delimiter };
        }
        line
    }

    pub(super) fn frame(&self, schema: &Schema) -> Frame {
        let Dialect { delimiter, terminator, .. } = &self.dialect;
        let (prefix, suffix) = match &self.sql {
            Some(sql) => (sql.prefix(&self.names(schema)), format!(");{terminator}")),
            None => (String::new(), terminator.clone()),
        };
        Frame { prefix, delimiter: delimiter.clone(), suffix }
    }

    pub(super) fn encode(&self, text: &str, bytes: &mut Vec<u8>) -> Result<()> {
        self.charset.encode(text, bytes).map_err(|lacking| {
            let cause =
                format!("{} lacks {lacking:?}, of a name, delimiter or format", self.charset);
            Error::new(cause).key("encoding").help("UTF-8 and GB18030 have every character")
        })
    }
}

impl Statements {
    fn new(options: &TextOptions) -> Result<Self> {
        let table = non_blank(&options.table).ok_or_else(|| {
            Error::new("the format `sql` needs a `table`")
                .key("fileFormat")
                .help("name the table to insert into")
        })?;
        let quote = match options.quote_char.as_deref() {
            None | Some("`") => Some('`'),
            Some("\"") => Some('"'),
            Some("") => None,
            Some(other) => {
                let error = Error::new(format!("{other:?} does not quote a name in SQL"));
                return Err(error.key("quoteChar").help("use ` for MySQL, or \" for others"));
            }
        };
        let commit_size = options.commit_size.unwrap_or(2000).max(1) as usize;
        Ok(Self { table: table.to_owned(), quote, commit_size })
    }

    fn prefix(&self, names: &[&String]) -> String {
        let mut prefix = String::from("INSERT INTO ");
        for (index, part) in self.table.split('.').enumerate() {
            prefix.extend((index > 0).then_some('.'));
            push_quoted(part, self.quote.unwrap_or('`'), false, &mut prefix);
        }
        for (index, name) in names.iter().enumerate() {
            prefix += if index == 0 { " (" } else { "," };
            match self.quote {
                Some(quote) => push_quoted(name, quote, false, &mut prefix),
                None => prefix += name,
            }
        }
        prefix + ") VALUES("
    }
}

fn header_names(header: Option<&Header>) -> Result<Option<Vec<String>>> {
    match header {
        None | Some(Header::OfColumns(false)) => Ok(Some(Vec::new())),
        Some(Header::OfColumns(true)) => Ok(None),
        Some(Header::Names(names)) => Ok(Some(names.clone())),
        Some(Header::Quoted(json)) if json.trim().is_empty() => header_names(None),
        Some(Header::Quoted(json)) => match serde_json::from_str(json) {
            Ok(header) => header_names(Some(&header)),
            Err(_) => Err(Error::new(format!("{json:?} is not a list of names"))
                .key("header")
                .help(r#"write it as ["id", "name"], or as true for the names of the columns"#)),
        },
    }
}

fn non_blank(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

pub(super) fn is_ragged(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if Tag::of(only) == Some(Tag::Fields))
}
