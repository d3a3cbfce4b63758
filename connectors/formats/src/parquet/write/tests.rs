//! Holds our encoder against the `parquet` crate's reader, on random columns of every type.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, nullif, sort};
use arrow::datatypes::{DataType, Field, Int32Type, Schema};
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;

use super::Compatibility;
use super::codec::Codec;
use super::file::FileEncoder;
use super::group::{Limits, SLICE_BYTES};

const CODECS: [Codec; 5] = [Codec::Snappy, Codec::Zstd, Codec::Gzip, Codec::Lz4, Codec::None];

fn batch(columns: Vec<ArrayRef>) -> RecordBatch {
    let named = columns.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

/// Writes `records` in random slices, and checks that the values and statistics come back.
fn round_trip(
    records: &RecordBatch,
    codec: Codec,
    mode: Compatibility,
    limits: Limits,
    rng: &mut Rng,
) -> Arc<ParquetMetaData> {
    let (schema, mut bytes) = (records.schema(), Vec::new());
    let mut file = FileEncoder::new(schema.fields(), codec, mode, limits, &mut bytes).unwrap();
    let mut start = 0;
    while start < records.num_rows() {
        let most = [3, 300, 30_000][rng.usize(..3)];
        let length = rng.usize(1..=most).min(records.num_rows() - start);
        file.append(&records.slice(start, length)).unwrap();
        start += length;
    }
    file.finish().unwrap();

    let options = ArrowReaderOptions::new().with_schema(schema.clone());
    let reader =
        ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(bytes), options).unwrap();
    let metadata = reader.metadata().clone();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    let read = concat_batches(&schema, &batches).unwrap();
    for (index, (read, written)) in read.columns().iter().zip(records.columns()).enumerate() {
        assert!(read == written, "{} with {codec:?}", written.data_type());
        if !written.data_type().is_nested() {
            check_statistics(written, index, &schema, &metadata);
        }
    }
    metadata
}

fn check_statistics(array: &ArrayRef, index: usize, schema: &Schema, file: &ParquetMetaData) {
    let descriptors = file.file_metadata().schema_descr();
    let converter = StatisticsConverter::try_new(schema.field(index).name(), schema, descriptors);
    let (converter, mut start) = (converter.unwrap(), 0);
    for group in file.row_groups() {
        let part = array.slice(start, group.num_rows() as usize);
        start += part.len();
        let statistics = group.column(index).statistics().unwrap();
        assert_eq!(statistics.null_count_opt(), Some(part.null_count() as u64));
        let has_nan = part.data_type().is_floating() && {
            let floats = cast(&part, &DataType::Float64).unwrap();
            Float64Array::from(floats.to_data()).iter().flatten().any(f64::is_nan)
        };
        let is_int96 = statistics.physical_type() == parquet::basic::Type::INT96;
        if has_nan || is_int96 || part.null_count() == part.len() {
            assert_eq!((statistics.min_bytes_opt(), statistics.max_bytes_opt()), (None, None));
            continue;
        }
        let sorted = sort(&part, None).unwrap();
        let compare = |bound: ArrayRef, row| {
            assert!(bound.is_valid(0), "{} has no bound", part.data_type());
            make_comparator(&bound, &sorted, Default::default()).unwrap()(0, row)
        };
        let least = compare(converter.row_group_mins([group]).unwrap(), part.null_count());
        let most = compare(converter.row_group_maxes([group]).unwrap(), part.len() - 1);
        assert!(if statistics.min_is_exact() { least.is_eq() } else { least.is_lt() });
        assert!(if statistics.max_is_exact() { most.is_eq() } else { most.is_gt() });
    }
}

