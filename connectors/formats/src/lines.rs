//! What formats made of lines of text have in common.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use datax_arrow_engine::Result;
use datax_arrow_engine::convert::Charset;
use memchr::memchr_iter;

use crate::SourceFile;

const CHUNK: usize = 256 << 10;

/// Whether text that starts with `head` needs no decoding. It is validated value by value.
pub(super) fn is_utf8(charset: Charset, head: &[u8]) -> bool {
    charset.is_utf8() && !matches!(head, b"\xff\xfe" | b"\xfe\xff")
}

pub(super) fn as_utf8<'a>(charset: Charset, bytes: &'a mut dyn Read) -> Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    bytes.take(2).read_to_end(&mut head)?;
    let needs_decoding = !is_utf8(charset, &head);
    let bytes = std::io::Cursor::new(head).chain(bytes);
    Ok(if needs_decoding { Box::new(charset.decode(bytes)) } else { Box::new(bytes) })
}

/// What messages call the text with this number, from 1, in a file that may be an archive.
pub(super) fn entry_name(file: &dyn SourceFile, entry: usize) -> String {
    match entry {
        1 => file.name(),
        _ => format!("{} (entry {entry})", file.name()),
    }
}

/// The number of physical line breaks: LF, CRLF or a lone CR.
pub(super) fn count_lines(bytes: &[u8]) -> usize {
    let lone = |at: &usize| bytes.get(at + 1) != Some(&b'\n');
    memchr_iter(b'\n', bytes).count() + memchr_iter(b'\r', bytes).filter(lone).count()
}

/// Shows `range` to `visit` piece by piece, for as long as that answers true.
pub(super) fn each_chunk(
    file: &dyn SourceFile,
    range: Range<u64>,
    mut visit: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<()> {
    let (mut input, mut chunk) = (file.stream(range)?, vec![0; CHUNK]);
    loop {
        let read = input.read(&mut chunk)?;
        if read == 0 || !visit(&chunk[..read])? {
            return Ok(());
        }
    }
}

/// The lines counted so far in the files that were cut, so that no byte is counted twice over.
#[derive(Default)]
pub(super) struct LineCounts(Mutex<HashMap<String, Arc<FileLines>>>);

impl LineCounts {
    pub fn of(&self, file: &dyn SourceFile) -> Arc<FileLines> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(FileLines { file: file.share(), known: Mutex::default() });
        files.entry(file.name()).or_insert_with(new).clone()
    }
}

pub(super) struct FileLines {
    file: Arc<dyn SourceFile>,
    /// The number of lines before each of some offsets.
    known: Mutex<BTreeMap<u64, u64>>,
}

impl FileLines {
    /// The number of lines before the record at `offset`.
    pub fn before(&self, offset: u64) -> u64 {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let (&start, &(mut lines)) = known.range(..=offset).next_back().unwrap_or((&0, &0));
        let mut after_cr = false;
        let counted = each_chunk(self.file.as_ref(), start..offset, |chunk| {
            lines += count_lines(chunk) as u64 - u64::from(after_cr && chunk[0] == b'\n');
            after_cr = chunk.ends_with(b"\r");
            Ok(true)
        });
        match counted {
            Ok(()) => drop(known.insert(offset, lines)),
            Err(error) => {
                tracing::warn!("line numbers from here on are too low: {}", error.message())
            }
        }
        lines
    }
}
