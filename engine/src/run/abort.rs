//! Clears up after a run that has failed.

use std::sync::atomic::Ordering;

use super::epoch::Epoch;
use super::pipeline::Pipeline;
use super::resume;
use super::steps::Failure;
use crate::journal::{EntryHistory, Record};
use crate::{ErrorKind, JobContext, Result};

/// Removes what a failed run has staged, unless it is wanted for resuming.
pub(super) fn abort(epoch: &Epoch<'_>, failure: &Failure) {
    let (setup, entries) = (epoch.setup, epoch.entries());
    for (index, entry) in entries.iter().enumerate() {
        if failure.error.kind() == ErrorKind::Fatal
            && entry.only_appends()
            && entry.lands_directly()
            && let Err(error) = resume::fingerprint_loaded_parts(epoch, index, entry)
        {
            tracing::debug!("a mended file cannot be resumed: {}", error.message());
        }
    }
    // Nobody would look for a staging table, which fills a database, unless they mean to resume.
    let has_stages = (0..entries.len()).any(|entry| epoch.stages_tables(entry));
    let is_suspended = setup.options.stop.is_suspended() && !has_stages;
    // A commit that failed for good may have published some files, which must not stay.
    let is_refused = epoch.is_sealed() && failure.error.kind() == ErrorKind::Fatal;
    let is_wanted =
        (setup.is_resumable() || is_suspended) && !failure.is_past_limits && !is_refused;
    let has_committed = entries.iter().any(|entry| entry.published.is_some());
    if epoch.journal.is_stored() && (is_wanted || has_committed) {
        epoch.has_left_debris.fetch_or(has_stages, Ordering::Relaxed);
        return;
    }
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.published.is_none())
    {
        match abort_entry(epoch, index, entry) {
            Ok(Aborted::Whole) => {}
            Ok(Aborted::TooLate) => break,
            Err(error) => {
                epoch.has_left_debris.store(true, Ordering::Relaxed);
                setup.context.warn(format!("could not remove staged data: {}", error.message()));
            }
        }
    }
}

enum Aborted {
    Whole,
    /// Its commit has to be finished, so the entries after it are needed too.
    TooLate,
}

fn abort_entry(epoch: &Epoch<'_>, index: usize, entry: &EntryHistory) -> Result<Aborted> {
    let (writer, job) = (&epoch.pipelines[index].writer, epoch.context_of(index).uncancellable());
    if let Some(commit) = &entry.sealed
        && !writer.withdraw(commit, &job)?
        && epoch.journal.is_stored()
    {
        return Ok(Aborted::TooLate);
    }
    let is_staged = epoch.is_staged(index);
    if is_staged && (entry.sealed.is_some() || entry.has_rows()) {
        epoch.journal.record(Record::Discarded { entry: index })?;
    }
    writer.abort(&entry.receipts(), &job)?;
    // Only a task in doubt needs its commit marker, since the journal has the others.
    if is_staged || (entry.in_doubt.is_empty() && !job.is_marking) {
        writer.cleanup(&job)?;
    }
    Ok(Aborted::Whole)
}

/// Has the writers remove what they have stored for a run that will not go on.
pub(super) fn cleanup_all(epoch: &Epoch<'_>) {
    for (entry, pipeline) in epoch.pipelines.iter().enumerate() {
        cleanup(pipeline, &epoch.context_of(entry).uncancellable());
    }
}

pub(super) fn cleanup(pipeline: &Pipeline, job: &JobContext) {
    if let Err(error) = pipeline.writer.cleanup(job) {
        job.warn(format!("could not clear the record of its commits: {}", error.message()));
    }
}
