//! Gives the lists, maps and structs of one file the type that holds those of all files.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::DataType;
use datax_arrow_engine::convert::Converter;
use datax_arrow_engine::{Result, Want};

use super::types::member;
use crate::leaves::{Faults, map_items};

/// The members of structs go by their names, and those that `array` lacks are null.
pub(super) fn reshape(array: &ArrayRef, to: &DataType, faults: &mut Faults) -> Result<ArrayRef> {
    let (mut found, nulls) = (Faults::new(), array.nulls().cloned());
    let reshaped: ArrayRef = match (array.data_type(), to) {
        (own, _) if own == to => array.clone(),
        (DataType::Struct(own), DataType::Struct(fields)) => {
            let mut parts = Vec::new();
            for field in fields {
                parts.push(match member(own, field.name(), fields) {
                    Some(at) => {
                        reshape(array.as_struct().column(at), field.data_type(), &mut found)?
                    }
                    None => new_null_array(field.data_type(), array.len()),
                });
            }
            Arc::new(StructArray::try_new_with_length(fields.clone(), parts, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let (offsets, items) =
                map_items(list.offsets(), list.values(), &mut found, |items, faults| {
                    reshape(items, item.data_type(), faults)
                })?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) => {
            let map = array.as_map();
            let entries: ArrayRef = Arc::new(map.entries().clone());
            let (offsets, entries) =
                map_items(map.offsets(), &entries, &mut found, |entries, faults| {
                    reshape(entries, entry.data_type(), faults)
                })?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls,
                *is_sorted,
            )?)
        }
        _ => {
            let records = RecordBatch::try_from_iter_with_nullable([("", array.clone(), true)])?;
            let converter = Converter::new(
                records.schema_ref(),
                &[Want::Exactly(to.clone())],
                &Arc::default(),
            )?;
            let (converted, rejections) = converter.convert(&records)?;
            let reason = "a nested value does not fit the type that it has in other files";
            found.extend(rejections.iter().map(|rejection| (rejection.row, reason)));
            converted.column(0).clone()
        }
    };
    faults.extend(found.into_iter().filter(|(row, _)| array.is_valid(*row)));
    Ok(reshaped)
}
