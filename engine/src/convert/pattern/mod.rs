//! The date patterns of Java's `SimpleDateFormat`, with English names.
//!
//! Parsing is strict where Java is lenient: a date that does not exist is not rolled over, and
//! text after the pattern's end is not dropped.

mod parse;
mod print;

use std::fmt;
use std::str::FromStr;

pub(super) use print::push_iso_offset;

use crate::{Error, Result};

/// A pattern such as `yyyy-MM-dd HH:mm:ss`, compiled for parsing and printing.
#[derive(Clone, Debug, PartialEq)]
pub struct DatePattern {
    text: String,
    items: Vec<Item>,
    iso: Option<Iso>,
}

#[derive(Clone, Debug, PartialEq)]
enum Item {
    Literal(String),
    /// A pattern letter, and how often it is repeated.
    Field(u8, usize),
}

/// The patterns that have fast paths.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Iso {
    Date,
    /// With the byte between the date and the time.
    DateTime(u8),
}

const LETTERS: &str = "yYMLdDEuaHkKhmsSXZz";
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

impl DatePattern {
    /// Whether it has hours, minutes, seconds or a fraction.
    pub fn has_time(&self) -> bool {
        self.has_any(b"aHkKhmsS")
    }

    /// Whether it has a zone, and so describes an instant.
    pub fn has_zone(&self) -> bool {
        self.has_any(b"XZz")
    }

    pub(super) fn iso(&self) -> Option<Iso> {
        self.iso
    }

    fn has_any(&self, letters: &[u8]) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Field(l, _) if letters.contains(l)))
    }
}

impl Item {
    fn is_number(&self) -> bool {
        match self {
            Self::Field(b'M', count) => *count < 3,
            Self::Field(letter, _) => !b"EaXZz".contains(letter),
            Self::Literal(text) => text.starts_with(|c: char| c.is_ascii_digit()),
        }
    }
}

impl FromStr for DatePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |cause: &str| Error::new(format!("the date pattern `{text}` {cause}"));
        let (mut items, mut is_quoted) = (Vec::new(), false);
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !character.is_ascii_alphabetic() {
                match items.last_mut() {
                    Some(Item::Literal(literal)) => literal.push(character),
                    _ => items.push(Item::Literal(character.into())),
                }
            } else if LETTERS.contains(character) {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                // `Y` is Java's week year, which people write when they mean the year.
                let letter = match character {
                    'Y' => b'y',
                    'L' => b'M',
                    other => other as u8,
                };
                items.push(Item::Field(letter, count));
            } else {
                return Err(refuse(&format!("has the unknown letter `{character}`")).help(
                    "write it as `yyyy-MM-dd'T'HH:mm:ss.SSS`, with other letters in quotes",
                ));
            }
        }
        let iso = match text {
            "yyyy-MM-dd" => Some(Iso::Date),
            "yyyy-MM-dd HH:mm:ss" => Some(Iso::DateTime(b' ')),
            "yyyy-MM-dd'T'HH:mm:ss" => Some(Iso::DateTime(b'T')),
            _ => None,
        };
        let pattern = Self { text: text.to_owned(), items, iso };
        if is_quoted {
            Err(refuse("has a quote that is not closed").help("write `''` for a quote itself"))
        } else if text.starts_with('%') || !pattern.has_any(LETTERS.as_bytes()) {
            Err(refuse("is not in Java's notation").help("write it as `yyyy-MM-dd HH:mm:ss`"))
        } else if pattern.has_any(b"D") && pattern.has_any(b"M") && !pattern.has_any(b"d") {
            Err(refuse("has a month and `D`, the day of the year").help("the month's day is `dd`"))
        } else {
            Ok(pattern)
        }
    }
}

impl fmt::Display for DatePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

super::from_job_string!(DatePattern, "yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss.SSS");
