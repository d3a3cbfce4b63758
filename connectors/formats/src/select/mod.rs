//! What formats whose files name their columns have in common: finding the job's columns in each
//! file, whatever their order and whenever they were added.

mod columns;
mod names;
mod reshape;
mod rows;
mod types;

use std::ops::Range;

use arrow::datatypes::{Fields, SchemaRef};
use datax_arrow_engine::convert::ByteEncoding;
use datax_arrow_engine::{DeclaredType, Error, JobContext, Result, Wants};
use schemars::JsonSchema;
use serde::Deserialize;

use self::columns::{Columns, Content, Layout};
use self::names::TableNames;
pub use self::reshape::conform;
pub(super) use self::rows::RowMaker;
pub(super) use self::types::{map_leaf_fields, map_leaves, marked};
use crate::column::{ColumnEntry, ColumnSource};
use crate::{Part, SourceFile, read_ahead};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Selection {
    /// The columns to read, by name or index, and constants. Without it, all are read.
    pub column: Vec<ColumnEntry>,
    #[serde(skip)]
    columns: Columns,
    /// The names that the files without any of their own go by.
    #[serde(skip)]
    table_names: TableNames,
}

impl Selection {
    pub fn new(column: Vec<ColumnEntry>) -> Self {
        Self { column, ..Self::default() }
    }

    /// Settles the columns, and fails if those of any file can never become them. `fields_of`
    /// starts with the `first_bytes` of a file.
    pub(super) fn settle(
        &mut self,
        files: &[&dyn SourceFile],
        first_bytes: fn(u64) -> Range<u64>,
        job: &JobContext,
        mut fields_of: impl FnMut(&dyn SourceFile) -> Result<Fields>,
    ) -> Result<SchemaRef> {
        let mut layouts: Vec<Layout> = Vec::new();
        read_ahead::each_file(files, first_bytes, job, |file| {
            if file.size() > 0 {
                let fields = fields_of(file)?;
                if layouts.iter().all(|layout| layout.fields != fields) {
                    layouts.push(Layout::new(file.name(), &fields));
                }
            }
            Ok(true)
        })?;
        if layouts.is_empty() {
            let error = Error::new("the file is empty, so its columns are not known");
            return Err(error.at(files[0].name()).help("wait until it has been written"));
        }
        if names::are_used(&self.column) {
            self.table_names = TableNames::new(&layouts);
            for layout in &mut layouts {
                *layout = self.table_names.layout(layout.file.clone(), &layout.fields)?;
            }
            names::check_shared(&layouts)?;
        }
        self.columns = Columns::new(&self.column, &layouts, job.conventions())?;
        for layout in &layouts {
            RowMaker::new(&self.columns, layout)?;
        }
        Ok(self.columns.schema())
    }

    /// As [`crate::ReadFormat::first_bytes`], for a file that ends in a footer.
    pub(super) fn first_bytes(&self, size: u64) -> Range<u64> {
        let takes_all =
            self.column.is_empty() || self.column.iter().any(|it| it.from == ColumnSource::All);
        if takes_all { read_ahead::tail_of_whole(size) } else { read_ahead::tail(size) }
    }

    pub(super) fn negotiate(&mut self, wants: &Wants) -> Result<SchemaRef> {
        self.columns.negotiate(&wants.columns)?;
        Ok(self.columns.schema())
    }

    /// Changes the type that a column is read as, from the next [`Self::negotiate`] on.
    pub(super) fn declare(&mut self, column: usize, declared: DeclaredType) {
        self.columns.list[column].entry.declared = Some(declared);
    }

    /// Sets how text in the files stands for bytes.
    pub(super) fn set_byte_encoding(&mut self, bytes: ByteEncoding) {
        for column in &mut self.columns.list {
            if matches!(column.content, Content::Stored(_)) {
                column.bytes = bytes;
            }
        }
    }

    pub(super) fn row_maker(&self, file: &dyn SourceFile, fields: &Fields) -> Result<RowMaker> {
        RowMaker::new(&self.columns, &self.table_names.layout(file.name(), fields)?)
    }

    /// The positions of those of a file's columns that are read, in rising order.
    pub(super) fn needed(&self, file: &dyn SourceFile, fields: &Fields) -> Result<Vec<usize>> {
        self.columns.positions(&self.table_names.layout(file.name(), fields)?)
    }
}

/// Cuts a file whose row groups or stripes have these `sizes` into about `count` parts.
pub(super) fn cut_groups(sizes: &[u64], count: usize) -> Vec<(Part, u64)> {
    even_parts(sizes, count)
        .into_iter()
        .map(|(groups, size)| (Part::Groups(groups), size))
        .collect()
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
