//! Notes what each row of a chunk stands for, while a dialect gathers their values.

use std::time::SystemTime;

use datax_arrow_engine::changes::{Cascade, Changes, Chunk, Operation};
use datax_arrow_engine::{Interruption, LogStart, Result};

use super::{Cascades, LogReader, LogScan};

/// Tables go by their numbers. An `offset` is where a change's transaction has committed.
pub struct ChunkBuilder {
    tables: Vec<TableChunk>,
    cascades: Cascades,
    followed: Vec<Cascade>,
    /// The offset of a cascading delete in this chunk.
    cascade_at: Option<u64>,
    pub(crate) bytes: usize,
    pub committed_at: Option<SystemTime>,
    /// Set by the dialect when the log hints at another definition, or at another table.
    pub may_be_redefined: bool,
}

#[derive(Default)]
struct TableChunk {
    /// It has all changes before this.
    start: u64,
    operations: Vec<Operation>,
    offsets: Vec<u64>,
    unchanged: Vec<(usize, usize)>,
    is_linked: bool,
    has_unique_columns: bool,
    is_delete_followed: bool,
    watched_columns: Vec<String>,
}

impl ChunkBuilder {
    pub(crate) fn new(scans: &[LogScan], start: LogStart<'_>) -> Self {
        let cascades = Cascades::new(&Vec::from_iter(scans.iter().map(|scan| scan.table.clone())));
        let (followed, goes_through) = cascades
            .followed(&Vec::from_iter(scans.iter().map(|scan| (&scan.table, &*scan.schema))));
        let table = |at: usize| TableChunk {
            start: start.positions[at].offset,
            is_linked: cascades.is_linked(at),
            has_unique_columns: !scans[at].table.unique.is_empty(),
            is_delete_followed: start.can_cascade && goes_through[at],
            watched_columns: cascades.watched_columns(at),
            ..TableChunk::default()
        };
        Self {
            tables: (0..scans.len()).map(table).collect(),
            cascades,
            followed,
            cascade_at: None,
            bytes: 0,
            committed_at: None,
            may_be_redefined: false,
        }
    }

    /// Whether the table's copy lacks the changes at `offset`.
    pub fn wants(&self, table: usize, offset: u64) -> bool {
        self.tables[table].start <= offset
    }

    /// Notes the next row of `table`, which takes about so many `bytes`.
    pub fn push(&mut self, table: usize, operation: Operation, offset: u64, bytes: usize) {
        /// What a row takes here and when it is collapsed, whatever its values.
        const BYTES_PER_ROW: usize = 32;
        self.tables[table].operations.push(operation);
        self.tables[table].offsets.push(offset);
        self.bytes += bytes + BYTES_PER_ROW;
        if operation == Operation::CascadingDelete {
            self.cascade_at = Some(offset);
        }
    }

    /// Notes that the log omits a column of the row that is pushed next.
    pub fn omit(&mut self, table: usize, column: usize) {
        let table = &mut self.tables[table];
        table.unchanged.push((table.operations.len(), column));
    }

    /// The target follows foreign keys at the end of a chunk. Until then it has rows that the source
    /// has not, which must not meet a new key or a new unique value.
    pub fn must_end_before(
        &self,
        table: usize,
        offset: u64,
        adds_key: bool,
        adds_values: bool,
    ) -> bool {
        let (own, Some(earlier)) = (&self.tables[table], self.cascade_at) else { return false };
        let has_passed_a_start =
            self.tables.iter().any(|it| (earlier + 1..=offset).contains(&it.start));
        own.is_linked && (adds_key || (adds_values && own.has_unique_columns) || has_passed_a_start)
    }

    /// What a delete with foreign key checks comes to.
    pub fn checked_delete(&self, table: usize, offset: u64) -> Result<Operation, Interruption> {
        if !self.tables[table].is_linked || !self.cascades.starts_at_delete(table) {
            return Ok(Operation::Delete);
        }
        if self.tables[table].is_delete_followed {
            return Ok(Operation::CascadingDelete);
        }
        self.reload_below(table, offset).map_or(Ok(Operation::Delete), Err)
    }

    /// The columns for whose updates, with foreign key checks, [`Self::reload_below`] is due.
    pub fn watched_columns(&self, table: usize) -> &[String] {
        &self.tables[table].watched_columns
    }

    pub fn reload_below(&self, table: usize, offset: u64) -> Option<Interruption> {
        self.reload(
            self.cascades.dependants(table),
            offset,
            "a foreign key may have changed its rows, which the log omits",
        )
    }

    /// `None` if all these `tables` have been loaded after `offset`.
    pub fn reload(
        &self,
        mut tables: Vec<usize>,
        offset: u64,
        reason: &str,
    ) -> Option<Interruption> {
        tables.retain(|table| self.wants(*table, offset));
        (!tables.is_empty()).then(|| Interruption::Reload(tables, reason.to_owned()))
    }

    pub(crate) fn finish(&mut self, reader: &mut dyn LogReader) -> Result<Chunk> {
        let mut chunk = Chunk { committed_at: self.committed_at.take(), ..Chunk::default() };
        if let Some(offset) = self.cascade_at.take() {
            // A table that was loaded later shows already what the delete has done.
            let behind = self.followed.iter().filter(|cascade| self.wants(cascade.child, offset));
            chunk.cascades = behind.cloned().collect();
        }
        for (number, table) in self.tables.iter_mut().enumerate() {
            if !table.operations.is_empty() {
                let (records, rejections) = reader.take_rows(number)?;
                let changes = Changes {
                    records,
                    rejections,
                    operations: std::mem::take(&mut table.operations),
                    offsets: std::mem::take(&mut table.offsets),
                    unchanged: std::mem::take(&mut table.unchanged),
                };
                chunk.tables.push((number, changes));
            }
        }
        self.bytes = 0;
        Ok(chunk)
    }
}
