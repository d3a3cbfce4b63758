//! Reads the positions that the target has, and decides which tables have to be loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

use crate::changes::position::TablePosition;
use crate::changes::{CapturedTable, LogPosition, Phase};
use crate::journal::hash;
use crate::run::epoch::Epoch;
use crate::run::pipeline::Pipeline;
use crate::{
    Advance, Capture, Error, JobContext, Position, PositionKey, Result, Verdict, in_parallel,
};

/// What earlier passes of the run have found out. Tables go by their [`Pipeline::full_name`].
#[derive(Default)]
pub(super) struct Wishes {
    /// Each with the reason.
    pub reload: BTreeMap<String, String>,
    pub just_loaded: BTreeSet<String>,
}

/// What a table's target has said.
pub(super) struct StoredTable {
    pub key: PositionKey,
    pub last_run: Option<String>,
    pub position: Option<TablePosition>,
    /// The one place that all runs have written to, unless that has changed.
    pub only_target: Option<String>,
    pub is_empty: bool,
}

impl StoredTable {
    fn read(epoch: &Epoch<'_>, entry: usize) -> Result<Self> {
        let (pipeline, job) = (&epoch.pipelines[entry], epoch.context_of(entry));
        let (key, target) = (position_key(pipeline), pipeline.target());
        let stored = pipeline.writer.stored(&key, &job)?.unwrap_or_default();
        let is_only_target =
            stored.own.as_ref().is_none_or(|own| own.only_target.as_ref() == Some(&target));
        Ok(Self {
            key,
            last_run: stored.last_run,
            position: stored.own.map(|own| TablePosition::of(&own.watermark)).transpose()?,
            only_target: is_only_target.then_some(target),
            is_empty: is_only_target && pipeline.writer.is_empty(&job)?,
        })
    }

    /// What the commit called `run` has to store.
    pub fn advance(&self, run: &str, position: &TablePosition) -> Result<Advance> {
        Ok(Advance {
            key: self.key.clone(),
            after_run: self.last_run.clone(),
            position: Position::new(run, self.only_target.clone(), position.to_watermark()?),
        })
    }
}

pub(super) struct Survey {
    pub capture: Box<dyn Capture>,
    /// What the source knows the job by.
    pub name: String,
    pub tables: Vec<StoredTable>,
    /// Empty until they are assigned.
    pub phases: Vec<Phase>,
    /// Whether no table has a position that it could go on from. It is known with the phases.
    pub starts_afresh: bool,
    /// The defaults and constraints that have changed since the first load, in words.
    pub changed_rules: Vec<String>,
}

impl Survey {
    pub fn read(epoch: &Epoch<'_>) -> Result<Self> {
        let (entries, channels) = (0..epoch.pipelines.len(), epoch.setup.context.channels());
        let tables = in_parallel(entries, channels, |entry| StoredTable::read(epoch, entry))?;
        let mut names = tables.iter().filter_map(|table| Some(&table.position.as_ref()?.log.name));
        let name = names.next().cloned().unwrap_or_else(|| new_name(epoch));
        if names.any(|other| *other != name) {
            return Err(Error::new("these tables were first loaded by different jobs")
                .help("go on with each of those jobs, or end one of them with `--release`"));
        }
        Ok(Self {
            capture: capture_of(epoch)?,
            name,
            tables,
            phases: Vec::new(),
            starts_afresh: false,
            changed_rules: Vec::new(),
        })
    }

    fn oldest(&self) -> Option<&LogPosition> {
        let positions = self.tables.iter().filter_map(|table| Some(&table.position.as_ref()?.log));
        positions.min_by_key(|position| position.offset)
    }

    /// Why the source has no log for the target's rows, if it has none.
    pub fn why_unlinked(&self, epoch: &Epoch<'_>) -> Result<Option<String>> {
        match self.oldest() {
            Some(oldest) => self.capture.loss_of(oldest, &epoch.setup.context),
            None if self.tables.iter().all(|table| table.is_empty) => Ok(None),
            None => Ok(Some("it has no position".to_owned())),
        }
    }

