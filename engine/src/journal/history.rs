//! What the records of a journal add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Done, Record, Start, Tasks, corrupt};
use crate::{Guarantee, Packed, Published, Result};

#[derive(Clone, Default)]
pub(crate) struct History {
    pub start: Start,
    pub is_marking: bool,
    pub is_handled: bool,
    pub entries: Vec<EntryHistory>,
}

/// Of one entry of `job.content`.
#[derive(Clone, Default)]
pub(crate) struct EntryHistory {
    pub is_prepared: bool,
    pub tasks: Option<Arc<Tasks>>,
    /// The parts of files that the run before has appended.
    pub carried_over: Vec<Packed>,
    staging: Vec<(String, Packed)>,
    /// The tasks that may have rows in the target and are not done, and whether a mark tells.
    pub in_doubt: BTreeMap<usize, bool>,
    pub done: BTreeMap<usize, Done>,
    pub sealed: Option<Packed>,
    pub published: Option<Published>,
    pub is_posted: bool,
}

impl History {
    pub(super) fn of(records: Vec<Record>) -> Result<Self> {
        let mut history = Self::default();
        for (index, record) in records.into_iter().enumerate() {
            history.apply(record).ok_or_else(|| corrupt(index + 1))?;
        }
        Ok(history)
    }

    /// `None` if the record names an entry that there is not.
    pub(super) fn apply(&mut self, record: Record) -> Option<()> {
        let entries = &mut self.entries;
        match record {
            Record::Start(start) => {
                let entries = vec![EntryHistory::default(); start.plugins.len()];
                *self = Self { start, entries, ..Self::default() };
            }
            Record::Marking => self.is_marking = true,
            Record::Handled => self.is_handled = true,
            Record::Prepared { entry } => entries.get_mut(entry)?.is_prepared = true,
            Record::Split { entry, tasks } => {
                let entry = entries.get_mut(entry)?;
                *entry = EntryHistory {
                    is_prepared: entry.is_prepared,
                    carried_over: std::mem::take(&mut entry.carried_over),
                    tasks: Some(tasks),
                    ..Default::default()
                };
            }
            Record::Resplit { entry, splits } => {
                Arc::make_mut(entries.get_mut(entry)?.tasks.as_mut()?).splits = splits
            }
            Record::CarriedOver { entry, parts } => entries.get_mut(entry)?.carried_over = parts,
            Record::Staging { entry, attempt, receipt } => {
                entries.get_mut(entry)?.staging.push((attempt, receipt));
            }
            Record::Committing { entry, slice, is_marked } => {
                *entries.get_mut(entry)?.in_doubt.entry(slice).or_insert(true) &= is_marked;
            }
            Record::RolledBack { entry, slice } => {
                entries.get_mut(entry)?.in_doubt.remove(&slice);
            }
            Record::Done { entry, slice, task } => {
                let entry = entries.get_mut(entry)?;
                entry.staging.retain(|(attempt, _)| *attempt != task.attempt);
                entry.in_doubt.remove(&slice);
                entry.done.insert(slice, task);
            }
            Record::Discarded { entry } => {
                let discarded = entries.get_mut(entry)?;
                // Removing it may fail, and is then left to the next run.
                let done = std::mem::take(&mut discarded.done).into_values();
                discarded.staging.extend(done.map(|task| (task.attempt, task.receipt)));
                discarded.in_doubt.clear();
                entries.iter_mut().for_each(|entry| entry.sealed = None);
            }
            Record::Sealed { commits } => {
                entries
                    .iter_mut()
                    .zip(commits)
                    .for_each(|(entry, commit)| entry.sealed = Some(commit));
            }
            Record::Committed { entry, files, partitions, deleted, is_incomplete } => {
                entries.get_mut(entry)?.published =
                    Some(Published { files, partitions, deleted, is_incomplete });
            }
            Record::Posted { entry } => entries.get_mut(entry)?.is_posted = true,
        }
        Some(())
    }

    /// The steps up to the first task.
    pub fn preparation(&self) -> Vec<Record> {
        let mut steps = vec![Record::Start(self.start.clone())];
        steps.extend(self.is_marking.then_some(Record::Marking));
        for (entry, history) in self.entries.iter().enumerate() {
            steps.extend(history.is_prepared.then_some(Record::Prepared { entry }));
            steps.extend(history.tasks.clone().map(|tasks| Record::Split { entry, tasks }));
        }
        steps
    }

    pub fn is_sealed(&self) -> bool {
        self.entries.iter().any(|entry| entry.sealed.is_some())
    }
}

impl EntryHistory {
    /// Of the tasks that are done, in their order.
    pub fn receipts(&self) -> Vec<Packed> {
        self.done.values().map(|task| task.receipt.clone()).collect()
    }

    /// What attempts that did not finish may have left.
    pub fn debris(&self) -> Vec<Packed> {
        self.staging.iter().map(|(_, receipt)| receipt.clone()).collect()
    }

    /// Whether its tasks add rows to a target that nothing empties first.
    pub fn only_appends(&self) -> bool {
        self.tasks.as_ref().is_some_and(|tasks| tasks.only_append)
    }

    /// The parts of the tasks that are done or in doubt, and those of the others.
    pub fn loaded_and_pending(&self) -> (Vec<Packed>, Vec<Packed>) {
        let (mut loaded, mut pending) = (Vec::new(), Vec::new());
        for (slice, splits) in self.tasks.iter().flat_map(|tasks| &tasks.splits).enumerate() {
            let list = if self.has_begun(slice) { &mut loaded } else { &mut pending };
            list.extend(splits.iter().map(|split| split.part.clone()));
        }
        (loaded, pending)
    }

    /// Whether the task may have rows in the target, or staged for it.
    pub fn has_begun(&self, slice: usize) -> bool {
        self.done.contains_key(&slice) || self.in_doubt.contains_key(&slice)
    }

    /// Whether a task that is done has written a row.
    pub fn has_written(&self) -> bool {
        self.done.values().any(|task| task.counts.tally.records().written > 0)
    }

    /// Whether its tasks are known to commit their own rows.
    pub fn lands_directly(&self) -> bool {
        self.tasks.as_ref().is_some_and(|tasks| tasks.guarantee != Some(Guarantee::Staged))
    }

    pub fn has_rows(&self) -> bool {
        !self.done.is_empty() || !self.in_doubt.is_empty()
    }
}
