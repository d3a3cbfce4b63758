//! Decimal text of any length, read exactly. The grammar is that of Java's `BigDecimal`.

use arrow::datatypes::i256;

use super::swar::POWERS_OF_TEN;

/// An exponent may add this many zeros to a whole number that stays text.
const MOST_ZEROS: i64 = 1000;

/// `0.digits * 10^point`, where the digits start with one that is not zero.
pub(super) struct Number<'a> {
    pub is_negative: bool,
    /// The digits before and after the decimal point of the text.
    parts: [&'a [u8]; 2],
    pub point: i64,
}

impl<'a> Number<'a> {
    pub fn read(text: &'a [u8], point: u8) -> Option<Self> {
        let (is_negative, text) = split_sign(text);
        let (whole, rest) = split_while(text, u8::is_ascii_digit);
        let (fraction, rest) = match rest.strip_prefix(&[point]) {
            Some(rest) => split_while(rest, u8::is_ascii_digit),
            None => (&[][..], rest),
        };
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?,
            _ => return None,
        };
        let is_zero = |digit: &u8| *digit == b'0';
        let whole = split_while(whole, is_zero).1;
        let (zeros, fraction) =
            if whole.is_empty() { split_while(fraction, is_zero) } else { (&[][..], fraction) };
        let point = match whole.len() + fraction.len() {
            0 => 0,
            _ => whole.len() as i64 - zeros.len() as i64 + i64::from(exponent),
        };
        Some(Self { is_negative, parts: [whole, fraction], point })
    }

    pub fn is_zero(&self) -> bool {
        self.parts.iter().all(|part| part.is_empty())
    }

    /// The digits as text, and then zeros without end.
    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.written().chain(std::iter::repeat(b'0'))
    }

    fn written(&self) -> impl Iterator<Item = u8> {
        self.parts[0].iter().chain(self.parts[1]).copied()
    }

    /// How many digits there are up to the last that is not zero.
    pub fn significant_digits(&self) -> usize {
        self.written().enumerate().filter(|(_, digit)| *digit != b'0').last().map_or(0, |d| d.0 + 1)
    }

    pub fn is_whole(&self) -> bool {
        self.significant_digits() as i64 <= self.point
    }

    /// The least scale that holds it, unless it is zero.
    pub fn places(&self) -> Option<i64> {
        (!self.is_zero()).then(|| self.significant_digits() as i64 - self.point)
    }

    /// The number times `10^scale`, cut toward zero or rounded half away from it.
    pub fn scaled(&self, scale: i8, rounds: bool) -> Option<i256> {
        let length = self.point + i64::from(scale);
        if length < 0 || self.is_zero() {
            return Some(i256::ZERO);
        }
        let (mut digits, mut value) = (self.digits(), i256::ZERO);
        let mut left = (length <= 77).then_some(length as usize)?;
        while left > 0 {
            let count = left.min(18);
            let chunk = digits.by_ref().take(count).fold(0, |n, d| n * 10 + i64::from(d - b'0'));
            value = value.checked_mul((POWERS_OF_TEN[count] as i64).into())?;
            value = value.checked_add(chunk.into())?;
            left -= count;
        }
        if rounds && digits.next() >= Some(b'5') {
            value = value.checked_add(i256::ONE)?;
        }
        Some(if self.is_negative { value.wrapping_neg() } else { value })
    }

    /// Appends the whole part in plain digits, unless its exponent is absurd.
    pub fn push_whole(&self, out: &mut Vec<u8>) -> Option<()> {
        if self.point <= 0 {
            out.push(b'0');
            return Some(());
        }
        let written = self.parts[0].len() + self.parts[1].len();
        (self.point - written as i64 <= MOST_ZEROS).then(|| {
            out.extend(self.is_negative.then_some(b'-'));
            out.extend(self.digits().take(self.point as usize));
        })
    }
}

/// By worth, however they are spelt.
impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        let length = self.written().count().max(other.written().count());
        (self.is_negative, self.point) == (other.is_negative, other.point)
            && self.digits().take(length).eq(other.digits().take(length))
    }
}

/// `NaN` and the infinities, as Java, C and databases spell them.
pub(super) fn non_finite(text: &[u8]) -> Option<f64> {
    let (is_negative, word) = split_sign(text);
    if word.eq_ignore_ascii_case(b"infinity") || word.eq_ignore_ascii_case(b"inf") {
        return Some(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY });
    }
    text.eq_ignore_ascii_case(b"nan").then_some(f64::NAN)
}

/// Why `text` is not a number, with the likely cause.
#[cold]
pub(super) fn not_a_number(text: &[u8], point: u8) -> String {
    let without = |mark: u8| text.iter().copied().filter(|byte| *byte != mark).collect::<Vec<_>>();
    let other_mark = if point == b'.' { b',' } else { b'.' };
    let hint = if Number::read(text.trim_ascii(), point).is_some() {
        ": it has spaces around it"
    } else if Number::read(&without(other_mark), point).is_none() {
        null_hint(text)
    } else if point == b',' {
        ": with `decimalComma`, a number cannot hold a point"
    } else if Number::read(text, b',').is_some() {
        "; if its comma is a decimal point, set `decimalComma`"
    } else {
        ": thousands separators are not read"
    };
    format!("is not a number{hint}")
}

pub(super) fn null_hint(text: &[u8]) -> &'static str {
    let words: [&[u8]; 8] = [b"", b"\\N", b"null", b"NA", b"N/A", b"#N/A", b"none", b"-"];
    match words.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        true => "; if it means null, give it as the reader's `nullFormat`",
        false => "",
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_while(text: &[u8], wanted: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| wanted(byte)).count())
}

/// The same text with a point for a decimal comma.
pub(super) fn with_point(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|byte| if *byte == b',' { b'.' } else { *byte })
}
