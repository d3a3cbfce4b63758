//! Keeps a table equal to its source. A window's rows go into new files, and its commit is an
//! upsert that also takes out the deleted keys.

use std::collections::HashMap;
use std::sync::{MutexGuard, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use datax_arrow_engine::changes::{Cascade, ChangeSet, PartialRows, Phase};
use datax_arrow_engine::{
    Applied, Batch, ChangeTarget, Input, JobContext, Mirror, Origin, PositionKey, Published, Result,
};
use datax_arrow_formats::select::conform;

use super::commit::{Commit, Sealed};
use super::data_files::{self, DataFiles, NewFile};
use super::deletes::Deletes;
use super::key_range::KeyRange;
use super::params::WriteMode;
use super::removal::Removal;
use super::{IcebergWriter, Receipt, task, upsert};
use crate::iceberg::catalog::Table;
use crate::iceberg::read::{FileScan, Scanner, plan};

#[derive(Default)]
pub(super) struct Window {
    is_truncated: bool,
    /// In their order.
    added: Vec<NewFile>,
    deletes: Deletes,
}

impl IcebergWriter {
    /// In a job with `changes`, the table's phase decides what becomes of its rows.
    pub(super) fn adopt_capture(&mut self, offered: &Schema, job: &JobContext) -> Result<()> {
        let Some(captured) = job.captured() else { return Ok(()) };
        self.params.write_mode = match captured.phase {
            Phase::Load if self.params.write_mode != WriteMode::Overwrite => WriteMode::NonConflict,
            Phase::Load | Phase::Reload => WriteMode::Overwrite,
            _ if captured.key.is_empty() => WriteMode::Append,
            _ => WriteMode::Upsert,
        };
        captured.check_logged(offered, |_| true)
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The key among the source's columns, as the table's files give it.
    fn key_of(&self, records: &RecordBatch, job: &JobContext) -> Result<Vec<ArrayRef>> {
        let design = self.design()?;
        let as_read = |at: &usize| {
            let given = design.targets.iter().position(|target| target == at).unwrap_or_default();
            let to = design.schema.fields[*at].field();
            conform(
                records.column(given),
                to.data_type(),
                job.conventions(),
                (given, &mut Vec::new()),
            )
        };
        design.key.iter().map(as_read).collect()
    }

    /// Writes the rows of `update` with the values that they lack. Tells whether it has found all those.
    fn complete(
        &self,
        update: &PartialRows,
        table: &Table,
        window: &mut Window,
        files: &DataFiles<'_>,
        input: &Input<'_>,
    ) -> Result<bool> {
        let (design, job) = (self.design()?, input.job());
        let (key, old_keys) = (design.key_columns(), self.key_of(&update.old_keys, job)?);
        let mut wanted: HashMap<u128, u32> =
            window.deletes.keys.of(&old_keys, &key)?.into_iter().zip(0..).collect();
        let mut range = KeyRange::default();
        range.widen(&old_keys, &key)?;
        let lacking =
            update.unchanged.iter().map(|at| design.schema.fields[design.targets[*at]].clone());
        let (columns, rows) =
            (Vec::from_iter(key.iter().cloned().chain(lacking)), task::Rows::new(design));
        let mut is_deleted = false;
        files.write_unsorted(|write| {
            let (keys, mut scanner) = (window.deletes.keys.clone(), Scanner::new(table, job)?);
            let mut search = |scans: &[FileScan], wanted: &mut HashMap<u128, u32>| {
                scanner.read_each(scans, &columns, |_, old| {
                    let (own, values) = old.records.columns().split_at(key.len());
                    let found = (0..)
                        .zip(keys.of(own, &key)?)
                        .filter_map(|(row, key)| Some((row, wanted.remove(&key)?)));
                    let (old_rows, new_rows): (Vec<u32>, Vec<u32>) = found.unzip();
                    if new_rows.is_empty() {
                        return Ok(());
                    }
                    write(rows.fit(&filled(update, new_rows, values, old_rows)?, input)?)
                })
            };
            // The newest row of a key counts, unless a delete is newer still.
            let mut end = window.added.len();
            for layer in window.deletes.layers.clone().into_iter().rev().map(Some).chain([None]) {
                let first = layer.map_or(0, |layer| layer.files);
                let newer = window.added[first..end]
                    .iter()
                    .filter(|it| !wanted.is_empty() && range.may_be_in(&it.file, &key[0]));
                let newer = Vec::from_iter(newer.cloned());
                data_files::publish(&newer, &table.locations, job)?;
                search(
                    &Vec::from_iter(
                        newer.iter().map(|it| FileScan::whole(&it.file, design.spec.spec_id)),
                    ),
                    &mut wanted,
                )?;
                end = first;
                layer.map_or(Ok(()), |layer| {
                    window.deletes.read(layer, |key| is_deleted |= wanted.contains_key(&key))
                })?;
            }
            if wanted.is_empty() || window.is_truncated {
                return Ok(());
            }
            let manifests = table.manifests(table.metadata.current(), job)?;
            search(
                &plan(table, &manifests, |entry| range.may_be_in(&entry.file, &key[0]), job)?,
                &mut wanted,
            )
        })?;
        Ok(wanted.is_empty() && !is_deleted)
    }
}

/// The `new_rows` of `update`, which take what they lack from the `old_rows` of `values`.
fn filled(
    update: &PartialRows,
    new_rows: Vec<u32>,
    values: &[ArrayRef],
    old_rows: Vec<u32>,
) -> Result<Batch> {
    let Batch { records, origin } = &update.rows;
    let positions = new_rows.iter().map(|row| origin.position(*row as usize)).collect();
    let (new_rows, old_rows, mut columns) =
        (UInt32Array::from(new_rows), UInt32Array::from(old_rows), Vec::new());
    for (at, (field, given)) in
        records.schema_ref().fields().iter().zip(records.columns()).enumerate()
    {
        let array = match update.unchanged.iter().position(|column| *column == at) {
            Some(lacking) => take(&values[lacking], &old_rows, None)?,
            None => take(given, &new_rows, None)?,
        };
        columns.push((field.name(), array));
    }
    Ok(Batch {
        records: RecordBatch::try_from_iter(columns)?,
        origin: Origin::each(origin.source(), positions),
    })
}

impl ChangeTarget for IcebergWriter {
    fn mirror(&self) -> Option<&dyn Mirror> {
        Some(self)
    }
}

impl Mirror for IcebergWriter {
    fn is_transactional(&self) -> bool {
        false
    }

    fn apply(&self, changes: &ChangeSet, input: &mut Input<'_>) -> Result<Applied> {
        let (design, job) = (self.design()?, input.job());
        let (table, window) = (self.table(job)?, &mut *self.window());
        if changes.is_truncated {
            data_files::delete(&window.added, &table.locations, job)?;
            *window = Window { is_truncated: true, ..Window::default() };
        }
        let completed = DataFiles::new(&table, design, &self.params, job)?;
        for update in &changes.updated {
            if !self.complete(update, &table, window, &completed, input)? {
                return Ok(Applied::Impossible);
            }
        }
        let (key, old_keys) =
            (design.key_columns(), changes.updated.iter().map(|update| &update.old_keys));
        for keys in old_keys.chain([&changes.deleted]).filter(|keys| keys.num_rows() > 0) {
            window.deletes.add(&self.key_of(keys, job)?, &key, window.added.len())?;
        }
        window.added.extend(completed.into_written());
        let receipt = |files| Receipt { design: design.digest(), sequence: 0, files };
        window.added.extend(task::write(&table, design, &self.params, &receipt, input)?);
        Ok(Applied::Whole)
    }

    fn cascade(&self, _: &RecordBatch, _: &[Cascade], _: &JobContext) -> Result<Applied> {
        Ok(Applied::Impossible)
    }

    /// Each table has a commit of its own.
    fn seal(&self, _: &JobContext) -> Result<()> {
        Ok(())
    }

    fn commit(&self, job: &JobContext) -> Result<Published> {
        let Window { is_truncated, mut added, deletes } = std::mem::take(&mut *self.window());
        let (design, table) =
            (self.design()?, self.place.load(job)?.ok_or_else(|| self.place.missing(job))?);
        let (mut removal, mut superseded) = (Removal::Nothing, Vec::new());
        if !design.key.is_empty() {
            let old = if is_truncated { None } else { table.metadata.current() };
            let upsert =
                upsert::rewrite((&table, old), design, &self.params, (added, deletes), job)?;
            (added, superseded, removal) = (upsert.added, upsert.superseded, upsert.removal);
        }
        let removal = if is_truncated { Removal::All } else { removal };
        let sequence = table.metadata.last_sequence_number;
        let published =
            Commit::new(Sealed { table: &table, design, sequence, removal, added, superseded })
                .run(&self.place, job)?;
        *self.table.lock().unwrap_or_else(PoisonError::into_inner) = self.place.load(job)?;
        Ok(published)
    }

    fn roll_back(&self, job: &JobContext) {
        let added = std::mem::take(&mut *self.window()).added;
        if let Err(error) = data_files::delete(&added, &self.place.locations, job) {
            job.warn(format!("files that the table does not use stay: {}", error.message()));
        }
    }

    /// Nothing is held back.
    fn complete_schema(&self, _: &JobContext) -> Result<()> {
        Ok(())
    }

    /// A property is in nobody's way.
    fn forget(&self, _: &PositionKey, _: &JobContext) -> Result<()> {
        Ok(())
    }
}
