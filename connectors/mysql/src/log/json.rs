//! Prints MySQL's binary JSON letter for letter as the server does.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bytes::{Bytes, little_endian};
use super::values::{Moment, push_decimal, unpack_clock};

/// The server's own limit is 100.
const DEEPEST: usize = 128;

/// `None` if it is damaged.
pub(super) fn push_text(out: &mut Vec<u8>, document: &[u8]) -> Option<()> {
    // A column that may not be null starts empty.
    let Some((kind, value)) = document.split_first() else { return out.write_all(b"null").ok() };
    // Only a damaged one, whose members overlap, is printed so much longer.
    let end = out.len() + 16 * document.len() + 64;
    Printer { out, end }.value(*kind, value, 0)
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    end: usize,
}

impl Printer<'_> {
    fn value(&mut self, kind: u8, bytes: &[u8], depth: usize) -> Option<()> {
        let (out, mut bytes) = (&mut *self.out, Bytes(bytes));
        if depth > DEEPEST || out.len() > self.end {
            return None;
        }
        match kind {
            0..=3 => {
                return self.container(
                    kind < 2,
                    if kind.is_multiple_of(2) { 2 } else { 4 },
                    bytes.0,
                    depth,
                );
            }
            4 => out.write_all([&b"null"[..], b"true", b"false"].get(bytes.number(1)? as usize)?),
            5 => write!(out, "{}", bytes.number(2)? as i16),
            6 => write!(out, "{}", bytes.number(2)?),
            7 => write!(out, "{}", bytes.number(4)? as i32),
            8 => write!(out, "{}", bytes.number(4)?),
            9 => write!(out, "{}", bytes.number(8)? as i64),
            10 => write!(out, "{}", bytes.number(8)?),
            11 => return push_double(out, f64::from_bits(bytes.number(8)?)),
            12 => return push_string(out, counted(&mut bytes)?),
            15 => return push_opaque(out, bytes.number(1)?, counted(&mut bytes)?),
            _ => return None,
        }
        .ok()
    }

    /// Its count and its size, where each key is, and then each value or where that is, all in numbers of one `width`.
    fn container(
        &mut self,
        is_object: bool,
        width: usize,
        bytes: &[u8],
        depth: usize,
    ) -> Option<()> {
        let mut entries = Bytes(bytes);
        let (count, _size) = (entries.number(width)? as usize, entries.number(width)?);
        let mut keys = Bytes(entries.take(if is_object { count * (width + 2) } else { 0 })?);
        self.out.push(if is_object { b'{' } else { b'[' });
        for at in 0..count {
            self.out.extend_from_slice(if at == 0 { b"" } else { b", " });
            if is_object {
                let (start, length) = (keys.number(width)? as usize, keys.number(2)? as usize);
                push_string(self.out, bytes.get(start..start + length)?)?;
                self.out.extend_from_slice(b": ");
            }
            let (kind, entry) = (entries.number(1)? as u8, entries.take(width)?);
            let is_inline = matches!((kind, width), (4..=6, _) | (7 | 8, 4));
            let value =
                if is_inline { entry } else { bytes.get(little_endian(entry) as usize..)? };
            self.value(kind, value, depth + 1)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Some(())
    }
}

/// The bytes after a length of seven bits to a byte.
fn counted<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.number(1)?;
        length |= (byte & 0x7F) << shift;
        if byte < 0x80 {
            return bytes.take(length as usize);
        }
    }
    None
}

fn push_string(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(text).ok()?).ok()
}

/// It has an exponent only if that is beyond 15, and always shows that it is no integer.
fn push_double(out: &mut Vec<u8>, number: f64) -> Option<()> {
    let has_exponent =
        number != 0.0 && (number.abs() < 1e-15 || (number.abs() >= 1e15 && number.fract() == 0.0));
    let written = match has_exponent {
        true => write!(out, "{number:e}"),
        false if number.fract() == 0.0 => write!(out, "{number}.0"),
        false => write!(out, "{number}"),
    };
    written.ok()
}

/// A value of the SQL type with this `code`.
fn push_opaque(out: &mut Vec<u8>, code: u64, bytes: &[u8]) -> Option<()> {
    let packed = || Some(i64::from_le_bytes(bytes.try_into().ok()?));
    match code {
        246 => {
            let ([precision, scale], digits) = bytes.split_first_chunk()?;
            let mut start = out.len();
            push_decimal(out, digits, (*precision).into(), (*scale).into())?;
            start += usize::from(out[start] == b'-');
            let zeros = out[start..]
                .windows(2)
                .take_while(|pair| pair[0] == b'0' && pair[1] != b'.')
                .count();
            out.drain(start..start + zeros);
            Ok(())
        }
        7 | 10 | 12 => {
            let size = packed()?.unsigned_abs();
            let Moment { year, month, day, clock: [h, m, s], micros } =
                Moment::unpack(size >> 24, size & 0xFF_FFFF);
            match code {
                10 => write!(out, "\"{year:04}-{month:02}-{day:02}\""),
                _ => write!(
                    out,
                    "\"{year:04}-{month:02}-{day:02} {h:02}:{m:02}:{s:02}.{micros:06}\""
                ),
            }
        }
        11 => {
            let (sign, size) = (if packed()? < 0 { "-" } else { "" }, packed()?.unsigned_abs());
            let ([h, m, s], micros) = (unpack_clock(size >> 24), size & 0xFF_FFFF);
            write!(out, "\"{sign}{h:02}:{m:02}:{s:02}.{micros:06}\"")
        }
        253 => return push_string(out, bytes),
        _ => {
            let lines: Vec<String> = bytes.chunks(57).map(|line| STANDARD.encode(line)).collect();
            write!(out, "\"base64:type{code}:{}\"", lines.join("\\n"))
        }
    }
    .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `{"a": [true, 1.5], "b": "x"}`.
    const DOCUMENT: &[u8] = b"\0\x02\0\x28\0\x12\0\x01\0\x13\0\x01\0\x02\x14\0\x0c\x26\0ab\
        \x02\0\x12\0\x04\x01\0\x0b\x0a\0\0\0\0\0\0\0\xf8\x3f\x01x";

    #[test]
    fn a_document_is_printed_and_damage_never_panics() {
        let mut out = Vec::new();
        push_text(&mut out, DOCUMENT).unwrap();
        assert_eq!(out, br#"{"a": [true, 1.5], "b": "x"}"#);
        let mut random = fastrand::Rng::with_seed(9);
        for _ in datax_arrow_sql::fuzz::rounds(50_000) {
            let mut bytes = DOCUMENT.to_vec();
            for _ in 0..random.usize(1..5) {
                bytes[random.usize(..DOCUMENT.len())] =
                    [random.u8(..16), 246, random.u8(..)][random.usize(..3)];
            }
            out.clear();
            let _ = push_text(&mut out, &bytes);
            assert!(out.len() < 2000);
        }
    }
}
