//! Puts the log's values into the form of the binary protocol, so that one decoder serves both.

use chrono::{DateTime, Datelike, Timelike};

use super::bytes::{big_endian, inflate, little_endian};
use super::json;
use super::layout::{Stored, packed_width};

/// What the log does not say of a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub is_unsigned: bool,
    /// If it has a fixed length, the zeros at its end count.
    pub is_binary: bool,
}

/// A `TIMESTAMP` becomes a wall clock in UTC. `None` if the value is damaged.
pub(super) fn push_value(
    out: &mut Vec<u8>,
    value: &[u8],
    stored: &Stored,
    traits: Traits,
) -> Option<()> {
    match stored {
        Stored::Integer(3) => {
            out.extend_from_slice(value);
            out.push(if traits.is_unsigned || value[2] < 0x80 { 0 } else { 0xFF });
        }
        Stored::Integer(_) | Stored::Float(_) => out.extend_from_slice(value),
        Stored::Year => {
            out.extend(u16::to_le_bytes(if value[0] == 0 { 0 } else { 1900 + u16::from(value[0]) }))
        }
        Stored::Decimal { precision, scale } => {
            push_counted(out, |out| push_decimal(out, value, *precision, *scale))?
        }
        Stored::Date => {
            let packed = little_endian(value);
            Moment {
                year: packed >> 9,
                month: packed >> 5 & 15,
                day: packed & 31,
                ..Moment::default()
            }
            .push(out);
        }
        Stored::DateTime(_) => {
            let (whole, fraction) = value.split_at(5);
            Moment::unpack(
                big_endian(whole).checked_sub(1 << 39)?,
                micros(big_endian(fraction), fraction.len()),
            )
            .push(out);
        }
        Stored::Timestamp(_) => timestamp(value)?.push(out),
        Stored::Time(fraction) => push_time(out, value, *fraction),
        Stored::Padded(length) if traits.is_binary => {
            push_length(out, *length);
            out.extend_from_slice(value);
            out.resize(out.len() + length.checked_sub(value.len())?, 0);
        }
        Stored::Bits(_) | Stored::Text(_) | Stored::Padded(_) => push_bytes(out, value),
        Stored::Compressed(_) => match value {
            [] => push_bytes(out, value),
            [0, plain @ ..] => push_bytes(out, plain),
            _ => push_bytes(out, &inflate(value)?),
        },
        Stored::Json(_) => push_counted(out, |out| json::push_text(out, value))?,
        // 0 stands for the empty text that a lax mode stores for a wrong label.
        Stored::Enum(_, labels) => match little_endian(value).checked_sub(1) {
            Some(at) => push_bytes(out, labels.get(at as usize)?),
            None => push_bytes(out, b""),
        },
        Stored::Set(_, labels) => push_counted(out, |out| {
            let members = little_endian(value);
            let chosen =
                labels.iter().take(64).enumerate().filter(|(at, _)| members >> at & 1 == 1);
            for (count, (_, label)) in chosen.enumerate() {
                out.extend((count > 0).then_some(b','));
                out.extend_from_slice(label);
            }
            Some(())
        })?,
    }
    Some(())
}

fn push_length(out: &mut Vec<u8>, length: usize) {
    if length <= 250 {
        return out.push(length as u8);
    }
    out.push(0xFE);
    out.extend((length as u64).to_le_bytes());
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// For a value whose length shows only once it is written.
fn push_counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    out.push(0xFE);
    let start = out.len();
    write(out)?;
    match out.len() - start {
        short @ ..=250 => out[start - 1] = short as u8,
        long => drop(out.splice(start..start, (long as u64).to_le_bytes())),
    }
    Some(())
}

