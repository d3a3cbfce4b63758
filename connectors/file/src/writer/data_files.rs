//! The Parquet files that make up a folder's rows, whoever wrote them, and no other file.

use std::collections::{BTreeSet, HashSet};

use datax_arrow_engine::{Error, Result};
use datax_arrow_store::{Address, Entry, split_path};

use super::target::{Target, WriteMode};
use crate::partition::parse_folder;

const ENDINGS: [&str; 3] = ["parquet", "parq", "pq"];
/// A name with one of these, or with no ending as Hive's, does not tell the format.
const VAGUE_ENDINGS: [&str; 8] = ["snappy", "gz", "gzip", "zst", "zstd", "lz4", "c000", "dat"];
const MAGIC: &[u8] = b"PAR1";
/// Links can make a folder its own descendant.
const MAX_DEPTH: usize = 32;

/// The columns and values that name a partition. Tools differ in how they spell those as folders.
type Partition = Vec<(String, Option<String>)>;

pub(super) fn name_pattern() -> String {
    format!(r"[^/]*\.(?i:{})", ENDINGS.join("|"))
}

/// The data files of `folder` and its partitions, or for `overwritePartitions` of those `written`.
/// Fails if there are others that a reader of the folder would take for rows of it.
pub(super) fn find(
    folder: &Address,
    target: &Target,
    written: &BTreeSet<String>,
) -> Result<Vec<Entry>> {
    let (mode, prefix) = (target.layout.write_mode, &target.names.old_start);
    let keys: Vec<String> =
        target.layout.partition_by.iter().map(|key| key.trim().to_lowercase()).collect();
    // With every partition above one that is written.
    let mut on_the_way: HashSet<Partition> = HashSet::new();
    for partition in written.iter().map(|path| partition_of(path)) {
        on_the_way.extend((1..=partition.len()).map(|depth| partition[..depth].to_vec()));
    }
    let is_laid_out =
        |partition: &Partition| partition.iter().zip(&keys).all(|((column, _), key)| column == key);
    let replaces_all = matches!(mode, WriteMode::Truncate | WriteMode::Overwrite);
    let enters = |below: &str| {
        let partition = partition_of(below);
        if !is_partition(below) {
            // A file system's own folder, which only root may list.
            return replaces_all && prefix.is_empty() && below != "lost+found";
        }
        mode != WriteMode::OverwritePartitions
            || !is_laid_out(&partition)
            || partition.len() > keys.len()
            || on_the_way.contains(&partition)
    };

    let mut files = walk(folder, enters)?;
    files.retain(|file| is_named(file.name(), prefix));
    let files = keep_parquet(folder, files)?;
    for file in &files {
        let (below, name) = (folder_below(folder, file), folder.store.display(&file.path));
        if !is_partition(below) {
            return Err(Error::new(format!(
                "{name} may be data of the target, or of another table"
            ))
            .key(target.key)
            .help(
                "if it is the target's, delete it; if not, give the target a folder of its own",
            ));
        }
        let partition = partition_of(below);
        let is_alike = partition.len() >= keys.len() && is_laid_out(&partition);
        if mode == WriteMode::OverwritePartitions && !is_alike {
            let keys = target.layout.partition_by.join(", ");
            return Err(Error::new(format!("{name} is not partitioned by {keys}"))
                .key("partitionBy")
                .help("name the columns of the folders that are there, or replace all of them"));
        }
    }
    Ok(files)
}

/// One data file of `folder`, or else of its last partition. It lists one folder at each depth.
pub(super) fn find_one(folder: &Address, target: &Target) -> Result<Option<Entry>> {
    let (prefix, mut path) = (&target.names.old_start, folder.path.clone());
    for _ in 0..=MAX_DEPTH {
        let mut entries = folder.store.list_permitted(&[&path])?;
        entries.retain(|entry| !entry.is_hidden() && !entry.is_stream);
        entries.sort_by(|a, b| b.path.cmp(&a.path));
        let (folders, mut files): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.is_folder);
        files.retain(|file| is_named(file.name(), prefix));
        if let Some(file) = keep_parquet(folder, files)?.into_iter().next() {
            return Ok(Some(file));
        }
        match folders.into_iter().find(Entry::is_partition) {
            Some(partition) => path = partition.path,
            None => break,
        }
    }
    Ok(None)
}

/// Whether there is a visible file of any kind in `folder` or below it.
pub(super) fn has_any(folder: &Address) -> Result<bool> {
    let mut folders = vec![folder.path.clone()];
    for _ in 0..=MAX_DEPTH {
        let mut below = Vec::new();
        for some in folders.chunks(folder.store.requests()) {
            let entries = folder.store.list(&Vec::from_iter(some.iter().map(String::as_str)))?;
            for entry in entries.into_iter().filter(|entry| !entry.is_hidden()) {
                if !entry.is_folder {
                    return Ok(true);
                }
                below.push(entry.path);
            }
        }
        folders = below;
    }
    Ok(false)
}