/// Integers in stretches, each of which calls for another encoding.
fn integers(rows: usize, rng: &mut Rng) -> Vec<i64> {
    let mut values = Vec::new();
    while values.len() < rows {
        let (shape, base, bits) = (rng.u8(..6), rng.i64(-50..50), rng.u32(1..18));
        for step in 0..rng.i64(1..=rows as i64) {
            values.push(match shape {
                0 => base,
                1 => base + step / 3,
                2 => rng.i64(..),
                3 => [i64::MIN, i64::MAX, 0, -1][rng.usize(..4)],
                4 => rng.i64(0..1 << bits).wrapping_mul(0x1234_5678_9ABC),
                _ => base + rng.i64(0..1 << bits),
            });
        }
    }
    values.truncate(rows);
    values
}

fn text(seed: i64) -> String {
    let mut rng = Rng::with_seed(seed as u64);
    let most = [2, 9, 26, 90][rng.usize(..4)];
    let letters = ['\0', 'a', 'a', 'a', 'b', '\u{7f}', 'é', '\u{D7FF}', char::MAX];
    let start = if rng.bool() { "a start that many values have in common/" } else { "" };
    start.chars().chain((0..rng.usize(..most)).map(|_| letters[rng.usize(..9)])).collect()
}

fn float(seed: i64) -> f64 {
    match seed {
        -3..3 => [0.0, -0.0, f64::INFINITY, -1.5, f64::NAN, -f64::INFINITY][(seed + 3) as usize],
        _ => seed as f64 / 7.0,
    }
}

fn columns(rows: usize, rng: &mut Rng) -> Vec<ArrayRef> {
    macro_rules! column {
        ($array:ident, $value:expr) => {
            <$array>::from_iter_values(integers(rows, rng).into_iter().map($value))
        };
    }
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(column!(Int8Array, |n| n as i8)),
        Arc::new(column!(Int16Array, |n| n as i16)),
        Arc::new(column!(Int32Array, |n| n as i32)),
        Arc::new(column!(Int64Array, |n| n)),
        Arc::new(column!(Date32Array, |n| n as i32)),
        Arc::new(column!(Float32Array, |n| float(n) as f32)),
        Arc::new(column!(Float64Array, float)),
        Arc::new(column!(TimestampMicrosecondArray, |n| n / 64).with_timezone("UTC")),
        Arc::new(column!(StringArray, text)),
        Arc::new(column!(BinaryArray, |n| text(n).bytes().map(|b| !b).collect::<Vec<_>>())),
        Arc::new(BooleanArray::from_iter(integers(rows, rng).iter().map(|n| Some(n % 3 == 0)))),
    ];
    let digits = rng.u8(1..=18);
    let small = column!(Decimal64Array, |n| n % 10i64.pow(digits.into()));
    columns.push(Arc::new(small.with_precision_and_scale(digits, 1).unwrap()));
    let digits = rng.u8(19..=38);
    let large = column!(Decimal128Array, |n| (n as i128 * n.unsigned_abs() as i128)
        % 10i128.pow(digits.into()));
    columns.push(Arc::new(large.with_precision_and_scale(digits, 4).unwrap()));
    let lists = (0..rows).map(|_| Some(vec![rng.bool().then_some(7); rng.usize(..3)]));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let element = Field::new("element", DataType::Int32, true);
    columns.push(cast(&lists, &DataType::List(element.into())).unwrap());
    for column in &mut columns {
        let (share, start) = ([0.0, 0.0, 0.01, 0.5, 1.0][rng.usize(..5)], rng.usize(..=rows / 2));
        let nulls = (0..rows).map(|row| Some((row < start) == (share == 1.0) && rng.f32() < share));
        *column = nullif(column, &nulls.collect()).unwrap();
    }
    columns
}

#[test]
fn random_columns_come_back_with_true_statistics() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let most = [0, 5, 100, 3_000, 3_000, 30_000][seed as usize % 6];
        let records = batch(columns(rng.usize(..=most), rng));
        let limits = Limits {
            memory: 1 << rng.u8(17..26),
            least_row_group_bytes: rng.usize(..2) << 22,
            page_bytes: 1 << rng.u8(6..19),
            dictionary_bytes: 1 << rng.u8(6..22),
        };
        let mode = if rng.bool() { Compatibility::Hive } else { Compatibility::Standard };
        round_trip(&records, CODECS[seed as usize % 5], mode, limits, rng);
    }
}

