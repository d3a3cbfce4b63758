//! A Parquet file of a table whose own metadata says what its columns are.

use std::ops::{ControlFlow, Range};

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use datax_arrow_engine::{JobContext, Rejection, Result, look_ahead};
use parquet::arrow::parquet_to_arrow_schema;

use super::file::ParquetFile;
use super::{ParquetReadOptions, open, size};
use crate::parquet::from_parquet;
use crate::timestamps::{Precision, Timestamps};
use crate::{SourceFile, read_ahead};

pub struct TableFile<'a> {
    file: ParquetFile<'a>,
    job: &'a JobContext,
}

impl<'a> TableFile<'a> {
    /// The bytes that reading all of a file of `size` starts with.
    pub fn first_bytes(size: u64) -> Range<u64> {
        read_ahead::tail_of_whole(size)
    }

    pub fn open(file: &'a dyn SourceFile, job: &'a JobContext) -> Result<Self> {
        let precision = Precision::new(Timestamps::Auto);
        Ok(Self { file: open(file, &ParquetReadOptions::default(), &precision, job)?, job })
    }

    /// The columns and their parts, with the names and the field ids that the file has for them.
    pub fn layout(&self) -> Result<Fields> {
        Ok(parquet_to_arrow_schema(self.file.stored_schema(), None).map_err(from_parquet)?.fields)
    }

    /// Sends the given columns, which are in rising order, of the row groups that start within
    /// `bytes`. Each batch comes with the number of rows before it in the file.
    pub fn read(
        &self,
        bytes: Range<u64>,
        columns: &[usize],
        mut send: impl FnMut(RecordBatch, Vec<Rejection>, u64) -> Result<()>,
    ) -> Result<()> {
        let (groups, mut chosen, mut start, mut rows) = (self.file.row_groups(), Vec::new(), 0, 0);
        for (index, group) in groups.iter().enumerate() {
            chosen.extend(bytes.contains(&start).then_some((index, rows)));
            start = size(group).saturating_add(start).min(u64::MAX - 1);
            rows = (group.num_rows() as u64).wrapping_add(rows);
        }
        let fetched = look_ahead(
            chosen,
            self.job.memory_for_requests(),
            |(index, _)| size(&groups[*index]),
            |(index, row)| {
                (index, row, self.file.fetch(index, columns, self.job.memory_per_channel()))
            },
        );
        for (index, mut row, pages) in fetched {
            self.file.read(index, columns, pages?, |records, rejections| {
                let first = row;
                row = row.wrapping_add(records.num_rows() as u64);
                send(records, rejections, first).map(ControlFlow::Continue)
            })?;
        }
        Ok(())
    }
}
