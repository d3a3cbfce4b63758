//! What a run does about the journal of an earlier one: takes it up, or clears what that left.

use std::sync::atomic::Ordering;

use super::earlier::{Action, Intent, decide};
use super::epoch::Epoch;
use super::incremental;
use crate::journal::{EntryHistory, History, Journal};
use crate::watermark::JobKey;
use crate::{Error, ErrorKind, Journaling, Placement, Published, Result};

pub(super) const AFRESH: &str =
    "take the earlier run's rows out of the target, and run with `--restart`";

/// Locks the job's journal, and goes on from an earlier run or clears up after it.
pub(super) fn open_journal(epoch: &Epoch<'_>, options: &Journaling) -> Result<()> {
    let (text, job, plugins) = (job_text(epoch), &epoch.setup.context, epoch.plugin_names());
    let earlier = epoch.journal.open(&named(epoch, options)?, &text, epoch.setup.remote, job)?;
    let intent = if epoch.setup.capture.is_some() {
        Intent::Restart
    } else if options.resume {
        Intent::Resume
    } else if epoch.setup.options.restart || job.placement != Placement::Here {
        Intent::Restart
    } else {
        Intent::Start
    };
    match earlier {
        Some(Ok(history)) => {
            let actions = decide(&history, &plugins, intent)?;
            if actions.first() == Some(&Action::Resume) && rows_stay(epoch, &history, intent)? {
                resume(epoch, history, &text);
                return Ok(());
            }
            clear_earlier_run(epoch, &history, &actions)?;
        }
        Some(Err(error)) if intent == Intent::Resume => return Err(error),
        Some(Err(error)) => {
            job.warn(format!("what the earlier run staged is left behind: {}", error.message()))
        }
        None => {}
    }
    start_afresh(epoch)
}

/// Forgets the run that the journal has, and starts another.
pub(super) fn start_afresh(epoch: &Epoch<'_>) -> Result<()> {
    epoch.has_left_debris.store(false, Ordering::Relaxed);
    epoch.journal.start(&job_text(epoch), epoch.plugin_names())
}

/// Clears up after a step of this same run that has failed, as the next run would.
pub(super) fn clear_own(epoch: &Epoch<'_>) -> Result<()> {
    let history = epoch.journal.history().clone();
    let actions = decide(&history, &epoch.plugin_names(), Intent::Restart)?;
    clear_earlier_run(epoch, &history, &actions)
}

/// An incremental job is known by its watermarks, so that tomorrow's run finds today's journal.
fn named(epoch: &Epoch<'_>, options: &Journaling) -> Result<Journaling> {
    let contents = epoch.pipelines.chunk_by(|a, b| a.content == b.content);
    let keys: Vec<&JobKey> = contents.filter_map(|tables| tables[0].key.as_deref()).collect();
    let Some(first) = keys.first() else { return Ok(options.clone()) };
    let known_by = |name: fn(&JobKey) -> &str| {
        let mut names: Vec<&str> = keys.iter().map(|key| name(key)).collect();
        names.dedup();
        let key = options.key.clone().or(Some(names.join(" ")));
        Journaling { key, is_asked_for: true, ..options.clone() }
    };
    // A journal that goes with watermarks of version 1 is named after those.
    if options.key.is_none() && !incremental::has_copy(epoch.setup, first)? {
        let (old, setup) = (known_by(|key| &key.version_1), epoch.setup);
        if let Ok(Some(_)) = Journal::default().open(&old, "", setup.remote, &setup.context) {
            return Ok(old);
        }
    }
    Ok(known_by(|key| &key.key))
}

/// Whether the targets still hold the rows that the earlier run has put there.
fn rows_stay(epoch: &Epoch<'_>, history: &History, intent: Intent) -> Result<bool> {
    let (mut with_rows, mut emptied, mut has_empty_target) = (0, Vec::new(), false);
    for (index, (pipeline, entry)) in epoch.pipelines.iter().zip(&history.entries).enumerate() {
        let is_visible = entry.published.is_some() || !epoch.is_staged_in(history, index);
        let may_have_rows = entry.has_written() || (intent == Intent::Start && entry.has_rows());
        let has_post_sql = entry.tasks.as_ref().is_some_and(|tasks| tasks.has_post_sql);
        if !is_visible || !may_have_rows || (has_post_sql && entry.published.is_some()) {
            continue;
        }
        if !pipeline.writer.is_empty(&epoch.setup.context).unwrap_or(false) {
            with_rows += 1;
        } else if entry.has_written() {
            emptied.push(pipeline.target());
        } else {
            has_empty_target = true;
        }
    }
    match emptied.first() {
        None => Ok(with_rows > 0 || !has_empty_target),
        Some(_) if with_rows == 0 => Ok(false),
        Some(target) => Err(Error::new(format!(
            "{target} has lost the rows of an earlier run of this job, and other tables have not"
        ))
        .help(AFRESH)),
    }
}

