//! Turns rows, as they lie in the receive buffer, into columns.
//!
//! It works on one column at a time, with a cursor in each row, so that every loop has one type.
//! A value that its column cannot hold is a rejection. A damaged row is an error.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, NullArray, PrimitiveArray,
    StringArray, StringBuilder, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::*;
use datax_arrow_engine::convert::{Cells, Conventions, TextParser, TextRenderer, days_from_date};
use datax_arrow_engine::{DeclaredType, Rejection, Result, Want};
use datax_arrow_sql::geometry;

use super::error::garbled;
use super::types::Kind;
use super::wire::{take_nullable, take_value};

const MICROS: i64 = 1_000_000;
const DAY: i64 = 86_400 * MICROS;
/// The wall clock that stands for it in a [`Kind::TimestampOrZero`].
pub(super) const ZERO_DATE: i64 = i64::MIN;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Binary,
    Text,
}

pub(super) struct Decoder {
    protocol: Protocol,
    columns: Vec<(Kind, Option<TextParser>)>,
    /// Decodes text that is not in UTF-8.
    transcoder: Option<TextRenderer>,
    cursors: Vec<Range<usize>>,
    spans: Vec<Span>,
    /// If not, they are null.
    pub rejects_zero_dates: bool,
}

impl Decoder {
    pub fn new(
        kinds: Vec<Kind>,
        protocol: Protocol,
        transcoder: Option<TextRenderer>,
    ) -> Result<Self> {
        let standard = Arc::new(Conventions::default());
        let with_parser = |kind: Kind| {
            let parsed = match (&kind, protocol) {
                (Kind::Bytes | Kind::Opaque | Kind::Wkb | Kind::Bits(_) | Kind::Null, _) => None,
                (Kind::BitsInDigits(_), _) => Some(DataType::UInt64),
                (Kind::Decimal(_) | Kind::Text | Kind::Choice | Kind::Json, _)
                | (_, Protocol::Text) => Some(kind.data_type()),
                (_, Protocol::Binary) => None,
            };
            let parser =
                |to| TextParser::new("", &DeclaredType::Exact(to), None, &Want::Any, &standard);
            Ok((kind, parsed.map(parser).transpose()?))
        };
        let columns = kinds.into_iter().map(with_parser).collect::<Result<_>>()?;
        Ok(Self {
            protocol,
            columns,
            transcoder,
            cursors: Vec::new(),
            spans: Vec::new(),
            rejects_zero_dates: false,
        })
    }

    /// The columns of the `rows` in `bytes`, each in its [`Kind::data_type`].
    pub fn decode(
        &mut self,
        bytes: &[u8],
        rows: &[Range<usize>],
        rejections: &mut Vec<Rejection>,
    ) -> Result<Vec<ArrayRef>> {
        // A binary row starts with a zero, two spare bits, and a bit for each column that is null.
        let header = match self.protocol {
            Protocol::Binary => 1 + (self.columns.len() + 2).div_ceil(8),
            Protocol::Text => 0,
        };
        let mut any_null = vec![0; header];
        self.cursors.clear();
        for row in rows {
            let flags =
                bytes.get(row.clone()).and_then(|row| row.get(..header)).ok_or_else(garbled)?;
            any_null.iter_mut().zip(flags).for_each(|(any, flags)| *any |= flags);
            self.cursors.push(row.start + header..row.end);
        }

        let mut arrays = Vec::with_capacity(self.columns.len());
        for (index, (kind, parser)) in self.columns.iter().enumerate() {
            let (at, bit) = (1 + (index + 2) / 8, 1 << ((index + 2) % 8));
            let nulls = any_null.get(at).is_some_and(|any| any & bit != 0).then(|| {
                let is_valid = |row: usize| bytes[rows[row].start + at] & bit == 0;
                NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), is_valid))
            });
            let (protocol, cursors, spans) =
                (self.protocol, &mut self.cursors[..], &mut self.spans);
            let rejects_zero_dates = self.rejects_zero_dates;
            let mut column = Values {
                bytes,
                protocol,
                cursors,
                spans,
                nulls,
                index,
                rejections,
                rejects_zero_dates,
            };
            arrays.push(column.decode(kind, parser.as_ref(), self.transcoder.as_ref())?);
        }
        match self.cursors.iter().all(|cursor| cursor.start == cursor.end) {
            true => Ok(arrays),
            false => Err(garbled()),
        }
    }
}

