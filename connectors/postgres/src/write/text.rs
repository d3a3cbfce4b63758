//! Values as the server reads them in text, whatever the formats of the job are.

use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::*;
use chrono::{Datelike, NaiveDate};
use datax_arrow_engine::convert::{Conventions, TextRenderer};
use datax_arrow_engine::{Error, Result};

use super::shape::Column;
use crate::DAY_MICROS;

static ISO: LazyLock<Arc<Conventions>> = LazyLock::new(Arc::default);

/// The rows for a text `COPY`.
pub(super) fn copy_rows(records: &RecordBatch) -> Result<Vec<u8>> {
    let (columns, mut out) = (all_texts(records)?, Vec::new());
    for row in 0..records.num_rows() {
        for texts in &columns {
            if texts.is_null(row) {
                out.extend_from_slice(br"\N");
            } else {
                let mut rest = texts.value(row).as_bytes();
                while let Some(at) =
                    rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
                {
                    let letter = match rest[at] {
                        b'\t' => b't',
                        b'\n' => b'n',
                        b'\r' => b'r',
                        backslash => backslash,
                    };
                    out.extend_from_slice(&rest[..at]);
                    out.extend_from_slice(&[b'\\', letter]);
                    rest = &rest[at + 1..];
                }
                out.extend_from_slice(rest);
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
    Ok(out)
}

/// The rows for `VALUES`. Their literals have no cast, since one to `varchar(n)` would cut them.
pub(super) fn value_lists(records: &RecordBatch, columns: &[Column]) -> Result<String> {
    let (all, mut out) = (all_texts(records)?, String::new());
    for row in 0..records.num_rows() {
        out.push_str(if row == 0 { "(" } else { ",(" });
        for (texts, column) in all.iter().zip(columns) {
            if texts.is_null(row) {
                out.push_str("NULL,");
            } else {
                out.push_str("E'");
                push_escaped(&mut out, texts.value(row), '\'', '\'');
                out.push_str(if column.is_money() { "'::numeric," } else { "'," });
            }
        }
        out.pop();
        out.push(')');
    }
    Ok(out)
}

/// Values that can be compared with those of `column`.
pub(super) fn literals(array: &dyn Array, column: &Column) -> Result<StringArray> {
    let texts = texts(array)?;
    build(array, |row, out| {
        out.write_str("E'")?;
        push_escaped(out, texts.value(row), '\'', '\'');
        out.write_str(if column.is_money() { "'::numeric::money" } else { "'" })
    })
}

/// Doubles each backslash, and puts `escape` before each `quote`.
fn push_escaped(out: &mut impl Write, text: &str, quote: char, escape: char) {
    for c in text.chars() {
        // Neither a string nor a builder of strings can fail.
        let _ = match c {
            '\\' => out.write_str(r"\\"),
            _ if c == quote => write!(out, "{escape}{quote}"),
            _ => out.write_char(c),
        };
    }
}

fn all_texts(records: &RecordBatch) -> Result<Vec<StringArray>> {
    records.columns().iter().map(|array| texts(array)).collect()
}

/// The text of each value. A list becomes an array.
pub(super) fn texts(array: &dyn Array) -> Result<StringArray> {
    match array.data_type() {
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            build(array, |row, out| {
                out.write_str(r"\x")?;
                values.value(row).iter().try_for_each(|byte| write!(out, "{byte:02x}"))
            })
        }
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>();
            build(array, |row, out| match days.value(row) {
                i32::MIN => out.write_str("-infinity"),
                i32::MAX => out.write_str("infinity"),
                days => push_moment(out, days.into(), format_args!("")),
            })
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let (micros, offset) = (
                array.as_primitive::<TimestampMicrosecondType>(),
                zone.as_ref().map_or("", |_| "+00"),
            );
            build(array, |row, out| match micros.value(row) {
                i64::MIN => out.write_str("-infinity"),
                i64::MAX => out.write_str("infinity"),
                micros => {
                    let time = micros.rem_euclid(DAY_MICROS);
                    let (seconds, fraction) = (time / 1_000_000, time % 1_000_000);
                    let (h, m, s) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
                    let time = format_args!(" {h:02}:{m:02}:{s:02}.{fraction:06}{offset}");
                    push_moment(out, micros.div_euclid(DAY_MICROS), time)
                }
            })
        }
        DataType::Timestamp(_, Some(_)) => {
            let in_utc = rendered(array)?;
            build(array, |row, out| write!(out, "{}+00", in_utc.value(row)))
        }
        DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            texts(&cast(array, &DataType::Binary)?)
        }
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            texts(&cast(array, &DataType::List(item.clone()))?)
        }
        DataType::List(item) => {
            let (lists, is_nested) = (array.as_list::<i32>(), is_list(item.data_type()));
            let offsets = lists.value_offsets();
            let at = |row: usize| (offsets[row] - offsets[0]) as usize;
            let items = texts(&lists.values().slice(offsets[0] as usize, at(lists.len())))?;
            build(array, |row, out| {
                out.write_char('{')?;
                for index in at(row)..at(row + 1) {
                    out.write_str(if index > at(row) { "," } else { "" })?;
                    match items.value(index) {
                        _ if items.is_null(index) => out.write_str("NULL")?,
                        inner if is_nested => out.write_str(inner)?,
                        text => {
                            out.write_char('"')?;
                            push_escaped(out, text, '"', '\\');
                            out.write_char('"')?;
                        }
                    }
                }
                out.write_char('}')
            })
        }
        _ => rendered(array),
    }
}

pub(super) fn is_list(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
}

fn rendered(array: &dyn Array) -> Result<StringArray> {
    let (field, mut rejections) = (Field::new("", array.data_type().clone(), true), Vec::new());
    let texts = TextRenderer::new(&field, None, &ISO)?.with_fractions().render(
        array,
        0,
        &mut rejections,
    )?;
    rejections.pop().map_or(Ok(texts), |rejection| Err(Error::new(rejection.reason)))
}

/// The text that `write` gives each row that is not null.
pub(super) fn build(
    array: &dyn Array,
    write: impl Fn(usize, &mut StringBuilder) -> fmt::Result,
) -> Result<StringArray> {
    let mut out = StringBuilder::with_capacity(array.len(), 16 * array.len());
    for row in 0..array.len() {
        if array.is_null(row) {
            out.append_null();
        } else {
            write(row, &mut out).map_err(Error::new)?;
            out.append_value("");
        }
    }
    Ok(out.finish())
}

/// The server's years go further than chrono's, but the calendar repeats every 400.
fn push_moment(out: &mut impl Write, days: i64, time: fmt::Arguments<'_>) -> fmt::Result {
    const CYCLE_DAYS: i64 = 146_097;
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).ok_or(fmt::Error)?;
    let year = i64::from(date.year()) + 400 * days.div_euclid(CYCLE_DAYS);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    write!(out, "{year:04}-{:02}-{:02}{time}{era}", date.month(), date.day())
}
