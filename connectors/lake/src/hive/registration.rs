//! Makes the metastore know the files that a job has published. It can be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, Result, in_parallel};
use datax_arrow_file::{DEFAULT_PARTITION, escape, parse_folder};
use datax_arrow_store::{join, split_path};
use serde::{Deserialize, Serialize};

use super::format::format_of;
use super::place::{FOLDERS_AT_ONCE, Place};
use super::shape::Shape;
use crate::metastore::{HivePartition, HiveTable};

/// Another job may take so long between publishing its files and registering them.
const REGISTERING: Duration = Duration::from_secs(5);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Registration {
    pub shape: Shape,
    /// The folders below the table's that get files.
    pub folders: BTreeSet<String>,
    /// Whether the table's other partitions go.
    pub drops_others: bool,
}

impl Registration {
    fn values(folder: &str) -> Vec<String> {
        let values = folder.split('/').filter_map(parse_folder);
        values.map(|(_, value)| value.unwrap_or_else(|| DEFAULT_PARTITION.to_owned())).collect()
    }

    /// The metastore's name for the partition with these values.
    fn name(&self, values: &[String]) -> String {
        let mut name = String::new();
        for ((key, _), value) in self.shape.partition_keys.iter().zip(values) {
            name.extend((!name.is_empty()).then_some('/'));
            escape(key, &mut name);
            name.push('=');
            escape(value, &mut name);
        }
        name
    }

    fn names(&self) -> Vec<String> {
        let folders = self.folders.iter().filter(|folder| !folder.is_empty());
        folders.map(|folder| self.name(&Self::values(folder))).collect()
    }

    /// The folders that are no partitions yet, and the partitions that get files. Fails if the table or
    /// one of those would not show the files.
    pub fn compare(
        &self,
        place: &Place,
        table: &HiveTable,
        job: &JobContext,
    ) -> Result<(Vec<&str>, Vec<HivePartition>)> {
        let is_same_folder = |a: &str, b: &str| -> Result<bool> {
            let real =
                |url| place.locations.address(url, job).map(|it| it.store.real_path(&it.path));
            Ok(real(a)?.trim_end_matches('/') == real(b)?.trim_end_matches('/'))
        };
        let (own, now) = (&self.shape, Shape::of(table)?);
        let is_alike = now.format == own.format
            && now.partition_keys == own.partition_keys
            && now.columns.starts_with(&own.columns);
        if !is_alike || !is_same_folder(&now.location, &own.location)? {
            return Err(Error::new(format!("{place} has changed since the job began"))
                .help("run the job again"));
        }
        let mut new: BTreeMap<Vec<String>, &str> = self
            .folders
            .iter()
            .filter(|it| !it.is_empty())
            .map(|it| (Self::values(it), it.as_str()))
            .collect();
        let known = place.metastore.partitions(table, &self.names(), job)?;
        for partition in &known {
            let (folder, descriptor) =
                (new.remove(&partition.values()).unwrap_or_default(), partition.descriptor());
            let oddity = match () {
                () if !is_same_folder(descriptor.location(), &join(&own.location, folder))? => {
                    format!("lies in {}", descriptor.location())
                }
                () if format_of(table, &descriptor)? != own.format => {
                    "has another format than its table".to_owned()
                }
                () if !now.columns.starts_with(&descriptor.columns()) => {
                    "has other columns than its table".to_owned()
                }
                () => continue,
            };
            return Err(Error::new(format!("the partition {folder} of {place} {oddity}"))
                .help("drop that partition, and load it anew"));
        }
        Ok((new.into_values().collect(), known))
    }

    /// Fails if the files of a table or a partition that has been dropped would come back with ours.
    pub fn check_no_files_return(&self, place: &Place, job: &JobContext) -> Result<()> {
        let start = Instant::now();
        loop {
            let unknown = match place.load(job)? {
                Some(table) => self.compare(place, &table, job)?.0,
                None => self.folders.iter().map(String::as_str).collect(),
            };
            let unknown = unknown.into_iter().map(|folder| join(&self.shape.location, folder));
            let filled = in_parallel(unknown, FOLDERS_AT_ONCE, |it| {
                Ok(place.holds_files(&it, job)?.then_some(it))
            })?;
            let Some(folder) = filled.into_iter().flatten().next() else { return Ok(()) };
            if start.elapsed() > REGISTERING {
                return Err(Error::new(format!("{folder} has files that are no part of {place}"))
                    .help("register them if they belong to it, as by `MSCK REPAIR TABLE`, and else move them away"));
            }
            job.sleep(REGISTERING / 10)?;
        }
    }

    /// The names of the partitions that get no files.
    pub fn others(
        &self,
        place: &Place,
        table: &HiveTable,
        job: &JobContext,
    ) -> Result<Vec<String>> {
        if self.shape.partition_keys.is_empty() {
            return Ok(Vec::new());
        }
        let (mut names, own) =
            (place.metastore.partition_names(table, job)?, BTreeSet::from_iter(self.names()));
        names.retain(|name| !own.contains(&self.name(&Self::values(name))));
        Ok(names)
    }

    pub fn register(&self, place: &Place, job: &JobContext) -> Result<()> {
        let metastore = &place.metastore;
        let mut table = place.load(job)?;
        if table.is_none() {
            metastore.create_database(&place.database, split_path(&self.shape.location).0, job)?;
            metastore.create_table(&self.shape.table(place), job)?;
            table = place.load(job)?;
        }
        let mut table = table.ok_or_else(|| {
            Error::new(format!("{place} has been dropped")).help("run the job again")
        })?;
        let (new, mut known) = self.compare(place, &table, job)?;
        let partition = |folder: &&str| {
            HivePartition::new(&table, &Self::values(folder), &join(&self.shape.location, folder))
        };
        metastore.add_partitions(&table, &Vec::from_iter(new.iter().map(partition)), job)?;
        known.retain_mut(|partition| partition.refresh(&table));
        metastore.alter_partitions(&table, &known, job)?;
        if self.drops_others {
            let others = self.others(place, &table, job)?;
            metastore.drop_partitions(&table, &others, job)?;
        }
        if table.forget_statistics() {
            metastore.alter_table(&table, None, job)?;
        }
        Ok(())
    }
}
