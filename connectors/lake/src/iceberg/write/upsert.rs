//! An upsert writes the files that have one of its keys anew, without those rows. Any reader can
//! read the result, which is not so with files of deletes.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{BooleanArray, RecordBatch};
use datax_arrow_engine::{Batch, JobContext, Result, in_parallel};
use datax_arrow_formats::select::conform;
use roaring::RoaringTreemap;

use super::data_files::{self, DataFiles, NewFile};
use super::design::Design;
use super::params::WriteParams;
use super::removal::{KeyBounds, Removal, may_overlap};
use crate::iceberg::catalog::Table;
use crate::iceberg::read::{FileScan, Keys, Range, Scanner, plan};
use crate::iceberg::spec::{Column, DataFile, Value, Values};

/// What a key takes in its map, with the room that the map leaves.
const KEY_BYTES: u64 = 80;
/// Keys that are few are looked for one by one among a file's bounds.
const MOST_LISTED_VALUES: usize = 1 << 17;

pub(super) struct Upsert {
    pub added: Vec<NewFile>,
    /// New files that had a key twice, and have been written anew too.
    pub superseded: Vec<NewFile>,
    pub removal: Removal,
}

/// The keys of the new rows.
#[derive(Default)]
struct NewKeys {
    /// The last file and row that has each key of this pass.
    places: HashMap<u128, (usize, u64)>,
    /// By file, the rows whose key comes again.
    repeated: HashMap<usize, RoaringTreemap>,
    bounds: Vec<KeyBounds>,
    /// The values of the key's first column, unless they are too many.
    listed: BTreeSet<Value<'static>>,
}

impl NewKeys {
    fn add(&mut self, file: usize, batch: &Batch, keys: impl Iterator<Item = (usize, u128)>) {
        for (row, key) in keys {
            if let Some((file, position)) =
                self.places.insert(key, (file, batch.origin.position(row)))
            {
                self.repeated.entry(file).or_default().insert(position);
            }
        }
    }

    fn widen_bounds(&mut self, batch: &Batch, columns: &[Column]) -> Result<()> {
        for (at, column) in columns.iter().enumerate() {
            let values = Values::new(batch.records.column(at), &column.kind)?;
            let values = (0..batch.num_rows()).filter_map(|row| values.get(row));
            if at == 0 && self.listed.len() <= MOST_LISTED_VALUES {
                self.listed.extend(values.clone().map(Value::into_owned));
            }
            let Some((least, most)) = values.clone().min().zip(values.max()) else { continue };
            let (least, most) = (least.into_owned(), most.into_owned());
            match self.bounds.get_mut(at) {
                Some(KeyBounds(_, lower, upper)) => {
                    (*lower, *upper) = (least.min(lower.clone()), most.max(upper.clone()))
                }
                None => self.bounds.push(KeyBounds(column.clone(), least, most)),
            }
        }
        Ok(())
    }

    fn may_be_in(&self, file: &DataFile, first: &Column) -> bool {
        let Range { lower, upper, .. } = Range::of_column(file, first);
        let next = match lower {
            Some(lower) => self.listed.range(lower.into_owned()..).next(),
            None => self.listed.first(),
        };
        let may_have_one = next.is_some_and(|next| upper.is_none_or(|upper| *next <= upper));
        (may_have_one || self.listed.len() > MOST_LISTED_VALUES) && may_overlap(&self.bounds, file)
    }
}

