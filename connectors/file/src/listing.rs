//! Finds the files that a reader's `path` names. A folder is read with all that is below it.

use std::collections::HashSet;
use std::path::Path;

use datax_arrow_engine::{Error, JobContext, Result, Table, in_parallel};
use datax_arrow_store::{Address, Entry, Store, join, split_path};
use regex::Regex;

use crate::lake::LakeTable;

/// Links can make a folder its own descendant.
const MAX_DEPTH: usize = 32;
/// A remote store lists these many folders side by side.
const FOLDERS_AT_ONCE: usize = 64;
/// No tool keeps its markers in these formats.
const DATA_ENDINGS: [&str; 5] = ["parquet", "orc", "jsonl", "xlsx", "xls"];

/// What a search has come upon.
pub(crate) struct Found {
    /// In the order of their paths.
    pub files: Vec<Entry>,
    /// The hidden files that were passed over, and that are named like data.
    pub doubtful: Vec<Entry>,
    /// Where the search began, unless the path names one file.
    pub folder: Option<Address>,
}

/// The files at `address`. `None` if it names nothing that exists.
pub(crate) fn find(
    address: &Address,
    (wildcards, skip): (Wildcards, Skip),
    job: &JobContext,
) -> Result<Option<Found>> {
    let Address { store, path } = address;
    let mut walk = Walk::new(store.as_ref(), skip, job);
    let folder = match (store.stat(path)?, wildcards.literal_start(path)) {
        (Some(entry), _) if entry.is_folder => Some(path.as_str()),
        (Some(entry), _) => {
            walk.found.push(entry);
            None
        }
        (None, Some(start)) => {
            walk.pattern = Some((start, wildcards.regex(path)?));
            Some(fixed_folders(start))
        }
        (None, None) => return Ok(None),
    };
    walk.folders(folder.as_slice(), 0)?;
    walk.finish(folder, address).map(Some)
}

/// The files that Hive reads in `folder`, which need not exist.
pub fn files_of_table(folder: &Address, job: &JobContext) -> Result<Vec<Entry>> {
    let mut walk = Walk::new(folder.store.as_ref(), Skip::AsHive, job);
    walk.folders(&[&folder.path], 0)?;
    Ok(walk.finish(None, folder)?.files)
}

fn ending(file: &Entry) -> Option<&str> {
    Path::new(file.name()).extension()?.to_str()
}

/// The error for a hidden file that may be data, or may be another tool's unfinished work.
pub(crate) fn doubtful(name: &str) -> Error {
    Error::new(format!("{name} looks like data, but its name hides it from Hive and Spark")).help(
        "to read it, rename it or add it to `path`; to leave it out, move it or use a pattern that \
         does not match it",
    )
}

/// Listings of some stores do not give the version, which a reader compares.
pub(crate) fn fill_in_versions(store: &dyn Store, files: &mut [Entry]) -> Result<()> {
    let unknown = files.iter_mut().filter(|file| file.version.is_empty());
    in_parallel(unknown, store.requests(), |file| {
        if let Some(asked) = store.stat(&file.path)? {
            *file = asked;
        }
        Ok(())
    })?;
    Ok(())
}

/// The part of a found file's path that `address` does not spell out.
pub(crate) fn part_below<'a>(address: &Address, wildcards: Wildcards, found: &'a Entry) -> &'a str {
    let path = address.path.as_str();
    found
        .path
        .strip_prefix(wildcards.literal_start(path).map_or(path, fixed_folders))
        .unwrap_or_default()
}

/// Tells the job which local files `path` stands for, whether or not they exist yet.
pub(crate) fn declare_local(path: &str, wildcards: Wildcards, job: &JobContext) -> Result<()> {
    let mut pattern = path.replace(Table::PLACEHOLDER, "*");
    if path.ends_with(Table::PLACEHOLDER) || wildcards.literal_start(&pattern).is_none() {
        pattern = join(&pattern, "*");
    }
    let folder = fixed_folders(wildcards.literal_start(&pattern).unwrap_or_default());
    job.uses_files_in(folder, wildcards.regex(&pattern[folder.len()..])?);
    Ok(())
}

fn fixed_folders(literal_start: &str) -> &str {
    &literal_start[..literal_start.rfind('/').map_or(0, |slash| slash + 1)]
}

