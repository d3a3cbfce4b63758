use arrow::array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow::array::{BinaryArray, Float64Array, ListArray, StructArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::*;
use arrow::datatypes::{Float64Type, Schema};
use fastrand::Rng;

use super::*;
use crate::{WALL_CLOCK, instant_type};

const EXACT_TYPES: [DataType; 17] = [
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Decimal32(4, 0),
    Decimal32(9, 4),
    Decimal64(15, 2),
    Decimal64(18, 18),
    Decimal128(20, 0),
    Decimal128(38, 30),
    Decimal128(10, -3),
    Decimal256(65, 30),
    Decimal256(76, 0),
];

#[test]
fn exact_types_convert_as_their_text_would() {
    let rng = &mut Rng::with_seed(1);
    let mut texts = vec!["0".to_owned()];
    for _ in 0..1500 {
        let digits = rng.i64(..) >> rng.u32(..64);
        texts.extend([digits.to_string(), format!("{digits}e{}", rng.i32(-35..50))]);
    }
    for from in &EXACT_TYPES {
        let (source, _) = run(&exactly(from), &texts);
        let source =
            arrow::compute::filter(&source, &arrow::compute::is_not_null(&source).unwrap())
                .unwrap();
        let spelt = rendered(&source, None);
        for to in &EXACT_TYPES {
            let expected = shown(run(&parser("double", None, Want::Type(to.clone())), &spelt));
            for (row, got) in shown(convert(source.clone(), to).unwrap()).iter().enumerate() {
                assert_eq!(*got, expected[row], "{} from {from} to {to}", spelt[row]);
            }
        }
    }
}

#[test]
fn values_arrive_exactly_or_as_declared_or_not_at_all() {
    let (instant, millis) = (instant_type(), Timestamp(Millisecond, None));
    for (from, text, to, expected) in [
        (&Int64, "9007199254740993", &Float64, "!"),
        (&Int64, "9007199254740994", &Float64, "9007199254740994"),
        (&Int32, "16777217", &Float32, "!"),
        (&Int32, "7", &Boolean, "true"),
        (&Boolean, "true", &Decimal64(3, 1), "1.0"),
        (&Float64, "1.005", &Decimal64(5, 2), "1.01"),
        (&Float64, "NaN", &Decimal64(5, 2), "!"),
        (&Float64, "-1.9", &Int8, "-1"),
        (&Float64, "1e19", &Int64, "!"),
        (&Float64, "1e39", &Float32, "!"),
        (&Float32, "1.1", &Float64, "1.1"),
        (&Decimal128(38, 30), "0.1", &Float64, "0.1"),
        (&Utf8, "1.9", &Int32, "1"),
        (&Utf8, "abc", &FixedSizeBinary(2), "!"),
        (&Utf8, "2024-02-29 10:00:00", &Date32, "2024-02-29"),
        (&Utf8, "24:00:00", &Time64(Microsecond), "24:00:00"),
        (&Int64, "1500", &WALL_CLOCK, "1970-01-01 08:00:01.5"),
        (&WALL_CLOCK, "1970-01-01 08:00:01.5009", &Int64, "1500"),
        (&WALL_CLOCK, "1989-04-16 02:30:00", &millis, "1989-04-16 02:30:00"),
        (&WALL_CLOCK, "1989-04-16 02:30:00", &instant, "!"),
        (&WALL_CLOCK, "1969-12-31 23:59:59.9996", &millis, "1970-01-01 00:00:00"),
        (&WALL_CLOCK, "9999-01-01", &Timestamp(Nanosecond, None), "!"),
        (&WALL_CLOCK, "1969-12-31 23:00:00.5", &Time64(Microsecond), "23:00:00.5"),
        (&WALL_CLOCK, "2024-01-02 03:04:05.6", &Utf8, "2024-01-02 03:04:05.6"),
        (&instant, "2024-01-01T20:00:00Z", &Date32, "2024-01-02"),
        (&Duration(Microsecond), "700:01:02", &Time64(Microsecond), "!"),
    ] {
        let (source, _) = run(&exactly(from), &[text]);
        assert_eq!(shown(convert(source, to).unwrap()), [expected], "{text} from {from} to {to}");
    }
}

#[test]
fn every_pair_converts_or_is_refused_at_the_start() {
    let mut types = EXACT_TYPES.to_vec();
    types.extend([Boolean, Float32, Float64, Utf8, LargeUtf8, Utf8View, Binary, BinaryView]);
    types.extend([Date32, Date64, Time32(Second), Time64(Nanosecond), Duration(Millisecond)]);
    types.extend([Timestamp(Second, None), Timestamp(Nanosecond, Some("+08:00".into()))]);
    types.push(Dictionary(Box::new(Int32), Box::new(Utf8)));
    let texts =
        [None, Some("1"), Some("-9223372036854775808"), Some("true"), Some("2024-01-02 03:04:05")];
    for from in &types {
        let source = convert(Arc::new(StringArray::from(texts.to_vec())), from).unwrap().0;
        for to in &types {
            let Ok((result, rejections)) = convert(source.slice(1, 4), to) else { continue };
            result.to_data().validate_full().unwrap();
            let nulls = source.logical_null_count() - 1 + rejections.len();
            assert_eq!(result.logical_null_count(), nulls, "from {from} to {to}");
        }
    }
    let schema = Arc::new(Schema::new(vec![Field::new("price", Float64, true)]));
    let error = Converter::new(&schema, &[Want::Type(Date32)], &shanghai()).unwrap_err();
    assert_eq!(error.message(), "column `price`: double cannot be converted to date");
}

#[test]
fn nested_values_are_json() {
    let lists = [Some(vec![Some(0.5)]), Some(vec![Some(1.0), None, Some(f64::NAN)]), None];
    let lists = ListArray::from_iter_primitive::<Float64Type, _, _>(lists).slice(1, 2);
    let mut maps = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    maps.keys().append_value(7);
    maps.values().append_value("a\"b");
    (0..2).for_each(|_| maps.append(true).unwrap());
    let members: Vec<(_, ArrayRef)> = vec![("l", Arc::new(lists)), ("m", Arc::new(maps.finish()))];
    let expected = [r#"{"l":[1.0,null,"NaN"],"m":{"7":"a\"b"}}"#, r#"{"l":null,"m":{}}"#];
    assert_eq!(rendered(&StructArray::try_from(members).unwrap(), None), expected);
}

#[test]
fn bytes_that_are_not_text_are_rejected_but_shown() {
    let bytes = BinaryArray::from_vec(vec![b"ok", b"\xFF\x00"]);
    assert_eq!(rendered(&bytes, None), ["ok", "!"]);
    let columns: [(_, ArrayRef); 2] =
        [("b", Arc::new(bytes)), ("d", Arc::new(Float64Array::from(vec![Some(1.0), None])))];
    let texts = row_texts(&RecordBatch::try_from_iter(columns).unwrap(), &[1], &shanghai());
    assert_eq!(texts, [[Some("0xff00".to_owned()), None]]);
}
