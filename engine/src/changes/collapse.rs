//! Reduces a series of changes to what they come to: old rows that go, and new rows.
//!
//! Deleting first and inserting afterwards breaks no unique index, in whatever order the source has
//! made the changes. But a row of which the log omits a value has to stay, and be updated. Such
//! updates keep their order, and a step ends before a second one whose place in that order matters.

use std::collections::HashMap;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::row::{RowConverter, SortField};

use super::{Changes, Operation};
use crate::{Rejection, Result};

/// All numbers are those of rows in the [`Changes`].
#[derive(Default)]
pub(crate) struct Step {
    pub is_truncated: bool,
    /// Those that have the key of a row in the target.
    pub deleted: Vec<usize>,
    pub cascading: Vec<usize>,
    pub updated: Vec<Row>,
    pub inserted: Vec<Row>,
}

/// A row of the table, as a step leaves it.
pub(crate) struct Row {
    first: usize,
    /// The change that has its values.
    pub last: usize,
    /// The change that has its key in the target, unless it is new.
    pub origin: Option<usize>,
    pub is_moved: bool,
    /// The columns that `last` omits, each with the earlier change that has the value, if any does.
    omitted: Vec<(usize, Option<usize>)>,
}

impl Row {
    fn new(at: usize, origin: Option<usize>) -> Self {
        Self { first: at, last: at, origin, is_moved: false, omitted: Vec::new() }
    }

    /// The columns whose values only the target has.
    pub fn unchanged(&self) -> impl Iterator<Item = usize> {
        self.omitted.iter().filter(|(_, change)| change.is_none()).map(|(column, _)| *column)
    }

    fn is_partial(&self) -> bool {
        self.unchanged().next().is_some()
    }

    fn change_with(&self, column: usize) -> Option<usize> {
        let omitted = self.omitted.iter().find(|(own, _)| *own == column);
        omitted.map_or(Some(self.last), |(_, change)| *change)
    }
}

pub(crate) struct Collapser<'a> {
    changes: &'a Changes,
    keys: BinaryArray,
    /// The values in the table's other unique indexes, if it has any and a value is omitted.
    unique: Option<BinaryArray>,
    next: usize,
}

impl<'a> Collapser<'a> {
    pub fn new(changes: &'a Changes, key: &[usize], unique: &[usize]) -> Result<Self> {
        let is_ordered = !unique.is_empty() && !changes.unchanged.is_empty();
        Ok(Self {
            changes,
            keys: comparable(&changes.records, key)?,
            unique: is_ordered.then(|| comparable(&changes.records, unique)).transpose()?,
            next: 0,
        })
    }

    /// Whether the order of [`Step::updated`] matters.
    pub fn is_ordered(&self) -> bool {
        self.unique.is_some()
    }

