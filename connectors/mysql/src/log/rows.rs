//! Gathers the rows of one table, and decodes them as a query's.
//!
//! The log has text in each column's own encoding. Only the server knows how it maps that to
//! Unicode, so it is asked, for many values at once.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datax_arrow_engine::{Error, Rejection, Result, WALL_CLOCK};
use datax_arrow_sql::changes::{LogScan, LoggedColumn};
use datax_arrow_sql::connection::Connection;

use super::bytes::damaged;
use super::layout::{Layout, Stored};
use super::values::{Traits, push_value};
use crate::decode::{Decoder, Protocol};
use crate::error::garbled;
use crate::scan::{Instants, Shaper};
use crate::session::Session;
use crate::types::Kind;
use crate::zone;

const VALUES_AT_ONCE: usize = 4000;
const BYTES_AT_ONCE: usize = 512 << 10;
/// In these, ASCII is not itself.
const WIDE_CHARSETS: [&str; 5] = ["ucs2", "utf16", "utf16le", "utf32", "swe7"];

/// What the server has to do for a column.
#[derive(PartialEq)]
enum Conversion {
    None,
    Charset(String),
    /// To the text of one of MariaDB's own types.
    Cast(String),
    /// To the session's zone, which is so many microseconds ahead of UTC unless that changes.
    WallClock(Option<i64>),
}

struct Column {
    name: String,
    kind: Kind,
    traits: Traits,
    conversion: Conversion,
}

pub(super) struct Rows {
    columns: Vec<Column>,
    decoder: Decoder,
    shaper: Shaper,
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Rows {
    pub fn new(scan: &LogScan, session: &mut Session) -> Result<Self> {
        let mut columns = Vec::new();
        let described = session.columns_of(&scan.query)?.into_iter();
        for ((column, field), want) in described.zip(scan.schema.fields()).zip(&scan.wants.columns)
        {
            let kind = Kind::of(&column).in_form(want);
            let LoggedColumn { declared, collation, .. } =
                scan.table.column(field.name()).ok_or_else(garbled)?;
            let charset = collation.split('_').next().unwrap_or_default();
            let conversion = match kind {
                Kind::Timestamp if *field.data_type() == WALL_CLOCK => {
                    Conversion::WallClock(zone::fixed_offset(session)?)
                }
                Kind::Text if ["uuid", "inet4", "inet6"].contains(&declared.as_str()) => {
                    Conversion::Cast(declared.clone())
                }
                Kind::Text | Kind::Choice
                    if !["", "utf8", "utf8mb3", "utf8mb4"].contains(&charset) =>
                {
                    Conversion::Charset(charset.to_owned())
                }
                _ => Conversion::None,
            };
            let traits = Traits {
                is_unsigned: kind.data_type().is_unsigned_integer(),
                is_binary: kind == Kind::Bytes || matches!(conversion, Conversion::Cast(_)),
            };
            columns.push(Column { name: field.name().clone(), kind, traits, conversion });
        }
        let decoded = columns.iter().map(|column| match column.conversion {
            Conversion::Charset(_) | Conversion::Cast(_) => Kind::Bytes,
            _ => column.kind.clone(),
        });
        let mut decoder = Decoder::new(decoded.collect(), Protocol::Binary, None)?;
        decoder.rejects_zero_dates = session.options.rejects_zero_dates;
        let kinds = Vec::from_iter(columns.iter().map(|column| column.kind.clone()));
        let shaper = Shaper::new(&kinds, &scan.schema, Instants::Shifted(0))?;
        Ok(Self { columns, decoder, shaper, bytes: Vec::new(), spans: Vec::new() })
    }

    /// For each column, its place in rows of `layout`, unless it is newer than those. `None` if one
    /// has another type there.
    pub fn places_in(&self, layout: &Layout) -> Option<Vec<Option<usize>>> {
        let mut places = Vec::new();
        for Column { name, kind, .. } in &self.columns {
            let place = layout.names.iter().position(|own| own == name);
            place
                .is_none_or(|place| fits(&layout.columns[place], kind))
                .then(|| places.push(place))?;
        }
        Some(places)
    }

    /// Adds a row whose columns have what `value` gives, and tells its size.
    pub fn push<'a>(
        &mut self,
        value: impl Fn(usize) -> Option<(&'a [u8], &'a Stored)>,
    ) -> Result<usize> {
        let start = self.bytes.len();
        self.bytes.resize(start + 1 + (self.columns.len() + 2).div_ceil(8), 0);
        for (at, column) in self.columns.iter().enumerate() {
            match value(at) {
                Some((value, stored)) => {
                    push_value(&mut self.bytes, value, stored, column.traits).ok_or_else(damaged)?
                }
                None => self.bytes[start + 1 + (at + 2) / 8] |= 1 << ((at + 2) % 8),
            }
        }
        self.spans.push(start..self.bytes.len());
        Ok(self.bytes.len() - start)
    }

