//! Takes the fields of an event off its front. `None` means that it is cut short.

use std::io::Read;

use datax_arrow_engine::{Error, MAX_ROW_BYTES};

#[derive(Clone, Copy)]
pub(super) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// A little-endian number of up to eight bytes.
    pub fn number(&mut self, width: usize) -> Option<u64> {
        self.take(width).map(little_endian)
    }

    /// A number whose first byte tells its width.
    pub fn packed(&mut self) -> Option<usize> {
        let number = match self.number(1)? {
            0xFC => self.number(2)?,
            0xFD => self.number(3)?,
            0xFE => self.number(8)?,
            short => short,
        };
        number.try_into().ok()
    }

    /// The bytes after a length of this `width`.
    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?.try_into().ok()?;
        self.take(length)
    }

    /// The bytes after a packed length.
    pub fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// What MariaDB has compressed, in a column or in an event: a byte of flags, the length, and zlib's data.
pub(super) fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    const IS_BARE: u8 = 8;
    let (flags, rest) = bytes.split_first()?;
    let (length, data) = rest.split_at_checked(usize::from(flags & 7))?;
    let (length, mut inflated) = (big_endian(length).min(MAX_ROW_BYTES as u64), Vec::new());
    let read = match flags & IS_BARE {
        0 => flate2::bufread::ZlibDecoder::new(data).take(length + 1).read_to_end(&mut inflated),
        _ => flate2::bufread::DeflateDecoder::new(data).take(length + 1).read_to_end(&mut inflated),
    };
    (read.ok()? as u64 == length).then_some(inflated)
}

pub(super) fn damaged() -> Error {
    Error::new("the binary log has an event that cannot be decoded")
}
