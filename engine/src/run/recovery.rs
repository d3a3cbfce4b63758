//! What a run does about the journal of an earlier one: takes it up, or clears what that left.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::Run;
use super::pipeline::{FOR_TABLE, Flow, Pipeline};
use crate::journal::{EntryHistory, History, Record};
use crate::{Error, Guarantee, JobContext, Journaling, Placement, Result};

const AFRESH: &str = "take the earlier run's rows out of the target, and run with `--restart`";

impl Run {
    /// Locks the job's journal, and goes on from an earlier run or clears up after it.
    pub(super) fn open_journal(&self) -> Result<()> {
        self.options.journal.as_ref().map_or(Ok(()), |options| self.open_journal_as(options))
    }

    pub(super) fn open_journal_as(&self, options: &Journaling) -> Result<()> {
        let (text, job, plugins) = (self.identity(), &self.context, self.plugin_names());
        // A run that is killed after its commit leaves its watermark to the next, on whatever day.
        let (mut options, keys) = (options.clone(), self.watermark_keys());
        if !keys.is_empty() {
            (options.key, options.is_asked_for) = (options.key.or(Some(keys.join(" "))), true);
        }
        let earlier = self.journal.open(&options, &text, self.open_remote_journal, job)?;
        let is_resumed = options.resume && earlier.is_some();
        match earlier {
            Some(history) if options.resume => {
                let history = history?;
                if history.start.plugins != plugins {
                    return Err(another_job(&history.start.plugins, &plugins));
                }
                let done: usize = history.entries.iter().map(|entry| entry.done.len()).sum();
                log::info!("resuming an earlier run, in which {done} of the tasks had finished");
                self.has_left_debris.store(true, Ordering::Relaxed);
                if !self.journal.take_up(history, &text) {
                    job.warn("the job's text has changed since the run that is resumed");
                }
            }
            Some(Ok(history)) if history.start.plugins == plugins => {
                self.check_no_row_doubles(&history)?;
                self.clear_earlier_run(&history)?
            }
            Some(Ok(_)) => job.warn("another job had this key, and what it staged is left behind"),
            Some(Err(error)) => {
                job.warn(format!("what the earlier run staged is left behind: {}", error.message()))
            }
            None => {}
        }
        if !is_resumed {
            self.journal.start(&text, plugins)?;
        }
        Ok(())
    }

    /// The job's text less its secrets, and the folder that its relative paths start at.
    fn identity(&self) -> String {
        format!("{} {}", self.file.to_own_masked_json(), self.own_folder())
    }

    /// The current folder, if the job has a path that starts there.
    pub(super) fn own_folder(&self) -> String {
        let folder =
            self.context.has_relative_path().then(std::env::current_dir).and_then(Result::ok);
        folder.unwrap_or_default().display().to_string()
    }

    /// Whether the user has asked to be able to resume.
    pub(super) fn is_resumable(&self) -> bool {
        self.options.journal.as_ref().is_some_and(|journal| journal.is_asked_for)
            || self.context.placement != Placement::Here
    }

    pub(super) fn plugin_names(&self) -> Vec<String> {
        self.pipelines.iter().map(Pipeline::full_name).collect()
    }

    /// Whether all that the entry's writer stages is in its receipts. A database's is not: it stages
    /// in `prepare` too, and clears that in `forget`.
    pub(super) fn stages_files(&self, entry: usize) -> bool {
        self.is_staged(entry) && !self.pipelines[entry].writer.is_database()
    }

    pub(super) fn is_staged(&self, entry: usize) -> bool {
        self.pipelines[entry].writer.guarantee() == Guarantee::Staged
    }

    /// The context for the plugins of one entry.
    pub(super) fn context_of(&self, entry: usize) -> JobContext {
        self.context_in(&self.journal.history(), entry)
    }

    fn context_in(&self, history: &History, entry: usize) -> JobContext {
        let run_key = format!("{}.{entry}", history.start.run).into();
        JobContext { run_key, is_marking: history.is_marking, ..self.context.clone() }
    }

    /// Fails if a run that starts afresh would add rows that the earlier one has committed.
    fn check_no_row_doubles(&self, history: &History) -> Result<()> {
        if self.options.restart || self.context.placement != Placement::Here {
            return Ok(());
        }
        for (pipeline, entry) in self.pipelines.iter().zip(&history.entries) {
            let has_committed = !entry.in_doubt.is_empty()
                || entry.done.values().any(|task| task.counts.tally.records().written > 0);
            let only_appends = entry.tasks.as_ref().is_some_and(|tasks| tasks.only_append);
            if !has_committed || !only_appends || entry.published.is_some() {
                continue;
            }
            if !pipeline.writer.is_empty(&self.context).unwrap_or(false) {
                return Err(Error::new(
                        "an earlier run of this job stopped with rows in the target, which this one would add again",
                    )
                    .help("go on from there with `--resume`; or take those rows out, and run with `--restart`"));
            }
        }
        Ok(())
    }

