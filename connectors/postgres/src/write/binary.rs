//! Encodes rows for binary `COPY`, one column at a time.
//!
//! The rows are measured first. Each column then writes its values at a cursor for each row.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use datax_arrow_engine::convert::plain_number;
use datax_arrow_sql::connection::{Accepts, Refusal};
use postgres_types::Type;

use super::shape::Column;
use crate::{EPOCH_DAYS, EPOCH_MICROS, numeric};

const JSONB_VERSION: u8 = 1;

/// Keeps its buffers from one chunk to the next.
#[derive(Default)]
pub(super) struct Encoder {
    spelt: Vec<Spelt>,
    cursors: Vec<usize>,
    bytes: Vec<u8>,
}

/// The values of a column whose binary form varies in length and differs from Arrow's.
#[derive(Default)]
struct Spelt {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl Encoder {
    pub fn encode(&mut self, records: &RecordBatch, columns: &[Column]) -> Result<&[u8], Refusal> {
        self.spelt.resize_with(columns.len(), Spelt::default);
        let mut layouts = Vec::with_capacity(columns.len());
        for (index, (array, spelt)) in records.columns().iter().zip(&mut self.spelt).enumerate() {
            layouts.push(layout(array, &columns[index], spelt).ok_or_else(|| Refusal {
                reason: "the number is out of the range of numeric".to_owned(),
                column: Some(index),
            })?);
        }

        let count = (columns.len() as u16).to_be_bytes();
        let sizes = &mut self.cursors;
        sizes.clear();
        sizes.resize(records.num_rows(), count.len() + 4 * columns.len());
        for (array, layout) in records.columns().iter().zip(&layouts) {
            match *layout {
                Layout::Varying(offsets, _) => {
                    add(sizes, array.nulls(), |row| (offsets[row + 1] - offsets[row]) as usize)
                }
                Layout::Numeric { digits, .. } => add(sizes, array.nulls(), |_| 8 + 2 * digits),
                Layout::Fixed => {
                    let width = array.data_type().primitive_width().unwrap_or(1);
                    add(sizes, array.nulls(), |_| width)
                }
            }
        }
        let bytes = &mut self.bytes;
        bytes.resize(sizes.iter().sum(), 0);
        let mut start = 0;
        for size in sizes.iter_mut() {
            bytes[start..][..count.len()].copy_from_slice(&count);
            (*size, start) = (start + count.len(), start + *size);
        }

        let mut rows = Rows { bytes, cursors: sizes };
        for (index, (array, layout)) in records.columns().iter().zip(layouts).enumerate() {
            match layout {
                Layout::Varying(offsets, values) => {
                    // Each later column has four bytes at least, and overwrites what lies there.
                    let slack = 4 * (columns.len() - index - 1);
                    rows.put_varying(array.nulls(), offsets, values, slack);
                }
                Layout::Numeric { values, places, digits } => match digits {
                    1 => rows.put_numerics::<10>(array.nulls(), values, places),
                    2 => rows.put_numerics::<12>(array.nulls(), values, places),
                    _ => rows.put_numerics::<14>(array.nulls(), values, places),
                },
                Layout::Fixed => rows.put_fixed(array),
            }
        }
        Ok(&self.bytes)
    }
}

/// How the values of a column are written.
enum Layout<'a> {
    Fixed,
    /// Offsets, and the bytes that they point into.
    Varying(&'a [i32], &'a [u8]),
    /// Small decimals, which all get so many digits. The server drops the zeros in front.
    Numeric {
        values: &'a [i64],
        places: u8,
        digits: usize,
    },
}

/// `None` if a number is out of range.
fn layout<'a>(array: &'a ArrayRef, column: &Column, spelt: &'a mut Spelt) -> Option<Layout<'a>> {
    if let DataType::Decimal64(_, places @ 0..) = *array.data_type() {
        let (values, places) = (array.as_primitive::<Decimal64Type>().values(), places as u8);
        let all_bits = values.iter().fold(0, |bits, value| bits | value.unsigned_abs());
        if let digits @ ..=3 = numeric::digits_for(all_bits, places) {
            return Some(Layout::Numeric { values, places, digits });
        }
    }
    match array.data_type() {
        _ if column.accepts() == Accepts::Number => spelt.numbers(array)?,
        DataType::Utf8 if column.sql_type == Type::JSONB => {
            let texts = array.as_string::<i32>();
            spelt.fill(array, |row, out| {
                out.push(JSONB_VERSION);
                out.write_all(texts.value(row).as_bytes()).ok()
            })?;
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            return Some(Layout::Varying(texts.value_offsets(), texts.value_data()));
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            return Some(Layout::Varying(values.value_offsets(), values.value_data()));
        }
        _ => return Some(Layout::Fixed),
    }
    Some(Layout::Varying(&spelt.offsets, &spelt.bytes))
}

