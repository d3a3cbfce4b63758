//! Finds the watermark that a run goes on from, and stores its copy once the rows are committed.
//!
//! Nothing that is remembered is believed before the target has had its say.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::epoch::Epoch;
use super::pipeline::{Flow, Pipeline};
use super::setup::Setup;
use crate::journal::{EntryHistory, NextWatermark, hash};
use crate::watermark::JobKey;
use crate::{
    Advance, Error, JobContext, Position, PositionKey, Result, Stored, Watermark, WatermarkFile,
    Watermarks,
};

/// What the state folder says of one entry of `job.content`.
pub(super) struct Copies {
    own: Option<WatermarkFile>,
    /// Without that: the file of version 1, or the one that `--job-key` names.
    inherited: Option<WatermarkFile>,
    /// Without either: those of jobs with the same source and nearly the same target, latest first.
    relatives: Vec<WatermarkFile>,
}

impl Copies {
    pub fn read(setup: &Setup, key: &JobKey) -> Result<Self> {
        let folder = watermarks(setup)?;
        let mut copies =
            Self { own: folder.get(&key.key)?, inherited: None, relatives: Vec::new() };
        if copies.own.is_some() {
            return Ok(copies);
        }
        let given = setup.options.journal.as_ref().and_then(|journal| journal.key.as_deref());
        let is_key = |text: &&str| {
            text.len() == key.key.len() && text.bytes().all(|it| it.is_ascii_hexdigit())
        };
        copies.inherited = folder.get(given.filter(is_key).unwrap_or(&key.version_1))?;
        if copies.inherited.is_none() && given.is_none() {
            copies.relatives = folder.all()?;
            copies.relatives.retain(|file| {
                file.key.as_ref().is_some_and(|other| other.undated_family == key.undated_family)
            });
            copies.relatives.sort_by(|a, b| b.stored_at.cmp(&a.stored_at));
        }
        Ok(copies)
    }
}

/// Where one table goes on from.
pub(super) struct Start {
    pub watermark: Option<Watermark>,
    /// The one place that all runs so far have written to, unless that has changed.
    only_target: Option<String>,
    key: Arc<JobKey>,
    position_key: PositionKey,
    /// `None` if the target keeps no position.
    stored: Option<Stored>,
}

impl Start {
    /// What to store once the rows up to `watermark` are committed.
    pub fn advance_to(self, watermark: Watermark, job: &JobContext) -> NextWatermark {
        let is_kept_in_target = self.stored.is_some();
        let advance = Advance {
            key: self.position_key,
            after_run: self.stored.and_then(|stored| stored.last_run),
            position: Position::new(job.run_key(), self.only_target, watermark),
        };
        NextWatermark { key: self.key, advance: Arc::new(advance), is_kept_in_target }
    }
}

/// A watermark, and the one place that its rows have gone to if there is only one.
type Found = (Watermark, Option<String>);

struct Search<'a> {
    epoch: &'a Epoch<'a>,
    pipeline: &'a Pipeline,
    key: &'a JobKey,
    copies: &'a Copies,
    table: String,
    job: JobContext,
    only_appends: bool,
    is_prepared: bool,
}

pub(super) fn start(
    epoch: &Epoch<'_>,
    (entry, flow): (usize, &Flow),
    key: &Arc<JobKey>,
    copies: &Copies,
) -> Result<Start> {
    let (pipeline, job) = (&epoch.pipelines[entry], epoch.context_of(entry));
    let table = pipeline.table_name().unwrap_or_default();
    let of_table = |key: &str| hash(format!("{key} {table}").as_bytes());
    let position_key = PositionKey {
        job: of_table(&key.key),
        family: of_table(&key.family),
        changing_folders: key.changing_folders,
    };
    let stored = pipeline.writer.stored(&position_key, &job)?;
    let only_appends = pipeline.only_appends(flow, &job)?;
    let is_prepared = epoch.journal.history().entries[entry].is_prepared;
    let search = Search { epoch, pipeline, key, copies, table, job, only_appends, is_prepared };

    let target = Some(pipeline.target());
    let mut found = search.find(stored.as_ref())?;
    if found.as_ref().is_some_and(|(_, only_target)| *only_target == target)
        && pipeline.writer.holds_rows(&search.job)? == Some(false)
    {
        tracing::info!("{} holds no rows, so its watermark does not count", pipeline.target());
        found = None;
    }
    let (watermark, only_target) = match found {
        Some((watermark, earlier)) => {
            (Some(watermark), earlier.filter(|it| Some(it) == target.as_ref()))
        }
        None if entry > 0 && epoch.pipelines[entry - 1].content == pipeline.content => {
            (None, target)
        }
        None => {
            tracing::info!("the job has no watermark yet (key {}), and reads everything", key.key);
            (None, target)
        }
    };
    Ok(Start { watermark, only_target, key: key.clone(), position_key, stored })
}

