//! Reads ORC files by stripes, in memory that does not grow with their size.

mod clock;
mod column;
mod error;
mod file;
mod stream;
mod stripe;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use datax_arrow_engine::{
    BATCH_BYTES, ByteSize, Error, JobContext, MAX_ROW_BYTES, Origin, Rejection, Result, Source,
    Wants,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::column::Column;
use self::error::corrupt;
use self::file::OrcFile;
use crate::column::ColumnEntry;
use crate::leaves::{self, has_timestamp};
use crate::select::{Selection, cut_groups};
use crate::timestamps::{Precision, Sample, Timestamps};
use crate::{FileOutput, Part, Progress, ReadFormat, SourceFile, read_ahead};

const BATCH_ROWS: usize = 1 << 13;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrcReadOptions {
    /// What timestamps are read as.
    pub timestamps: Timestamps,
}

pub struct OrcRead {
    selection: Selection,
    precision: Precision,
}

impl OrcRead {
    pub fn new(selection: Selection, options: OrcReadOptions) -> Self {
        Self { selection, precision: Precision::new(options.timestamps) }
    }

    /// Settles the columns. Also gives the files that have a timestamp.
    fn settle(
        &mut self,
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<(SchemaRef, Vec<Arc<dyn SourceFile>>)> {
        let mut with_timestamps = Vec::new();
        let schema = self.selection.settle(files, read_ahead::tail, job, |file| {
            let fields = OrcFile::open(file, &self.precision)?.fields;
            if fields.iter().any(|field| has_timestamp(field.data_type())) {
                with_timestamps.push(file.share());
            }
            Ok(fields)
        })?;
        Ok((schema, with_timestamps))
    }

    /// Shows `sample` those columns of timestamps in a file that the job reads.
    fn sample(
        &self,
        file: &dyn SourceFile,
        precision: &Precision,
        sample: &mut Sample,
        job: &JobContext,
    ) -> Result<()> {
        let orc = OrcFile::open(file, precision)?;
        let mut positions = self.selection.needed(file, &orc.fields)?;
        positions.retain(|at| has_timestamp(orc.fields[*at].data_type()));
        for stripe in orc.stripes().iter().filter(|stripe| stripe.rows() > 0) {
            if !positions.is_empty() && !sample.is_full() {
                let columns = orc.columns(stripe, &positions, job.memory_per_channel())?;
                let mut batches = Batches::new(&orc.fields, &positions, columns, stripe.rows());
                while !sample.is_full()
                    && let Some((records, faults)) =
                        batches.next().map_err(|e| e.at(file.name()))?
                {
                    sample.add(&orc.fields, records.num_rows() * positions.len(), &faults);
                }
            }
            sample.end_group();
        }
        Ok(())
    }
}

impl ReadFormat for OrcRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.selection.column
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let (schema, with_timestamps) = self.settle(files, job)?;
        let fields = schema.flattened_fields();
        if let Some(field) = fields.into_iter().find(|field| file::is_unsupported(field)) {
            return Err(Error::new(format!("`{}` is a union or a geometry", field.name()))
                .key("column")
                .help("list the other columns"));
        }
        let refined =
            self.precision.refined(&with_timestamps, job, |file, precision, sample| {
                self.sample(file, precision, sample, job)
            })?;
        let Some(precision) = refined else { return Ok(schema) };
        self.precision = precision;
        Ok(self.settle(files, job)?.0)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.selection.negotiate(wants)
    }

    fn cut(&self, file: &dyn SourceFile, count: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        let orc = OrcFile::open(file, &self.precision)?;
        Ok(cut_groups(
            &orc.stripes().iter().map(|stripe| stripe.data_length()).collect::<Vec<_>>(),
            count,
        ))
    }

    fn first_bytes(&self, size: u64, _: &Part) -> Range<u64> {
        self.selection.first_bytes(size)
    }

