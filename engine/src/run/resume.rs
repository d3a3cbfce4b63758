//! Checks that the tasks which an earlier run has left can join those that it has finished.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::checksums::{self, Point};
use super::epoch::Epoch;
use super::pipeline::Flow;
use super::recovery::AFRESH;
use super::{new_input, split};
use crate::journal::{EntryHistory, Record, Tasks};
use crate::{Error, ErrorKind, Packed, Result, TaskLayout};

/// What becomes of an entry's earlier tasks.
#[derive(PartialEq)]
enum Earlier {
    Kept,
    /// There are none, or all of their work is done again.
    Void,
}

/// Gives the entries that have to be split anew.
pub(super) fn take_up_tasks(epoch: &Epoch<'_>, flows: &[Flow]) -> Result<BTreeSet<usize>> {
    let (entries, mut void) = (epoch.entries(), BTreeSet::new());
    for (index, (entry, flow)) in entries.iter().zip(flows).enumerate() {
        let earlier = match &entry.tasks {
            Some(tasks) => Resumption { epoch, index, entry, tasks, flow }
                .take_up()
                .map_err(|error| error.before("cannot go on from the earlier run"))?,
            None => Earlier::Void,
        };
        if earlier == Earlier::Void {
            void.insert(index);
        }
    }
    for (index, entry) in entries.iter().enumerate() {
        let (writer, job) = (&epoch.pipelines[index].writer, epoch.context_of(index));
        writer.abort(&entry.debris(), &job)?;
        if void.contains(&index) && entry.has_rows() {
            job.warn("the source starts again, since it may have changed after the earlier run");
            epoch.journal.record(Record::Discarded { entry: index })?;
            writer.abort(&entry.receipts(), &job)?;
            writer.cleanup(&job)?;
        }
    }
    epoch.has_left_debris.store(false, Ordering::Relaxed);
    Ok(void)
}

struct Resumption<'a> {
    epoch: &'a Epoch<'a>,
    index: usize,
    entry: &'a EntryHistory,
    tasks: &'a Tasks,
    flow: &'a Flow,
}

