//! Writes the files of one task. They are encoded one after another, but the requests that begin
//! and end them are made for many at once.

use std::collections::VecDeque;

use datax_arrow_engine::{Batch, Input, JobContext, Result, in_parallel};
use datax_arrow_store::{Staging, Store, join};

use super::{FileWriter, StagedFile, verify};
use crate::partition::Router;

/// A file that is not yet durable.
struct OpenFile {
    staging: Box<dyn Staging>,
    partition: String,
    records: u64,
}

/// Dropping a file discards it, which takes a request. So many are dropped at once.
#[derive(Default)]
struct OpenFiles(VecDeque<OpenFile>);

impl Drop for OpenFiles {
    fn drop(&mut self) {
        let count = self.0.len();
        let _ = in_parallel(self.0.drain(..), count, |file| {
            drop(file);
            Ok(())
        });
    }
}

impl OpenFiles {
    /// Makes them all durable. Those that succeed reach `files`, whatever becomes of the others.
    fn finish_into(&mut self, files: &mut Vec<StagedFile>) -> Result<()> {
        let finish = |OpenFile { staging, partition, records }| {
            Ok(staging.finish().map(|staged| StagedFile { staged, partition, records }))
        };
        let count = self.0.len();
        let mut outcome = Ok(());
        for finished in in_parallel(self.0.drain(..), count, finish)? {
            outcome = outcome.and(finished.map(|file| files.push(file)));
        }
        outcome
    }

    fn bytes(&self) -> u64 {
        self.0.iter().map(|file| file.staging.staged().size).sum()
    }
}

/// How many files a task has open at once.
fn files_at_once(store: &dyn Store, job: &JobContext) -> usize {
    (store.requests() / job.channels()).max(1)
}

impl FileWriter {
    pub(super) fn write_files(
        &self,
        input: &mut Input<'_>,
        files: &mut Vec<StagedFile>,
    ) -> Result<()> {
        let (mut router, job) = (Router::new(&self.partitioning, input)?, input.job());
        let at_once = files_at_once(self.folder.store.as_ref(), job);
        let (mut begun, mut written) = (OpenFiles::default(), OpenFiles::default());
        while let Some(partition) = router.next_partition(input)? {
            let mut next = router.next_batch(input)?;
            // An empty source may not know its columns, and a file without any would fit no others.
            if next.is_none() && input.schema().fields().is_empty() {
                continue;
            }
            loop {
                if begun.0.front().is_none_or(|file| file.partition != partition) {
                    written.finish_into(files)?;
                    let later = router.later_partitions().skip(begun.0.len());
                    let later = later.take(at_once.saturating_sub(begun.0.len() + 1));
                    let mut new = self.begin_files([&partition].into_iter().chain(later), input)?;
                    begun.0.extend(new.0.drain(1..));
                    new.0.drain(..).for_each(|file| begun.0.push_front(file));
                }
                written.0.extend(begun.0.pop_front());
                if let Some(file) = written.0.back_mut() {
                    file.records = self.encode(file, &mut next, &mut router, input)?;
                }
                if written.bytes() >= job.memory_for_requests() {
                    written.finish_into(files)?;
                }
                if next.is_none() {
                    break;
                }
            }
        }
        written.finish_into(files)
    }

    /// Begins a file in each of `partitions`, and has the journal note them before they get a byte.
    fn begin_files<'a>(
        &self,
        partitions: impl Iterator<Item = &'a String>,
        input: &Input<'_>,
    ) -> Result<OpenFiles> {
        let (store, root) = (&self.folder.store, &self.folder.path);
        let begin = |partition: &String| {
            let staging = store.stage(root, &join(&join(root, partition), &self.target.new_name()));
            Ok(staging.map(|staging| OpenFile {
                staging,
                partition: partition.clone(),
                records: 0,
            }))
        };
        let (mut begun, mut outcome) = (OpenFiles::default(), Ok(()));
        for file in in_parallel(partitions, store.requests(), begin)? {
            outcome = outcome.and(file.map(|file| begun.0.push_back(file)));
        }
        outcome?;
        let receipt = |file: &OpenFile| StagedFile {
            staged: file.staging.staged().clone(),
            partition: String::new(),
            records: 0,
        };
        input.will_stage(&Vec::from_iter(begun.0.iter().map(receipt)))?;
        Ok(begun)
    }

    /// Writes from `next` on until the file is full, and leaves the rows after that in `next`.
    /// Gives the number of its rows.
    fn encode(
        &self,
        OpenFile { staging, partition, .. }: &mut OpenFile,
        next: &mut Option<Batch>,
        router: &mut Router<'_>,
        input: &mut Input<'_>,
    ) -> Result<u64> {
        let (store, layout) = (&self.folder.store, &self.target.layout);
        let largest = if layout.single_file { u64::MAX } else { store.largest_file() / 4 * 3 };
        let limit = layout.max_file_size.map_or(largest, |size| size.0.min(largest));
        let mut encoder = self.format.encoder(&router.schema, staging, input.job())?;
        let mut records = 0;
        while let Some(batch) = next.take_if(|_| records == 0 || encoder.size() < limit) {
            // The size in memory stands in for the size on disk, which is known only afterwards.
            let room = limit.saturating_sub(encoder.size()).max(limit / 64);
            let rows = batch.num_rows();
            let fit = (rows as f64 * room as f64 / batch.num_bytes().max(1) as f64) as usize;
            let fit = fit.clamp(1, rows);
            if fit < rows {
                records +=
                    verify::expect(encoder.write(&batch.slice(0, fit), input)?, partition, input)?;
                *next = Some(batch.slice(fit, rows - fit));
            } else {
                records += verify::expect(encoder.write(&batch, input)?, partition, input)?;
                drop(batch);
                *next = router.next_batch(input)?;
            }
        }
        encoder.finish()?;
        Ok(records)
    }
}
