//! Cuts batches by the bytes of their values, however unevenly these are spread over the rows.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{ArrowNativeType, DataType};

/// About the bytes that the values of `array` take when laid out one after another.
pub(super) fn value_bytes(array: &dyn Array) -> usize {
    bytes_of_rows(array, 0..array.len())
}

fn bytes_of_rows(array: &dyn Array, rows: Range<usize>) -> usize {
    fn span<O: ArrowNativeType>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    let lengths = |views: &[u128]| views[rows.clone()].iter().map(|v| *v as u32 as usize).sum();
    let content = match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().offsets(), &rows).len(),
        DataType::Binary => span(array.as_binary::<i32>().offsets(), &rows).len(),
        DataType::Utf8View => lengths(array.as_string_view().views()),
        DataType::BinaryView => lengths(array.as_binary_view().views()),
        DataType::FixedSizeBinary(width) => *width as usize * rows.len(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            bytes_of_rows(list.values(), span(list.offsets(), &rows))
        }
        DataType::Map(..) => {
            bytes_of_rows(array.as_map().entries(), span(array.as_map().offsets(), &rows))
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|c| bytes_of_rows(c, rows.clone())).sum()
        }
        _ => 0,
    };
    content + array.data_type().primitive_width().unwrap_or(4) * rows.len()
}

/// The rows of `records` in order, in slices that keep to both limits or have a single row.
pub(super) fn slices(
    records: &RecordBatch,
    max_rows: usize,
    max_bytes: usize,
) -> impl Iterator<Item = RecordBatch> {
    let mut start = 0;
    let mut length = max_rows;
    std::iter::from_fn(move || {
        length = length.saturating_mul(2).min(max_rows).min(records.num_rows() - start);
        let bytes = |length: usize| -> usize {
            records.columns().iter().map(|c| bytes_of_rows(c, start..start + length)).sum()
        };
        while length > 1 && bytes(length) > max_bytes {
            length = length.div_ceil(2);
        }
        start += length;
        (length > 0).then(|| records.slice(start - length, length))
    })
}
