//! The loops that turn a column of text cells into an array.

use std::ops::Range;

use arrow::array::{
    Array, ArrayData, ArrayRef, BinaryArray, BooleanBufferBuilder, StringArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType};

use super::Rejects;
use crate::{Error, Result};

/// A column of text cells that lie in one buffer.
#[expect(clippy::len_without_is_empty, reason = "implementers should have little to write")]
pub trait Cells {
    /// The number of cells.
    fn len(&self) -> usize;

    /// The buffer. Parsing is fastest where it goes on for 32 bytes after a cell.
    fn bytes(&self) -> &[u8];

    /// Where a cell is in the buffer, or `None` for a null.
    fn span(&self, row: usize) -> Option<Range<usize>>;
}

impl<T: ByteArrayType<Offset = i32>> Cells for arrow::array::GenericByteArray<T> {
    fn len(&self) -> usize {
        Array::len(self)
    }

    fn bytes(&self) -> &[u8] {
        self.value_data()
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Option<Range<usize>> {
        let offsets = self.value_offsets();
        self.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize)
    }
}

/// A null buffer that exists only from the first null on.
pub(super) struct Nulls {
    length: usize,
    valid: Option<BooleanBufferBuilder>,
}

impl Nulls {
    pub fn new(length: usize) -> Self {
        Self { length, valid: None }
    }

    #[inline(never)]
    pub fn set(&mut self, row: usize) {
        let valid = self.valid.get_or_insert_with(|| {
            let mut valid = BooleanBufferBuilder::new(self.length);
            valid.append_n(self.length, true);
            valid
        });
        valid.set_bit(row, false);
    }

    pub fn finish(self) -> Option<NullBuffer> {
        self.valid.map(|mut valid| NullBuffer::new(valid.finish()))
    }
}

/// Reads each cell with `fast`, which sees the whole buffer, or else with `exact`.
#[inline(always)]
pub(super) fn read_each<C: Cells, T: Default>(
    cells: &C,
    rejects: &mut Rejects<'_>,
    fast: impl Fn(&[u8], Range<usize>) -> Option<T>,
    exact: &dyn Fn(&[u8]) -> Result<T, String>,
) -> (Vec<T>, Option<NullBuffer>) {
    #[cold]
    #[inline(never)]
    fn slowly<T: Default>(
        (row, text): (usize, &[u8]),
        exact: &dyn Fn(&[u8]) -> Result<T, String>,
        nulls: &mut Nulls,
        rejects: &mut Rejects<'_>,
    ) -> T {
        exact(text).unwrap_or_else(|why| {
            rejects.add(row, text, why);
            nulls.set(row);
            T::default()
        })
    }

    let (bytes, mut nulls) = (cells.bytes(), Nulls::new(cells.len()));
    let mut values: Vec<T> = std::iter::repeat_with(T::default).take(cells.len()).collect();
    for (row, value) in values.iter_mut().enumerate() {
        match cells.span(row) {
            Some(span) => {
                *value = match fast(bytes, span.clone()) {
                    Some(value) => value,
                    None => slowly((row, &bytes[span]), exact, &mut nulls, rejects),
                }
            }
            None => nulls.set(row),
        }
    }
    (values, nulls.finish())
}

pub(super) fn primitive_array<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

fn check_size(bytes: usize) -> Result<()> {
    match i32::try_from(bytes) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::new("one column of one batch holds more than 2 GiB of text")),
    }
}

/// Copies the cells end to end.
pub(super) fn gather<C: Cells>(cells: &C) -> Result<BinaryArray> {
    let (mut nulls, mut end, mut longest) = (Nulls::new(cells.len()), 0, 0);
    let (mut offsets, mut starts) = (vec![0; cells.len() + 1], vec![0; cells.len()]);
    for (row, (offset, start)) in offsets[1..].iter_mut().zip(&mut starts).enumerate() {
        match cells.span(row) {
            Some(span) => {
                let length = span.end - span.start;
                (*start, end, longest) = (span.start, end + length, longest.max(length));
            }
            None => nulls.set(row),
        }
        *offset = end as i32;
    }
    check_size(end)?;
    let values = copy_cells(&offsets, longest, |row| &cells.bytes()[starts[row]..]);
    Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls.finish())?)
}

