//! Tells whether a number would change, for conversions to a type that nobody declared.

use std::fmt::Display;

use arrow::datatypes::i256;

use super::number::{Number, non_finite, with_point};

/// How every reason ends that is about a value which could be stored, but only changed.
pub const REMEDY: &str =
    "; widen the column, or allow the change with `--round` (in a job, `round`)";

/// Finishes a sentence that starts with the value, such as "would lose its time of day".
pub fn changed(predicate: impl Display) -> String {
    format!("{predicate}{REMEDY}")
}

/// The decimal places that a number needs: 1 for `1.50`, and -2 for `300`. `None` for zero, which
/// fits any scale, and for text that is no number.
pub fn decimal_places(text: &[u8]) -> Option<i64> {
    Number::read(text, b'.')?.places()
}

/// The number in units of the last of `scale` places, unless that would change it.
pub fn scaled(text: &[u8], scale: i8) -> Option<i256> {
    let number = Number::read(text, b'.').filter(|it| it.places() <= Some(scale.into()))?;
    number.scaled(scale, false)
}

/// Whether `text` is a number that reads back from a double with the same digits.
#[inline]
pub fn double_holds(text: &[u8], point: u8) -> bool {
    let Some(number) = Number::read(text, point) else { return non_finite(text).is_some() };
    if number.significant_digits() <= f64::DIGITS as usize && number.point.abs() < 300 {
        return true;
    }
    let value = match point {
        b'.' => fast_float2::parse::<f64, _>(text),
        _ => fast_float2::parse(with_point(text).collect::<Vec<_>>()),
    };
    value.is_ok_and(|value| is_same(&number, value))
}

/// Whether `number` is the shortest text of `value`, or else a whole number that it equals.
pub(super) fn is_same<F: zmij::Float + Into<f64> + Copy>(number: &Number<'_>, value: F) -> bool {
    let is_spelt = |text: &str| Number::read(text.as_bytes(), b'.').is_some_and(|it| it == *number);
    let wide: f64 = value.into();
    is_spelt(zmij::Buffer::new().format(value))
        || (number.is_whole() && wide.fract() == 0.0 && is_spelt(&format!("{wide:.0}")))
}

/// What text would lose by becoming a number, if it is one: `007`, `+1` and `12E3` are more likely
/// codes. Only a float has a negative zero.
pub fn lost_spelling(text: &[u8], is_float: bool) -> Option<&'static str> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let loss = match digits {
        [b'+', ..] => "would lose its plus sign",
        [b'0', b'0'..=b'9', ..] => "would lose its leading zeros",
        _ if has_bare_exponent(digits) => "would be taken for a number with an exponent",
        _ if !is_float && is_negative_zero(text) => "would lose its minus sign",
        _ => return None,
    };
    Number::read(text, b'.').map(|_| loss)
}

/// Whether `text` is `-0`, with or without a fraction of zeros.
#[inline]
pub fn is_negative_zero(text: &[u8]) -> bool {
    text.strip_prefix(b"-0").is_some_and(|rest| rest.iter().all(|byte| b"0.,".contains(byte)))
}

/// Programs print an exponent after a fraction, or with a sign.
fn has_bare_exponent(digits: &[u8]) -> bool {
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    matches!(digits[whole..], [b'e' | b'E', b'0'..=b'9', ..])
}
