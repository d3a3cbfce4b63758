//! Tells whether a source has more than a run that is now finished has loaded.
//!
//! A scheduler's retry and its next run are the same command. Only the source shows which it is.

use super::checksums::{self, Point};
use super::epoch::Epoch;
use super::pipeline::Flow;
use crate::checksum::Checksum;
use crate::journal::EntryHistory;
use crate::{ErrorKind, Packed, Rerun, Result, SplitAdvice};

/// Whether a later run may have to compare the source with what this one reads. Files have their
/// sizes and times for that, and an incremental reader its watermark.
pub(super) fn wants_source_checksum(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> bool {
    let (setup, pipeline) = (epoch.setup, &epoch.pipelines[entry]);
    if !epoch.journal.is_stored() || pipeline.reader.reads_files() {
        return false;
    }
    let history = &epoch.journal.history().entries[entry];
    let tasks = history.tasks.as_ref().map_or(0, |tasks| tasks.splits.len());
    let may_land_in_part = history.only_appends() && history.lands_directly() && tasks > 1;
    let has_late_steps = !setup.after.is_empty() || !flow.load.removed_after.is_empty();
    let may_be_finished_later = setup.is_resumable() || (history.only_appends() && has_late_steps);
    let takes_more = pipeline.key.is_none() && flow.load.rerun != Rerun::Refuses;
    may_land_in_part || (may_be_finished_later && takes_more)
}

/// That of all the tasks that are done, if each has taken one.
pub(super) fn source_checksum(entry: &EntryHistory) -> Option<Checksum> {
    let mut sum = Checksum::default();
    for task in entry.done.values() {
        sum.add(task.counts.source.as_ref()?);
    }
    Some(sum)
}

/// `None` if nothing is new. Otherwise, for each entry, the parts of files that it has appended and
/// that are still the same.
pub(super) fn find(epoch: &mut Epoch<'_>) -> Result<Option<Vec<Vec<Packed>>>> {
    let (mut has_new_input, mut carried_over) = (false, Vec::new());
    let mut has_new_plugins = false;
    for (index, entry) in epoch.entries().iter().enumerate() {
        let mut unchanged = Vec::new();
        let (pipeline, job) = (&epoch.pipelines[index], epoch.context_of(index));
        if pipeline.key.is_some() {
            has_new_input = true;
        } else if pipeline.reader.reads_files() {
            let loaded = [entry.loaded_and_pending().0, entry.carried_over.clone()].concat();
            let comparison = pipeline.reader.compare(&loaded, &job)?;
            has_new_input |= comparison.has_new_files;
            if entry.only_appends() {
                unchanged = comparison.unchanged;
            }
        } else if !has_new_input && let Some(loaded) = source_checksum(entry) {
            if !std::mem::replace(&mut has_new_plugins, true) {
                epoch.renew_plugins()?;
            }
            has_new_input = read_again(epoch, index)?.is_some_and(|now| now != loaded);
        }
        carried_over.push(unchanged);
    }
    Ok(has_new_input.then_some(carried_over))
}

/// `None` if the source is gone, and so has nothing new.
fn read_again(epoch: &mut Epoch<'_>, entry: usize) -> Result<Option<Checksum>> {
    let job = epoch.context_of(entry);
    let flow = match epoch.pipelines[entry].init(&job) {
        Err(error) if error.kind() == ErrorKind::Fatal => return Ok(None),
        flow => flow?,
    };
    let reader = epoch.pipelines[entry].reader.as_ref();
    let advice = SplitAdvice::new(epoch.setup.budget.wanted_channels, true);
    let sum =
        checksums::add_up(epoch.setup, (reader, &flow), reader.split(advice, &job)?, Point::Read);
    reader.close();
    sum.map(Some)
}
