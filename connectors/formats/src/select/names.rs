//! Keeps files that name their columns differently from being merged into nulls.
//!
//! Hive before 2.1 wrote no names into ORC files, only `_col0`, `_col1` and so on. A table that has
//! been written since has files of both kinds, and Hive matches the old ones by position.

use std::collections::HashSet;

use arrow::datatypes::{Field, Fields};
use datax_arrow_engine::{Error, Result};

use super::columns::Layout;
use crate::column::{ColumnEntry, ColumnSource};

const BY_INDEX: &str =
    "read them in separate jobs, or match them by position: give each entry of `column` an `index`";

/// Whether a job's `column` list finds any column by its name.
pub(super) fn are_used(entries: &[ColumnEntry]) -> bool {
    let by_name =
        |entry: &ColumnEntry| matches!(entry.from, ColumnSource::All | ColumnSource::Name(_));
    entries.is_empty() || entries.iter().any(by_name)
}

/// The columns of those files that have names, each with one such file.
#[derive(Default)]
pub(super) struct TableNames(Vec<(String, Fields)>);

impl TableNames {
    pub fn new(layouts: &[Layout]) -> Self {
        let named = layouts.iter().filter(|layout| !is_unnamed(&layout.fields));
        Self(named.map(|layout| (layout.file.clone(), layout.fields.clone())).collect())
    }

    /// The columns of a file. If it has no names and other files do, it gets theirs.
    pub fn layout(&self, file: String, fields: &Fields) -> Result<Layout> {
        if self.0.is_empty() || fields.is_empty() || !is_unnamed(fields) {
            return Ok(Layout::new(file, fields));
        }
        // Columns may have been added at the end since, but the others must be beyond doubt.
        let (first_file, first) = &self.0[0];
        let agrees = |(_, other): &(String, Fields)| {
            let mut pairs = first.iter().zip(other.iter()).take(fields.len());
            other.len() >= fields.len()
                && pairs.all(|(a, b)| a.name().eq_ignore_ascii_case(b.name()))
        };
        let is_as_wide = |(_, other): &(String, Fields)| other.len() == fields.len();
        if !self.0.iter().all(agrees) || !self.0.iter().any(is_as_wide) {
            let cause = format!(
                "{file} does not name its {} columns, and they cannot be told from files that do, \
                 such as {first_file}",
                fields.len()
            );
            return Err(Error::new(cause).help(BY_INDEX));
        }
        let pairs = fields.iter().zip(first.iter());
        let renamed = pairs.map(|(own, named)| Field::clone(own).with_name(named.name()));
        Ok(Layout::new(file, &renamed.collect()))
    }
}

fn is_unnamed(fields: &Fields) -> bool {
    fields.iter().enumerate().all(|(at, field)| *field.name() == format!("_col{at}"))
}

/// Fails if a file has no name in common with those before it.
pub(super) fn check_shared(layouts: &[Layout]) -> Result<()> {
    let mut with_columns = layouts.iter().filter(|layout| !layout.fields.is_empty());
    let names = |layout: &Layout| -> HashSet<String> {
        layout.fields.iter().map(|field| field.name().to_lowercase()).collect()
    };
    let Some(first) = with_columns.next() else { return Ok(()) };
    let mut known = names(first);
    for layout in with_columns {
        let own = names(layout);
        if own.is_disjoint(&known) {
            let cause = format!("{} and {} have no column name in common", first.file, layout.file);
            return Err(Error::new(cause).help(BY_INDEX));
        }
        known.extend(own);
    }
    Ok(())
}
