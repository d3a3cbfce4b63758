//! What a run does about the journal of an earlier one: takes it up, or clears what that left.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::Run;
use super::earlier::{Action, Intent, decide};
use super::pipeline::{Flow, Pipeline};
use crate::journal::{EntryHistory, History, Record};
use crate::{Error, ErrorKind, Guarantee, JobContext, Journaling, Placement, Published, Result};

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
        let intent = if options.resume {
            Intent::Resume
        } else if self.options.restart || job.placement != Placement::Here {
            Intent::Restart
        } else {
            Intent::Start
        };
        match earlier {
            Some(Ok(history)) => {
                let actions = decide(&history, &plugins, intent)?;
                if actions == [Action::Resume] {
                    self.resume(history, &text);
                    return Ok(());
                }
                self.clear_earlier_run(&history, &actions)?;
            }
            Some(Err(error)) if intent == Intent::Resume => return Err(error),
            Some(Err(error)) => {
                job.warn(format!("what the earlier run staged is left behind: {}", error.message()))
            }
            None => {}
        }
        self.journal.start(&text, plugins)
    }

    fn resume(&self, history: History, text: &str) {
        let done: usize = history.entries.iter().map(|entry| entry.done.len()).sum();
        log::info!("resuming an earlier run, in which {done} of the tasks had finished");
        self.has_left_debris.store(true, Ordering::Relaxed);
        if !self.journal.take_up(history, text) {
            self.context.warn("the job's text has changed since the run that is resumed");
        }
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

    pub(super) fn stages_tables(&self, entry: usize) -> bool {
        self.is_staged(entry) && self.pipelines[entry].writer.is_database()
    }

    pub(super) fn is_staged(&self, entry: usize) -> bool {
        self.is_staged_in(&self.journal.history(), entry)
    }

    /// A writer knows only after `init`, which a run that merely finishes a commit leaves out.
    fn is_staged_in(&self, history: &History, entry: usize) -> bool {
        let recorded = history.entries[entry].tasks.as_ref().and_then(|tasks| tasks.guarantee);
        recorded.unwrap_or_else(|| self.pipelines[entry].writer.guarantee()) == Guarantee::Staged
    }

    /// The context for the plugins of one entry.
    pub(super) fn context_of(&self, entry: usize) -> JobContext {
        self.context_in(&self.journal.history(), entry)
    }

    fn context_in(&self, history: &History, entry: usize) -> JobContext {
        let run_key = format!("{}.{entry}", history.start.run).into();
        JobContext { run_key, is_marking: history.is_marking, ..self.context.clone() }
    }

    fn clear_earlier_run(&self, history: &History, actions: &[Action]) -> Result<()> {
        let mut entries = history.entries.clone();
        let mut is_too_late = false;
        for &action in actions {
            let outcome = match action {
                Action::Resume => Ok(()),
                Action::LeaveBehind => {
                    self.context
                        .warn("another job had this key, and what it staged is left behind");
                    return Ok(());
                }
                Action::RequireEmpty(index) => {
                    self.require_empty(index)?;
                    Ok(())
                }
                Action::Withdraw(index) | Action::Finish(index) => {
                    let may_withdraw = action == Action::Withdraw(index) && !is_too_late;
                    self.end_earlier_commit(history, index, may_withdraw).map(|published| {
                        is_too_late |= published.is_some();
                        entries[index].published = published;
                    })
                }
                Action::Abort(index) => {
                    let job = self.context_in(history, index).uncancellable();
                    self.pipelines[index].writer.abort(&entries[index].receipts(), &job)
                }
                Action::CleanUp(index) => self.clean_up(history, index, &entries[index]),
            };
            outcome.map_err(|error| error.before("cannot clear up after the earlier run"))?;
        }
        self.move_watermarks(&entries)
    }

    fn require_empty(&self, index: usize) -> Result<()> {
        if self.pipelines[index].writer.is_empty(&self.context).unwrap_or(false) {
            return Ok(());
        }
        Err(Error::new(
            "an earlier run of this job stopped with rows in the target, which this one would add again",
        )
        .help("go on from there with `--resume`; or take those rows out, and run with `--restart`"))
    }

    /// Gives what is visible, unless the commit is taken back or given up.
    fn end_earlier_commit(
        &self,
        history: &History,
        index: usize,
        may_withdraw: bool,
    ) -> Result<Option<Published>> {
        let (writer, entry) = (&self.pipelines[index].writer, &history.entries[index]);
        let job = self.context_in(history, index).uncancellable();
        let commit = entry.sealed.clone().unwrap_or_default();
        if !may_withdraw || !writer.withdraw(&commit, &job)? {
            let refusal = match writer.commit(&commit, &job) {
                Err(error) if error.kind() == ErrorKind::Fatal => error,
                outcome => return outcome.map(Some),
            };
            // Where tasks commit their own rows, none waits for this commit.
            let has_rows_waiting =
                (0..history.entries.len()).any(|entry| self.is_staged_in(history, entry));
            if has_rows_waiting && !self.options.restart && !writer.withdraw(&commit, &job)? {
                let remedy = refusal.remedy().unwrap_or("remove the cause".to_owned());
                return Err(refusal.help(format!(
                    "{remedy}\nhelp: part of that commit may be in the target; to give up the rest, {AFRESH}"
                )));
            }
            log::info!("the earlier run's commit is given up: {}", refusal.message());
        }
        writer.abort(&entry.receipts(), &job).map(|()| None)
    }

    fn clean_up(&self, history: &History, index: usize, entry: &EntryHistory) -> Result<()> {
        let writer = &self.pipelines[index].writer;
        let job = self.context_in(history, index).uncancellable();
        writer.abort(&entry.debris(), &job)?;
        writer.forget(&job)?;
        let has_rows_in_target =
            !self.is_staged_in(history, index) && entry.has_rows() && entry.published.is_none();
        if has_rows_in_target && !entry.only_appends() {
            self.context.warn(
                "starting afresh, though an earlier run of this job stopped with rows in the target; \
                 `--resume` would have gone on from there",
            );
        }
        Ok(())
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
                || (entry.is_prepared && !self.is_staged_in(&history, index))
        };
        history.is_marking
            || history.entries.iter().enumerate().any(has_begun)
            || self.has_left_debris.load(Ordering::Relaxed)
    }
}
