//! Finds the values that a server would store changed, and without an error.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datax_arrow_engine::convert::exact::{
    REMEDY, changed, decimal_places, double_holds, lost_spelling,
};
use datax_arrow_engine::convert::{Conventions, Converter, TextRenderer, row_texts};
use datax_arrow_engine::{Rejection, Result, Want};

use super::arrays::Elements;
use crate::connection::{Accepts, Narrowing, TargetColumn};
use crate::screening::{reject_each, step_of};

/// `array` has the type that its column accepts. Arrays, and their elements, are text.
pub(super) fn reject_changed(
    array: &ArrayRef,
    narrowing: &Narrowing,
    conventions: &Arc<Conventions>,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<()> {
    use DataType::*;
    match (narrowing, array.data_type()) {
        (Narrowing::None, _) | (Narrowing::Places(0..), Int64) => {}
        (
            Narrowing::Places(most),
            Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale),
        ) if i32::from(*scale) <= *most => {}
        (Narrowing::SecondDigits(digits), Timestamp(TimeUnit::Nanosecond, _)) => {
            let step = 10_i64.pow(9_u32.saturating_sub(*digits));
            reject_times(array, |nanos| nanos % step == 0, conventions, column, rejections)?;
        }
        (Narrowing::SecondDigits(6), Timestamp(..) | Time64(_) | Duration(_)) => {}
        (Narrowing::SecondDigits(digits), Timestamp(..) | Time64(_) | Duration(_)) => {
            let step = step_of(*digits);
            reject_times(array, |micros| micros % step == 0, conventions, column, rejections)?;
        }
        (Narrowing::Ticks(per_minute), Timestamp(..)) => {
            let is_kept = |micros| is_on_a_tick(micros, *per_minute);
            reject_times(array, is_kept, conventions, column, rejections)?;
        }
        (Narrowing::EmptyAsNull, Binary) => {
            reject_each(array.as_binary::<i32>(), column, rejections, |bytes| {
                bytes.is_empty().then(|| reason("", BECOMES_NULL))
            });
        }
        (Narrowing::FixedBytes(length), Binary) => {
            reject_each(array.as_binary::<i32>(), column, rejections, |bytes| {
                (bytes.len() < *length).then(|| {
                    changed(format!("{} bytes would be padded with zeros to {length}", bytes.len()))
                })
            });
        }
        // Nearly always the text has no more digits than the column, which needs no parsing.
        (Narrowing::Places(most @ 0..), Utf8) if have_places(array.as_string(), *most as usize) => {
        }
        (Narrowing::Length(_) | Narrowing::Trimmed, Utf8) if !any_is_padded(array.as_string()) => {}
        (Narrowing::Elements(element), Utf8) => {
            reject_changed_elements(array.as_string(), element, conventions, column, rejections)?;
        }
        (_, other) => {
            let renderer =
                TextRenderer::new(&Field::new("", other.clone(), true), None, conventions)?;
            let texts = renderer.render(array, column, rejections)?;
            reject_each(&texts, column, rejections, |text| {
                loss(text, narrowing).map(|loss| reason(text, loss))
            });
        }
    }
    Ok(())
}

/// Whether each of the numbers is plain, with at most so many digits after its point.
fn have_places(numbers: &StringArray, places: usize) -> bool {
    numbers.iter().flatten().all(|text| {
        let digits = text.bytes().rev().take_while(u8::is_ascii_digit).count();
        match text.as_bytes()[..text.len() - digits] {
            [.., b'.'] => digits <= places,
            [] | [b'-'] => true,
            _ => false,
        }
    })
}

fn any_is_padded(texts: &StringArray) -> bool {
    let bytes = texts.value_data();
    texts.value_offsets()[1..].iter().any(|end| bytes[..*end as usize].last() == Some(&b' '))
}

