//! Gives a column of one file the type that it has in all files, or in its table.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::DataType;
use datax_arrow_engine::convert::{Conventions, Converter};
use datax_arrow_engine::{Rejection, Result, Want};

use super::types::member;
use crate::leaves::{self, Faults, map_items};

/// `array`, which is the column at `index`, in the type `to`. A row that would change is rejected.
pub fn conform(
    array: &ArrayRef,
    to: &DataType,
    conventions: &Arc<Conventions>,
    (index, rejections): (usize, &mut Vec<Rejection>),
) -> Result<ArrayRef> {
    let mut faults = Faults::new();
    let array = reshape(array, to, conventions, &mut faults)?;
    rejections.extend(leaves::rejections(&mut faults, index));
    Ok(array)
}

/// The members of structs go by their names, and those that `array` lacks are null.
fn reshape(
    array: &ArrayRef,
    to: &DataType,
    conventions: &Arc<Conventions>,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let (mut found, nulls) = (Faults::new(), array.nulls().cloned());
    let reshaped: ArrayRef = match (array.data_type(), to) {
        (own, _) if own == to => array.clone(),
        (DataType::Struct(own), DataType::Struct(fields)) => {
            let mut parts = Vec::new();
            for field in fields {
                parts.push(match member(own, field.name(), fields) {
                    Some(at) => reshape(
                        array.as_struct().column(at),
                        field.data_type(),
                        conventions,
                        &mut found,
                    )?,
                    None => new_null_array(field.data_type(), array.len()),
                });
            }
            Arc::new(StructArray::try_new_with_length(fields.clone(), parts, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let (offsets, items) =
                map_items(list.offsets(), list.values(), &mut found, |items, faults| {
                    reshape(items, item.data_type(), conventions, faults)
                })?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) => {
            let map = array.as_map();
            let entries: ArrayRef = Arc::new(map.entries().clone());
            let (offsets, entries) =
                map_items(map.offsets(), &entries, &mut found, |entries, faults| {
                    reshape(entries, entry.data_type(), conventions, faults)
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
            let converter =
                Converter::new(records.schema_ref(), &[Want::Exactly(to.clone())], conventions)?;
            let (converted, rejections) = converter.convert(&records)?;
            let reason = "a value does not fit the type that the table or the other files have";
            found.extend(rejections.iter().map(|rejection| (rejection.row, reason)));
            converted.column(0).clone()
        }
    };
    faults.extend(found.into_iter().filter(|(row, _)| array.is_valid(*row)));
    Ok(reshaped)
}
