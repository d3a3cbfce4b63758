//! Reads the rows of data files that have not been deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Int64Type, Schema};
use datax_arrow_engine::{
    Batch, Error, JobContext, Origin, Result, Source, in_parallel, look_ahead,
};
use datax_arrow_formats::SourceFile;
use datax_arrow_formats::parquet::TableFile;
use roaring::RoaringTreemap;

use super::deletes::{self, Delete, Kind, PATH_COLUMN, POSITION_COLUMN};
use super::projection::{NameMapping, Projection};
use super::{FileScan, Keys};
use crate::iceberg::catalog::Table;
use crate::iceberg::spec::{Column, DataFile, Type};

const DELETES_AT_ONCE: usize = 8;
/// What a deleted key takes in its set.
const KEY_BYTES: u64 = 40;

pub(crate) struct Scanner<'a> {
    table: &'a Table,
    job: &'a JobContext,
    mapping: NameMapping,
    keys: Keys,
    /// The files of deletes that the last data file has needed, by their paths.
    loaded: HashMap<String, Deleted>,
}

enum Deleted {
    /// By the path of each data file.
    Positions(HashMap<String, RoaringTreemap>),
    Keys(HashSet<u128>),
}

impl<'a> Scanner<'a> {
    pub fn new(table: &'a Table, job: &'a JobContext) -> Result<Self> {
        let mapping = NameMapping::of(&table.metadata)?;
        Ok(Self { table, job, mapping, keys: Keys::default(), loaded: HashMap::new() })
    }

