//! Ranges of one file that are read side by side, each from front to back: the columns of a row
//! group or a stripe.
//!
//! A reader holds one window of its range. From a remote store, its next window is on the way while
//! this one is decoded, and neighbours whose windows touch share one request.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datax_arrow_engine::Result;

use crate::source::{Fetch, SourceFile, check_range};

/// On a local disk a window need only hold a header, or a few small pages.
const LOCAL_WINDOW: u64 = 4 << 10;
const SMALLEST_REMOTE_WINDOW: u64 = 16 << 10;
/// For the windows of all readers together.
const REMOTE_WINDOWS: u64 = 16 << 20;
/// Fewer bytes than this between two ranges cost less than another request.
const CHEAP_GAP: u64 = 32 << 10;
const LARGEST_SHARED_REQUEST: u64 = 8 << 20;

/// Bytes that were asked for, perhaps for several readers.
struct Request {
    range: Range<u64>,
    bytes: LazyLock<Result<Bytes>, Fetch>,
}

impl Request {
    fn new(file: &dyn SourceFile, range: Range<u64>) -> Arc<Self> {
        let bytes = LazyLock::new(file.fetch(range.clone()));
        Arc::new(Self { range, bytes })
    }
}

pub(crate) struct RangeReader {
    file: Arc<dyn SourceFile>,
    range: Range<u64>,
    window_bytes: u64,
    /// Where `held` starts in the file.
    start: u64,
    held: Bytes,
    ahead: Option<Arc<Request>>,
}

impl RangeReader {
    /// One reader for each range. `memory` is what the task may use in all.
    pub fn all(file: &dyn SourceFile, ranges: &[Range<u64>], memory: usize) -> Result<Vec<Self>> {
        for range in ranges {
            check_range(file, range)?;
        }
        let total = ranges.iter().map(|range| range.end - range.start).sum::<u64>().max(1);
        let share = REMOTE_WINDOWS.min(memory as u64 / 8) as f64 / total as f64;
        let reader = |range: &Range<u64>| Self {
            file: file.share(),
            range: range.clone(),
            window_bytes: match file.is_local() {
                true => LOCAL_WINDOW,
                false => {
                    SMALLEST_REMOTE_WINDOW.max(((range.end - range.start) as f64 * share) as u64)
                }
            },
            start: range.start,
            held: Bytes::new(),
            ahead: None,
        };
        let mut readers: Vec<Self> = ranges.iter().map(reader).collect();
        if !file.is_local() {
            let mut waiting: Vec<_> =
                readers.iter_mut().filter(|reader| !reader.range.is_empty()).collect();
            waiting.sort_by_key(|reader| reader.range.start);
            request_first_windows(file, &mut waiting);
        }
        Ok(readers)
    }

    pub fn range(&self) -> &Range<u64> {
        &self.range
    }

    fn window_from(&self, start: u64) -> Range<u64> {
        start..self.range.end.min(start.saturating_add(self.window_bytes))
    }

    /// The bytes from `start`, which is in the range, to the end of a window: at least `length`, if
    /// the range has them.
    pub fn bytes_from(&mut self, start: u64, length: u64) -> Result<Bytes> {
        let end = self.range.end.min(start.saturating_add(length));
        let held = self.start..self.start + self.held.len() as u64;
        if held.start <= start && end <= held.end {
            return Ok(self.held.slice((start - held.start) as usize..));
        }
        if self.file.is_local() {
            let bytes = self.file.bytes(start..end.max(self.window_from(start).end))?;
            if length <= self.window_bytes {
                (self.start, self.held) = (start, bytes.clone());
            }
            return Ok(bytes);
        }
        let mut pieces = Vec::new();
        let mut reached = start;
        if held.contains(&start) {
            pieces.push(self.held.slice((start - held.start) as usize..));
            reached = held.end;
        }
        if let Some(ahead) = self.ahead.take().filter(|ahead| ahead.range.contains(&reached)) {
            let until = ahead.range.end.min(self.range.end);
            let [from, to] = [reached, until].map(|at| (at - ahead.range.start) as usize);
            pieces.push((*ahead.bytes).clone()?.slice(from..to));
            reached = until;
        }
        if reached < end {
            let until = end.max(self.window_from(reached).end);
            pieces.push(self.file.bytes(reached..until)?);
            reached = until;
        }
        if reached < self.range.end {
            self.ahead = Some(Request::new(self.file.as_ref(), self.window_from(reached)));
        }
        self.start = start;
        self.held = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
        Ok(self.held.clone())
    }
}

fn request_first_windows(file: &dyn SourceFile, mut readers: &mut [&mut RangeReader]) {
    while let Some(first) = readers.first() {
        let mut shared = first.window_from(first.range.start);
        let joins = |reader: &&&mut RangeReader| {
            let window = reader.window_from(reader.range.start);
            let fits = window.start <= shared.end + CHEAP_GAP
                && window.end - shared.start <= LARGEST_SHARED_REQUEST;
            shared.end = if fits { shared.end.max(window.end) } else { shared.end };
            fits
        };
        let count = 1 + readers[1..].iter().take_while(joins).count();
        let request = Request::new(file, shared);
        let (sharing, rest) = readers.split_at_mut(count);
        sharing.iter_mut().for_each(|reader| reader.ahead = Some(request.clone()));
        readers = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::MemoryFile;

    #[test]
    fn a_reader_gives_the_bytes_of_its_range_whatever_it_skips() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut bytes = vec![0; 5 << 20];
        random.fill(&mut bytes);
        let ranges = [7..7, 5..90_000, 90_000..90_010, 100_000..3_000_000, 4_400_000..5 << 20];
        for file in [MemoryFile::new(&bytes), MemoryFile::new(&bytes).remote()] {
            for mut reader in RangeReader::all(&file, &ranges, 4 << 20).unwrap() {
                let Range { mut start, end } = *reader.range();
                while start < end {
                    let length = random.u64(1..700).pow(2).min(end - start);
                    let got = reader.bytes_from(start, length).unwrap();
                    assert!((length..=end - start).contains(&(got.len() as u64)));
                    assert!(bytes[start as usize..].starts_with(&got));
                    start += length + random.u64(..4) / 3 * 300_000;
                }
            }
        }
    }
}