/// Fails if a partition would lose its `old` files and get no rows. The job may be a backfill.
pub(super) fn check_partitions_stay(
    folder: &Address,
    old: &[Entry],
    written: &BTreeSet<String>,
) -> Result<()> {
    let depth = written.first().map_or(usize::MAX, |path| partition_of(path).len());
    let written: HashSet<Partition> = written.iter().map(|path| partition_of(path)).collect();
    let mut emptied = BTreeSet::new();
    for below in old.iter().map(|file| folder_below(folder, file)) {
        let mut partition = partition_of(below);
        partition.truncate(depth);
        if !partition.is_empty() && !written.contains(&partition) {
            emptied.insert(below);
        }
    }
    let Some(first) = emptied.first() else { return Ok(()) };
    let others = match emptied.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Err(Error::new(format!("the partition {first}{others} would be deleted, and get no rows"))
        .key("writeMode")
        .help(
            "`--mode overwrite-partitions` keeps the partitions that get no rows, and `--mode \
             overwrite-all` deletes them (`overwritePartitions` and `overwrite` in a job)",
        ))
}

/// Fails if `old` files are partitioned by one of the `columns` of a job that makes no partitions.
pub(super) fn check_partitions_are_not_forgotten(
    folder: &Address,
    old: &[Entry],
    columns: &[String],
) -> Result<()> {
    for below in old.iter().map(|file| folder_below(folder, file)) {
        for (key, _) in partition_of(below) {
            if let Some(column) = columns.iter().find(|column| column.to_lowercase() == key) {
                return Err(Error::new(format!("the partition {below} would be deleted"))
                    .key("writeMode")
                    .help(format!(
                        "to replace only some partitions, add `--write partitionBy={column}` and use \
                         `--mode overwrite-partitions`; `--mode overwrite-all` deletes them all"
                    )));
            }
        }
    }
    Ok(())
}

/// `orders__1a2b`, `orders-0001` and `orders.parquet` are `orders`, but `orders_archive` is not.
fn is_named(name: &str, prefix: &str) -> bool {
    let Some(rest) = name.strip_prefix(prefix) else { return false };
    let is_numbered = rest.trim_start_matches(['-', '_']).starts_with(|c: char| c.is_ascii_digit());
    let is_ours_of_another = !rest.starts_with("__") && rest.contains("__");
    prefix.is_empty()
        || rest.starts_with("__")
        || ((rest.starts_with('.') || is_numbered) && !is_ours_of_another)
}

/// The visible files in `folder`, and in those below it that the walk `enters`.
fn walk(folder: &Address, enters: impl Fn(&str) -> bool) -> Result<Vec<Entry>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.path.clone()]);
    for _ in 0..=MAX_DEPTH {
        let entries = folder.store.list(&folders.iter().map(String::as_str).collect::<Vec<_>>())?;
        folders.clear();
        for entry in entries.into_iter().filter(|entry| !entry.is_hidden() && !entry.is_stream) {
            if !entry.is_folder {
                files.push(entry);
            } else if enters(relative(folder, &entry.path)) {
                folders.push(entry.path);
            }
        }
        if folders.is_empty() {
            return Ok(files);
        }
    }
    let deepest = folder.store.display(&folders[0]);
    Err(Error::new(format!("{deepest} is more than {MAX_DEPTH} folders deep"))
        .help("look for a link that leads back up"))
}

/// Goes by the ending of a name, or else by the first bytes.
fn keep_parquet(Address { store, .. }: &Address, files: Vec<Entry>) -> Result<Vec<Entry>> {
    let (mut parquet, mut vague) = (Vec::new(), Vec::new());
    for file in files {
        let ending = file.name().rsplit_once('.').map(|(_, ending)| ending.to_lowercase());
        match ending.as_deref() {
            Some(ending) if ENDINGS.contains(&ending) => parquet.push(file),
            Some(ending) if !VAGUE_ENDINGS.contains(&ending) => {}
            _ if file.size < 2 * MAGIC.len() as u64 => {}
            _ => vague.push(file),
        }
    }
    for some in vague.chunks(store.requests()) {
        let starts = some.iter().map(|file| store.fetch(file, 0..MAGIC.len() as u64));
        for (start, file) in starts.collect::<Vec<_>>().into_iter().zip(some) {
            if start()? == MAGIC {
                parquet.push(file.clone());
            }
        }
    }
    Ok(parquet)
}

fn relative<'a>(folder: &Address, path: &'a str) -> &'a str {
    path.strip_prefix(folder.path.trim_end_matches('/')).unwrap_or(path).trim_start_matches('/')
}

/// Such as `day=2031-01-02`, or nothing for a file of `folder` itself.
fn folder_below<'a>(folder: &Address, file: &'a Entry) -> &'a str {
    split_path(relative(folder, &file.path)).0
}

fn is_partition(below: &str) -> bool {
    below.is_empty() || below.split('/').all(|name| parse_folder(name).is_some())
}

fn partition_of(below: &str) -> Partition {
    let folders = below.split('/').filter_map(parse_folder);
    folders.map(|(column, value)| (column.to_lowercase(), value)).collect()
}