impl Search<'_> {
    fn find(&self, stored: Option<&Stored>) -> Result<Option<Found>> {
        let Self { copies, table, .. } = self;
        let of_position = |it: &Position| (it.watermark.clone(), it.only_target.clone());
        let in_target = stored.and_then(|stored| stored.own.as_ref());
        if let Some(own) = &copies.own {
            let copy = self.found_in(own);
            if own.is_reset && copy.is_none() {
                return Ok(None);
            }
            // `--job-key` lets the target be another with each run.
            let has_moved =
                own.key.as_ref().is_some_and(|it| it.target_template != self.key.target_template);
            let is_later = in_target.is_none_or(|position| position.taken_at < own.stored_at);
            if copy.is_some() && is_later && (has_moved || !own.kept_in_target.contains(table)) {
                return Ok(copy);
            }
            if copy.is_some() && in_target.is_none() {
                return self.without_position(copy);
            }
        }
        if let Some(position) = in_target {
            return Ok(Some(of_position(position)));
        }
        if let Some(found) = copies.inherited.as_ref().and_then(|file| self.found_in(file)) {
            return Ok(Some(found));
        }
        let related = match stored {
            Some(stored) => stored.related.as_ref().map(of_position),
            None => self.relatives(true).find_map(|file| self.found_in(file)),
        };
        if let Some(related) = related
            && self.pipeline.reader.overlaps(&related.0, &self.job)?
        {
            return Ok(Some(related));
        }
        self.check_dates_have_one_meaning()?;
        if stored.is_none() && copies.own.is_none() && self.is_prepared && self.would_double()? {
            return Err(Error::new(format!(
                "{} has rows and keeps no watermark, and the state folder has none for this job",
                self.pipeline.target()
            ))
            .help("give `--state-dir` the folder of the earlier runs; if there were none, run with `--restart`"));
        }
        Ok(None)
    }

    /// For a target that has lost the position which it had.
    fn without_position(&self, copy: Option<Found>) -> Result<Option<Found>> {
        if !self.only_appends || self.pipeline.writer.holds_rows(&self.job)? != Some(true) {
            return Ok(None);
        }
        if self.epoch.setup.options.restart {
            return Ok(copy);
        }
        Err(Error::new(format!("{} has rows, but has lost its watermark", self.pipeline.target())).help(
            "if it has all rows of the earlier runs, go on with `--restart`; if it has none of them, \
             run `datax-arrow state reset`",
        ))
    }

    fn would_double(&self) -> Result<bool> {
        Ok(self.only_appends
            && !self.epoch.setup.options.restart
            && self.relatives(true).next().is_none()
            && self.pipeline.writer.holds_rows(&self.job)? == Some(true))
    }

    fn check_dates_have_one_meaning(&self) -> Result<()> {
        let Some(file) = self.relatives(false).next() else { return Ok(()) };
        let (Some(other), Some((watermark, _))) = (&file.key, self.found_in(file)) else {
            return Ok(());
        };
        if !self.pipeline.reader.overlaps(&watermark, &self.job)? {
            return Ok(());
        }
        Err(Error::new(format!(
            "these rows have gone to {} before, which differs from this target only by a date",
            other.target_template
        ))
        .help(format!(
            "if this is the next run of that job, always pass `--job-key {}`; if it is another job, \
             give it a `--job-key` of its own",
            other.key
        )))
    }

    /// Those with this job's target, or else those whose target has another date.
    fn relatives(&self, has_same_target: bool) -> impl Iterator<Item = &WatermarkFile> {
        self.copies.relatives.iter().filter(move |file| {
            file.key.as_ref().is_some_and(|it| (it.family == self.key.family) == has_same_target)
        })
    }

    fn found_in(&self, file: &WatermarkFile) -> Option<Found> {
        let only_target = match file.key {
            Some(_) => file.only_targets.get(&self.table).cloned(),
            // Version 1 does not say where its rows have gone.
            None if self.key.may_change || self.key.key == self.key.version_1 => None,
            None => Some(self.pipeline.target()),
        };
        Some((file.tables.get(&self.table)?.clone(), only_target))
    }
}

