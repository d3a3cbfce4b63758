//! The Arrow types that a Parquet file's columns are decoded into.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type as Physical;

use crate::format::select::map_leaves;

/// The columns of a file, in those of the engine's types that the crate can decode into.
pub(super) fn canonical_fields(file: &ArrowReaderMetadata, int96: &DataType) -> Fields {
    use DataType::*;
    let mut stored = file.parquet_schema().columns().iter();
    let mut canonical = |leaf: &DataType| {
        let stored = stored.next().map(|column| (column.physical_type(), column.type_length()));
        match (leaf, stored) {
            // As nanoseconds, years before 1677 and after 2262 would overflow.
            (_, Some((Physical::INT96, _))) => int96.clone(),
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
