//! Values of any length: text and bytes.

use arrow::array::{Array, AsArray};
use arrow::buffer::Buffer;
use datax_arrow_engine::Result;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::column::{DictionarySize, Plain, Values};
use super::dictionary::StringDictionary;
use super::group::SLICE_BYTES;

/// Statistics keep this much of a value.
const BOUND_BYTES: usize = 64;

/// Values up to this long are copied as one whole window, with no branch on their length.
const WINDOW: usize = 64;

pub(super) struct Strings {
    is_text: bool,
    dictionary: StringDictionary,
    range: Range,
}

impl Strings {
    pub fn new(is_text: bool) -> Self {
        Self { is_text, dictionary: StringDictionary::new(), range: Range::default() }
    }

    fn parts<'a>(&self, array: &'a dyn Array) -> (&'a [i32], &'a Buffer) {
        match self.is_text {
            true => (array.as_string().value_offsets(), array.as_string::<i32>().values()),
            false => (array.as_binary().value_offsets(), array.as_binary::<i32>().values()),
        }
    }

    fn append(&mut self, offsets: &[i32], data: &[u8], out: &mut Vec<u8>) {
        let mut at = out.len();
        out.resize(at + plain_size(offsets) + WINDOW, 0);
        let room = out.as_mut_slice();
        for &[start, end] in offsets.array_windows() {
            let (start, length) = (start as usize, (end - start) as usize);
            match data[start..].first_chunk::<WINDOW>() {
                Some(window) if length <= WINDOW => {
                    let target = &mut room[at..][..4 + WINDOW];
                    target[..4].copy_from_slice(&(length as u32).to_le_bytes());
                    target[4..].copy_from_slice(window);
                    if length < 8 || !self.range.surrounds(head(window)) {
                        self.range.include(&window[..length]);
                    }
                }
                _ => {
                    let value = &data[start..start + length];
                    room[at..at + 4].copy_from_slice(&(length as u32).to_le_bytes());
                    room[at + 4..at + 4 + length].copy_from_slice(value);
                    self.range.include(value);
                }
            }
            at += 4 + length;
        }
        out.truncate(at);
    }
}

fn plain_size(offsets: &[i32]) -> usize {
    (offsets[offsets.len() - 1] - offsets[0]) as usize + 4 * (offsets.len() - 1)
}

impl Values for Strings {
    fn write_plain(&mut self, array: &dyn Array, out: &mut Plain) -> Result<()> {
        match self.parts(array) {
            (&[start, end], data) if (end - start) as usize > SLICE_BYTES => {
                let value = data.slice_with_length(start as usize, (end - start) as usize);
                self.range.include(&value);
                out.bytes.extend((end - start).to_le_bytes());
                out.tail = Some(value);
            }
            (offsets, data) => self.append(offsets, data, &mut out.bytes),
        }
        Ok(())
    }

    fn index(&mut self, array: &dyn Array, indices: &mut [u32]) -> Result<usize> {
        let (offsets, data) = self.parts(array);
        self.dictionary.index(offsets, data, indices);
        Ok(plain_size(offsets))
    }

    fn dictionary(&self) -> DictionarySize {
        let offsets = &self.dictionary.offsets;
        let memory = self.dictionary.memory();
        DictionarySize { entries: offsets.len() - 1, bytes: plain_size(offsets), memory }
    }

    fn drain_dictionary(&mut self, indices: Option<&[u32]>, out: &mut Plain) {
        let StringDictionary { offsets, data, .. } =
            std::mem::replace(&mut self.dictionary, StringDictionary::new());
        match indices {
            None => self.append(&offsets, &data, &mut out.bytes),
            Some(indices) => indices.iter().for_each(|index| {
                self.append(&offsets[*index as usize..][..2], &data, &mut out.bytes);
            }),
        }
    }

    fn take_statistics(&mut self, nulls: u64) -> Option<Statistics> {
        let bounds = std::mem::take(&mut self.range).bounds;
        let is_exact = |value: &[u8]| value.len() <= BOUND_BYTES;
        let shortened = bounds.as_ref().and_then(|(least, most)| {
            let upper = if is_exact(most) { most.clone() } else { above(most, self.is_text)? };
            Some((ByteArray::from(prefix(least, self.is_text).to_vec()), ByteArray::from(upper)))
        });
        let bounds = bounds.filter(|_| shortened.is_some());
        let (least, most) = shortened.unzip();
        Some(Statistics::ByteArray(
            ValueStatistics::new(least, most, None, Some(nulls), false)
                .with_min_is_exact(bounds.as_ref().is_some_and(|(least, _)| is_exact(least)))
                .with_max_is_exact(bounds.as_ref().is_some_and(|(_, most)| is_exact(most))),
        ))
    }
}

/// The least and the greatest value so far, each cut one byte after [`BOUND_BYTES`].
#[derive(Default)]
struct Range {
    bounds: Option<(Vec<u8>, Vec<u8>)>,
    heads: (u64, u64),
}

impl Range {
    /// Whether every value that starts with `head` lies within the range.
    fn surrounds(&self, head: u64) -> bool {
        self.heads.0 < head && head < self.heads.1
    }

    #[inline(never)]
    fn include(&mut self, value: &[u8]) {
        if self.surrounds(head(value)) {
            return;
        }
        let value = &value[..value.len().min(BOUND_BYTES + 1)];
        let (least, most) = self.bounds.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
        if value < least.as_slice() {
            value.clone_into(least);
        } else if value > most.as_slice() {
            value.clone_into(most);
        }
        self.heads = (head(least), head(most));
    }
}

/// The first eight bytes, padded with zeros, as a number that sorts as they do.
#[inline]
fn head(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => value.iter().rev().fold(0, |head, byte| head >> 8 | u64::from(*byte) << 56),
    }
}

/// The start of `value` that statistics keep: for text, whole characters.
fn prefix(value: &[u8], is_text: bool) -> &[u8] {
    let start = &value[..value.len().min(BOUND_BYTES)];
    match is_text {
        true => start.utf8_chunks().next().map_or(&[], |chunk| chunk.valid().as_bytes()),
        false => start,
    }
}

/// A short value above all those that start as `value` does, if there is one.
fn above(value: &[u8], is_text: bool) -> Option<Vec<u8>> {
    let start = prefix(value, is_text);
    if is_text {
        let text = str::from_utf8(start).ok()?;
        let (at, next) =
            text.char_indices().rev().find_map(|(at, c)| Some((at, (c..=char::MAX).nth(1)?)))?;
        return Some(format!("{}{next}", &text[..at]).into_bytes());
    }
    let at = start.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&start[..at], &[start[at] + 1]].concat())
}
