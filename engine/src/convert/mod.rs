//! All conversion of values, on whole columns.
//!
//! A value arrives exactly, or narrowed as its target declares, or its row is returned as a
//! [`Rejection`]. A column always keeps its length: the caller drops the rejected rows.

mod bytes;
mod calendar;
mod cells;
mod charset;
mod clock;
mod conventions;
mod converter;
mod digits;
pub mod exact;
mod json;
mod number;
mod numeric;
mod parser;
mod pattern;
mod renderer;
mod spelling;
mod swar;
#[cfg(test)]
mod tests;
mod unfold;
mod zone;

pub use bytes::ByteEncoding;
#[doc(hidden)]
pub use calendar::days_from_date;
pub use cells::{Cells, copy_cells};
pub use charset::Charset;
pub(crate) use conventions::DeclaredFormats;
pub use conventions::{ColumnSettings, Conventions};
pub use converter::Converter;
pub use parser::TextParser;
pub use pattern::DatePattern;
pub use renderer::{TextRenderer, row_texts};
#[doc(hidden)]
pub use swar::plain_number;
pub use zone::Zone;

use std::fmt::Display;

use arrow::datatypes::DataType;

use crate::Rejection;

/// Where the rejections of one column go.
struct Rejects<'a> {
    column: usize,
    list: &'a mut Vec<Rejection>,
}

impl Rejects<'_> {
    /// `predicate` finishes a sentence that starts with the value: "is not a number".
    #[cold]
    fn add(&mut self, row: usize, value: &[u8], predicate: impl Display) {
        const SHOWN: usize = 60;
        let text = String::from_utf8_lossy(&value[..value.len().min(4 * SHOWN + 1)]);
        let reason = match text.char_indices().nth(SHOWN) {
            Some((end, _)) => format!("{:?}... ({} bytes) {predicate}", &text[..end], value.len()),
            None => format!("{text:?} {predicate}"),
        };
        self.list.push(Rejection { row, column: Some(self.column), reason });
    }
}

/// A type as a job would name it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        UInt8 => "tinyint unsigned",
        UInt16 => "smallint unsigned",
        UInt32 => "int unsigned",
        UInt64 => "bigint unsigned",
        Float16 | Float32 => "float",
        Float64 => "double",
        Boolean => "boolean",
        Utf8 | LargeUtf8 | Utf8View => "string",
        Binary | LargeBinary | BinaryView => "bytes",
        Date32 | Date64 => "date",
        Time32(_) | Time64(_) => "time",
        Duration(_) => "duration",
        Timestamp(_, None) => "timestamp",
        Timestamp(_, Some(_)) => "timestamp with time zone",
        FixedSizeBinary(size) => return format!("binary({size})"),
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            return format!("decimal({p},{s})");
        }
        Dictionary(_, values) => return type_name(values),
        other => return other.to_string(),
    };
    name.to_owned()
}

/// Lets a job give a type as the string that its `FromStr` takes.
macro_rules! from_job_string {
    ($type:ident, $($example:literal),+) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "examples": [$($example),+]})
            }
        }
    };
}
use from_job_string;
