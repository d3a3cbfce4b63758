//! An incremental job's position is a property of the table, set by the commit of its rows.

use datax_arrow_engine::{
    Advance, Error, JobContext, Position, PositionKey, PositionStore, Result, Stored,
};
use serde::{Deserialize, Serialize};

use super::IcebergWriter;
use super::params::WriteMode;
use crate::iceberg::spec::Metadata;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Property {
    /// The snapshot that had the rows up to the position.
    snapshot_id: Option<i64>,
    position: Box<serde_json::value::RawValue>,
}

fn start_of_family(key: &PositionKey) -> String {
    format!("datax-arrow.position.{}.", key.family)
}

fn name(key: &PositionKey) -> String {
    start_of_family(key) + &key.job
}

pub(super) fn property(advance: &Advance, snapshot_id: Option<i64>) -> Result<(String, String)> {
    let position = serde_json::value::to_raw_value(&advance.position).map_err(Error::new)?;
    Ok((
        name(&advance.key),
        serde_json::to_string(&Property { snapshot_id, position }).map_err(Error::new)?,
    ))
}

fn parse(text: &str) -> Result<(Position, Option<i64>)> {
    let property: Property = serde_json::from_str(text).map_err(|error| {
        Error::new(format!("the table's watermark is corrupt: {error}"))
            .help("remove its property `datax-arrow.position.*`")
    })?;
    Ok((Position::from_json(property.position.get())?, property.snapshot_id))
}

pub(super) fn last_run(metadata: &Metadata, key: &PositionKey) -> Result<Option<String>> {
    Ok(metadata.property(&name(key)).map(parse).transpose()?.map(|(position, _)| position.run))
}

/// A rollback leaves the properties as they are. An expired snapshot is older than all of the history.
fn is_rolled_back(metadata: &Metadata, snapshot_id: i64) -> bool {
    let history: Vec<_> = metadata.history(metadata.current()).collect();
    let is_known = history
        .iter()
        .any(|it| it.snapshot_id == snapshot_id || it.parent_snapshot_id == Some(snapshot_id));
    let oldest = history.last().filter(|oldest| oldest.parent_snapshot_id.is_some());
    let may_be_before = |oldest: &&crate::iceberg::spec::Snapshot| {
        metadata
            .snapshot(snapshot_id)
            .is_none_or(|own| own.sequence_number < oldest.sequence_number)
    };
    !is_known && !oldest.is_some_and(may_be_before)
}

impl PositionStore for IcebergWriter {
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>> {
        let Some(table) = self.place.load(job)? else { return Ok(Some(Stored::default())) };
        let (metadata, family) = (&table.metadata, start_of_family(key));
        let mut stored = Stored { last_run: last_run(metadata, key)?, ..Stored::default() };
        for (property, text) in metadata.properties.iter().filter(|(it, _)| it.starts_with(&family))
        {
            let (position, snapshot_id) = parse(text)?;
            let is_own = *property == name(key);
            match snapshot_id.is_some_and(|id| is_rolled_back(metadata, id)) {
                true if is_own
                    && job.captured().is_none()
                    && self.params.write_mode != WriteMode::Upsert
                    && table.has_data(job)? =>
                {
                    return Err(Error::new(format!(
                        "{} has been rolled back to before its watermark",
                        self.place.name()?
                    ))
                    .help("run the job once with `--mode upsert`, or into an empty table"));
                }
                true => {}
                false if is_own => stored.own = Some(position),
                false
                    if stored
                        .related
                        .as_ref()
                        .is_some_and(|it| it.taken_at > position.taken_at) => {}
                false => stored.related = Some(position),
            }
        }
        Ok(Some(stored))
    }

    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>> {
        self.has_data(job).map(Some)
    }
}
