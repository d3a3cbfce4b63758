//! The counts and bounds of a data file, from its Parquet footer. Readers skip files by them, so a
//! bound that is not certain is left out.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::iceberg::spec::{DataFile, Metadata, Schema, Transform, Type, Value};

/// As in Iceberg's own library, so that the manifests of wide tables stay small.
const MOST_COLUMNS: usize = 100;
const BOUND_LENGTH: u32 = 16;

pub(super) fn describe(
    file: &mut DataFile,
    footer: &ParquetMetaData,
    schema: &Schema,
    table: &Metadata,
) {
    let groups = footer.row_groups();
    file.records = groups.iter().map(|group| group.num_rows() as u64).sum();
    file.split_offsets = groups.iter().map(|group| group.column(0).byte_range().0).collect();
    for (leaf, descriptor) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
        let (id, chunks) =
            (descriptor.self_type().get_basic_info().id(), groups.iter().map(|it| it.column(leaf)));
        let Some((at, column)) =
            schema.fields.iter().enumerate().find(|(_, column)| column.id == id)
        else {
            continue;
        };
        let own = table.property(&format!("write.metadata.metrics.column.{}", column.name));
        let usual = if at < MOST_COLUMNS { "truncate" } else { "none" };
        let mode = own
            .or(table.property("write.metadata.metrics.default"))
            .unwrap_or(usual)
            .to_lowercase();
        if mode == "none" {
            continue;
        }
        let count = |of: fn(&Statistics) -> Option<u64>| {
            chunks.clone().map(|it| of(it.statistics()?)).sum::<Option<u64>>()
        };
        file.column_sizes
            .insert(id, chunks.clone().map(|chunk| chunk.compressed_size() as u64).sum());
        file.value_counts.insert(id, file.records);
        file.null_counts.extend(count(Statistics::null_count_opt).map(|nulls| (id, nulls)));
        file.nan_counts.extend(count(nan_count).map(|nans| (id, nans)));
        if let Some((lower, upper)) = bounds(chunks, &column.kind).filter(|_| mode != "counts") {
            file.lower_bounds.insert(id, lower);
            file.upper_bounds.insert(id, upper);
        }
    }
}

fn nan_count(statistics: &Statistics) -> Option<u64> {
    match statistics {
        Statistics::Float(floats) => floats.nan_count_opt(),
        Statistics::Double(floats) => floats.nan_count_opt(),
        _ => None,
    }
}

fn bounds<'a>(
    chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
    kind: &Type,
) -> Option<(Vec<u8>, Vec<u8>)> {
    let (mut lowers, mut uppers) = (Vec::new(), Vec::new());
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        // Parquet's plain form is Iceberg's too, but for decimals that are stored as integers.
        let is_integer = matches!(statistics, Statistics::Int32(_) | Statistics::Int64(_));
        let stored = if is_integer { &Type::Long } else { kind };
        lowers.push(Value::decode(statistics.min_bytes_opt()?, stored)?);
        uppers.push(Value::decode(statistics.max_bytes_opt()?, stored)?);
    }
    let (lower, upper) = (lowers.into_iter().min()?, uppers.into_iter().max()?);
    match kind {
        // Readers disagree on how these sort.
        Type::Uuid => None,
        Type::Fixed(bytes) if *bytes > BOUND_LENGTH as i32 => None,
        Type::String | Type::Binary => Some((shortened(lower, kind)?, at_or_above(upper, kind)?)),
        _ => Some((lower.encode(kind), upper.encode(kind))),
    }
}

fn shortened(value: Value<'_>, kind: &Type) -> Option<Vec<u8>> {
    Some(Transform::Truncate(BOUND_LENGTH).apply(value, kind)?.encode(kind))
}

/// A short value that is no less than `value`, if there is one.
fn at_or_above(value: Value<'_>, kind: &Type) -> Option<Vec<u8>> {
    let mut short = shortened(value.clone(), kind)?;
    if short == value.encode(kind) {
        return Some(short);
    }
    if *kind == Type::Binary {
        short.truncate(short.iter().rposition(|byte| *byte < u8::MAX)? + 1);
        *short.last_mut()? += 1;
        return Some(short);
    }
    let mut text = String::from_utf8(short).ok()?;
    loop {
        if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
            text.push(next);
            return Some(text.into_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_bounds_still_enclose_their_value() {
        let (mut random, letters) =
            (fastrand::Rng::with_seed(2), ['a', '\u{D7FF}', '杭', char::MAX, char::MAX]);
        for _ in 0..3000 {
            let text: String =
                (0..random.usize(..24)).map(|_| letters[random.usize(..5)]).collect();
            let bytes: Vec<u8> = (0..random.usize(..24)).map(|_| random.u8(254..)).collect();
            for (value, kind) in [(text.as_bytes(), Type::String), (&bytes, Type::Binary)] {
                let lower = shortened(Value::Bytes(value.into()), &kind).unwrap();
                let upper = at_or_above(Value::Bytes(value.into()), &kind);
                assert!(&lower[..] <= value && lower.len() <= 64);
                assert!(upper.is_none_or(|upper| value <= &upper[..] && upper.len() <= 64));
            }
        }
        let long = Value::Bytes(b"0123456789abcdefgh"[..].into());
        assert_eq!(at_or_above(long, &Type::String).unwrap(), b"0123456789abcdeg");
    }
}
