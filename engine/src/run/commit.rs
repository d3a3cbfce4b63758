//! The end of a run that has moved its rows: the commit, or else the abort.

use std::sync::atomic::Ordering;

use super::Run;
use super::retry::Retry;
use crate::journal::Record;
use crate::tally::Tally;
use crate::{Error, ErrorKind, Guarantee, JobContext, Published, Report, Result};

impl Run {
    /// A signal waits for it: half a commit is worse than either end of one.
    pub(super) fn commit(&self, report: &mut Report) -> Result<()> {
        if !self.journal.history().is_sealed() {
            let receipts: Vec<_> =
                self.journal.history().entries.iter().map(|entry| entry.receipts()).collect();
            let seal = |(entry, receipts): (usize, &Vec<_>)| {
                let job = self.context_of(entry).uncancellable();
                self.patiently(|| self.pipelines[entry].writer.seal(receipts, &job))
            };
            let commits = receipts.iter().enumerate().map(seal).collect::<Result<_>>()?;
            self.journal.record(Record::Sealed { commits })?;
        }
        let entries = self.journal.history().entries.clone();
        for (index, (pipeline, entry)) in self.pipelines.iter().zip(entries).enumerate() {
            let published = match (entry.published, entry.sealed) {
                (Some(published), _) => published,
                (None, commit) => {
                    let (commit, job) =
                        (commit.unwrap_or_default(), self.context_of(index).uncancellable());
                    let published = self.patiently(|| pipeline.writer.commit(&commit, &job))?;
                    let Published { files, partitions, deleted } = published.clone();
                    let record = Record::Committed { entry: index, files, partitions, deleted };
                    self.journal.record(record)?;
                    published
                }
            };
            report.files.extend(published.files);
            report.partitions.extend(published.partitions);
            report.deleted += published.deleted;
        }
        let entries = self.journal.history().entries.clone();
        self.move_watermarks(&entries)
    }

    /// Repeats a step that can be replayed, while its faults may pass.
    fn patiently<T>(&self, step: impl Fn() -> Result<T>) -> Result<T> {
        let mut retry = Retry::new(self.settings.fail_over);
        loop {
            let error = match step() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let Some(pause) = retry.after(&error, Guarantee::Staged, &Tally::default()) else {
                return Err(error);
            };
            self.context.warn(format!("the commit is tried again: {}", error.message()));
            self.context.sleep(pause).map_err(|_| error)?;
        }
    }

    /// Removes what a failed run has staged, unless it is wanted for resuming.
    pub(super) fn abort(&self, error: &Error, can_go_on: bool) {
        let (is_sealed, entries) = {
            let history = self.journal.history();
            (history.is_sealed(), history.entries.clone())
        };
        // Nobody would look for a staging table, which fills a database, unless they mean to resume.
        let has_stages = (0..entries.len()).any(|entry| self.stages_tables(entry));
        let is_suspended = self.options.stop.is_suspended() && !has_stages;
        // A commit that failed for good may have published some files, which must not stay.
        let is_wanted = (self.is_resumable() || is_suspended)
            && can_go_on
            && !(is_sealed && error.kind() == ErrorKind::Fatal);
        let has_committed = entries.iter().any(|entry| entry.published.is_some());
        if self.journal.is_stored() && (is_wanted || has_committed) {
            self.has_left_debris.fetch_or(has_stages, Ordering::Relaxed);
            return;
        }
        for (index, entry) in
            entries.iter().enumerate().filter(|(_, entry)| entry.published.is_none())
        {
            let (writer, job) =
                (&self.pipelines[index].writer, self.context_of(index).uncancellable());
            let abort = || {
                let is_withdrawn = entry
                    .sealed
                    .as_ref()
                    .map_or(Ok(true), |commit| writer.withdraw(commit, &job))?;
                if !is_withdrawn && self.journal.is_stored() {
                    return Ok(false);
                }
                if self.is_staged(index) && (is_sealed || entry.has_rows()) {
                    self.journal.record(Record::Discarded { entry: index })?;
                }
                writer.abort(&entry.receipts(), &job)?;
                if self.is_staged(index) {
                    writer.forget(&job)?;
                }
                Ok::<_, Error>(true)
            };
            match abort() {
                Ok(true) => {}
                // It is too late to go back, so the entries after it are needed too.
                Ok(false) => break,
                Err(error) => {
                    self.has_left_debris.store(true, Ordering::Relaxed);
                    job.warn(format!("could not remove staged data: {}", error.message()));
                }
            }
        }
    }

    /// Runs what follows the commit, and has the writers forget the run.
    pub(super) fn post(&self) -> Result<()> {
        for (entry, pipeline) in self.pipelines.iter().enumerate() {
            let job = self.context_of(entry);
            if !self.journal.history().entries[entry].is_posted {
                pipeline.writer.post(&job)?;
                pipeline.reader.post(&job)?;
                self.record_step(entry, Record::Posted { entry })?;
            }
            self.forget(entry, &job);
        }
        Ok(())
    }

    /// Has the writers remove what they have stored for a run that will not go on.
    pub(super) fn forget_all(&self) {
        (0..self.pipelines.len())
            .for_each(|entry| self.forget(entry, &self.context_of(entry).uncancellable()));
    }

    fn forget(&self, entry: usize, job: &JobContext) {
        if let Err(error) = self.pipelines[entry].writer.forget(job) {
            job.warn(format!("could not clear the record of its commits: {}", error.message()));
        }
    }

    /// Records a step before or after the rows. For files those do nothing, and need no disk wait.
    pub(super) fn record_step(&self, entry: usize, record: Record) -> Result<()> {
        match self.stages_files(entry) {
            true => self.journal.record_lightly(record),
            false => self.journal.record(record),
        }
    }
}
