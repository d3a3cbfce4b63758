//! Keeps a job whose text has changed from appending rows again that a failed run has committed.
//!
//! A journal is known by its job's text, and the remedy for a dirty row often changes that. So a run
//! that appends to a table also leaves an empty file in the state folder, named
//! `ROUTE-FILTER-JOURNAL.append` after the hashes of its source and target, its filter, and its key.

use std::collections::BTreeSet;

use super::earlier::would_be_doubled;
use super::epoch::Epoch;
use super::pipeline::Flow;
use crate::journal::{Journal, hash};
use crate::state::{self, StateStore};
use crate::{Error, Guarantee, Journaling, Placement, Result};

const ENDING: &str = ".append";

/// Fails if a job of another text has appended part of the same rows. Else announces this run.
pub(super) fn announce(epoch: &Epoch<'_>, flows: &[Flow]) -> Result<()> {
    let Some((options, journal)) = journal_by_text(epoch) else { return Ok(()) };
    let mut routes = BTreeSet::new();
    for (pipeline, flow) in epoch.pipelines.iter().zip(flows) {
        let lands_directly = pipeline.writer.guarantee() != Guarantee::Staged;
        if lands_directly
            && pipeline.key.is_none()
            && pipeline.only_appends(flow, &epoch.setup.context)?
        {
            routes.extend(pipeline.route());
        }
    }
    if routes.is_empty() {
        return Ok(());
    }
    let store = state_folder(epoch, options)?;
    let names = store.names("")?;
    for (route, filter) in routes {
        let (route, filter) = (hash(route.as_bytes()), hashed(&filter));
        for name in &names {
            let Some([other_route, other_filter, other]) = parse(name) else { continue };
            // Other filters are other days or shards, but no filter takes in those too.
            let overlaps = other_filter == filter || other_filter.is_empty() || filter.is_empty();
            if other_route == route && overlaps && other != journal {
                settle_other_job(epoch, options, other, || store.remove(name))?;
            }
        }
        store.write(&format!("{route}-{filter}-{journal}{ENDING}"), b"")?;
    }
    Ok(())
}

/// For a run whose journal is gone.
pub(super) fn withdraw(epoch: &Epoch<'_>) -> Result<()> {
    let Some((options, journal)) = journal_by_text(epoch) else { return Ok(()) };
    if !epoch.pipelines.iter().any(|pipeline| pipeline.writer.is_database()) {
        return Ok(());
    }
    let store = state_folder(epoch, options)?;
    for name in store.names("")? {
        if parse(&name).is_some_and(|[.., other]| other == journal) {
            store.remove(&name)?;
        }
    }
    Ok(())
}

fn settle_other_job(
    epoch: &Epoch<'_>,
    options: &Journaling,
    name: &str,
    remove_announcement: impl Fn() -> Result<()>,
) -> Result<()> {
    let other = Journal::in_memory(Vec::new());
    // It is still running, and so was meant to run beside this one.
    if !other.lock(&options.folder, name, epoch.setup.remote, &epoch.setup.context)? {
        return Ok(());
    }
    let Some(Ok(history)) = other.read()? else { return remove_announcement() };
    let mut has_rows = false;
    for (plugins, entry) in history.start.plugins.iter().zip(&history.entries) {
        let same = epoch.pipelines.iter().find(|pipeline| pipeline.full_name() == *plugins);
        let Some(pipeline) = same.filter(|_| would_be_doubled(entry) && entry.published.is_none())
        else {
            continue;
        };
        has_rows = true;
        if !epoch.setup.options.restart
            && !pipeline.writer.is_empty(&epoch.setup.context).unwrap_or(false)
        {
            return Err(Error::new(
                "an earlier run with other settings stopped with rows of this source in the \
                 target, which this one would add again",
            )
            .help("take those rows out, and run with `--restart`; or overwrite, or upsert"));
        }
    }
    // Its rows are gone, so it must not be resumed.
    if has_rows {
        other.clear()?;
        remove_announcement()?;
    }
    Ok(())
}

/// With `--job-key` the user says which runs are one job, and a plan has a folder of its own.
fn journal_by_text<'a>(epoch: &Epoch<'a>) -> Option<(&'a Journaling, String)> {
    let options = epoch.setup.options.journal.as_ref()?;
    let applies = options.key.is_none() && epoch.setup.context.placement == Placement::Here;
    Some((options, epoch.journal.name().filter(|_| applies)?))
}

fn state_folder(epoch: &Epoch<'_>, options: &Journaling) -> Result<Box<dyn StateStore>> {
    state::open(&options.folder, epoch.setup.remote, &epoch.setup.context.uncancellable())
}

fn hashed(filter: &str) -> String {
    if filter.is_empty() { String::new() } else { hash(filter.as_bytes()) }
}

fn parse(name: &str) -> Option<[&str; 3]> {
    name.strip_suffix(ENDING)?.split('-').collect::<Vec<_>>().try_into().ok()
}
