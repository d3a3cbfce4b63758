//! The bytes that give a delimited file its structure, and where its lines end.

use std::ops::Range;

use memchr::{memchr2, memmem};

/// The grammar of one file, over UTF-8.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// Never empty.
    pub delimiter: Vec<u8>,
    /// Never empty. Unset, CR, LF and CRLF all end a record.
    pub terminator: Option<Vec<u8>>,
    pub quote: Option<u8>,
    pub comment: Option<u8>,
    /// Whether a backslash escapes: inside quotes, or everywhere if there is no quote.
    pub backslash: bool,
    /// Whether spaces and tabs around a bare field are dropped.
    pub trim: bool,
    pub skip_empty: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            delimiter: vec![b','],
            terminator: None,
            quote: Some(b'"'),
            comment: None,
            backslash: false,
            trim: true,
            skip_empty: true,
        }
    }
}

impl Dialect {
    pub fn with_delimiter(&self, delimiter: &[u8]) -> Self {
        Self { delimiter: delimiter.to_vec(), ..self.clone() }
    }

    #[inline]
    pub(super) fn delimiter_starts(&self, bytes: &[u8]) -> bool {
        bytes.first() == self.delimiter.first()
            && self.delimiter.len() <= bytes.len()
            && self.delimiter.iter().zip(bytes).all(|(expected, byte)| expected == byte)
    }

    /// The length of the record terminator that `bytes` starts with.
    #[inline]
    pub(super) fn terminator_starting(&self, bytes: &[u8]) -> Option<usize> {
        match (&self.terminator, bytes) {
            (Some(terminator), _) => bytes.starts_with(terminator).then_some(terminator.len()),
            (None, [b'\r', b'\n', ..]) => Some(2),
            (None, [b'\r' | b'\n', ..]) => Some(1),
            (None, _) => None,
        }
    }

    /// The bytes that a record terminator can start with.
    pub(super) fn terminator_heads(&self) -> [u8; 2] {
        self.terminator.as_ref().map_or(*b"\r\n", |terminator| [terminator[0]; 2])
    }

    /// The first record terminator at or after `from`, quoted or not.
    pub fn find_terminator(&self, bytes: &[u8], from: usize) -> Option<Range<usize>> {
        let start = from
            + match &self.terminator {
                Some(terminator) => memmem::find(&bytes[from..], terminator)?,
                None => memchr2(b'\r', b'\n', &bytes[from..])?,
            };
        Some(start..start + self.terminator_starting(&bytes[start..])?)
    }

    /// Whether a field would start right after `bytes`, if these were outside quotes.
    pub(super) fn ends_with_separator(&self, bytes: &[u8]) -> bool {
        bytes.ends_with(&self.delimiter)
            || match &self.terminator {
                Some(terminator) => bytes.ends_with(terminator),
                None => matches!(bytes.last(), Some(b'\r' | b'\n')),
            }
    }

    /// Where the last `count` lines of `bytes` that are not blank start, if there is more before.
    pub fn footer_start(&self, bytes: &[u8], count: usize) -> Option<usize> {
        let mut start = bytes.len();
        let (mut end, mut found) = (start, 0);
        while found < count {
            let (before, length) = match &self.terminator {
                Some(terminator) => (memmem::rfind(&bytes[..end], terminator)?, terminator.len()),
                None => (memchr::memrchr2(b'\r', b'\n', &bytes[..end])?, 1),
            };
            start = before + length;
            found += usize::from(!bytes[start..end].trim_ascii().is_empty());
            end = before;
        }
        Some(start)
    }
}

pub(super) fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}
