//! Encodes the columns of one stripe, each a group of rows at a time.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, new_empty_array};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int64Type};
use datax_arrow_engine::{Error, Result};
use indexmap::IndexSet;

use super::statistics::Summary;
use super::stream::{Stream, compressed};
use super::timestamps;
use crate::block_codec::BlockCodec;
use crate::orc::integers::encode_decimal;
use crate::orc::proto::{ColumnEncoding, RowIndex, RowIndexEntry, encoding, stream};

/// The streams of a column, each with its kind.
type Streams = Vec<(u32, Stream)>;

/// A column's number, the kind of a stream, and its bytes.
type Stored = (u32, u32, Vec<u8>);

pub(super) struct StripeEncoder {
    codec: Option<BlockCodec>,
    pub indexes: Vec<Stored>,
    pub streams: Vec<Stored>,
    pub encodings: Vec<ColumnEncoding>,
    pub summaries: Vec<Summary>,
}

impl StripeEncoder {
    pub fn new(codec: Option<BlockCodec>) -> Self {
        let (indexes, streams, encodings, summaries) = Default::default();
        Self { codec, indexes, streams, encodings, summaries }
    }

    /// Adds a column, given as one array for each group of rows, and then its parts.
    pub fn column(&mut self, groups: Vec<ArrayRef>) -> Result<()> {
        let id = self.encodings.len() as u32;
        let mut positions = vec![Vec::new(); groups.len()];
        if groups.iter().any(|group| group.null_count() > 0) {
            let mut present = Stream::new(self.codec);
            for (group, positions) in groups.iter().zip(&mut positions) {
                let nulls = group.nulls();
                present.booleans(
                    positions,
                    (0..group.len()).map(|row| nulls.is_none_or(|n| n.is_valid(row))),
                )?;
            }
            self.streams.push((id, stream::PRESENT, present.finish()?));
        }
        let have_nulls: Vec<bool> = groups.iter().map(|group| group.null_count() > 0).collect();
        let groups = groups.into_iter().map(values).collect::<Result<Vec<_>>>()?;

        let (encoding, streams) = self.encode(&groups, &mut positions)?;
        self.encodings.push(encoding);
        for (kind, stream) in streams {
            self.streams.push((id, kind, stream.finish()?));
        }
        let (mut all, mut entries) = (Summary::default(), Vec::new());
        for ((group, has_null), positions) in groups.iter().zip(have_nulls).zip(positions) {
            let summary = Summary::of(group, has_null);
            entries.push(RowIndexEntry { positions, statistics: Some(summary.statistics()) });
            all.merge(&summary);
        }
        self.summaries.push(all);
        self.indexes.push((id, stream::ROW_INDEX, compressed(self.codec, &RowIndex { entries })?));

        // Each part is let go of once it is encoded.
        let mut parts: Vec<_> = groups.into_iter().map(|group| parts(&group).into_iter()).collect();
        while let Some(part) = parts.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>() {
            self.column(part)?;
        }
        Ok(())
    }

    fn encode(
        &self,
        groups: &[ArrayRef],
        positions: &mut [Vec<u64>],
    ) -> Result<(ColumnEncoding, Streams)> {
        use DataType::*;
        let data_type = groups[0].data_type();
        if *data_type == Utf8
            && let Some(encoded) = self.dictionary(groups, positions)?
        {
            return Ok(encoded);
        }
        let (mut data, mut second) = (Stream::new(self.codec), Stream::new(self.codec));
        for (group, at) in groups.iter().zip(positions) {
            match data_type {
                Boolean => data.booleans(at, group.as_boolean().values().iter())?,
                Int8 => {
                    data.small_integers(at, group.as_primitive::<Int8Type>().values().inner())?
                }
                Int64 | Date32 => data.integers(
                    at,
                    cast(group, &Int64)?.as_primitive::<Int64Type>().values(),
                    true,
                )?,
                Float32 => data.bytes(at, |out| {
                    out.extend(
                        group
                            .as_primitive::<Float32Type>()
                            .values()
                            .iter()
                            .flat_map(|v| v.to_le_bytes()),
                    );
                })?,
                Float64 => data.bytes(at, |out| {
                    out.extend(
                        group
                            .as_primitive::<Float64Type>()
                            .values()
                            .iter()
                            .flat_map(|v| v.to_le_bytes()),
                    );
                })?,
                Utf8 | Binary => {
                    let strings: BinaryArray = cast(group, &Binary)?.as_binary().clone();
                    let offsets = strings.value_offsets();
                    let used = offsets[0] as usize..offsets[strings.len()] as usize;
                    data.bytes(at, |out| out.extend_from_slice(&strings.value_data()[used]))?;
                    second.integers(at, &lengths(offsets), false)?;
                }
                Decimal128(_, scale) => {
                    let values = group.as_primitive::<Decimal128Type>();
                    values.validate_decimal_precision(values.precision()).map_err(|error| {
                        Error::new(error)
                            .help("give the column a wider decimal type in the writer's `column`")
                    })?;
                    data.bytes(at, |out| {
                        values.values().iter().for_each(|value| encode_decimal(*value, out))
                    })?;
                    second.integers(at, &vec![i64::from(*scale); group.len()], true)?;
                }
                Timestamp(..) => {
                    let (seconds, nanos) = timestamps::encode(group);
                    data.integers(at, &seconds, true)?;
                    second.integers(at, &nanos, false)?;
                }
                List(_) => {
                    second.integers(at, &lengths(group.as_list::<i32>().offsets()), false)?
                }
                Map(..) => second.integers(at, &lengths(group.as_map().offsets()), false)?,
                _ => {}
            }
        }
        let (kind, streams) = match data_type {
            Struct(_) => (encoding::DIRECT, vec![]),
            Boolean | Int8 | Float32 | Float64 => (encoding::DIRECT, vec![(stream::DATA, data)]),
            Int64 | Date32 => (encoding::DIRECT_V2, vec![(stream::DATA, data)]),
            List(_) | Map(..) => (encoding::DIRECT_V2, vec![(stream::LENGTH, second)]),
            Utf8 | Binary => {
                (encoding::DIRECT_V2, vec![(stream::DATA, data), (stream::LENGTH, second)])
            }
            _ => (encoding::DIRECT_V2, vec![(stream::DATA, data), (stream::SECONDARY, second)]),
        };
        Ok((ColumnEncoding { kind: Some(kind), dictionary_size: None }, streams))
    }