    /// Also brings the definitions in the positions up to date.
    pub fn assign_phases(&mut self, epoch: &mut Epoch<'_>, wishes: &Wishes) -> Result<()> {
        let job = &epoch.setup.context;
        let loss = self.loss(epoch)?;
        self.starts_afresh = loss.is_some() || self.oldest().is_none();
        let mut has_new_columns = vec![false; self.tables.len()];
        for (entry, has_new_columns) in has_new_columns.iter_mut().enumerate() {
            let verdict = match &loss {
                Some(cause) => {
                    self.tables[entry].position.as_ref().map(|_| Verdict::Reload(cause.clone()))
                }
                None => self.verdict(epoch, entry, wishes)?,
            };
            self.phases.push(match verdict {
                None => Phase::Load,
                Some(Verdict::Reload(reason) | Verdict::Changed(reason)) => {
                    tracing::info!("{} is loaded again: {reason}", shown(&epoch.pipelines[entry]));
                    Phase::Reload
                }
                Some(verdict) => {
                    *has_new_columns = matches!(verdict, Verdict::NewColumns);
                    Phase::Follow
                }
            });
        }
        // A table that gets ahead in the log skips the deletes that others have to follow.
        for entry in (0..self.phases.len())
            .filter(|at| self.phases[*at] != Phase::Follow)
            .collect::<Vec<_>>()
        {
            for dependant in self.capture.dependants(entry, job)? {
                if self.phases[dependant] == Phase::Follow {
                    self.phases[dependant] = Phase::Reload;
                }
            }
        }
        for (entry, definition) in self.capture.definitions(job)?.into_iter().enumerate() {
            self.update_definition(&epoch.pipelines[entry], entry, definition, job)?;
        }
        for (entry, phase) in self.phases.iter().enumerate() {
            set_phase(epoch, entry, *phase, has_new_columns[entry]);
        }
        Ok(())
    }

    fn update_definition(
        &mut self,
        pipeline: &Pipeline,
        entry: usize,
        definition: Json,
        job: &JobContext,
    ) -> Result<()> {
        let table = &mut self.tables[entry];
        let Some(position) = &mut table.position else { return Ok(()) };
        let last = std::mem::replace(&mut position.definition, definition);
        position.is_empty = table.is_empty;
        // Only a copy in a database has defaults and constraints.
        if pipeline.mirror().is_some_and(|mirror| mirror.is_transactional()) {
            let copied = position.copied_definition.take().unwrap_or(last);
            let changed = self.capture.changed_rules(entry, &copied, job)?;
            position.copied_definition = (!changed.is_empty()).then_some(copied);
            self.changed_rules.extend(changed.iter().map(|it| format!("{} {it}", shown(pipeline))));
        }
        Ok(())
    }

    /// Why all tables have to be loaded again, if the user allows that.
    fn loss(&self, epoch: &Epoch<'_>) -> Result<Option<String>> {
        let Some(oldest) = self.oldest() else { return Ok(None) };
        let Some(cause) = self.capture.loss_of(oldest, &epoch.setup.context)? else {
            return Ok(None);
        };
        let cause = format!("the source no longer has its log from {} on: {cause}", oldest.label);
        if epoch.setup.options.restart {
            Ok(Some(cause))
        } else {
            Err(with_way_out(Error::new(cause)))
        }
    }

    /// `None` for a table without a position. Fails for a change that the user has to decide about.
    fn verdict(&self, epoch: &Epoch<'_>, entry: usize, wishes: &Wishes) -> Result<Option<Verdict>> {
        let (pipeline, table, job) =
            (&epoch.pipelines[entry], &self.tables[entry], &epoch.setup.context);
        let Some(position) = &table.position else { return Ok(None) };
        let verdict = match position.transformers == pipeline.transformers_hash() {
            true => self.capture.compare(&self.name, entry, &position.definition, job)?,
            false => Verdict::Changed("the job has other transformers".to_owned()),
        };
        let (name, restarts) = (pipeline.full_name(), epoch.setup.options.restart);
        let was_emptied =
            table.is_empty && !position.is_empty && !wishes.just_loaded.contains(&name);
        Ok(Some(match verdict {
            Verdict::Changed(change) if !restarts => {
                return Err(Error::new(format!("{} has changed: {change}", shown(pipeline))).help(
                    "drop its copy, and the next run makes it anew; or change the copy alike, and \
                     run once with `--restart`, which loads its rows again",
                ));
            }
            Verdict::Dropped(other) if !restarts => {
                return Err(Error::new(format!("the table {other} is gone from the source")).help(
                    "drop its copy if you wish, and run once with `--restart` to go on without it",
                ));
            }
            Verdict::Changed(_) | Verdict::Reload(_) => verdict,
            _ if let Some(reason) = wishes.reload.get(&name) => Verdict::Reload(reason.clone()),
            _ if was_emptied && self.capture.has_rows(entry, job)? => {
                Verdict::Reload("its copy is empty".to_owned())
            }
            _ => verdict,
        }))
    }