/// `added` are the files of the new rows, in their order. Of two rows with one key, the later stays.
pub(super) fn rewrite(
    table: &Table,
    design: &Design,
    params: &WriteParams,
    added: Vec<NewFile>,
    job: &JobContext,
) -> Result<Upsert> {
    let rows: u64 = added.iter().map(|it| it.file.records).sum();
    // Only then can they be read. They are still no part of the table.
    data_files::publish(&added, &table.locations, job)?;
    let key: Vec<Column> = design.key.iter().map(|at| design.schema.fields[*at].clone()).collect();
    let rewriter =
        Rewriter { table, design, job, files: DataFiles::new(table, design, params, job)? };
    let scans: Vec<FileScan> =
        added.iter().map(|it| FileScan::whole(&it.file, design.spec.spec_id)).collect();
    // Keys that do not fit into memory are taken a share at a time.
    let room = (job.memory_per_channel() * job.channels() / 2).max(1) as u64;
    let (passes, keys) = (u128::from((rows * KEY_BYTES).div_ceil(room)), Keys::default());
    let (mut new, mut candidates) = (NewKeys::default(), Vec::new());
    for pass in 0..passes {
        let of_pass = |batch: &Batch| -> Result<_> {
            let all = keys.of(batch.records.columns(), &key)?.into_iter().enumerate();
            Ok(all.filter(move |(_, key)| passes == 1 || key % passes == pass))
        };
        new.places.clear();
        rewriter.read_each(&scans, &key, |file, batch| {
            new.add(file, &batch, of_pass(&batch)?);
            if pass == 0 { new.widen_bounds(&batch, &key) } else { Ok(()) }
        })?;
        if pass == 0 {
            let manifests = table.manifests(table.metadata.current(), job)?;
            let found = plan(table, &manifests, |entry| new.may_be_in(&entry.file, &key[0]), job)?;
            candidates.extend(found.into_iter().map(|scan| (scan, RoaringTreemap::new())));
        }
        in_parallel(&mut candidates, job.channels().max(2), |(scan, positions)| {
            rewriter.read_each(std::slice::from_ref(scan), &key, |_, batch| {
                let found = of_pass(&batch)?.filter(|(_, key)| new.places.contains_key(key));
                positions.extend(found.map(|(row, _)| batch.origin.position(row)));
                Ok(())
            })
        })?;
    }
    new.places = HashMap::new();
    candidates.retain(|(_, positions)| !positions.is_empty());
    in_parallel(&candidates, job.channels(), |(scan, positions)| {
        rewriter.copy_without(scan, positions)
    })?;
    in_parallel(&new.repeated, job.channels(), |(file, positions)| {
        rewriter.copy_without(&scans[*file], positions)
    })?;

    let (mut kept, mut superseded) = (rewriter.files.into_written(), Vec::new());
    for (at, file) in added.into_iter().enumerate() {
        if new.repeated.contains_key(&at) { superseded.push(file) } else { kept.push(file) }
    }
    let paths = candidates.into_iter().map(|(scan, _)| scan.path).collect();
    Ok(Upsert { added: kept, superseded, removal: Removal::Files { paths, keys: new.bounds } })
}

struct Rewriter<'a> {
    table: &'a Table,
    design: &'a Design,
    job: &'a JobContext,
    files: DataFiles<'a>,
}

impl Rewriter<'_> {
    /// Shows `take` the rows of `scans` in their order, each batch with the position of its file.
    fn read_each(
        &self,
        scans: &[FileScan],
        columns: &[Column],
        take: impl FnMut(usize, Batch) -> Result<()>,
    ) -> Result<()> {
        Scanner::new(self.table, self.job)?.read_each(scans, columns, take)
    }

    /// The rows that stay go into the partitions that the table has now.
    fn copy_without(&self, scan: &FileScan, positions: &RoaringTreemap) -> Result<()> {
        let Design { schema, spec, .. } = self.design;
        let each_batch = |take: &mut dyn FnMut(Batch) -> Result<()>| {
            self.read_each(std::slice::from_ref(scan), &schema.fields, |_, batch| {
                let stays = |row| Some(!positions.contains(batch.origin.position(row)));
                take(self.as_stored(
                    &batch.filter(&(0..batch.num_rows()).map(stays).collect::<BooleanArray>())?,
                )?)
            })
        };
        if scan.spec_id == spec.spec_id {
            let file = self.files.begin(scan.partition.clone())?;
            return self
                .files
                .encode(file, |encoder| each_batch(&mut |batch| encoder.append(&batch.records)));
        }
        self.files.write_unsorted(each_batch)
    }

    fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        let (schema, mut rejections) = (&self.files.schema, Vec::new());
        let mut arrays = Vec::new();
        for (at, (array, field)) in batch.records.columns().iter().zip(schema.fields()).enumerate()
        {
            arrays.push(conform(
                array,
                field.data_type(),
                self.job.conventions(),
                (at, &mut rejections),
            )?);
        }
        data_files::refuse_any(batch, rejections)?;
        Ok(Batch {
            records: RecordBatch::try_new(schema.clone(), arrays)?,
            origin: batch.origin.clone(),
        })
    }
}
