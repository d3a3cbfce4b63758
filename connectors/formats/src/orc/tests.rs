//! Our writer against our reader. The integration tests hold both against Java's and C++'s.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use datax_arrow_engine::convert::Zone;
use fastrand::Rng;

use super::read::read_all;
use super::write::{FileEncoder, OrcCodec};
use crate::source::MemoryFile;

fn flat_columns(random: &mut Rng, rows: usize) -> Vec<ArrayRef> {
    let null_share = [0, 1, 50, 100][random.usize(..4)];
    macro_rules! column {
        ($array:ty, $value:expr) => {
            (0..rows).map(|_| (random.u32(..100) >= null_share).then(|| $value)).collect::<$array>()
        };
    }
    let text = |random: &mut Rng, kinds: u32| {
        format!("杭{}", random.u32(..kinds)).repeat(random.usize(..3))
    };
    let wide = 10i128.pow(38);
    vec![
        Arc::new(column!(BooleanArray, random.bool())),
        Arc::new(column!(Int8Array, random.i8(..))),
        Arc::new(column!(Int16Array, random.i16(..))),
        Arc::new(column!(Int32Array, random.i32(..3))),
        Arc::new(column!(Int64Array, random.i64(..) >> random.u32(..64))),
        Arc::new(column!(Float32Array, random.f32())),
        Arc::new(column!(Float64Array, f64::from_bits(random.u64(..)))),
        Arc::new(column!(StringArray, text(random, 5))),
        Arc::new(column!(StringArray, text(random, u32::MAX))),
        Arc::new(column!(BinaryArray, vec![random.u8(..); random.usize(..4)])),
        Arc::new(column!(Date32Array, random.i32(-800_000..3_000_000))),
        Arc::new(column!(TimestampMicrosecondArray, random.i64(-1 << 56..1 << 56) / 10 * 10)),
        Arc::new(
            column!(Decimal64Array, random.i64(-99_999..100_000))
                .with_precision_and_scale(5, 2)
                .unwrap(),
        ),
        Arc::new(
            column!(Decimal128Array, random.i128(1 - wide..wide))
                .with_precision_and_scale(38, 9)
                .unwrap(),
        ),
    ]
}

fn records(random: &mut Rng, rows: usize) -> RecordBatch {
    let named = |columns: Vec<ArrayRef>| {
        let named =
            columns.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array, true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    };
    let nulls = |random: &mut Rng, rows| {
        Some((0..rows).map(|_| random.u8(..) > 40).collect::<NullBuffer>())
    };
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| random.usize(..3)));
    let items = offsets[rows] as usize;
    let (fields, parts, _) = StructArray::from(named(flat_columns(random, items))).into_parts();
    let item = StructArray::new(fields, parts, nulls(random, items));
    let field = Field::new("item", item.data_type().clone(), true);
    let mut columns = flat_columns(random, rows);
    columns.push(Arc::new(ListArray::new(
        field.into(),
        offsets,
        Arc::new(item),
        nulls(random, rows),
    )));
    named(columns)
}

fn encode(records: &RecordBatch, codec: OrcCodec, stripe_bytes: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let fields = records.schema_ref().fields();
    let mut file =
        FileEncoder::new(fields, codec, stripe_bytes, &Zone::default(), &mut bytes).unwrap();
    for start in (0..records.num_rows()).step_by(3001) {
        file.append(&records.slice(start, 3001.min(records.num_rows() - start))).unwrap();
    }
    file.finish().unwrap();
    bytes
}

#[test]
fn every_type_comes_back_under_every_codec() {
    use OrcCodec::*;
    let mut random = Rng::with_seed(7);
    for (codec, rows) in
        [(None, 25_000), (Snappy, 40_000), (Zlib, 700), (Zstd, 1), (Lz4, 9_000), (Snappy, 0)]
    {
        for _ in 0..3 {
            let records = records(&mut random, rows);
            let file = MemoryFile::new(&encode(&records, codec, 5 << 20));
            let (batches, faults) = read_all(&file).unwrap();
            assert!(
                concat_batches(records.schema_ref(), &batches).unwrap() == records,
                "{codec:?}"
            );
            assert_eq!(faults, []);
        }
    }
}

#[test]
fn a_few_large_rows_among_many_small_ones_get_small_batches() {
    let sizes = (0..20_040).map(|row| if row < 20_000 { 1 } else { 1 << 20 });
    let strings: ArrayRef =
        Arc::new(StringArray::from_iter_values(sizes.map(|size| "x".repeat(size))));
    let records = RecordBatch::try_from_iter([("text", strings)]).unwrap();
    let file = MemoryFile::new(&encode(&records, OrcCodec::Snappy, usize::MAX));
    let (batches, _) = read_all(&file).unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 20_040);
    assert!(batches.iter().all(|batch| batch.get_array_memory_size() < 3 << 20));
}

#[test]
fn a_damaged_file_fails_or_reads_but_never_panics() {
    let mut random = Rng::with_seed(8);
    let mut failures = 0;
    for codec in [OrcCodec::None, OrcCodec::None, OrcCodec::None, OrcCodec::Snappy] {
        let whole = encode(&records(&mut random, 20), codec, usize::MAX);
        for _ in 0..600 {
            let mut bytes = whole.clone();
            (0..random.usize(1..4))
                .for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
            failures += usize::from(read_all(&MemoryFile::new(&bytes)).is_err());
        }
        let error = read_all(&MemoryFile::new(&whole[..whole.len() / 2])).unwrap_err();
        assert!(error.message().contains("cut short"), "{error}");
    }
    assert!(failures > 100);
}
