//! Sorts the rows of a task into partitions, so that one file is encoded at a time.
//!
//! The first row's partition streams straight through, which is all that a daily load needs. Other
//! rows wait in a [`Spill`], and follow one partition after another. So however many partitions there
//! are, and in whatever order, memory is bounded and each gets as few files as can be.

use arrow::array::{Array, BooleanArray, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{Batch, Error, Input, Rejection, Result, suggest};
use indexmap::IndexSet;

use super::spill::Spill;
use super::{DEFAULT_PARTITION, escape};

/// The longest name that file systems take.
const LONGEST_FOLDER: usize = 255;

/// Which columns name the folders, and which go into the files.
#[derive(Default)]
pub(crate) struct Partitioning {
    /// Each with the start of its folders' names, such as `day=`.
    keys: Vec<(usize, String)>,
    pub stored: Vec<usize>,
}

impl Partitioning {
    /// `names` are those of all columns.
    pub fn new(partition_by: &[String], names: &[&str]) -> Result<Self> {
        let mut keys: Vec<(usize, String)> = Vec::new();
        for wanted in partition_by.iter().map(|name| name.trim()) {
            let alike =
                || names.iter().position(|name| name.to_lowercase() == wanted.to_lowercase());
            let index = names.iter().position(|name| *name == wanted).or_else(alike);
            let index = index.ok_or_else(|| {
                Error::new(format!("there is no column `{wanted}`"))
                    .help(suggest(wanted, names.iter().copied()))
            })?;
            if keys.iter().any(|(earlier, _)| *earlier == index) {
                return Err(
                    Error::new(format!("`{wanted}` is listed twice")).help("list each column once")
                );
            }
            let mut start = String::new();
            escape(names[index], &mut start);
            keys.push((index, start + "="));
        }
        let stored: Vec<usize> =
            (0..names.len()).filter(|index| keys.iter().all(|(key, _)| key != index)).collect();
        if stored.is_empty() && !keys.is_empty() {
            return Err(
                Error::new("no column is left for the files").help("partition by fewer columns")
            );
        }
        Ok(Self { keys, stored })
    }

    pub fn keys(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().map(|(index, _)| *index)
    }
}

pub(crate) struct Router<'a> {
    partitioning: &'a Partitioning,
    renderers: Vec<TextRenderer>,
    /// The folders met so far, such as `day=2031-01-02/city=x`. A partition's number is its index.
    folders: IndexSet<String>,
    spill: Spill,
    /// The partition that is being written, and the first of its rows.
    current: Option<usize>,
    first_rows: Option<Batch>,
    pub schema: SchemaRef,
}

impl<'a> Router<'a> {
    pub fn new(partitioning: &'a Partitioning, input: &Input<'_>) -> Result<Self> {
        let (all, job) = (input.schema(), input.job());
        let renderer = |index| {
            Ok(TextRenderer::new(all.field(index), None, job.conventions())?.with_fractions())
        };
        // Rows that differ in width come as one column, and are never partitioned.
        let schema: SchemaRef = if partitioning.keys.is_empty() {
            all.clone()
        } else {
            Schema::project(all, &partitioning.stored)?.into()
        };
        Ok(Self {
            partitioning,
            renderers: partitioning.keys().map(renderer).collect::<Result<_>>()?,
            folders: IndexSet::new(),
            spill: Spill::new(&schema, job.memory_per_channel() / 4),
            current: None,
            first_rows: None,
            schema,
        })
    }

    /// Moves on to the next partition, and gives its folder. Without keys there is one, with no name.
    pub fn next_partition(&mut self, input: &mut Input<'_>) -> Result<Option<String>> {
        let next = self.current.map_or(0, |number| number + 1);
        self.current = Some(next);
        match next {
            0 if self.partitioning.keys.is_empty() => return Ok(Some(String::new())),
            0 => self.first_rows = self.next_batch(input)?,
            _ => {}
        }
        Ok(self.folders.get_index(next).cloned())
    }

    /// The folders that come after the current one. They are known once the first has all its rows.
    pub fn later_partitions(&self) -> impl Iterator<Item = &String> {
        let next = self.current.filter(|current| *current > 0).map_or(usize::MAX, |it| it + 1);
        self.folders.iter().skip(next)
    }

    /// More rows of the current partition, without the key columns.
    pub fn next_batch(&mut self, input: &mut Input<'_>) -> Result<Option<Batch>> {
        match self.current {
            _ if self.partitioning.keys.is_empty() => return input.next_batch(),
            _ if self.first_rows.is_some() => return Ok(self.first_rows.take()),
            Some(later @ 1..) => {
                return input.job().check_cancelled().and_then(|()| self.spill.take(later));
            }
            _ => {}
        }
        while let Some(batch) = input.next_batch()? {
            let (batch, numbers) = self.assign(batch, input)?;
            let batch = Batch {
                records: batch.records.project(&self.partitioning.stored)?,
                origin: batch.origin,
            };
            let is_first: BooleanArray = numbers.iter().map(|number| Some(*number == 0)).collect();
            match is_first.true_count() {
                0 => self.spill.add(batch, numbers)?,
                all if all == batch.num_rows() => return Ok(Some(batch)),
                _ => {
                    self.spill.add(batch.clone(), numbers)?;
                    return batch.filter(&is_first).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The rows that can have a folder, and the number of each one's partition.
    fn assign(&mut self, batch: Batch, input: &Input<'_>) -> Result<(Batch, Vec<usize>)> {
        let mut rejections = Vec::new();
        let values = self.partitioning.keys().zip(&self.renderers);
        let values = values.map(|(index, renderer)| {
            renderer.render(batch.records.column(index), index, &mut rejections)
        });
        let values: Vec<StringArray> = values.collect::<Result<_>>()?;
        if !rejections.is_empty() {
            return self.assign(input.reject(&batch, rejections)?, input);
        }

        let (mut numbers, mut folder) = (Vec::with_capacity(batch.num_rows()), String::new());
        for row in 0..batch.num_rows() {
            folder.clear();
            for ((column, start), values) in self.partitioning.keys.iter().zip(&values) {
                folder.extend((!folder.is_empty()).then_some('/'));
                let (length, value) = (folder.len(), values.value(row));
                let is_null = values.is_null(row);
                if !is_null && ["", DEFAULT_PARTITION].contains(&value) {
                    let reason = format!(
                        "{value:?} cannot name a partition, since Hive reads that as null; to make \
                         it a null, use `nullif(column, '')` in `--select` or an `sql` transformer"
                    );
                    rejections.push(Rejection { row, column: Some(*column), reason });
                }
                folder += start;
                escape(if is_null { DEFAULT_PARTITION } else { value }, &mut folder);
                if folder.len() - length > LONGEST_FOLDER {
                    let reason = format!("`{value:.40}...` is too long to name a folder");
                    rejections.push(Rejection { row, column: Some(*column), reason });
                }
            }
            if rejections.last().is_none_or(|last| last.row != row) {
                numbers.push(
                    self.folders
                        .get_index_of(&folder)
                        .unwrap_or_else(|| self.folders.insert_full(folder.clone()).0),
                );
            }
        }
        Ok((input.reject(&batch, rejections)?, numbers))
    }
}
