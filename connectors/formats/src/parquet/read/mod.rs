//! Reads Parquet files by row groups, in memory that does not grow with their size.
//!
//! A page is decoded whole, so the largest page of a file is the least that reading it takes.

mod file;
mod pages;
mod rebase;
mod table_file;
mod types;
mod values;
mod views;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{JobContext, Origin, Result, Source, Wants, look_ahead};
use parquet::file::metadata::RowGroupMetaData;
use schemars::JsonSchema;
use serde::Deserialize;

use self::file::{ParquetFile, Times};
pub use self::rebase::Calendar;
pub use self::table_file::TableFile;
use crate::column::ColumnEntry;
use crate::select::{Selection, cut_groups};
use crate::timestamps::{Precision, Sample, Timestamps};
use crate::{FileOutput, Part, Progress, ReadFormat, SourceFile, read_ahead};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ParquetReadOptions {
    /// What INT96 timestamps are read as.
    pub timestamps: Timestamps,
    /// The calendar of dates before October 1582, if not what each file says.
    pub calendar: Option<Calendar>,
    /// Whether an INT96 is a timestamp without a time zone, as in Impala.
    #[serde(skip)]
    pub int96_is_local: bool,
}

/// The Parquet format, for reading.
pub struct ParquetRead {
    selection: Selection,
    options: ParquetReadOptions,
    precision: Precision,
}

impl ParquetRead {
    pub fn new(selection: Selection, options: ParquetReadOptions) -> Self {
        Self { selection, precision: Precision::new(options.timestamps), options }
    }

    /// Settles the columns. Also gives the files that have an INT96.
    fn settle(
        &mut self,
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<(SchemaRef, Vec<Arc<dyn SourceFile>>)> {
        let mut with_int96 = Vec::new();
        let schema = self.selection.settle(files, read_ahead::tail, job, |file| {
            let parquet = open(file, &self.options, &self.precision, job)?;
            if (0..parquet.fields().len()).any(|column| parquet.has_int96(column)) {
                with_int96.push(file.share());
            }
            Ok(parquet.fields().clone())
        })?;
        Ok((schema, with_int96))
    }

    /// Shows `sample` those INT96 columns of a file that the job reads.
    fn sample(
        &self,
        file: &dyn SourceFile,
        precision: &Precision,
        sample: &mut Sample,
        job: &JobContext,
    ) -> Result<()> {
        let parquet = open(file, &self.options, precision, job)?;
        let mut columns = self.selection.needed(file, parquet.fields())?;
        columns.retain(|column| parquet.has_int96(*column));
        for group in 0..parquet.row_groups().len() {
            if !columns.is_empty() && !sample.is_full() {
                let pages = parquet.fetch(group, &columns, job.memory_per_channel())?;
                parquet.read(group, &columns, pages, |records, rejections| {
                    sample.add(parquet.fields(), records.num_rows() * columns.len(), &rejections);
                    let is_full = sample.is_full();
                    Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
                })?;
            }
            sample.end_group();
        }
        Ok(())
    }
}

fn open<'a>(
    file: &'a dyn SourceFile,
    &ParquetReadOptions { calendar, int96_is_local, .. }: &ParquetReadOptions,
    precision: &Precision,
    job: &JobContext,
) -> Result<ParquetFile<'a>> {
    let job_zone = job.conventions().zone();
    ParquetFile::open(file, Times { precision, int96_is_local, calendar, job_zone })
}

impl ReadFormat for ParquetRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.selection.column
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let (schema, with_int96) = self.settle(files, job)?;
        let refined = self.precision.refined(&with_int96, job, |file, precision, sample| {
            self.sample(file, precision, sample, job)
        })?;
        let Some(precision) = refined else { return Ok(schema) };
        self.precision = precision;
        Ok(self.settle(files, job)?.0)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.selection.negotiate(wants)
    }

    fn cut(
        &self,
        file: &dyn SourceFile,
        count: usize,
        job: &JobContext,
    ) -> Result<Vec<(Part, u64)>> {
        let parquet = open(file, &self.options, &self.precision, job)?;
        Ok(cut_groups(&parquet.row_groups().iter().map(size).collect::<Vec<_>>(), count))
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
        let parquet = open(file, &self.options, &self.precision, output.job())?;
        let groups = parquet.row_groups();
        let part = part.groups(groups.len(), file)?;
        let maker = self.selection.row_maker(file, parquet.fields())?;
        let (source, memory) = (Source::rows(file.name()), output.job().memory_per_channel());
        let before = groups[..part.start].iter();
        let mut row = before.fold(1u64, |row, group| row.wrapping_add(group.num_rows() as u64));
        let fetched = look_ahead(
            part,
            output.job().memory_for_requests(),
            |at| size(&groups[*at]),
            |at| (at, parquet.fetch(at, maker.needed(), memory)),
        );
        for (index, pages) in fetched {
            let mut progress = Progress::new(size(&groups[index]), groups[index].num_rows() as u64);
            parquet.read(index, maker.needed(), pages?, |records, mut rejections| {
                self.precision.allow_cuts(&mut rejections);
                maker.send(&records, rejections, Origin::consecutive(&source, row), output)?;
                row = row.wrapping_add(records.num_rows() as u64);
                output.advance(progress.step(records.num_rows() as u64));
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(())
    }
}

/// The bytes of a row group in the file. Each chunk is capped, so that corrupt sizes still add up.
fn size(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size().clamp(0, 1 << 36) as u64).sum()
}
