//! Runs the tasks of a plan, with one thread for each channel.
//!
//! Nothing polls: the calling thread sleeps until the last channel ends, and wakes in between only
//! to show progress. The first error cancels every other task.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::task::spawn;
use super::{Plan, TaskGroup};
use crate::{Error, ErrorKind, JobContext, Result};

/// Gives each task's result, where it has one, and the error that stopped the others.
/// `show_progress` is called when it is due, and after each failure.
pub(super) fn run_tasks<T: Send>(
    plan: &Plan,
    job: &JobContext,
    run_task: impl Fn(usize) -> Result<T> + Sync,
    (interval, mut show_progress): (Duration, impl FnMut()),
) -> (Vec<Option<T>>, Result<()>) {
    let queues: Vec<Queue<'_>> = plan.groups.iter().map(Queue::new).collect();
    let next_task = |group: usize| {
        let mut own_first = queues[group..].iter().chain(&queues[..group]);
        job.check_cancelled().ok().and_then(|()| own_first.find_map(Queue::take))
    };
    let mut receipts: Vec<Option<T>> = plan.tasks.iter().map(|_| None).collect();
    let mut failure: Option<Error> = None;
    let mut fail = |error: Error| {
        job.cancel.cancel();
        if failure.as_ref().is_none_or(|first| first.kind() == ErrorKind::Cancelled) {
            failure = Some(error);
        }
    };

    thread::scope(|scope| {
        let (finished, outcomes) = mpsc::channel();
        for (group, TaskGroup { channels, .. }) in plan.groups.iter().enumerate() {
            for channel in 0..*channels {
                let (finished, next_task, run_task) = (finished.clone(), &next_task, &run_task);
                let work = move || {
                    while let Some(task) = next_task(group) {
                        let outcome = run_task(task);
                        let failed = outcome.is_err();
                        if finished.send((task, outcome)).is_err() || failed {
                            break;
                        }
                    }
                };
                spawn(scope, format!("write-{group}-{channel}"), work).map_or_else(&mut fail, drop);
            }
        }
        drop(finished);

        let mut due = Instant::now() + interval;
        loop {
            match outcomes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok((task, Ok(receipt))) => receipts[task] = Some(receipt),
                Ok((_, Err(error))) => {
                    fail(error);
                    show_progress();
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    show_progress();
                    due = Instant::now() + interval;
                }
            }
        }
    });
    (receipts, failure.map_or_else(|| job.check_cancelled(), Err))
}

struct Queue<'a> {
    tasks: &'a [usize],
    taken: AtomicUsize,
}

impl<'a> Queue<'a> {
    fn new(group: &'a TaskGroup) -> Self {
        Self { tasks: &group.tasks, taken: AtomicUsize::new(0) }
    }

    fn take(&self) -> Option<usize> {
        self.tasks.get(self.taken.fetch_add(1, Ordering::Relaxed)).copied()
    }
}
