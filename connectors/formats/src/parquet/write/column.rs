//! Encodes one flat column into pages, with a dictionary for as long as that pays.
//!
//! Every chunk starts with a dictionary. If its first values turn out too diverse, they are written
//! again plainly and the dictionary is dropped. If it merely grows too large, it stays for the pages
//! that use it, and later pages are plain.

use std::io;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::Buffer;
use arrow::compute::filter;
use datax_arrow_engine::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{Chunk, PageKind};
use super::codec::Compressor;
use super::group::{Column, Limits, RowGroup, SLICE_BYTES, Size};
use super::pieces::SpillFile;
use super::rle;
use crate::size::value_bytes;

/// The number of values after which a dictionary is first judged.
const SAMPLE: usize = 8192;

/// The most rows in a page, however little room they take.
const PAGE_ROWS: usize = 1 << 17;

/// What differs between the physical types. Arrays come without nulls.
pub(super) trait Values {
    const HAS_DICTIONARY: bool = true;

    /// Appends the values in the plain encoding.
    fn write_plain(&mut self, array: &dyn Array, out: &mut Plain) -> Result<()>;

    /// Enters the values in the dictionary, writes their indices, and tells their plain size.
    fn index(&mut self, array: &dyn Array, indices: &mut [u32]) -> Result<usize>;

    fn dictionary(&self) -> DictionarySize;

    /// Whether the first `seen` values show that a dictionary will not pay.
    fn is_diverse(&self, seen: usize) -> bool {
        self.dictionary().is_mostly_distinct(seen)
    }

    /// Appends the entries at `indices`, or all, in the plain encoding, and empties the dictionary.
    fn drain_dictionary(&mut self, indices: Option<&[u32]>, out: &mut Plain);

    /// Describes all that was encoded plainly since the last call, which includes the dictionary.
    fn take_statistics(&mut self, nulls: u64) -> Option<Statistics>;
}

#[derive(Clone, Copy, Default)]
pub(super) struct DictionarySize {
    pub entries: usize,
    /// In the plain encoding.
    pub bytes: usize,
    pub memory: usize,
}

impl DictionarySize {
    pub fn is_mostly_distinct(self, seen: usize) -> bool {
        self.entries > seen - seen / 20
    }
}

/// Plainly encoded values.
#[derive(Default)]
pub(super) struct Plain {
    pub bytes: Vec<u8>,
    /// A last value that is too large to copy. It ends the page.
    pub tail: Option<Buffer>,
}

pub(super) struct FlatColumn<V> {
    values: V,
    descriptor: ColumnDescPtr,
    limits: Limits,
    chunk: Chunk,
    uses_dictionary: bool,
    // The open page.
    rows: usize,
    nulls: usize,
    validity: BooleanBufferBuilder,
    indices: Vec<u32>,
    /// What `indices` stand for, in plain bytes.
    indexed_bytes: usize,
    plain: Plain,
}

impl<V: Values> FlatColumn<V> {
    pub fn new(values: V, descriptor: ColumnDescPtr, limits: Limits) -> Self {
        Self {
            values,
            descriptor,
            limits,
            chunk: Chunk::default(),
            uses_dictionary: V::HAS_DICTIONARY,
            rows: 0,
            nulls: 0,
            validity: BooleanBufferBuilder::new(0),
            indices: Vec::new(),
            indexed_bytes: 0,
            plain: Plain::default(),
        }
    }

    fn page_memory(&self) -> usize {
        size_of_val(&*self.indices) + self.plain.bytes.len() + self.rows / 8
    }

    fn is_page_full(&self) -> bool {
        self.page_memory() >= self.limits.page_bytes
            || self.rows >= PAGE_ROWS
            || self.plain.tail.is_some()
    }

    fn append_to_dictionary(&mut self, array: &dyn Array, codec: &mut Compressor) -> Result<()> {
        let start = self.indices.len();
        self.indices.resize(start + array.len(), 0);
        self.indexed_bytes += self.values.index(array, &mut self.indices[start..])?;
        let seen = self.indices.len();
        let is_due = self.chunk.is_empty() && (seen >= SAMPLE || self.is_page_full());
        let DictionarySize { bytes, memory, .. } = self.values.dictionary();
        if is_due && self.values.is_diverse(seen)
            || bytes.max(memory / 2) > self.limits.dictionary_bytes
        {
            self.end_dictionary(false, codec)?;
        }
        Ok(())
    }

