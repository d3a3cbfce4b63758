//! The bytes of a column chunk until its row group ends: in memory, or in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::file::reader::{ChunkReader, Length};

/// Bytes kept as they were written. Growing never moves them, and holds no spare capacity.
#[derive(Clone, Default)]
pub(super) struct Pieces {
    queue: VecDeque<Piece>,
    len: usize,
    spilled: usize,
}

#[derive(Clone)]
enum Piece {
    InMemory(Bytes),
    OnDisk(Arc<File>, Range<u64>),
}

/// Has no name, so it goes with its last piece, or with the process.
pub(super) struct SpillFile {
    file: Arc<File>,
    length: u64,
}

impl SpillFile {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile()?), length: 0 })
    }
}

impl Pieces {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        self.len - self.spilled
    }

    pub fn append(&mut self, mut other: Self) {
        self.queue.append(&mut other.queue);
        (self.len, self.spilled) = (self.len + other.len, self.spilled + other.spilled);
    }

    /// Moves the pieces after the last spilled one to `spill`. If that fails, they stay.
    pub fn spill(&mut self, spill: &mut SpillFile) -> io::Result<()> {
        let mut last = Vec::new();
        for piece in self.queue.iter().rev() {
            let Piece::InMemory(bytes) = piece else { break };
            last.push(&bytes[..]);
        }
        last.reverse();
        let (count, bytes) = (last.len(), last.concat());
        if count > 0 {
            spill.file.write_all_at(&bytes, spill.length)?;
            let place = spill.length..spill.length + bytes.len() as u64;
            (spill.length, self.spilled) = (place.end, self.spilled + bytes.len());
            self.queue.truncate(self.queue.len() - count);
            self.queue.push_back(Piece::OnDisk(spill.file.clone(), place));
        }
        Ok(())
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            self.queue.push_back(Piece::InMemory(Bytes::copy_from_slice(bytes)));
            self.len += bytes.len();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Pieces {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (length, is_used_up) = match self.queue.front_mut() {
            None => return Ok(0),
            Some(Piece::InMemory(bytes)) => {
                let length = bytes.len().min(out.len());
                bytes.copy_to_slice(&mut out[..length]);
                (length, bytes.is_empty())
            }
            Some(Piece::OnDisk(file, place)) => {
                let length = out.len().min((place.end - place.start) as usize);
                file.read_exact_at(&mut out[..length], place.start)?;
                place.start += length as u64;
                self.spilled -= length;
                (length, place.is_empty())
            }
        };
        self.len -= length;
        self.queue.pop_front_if(|_| is_used_up);
        Ok(length)
    }
}

impl Length for Pieces {
    fn len(&self) -> u64 {
        self.len as u64
    }
}

impl ChunkReader for Pieces {
    type T = Self;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self> {
        let mut rest = self.clone();
        io::copy(&mut Read::by_ref(&mut rest).take(start), &mut io::sink())?;
        Ok(rest)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
