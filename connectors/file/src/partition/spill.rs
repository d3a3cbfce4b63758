//! Holds rows until their partition's turn: in memory up to a limit, and then in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use datax_arrow_engine::{BATCH_BYTES, Batch, Error, Origin, Result, Source};

const MAX_HELD_BYTES: usize = 32 << 20;

pub struct Spill {
    /// The rows' columns, and then each row's position in its source.
    schema: SchemaRef,
    limit: usize,
    /// Rows of one source that are not sorted yet, with the number of each one's partition.
    held: Vec<(Batch, Vec<usize>)>,
    held_bytes: usize,
    /// For each partition, its sorted rows in their order.
    pieces: Vec<VecDeque<(Arc<Source>, Piece)>>,
    file: Temporary,
}

enum Piece {
    InMemory(RecordBatch),
    /// The index of a batch in the file.
    OnDisk(usize),
}

/// The file has no name, so it goes with the process.
enum Temporary {
    Unneeded,
    Writing(Box<FileWriter<BufWriter<File>>>, usize),
    Reading(Box<FileReader<BufReader<File>>>),
}

impl Spill {
    pub fn new(schema: &Schema, memory: usize) -> Self {
        let position = Arc::new(Field::new("position", DataType::UInt64, false));
        let schema = Arc::new(Schema::new([&schema.fields()[..], &[position]].concat()));
        let limit = memory.min(MAX_HELD_BYTES);
        Self {
            schema,
            limit,
            held: Vec::new(),
            held_bytes: 0,
            pieces: Vec::new(),
            file: Temporary::Unneeded,
        }
    }

    /// Keeps the rows of every partition but the first.
    pub fn add(&mut self, batch: Batch, partitions: Vec<usize>) -> Result<()> {
        let is_another_source = self
            .held
            .first()
            .is_some_and(|(first, _)| !Arc::ptr_eq(first.origin.source(), batch.origin.source()));
        if is_another_source || self.held_bytes >= self.limit {
            self.sort(true).map_err(cannot_spill)?;
        }
        // Sorting takes a few words for each row.
        self.held_bytes += batch.num_bytes() + 48 * batch.num_rows();
        self.held.push((batch, partitions));
        Ok(())
    }

    /// The next rows of a partition. Nothing can be added after this.
    pub fn take(&mut self, partition: usize) -> Result<Option<Batch>> {
        self.sort(false)?;
        let Some((source, piece)) = self.pieces.get_mut(partition).and_then(VecDeque::pop_front)
        else {
            return Ok(None);
        };
        let mut records = match piece {
            Piece::InMemory(records) => records,
            Piece::OnDisk(index) => self.file.read(index).map_err(cannot_spill)?,
        };
        let positions = records.remove_column(records.num_columns() - 1);
        Ok(Some(Batch {
            records,
            origin: Origin::each(&source, positions.as_primitive::<UInt64Type>().values().to_vec()),
        }))
    }

    fn sort(&mut self, to_disk: bool) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let Some(source) = held.first().map(|(batch, _)| batch.origin.source().clone()) else {
            return Ok(());
        };
        let mut rows_of: Vec<Vec<(usize, usize)>> = Vec::new();
        let mut batches = Vec::with_capacity(held.len());
        for (index, (batch, partitions)) in held.iter().enumerate() {
            rows_of.resize(
                rows_of.len().max(partitions.iter().max().map_or(0, |last| last + 1)),
                Vec::new(),
            );
            partitions
                .iter()
                .enumerate()
                .for_each(|(row, partition)| rows_of[*partition].push((index, row)));
            let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(
                (0..batch.num_rows()).map(|row| batch.origin.position(row)),
            ));
            batches.push(RecordBatch::try_new(
                self.schema.clone(),
                [batch.records.columns(), &[positions]].concat(),
            )?);
        }
        let all_rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let rows_per_piece =
            (all_rows * BATCH_BYTES / std::mem::take(&mut self.held_bytes).max(1)).max(1);
        let batches: Vec<&RecordBatch> = batches.iter().collect();
        self.pieces.resize_with(self.pieces.len().max(rows_of.len()), VecDeque::new);
        for (pieces, rows) in self.pieces.iter_mut().zip(&rows_of).skip(1) {
            for rows in rows.chunks(rows_per_piece) {
                let records = interleave_record_batch(&batches, rows)?;
                pieces.push_back((
                    source.clone(),
                    if to_disk {
                        Piece::OnDisk(self.file.write(&records)?)
                    } else {
                        Piece::InMemory(records)
                    },
                ));
            }
        }
        Ok(())
    }
}

impl Temporary {
    fn write(&mut self, records: &RecordBatch) -> Result<usize> {
        if let Self::Unneeded = self {
            *self = Self::Writing(
                Box::new(FileWriter::try_new_buffered(
                    tempfile::tempfile()?,
                    records.schema_ref(),
                )?),
                0,
            );
        }
        let Self::Writing(writer, count) = self else {
            return Err(Error::new("the file is already being read"));
        };
        writer.write(records)?;
        *count += 1;
        Ok(*count - 1)
    }

    fn read(&mut self, index: usize) -> Result<RecordBatch> {
        if let Self::Writing(writer, _) = self {
            writer.finish()?;
            *self = Self::Reading(Box::new(FileReader::try_new_buffered(
                writer.get_ref().get_ref().try_clone()?,
                None,
            )?));
        }
        let Self::Reading(reader) = self else { return Err(Error::new("nothing was written")) };
        reader.set_index(index)?;
        Ok(reader.next().ok_or_else(|| Error::new("the file is cut short"))??)
    }
}

fn cannot_spill(error: Error) -> Error {
    let folder = std::env::temp_dir();
    error
        .at(format!("cannot set rows aside in {}", folder.display()))
        .help("make room there, or set `TMPDIR`")
}
