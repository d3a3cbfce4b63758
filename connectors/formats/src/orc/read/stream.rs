//! One stream of a stripe: its bytes, decompressed a chunk at a time, and its runs.

use bytes::{Buf, Bytes};
use datax_arrow_engine::Result;

use super::error::corrupt;
use crate::block_codec::BlockCodec;
use crate::orc::integers::{MAX_RUN_BYTES, decode_bytes, decode_v1, decode_v2};
use crate::range_reader::RangeReader;

const HEADER_BYTES: u64 = 3;
const PLAIN_CHUNK: u64 = 64 << 10;

/// The codec, and the most that one chunk holds.
pub(super) type Compression = Option<(BlockCodec, usize)>;

/// The length of a chunk, and whether it is stored as it is.
fn chunk_header(bytes: &[u8]) -> Result<(usize, bool)> {
    let [a, b, c] = *bytes.first_chunk().ok_or_else(ends_early)?;
    let header = u32::from_le_bytes([a, b, c, 0]);
    Ok((header as usize >> 1, header & 1 == 1))
}

pub(super) fn decompress_all(
    compression: Compression,
    mut bytes: &[u8],
    limit: usize,
) -> Result<Vec<u8>> {
    let Some((codec, block_size)) = compression else { return Ok(bytes.to_vec()) };
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let (length, is_plain) = chunk_header(bytes)?;
        let chunk = bytes.split_off(..HEADER_BYTES as usize + length).ok_or_else(ends_early)?;
        match &chunk[HEADER_BYTES as usize..] {
            plain if is_plain => all.extend_from_slice(plain),
            packed => all.extend(codec.decompress(packed, block_size).map_err(corrupt)?),
        }
        if all.len() > limit {
            return Err(corrupt("its metadata is too large"));
        }
    }
    Ok(all)
}

fn ends_early() -> datax_arrow_engine::Error {
    corrupt("a stream ends before its values")
}

/// A writer may leave out a stream that is empty, which is what the default is.
#[derive(Default)]
pub(super) struct Stream {
    reader: Option<RangeReader>,
    compression: Compression,
    /// Where the next chunk starts in the file.
    position: u64,
    bytes: Bytes,
}

impl Stream {
    pub fn new(reader: RangeReader, compression: Compression) -> Self {
        Self {
            position: reader.range().start,
            reader: Some(reader),
            compression,
            bytes: Bytes::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reader.as_ref().is_none_or(|reader| reader.range().is_empty())
    }

    fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let Some(reader) = self.reader.as_mut().filter(|reader| self.position < reader.range().end)
        else {
            return Ok(None);
        };
        let Some((codec, block_size)) = self.compression else {
            let bytes = reader.bytes_from(self.position, PLAIN_CHUNK)?;
            let bytes = bytes.slice(..bytes.len().min(PLAIN_CHUNK as usize));
            self.position += bytes.len() as u64;
            return Ok(Some(bytes));
        };
        let (length, is_plain) = chunk_header(&reader.bytes_from(self.position, HEADER_BYTES)?)?;
        let whole = HEADER_BYTES as usize + length;
        let bytes = reader.bytes_from(self.position, whole as u64)?;
        if bytes.len() < whole {
            return Err(ends_early());
        }
        self.position += whole as u64;
        let chunk = bytes.slice(HEADER_BYTES as usize..whole);
        Ok(Some(if is_plain {
            chunk
        } else {
            codec.decompress(&chunk, block_size).map_err(corrupt)?.into()
        }))
    }

    /// Lets `decode` take from the next bytes, of which it gets `most` or all that are left.
    #[inline]
    pub fn decode<T>(
        &mut self,
        most: usize,
        decode: impl FnOnce(&mut &[u8]) -> Option<T>,
    ) -> Result<T> {
        while self.bytes.len() < most
            && let Some(chunk) = self.next_chunk()?
        {
            self.bytes =
                if self.bytes.is_empty() { chunk } else { [&*self.bytes, &*chunk].concat().into() };
        }
        let mut rest = &*self.bytes;
        let value = decode(&mut rest).ok_or_else(ends_early)?;
        self.bytes.advance(self.bytes.len() - rest.len());
        Ok(value)
    }

    /// The next `length` bytes. Memory is taken only for those that are there.
    pub fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(length.min(8 << 20));
        while out.len() < length {
            if self.bytes.is_empty() {
                self.bytes = self.next_chunk()?.ok_or_else(ends_early)?;
            }
            out.extend_from_slice(&self.bytes.split_to(self.bytes.len().min(length - out.len())));
        }
        Ok(out)
    }
}

type DecodeRun<T> = fn(&mut &[u8], &mut Vec<T>) -> Option<()>;

/// The values of a stream of runs, which can be looked at before they are taken.
pub(super) struct Runs<T> {
    stream: Stream,
    decode: DecodeRun<T>,
    values: Vec<T>,
    taken: usize,
}

impl<T> Runs<T> {
    fn new(stream: Stream, decode: DecodeRun<T>) -> Self {
        Self { stream, decode, values: Vec::new(), taken: 0 }
    }

    pub fn peek(&mut self, count: usize) -> Result<&[T]> {
        if self.values.len() - self.taken < count {
            self.values.drain(..std::mem::take(&mut self.taken));
            while self.values.len() < count {
                self.stream
                    .decode(MAX_RUN_BYTES, |input| (self.decode)(input, &mut self.values))?;
            }
        }
        Ok(&self.values[self.taken..self.taken + count])
    }

    pub fn take(&mut self, count: usize) -> Result<&[T]> {
        self.peek(count)?;
        self.taken += count;
        Ok(&self.values[self.taken - count..self.taken])
    }
}

impl Runs<u8> {
    pub fn bytes(stream: Stream) -> Self {
        Self::new(stream, decode_bytes)
    }
}

impl Runs<bool> {
    pub fn booleans(stream: Stream) -> Self {
        Self::new(stream, |input, out| {
            let mut bytes = Vec::new();
            decode_bytes(input, &mut bytes)?;
            out.extend(
                bytes.into_iter().flat_map(|byte| (0..8).map(move |bit| byte << bit >= 0x80)),
            );
            Some(())
        })
    }
}

impl Runs<i64> {
    pub fn integers(stream: Stream, is_v2: bool, is_signed: bool) -> Self {
        let decode: DecodeRun<i64> = match (is_v2, is_signed) {
            (true, true) => |input, out| decode_v2(input, true, out),
            (true, false) => |input, out| decode_v2(input, false, out),
            (false, true) => |input, out| decode_v1(input, true, out),
            (false, false) => |input, out| decode_v1(input, false, out),
        };
        Self::new(stream, decode)
    }
}
