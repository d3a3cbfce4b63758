//! Decodes one column of a stripe: its nulls, and its parts if it is nested.
//!
//! A stream has no entry for a null, nor for any part of one. So a column decodes the values that
//! are there, and then spreads them over its rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, Fields};
use datax_arrow_engine::Result;

use super::error::corrupt;
use super::stream::Runs;
use super::stripe::StripeParts;
use super::values::{Values, offsets, total};
use crate::leaves::Faults;
use crate::orc::proto::stream;

pub(super) struct Column {
    data_type: DataType,
    present: Option<Runs<bool>>,
    shape: Shape,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each column")]
enum Shape {
    Flat(Values),
    Struct(Vec<Column>),
    /// A list has one part, and a map two.
    Repeated(Runs<i64>, Vec<Column>),
}

impl Column {
    pub fn new(id: u32, data_type: &DataType, stripe: &mut StripeParts<'_>) -> Result<Self> {
        let ids = &stripe.types[id as usize].subtypes;
        let mut parts = |fields: &Fields| {
            let part = |(id, field): (&u32, &FieldRef)| Self::new(*id, field.data_type(), stripe);
            ids.iter().zip(fields).map(part).collect::<Result<Vec<_>>>()
        };
        let shape = match (data_type, repeated_fields(data_type)) {
            (DataType::Struct(fields), _) => Shape::Struct(parts(fields)?),
            (_, Some(fields)) => {
                let parts = parts(&fields)?;
                Shape::Repeated(stripe.integers(id, stream::LENGTH, false)?, parts)
            }
            _ => Shape::Flat(Values::new(id, data_type, stripe)?),
        };
        let present =
            stripe.streams.remove(&(id, stream::PRESENT)).filter(|stream| !stream.is_empty());
        Ok(Self { data_type: data_type.clone(), present: present.map(Runs::booleans), shape })
    }

    /// About the bytes of the next `rows`, or something above `limit`.
    fn size(&mut self, rows: usize, limit: usize) -> Result<usize> {
        let own = rows.saturating_mul(self.data_type.primitive_width().unwrap_or(4).max(8));
        if own > limit {
            return Ok(own);
        }
        let count = match &mut self.present {
            Some(present) => present.peek(rows)?.iter().filter(|is_there| **is_there).count(),
            None => rows,
        };
        Ok(own.saturating_add(match &mut self.shape {
            Shape::Flat(values) => values.extra_bytes(count)?,
            Shape::Struct(parts) => size_of_all(parts, count, limit)?,
            Shape::Repeated(lengths, parts) => {
                size_of_all(parts, total(lengths.peek(count)?), limit)?
            }
        }))
    }

    /// The next `rows`, whose size has been checked.
    pub fn read(&mut self, rows: usize, faults: &mut Faults) -> Result<ArrayRef> {
        let present = self.present.as_mut().map(|present| present.take(rows)).transpose()?;
        let nulls = present.map(|bits| NullBuffer::new(BooleanBuffer::from(bits)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let earlier = faults.len();
        let mut read_all = |parts: &mut [Self], count| -> Result<Vec<_>> {
            parts.iter_mut().map(|part| part.read(count, faults)).collect()
        };
        let dense: ArrayRef = match (&mut self.shape, &self.data_type) {
            (Shape::Struct(parts), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    read_all(parts, count)?,
                    None,
                    count,
                )?)
            }
            (Shape::Repeated(lengths, parts), data_type) => {
                let offsets = offsets(lengths.take(count)?)?;
                let parts = read_all(parts, offsets[count] as usize)?;
                for (at, _) in &mut faults[earlier..] {
                    *at = offsets.partition_point(|start| *start as usize <= *at) - 1;
                }
                repeated(data_type, offsets, parts)?
            }
            (Shape::Flat(values), data_type) => values.read(count, data_type, faults)?,
            _ => return Err(corrupt("a column is not of its type")),
        };
        let Some(nulls) = nulls else { return Ok(dense) };
        if faults.len() > earlier {
            let rows: Vec<usize> = nulls.valid_indices().collect();
            faults[earlier..].iter_mut().for_each(|(at, _)| *at = rows[*at]);
        }
        spread(&dense, nulls)
    }
}

pub(super) fn size_of_all<'a>(
    columns: impl IntoIterator<Item = &'a mut Column>,
    rows: usize,
    limit: usize,
) -> Result<usize> {
    let mut sum = 0usize;
    for column in columns {
        let Some(room) = limit.checked_sub(sum) else { break };
        sum = sum.saturating_add(column.size(rows, room)?);
    }
    Ok(sum)
}

/// The item of a list, or the key and the value of a map.
fn repeated_fields(data_type: &DataType) -> Option<Fields> {
    match data_type {
        DataType::List(item) => Some([item.clone()].into()),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) => Some(pair.clone()),
            _ => None,
        },
        _ => None,
    }
}

fn repeated(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    mut parts: Vec<ArrayRef>,
) -> Result<ArrayRef> {
    let fields = repeated_fields(data_type).unwrap_or_default();
    Ok(match data_type {
        DataType::Map(entry, _) => {
            let entries = StructArray::try_new(fields, parts, None).map_err(corrupt)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, None, false)?)
        }
        _ => Arc::new(ListArray::try_new(fields[0].clone(), offsets, parts.remove(0), None)?),
    })
}

/// Puts the values into the rows that are not null.
fn spread(dense: &dyn Array, nulls: NullBuffer) -> Result<ArrayRef> {
    if dense.is_empty() {
        return Ok(arrow::array::new_null_array(dense.data_type(), nulls.len()));
    }
    let mut indices = vec![0; nulls.len()];
    nulls.valid_indices().zip(0..).for_each(|(row, index)| indices[row] = index);
    Ok(take(dense, &UInt32Array::new(indices.into(), Some(nulls)), None)?)
}
