//! Values of a fixed width: integers, floats, decimals, dates and timestamps.

use std::cmp::Ordering;

use arrow::array::Array;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ToByteSlice;
use datax_arrow_engine::Result;
use parquet::data_type::FixedLenByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::column::{DictionarySize, Plain, Values};
use super::dictionary::NumberDictionary;
use super::footer::in_type_order;
use super::key::Number;

const NANOS_PER_DAY: i64 = 86_400_000_000_000;
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// How a number is laid out in the file.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// As in memory.
    Native,
    /// The last so many bytes of the big-endian form: a fixed-length decimal.
    BigEndian(usize),
    /// Ticks since 1970, of so many nanoseconds each, as nanoseconds of the day and the Julian day.
    Int96(i64),
}

/// Gets at the numbers of an array without nulls.
pub(super) type Extract<T> = fn(&dyn Array) -> Result<ScalarBuffer<T>>;

pub(super) struct Numbers<T: Number> {
    extract: Extract<T>,
    layout: Layout,
    dictionary: NumberDictionary<T>,
    dictionary_bytes: usize,
    range: Option<(T, T)>,
    nans: u64,
}

impl<T: Number> Numbers<T> {
    pub fn new(extract: Extract<T>, layout: Layout, dictionary_bytes: usize) -> Self {
        let dictionary = NumberDictionary::new(dictionary_bytes);
        Self { extract, layout, dictionary, dictionary_bytes, range: None, nans: 0 }
    }

    fn width(&self) -> usize {
        match self.layout {
            Layout::Native => size_of::<T>(),
            Layout::BigEndian(width) => width,
            Layout::Int96(_) => 12,
        }
    }

    fn append(&mut self, values: &[T], out: &mut Vec<u8>) {
        let Some(first) = values.first() else { return };
        // Both of these are total orders, with -0.0 below 0.0.
        let widen = |(least, most): (T, T), value: &T| {
            let least = if value.is_lt(least) { *value } else { least };
            (least, if value.is_gt(most) { *value } else { most })
        };
        self.range = Some(values.iter().fold(self.range.unwrap_or((*first, *first)), widen));
        match self.layout {
            Layout::Native => out.extend_from_slice(values.to_byte_slice()),
            Layout::BigEndian(width) => values.iter().for_each(|value| {
                let end = out.len() + width;
                out.extend((value.wide() << (128 - 8 * width)).to_be_bytes());
                out.truncate(end);
            }),
            Layout::Int96(tick) => values.iter().for_each(|value| {
                let (ticks, per_day) = (value.wide() as i64, NANOS_PER_DAY / tick);
                let day = ticks.div_euclid(per_day) + JULIAN_DAY_OF_EPOCH;
                out.extend((ticks.rem_euclid(per_day) * tick).to_le_bytes());
                out.extend((day as i32).to_le_bytes());
            }),
        }
    }

    fn extract(&mut self, array: &dyn Array) -> Result<ScalarBuffer<T>> {
        let values = (self.extract)(array)?;
        self.nans +=
            values.iter().filter(|value| value.partial_cmp(value).is_none()).count() as u64;
        Ok(values)
    }
}

impl<T: Number> Values for Numbers<T> {
    fn write_plain(&mut self, array: &dyn Array, out: &mut Plain) -> Result<()> {
        let values = self.extract(array)?;
        self.append(&values, &mut out.bytes);
        Ok(())
    }

    fn index(&mut self, array: &dyn Array, indices: &mut [u32]) -> Result<usize> {
        let values = self.extract(array)?;
        self.dictionary.index(&values, indices);
        Ok(values.len() * self.width())
    }

    fn dictionary(&self) -> DictionarySize {
        let entries = self.dictionary.entries.len();
        DictionarySize { entries, bytes: entries * self.width(), memory: self.dictionary.memory() }
    }

    fn is_diverse(&self, seen: usize) -> bool {
        let entries = &self.dictionary.entries;
        // A rising key never comes back to an earlier value, and compresses well as it is.
        let rises = entries.len() > seen / 16
            && entries.is_sorted_by(|a, b| a.compare(*b) == Ordering::Less);
        rises || !self.dictionary.is_dense() && self.dictionary().is_mostly_distinct(seen)
    }

    fn drain_dictionary(&mut self, indices: Option<&[u32]>, out: &mut Plain) {
        let fresh = NumberDictionary::new(self.dictionary_bytes);
        let mut values = std::mem::replace(&mut self.dictionary, fresh).entries;
        if let Some(indices) = indices {
            values = indices.iter().map(|index| values[*index as usize]).collect();
        }
        self.append(&values, &mut out.bytes);
    }

    fn take_statistics(&mut self, nulls: u64) -> Option<Statistics> {
        let nans = std::mem::take(&mut self.nans);
        let (least, most) = self.range.take().unzip();
        match self.layout {
            Layout::Native => T::statistics(
                ValueStatistics::new(least, most, None, Some(nulls), false)
                    .with_nan_count(T::ZERO.integer().is_none().then_some(nans))
                    .with_backwards_compatible_min_max(T::ZERO.integer().is_some()),
            )
            .map(in_type_order),
            Layout::BigEndian(width) => {
                let bytes =
                    |v: T| FixedLenByteArray::from(v.wide().to_be_bytes()[16 - width..].to_vec());
                let (least, most) = (least.map(bytes), most.map(bytes));
                Some(Statistics::fixed_len_byte_array(least, most, None, Some(nulls), false))
            }
            Layout::Int96(_) => Some(Statistics::int96(None, None, None, Some(nulls), false)),
        }
    }
}