impl Spelt {
    #[inline(always)]
    fn fill(
        &mut self,
        array: &dyn Array,
        mut push: impl FnMut(usize, &mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        self.bytes.clear();
        self.offsets.resize(array.len() + 1, 0);
        let nulls = array.nulls();
        for (row, end) in self.offsets[1..].iter_mut().enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                push(row, &mut self.bytes)?;
            }
            *end = self.bytes.len().try_into().ok()?;
        }
        Some(())
    }

    fn numbers(&mut self, array: &dyn Array) -> Option<()> {
        match *array.data_type() {
            DataType::Int64 => self.decimals::<Int64Type>(array, 0),
            DataType::Decimal64(_, scale) => self.decimals::<Decimal64Type>(array, scale),
            DataType::Decimal128(_, scale) => self.decimals::<Decimal128Type>(array, scale),
            DataType::Decimal256(_, scale) => self.decimals::<Decimal256Type>(array, scale),
            _ => {
                let texts = array.as_string_opt::<i32>()?;
                let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
                self.fill(array, |row, out| {
                    let span = offsets[row] as usize..offsets[row + 1] as usize;
                    let Some((value, places)) = plain_number(bytes, span.clone()) else {
                        return numeric::push_text(out, &bytes[span]);
                    };
                    numeric::push_scaled(out, value, places);
                    Some(())
                })
            }
        }
    }

    fn decimals<T: ArrowPrimitiveType<Native: std::fmt::Display>>(
        &mut self,
        array: &dyn Array,
        scale: i8,
    ) -> Option<()> {
        let values: &[T::Native] = array.as_primitive::<T>().values();
        let mut text = Vec::new();
        self.fill(array, |row, out| {
            if let (Some(value), Ok(places)) = (values[row].to_i64(), u8::try_from(scale)) {
                numeric::push_scaled(out, value, places);
                return Some(());
            }
            text.clear();
            write!(text, "{}e{}", values[row], -i16::from(scale)).ok()?;
            numeric::push_text(out, &text)
        })
    }
}

#[inline(always)]
fn add(sizes: &mut [usize], nulls: Option<&NullBuffer>, size: impl Fn(usize) -> usize) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(|row| sizes[row] += size(row)),
        None => sizes.iter_mut().enumerate().for_each(|(row, total)| *total += size(row)),
    }
}

struct Rows<'a> {
    bytes: &'a mut [u8],
    cursors: &'a mut [usize],
}

impl Rows<'_> {
    #[inline(always)]
    fn put<V: AsRef<[u8]>>(&mut self, nulls: Option<&NullBuffer>, value: impl Fn(usize) -> V) {
        let bytes = &mut *self.bytes;
        for (row, cursor) in self.cursors.iter_mut().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                bytes[*cursor..*cursor + 4].fill(0xFF);
                *cursor += 4;
            } else {
                let value = value(row);
                let (value, start) = (value.as_ref(), *cursor);
                *cursor += 4 + value.len();
                let (length, rest) = bytes[start..*cursor].split_at_mut(4);
                length.copy_from_slice(&(value.len() as u32).to_be_bytes());
                rest.copy_from_slice(value);
            }
        }
    }

    /// A copy of fixed size is much cheaper than one of the right size, and may run over by `slack`.
    fn put_varying(
        &mut self,
        nulls: Option<&NullBuffer>,
        offsets: &[i32],
        values: &[u8],
        slack: usize,
    ) {
        const WINDOW: usize = 16;
        let span = |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
        if nulls.is_some() {
            return self.put(nulls, |row| &values[span(row)]);
        }
        for (row, cursor) in self.cursors.iter_mut().enumerate() {
            let (span, room) = (span(row), &mut self.bytes[*cursor..]);
            room[..4].copy_from_slice(&(span.len() as u32).to_be_bytes());
            match values[span.start..].first_chunk::<WINDOW>() {
                Some(window) if span.len() <= WINDOW && WINDOW <= span.len() + slack => {
                    room[4..4 + WINDOW].copy_from_slice(window);
                }
                _ => room[4..4 + span.len()].copy_from_slice(&values[span.clone()]),
            }
            *cursor += 4 + span.len();
        }
    }

    fn put_numerics<const BYTES: usize>(
        &mut self,
        nulls: Option<&NullBuffer>,
        values: &[i64],
        places: u8,
    ) {
        self.put(
            nulls,
            #[inline(always)]
            |row| numeric::padded::<BYTES>(values[row], places),
        );
    }

    fn put_each<T: ArrowPrimitiveType, const N: usize>(
        &mut self,
        array: &dyn Array,
        encode: impl Fn(T::Native) -> [u8; N],
    ) {
        let values: &[T::Native] = array.as_primitive::<T>().values();
        self.put(array.nulls(), |row| encode(values[row]));
    }

    /// A date that is too early for the server stays so, and does not become an infinity.
    fn put_fixed(&mut self, array: &dyn Array) {
        match array.data_type() {
            DataType::Boolean => {
                let values = array.as_boolean();
                self.put(array.nulls(), |row| [u8::from(values.value(row))]);
            }
            DataType::Int16 => self.put_each::<Int16Type, 2>(array, i16::to_be_bytes),
            DataType::Int32 => self.put_each::<Int32Type, 4>(array, i32::to_be_bytes),
            DataType::Int64 => self.put_each::<Int64Type, 8>(array, i64::to_be_bytes),
            DataType::Float32 => self.put_each::<Float32Type, 4>(array, f32::to_be_bytes),
            DataType::Float64 => self.put_each::<Float64Type, 8>(array, f64::to_be_bytes),
            DataType::Time64(_) => {
                self.put_each::<Time64MicrosecondType, 8>(array, i64::to_be_bytes)
            }
            DataType::Date32 => self.put_each::<Date32Type, 4>(array, |days| match days {
                i32::MIN | i32::MAX => days.to_be_bytes(),
                _ => days.saturating_sub(EPOCH_DAYS).max(i32::MIN + 1).to_be_bytes(),
            }),
            _ => self.put_each::<TimestampMicrosecondType, 8>(array, |micros| match micros {
                i64::MIN | i64::MAX => micros.to_be_bytes(),
                _ => micros.saturating_sub(EPOCH_MICROS).max(i64::MIN + 1).to_be_bytes(),
            }),
        }
    }
}