/// What a pattern means. Each plugin keeps its own meaning.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Wildcards {
    /// `*` crosses folders, and `?` is one character or none. All else is literal, where DataX
    /// takes it as a regex.
    #[default]
    DataX,
    /// The same, but `?` is exactly one character.
    Addax,
    /// Neither crosses folders, and there are `[a-c]` and `{a,b}`. A matching folder is read whole.
    Hadoop,
}

impl Wildcards {
    /// What stands before the first wildcard, if `path` is a pattern.
    fn literal_start(self, path: &str) -> Option<&str> {
        let marks: &[char] = if self == Self::Hadoop { &['*', '?', '[', '{'] } else { &['*', '?'] };
        path.find(marks).map(|wildcard| &path[..wildcard])
    }

    fn regex(self, path: &str) -> Result<Regex> {
        let literal = regex::escape(path);
        let expression = match self {
            Self::DataX => literal.replace(r"\*", ".*").replace(r"\?", ".?"),
            Self::Addax => literal.replace(r"\*", ".*").replace(r"\?", "."),
            Self::Hadoop => hadoop_glob(path.trim_end_matches('/')) + "(/.*)?",
        };
        Regex::new(&format!("(?s)^{expression}$")).map_err(|_| {
            Error::new(format!("{path} is not a valid pattern")).help("close each `[` and `{`")
        })
    }
}

fn hadoop_glob(pattern: &str) -> String {
    let (mut expression, mut groups, mut in_class) = (String::new(), 0, false);
    for character in pattern.chars() {
        let plain = regex::escape(character.encode_utf8(&mut [0; 4]));
        expression += match character {
            '!' | '^' if expression.ends_with('[') && in_class => "^/",
            '-' if in_class => "-",
            ']' if std::mem::take(&mut in_class) => "]",
            _ if in_class => &plain,
            '*' => "[^/]*",
            '?' => "[^/]",
            '[' => {
                in_class = true;
                "["
            }
            '{' => {
                groups += 1;
                "(?:"
            }
            '}' if groups > 0 => {
                groups -= 1;
                ")"
            }
            ',' if groups > 0 => "|",
            _ => &plain,
        };
    }
    expression
}

/// What a search passes over, unless the path names it outright.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Skip {
    /// What a job has staged, and the markers of Hadoop. DataX reads all else, hidden or not.
    Staged,
    /// Also empty files, Excel's locks, and what Hive and Spark hide: names that start with `.` or `_`.
    Hidden,
    /// The same in a Hive table, where a hidden file is no part of the table whatever it holds.
    AsHive,
}

impl Skip {
    /// Whether a file that is passed over might be data. macOS keeps attributes in `._NAME`.
    fn doubts(self, file: &Entry) -> bool {
        self == Self::Hidden
            && file.is_hidden()
            && !file.is_staged()
            && !file.is_marker()
            && file.size > 0
            && !file.name().starts_with("._")
    }

    fn applies_to(self, entry: &Entry) -> bool {
        match self {
            Self::Staged => entry.is_staged() || entry.is_marker(),
            Self::Hidden | Self::AsHive => {
                entry.is_hidden()
                    || (entry.size == 0 && !entry.is_folder && !entry.is_stream)
                    || entry.name().starts_with("~$")
            }
        }
    }
}

struct Walk<'a> {
    store: &'a dyn Store,
    skip: Skip,
    /// With what every match starts with, which spares listing the other folders.
    pattern: Option<(&'a str, Regex)>,
    job: &'a JobContext,
    found: Vec<Entry>,
    /// The files that match, but are hidden.
    hidden: Vec<Entry>,
    /// The files that match, but are passed over for being empty.
    empty: Vec<Entry>,
    tables: Vec<LakeTable>,
}

impl<'a> Walk<'a> {
    fn new(store: &'a dyn Store, skip: Skip, job: &'a JobContext) -> Self {
        let (found, hidden, empty, tables) = Default::default();
        Self { store, skip, pattern: None, job, found, hidden, empty, tables }
    }

