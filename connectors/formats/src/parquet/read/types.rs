//! The Arrow types that a Parquet file's columns are decoded into.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use datax_arrow_engine::Logical;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescriptor, Type, TypePtr};

use super::rebase::Rebase;
use super::values::Leaf;
use crate::select::{map_leaf_fields, map_leaves, marked};
use crate::timestamps::Precision;
use crate::uuids;

/// The width of an INT96 and of an INTERVAL.
const RAW_BYTES: i32 = 12;

/// The columns of one file.
pub(super) struct Types {
    /// As the crate decodes them. Strings are views into their pages, whose offsets cannot overflow.
    pub decoded: Fields,
    /// For each column, what is then done to its leaves.
    pub leaves: Vec<Vec<Leaf>>,
    /// As they are passed on.
    pub fields: Fields,
}

impl Types {
    /// `are_instants` says what an INT96 means.
    pub fn new(
        file: &ArrowReaderMetadata,
        precision: &Precision,
        are_instants: bool,
        rebase: &Rebase,
    ) -> Self {
        use DataType::*;
        let keys = file.metadata().file_metadata().key_value_metadata();
        let is_of_arrow = keys.into_iter().flatten().any(|key| key.key == ARROW_SCHEMA_META_KEY);
        let mut stored = file.parquet_schema().columns().iter();
        let (mut decoded, mut leaves, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for field in file.schema().fields() {
            let (mut own, mut logical_types) = (Vec::new(), Vec::new());
            let raw = map_leaves(field.data_type(), &mut |leaf| {
                let Some(stored) = stored.next() else { return leaf.clone() };
                let canonical = canonical(leaf, stored);
                logical_types.push(logical_type(&canonical, stored));
                own.push(match canonical {
                    _ if logical_type(&canonical, stored) == Some(Logical::Uuid) => Leaf::Uuid,
                    _ if stored.physical_type() == Physical::INT96 => Leaf::Int96 {
                        data_type: precision.data_type(field.name(), are_instants),
                        is_instant: are_instants,
                    },
                    _ if is_raw(stored.self_type()) => Leaf::Interval { is_signed: is_of_arrow },
                    Date32 if !rebase.keeps_dates() => Leaf::Rebased,
                    Timestamp(_, Some(_)) if !rebase.keeps_int64() => Leaf::Rebased,
                    _ => Leaf::Finished,
                });
                canonical
            });
            let mut steps = own.iter();
            let finished = map_leaves(&raw, &mut |leaf| match steps.next() {
                Some(Leaf::Int96 { data_type, .. }) => data_type.clone(),
                Some(Leaf::Interval { .. } | Leaf::Uuid) => Utf8,
                _ => leaf.clone(),
            });
            let raw = match raw {
                Utf8 => Utf8View,
                Binary => BinaryView,
                other => other,
            };
            decoded.push(retyped(field, raw));
            let mut logical_types = logical_types.into_iter();
            fields.push(map_leaf_fields(&retyped(field, finished), &mut |leaf| {
                marked(Logical::unmark(leaf.clone()), logical_types.next().flatten())
            }));
            leaves.push(own);
        }
        Self { decoded: decoded.into(), leaves, fields: fields.into() }
    }
}

fn logical_type(decoded: &DataType, stored: &ColumnDescriptor) -> Option<Logical> {
    match (decoded, stored.logical_type_ref()) {
        (DataType::FixedSizeBinary(uuids::BYTES), Some(LogicalType::Uuid)) => Some(Logical::Uuid),
        (DataType::Utf8, _) if stored.converted_type() == ConvertedType::JSON => {
            Some(Logical::Json)
        }
        _ => None,
    }
}

/// That one of the engine's types which the crate can decode a leaf into.
fn canonical(leaf: &DataType, stored: &ColumnDescriptor) -> DataType {
    use DataType::*;
    match (leaf, (stored.physical_type(), stored.type_length())) {
        _ if is_raw(stored.self_type()) => FixedSizeBinary(RAW_BYTES),
        (LargeUtf8 | Utf8View, _) => Utf8,
        (LargeBinary | BinaryView, _) => Binary,
        (Timestamp(unit, Some(_)), _) => Timestamp(*unit, Some("UTC".into())),
        (Date64, (Physical::INT32, _)) => Date32,
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s), stored) => match stored {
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
}

/// Whether a leaf is decoded as plain bytes. The crate would drop an INT96's nanoseconds or its
/// distant years, and an INTERVAL's months.
pub(super) fn is_raw(leaf: &Type) -> bool {
    leaf.get_physical_type() == Physical::INT96
        || leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL
}

/// `stored` with plain bytes in place of each leaf that [`is_raw`]. Their pages look the same.
pub(super) fn with_raw_leaves(stored: &TypePtr) -> Result<TypePtr> {
    let info = stored.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if stored.is_group() {
        let fields = stored.get_fields().iter().map(with_raw_leaves).collect::<Result<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
    }
    if !is_raw(stored) {
        return Ok(stored.clone());
    }
    let bytes = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
    let bytes = bytes.with_length(RAW_BYTES).with_repetition(info.repetition()).with_id(id);
    Ok(Arc::new(bytes.build()?))
}

fn retyped(field: &Field, data_type: DataType) -> Field {
    field.clone().with_data_type(data_type)
}
