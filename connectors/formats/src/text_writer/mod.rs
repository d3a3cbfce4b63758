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
mod writer;

use std::io::Write;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::convert::ByteEncoding;
use datax_arrow_engine::{Error, JobContext, Result, Tag, Want, Wants};

use self::dialect::{Dialect, Hazard, Style};
use self::encoder::TextEncoder;
use self::fields::Frame;
pub use self::options::{OnDelimiter, Syntax, TextOptions};
pub use self::writer::TextWriter;
use self::writer::is_ragged;
use crate::text_reader::{self, TextReader};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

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

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => is_bytes(values),
        other => matches!(other, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    }
}