    pub fn next_step(&mut self) -> Option<Step> {
        let Self { changes, keys, unique, next } = self;
        let operations = &changes.operations;
        if *next == operations.len() {
            return None;
        }
        let key = |at: usize| keys.value(at);
        let (mut step, mut rows) = (Step::default(), HashMap::<&[u8], Row>::new());
        while let Some(operation) = operations.get(*next) {
            let mut at = *next;
            match operation {
                Operation::Truncate => {
                    rows.clear();
                    step = Step { is_truncated: true, ..Step::default() };
                }
                Operation::Insert => {
                    let earlier = rows.insert(key(at), Row::new(at, None));
                    step.deleted.extend(earlier.and_then(|row| row.origin));
                }
                Operation::Delete | Operation::CascadingDelete => {
                    step.deleted.extend(rows.remove(key(at)).map_or(Some(at), |row| row.origin));
                    if *operation == Operation::CascadingDelete {
                        step.cascading.push(at);
                    }
                }
                Operation::Update | Operation::OldKey => {
                    let old = at;
                    at += usize::from(*operation == Operation::OldKey);
                    let is_moved = key(old) != key(at);
                    if let Some(row) = rows.get(key(old)).filter(|row| row.is_partial()) {
                        let differs =
                            |unique: &BinaryArray| unique.value(row.last) != unique.value(at);
                        if is_moved || unique.as_ref().is_some_and(differs) {
                            break;
                        }
                    }
                    let earlier = rows.remove(key(old));
                    let omitted = omitted_in(changes, at)
                        .map(|column| {
                            (column, earlier.as_ref().and_then(|it| it.change_with(column)))
                        })
                        .collect();
                    let row = earlier.unwrap_or_else(|| Row::new(at, Some(old)));
                    let is_moved = is_moved || row.is_moved;
                    rows.insert(key(at), Row { last: at, is_moved, omitted, ..row });
                }
            }
            *next = at + 1;
        }
        for row in rows.into_values() {
            if row.is_partial() {
                step.updated.push(row);
            } else {
                step.deleted.extend(row.origin);
                step.inserted.push(row);
            }
        }
        step.updated.sort_unstable_by_key(|row| row.first);
        // Neighbours in an index are found on the same page.
        step.deleted.sort_by_cached_key(|at| leading_bytes(key(*at)));
        step.inserted.sort_by_cached_key(|row| leading_bytes(key(row.last)));
        Some(step)
    }
}

