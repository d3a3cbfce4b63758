//! Writes rows as delimited text, CSV or INSERT statements.
//!
//! Plain text has no quoting, and even CSV cannot tell a null from a value that equals `nullFormat`.
//! A value that would read back as something else makes its row dirty, unless `onDelimiter` says
//! what to do with it.

mod dialect;
mod encoder;
mod fields;
mod options;
#[cfg(test)]
mod tests;

use std::io::Write;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::{ByteEncoding, DatePattern};
use datax_arrow_engine::{Error, JobContext, Result, Tag, Want, Wants};

use self::dialect::{Dialect, Hazard, Style, push_quoted};
use self::encoder::TextEncoder;
use self::fields::Frame;
use self::options::Header;
pub use self::options::{OnDelimiter, Syntax, TextOptions};
use crate::compression::Compression;
use crate::text_reader::{self, TextReader};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};
use datax_arrow_engine::convert::Charset;

/// [`TextOptions`], checked.
pub struct TextWriter {
    dialect: Dialect,
    /// `None` for the names of the columns.
    header: Option<Vec<String>>,
    sql: Option<Statements>,
    date_format: Option<DatePattern>,
    fractions: Option<bool>,
    offsets: Option<bool>,
    bytes: ByteEncoding,
    quotes_text: bool,
    /// For each column, whether the source has text there, and not just delivers it as that.
    is_text: Vec<bool>,
    charset: Charset,
    compression: Compression,
}

struct Statements {
    table: String,
    quote: Option<char>,
    commit_size: usize,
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

    fn names<'a>(&'a self, schema: &'a Schema) -> Vec<&'a String> {
        match &self.header {
            Some(names) => names.iter().collect(),
            None => schema.fields().iter().map(|field| field.name()).collect(),
        }
    }

    fn header_line(&self, schema: &Schema) -> String {
        let names = if self.sql.is_none() { self.names(schema) } else { Vec::new() };
        let mut line = String::new();
        for (index, name) in names.iter().enumerate() {
            self.dialect.push(name, index == 0, &mut line);
            let is_last = index + 1 == names.len();
            line += if is_last { &self.dialect.terminator } else { &self.dialect.delimiter };
        }
        line
    }

    fn frame(&self, schema: &Schema) -> Frame {
        let Dialect { delimiter, terminator, .. } = &self.dialect;
        let (prefix, suffix) = match &self.sql {
            Some(sql) => (sql.prefix(&self.names(schema)), format!(");{terminator}")),
            None => (String::new(), terminator.clone()),
        };
        Frame { prefix, delimiter: delimiter.clone(), suffix }
    }

    fn encode(&self, text: &str, bytes: &mut Vec<u8>) -> Result<()> {
        self.charset.encode(text, bytes).map_err(|lacking| {
            let cause =
                format!("{} lacks {lacking:?}, of a name, delimiter or format", self.charset);
            Error::new(cause).key("encoding").help("UTF-8 and GB18030 have every character")
        })
    }
}

impl WriteFormat for TextWriter {
    fn has_empty_file_per_task(&self) -> bool {
        true
    }

    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.header
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let (names, columns) = (self.names(offered), offered.fields().len());
        if self.sql.is_some() && !is_ragged(offered) && names.len() != columns {
            let cause = format!("it has {} names for {columns} columns", names.len());
            return Err(Error::new(cause).key("header").help("name each column, or leave it out"));
        }
        if self.sql.as_ref().is_some_and(|sql| sql.quote.is_none())
            && let Some(name) =
                names.iter().find(|name| !name.chars().all(|c| c == '_' || c.is_alphanumeric()))
        {
            let error = Error::new(format!("the name {name:?} needs quotes in SQL"));
            return Err(error.key("quoteChar").help("set it to ` for MySQL, or to \" for others"));
        }
        // A job's own `header` may be one name with delimiters in it, and mean it so.
        let shifts = |name: &&&String| {
            self.dialect.push(name, false, &mut String::new()) == Some(Hazard::Separator)
        };
        if self.header.is_none()
            && self.dialect.policy == OnDelimiter::Reject
            && let Some(name) = names.iter().find(shifts)
        {
            let error = Error::new(format!("the name {name:?} holds a delimiter or a line break"));
            return Err(error.key("header").help("list other names, or set `fileFormat` to `csv`"));
        }
        let Frame { prefix, delimiter, suffix } = self.frame(offered);
        let fixed =
            [prefix, delimiter, suffix, self.header_line(offered), self.dialect.null.clone()];
        self.encode(&fixed.concat(), &mut Vec::new())?;

        let is_text = |field: &Field| field.data_type().is_string() && Tag::of(field).is_none();
        self.is_text = offered.fields().iter().map(|field| is_text(field)).collect();
        let want =
            |data_type: &DataType| match self.bytes != ByteEncoding::Text && is_bytes(data_type) {
                true => Want::Type(DataType::Binary),
                false => Want::Text,
            };
        let columns = offered.fields().iter().map(|field| want(field.data_type())).collect();
        let mut wants = Wants::new(columns);
        wants.ragged = self.header.is_some() && self.sql.is_none();
        wants.offsets = self.offsets == Some(true);
        Ok(wants)
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        Ok(Box::new(TextEncoder::new(self, schema, sink, job)?))
    }

    fn read_back(&self, job: &JobContext) -> Result<Box<dyn ReadFormat>> {
        let Dialect { delimiter, terminator, null, style, policy, .. } = &self.dialect;
        let (quote, backslash) = match *style {
            Style::Bare if *policy != OnDelimiter::Replace => {
                (None, *policy == OnDelimiter::Escape)
            }
            Style::Quoted { quote, backslash, .. } => (Some(quote), backslash),
            _ => {
                return Err(Error::new(
                    "SQL statements, and text with replaced delimiters, cannot be read back",
                )
                .help("run the job without verifying"));
            }
        };
        let mut options =
            text_reader::TextOptions::exact(delimiter, terminator, quote, backslash, self.charset);
        options.skip_header = Some(self.header.as_ref().is_none_or(|names| !names.is_empty()));
        (options.null_format, options.compress) = (Some(null.clone()), self.compression);
        Ok(Box::new(TextReader::new(options, job)?))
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

fn is_ragged(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if Tag::of(only) == Some(Tag::Fields))
}

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => is_bytes(values),
        other => matches!(other, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    }
}
