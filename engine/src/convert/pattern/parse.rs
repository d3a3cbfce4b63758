//! Reads text by a pattern.

use std::sync::LazyLock;

use chrono::{Datelike, Utc};

use super::{DatePattern, Item, MONTHS, WEEKDAYS};
use crate::convert::calendar::{DAY, Moment, date_from_days, day_of_year, days_from_date, weekday};
use crate::convert::spelling::{Mismatch, Scanner, elapsed};

/// As in Java, a two-digit year is at most 80 years ago.
static FIRST_SHORT_YEAR: LazyLock<u32> = LazyLock::new(|| Utc::now().year() as u32 - 80);

#[derive(Default)]
struct Fields {
    /// Whether nothing parts the next field from the number before it.
    follows_number: bool,
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    weekday: Option<usize>,
    time: [u32; 3],
    is_afternoon: Option<bool>,
    nanos: u32,
    offset: Option<i32>,
}

impl DatePattern {
    /// Reads all of `text`. Seconds may have a fraction that the pattern lacks, and a time of all
    /// zeros may follow the pattern's end, since neither loses anything.
    pub(in crate::convert) fn parse(&self, text: &[u8]) -> Result<Moment, Mismatch> {
        self.parse_with(text, |rest| rest.iter().all(|byte| b"0 T:.".contains(byte)))
    }

    /// As `parse`, for a `format` that the job gives a column. As in DataX, one without time fields
    /// takes the day of a date and time.
    pub(in crate::convert) fn parse_declared(&self, text: &[u8]) -> Result<Moment, Mismatch> {
        match self.has_time() {
            true => self.parse(text),
            false => self.parse_with(text, |rest| {
                elapsed(rest).is_some_and(|time| (0..DAY).contains(&time.seconds))
            }),
        }
    }

    fn parse_with(&self, text: &[u8], may_follow: fn(&[u8]) -> bool) -> Result<Moment, Mismatch> {
        let (mut scanner, mut fields) = (Scanner(text), Fields::default());
        for (index, item) in self.items.iter().enumerate() {
            let next = self.items.get(index + 1);
            fields.follows_number = index > 0 && self.items[index - 1].is_number();
            match item {
                Item::Literal(literal) => scanner.literal(literal.as_bytes()),
                Item::Field(letter, count) => fields.read(&mut scanner, *letter, *count, next),
            }
            .ok_or(Mismatch::Shape)?;
        }
        match scanner.0 {
            [] => {}
            [b' ' | b'T' | b':', rest @ ..] if may_follow(rest) => {}
            _ => return Err(Mismatch::Trailing),
        }
        fields.moment().ok_or(Mismatch::Impossible)
    }
}

impl Fields {
    fn read(
        &mut self,
        scanner: &mut Scanner<'_>,
        letter: u8,
        count: usize,
        next: Option<&Item>,
    ) -> Option<()> {
        let abuts = next.is_some_and(Item::is_number);
        // By `yyyyMMdd`, `2024111` could be in January or in November.
        let shortest = if self.follows_number { count.min(2) } else { 1 };
        let mut number = |longest: usize| {
            scanner.skip_spaces();
            if abuts { scanner.number(count..=count) } else { scanner.number(shortest..=longest) }
        };
        match letter {
            b'y' => {
                scanner.skip_spaces();
                let before = scanner.0.len();
                let year = scanner.number(2..=if abuts && count == 2 { 2 } else { 4 })?;
                self.year = Some(match before - scanner.0.len() {
                    4 => year,
                    2 if count <= 2 => {
                        *FIRST_SHORT_YEAR + (year + 10_000 - *FIRST_SHORT_YEAR) % 100
                    }
                    _ => return None,
                });
            }
            b'M' if count >= 3 => self.month = Some(scanner.name(&MONTHS)? as u32 + 1),
            b'M' => self.month = Some(number(2)?),
            b'd' => self.day = Some(number(2)?),
            b'D' => self.day_of_year = Some(number(3)?),
            b'E' => self.weekday = Some(scanner.name(&WEEKDAYS)?),
            b'u' => self.weekday = Some(number(1)?.checked_sub(1)? as usize),
            b'a' => self.is_afternoon = Some(scanner.name(&["AM", "PM", "上午", "下午"])? % 2 == 1),
            b'k' => self.time[0] = number(2).map(|hour| if hour == 24 { 0 } else { hour })?,
            b'H' | b'h' | b'K' => self.time[0] = number(2)?,
            b'm' => self.time[1] = number(2)?,
            b's' => {
                self.time[2] = number(2)?;
                let takes_point =
                    matches!(next, Some(Item::Literal(text)) if text.starts_with('.'));
                if !takes_point && scanner.any(b".").is_some() {
                    self.nanos = scanner.fraction(usize::MAX)?;
                }
            }
            b'S' => self.nanos = scanner.fraction(if abuts { count } else { usize::MAX })?,
            _ => self.offset = Some(scanner.offset()?),
        }
        Some(())
    }

    fn moment(mut self) -> Option<Moment> {
        let year = self.year.unwrap_or(1970);
        let days = match (self.day_of_year, self.day) {
            (Some(day), None) => days_from_date(year, 1, 1)? + i64::from(day) - 1,
            (_, day) => days_from_date(year, self.month.unwrap_or(1), day.unwrap_or(1))?,
        };
        if let Some(stated) = self.day_of_year {
            let (year, month, day) = date_from_days(days);
            (day_of_year(year, month, day) == stated).then_some(())?;
        }
        if self.year.and(self.day).and(self.weekday).is_some_and(|day| day != weekday(days)) {
            return None;
        }
        // With no AM or PM, `hh` is taken for the `HH` that was meant, so noon stays noon.
        self.time[0] = match (self.is_afternoon, self.time[0]) {
            (Some(false), 13..) => return None,
            (Some(is_afternoon), hour @ ..=12) => hour % 12 + 12 * u32::from(is_afternoon),
            (_, hour) => hour,
        };
        Some(Moment { offset: self.offset, ..Moment::on(days, self.time, self.nanos)? })
    }
}
