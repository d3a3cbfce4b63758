//! Goes on after a run that has loaded some files, or some parts of one, while others were mended.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::io::Read;
use std::ops::Range;

use datax_arrow_engine::{
    Comparison, Error, FileSource, JobContext, Output, Result, Split, SplitAdvice,
};
use datax_arrow_formats::{Part, SourceFile};
use twox_hash::XxHash64;

use super::{FilePart, FileReader, cut};
use crate::stored_file::StoredFile;

type FileKey = (usize, String);

impl FilePart {
    fn key(&self) -> FileKey {
        (self.address, self.file.path.clone())
    }

    fn bytes(&self) -> Option<Range<u64>> {
        match &self.part {
            Part::Rows { bytes, .. } => Some(bytes.clone()),
            _ => None,
        }
    }
}

fn by_file(parts: Vec<FilePart>) -> HashMap<FileKey, Vec<FilePart>> {
    let mut files: HashMap<FileKey, Vec<FilePart>> = HashMap::new();
    for part in parts {
        files.entry(part.key()).or_default().push(part);
    }
    files
}

impl FileSource<FilePart> for FileReader {
    fn read_all(&self, splits: Vec<FilePart>, output: &mut Output<'_>) -> Result<()> {
        self.read_parts(&splits, output)
    }

    fn compare(&self, loaded: Vec<FilePart>, job: &JobContext) -> Result<Comparison<FilePart>> {
        let mut loaded = by_file(loaded);
        let mut comparison = Comparison { unchanged: Vec::new(), has_new_files: false };
        for (address, file) in self.find_files(true, job)? {
            match loaded.remove(&(address, file.entry.path.clone())) {
                Some(parts) if parts.iter().any(|part| part.file == file.entry) => {
                    comparison.unchanged.extend(parts);
                }
                _ => comparison.has_new_files = true,
            }
        }
        Ok(comparison)
    }

    fn split_rest(
        &self,
        loaded: Vec<FilePart>,
        pending: Vec<FilePart>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Vec<Split<FilePart>>> {
        let (mut loaded, mut pending) = (by_file(loaded), by_file(pending));
        let (mut splits, mut new) = (Vec::new(), Vec::new());
        for found @ (address, file) in &self.files {
            let key = (*address, file.entry.path.clone());
            let (Some(done), left) =
                (loaded.remove(&key), pending.remove(&key).unwrap_or_default())
            else {
                new.push(found);
                continue;
            };
            let is_unchanged = left.first().unwrap_or(&done[0]).file == file.entry;
            let parts = if is_unchanged {
                left.into_iter().map(|it| it.part).collect()
            } else {
                self.gaps_between(done, file, job)?.ok_or_else(|| has_changed(file))?
            };
            for part in parts {
                let part =
                    FilePart { address: *address, file: file.entry.clone(), part, digest: None };
                let size = part.bytes().map_or(file.size(), |bytes| bytes.end - bytes.start);
                splits
                    .push(Split::new(part, format!("the rest of {}", file.name())).with_size(size));
            }
        }
        // A loaded file that is gone may only have another name.
        let gone: HashSet<_> =
            loaded.values().map(|it| (it[0].file.size, &it[0].file.version)).collect();
        if let Some((_, file)) =
            new.iter().find(|(_, it)| gone.contains(&(it.size(), &it.entry.version)))
        {
            let cause = format!("{} may be a loaded file under a new name", file.name());
            return Err(Error::new(cause).help("give it back its name, or move it away"));
        }
        splits.extend(cut(&new, self.format.as_ref(), advice, job)?);
        Ok(splits)
    }

    fn fingerprint(
        &self,
        mut loaded: Vec<FilePart>,
        pending: Vec<FilePart>,
        _: &JobContext,
    ) -> Result<Vec<FilePart>> {
        let unfinished: HashSet<FileKey> = pending.iter().map(FilePart::key).collect();
        for part in
            loaded.iter_mut().filter(|it| it.digest.is_none() && unfinished.contains(&it.key()))
        {
            let (Some(bytes), Some(address)) = (part.bytes(), self.addresses.get(part.address))
            else {
                continue;
            };
            let file = StoredFile::new(address.store.clone(), part.file.clone());
            let found = digest(&file, bytes)?;
            if file.store.stat(&file.entry.path)?.as_ref() == Some(&file.entry) {
                part.digest = Some(found);
            }
        }
        Ok(loaded)
    }
}

impl FileReader {
    /// The rows of a mended `file` that lie outside its `loaded` parts, if those are all still in it.
    fn gaps_between(
        &self,
        mut loaded: Vec<FilePart>,
        file: &StoredFile,
        job: &JobContext,
    ) -> Result<Option<Vec<Part>>> {
        if loaded.iter().any(|part| part.digest.is_none()) {
            return Ok(None);
        }
        let halves = self.format.cut(file, 2, job)?;
        let (Some((Part::Rows { bytes: first, .. }, _)), Some((Part::Rows { bytes: last, .. }, _))) =
            (halves.first(), halves.last())
        else {
            return Ok(None);
        };
        let gap = |bytes: Range<u64>| {
            let (top, bottom) = (bytes.start == first.start, bytes.end == last.end);
            (!bytes.is_empty()).then_some(Part::Rows { bytes, top, bottom })
        };
        let mut found = Vec::new();
        for part in loaded.drain(..) {
            let Some(bytes) = locate(&part, file, first.start)? else { return Ok(None) };
            found.push(bytes);
        }
        found.sort_by_key(|bytes| bytes.start);
        let (mut gaps, mut start) = (Vec::new(), first.start);
        for bytes in found {
            if bytes.start < start {
                return Ok(None);
            }
            gaps.extend(gap(start..bytes.start));
            start = bytes.end;
        }
        gaps.extend(gap(start..last.end));
        Ok(Some(gaps))
    }
}

/// A part before the mended rows is where it was, and one after them has moved with the file's end.
fn locate(part: &FilePart, file: &StoredFile, first_row: u64) -> Result<Option<Range<u64>>> {
    let Some(Range { start, end }) = part.bytes() else { return Ok(None) };
    let moved = (start + file.size()).checked_sub(part.file.size);
    for start_now in [Some(start), moved].into_iter().flatten() {
        let bytes = start_now..start_now + (end - start);
        if bytes.start < first_row || bytes.end > file.size() {
            continue;
        }
        let starts_row =
            bytes.start == first_row || file.fetch(bytes.start - 1..bytes.start)()? == b"\n"[..];
        let ends_row =
            bytes.end == file.size() || file.fetch(bytes.end - 1..bytes.end)()? == b"\n"[..];
        if starts_row && ends_row && Some(digest(file, bytes.clone())?) == part.digest {
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}

fn digest(file: &StoredFile, bytes: Range<u64>) -> Result<u64> {
    let (mut stream, mut hasher, mut chunk) =
        (file.stream(bytes)?, XxHash64::default(), vec![0; 1 << 16]);
    loop {
        match stream.read(&mut chunk)? {
            0 => return Ok(hasher.finish()),
            count => hasher.write(&chunk[..count]),
        }
    }
}

fn has_changed(file: &StoredFile) -> Error {
    Error::new(format!("{} has changed, and the target has some of its old rows", file.name()))
        .help("take the earlier run's rows out of the target, and run with `--restart`")
}
