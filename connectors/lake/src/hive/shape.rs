//! What a writer needs to know of a table, whether that is there or is still to be made.

use datax_arrow_engine::{Error, Result};
use datax_arrow_file::{FileType, HiveFormat};
use serde::{Deserialize, Serialize};

use super::format::{descriptor, format_of, setting};
use super::place::Place;
use crate::metastore::{HiveColumn, HiveTable};

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shape {
    pub location: String,
    pub format: HiveFormat,
    pub columns: Vec<HiveColumn>,
    pub partition_keys: Vec<HiveColumn>,
}

impl Shape {
    /// Fails if new files would not be read as they are meant.
    pub fn of(table: &HiveTable) -> Result<Self> {
        let own = table.descriptor();
        let (name, setting) =
            (format!("{}.{}", table.database(), table.name()), |key| setting(table, &own, key));
        if own.is_bucketed()
            || own.is_skewed()
            || setting("spark.sql.sources.schema.numBuckets").is_some()
        {
            return Err(Error::new(format!(
                "{name} is a bucketed table, whose rows must be in the right files"
            ))
            .help("load a table without buckets, and have an engine insert from that"));
        }
        let format = format_of(table, &own).map_err(|error| error.at(&name))?;
        let usual = [
            ("skip.header.line.count", "0"),
            ("skip.footer.line.count", "0"),
            ("serialization.encoding", "UTF-8"),
        ];
        let differs = |(key, value): &(&'static str, &str)| {
            setting(key).is_some_and(|it| !it.eq_ignore_ascii_case(value))
        };
        if let Some((key, _)) =
            usual.into_iter().find(differs).filter(|_| format.file_type == FileType::Text)
        {
            return Err(Error::new(format!(
                "{name} has the setting `{key}`, which cannot be written"
            ))
            .help("load a table without it"));
        }
        Ok(Self {
            location: own.location().to_owned(),
            format,
            columns: own.columns(),
            partition_keys: table.partition_keys(),
        })
    }

    pub fn table(&self, place: &Place) -> HiveTable {
        let descriptor = descriptor(&self.format, self.columns.clone(), &self.location);
        HiveTable::external(&place.database, &place.name, descriptor, &self.partition_keys)
    }

    /// In Hive's SQL.
    pub fn statement(&self, place: &Place) -> String {
        let list = |columns: &[HiveColumn]| {
            Vec::from_iter(columns.iter().map(|(name, kind)| format!("{name} {kind}"))).join(", ")
        };
        let partitions = match list(&self.partition_keys) {
            none if none.is_empty() => none,
            keys => format!(" PARTITIONED BY ({keys})"),
        };
        let (columns, format, location) =
            (list(&self.columns), self.format.file_type, &self.location);
        format!(
            "CREATE EXTERNAL TABLE {place} ({columns}){partitions} STORED AS {format:?} LOCATION '{location}'"
        )
    }
}
