//! The Arrow types that columns are read as, and how those of several files are reconciled.

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datax_arrow_engine::{decimal_type, instant_type};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type as Physical;

use crate::format::parquet::map_leaves;

/// The columns of a file, in those of the engine's types that the crate can decode into.
pub(super) fn canonical_fields(file: &ArrowReaderMetadata) -> Fields {
    use DataType::*;
    let mut stored = file.parquet_schema().columns().iter();
    let mut canonical = |leaf: &DataType| {
        let stored = stored.next().map(|column| (column.physical_type(), column.type_length()));
        match (leaf, stored) {
            // As nanoseconds, years before 1677 and after 2262 would overflow.
            (_, Some((Physical::INT96, _))) => instant_type(),
            (LargeUtf8 | Utf8View, _) => Utf8,
            (LargeBinary | BinaryView, _) => Binary,
            (Timestamp(unit, Some(_)), _) => Timestamp(*unit, Some("UTC".into())),
            (Date64, Some((Physical::INT32, _))) => Date32,
            (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s), Some(stored)) => match stored {
                (Physical::INT32 | Physical::INT64, _) | (Physical::FIXED_LEN_BYTE_ARRAY, ..=8)
                    if *p <= 18 =>
                {
                    Decimal64(*p, *s)
                }
                (Physical::FIXED_LEN_BYTE_ARRAY, 17..) => Decimal256(*p, *s),
                _ => Decimal128(*p, *s),
            },
            _ => leaf.clone(),
        }
    };
    let fields = file.schema().fields().iter();
    fields.map(|field| retyped(field, map_leaves(field.data_type(), &mut canonical))).collect()
}

/// `fields` with strings as views into their pages, whose offsets cannot overflow.
pub(super) fn with_views(fields: &Fields) -> Fields {
    let view = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => retyped(field, DataType::Utf8View),
        DataType::Binary => retyped(field, DataType::BinaryView),
        _ => Field::clone(field),
    };
    fields.iter().map(view).collect()
}

fn retyped(field: &Field, data_type: DataType) -> Field {
    field.clone().with_data_type(data_type)
}

/// The type in which a column is offered to the engine.
pub(super) fn offered(decoded: &DataType) -> DataType {
    use DataType::*;
    match decoded {
        Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
            Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        Decimal128(p, s) | Decimal256(p, s) => decimal_type(*p, *s).unwrap_or(decoded.clone()),
        FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        other => relaxed(other),
    }
}

/// A type that holds the values of both offered types and means the same, if there is one.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let digits = |data_type: &DataType| match *data_type {
        Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => None,
    };
    let wider = if a.primitive_width() >= b.primitive_width() { a } else { b };
    match (a, b) {
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if a == b => Some(a.clone()),
        _ if a.is_floating() && b.is_floating() => Some(wider.clone()),
        _ if a.is_integer() && b.is_integer() => {
            if a.is_signed_integer() == b.is_signed_integer() {
                Some(wider.clone())
            } else if [a, b].contains(&&UInt64) {
                decimal_type(20, 0)
            } else {
                Some(Int64)
            }
        }
        // The two differ, so one has nanoseconds, whose range is too short for the other's values.
        (Timestamp(_, zone), Timestamp(_, other)) if zone == other => {
            Some(Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = digits(a).zip(digits(b))?;
            let scale = scale_a.max(scale_b);
            decimal_type((whole_a.max(whole_b) + i16::from(scale)).try_into().ok()?, scale)
        }
    }
}

/// A nested type with standard names for the parts of lists and maps, and all optional that may be.
pub(super) fn relaxed(data_type: &DataType) -> DataType {
    let part = |name: &str, field: &Field| Field::new(name, relaxed(field.data_type()), true);
    match data_type {
        DataType::List(item) => DataType::List(part("item", item).into()),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| part(field.name(), field)).collect())
        }
        DataType::Map(entries, is_sorted) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                let pair =
                    vec![part("key", &pair[0]).with_nullable(false), part("value", &pair[1])];
                DataType::Map(Field::new_struct("entries", pair, false).into(), *is_sorted)
            }
            _ => data_type.clone(),
        },
        _ => data_type.clone(),
    }
}
