//! Stores text that stands for UUIDs or JSON under Parquet's own types for them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::{Logical, Result};
use parquet::basic::LogicalType;
use parquet::schema::types::{Type, TypePtr};

use super::compatibility::Compatibility;
use crate::leaves::map_arrays;
use crate::select::map_leaf_fields;
use crate::uuids;

/// The logical types of one column.
pub(super) struct Annotations {
    /// The column as it is encoded.
    pub field: Field,
    leaves: Vec<Option<LogicalType>>,
}

impl Annotations {
    pub fn new(field: &Field, compatibility: Compatibility) -> Self {
        let mut leaves = Vec::new();
        let field = map_leaf_fields(field, &mut |leaf| {
            let plain = Logical::unmark(leaf.clone());
            let (annotation, encoded) = match Logical::of(leaf) {
                _ if compatibility == Compatibility::Hive => (None, plain),
                Some(Logical::Json) => (Some(LogicalType::Json), plain),
                Some(Logical::Uuid) => {
                    let bytes = plain.with_data_type(DataType::FixedSizeBinary(uuids::BYTES));
                    (Some(LogicalType::Uuid), bytes)
                }
                _ => (None, plain),
            };
            leaves.push(annotation);
            encoded
        });
        Self { field, leaves }
    }

    /// `stored`, which is the plain type for [`Self::field`], with its annotations.
    pub fn add_to(&self, stored: &TypePtr) -> parquet::errors::Result<TypePtr> {
        annotated(stored, &mut self.leaves.iter())
    }

    pub fn encode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if !self.leaves.contains(&Some(LogicalType::Uuid)) {
            return Ok(array.clone());
        }
        let mut leaves = self.leaves.iter();
        map_arrays(array, &mut Vec::new(), &mut |leaf, _| match leaves.next() {
            Some(Some(LogicalType::Uuid)) => uuids::to_bytes(leaf.as_string()),
            _ => Ok(leaf.clone()),
        })
    }
}

fn annotated<'a>(
    stored: &TypePtr,
    leaves: &mut impl Iterator<Item = &'a Option<LogicalType>>,
) -> parquet::errors::Result<TypePtr> {
    match stored.as_ref() {
        Type::GroupType { basic_info, fields } => {
            let fields: Result<_, _> = fields.iter().map(|it| annotated(it, leaves)).collect();
            Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields: fields? }))
        }
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let Some(Some(annotation)) = leaves.next() else { return Ok(stored.clone()) };
            let leaf = Type::primitive_type_builder(basic_info.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_length(*type_length)
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .with_logical_type(Some(annotation.clone()));
            Ok(Arc::new(leaf.build()?))
        }
    }
}