    /// Drops the dictionary if no page needs it yet and it saves little. Otherwise writes it.
    fn end_dictionary(&mut self, is_last: bool, codec: &mut Compressor) -> Result<()> {
        let DictionarySize { entries, bytes, .. } = self.values.dictionary();
        let tolerance = if is_last { 0 } else { self.limits.page_bytes };
        if self.chunk.is_empty() && self.indexed_bytes <= bytes + bytes / 2 + tolerance {
            self.values.drain_dictionary(Some(&self.indices), &mut self.plain);
            self.indexed_bytes = 0;
        } else {
            self.end_page(codec)?;
            let mut plain = Plain::default();
            self.values.drain_dictionary(None, &mut plain);
            self.chunk.add_page(PageKind::Dictionary, entries, &[&plain.bytes], codec)?;
        }
        self.uses_dictionary = false;
        self.indices = Vec::new();
        Ok(())
    }

    fn end_page(&mut self, codec: &mut Compressor) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let mut levels = Vec::new();
        rle::levels(self.rows, self.nulls, self.validity.as_slice(), &mut levels);
        let kind = if self.uses_dictionary {
            rle::indices(&self.indices, self.values.dictionary().entries, &mut self.plain.bytes);
            PageKind::Indices
        } else {
            PageKind::Plain
        };
        let tail = self.plain.tail.take();
        let parts = [&levels, &self.plain.bytes, tail.as_deref().unwrap_or_default()];
        self.chunk.add_page(kind, self.rows, &parts, codec)?;
        self.chunk.nulls += self.nulls as u64;
        (self.rows, self.nulls, self.indexed_bytes) = (0, 0, 0);
        self.validity.truncate(0);
        self.indices.clear();
        self.plain.bytes.clear();
        self.plain.bytes.shrink_to(4 * self.limits.page_bytes);
        Ok(())
    }
}

impl<V: Values> Column for FlatColumn<V> {
    fn write(&mut self, array: &ArrayRef, codec: &mut Compressor) -> Result<()> {
        if self.uses_dictionary && value_bytes(array) > SLICE_BYTES {
            self.end_dictionary(false, codec)?;
        }
        let present = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                self.validity.append_buffer(nulls.inner());
                &filter(array, &BooleanArray::new(nulls.inner().clone(), None))?
            }
            None => {
                self.validity.append_n(array.len(), true);
                array
            }
        };
        self.rows += array.len();
        self.nulls += array.len() - present.len();
        match self.uses_dictionary {
            true => self.append_to_dictionary(present, codec)?,
            false => self.values.write_plain(present, &mut self.plain)?,
        }
        if self.is_page_full() {
            self.end_page(codec)?;
        }
        Ok(())
    }

    fn size(&self) -> Size {
        let dictionary = self.values.dictionary();
        let indices = self.indices.len() * rle::index_width(dictionary.entries) / 8;
        let open = indices + dictionary.bytes + self.plain.bytes.len();
        Size {
            encoded: self.chunk.len() + self.chunk.expected_size(open),
            memory: self.chunk.memory() + dictionary.memory + self.page_memory(),
        }
    }

    fn spill(&mut self, file: &mut SpillFile) -> io::Result<()> {
        self.chunk.spill(file)
    }

    fn flush(&mut self, group: &mut RowGroup<'_, '_>, codec: &mut Compressor) -> Result<()> {
        if self.uses_dictionary {
            self.end_dictionary(true, codec)?;
        }
        self.end_page(codec)?;
        self.uses_dictionary = V::HAS_DICTIONARY;
        let chunk = std::mem::take(&mut self.chunk);
        let statistics = self.values.take_statistics(chunk.nulls);
        chunk.append_to(group, self.descriptor.clone(), statistics, codec.codec())
    }
}