/// They order keys well enough, and compare without a look into other memory.
fn leading_bytes(key: &[u8]) -> u128 {
    let (mut bytes, length) = ([0; 16], key.len().min(16));
    bytes[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(bytes)
}

/// For a table without a key. `None` if a change is about one of its rows.
pub(crate) fn only_appended(changes: &Changes) -> Option<Step> {
    let operations = &changes.operations;
    let truncate = operations.iter().rposition(|operation| *operation == Operation::Truncate);
    let rest = truncate.map_or(0, |at| at + 1)..operations.len();
    operations[rest.clone()].iter().all(|operation| *operation == Operation::Insert).then(|| Step {
        is_truncated: truncate.is_some(),
        inserted: rest.map(|at| Row::new(at, None)).collect(),
        ..Step::default()
    })
}

pub(crate) fn omitted_in(changes: &Changes, row: usize) -> impl Iterator<Item = usize> {
    let start = changes.unchanged.partition_point(|(own, _)| *own < row);
    let own = changes.unchanged[start..].iter().take_while(move |(own, _)| *own == row);
    own.map(|(_, column)| *column)
}

/// The values of `rows`, and those among them that the reader has rejected.
pub(crate) fn values_of(changes: &Changes, rows: &[Row]) -> Result<(RecordBatch, Vec<Rejection>)> {
    let last = UInt32Array::from_iter_values(rows.iter().map(|row| row.last as u32));
    let (mut columns, mut rejections) = (Vec::new(), Vec::new());
    for (column, values) in changes.records.columns().iter().enumerate() {
        let indices = match changes.unchanged.iter().any(|(_, own)| *own == column) {
            true => rows.iter().map(|row| row.change_with(column).map(|at| at as u32)).collect(),
            false => last.clone(),
        };
        columns.push(take(values, &indices, None)?);
        let rejected = changes.rejections.iter().filter(|it| it.column == Some(column));
        let rejected: HashMap<u32, &Rejection> = rejected.map(|it| (it.row as u32, it)).collect();
        for (row, at) in indices.iter().enumerate().take_while(|_| !rejected.is_empty()) {
            let found = at.and_then(|at| rejected.get(&at));
            rejections
                .extend(found.map(|rejection| Rejection { row, ..Rejection::clone(rejection) }));
        }
    }
    Ok((RecordBatch::try_new(changes.records.schema(), columns)?, rejections))
}

fn comparable(records: &RecordBatch, columns: &[usize]) -> Result<BinaryArray> {
    let arrays: Vec<ArrayRef> = columns.iter().map(|at| records.column(*at).clone()).collect();
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?.convert_columns(&arrays)?.try_into_binary()?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow::array::{AsArray, Int32Array};
    use arrow::datatypes::Int32Type;

    use super::*;

    /// By key, a value that is unique and a large one.
    type Table = BTreeMap<i32, (i32, i32)>;

    /// Changes `table` at random, and logs that as PostgreSQL would.
    fn workload(table: &mut Table, random: &mut fastrand::Rng) -> Changes {
        let (mut log, mut unchanged) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(..60) {
            let [key, other, unique, large] = [8, 8, 12, 1000].map(|most| random.i32(0..most));
            let is_free = |table: &Table| table.values().all(|(own, _)| *own != unique);
            match (table.remove(&key), random.u8(..40)) {
                (_, 0) => {
                    table.clear();
                    log.push((Operation::Truncate, [None; 3]));
                }
                (None, _) if is_free(table) => {
                    table.insert(key, (unique, large));
                    log.push((Operation::Insert, [key, unique, large].map(Some)));
                }
                (None, _) => {}
                (Some(_), 1..6) => log.push((Operation::Delete, [Some(key), None, None])),
                (Some(old), choice) => {
                    let new_key =
                        if choice < 16 && !table.contains_key(&other) { other } else { key };
                    let unique = if random.bool() && is_free(table) { unique } else { old.0 };
                    let large = Some(large).filter(|_| random.u8(..4) == 0);
                    table.insert(new_key, (unique, large.unwrap_or(old.1)));
                    if new_key != key {
                        log.push((Operation::OldKey, [Some(key), None, None]));
                    }
                    unchanged.extend(large.is_none().then_some((log.len(), 2)));
                    log.push((Operation::Update, [Some(new_key), Some(unique), large]));
                }
            }
        }
        let column = |at: usize| {
            let values: Int32Array = log.iter().map(|(_, values)| values[at]).collect();
            (at.to_string(), Arc::new(values) as ArrayRef, true)
        };
        Changes {
            records: RecordBatch::try_from_iter_with_nullable([0, 1, 2].map(column)).unwrap(),
            rejections: Vec::new(),
            operations: log.iter().map(|(operation, _)| *operation).collect(),
            offsets: vec![0; log.len()],
            unchanged,
        }
    }

    /// As a server would, which refuses a key or a unique value that is there.
    fn put(table: &mut Table, key: i32, row: (i32, i32)) {
        assert!(table.values().all(|(unique, _)| *unique != row.0), "a unique value comes twice");
        assert!(table.insert(key, row).is_none(), "a key comes twice");
    }

    fn apply(step: &Step, changes: &Changes, target: &mut Table) {
        let value = |records: &RecordBatch, column: usize, row: usize| {
            records.column(column).as_primitive::<Int32Type>().value(row)
        };
        let key = |at: usize| value(&changes.records, 0, at);
        if step.is_truncated {
            target.clear();
        }
        for at in &step.deleted {
            target.remove(&key(*at)).unwrap();
        }
        for row in step.updated.iter().filter(|row| row.is_moved) {
            let old = target.remove(&key(row.origin.unwrap())).unwrap();
            put(target, key(row.last), old);
        }
        for row in &step.updated {
            let (_, large) = target.remove(&key(row.last)).unwrap();
            put(target, key(row.last), (value(&changes.records, 1, row.last), large));
        }
        let (new, _) = values_of(changes, &step.inserted).unwrap();
        for row in 0..new.num_rows() {
            put(target, value(&new, 0, row), (value(&new, 1, row), value(&new, 2, row)));
        }
    }

    #[test]
    fn the_steps_leave_a_target_as_the_source_and_break_no_unique_index() {
        let mut random = fastrand::Rng::with_seed(23);
        let (mut source, mut target) = (Table::new(), Table::new());
        for _ in 0..5000 {
            let changes = workload(&mut source, &mut random);
            let mut collapser = Collapser::new(&changes, &[0], &[1]).unwrap();
            while let Some(step) = collapser.next_step() {
                apply(&step, &changes, &mut target);
            }
            assert_eq!(target, source);
        }
    }
}