    /// Takes back a commit that was cut short or, where that is too late, finishes it.
    fn clear_earlier_run(&self, history: &History) -> Result<()> {
        let mut entries = history.entries.clone();
        let mut has_committed = entries.iter().any(|entry| entry.published.is_some());
        for (index, (pipeline, entry)) in self.pipelines.iter().zip(&mut entries).enumerate() {
            let (writer, job) = (&pipeline.writer, self.context_in(history, index).uncancellable());
            let mut clear = || {
                match &entry.sealed {
                    _ if entry.published.is_some() => {}
                    Some(commit) if has_committed || !writer.withdraw(commit, &job)? => {
                        (entry.published, has_committed) =
                            (Some(writer.commit(commit, &job)?), true);
                    }
                    _ => writer.abort(&entry.receipts(), &job)?,
                }
                writer.abort(&entry.debris(), &job)?;
                writer.forget(&job)
            };
            clear().map_err(|error| error.before("cannot clear up after the earlier run"))?;
            let was_checked = entry.tasks.as_ref().is_some_and(|tasks| tasks.only_append);
            if !self.is_staged(index)
                && entry.has_rows()
                && entry.published.is_none()
                && !was_checked
            {
                self.context.warn(
                    "starting afresh, though an earlier run of this job stopped with rows in the target; \
                     `--resume` would have gone on from there",
                );
            }
        }
        self.move_watermarks(&entries)
    }

    /// Checks that the rest of the earlier run's tasks can join those that are done. Gives the entries
    /// that have to be split anew.
    pub(super) fn take_up_tasks(&self, flows: &[Flow]) -> Result<BTreeSet<usize>> {
        let entries = self.journal.history().entries.clone();
        let mut void = BTreeSet::new();
        for (index, (entry, flow)) in entries.iter().zip(flows).enumerate() {
            if !self.take_up_entry(index, entry, flow)? {
                void.insert(index);
            }
        }
        for (index, entry) in entries.iter().enumerate() {
            let (writer, job) = (&self.pipelines[index].writer, self.context_of(index));
            writer.abort(&entry.debris(), &job)?;
            if void.contains(&index) && entry.has_rows() {
                self.context.warn("the source starts again, since its parts were those of a snapshot that is gone");
                self.journal.record(Record::Discarded { entry: index })?;
                writer.abort(&entry.receipts(), &job)?;
                writer.forget(&job)?;
            }
        }
        self.has_left_debris.store(false, Ordering::Relaxed);
        Ok(void)
    }

    fn take_up_entry(&self, index: usize, entry: &EntryHistory, flow: &Flow) -> Result<bool> {
        let Some(tasks) = &entry.tasks else { return Ok(false) };
        let (pipeline, job) = (&self.pipelines[index], &self.context);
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
                let mut history = self.journal.history();
                let splits = history.entries[index].tasks.iter_mut().flat_map(|tasks| tasks.splits.iter_mut().flatten());
                splits.zip(renewed).for_each(|(split, part)| split.part = part);
                Ok(true)
            }
            None if may_repeat || !entry.has_rows() => Ok(false),
            None => Err(Error::new("cannot resume: the source's parts were those of a snapshot, which did not outlive the process")
                .help(format!("{AFRESH}; a job with a `splitPk`, or with `consistentSnapshot` false and a primary key, can always resume"))),
        }
    }

    /// Whether the journal has anything that another run could go on from, or has to clear.
    pub(super) fn is_journal_needed(&self) -> bool {
        let history = self.journal.history();
        let has_begun = |(index, entry): (usize, &EntryHistory)| {
            entry.has_rows()
                || entry.sealed.is_some()
                || (entry.is_prepared && !self.is_staged(index))
        };
        history.is_marking
            || history.entries.iter().enumerate().any(has_begun)
            || self.has_left_debris.load(Ordering::Relaxed)
    }
}

/// Why a run with the plugins and tables of `now` cannot take up one with those of `then`.
fn another_job(then: &[String], now: &[String]) -> Error {
    match changed_table(then, now) {
        Some(change) => Error::new(format!("cannot resume: {change} since the earlier run")).help(
            "choose the same tables, and give both runs one `--job-key`; or run without `--resume`",
        ),
        None => Error::new(format!("the earlier run with this key was {}", then.join(", ")))
            .help("give this job a `--job-key` of its own"),
    }
}

/// Such as `the table orders is new`.
pub(super) fn changed_table(then: &[String], now: &[String]) -> Option<String> {
    let lacks = |all: &[String], others: &[String]| {
        let name = others.iter().find(|name| !all.contains(name))?;
        Some(name.split_once(FOR_TABLE)?.1.to_owned())
    };
    let new = lacks(then, now).map(|table| format!("the table {table} is new"));
    new.or_else(|| lacks(now, then).map(|table| format!("the table {table} is gone")))
}
