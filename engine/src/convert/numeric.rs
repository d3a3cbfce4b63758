//! Parses text cells into integers, decimals and floats.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::{ArrowNativeType, DataType, i256};

use super::cells::{Cells, gather, into_text, primitive_array, read_each, rewrite_each};
use super::exact::{changed, is_same};
use super::number::{Number, non_finite, not_a_number, with_point};
use super::swar::{POWERS_OF_TEN, plain};
use super::{Rejects, type_name};
use crate::Result;

/// What becomes of digits that an integer or decimal type has no place for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Excess {
    /// The whole fraction is cut off, whatever the scale: DataX's `long`.
    Cut,
    /// They round, half away from zero.
    Round,
    /// A fraction is rejected, by an integer type that the job declares.
    Reject,
    /// They are rejected, by a type that nobody declared.
    Keep,
}

/// An integer or decimal type to parse into.
#[derive(Clone, Debug)]
pub(super) struct Exact {
    data_type: DataType,
    scale: i8,
    excess: Excess,
    min: i256,
    max: i256,
}

impl Exact {
    /// `None` unless `data_type` is an integer or a decimal.
    pub fn new(data_type: &DataType, excess: Excess) -> Option<Self> {
        use DataType::*;
        let (scale, min, max) = match *data_type {
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
                let max = i256::from(10).checked_pow(p.into())? - i256::ONE;
                (s, -max, max)
            }
            _ if data_type.is_integer() => {
                let count = 1i128 << (8 * data_type.primitive_width()?);
                let min = if data_type.is_signed_integer() { -count / 2 } else { 0 };
                (0, i256::from_i128(min), i256::from_i128(min + count - 1))
            }
            _ => return None,
        };
        Some(Self { data_type: data_type.clone(), scale, excess, min, max })
    }

    pub fn parse<C: Cells>(&self, cells: &C, point: u8, to: &mut Rejects<'_>) -> Result<ArrayRef> {
        // The range is checked first, so unsigned types can share the bits of signed ones.
        match self.data_type.primitive_width() {
            Some(1) => self.parse_as(cells, point, to, |n| n as i8, |n| n.as_i128() as i8),
            Some(2) => self.parse_as(cells, point, to, |n| n as i16, |n| n.as_i128() as i16),
            Some(4) => self.parse_as(cells, point, to, |n| n as i32, |n| n.as_i128() as i32),
            Some(8) => self.parse_as(cells, point, to, |n| n, |n| n.as_i128() as i64),
            Some(16) => self.parse_as(cells, point, to, i128::from, i256::as_i128),
            _ => self.parse_as(cells, point, to, i256::from, |n| n),
        }
    }

    #[inline(never)]
    fn parse_as<C: Cells, T: ArrowNativeType>(
        &self,
        cells: &C,
        point: u8,
        rejects: &mut Rejects<'_>,
        from_small: impl Fn(i64) -> T,
        from_wide: fn(i256) -> T,
    ) -> Result<ArrayRef> {
        let steps = self.steps();
        let allows_negative = self.min < i256::ZERO;
        let (values, nulls) = read_each(
            cells,
            rejects,
            #[inline(always)]
            |bytes, span| {
                let number = plain(bytes, span, point)?;
                let (factor, limit) = *steps.get(number.places)?;
                let value = (number.digits < limit).then(|| (number.digits * factor) as i64)?;
                match number.is_negative {
                    false => Some(from_small(value)),
                    true => allows_negative.then(|| from_small(-value)),
                }
            },
            &|text| self.read(text, point).map(from_wide),
        );
        primitive_array(&self.data_type, values, nulls)
    }

    /// For each count of decimal places: what to multiply the digits by, and the first value too
    /// large for that. It is 0 where digits would be lost.
    fn steps(&self) -> [(u64, u64); 19] {
        let max = self.max.min(i64::MAX.into()).as_i128() as u64;
        std::array::from_fn(|places| {
            let missing = usize::try_from(i64::from(self.scale) - places as i64).ok();
            match missing.and_then(|missing| POWERS_OF_TEN.get(missing)) {
                Some(factor) if places == 0 || self.excess != Excess::Cut => {
                    (*factor, max / factor + 1)
                }
                _ => (0, 0),
            }
        })
    }

    fn read(&self, text: &[u8], point: u8) -> Result<i256, String> {
        let misfit = || format!("does not fit {}", type_name(&self.data_type));
        let number = Number::read(text, point).ok_or_else(|| match non_finite(text) {
            Some(_) => misfit(),
            None => not_a_number(text, point),
        })?;
        let value = match self.excess {
            Excess::Reject if !number.is_whole() => {
                return Err("is not a whole number; the type `long` cuts a fraction off".into());
            }
            Excess::Keep if number.places() > Some(self.scale.into()) => {
                return Err(changed(format!(
                    "would lose digits in {}",
                    type_name(&self.data_type)
                )));
            }
            Excess::Cut if self.scale > 0 => number.scaled(0, false).and_then(|whole| {
                whole.checked_mul(i256::from(10).checked_pow(self.scale as u32)?)
            }),
            excess => number.scaled(self.scale, excess == Excess::Round),
        };
        value.filter(|value| (self.min..=self.max).contains(value)).ok_or_else(misfit)
    }
}

