//! Chooses for each column a type that holds its values and that every warehouse reads.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field};
use datax_arrow_engine::{DeclaredType, Tag, WALL_CLOCK, decimal_type, instant_type};

use super::Compatibility;

/// The type to get `field` in. The engine converts to it, and rejects the values that do not fit.
pub(super) fn wanted(
    field: &Field,
    declared: Option<&DeclaredType>,
    compatibility: Compatibility,
) -> DataType {
    let wanted = match (declared, Tag::of(field)) {
        (Some(DeclaredType::Exact(exact)), _) => exact.clone(),
        (Some(DeclaredType::Date), _) => DataType::Date32,
        (Some(DeclaredType::Timestamp), _) => match field.data_type() {
            DataType::Timestamp(_, Some(_)) => instant_type(),
            _ => WALL_CLOCK,
        },
        (Some(DeclaredType::Long), _) | (None, Some(Tag::Integer)) => DataType::Int64,
        (Some(DeclaredType::Double), _) | (None, Some(Tag::Number)) => DataType::Float64,
        (None, _) => portable(field.data_type()),
    };
    match wanted {
        // An INT96 is an instant, so the engine places wall clocks in the job's zone.
        DataType::Timestamp(..) if compatibility == Compatibility::Hive => instant_type(),
        _ => wanted,
    }
}

/// Whether a type is stored as text, because Spark and Hive refuse or misread its Parquet form.
pub(super) fn is_spelt_out(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Time32(_) | Time64(_) | Duration(_) | Interval(_))
}

fn portable(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(_, None) => WALL_CLOCK,
        Timestamp(_, Some(_)) => instant_type(),
        Null | LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            // Parquet has no negative scale, and none above the precision.
            let precision = p.saturating_add(s.min(&0).unsigned_abs()).max(*s.max(&0) as u8);
            decimal_type(precision, *s.max(&0))
                .filter(|_| precision <= DECIMAL128_MAX_PRECISION)
                .unwrap_or(Utf8)
        }
        Dictionary(_, values) => portable(values),
        other => other.clone(),
    }
}
