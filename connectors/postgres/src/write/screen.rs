//! Spells arrays and bit strings, and rejects text that the server cannot store or would cut.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Field};
use datax_arrow_engine::convert::{Conventions, TextRenderer};
use datax_arrow_engine::{Rejection, Result};
use datax_arrow_sql::connection::Screen;
use postgres_types::Type;

use super::shape::Column;
use super::text::{build, is_list, texts};

const NAME_BYTES: usize = 63;

pub(super) fn new(columns: Vec<Column>, strip_nul: bool, conventions: Arc<Conventions>) -> Screen {
    Arc::new(move |records| {
        let (mut arrays, mut rejections) = (Vec::new(), Vec::new());
        for (index, (array, column)) in records.columns().iter().zip(&columns).enumerate() {
            let mut array: ArrayRef = match array.data_type() {
                DataType::Binary if column.takes_wkb => Arc::new(hexadecimal(array)?),
                _ if !column.is_array() && !column.is_bits() => array.clone(),
                list if column.is_array() && is_list(list) => Arc::new(texts(array)?),
                DataType::Binary if column.is_bits() => Arc::new(bytes_as_bits(array, column)?),
                whole if column.is_bits() && is_whole(whole) => {
                    Arc::new(numbers_as_bits(array, column)?)
                }
                other => {
                    let renderer = TextRenderer::new(
                        &Field::new(&column.name, other.clone(), true),
                        None,
                        &conventions,
                    )?;
                    Arc::new(renderer.with_fractions().render(array, index, &mut rejections)?)
                }
            };
            let mut reject = |row, reason: &str| {
                rejections.push(Rejection { row, column: Some(index), reason: reason.to_owned() });
            };
            if let Some(texts) = array.as_string_opt::<i32>().filter(|texts| has_nul(texts)) {
                if strip_nul {
                    array = Arc::new(build(texts, |row, out| {
                        texts.value(row).split('\0').try_for_each(|part| out.write_str(part))
                    })?);
                } else {
                    rows_where(texts, |text| text.contains('\0')).for_each(|row| {
                        reject(row, "PostgreSQL cannot store NUL in text; `stripNul` removes it")
                    });
                }
            }
            if let Some(texts) = array.as_string_opt::<i32>() {
                cut_rows(texts, column)
                    .into_iter()
                    .for_each(|row| reject(row, "value too long: the server would cut it"));
            }
            arrays.push((&column.name, array, true));
        }
        Ok((RecordBatch::try_from_iter_with_nullable(arrays)?, rejections))
    })
}

fn hexadecimal(array: &ArrayRef) -> Result<StringArray> {
    let values = array.as_binary::<i32>();
    build(array, |row, out| values.value(row).iter().try_for_each(|byte| write!(out, "{byte:02x}")))
}

fn has_nul(texts: &StringArray) -> bool {
    let offsets = texts.value_offsets();
    memchr::memchr(0, &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize])
        .is_some()
}

fn rows_where(texts: &StringArray, holds: impl Fn(&str) -> bool) -> impl Iterator<Item = usize> {
    (0..texts.len()).filter(move |row| holds(texts.value(*row)) && texts.is_valid(*row))
}

/// The server refuses most text that is too long, but cuts these without a word.
fn cut_rows(texts: &StringArray, column: &Column) -> Vec<usize> {
    match (&column.sql_type, usize::try_from(column.modifier - 4)) {
        (&Type::VARCHAR, Ok(most)) => rows_where(texts, |text| {
            text.len() > most && text.ends_with(' ') && text.chars().count() > most
        })
        .collect(),
        (&Type::NAME, _) => rows_where(texts, |text| text.len() > NAME_BYTES).collect(),
        // A byte outside ASCII is written in octal, as in `\377`.
        (&Type::CHAR, _) => rows_where(texts, |text| text.len() > 1 && !is_octal(text)).collect(),
        _ => Vec::new(),
    }
}

fn is_octal(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7'])
}

fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Boolean | DataType::Decimal128(_, 0))
}

/// The length of a `bit(n)`, which a number is padded to.
fn fixed_bits(column: &Column) -> Option<usize> {
    usize::try_from(column.modifier).ok().filter(|_| column.sql_type == Type::BIT)
}

/// The server refuses a number that has too many bits, or a sign.
fn numbers_as_bits(array: &ArrayRef, column: &Column) -> Result<StringArray> {
    let is_boolean = *array.data_type() == DataType::Boolean;
    let numbers = if is_boolean { cast(array, &DataType::Int8)? } else { array.clone() };
    let numbers = cast(&numbers, &DataType::Decimal128(38, 0))?;
    let (numbers, width) =
        (numbers.as_primitive::<Decimal128Type>(), fixed_bits(column).unwrap_or(1));
    build(array, |row, out| {
        let (number, digits) =
            (numbers.value(row), 128 - numbers.value(row).leading_zeros() as usize);
        (digits.max(1)..width).try_for_each(|_| out.write_char('0'))?;
        if number < 0 { write!(out, "{number}") } else { write!(out, "{number:b}") }
    })
}

/// Zeros that only fill up the first byte are left out.
fn bytes_as_bits(array: &ArrayRef, column: &Column) -> Result<StringArray> {
    let values = array.as_binary::<i32>();
    build(array, |row, out| {
        let Some((first, rest)) = values.value(row).split_first() else { return Ok(()) };
        let width = fixed_bits(column).map_or(8, |bits| bits.saturating_sub(8 * rest.len()).min(8));
        write!(out, "{first:0width$b}")?;
        rest.iter().try_for_each(|byte| write!(out, "{byte:08b}"))
    })
}
