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
fn an_undeclared_type_takes_only_what_stays_the_same() {
    let (instant, seconds, tenths) = (instant_type(), Timestamp(Second, None), Decimal64(5, 1));
    for (from, to, passing, changing) in [
        (&Decimal64(9, 3), &tenths, "1.500|-20", "1.55|0.001"),
        (&Decimal64(9, 3), &Int32, "2.000", "2.5"),
        (&Int64, &Decimal128(10, -3), "2000|0", "2001"),
        (&Float64, &Int64, "-2|1152921504606846976", "0.5"),
        (&Float64, &tenths, "0.1|-0.0", "0.15"),
        (&Float64, &Float32, "0.1|0.10000000149011612|NaN|Infinity", "0.123456789|16777217"),
        (
            &Decimal128(38, 20),
            &Float64,
            "0.1|9007199254740992",
            "9007199254740993|0.10000000000000000001",
        ),
        (&Decimal64(12, 0), &Float32, "16777216|4294967296", "16777217"),
        (&Int32, &Boolean, "0|1", "2|-1"),
        (&Utf8, &Int32, "7|-7|0|7.0", "007|+1|1e3|-0|1.5"),
        (&Utf8, &Float64, "0.1|-0|1e-7|1.5e3|NaN|.5", "00.1|12E3|9007199254740993"),
        (
            &Utf8,
            &Date32,
            "2024-01-02|2024-01-02 00:00:00|-0044-03-15|12024-02-29",
            "2024-01-02 00:00:01",
        ),
        (
            &Utf8,
            &WALL_CLOCK,
            "2024-01-02 03:04:05+08:00|2024-01-02T03:04:05Z",
            "2024-01-02 03:04:05+02:00",
        ),
        (&Utf8, &seconds, "2024-01-02 03:04:05.000", "2024-01-02 03:04:05.4"),
        (&Utf8, &Time64(Microsecond), "03:04:05.6|24:00:00", "2024-01-02 03:04:05"),
        (&WALL_CLOCK, &Date32, "1960-01-02 00:00:00", "1960-01-02 00:00:00.5"),
        (&WALL_CLOCK, &Time64(Microsecond), "1970-01-01 03:04:05", "2024-01-02 03:04:05"),
        (
            &instant,
            &WALL_CLOCK,
            "1989-09-16T18:30:00Z",
            "1989-09-16T16:30:00Z|1989-09-16T17:30:00Z",
        ),
    ] {
        for (texts, is_changed) in [(passing, false), (changing, true)] {
            for text in texts.split('|') {
                let records =
                    RecordBatch::try_from_iter([("c", run(&exactly(from), &[text]).0)]).unwrap();
                let converter =
                    Converter::new(&records.schema(), &[Want::Exactly(to.clone())], &shanghai());
                let (converted, rejections) = converter.unwrap().convert(&records).unwrap();
                assert_eq!(
                    converted.column(0).is_null(0),
                    is_changed,
                    "{text} from {from} to {to}"
                );
                assert_eq!(rejections.len(), usize::from(is_changed));
                assert!(rejections.iter().all(|it| it.reason.ends_with(exact::REMEDY)), "{text}");
            }
        }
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
