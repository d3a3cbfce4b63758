//! Writes a moment by a pattern.

use super::{DatePattern, Iso, Item, MONTHS, WEEKDAYS};
use crate::convert::calendar::{DAY, Moment, date_from_days, day_of_year, weekday};
use crate::convert::digits::{pair, push_fraction, push_padded};

impl DatePattern {
    /// Appends `moment` as its own clock shows it. With `fractions`, seconds are followed by their
    /// fraction if there is one and the pattern has no place for it.
    #[inline]
    pub(in crate::convert) fn print(&self, moment: Moment, fractions: bool, out: &mut Vec<u8>) {
        let (year, month, day) = date_from_days(moment.days());
        let (Some(iso), 0..=9999) = (self.iso, year) else {
            return self.print_items(moment, fractions, out);
        };
        push_iso_date(out, year as u32, month, day);
        if let Iso::DateTime(separator) = iso {
            let [h, m, s] = moment.time().map(pair);
            out.extend_from_slice(&[separator, h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
            if fractions {
                push_fraction(out, moment.nanos);
            }
        }
    }

    /// The same for the day with this number, if the pattern is ISO's for a date.
    #[inline(always)]
    pub(in crate::convert) fn print_day(&self, days: i64, out: &mut Vec<u8>) {
        match date_from_days(days) {
            (year @ 0..=9999, month, day) => push_iso_date(out, year as u32, month, day),
            _ => self.print_items(Moment { seconds: days * DAY, ..Moment::default() }, false, out),
        }
    }

    fn print_items(&self, moment: Moment, fractions: bool, out: &mut Vec<u8>) {
        let (year, month, day) = date_from_days(moment.days());
        let [hour, minute, second] = moment.time();
        for item in &self.items {
            let (letter, count) = match item {
                Item::Literal(text) => {
                    out.extend_from_slice(text.as_bytes());
                    continue;
                }
                Item::Field(letter, count) => (*letter, *count),
            };
            let number = |out: &mut Vec<u8>, value: u32| push_padded(out, value.into(), count);
            let name = |out: &mut Vec<u8>, name: &str| {
                out.extend_from_slice(if count < 4 { &name[..3] } else { name }.as_bytes());
            };
            match letter {
                b'y' if count == 2 => number(out, year.rem_euclid(100) as u32),
                b'y' => {
                    out.extend((year < 0).then_some(b'-'));
                    push_padded(out, year.unsigned_abs(), count);
                }
                b'M' if count >= 3 => name(out, MONTHS[month as usize - 1]),
                b'M' => number(out, month),
                b'd' => number(out, day),
                b'D' => number(out, day_of_year(year, month, day)),
                b'E' => name(out, WEEKDAYS[weekday(moment.days())]),
                b'u' => number(out, weekday(moment.days()) as u32 + 1),
                b'a' => out.extend_from_slice(if hour < 12 { b"AM" } else { b"PM" }),
                b'H' => number(out, hour),
                b'k' => number(out, (hour + 23) % 24 + 1),
                b'K' => number(out, hour % 12),
                b'h' => number(out, (hour + 11) % 12 + 1),
                b'm' => number(out, minute),
                b's' => {
                    number(out, second);
                    if fractions && !self.has_any(b"S") {
                        push_fraction(out, moment.nanos);
                    }
                }
                b'S' => {
                    let end = out.len() + count;
                    push_padded(out, moment.nanos.into(), 9);
                    out.resize(end, b'0');
                }
                _ => push_offset(out, moment.offset.unwrap_or(0), letter, count),
            }
        }
    }
}

#[inline(always)]
fn push_iso_date(out: &mut Vec<u8>, year: u32, month: u32, day: u32) {
    let [[a, b], [c, d], [e, f], [g, h]] = [year / 100, year % 100, month, day].map(pair);
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

/// Appends `+02:00`, or `+00:53:28` for an offset that has seconds.
pub(in crate::convert) fn push_iso_offset(out: &mut Vec<u8>, offset: i32) {
    match offset {
        0 => out.extend_from_slice(b"+00:00"),
        _ => push_offset(out, offset, b'X', 3),
    }
}

/// Minutes and seconds that are not zero are always shown, so that the instant stays the same.
fn push_offset(out: &mut Vec<u8>, offset: i32, letter: u8, count: usize) {
    match (letter, offset) {
        (b'X', 0) => return out.push(b'Z'),
        (b'z', 0) => return out.extend_from_slice(b"UTC"),
        (b'z', _) => out.extend_from_slice(b"GMT"),
        _ => {}
    }
    out.push(if offset < 0 { b'-' } else { b'+' });
    let offset = offset.unsigned_abs();
    let (minutes, seconds) = (offset / 60 % 60, offset % 60);
    out.extend(pair(offset / 3600));
    if letter == b'z' || (letter == b'X' && count >= 3) || seconds != 0 {
        out.push(b':');
    } else if (letter, count, minutes) == (b'X', 1, 0) {
        return;
    }
    out.extend(pair(minutes));
    if seconds != 0 {
        out.push(b':');
        out.extend(pair(seconds));
    }
}
