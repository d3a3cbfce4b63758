//! The whole grammar, one record at a time. It defines what every faster path must give.
//!
//! It is the grammar of javacsv, DataX's parser, but for two faults that javacsv passes over: text
//! after a closing quote, and a quote that is never closed.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};

use super::dialect::{Dialect, is_blank};
use super::field::{Fault, MAX_FIELDS, Span};

/// What stands at the start of a record.
#[derive(Debug)]
pub enum Scanned {
    /// The bytes that have not been read yet decide.
    Incomplete,
    /// A blank line or a comment, which ends here.
    Skipped(usize),
    /// A record, which ends here.
    Record(usize, Option<Fault>),
}

/// What follows a field, and where the bytes after it start.
enum Separator {
    Field(usize),
    Record(usize),
}

/// Reads records out of `bytes`, and changes nothing.
pub struct Parser<'a> {
    pub dialect: &'a Dialect,
    pub bytes: &'a [u8],
    /// Whether the input ends where `bytes` does.
    pub is_last: bool,
}

impl Parser<'_> {
    /// Reads the record at `start`. `field` gets each value and whether it needs [`unescape`].
    pub fn record(&self, start: usize, field: impl FnMut(Span, bool)) -> Scanned {
        self.complete_record(start, field).unwrap_or(Scanned::Incomplete)
    }

    fn complete_record(&self, start: usize, mut field: impl FnMut(Span, bool)) -> Option<Scanned> {
        let Self { dialect, bytes, .. } = *self;
        let first = *bytes.get(self.skip_blanks(start)).or(bytes.get(start))?;
        let is_empty = dialect.terminator_starting(&bytes[start..]).is_some();
        if (is_empty && dialect.skip_empty) || Some(first) == dialect.comment {
            return Some(Scanned::Skipped(self.line_end(start)?.end));
        }
        let (mut at, mut index, mut fault) = (start, 0, None);
        loop {
            at = self.skip_blanks(at);
            let (value, escaped, separator) = match dialect.quote {
                Some(quote) if bytes.get(at) == Some(&quote) => {
                    let Some((close, escaped)) = self.closing_quote(at + 1, quote) else {
                        return self.is_last.then(|| self.unclosed(at, field))?;
                    };
                    let (end, _, separator) = self.field_end(close + 1)?;
                    if bytes[close + 1..end].iter().copied().all(is_blank) {
                        (at + 1..close, escaped, separator)
                    } else if self.opens_a_later_field(at + 1..close, quote) {
                        return self.unclosed(at, field);
                    } else {
                        fault = fault.or(Some(Fault::AfterQuote(index)));
                        (at..end, false, separator)
                    }
                }
                _ => {
                    let (mut end, escaped, separator) = self.field_end(at)?;
                    while dialect.trim && end > at && is_blank(bytes[end - 1]) {
                        end -= 1;
                    }
                    (at..end, escaped, separator)
                }
            };
            match index < MAX_FIELDS {
                true => field(value.into(), escaped),
                false => fault = Some(Fault::TooWide),
            }
            index += 1;
            match separator {
                Separator::Field(next) => at = next,
                Separator::Record(end) => return Some(Scanned::Record(end, fault)),
            }
        }
    }

    /// A row with an unclosed quote ends with the line of that quote, and costs no other row.
    fn unclosed(&self, quote: usize, mut field: impl FnMut(Span, bool)) -> Option<Scanned> {
        let line_end = self.line_end(quote)?;
        field((quote..line_end.start).into(), false);
        Some(Scanned::Record(line_end.end, Some(Fault::Unclosed)))
    }

    /// Whether the quote after `content`, which has text behind it, stands at the start of a field
    /// on a later line. It then opens that field, and the quote before `content` was never closed.
    fn opens_a_later_field(&self, content: Range<usize>, quote: u8) -> bool {
        let mut before = &self.bytes[content];
        while !self.dialect.ends_with_separator(before) {
            match before.split_last() {
                Some((&last, rest)) if last == quote || is_blank(last) => before = rest,
                _ => return false,
            }
        }
        self.dialect.find_terminator(before, 0).is_some()
    }

    #[inline]
    fn skip_blanks(&self, mut at: usize) -> usize {
        while self.dialect.trim
            && self.bytes.get(at).copied().is_some_and(is_blank)
            && !self.dialect.delimiter_starts(&self.bytes[at..])
            && self.dialect.terminator_starting(&self.bytes[at..]).is_none()
        {
            at += 1;
        }
        at
    }

    /// The quote that closes a value which starts at `at`, and whether the value has escapes.
    fn closing_quote(&self, mut at: usize, quote: u8) -> Option<(usize, bool)> {
        let mut escaped = false;
        loop {
            let rest = self.bytes.get(at..)?;
            let is_escape = if self.dialect.backslash {
                at += memchr2(quote, b'\\', rest)?;
                self.bytes[at] != quote
            } else {
                at += memchr(quote, rest)?;
                self.bytes.get(at + 1) == Some(&quote)
            };
            if !is_escape {
                return Some((at, escaped));
            }
            (at, escaped) = (at + 2, true);
        }
    }

    /// The end of the bare text at `at`, whether that has escapes, and what follows it.
    #[inline]
    fn field_end(&self, mut at: usize) -> Option<(usize, bool, Separator)> {
        let Self { dialect, bytes, .. } = *self;
        let (delimiter, [cr, lf]) = (dialect.delimiter[0], dialect.terminator_heads());
        let escapes = dialect.backslash && dialect.quote.is_none();
        let mut escaped = false;
        loop {
            let rest = &bytes[at.min(bytes.len())..];
            let found = match escapes {
                true => rest.iter().position(|byte| [delimiter, cr, lf, b'\\'].contains(byte)),
                false => memchr3(delimiter, cr, lf, rest),
            };
            let Some(found) = found else {
                let end = bytes.len();
                return self.is_last.then_some((end, escaped, Separator::Record(end)));
            };
            at += found;
            if let Some(length) = dialect.terminator_starting(&bytes[at..]) {
                return Some((at, escaped, Separator::Record(self.settled(at..at + length)?.end)));
            } else if dialect.delimiter_starts(&bytes[at..]) {
                return Some((at, escaped, Separator::Field(at + dialect.delimiter.len())));
            } else if escapes && bytes[at] == b'\\' {
                (at, escaped) = (at + 1, true);
            }
            at += 1;
        }
    }

    /// The terminator of the line that `at` is in. At the end of the input it is empty.
    pub fn line_end(&self, at: usize) -> Option<Range<usize>> {
        match self.dialect.find_terminator(self.bytes, at) {
            Some(terminator) => self.settled(terminator),
            None => self.is_last.then_some(self.bytes.len()..self.bytes.len()),
        }
    }

    /// A CR at the very end may be half of a CRLF.
    fn settled(&self, terminator: Range<usize>) -> Option<Range<usize>> {
        (self.is_last || self.bytes[terminator.start..] != *b"\r").then_some(terminator)
    }
}

