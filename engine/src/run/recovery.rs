//! What a run does about the journal of an earlier one: takes it up, or clears what that left.

use std::sync::atomic::Ordering;

use super::earlier::{Action, Intent, decide};
use super::epoch::Epoch;
use super::incremental;
use crate::journal::{EntryHistory, History};
use crate::{Error, ErrorKind, Journaling, Placement, Published, Result};

pub(super) const AFRESH: &str =
    "take the earlier run's rows out of the target, and run with `--restart`";

/// Locks the job's journal, and goes on from an earlier run or clears up after it.
pub(super) fn open_journal(epoch: &Epoch<'_>, options: &Journaling) -> Result<()> {
    let (text, job, plugins) = (job_text(epoch), &epoch.setup.context, epoch.plugin_names());
    // A run that is killed after its commit leaves its watermark to the next, on whatever day.
    let (mut options, keys) =
        (options.clone(), incremental::watermark_keys(epoch.setup, &epoch.pipelines));
    if !keys.is_empty() {
        (options.key, options.is_asked_for) = (options.key.or(Some(keys.join(" "))), true);
    }
    let earlier = epoch.journal.open(&options, &text, epoch.setup.remote, job)?;
    let intent = if options.resume {
        Intent::Resume
    } else if epoch.setup.options.restart || job.placement != Placement::Here {
        Intent::Restart
    } else {
        Intent::Start
    };
    match earlier {
        Some(Ok(history)) => {
            let actions = decide(&history, &plugins, intent)?;
            if actions == [Action::Resume] {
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
    epoch.journal.start(&text, plugins)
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
    format!("{} {}", epoch.setup.file.to_own_masked_json(), epoch.setup.own_folder())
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
            Action::RequireEmpty(index) => {
                require_empty(epoch, index)?;
                Ok(())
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

fn require_empty(epoch: &Epoch<'_>, index: usize) -> Result<()> {
    if epoch.pipelines[index].writer.is_empty(&epoch.setup.context).unwrap_or(false) {
        return Ok(());
    }
    Err(Error::new(
        "an earlier run of this job stopped with rows in the target, which this one would add again",
    )
    .help("go on from there with `--resume`; or take those rows out, and run with `--restart`"))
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
    let commit = entry.sealed.clone().unwrap_or_default();
    if !may_withdraw || !writer.withdraw(&commit, &job)? {
        let refusal = match writer.commit(&commit, &job) {
            Err(error) if error.kind() == ErrorKind::Fatal => error,
            outcome => return outcome.map(Some),
        };
        // Where tasks commit their own rows, none waits for this commit.
        let has_rows_waiting =
            (0..history.entries.len()).any(|entry| epoch.is_staged_in(history, entry));
        if has_rows_waiting && !epoch.setup.options.restart && !writer.withdraw(&commit, &job)? {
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
        epoch.setup.context.warn(
            "starting afresh, though an earlier run of this job stopped with rows in the target; \
             `--resume` would have gone on from there",
        );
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