/// Where a value is in the buffer, which is far below 4 GiB.
#[derive(Clone, Copy, PartialEq)]
struct Span(u32, u32);

impl Span {
    const NULL: Self = Self(u32::MAX, 0);
}

/// One column of a batch of rows.
struct Values<'a> {
    bytes: &'a [u8],
    protocol: Protocol,
    cursors: &'a mut [Range<usize>],
    spans: &'a mut Vec<Span>,
    /// Those that the binary protocol leaves out of their rows.
    nulls: Option<NullBuffer>,
    index: usize,
    rejections: &'a mut Vec<Rejection>,
    rejects_zero_dates: bool,
}

/// The values that [`Values::find`] found.
struct Found<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl Cells for Found<'_> {
    fn len(&self) -> usize {
        self.spans.len()
    }

    fn bytes(&self) -> &[u8] {
        self.bytes
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Option<Range<usize>> {
        let Span(start, end) = self.spans[row];
        (start != Span::NULL.0).then_some(start as usize..end as usize)
    }
}

impl Found<'_> {
    #[inline(always)]
    fn get(&self, row: usize) -> Option<&[u8]> {
        self.span(row).map(|span| &self.bytes[span])
    }

    fn copied(&self) -> BinaryArray {
        let size = self.spans.iter().map(|Span(start, end)| end.saturating_sub(*start) as usize);
        let mut values = BinaryBuilder::with_capacity(self.len(), size.sum());
        values.extend((0..self.len()).map(|row| self.get(row)));
        values.finish()
    }
}

