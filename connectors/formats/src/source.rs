//! All that a format knows of a file that it reads: a name, a size, and ranges of bytes.

use std::any::Any;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datax_arrow_engine::{Error, Result};

/// Waits for the bytes that were asked for.
pub type Fetch = Box<dyn FnOnce() -> Result<Bytes> + Send>;

/// A file to read. Every error names the file.
pub trait SourceFile: Send + Sync {
    /// The name for messages and for `_source_file`. It ends as the file's path does.
    fn name(&self) -> String;

    fn size(&self) -> u64;

    /// Whether reading a part twice is cheap.
    fn is_local(&self) -> bool;

    /// Streams the part of `range` that lies in the file. Fewer bytes are an error.
    fn stream(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>>;

    /// Asks for the bytes of `range`, which lies in the file. They may arrive in the meantime.
    fn fetch(&self, range: Range<u64>) -> Fetch;

    /// Asks a remote store for bytes that will soon be read. Reads within them then cost no request,
    /// for at least as long as the result is held.
    fn preload(&self, range: Range<u64>) -> Option<Arc<dyn Any>>;

    /// A handle to the same file, for a reader that outlives this borrow.
    fn share(&self) -> Arc<dyn SourceFile>;

    /// Reads all of `range`. A range that leaves the file means that the file is corrupt.
    fn bytes(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(self, &range)?;
        self.fetch(range)()
    }
}

pub(crate) fn check_range(file: &(impl SourceFile + ?Sized), range: &Range<u64>) -> Result<()> {
    if range.start > range.end || range.end > file.size() {
        let cause = format!("it has {} bytes, but refers to bytes {range:?}", file.size());
        return Err(Error::new(cause).at(file.name()).help("the file is cut short or corrupt"));
    }
    Ok(())
}

/// A file for a library that jumps about in it. Each jump opens a new stream.
pub(crate) struct Seekable {
    file: Arc<dyn SourceFile>,
    position: u64,
    stream: Option<Box<dyn Read + Send>>,
}

impl Seekable {
    pub fn new(file: &dyn SourceFile) -> Self {
        Self { file: file.share(), position: 0, stream: None }
    }
}

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(self.file.stream(self.position..u64::MAX)?),
        };
        stream.read(buffer).inspect(|count| self.position += *count as u64)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.file.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        if position != self.position {
            (self.position, self.stream) = (position, None);
        }
        Ok(position)
    }
}

#[cfg(test)]
#[derive(Clone)]
pub(crate) struct MemoryFile {
    bytes: Bytes,
    is_local: bool,
}

#[cfg(test)]
impl MemoryFile {
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: Bytes::copy_from_slice(bytes), is_local: true }
    }

    pub fn remote(self) -> Self {
        Self { is_local: false, ..self }
    }
}

#[cfg(test)]
impl SourceFile for MemoryFile {
    fn name(&self) -> String {
        "file".to_owned()
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn is_local(&self) -> bool {
        self.is_local
    }

    fn stream(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let bytes = self.bytes(range.start.min(self.size())..range.end.min(self.size()))?;
        Ok(Box::new(io::Cursor::new(bytes)))
    }

    fn fetch(&self, range: Range<u64>) -> Fetch {
        let bytes = self.bytes.slice(range.start as usize..range.end as usize);
        Box::new(|| Ok(bytes))
    }

    fn preload(&self, _: Range<u64>) -> Option<Arc<dyn Any>> {
        None
    }

    fn share(&self) -> Arc<dyn SourceFile> {
        Arc::new(self.clone())
    }
}
