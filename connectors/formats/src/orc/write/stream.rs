//! One stream of a stripe, compressed in chunks as it grows.

use datax_arrow_engine::Result;
use prost::Message;

use crate::block_codec::BlockCodec;
use crate::orc::integers::{encode_bytes, encode_v2};

pub(super) const BLOCK_BYTES: usize = 256 << 10;

/// Runs end with each group of rows, so a group starts at the first value of a run.
pub(super) struct Stream {
    codec: Option<BlockCodec>,
    stored: Vec<u8>,
    /// Not yet compressed. Without a codec, the whole stream.
    pending: Vec<u8>,
    /// Booleans that do not yet fill a byte, and their number.
    bits: (u8, u32),
}

impl Stream {
    pub fn new(codec: Option<BlockCodec>) -> Self {
        Self { codec, stored: Vec::new(), pending: Vec::new(), bits: (0, 0) }
    }

    /// Adds to `positions` how a reader finds what `write` is about to add.
    pub fn bytes(
        &mut self,
        positions: &mut Vec<u64>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        positions.extend(self.codec.map(|_| self.stored.len() as u64));
        positions.push(self.pending.len() as u64);
        write(&mut self.pending);
        self.compress(self.pending.len() / BLOCK_BYTES * BLOCK_BYTES)
    }

    pub fn integers(
        &mut self,
        positions: &mut Vec<u64>,
        values: &[i64],
        is_signed: bool,
    ) -> Result<()> {
        self.bytes(positions, |out| encode_v2(values, is_signed, out))?;
        positions.push(0);
        Ok(())
    }

    pub fn small_integers(&mut self, positions: &mut Vec<u64>, values: &[u8]) -> Result<()> {
        self.bytes(positions, |out| encode_bytes(values, out))?;
        positions.push(0);
        Ok(())
    }

    pub fn booleans(
        &mut self,
        positions: &mut Vec<u64>,
        values: impl Iterator<Item = bool>,
    ) -> Result<()> {
        let (mut byte, mut count) = self.bits;
        let mut whole = Vec::new();
        for value in values {
            (byte, count) = (byte << 1 | u8::from(value), (count + 1) % 8);
            whole.extend((count == 0).then_some(byte));
        }
        self.small_integers(positions, &whole)?;
        positions.push(std::mem::replace(&mut self.bits, (byte, count)).1.into());
        Ok(())
    }

    fn compress(&mut self, length: usize) -> Result<()> {
        let Some(codec) = self.codec else { return Ok(()) };
        for block in self.pending[..length].chunks(BLOCK_BYTES) {
            let packed = codec.compress(block)?;
            let (chunk, is_plain) =
                if packed.len() < block.len() { (&*packed, 0) } else { (block, 1) };
            self.stored.extend_from_slice(&(chunk.len() << 1 | is_plain).to_le_bytes()[..3]);
            self.stored.extend_from_slice(chunk);
        }
        self.pending.drain(..length);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if let (byte, count @ 1..) = self.bits {
            encode_bytes(&[byte << (8 - count)], &mut self.pending);
        }
        self.compress(self.pending.len())?;
        Ok(if self.codec.is_some() { self.stored } else { self.pending })
    }
}

pub(super) fn compressed(codec: Option<BlockCodec>, message: &impl Message) -> Result<Vec<u8>> {
    Stream { pending: message.encode_to_vec(), ..Stream::new(codec) }.finish()
}