    fn loaded_entries(&self) -> impl Iterator<Item = usize> {
        (0..self.phases.len()).filter(|entry| self.phases[*entry] != Phase::Follow)
    }

    pub fn loaded_tables(&self, epoch: &Epoch<'_>) -> Vec<String> {
        self.loaded_entries().map(|entry| epoch.pipelines[entry].full_name()).collect()
    }

    /// What each table that is loaded has to store with the rows of the snapshot at `position`.
    pub fn advances_to(
        &self,
        position: &LogPosition,
        epoch: &Epoch<'_>,
    ) -> Result<Vec<(usize, Advance)>> {
        let (definitions, mut advances) =
            (self.capture.definitions(&epoch.setup.context)?, Vec::new());
        for entry in self.loaded_entries() {
            let (pipeline, definition) = (&epoch.pipelines[entry], definitions[entry].clone());
            let mut own =
                TablePosition::new(position.clone(), definition, pipeline.transformers_hash());
            let earlier = self.tables[entry].position.as_ref();
            own.copied_definition = earlier.and_then(|it| it.copied_definition.clone());
            own.lacks_truncate = self.phases[entry] == Phase::Reload && pipeline.mirror().is_none();
            advances.push((
                entry,
                self.tables[entry].advance(epoch.context_of(entry).run_key(), &own)?,
            ));
        }
        Ok(advances)
    }
}

pub(super) fn set_phase(epoch: &mut Epoch<'_>, number: usize, phase: Phase, has_new_columns: bool) {
    if let Some(captured) = &mut epoch.pipelines[number].captured {
        captured.table =
            Arc::new(CapturedTable { number, phase, has_new_columns, ..CapturedTable::default() });
    }
}

pub(super) fn capture_of(epoch: &Epoch<'_>) -> Result<Box<dyn Capture>> {
    let source = epoch.pipelines[0].reader.changes();
    Ok(source.ok_or_else(|| Error::new("the source has no log"))?.capture())
}

/// The same whichever other tables the job has, so that it can be given more.
pub(super) fn position_key(pipeline: &Pipeline) -> PositionKey {
    let (key, table) = (pipeline.key.as_deref(), pipeline.table_name().unwrap_or_default());
    let family = hash(format!("changes {}", key.map_or("", |key| &key.family)).as_bytes());
    PositionKey {
        job: hash(format!("{family} {table}").as_bytes()),
        family,
        changing_folders: key.map_or(0, |key| key.changing_folders),
    }
}

/// A first load that was killed has left no position, and is found by this.
fn new_name(epoch: &Epoch<'_>) -> String {
    format!("datax_arrow_{}", epoch.pipelines[0].key.as_ref().map_or("", |key| &key.key))
}

/// The source has to be released even if the target is gone.
pub(super) fn stored_name(epoch: &Epoch<'_>) -> String {
    Survey::read(epoch).map_or_else(|_| new_name(epoch), |survey| survey.name)
}

pub(super) fn with_way_out(error: Error) -> Error {
    let way_out = "run once with `--restart`, which loads all rows again and goes on from there";
    match error.remedy() {
        Some(remedy) => error.help(format!("{remedy}\nhelp: then {way_out}")),
        None => error.help(way_out),
    }
}

fn shown(pipeline: &Pipeline) -> String {
    pipeline.table_name().map_or("the table".to_owned(), |name| format!("the table {name}"))
}