    fn folders(&mut self, paths: &[&str], depth: usize) -> Result<()> {
        self.job.check_cancelled()?;
        if depth > MAX_DEPTH {
            let cause =
                format!("{} is more than {MAX_DEPTH} folders deep", self.store.display(paths[0]));
            return Err(Error::new(cause).help("look for a link that leads back up"));
        }
        let mut below = Vec::new();
        for entry in self.store.list(paths)? {
            let table = LakeTable::shown_by(&entry);
            self.tables.extend(table.filter(|table| self.tables.last() != Some(table)));
            let is_skipped = self.skip.applies_to(&entry);
            match &self.pattern {
                Some((start, _)) if !entry.path.starts_with(start) => {}
                _ if entry.is_folder && is_skipped => {}
                _ if entry.is_folder => below.push(entry.path),
                Some((_, pattern)) if !pattern.is_match(&entry.path) => {}
                _ if !is_skipped => self.found.push(entry),
                _ if entry.size == 0 && !entry.is_hidden() => self.empty.push(entry),
                _ if !self.skip.doubts(&entry) => {}
                // A pattern such as `_2031*` spells out the start of the name, and so means it.
                Some((start, _)) if start.len() > entry.path.len() - entry.name().len() => {
                    self.found.push(entry)
                }
                _ => self.hidden.push(entry),
            }
        }
        let below: Vec<&str> = below.iter().map(String::as_str).collect();
        below.chunks(FOLDERS_AT_ONCE).try_for_each(|some| self.folders(some, depth + 1))
    }

    fn finish(self, folder: Option<&str>, Address { store, .. }: &Address) -> Result<Found> {
        let Walk { pattern, found: mut files, hidden: mut doubtful, empty, tables, .. } = self;
        // HDFS lists a file as empty while its writer fills the first block.
        in_parallel(&empty, store.requests(), |file| store.was_unchanged(file))?;

        let is_read = |table: &&LakeTable| {
            pattern.is_none() || files.iter().any(|file| table.holds(&file.path))
        };
        if let Some(table) = tables.iter().find(is_read) {
            return Err(table.unreadable(store.as_ref()));
        }
        if let Some(other) = files.iter().find(|entry| entry.is_stream) {
            let name = store.display(&other.path);
            return Err(Error::new(format!(
                "{name} is a pipe, a device or a broken link, not a file"
            ))
            .help("save its data to a file first, or remove it"));
        }
        let endings: HashSet<&str> = files.iter().filter_map(ending).collect();
        doubtful.retain(|file| {
            ending(file).is_some_and(|own| endings.contains(own) || DATA_ENDINGS.contains(&own))
        });
        fill_in_versions(store.as_ref(), &mut files)?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let folder = folder.map(|path| Address { store: store.clone(), path: path.to_owned() });
        Ok(Found { files, doubtful, folder })
    }
}

pub(crate) fn missing(Address { store, path }: &Address) -> Error {
    let (folder, name) = split_path(path);
    let neighbours = store.list(&[folder]).unwrap_or_default();
    let error = Error::new(format!("{} does not exist", store.display(path)));
    match datax_arrow_engine::nearest(name, neighbours.iter().map(Entry::name)) {
        Some(meant) => error.help(format!("did you mean `{meant}`?")),
        None if store.is_local() => {
            error.help("check the path; a relative one starts at the current folder")
        }
        None => error.help("check the path, and that the files have arrived"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plugin_keeps_the_meaning_of_its_wildcards() {
        use Wildcards::*;
        for (wildcards, pattern, path, expected) in [
            (DataX, "/t/*.csv", "/t/deep/a.csv", true),
            (DataX, "/t/a?.csv", "/t/a.csv", true),
            (Addax, "/t/a?.csv", "/t/a.csv", false),
            (Hadoop, "/t/*.csv", "/t/deep/a.csv", false),
            (Hadoop, "/t/dt=2031*", "/t/dt=2031-01/h=3/part", true),
            (Hadoop, "/t/{a,b}[0-3]/*", "/t/b2/part", true),
            (Hadoop, "/t/{a,b}[!0-3]/*", "/t/b2/part", false),
            (Hadoop, "/t/a,b+?", "/t/a,b+c", true),
        ] {
            assert_eq!(wildcards.regex(pattern).unwrap().is_match(path), expected, "{pattern}");
        }
        assert!(Hadoop.regex("/t/{a*").is_err());
    }
}
