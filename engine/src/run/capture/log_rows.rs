//! Makes a row of each change, for a target that only appends.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, StringBuilder, new_null_array,
};
use arrow::compute::interleave_record_batch;

use super::mirror_rows::{self, LACKS_KEY, LACKS_VALUE, Outcome};
use super::window::Route;
use crate::changes::collapse::omitted_in;
use crate::changes::{Changes, Operation, log_columns};
use crate::plugin::erased::AnyWriter;
use crate::run::pipeline;
use crate::tally::Side;
use crate::{Batch, Error, Origin, Output, Packed, Rejection, Result, Source};

/// Numbers the changes of a table within their transaction, from 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Sequence {
    offset: u64,
    count: i64,
}

impl Sequence {
    fn next(&mut self, offset: u64) -> i64 {
        self.count = if offset == self.offset { self.count + 1 } else { 1 };
        self.offset = offset;
        self.count
    }
}

pub(super) fn write(
    route: &mut Route<'_, '_>,
    changes: &Changes,
    sequence: &mut Sequence,
    writer: &dyn AnyWriter,
) -> Outcome<Packed> {
    let (lineage, operations) = (&route.captured.lineage, &changes.operations);
    // A row that enters a filter has no earlier one in the files, to take a value from.
    if changes
        .unchanged
        .iter()
        .any(|(_, column)| lineage.drops_rows || lineage.reads.contains(column))
    {
        return Ok(Err(LACKS_VALUE));
    }
    let needs_key =
        |operation: &Operation| !matches!(operation, Operation::Insert | Operation::Truncate);
    if route.captured.columns.key.is_empty()
        && !route.transforms.is_empty()
        && operations.iter().any(needs_key)
    {
        return Ok(Err(LACKS_KEY));
    }
    let keys = mirror_rows::keys(route, changes, &Vec::from_iter(0..operations.len()))?;
    let source = Source::rows(&route.name);
    let send = |output: &mut Output<'_>| {
        let new = transformed(changes, Origin::consecutive(&source, 1), output)?;
        let mut kept =
            (0..new.num_rows()).map(|row| (new.origin.position(row) as usize - 1, row)).peekable();
        let (mut places, mut words, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        let mut unchanged = StringBuilder::new();
        for (at, operation) in operations.iter().enumerate() {
            let is_moved = at > 0 && operations[at - 1] == Operation::OldKey;
            let (place, word) = match (operation, kept.next_if(|(own, _)| *own == at)) {
                (Operation::Update, Some((_, row))) if !is_moved => ((0, row), "update"),
                (_, Some((_, row))) => ((0, row), "insert"),
                (Operation::Insert, None) => continue,
                (Operation::Update, None) if is_moved => continue,
                (Operation::Truncate, None) => ((1, at), "truncate"),
                (_, None) => ((1, at), "delete"),
            };
            let columns = omitted_in(changes, at).filter_map(|column| lineage.output_of(column));
            let mut separator = None;
            for column in columns.filter(|_| place.0 == 0) {
                let name = keys.schema_ref().field(column).name();
                write!(unchanged, "{}{name}", separator.replace(",").unwrap_or(""))
                    .map_err(Error::new)?;
            }
            unchanged.append_option(separator.map(|_| ""));
            places.push(place);
            words.push(word);
            numbers.push(at);
        }
        let offsets = || numbers.iter().map(|at| changes.offsets[*at]);
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::from(words)),
            Arc::new(Int64Array::from_iter_values(offsets().map(|offset| offset as i64))),
            Arc::new(Int64Array::from_iter_values(offsets().map(|offset| sequence.next(offset)))),
            Arc::new(unchanged.finish()),
        ];
        let records = log_columns::append(
            &interleave_record_batch(&[&new.records, &keys], &places)?,
            columns,
        )?;
        let origin = Origin::each(&source, numbers.iter().map(|at| *at as u64 + 1).collect());
        output.push(Batch { records, origin })
    };
    route.through(send, |input| writer.write(input)).map(Ok)
}

/// The new rows among `changes`, as the transformers leave them.
fn transformed(changes: &Changes, origin: Origin, output: &Output<'_>) -> Result<Batch> {
    let is_new = |operation: &Operation| matches!(operation, Operation::Insert | Operation::Update);
    let mut keep: Vec<bool> = changes.operations.iter().map(is_new).collect();
    let rejections: Vec<Rejection> =
        changes.rejections.iter().filter(|it| keep[it.row]).cloned().collect();
    let all = Batch { records: changes.records.clone(), origin };
    output.task.reject_rows(Side::Reader, &all, &rejections)?;
    rejections.iter().for_each(|rejection| keep[rejection.row] = false);
    output.transform(all.filter(&BooleanArray::from(keep))?)
}

/// Writes the row that stands before those of a snapshot at `offset`, and voids all earlier ones.
pub(super) fn write_truncate(
    route: &mut Route<'_, '_>,
    offset: u64,
    writer: &dyn AnyWriter,
) -> Result<Packed> {
    let schema = pipeline::output(&route.flow.delivered, route.transforms);
    let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
    let columns: [ArrayRef; 4] = [
        Arc::new(StringArray::from(vec!["truncate"])),
        Arc::new(Int64Array::from(vec![offset as i64])),
        Arc::new(Int64Array::from(vec![-1])),
        Arc::new(StringArray::new_null(1)),
    ];
    let records = log_columns::append(&RecordBatch::try_new(schema, nulls)?, columns)?;
    let batch = Batch { records, origin: Origin::consecutive(&Source::rows(&route.name), 1) };
    route.through(|output| output.push(batch), |input| writer.write(input))
}
