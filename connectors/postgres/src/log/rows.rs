//! Puts the log's text into the form in which a query gives it, so that one decoder serves both.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::convert::days_from_date;
use datax_arrow_engine::{Error, Rejection, Result, Tag};
use datax_arrow_sql::changes::LogScan;

use crate::protocol::Format;
use crate::read::{BLOCK_BYTES, Decoder, format_for};
use crate::{DAY_MICROS, EPOCH_DAYS, numeric};

#[derive(Clone, Copy)]
enum Form {
    Text,
    /// Text of a number, or of money with so many decimal places.
    Number(usize),
    Boolean,
    Float32,
    Float64,
    Numeric,
    Date,
    Time,
    Timestamp,
    Bytes,
}

/// The rows of one table.
pub(super) struct Rows {
    forms: Vec<Form>,
    decoder: Decoder,
    /// Those that the decoder has not yet got.
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Rows {
    pub fn new(scan: &LogScan, money_places: usize) -> Self {
        let form = |field: &Field| match field.data_type() {
            DataType::Utf8 if Tag::of(field) == Some(Tag::Decimal) => Form::Number(money_places),
            to if format_for(to) == Format::Text => Form::Text,
            DataType::Boolean => Form::Boolean,
            DataType::Float32 => Form::Float32,
            DataType::Float64 => Form::Float64,
            DataType::Decimal128(..) | DataType::Decimal256(..) => Form::Numeric,
            DataType::Date32 => Form::Date,
            DataType::Time64(_) => Form::Time,
            DataType::Timestamp(..) => Form::Timestamp,
            _ => Form::Bytes,
        };
        Self {
            forms: scan.schema.fields().iter().map(|field| form(field)).collect(),
            decoder: Decoder::of(&scan.schema, &scan.wants),
            bytes: Vec::new(),
            spans: Vec::new(),
        }
    }

    /// Adds a row whose columns have the texts that `value` gives, and tells its size.
    pub fn push<'a>(&mut self, mut value: impl FnMut(usize) -> Option<&'a [u8]>) -> Result<usize> {
        let (out, start) = (&mut self.bytes, self.spans.last().map_or(0, |span| span.end));
        out.extend_from_slice(&(self.forms.len() as u16).to_be_bytes());
        for (column, form) in self.forms.iter().enumerate() {
            out.extend_from_slice(&u32::MAX.to_be_bytes());
            let (Some(text), at) = (value(column), out.len()) else { continue };
            push_value(out, text, *form).ok_or_else(|| {
                Error::new(format!(
                    "the log has {:.80?}, which is not of its column's type",
                    String::from_utf8_lossy(text)
                ))
            })?;
            let length = (out.len() - at) as u32;
            out[at - 4..at].copy_from_slice(&length.to_be_bytes());
        }
        let size = out.len() - start;
        self.spans.push(start..out.len());
        if out.len() >= BLOCK_BYTES {
            self.decode()?;
        }
        Ok(size)
    }

    fn decode(&mut self) -> Result<()> {
        let decoded = self.decoder.append(&self.bytes, &mut self.spans);
        self.bytes.clear();
        self.spans.clear();
        decoded.ok_or_else(|| Error::new("the log has a row that cannot be decoded"))
    }

    pub fn take(&mut self) -> Result<(RecordBatch, Vec<Rejection>)> {
        self.decode()?;
        self.bytes = Vec::new();
        self.decoder.finish()
    }
}

fn push_value(out: &mut Vec<u8>, bytes: &[u8], form: Form) -> Option<()> {
    let text = || str::from_utf8(bytes).ok();
    match form {
        Form::Number(places) if is_money(bytes) => push_money(out, bytes, places),
        Form::Text | Form::Number(_) => out.extend_from_slice(bytes),
        Form::Boolean => out.push(u8::from(bytes == b"t")),
        Form::Float32 => out.extend(text()?.parse::<f32>().ok()?.to_be_bytes()),
        Form::Float64 => out.extend(text()?.parse::<f64>().ok()?.to_be_bytes()),
        Form::Numeric => numeric::push_text(out, bytes)?,
        Form::Date => out.extend(date(text()?)?.to_be_bytes()),
        Form::Time => out.extend(clock(text()?)?.to_be_bytes()),
        Form::Timestamp => out.extend(timestamp(text()?)?.to_be_bytes()),
        Form::Bytes if let Some(point) = text()?.strip_prefix('(') => {
            // As big-endian WKB.
            out.extend([0, 0, 0, 0, 1]);
            for coordinate in point.strip_suffix(')')?.split(',') {
                out.extend(coordinate.parse::<f64>().ok()?.to_be_bytes());
            }
        }
        // PostGIS prints its WKB without the prefix.
        Form::Bytes => {
            let digit = |byte: u8| char::from(byte).to_digit(16);
            for [high, low] in bytes.strip_prefix(br"\x").unwrap_or(bytes).as_chunks().0 {
                out.push((digit(*high)? << 4 | digit(*low)?) as u8);
            }
        }
    }
    Some(())
}

