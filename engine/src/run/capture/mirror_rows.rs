//! Brings the changes of one table into the columns of its mirror, and has that apply them.
//!
//! A changed row is deleted and inserted. So one that a transformer drops is gone afterwards.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{take, take_record_batch};

use super::window::Route;
use crate::changes::collapse::{self, Collapser, Row, Step};
use crate::changes::{ChangeSet, Changes, PartialRows};
use crate::convert::Converter;
use crate::run::pipeline;
use crate::{Applied, Batch, Input, Mirror, Origin, Output, Rejection, Result, Source, Want};

/// Either a result, or why the table has to be loaded again.
pub(super) type Outcome<T> = Result<Result<T, &'static str>>;

pub(super) const LACKS_KEY: &str =
    "a row has changed, and the table has no key to find it by; a primary key saves this";
pub(super) const LACKS_VALUE: &str = "the log omits a large value that is needed; \
    `ALTER TABLE ... REPLICA IDENTITY FULL` in the source saves this";

/// Gives the keys of the deleted rows from which foreign keys have to be followed.
pub(super) fn apply(
    route: &mut Route<'_, '_>,
    changes: &Changes,
    mirror: &dyn Mirror,
) -> Outcome<Vec<RecordBatch>> {
    let captured = route.captured;
    if changes.unchanged.iter().any(|(_, column)| captured.lineage.reads.contains(column)) {
        return Ok(Err(LACKS_VALUE));
    }
    if captured.columns.key.is_empty() {
        let Some(step) = collapse::only_appended(changes) else { return Ok(Err(LACKS_KEY)) };
        return Ok(apply_step(route, changes, step, mirror)?.map(|()| Vec::new()));
    }
    let mut collapser = Collapser::new(changes, &captured.columns.key, &captured.columns.unique)?;
    let mut cascading = Vec::new();
    while let Some(mut step) = collapser.next_step() {
        if !collapser.is_ordered() && !step.updated.iter().any(|row| row.is_moved) {
            step.updated.sort_by(|a, b| a.unchanged().cmp(b.unchanged()));
        }
        if !step.cascading.is_empty() {
            cascading.push(valid_keys(route, changes, &step.cascading)?);
        }
        if let Err(reason) = apply_step(route, changes, step, mirror)? {
            return Ok(Err(reason));
        }
    }
    Ok(Ok(cascading))
}

fn apply_step(
    route: &mut Route<'_, '_>,
    changes: &Changes,
    mut step: Step,
    mirror: &dyn Mirror,
) -> Outcome<()> {
    let mut updated = Vec::new();
    for rows in step.updated.chunk_by(|a, b| a.unchanged().eq(b.unchanged())) {
        let unchanged = route.captured.lineage.outputs_of(&Vec::from_iter(rows[0].unchanged()));
        let (name, mut is_kept) = (route.name.clone(), vec![false; rows.len()]);
        for batch in route.through(|output| send(&name, changes, rows, output), all_batches)? {
            let numbers = (0..batch.num_rows()).map(|row| batch.origin.position(row) as usize - 1);
            let (mut origins, mut moved) = (Vec::new(), Vec::new());
            for (row, number) in numbers.enumerate() {
                is_kept[number] = true;
                let Some(origin) = rows[number].origin else { return Ok(Err(LACKS_VALUE)) };
                origins.push(origin);
                moved.extend(rows[number].is_moved.then_some(row));
            }
            let old_keys = valid_keys(route, changes, &origins)?;
            if old_keys.num_rows() < origins.len() {
                return Ok(Err(LACKS_VALUE));
            }
            updated.push(PartialRows {
                rows: batch,
                old_keys,
                moved,
                unchanged: unchanged.clone(),
            });
        }
        let dropped = rows.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept);
        step.deleted.extend(dropped.filter_map(|(row, _)| row.origin));
    }
    let deleted = valid_keys(route, changes, &step.deleted)?;
    let (set, name) =
        (ChangeSet { is_truncated: step.is_truncated, deleted, updated }, route.name.clone());
    let send_new_rows = |output: &mut Output<'_>| send(&name, changes, &step.inserted, output);
    Ok(match route.through(send_new_rows, |input| mirror.apply(&set, input))? {
        Applied::Whole => Ok(()),
        Applied::Impossible => Err(LACKS_VALUE),
    })
}

/// The rows are numbered from 1.
fn send(name: &str, changes: &Changes, rows: &[Row], output: &mut Output<'_>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let (records, rejections) = collapse::values_of(changes, rows)?;
    output.send_except(
        Batch { records, origin: Origin::consecutive(&Source::rows(name), 1) },
        rejections,
    )
}

fn all_batches(input: &mut Input<'_>) -> Result<Vec<Batch>> {
    std::iter::from_fn(|| input.next_batch().transpose()).collect()
}

/// The keys of these changes, as the writer takes them. One that it cannot take is left out, since
/// no row of the target has it.
fn valid_keys(route: &Route<'_, '_>, changes: &Changes, rows: &[usize]) -> Result<RecordBatch> {
    let (records, mut rejections) = route.flow.converter.convert(&keys(route, changes, rows)?)?;
    for column in &route.captured.table.key {
        let nulls = records.column(*column).nulls().map(|nulls| !nulls.inner());
        let rejection = |row| Rejection { row, column: None, reason: String::new() };
        rejections.extend(nulls.iter().flat_map(|nulls| nulls.set_indices()).map(rejection));
    }
    let batch = Batch { records, origin: Origin::consecutive(&Source::rows(""), 1) };
    Ok(batch.without(&rejections)?.records)
}

/// The keys of these changes in the columns that the transformers put out, with nulls in the others.
pub(super) fn keys(
    route: &Route<'_, '_>,
    changes: &Changes,
    rows: &[usize],
) -> Result<RecordBatch> {
    let indices = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
    let (read, written) = (&route.captured.columns.key, &route.captured.table.key);
    if read.is_empty() && route.transforms.is_empty() {
        return Ok(take_record_batch(&changes.records, &indices)?);
    }
    let schema = pipeline::output(&route.flow.delivered, route.transforms);
    let mut columns: Vec<ArrayRef> =
        schema.fields().iter().map(|field| new_null_array(field.data_type(), rows.len())).collect();
    for (&from, &to) in read.iter().zip(written) {
        let (mut key, data_type) =
            (changes.records.project(&[from])?, schema.field(to).data_type());
        // A transformer may have asked for its text, and hands it on in its own type.
        if key.column(0).data_type() != data_type {
            let (want, conventions) = ([Want::Type(data_type.clone())], route.conventions());
            key = Converter::new(key.schema_ref(), &want, conventions)?.convert(&key)?.0;
        }
        columns[to] = take(key.column(0), &indices, None)?;
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