    pub fn take(
        &mut self,
        connection: &mut dyn Connection,
    ) -> Result<(RecordBatch, Vec<Rejection>)> {
        let (bytes, spans, mut rejections) =
            (std::mem::take(&mut self.bytes), std::mem::take(&mut self.spans), Vec::new());
        let mut arrays = self.decoder.decode(&bytes, &spans, &mut rejections)?;
        drop(bytes);
        for (array, column) in arrays.iter_mut().zip(&self.columns) {
            *array = convert(array, &column.conversion, connection)
                .map_err(|error| error.at(&column.name))?;
        }
        Ok((self.shaper.shape(arrays, &mut rejections)?, rejections))
    }
}

fn fits(stored: &Stored, kind: &Kind) -> bool {
    match (stored, kind) {
        (Stored::Integer(width), Kind::Number(to)) => {
            to.is_integer() && to.primitive_width() == Some(width.next_power_of_two())
        }
        (Stored::Float(width), Kind::Number(to)) => {
            to.is_floating() && to.primitive_width() == Some(*width)
        }
        (Stored::Text(_) | Stored::Compressed(_) | Stored::Padded(_), _) => {
            matches!(kind, Kind::Text | Kind::Json | Kind::Bytes | Kind::Opaque | Kind::Wkb)
        }
        (Stored::Bits(_), Kind::Bits(_))
        | (Stored::Year, Kind::Year)
        | (Stored::Decimal { .. }, Kind::Decimal(_))
        | (Stored::Date, Kind::Date | Kind::DateText)
        | (Stored::DateTime(_), Kind::DateTime | Kind::DateText)
        | (Stored::Timestamp(_), Kind::Timestamp | Kind::TimestampOrZero)
        | (Stored::Time(_), Kind::Time)
        | (Stored::Json(_), Kind::Json)
        | (Stored::Enum(..) | Stored::Set(..), Kind::Choice) => true,
        _ => false,
    }
}

fn convert(
    array: &ArrayRef,
    conversion: &Conversion,
    connection: &mut dyn Connection,
) -> Result<ArrayRef> {
    let around_bytes = |before: &str, after: &str, connection| {
        ask_server(array, connection, |sql, row| {
            write!(sql, "{before}x'")?;
            array
                .as_binary::<i32>()
                .value(row)
                .iter()
                .try_for_each(|byte| write!(sql, "{byte:02x}"))?;
            write!(sql, "'{after}")
        })
    };
    match conversion {
        Conversion::None => Ok(array.clone()),
        Conversion::Charset(name)
            if array.as_binary::<i32>().value_data().is_ascii()
                && !WIDE_CHARSETS.contains(&name.as_str()) =>
        {
            Ok(cast(array, &DataType::Utf8)?)
        }
        Conversion::Charset(name) => {
            around_bytes("CONVERT(", &format!(" USING {name})"), connection)
        }
        Conversion::Cast(name) => around_bytes("CAST(", &format!(" AS {name})"), connection),
        Conversion::WallClock(offset) => {
            let instants = array.as_primitive::<TimestampMicrosecondType>();
            if let Some(offset) = offset {
                return Ok(Arc::new(
                    instants.unary::<_, TimestampMicrosecondType>(|at| at.wrapping_add(*offset)),
                ));
            }
            let texts = ask_server(array, connection, |sql, row| {
                let at = instants.value(row);
                write!(sql, "FROM_UNIXTIME({}.{:06})", at / 1_000_000, at % 1_000_000)
            })?;
            Ok(cast(&texts, &WALL_CLOCK)?)
        }
    }
}

/// The text of an `expression` for each value that is not null.
fn ask_server(
    array: &dyn Array,
    connection: &mut dyn Connection,
    expression: impl Fn(&mut String, usize) -> std::fmt::Result,
) -> Result<ArrayRef> {
    let (mut rows, mut texts) =
        ((0..array.len()).filter(|row| array.is_valid(*row)).peekable(), Vec::new());
    while rows.peek().is_some() {
        let mut sql = "SELECT ".to_owned();
        for row in rows.by_ref().take(VALUES_AT_ONCE) {
            expression(&mut sql, row).map_err(Error::new)?;
            sql.push_str(" v,");
            if sql.len() >= BYTES_AT_ONCE {
                break;
            }
        }
        texts.extend(connection.query(sql.trim_end_matches(','))?.into_iter().flatten());
    }
    let mut texts = texts.iter();
    let text = |row: usize| match array.is_valid(row) {
        true => texts
            .next()
            .and_then(Option::as_ref)
            .map(Some)
            .ok_or_else(|| Error::new("the server cannot convert a value of its log")),
        false => Ok(None),
    };
    Ok(Arc::new((0..array.len()).map(text).collect::<Result<StringArray>>()?))
}