fn watermarks(setup: &Setup) -> Result<Watermarks> {
    let journal = setup.options.journal.as_ref().ok_or_else(|| {
        Error::new("an incremental job needs a folder for its watermark")
            .help("set `Options::journal`")
    })?;
    Watermarks::open_with(&journal.folder, setup.remote, &setup.context.uncancellable())
}

/// Whether the state folder has the watermarks of `key` as this release stores them.
pub(super) fn has_copy(setup: &Setup, key: &JobKey) -> Result<bool> {
    Ok(watermarks(setup)?.get(&key.key)?.is_some_and(|file| file.key.is_some()))
}

/// Stores the watermarks that are due in the state folder. It can be repeated.
pub(super) fn move_watermarks(epoch: &Epoch<'_>, entries: &[EntryHistory]) -> Result<()> {
    let mut files: BTreeMap<String, WatermarkFile> = BTreeMap::new();
    for (pipeline, entry) in epoch.pipelines.iter().zip(entries) {
        // A position in a log counts only in the target.
        let (Some(tasks), Some(own_key), None) = (&entry.tasks, &pipeline.key, &pipeline.captured)
        else {
            continue;
        };
        // Rows that `postSql` has not taken on are read again, unless that would double them.
        let is_due = entry.is_posted || !tasks.has_post_sql || tasks.only_append;
        let (name, watermark) = match (&tasks.increment, &tasks.watermark) {
            _ if entry.published.is_none() || !is_due => continue,
            (Some(next), _) => (&next.key.key, &next.advance.position.watermark),
            (None, Some(watermark)) => (&own_key.version_1, watermark),
            (None, None) => continue,
        };
        if !files.contains_key(name) {
            let earlier = read_for_update(epoch.setup, name, tasks.increment.as_ref())?;
            files.insert(name.clone(), earlier);
        }
        let (file, table) =
            (files.entry(name.clone()).or_default(), pipeline.table_name().unwrap_or_default());
        file.tables.insert(table.clone(), watermark.clone());
        let Some(NextWatermark { key, advance, is_kept_in_target }) = &tasks.increment else {
            continue;
        };
        (file.job, file.key) = (key.description.clone(), Some(JobKey::clone(key)));
        file.stored_at.clone_from(&advance.position.taken_at);
        file.only_targets.remove(&table);
        file.only_targets
            .extend(advance.position.only_target.clone().map(|it| (table.clone(), it)));
        file.kept_in_target.remove(&table);
        file.kept_in_target.extend(is_kept_in_target.then_some(table));
    }
    for (name, file) in files {
        let (folder, migrated) = (watermarks(epoch.setup)?, file.key.clone());
        folder.put(&name, file)?;
        if let Some(key) = migrated.filter(|key| key.version_1 != name) {
            folder.remove(&key.version_1)?;
        }
    }
    Ok(())
}

/// The tables that this run does not have keep their watermarks, also those of version 1.
fn read_for_update(
    setup: &Setup,
    name: &str,
    next: Option<&NextWatermark>,
) -> Result<WatermarkFile> {
    let folder = watermarks(setup)?;
    Ok(match (folder.get(name)?, next) {
        (None, Some(next)) => folder.get(&next.key.version_1)?.unwrap_or_default(),
        (file, _) => file.unwrap_or_default(),
    })
}
