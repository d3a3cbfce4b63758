//! The types that a job can name, and how a reader and a writer agree on them.
//!
//! A reader first offers its natural types. The writer then says what it [`Wants`], and the reader
//! may change its offer, so that text is parsed once, straight into the target's type.

use std::borrow::Cow;
use std::collections::HashMap;
use std::str::FromStr;

use arrow::datatypes::{
    DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field,
    Schema, TimeUnit,
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use crate::{Error, suggest};

/// A timestamp without a zone: a wall clock, which is never shifted.
pub const WALL_CLOCK: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// A timestamp with a zone: an instant.
pub fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The narrowest decimal type that is quick to work with and holds `precision` digits.
pub fn decimal_type(precision: u8, scale: i8) -> Option<DataType> {
    match precision {
        _ if precision == 0 || i16::from(scale) > precision.into() => None,
        _ if precision <= DECIMAL64_MAX_PRECISION => Some(DataType::Decimal64(precision, scale)),
        _ if precision <= DECIMAL128_MAX_PRECISION => Some(DataType::Decimal128(precision, scale)),
        _ if precision <= DECIMAL256_MAX_PRECISION => Some(DataType::Decimal256(precision, scale)),
        _ => None,
    }
}

/// The name of a column that its source knows only by position.
pub fn positional_name(index: usize) -> String {
    format!("c{index}")
}

/// What a writer wants to get for one column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Want {
    /// The reader's natural type.
    Any,
    /// Any type, which the writer will turn into text. A reader that starts from text keeps it.
    Text,
    /// This type. The engine converts, and rows that do not fit are dirty.
    Type(DataType),
    /// This type, which the user has not declared. A row whose value would change in it is dirty.
    Exactly(DataType),
    /// A number with all its digits, in any type or as text.
    Number,
    /// The form in which a database of the reader's own family takes any value of the column back.
    #[doc(hidden)]
    Native,
    /// Geometry as WKB, in its extended form if it has a reference system.
    #[doc(hidden)]
    Wkb,
    /// JSON text. It is asked only of a column that is marked as having come from JSON.
    #[doc(hidden)]
    Json,
}

impl Want {
    /// The type that it names, if any.
    pub fn data_type(&self) -> Option<&DataType> {
        match self {
            Self::Type(data_type) | Self::Exactly(data_type) => Some(data_type),
            _ => None,
        }
    }
}

/// What a writer wants to get.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wants {
    /// One entry for each column.
    pub columns: Vec<Want>,
    /// Whether rows may differ in width. They then arrive as one column marked [`Tag::Fields`].
    #[doc(hidden)]
    pub ragged: bool,
    /// Whether it has infinite dates. A date or timestamp that is wanted in the reader's own type
    /// may then have the least or the greatest value of that type, to stand for one.
    #[doc(hidden)]
    pub infinities: bool,
    /// Whether it writes instants with their offset, so that [`Want::Text`] asks for no wall clock.
    #[doc(hidden)]
    pub offsets: bool,
}

impl Wants {
    /// Rows of one width, with finite dates.
    pub fn new(columns: Vec<Want>) -> Self {
        Self { columns, ragged: false, infinities: false, offsets: false }
    }

    /// The same wish for every column of `schema`.
    pub fn all(schema: &Schema, want: Want) -> Self {
        Self::new(vec![want; schema.fields().len()])
    }

    /// Lets rows differ in width.
    #[must_use]
    #[doc(hidden)]
    pub fn or_ragged(self) -> Self {
        Self { ragged: true, ..self }
    }
}

/// What a column means, where its Arrow type does not say. It is kept in the field's metadata.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Tag {
    /// Text that is a whole number of any size, in plain digits: DataX's `long`.
    Integer,
    /// Text that is a number, as its source spelt it: DataX's `double`.
    Number,
    /// Text that is an exact number which no decimal type may hold. It becomes a float only on request.
    Decimal,
    /// A list of text that is a whole row, field by field.
    Fields,
}

impl Tag {
    const KEY: &str = "datax:tag";

    fn word(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Decimal => "decimal",
            Self::Fields => "fields",
        }
    }

    /// The tag of `field`.
    pub fn of(field: &Field) -> Option<Self> {
        let word = field.metadata().get(Self::KEY)?;
        [Self::Integer, Self::Number, Self::Decimal, Self::Fields]
            .into_iter()
            .find(|tag| tag.word() == word)
    }

    /// Marks `field` with this tag.
    pub fn mark(self, field: Field) -> Field {
        field.with_metadata(HashMap::from([(Self::KEY.to_owned(), self.word().to_owned())]))
    }
}

/// A type as a job names it: one of DataX's, or one of Hive's.
#[derive(Clone, Debug, PartialEq)]
pub enum DeclaredType {
    /// `long` or `bigint`: a whole number. A fraction is cut off.
    Long,
    /// `double`: decimal text, which is rounded to binary only for a floating target or none.
    Double,
    /// `date`: a date and time, or a calendar date if its format has no time fields.
    Date,
    /// `timestamp` or `datetime`: a wall clock, or an instant if its format has a zone.
    Timestamp,
    /// A name that stands for one Arrow type, such as `string`, `int` or `decimal(15,2)`.
    Exact(DataType),
}

const TYPE_NAMES: [&str; 15] = [
    "string",
    "long",
    "double",
    "boolean",
    "date",
    "bytes",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "decimal(p,s)",
    "timestamp",
    "varchar",
    "binary",
];

impl FromStr for DeclaredType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.to_ascii_lowercase();
        let (name, arguments) = match lower.trim().strip_suffix(')').and_then(|t| t.split_once('('))
        {
            Some((name, arguments)) => (name.trim(), Some(arguments)),
            None => (lower.trim(), None),
        };
        Ok(match (name, arguments) {
            ("long" | "bigint", None) => Self::Long,
            ("double", None) => Self::Double,
            ("date", None) => Self::Date,
            ("timestamp" | "datetime", None) => Self::Timestamp,
            ("string" | "text" | "varchar" | "char", _) => Self::Exact(DataType::Utf8),
            ("bool" | "boolean", None) => Self::Exact(DataType::Boolean),
            ("bytes" | "binary", None) => Self::Exact(DataType::Binary),
            ("tinyint", None) => Self::Exact(DataType::Int8),
            ("smallint", None) => Self::Exact(DataType::Int16),
            ("int" | "integer", None) => Self::Exact(DataType::Int32),
            ("float", None) => Self::Exact(DataType::Float32),
            ("decimal" | "numeric", _) => {
                Self::Exact(parse_decimal(arguments).ok_or_else(|| {
                    Error::new(format!("`{text}` does not give a precision and a scale")).help(
                        "write it as `decimal(15,2)`: at most 76 digits, then the decimal places",
                    )
                })?)
            }
            _ => {
                return Err(Error::new(format!("no type `{text}`")).help(suggest(name, TYPE_NAMES)));
            }
        })
    }
}

/// A bare `decimal` is refused: Hive reads it as (10,0), DataX as (10,2) and Addax as (38,18).
fn parse_decimal(arguments: Option<&str>) -> Option<DataType> {
    let (precision, scale) = arguments?.split_once(',').unwrap_or((arguments?, "0"));
    let scale = scale.trim().parse().ok().filter(|scale| *scale >= 0)?;
    decimal_type(precision.trim().parse().ok()?, scale)
}

impl<'de> Deserialize<'de> for DeclaredType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for DeclaredType {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "examples": TYPE_NAMES})
    }
}
