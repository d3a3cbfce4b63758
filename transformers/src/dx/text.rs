//! The functions behind `dx_substr`, `dx_replace`, `dx_pad` and `dx_digest`.
//!
//! DataFusion's `substr`, `overlay` and `lpad` differ from them at the ends of the text and for null.
//! Positions are Java's, in UTF-16 units, so an emoji counts twice. Where that would cut one in half,
//! as DataX does, they count characters instead.

use std::ops::Range;

use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion_expr::ScalarUDF;
use md5::{Digest, Md5};
use sha1::Sha1;

use crate::function::function;

/// Far more than any key or code needs, and little enough to bound a batch.
pub(super) const LONGEST_PADDING: i64 = 1 << 16;

/// The bytes of `length` positions from `start`, cut at the end of the text.
pub(crate) fn span(text: &str, start: i64, length: i64) -> Result<Range<usize>, String> {
    let (Ok(from), Ok(length)) = (usize::try_from(start), usize::try_from(length)) else {
        return Err(format!("the position {start} or the length {length} is negative"));
    };
    let to = from.saturating_add(length);
    let found = match text.is_ascii() {
        true => (from <= text.len()).then(|| from..to.min(text.len())),
        false => {
            offsets(text, from..to, char::len_utf16).or_else(|| offsets(text, from..to, |_| 1))
        }
    };
    found.ok_or_else(|| format!("`{text:.60}` ends before position {start}"))
}

/// None if the start is past the end, or if either bound is inside a character.
fn offsets(text: &str, positions: Range<usize>, width: fn(char) -> usize) -> Option<Range<usize>> {
    let (mut characters, mut position) = (text.chars(), 0);
    let mut seek = |target: usize| {
        while position < target
            && let Some(character) = characters.next()
        {
            position += width(character);
        }
        (position, text.len() - characters.as_str().len())
    };
    let ((reached_start, start), (reached_end, end)) = (seek(positions.start), seek(positions.end));
    (reached_start == positions.start && reached_end <= positions.end).then_some(start..end)
}

pub(crate) fn substr() -> ScalarUDF {
    function("dx_substr", &[Utf8, Int64, Int64], Utf8, |call| {
        let (texts, starts, lengths) = (call.text(0), call.integer(1), call.integer(2));
        call.texts(|row, out| {
            let (Some(text), Some(start), Some(length)) =
                (texts.get(row), starts.get(row), lengths.get(row))
            else {
                return Ok(None);
            };
            out.push_str(&text[span(text, start, length)?]);
            Ok(Some(()))
        })
    })
}

pub(crate) fn replace() -> ScalarUDF {
    function("dx_replace", &[Utf8, Int64, Int64, Utf8], Utf8, |call| {
        let (texts, starts, lengths, news) =
            (call.text(0), call.integer(1), call.integer(2), call.text(3));
        call.texts(|row, out| {
            let (Some(text), Some(start), Some(length), Some(new)) =
                (texts.get(row), starts.get(row), lengths.get(row), news.get(row))
            else {
                return Ok(None);
            };
            let old = span(text, start, length)?;
            out.extend([&text[..old.start], new, &text[old.end..]]);
            Ok(Some(()))
        })
    })
}

pub(crate) fn pad() -> ScalarUDF {
    function("dx_pad", &[Utf8, Utf8, Int64, Utf8], Utf8, |call| {
        let (texts, sides, lengths, paddings) =
            (call.text(0), call.text(1), call.integer(2), call.text(3));
        call.texts(|row, out| {
            let (Some(side), Some(length), Some(padding)) =
                (sides.get(row), lengths.get(row), paddings.get(row))
            else {
                return Ok(None);
            };
            let on_left = check_padding(side, length, padding)?;
            let whole = texts.get(row).unwrap_or_default();
            let text = &whole[span(whole, 0, length)?];
            let mut missing = length - whole.encode_utf16().count() as i64;
            out.push_str(if on_left { "" } else { text });
            while missing > 0 {
                let piece = &padding[span(padding, 0, missing)?];
                out.push_str(piece);
                missing -= piece.encode_utf16().count() as i64;
            }
            out.push_str(if on_left { text } else { "" });
            Ok(Some(()))
        })
    })
}

/// Whether the padding goes on the left.
pub(super) fn check_padding(side: &str, length: i64, padding: &str) -> Result<bool, String> {
    match side {
        _ if padding.is_empty() => Err("the padding is empty".to_owned()),
        _ if !(0..=LONGEST_PADDING).contains(&length) => {
            Err(format!("the length {length} is not from 0 to {LONGEST_PADDING}"))
        }
        "l" | "L" => Ok(true),
        "r" | "R" => Ok(false),
        _ => Err(format!("the side `{side}` is neither `l` nor `r`")),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Hashing {
    is_md5: bool,
    digits: &'static [u8; 16],
}

impl Hashing {
    pub fn new(algorithm: &str, case: &str) -> Result<Self, String> {
        let is_md5 = algorithm.eq_ignore_ascii_case("md5");
        if !is_md5 && !algorithm.eq_ignore_ascii_case("sha1") {
            return Err(format!("`{algorithm}` is neither `md5` nor `sha1`"));
        }
        match case {
            _ if case.eq_ignore_ascii_case("toLowerCase") => {
                Ok(Self { is_md5, digits: b"0123456789abcdef" })
            }
            _ if case.eq_ignore_ascii_case("toUpperCase") => {
                Ok(Self { is_md5, digits: b"0123456789ABCDEF" })
            }
            _ => Err(format!("`{case}` is neither `toLowerCase` nor `toUpperCase`")),
        }
    }

    fn write(self, text: &str, out: &mut String) {
        let mut hex = |bytes: &[u8]| {
            let mut digits = [0; 40];
            for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(bytes) {
                *pair = [byte >> 4, byte & 15].map(|half| self.digits[usize::from(half)]);
            }
            out.push_str(str::from_utf8(&digits[..2 * bytes.len()]).unwrap_or_default());
        };
        if self.is_md5 { hex(&Md5::digest(text)) } else { hex(&Sha1::digest(text)) }
    }
}

pub(crate) fn digest() -> ScalarUDF {
    function("dx_digest", &[Utf8, Utf8, Utf8], Utf8, |call| {
        let (texts, algorithms, cases) = (call.text(0), call.text(1), call.text(2));
        let hashing = |row| Some(Hashing::new(algorithms.get(row)?, cases.get(row)?));
        let for_all = (algorithms.is_constant && cases.is_constant).then(|| hashing(0));
        call.texts(|row, out| {
            let Some(hashing) = for_all.clone().unwrap_or_else(|| hashing(row)) else {
                return Ok(None);
            };
            hashing?.write(texts.get(row).unwrap_or_default(), out);
            Ok(Some(()))
        })
    })
}
