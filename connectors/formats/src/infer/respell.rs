//! Numbers and dates as people write them, turned into the spelling of programs.

use std::io::Write;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// What may stand between thousands, beside the mark that is not the decimal one.
const THOUSANDS_GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// How the values of a column are written, if not as programs write them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Spelling {
    /// `1234,5` or `1.234,5`.
    DecimalComma,
    /// `1,234.5`.
    Thousands,
    /// Dates in any form, where `01/02/2024` is in February.
    DayFirst,
    /// Dates in any form, where `01/02/2024` is in January.
    MonthFirst,
}

impl Spelling {
    pub const ALL: [Self; 4] =
        [Self::DecimalComma, Self::Thousands, Self::DayFirst, Self::MonthFirst];

    /// Adds the plain spelling of `value` to `out`, unless it is not spelt in this way.
    pub fn respell(self, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let text = str::from_utf8(value).ok()?;
        match self {
            Self::DecimalComma => number(text, (',', '.'), out),
            Self::Thousands => number(text, ('.', ','), out),
            Self::DayFirst | Self::MonthFirst => Words(text).moment(self == Self::DayFirst, out),
        }
    }
}

fn number(text: &str, (point, group): (char, char), out: &mut Vec<u8>) -> Option<()> {
    let (whole, fraction) = text.split_once(point).map_or((text, None), |(a, b)| (a, Some(b)));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let gap = digits.chars().find(|c| *c == group || THOUSANDS_GAPS.contains(c));
    if let Some(gap) = gap {
        let mut groups = digits.split(gap);
        let is_first = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
        (groups.next().is_some_and(is_first) && groups.all(|it| it.len() == 3)).then_some(())?;
    }
    for part in whole.split(|c| Some(c) == gap) {
        out.extend_from_slice(part.as_bytes());
    }
    if let Some(fraction) = fraction {
        out.push(b'.');
        out.extend_from_slice(fraction.as_bytes());
    }
    Some(())
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn moment(mut self, is_day_first: bool, out: &mut Vec<u8>) -> Option<()> {
        if self.name(&WEEKDAYS).is_some() {
            self.skip(", ");
        }
        let mut ahead = self;
        let [year, month, day] = match ahead.year_first() {
            Some(date) => {
                self = ahead;
                date
            }
            None => self.year_last(is_day_first)?,
        };
        write!(out, "{year:04}-{month:02}-{day:02}").ok()?;
        if self.0.is_empty() {
            return Some(());
        }
        self.skip("T, ").then_some(())?;
        self.time(out)
    }

    fn year_first(&mut self) -> Option<[u32; 3]> {
        let year = self.number(4, 4)?;
        if self.take("年") {
            let month = self.number(1, 2).filter(|_| self.take("月"))?;
            return Some([year, month, self.number(1, 2).filter(|_| self.take("日"))?]);
        }
        let mark = ["-", "/", "."].into_iter().find(|mark| self.take(mark))?;
        // `2024.1.2` is more likely a version.
        let least = if mark == "." { 2 } else { 1 };
        let month = self.number(least, 2).or_else(|| self.month()).filter(|_| self.take(mark))?;
        Some([year, month, self.number(least, 2)?])
    }

    fn year_last(&mut self, is_day_first: bool) -> Option<[u32; 3]> {
        const GAPS: &str = " -/.,";
        if let Some(month) = self.month() {
            self.skip(GAPS);
            let day = self.day().filter(|_| self.skip(GAPS))?;
            return Some([self.number(4, 4)?, month, day]);
        }
        let first = self.day()?;
        let mut ahead = *self;
        ahead.skip(GAPS);
        if let Some(month) = ahead.month() {
            *self = ahead;
            self.skip(GAPS);
            return Some([self.number(4, 4)?, month, first]);
        }
        let mark = ["-", "/", "."].into_iter().find(|mark| self.take(mark))?;
        let second = self.number(1, 2).filter(|_| self.take(mark))?;
        let year = self.number(4, 4)?;
        // Where dates have dots, the day comes first.
        Some(if is_day_first || mark == "." {
            [year, second, first]
        } else {
            [year, first, second]
        })
    }

    fn time(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let mut hour = self.number(1, 2).filter(|_| self.take(":"))?;
        let minute = self.number(2, 2)?;
        let second = if self.take(":") { self.number(2, 2)? } else { 0 };
        let fraction = if self.take(".") || self.take(",") { self.digits() } else { "" };
        self.skip(" \u{202f}");
        if let Some(half) = ["AM", "PM"].into_iter().position(|half| self.take(half)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
            self.skip(" ");
        }
        let point = if fraction.is_empty() { "" } else { "." };
        write!(out, " {hour:02}:{minute:02}:{second:02}{point}{fraction}").ok()?;

        let is_utc = ["Z", "UTC", "GMT"].into_iter().any(|name| self.take(name));
        if let Some(sign) = ["+", "-"].into_iter().find(|sign| self.take(sign)) {
            let hours = self.number(2, 2).or_else(|| self.number(1, 1))?;
            let minutes = if self.take(":") || !self.0.is_empty() { self.number(2, 2)? } else { 0 };
            write!(out, "{sign}{hours:02}:{minutes:02}").ok()?;
        } else if is_utc {
            out.push(b'Z');
        }
        self.0.is_empty().then_some(())
    }

    fn day(&mut self) -> Option<u32> {
        let day = self.number(1, 2)?;
        ["st", "nd", "rd", "th"].into_iter().find(|ending| self.take(ending));
        Some(day)
    }

    fn month(&mut self) -> Option<u32> {
        self.name(&MONTHS).map(|index| index as u32 + 1)
    }

    /// The index of a name, in full or by its first three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let length = self.0.bytes().take_while(u8::is_ascii_alphabetic).count();
        let (word, rest) = self.0.split_at(length);
        let starts_so =
            |name: &&str| name.get(..length).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let index = names.iter().position(starts_so).filter(|_| length >= 3)?;
        self.0 = rest;
        Some(index)
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let length = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(length);
        let number = digits.parse().ok().filter(|_| length >= least)?;
        self.0 = rest;
        Some(number)
    }

    fn take(&mut self, word: &str) -> bool {
        let rest =
            self.0.split_at_checked(word.len()).filter(|(it, _)| it.eq_ignore_ascii_case(word));
        rest.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Tells whether there was any of `characters` to skip.
    fn skip(&mut self, characters: &str) -> bool {
        let rest = self.0.trim_start_matches(|character| characters.contains(character));
        std::mem::replace(&mut self.0, rest).len() > rest.len()
    }
}