impl Values<'_> {
    fn decode(
        &mut self,
        kind: &Kind,
        parser: Option<&TextParser>,
        transcoder: Option<&TextRenderer>,
    ) -> Result<ArrayRef> {
        if let (Kind::Number(_) | Kind::Year, Protocol::Binary) = (kind, self.protocol) {
            return self.numbers(&kind.data_type()).ok_or_else(garbled);
        }
        self.find().ok_or_else(garbled)?;
        if matches!(kind, Kind::Date | Kind::DateTime | Kind::Timestamp)
            && (self.protocol == Protocol::Text || self.rejects_zero_dates)
        {
            self.null_zero_dates();
        }
        let found = Found { bytes: self.bytes, spans: self.spans };
        let (index, rejections) = (self.index, &mut *self.rejections);
        Ok(match (kind, parser, transcoder) {
            (Kind::Text | Kind::Choice, _, Some(transcoder)) => {
                Arc::new(transcoder.render(&found.copied(), index, rejections)?)
            }
            (Kind::BitsInDigits(_), Some(parser), _) => {
                bits(parser.parse(&found, index, rejections)?.as_primitive(), kind)?
            }
            (_, Some(parser), _) => parser.parse(&found, index, rejections)?,
            (Kind::Bits(_), ..) => bits(&each(&found, index, rejections, big_endian), kind)?,
            (Kind::Date, ..) => Arc::new(each::<Date32Type>(
                &found,
                index,
                rejections,
                #[inline(always)]
                |value| Ok(moment(value)?.map(|(days, _)| days)),
            )),
            (Kind::DateTime | Kind::Timestamp, ..) => {
                Arc::new(each::<TimestampMicrosecondType>(&found, index, rejections, |value| {
                    Ok(moment(value)?.map(|(days, micros)| i64::from(days) * DAY + micros))
                }))
            }
            (Kind::TimestampOrZero, ..) => {
                Arc::new(each::<TimestampMicrosecondType>(&found, index, rejections, |value| {
                    Ok(Some(
                        moment(value)?
                            .map_or(ZERO_DATE, |(days, micros)| i64::from(days) * DAY + micros),
                    ))
                }))
            }
            (Kind::DateText, ..) => Arc::new(date_texts(&found)),
            (Kind::Wkb, ..) => Arc::new(geometry::convert(
                &found.copied(),
                geometry::wkb_from_mysql,
                index,
                rejections,
            )),
            (Kind::Time, ..) => {
                Arc::new(each::<DurationMicrosecondType>(&found, index, rejections, duration))
            }
            (Kind::Null, ..) => Arc::new(NullArray::new(found.len())),
            _ => Arc::new(found.copied()),
        })
    }

    fn numbers(&mut self, data_type: &DataType) -> Option<ArrayRef> {
        match data_type {
            DataType::Int8 => self.fixed::<Int8Type, 1>(i8::from_le_bytes),
            DataType::Int16 => self.fixed::<Int16Type, 2>(i16::from_le_bytes),
            DataType::Int32 => self.fixed::<Int32Type, 4>(i32::from_le_bytes),
            DataType::Int64 => self.fixed::<Int64Type, 8>(i64::from_le_bytes),
            DataType::UInt8 => self.fixed::<UInt8Type, 1>(u8::from_le_bytes),
            DataType::UInt16 => self.fixed::<UInt16Type, 2>(u16::from_le_bytes),
            DataType::UInt32 => self.fixed::<UInt32Type, 4>(u32::from_le_bytes),
            DataType::UInt64 => self.fixed::<UInt64Type, 8>(u64::from_le_bytes),
            DataType::Float32 => self.fixed::<Float32Type, 4>(f32::from_le_bytes),
            _ => self.fixed::<Float64Type, 8>(f64::from_le_bytes),
        }
    }

    /// A cursor that runs past its row's end shows when all columns are done.
    fn fixed<T: ArrowPrimitiveType, const WIDTH: usize>(
        &mut self,
        read: impl Fn([u8; WIDTH]) -> T::Native,
    ) -> Option<ArrayRef> {
        let nulls = self.nulls.take();
        let mut values = vec![T::Native::default(); self.cursors.len()];
        for (row, (value, cursor)) in values.iter_mut().zip(&mut *self.cursors).enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                *value = read(*self.bytes.get(cursor.start..)?.first_chunk()?);
                cursor.start += WIDTH;
            }
        }
        Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
    }

    /// Finds values that start with their length.
    fn find(&mut self) -> Option<()> {
        self.spans.resize(self.cursors.len(), Span::NULL);
        for (row, (span, cursor)) in self.spans.iter_mut().zip(&mut *self.cursors).enumerate() {
            let value = match (self.protocol, &self.nulls) {
                (Protocol::Text, _) => take_nullable(self.bytes, cursor)?,
                (_, Some(nulls)) if nulls.is_null(row) => None,
                _ => Some(take_value(self.bytes, cursor)?),
            };
            *span = value.map_or(Span::NULL, |value| Span(value.start as u32, value.end as u32));
        }
        Some(())
    }

    fn null_zero_dates(&mut self) {
        for (row, span) in
            self.spans.iter_mut().enumerate().filter(|(_, span)| **span != Span::NULL)
        {
            let value = &self.bytes[span.0 as usize..span.1 as usize];
            let is_zero = match self.protocol {
                Protocol::Text => !value.iter().any(|byte| matches!(byte, b'1'..=b'9')),
                Protocol::Binary => value.iter().all(|byte| *byte == 0),
            };
            if is_zero {
                *span = Span::NULL;
                if self.rejects_zero_dates {
                    let reason =
                        "\"0000-00-00\" is not a date; `zeroDates=asNull` reads it as null";
                    self.rejections.push(Rejection {
                        row,
                        column: Some(self.index),
                        reason: reason.to_owned(),
                    });
                }
            }
        }
    }
}

/// A value, a null, or why the row is dirty.
type Read<T> = Result<Option<T>, String>;

