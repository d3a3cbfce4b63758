//! Reads back the files that a job has written.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use datax_arrow_engine::{DeclaredType, Error, Input, JobContext, ReadBack, Result, Verifier};
use datax_arrow_formats::column::{ColumnEntry, ColumnSource};

use super::{FileWriter, WriteMode, data_files};
use crate::listing;
use crate::partition::{Router, parse_folder};
use crate::reader::FileReader;

/// Shows `input` the columns that a file in `partition` has got, and gives the number of their rows.
pub(super) fn expect(
    mut columns: Vec<ArrayRef>,
    partition: &str,
    input: &Input<'_>,
) -> Result<u64> {
    let rows = columns.first().map_or(0, |column| column.len());
    if input.is_verified() {
        for (_, value) in partition.split('/').filter_map(parse_folder) {
            columns.push(Arc::new(StringArray::from(vec![value.as_deref(); rows])));
        }
        input.expect(&columns)?;
    }
    Ok(rows as u64)
}

impl Verifier for FileWriter {
    fn check_readable(&self, job: &JobContext) -> Result<()> {
        self.format.read_back(job).map(drop)
    }

    fn check_alone(&self, _: &JobContext) -> Result<()> {
        if self.target.layout.write_mode != WriteMode::Append {
            return Ok(());
        }
        self.target.own_files(&self.folder, &BTreeSet::new())?.first().map_or(Ok(()), |old| {
            let old = self.folder.store.display(&old.path);
            Err(Error::new(format!("cannot verify: the target holds other rows too, as in {old}"))
                .key("writeMode")
                .help("replace the old files, or give the new ones another `fileName`"))
        })
    }

    fn is_empty(&self, job: &JobContext) -> Result<bool> {
        Ok(!data_files::has_any(&self.folder.for_job(job))?)
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        let (mut router, mut partitions) = (Router::new(&self.partitioning, input)?, Vec::new());
        while let Some(partition) = router.next_partition(input)? {
            let (mut nowhere, mut rows) = (io::sink(), 0);
            let mut encoder = self.format.encoder(&router.schema, &mut nowhere, input.job())?;
            while let Some(batch) = router.next_batch(input)? {
                rows += expect(encoder.write(&batch, input)?, &partition, input)?;
            }
            partitions.extend((rows > 0).then_some(partition));
        }
        Ok(partitions)
    }

    fn read_back(&self, partitions: &[String], job: &JobContext) -> Result<ReadBack> {
        let keys = &self.target.layout.partition_by;
        let written = partitions.iter().cloned().chain(keys.is_empty().then(String::new)).collect();
        let mut files = self.target.own_files(&self.folder, &written)?;
        files.retain(|file| !file.is_folder);
        listing::fill_in_versions(self.folder.store.as_ref(), &mut files)?;
        let mut format = self.format.read_back(job)?;
        let in_folders = self.names.iter().skip(self.names.len().saturating_sub(keys.len()));
        format.column_list().extend(in_folders.map(|key| ColumnEntry {
            from: ColumnSource::Name(key.clone()),
            declared: Some(DeclaredType::Exact(DataType::Utf8)),
            ..ColumnEntry::ALL
        }));
        let reader = FileReader::of_files(&self.folder, files, format, job);
        Ok(ReadBack::new(reader).named(self.names.clone()))
    }
}