/// Replaces the escapes of `value` in place, and gives its new length. Spaces fill the rest.
pub fn unescape(value: &mut [u8], dialect: &Dialect) -> usize {
    let length = match dialect.quote {
        Some(quote) if !dialect.backslash => undouble(value, quote),
        // Hive and MySQL write their null this way, also where a backslash escapes.
        _ if value == br"\N" => value.len(),
        _ => without_backslashes(value),
    };
    value[length..].fill(b' ');
    length
}

/// JSON has a quote every few bytes. So a stretch after each is copied with no branch on its bytes.
fn undouble(value: &mut [u8], quote: u8) -> usize {
    const STRETCH: usize = 128;
    let (mut read, mut written, mut is_escaped) = (0, 0, false);
    while read < value.len() {
        if !is_escaped {
            let plain = memchr(quote, &value[read..]).unwrap_or(value.len() - read);
            value.copy_within(read..read + plain, written);
            (read, written) = (read + plain, written + plain);
        }
        let end = value.len().min(read + STRETCH);
        let (mut kept, mut count) = ([0; STRETCH], 0);
        for &byte in &value[read..end] {
            kept[count % STRETCH] = byte;
            is_escaped = (byte == quote) & !is_escaped;
            count += usize::from(!is_escaped);
        }
        value[written..written + count].copy_from_slice(&kept[..count]);
        (read, written) = (end, written + count);
    }
    written
}

fn without_backslashes(value: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    loop {
        let plain = memchr(b'\\', &value[read..]).unwrap_or(value.len() - read);
        value.copy_within(read..read + plain, written);
        (read, written) = (read + plain + 1, written + plain);
        let Some(&next) = value.get(read) else { return written };
        match escaped_character(&value[read..]) {
            // No character is longer than its escape.
            Some((character, length)) => {
                written += character.encode_utf8(&mut value[written..]).len();
                read += length;
            }
            None => {
                value[written] = next;
                (read, written) = (read + 1, written + 1);
            }
        }
    }
}

/// The character that `text` stands for after a backslash, and how many bytes spell it.
fn escaped_character(text: &[u8]) -> Option<(char, usize)> {
    let number = |digits: Range<usize>, radix: u32| {
        let digit =
            |value: u32, byte: &u8| Some(value * radix + char::from(*byte).to_digit(radix)?);
        Some((text.get(digits.clone())?.iter().try_fold(0, digit)?, digits.end))
    };
    let (code, length) = match text.first()? {
        b'a' => (0x07, 1),
        b'b' => (0x08, 1),
        b't' => (0x09, 1),
        b'n' => (0x0a, 1),
        b'v' => (0x0b, 1),
        b'f' => (0x0c, 1),
        b'r' => (0x0d, 1),
        b'e' => (0x1b, 1),
        b'0'..=b'7' => number(0..3, 8)?,
        b'o' | b'O' => number(1..4, 8)?,
        b'd' | b'D' => number(1..4, 10)?,
        b'x' | b'X' => number(1..3, 16)?,
        b'u' | b'U' => match number(1..5, 16)? {
            (high @ 0xd800..0xdc00, _) if text[5..].starts_with(br"\u") => {
                let units = [high as u16, number(7..11, 16)?.0 as u16];
                (char::decode_utf16(units).next()?.ok()?.into(), 11)
            }
            single => single,
        },
        _ => return None,
    };
    Some((char::from_u32(code)?, length))
}