#[cfg(test)]
mod tests {
    use super::Spelling::*;
    use super::*;

    fn plain(spelling: Spelling, text: &str) -> String {
        let mut out = Vec::new();
        spelling
            .respell(text.as_bytes(), &mut out)
            .map_or("none".into(), |()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn each_spelling_gives_the_plain_one() {
        for (spelling, text, expected) in [
            (DecimalComma, "-1.234,50", "-1234.50"),
            (DecimalComma, "1\u{a0}234\u{a0}567", "1234567"),
            (DecimalComma, "1.5", "none"),
            (Thousands, "12,345.6", "12345.6"),
            (Thousands, "0,123", "none"),
            (DayFirst, "1/2/2024 3:04 pm", "2024-02-01 15:04:00"),
            (MonthFirst, "1/2/2024, 12:04:05 AM", "2024-01-02 00:04:05"),
            (MonthFirst, "01.02.2024", "2024-02-01"),
            (DayFirst, "Fri, 15 Mar 2024 03:04:05 GMT", "2024-03-15 03:04:05Z"),
            (DayFirst, "September 3rd, 2024", "2024-09-03"),
            (DayFirst, "15-MAR-2024", "2024-03-15"),
            (DayFirst, "2024年1月2日", "2024-01-02"),
            (DayFirst, "2024-01-02T03:04:05.6+0530", "2024-01-02 03:04:05.6+05:30"),
            (DayFirst, "2024-01-02 03:04:05 CET", "none"),
            (DayFirst, "1/2/24", "none"),
            (DayFirst, "2024.1.2", "none"),
        ] {
            assert_eq!(plain(spelling, text), expected, "{text}");
        }
    }

    #[test]
    fn the_plain_spelling_of_any_date_is_its_own() {
        let pieces = [
            "2024",
            "1",
            "02",
            "/",
            ".",
            "-",
            " ",
            ":",
            "30",
            "Mar",
            "年",
            "pm",
            "+",
            "é",
            "1/2/2024 ",
        ];
        let (mut random, mut dates) = (fastrand::Rng::with_seed(19), 0);
        for _ in 0..100_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let [.., date, _] = Spelling::ALL.map(|spelling| plain(spelling, &text));
            assert_eq!(plain(MonthFirst, &date), date, "{text}");
            dates += usize::from(date != "none");
        }
        assert!(dates > 10);
    }
}
