//! One spelling for all values that a column cannot tell apart, so that checksums can compare them.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use datax_arrow_engine::convert::{Converter, TextRenderer};
use datax_arrow_engine::{Result, Want};
use serde_json::Value as Json;

use super::arrays::{ELEMENT, Elements};
use crate::connection::{Accepts, Keeps, Narrowing, TargetColumn};

/// 2000-01-01, away from which PostgreSQL rounds a timestamp that lies halfway.
const PIVOT_MICROS: i64 = 946_684_800_000_000;

pub(super) fn kept(records: &RecordBatch, columns: &[TargetColumn]) -> Result<Vec<ArrayRef>> {
    records.columns().iter().zip(columns).map(|(array, column)| kept_in(array, column)).collect()
}

fn kept_in(array: &ArrayRef, column: &TargetColumn) -> Result<ArrayRef> {
    match column.keeps {
        _ if let Narrowing::Elements(element) = &column.narrowing => arrays(array, element),
        Keeps::All => Ok(array.clone()),
        Keeps::Text => Ok(cast(array, &DataType::Utf8)?),
        Keeps::Unpadded => respelt(array, |text, out| out.push_str(text.trim_end_matches(' '))),
        Keeps::Number(scale) => respelt(array, |text, out| number(text, scale, out)),
        Keeps::Time(step) => rounded_times(array, step),
        Keeps::Json => respelt(array, json),
        Keeps::Uuid => respelt(array, |text, out| {
            out.extend(
                text.chars()
                    .filter(char::is_ascii_hexdigit)
                    .map(|digit| digit.to_ascii_lowercase()),
            );
        }),
    }
}

/// Whether an element is quoted, and how a number or a time in it is spelt, is the server's choice.
fn arrays(array: &ArrayRef, element: &TargetColumn) -> Result<ArrayRef> {
    let Elements { texts, outlines, .. } = Elements::of(cast(array, &DataType::Utf8)?.as_string());
    let mut values: ArrayRef = Arc::new(texts.clone());
    match &element.accepts {
        Accepts::Type(DataType::Boolean) => {
            values = respelt(&values, |text, out| out.extend(text.to_lowercase().chars().next()))?;
        }
        Accepts::Type(to) if *to != DataType::Binary => {
            let records = RecordBatch::try_from_iter([("", values)])?;
            let converter =
                Converter::new(records.schema_ref(), &[Want::Type(to.clone())], &Arc::default())?;
            values = converter.convert(&records)?.0.column(0).clone();
        }
        _ => {}
    }
    let values = kept_in(&values, element)?;
    let renderer = TextRenderer::new(
        &Field::new("", values.data_type().clone(), true),
        None,
        &Arc::default(),
    )?;
    let values = renderer.render(&values, 0, &mut Vec::new())?;
    // What only the server can read, such as `infinity`, is compared as it is spelt.
    let mut values =
        values.iter().zip(&texts).map(|(value, text)| value.or(text).unwrap_or_default());
    respelt(&(Arc::new(outlines) as ArrayRef), |outline, out| {
        out.push_str(outline);
        for value in values.by_ref().take(outline.matches(ELEMENT).count()) {
            out.extend(["\0", value]);
        }
    })
}

fn respelt(array: &ArrayRef, mut spell: impl FnMut(&str, &mut String)) -> Result<ArrayRef> {
    let (texts, mut respelt, mut spelling) =
        (cast(array, &DataType::Utf8)?, StringBuilder::new(), String::new());
    for text in texts.as_string::<i32>() {
        spelling.clear();
        respelt.append_option(text.map(|text| spell(text, &mut spelling)).map(|()| &spelling));
    }
    Ok(Arc::new(respelt.finish()))
}

fn rounded_times(array: &ArrayRef, step: i64) -> Result<ArrayRef> {
    let pivot = if matches!(array.data_type(), DataType::Timestamp(..)) { PIVOT_MICROS } else { 0 };
    let round =
        |micros: i64| micros.saturating_add(step / 2 - i64::from(micros < pivot)).div_euclid(step);
    Ok(Arc::new(
        cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Int64Type>(round),
    ))
}

