//! Finds the rows that have been added since the snapshot that the last run read.

use datax_arrow_engine::{
    Error, Increment, IncrementalSource, JobContext, Result, Since, SplitAdvice, Watermark,
    in_parallel,
};
use serde::{Deserialize, Serialize};

use super::{FileScan, IcebergReader, Opened, Part};
use crate::iceberg::spec::{Entry, Snapshot, Status};

/// A watermark stores this.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Loaded {
    table_uuid: String,
    snapshot_id: i64,
    sequence_number: i64,
    condition: Option<String>,
    /// The names of the columns, by their ids.
    columns: Vec<(i32, String)>,
}

impl IcebergReader {
    /// The snapshots after `loaded`, or why they cannot be told.
    fn snapshots_since(&self, loaded: &Loaded) -> Result<Result<Vec<&Snapshot>, &'static str>> {
        let Opened { table, snapshot, .. } = self.opened()?;
        if loaded.table_uuid != table.metadata.table_uuid {
            return Ok(Err("the table has been replaced"));
        }
        if loaded.condition != self.params.condition {
            return Ok(Err("`where` has changed"));
        }
        let mut newer = Vec::new();
        for snapshot in table.metadata.history(snapshot.as_ref()) {
            if snapshot.snapshot_id != loaded.snapshot_id {
                newer.push(snapshot);
            }
            if [Some(snapshot.snapshot_id), snapshot.parent_snapshot_id]
                .contains(&Some(loaded.snapshot_id))
            {
                return Ok(Ok(newer));
            }
        }
        Ok(Err("the table has been rolled back, or its snapshots have expired"))
    }

    fn scans_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Vec<FileScan>> {
        let Opened { table, snapshot, columns, .. } = self.opened()?;
        let all = || self.scans(snapshot.as_ref(), false, |_| true, job);
        let Some(loaded) = since.watermark.map(Watermark::parse::<Loaded>).transpose()? else {
            return all();
        };
        let new_name = |(id, old): &(i32, String)| {
            Some((old.clone(), &columns.iter().find(|it| it.id == *id && it.name != *old)?.name))
        };
        if let Some((old, new)) =
            loaded.columns.iter().find_map(new_name).filter(|_| !since.may_start_again)
            && loaded.table_uuid == table.metadata.table_uuid
        {
            return Err(Error::new(format!(
                "the column `{old}` has been renamed to `{new}` since the last run"
            ))
            .help("rename it in the target too, and go on with `--restart`"));
        }
        // A rewrite of files changes no row.
        let only_adds = |it: &&Snapshot| ["append", "replace"].contains(&it.operation());
        let obstacle = match self.snapshots_since(&loaded)? {
            Ok(mut newer) if newer.iter().all(only_adds) => {
                newer.retain(|snapshot| snapshot.operation() == "append");
                let added = in_parallel(newer.into_iter().rev(), 8, |snapshot| {
                    let is_its_own = |it: &Entry| {
                        it.status == Status::Added && it.snapshot_id == snapshot.snapshot_id
                    };
                    self.scans(Some(snapshot), true, is_its_own, job)
                })?;
                return Ok(added.concat());
            }
            // Version 1 has no sequence numbers.
            Ok(_) if advice.may_repeat_rows && table.metadata.format_version > 1 => {
                return self.scans(
                    snapshot.as_ref(),
                    false,
                    |it| it.file_sequence > loaded.sequence_number,
                    job,
                );
            }
            Ok(_) => "rows of the table have been changed or deleted",
            Err(obstacle) => obstacle,
        };
        if advice.may_repeat_rows {
            return all();
        }
        Err(Error::new(format!(
            "{obstacle} since the last run, so its new rows cannot be told from the old ones"
        ))
        .key("incremental")
        .help("upsert into the target; or empty it, and run `datax-arrow state reset`"))
    }
}

impl IncrementalSource<Part> for IcebergReader {
    fn is_incremental(&self) -> bool {
        self.params.incremental
    }

    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<Part>> {
        let Opened { table, snapshot, columns, .. } = self.opened()?;
        let columns = columns.iter().map(|column| (column.id, column.name.clone())).collect();
        let watermark =
            snapshot.as_ref().map(|&Snapshot { snapshot_id, sequence_number, .. }| {
                let (table_uuid, condition) =
                    (table.metadata.table_uuid.clone(), self.params.condition.clone());
                Watermark::new(
                    format!("snapshot {snapshot_id}"),
                    Loaded { table_uuid, snapshot_id, sequence_number, condition, columns },
                )
            });
        let splits = self.cut(self.scans_since(since, advice, job)?, advice)?;
        Ok(Increment { splits, watermark: watermark.transpose()? })
    }

    /// Any two conditions may choose the same rows.
    fn overlaps(&self, _: &Watermark, _: &JobContext) -> Result<bool> {
        Ok(true)
    }
}
