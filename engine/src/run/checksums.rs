//! Reads rows only to add them up.

use std::time::Duration;

use super::attempt::Attempt;
use super::channel::Channel;
use super::counters::Ledger;
use super::dirty::DirtyRows;
use super::pipeline::Flow;
use super::scheduler::run_tasks;
use super::setup::Setup;
use super::task::Task;
use super::throttle::Throttle;
use super::{Plan, PlannedTask};
use crate::checksum::Checksum;
use crate::job::settings::ErrorLimit;
use crate::plugin::erased::AnyReader;
use crate::{Input, Packed, Result, Split};

/// Where on their way rows are added up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Point {
    /// As the reader gives them.
    Read,
    /// After the transformers and the conversion. A dirty row is logged, and counts as a row.
    Converted,
}

pub(super) fn add_up(
    setup: &Setup,
    (reader, flow): (&dyn AnyReader, &Flow),
    splits: Vec<Split<Packed>>,
    point: Point,
) -> Result<Checksum> {
    let job = &setup.context;
    let task =
        |(id, split)| PlannedTask { id, content: 0, table: None, slice: id, splits: vec![split] };
    let plan = Plan::new(
        splits.into_iter().enumerate().map(task).collect(),
        job.channels(),
        job.channels(),
    );
    let logged = if point == Point::Converted { setup.settings.logged_dirty_rows } else { 0 };
    let dirty = DirtyRows::new(ErrorLimit::NONE, logged, None)?;
    let drain = |input: &mut Input<'_>| {
        let mut sum = Checksum::default();
        while let Some(batch) = input.next_batch()? {
            if point == Point::Converted {
                sum.add(&Checksum::of(batch.records.columns())?);
            }
        }
        Ok(sum)
    };
    let read = |id: usize| {
        let task = Task {
            id,
            slice: id,
            job,
            ledger: &Ledger::default(),
            dirty: dirty.attempt(),
            channel: Channel::new(setup.budget.channel_capacity),
            attempt: Attempt::unrecorded().with_source_checksum(point == Point::Read),
        };
        let splits = &plan.tasks[id].splits[..1];
        let converted =
            task.run(flow, Throttle::none(), |output| reader.read(splits, output), drain)?;
        Ok(task.counts().source.unwrap_or(converted))
    };
    let (sums, outcome) = run_tasks(&plan, job, read, (Duration::from_secs(3600), || {}));
    outcome?;
    let mut total = Checksum::default();
    for sum in sums.iter().flatten() {
        total.add(sum);
    }
    if point == Point::Converted {
        total.rows += dirty.count(0);
    }
    Ok(total)
}
