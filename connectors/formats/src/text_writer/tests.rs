use arrow::array::{Array, AsArray, BooleanArray, StringArray};
use arrow::compute::nullif;
use arrow::datatypes::Schema;
use csv_core::{ReadFieldResult, ReaderBuilder};
use fastrand::Rng;
use serde_json::{Value, json};

use super::fields::{Fields, Starts};
use super::*;

fn writer(options: Value) -> TextWriter {
    TextWriter::new(serde_json::from_value(options).unwrap()).unwrap()
}

/// A slice of a longer array, so that bytes before and after it must be left alone.
fn awkward_column(rng: &mut Rng, rows: usize) -> StringArray {
    let long = "x".repeat(31);
    let pieces = ["a", "a", "中", ",", "|", "\"", "\n", "\r", " ", "\t", "#", "\\", "null", &long];
    let value = |_| {
        let text: String = (0..rng.usize(..4)).map(|_| rng.choice(pieces).unwrap()).collect();
        (rng.u8(..9) > 0).then_some(text)
    };
    (0..rows + 2).map(value).collect::<StringArray>().slice(1, rows)
}

fn written(writer: &TextWriter, columns: &[StringArray; 2]) -> Vec<u8> {
    let fields = [(0, Starts::All), (1, Starts::None)]
        .map(|(column, starts)| Fields::new(&columns[column], starts, &writer.dialect).unwrap());
    writer.frame(&Schema::empty()).join(&fields, 0..columns[0].len(), &mut Vec::new()).to_vec()
}

#[test]
fn csv_reads_back_in_another_parser() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..500 {
        let backslash = rng.bool();
        let config =
            json!({"escapeMode": 1 + u8::from(backslash), "forceQualifier": rng.u8(..4) == 0});
        let columns = [awkward_column(rng, 20), awkward_column(rng, 20)];
        let file =
            written(&writer(json!({"fileFormat": "csv", "csvWriterConfig": config})), &columns);

        let escape = backslash.then_some(b'\\');
        let mut reader = ReaderBuilder::new().escape(escape).comment(Some(b'#')).build();
        let (mut rest, mut field) = (&file[..], [0; 256]);
        for (row, column) in (0..20).flat_map(|row| [(row, 0), (row, 1)]) {
            let (result, read, length) = reader.read_field(rest, &mut field);
            assert_eq!(result, ReadFieldResult::Field { record_end: column == 1 });
            let expected = columns[column].iter().nth(row).flatten().unwrap_or("null");
            assert_eq!(&field[..length], expected.as_bytes());
            rest = &rest[read..];
        }
        assert!(rest.is_empty());
    }
}

#[test]
fn searching_a_column_misses_no_value_that_needs_care() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..1000 {
        let writer = writer(json!({
            "fileFormat": rng.choice(["text", "csv"]),
            "fieldDelimiter": rng.choice([",", "||", "中", " "]),
            "lineDelimiter": rng.choice(["\n", "\r\n", "#"]),
            "nullFormat": rng.choice(["null", "", "\\"]),
            "onDelimiter": rng.choice(["warn", "escape", "replace"]),
        }));
        let (dialect, values, is_first) = (&writer.dialect, awkward_column(rng, 20), rng.bool());
        // A null may have bytes in the buffer.
        let hidden: BooleanArray = (0..20).map(|_| Some(rng.u8(..20) == 0)).collect();
        let values = nullif(&values, &hidden).unwrap().as_string::<i32>().clone();
        let (mut expected, mut hazards) = (String::new(), Vec::new());
        for (row, value) in values.iter().enumerate() {
            match value {
                Some(value) => {
                    hazards.extend(dialect.push(value, is_first, &mut expected).map(|h| (row, h)))
                }
                None => dialect
                    .push_null(is_first && dialect.policy != OnDelimiter::Escape, &mut expected),
            }
            expected += &dialect.terminator;
        }
        let bounds: Vec<usize> = (0..=20).collect();
        let starts = if is_first { Starts::At(&bounds[..20]) } else { Starts::None };
        let fields = Fields::new(&values, starts, dialect).unwrap();
        let mut buffer = Vec::new();
        assert_eq!(
            writer.frame(&Schema::empty()).join_ragged(&fields, &bounds, &mut buffer),
            expected.as_bytes()
        );
        assert_eq!(fields.hazards, hazards);
    }
}

#[test]
fn replacing_leaves_each_row_its_width() {
    let rng = &mut Rng::with_seed(3);
    let writer = writer(json!({"fieldDelimiter": "||", "onDelimiter": "replace"}));
    let file = written(&writer, &[awkward_column(rng, 2000), awkward_column(rng, 2000)]);
    let text = String::from_utf8(file).unwrap();
    assert_eq!(text.split_terminator(['\r', '\n']).count(), 2000);
    assert!(text.lines().all(|line| line.split("||").count() == 2));
}
