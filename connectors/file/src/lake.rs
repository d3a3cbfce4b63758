//! Recognises the folders of Delta, Hudi, Iceberg, Paimon and transactional Hive tables.
//!
//! Only such a table's metadata says which of its files count. Read as plain files, it gives old and
//! deleted rows. Written as plain files, it is damaged, or does not show the new rows.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use datax_arrow_engine::{Error, Result};
use datax_arrow_store::{Address, Entry, Store, join, split_path};
use regex::Regex;

/// The folders in which the tables keep their metadata.
const METADATA_FOLDERS: [&str; 4] = ["_delta_log", ".hoodie", "metadata", "snapshot"];

/// Every partition of a transactional table shows it, so a writer looks at only so many.
const SAMPLED_PARTITIONS: usize = 16;

static ICEBERG_METADATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"v?[0-9].*\.metadata\.json(\.gz)?|version-hint\.text"));
static PAIMON_SNAPSHOT: LazyLock<Regex> = LazyLock::new(|| pattern("snapshot-[0-9]+"));
/// Hive pads its write ids to seven digits.
static HIVE_TRANSACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern("(base|(delete_)?delta_[0-9]{7,})_[0-9]{7,}(_[0-9]+)?(_v[0-9]+)?"));

fn pattern(name: &str) -> Regex {
    Regex::new(&format!("^(?:{name})$")).expect("the pattern is valid")
}

/// A table whose files are not plain ones.
#[derive(PartialEq)]
pub(crate) struct LakeTable {
    kind: &'static str,
    root: String,
}

impl LakeTable {
    /// The table that a listed file or folder gives away.
    pub fn shown_by(entry: &Entry) -> Option<Self> {
        let (folder, name) = split_path(&entry.path);
        let (above, folder_name) = split_path(folder);
        let (kind, root) = match (folder_name, name) {
            (_, "_delta_log") => ("a Delta", folder),
            ("_delta_log", _) => ("a Delta", above),
            (".hoodie", _) => ("a Hudi", above),
            (_, ".hoodie" | ".hoodie_partition_metadata") => ("a Hudi", folder),
            ("metadata", _) if ICEBERG_METADATA.is_match(name) => ("an Iceberg", above),
            ("snapshot", _) if PAIMON_SNAPSHOT.is_match(name) => ("a Paimon", above),
            (_, "_orc_acid_version") => ("a transactional Hive", folder),
            _ if entry.is_folder && HIVE_TRANSACTION.is_match(name) => {
                ("a transactional Hive", folder)
            }
            _ => return None,
        };
        Some(Self { kind, root: root.to_owned() })
    }

    /// Whether `path`, from the same listing, lies in the table.
    pub fn holds(&self, path: &str) -> bool {
        path.starts_with(&join(&self.root, ""))
    }

    pub fn unreadable(&self, store: &dyn Store) -> Error {
        self.refusal(store, "as plain files it would give old and deleted rows").help(
            "read an Iceberg table with `icebergreader` or an `iceberg+file://` URL, and export any \
             other; or narrow the path to leave the table out",
        )
    }

    fn unwritable(&self, store: &dyn Store) -> Error {
        self.refusal(store, "writing plain files there would damage it or stay unseen")
            .help("write an Iceberg table with `icebergwriter` or an `iceberg+file://` URL, and else another folder")
    }

    fn refusal(&self, store: &dyn Store, why: &str) -> Error {
        let root = store.display(if self.root.is_empty() { "." } else { &self.root });
        Error::new(format!("{root} belongs to {} table: {why}", self.kind))
    }
}

/// Fails if one of `folders` is a table, or lies in one.
pub(crate) fn check_readable(folders: &[Address]) -> Result<()> {
    for same in folders.chunk_by(|a, b| Arc::ptr_eq(&a.store, &b.store)) {
        let store = same[0].store.as_ref();
        let paths: Vec<&str> = same.iter().map(|folder| folder.path.as_str()).collect();
        if let Some(table) = enclosing(store, &paths)? {
            return Err(table.unreadable(store));
        }
    }
    Ok(())
}

/// Fails if `folder` is a table, or lies in one. Transactional Hive shows only in the folders that
/// hold its files, so it is looked for down to `levels` of partitions.
pub(crate) fn check_writable(Address { store, path }: &Address, levels: usize) -> Result<()> {
    let store = store.as_ref();
    if let Some(table) = enclosing(store, &[path])? {
        return Err(table.unwritable(store));
    }
    let mut folders = vec![path.clone()];
    for _ in 0..=levels {
        let entries = store.list_permitted(&Vec::from_iter(folders.iter().map(String::as_str)))?;
        if let Some(table) = entries.iter().find_map(LakeTable::shown_by) {
            return Err(table.unwritable(store));
        }
        let partitions = entries.into_iter().filter(Entry::is_partition).take(SAMPLED_PARTITIONS);
        folders = partitions.map(|entry| entry.path).collect();
    }
    Ok(())
}

/// A table that has its root at one of `folders` or above.
///
/// The folders above may be huge or forbidden, so they are not listed. The places where metadata
/// would be are, all at once.
fn enclosing(store: &dyn Store, folders: &[&str]) -> Result<Option<LakeTable>> {
    let mut roots = BTreeSet::new();
    for folder in folders {
        let folder = if store.is_local() { resolved(folder) } else { (*folder).to_owned() };
        roots.extend(Path::new(&folder).ancestors().filter_map(Path::to_str).map(str::to_owned));
    }
    if let Some(table) = roots.iter().find_map(|root| LakeTable::shown_by(&Entry::folder(root))) {
        return Ok(Some(table));
    }
    let places = roots.iter().flat_map(|root| METADATA_FOLDERS.map(|name| join(root, name)));
    let places: Vec<String> = places.collect();
    let entries = store.list_permitted(&Vec::from_iter(places.iter().map(String::as_str)))?;
    Ok(entries.iter().find_map(LakeTable::shown_by))
}

/// The nearest local folder that exists at or above `folder`, without links and from the root.
fn resolved(folder: &str) -> String {
    let folder = Path::new(".").join(folder);
    let nearest = folder.ancestors().find_map(|path| path.canonicalize().ok());
    nearest.unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hives_folders_are_told_from_others_with_similar_names() {
        let is_table = |name: &str| LakeTable::shown_by(&Entry::folder(join("/t", name))).is_some();
        for name in
            ["base_0000005_v0000021", "delta_0000001_0000001_0000", "delete_delta_0000002_0000002"]
        {
            assert!(is_table(name), "{name}");
        }
        for name in ["base_2031", "delta_2031_01", "delta", "metadata", "snapshot"] {
            assert!(!is_table(name), "{name}");
        }
    }
}
