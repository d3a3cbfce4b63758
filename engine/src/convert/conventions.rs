//! How one job spells dates and bytes as text, and its time zone.

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::Iso;
use super::{Charset, DatePattern, Zone};
use crate::{Error, Result};

/// The job's `common.column`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ColumnSettings {
    /// The pattern of a date and time as text. Unless the job sets it, fractions are kept.
    pub datetime_format: String,
    /// The pattern of a calendar date as text.
    pub date_format: String,
    /// The pattern of a time of day as text. Unless the job sets it, fractions are kept.
    pub time_format: String,
    /// More patterns to try on text that is read as a date.
    pub extra_formats: Vec<String>,
    /// The zone between wall clocks and instants. By default, the machine's.
    pub time_zone: Option<String>,
    /// The encoding between text and bytes.
    pub encoding: String,
}

impl Default for ColumnSettings {
    fn default() -> Self {
        Self {
            datetime_format: "yyyy-MM-dd HH:mm:ss".into(),
            date_format: "yyyy-MM-dd".into(),
            time_format: "HH:mm:ss".into(),
            extra_formats: vec!["yyyyMMdd".into()],
            time_zone: None,
            encoding: "utf-8".into(),
        }
    }
}

/// [`ColumnSettings`], checked and compiled. The default has DataX's formats, in UTC.
#[derive(Debug)]
pub struct Conventions {
    pub(super) datetime: DatePattern,
    pub(super) date: DatePattern,
    pub(super) time: DatePattern,
    extra: Vec<DatePattern>,
    zone: Zone,
    pub(super) charset: Charset,
    pub(super) declared: DeclaredFormats,
}

/// Which formats the user chose. Only those may drop a fraction of a second.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeclaredFormats {
    pub datetime: bool,
    pub time: bool,
}

impl Conventions {
    /// Fails on a setting that makes no sense, and blames its key.
    pub fn new(settings: &ColumnSettings) -> Result<Self> {
        let pattern = |text: &str, key: &str| text.parse().map_err(|error: Error| error.key(key));
        let zone = match settings.time_zone.as_deref() {
            None | Some("") => Zone::of_machine(),
            Some(id) => id.parse(),
        };
        let standard = ColumnSettings::default();
        Ok(Self {
            declared: DeclaredFormats {
                datetime: settings.datetime_format != standard.datetime_format,
                time: settings.time_format != standard.time_format,
            },
            datetime: pattern(&settings.datetime_format, "datetimeFormat")?,
            date: pattern(&settings.date_format, "dateFormat")?,
            time: pattern(&settings.time_format, "timeFormat")?,
            extra: (settings.extra_formats.iter().enumerate())
                .map(|(index, text)| pattern(text, &format!("extraFormats[{index}]")))
                .collect::<Result<_>>()?,
            zone: zone.map_err(|error| error.key("timeZone"))?,
            charset: settings.encoding.parse().map_err(|error: Error| error.key("encoding"))?,
        })
    }

    /// A job that spells a format out has chosen it, even if it equals the default.
    pub(crate) fn with_declared(self, declared: DeclaredFormats) -> Self {
        Self { declared, ..self }
    }

    /// The zone that applies between wall clocks and instants, and to epoch numbers.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// In the order in which they are tried.
    pub(super) fn patterns(&self) -> impl Iterator<Item = &DatePattern> {
        [&self.datetime, &self.date, &self.time].into_iter().chain(&self.extra)
    }

    /// Whether no pattern can give ISO text another meaning.
    pub(super) fn is_iso(&self) -> bool {
        matches!(self.datetime.iso(), Some(Iso::DateTime(_))) && self.date.iso() == Some(Iso::Date)
    }
}

impl Default for Conventions {
    fn default() -> Self {
        let settings = ColumnSettings { time_zone: Some("UTC".into()), ..Default::default() };
        Self::new(&settings).expect("the default settings are valid")
    }
}