    fn read(
        &self,
        file: &dyn SourceFile,
        part: Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        let orc = OrcFile::open(file, &self.precision)?;
        let part = part.groups(orc.stripes().len(), file)?;
        let maker = self.selection.row_maker(file, &orc.fields)?;
        let (source, memory) = (Source::rows(file.name()), output.job().memory_per_channel());
        let mut row =
            orc.stripes()[..part.start].iter().fold(1u64, |row, s| row.wrapping_add(s.rows()));
        let open = |stripe| (stripe, orc.columns(stripe, maker.needed(), memory));
        let mut opened =
            orc.stripes()[part].iter().filter(|stripe| stripe.rows() > 0).map(open).peekable();
        while let Some((stripe, columns)) = opened.next() {
            // The next stripe is on its way while this one is decoded.
            opened.peek();
            let mut progress = Progress::new(stripe.data_length(), stripe.rows());
            let mut batches = Batches::new(&orc.fields, maker.needed(), columns?, stripe.rows());
            while let Some((records, mut faults)) = batches.next().map_err(|e| e.at(file.name()))? {
                self.precision.allow_cuts(&mut faults);
                maker.send(&records, faults, Origin::consecutive(&source, row), output)?;
                row = row.wrapping_add(records.num_rows() as u64);
                output.advance(progress.step(records.num_rows() as u64));
            }
        }
        Ok(())
    }
}

/// The rows of one stripe, in batches that are bounded in bytes.
struct Batches {
    schema: SchemaRef,
    /// Each with its position in the file.
    columns: Vec<(usize, Column)>,
    rows_left: u64,
    length: usize,
}

impl Batches {
    fn new(fields: &Fields, positions: &[usize], columns: Vec<Column>, rows: u64) -> Self {
        let fields: Fields = positions.iter().map(|at| fields[*at].clone()).collect();
        let columns = positions.iter().copied().zip(columns).collect();
        Self { schema: Arc::new(Schema::new(fields)), columns, rows_left: rows, length: BATCH_ROWS }
    }

    /// Also the rows that are dirty.
    fn next(&mut self) -> Result<Option<(RecordBatch, Vec<Rejection>)>> {
        if self.rows_left == 0 {
            return Ok(None);
        }
        let budget = 2 * BATCH_BYTES.max(self.columns.len() * 4096);
        self.length =
            (2 * self.length).min(BATCH_ROWS.min(self.rows_left.try_into().unwrap_or(usize::MAX)));
        while self.length > 1 && self.size(budget)? > budget {
            self.length = self.length.div_ceil(2);
        }
        if self.length == 1 && self.size(MAX_ROW_BYTES)? > MAX_ROW_BYTES {
            return Err(corrupt(format_args!(
                "a row is larger than {}",
                ByteSize(MAX_ROW_BYTES as u64)
            )));
        }
        let (mut arrays, mut rejections, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for (position, column) in &mut self.columns {
            arrays.push(column.read(self.length, &mut faults)?);
            rejections.extend(leaves::rejections(&mut faults, *position));
        }
        self.rows_left -= self.length as u64;
        let options = RecordBatchOptions::new().with_row_count(Some(self.length));
        let records = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        Ok(Some((records, rejections)))
    }

    fn size(&mut self, limit: usize) -> Result<usize> {
        column::size_of_all(self.columns.iter_mut().map(|(_, column)| column), self.length, limit)
    }
}

/// Every row of a file, with the rows that would be dirty.
#[cfg(test)]
pub(super) fn read_all(file: &dyn SourceFile) -> Result<(Vec<RecordBatch>, Vec<Rejection>)> {
    let orc = OrcFile::open(file, &Precision::new(Timestamps::Auto))?;
    let all: Vec<usize> = (0..orc.fields.len()).collect();
    let (mut batches, mut faults) = (Vec::new(), Vec::new());
    for stripe in orc.stripes() {
        let mut rows =
            Batches::new(&orc.fields, &all, orc.columns(stripe, &all, 1 << 20)?, stripe.rows());
        while let Some((records, more)) = rows.next()? {
            batches.push(records);
            faults.extend(more);
        }
    }
    Ok((batches, faults))
}
