//! Finds the calendar that a file's writer counted in, and moves its old dates to the Gregorian one.

use datax_arrow_engine::convert::Zone;
use parquet::file::metadata::FileMetaData;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::calendar::{
    FIRST_GREGORIAN_DAY, YEAR_1900, early_offset, gregorian_day, gregorian_time,
};

const NO_SUCH_DAY: &str = "the date exists only in the Julian calendar";
const UNKNOWN_CALENDAR: &str = "the date lies before 1582, and Hive did not note its calendar; set \
    the reader's `calendar` to `proleptic` for files of Hive 3.1, and to `hybrid` for older ones";
const UNKNOWN_ZONE: &str = "the timestamp lies before 1900, and its writer's time zone is unknown";

/// How the dates before October 1582 were counted.
#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Calendar {
    /// In the Gregorian calendar, as the format says.
    Proleptic,
    /// In the Julian calendar, as by Spark 2 and Hive 2.
    Hybrid,
}

/// The calendar of each kind of value in one file.
pub(super) struct Rebase {
    /// `None` if the file does not tell.
    dates: Option<Calendar>,
    int64: Calendar,
    int96: Calendar,
    /// The zone on whose clocks instants were moved, with its offset before 1900.
    zone: Option<(Zone, i64)>,
}

impl Rebase {
    /// `stated` overrules the file. `job_zone` stands in for a zone that the writer did not note,
    /// as the reader's does in Spark and Hive.
    pub fn new(file: &FileMetaData, stated: Option<Calendar>, job_zone: &Zone) -> Self {
        use Calendar::*;
        let value = |key: &str| {
            let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
            Some(entry.value.as_deref().unwrap_or_default())
        };
        let spark = value("org.apache.spark.version").map(|version| {
            let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0u32));
            (numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default())
        });
        // Spark notes its version from 2.4.6 on.
        let spark = spark.or(value("org.apache.spark.sql.parquet.row.metadata").map(|_| (2, 4)));
        let of_spark = |first_proleptic: (u32, u32), key: &str| {
            let is_old = spark.is_some_and(|version| version < first_proleptic);
            if is_old || value(key).is_some() { Hybrid } else { Proleptic }
        };
        let int64 = of_spark((3, 0), "org.apache.spark.legacyDateTime");
        let mut int96 = of_spark((3, 1), "org.apache.spark.legacyINT96");
        let (mut dates, mut zone) = (Some(int64), value("org.apache.spark.timeZone"));

        let (hive_zone, hive_flag) = (value("writer.time.zone"), value("writer.date.proleptic"));
        if file.schema().name() == "hive_schema"
            || hive_zone.is_some()
            || hive_flag == Some("false")
        {
            // Hive's flag is about dates alone. Its INT96 is always a day of the hybrid calendar.
            int96 = Hybrid;
            dates = hive_flag.map(|flag| if flag == "true" { Proleptic } else { Hybrid });
            let has_old_zones = value("writer.zone.conversion.legacy") == Some("true");
            zone = hive_zone.map(|zone| if has_old_zones { zone } else { "UTC" });
        }
        let zone = zone.map_or(Some(job_zone.clone()), |name| name.parse().ok());
        Self {
            dates: stated.or(dates),
            int64: stated.unwrap_or(int64),
            int96: stated.unwrap_or(int96),
            zone: zone.map(|zone| (zone.clone(), early_offset(&zone))),
        }
    }

    pub fn keeps_dates(&self) -> bool {
        self.dates == Some(Calendar::Proleptic)
    }

    pub fn keeps_int64(&self) -> bool {
        self.int64 == Calendar::Proleptic
    }

    pub fn keeps_int96(&self) -> bool {
        self.int96 == Calendar::Proleptic
    }

    /// The day that the writer meant, in a file whose dates are not kept.
    pub fn day(&self, day: i32) -> Result<i32, &'static str> {
        if self.dates.is_none() && i64::from(day) < FIRST_GREGORIAN_DAY {
            return Err(UNKNOWN_CALENDAR);
        }
        gregorian_day(day.into()).and_then(|day| day.try_into().ok()).ok_or(NO_SUCH_DAY)
    }

    /// The instant at which the writer's clocks show what they did at `micros` in the hybrid calendar.
    pub fn instant(&self, micros: i64) -> Result<i64, &'static str> {
        if micros >= YEAR_1900 {
            return Ok(micros);
        }
        let (zone, offset) = self.zone.as_ref().ok_or(UNKNOWN_ZONE)?;
        let shown = micros.checked_add(*offset).and_then(gregorian_time);
        shown.and_then(|shown| zone.to_instant(shown)).ok_or(NO_SUCH_DAY)
    }
}
