//! Reads Parquet files by row groups, in memory that does not grow with their size.
//!
//! A page is decoded whole, so the largest page of a file is the least that reading it takes.

mod columns;
mod file;
mod pages;
mod rows;
mod types;

use std::ops::Range;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{Error, JobContext, Origin, Result, Source, Wants};
use parquet::file::metadata::RowGroupMetaData;
use schemars::JsonSchema;
use serde::Deserialize;

use self::columns::{Columns, Layout};
use self::file::ParquetFile;
use self::rows::RowMaker;
use crate::format::ReadFormat;
use crate::format::column::ColumnEntry;
use crate::partition::FileOutput;
use crate::store::SourceFile;

/// The parameters of every plugin that reads Parquet.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ParquetReadOptions {
    /// The columns to read, by name or index, and constants. Without it, all are read.
    pub column: Vec<ColumnEntry>,
}

/// The Parquet format, for reading.
pub(crate) struct ParquetRead {
    options: ParquetReadOptions,
    columns: Columns,
}

impl ParquetRead {
    pub fn new(options: ParquetReadOptions) -> Self {
        Self { options, columns: Columns::default() }
    }
}

impl ReadFormat for ParquetRead {
    /// Row groups.
    type Part = Range<usize>;

    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.options.column
    }

    fn schema(&mut self, files: &[SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let mut layouts: Vec<Layout> = Vec::new();
        for file in files.iter().filter(|file| file.size() > 0) {
            job.check_cancelled()?;
            let parquet = ParquetFile::open(file)?;
            if layouts.iter().all(|layout| layout.fields != *parquet.fields()) {
                layouts.push(Layout::new(file.name(), parquet.fields()));
            }
        }
        if layouts.is_empty() {
            let error = Error::new("the file is empty, so its columns are not known");
            return Err(error.at(files[0].name()).help("wait until it has been written"));
        }
        self.columns = Columns::new(&self.options.column, &layouts, job.conventions())?;
        for layout in &layouts {
            RowMaker::new(&self.columns, layout)?;
        }
        Ok(self.columns.schema())
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.columns.negotiate(&wants.columns)?;
        Ok(self.columns.schema())
    }

    fn cut(
        &self,
        file: &SourceFile,
        count: usize,
        _: &JobContext,
    ) -> Result<Vec<(Self::Part, u64)>> {
        if file.size() == 0 {
            return Ok(vec![(0..0, 0)]);
        }
        let sizes: Vec<u64> = ParquetFile::open(file)?.row_groups().iter().map(size).collect();
        Ok(even_parts(&sizes, count))
    }

    fn read(
        &self,
        file: &SourceFile,
        part: Self::Part,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        let parquet = ParquetFile::open(file)?;
        let Some(groups) = parquet.row_groups().get(..part.end) else {
            return Err(Error::new("the file changed after the job started").at(file.name()));
        };
        let maker = RowMaker::new(&self.columns, &Layout::new(file.name(), parquet.fields()))?;
        let source = Source::rows(file.name());
        let before = groups.iter().take(part.start);
        let mut row = before.fold(1u64, |row, group| row.wrapping_add(group.num_rows() as u64));
        for index in part {
            let (bytes, rows) = (size(&groups[index]), groups[index].num_rows() as f64);
            let mut left = bytes;
            parquet.read(index, maker.needed(), |records| {
                maker.send(&records, Origin::consecutive(&source, row), output)?;
                row = row.wrapping_add(records.num_rows() as u64);
                let share = left.min((bytes as f64 * records.num_rows() as f64 / rows) as u64);
                left -= share;
                output.advance(share);
                Ok(())
            })?;
            output.advance(left);
        }
        Ok(())
    }
}

/// The bytes of a row group in the file. Each chunk is capped, so that corrupt sizes still add up.
fn size(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size().clamp(0, 1 << 36) as u64).sum()
}

/// Groups consecutive `sizes` into at least one and at most `count` parts of about equal sum.
fn even_parts(sizes: &[u64], count: usize) -> Vec<(Range<usize>, u64)> {
    let share = sizes.iter().sum::<u64>().div_ceil(count.max(1) as u64).max(1);
    let mut parts = vec![(0..0, 0)];
    let (mut before, mut current) = (0, None);
    for (index, size) in sizes.iter().enumerate() {
        // A row group belongs to the part in which its middle lies.
        let number = ((before + size / 2) / share).min(count.saturating_sub(1) as u64);
        if current.replace(number).is_some_and(|current| current != number) {
            parts.push((index..index, 0));
        }
        if let Some((range, bytes)) = parts.last_mut() {
            range.end += 1;
            *bytes += size;
        }
        before += size;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_hold_each_row_group_once_and_are_even() {
        assert_eq!(even_parts(&[10, 10, 10, 10, 1], 2), [(0..2, 20), (2..5, 21)]);
        assert_eq!(even_parts(&[], 4), [(0..0, 0)]);
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let sizes: Vec<u64> = (0..rng.usize(..20)).map(|_| rng.u64(..5).pow(3)).collect();
            let count = rng.usize(1..8);
            let parts = even_parts(&sizes, count);
            assert!(parts.len() <= count);
            assert!(parts.into_iter().flat_map(|(range, _)| range).eq(0..sizes.len()));
        }
    }
}
