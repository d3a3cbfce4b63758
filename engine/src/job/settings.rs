//! The keys of a job file that the engine reads itself. Plugins read their own `parameter`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::{ByteSize, Job};
use crate::convert::{ColumnSettings, Conventions, DeclaredFormats};
use crate::{Backoff, Error, Result};

/// More threads than this would fail in the operating system, with a worse message.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) const MAX_CHANNELS: usize = 4096;

/// All that the engine takes from a job file, checked.
pub(crate) struct Settings {
    pub job: JobSection,
    pub columns: ColumnSettings,
    pub declared_formats: DeclaredFormats,
    pub channel_rate: Rate,
    pub channel_capacity: ByteSize,
    pub channels_per_group: NonZeroUsize,
    pub report_interval: Duration,
    /// DataX counts the first attempt too.
    pub fail_over: Backoff,
    /// How many dirty rows are logged; all of them if negative.
    pub logged_dirty_rows: i64,
}

impl Settings {
    pub fn read(file: &Job) -> Result<Self> {
        let Root { job, common, .. } = file.place("").parse()?;
        job.check().map_err(|error| file.place("job").blame(error))?;
        Self::of(job, common.column, file)
    }

    fn of(job: JobSection, columns: ColumnSettings, file: &Job) -> Result<Self> {
        // DataX's `core` has many keys for its JVM, so unknown ones there get no warning.
        let core = |path| file.place("core").join(path);
        let report_millis: NonZeroU64 = core("container.job.reportInterval").parse()?;
        let first_pause =
            Duration::from_millis(core("container.task.failOver.retryIntervalInMsec").parse()?);
        Ok(Self {
            job,
            columns,
            declared_formats: DeclaredFormats {
                datetime: file.place("common.column.datetimeFormat").exists(),
                time: file.place("common.column.timeFormat").exists(),
            },
            channel_rate: core("transport.channel.speed").parse::<Speed>()?.rate(),
            channel_capacity: core("transport.channel.byteCapacity").parse()?,
            channels_per_group: core("container.taskGroup.channel").parse()?,
            report_interval: Duration::from_millis(report_millis.get()),
            fail_over: Backoff::new(
                core("container.task.failOver.maxRetryTimes").parse()?,
                first_pause,
                LONGEST_PAUSE.max(first_pause),
            ),
            logged_dirty_rows: core("statistics.collector.plugin.maxDirtyNumber").parse()?,
        })
    }
}

/// Checks a file that has only `common` and `core`.
pub(super) fn check_defaults(file: &Job) -> Result<()> {
    let place = file.place("common.column");
    let settings = Settings::of(JobSection::default(), place.parse_again()?, file)?;
    Conventions::new(&settings.columns).map(drop).map_err(|error| place.blame(error))
}

#[derive(Deserialize)]
struct Root {
    job: JobSection,
    common: Common,
    #[serde(default, rename = "core")]
    _core: IgnoredAny,
    #[serde(default, rename = "entry")]
    _entry: IgnoredAny,
    #[serde(default, rename = "$schema")]
    _schema: IgnoredAny,
}

#[derive(Deserialize)]
struct Common {
    column: ColumnSettings,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobSection {
    #[serde(default)]
    pub setting: Setting,
    pub content: Vec<Content>,
    #[serde(default)]
    pub pre_handler: Vec<HandlerEntry>,
    #[serde(default)]
    pub post_handler: Vec<HandlerEntry>,
}

impl JobSection {
    fn check(&self) -> Result<()> {
        let Setting { speed, error_limit, .. } = &self.setting;
        if self.content.is_empty() {
            let error = Error::new("the job has nothing to do").key("content");
            return Err(error.help("add an entry with a `reader` and a `writer`"));
        }
        if self.content.len() > 1 && self.setting.run_all_content.is_none() {
            let cause =
                format!("it has {} entries, and DataX runs only the first", self.content.len());
            return Err(Error::new(cause).key("content").help(
                "set `job.setting.runAllContent` to true to run them all, or remove the others",
            ));
        }
        let has_rate = speed.rate() != Rate::default();
        if speed.channel.is_some_and(|n| n > MAX_CHANNELS as i64 || (n < 1 && !has_rate)) {
            let error = Error::new(format!("the channel count is not from 1 to {MAX_CHANNELS}"));
            return Err(error.key("setting.speed.channel").help("leave it out to get one a core"));
        }
        if error_limit.percentage.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            let error = Error::new("the share of dirty rows is not from 0 to 1");
            return Err(error.key("setting.errorLimit.percentage").help("write 2 % as 0.02"));
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Setting {
    pub speed: Speed,
    pub error_limit: ErrorLimit,
    pub dry_run: bool,
    pub auto_split: Option<bool>,
    pub min_records: u64,
    pub max_records: Option<u64>,
    pub run_all_content: Option<bool>,
    #[serde(rename = "keyVersion")]
    _key_version: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Speed {
    #[serde(deserialize_with = "number_or_blank")]
    pub channel: Option<i64>,
    #[serde(deserialize_with = "number_or_blank")]
    byte: Option<i64>,
    #[serde(deserialize_with = "number_or_blank")]
    record: Option<i64>,
}

impl Speed {
    pub fn rate(&self) -> Rate {
        let positive = |limit: Option<i64>| NonZeroU64::new(limit?.try_into().ok()?);
        Rate { bytes: positive(self.byte), records: positive(self.record) }
    }
}

/// Limits for one second.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Rate {
    pub bytes: Option<NonZeroU64>,
    pub records: Option<NonZeroU64>,
}

impl Rate {
    pub fn scaled(self, share: f64) -> Self {
        let scale = |limit: NonZeroU64| {
            NonZeroU64::new((limit.get() as f64 * share) as u64).unwrap_or(NonZeroU64::MIN)
        };
        Self { bytes: self.bytes.map(scale), records: self.records.map(scale) }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ErrorLimit {
    #[serde(deserialize_with = "number_or_blank")]
    pub record: Option<u64>,
    #[serde(deserialize_with = "number_or_blank")]
    pub percentage: Option<f64>,
}

impl ErrorLimit {
    /// For commands that only show dirty rows.
    pub const NONE: Self = Self { record: Some(u64::MAX), percentage: None };

    /// The most rows that may be dirty. A job that sets no limit allows none.
    pub fn most_rows(&self) -> Option<u64> {
        self.record.or(self.percentage.is_none().then_some(0))
    }
}

#[derive(Deserialize)]
pub(crate) struct Content {
    pub reader: PluginEntry,
    pub writer: PluginEntry,
    #[serde(default)]
    pub transformer: Vec<PluginEntry>,
}

#[derive(Deserialize)]
pub(crate) struct PluginEntry {
    pub name: String,
    #[serde(default, rename = "parameter")]
    _parameter: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HandlerEntry {
    #[serde(default)]
    pub plugin_type: HandlerType,
    #[serde(alias = "name")]
    pub plugin_name: String,
    #[serde(default)]
    pub on_failure: bool,
    #[serde(default, rename = "parameter")]
    _parameter: IgnoredAny,
}

/// DataX lets a reader, writer or transformer stand as a handler, where its own do nothing.
#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HandlerType {
    #[default]
    Handler,
    Reader,
    Writer,
    Transformer,
}

/// Schedulers fill a limit that the user left empty with `""`.
fn number_or_blank<'de, D: Deserializer<'de>, T: FromStr>(from: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(from)?;
    let number = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
    number.map_err(|_| {
        let error = Error::new(format!("{text:?} is not a valid count or limit"));
        D::Error::custom(error.help("write a plain number from 0 up, with no unit"))
    })
}