fn each<T: ArrowPrimitiveType>(
    found: &Found<'_>,
    column: usize,
    rejections: &mut Vec<Rejection>,
    read: impl Fn(&[u8]) -> Read<T::Native>,
) -> PrimitiveArray<T> {
    let mut values = vec![T::Native::default(); found.len()];
    let is_valid = BooleanBuffer::collect_bool(
        found.len(),
        #[inline(always)]
        |row| {
            let Some(value) = found.get(row) else { return false };
            match read(value) {
                Ok(value) => value.map(|value| values[row] = value).is_some(),
                Err(reason) => {
                    rejections.push(Rejection { row, column: Some(column), reason });
                    false
                }
            }
        },
    );
    let nulls = Some(NullBuffer::new(is_valid)).filter(|nulls| nulls.null_count() > 0);
    PrimitiveArray::new(values.into(), nulls)
}

fn big_endian(value: &[u8]) -> Read<u64> {
    let number = (value.iter())
        .try_fold(0, |number: u64, byte| Some(number.checked_mul(256)? | u64::from(*byte)));
    number.map(Some).ok_or_else(|| format!("{value:02x?} has more than 64 bits"))
}

fn bits(numbers: &UInt64Array, kind: &Kind) -> Result<ArrayRef> {
    Ok(match kind.data_type() {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(numbers, |number| number != 0)),
        wide => cast(numbers as &dyn Array, &wide)?,
    })
}

/// The days since 1970 and the microseconds since midnight. The zero date is null.
#[inline(always)]
fn moment(value: &[u8]) -> Read<(i32, i64)> {
    let Some((&[low, high, month, day], time)) = value.split_first_chunk() else { return Ok(None) };
    let year = u16::from_le_bytes([low, high]);
    match (days_from_date(year.into(), month.into(), day.into()), micros(time)) {
        (Some(days), micros) => Ok(Some((days as i32, micros))),
        (None, 0) if (year, month, day) == (0, 0, 0) => Ok(None),
        (None, _) => Err(no_date(year, month, day)),
    }
}

/// With a time only where there is one, so that a `DATE` takes them too.
fn date_texts(found: &Found<'_>) -> StringArray {
    fn push_digits(text: &mut Vec<u8>, before: &[u8], number: u32, width: u32) {
        text.extend_from_slice(before);
        text.extend((0..width).rev().map(|place| b'0' + (number / 10_u32.pow(place) % 10) as u8));
    }
    let (mut texts, mut text) =
        (StringBuilder::with_capacity(found.len(), 19 * found.len()), Vec::new());
    for row in 0..found.len() {
        let Some(value) = found.get(row) else {
            texts.append_null();
            continue;
        };
        let byte = |at: usize| u32::from(value.get(at).copied().unwrap_or(0));
        text.clear();
        push_digits(&mut text, b"", byte(0) | byte(1) << 8, 4);
        for (at, before) in [b"-", b"-", b" ", b":", b":"]
            .into_iter()
            .enumerate()
            .take(if value.len() > 4 { 5 } else { 2 })
        {
            push_digits(&mut text, before, byte(at + 2), 2);
        }
        if value.len() > 7 {
            push_digits(&mut text, b".", byte(7) | byte(8) << 8 | byte(9) << 16, 6);
        }
        texts.append_value(String::from_utf8_lossy(&text));
    }
    texts.finish()
}

#[cold]
fn no_date(year: u16, month: u8, day: u8) -> String {
    format!("\"{year:04}-{month:02}-{day:02}\" is not a date")
}

fn duration(value: &[u8]) -> Read<i64> {
    let Some((&[is_negative, a, b, c, d], time)) = value.split_first_chunk() else {
        return Ok(Some(0));
    };
    let days = u32::from_le_bytes([a, b, c, d]);
    let length = i64::from(days).checked_mul(DAY).and_then(|days| days.checked_add(micros(time)));
    let length = length.ok_or_else(|| format!("a time of {days} days is out of range"))?;
    Ok(Some(if is_negative == 0 { length } else { -length }))
}

/// The server leaves the trailing parts of a time out if they are zero.
#[inline(always)]
fn micros(time: &[u8]) -> i64 {
    let Some((clock, fraction)) = time.split_first_chunk::<3>() else { return 0 };
    let [hour, minute, second] = clock.map(i64::from);
    let fraction = fraction.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
    (hour * 3600 + minute * 60 + second) * MICROS + i64::from(fraction)
}

#[cfg(test)]
mod tests;
