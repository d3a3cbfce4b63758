//! Copies strings out of the pages that they were decoded in.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN,
    StringArray,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{ByteViewType, DataType};
use datax_arrow_engine::convert::copy_cells;
use datax_arrow_engine::{BATCH_BYTES, Error, Result};

/// The same values without views.
pub(super) fn without_views(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Utf8View => {
            let (offsets, values) = end_to_end(array.as_string_view())?;
            // SAFETY: each value is one of a valid array of text, and the offsets are its bounds.
            Arc::new(unsafe { StringArray::new_unchecked(offsets, values, nulls) })
        }
        DataType::BinaryView => {
            let (offsets, values) = end_to_end(array.as_binary_view())?;
            Arc::new(BinaryArray::try_new(offsets, values, nulls)?)
        }
        _ => array.clone(),
    })
}

/// A value that is a batch by itself stays where it is.
fn end_to_end<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
) -> Result<(OffsetBuffer<i32>, Buffer)> {
    let (views, pages) = (array.views(), array.data_buffers());
    let (mut offsets, mut end, mut longest) = (vec![0; views.len() + 1], 0, 0);
    for (row, (offset, view)) in offsets[1..].iter_mut().zip(views).enumerate() {
        let length = *view as u32 as usize * usize::from(array.is_valid(row));
        (end, longest) = (end + length, longest.max(length));
        *offset = end as i32;
    }
    i32::try_from(end).map_err(|_| Error::new("a batch holds more than 2 GiB of text"))?;
    let values = if views.len() == 1 && end > BATCH_BYTES {
        let view = ByteView::from(views[0]);
        pages[view.buffer_index as usize].slice_with_length(view.offset as usize, end)
    } else {
        let bytes_from = |row: usize| match ByteView::from(views[row]) {
            _ if offsets[row + 1] - offsets[row] <= MAX_INLINE_VIEW_LEN as i32 => {
                &views.inner()[16 * row + 4..]
            }
            view => &pages[view.buffer_index as usize][view.offset as usize..],
        };
        copy_cells(&offsets, longest, bytes_from).into()
    };
    Ok((OffsetBuffer::new(offsets.into()), values))
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, StringViewArray};
    use arrow::compute::{cast, nullif};

    use super::*;

    #[test]
    fn the_values_are_those_of_arrows_own_cast() {
        let mut random = fastrand::Rng::with_seed(13);
        for round in 0..500 {
            let (rows, longest) =
                if round == 0 { (1, 1 << 20) } else { (random.usize(1..40), random.usize(..30)) };
            let value = |_| Some("杭a".repeat(random.usize(longest / 2..=longest)));
            let texts = StringViewArray::from_iter((0..rows).map(value));
            let hidden = BooleanArray::from_iter((0..rows).map(|row| Some(row % 5 == 3)));
            let texts = nullif(&texts, &hidden).unwrap().slice(rows / 3, rows - rows / 3);
            let bytes = cast(&texts, &DataType::BinaryView).unwrap();
            for (views, plain) in [(texts, DataType::Utf8), (bytes, DataType::Binary)] {
                let copied = without_views(&views).unwrap();
                copied.to_data().validate_full().unwrap();
                assert_eq!(&copied, &cast(&views, &plain).unwrap());
            }
        }
    }
}
