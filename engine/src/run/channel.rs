//! The queue between a task's reader and its writer, bounded in bytes.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Batch, Error, Result};

pub(crate) struct Channel {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Batch, usize)>,
    bytes: usize,
    flow: Flow,
    /// The size of the batch that a blocked reader holds.
    waiting: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    /// The reader has sent its last row.
    Finished,
    /// One side has failed. The other must not take that for the end of the data.
    Broken,
}

impl Channel {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Queues a batch, and tells how long that waited for the writer. A batch larger than the
    /// whole channel goes through alone.
    pub fn push(&self, batch: Batch, bytes: usize) -> Result<Duration> {
        let mut state = self.lock();
        if !self.has_room(&state, bytes) {
            state.waiting = Some(bytes);
        }
        let (mut state, waited) =
            self.wait_while(state, |state| state.waiting.is_some() && state.flow == Flow::Open);
        if state.flow != Flow::Open {
            return Err(Error::cancelled());
        }
        state.queue.push_back((batch, bytes));
        state.bytes += bytes;
        self.changed.notify_one();
        Ok(waited)
    }

    /// Takes the next batch with its size, and tells how long that waited for the reader.
    pub fn pop(&self) -> Result<(Option<(Batch, usize)>, Duration)> {
        let (mut state, waited) = self
            .wait_while(self.lock(), |state| state.queue.is_empty() && state.flow == Flow::Open);
        if state.flow == Flow::Broken {
            return Err(Error::cancelled());
        }
        let next = state.queue.pop_front();
        state.bytes -= next.as_ref().map_or(0, |(_, bytes)| *bytes);
        // Waking the reader for every batch would cost a thread switch each time.
        if state.waiting.is_some_and(|bytes| self.has_room(&state, bytes.max(self.capacity / 2))) {
            state.waiting = None;
            self.changed.notify_one();
        }
        Ok((next, waited))
    }

    pub fn finish(&self) {
        let mut state = self.lock();
        if state.flow == Flow::Open {
            state.flow = Flow::Finished;
        }
        self.changed.notify_all();
    }

    pub fn break_off(&self) {
        self.lock().flow = Flow::Broken;
        self.changed.notify_all();
    }

    fn has_room(&self, state: &State, bytes: usize) -> bool {
        state.queue.is_empty() || state.bytes + bytes <= self.capacity
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        mut must_wait: impl FnMut(&mut State) -> bool,
    ) -> (MutexGuard<'a, State>, Duration) {
        if !must_wait(&mut state) {
            return (state, Duration::ZERO);
        }
        let start = Instant::now();
        let state = self.changed.wait_while(state, must_wait);
        (state.unwrap_or_else(PoisonError::into_inner), start.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;

    use arrow::array::RecordBatch;
    use arrow::datatypes::Schema;

    use super::*;
    use crate::{Origin, Source};

    fn batch() -> Batch {
        let records = RecordBatch::new_empty(Arc::new(Schema::empty()));
        Batch { records, origin: Origin::consecutive(&Source::rows("test"), 1) }
    }

    #[test]
    fn holds_at_most_its_capacity_or_one_batch_and_keeps_order() {
        let channel = Channel::new(100);
        let mut random = fastrand::Rng::with_seed(1);
        let sizes: Vec<usize> = (0..2000).map(|_| random.usize(1..130)).collect();
        let mut received = Vec::new();
        thread::scope(|scope| {
            scope.spawn(|| {
                for size in &sizes {
                    channel.push(batch(), *size).unwrap();
                    let state = channel.lock();
                    assert!(state.bytes <= 100 || state.queue.len() == 1, "{}", state.bytes);
                }
                channel.finish();
            });
            while let (Some((_, size)), _) = channel.pop().unwrap() {
                received.push(size);
            }
        });
        assert_eq!(received, sizes);
    }

    #[test]
    fn a_broken_channel_is_not_the_end_of_the_data() {
        let channel = Channel::new(100);
        channel.push(batch(), 1).unwrap();
        channel.break_off();
        channel.finish();
        assert!(channel.pop().is_err());
        assert!(channel.push(batch(), 1).is_err());
    }
}
