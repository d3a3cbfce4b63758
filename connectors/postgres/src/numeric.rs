//! The binary form of `numeric`.
//!
//! Four 16-bit fields (the count of digits, the weight of the first, the sign and the decimal places
//! to show) come before the digits, which are in base 10,000. Zeros at either end may be left out.

use arrow::array::ArrowNativeTypeOp;
use arrow::datatypes::{ArrowNativeType, DecimalType};

const BASE: u16 = 10_000;
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
const MOST_PLACES: u16 = 0x3FFF;

pub(super) struct Numeric<'a> {
    weight: i32,
    sign: u16,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let ([count, weight, sign, _places, digits @ ..], []) = bytes.as_chunks() else {
            return None;
        };
        (usize::from(u16::from_be_bytes(*count)) == digits.len()).then_some(Self {
            weight: i16::from_be_bytes(*weight).into(),
            sign: u16::from_be_bytes(*sign),
            digits,
        })
    }

    /// The value in units of its last place, if a decimal of that shape holds it exactly.
    #[inline(always)]
    pub fn scaled<T: DecimalType>(&self, precision: u8, scale: i8) -> Option<T::Native> {
        let is_finite = self.sign & !NEGATIVE == POSITIVE;
        let Some((last, others)) = self.digits.split_last() else {
            return is_finite.then_some(T::Native::ZERO);
        };
        let native = |n: u16| T::Native::usize_as(n.into());
        let shift = |value: T::Native, by, digit| {
            value.mul_checked(by).and_then(|value| value.add_checked(native(digit))).ok()
        };
        let mut value = T::Native::ZERO;
        for digit in others {
            value = shift(value, native(BASE), u16::from_be_bytes(*digit))?;
        }
        let last = u16::from_be_bytes(*last);
        let cut = |unit: u16| {
            last.is_multiple_of(unit).then(|| shift(value, native(BASE / unit), last / unit))?
        };
        let value = match 4 * (self.weight - others.len() as i32) + i32::from(scale) {
            -3 => cut(1000)?,
            -2 => cut(100)?,
            -1 => cut(10)?,
            zeros => {
                let nines = T::MAX_FOR_EACH_PRECISION.get(usize::try_from(zeros).ok()?)?;
                shift(cut(1)?, nines.add_wrapping(T::Native::ONE), 0)?
            }
        };
        let fits = value.is_le(*T::MAX_FOR_EACH_PRECISION.get(usize::from(precision))?);
        (is_finite && fits)
            .then(|| if self.sign == NEGATIVE { value.neg_wrapping() } else { value })
    }

    /// What a message calls a value that fits no decimal.
    pub fn name(&self) -> &'static str {
        match self.sign {
            NAN => "NaN",
            INFINITY => "Infinity",
            NEGATIVE_INFINITY => "-Infinity",
            _ => "the number",
        }
    }
}

#[inline(always)]
fn push_header(out: &mut Vec<u8>, fields: [u16; 4]) {
    out.extend_from_slice(fields.map(u16::to_be_bytes).as_flattened());
}

/// Appends `value`, of which `places` digits are after the point.
#[inline(always)]
pub(super) fn push_scaled(out: &mut Vec<u8>, value: i64, places: u8) {
    let magnitude = value.unsigned_abs();
    let split = |unit: u64| (magnitude / unit, magnitude % unit * (u64::from(BASE) / unit));
    let (mut rest, last) = match places % 4 {
        1 => split(10),
        2 => split(100),
        3 => split(1000),
        _ => split(10_000),
    };
    // The digits gather at the top of one word, the first highest.
    let (mut digits, mut count) = (u128::from(last) << 112, 1_u8);
    while rest > 0 {
        digits = digits >> 16 | u128::from(rest % u64::from(BASE)) << 112;
        rest /= u64::from(BASE);
        count += 1;
    }
    let weight = i16::from(count) - 1 - i16::from(places.div_ceil(4));
    let sign = if value < 0 { NEGATIVE } else { POSITIVE };
    push_header(out, [count.into(), weight as u16, sign, places.into()]);
    let end = out.len() + 2 * usize::from(count);
    out.extend_from_slice(&digits.to_be_bytes());
    out.truncate(end);
}

/// What a value of so many `places` is multiplied by to fill its last digit.
fn padding(places: u8) -> u64 {
    [1, 1000, 100, 10][usize::from(places % 4)]
}

/// How many digits it takes for values up to `magnitude`, in units of the last of `places`.
pub(super) fn digits_for(magnitude: u64, places: u8) -> usize {
    magnitude.saturating_mul(padding(places)).max(1).ilog(BASE.into()) as usize + 1
}

/// As [`push_scaled`], with as many digits as fill `BYTES`, which [`digits_for`] has to allow.
#[inline(always)]
pub(super) fn padded<const BYTES: usize>(value: i64, places: u8) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    let (header, digits) = bytes.as_chunks_mut().0.split_at_mut(4);
    let (count, sign) = (digits.len() as u16, if value < 0 { NEGATIVE } else { POSITIVE });
    let weight = (count - 1).wrapping_sub(places.div_ceil(4).into());
    header.copy_from_slice(&[count, weight, sign, places.into()].map(u16::to_be_bytes));
    let mut rest = value.unsigned_abs() * padding(places);
    for digit in digits.iter_mut().rev() {
        *digit = ((rest % u64::from(BASE)) as u16).to_be_bytes();
        rest /= u64::from(BASE);
    }
    bytes
}

