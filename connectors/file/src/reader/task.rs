//! Reads the files of one task.

use datax_arrow_engine::{Error, JobContext, Output, Result, in_parallel, look_ahead};
use datax_arrow_formats::{SourceFile, changed};
use datax_arrow_store::{Address, Entry};

use super::{FilePart, FileReader};
use crate::partition::file_output;
use crate::stored_file::StoredFile;

impl FileReader {
    pub(super) fn read_parts(&self, parts: &[FilePart], output: &mut Output<'_>) -> Result<()> {
        let job = output.job();
        for same in parts.chunk_by(|a, b| a.address == b.address) {
            let address = self.addresses.get(same[0].address);
            let address = address.ok_or_else(|| Error::new("the split belongs to another job"))?;
            let address = address.for_job(job);
            let first_bytes = |part: &FilePart| self.format.first_bytes(part.file.size, &part.part);
            let open = |part: &'_ FilePart| {
                let file = StoredFile::new(address.store.clone(), part.file.clone());
                if let Some(listed) = self.listed(part) {
                    file.take_cached(listed);
                }
                let bytes = file.preload(first_bytes(part));
                (file, part.part.clone(), bytes)
            };
            let size = |part: &&FilePart| first_bytes(part).end - first_bytes(part).start;
            for (file, part, _bytes) in look_ahead(same, job.memory_for_requests(), size, open) {
                if file.size() > 0 {
                    let mut output = file_output(output, &self.folder_columns, &file.entry.path)?;
                    self.format.read(&file, part, &mut output)?;
                }
            }
            check_unchanged(&address, same.iter().map(|part| &part.file), job)?;
        }
        Ok(())
    }

    /// The file of `part` as this process has listed it.
    fn listed(&self, part: &FilePart) -> Option<&StoredFile> {
        let key = (part.address, &part.file.path);
        let found = self.files.binary_search_by(|(at, file)| (*at, &file.entry.path).cmp(&key));
        Some(&self.files[found.ok()?].1).filter(|file| file.entry == part.file)
    }
}

/// Parts of two versions of a file would not add up to either.
fn check_unchanged<'a>(
    Address { store, .. }: &Address,
    read: impl Iterator<Item = &'a Entry>,
    job: &JobContext,
) -> Result<()> {
    let check = |file: &Entry| match store.was_unchanged(file)? {
        true => Ok(()),
        false => Err(changed(&StoredFile::new(store.clone(), file.clone()))),
    };
    in_parallel(read, store.requests() / job.channels(), check).map(drop)
}
