//! The timestamps of ORC and of Parquet's INT96, which have nanoseconds in any year.
//!
//! No Arrow type has both: nanoseconds reach only from 1677 to 2262. So a column is read as
//! microseconds, unless its values show that it needs nanoseconds and fits them. A value that the
//! chosen type cannot hold makes its row dirty.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder, TimestampMicrosecondArray, TimestampNanosecondArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Fields, TimeUnit};
use chrono::{DateTime, TimeDelta};
use datax_arrow_engine::{JobContext, Rejection, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::SourceFile;
use crate::leaves::Faults;

const OUT_OF_RANGE: &str = "the timestamp is out of range, or on a day that the calendar lacks";
const TOO_FINE: &str = "the timestamp has nanoseconds, and its column is read as microseconds; \
    set the reader's `timestamps` to `nanos`, or to `text` if it has years outside 1677 to 2262";
const TOO_DISTANT: &str = "the timestamp lies outside 1677 to 2262, and its column is read as \
    nanoseconds; set the reader's `timestamps` to `text`";

/// How many timestamps are looked at before the job starts.
const SAMPLE_VALUES: usize = 8 << 20;

/// From how many row groups or stripes, each of which costs a remote store a round trip.
const LOCAL_SAMPLE_GROUPS: usize = 4096;
const REMOTE_SAMPLE_GROUPS: usize = 8;

/// What the timestamps of ORC and Parquet's INT96 are read as.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Timestamps {
    /// Microseconds, or nanoseconds for a column whose first values have them.
    #[default]
    Auto,
    /// Microseconds. Finer digits are cut off.
    Micros,
    /// Nanoseconds. A year outside 1677 to 2262 makes its row dirty.
    Nanos,
    /// Text, with every digit and any year.
    Text,
}

/// One timestamp.
#[derive(Clone, Copy)]
pub(super) struct Timestamp {
    /// Since 1970.
    pub micros: i64,
    /// Those after `micros`, from 0 to 999.
    pub nanos: i64,
}

/// Which type the timestamps of each column get.
#[derive(Clone)]
pub(super) struct Precision {
    setting: Timestamps,
    /// The names, in lower case, of the columns that were found to need nanoseconds.
    with_nanos: HashSet<String>,
}

impl Precision {
    pub fn new(setting: Timestamps) -> Self {
        Self { setting, with_nanos: HashSet::new() }
    }

    /// The type of the timestamps that are, or are inside, the column `name`.
    pub fn data_type(&self, name: &str, is_instant: bool) -> DataType {
        let unit = match self.setting {
            Timestamps::Text => return DataType::Utf8,
            Timestamps::Nanos => TimeUnit::Nanosecond,
            _ if self.with_nanos.contains(&name.to_lowercase()) => TimeUnit::Nanosecond,
            _ => TimeUnit::Microsecond,
        };
        DataType::Timestamp(unit, is_instant.then(|| "UTC".into()))
    }

    /// Takes out the rejections that only report a cut which the job asked for.
    pub fn allow_cuts(&self, rejections: &mut Vec<Rejection>) {
        if self.setting == Timestamps::Micros {
            rejections.retain(|rejection| rejection.reason != TOO_FINE);
        }
    }

    /// The precision that the first timestamps of `files` call for, if it is another than this.
    /// `read` decodes a file's timestamps with a given precision, for as long as the sample lasts.
    pub fn refined(
        &self,
        files: &[Arc<dyn SourceFile>],
        job: &JobContext,
        read: impl Fn(&dyn SourceFile, &Self, &mut Sample) -> Result<()>,
    ) -> Result<Option<Self>> {
        if self.setting != Timestamps::Auto || files.is_empty() {
            return Ok(None);
        }
        let columns_with = |fault, precision: &Self| -> Result<HashSet<String>> {
            let mut sample = Sample::new(fault, files[0].is_local());
            for file in files {
                job.check_cancelled()?;
                if !sample.is_full() {
                    read(file.as_ref(), precision, &mut sample)?;
                }
            }
            Ok(sample.columns)
        };
        let mut refined = Self { with_nanos: columns_with(TOO_FINE, self)?, ..*self };
        if !refined.with_nanos.is_empty() {
            for name in columns_with(TOO_DISTANT, &refined)? {
                refined.with_nanos.remove(&name);
            }
        }
        Ok((!refined.with_nanos.is_empty()).then_some(refined))
    }
}

