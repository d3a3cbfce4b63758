//! What a column's declared type means. SQLite enforces none of it, so each value is checked.

use arrow::datatypes::DataType;
use datax_arrow_engine::{DeclaredType, WALL_CLOCK};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Declared {
    Type(DataType),
    /// `NUMERIC` or `DECIMAL`, without a precision.
    Number,
    /// Such as `JSON`, `UUID` or `TIME`. It holds text, but turns text that looks like a number into one.
    Unknown,
    /// An expression, or a column without a type.
    Nothing,
}

impl Declared {
    /// Follows SQLite's rules of affinity, and then the customary names.
    pub fn new(declaration: Option<&str>) -> Self {
        let name = declaration.unwrap_or_default().trim().to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        match name.as_str() {
            "" | "ANY" => Self::Nothing,
            // Such as `INTEGER_OR_TEXT`.
            _ if has(&["INT"]) && has(&["TEXT"]) => Self::Unknown,
            _ if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => Self::Type(DataType::Int64),
            _ if has(&["CHAR", "CLOB", "TEXT"]) => Self::Type(DataType::Utf8),
            _ if has(&["BLOB", "BINARY"]) => Self::Type(DataType::Binary),
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Type(DataType::Float64),
            "BOOL" | "BOOLEAN" => Self::Type(DataType::Boolean),
            "DATE" => Self::Type(DataType::Date32),
            _ if has(&["DATETIME", "TIMESTAMP"]) => Self::Type(WALL_CLOCK),
            _ if has(&["DECIMAL", "NUMERIC", "NUMBER"]) => match name.parse() {
                Ok(DeclaredType::Exact(decimal)) => Self::Type(decimal),
                _ => Self::Number,
            },
            _ => Self::Unknown,
        }
    }
}
