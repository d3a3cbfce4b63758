//! Writes the rows of one task. Those of the first partition stream through, and the others wait
//! their turn, so that memory is bounded however many partitions there are.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringBuilder, new_null_array,
};
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{Batch, Input, Rejection, Result, in_parallel};
use datax_arrow_file::Spill;
use datax_arrow_formats::select::conform;
use uuid::Uuid;

use super::Receipt;
use super::data_files::{DataFiles, NewFile, stored_schema};
use super::design::Design;
use super::params::WriteParams;
use super::partitioning::Partitions;
use crate::iceberg::catalog::Table;
use crate::iceberg::spec::{Partition, Type};

/// Partitions below this size spend their time waiting for a store, and so are written side by side.
const SMALL_PARTITION: usize = 1 << 20;
const SMALL_PARTITIONS_AT_ONCE: usize = 16;

/// Gives the source's rows the table's columns, and finds their partitions.
pub(super) struct Rows<'a> {
    design: &'a Design,
    schema: SchemaRef,
    pub partitions: Partitions,
}

impl<'a> Rows<'a> {
    pub fn new(design: &'a Design) -> Self {
        Self { design, schema: stored_schema(&design.schema), partitions: Partitions::default() }
    }

    /// The next rows that the table takes, and the number of each one's partition.
    pub fn next(&mut self, input: &mut Input<'_>) -> Result<Option<(Batch, Vec<usize>)>> {
        let Design { schema, spec, targets, .. } = self.design;
        while let Some(batch) = input.next_batch()? {
            let (mut batch, mut rejections) = (self.fit(&batch, input)?, Vec::new());
            let numbers = if spec.fields.is_empty() && batch.num_rows() > 0 {
                self.partitions.0.insert(Partition::new());
                vec![0; batch.num_rows()]
            } else {
                self.partitions.assign(&batch.records, (spec, schema), &mut rejections)?
            };
            batch = input.reject(&batch, rejections)?;
            if input.is_verified() {
                let as_read = |at: &usize| {
                    let (array, field) = (batch.records.column(*at), schema.fields[*at].field());
                    conform(
                        array,
                        field.data_type(),
                        input.job().conventions(),
                        (*at, &mut Vec::new()),
                    )
                };
                input.expect(&targets.iter().map(as_read).collect::<Result<Vec<_>>>()?)?;
            }
            if batch.num_rows() > 0 {
                return Ok(Some((batch, numbers)));
            }
        }
        Ok(None)
    }

    pub fn fit(&self, batch: &Batch, input: &Input<'_>) -> Result<Batch> {
        let Design { schema, targets, key, .. } = self.design;
        let (mut arrays, mut rejections) = (vec![None; schema.fields.len()], Vec::new());
        for (index, (given, &at)) in batch.records.columns().iter().zip(targets).enumerate() {
            let (column, to) = (&schema.fields[at], self.schema.field(at).data_type());
            let array = conform(given, to, input.job().conventions(), (index, &mut rejections))
                .map_err(|error| error.at(format_args!("column `{}`", column.name)))?;
            if let Some(nulls) = array.nulls().filter(|_| column.required || key.contains(&at)) {
                let reason = format!("`{}` may not be null", column.name);
                let null = |row| Rejection { row, column: Some(index), reason: reason.clone() };
                rejections.extend((!nulls.inner()).set_indices().map(null));
            }
            arrays[at] = Some(if column.kind == Type::Uuid {
                respell_uuids(&array, index, &mut rejections)
            } else {
                array
            });
        }
        let filled = arrays.into_iter().zip(self.schema.fields());
        let filled = filled.map(|(array, field)| {
            array.unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
        });
        let records = RecordBatch::try_new(self.schema.clone(), filled.collect())?;
        let fitted = Batch { records, origin: batch.origin.clone() }.without(&rejections);
        input.reject(batch, rejections).and(fitted)
    }
}

/// In the spelling that they are read back in. Text that is no UUID is rejected.
fn respell_uuids(texts: &ArrayRef, column: usize, rejections: &mut Vec<Rejection>) -> ArrayRef {
    let (mut respelt, mut buffer) = (StringBuilder::new(), Uuid::encode_buffer());
    for (row, text) in texts.as_string::<i32>().iter().enumerate() {
        let uuid = text.and_then(|text| Uuid::try_parse(text).ok());
        if let (Some(text), None) = (text, uuid) {
            rejections.push(Rejection {
                row,
                column: Some(column),
                reason: format!("`{text:.60}` is no UUID"),
            });
        }
        respelt.append_option(uuid.map(|uuid| uuid.hyphenated().encode_lower(&mut buffer)));
    }
    Arc::new(respelt.finish())
}

/// `receipt` makes one for the journal, of files that are about to be written.
pub(super) fn write(
    table: &Table,
    design: &Design,
    params: &WriteParams,
    receipt: &(dyn Fn(Vec<NewFile>) -> Receipt + Sync),
    input: &mut Input<'_>,
) -> Result<Vec<NewFile>> {
    let job = input.job();
    let (files, mut rows) = (DataFiles::new(table, design, params, job)?, Rows::new(design));
    let (mut spill, mut spilt_bytes) = (Spill::new(&rows.schema, job.memory_per_channel() / 4), 0);
    let mut of_first = |rows: &mut Rows<'_>, input: &mut Input<'_>| {
        while let Some((batch, numbers)) = rows.next(input)? {
            if numbers.iter().all(|number| *number == 0) {
                return Ok(Some(batch.records));
            }
            let first = batch.filter(
                &numbers.iter().map(|number| Some(*number == 0)).collect::<BooleanArray>(),
            )?;
            spilt_bytes += batch.num_bytes() - first.num_bytes().min(batch.num_bytes());
            spill.add(batch, numbers)?;
            if first.num_rows() > 0 {
                return Ok(Some(first.records));
            }
        }
        Result::Ok(None)
    };
    let mut next = of_first(&mut rows, input)?;
    while next.is_some() {
        let file = files.begin(rows.partitions.0[0].clone())?;
        input.will_stage(&receipt(vec![file.so_far()]))?;
        files.fill(file, &mut next, || of_first(&mut rows, input))?;
    }

    let (later, spill, input) =
        (rows.partitions.0.iter().enumerate().skip(1), Mutex::new(spill), &*input);
    let are_small = spilt_bytes < later.len() * SMALL_PARTITION;
    in_parallel(
        later,
        if are_small { SMALL_PARTITIONS_AT_ONCE } else { 1 },
        |(number, partition)| {
            let take = || {
                job.check_cancelled()?;
                let batch = spill.lock().unwrap_or_else(PoisonError::into_inner).take(number)?;
                Ok(batch.map(|batch| batch.records))
            };
            let mut next = take()?;
            while next.is_some() {
                let file = files.begin(partition.clone())?;
                input.will_stage(&receipt(vec![file.so_far()]))?;
                files.fill(file, &mut next, take)?;
            }
            Ok(())
        },
    )?;
    Ok(files.into_written())
}