/// Lays cells end to end, at `offsets`. `from` gives a row's bytes, and any that follow them.
#[inline(always)]
pub fn copy_cells<'a>(
    offsets: &[i32],
    longest: usize,
    from: impl Fn(usize) -> &'a [u8],
) -> Vec<u8> {
    /// Most cells are short, and a copy of fixed size is a few instructions with no branch.
    #[inline(never)]
    fn in_windows<'a, const WIDE: usize>(
        offsets: &[i32],
        from: impl Fn(usize) -> &'a [u8],
    ) -> Vec<u8> {
        let size = offsets[offsets.len() - 1] as usize;
        let mut values = vec![0; size + WIDE];
        for (row, &[start, end]) in offsets.array_windows().enumerate() {
            let (room, length) = (&mut values[start as usize..], (end - start) as usize);
            match from(row).first_chunk::<WIDE>() {
                Some(wide) if length <= WIDE => room[..WIDE].copy_from_slice(wide),
                _ => room[..length].copy_from_slice(&from(row)[..length]),
            }
        }
        values.truncate(size);
        values
    }

    match longest {
        ..=8 => in_windows::<8>(offsets, from),
        9..=16 => in_windows::<16>(offsets, from),
        17..=32 => in_windows::<32>(offsets, from),
        _ => in_windows::<48>(offsets, from),
    }
}

/// The same values as text, sharing their buffer, if all of them are UTF-8.
pub(super) fn as_text(array: &BinaryArray) -> Option<StringArray> {
    let (offsets, values, nulls) = array.clone().into_parts();
    let is_text = values.is_ascii()
        || simdutf8::basic::from_utf8(&values)
            .is_ok_and(|text| offsets.iter().all(|at| text.is_char_boundary(*at as usize)));
    // SAFETY: the parts come from a valid array, and the buffer is UTF-8 that is cut only between
    // characters.
    is_text.then(|| unsafe { StringArray::new_unchecked(offsets, values, nulls) })
}

/// Builds a column of bytes by calling `write` for each row that is not null. A row for which it
/// returns false becomes null.
#[inline(always)]
pub(super) fn write_each(
    length: usize,
    nulls: Option<&NullBuffer>,
    usual_size: usize,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> bool,
) -> Result<BinaryArray> {
    let mut values = Vec::with_capacity(length * usual_size + 8);
    let (mut offsets, mut refused) = (vec![0; length + 1], Nulls::new(length));
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        let start = values.len();
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) && !write(row, &mut values) {
            values.truncate(start);
            refused.set(row);
        }
        *offset = values.len() as i32;
    }
    check_size(values.len())?;
    let nulls = NullBuffer::union(nulls, refused.finish().as_ref());
    Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls)?)
}

/// Builds a column of bytes from what `write` makes of each cell, or rejects the cell.
#[inline(always)]
pub(super) fn rewrite_each<C: Cells>(
    cells: &C,
    rejects: &mut Rejects<'_>,
    write: impl Fn(&[u8], &mut Vec<u8>) -> Result<(), String>,
) -> Result<BinaryArray> {
    write_each(cells.len(), None, 8, |row, out| {
        cells.span(row).is_some_and(|span| {
            let text = &cells.bytes()[span];
            write(text, out).map_err(|why| rejects.add(row, text, why)).is_ok()
        })
    })
}

/// The text that [`write_each`] or [`rewrite_each`] built.
pub(super) fn into_text(array: BinaryArray) -> Result<StringArray> {
    as_text(&array).ok_or_else(|| Error::new("a conversion made text that is not UTF-8"))
}
