//! Finds the files that a reader's `path` names.
//!
//! As in DataX, a folder is read with all that is below it, and `*` crosses folders.

use datax_arrow_engine::{Error, JobContext, Result};
use regex::Regex;

use crate::store::{Address, Entry, Store, split_path};

/// Links can make a folder its own descendant.
const MAX_DEPTH: usize = 32;

/// The files at `address`, in the order of their paths.
pub(crate) fn find(address: &Address, skip: Skip, job: &JobContext) -> Result<Vec<Entry>> {
    let Address { store, path } = address;
    let mut walk = Walk { store: store.as_ref(), skip, pattern: None, job, found: Vec::new() };
    match (store.stat(path)?, path.find(['*', '?'])) {
        (Some(entry), _) if entry.is_folder => walk.folder(path, 0)?,
        (Some(entry), _) => walk.found.push(entry),
        (None, Some(wildcard)) => {
            walk.pattern = Some(pattern(path)?);
            walk.folder(fixed_folders(path, wildcard), 0)?;
        }
        (None, None) => return Err(missing(address)),
    }
    if let Some(stream) = walk.found.iter().find(|entry| entry.is_stream) {
        let cause = format!("{} is a pipe or a device, not a file", store.display(&stream.path));
        return Err(Error::new(cause).help("save its data to a file first"));
    }
    walk.found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(walk.found)
}

/// The part of a found file's path that `address` does not spell out.
pub(crate) fn part_below<'a>(address: &Address, found: &'a Entry) -> &'a str {
    let path = address.path.as_str();
    let spelt = path.find(['*', '?']).map_or(path, |wildcard| fixed_folders(path, wildcard));
    found.path.strip_prefix(spelt).unwrap_or_default()
}

fn fixed_folders(pattern: &str, first_wildcard: usize) -> &str {
    &pattern[..pattern[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1)]
}

/// What a search passes over, unless the path names it outright.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Skip {
    /// What a job has staged, and the markers of Hadoop. DataX reads all else, hidden or not.
    Staged,
    /// Also empty files, and what Hive and Spark hide: names that start with `.` or `_`.
    Hidden,
}

impl Skip {
    fn applies_to(self, entry: &Entry) -> bool {
        match self {
            Self::Staged => entry.is_staged() || entry.is_marker(),
            Self::Hidden => entry.is_hidden() || (entry.size == 0 && !entry.is_folder),
        }
    }
}

struct Walk<'a> {
    store: &'a dyn Store,
    skip: Skip,
    pattern: Option<Regex>,
    job: &'a JobContext,
    found: Vec<Entry>,
}

impl Walk<'_> {
    fn folder(&mut self, path: &str, depth: usize) -> Result<()> {
        self.job.check_cancelled()?;
        if depth > MAX_DEPTH {
            let cause =
                format!("{} is more than {MAX_DEPTH} folders deep", self.store.display(path));
            return Err(Error::new(cause).help("look for a link that leads back up"));
        }
        for entry in self.store.list(path)? {
            if self.skip.applies_to(&entry) {
                continue;
            } else if entry.is_folder {
                self.folder(&entry.path, depth + 1)?;
            } else if self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&entry.path)) {
                self.found.push(entry);
            }
        }
        Ok(())
    }
}

/// `?` is one character or none, as in DataX. All else is literal, where DataX takes it as a regex.
fn pattern(path: &str) -> Result<Regex> {
    let expression = regex::escape(path).replace(r"\*", ".*").replace(r"\?", ".?");
    Regex::new(&format!("(?s)^{expression}$")).map_err(Error::new)
}

fn missing(Address { store, path }: &Address) -> Error {
    let (folder, name) = split_path(path);
    let neighbours = store.list(folder).unwrap_or_default();
    let error = Error::new(format!("{} does not exist", store.display(path)));
    match datax_arrow_engine::nearest(name, neighbours.iter().map(Entry::name)) {
        Some(meant) => error.help(format!("did you mean `{meant}`?")),
        None => error.help("check the path; a relative one starts at the current folder"),
    }
}
