//! Rows on their way through a task, and where each of them came from.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use crate::Result;

/// The size that readers aim at. A batch this large stays in the CPU's cache between two steps.
pub const BATCH_BYTES: usize = 1 << 20;

/// The largest row that any reader has to take.
pub const MAX_ROW_BYTES: usize = 256 << 20;

/// Rows in columns, with their origin, so that any later step can say where a bad one came from.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The rows.
    pub records: RecordBatch,
    /// Where each row came from.
    pub origin: Origin,
}

impl Batch {
    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.records.num_rows()
    }

    /// The size of the values, which for a slice is less than the buffers that it shares.
    pub fn num_bytes(&self) -> usize {
        let size = |column: &Arc<dyn Array>| {
            let data = column.to_data();
            data.get_slice_memory_size().unwrap_or_else(|_| data.get_array_memory_size())
        };
        self.records.columns().iter().map(size).sum()
    }

    /// `length` rows from `offset` on, without copying.
    #[must_use]
    pub fn slice(&self, offset: usize, length: usize) -> Self {
        let positions = match &self.origin.positions {
            Positions::From(first) => Positions::From(first + offset as u64),
            Positions::Each(each) => Positions::Each(each[offset..offset + length].into()),
        };
        Self {
            records: self.records.slice(offset, length),
            origin: Origin { source: self.origin.source.clone(), positions },
        }
    }

    /// The rows that none of `rejections` names.
    pub fn without(&self, rejections: &[Rejection]) -> Result<Self> {
        if rejections.is_empty() {
            return Ok(self.clone());
        }
        let mut keep = vec![true; self.num_rows()];
        rejections.iter().for_each(|rejection| keep[rejection.row] = false);
        self.filter(&keep.into())
    }

    /// The rows for which `keep` is true.
    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let records = filter_record_batch(&self.records, keep)?;
        Ok(Self { records, origin: self.origin.filter(keep) })
    }
}

type Offset = LazyLock<u64, Box<dyn FnOnce() -> u64 + Send>>;

/// A file, table or query whose rows have numbers.
pub struct Source {
    name: String,
    unit: &'static str,
    offset: Offset,
}

impl Source {
    /// A source whose rows are counted from 1.
    pub fn rows(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), unit: "row", offset: LazyLock::new(Box::new(|| 0)) })
    }

    /// A part of a text file, whose lines are counted from 1. Finding the number of `lines_before`
    /// the part means reading them, so it is asked for once, and only when a row turns out dirty.
    pub fn lines(
        name: impl Into<String>,
        lines_before: impl FnOnce() -> u64 + Send + 'static,
    ) -> Arc<Self> {
        let offset: Offset = LazyLock::new(Box::new(lines_before));
        Arc::new(Self { name: name.into(), unit: "line", offset })
    }

    /// The place of the row or line at `position`.
    pub fn locate(self: &Arc<Self>, position: u64) -> Location {
        Location { source: self.clone(), number: *self.offset + position }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// One line or row of a [`Source`].
#[derive(Clone, Debug)]
pub struct Location {
    source: Arc<Source>,
    number: u64,
}

impl Location {
    /// The source's name, the word `line` or `row`, and the number.
    pub(crate) fn parts(&self) -> (&str, &'static str, u64) {
        (&self.source.name, self.source.unit, self.number)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit, number) = self.parts();
        write!(f, "{name}, {unit} {number}")
    }
}

/// The position in its [`Source`] of every row of a batch.
#[derive(Clone, Debug)]
pub struct Origin {
    source: Arc<Source>,
    positions: Positions,
}

#[derive(Clone, Debug)]
enum Positions {
    From(u64),
    Each(Arc<[u64]>),
}

impl Origin {
    /// Rows that follow one another, from the position `first` on.
    pub fn consecutive(source: &Arc<Source>, first: u64) -> Self {
        Self { source: source.clone(), positions: Positions::From(first) }
    }

    /// Rows with gaps between them: one position for each.
    pub fn each(source: &Arc<Source>, positions: Vec<u64>) -> Self {
        Self { source: source.clone(), positions: Positions::Each(positions.into()) }
    }

    /// The place of a row of the batch.
    pub fn locate(&self, row: usize) -> Location {
        self.source.locate(self.position(row))
    }

    pub(crate) fn filter(&self, keep: &BooleanArray) -> Self {
        let kept =
            keep.nulls().map_or_else(|| keep.values().clone(), |it| keep.values() & it.inner());
        let mut positions = Vec::with_capacity(kept.count_set_bits());
        positions.extend(kept.set_indices().map(|row| self.position(row)));
        let positions = Positions::Each(positions.into());
        Self { source: self.source.clone(), positions }
    }

    /// What the rows came from.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// A row's position there, for a plugin that keeps rows apart from their batch.
    pub fn position(&self, row: usize) -> u64 {
        match &self.positions {
            Positions::From(first) => first + row as u64,
            Positions::Each(each) => each.get(row).copied().unwrap_or_default(),
        }
    }
}

/// A row of a batch that cannot go on.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Rejection {
    /// The row's index in the batch.
    pub row: usize,
    /// The index of the column at fault, where one is.
    pub column: Option<usize>,
    /// Why, in words that quote the value.
    pub reason: String,
}

/// A row that was left out, as the log and the reject file show it.
#[derive(Clone, Debug)]
pub struct DirtyRow {
    /// Where it came from.
    pub location: Location,
    /// The name of the column at fault, where one is.
    pub column: Option<String>,
    /// Why, in words that quote the value.
    pub reason: String,
    /// The row's values as text.
    pub values: Vec<Option<String>>,
}
