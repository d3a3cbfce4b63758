//! Codecs that work on one block at a time, and the framing that Hadoop gives text files in them.

use std::io::{self, BufRead, Read, Write};

/// Hadoop's decoders have a buffer of 256 KiB, which must also hold a block that has grown.
const HADOOP_BLOCK: usize = 128 << 10;
const LARGEST_HADOOP_BLOCK: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BlockCodec {
    /// Without zlib's header and checksum.
    Deflate,
    Snappy,
    Lz4,
    Zstd,
}

impl BlockCodec {
    pub fn compress(self, block: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Deflate => {
                let level = flate2::Compression::new(3);
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), level);
                encoder.write_all(block)?;
                encoder.finish()
            }
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(block)?),
            Self::Lz4 => Ok(lz4_flex::block::compress(block)),
            Self::Zstd => zstd::bulk::compress(block, 1),
        }
    }

    /// Fails if the block holds more than `limit` bytes.
    pub fn decompress(self, block: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let too_long = || io::Error::other("a block is longer than it may be");
        let all_of = |decoder: &mut dyn Read| {
            let mut bytes = Vec::with_capacity(limit.min(8 * block.len()));
            decoder.take(limit as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > limit { Err(too_long()) } else { Ok(bytes) }
        };
        match self {
            Self::Deflate => all_of(&mut flate2::bufread::DeflateDecoder::new(block)),
            Self::Snappy if snap::raw::decompress_len(block)? > limit => Err(too_long()),
            Self::Snappy => Ok(snap::raw::Decoder::new().decompress_vec(block)?),
            Self::Lz4 => {
                let most = limit.min(block.len().saturating_mul(256));
                lz4_flex::block::decompress(block, most).map_err(io::Error::other)
            }
            Self::Zstd => all_of(&mut zstd::Decoder::with_buffer(block)?),
        }
    }
}

/// Reads blocks that each have their size, and then compressed pieces that each have theirs.
pub(super) struct HadoopReader<R> {
    codec: BlockCodec,
    input: R,
    piece: io::Cursor<Vec<u8>>,
    /// What the block's later pieces hold.
    missing: usize,
}

impl<R: BufRead> HadoopReader<R> {
    pub fn new(codec: BlockCodec, input: R) -> Self {
        Self { codec, input, piece: io::Cursor::default(), missing: 0 }
    }

    fn size(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        match u32::from_be_bytes(bytes) as usize {
            size @ ..=LARGEST_HADOOP_BLOCK => Ok(size),
            _ => Err(io::Error::other("it is not in Hadoop's blocks")),
        }
    }
}

impl<R: BufRead> Read for HadoopReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() {
            if self.missing > 0 {
                let mut compressed = vec![0; self.size()?];
                self.input.read_exact(&mut compressed)?;
                self.piece = io::Cursor::new(self.codec.decompress(&compressed, self.missing)?);
                self.missing -= self.piece.get_ref().len();
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.missing = self.size()?;
            }
        }
        self.piece.read(buffer)
    }
}

pub(super) struct HadoopWriter<W> {
    codec: BlockCodec,
    sink: W,
    block: Vec<u8>,
}

impl<W: Write> HadoopWriter<W> {
    pub fn new(codec: BlockCodec, sink: W) -> Self {
        Self { codec, sink, block: Vec::new() }
    }

    pub fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (head, rest) = bytes.split_at(bytes.len().min(HADOOP_BLOCK - self.block.len()));
            self.block.extend_from_slice(head);
            if self.block.len() == HADOOP_BLOCK {
                self.end_block()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        let compressed = self.codec.compress(&self.block)?;
        let sizes = [self.block.len(), compressed.len()].map(|size| (size as u32).to_be_bytes());
        self.block.clear();
        self.sink.write_all(sizes.as_flattened())?;
        self.sink.write_all(&compressed)
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        Ok(self.sink)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_back_and_a_cut_one_fails() {
        let mut random = fastrand::Rng::with_seed(3);
        for codec in [BlockCodec::Snappy, BlockCodec::Lz4, BlockCodec::Deflate, BlockCodec::Zstd] {
            let text: Vec<u8> = (0..random.usize(1..400_000)).map(|_| random.u8(..4)).collect();
            let mut writer = HadoopWriter::new(codec, Vec::new());
            text.chunks(70_001).for_each(|chunk| writer.write_all(chunk).unwrap());
            let file = writer.finish().unwrap();
            let read = |bytes: &[u8]| {
                let mut back = Vec::new();
                HadoopReader::new(codec, bytes).read_to_end(&mut back).map(|_| back)
            };
            assert!(read(&file).unwrap() == text);
            assert!(read(&file[..file.len() - 1]).is_err());
            assert!(codec.decompress(&codec.compress(&text).unwrap(), text.len() - 1).is_err());
        }
    }
}
