//! Exact arithmetic on numbers that each have their own scale, as Java's `BigDecimal` does it.

use std::cmp::Ordering;
use std::fmt::Write;

use arrow::datatypes::i256;

const TEN: i256 = i256::from_i128(10);
const MOST_DIGITS: u32 = 76;

/// `digits` over ten to the power of `scale`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    digits: i256,
    pub scale: u32,
}

impl Decimal {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::try_parse(text)
            .ok_or_else(|| format!("`{text:.60}` is not a number of up to {MOST_DIGITS} digits"))
    }

    fn try_parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = (whole.len() + fraction.len() > 0).then_some(i256::ZERO)?;
        for digit in whole.chars().chain(fraction.chars()) {
            digits = digits
                .checked_mul(TEN)?
                .checked_add(i256::from_i128(digit.to_digit(10)?.into()))?;
        }
        let digits = if mantissa.starts_with('-') { digits.checked_neg()? } else { digits };
        let scale = i64::try_from(fraction.len()).ok()? - i64::from(exponent.parse::<i16>().ok()?);
        match u32::try_from(scale) {
            Ok(scale) => (scale <= MOST_DIGITS).then_some(Self { digits, scale }),
            Err(_) => {
                Some(Self { digits: shifted(digits, scale.unsigned_abs() as u32)?, scale: 0 })
            }
        }
    }

    /// `+`, `-`, `*`, `%` or `^`. None if the result has too many digits, or none at all.
    pub fn apply(self, operator: char, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let (digits, scale) = match operator {
            '+' => (self.aligned(other).and_then(|(a, b)| a.checked_add(b))?, scale),
            '-' => (self.aligned(other).and_then(|(a, b)| a.checked_sub(b))?, scale),
            '%' => (self.aligned(other).and_then(|(a, b)| a.checked_rem(b))?, scale),
            '*' => (self.digits.checked_mul(other.digits)?, self.scale + other.scale),
            _ => {
                let power = other.as_power()?;
                (self.digits.checked_pow(power)?, self.scale.checked_mul(power)?)
            }
        };
        (scale <= 2 * MOST_DIGITS).then_some(Self { digits, scale })
    }

    /// The quotient to `scale` places: rounded half away from zero, or else cut.
    pub fn divide(self, other: Self, scale: u32, rounds: bool) -> Option<Self> {
        let (a, b) = self.aligned(other)?;
        let tenths = shifted(a, scale.checked_add(1)?)?.checked_div(b)?;
        let half =
            if rounds { tenths.signum().checked_mul(i256::from_i128(5))? } else { i256::ZERO };
        Some(Self { digits: tenths.checked_add(half)?.checked_div(TEN)?, scale })
    }

    /// Groovy's `/`: the exact quotient if it ends, and else one with ten more digits.
    pub fn divide_as_groovy(self, other: Self) -> Option<Self> {
        let (a, b) = self.aligned(other)?;
        let mut remainders = (self.scale.saturating_sub(other.scale)..)
            .map_while(|scale| Some((scale, shifted(a, scale)?.checked_rem(b)?)));
        if let Some((scale, _)) = remainders.find(|(_, remainder)| *remainder == i256::ZERO) {
            return self.divide(other, scale, false);
        }
        let precision = length(self.digits).max(length(other.digits)) + 10;
        let most_places = precision.saturating_sub(length(a.checked_div(b)?));
        self.divide(other, self.scale.max(other.scale).max(10).min(most_places), true)
    }

    pub fn compare(self, other: Self) -> Option<Ordering> {
        self.aligned(other).map(|(a, b)| a.cmp(&b))
    }

    pub fn is_zero(self) -> bool {
        self.digits == i256::ZERO
    }

    fn aligned(self, other: Self) -> Option<(i256, i256)> {
        let scale = self.scale.max(other.scale);
        Some((
            shifted(self.digits, scale - self.scale)?,
            shifted(other.digits, scale - other.scale)?,
        ))
    }

    pub fn as_power(self) -> Option<u32> {
        self.digits.to_i128().filter(|_| self.scale == 0)?.try_into().ok()
    }

    pub fn write(self, out: &mut String) {
        out.push_str(if self.digits.is_negative() { "-" } else { "" });
        let start = out.len();
        // Writing to a string cannot fail.
        let _ = match self.digits.to_i128() {
            Some(small) => write!(out, "{}", small.unsigned_abs()),
            None => write!(out, "{}", self.digits.to_string().trim_start_matches('-')),
        };
        let scale = self.scale as usize;
        while scale > 0 && out.len() - start <= scale {
            out.insert(start, '0');
        }
        if scale > 0 {
            out.insert(out.len() - scale, '.');
        }
    }
}

fn shifted(digits: i256, places: u32) -> Option<i256> {
    digits.checked_mul(TEN.checked_pow(places)?)
}

/// The number of digits. Zero has none.
fn length(digits: i256) -> u32 {
    std::iter::successors(Some(digits), |rest| rest.checked_div(TEN))
        .take_while(|rest| *rest != i256::ZERO)
        .count() as u32
}
