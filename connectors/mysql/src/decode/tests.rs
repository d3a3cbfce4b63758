use datax_arrow_engine::convert::row_texts;

use super::*;

/// Each kind with a value in the binary protocol, one in the text protocol, and what they mean.
fn samples() -> Vec<(Kind, &'static [u8], &'static [u8], &'static str)> {
    vec![
        (Kind::Number(DataType::Int8), b"\xFD", b"\x02-3", "-3"),
        (Kind::Number(DataType::UInt32), b"\x00\x28\x6B\xEE", b"\x0A4000000000", "4000000000"),
        (Kind::Number(DataType::Float32), b"\x00\x00\xC0\x3F", b"\x031.5", "1.5"),
        (Kind::Year, b"\xE8\x07", b"\x042024", "2024"),
        (Kind::Decimal(DataType::Decimal64(5, 2)), b"\x05-0.05", b"\x05-0.05", "-0.05"),
        (Kind::Bits(12), b"\x02\x0A\x05", b"\x02\x0A\x05", "2565"),
        (Kind::BitsInDigits(1), b"\x010", b"\x010", "false"),
        (Kind::Date, b"\x04\x07\x00\x03\x04", b"\x0A0007-03-04", "0007-03-04"),
        (
            Kind::DateTime,
            b"\x0B\xB1\x07\x0C\x1F\x17\x3B\x3B\x20\xA1\x07\x00",
            b"\x151969-12-31 23:59:59.5",
            "1969-12-31 23:59:59.5",
        ),
        (Kind::Time, b"\x08\x01\x1D\x00\x00\x00\x04\x01\x02", b"\x0A-700:01:02", "-700:01:02"),
        (Kind::Text, b"\xFC\x01\x00a", b"\x01a", "a"),
        (Kind::Bytes, b"\x01\xFF", b"\x01\xFF", "0xff"),
    ]
}

/// Rows with random nulls: their bytes, where each is, and their values.
type Rows = (Vec<u8>, Vec<Range<usize>>, Vec<Vec<Option<String>>>);

fn random_rows(protocol: Protocol, random: &mut fastrand::Rng) -> Rows {
    let (mut bytes, mut rows, mut values) = Rows::default();
    for _ in 0..random.usize(1..5) {
        let (start, mut row) = (bytes.len(), Vec::new());
        bytes.resize(start + if protocol == Protocol::Binary { 3 } else { 0 }, 0);
        for (index, (_, binary, text, meaning)) in samples().into_iter().enumerate() {
            let is_null = random.u8(..4) == 0;
            match (protocol, is_null) {
                (Protocol::Binary, true) => {
                    bytes[start + 1 + (index + 2) / 8] |= 1 << ((index + 2) % 8)
                }
                (Protocol::Binary, false) => bytes.extend(binary),
                (Protocol::Text, true) => bytes.push(0xFB),
                (Protocol::Text, false) => bytes.extend(text),
            }
            row.push((!is_null).then(|| meaning.to_owned()));
        }
        rows.push(start..bytes.len());
        values.push(row);
    }
    (bytes, rows, values)
}

fn decoder(protocol: Protocol) -> Decoder {
    Decoder::new(samples().into_iter().map(|(kind, ..)| kind).collect(), protocol, None).unwrap()
}

#[test]
fn both_protocols_give_the_values_whichever_are_null() {
    let mut random = fastrand::Rng::with_seed(1);
    for protocol in [Protocol::Binary, Protocol::Text].repeat(100) {
        let (bytes, rows, values) = random_rows(protocol, &mut random);
        let columns = decoder(protocol).decode(&bytes, &rows, &mut Vec::new()).unwrap();
        let records =
            arrow::array::RecordBatch::try_from_iter(columns.into_iter().map(|array| ("", array)));
        let all: Vec<usize> = (0..rows.len()).collect();
        assert_eq!(row_texts(&records.unwrap(), &all, &Arc::default()), values);
    }
}

#[test]
fn a_row_that_is_cut_short_is_an_error() {
    let mut random = fastrand::Rng::with_seed(2);
    for protocol in [Protocol::Binary, Protocol::Text].repeat(500) {
        let (bytes, mut rows, _) = random_rows(protocol, &mut random);
        rows[0].end = random.usize(rows[0].clone());
        assert!(decoder(protocol).decode(&bytes, &rows, &mut Vec::new()).is_err());
    }
}

#[test]
fn fuzzed_rows_give_an_error_or_valid_columns() {
    let mut random = fastrand::Rng::with_seed(3);
    for protocol in datax_arrow_sql::fuzz::rounds(6000)
        .map(|round| [Protocol::Binary, Protocol::Text][round % 2])
    {
        let (mut bytes, rows, _) = random_rows(protocol, &mut random);
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(0xFB..) };
        }
        for column in decoder(protocol).decode(&bytes, &rows, &mut Vec::new()).unwrap_or_default() {
            assert_eq!(column.len(), rows.len());
            column.to_data().validate_full().unwrap();
        }
    }
}
