//! The files that earlier runs have loaded.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, Result, Watermark};
use datax_arrow_formats::SourceFile;
use serde::{Deserialize, Serialize};

use crate::stored_file::StoredFile;

/// A file may be away for a while, as when its disk is not mounted. So many are known on their return.
const MOST_ABSENT_FILES: usize = 10_000;

/// By the full path of each. A watermark stores this.
type Loaded = BTreeMap<String, LoadedFile>;

/// Its size, its version, and for how many runs it has been absent.
#[derive(Deserialize, Serialize)]
struct LoadedFile(u64, String, #[serde(default)] u32);

/// Tells for each of `files` whether it is to be read, and gives the watermark for afterwards.
pub(crate) fn choose(
    files: &[&StoredFile],
    earlier: Option<&Watermark>,
    may_repeat_rows: bool,
) -> Result<(Vec<bool>, Option<Watermark>)> {
    let mut then: Loaded = earlier.map(Watermark::parse).transpose()?.unwrap_or_default();
    let (mut now, mut chosen) = (Loaded::new(), Vec::new());
    for file in files {
        let (name, version) = (file.store.identity(&file.entry.path), &file.entry.version);
        chosen.push(match then.remove(&name) {
            Some(LoadedFile(size, old, _)) if size == file.size() && old == *version => false,
            Some(LoadedFile(_, _, 0)) if !may_repeat_rows => {
                let cause = format!("{} has changed since it was loaded", file.name());
                return Err(Error::new(cause + ", and the target has its old rows").key("incremental").help(
                    "upsert into the target, or deliver the new rows under a new name and move this file away",
                ));
            }
            _ => true,
        });
        now.insert(name, LoadedFile(file.size(), version.clone(), 0));
    }
    // With no file at all, the folder is more likely to be out of reach than to be empty.
    if now.is_empty() {
        return Ok((chosen, None));
    }
    let summary = format!("{} loaded {}", now.len(), if now.len() == 1 { "file" } else { "files" });
    let mut absent: Vec<_> = then.into_iter().collect();
    absent.sort_by_key(|(_, LoadedFile(.., runs))| *runs);
    for (name, LoadedFile(size, version, runs)) in absent.into_iter().take(MOST_ABSENT_FILES) {
        now.insert(name, LoadedFile(size, version, runs.saturating_add(1)));
    }
    Ok((chosen, Some(Watermark::new(summary, &now)?)))
}

/// Whether `watermark` has any of `files` as loaded.
pub(crate) fn overlaps(files: &[&StoredFile], watermark: &Watermark) -> Result<bool> {
    let loaded: Loaded = watermark.parse()?;
    Ok(files.iter().any(|file| loaded.contains_key(&file.store.identity(&file.entry.path))))
}
