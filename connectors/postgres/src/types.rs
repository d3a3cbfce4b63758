//! The types that are the same in PostgreSQL and in Arrow, whichever way they go.

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::{WALL_CLOCK, instant_type};
use tokio_postgres::types::Type;

pub(super) fn arrow_type(sql_type: &Type) -> Option<DataType> {
    Some(match *sql_type {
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
        _ => return None,
    })
}
