//! An upsert writes the files that have one of its keys anew, without those rows. Any reader can
//! read the result, which is not so with files of deletes.

use std::collections::HashMap;

use arrow::array::{BooleanArray, RecordBatch};
use datax_arrow_engine::{Batch, JobContext, Result, in_parallel};
use datax_arrow_formats::select::conform;
use roaring::RoaringTreemap;

use super::data_files::{self, DataFiles, NewFile};
use super::deletes::Deletes;
use super::design::Design;
use super::params::WriteParams;
use super::removal::Removal;
use crate::iceberg::catalog::Table;
use crate::iceberg::read::{FileScan, Scanner, plan};
use crate::iceberg::spec::{Column, Snapshot};

/// What a key takes in its map, with the room that the map leaves.
const KEY_BYTES: u64 = 80;

pub(super) struct Upsert {
    pub added: Vec<NewFile>,
    /// New files that had a key twice, and have been written anew too.
    pub superseded: Vec<NewFile>,
    pub removal: Removal,
}

/// The keys of the new rows, and those that are deleted.
#[derive(Default)]
struct NewKeys {
    /// The last file and row that has each key of this pass, unless a delete has come after that.
    places: HashMap<u128, Option<(u32, u64)>>,
    /// By file, the rows whose key comes again.
    repeated: HashMap<usize, RoaringTreemap>,
}

impl NewKeys {
    fn add(&mut self, key: u128, place: Option<(u32, u64)>) {
        if let Some(Some((file, position))) = self.places.insert(key, place) {
            self.repeated.entry(file as usize).or_default().insert(position);
        }
    }
}

/// `added` are the files of the new rows, in their order. Of two rows with one key, the later stays.
/// `old` has the rows that they meet.
pub(super) fn rewrite(
    (table, old): (&Table, Option<&Snapshot>),
    design: &Design,
    params: &WriteParams,
    (added, mut deletes): (Vec<NewFile>, Deletes),
    job: &JobContext,
) -> Result<Upsert> {
    let rows = added.iter().map(|it| it.file.records).sum::<u64>() + deletes.count();
    // Only then can they be read. They are still no part of the table.
    data_files::publish(&added, &table.locations, job)?;
    let key = design.key_columns();
    let rewriter =
        Rewriter { table, design, job, files: DataFiles::new(table, design, params, job)? };
    let scans: Vec<FileScan> =
        added.iter().map(|it| FileScan::whole(&it.file, design.spec.spec_id)).collect();
    // Keys that do not fit into memory are taken a share at a time.
    let room = (job.memory_per_channel() * job.channels() / 2).max(1) as u64;
    let passes = u128::from((rows * KEY_BYTES).div_ceil(room));
    let (keys, mut range) = (deletes.keys.clone(), std::mem::take(&mut deletes.range));
    let (mut new, mut candidates) = (NewKeys::default(), Vec::new());
    for pass in 0..passes {
        let is_of_pass = |key: u128| passes == 1 || key % passes == pass;
        let of_pass = |batch: &Batch| -> Result<_> {
            let all = keys.of(batch.records.columns(), &key)?.into_iter().enumerate();
            Ok(all.filter(move |(_, key)| is_of_pass(*key)))
        };
        new.places.clear();
        let mut first = 0;
        for layer in deletes.layers.clone().into_iter().map(Some).chain([None]) {
            let end = layer.map_or(scans.len(), |layer| layer.files);
            rewriter.read_each(&scans[first..end], &key, |file, batch| {
                for (row, key) in of_pass(&batch)? {
                    new.add(key, Some(((first + file) as u32, batch.origin.position(row))));
                }
                if pass == 0 { range.widen(batch.records.columns(), &key) } else { Ok(()) }
            })?;
            first = end;
            if let Some(layer) = layer {
                deletes.read(layer, |key| {
                    if is_of_pass(key) {
                        new.add(key, None);
                    }
                })?;
            }
        }
        if pass == 0 {
            let manifests = table.manifests(old, job)?;
            let found =
                plan(table, &manifests, |entry| range.may_be_in(&entry.file, &key[0]), job)?;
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
    Ok(Upsert { added: kept, superseded, removal: Removal::Files { paths, keys: range.bounds } })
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