/// Appends a number such as `-1.50`, `1e3` or `NaN`. `None` if no `numeric` can hold it.
pub(super) fn push_text(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let (sign, text) = match text.trim_ascii() {
        [b'-', rest @ ..] => (NEGATIVE, rest),
        [b'+', rest @ ..] | rest => (POSITIVE, rest),
    };
    let (whole, rest) = leading_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), leading_digits);
    if whole.is_empty() && fraction.is_empty() {
        let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        let infinity = if sign == NEGATIVE { NEGATIVE_INFINITY } else { INFINITY };
        let special =
            if is("nan") { NAN } else { (is("infinity") || is("inf")).then_some(infinity)? };
        push_header(out, [0, 0, special, 0]);
        return Some(());
    }
    let exponent: i64 = match rest {
        [] => 0,
        [b'e' | b'E', digits @ ..] => str::from_utf8(digits).ok()?.parse::<i32>().ok()?.into(),
        _ => return None,
    };
    let places = u16::try_from((fraction.len() as i64 - exponent).max(0)).ok();
    let places = places.filter(|places| *places <= MOST_PLACES)?;

    let all = || whole.iter().chain(fraction);
    let zeros = all().take_while(|digit| **digit == b'0').count();
    let significant = whole.len() + fraction.len() - zeros;
    let power = if significant == 0 { 3 } else { whole.len() as i64 - zeros as i64 + exponent - 1 };
    let weight = i16::try_from(power.div_euclid(4)).ok()?;
    let mut filled = 3 - power.rem_euclid(4) as usize;
    let count = u16::try_from((filled + significant).div_ceil(4)).ok()?;
    push_header(out, [count, weight as u16, if count == 0 { POSITIVE } else { sign }, places]);
    let mut quad = 0_u16;
    for digit in all().skip(zeros) {
        (quad, filled) = (quad * 10 + u16::from(digit - b'0'), filled + 1);
        if filled == 4 {
            out.extend_from_slice(&quad.to_be_bytes());
            (quad, filled) = (0, 0);
        }
    }
    if filled > 0 {
        out.extend_from_slice(&(quad * [1, 1000, 100, 10][filled]).to_be_bytes());
    }
    Some(())
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{Decimal64Type, Decimal128Type, Decimal256Type, i256};

    use super::*;

    fn encoded(text: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        push_text(&mut bytes, text.as_bytes()).map(|()| bytes)
    }

    /// The value in units of the last place that the server would show, and the number of places.
    fn shown(bytes: &[u8]) -> (i256, u8) {
        let places = bytes[7];
        (Numeric::parse(bytes).unwrap().scaled::<Decimal256Type>(76, places as i8).unwrap(), places)
    }

    #[test]
    fn any_spelling_gives_the_servers_form() {
        assert_eq!(encoded("-12345.6").unwrap(), b"\0\x03\0\x01\x40\0\0\x01\0\x01\x09\x29\x17\x70");
        for (text, digits, places) in
            [("+007", 7, 0), ("1.5e3", 1500, 0), (".5E-6", 5, 7), ("-0.00", 0, 2)]
        {
            assert_eq!(shown(&encoded(text).unwrap()), (i256::from(digits), places));
        }
        for (text, name) in [("nan", "NaN"), ("-inf", "-Infinity")] {
            assert_eq!(Numeric::parse(&encoded(text).unwrap()).unwrap().name(), name);
        }
        for text in ["", ".", "1e", "1x", "1e131072", "1e-16384", "1e99999999999"] {
            assert_eq!(encoded(text), None, "{text}");
        }
    }

    #[test]
    fn random_decimals_come_back_by_every_route() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let precision = random.u8(1..=76);
            let scale = random.i8(0..=precision as i8);
            let digit = |_| if random.bool() { '0' } else { random.digit(10) };
            let digits: String = (0..precision).map(digit).collect();
            let sign = if random.bool() { "-" } else { "" };
            let value = i256::from_string(&format!("{sign}{digits}")).unwrap();
            let text = Decimal256Type::format_decimal(value, 76, scale);

            let bytes = encoded(&text).unwrap();
            assert_eq!(shown(&bytes), (value, scale as u8));
            let numeric = Numeric::parse(&bytes).unwrap();
            assert_eq!(numeric.scaled::<Decimal256Type>(precision, scale), Some(value));
            let narrow = value.to_i128().filter(|value| value.unsigned_abs() < 10_u128.pow(38));
            assert_eq!(numeric.scaled::<Decimal128Type>(38, scale), narrow, "{text}");
            if let Some(small) = narrow.and_then(|value| i64::try_from(value).ok()) {
                let mut bytes = Vec::new();
                if digits_for(small.unsigned_abs(), scale as u8) <= 3 {
                    assert_eq!(shown(&padded::<14>(small, scale as u8)), (value, scale as u8));
                }
                push_scaled(&mut bytes, small, scale as u8);
                assert_eq!(shown(&bytes), (value, scale as u8));
            }
        }
    }

    #[test]
    fn a_decimal_takes_nothing_that_it_would_change() {
        for text in ["NaN", "Infinity", "1.234", "0.00001", "1000", "1e100"] {
            let bytes = encoded(text).unwrap();
            assert_eq!(
                Numeric::parse(&bytes).unwrap().scaled::<Decimal64Type>(5, 2),
                None,
                "{text}"
            );
        }
    }
}
