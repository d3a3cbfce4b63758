use arrow::array::{AsArray, Decimal64Array, Float32Array, Float64Array, Int64Array};
use arrow::datatypes::{Decimal64Type, Float64Type};
use fastrand::Rng;

use super::*;

fn number_like(rng: &mut Rng) -> String {
    let mut text: Vec<char> = (0..rng.usize(..23)).map(|_| rng.digit(10)).collect();
    for _ in 0..rng.usize(..3) {
        let odd = rng.choice("......,,-+ /:é".chars().collect::<Vec<_>>()).unwrap();
        text.insert(rng.usize(..=text.len()), odd);
    }
    rng.choice(["", "", "-"]).unwrap().chars().chain(text).collect()
}

#[test]
fn fast_paths_agree_with_the_exact_ones() {
    use DataType::*;
    let rng = &mut Rng::with_seed(1);
    let plain: Vec<_> = (0..20_000).map(|_| number_like(rng)).collect();
    // No fast path takes an exponent.
    let exact: Vec<_> = plain.iter().map(|text| format!("{text}e0")).collect();
    let types = [Int8, UInt8, Int16, Int32, UInt32, Int64, UInt64, Float64, Decimal32(9, 3)];
    let decimals = [Decimal64(15, 2), Decimal64(18, 18), Decimal128(38, 20), Decimal128(9, -2)];
    for data_type in types.iter().chain(&decimals).chain([&Decimal256(65, 30)]) {
        let want = || Want::Type(data_type.clone());
        for parser in
            [exactly(data_type), parser("long", None, want()), parser("double", None, want())]
        {
            let parser = parser.with_decimal_comma(rng.bool());
            let (fast, slow) = (shown(run(&parser, &plain)), shown(run(&parser, &exact)));
            for (index, text) in plain.iter().enumerate() {
                assert_eq!(fast[index], slow[index], "{text:?} as {data_type}");
            }
        }
    }
}

#[test]
fn doubles_are_those_of_the_standard_library() {
    let rng = &mut Rng::with_seed(2);
    let texts: Vec<_> = (0..50_000).map(|_| number_like(rng)).collect();
    let (array, _) = run(&parser("double", None, Want::Any), &texts);
    for (text, value) in texts.iter().zip(array.as_primitive::<Float64Type>()) {
        assert_eq!(value.map(f64::to_bits), text.parse().ok().map(f64::to_bits), "{text:?}");
    }
    let verbatim = shown(run(&parser("double", None, Want::Text), &texts));
    for (text, kept) in texts.iter().zip(verbatim) {
        assert_eq!(kept, if text.parse::<f64>().is_ok() { text } else { "!" });
    }
}

#[test]
fn printed_numbers_read_back() {
    let rng = &mut Rng::with_seed(3);
    let mut integers: Vec<i64> = (0..20_000).map(|_| rng.i64(..) >> rng.u32(..64)).collect();
    integers.extend([i64::MIN, i64::MAX, 99_999_999, 100_000_000, 10_000_000_000_000_000]);
    let texts = rendered(&Int64Array::from(integers.clone()), None);
    assert!(texts.iter().zip(&integers).all(|(text, value)| *text == value.to_string()));

    for scale in 0..=18 {
        let decimals = Decimal64Array::from_iter_values(integers.iter().map(|value| value / 10));
        let decimals = decimals.with_precision_and_scale(18, scale).unwrap();
        let texts = rendered(&decimals, None);
        assert!((0..texts.len()).all(|row| texts[row] == decimals.value_as_string(row)));
        let (back, _) = run(&exactly(decimals.data_type()), &texts);
        assert_eq!(back.as_primitive::<Decimal64Type>(), &decimals);
    }

    let doubles = (0..5_000).map(|_| f64::from_bits(rng.u64(..))).filter(|value| !value.is_nan());
    let doubles = Float64Array::from_iter_values(doubles);
    for (text, value) in rendered(&doubles, None).iter().zip(doubles.values()) {
        assert!(text.parse() == Ok(*value) && !text.contains('e'), "{text}");
    }
}

#[test]
fn floats_are_spelt_as_datax_spells_them() {
    let doubles = Float64Array::from(vec![1.0, 1e7, 1e-5, -1.5e-5, 12345678.5, f64::NAN, -1. / 0.]);
    let expected = ["1.0", "10000000", "0.000010", "-0.000015", "12345678.5", "NaN", "-Infinity"];
    assert_eq!(rendered(&doubles, None), expected);
    assert_eq!(rendered(&Float32Array::from(vec![1.1, 0.001]), None), ["1.1", "0.001"]);
}

#[test]
fn long_cuts_fractions_and_has_any_size_as_text() {
    let huge = "123456789012345678901234567890";
    let common = [("007", "7"), ("+5", "5"), ("-1.9", "-1"), ("-0.5", "0"), ("1e3", "1000")];
    for want in [Want::Any, Want::Text] {
        let long = parser("long", None, want);
        assert_parses(&long, &common);
        assert_parses(&long, &[("", "!"), ("12", "12"), ("0", "0")]);
        assert_parses(&long, &[("0x1F", "!"), ("1e999999999", "!"), ("1e-999999999", "0")]);
    }
    assert_parses(&parser("long", None, Want::Text), &[(huge, huge)]);
    let lowest = "-9223372036854775808";
    assert_parses(&parser("long", None, Want::Any), &[(lowest, lowest), (&lowest[1..], "!")]);
    let to_decimal = parser("long", None, Want::Type(DataType::Decimal64(5, 2)));
    assert_parses(&to_decimal, &[("1.99", "1.00"), ("1000", "!")]);
}

#[test]
fn declared_types_round_or_reject() {
    let money = [("1.005", "1.01"), ("-1.005", "-1.01"), ("999.994", "999.99"), ("999.995", "!")];
    assert_parses(&parser("decimal(5,2)", None, Want::Any), &money);
    assert_parses(&parser("decimal(5,2)", None, Want::Any), &[("5e-3", "0.01"), ("NaN", "!")]);
    let tiny = [("-128", "-128"), ("128", "!"), ("1.0", "1"), ("1.5", "!")];
    assert_parses(&parser("tinyint", None, Want::Any), &tiny);
    let doubles = [("1e999", "!"), ("1e-999", "!"), ("-Infinity", "-Infinity"), ("0e5", "0.0")];
    assert_parses(&parser("double", None, Want::Any), &doubles);
    assert_parses(&parser("boolean", None, Want::Any), &[("TRUE", "true"), ("1", "!")]);
    let commas = parser("double", None, Want::Text).with_decimal_comma(true);
    assert_parses(&commas, &[("1,50", "1.50"), ("1.500", "!")]);
}

#[test]
fn a_reason_quotes_the_value_and_names_the_likely_cause() {
    let double = parser("double", None, Want::Any);
    assert!(reason(&double, "").contains("`nullFormat`"));
    assert!(reason(&double, "1,5").starts_with("\"1,5\" is not a number; if its comma"));
    assert!(reason(&double, "1,234.5").contains("thousands"));
    assert!(reason(&double, &"é".repeat(9000)).len() < 200);
    assert!(reason(&parser("date", None, Want::Any), "01/02/2024").contains("`format`"));
}