/// Looks for one kind of fault among the first timestamps of a job.
pub(super) struct Sample {
    fault: &'static str,
    /// The names, in lower case, of the columns that have it.
    columns: HashSet<String>,
    values_left: usize,
    groups_left: usize,
}

impl Sample {
    fn new(fault: &'static str, is_local: bool) -> Self {
        let groups_left = if is_local { LOCAL_SAMPLE_GROUPS } else { REMOTE_SAMPLE_GROUPS };
        Self { fault, columns: HashSet::new(), values_left: SAMPLE_VALUES, groups_left }
    }

    pub fn is_full(&self) -> bool {
        self.values_left == 0 || self.groups_left == 0
    }

    /// Notes a batch of so many `values`, whose `rejections` name columns of `fields`.
    pub fn add(&mut self, fields: &Fields, values: usize, rejections: &[Rejection]) {
        self.values_left = self.values_left.saturating_sub(values);
        let found = rejections.iter().filter(|rejection| rejection.reason == self.fault);
        let positions: HashSet<usize> = found.filter_map(|rejection| rejection.column).collect();
        self.columns.extend(positions.into_iter().map(|at| fields[at].name().to_lowercase()));
    }

    /// Notes the end of a row group or stripe.
    pub fn end_group(&mut self) {
        self.groups_left = self.groups_left.saturating_sub(1);
    }
}

/// An array of a type from [`Precision::data_type`]. `None` stands for a value that is no timestamp.
pub(super) fn array(
    values: impl Iterator<Item = Option<Timestamp>>,
    nulls: Option<NullBuffer>,
    (data_type, is_instant): (&DataType, bool),
    faults: &mut Faults,
) -> ArrayRef {
    let mut fault = |at, reason| {
        faults.push((at, reason));
        0
    };
    match data_type {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            let ticks = values.enumerate().map(|(at, value)| match value {
                Some(Timestamp { micros, nanos }) => {
                    let ticks = i128::from(micros) * 1000 + i128::from(nanos);
                    i64::try_from(ticks).unwrap_or_else(|_| fault(at, TOO_DISTANT))
                }
                None => fault(at, OUT_OF_RANGE),
            });
            let array = TimestampNanosecondArray::new(ticks.collect(), nulls);
            Arc::new(array.with_timezone_opt(zone.clone()))
        }
        DataType::Timestamp(_, zone) => {
            let ticks = values.enumerate().map(|(at, value)| match value {
                Some(Timestamp { micros, nanos }) => {
                    if nanos != 0 {
                        fault(at, TOO_FINE);
                    }
                    micros
                }
                None => fault(at, OUT_OF_RANGE),
            });
            let array = TimestampMicrosecondArray::new(ticks.collect(), nulls);
            Arc::new(array.with_timezone_opt(zone.clone()))
        }
        _ => {
            let (mut texts, offset) =
                (StringBuilder::new(), if is_instant { "+00:00" } else { "" });
            for (at, value) in values.enumerate() {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)) {
                    texts.append_null();
                    continue;
                }
                let time = value.and_then(|Timestamp { micros, nanos }| {
                    let time = DateTime::from_timestamp_micros(micros)?.naive_utc();
                    time.checked_add_signed(TimeDelta::nanoseconds(nanos))
                });
                match time {
                    Some(time) => {
                        write!(texts, "{time}{offset}").expect("a builder takes any write")
                    }
                    None => _ = fault(at, OUT_OF_RANGE),
                }
                texts.append_value("");
            }
            Arc::new(texts.finish())
        }
    }
}