    /// Gives up as soon as a group shows that most values are new.
    fn dictionary(
        &self,
        groups: &[ArrayRef],
        positions: &mut [Vec<u64>],
    ) -> Result<Option<(ColumnEncoding, Streams)>> {
        let (mut entries, mut numbered, mut count) = (IndexSet::<&str>::new(), Vec::new(), 0);
        for group in groups {
            let values = group.as_string::<i32>().iter().flatten();
            numbered
                .push(values.map(|value| entries.insert_full(value).0 as u32).collect::<Vec<_>>());
            count += group.len();
            if 2 * entries.len() > count {
                return Ok(None);
            }
        }
        if entries.is_empty() {
            return Ok(None);
        }
        let mut sorted: Vec<usize> = (0..entries.len()).collect();
        sorted.sort_unstable_by_key(|number| entries[*number]);
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(number, rank)| ranks[*number] = rank);

        let [mut data, mut bytes, mut lengths] = [(); 3].map(|()| Stream::new(self.codec));
        for (numbers, at) in numbered.iter().zip(positions) {
            data.integers(
                at,
                &numbers.iter().map(|n| ranks[*n as usize]).collect::<Vec<_>>(),
                false,
            )?;
        }
        let sorted = || sorted.iter().map(|number| entries[*number]);
        bytes.bytes(&mut Vec::new(), |out| {
            sorted().for_each(|entry| out.extend_from_slice(entry.as_bytes()))
        })?;
        lengths.integers(
            &mut Vec::new(),
            &sorted().map(|entry| entry.len() as i64).collect::<Vec<_>>(),
            false,
        )?;
        let encoding = ColumnEncoding {
            kind: Some(encoding::DICTIONARY_V2),
            dictionary_size: Some(entries.len() as u32),
        };
        Ok(Some((
            encoding,
            vec![(stream::DATA, data), (stream::LENGTH, lengths), (stream::DICTIONARY_DATA, bytes)],
        )))
    }
}

fn lengths(offsets: &[i32]) -> Vec<i64> {
    offsets.windows(2).map(|two| i64::from(two[1] - two[0])).collect()
}

/// The values that are not null, in the widest type of their kind.
fn values(array: ArrayRef) -> Result<ArrayRef> {
    let array = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => filter(&array, &BooleanArray::new(nulls.inner().clone(), None))?,
        None => array,
    };
    Ok(match *array.data_type() {
        DataType::Int16 | DataType::Int32 => cast(&array, &DataType::Int64)?,
        DataType::Decimal64(precision, scale) => {
            cast(&array, &DataType::Decimal128(precision, scale))?
        }
        _ => array,
    })
}

/// What is said of a column without rows, and then of its parts. Readers expect each to have the
/// statistics of its type even so.
pub(super) fn empty_summaries(data_type: &DataType) -> Result<Vec<Summary>> {
    let empty = values(new_empty_array(data_type))?;
    let mut summaries = vec![Summary::of(&empty, false)];
    for part in parts(&empty) {
        summaries.extend(empty_summaries(part.data_type())?);
    }
    Ok(summaries)
}

/// The columns inside a nested one that has no nulls.
fn parts(array: &dyn Array) -> Vec<ArrayRef> {
    let used = |part: &ArrayRef, offsets: &[i32]| {
        part.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
    };
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().to_vec(),
        DataType::List(_) => {
            vec![used(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())]
        }
        DataType::Map(..) => {
            let map = array.as_map();
            vec![used(map.keys(), map.offsets()), used(map.values(), map.offsets())]
        }
        _ => Vec::new(),
    }
}
