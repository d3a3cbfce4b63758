//! The keys that a window of changes has deleted, between the files that it has added.

use std::io::{BufReader, Read, Seek, SeekFrom, Write};

use arrow::array::ArrayRef;
use datax_arrow_engine::Result;
use tempfile::SpooledTempFile;

use super::key_range::KeyRange;
use crate::iceberg::read::Keys;
use crate::iceberg::spec::Column;

const HELD_BYTES: usize = 16 << 20;
const KEY_BYTES: u64 = 16;

pub(super) struct Deletes {
    pub keys: Keys,
    pub range: KeyRange,
    pub layers: Vec<Layer>,
    spool: SpooledTempFile,
}

/// Keys that are gone from the table, and from the first so many new `files`.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub files: usize,
    first: u64,
    count: u64,
}

impl Default for Deletes {
    fn default() -> Self {
        let spool = SpooledTempFile::new(HELD_BYTES);
        Self { keys: Keys::default(), range: KeyRange::default(), layers: Vec::new(), spool }
    }
}

impl Deletes {
    pub fn count(&self) -> u64 {
        self.layers.last().map_or(0, |layer| layer.first + layer.count)
    }

    /// `arrays` are the values of the `key`.
    pub fn add(&mut self, arrays: &[ArrayRef], key: &[Column], files: usize) -> Result<()> {
        let (keys, first) = (self.keys.of(arrays, key)?, self.count());
        self.range.widen(arrays, key)?;
        self.spool.seek(SeekFrom::Start(first * KEY_BYTES))?;
        self.spool.write_all(&Vec::from_iter(keys.iter().flat_map(|key| key.to_le_bytes())))?;
        self.layers.push(Layer { files, first, count: keys.len() as u64 });
        Ok(())
    }

    pub fn read(&mut self, layer: Layer, mut take: impl FnMut(u128)) -> Result<()> {
        self.spool.seek(SeekFrom::Start(layer.first * KEY_BYTES))?;
        let (mut spool, mut key) = (BufReader::new(&mut self.spool), [0; KEY_BYTES as usize]);
        for _ in 0..layer.count {
            spool.read_exact(&mut key)?;
            take(u128::from_le_bytes(key));
        }
        Ok(())
    }
}
