//! Fetches the pages of a row group through a small window for each column.
//!
//! No size that the file states is believed before it has been held against the footer, so a
//! corrupt page header cannot ask for gigabytes.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Buf, Bytes};
use datax_arrow_engine::{Error, Result};
use parquet::basic::PageType;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::SourceFile;
use crate::parquet::THRIFT_NEXT_I32;
use crate::range_reader::RangeReader;

/// Some writers understate the size of a chunk, which is harmless for pages up to this size.
const HARMLESS_PAGE: u64 = 8 << 20;

/// The column chunks that are read of one row group. Clones share them.
#[derive(Clone)]
pub(super) struct Pages(Arc<Shared>);

struct Shared {
    file_size: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the order of their places in the file, each with its uncompressed size.
    chunks: Vec<(RangeReader, u64)>,
    last_page_bytes: u64,
    store_error: Option<Error>,
}

impl Pages {
    pub fn new(
        file: &dyn SourceFile,
        chunks: &[&ColumnChunkMetaData],
        memory: usize,
    ) -> ParquetResult<Self> {
        let place = |chunk: &&ColumnChunkMetaData| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let start = u64::try_from(start).ok()?;
            let end = start + u64::try_from(chunk.compressed_size()).ok()?;
            Some((start..end, u64::try_from(chunk.uncompressed_size()).ok()?))
        };
        let outside = || invalid("a column lies outside the file");
        let mut places: Vec<_> =
            chunks.iter().map(place).collect::<Option<_>>().ok_or_else(outside)?;
        places.sort_by_key(|(range, _)| (range.start, range.end));
        let (ranges, sizes): (Vec<_>, Vec<_>) = places.into_iter().unzip();
        let readers = RangeReader::all(file, &ranges, memory).map_err(|_| outside())?;
        let state = State { chunks: readers.into_iter().zip(sizes).collect(), ..State::default() };
        Ok(Self(Arc::new(Shared { file_size: file.size(), state: Mutex::new(state) })))
    }

    /// What the store failed with, if it did. On its way through the crate, an error becomes text.
    pub fn check_store(&self) -> Result<()> {
        self.state().store_error.take().map_or(Ok(()), Err)
    }

    /// The number of values and the uncompressed bytes of each data page, from the headers alone.
    pub fn survey(&self, chunk: &ColumnChunkMetaData) -> ParquetResult<Vec<(u64, u64)>> {
        let mut reader = SerializedPageReader::new(Arc::new(self.clone()), chunk, 0, None)?;
        let mut pages = Vec::new();
        while let Some(page) = reader.peek_next_page()? {
            if let Some(values) = page.num_levels {
                pages.push((values as u64, self.state().last_page_bytes));
            }
            reader.skip_next_page()?;
        }
        Ok(pages)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes from `start` to the end of its window: at least `length`, if the chunk has them.
    fn fetch(&self, start: u64, length: u64) -> ParquetResult<(Bytes, u64)> {
        let state = &mut *self.state();
        let before = state.chunks.partition_point(|(reader, _)| reader.range().start <= start);
        let chunk =
            state.chunks[..before].last_mut().filter(|(reader, _)| start < reader.range().end);
        let (reader, size) = chunk.ok_or_else(|| invalid("a page lies outside its column"))?;
        let bytes = reader.bytes_from(start, length).map_err(|error| {
            state.store_error = Some(error);
            invalid("the store failed")
        })?;
        Ok((bytes, *size))
    }

    fn check_header(&self, start: u64) -> ParquetResult<()> {
        let (bytes, chunk_bytes) = self.fetch(start, 64)?;
        let (kind, size, values) =
            leading_fields(&bytes).ok_or_else(|| invalid("a page has no valid header"))?;
        let is_dictionary = kind == PageType::DICTIONARY_PAGE as u64;
        if size > chunk_bytes.max(HARMLESS_PAGE) || is_dictionary && values > 8 * size {
            return Err(invalid("a page claims more data than its column has"));
        }
        self.state().last_page_bytes = size;
        Ok(())
    }
}

fn invalid(cause: &str) -> ParquetError {
    ParquetError::General(cause.to_owned())
}

/// A page's type, uncompressed size and number of values, which start its header.
fn leading_fields(mut header: &[u8]) -> Option<(u64, u64, u64)> {
    fn next_i32(bytes: &mut &[u8]) -> Option<u64> {
        let rest = bytes.strip_prefix(&[THRIFT_NEXT_I32])?;
        let (digits, rest) = rest.split_at(rest.iter().take(10).position(|b| *b < 0x80)? + 1);
        *bytes = rest;
        Some(digits.iter().rfold(0, |sum, digit| sum << 7 | u64::from(digit & 0x7F)) >> 1)
    }
    let (kind, size) = (next_i32(&mut header)?, next_i32(&mut header)?);
    // The compressed size and perhaps a checksum come before the header of the page's own type.
    while next_i32(&mut header).is_some() {}
    let values = next_i32(&mut header.get(1..)?).unwrap_or_default();
    Some((kind, size.min(u32::MAX.into()), values))
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.file_size
    }
}

impl ChunkReader for Pages {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> ParquetResult<HeaderReader> {
        Ok(HeaderReader { pages: self.clone(), start, fetched: 0, bytes: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let (bytes, _) = self.fetch(start, length as u64)?;
        match length <= bytes.len() {
            true => Ok(bytes.slice(..length)),
            false => Err(invalid("a page runs past the end of its column")),
        }
    }
}

/// Reads one page header. The crate also opens it where there is none, and then reads nothing.
pub(super) struct HeaderReader {
    pages: Pages,
    start: u64,
    fetched: u64,
    bytes: Bytes,
}

impl Read for HeaderReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() {
            if self.fetched == 0 {
                self.pages.check_header(self.start)?;
            }
            self.bytes = self.pages.fetch(self.start + self.fetched, 1)?.0;
            self.fetched += self.bytes.len() as u64;
        }
        let length = out.len().min(self.bytes.len());
        self.bytes.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