/// As text with all its digits. They are stored in groups of nine from the point outwards, the first
/// bit says that it is not negative, and a negative one is inverted.
pub(super) fn push_decimal(
    out: &mut Vec<u8>,
    value: &[u8],
    precision: usize,
    scale: usize,
) -> Option<()> {
    let (whole, is_negative) = (precision.checked_sub(scale)?, *value.first()? < 0x80);
    let (mut rest, mut is_first) = (value, true);
    let mut push_group = |out: &mut Vec<u8>, digits: usize| {
        let bytes = rest.split_off(..packed_width(digits))?;
        let (mut number, bits) = (big_endian(bytes), 8 * bytes.len());
        if bits > 0 && std::mem::take(&mut is_first) {
            number ^= 1 << (bits - 1);
        }
        if is_negative {
            number ^= (1 << bits) - 1;
        }
        out.extend(
            (0..digits as u32).rev().map(|place| b'0' + (number / 10_u64.pow(place) % 10) as u8),
        );
        Some(())
    };
    out.extend(is_negative.then_some(b'-'));
    out.extend((whole == 0).then_some(b'0'));
    push_group(out, whole % 9)?;
    (0..whole / 9).try_for_each(|_| push_group(out, 9))?;
    out.extend((scale > 0).then_some(b'.'));
    (0..scale / 9).try_for_each(|_| push_group(out, 9))?;
    push_group(out, scale % 9)
}

/// Each byte of a fraction holds two digits.
fn micros(fraction: u64, width: usize) -> u64 {
    fraction * 100_u64.pow(3 - width as u32)
}

#[derive(Default)]
pub(super) struct Moment {
    pub year: u64,
    pub month: u64,
    pub day: u64,
    pub clock: [u64; 3],
    pub micros: u64,
}

impl Moment {
    pub fn unpack(packed: u64, micros: u64) -> Self {
        let (months, clock) = (packed >> 22, unpack_clock(packed & 0x1_FFFF));
        Self { year: months / 13, month: months % 13, day: packed >> 17 & 31, clock, micros }
    }

    /// The server leaves out the parts at the end that are zero.
    fn push(&self, out: &mut Vec<u8>) {
        let (length, start) = (
            if self.micros > 0 {
                11
            } else if self.clock != [0; 3] {
                7
            } else {
                4
            },
            out.len() + 1,
        );
        out.push(length as u8);
        out.extend((self.year as u16).to_le_bytes());
        out.extend([self.month as u8, self.day as u8]);
        out.extend(self.clock.map(|part| part as u8));
        out.extend((self.micros as u32).to_le_bytes());
        out.truncate(start + length);
    }
}

pub(super) fn unpack_clock(packed: u64) -> [u64; 3] {
    [packed >> 12, packed >> 6 & 63, packed & 63]
}

fn timestamp(value: &[u8]) -> Option<Moment> {
    let (seconds, fraction) = value.split_at(4);
    let (seconds, micros) = (big_endian(seconds), micros(big_endian(fraction), fraction.len()));
    if (seconds, micros) == (0, 0) {
        return Some(Moment::default());
    }
    let time = DateTime::from_timestamp(seconds as i64, 0)?;
    let clock = [time.hour(), time.minute(), time.second()].map(u64::from);
    Some(Moment {
        year: time.year() as u64,
        month: time.month().into(),
        day: time.day().into(),
        clock,
        micros,
    })
}

/// It is one number with its fraction, and counted from the middle of its range.
fn push_time(out: &mut Vec<u8>, value: &[u8], fraction_width: usize) {
    let signed = big_endian(value) as i64 - (1 << (8 * value.len() - 1));
    let (size, bits) = (signed.unsigned_abs(), 8 * fraction_width);
    let [hours, minutes, seconds] = unpack_clock(size >> bits);
    out.extend([12, u8::from(signed < 0)]);
    out.extend(((hours / 24) as u32).to_le_bytes());
    out.extend([hours % 24, minutes, seconds].map(|part| part as u8));
    out.extend((micros(size & ((1 << bits) - 1), fraction_width) as u32).to_le_bytes());
}
