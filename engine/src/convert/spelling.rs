//! Dates and times in text that has no pattern: the spellings that can mean only one thing.

use std::ops::RangeInclusive;

use super::Conventions;
use super::calendar::{BILLION, Moment, days_from_any_date};
use super::zone::parse_offset;

/// Why text is not a date. A later variant got further, and makes the better message.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Mismatch {
    Shape,
    Trailing,
    YearLast,
    Impossible,
}

/// Tries the job's patterns, as DataX does, and then any date that starts with its year.
pub(super) fn any_date(text: &[u8], conventions: &Conventions) -> Result<Moment, Mismatch> {
    let mut worst = Mismatch::Shape;
    for pattern in conventions.patterns() {
        match pattern.parse(text) {
            Ok(moment) => return Ok(moment),
            Err(Mismatch::Impossible) => worst = Mismatch::Impossible,
            Err(_) => {}
        }
    }
    match year_first(Scanner(text)) {
        // A date that the job's own pattern refuses is not read another way round.
        Some(Some(moment)) if worst == Mismatch::Shape => Ok(moment),
        Some(_) => Err(Mismatch::Impossible),
        None if is_year_last(Scanner(text)).is_some() => Err(worst.max(Mismatch::YearLast)),
        None => Err(worst),
    }
}

/// The outer `None` is for another shape, the inner one for a date that does not exist.
fn year_first(mut text: Scanner<'_>) -> Option<Option<Moment>> {
    let year = far_year(&mut text).or_else(|| text.number(4..=4).map(i64::from))?;
    let separator = text.any(b"-/.");
    let (month, day) = if let Some(separator) = separator {
        (text.number(1..=2)?, text.any(&[separator]).and_then(|_| text.number(1..=2))?)
    } else if text.word("年").is_some() {
        let month = text.number(1..=2)?;
        let day = text.word("月").and_then(|()| text.number(1..=2))?;
        text.word("日").map(|()| (month, day))?
    } else {
        (text.number(2..=2)?, text.number(2..=2)?)
    };
    let (mut time, mut nanos, mut offset) = ([0; 3], 0, None);
    if !text.0.is_empty() {
        let is_apart = text.any(b"Tt ").is_some();
        text.skip_spaces();
        if text.0.iter().take(3).any(|byte| *byte == b':') && (is_apart || separator.is_none()) {
            (time, nanos) = text.clock(2)?;
        } else if separator.is_none() {
            time = [text.number(2..=2)?, text.number(2..=2)?, text.number(2..=2)?];
            nanos = text.optional_fraction()?;
        } else {
            return None;
        }
        text.skip_spaces();
        if !text.0.is_empty() {
            offset = Some(parse_offset(text.0)?);
        }
    }
    let moment =
        days_from_any_date(year, month, day).and_then(|days| Moment::on(days, time, nanos));
    Some(moment.map(|moment| Moment { offset, ..moment }))
}

/// Takes a year before 0 or after 9999, as ISO 8601 and we write them, if a hyphen follows it.
fn far_year(text: &mut Scanner<'_>) -> Option<i64> {
    let mut ahead = Scanner(text.0);
    let sign = ahead.any(b"+-");
    let year = i64::from(ahead.number(if sign.is_some() { 4..=7 } else { 5..=7 })?);
    if !ahead.0.starts_with(b"-") {
        return None;
    }
    *text = ahead;
    Some(if sign == Some(b'-') { -year } else { year })
}

fn is_year_last(mut text: Scanner<'_>) -> Option<u32> {
    text.number(1..=2)?;
    let separator = text.any(b"-/.")?;
    text.number(1..=2)?;
    text.any(&[separator])?;
    text.number(2..=4)
}

/// Reads `[-]H:MM[:SS[.fraction]]`, with any number of hours, as a time since the epoch.
pub(super) fn elapsed(text: &[u8]) -> Option<Moment> {
    let mut text = Scanner(text);
    let is_negative = text.any(b"-").is_some();
    let ([hours, minutes, seconds], nanos) = text.clock(9)?;
    if !text.0.is_empty() || minutes > 59 || seconds > 59 {
        return None;
    }
    let seconds = i64::from(hours) * 3600 + i64::from(minutes * 60 + seconds);
    let (seconds, nanos) = match (is_negative, nanos) {
        (false, _) => (seconds, nanos),
        (true, 0) => (-seconds, 0),
        (true, _) => (-seconds - 1, BILLION - nanos),
    };
    Some(Moment { seconds, nanos, offset: None })
}

/// The text that is still to be read.
pub(super) struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    fn take_while(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take(most).take_while(|byte| wanted(byte)).count();
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(usize::MAX, |byte| *byte == b' ');
    }

    pub fn any(&mut self, bytes: &[u8]) -> Option<u8> {
        self.take_while(1, |byte| bytes.contains(byte)).first().copied()
    }

    pub fn literal(&mut self, literal: &[u8]) -> Option<()> {
        let (start, rest) = self.0.split_at_checked(literal.len())?;
        start.eq_ignore_ascii_case(literal).then(|| self.0 = rest)
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.literal(word.as_bytes())
    }

    /// The index of a name, in full or by its first three letters.
    pub fn name(&mut self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| {
            let short = name.get(..3).filter(|_| name.is_ascii());
            self.word(name).or_else(|| self.word(short?)).is_some()
        })
    }

    pub fn number(&mut self, length: RangeInclusive<usize>) -> Option<u32> {
        let digits = self.take_while(9.min(*length.end()), u8::is_ascii_digit);
        length.contains(&digits.len()).then(|| value_of(digits))
    }

    /// Up to `most` digits after a decimal point, as nanoseconds.
    pub fn fraction(&mut self, most: usize) -> Option<u32> {
        let digits = self.take_while(most, u8::is_ascii_digit);
        let (kept, finer) = digits.split_at(digits.len().min(9));
        (!kept.is_empty() && finer.iter().all(|digit| *digit == b'0'))
            .then(|| value_of(kept) * 10u32.pow(9 - kept.len() as u32))
    }

    fn optional_fraction(&mut self) -> Option<u32> {
        self.any(b".,").map_or(Some(0), |_| self.fraction(usize::MAX))
    }

    fn clock(&mut self, hour_digits: usize) -> Option<([u32; 3], u32)> {
        let hour = self.number(1..=hour_digits)?;
        let minute = self.any(b":").and_then(|_| self.number(1..=2))?;
        Some(match self.any(b":") {
            Some(_) => ([hour, minute, self.number(1..=2)?], self.optional_fraction()?),
            None => ([hour, minute, 0], 0),
        })
    }

    /// The longest offset from UTC that the text starts with.
    pub fn offset(&mut self) -> Option<i32> {
        let longest = self.0.len().min("GMT+00:00:00".len());
        let (length, offset) =
            (1..=longest).rev().find_map(|end| Some((end, parse_offset(&self.0[..end])?)))?;
        self.0 = &self.0[length..];
        Some(offset)
    }
}

fn value_of(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}