fn json(text: &str, out: &mut String) {
    match serde_json::from_str::<Json>(text) {
        Ok(mut value) => {
            value.sort_all_objects();
            respell_numbers(&mut value);
            let _ = write!(out, "{value}");
        }
        Err(_) => out.push_str(text),
    }
}

/// One server prints `1e15` where another prints all its digits.
fn respell_numbers(value: &mut Json) {
    match value {
        Json::Number(given) if given.is_f64() => {
            // Adding zero takes the sign off a zero.
            let digits = given.as_f64().map(|float| (float + 0.0).to_string());
            *given = digits.and_then(|it| it.parse().ok()).unwrap_or_else(|| given.clone());
        }
        Json::Array(items) => items.iter_mut().for_each(respell_numbers),
        Json::Object(members) => members.values_mut().for_each(respell_numbers),
        _ => {}
    }
}

/// Writes `-1.50` as `15e-1-`, after rounding half away from zero.
fn number(text: &str, scale: Option<i32>, out: &mut String) {
    let (text, is_negative) =
        (text.trim().trim_start_matches(['+', '-']), text.trim().starts_with('-'));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    out.extend(whole.chars().chain(fraction.chars()).skip_while(|digit| *digit == '0'));
    if let (true, Ok(exponent)) =
        (out.bytes().all(|byte| byte.is_ascii_digit()), exponent.parse::<i32>())
    {
        let mut exponent = i64::from(exponent) - fraction.len() as i64;
        if let Some(excess @ 1..) = scale.map(|scale| -i64::from(scale) - exponent) {
            let length = out.len().checked_sub(excess as usize);
            let rounds_up = length.is_some_and(|length| out.as_bytes()[length] >= b'5');
            out.truncate(length.unwrap_or(0));
            exponent += excess;
            if rounds_up {
                exponent += strip_end(out, '9');
                let last = out.pop().unwrap_or('0');
                out.push(char::from(last as u8 + 1));
            }
        }
        exponent += strip_end(out, '0');
        if out.is_empty() {
            return;
        }
        let _ = write!(out, "e{exponent}");
    } else {
        // `Inf`, `infinity` or `NaN`.
        out.clear();
        out.extend(text.chars().take(3).map(|letter| letter.to_ascii_lowercase()));
    }
    out.extend(is_negative.then_some('-'));
}

fn strip_end(digits: &mut String, digit: char) -> i64 {
    let before = digits.len();
    digits.truncate(digits.trim_end_matches(digit).len());
    (before - digits.len()) as i64
}

#[cfg(test)]
mod tests {
    fn number(text: &str, scale: Option<i32>) -> String {
        let mut out = String::new();
        super::number(text, scale, &mut out);
        out
    }

    #[test]
    fn json_is_spelt_alike_just_if_its_values_are_equal() {
        let json = |text| {
            let mut out = String::new();
            super::json(text, &mut out);
            out
        };
        assert_eq!(
            json(r#"{"b": [-1e15, -0.0], "a": 1.50}"#),
            json(r#"{"a":1.5,"b":[-1000000000000000,0]}"#)
        );
        assert_ne!(json("[1e18]"), json("[1000000000000000001]"));
    }

    #[test]
    fn numbers_are_spelt_alike_just_if_they_round_alike() {
        assert_eq!(number("-1.50", None), "15e-1-");
        assert_eq!(number("+0015E2", None), number("1500.000", None));
        assert_eq!(number("-0.004", Some(2)), number("0", None));
        assert_eq!(number("-Infinity", None), number("-inf", Some(2)));
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5000 {
            let digits = random.u32(1..6);
            let (value, cut) =
                (random.i64(..10_i64.pow(digits)).rem_euclid(10_i64.pow(digits)), random.u32(..7));
            let rounded = (value + 10_i64.pow(cut) / 2) / 10_i64.pow(cut);
            let scale = 3 - cut as i32;
            let given = format!("{}.{:03}", value / 1000, value % 1000);
            assert_eq!(
                number(&given, Some(scale)),
                number(&format!("{rounded}e{}", -scale), None),
                "{given} {scale}"
            );
        }
    }
}