/// In every locale it has a sign of its currency.
fn is_money(text: &[u8]) -> bool {
    !text.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte))
        && !matches!(text, b"NaN" | b"Infinity" | b"-Infinity")
}

fn push_money(out: &mut Vec<u8>, text: &[u8], places: usize) {
    if text.contains(&b'-') || text.contains(&b'(') {
        out.push(b'-');
    }
    out.extend(text.iter().filter(|byte| byte.is_ascii_digit()));
    if places > 0 {
        out.insert(out.len().saturating_sub(places), b'.');
    }
}

fn without_era(text: &str) -> (&str, bool) {
    text.strip_suffix(" BC").map_or((text, false), |rest| (rest, true))
}

/// The days since 2000.
fn days(text: &str, is_before_christ: bool) -> Option<i64> {
    /// The calendar repeats itself after 400 years.
    const CYCLE_DAYS: i64 = 146_097;
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = i64::from(year.parse::<u32>().ok()?);
    let year = if is_before_christ { 1 - year } else { year } - 2000;
    let within =
        days_from_date(2000 + year.rem_euclid(400) as u32, month.parse().ok()?, day.parse().ok()?)?;
    Some(within - i64::from(EPOCH_DAYS) + year.div_euclid(400) * CYCLE_DAYS)
}

fn date(text: &str) -> Option<i32> {
    match without_era(text) {
        ("infinity", _) => Some(i32::MAX),
        ("-infinity", _) => Some(i32::MIN),
        (text, is_before_christ) => days(text, is_before_christ)?.try_into().ok(),
    }
}

/// The microseconds of a time such as `13:05:00.25`, or of an offset such as `08` or `05:30`.
fn clock(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let scale = 10_i64.pow(6_u32.checked_sub(fraction.len() as u32)?);
    let mut micros = i64::from(fraction.parse::<u32>().ok()?) * scale;
    for (part, seconds) in whole.split(':').zip([3600, 60, 1]) {
        micros += i64::from(part.parse::<u8>().ok()?) * seconds * 1_000_000;
    }
    Some(micros)
}

/// The microseconds since 2000.
fn timestamp(text: &str) -> Option<i64> {
    let (text, is_before_christ) = match without_era(text) {
        ("infinity", _) => return Some(i64::MAX),
        ("-infinity", _) => return Some(i64::MIN),
        finite => finite,
    };
    let (day, time) = text.split_once(' ')?;
    let micros = match (time.split_once('+'), time.split_once('-')) {
        (Some((time, ahead)), _) => clock(time)? - clock(ahead)?,
        (_, Some((time, behind))) => clock(time)? + clock(behind)?,
        _ => clock(time)?,
    };
    (i128::from(days(day, is_before_christ)?) * i128::from(DAY_MICROS) + i128::from(micros))
        .try_into()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_money_are_read_as_the_server_prints_them() {
        assert_eq!(timestamp("2000-01-01 05:30:00.25+05:30"), Some(250_000));
        assert_eq!(timestamp("1999-12-31 19:03:58-04:56:02"), Some(0));
        assert_eq!(date("0001-12-31 BC").unwrap() + 1, date("0001-01-01").unwrap());
        assert_eq!(
            (date("4714-11-24 BC"), clock("24:00:00")),
            (Some(-2_451_545), Some(DAY_MICROS))
        );
        for (text, places, number) in [
            ("-$1,234.50", 2, "-1234.50"),
            ("0,05 €", 2, "0.05"),
            ("(¥7)", 0, "-7"),
            ("NaN", 2, "NaN"),
        ] {
            let mut out = Vec::new();
            push_value(&mut out, text.as_bytes(), Form::Number(places)).unwrap();
            assert_eq!(out, number.as_bytes());
        }
    }

    #[test]
    fn damaged_text_never_panics() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in datax_arrow_sql::fuzz::rounds(20_000) {
            let mut text = b"294276-12-31 23:59:59.999999+05:30 BC"[random.usize(..14)..].to_vec();
            let at = random.usize(..text.len());
            text[at] = b"0123456789-+:. ($"[random.usize(..17)];
            for form in [Form::Date, Form::Time, Form::Timestamp, Form::Bytes, Form::Number(2)] {
                let _ = push_value(&mut Vec::new(), &text, form);
            }
        }
    }
}
