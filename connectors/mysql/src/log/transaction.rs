//! Holds the events of a transaction until it commits, since the log has some that are rolled back.

use std::io::{Read, Seek, SeekFrom, Write};

use datax_arrow_engine::{Error, Result};
use tempfile::SpooledTempFile;

use super::bytes::little_endian;

/// More goes to a temporary file.
const HELD_BYTES: usize = 4 << 20;

/// Each event has a kind, the number of a table, and a body.
pub(super) struct Transaction {
    spool: SpooledTempFile,
    length: u64,
    savepoints: Vec<(String, u64)>,
}

impl Default for Transaction {
    fn default() -> Self {
        Self { spool: SpooledTempFile::new(HELD_BYTES), length: 0, savepoints: Vec::new() }
    }
}

impl Transaction {
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn push(&mut self, kind: u8, table: usize, body: &[u8]) -> Result<()> {
        let header = (table as u64) << 40 | (body.len() as u64) << 8 | u64::from(kind);
        self.spool
            .write_all(&header.to_le_bytes())
            .and_then(|()| self.spool.write_all(body))
            .map_err(no_room)?;
        self.length += 8 + body.len() as u64;
        Ok(())
    }

    pub fn save(&mut self, name: String) {
        self.savepoints.push((name, self.length));
    }

    /// A savepoint from before the first change may be missing in the log.
    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let found = self.savepoints.iter().rposition(|(own, _)| own == name);
        self.savepoints.truncate(found.map_or(0, |at| at + 1));
        self.length = self.savepoints.last().map_or(0, |(_, length)| *length);
        self.spool.seek(SeekFrom::Start(self.length)).map(drop).map_err(no_room)
    }

    /// From here on it can only be read.
    pub fn rewind(&mut self) -> Result<()> {
        self.spool.rewind().map_err(no_room)
    }

    /// The kind and the table of the next event, which is left in `body`.
    pub fn pop(&mut self, body: &mut Vec<u8>) -> Result<(u8, usize)> {
        let mut header = [0; 8];
        self.spool.read_exact(&mut header).map_err(no_room)?;
        body.resize(little_endian(&header[1..5]) as usize, 0);
        self.spool.read_exact(body).map_err(no_room)?;
        self.length -= 8 + body.len() as u64;
        Ok((header[0], little_endian(&header[5..]) as usize))
    }
}

fn no_room(error: std::io::Error) -> Error {
    Error::new(format!("cannot keep a large transaction in a temporary file: {error}"))
        .help("set `TMPDIR` to a folder with room")
}
