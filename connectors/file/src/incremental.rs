//! The files that earlier runs have loaded.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, Result, Watermark};
use datax_arrow_formats::SourceFile;

use crate::stored_file::StoredFile;

/// The size and the version of each, by its full path. A watermark stores this.
type Loaded = BTreeMap<String, (u64, String)>;

/// Tells for each of `files` whether it is to be read, and gives the watermark for afterwards.
pub(crate) fn choose(
    files: &[&StoredFile],
    earlier: Option<&Watermark>,
    may_repeat_rows: bool,
) -> Result<(Vec<bool>, Option<Watermark>)> {
    let then: Loaded = earlier.map(Watermark::parse).transpose()?.unwrap_or_default();
    let (mut now, mut chosen) = (Loaded::new(), Vec::new());
    for file in files {
        let (name, state) =
            (file.store.identity(&file.entry.path), (file.size(), file.entry.version.clone()));
        chosen.push(match then.get(&name) {
            Some(loaded) if *loaded != state && !may_repeat_rows => {
                return Err(Error::new(format!("{} has changed since it was loaded, and its rows would come twice", file.name()))
                    .key("incremental")
                    .help("upsert into the target, or deliver the new rows under a new name and move this file away"));
            }
            loaded => loaded != Some(&state),
        });
        now.insert(name, state);
    }
    // A folder that is empty for a while, as when it is not mounted, must not make all files new.
    let summary = format!("{} loaded {}", now.len(), if now.len() == 1 { "file" } else { "files" });
    Ok((chosen, (!now.is_empty()).then(|| Watermark::new(summary, &now)).transpose()?))
}
