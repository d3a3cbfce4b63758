//! Checks that the tasks which an earlier run has left can join those that it has finished.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::epoch::Epoch;
use super::pipeline::Flow;
use super::recovery::AFRESH;
use crate::journal::{EntryHistory, Record};
use crate::{Error, Guarantee, Result};

/// Checks that the rest of the earlier run's tasks can join those that are done. Gives the entries
/// that have to be split anew.
pub(super) fn take_up_tasks(epoch: &Epoch<'_>, flows: &[Flow]) -> Result<BTreeSet<usize>> {
    let entries = epoch.journal.history().entries.clone();
    let mut void = BTreeSet::new();
    for (index, (entry, flow)) in entries.iter().zip(flows).enumerate() {
        if !take_up_entry(epoch, index, entry, flow)? {
            void.insert(index);
        }
    }
    for (index, entry) in entries.iter().enumerate() {
        let (writer, job) = (&epoch.pipelines[index].writer, epoch.context_of(index));
        writer.abort(&entry.debris(), &job)?;
        if void.contains(&index) && entry.has_rows() {
            epoch.setup.context.warn(
                "the source starts again, since its parts were those of a snapshot that is gone",
            );
            epoch.journal.record(Record::Discarded { entry: index })?;
            writer.abort(&entry.receipts(), &job)?;
            writer.cleanup(&job)?;
        }
    }
    epoch.has_left_debris.store(false, Ordering::Relaxed);
    Ok(void)
}

fn take_up_entry(
    epoch: &Epoch<'_>,
    index: usize,
    entry: &EntryHistory,
    flow: &Flow,
) -> Result<bool> {
    let Some(tasks) = &entry.tasks else { return Ok(false) };
    let (pipeline, job) = (&epoch.pipelines[index], &epoch.setup.context);
    let guarantee = pipeline.writer.guarantee();
    let may_repeat = guarantee.allows_repeats();
    if let Some((slice, _)) =
        entry.in_doubt.iter().find(|(_, is_marked)| !may_repeat && !**is_marked)
    {
        let label = tasks
            .splits
            .get(*slice)
            .and_then(|splits| splits.first())
            .map_or("", |split| &split.label);
        let advice = match guarantee {
            Guarantee::Transactional => {
                "; a job that is first run with `--resume` is never in this doubt"
            }
            _ => "",
        };
        let cause = format!(
            "cannot resume: it is not known which rows of task {slice} ({label}) are in the target"
        );
        return Err(Error::new(cause).help(format!("{AFRESH}{advice}")));
    }
    if entry.done.len() == tasks.splits.len() {
        return Ok(true);
    }
    let parts: Vec<_> = tasks.splits.iter().flatten().map(|split| split.part.clone()).collect();
    let renewed =
        pipeline.reader.resume(&parts, job).map_err(|error| error.before("cannot resume"))?;
    if tasks.shape != flow.shape(job) && entry.has_rows() {
        let cause = format!(
            "cannot resume: the columns were {}, and are now {}",
            tasks.shape,
            flow.shape(job)
        );
        return Err(Error::new(cause).help(AFRESH));
    }
    match renewed {
        Some(renewed) => {
            let mut history = epoch.journal.history();
            let splits = history.entries[index].tasks.iter_mut().flat_map(|tasks| tasks.splits.iter_mut().flatten());
            splits.zip(renewed).for_each(|(split, part)| split.part = part);
            Ok(true)
        }
        None if may_repeat || !entry.has_rows() => Ok(false),
        None => Err(Error::new("cannot resume: the source's parts were those of a snapshot, which did not outlive the process")
            .help(format!("{AFRESH}; a job with a `splitPk`, or with `consistentSnapshot` false and a primary key, can always resume"))),
    }
}