fn reject_times(
    array: &ArrayRef,
    is_kept: impl Fn(i64) -> bool,
    conventions: &Arc<Conventions>,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<()> {
    let times = cast(array, &DataType::Int64)?;
    let records = RecordBatch::try_from_iter([("", array.clone())])?;
    let rows = times.as_primitive::<Int64Type>().iter().enumerate();
    reject_each(rows.map(|(row, at)| Some((row, at?))), column, rejections, |(row, at)| {
        let is_infinite = at == i64::MIN || at == i64::MAX;
        (!is_kept(at) && !is_infinite).then(|| {
            let text = row_texts(&records, &[row], conventions).concat().pop().flatten();
            reason(&text.unwrap_or_default(), SECOND_DIGITS)
        })
    });
    Ok(())
}

fn is_on_a_tick(micros: i64, per_minute: i64) -> bool {
    let micros = micros.rem_euclid(60_000_000);
    let tick = (micros * per_minute + 30_000_000) / 60_000_000;
    (tick * 60_000 + per_minute / 2) / per_minute * 1000 == micros
}

/// Rejects text such as `007`, which says more than the number that it would become.
pub(super) fn reject_respelt_numbers(
    texts: &StringArray,
    column: usize,
    rejections: &mut Vec<Rejection>,
) {
    reject_each(texts, column, rejections, |text| {
        lost_spelling(text.as_bytes(), false).map(|loss| reason(text, loss))
    });
}

const BECOMES_NULL: &str = "is empty, and would become null";
const SECOND_DIGITS: &str = "would lose digits of its second";

fn reason(text: &str, loss: &str) -> String {
    changed(format!("{:?} {loss}", &text[..text.floor_char_boundary(60)]))
}

fn loss(text: &str, narrowing: &Narrowing) -> Option<&'static str> {
    const SPACES: &str = "would lose the spaces at its end";
    let is_padded = text.ends_with(' ');
    match narrowing {
        Narrowing::Places(most) => (decimal_places(text.as_bytes()) > Some((*most).into()))
            .then_some("has more decimal places than the column"),
        Narrowing::SecondDigits(most) => {
            (second_digits(text) > *most as usize).then_some(SECOND_DIGITS)
        }
        Narrowing::IntervalFields(kept) => {
            (interval_fields(text) > *kept).then_some("has finer units than the column")
        }
        Narrowing::Length(most) => (is_padded && text.chars().count() > *most).then_some(SPACES),
        Narrowing::PaddedTo(length) => {
            (is_padded && text.chars().count() != *length).then_some(SPACES)
        }
        Narrowing::Trimmed => is_padded.then_some(SPACES),
        Narrowing::Enum(labels) => (!labels.iter().any(|label| label == text))
            .then_some("is not spelt as one of the column's labels"),
        Narrowing::Set(labels) => {
            let mut rest = labels.iter();
            let is_in_order = text.split(',').all(|part| rest.any(|label| label == part));
            (!is_in_order && !text.is_empty())
                .then_some("is not a list of the column's labels in their order")
        }
        Narrowing::Json { has_doubles } => json_loss(text, *has_doubles),
        Narrowing::EmptyAsNull => text.is_empty().then_some(BECOMES_NULL),
        Narrowing::None
        | Narrowing::Ticks(_)
        | Narrowing::FixedBytes(_)
        | Narrowing::Elements(_) => None,
    }
}

/// The most digits after a point in `text`, without the zeros at their end.
fn second_digits(text: &str) -> usize {
    let digits = |rest: &str| {
        let end = rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len());
        rest[..end].trim_end_matches('0').len()
    };
    text.split('.').skip(1).map(digits).max().unwrap_or(0)
}