#[test]
fn a_dictionary_is_kept_only_while_it_pays() {
    let rng = &mut Rng::with_seed(1);
    let rows = 0..400_000;
    let records = batch(vec![
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|_| rng.i64(..1 << 40) & 1023))),
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|_| rng.i64(..)))),
        Arc::new(Int64Array::from_iter_values(rows.clone())),
        Arc::new(StringArray::from_iter_values(rows.map(|n| (n - 100_000).max(0).to_string()))),
    ]);
    let limits = Limits::new(usize::MAX, 4);
    let file = round_trip(&records, Codec::Snappy, Compatibility::Standard, limits, rng);
    let uses = |column: usize| {
        let has = |wanted| file.row_group(0).column(column).encodings().any(|e| e == wanted);
        (has(Encoding::PLAIN_DICTIONARY), has(Encoding::PLAIN))
    };
    assert_eq!([0, 1, 2, 3].map(uses), [(true, false), (false, true), (false, true), (true, true)]);
}

#[test]
fn huge_values_among_small_ones_end_pages_and_row_groups() {
    let rng = &mut Rng::with_seed(2);
    let huge: Vec<u8> = (0..SLICE_BYTES + 1000).map(|_| rng.u8(..4)).collect();
    let values = (0..500).map(|row| if row % 200 == 100 { &huge[..] } else { b"small" });
    let records = batch(vec![Arc::new(BinaryArray::from_iter_values(values))]);
    for codec in CODECS {
        let limits = Limits { memory: 100_000, ..Limits::new(0, 1) };
        let file = round_trip(&records, codec, Compatibility::Standard, limits, rng);
        assert_eq!(file.num_row_groups(), 3);
    }
}

#[test]
fn many_columns_get_row_groups_beyond_the_memory_and_keep_their_dictionaries() {
    let rng = &mut Rng::with_seed(4);
    let mut column =
        |most| Arc::new(Int64Array::from_iter_values((0..12_000).map(|_| rng.i64(0..most))));
    let records = batch((0..300).map(|at| column([200, 1 << 60][at % 2]) as ArrayRef).collect());
    let limits = Limits::new(16 << 20, 300);
    let file = round_trip(&records, Codec::Snappy, Compatibility::Standard, limits, rng);
    assert_eq!(file.num_row_groups(), 1);
    assert!(file.row_group(0).compressed_size() as usize > limits.memory);
    assert!(file.row_group(0).column(0).compressed_size() < 2 * 12_000);
}

#[test]
fn columns_of_only_nulls_span_pages() {
    let types = [DataType::Int64, DataType::Utf8, DataType::Boolean];
    let records = batch(types.iter().map(|data_type| new_null_array(data_type, 300_000)).collect());
    for codec in CODECS {
        let (limits, rng) = (Limits::new(usize::MAX, 3), &mut Rng::with_seed(3));
        round_trip(&records, codec, Compatibility::Standard, limits, rng);
    }
}

#[test]
fn a_decimal_beyond_its_precision_is_refused_and_not_cut() {
    let array = Decimal64Array::from(vec![1 << 32]).with_precision_and_scale(5, 0).unwrap();
    let (records, mut bytes) = (batch(vec![Arc::new(array)]), Vec::new());
    let (schema, limits) = (records.schema(), Limits::new(0, 1));
    let file =
        FileEncoder::new(schema.fields(), Codec::None, Compatibility::Standard, limits, &mut bytes);
    let error = file.unwrap().append(&records).unwrap_err();
    assert!(error.message().contains("more than the 5 digits"), "{error}");
}