pub(super) fn doubles<C: Cells>(cells: &C, point: u8, to: &mut Rejects<'_>) -> Result<ArrayRef> {
    let fast = |bytes: &[u8], span| {
        // Both operands are exact, so the one division rounds correctly.
        let number = plain(bytes, span, point).filter(|number| number.digits < 1 << 53)?;
        let value = number.digits as i64 as f64 / *POWERS_OF_TEN.get(number.places)? as i64 as f64;
        Some(if number.is_negative { -value } else { value })
    };
    let (values, nulls) = read_each(cells, to, fast, &|text| float::<f64>(text, point, "double"));
    primitive_array(&DataType::Float64, values, nulls)
}

pub(super) fn floats<C: Cells>(cells: &C, point: u8, to: &mut Rejects<'_>) -> Result<ArrayRef> {
    let exact = |text: &[u8]| float::<f32>(text, point, "float");
    let (values, nulls) = read_each(cells, to, |_, _| None, &exact);
    primitive_array(&DataType::Float32, values, nulls)
}

/// As [`doubles`] and [`floats`], but rejects a number that would read back with other digits.
pub(super) fn unrounded<F, C: Cells>(
    cells: &C,
    data_type: &DataType,
    to: &mut Rejects<'_>,
) -> Result<ArrayRef>
where
    F: fast_float2::FastFloat + zmij::Float + Into<f64> + ArrowNativeType,
{
    let name = type_name(data_type);
    let fast = |bytes: &[u8], span: std::ops::Range<usize>| {
        let text = &bytes[span];
        let (number, value) = (Number::read(text, b'.')?, fast_float2::parse(text).ok()?);
        is_same::<F>(&number, value).then_some(value)
    };
    let (values, nulls) = read_each(cells, to, fast, &|text| match float::<F>(text, b'.', &name) {
        Ok(_) if non_finite(text).is_none() => Err(changed(format!("would lose digits in {name}"))),
        outcome => outcome,
    });
    primitive_array(data_type, values, nulls)
}

fn float<F>(text: &[u8], point: u8, name: &str) -> Result<F, String>
where
    F: fast_float2::FastFloat + Into<f64> + Copy,
{
    let value: Option<F> = match point {
        b'.' => fast_float2::parse(text).ok(),
        _ => fast_float2::parse(with_point(text).collect::<Vec<_>>()).ok(),
    };
    match (value, value.map(Into::into)) {
        (Some(value), Some(wide)) if point == b'.' && wide.is_normal() => Ok(value),
        (Some(value), Some(wide)) => match Number::read(text, point) {
            Some(number) if wide.is_finite() && (wide != 0.0 || number.is_zero()) => Ok(value),
            Some(_) => Err(format!("is outside the range of {name}")),
            None => non_finite(text).map(|_| value).ok_or_else(|| not_a_number(text, point)),
        },
        _ => Err(not_a_number(text, point)),
    }
}

/// Whole numbers of any size, as text in plain digits.
pub(super) fn integer_text<C: Cells>(
    cells: &C,
    point: u8,
    to: &mut Rejects<'_>,
) -> Result<ArrayRef> {
    let copy = gather(cells)?;
    let is_normal = |text: &[u8]| match text {
        [b'0'] => true,
        [b'-', b'1'..=b'9', rest @ ..] | [b'1'..=b'9', rest @ ..] => {
            rest.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    };
    // Checking the buffer as a whole has no branch that depends on a cell's length.
    let has_no_padding = |text: &[u8]| (text.len() == 1) | (text.first() > Some(&b'0'));
    let is_unsigned = copy.values().iter().fold(true, |all, byte| all & byte.is_ascii_digit());
    if (is_unsigned && all(&copy, has_no_padding)) || all(&copy, is_normal) {
        return Ok(Arc::new(into_text(copy)?));
    }
    let normal = rewrite_each(&copy, to, |text, out| {
        let number = Number::read(text, point).ok_or_else(|| not_a_number(text, point))?;
        number.push_whole(out).ok_or_else(|| "has too large an exponent".into())
    });
    Ok(Arc::new(into_text(normal?)?))
}

/// Numbers as they are spelt, but with a point for a decimal comma.
pub(super) fn number_text<C: Cells>(
    cells: &C,
    point: u8,
    to: &mut Rejects<'_>,
) -> Result<ArrayRef> {
    let is_number = |text: &[u8]| Number::read(text, point).is_some() || non_finite(text).is_some();
    let bytes = cells.bytes();
    let is_sound = |row| match cells.span(row) {
        Some(span) => plain(bytes, span.clone(), point).is_some() || is_number(&bytes[span]),
        None => true,
    };
    let checked = match point == b'.' && (0..cells.len()).all(is_sound) {
        true => gather(cells),
        false => rewrite_each(cells, to, |text, out| {
            is_number(text)
                .then(|| out.extend(with_point(text)))
                .ok_or_else(|| not_a_number(text, point))
        }),
    };
    Ok(Arc::new(into_text(checked?)?))
}

fn all(array: &BinaryArray, holds: impl Fn(&[u8]) -> bool) -> bool {
    array.iter().flatten().all(holds)
}