impl Resumption<'_> {
    fn take_up(&self) -> Result<Earlier> {
        let Self { epoch, entry, tasks, .. } = self;
        let (pipeline, job) = (&epoch.pipelines[self.index], epoch.context_of(self.index));
        let may_start_again = pipeline.writer.guarantee().allows_repeats() || !entry.has_rows();
        if !may_start_again {
            self.check_none_in_doubt()?;
        }
        let is_done = entry.done.len() == tasks.splits.len();
        if pipeline.key.is_some() && !entry.has_rows() {
            return Ok(Earlier::Void);
        }
        if is_done && (pipeline.key.is_some() || !pipeline.reader.reads_files()) {
            return Ok(Earlier::Kept);
        }
        let parts: Vec<_> = tasks.splits.iter().flatten().map(|split| split.part.clone()).collect();
        let renewed = match pipeline.reader.resume(&parts, &job) {
            Err(error) if error.kind() == ErrorKind::Fatal && pipeline.reader.reads_files() => {
                return self.take_up_changed_files(error, may_start_again);
            }
            renewed => renewed?,
        };
        self.check_shape()?;
        match renewed {
            Some(parts) => self.replace_parts(parts),
            None if may_start_again => return Ok(Earlier::Void),
            None => self.take_up_under_new_snapshot(&parts)?,
        }
        Ok(Earlier::Kept)
    }

    fn check_none_in_doubt(&self) -> Result<()> {
        let Some((slice, _)) = self.entry.in_doubt.iter().find(|(_, is_marked)| !**is_marked)
        else {
            return Ok(());
        };
        let first = self.tasks.splits.get(*slice).and_then(|splits| splits.first());
        let label = first.map_or("", |split| &split.label);
        let cause =
            format!("it is not known which rows of task {slice} ({label}) are in the target");
        Err(Error::new(cause).help(AFRESH))
    }

    fn check_shape(&self) -> Result<()> {
        let (then, now) = (&self.tasks.shape, self.flow.shape(&self.epoch.setup.context));
        if *then == now || !self.entry.has_rows() {
            return Ok(());
        }
        Err(Error::new(format!("the columns were {then}, and are now {now}")).help(AFRESH))
    }

    fn replace_parts(&self, parts: Vec<Packed>) {
        let mut history = self.epoch.journal.history();
        let tasks = history.entries[self.index].tasks.iter_mut().map(Arc::make_mut);
        for (split, part) in tasks.flat_map(|tasks| tasks.splits.iter_mut().flatten()).zip(parts) {
            split.part = part;
        }
    }

    /// The tasks that have not begun give way to all that is left of today's files.
    fn take_up_changed_files(&self, change: Error, may_start_again: bool) -> Result<Earlier> {
        let Self { epoch, index, entry, tasks, flow } = *self;
        let (pipeline, job) = (&epoch.pipelines[index], epoch.context_of(index));
        let (loaded, pending) = entry.loaded_and_pending();
        let can_be_resplit = pipeline.key.is_none()
            && matches!(flow.load.layout, TaskLayout::Free | TaskLayout::Keyed);
        if may_start_again {
            let is_intact = pipeline.reader.compare(&loaded, &job)?.unchanged.len() == loaded.len();
            // In an upsert, a file that is mended may come before one that is loaded.
            let is_ordered = flow.load.merges_rows;
            if !can_be_resplit || !is_intact || is_ordered || self.check_shape().is_err() {
                return Ok(Earlier::Void);
            }
        } else if !can_be_resplit {
            return Err(change);
        } else if !pipeline.writer.is_database() {
            // A table fixes its columns itself, whatever is guessed of a mended file.
            self.check_shape()?;
        }
        let loaded = [loaded, entry.carried_over.clone()].concat();
        let advice = split::advice(epoch, index, flow);
        let rest = pipeline.reader.split_rest(&loaded, &pending, advice, &job)?;
        let mut rest = split::into_tasks(epoch, index, flow, rest)?.into_iter();
        let mut splits = tasks.splits.clone();
        for (_, task) in splits.iter_mut().enumerate().filter(|(slice, _)| !entry.has_begun(*slice))
        {
            *task = rest.next().unwrap_or_default();
        }
        splits.extend(rest);
        epoch.journal.record(Record::Resplit { entry: index, splits })?;
        Ok(Earlier::Kept)
    }

    /// If the finished tasks would give the same rows in it, all tasks together give its rows once.
    fn take_up_under_new_snapshot(&self, parts: &[Packed]) -> Result<()> {
        let Self { epoch, index, entry, flow, .. } = *self;
        let (reader, job) = (epoch.pipelines[index].reader.as_ref(), epoch.context_of(index));
        let changed = || {
            Error::new("rows that it has loaded may have changed in the source since").help(format!(
                "{AFRESH}; a job with a `splitPk`, or with `consistentSnapshot` false and a primary key, can always go on"
            ))
        };
        let loaded = new_input::source_checksum(entry).filter(|_| entry.in_doubt.is_empty());
        let loaded = loaded.ok_or_else(changed)?;
        self.replace_parts(reader.renew(parts, &job)?.ok_or_else(changed)?);
        let tasks =
            epoch.journal.history().entries[index].tasks.as_ref().map(|tasks| tasks.splits.clone());
        let tasks = tasks.into_iter().flatten().enumerate();
        let done =
            tasks.filter(|(slice, _)| entry.has_begun(*slice)).flat_map(|(_, splits)| splits);
        let now = checksums::add_up(epoch.setup, (reader, flow), done.collect(), Point::Read)?;
        if now == loaded { Ok(()) } else { Err(changed()) }
    }
}

/// After a failure: lets the next run find the loaded parts of files whose other parts get mended.
pub(super) fn fingerprint_loaded_parts(
    epoch: &Epoch<'_>,
    index: usize,
    entry: &EntryHistory,
) -> Result<()> {
    let (reader, job) = (&epoch.pipelines[index].reader, epoch.context_of(index).uncancellable());
    let Some(tasks) = entry.tasks.as_ref().filter(|_| reader.reads_files()) else { return Ok(()) };
    let (loaded, pending) = entry.loaded_and_pending();
    let marked = reader.fingerprint(&loaded, &pending, &job)?;
    if marked == loaded {
        return Ok(());
    }
    let mut splits = tasks.splits.clone();
    let begun = splits.iter_mut().enumerate().filter(|(slice, _)| entry.has_begun(*slice));
    for (split, part) in begun.flat_map(|(_, splits)| splits).zip(marked) {
        split.part = part;
    }
    epoch.journal.record(Record::Resplit { entry: index, splits })
}
