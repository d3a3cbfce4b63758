//! Changes the values inside lists, maps and structs, and finds the rows of those that fail.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datax_arrow_engine::{Rejection, Result};

/// The values that cannot go on, by their position, and why.
pub(super) type Faults = Vec<(usize, &'static str)>;

/// Takes the faults of one column out, as the rejections of their rows.
pub(super) fn rejections(faults: &mut Faults, column: usize) -> impl Iterator<Item = Rejection> {
    let rejection = move |(row, reason): (usize, &str)| Rejection {
        row,
        column: Some(column),
        reason: reason.to_owned(),
    };
    faults.drain(..).map(rejection)
}

/// Whether `data_type` is a timestamp or holds one.
pub(super) fn has_timestamp(data_type: &DataType) -> bool {
    let mut found = false;
    super::select::map_leaves(data_type, &mut |leaf| {
        found |= matches!(leaf, DataType::Timestamp(..));
        leaf.clone()
    });
    found
}

/// `array` with each leaf replaced, in the order of a file's columns. `leaf` reports faults by
/// their position in its array. They are added to `faults` by their row in `array`.
pub(super) fn map_arrays(
    array: &ArrayRef,
    faults: &mut Faults,
    leaf: &mut dyn FnMut(&ArrayRef, &mut Faults) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (mut found, nulls) = (Faults::new(), array.nulls().cloned());
    let mapped: ArrayRef = match array.data_type() {
        DataType::Struct(fields) => {
            let (mut new_fields, mut parts) = (Vec::new(), Vec::new());
            for (field, part) in fields.iter().zip(array.as_struct().columns()) {
                let part = map_arrays(part, &mut found, leaf)?;
                new_fields.push(retyped(field, &part));
                parts.push(part);
            }
            let fields = new_fields.into();
            Arc::new(StructArray::try_new_with_length(fields, parts, nulls, array.len())?)
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, items) =
                map_items(list.offsets(), list.values(), &mut found, |items, faults| {
                    map_arrays(items, faults, leaf)
                })?;
            Arc::new(ListArray::try_new(retyped(item, &items), offsets, items, nulls)?)
        }
        DataType::Map(entry, is_sorted) => {
            let map = array.as_map();
            let entries: ArrayRef = Arc::new(map.entries().clone());
            let (offsets, entries) =
                map_items(map.offsets(), &entries, &mut found, |items, faults| {
                    map_arrays(items, faults, leaf)
                })?;
            let (entry, entries) = (retyped(entry, &entries), entries.as_struct().clone());
            Arc::new(MapArray::try_new(entry, offsets, entries, nulls, *is_sorted)?)
        }
        _ => leaf(array, &mut found)?,
    };
    // What lies under a null is no value.
    faults.extend(found.into_iter().filter(|(row, _)| array.is_valid(*row)));
    Ok(mapped)
}

/// Maps the items that `offsets` use, and gives offsets that start at the first of them.
pub(super) fn map_items(
    offsets: &OffsetBuffer<i32>,
    items: &ArrayRef,
    faults: &mut Faults,
    map: impl FnOnce(&ArrayRef, &mut Faults) -> Result<ArrayRef>,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets = OffsetBuffer::<i32>::from_lengths(offsets.lengths());
    let mut found = Faults::new();
    let items = map(&items.slice(start, end - start), &mut found)?;
    for (item, reason) in found {
        faults.push((offsets.partition_point(|start| *start as usize <= item) - 1, reason));
    }
    Ok((offsets, items))
}

fn retyped(field: &Field, array: &ArrayRef) -> FieldRef {
    Arc::new(field.clone().with_data_type(array.data_type().clone()))
}
