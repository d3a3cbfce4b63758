//! Writes the manifests of a new snapshot, on top of the table as it is now.

use std::collections::{BTreeMap, HashSet};

use datax_arrow_engine::{Deleted, Error, JobContext, Result, in_parallel};

use super::commit::{Commit, Outcome};
use super::refusals;
use super::removal::{Removal, may_overlap};
use crate::iceberg::catalog::{Table, TableName};
use crate::iceberg::spec::{
    Content, DataFile, Entry, Manifest, Metadata, Partition, Snapshot, Status,
};

/// From so many small manifests of one kind on, they are merged.
const MANIFESTS_TO_MERGE: usize = 32;
const SMALL_MANIFEST: u64 = 512 << 10;

/// The totals of a summary, each with the keys of what a snapshot adds and takes.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

pub(super) struct Next {
    /// None if no row changes.
    pub snapshot: Option<Snapshot>,
    pub deleted: Deleted,
}

/// `metadata` is that of `base`, with the columns that the commit leaves it with.
pub(super) fn write(
    commit: &Commit,
    name: &TableName,
    (base, metadata): (&Table, &Metadata),
    attempt: u32,
    job: &JobContext,
) -> Outcome<Next> {
    let parent = metadata.current();
    let old = base.manifests(parent, job)?;
    if matches!(commit.removal, Removal::MustBeEmpty) && old.iter().any(|it| !it.has_deletes) {
        return Ok(Err(refusals::has_rows(name, job)));
    }
    let removing = Removing::new(commit, metadata);
    let (mut manifests, mut rewritten) = match removing.sort_out(old, base, job)? {
        Ok(both) => both,
        Err(cause) => return Ok(Err(cause.at(name))),
    };
    let removed: Vec<&DataFile> = rewritten
        .iter()
        .flatten()
        .filter(|it| it.status == Status::Deleted)
        .map(|it| &it.file)
        .collect();
    if commit.added.is_empty() && removed.is_empty() {
        return Ok(Ok(Next { snapshot: None, deleted: Deleted::default() }));
    }
    let (folder, unique) = (base.folder("metadata"), uuid::Uuid::new_v4());
    let snapshot = Snapshot {
        snapshot_id: commit.snapshot_id,
        parent_snapshot_id: parent.map(|parent| parent.snapshot_id),
        sequence_number: metadata.last_sequence_number + 1,
        timestamp_ms: metadata.now(),
        manifest_list: format!("{folder}/snap-{}-{attempt}-{unique}.avro", commit.snapshot_id),
        summary: summary(commit, &removed, parent),
        schema_id: Some(metadata.current_schema_id),
    };
    if metadata.property("commit.manifest-merge.enabled") != Some("false") {
        rewritten.extend(merge_small(&mut manifests, base, job)?);
    }
    let mut written = in_parallel(rewritten.into_iter().enumerate(), 16, |(number, entries)| {
        let path = format!("{folder}/{unique}-m{}.avro", number + 1);
        let (bytes, manifest) = Manifest::write(path, &entries, metadata, &snapshot)?;
        base.locations.write(&manifest.path, &bytes, job).map(|()| manifest)
    })?;
    written.splice(..0, of_new_files(commit, (base, metadata), &snapshot, job)?);
    written.extend(manifests);
    base.locations.write(
        &snapshot.manifest_list,
        &Manifest::write_list(&written, &snapshot)?,
        job,
    )?;
    Ok(Ok(Next { deleted: deleted_by(&snapshot, &commit.removal), snapshot: Some(snapshot) }))
}

/// Every attempt uses the file that the first has written.
fn of_new_files(
    commit: &Commit,
    (base, metadata): (&Table, &Metadata),
    snapshot: &Snapshot,
    job: &JobContext,
) -> Result<Option<Manifest>> {
    let entry = |file: DataFile| Entry {
        status: Status::Added,
        snapshot_id: snapshot.snapshot_id,
        sequence: snapshot.sequence_number,
        file_sequence: snapshot.sequence_number,
        spec_id: commit.spec.spec_id,
        file,
    };
    let entries: Vec<Entry> = commit.added.iter().map(|it| entry(it.file.clone())).collect();
    if entries.is_empty() {
        return Ok(None);
    }
    let (bytes, mut manifest) =
        Manifest::write(commit.manifest.clone(), &entries, metadata, snapshot)?;
    match base.locations.size(&manifest.path, job)? {
        Some(size) => manifest.size = size,
        None => base.locations.write(&manifest.path, &bytes, job)?,
    }
    Ok(Some(manifest))
}

struct Removing<'a> {
    commit: &'a Commit,
    metadata: &'a Metadata,
    partitions: HashSet<&'a Partition>,
    paths: HashSet<&'a str>,
}

impl<'a> Removing<'a> {
    fn new(commit: &'a Commit, metadata: &'a Metadata) -> Self {
        let paths =
            if let Removal::Files { paths, .. } = &commit.removal { &paths[..] } else { &[] };
        let partitions = commit.added.iter().map(|it| &it.file.partition).collect();
        Self { commit, metadata, partitions, paths: paths.iter().map(String::as_str).collect() }
    }

