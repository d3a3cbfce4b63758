//! Appends numbers to text. All that is written here is ASCII.

use std::io::Write;

use super::calendar::{BILLION, Moment};
use super::number::Number;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const EIGHT_DIGITS: u64 = 100_000_000;

/// The two digits of a number below 100.
#[inline(always)]
pub(super) fn pair(value: u32) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut value) = ([[b'0'; 2]; 128], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % 128]
}

/// The eight digits of a number below 10^8, one to a byte, with the first in the lowest.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let pairs = high | (fours - high * 100) << 16;
    let high = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    high | (pairs - high * 10) << 8
}

/// A copy of fixed size, cut back afterwards, is much cheaper than one of the right size.
#[inline(always)]
fn push_first(out: &mut Vec<u8>, word: u64, length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(&word.to_le_bytes());
    out.truncate(end);
}

/// Appends `value`, with zeros before it up to `width` digits.
#[inline(always)]
pub(super) fn push_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    if value >= EIGHT_DIGITS || width > 8 {
        return push_long(out, value, width);
    }
    let digits = spread(value);
    let skipped = (digits.trailing_zeros() as usize / 8).min(8 - width.max(1));
    push_first(out, (digits | ZEROS) >> (8 * skipped), 8 - skipped);
}

fn push_long(out: &mut Vec<u8>, value: u64, width: usize) {
    if width > 24 {
        out.resize(out.len() + width - 24, b'0');
    }
    push_padded(out, value / EIGHT_DIGITS, width.min(24).saturating_sub(8));
    push_first(out, spread(value % EIGHT_DIGITS) | ZEROS, 8);
}

/// Appends `value / 10^scale` with all its decimal places.
#[inline(always)]
pub(super) fn push_scaled(out: &mut Vec<u8>, value: i64, scale: i8) {
    if value < 0 {
        out.push(b'-');
    }
    let magnitude = value.unsigned_abs();
    match scale {
        0 => push_padded(out, magnitude, 1),
        1..8 if magnitude < EIGHT_DIGITS => {
            let (digits, whole) = (spread(magnitude), 8 - scale as usize);
            let skipped = (digits.trailing_zeros() as usize / 8).min(whole - 1);
            push_first(out, (digits | ZEROS) >> (8 * skipped), whole - skipped);
            push_first(out, (digits | ZEROS) >> (8 * whole) << 8 | u64::from(b'.'), 9 - whole);
        }
        _ => {
            let start = out.len();
            push_padded(out, magnitude, 1);
            place_point(out, start, scale);
        }
    }
}

/// As [`push_scaled`], for a value beyond 64 bits.
pub(super) fn push_wide(out: &mut Vec<u8>, value: impl std::fmt::Display, scale: i8) {
    let start = out.len();
    write!(out, "{value}").expect("a Vec takes any write");
    place_point(out, start + usize::from(out[start] == b'-'), scale);
}

/// Divides the digits from `start` on by `10^scale`.
fn place_point(out: &mut Vec<u8>, start: usize, scale: i8) {
    let places = scale.unsigned_abs() as usize;
    if scale > 0 {
        let missing = (places + 1).saturating_sub(out.len() - start);
        if missing > 0 {
            out.splice(start..start, std::iter::repeat_n(b'0', missing));
        }
        out.insert(out.len() - places, b'.');
    } else if out[start] != b'0' {
        out.resize(out.len() + places, b'0');
    }
}

/// Appends a point and the digits of a fraction of a second, unless it is zero.
#[inline]
pub(super) fn push_fraction(out: &mut Vec<u8>, nanos: u32) {
    if nanos != 0 {
        let (first, rest) = (nanos / EIGHT_DIGITS as u32, spread(u64::from(nanos) % EIGHT_DIGITS));
        out.extend_from_slice(&[b'.', b'0' + first as u8]);
        push_first(out, rest | ZEROS, 8 - rest.leading_zeros() as usize / 8);
    }
}

/// Appends the time since the epoch as `[-]HH:MM:SS`, with as many hours as it takes.
pub(super) fn push_elapsed(out: &mut Vec<u8>, moment: Moment, fractions: bool) {
    let (seconds, nanos) = match (moment.seconds, moment.nanos) {
        (..0, 1..) => ((moment.seconds + 1).unsigned_abs(), BILLION - moment.nanos),
        (seconds, nanos) => (seconds.unsigned_abs(), nanos),
    };
    out.extend((moment.seconds < 0 && (fractions || seconds > 0)).then_some(b'-'));
    push_padded(out, seconds / 3600, 2);
    let (m, s) = (pair((seconds / 60 % 60) as u32), pair((seconds % 60) as u32));
    out.extend_from_slice(&[b':', m[0], m[1], b':', s[0], s[1]]);
    if fractions {
        push_fraction(out, nanos);
    }
}

/// Appends the shortest digits that read back as `value`, with no exponent, as DataX writes them.
pub(super) fn push_float<F: zmij::Float + Into<f64> + Copy>(out: &mut Vec<u8>, value: F) {
    let (mut buffer, wide) = (zmij::Buffer::new(), value.into());
    let text = match wide {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => buffer.format(value),
    };
    let is_plain = wide == 0.0 || (1e-3..1e7).contains(&wide.abs());
    let Some(number) = (!is_plain).then(|| Number::read(text.as_bytes(), b'.')).flatten() else {
        return out.extend_from_slice(text.as_bytes());
    };
    // Here Java writes `1.0E-5`, and DataX spells out both of those digits.
    let length = number.significant_digits().max(2);
    let (mut digits, whole) = (number.digits(), number.point.max(0) as usize);
    out.extend(number.is_negative.then_some(b'-'));
    out.extend((whole == 0).then_some(b'0'));
    out.extend(digits.by_ref().take(whole));
    if length > whole {
        out.push(b'.');
        out.resize(out.len() + (-number.point).max(0) as usize, b'0');
        out.extend(digits.take(length - whole));
    }
}
