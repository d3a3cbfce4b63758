//! A job's tasks, and their fair assignment to task groups.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Packed, Split};

/// What a job will do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The tasks, or those of one group in a process that runs only that.
    pub tasks: Vec<PlannedTask>,
    /// The groups, from 0.
    pub groups: Vec<TaskGroup>,
    /// The statements by which the job would create or alter tables.
    pub statements: Vec<String>,
    /// What the job would delete or replace.
    pub removals: Vec<String>,
}

/// A part of the source on its way to the writer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedTask {
    /// Its number in the job, from 0.
    pub id: usize,
    /// The entry of `job.content` that it belongs to, where each of many tables counts as one.
    pub content: usize,
    /// Its table, if the job has many.
    pub table: Option<String>,
    /// Its number among the tasks of that entry.
    pub slice: usize,
    /// What it reads: one split, several small ones, or all for a writer that takes a single task.
    pub splits: Vec<Split<Packed>>,
}

impl PlannedTask {
    /// The estimated size of its splits.
    pub fn size(&self) -> Option<u64> {
        self.splits.iter().map(|split| split.size).sum()
    }

    fn resource(&self) -> Option<&str> {
        self.splits.first()?.resource.as_deref()
    }
}

/// Tasks that share a few channels. A group that runs out of tasks helps the others.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskGroup {
    /// How many of its tasks run at once.
    pub channels: usize,
    /// The indexes of its tasks in the plan, in the order in which they start.
    pub tasks: Vec<usize>,
}

impl Plan {
    /// Deals the tasks out as DataX does: one from each server in turn, to each group in turn.
    pub(super) fn new(tasks: Vec<PlannedTask>, channels: usize, channels_per_group: usize) -> Self {
        let channels = channels.min(tasks.len());
        let count = channels.div_ceil(channels_per_group);
        let mut groups: Vec<TaskGroup> = (0..count)
            .map(|group| TaskGroup {
                channels: (channels - group).div_ceil(count),
                tasks: Vec::new(),
            })
            .collect();
        // One channel promises the source's order. More finish sooner with the large tasks first.
        let order = if channels == 1 { largest_table_first(&tasks) } else { interleaved(&tasks) };
        for (turn, task) in order.into_iter().enumerate() {
            groups[turn % count].tasks.push(task);
        }
        Self { tasks, groups, statements: Vec::new(), removals: Vec::new() }
    }

    /// The plan of a process that runs only `group`, on at most so many `channels`.
    pub(super) fn only(&self, group: &TaskGroup, channels: usize) -> Self {
        let mut ids = group.tasks.clone();
        ids.sort_unstable();
        let order = group.tasks.iter().map(|id| ids.partition_point(|other| other < id)).collect();
        Self {
            tasks: ids.iter().map(|id| self.tasks[*id].clone()).collect(),
            groups: vec![TaskGroup { channels: channels.min(ids.len()), tasks: order }],
            ..Self::default()
        }
    }

    /// The most tasks that run at once.
    pub fn channels(&self) -> usize {
        self.groups.iter().map(|group| group.channels).sum()
    }
}

/// The splits of each task. Among many, small neighbours share one, since a task costs more
/// than a small file does, and leaves one behind.
pub(super) fn bundles<T>(splits: Vec<Split<T>>, channels: usize) -> Vec<Vec<Split<T>>> {
    const MOST_SINGLE_SPLITS: usize = 32;
    const BUNDLE_BYTES: u64 = 128 << 20;
    let total = splits.iter().try_fold(0, |total: u64, split| total.checked_add(split.size?));
    let Some(total) = total.filter(|_| splits.len() > MOST_SINGLE_SPLITS) else {
        return splits.into_iter().map(|split| vec![split]).collect();
    };
    let most = total.div_ceil(4 * channels as u64).min(BUNDLE_BYTES);
    let (mut bundles, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for split in splits {
        let size = split.size.unwrap_or_default();
        match bundles.last_mut() {
            Some(bundle) if bytes < most && size < most => bundle.push(split),
            _ => {
                bundles.push(vec![split]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    bundles
}

/// The tasks of a table keep their order, and so do those of a job without many tables.
fn largest_table_first(tasks: &[PlannedTask]) -> Vec<usize> {
    let mut sizes: HashMap<usize, u64> = HashMap::new();
    for task in tasks.iter().filter(|task| task.table.is_some()) {
        *sizes.entry(task.content).or_default() += task.size().unwrap_or_default();
    }
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    if tasks.iter().all(|task| task.table.is_some()) {
        order.sort_by_key(|task| Reverse(sizes.get(&tasks[*task].content)));
    }
    order
}

fn interleaved(tasks: &[PlannedTask]) -> Vec<usize> {
    let mut largest_first: Vec<usize> = (0..tasks.len()).collect();
    largest_first.sort_by_key(|task| Reverse(tasks[*task].size()));
    let mut by_server: IndexMap<Option<&str>, VecDeque<usize>> = IndexMap::new();
    for task in largest_first {
        by_server.entry(tasks[task].resource()).or_default().push_back(task);
    }
    let mut order = Vec::with_capacity(tasks.len());
    while !by_server.is_empty() {
        by_server.retain(|_, queue| queue.pop_front().map(|task| order.push(task)).is_some());
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(servers: &[&str], channels: usize) -> Plan {
        let task = |server: &&str| PlannedTask {
            id: 0,
            content: 0,
            table: None,
            slice: 0,
            splits: vec![Split::new(Packed::new(&()).unwrap(), "").with_resource(*server)],
        };
        Plan::new(servers.iter().map(task).collect(), channels, 5)
    }

    fn shape(tasks: usize, channels: usize) -> Vec<(usize, usize)> {
        let groups = plan(&vec!["a"; tasks], channels).groups;
        groups.iter().map(|group| (group.channels, group.tasks.len())).collect()
    }

    #[test]
    fn groups_have_the_sizes_that_datax_gives() {
        assert_eq!(shape(100, 20), [(5, 25); 4]);
        assert_eq!(shape(51, 10), [(5, 26), (5, 25)]);
        assert_eq!(shape(12, 12), [(4, 4); 3]);
        assert_eq!(shape(11, 11), [(4, 4), (4, 4), (3, 3)]);
        assert_eq!(shape(2, 20), [(2, 2)]);
        assert_eq!(shape(0, 3), []);
    }

    #[test]
    fn only_many_small_splits_share_tasks_and_they_keep_their_order() {
        let bundled = |count: usize, size: u64| {
            let tasks = bundles((0..count).map(|n| Split::new(n, "").with_size(size)).collect(), 2);
            assert!(tasks.iter().flatten().map(|split| split.part).eq(0..count));
            tasks.len()
        };
        assert_eq!(bundled(32, 100), 32);
        assert_eq!(bundled(1000, 100), 8);
        assert_eq!(bundled(10_000, 100), 8);
        assert_eq!(bundled(2048, 1 << 20), 16);
        assert_eq!(bundled(2000, 128 << 20), 2000);
    }

    #[test]
    fn servers_take_turns_unless_there_is_one_channel() {
        let servers = ["a", "a", "a", "b", "b", "c"];
        assert_eq!(plan(&servers, 2).groups[0].tasks, [0, 3, 5, 1, 4, 2]);
        assert_eq!(plan(&servers, 1).groups[0].tasks, [0, 1, 2, 3, 4, 5]);
    }
}
