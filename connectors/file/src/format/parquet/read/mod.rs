//! Reads Parquet files by row groups, in memory that does not grow with their size.
//!
//! A page is decoded whole, so the largest page of a file is the least that reading it takes.

mod file;
mod pages;
mod types;

use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{JobContext, Origin, Result, Source, WALL_CLOCK, Wants, instant_type};
use parquet::file::metadata::RowGroupMetaData;

use self::file::ParquetFile;
use crate::format::column::ColumnEntry;
use crate::format::select::{Selection, cut_groups};
use crate::format::{Part, Progress, ReadFormat};
use crate::partition::FileOutput;
use crate::store::SourceFile;

/// The Parquet format, for reading.
pub(crate) struct ParquetRead {
    selection: Selection,
    int96: DataType,
}

impl ParquetRead {
    pub fn new(selection: Selection) -> Self {
        Self { selection, int96: instant_type() }
    }

    /// Whether an INT96 is a wall clock, as Impala writes it, and not an instant.
    pub fn with_wall_clocks(self, wall_clocks: bool) -> Self {
        Self { int96: if wall_clocks { WALL_CLOCK } else { instant_type() }, ..self }
    }
}

impl ReadFormat for ParquetRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.selection.column
    }

    fn schema(&mut self, files: &[SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let fields = |file: &_| Ok(ParquetFile::open(file, &self.int96)?.fields().clone());
        self.selection.settle(files, job, fields)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.selection.negotiate(wants)
    }

    fn cut(&self, file: &SourceFile, count: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        let parquet = ParquetFile::open(file, &self.int96)?;
        Ok(cut_groups(&parquet.row_groups().iter().map(size).collect::<Vec<_>>(), count))
    }

    fn read(&self, file: &SourceFile, part: Part, output: &mut FileOutput<'_, '_>) -> Result<()> {
        let parquet = ParquetFile::open(file, &self.int96)?;
        let groups = parquet.row_groups();
        let part = part.groups(groups.len(), file)?;
        let maker = self.selection.row_maker(file, parquet.fields())?;
        let (source, memory) = (Source::rows(file.name()), output.job().memory_per_channel());
        let before = groups[..part.start].iter();
        let mut row = before.fold(1u64, |row, group| row.wrapping_add(group.num_rows() as u64));
        let mut fetched = part.map(|at| (at, parquet.fetch(at, maker.needed(), memory))).peekable();
        while let Some((index, pages)) = fetched.next() {
            // The next row group is on its way while this one is decoded.
            fetched.peek();
            let mut progress = Progress::new(size(&groups[index]), groups[index].num_rows() as u64);
            parquet.read(index, maker.needed(), pages?, |records| {
                maker.send(&records, Vec::new(), Origin::consecutive(&source, row), output)?;
                row = row.wrapping_add(records.num_rows() as u64);
                output.advance(progress.step(records.num_rows() as u64));
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The bytes of a row group in the file. Each chunk is capped, so that corrupt sizes still add up.
fn size(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size().clamp(0, 1 << 36) as u64).sum()
}
