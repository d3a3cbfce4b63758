//! Writes ORC that Hive, Spark and Trino read: with statistics, and an index of every 10,000 rows.

mod codec;
mod column;
mod file;
mod statistics;
mod stream;
mod timestamps;

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Batch, Input, JobContext, Result, Wants};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::codec::OrcCodec;
pub(super) use self::file::FileEncoder;
use super::{OrcRead, OrcReadOptions};
use crate::column::ColumnEntry;
use crate::leaves::{self, has_timestamp, map_arrays};
use crate::output::{OutputColumns, Storing, portable};
use crate::select::{Selection, map_leaves};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

/// A stripe's rows are held as they came, and take about three times what they will in the file.
const STRIPE_BYTES: usize = 48 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrcWriteOptions {
    /// How streams are compressed.
    pub compress: OrcCodec,
}

pub struct OrcWrite {
    codec: OrcCodec,
    columns: OutputColumns,
}

impl OrcWrite {
    pub fn new(options: OrcWriteOptions, columns: OutputColumns) -> Self {
        Self { codec: options.compress, columns }
    }
}

impl WriteFormat for OrcWrite {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.columns
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let mut types = self.columns.wanted(offered)?;
        self.columns.check_names(offered)?;
        for (index, (field, wanted)) in offered.fields().iter().zip(&mut types).enumerate() {
            // Hive's type `timestamp` has no time zone.
            if let DataType::Timestamp(_, zone) = wanted
                && self.columns.is_declared(index)
            {
                *zone = None;
            }
            let stored = in_file(&self.columns.stored(index, field, wanted));
            file::describe(&[stored].into_iter().collect(), &Zone::default())?;
        }
        Ok(self.columns.wants(types))
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        let storing = self.columns.storing(schema, job)?;
        let fields: Fields = storing.schema.fields().iter().map(|field| in_file(field)).collect();
        let stripe_bytes = (job.memory_per_channel() / 3).clamp(1 << 20, STRIPE_BYTES);
        let zone = job.conventions().zone().clone();
        let file = FileEncoder::new(&fields, self.codec, stripe_bytes, &zone, sink)?;
        Ok(Box::new(OrcEncoder { storing, schema: Arc::new(Schema::new(fields)), zone, file }))
    }

    fn read_back(&self, _: &JobContext) -> Result<Box<dyn ReadFormat>> {
        Ok(Box::new(OrcRead::new(
            Selection::new(vec![ColumnEntry::ALL]),
            OrcReadOptions::default(),
        )))
    }
}

/// The engine converts only columns that are not nested. The parts of the others are cast here.
fn in_file(field: &Field) -> Field {
    let mut leaf = |leaf: &DataType| match leaf {
        DataType::Time32(_) | DataType::Time64(_) => DataType::Utf8,
        _ => portable(leaf),
    };
    match field.data_type().is_nested() {
        true => field.clone().with_data_type(map_leaves(field.data_type(), &mut leaf)),
        false => field.clone(),
    }
}

struct OrcEncoder<'a> {
    storing: Storing,
    schema: SchemaRef,
    zone: Zone,
    file: FileEncoder<'a>,
}

impl Encoder for OrcEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        let batch = self.storing.convert(batch, input)?;
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let (mut arrays, mut shown) = (Vec::new(), Vec::new());
        let (mut faults, mut rejections) = (Vec::new(), Vec::new());
        for (index, field) in self.schema.fields().iter().enumerate() {
            let mut array =
                cast_with_options(batch.records.column(index), field.data_type(), &exactly)?;
            arrays.push(array.clone());
            if has_timestamp(field.data_type()) {
                array = map_arrays(&array, &mut faults, &mut |leaf, faults| {
                    Ok(timestamps::on_clocks(leaf, &self.zone, faults))
                })?;
                rejections.extend(leaves::rejections(&mut faults, index));
            }
            shown.push(array);
        }
        let with = |arrays| -> Result<Batch> {
            let records = RecordBatch::try_new(self.schema.clone(), arrays)?;
            Ok(Batch { records, origin: batch.origin.clone() })
        };
        self.file.append(&with(shown)?.without(&rejections)?.records)?;
        Ok(input.reject(&with(arrays)?, rejections)?.records.columns().to_vec())
    }

    fn size(&self) -> u64 {
        self.file.size()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish()
    }
}
