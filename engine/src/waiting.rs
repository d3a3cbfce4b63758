//! Ways to have many requests under way at once, since servers are far away.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use crate::Result;

/// More than this many requests ahead gain nothing, however small they are.
const MOST_AHEAD: usize = 64;

/// Does `work`, which mostly waits, for so many items `at_once`, and gives the results in order.
/// After a failure no more are started, and those under way are seen to their end.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    at_once: usize,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let items: Vec<I> = items.into_iter().collect();
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    let threads = at_once.min(items.len());
    let (queue, failure) = (Mutex::new(items.into_iter().zip(&mut results)), OnceLock::new());
    let serve = || {
        while failure.get().is_none() {
            let next = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            let Some((item, result)) = next else { break };
            match work(item) {
                Ok(value) => *result = Some(value),
                Err(error) => drop(failure.set(error)),
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // Where a thread cannot be started, the others do its share.
            let _ = thread::Builder::new().name("wait".into()).spawn_scoped(scope, serve);
        }
        serve();
    });
    drop(queue);
    match failure.into_inner() {
        Some(error) => Err(error),
        None => Ok(results.into_iter().flatten().collect()),
    }
}

/// Gives what `start` makes of each item, and starts the next items early: always one, and more
/// while their `size` stays within `room` bytes.
pub fn look_ahead<I, T>(
    items: impl IntoIterator<Item = I>,
    room: u64,
    size: impl Fn(&I) -> u64,
    mut start: impl FnMut(I) -> T,
) -> impl Iterator<Item = T> {
    let (mut items, mut started, mut held) = (items.into_iter().peekable(), VecDeque::new(), 0);
    std::iter::from_fn(move || {
        while let Some(bytes) = items.peek().map(&size)
            && (started.len() < 2 || (started.len() < MOST_AHEAD && held + bytes <= room))
        {
            started.push_back((start(items.next()?), bytes));
            held += bytes;
        }
        let (next, bytes) = started.pop_front()?;
        held -= bytes;
        Some(next)
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Barrier;

    use super::*;
    use crate::Error;

    #[test]
    fn items_are_worked_on_together_and_keep_their_order() {
        let together = Barrier::new(4);
        let double = |number: u32| {
            together.wait();
            Ok(2 * number)
        };
        assert_eq!(in_parallel(0..12, 4, double).unwrap(), Vec::from_iter((0..24).step_by(2)));
    }

    #[test]
    fn no_item_is_started_after_a_failure() {
        let started = Mutex::new(Vec::new());
        let work = |number| {
            started.lock().unwrap().push(number);
            if number == 2 { Err(Error::new("broken")) } else { Ok(()) }
        };
        assert_eq!(in_parallel(0..9, 1, work).unwrap_err().message(), "broken");
        assert_eq!(*started.lock().unwrap(), [0, 1, 2]);
    }

    #[test]
    fn what_is_started_early_is_bounded_in_bytes_and_in_number() {
        for (size, most_started) in [(10, 5), (1000, 2), (0, MOST_AHEAD)] {
            let started = Cell::new(0);
            let start = |number| {
                started.set(started.get() + 1);
                number
            };
            for (index, number) in look_ahead(0..100, 50, |_| size, start).enumerate() {
                assert_eq!((number, started.get()), (index, (index + most_started).min(100)));
            }
        }
    }
}