fn resume(epoch: &Epoch<'_>, history: History, text: &str) {
    let done: usize = history.entries.iter().map(|entry| entry.done.len()).sum();
    tracing::info!("resuming an earlier run, in which {done} of the tasks had finished");
    epoch.has_left_debris.store(true, Ordering::Relaxed);
    if !epoch.journal.take_up(history, text) {
        epoch.setup.context.warn("the job's text has changed since the run that is resumed");
    }
}

/// The job's text less its secrets, and the folder that its relative paths start at.
fn job_text(epoch: &Epoch<'_>) -> String {
    format!("{} {}", epoch.setup.file.to_own_masked_json(), epoch.setup.context.own_folder())
}

fn clear_earlier_run(epoch: &Epoch<'_>, history: &History, actions: &[Action]) -> Result<()> {
    let mut entries = history.entries.clone();
    let mut is_too_late = false;
    for &action in actions {
        let outcome = match action {
            Action::Resume => Ok(()),
            Action::LeaveBehind => {
                epoch
                    .setup
                    .context
                    .warn("another job had this key, and what it staged is left behind");
                return Ok(());
            }
            Action::Withdraw(index) | Action::Finish(index) => {
                let may_withdraw = action == Action::Withdraw(index) && !is_too_late;
                end_earlier_commit(epoch, history, index, may_withdraw).map(|published| {
                    is_too_late |= published.is_some();
                    entries[index].published = published;
                })
            }
            Action::Abort(index) => {
                let job = epoch.context_in(history, index).uncancellable();
                epoch.pipelines[index].writer.abort(&entries[index].receipts(), &job)
            }
            Action::CleanUp(index) => clean_up(epoch, history, index, &entries[index]),
        };
        outcome.map_err(|error| error.before("cannot clear up after the earlier run"))?;
    }
    incremental::move_watermarks(epoch, &entries)
}

/// Gives what is visible, unless the commit is taken back or given up.
fn end_earlier_commit(
    epoch: &Epoch<'_>,
    history: &History,
    index: usize,
    may_withdraw: bool,
) -> Result<Option<Published>> {
    let (writer, entry) = (&epoch.pipelines[index].writer, &history.entries[index]);
    let job = epoch.context_in(history, index).uncancellable();
    let Some(commit) = &entry.sealed else { return Ok(None) };
    if !may_withdraw || !writer.withdraw(commit, &job)? {
        let refusal = match writer.commit(commit, &job) {
            Err(error) if error.kind() == ErrorKind::Fatal => error,
            outcome => return outcome.map(Some),
        };
        // Where tasks commit their own rows, none waits for this commit.
        let has_rows_waiting =
            (0..history.entries.len()).any(|entry| epoch.is_staged_in(history, entry));
        if has_rows_waiting && !epoch.setup.options.restart && !writer.withdraw(commit, &job)? {
            let remedy = refusal.remedy().unwrap_or("remove the cause".to_owned());
            return Err(refusal.help(format!(
                "{remedy}\nhelp: part of that commit may be in the target; to give up the rest, {AFRESH}"
            )));
        }
        tracing::info!("the earlier run's commit is given up: {}", refusal.message());
    }
    writer.abort(&entry.receipts(), &job).map(|()| None)
}

fn clean_up(
    epoch: &Epoch<'_>,
    history: &History,
    index: usize,
    entry: &EntryHistory,
) -> Result<()> {
    let writer = &epoch.pipelines[index].writer;
    let job = epoch.context_in(history, index).uncancellable();
    writer.abort(&entry.debris(), &job)?;
    writer.cleanup(&job)?;
    let has_rows_in_target =
        !epoch.is_staged_in(history, index) && entry.has_rows() && entry.published.is_none();
    if has_rows_in_target && !entry.only_appends() {
        tracing::info!("starting afresh; `--resume` would have gone on from the earlier run");
    }
    Ok(())
}

/// Whether the journal has anything that another run could go on from, or has to clear.
pub(super) fn is_journal_needed(epoch: &Epoch<'_>) -> bool {
    let history = epoch.journal.history();
    let has_begun = |(index, entry): (usize, &EntryHistory)| {
        entry.has_rows()
            || entry.sealed.is_some()
            || (entry.is_prepared && !epoch.is_staged_in(&history, index))
    };
    history.is_marking
        || history.entries.iter().enumerate().any(has_begun)
        || epoch.has_left_debris.load(Ordering::Relaxed)
}
