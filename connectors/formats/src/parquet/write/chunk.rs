//! The finished pages of one column in the open row group, and their way into the file.

use std::io::{self, Write};

use datax_arrow_engine::{Error, Result};
use parquet::basic::{Encoding, PageType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::codec::{Codec, Compressor, total_len};
use super::group::RowGroup;
use super::pieces::{Pieces, SpillFile};
use super::rle::varint;
use crate::parquet::{THRIFT_NEXT_I32, from_parquet};

/// After a page that would not shrink, this many are stored without trying.
const PAGES_NOT_TRIED: u8 = 7;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum PageKind {
    Dictionary,
    Indices,
    Plain,
}

impl PageKind {
    /// `PLAIN_DICTIONARY` is the name that readers of every age know.
    fn encoding(self) -> Encoding {
        match self {
            Self::Dictionary | Self::Indices => Encoding::PLAIN_DICTIONARY,
            Self::Plain => Encoding::PLAIN,
        }
    }
}

#[derive(Default)]
pub(super) struct Chunk {
    pub nulls: u64,
    rows: usize,
    pieces: Pieces,
    uncompressed: usize,
    dictionary_bytes: usize,
    encodings: Vec<Encoding>,
    pages_not_tried: u8,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    pub fn memory(&self) -> usize {
        self.pieces.memory()
    }

    pub fn spill(&mut self, file: &mut SpillFile) -> io::Result<()> {
        self.pieces.spill(file)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What `bytes` more will come to if they compress as the pages so far did.
    pub fn expected_size(&self, bytes: usize) -> usize {
        (bytes * self.len()).checked_div(self.uncompressed).unwrap_or(bytes)
    }

    /// Adds a page of `count` rows or entries. A dictionary goes before all other pages.
    pub fn add_page(
        &mut self,
        kind: PageKind,
        count: usize,
        parts: &[&[u8]],
        compressor: &mut Compressor,
    ) -> Result<()> {
        let size = total_len(parts);
        let mut body = Pieces::default();
        if kind != PageKind::Dictionary && self.pages_not_tried > 0 {
            self.pages_not_tried -= 1;
            compressor.store(parts, &mut body)?;
        } else {
            compressor.compress(parts, &mut body)?;
            let least_gain = if kind == PageKind::Indices { size / 16 } else { size / 64 };
            let has_shrunk = kind == PageKind::Dictionary || body.len() <= size - least_gain;
            self.pages_not_tried = if has_shrunk { 0 } else { PAGES_NOT_TRIED };
        }
        if size.max(body.len()) > i32::MAX as usize {
            return Err(Error::new(format!("a value of {size} bytes does not fit a Parquet page")));
        }
        let mut page = Pieces::default();
        page.write_all(&header(kind, count, size, body.len()))?;
        self.uncompressed += page.len() + size;
        page.append(body);
        if kind == PageKind::Dictionary {
            self.dictionary_bytes = page.len();
            std::mem::swap(&mut self.pieces, &mut page);
        } else {
            self.rows += count;
        }
        self.pieces.append(page);
        if !self.encodings.contains(&kind.encoding()) {
            self.encodings.push(kind.encoding());
        }
        Ok(())
    }

    pub fn append_to(
        mut self,
        group: &mut RowGroup<'_, '_>,
        descriptor: ColumnDescPtr,
        statistics: Option<Statistics>,
        codec: Codec,
    ) -> Result<()> {
        self.encodings.push(Encoding::RLE);
        let mut metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(codec.into())
            .set_encodings(self.encodings)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(self.pieces.len() as i64)
            .set_total_uncompressed_size(self.uncompressed as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64);
        if let Some(statistics) = statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let close = ColumnCloseResult {
            bytes_written: self.pieces.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build().map_err(from_parquet)?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&self.pieces, close).map_err(from_parquet)
    }
}

/// A `PageHeader` in Thrift's compact form. The crate's own wants the page in one allocation.
fn header(kind: PageKind, count: usize, size: usize, compressed: usize) -> Vec<u8> {
    fn fields(values: &[usize], out: &mut Vec<u8>) {
        for value in values {
            out.push(THRIFT_NEXT_I32);
            varint(value << 1, out);
        }
    }
    const STRUCT: u8 = 0x0C;
    let (encoding, levels) = (kind.encoding() as usize, Encoding::RLE as usize);
    let mut out = Vec::with_capacity(32);
    if kind == PageKind::Dictionary {
        fields(&[PageType::DICTIONARY_PAGE as usize, size, compressed], &mut out);
        out.push((7 - 3) << 4 | STRUCT);
        fields(&[count, encoding], &mut out);
    } else {
        fields(&[PageType::DATA_PAGE as usize, size, compressed], &mut out);
        out.push((5 - 3) << 4 | STRUCT);
        fields(&[count, encoding, levels, levels], &mut out);
    }
    out.extend([0, 0]);
    out
}
