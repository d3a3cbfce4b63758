//! The entries of a reader's `column` list, which mean the same in every format.

use std::borrow::Cow;

use datax_arrow_engine::convert::DatePattern;
use datax_arrow_engine::{DeclaredType, Error, Result, TextOr};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

const SOURCE_FILE: &str = "_source_file";

/// One entry: `"*"`, a column's name, or an object.
#[derive(Clone, Debug)]
pub struct ColumnEntry {
    pub from: ColumnSource,
    /// The name that the column gets, where the job gives one.
    pub name: Option<String>,
    pub declared: Option<DeclaredType>,
    pub format: Option<DatePattern>,
}

/// Where a column's values come from.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnSource {
    /// Every column of the file.
    All,
    Index(usize),
    Name(String),
    Constant(String),
    /// The path of the file.
    SourceFile,
}

impl ColumnEntry {
    pub const ALL: Self =
        Self { from: ColumnSource::All, name: None, declared: None, format: None };

    /// Goes by its name, if it has both that and an index.
    pub fn prefer_name(&mut self) {
        if let (ColumnSource::Index(_), Some(name)) = (&self.from, &self.name) {
            self.from = ColumnSource::Name(name.clone());
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Keys {
    /// The column's position in the file, from 0.
    pub index: Option<usize>,
    /// The name that the column gets. Without `index` or `value`, also its name in the file;
    /// `_source_file` gives the file's path.
    pub name: Option<String>,
    /// A constant.
    pub value: Option<String>,
    /// One of DataX's types or of Hive's.
    #[serde(rename = "type")]
    pub declared: Option<DeclaredType>,
    /// A Java date pattern, such as `yyyy-MM-dd`.
    pub format: Option<String>,
}

impl TryFrom<Keys> for ColumnEntry {
    type Error = Error;

    fn try_from(Keys { index, name, value, declared, format }: Keys) -> Result<Self> {
        let from = match (index, value, name.as_deref()) {
            (Some(index), None, _) => ColumnSource::Index(index),
            (None, Some(value), _) => ColumnSource::Constant(value),
            (None, None, Some("*")) => ColumnSource::All,
            (None, None, Some(SOURCE_FILE)) => ColumnSource::SourceFile,
            (None, None, Some(name)) => ColumnSource::Name(name.trim().to_owned()),
            (Some(_), Some(_), _) | (None, None, None) => {
                let error = Error::new("it is not clear where this column's values come from");
                return Err(error.help("give either `index`, or `value`, or only `name`"));
            }
        };
        let name = name.filter(|_| from != ColumnSource::All).map(|name| name.trim().to_owned());
        // DataX looks at `format` only for dates.
        let is_date = matches!(declared, Some(DeclaredType::Date | DeclaredType::Timestamp));
        let format = format.filter(|format| is_date && !format.trim().is_empty());
        Ok(Self { from, name, declared, format: format.map(|text| text.parse()).transpose()? })
    }
}

impl<'de> Deserialize<'de> for ColumnEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = match TextOr::deserialize(deserializer)? {
            TextOr::Text(name) => Keys { name: Some(name), ..Keys::default() },
            TextOr::Object(keys) => keys,
        };
        keys.try_into().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for ColumnEntry {
    fn schema_name() -> Cow<'static, str> {
        "Column".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        let keys = generator.subschema_for::<Keys>();
        schemars::json_schema!({
            "anyOf": [keys, {"type": "string"}],
            "examples": [{"index": 0, "name": "id", "type": "long"}],
        })
    }
}
