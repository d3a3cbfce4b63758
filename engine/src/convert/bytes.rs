//! The ways to spell bytes as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// How text stands for bytes.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum ByteEncoding {
    /// They are the text itself, in the job's `encoding`.
    #[default]
    Text,
    /// Base64, with padding.
    Base64,
    /// `\x` and two digits for each byte, as in PostgreSQL. Any other text is read as itself.
    Hex,
}

impl ByteEncoding {
    /// Whether `text` spells bytes as [`Self::Hex`] does.
    pub fn is_hex(text: &[u8]) -> bool {
        text.strip_prefix(br"\x").is_some_and(|digits| {
            digits.len().is_multiple_of(2) && digits.iter().all(u8::is_ascii_hexdigit)
        })
    }
}

pub(super) fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    out.extend_from_slice(br"\x");
    for byte in bytes {
        out.extend([DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
    }
}

/// `text` has passed [`ByteEncoding::is_hex`].
pub(super) fn decode_hex(text: &[u8], out: &mut Vec<u8>) {
    let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
    out.extend(text[2..].chunks(2).map(|pair| value(pair[0]) << 4 | value(pair[1])));
}

pub(super) fn push_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room for all of it");
}

pub(super) fn decode_base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    BASE64_STANDARD.decode_vec(text, out).map_err(|_| {
        "is not Base64; to store the text itself, give the column the type `string`".to_owned()
    })
}
