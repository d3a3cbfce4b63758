//! The kinds of value that an expression must tell apart.

use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::Tag;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Date,
    /// Without a time zone.
    Timestamp,
    /// A timestamp with a time zone.
    Instant,
    Time,
    Json,
    Uuid,
    Bytes,
    Other,
}

impl Kind {
    /// By the name of a type, in the SQL of any family.
    pub fn of_type(sql_type: &str) -> Self {
        let lower = sql_type.to_lowercase();
        let mut words = lower.split(|c: char| !c.is_ascii_alphanumeric());
        let word =
            words.find(|word| !["nullable", "lowcardinality"].contains(word)).unwrap_or_default();
        match word {
            "enum" | "enum8" | "enum16" | "set" => Self::Text,
            _ if lower.contains('[') => Self::Other,
            "bool" | "boolean" => Self::Boolean,
            "point" | "multipoint" | "interval" => Self::Other,
            _ if word.ends_with("range") => Self::Other,
            "signed" | "unsigned" | "year" => Self::Integer,
            _ if word.contains("int") || word.contains("serial") => Self::Integer,
            "decimal" | "numeric" | "number" | "money" => Self::Decimal,
            "real" | "double" | "float" | "float4" | "float8" | "float32" | "float64" => {
                Self::Float
            }
            "binary" if lower == "binary_float" || lower == "binary_double" => Self::Float,
            "name" | "string" => Self::Text,
            _ if ["char", "text", "clob"].iter().any(|part| word.contains(part)) => Self::Text,
            "date" | "date32" => Self::Date,
            "timestamptz" | "datetimeoffset" => Self::Instant,
            "timestamp" if lower.contains("with time zone") => Self::Instant,
            "timestamp" | "datetime" | "datetime2" | "datetime64" | "smalldatetime" => {
                Self::Timestamp
            }
            "time" if !lower.contains("with time zone") => Self::Time,
            "json" | "jsonb" => Self::Json,
            "uuid" | "uniqueidentifier" => Self::Uuid,
            "bytea" | "raw" => Self::Bytes,
            _ if word.contains("blob") || word.contains("binary") => Self::Bytes,
            _ => Self::Other,
        }
    }

    pub fn of_field(field: &Field) -> Self {
        use DataType::*;
        match field.data_type() {
            Boolean => Self::Boolean,
            Utf8 if Tag::of(field).is_some() => Self::Decimal,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(..) => Self::Instant,
            Time32(_) | Time64(_) | Duration(_) => Self::Time,
            other if other.is_integer() => Self::Integer,
            other if other.is_floating() => Self::Float,
            other if other.is_numeric() => Self::Decimal,
            _ => Self::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Instant)
    }

    /// The kind that holds the values of both, if they can be compared.
    pub(super) fn with(self, other: Self) -> Option<Self> {
        const NUMBERS: &[Kind] = &[Kind::Boolean, Kind::Integer, Kind::Decimal, Kind::Float];
        const DATES: &[Kind] = &[Kind::Date, Kind::Timestamp, Kind::Instant];
        if self == Self::Null || self == other {
            return Some(other);
        }
        if other == Self::Null {
            return Some(self);
        }
        [NUMBERS, DATES].into_iter().find_map(|ladder| {
            let rung = |kind| ladder.iter().position(|it| *it == kind);
            Some(ladder[rung(self)?.max(rung(other)?)])
        })
    }
}