/// How many of years, months, days, hours, minutes and seconds it takes to hold text such as
/// `1 year 2 mons 04:05:00`.
fn interval_fields(text: &str) -> usize {
    const UNITS: [(&str, usize); 6] =
        [("mon", 2), ("week", 3), ("day", 3), ("hour", 4), ("min", 5), ("sec", 6)];
    let is_not_zero = |digits: &str| digits.contains(|c| matches!(c, '1'..='9'));
    let fields = |word: &str| {
        if word.contains(':') {
            let parts = word.split(':').zip(4..).filter(|(digits, _)| is_not_zero(digits));
            return parts.map(|(_, fields)| fields).max();
        }
        UNITS.iter().find(|(unit, _)| word.starts_with(unit)).map(|(_, fields)| *fields)
    };
    if second_digits(text) > 0 {
        return 6;
    }
    if let Some(period) = text.trim_start_matches('-').strip_prefix('P') {
        let (date, time) = period.split_once('T').unwrap_or((period, ""));
        let finest = |part: &str, units: &[(char, usize)]| {
            let amounts = part.split_inclusive(char::is_alphabetic).filter(|it| is_not_zero(it));
            let unit_of = |amount: &str| units.iter().find(|(unit, _)| amount.ends_with(*unit));
            amounts.filter_map(unit_of).map(|(_, fields)| *fields).max().unwrap_or(0)
        };
        let of_date = finest(date, &[('M', 2), ('W', 3), ('D', 3)]);
        return of_date.max(finest(time, &[('H', 4), ('M', 5), ('S', 6)]));
    }
    text.split([' ', ',', 'T']).filter_map(fields).max().unwrap_or(0)
}

/// Text that is not JSON is left for the server to refuse.
fn json_loss(json: &str, has_doubles: bool) -> Option<&'static str> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    // Each key with the position of its object, and the positions of the objects that are open.
    let (mut keys, mut open) = (HashSet::new(), Vec::new());
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' => open.push(start),
            b'}' => drop(open.pop()),
            b'"' => {
                while *bytes.get(at)? != b'"' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
                let is_key = bytes[at..].trim_ascii_start().starts_with(b":");
                if is_key && !keys.insert((open.last().copied(), &bytes[start..at])) {
                    return Some("has a key twice, and would keep only the last value");
                }
            }
            b'-' | b'0'..=b'9' if has_doubles => {
                at +=
                    bytes[at..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count();
                let number = &json[start..at];
                let is_integer = number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
                if !is_integer && !double_holds(number.as_bytes(), b'.') {
                    return Some("has a number that would lose digits");
                }
            }
            _ => {}
        }
    }
    None
}

fn reject_changed_elements(
    arrays: &StringArray,
    element: &TargetColumn,
    conventions: &Arc<Conventions>,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<()> {
    let Elements { texts: elements, rows, .. } = Elements::of(arrays);
    let mut changes = Vec::new();
    if element.accepts == Accepts::Number {
        reject_respelt_numbers(&elements, column, &mut changes);
    }
    let records = RecordBatch::try_from_iter([("", Arc::new(elements) as ArrayRef)])?;
    reject_changed(records.column(0), &element.narrowing, conventions, column, &mut changes)?;
    if let Accepts::Type(to) = &element.accepts {
        let converter =
            Converter::new(records.schema_ref(), &[Want::Exactly(to.clone())], conventions)?;
        // The server reads more spellings than we do, such as `infinity`.
        let rejected = converter.convert(&records)?.1.into_iter();
        changes.extend(rejected.filter(|rejection| rejection.reason.ends_with(REMEDY)));
    }
    for Rejection { row, reason, .. } in changes {
        rejections.push(Rejection { row: rows[row], column: Some(column), reason });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::is_on_a_tick;

    #[test]
    fn a_time_is_kept_only_on_a_tick() {
        let kept = (-10..=10).filter(|millis| is_on_a_tick(millis * 1000, 18_000));
        assert_eq!(kept.collect::<Vec<_>>(), [-10, -7, -3, 0, 3, 7, 10]);
        assert_eq!(
            [3333, 30_000_000, 60_000_000].map(|it| is_on_a_tick(it, 1)),
            [false, false, true]
        );
    }
}