    /// Sends batches of `columns`, each with the position of its file among `scans`. A row's position
    /// in its origin is that in the file, from 1.
    pub fn read_each(
        &mut self,
        scans: &[FileScan],
        columns: &[Column],
        mut send: impl FnMut(usize, Batch) -> Result<()>,
    ) -> Result<()> {
        let (Self { table, job, .. }, first_bytes) =
            (&*self, |at: &usize| TableFile::first_bytes(scans[*at].size));
        let (table, job) = (*table, *job);
        let open = |at: usize| -> Result<_> {
            let file = table.locations.file(&scans[at].path, scans[at].size, job)?;
            Ok((at, file.preload(first_bytes(&at)), file))
        };
        let size = |at: &usize| first_bytes(at).end - first_bytes(at).start;
        for opened in look_ahead(0..scans.len(), job.memory_for_requests(), size, open) {
            let (at, _bytes, file) = opened?;
            self.read(&scans[at], &file, columns, |batch| send(at, batch))?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        scan: &FileScan,
        file: &dyn SourceFile,
        columns: &[Column],
        mut send: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        self.load(&scan.deletes)?;
        let (mut positions, mut all) = (RoaringTreemap::new(), columns.to_vec());
        // For each list of columns that is compared: where it is among all, and the deleted keys.
        let mut compared: HashMap<&[i32], (usize, Vec<&HashSet<u128>>)> = HashMap::new();
        for delete in &scan.deletes {
            match (&delete.kind, self.loaded.get(&delete.path)) {
                (Kind::Vector(start, length), _) => {
                    positions |= self.vector(delete, *start, *length)?
                }
                (_, Some(Deleted::Positions(of_files))) => {
                    positions.extend(of_files.get(&scan.path).into_iter().flatten());
                }
                (Kind::Equality(ids), Some(Deleted::Keys(keys))) => {
                    let start = all.len();
                    if !compared.contains_key(&ids[..]) {
                        all.extend(self.compared_columns(ids)?);
                    }
                    compared.entry(ids).or_insert((start, Vec::new())).1.push(keys);
                }
                _ => return Err(deletes::corrupt("is of two kinds").at(&delete.path)),
            }
        }
        let schema = Arc::new(Schema::new(Fields::from_iter(columns.iter().map(Column::field))));
        let (source, mut found) = (Source::rows(file.name()), 0);
        self.read_all(scan, file, &all, false, |arrays, rows, first| {
            found += rows as u64;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let given = arrays[..columns.len()].to_vec();
            let records = RecordBatch::try_new_with_options(schema.clone(), given, &options)?;
            let batch = Batch { records, origin: Origin::consecutive(&source, first + 1) };
            if scan.deletes.is_empty() {
                return send(batch);
            }
            let mut keep = Vec::from_iter((first..).take(rows).map(|row| !positions.contains(row)));
            for (ids, (start, sets)) in &compared {
                let range = *start..start + ids.len();
                for (keep, key) in
                    keep.iter_mut().zip(self.keys.of(&arrays[range.clone()], &all[range])?)
                {
                    *keep &= !sets.iter().any(|keys| keys.contains(&key));
                }
            }
            send(batch.filter(&BooleanArray::from(keep))?)
        })?;
        if scan.bytes == (0..u64::MAX) && found != scan.records {
            let cause = format!("it has {found} rows, and the table says {}", scan.records);
            return Err(Error::new(cause)
                .at(file.name())
                .help("the file has been replaced, or the table is corrupt"));
        }
        Ok(())
    }

    /// Sends `columns` of all rows, with their number and with that of the rows before them.
    fn read_all(
        &self,
        scan: &FileScan,
        file: &dyn SourceFile,
        columns: &[Column],
        needs_all: bool,
        mut send: impl FnMut(Vec<ArrayRef>, usize, u64) -> Result<()>,
    ) -> Result<()> {
        let parquet = TableFile::open(file, self.job)?;
        let projection = Projection::new(
            &parquet.layout()?,
            &self.mapping,
            columns,
            (scan, &self.table.metadata),
        );
        let projection = projection.map_err(|error| error.at(file.name()))?;
        if needs_all && projection.needed.len() < columns.len() {
            return Err(deletes::corrupt("lacks a column").at(file.name()));
        }
        parquet.read(scan.bytes.clone(), &projection.needed, |records, rejections, first| {
            self.job.check_cancelled()?;
            if let Some(rejection) = rejections.first() {
                let row = first + rejection.row as u64 + 1;
                return Err(Error::new(&rejection.reason).at(format!("{}, row {row}", file.name())));
            }
            send(
                projection.apply(&records).map_err(|error| error.at(file.name()))?,
                records.num_rows(),
                first,
            )
        })
    }

    fn compared_columns(&self, ids: &[i32]) -> Result<Vec<Column>> {
        let metadata = &self.table.metadata;
        let column = |id: &i32| {
            let is_at_top =
                metadata.schemas.iter().flat_map(|it| &it.fields).any(|it| it.id == *id);
            metadata.column(*id).filter(|_| is_at_top).cloned().ok_or_else(|| {
                Error::new("the table has deletes that compare a part of a struct")
                    .help("have an engine rewrite the table's files")
            })
        };
        ids.iter().map(column).collect()
    }

    fn vector(&self, delete: &Delete, start: u64, length: u64) -> Result<RoaringTreemap> {
        let file = self.table.locations.file(&delete.path, delete.size, self.job)?;
        let blob = file.bytes(start..start.saturating_add(length))?;
        deletes::decode_vector(&blob).map_err(|error| error.at(&delete.path))
    }

    /// Has just these files of deletes in memory.
    fn load(&mut self, deletes: &[Delete]) -> Result<()> {
        let paths: HashSet<&str> = deletes.iter().map(|delete| delete.path.as_str()).collect();
        self.loaded.retain(|path, _| paths.contains(path.as_str()));
        let keys = deletes.iter().filter(|delete| matches!(delete.kind, Kind::Equality(_)));
        let bytes =
            keys.fold(0, |bytes, it| it.records.saturating_mul(KEY_BYTES).saturating_add(bytes));
        self.job.check_room_for(
            "the table's equality deletes",
            bytes.saturating_mul(self.job.channels() as u64),
        )?;
        let is_missing = |it: &&Delete| {
            !matches!(it.kind, Kind::Vector(..)) && !self.loaded.contains_key(&it.path)
        };
        let load = |delete: &Delete| Ok((delete.path.clone(), self.read_deletes(delete)?));
        let loaded = in_parallel(deletes.iter().filter(is_missing), DELETES_AT_ONCE, load)?;
        self.loaded.extend(loaded);
        Ok(())
    }

    fn read_deletes(&self, Delete { path, size, kind, .. }: &Delete) -> Result<Deleted> {
        let file = self.table.locations.file(path, *size, self.job)?;
        let _bytes = file.preload(TableFile::first_bytes(*size));
        let scan = FileScan::whole(&DataFile::default(), self.table.metadata.spec().spec_id);
        if let Kind::Equality(ids) = kind {
            let (columns, mut keys) = (self.compared_columns(ids)?, HashSet::new());
            self.read_all(&scan, &file, &columns, true, |arrays, _, _| {
                self.keys.of(&arrays, &columns).map(|more| keys.extend(more))
            })?;
            return Ok(Deleted::Keys(keys));
        }
        let columns = [
            Column::new(PATH_COLUMN, "file_path", Type::String),
            Column::new(POSITION_COLUMN, "pos", Type::Long),
        ];
        let mut of_files: HashMap<String, RoaringTreemap> = HashMap::new();
        self.read_all(&scan, &file, &columns, true, |arrays, rows, _| {
            let (paths, positions) =
                (arrays[0].as_string::<i32>(), arrays[1].as_primitive::<Int64Type>());
            let rows = Vec::from_iter(0..rows);
            for same in rows.chunk_by(|a, b| paths.value(*a) == paths.value(*b)) {
                let deleted = of_files.entry(paths.value(same[0]).to_owned()).or_default();
                deleted.extend(same.iter().map(|row| positions.value(*row) as u64));
            }
            Ok(())
        })?;
        Ok(Deleted::Positions(of_files))
    }
}
