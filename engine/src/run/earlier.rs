//! Decides what a run does about the journal of an earlier one. It asks no target and changes nothing.

use super::pipeline::FOR_TABLE;
use crate::journal::{EntryHistory, History};
use crate::{Error, Result};

/// What the new run was told to do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Intent {
    Resume,
    /// Start afresh, or go on from the earlier run if that keeps rows from coming twice.
    Start,
    /// Start afresh, whatever the target holds.
    Restart,
}

/// One thing to do, in the order given. A number is that of an entry of the journal.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Action {
    /// Go on from the journal, and leave out the actions after this one. Those are for a target
    /// that has lost the rows of the earlier run.
    Resume,
    /// The journal is another job's, whose writers this one does not have.
    LeaveBehind,
    /// Take back a commit that was cut short, or finish it if the target says that it is too late.
    Withdraw(usize),
    /// Finish a commit, since another entry's is visible.
    Finish(usize),
    /// Remove what the finished tasks have staged.
    Abort(usize),
    /// Remove what unfinished attempts have left, and the run's commit markers.
    CleanUp(usize),
}

/// `plugins` are the new run's, as [`crate::journal::History::start`] has the earlier one's.
pub(super) fn decide(earlier: &History, plugins: &[String], intent: Intent) -> Result<Vec<Action>> {
    let is_same_job = earlier.start.plugins == plugins;
    let goes_on = match intent {
        Intent::Resume => true,
        Intent::Start => earlier.entries.iter().any(would_be_doubled),
        Intent::Restart => false,
    };
    let mut actions = match (goes_on, is_same_job) {
        (true, true) => vec![Action::Resume],
        (true, false) => return Err(another_job(&earlier.start.plugins, plugins)),
        (false, true) => Vec::new(),
        (false, false) => return Ok(vec![Action::LeaveBehind]),
    };
    let has_committed = earlier.entries.iter().any(|entry| entry.published.is_some());
    for (index, entry) in earlier.entries.iter().enumerate() {
        match (&entry.published, &entry.sealed) {
            (Some(_), _) => {}
            (None, Some(_)) if has_committed => actions.push(Action::Finish(index)),
            (None, Some(_)) => actions.push(Action::Withdraw(index)),
            (None, None) => actions.push(Action::Abort(index)),
        }
        actions.push(Action::CleanUp(index));
    }
    Ok(actions)
}

/// Whether a run that starts afresh might add rows that the earlier one has left in the target.
pub(super) fn would_be_doubled(entry: &EntryHistory) -> bool {
    let may_be_visible = entry.sealed.is_some() || entry.lands_directly();
    let has_rows = entry.has_written() || !entry.in_doubt.is_empty();
    (entry.only_appends() && may_be_visible && has_rows) || !entry.carried_over.is_empty()
}

/// Why a run with the plugins and tables of `now` cannot take up one with those of `then`.
fn another_job(then: &[String], now: &[String]) -> Error {
    match changed_table(then, now) {
        Some(change) => Error::new(format!("cannot resume: {change} since the earlier run")).help(
            "choose the same tables, and give both runs one `--job-key`; or run with `--restart`",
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

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::Action::*;
    use super::*;
    use crate::journal::Journal;

    const PLUGINS: [&str; 2] = ["a -> b for the table x", "a -> b for the table y"];

    fn decided(steps: &[Json], plugins: &[&str], intent: Intent) -> Result<Vec<Action>> {
        let start =
            json!({"step": "start", "version": 1, "run": "", "text": "", "plugins": PLUGINS});
        let records = [&start].into_iter().chain(steps).cloned().map(serde_json::from_value);
        let journal = Journal::after(records.map(Result::unwrap).collect(), None).unwrap();
        let plugins: Vec<String> = plugins.iter().map(ToString::to_string).collect();
        decide(&journal.history(), &plugins, intent)
    }

    #[test]
    fn each_journal_and_intent_has_its_actions() {
        let split = |only_append: bool| {
            let tasks = json!({"shape": "", "splits": [[]], "only_append": only_append});
            json!({"step": "split", "entry": 1, "tasks": tasks})
        };
        let in_doubt = || json!({"step": "committing", "entry": 1, "slice": 0, "isMarked": false});
        let rolled_back = json!({"step": "rolledBack", "entry": 1, "slice": 0});
        let sealed = || json!({"step": "sealed", "commits": [1, 2]});
        let discarded = json!({"step": "discarded", "entry": 0});
        let committed = |entry: usize| json!({"step": "committed", "entry": entry, "files": [], "partitions": []});
        let abort = || vec![Abort(0), CleanUp(0), Abort(1), CleanUp(1)];
        let resume = || [vec![Resume], abort()].concat();
        let table = [
            (vec![], Intent::Start, abort()),
            (vec![], Intent::Resume, resume()),
            (vec![split(true)], Intent::Start, abort()),
            (vec![split(true), in_doubt()], Intent::Start, resume()),
            (
                vec![json!({"step": "carriedOver", "entry": 0, "parts": [1]})],
                Intent::Start,
                resume(),
            ),
            (
                vec![split(true), in_doubt(), sealed(), committed(0), committed(1)],
                Intent::Start,
                vec![Resume, CleanUp(0), CleanUp(1)],
            ),
            (vec![split(true), in_doubt()], Intent::Restart, abort()),
            (vec![split(true), in_doubt()], Intent::Resume, resume()),
            (vec![split(true), in_doubt(), rolled_back], Intent::Start, abort()),
            (vec![split(false), in_doubt()], Intent::Start, abort()),
            (vec![sealed()], Intent::Start, vec![Withdraw(0), CleanUp(0), Withdraw(1), CleanUp(1)]),
            (vec![sealed(), discarded], Intent::Start, abort()),
            (
                vec![sealed(), committed(0)],
                Intent::Restart,
                vec![CleanUp(0), Finish(1), CleanUp(1)],
            ),
            (
                vec![sealed(), committed(0), committed(1)],
                Intent::Start,
                vec![CleanUp(0), CleanUp(1)],
            ),
        ];
        for (steps, intent, actions) in table {
            assert_eq!(decided(&steps, &PLUGINS, intent).unwrap(), actions, "{steps:?} {intent:?}");
        }
    }

    #[test]
    fn another_jobs_journal_is_neither_resumed_nor_cleaned_up() {
        assert_eq!(decided(&[], &["c -> d"], Intent::Start).unwrap(), [LeaveBehind]);
        for (plugins, words) in [(&PLUGINS[..1], "the table y is gone"), (&["c -> d"], "x is gone")]
        {
            let error = decided(&[], plugins, Intent::Resume).unwrap_err();
            assert!(error.message().contains(words), "{}", error.message());
        }
    }
}
