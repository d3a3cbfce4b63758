//! Fast paths that read eight bytes of text at a time, as one integer.
//!
//! They take only the plainest spellings. `None` means "ask the exact parser", never "invalid".

use std::ops::Range;

use super::calendar::{Moment, days_from_date};
use super::spelling::Scanner;

const ONES: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = ONES * b'0' as u64;

pub(super) const POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut index) = ([1; 20], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// A number of at most 19 characters with no exponent: `digits / 10^places`.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    pub is_negative: bool,
    pub digits: u64,
    pub places: usize,
}

#[inline(always)]
fn load(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..at.wrapping_add(8))?.first_chunk()?))
}

/// The top bit of each byte above 9, and perhaps of the byte after one above 0x89.
#[inline(always)]
fn non_digits(word: u64) -> u64 {
    (word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80)
}

/// The number whose digits are the bytes of `word`, lowest byte first.
#[inline(always)]
fn combine(word: u64) -> u64 {
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The digits in `length` bytes, 1 to 8, and how many follow the point if there is one.
#[inline(always)]
fn chunk(bytes: &[u8], at: usize, length: usize, point: u8) -> Option<(u64, Option<usize>)> {
    let word = (load(bytes, at)? ^ ZEROS) << (64 - 8 * length);
    let others = non_digits(word);
    if others == 0 {
        return Some((combine(word), None));
    }
    let shift = others.trailing_zeros() - 7;
    if others & (others - 1) != 0 || (word >> shift) as u8 != point ^ b'0' || length == 1 {
        return None;
    }
    let (before, after) = (word & ((1 << shift) - 1), word & (!0xFF << shift));
    Some((combine(before << 8 | after), Some(7 - shift as usize / 8)))
}

#[inline(always)]
pub(super) fn plain(bytes: &[u8], span: Range<usize>, point: u8) -> Option<Plain> {
    let length = span.end.wrapping_sub(span.start);
    if (1..=8).contains(&length)
        && let Some((digits, places)) = chunk(bytes, span.start, length, point)
    {
        return Some(Plain { is_negative: false, digits, places: places.unwrap_or(0) });
    }
    signed_or_long(bytes, span, point)
}

/// The digits of the plain number at `span`, and how many of them follow the point. It declines
/// long numbers and exponents, and may decline one within eight bytes of the end of `bytes`.
#[inline(always)]
pub fn plain_number(bytes: &[u8], span: Range<usize>) -> Option<(i64, u8)> {
    let number = plain(bytes, span, b'.')?;
    let digits = i64::try_from(number.digits).ok()?;
    Some((if number.is_negative { -digits } else { digits }, number.places as u8))
}

fn signed_or_long(bytes: &[u8], span: Range<usize>, point: u8) -> Option<Plain> {
    let is_negative = *bytes.get(span.start)? == b'-';
    let mut at = span.start + usize::from(is_negative);
    let length = span.end.checked_sub(at).filter(|length| (1..=19).contains(length))?;
    let first = (length - 1) % 8 + 1;
    let (mut digits, mut places) = chunk(bytes, at, first, point)?;
    at += first;
    while at < span.end {
        (digits, places) = match (chunk(bytes, at, 8, point)?, places) {
            ((more, None), _) => (digits * 100_000_000 + more, places.map(|places| places + 8)),
            ((more, places), None) => (digits * 10_000_000 + more, places),
            _ => return None,
        };
        at += 8;
    }
    Some(Plain { is_negative, digits, places: places.unwrap_or(0) })
}

/// Holds eight bytes against `shape`, in which `0` is any digit. Each byte of the result is the
/// two-digit number that starts there.
#[inline(always)]
fn pairs(text: &[u8], at: usize, shape: &[u8; 8]) -> Option<[u8; 8]> {
    let word = load(text, at)? ^ u64::from_le_bytes(*shape);
    let literals = u64::from_le_bytes(shape.map(|byte| if byte == b'0' { 0 } else { 0xFF }));
    (non_digits(word) | (word & literals) == 0).then(|| (word * 10 + (word >> 8)).to_le_bytes())
}

/// The days since 1970 of text that starts with `yyyy-MM-dd`.
#[inline(always)]
pub(super) fn iso_date(text: &[u8]) -> Option<i64> {
    let century = pairs(text, 0, b"0000-00-")?[0];
    let [year, _, _, month, _, _, day, _] = pairs(text, 2, b"00-00-00")?;
    days_from_date(u32::from(century) * 100 + u32::from(year), month.into(), day.into())
}

/// Reads all of `yyyy-MM-dd HH:mm:ss`, with any byte after the date and perhaps a fraction.
#[inline(always)]
pub(super) fn iso_date_time(text: &[u8]) -> Option<Moment> {
    let [hour, _, _, minute, _, _, second, _] = pairs(text, 11, b"00:00:00")?;
    let nanos = match &text[19..] {
        [] => 0,
        [b'.', digits @ ..] => {
            let mut digits = Scanner(digits);
            digits.fraction(9).filter(|_| digits.0.is_empty())?
        }
        _ => return None,
    };
    Moment::on(iso_date(text)?, [hour, minute, second].map(u32::from), nanos)
}
