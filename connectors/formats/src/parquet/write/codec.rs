//! Compresses pages. A page comes in parts and leaves in pieces, so a huge one is never copied.

use std::io::{self, Read, Write};

use flate2::write::GzEncoder;
use parquet::basic::Compression;
use schemars::JsonSchema;
use serde::Deserialize;
use zstd::zstd_safe::CCtx;

use super::rle::varint;

const SNAPPY_BLOCK: usize = 1 << 16;

/// Hadoop's LZ4 decoder, which Spark and Hive use, fails on a block of over 256 KiB.
const LZ4_LARGEST_BLOCK: usize = 240 << 10;
const LZ4_BLOCK: usize = 32 << 10;
const LZ4_LAST_BLOCK: usize = 33 << 10;

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// Fast, and read by everything.
    #[default]
    Snappy,
    /// Smaller files for a little more time.
    Zstd,
    /// Small files, slowly.
    Gzip,
    /// LZ4 in Hadoop's framing, which Spark and Hive read and DuckDB does not.
    Lz4,
    /// No compression.
    #[serde(alias = "uncompressed", alias = "")]
    None,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        match codec {
            Codec::Snappy => Self::SNAPPY,
            Codec::Zstd => Self::ZSTD(Default::default()),
            Codec::Gzip => Self::GZIP(Default::default()),
            Codec::Lz4 => Self::LZ4,
            Codec::None => Self::UNCOMPRESSED,
        }
    }
}

/// A codec with its working memory, which all columns of a file share.
pub(super) enum Compressor {
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Zstd(CCtx<'static>),
    Gzip,
    Lz4,
    None,
}

impl Compressor {
    pub fn new(codec: Codec) -> Self {
        match codec {
            Codec::Snappy => Self::Snappy(
                Box::new(snap::raw::Encoder::new()),
                vec![0; snap::raw::max_compress_len(SNAPPY_BLOCK)],
            ),
            Codec::Zstd => Self::Zstd(CCtx::create()),
            Codec::Gzip => Self::Gzip,
            Codec::Lz4 => Self::Lz4,
            Codec::None => Self::None,
        }
    }

    pub fn codec(&self) -> Codec {
        match self {
            Self::Snappy(..) => Codec::Snappy,
            Self::Zstd(_) => Codec::Zstd,
            Self::Gzip => Codec::Gzip,
            Self::Lz4 => Codec::Lz4,
            Self::None => Codec::None,
        }
    }

    pub fn compress(&mut self, parts: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
        let write_to = |out: &mut dyn Write| parts.iter().try_for_each(|p| out.write_all(p));
        match self {
            Self::Snappy(encoder, scratch) => snappy(parts, out, |block, out| {
                let end = encoder.compress(block, scratch)?;
                let own_length = scratch.iter().take_while(|byte| **byte >= 0x80).count() + 1;
                out.write_all(&scratch[own_length..end])
            }),
            Self::Zstd(context) => {
                let mut encoder = zstd::Encoder::with_context(out, context);
                encoder.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(1))?;
                encoder.set_pledged_src_size(Some(total_len(parts) as u64))?;
                write_to(&mut encoder)?;
                encoder.finish().map(drop)
            }
            Self::Gzip => {
                let mut encoder = GzEncoder::new(out, flate2::Compression::default());
                write_to(&mut encoder)?;
                encoder.finish().map(drop)
            }
            Self::Lz4 => hadoop_lz4(parts, out),
            Self::None => write_to(out),
        }
    }

    /// As [`Self::compress`], for bytes that are not expected to shrink.
    pub fn store(&mut self, parts: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Snappy(..) => snappy(parts, out, |block, out| {
                const LONG_LITERAL: u8 = 61 << 2;
                let [low, high] = ((block.len() - 1) as u16).to_le_bytes();
                out.write_all(&[LONG_LITERAL, low, high])?;
                out.write_all(block)
            }),
            _ => self.compress(parts, out),
        }
    }
}

pub(super) fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

/// A Snappy stream is its length, then literals and copies, which can be made block by block.
fn snappy<W: Write>(
    parts: &[&[u8]],
    out: &mut W,
    mut write_block: impl FnMut(&[u8], &mut W) -> io::Result<()>,
) -> io::Result<()> {
    let mut length = Vec::new();
    varint(total_len(parts), &mut length);
    out.write_all(&length)?;
    let mut blocks = parts.iter().flat_map(|part| part.chunks(SNAPPY_BLOCK));
    blocks.try_for_each(|block| write_block(block, out))
}

/// Writes LZ4 blocks, each after its two sizes.
fn hadoop_lz4(parts: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
    let (total, mut parts) = (total_len(parts), parts.to_vec());
    let mut write_block = |size: usize, encode: fn(&[u8]) -> Vec<u8>| {
        let mut block = Vec::with_capacity(size);
        for part in &mut parts {
            part.take((size - block.len()) as u64).read_to_end(&mut block)?;
        }
        let encoded = encode(&block);
        out.write_all([size, encoded.len()].map(|n| (n as u32).to_be_bytes()).as_flattened())?;
        out.write_all(&encoded)
    };
    if total <= LZ4_LARGEST_BLOCK {
        return write_block(total, lz4_flex::block::compress);
    }
    let compressed = total - LZ4_LAST_BLOCK;
    for start in (0..compressed).step_by(LZ4_BLOCK) {
        write_block(LZ4_BLOCK.min(compressed - start), lz4_flex::block::compress)?;
    }
    // The `parquet` crate stops reading at a block that is longer than all that follows it, so the
    // last one is made the longest: a single literal.
    write_block(LZ4_LAST_BLOCK, |block| {
        let more = block.len() - 15;
        [&[0xF0], &*vec![0xFF; more / 255], &[(more % 255) as u8], block].concat()
    })
}