    /// The manifests that stay as they are, and the entries of each of the others.
    fn sort_out(
        &self,
        old: Vec<Manifest>,
        base: &Table,
        job: &JobContext,
    ) -> Outcome<(Vec<Manifest>, Vec<Vec<Entry>>)> {
        let removes_none = match self.commit.removal {
            Removal::Nothing | Removal::MustBeEmpty => true,
            Removal::All => false,
            Removal::Partitions | Removal::Files { .. } => {
                self.commit.added.is_empty() && self.paths.is_empty()
            }
        };
        if removes_none {
            return Ok(Ok((old, Vec::new())));
        }
        // The first pass keeps no entries, since most manifests of a large table stay.
        let verdicts = base.entries(
            &old,
            |entry| Ok(self.removes(&entry).map(|it| it.then_some(())).transpose()),
            job,
        )?;
        let (mut kept, mut touched, mut removed) = (Vec::new(), Vec::new(), 0);
        for (manifest, verdicts) in old.into_iter().zip(verdicts) {
            removed += verdicts.len();
            if verdicts.is_empty() {
                kept.push(manifest)
            } else {
                touched.push(manifest)
            }
            if let Some(conflict) = verdicts.into_iter().find_map(Result::err) {
                return Ok(Err(conflict));
            }
        }
        if removed < self.paths.len() {
            return Ok(Err(conflict()));
        }
        let carry_over = |entry: Entry| {
            Ok(Some(match self.removes(&entry)? {
                true => {
                    Entry { status: Status::Deleted, snapshot_id: self.commit.snapshot_id, ..entry }
                }
                false => Entry { status: Status::Existing, ..entry },
            }))
        };
        Ok(Ok((kept, base.entries(&touched, carry_over, job)?)))
    }

    /// Whether the file goes. Fails if it is in the way.
    fn removes(&self, Entry { file, spec_id, file_sequence, .. }: &Entry) -> Result<bool> {
        let is_new = *file_sequence > self.commit.sequence;
        let (goes, is_in_the_way) = match &self.commit.removal {
            Removal::Nothing | Removal::MustBeEmpty => (false, false),
            Removal::All => (true, is_new),
            Removal::Partitions if *spec_id == self.commit.spec.spec_id => {
                let goes = self.partitions.contains(&file.partition);
                (goes, goes && is_new)
            }
            Removal::Partitions if file.content == Content::Data => {
                return Err(Error::new("it has files from before its partitions were changed")
                    .help("have an engine rewrite those, or overwrite or upsert the whole table"));
            }
            // Deletes of all partitions are older than the new rows, and so spare them.
            Removal::Partitions => {
                (false, is_new && self.metadata.spec_with(*spec_id)?.is_unpartitioned())
            }
            Removal::Files { keys, .. } => (
                self.paths.contains(file.path.as_str()),
                is_new && (file.content != Content::Data || may_overlap(keys, file)),
            ),
        };
        if is_in_the_way { Err(conflict()) } else { Ok(goes) }
    }
}

fn conflict() -> Error {
    Error::new("another commit has changed the rows that this job replaces, so this one has changed nothing")
        .help("run the job again")
}

/// Takes the small manifests out where they are many, and gives their entries as one list for each kind.
fn merge_small(
    manifests: &mut Vec<Manifest>,
    base: &Table,
    job: &JobContext,
) -> Result<Vec<Vec<Entry>>> {
    // The partitions of an old spec may have a column that cannot be written any more.
    let is_small =
        |it: &Manifest| it.size < SMALL_MANIFEST && it.spec_id == base.metadata.spec().spec_id;
    let mut merged = Vec::new();
    for has_deletes in [false, true] {
        let is_of_kind = |it: &Manifest| is_small(it) && it.has_deletes == has_deletes;
        if manifests.iter().filter(|it| is_of_kind(it)).count() >= MANIFESTS_TO_MERGE {
            let small: Vec<Manifest> = manifests.extract_if(.., |it| is_of_kind(it)).collect();
            let existing = |entry| Ok(Some(Entry { status: Status::Existing, ..entry }));
            merged.push(base.entries(&small, existing, job)?.concat());
        }
    }
    merged.retain(|entries| !entries.is_empty());
    Ok(merged)
}

/// How much `file` counts towards each of [`TOTALS`].
fn amounts(file: &DataFile) -> [u64; 6] {
    let is = |content| u64::from(file.content == content);
    let [data, positions, equalities] =
        [Content::Data, Content::PositionDeletes, Content::EqualityDeletes].map(is);
    [
        data,
        data * file.records,
        file.size,
        1 - data,
        positions * file.records,
        equalities * file.records,
    ]
}

fn summary(
    commit: &Commit,
    removed: &[&DataFile],
    parent: Option<&Snapshot>,
) -> BTreeMap<String, String> {
    let operation = match (commit.added.is_empty(), removed.is_empty()) {
        (_, true) => "append",
        (true, false) => "delete",
        (false, false) => "overwrite",
    };
    let mut summary = BTreeMap::from([
        ("operation", operation.to_owned()),
        ("engine-name", "datax-arrow".to_owned()),
    ]);
    for (at, [total, added_key, removed_key]) in TOTALS.into_iter().enumerate() {
        let added: u64 = commit.added.iter().map(|it| amounts(&it.file)[at]).sum();
        let removed: u64 = removed.iter().map(|file| amounts(file)[at]).sum();
        let changes = [(added_key, added), (removed_key, removed)]
            .into_iter()
            .filter(|(_, amount)| *amount > 0);
        summary.extend(changes.map(|(key, amount)| (key, amount.to_string())));
        // Some readers answer `count(*)` from a total, so one that is not known is left out.
        let before = parent.map_or(Some(0), |parent| number(parent, total));
        let after = before.and_then(|before| before.checked_add(added)?.checked_sub(removed));
        summary.extend(after.map(|after| (total, after.to_string())));
    }
    summary.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn number(snapshot: &Snapshot, key: &str) -> Option<u64> {
    snapshot.summary.get(key)?.parse().ok()
}

/// The files stay for the older snapshots, so only rows count as deleted.
pub(super) fn deleted_by(snapshot: &Snapshot, removal: &Removal) -> Deleted {
    let mut deleted = Deleted::default();
    if !matches!(removal, Removal::Files { .. }) {
        deleted.rows = number(snapshot, "deleted-records").unwrap_or(0);
    }
    deleted
}
