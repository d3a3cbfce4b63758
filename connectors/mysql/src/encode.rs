//! Rows of text and bytes, as lines for `LOAD DATA` and as the values of an `INSERT`.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use memchr::{memchr2_iter, memchr3, memchr3_iter};

/// In hexadecimal, which means the same under every `sql_mode`.
pub(super) const LINE_FORMAT: &str = "CHARACTER SET utf8mb4 FIELDS TERMINATED BY x'09' \
    ENCLOSED BY '' ESCAPED BY x'5c' LINES TERMINATED BY x'0a'";

/// What the server does with a value before it stores it: the SQL before it and after it.
pub(super) type Wrapper = (String, String);

/// One column, of `Utf8` or `Binary`.
pub(super) struct Values<'a> {
    bytes: &'a [u8],
    offsets: &'a [i32],
    nulls: Option<&'a NullBuffer>,
    is_binary: bool,
    /// Whether any value needs an escape in a line.
    has_separators: bool,
}

impl<'a> Values<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let is_binary = *array.data_type() == DataType::Binary;
        let (bytes, offsets) = match array.as_string_opt::<i32>() {
            Some(texts) => (texts.value_data(), texts.value_offsets()),
            None => (array.as_binary::<i32>().value_data(), array.as_binary().value_offsets()),
        };
        let used = &bytes[offsets[0] as usize..offsets[array.len()] as usize];
        let has_separators = memchr3(b'\\', b'\t', b'\n', used).is_some();
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Self { bytes, offsets, nulls, is_binary, has_separators }
    }

    #[inline(always)]
    fn get(&self, row: usize) -> Option<&'a [u8]> {
        let is_valid = self.nulls.is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize])
    }
}

/// Bytes go in hexadecimal, because MySQL wants the whole line to be valid text.
pub(super) fn push_line(out: &mut Vec<u8>, columns: &[Values<'_>], row: usize) {
    for column in columns {
        match column.get(row) {
            None => out.extend_from_slice(b"\\N"),
            Some(bytes) if column.is_binary => push_hex(out, bytes),
            Some(text) if column.has_separators => {
                push_escaped(
                    out,
                    text,
                    memchr3_iter(b'\\', b'\t', b'\n', text),
                    |byte| match byte {
                        b'\t' => *b"\\t",
                        b'\n' => *b"\\n",
                        _ => *b"\\\\",
                    },
                );
            }
            Some(text) => {
                push_first(out, &column.bytes[column.offsets[row] as usize..], text.len())
            }
        }
        out.push(b'\t');
    }
    out.pop();
    out.push(b'\n');
}

/// A copy of fixed size, cut back afterwards, is much cheaper than one of the right size.
#[inline(always)]
fn push_first(out: &mut Vec<u8>, bytes: &[u8], length: usize) {
    match bytes.first_chunk::<32>() {
        Some(chunk) if length <= chunk.len() => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}

/// How the server reads a literal.
#[derive(Clone, Copy)]
pub(super) struct Quoting {
    pub backslash_escapes: bool,
    /// Whether it takes `_binary'...'`, which is half as long as hexadecimal.
    pub raw_bytes: bool,
}

/// Numbers are quoted too: a long one is then not taken for a decimal.
pub(super) fn push_tuple(
    out: &mut Vec<u8>,
    columns: &[Values<'_>],
    wrappers: &[Option<Wrapper>],
    row: usize,
    quoting: Quoting,
) {
    let escaped = if quoting.backslash_escapes { b'\\' } else { b'\'' };
    out.push(b'(');
    for (column, wrapper) in columns.iter().zip(wrappers) {
        match column.get(row) {
            None => out.extend_from_slice(b"NULL"),
            Some(bytes) if column.is_binary && !quoting.raw_bytes => {
                out.extend_from_slice(b"x'");
                push_hex(out, bytes);
                out.push(b'\'');
            }
            Some(value) => {
                match wrapper {
                    Some((before, _)) => out.extend_from_slice(before.as_bytes()),
                    None if column.is_binary => out.extend_from_slice(b"_binary"),
                    None => {}
                }
                out.push(b'\'');
                push_escaped(out, value, memchr2_iter(b'\'', escaped, value), |byte| [byte; 2]);
                out.push(b'\'');
                wrapper.iter().for_each(|(_, after)| out.extend_from_slice(after.as_bytes()));
            }
        }
        out.push(b',');
    }
    out.pop();
    out.push(b')');
}

fn push_escaped(
    out: &mut Vec<u8>,
    value: &[u8],
    special: impl Iterator<Item = usize>,
    escape: impl Fn(u8) -> [u8; 2],
) {
    let mut start = 0;
    for at in special {
        out.extend_from_slice(&value[start..at]);
        out.extend(escape(value[at]));
        start = at + 1;
    }
    out.extend_from_slice(&value[start..]);
}

pub(super) fn push_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}
