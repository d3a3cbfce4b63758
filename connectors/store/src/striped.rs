//! Reads a long range through many requests at once, since one connection carries less than a core
//! can parse.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::Fetch;

const SMALLEST_STRIPE: u64 = 256 << 10;
const LARGEST_STRIPE: u64 = 2 << 20;
/// The bytes that are asked for ahead grow so many times faster than those that were read. So a
/// reader that only wants a header costs one small request.
const GROWTH: u64 = 8;

pub(super) struct Striped<F> {
    fetch: F,
    /// The most bytes that are under way.
    room: u64,
    start: u64,
    /// Where `current` ends in the file.
    reached: u64,
    /// What is not yet asked for.
    rest: Range<u64>,
    ahead: VecDeque<Fetch>,
    current: Bytes,
}

impl<F: Fn(Range<u64>) -> Fetch> Striped<F> {
    pub fn new(range: Range<u64>, room: u64, fetch: F) -> Self {
        let (start, ahead, current) = (range.start, VecDeque::new(), Bytes::new());
        Self { fetch, room, start, reached: start, rest: range, ahead, current }
    }

    fn ask_for_more(&mut self) {
        let window = (GROWTH * (self.reached - self.start)).min(self.room).max(SMALLEST_STRIPE);
        let stripe = (window / GROWTH).clamp(SMALLEST_STRIPE, LARGEST_STRIPE);
        while !self.rest.is_empty() && self.rest.start + stripe <= self.reached + window {
            let end = self.rest.end.min(self.rest.start + stripe);
            self.ahead.push_back((self.fetch)(self.rest.start..end));
            self.rest.start = end;
        }
    }
}

impl<F: Fn(Range<u64>) -> Fetch> Read for Striped<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.ask_for_more();
            let Some(next) = self.ahead.pop_front() else { return Ok(0) };
            // A second read after a failure must not go on behind the gap.
            self.current = next().inspect_err(|_| {
                self.ahead.clear();
                self.rest.start = self.reached;
            })?;
            self.reached += self.current.len() as u64;
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn every_byte_comes_once_and_what_is_asked_for_stays_within_the_room() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut file = vec![0; 20 << 20];
        random.fill(&mut file);
        let file = Bytes::from(file);
        for room in [1, 700_000, 16 << 20] {
            let (start, asked) = (random.usize(..1 << 20), Cell::new(0));
            let fetch = |range: Range<u64>| {
                let bytes = file.slice(range.start as usize..range.end as usize);
                asked.set(asked.get() + bytes.len());
                Box::new(|| Ok(bytes)) as Fetch
            };
            let mut stream = Striped::new(start as u64..file.len() as u64, room, fetch);
            let (mut read, mut most_ahead) = (Vec::new(), 0);
            while (&mut stream).take(50_000).read_to_end(&mut read).unwrap() > 0 {
                assert!(read.len() > 50_000 || asked.get() as u64 == SMALLEST_STRIPE);
                most_ahead = most_ahead.max((asked.get() - read.len()) as u64);
            }
            assert!(read == file[start..] && asked.get() == read.len());
            assert!((room / 2..=room.max(SMALLEST_STRIPE)).contains(&most_ahead), "{most_ahead}");
        }
    }
}
