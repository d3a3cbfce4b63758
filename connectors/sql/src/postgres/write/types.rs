//! What a column of each PostgreSQL type takes.

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::{WALL_CLOCK, instant_type};
use tokio_postgres::types::{Kind, Type};

use super::shape::Column;
use crate::dialect::{Accepts, TargetColumn};

impl Column {
    pub fn target(&self) -> TargetColumn {
        TargetColumn { name: self.name.clone(), accepts: self.accepts() }
    }

    pub fn accepts(&self) -> Accepts {
        Accepts::Type(match self.sql_type {
            Type::BOOL => DataType::Boolean,
            Type::INT2 => DataType::Int16,
            Type::INT4 => DataType::Int32,
            Type::INT8 => DataType::Int64,
            Type::FLOAT4 => DataType::Float32,
            Type::FLOAT8 => DataType::Float64,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => DataType::Utf8,
            Type::BYTEA => DataType::Binary,
            Type::DATE => DataType::Date32,
            Type::TIME => DataType::Time64(TimeUnit::Microsecond),
            Type::TIMESTAMP => WALL_CLOCK,
            Type::TIMESTAMPTZ => instant_type(),
            Type::NUMERIC | Type::MONEY => return Accepts::Number,
            _ if self.is_array() || self.is_bits() => return Accepts::Anything,
            _ => return Accepts::Literal,
        })
    }

    /// The binary form of JSON and of an enum is their text.
    pub fn has_binary_form(&self) -> bool {
        matches!(self.accepts(), Accepts::Type(_) | Accepts::Number)
            || matches!(self.sql_type, Type::JSON | Type::JSONB)
            || matches!(self.sql_type.kind(), Kind::Enum(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self.sql_type.kind(), Kind::Array(_))
    }

    pub fn is_bits(&self) -> bool {
        matches!(self.sql_type, Type::BIT | Type::VARBIT)
    }

    /// Its text depends on the server's locale, so it is sent as a `numeric` for the server to cast.
    pub fn is_money(&self) -> bool {
        self.sql_type == Type::MONEY
    }
}
