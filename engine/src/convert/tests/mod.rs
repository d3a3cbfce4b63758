//! Values go in and come out as text, with `!` for a rejected one and `∅` for a null.

mod charsets;
mod dates;
mod matrix;
mod numbers;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};

use super::*;
use crate::{DeclaredType, Rejection, Want};

fn in_zone(zone: &str) -> Arc<Conventions> {
    let settings = ColumnSettings { time_zone: Some(zone.into()), ..Default::default() };
    Arc::new(Conventions::new(&settings).unwrap())
}

fn shanghai() -> Arc<Conventions> {
    in_zone("Asia/Shanghai")
}

fn parser(declared: &str, format: Option<&str>, want: Want) -> TextParser {
    let format = format.map(|format| format.parse().unwrap());
    TextParser::new("c", &declared.parse().unwrap(), format.as_ref(), &want, &shanghai()).unwrap()
}

fn run(parser: &TextParser, cells: &[impl AsRef<str>]) -> (ArrayRef, Vec<Rejection>) {
    let mut rejections = Vec::new();
    let array = parser.parse(&StringArray::from_iter_values(cells), 0, &mut rejections).unwrap();
    array.to_data().validate_full().unwrap();
    assert_eq!(array.data_type(), parser.field().data_type());
    (array, rejections)
}

fn shown((array, rejections): (ArrayRef, Vec<Rejection>)) -> Vec<String> {
    let texts = renderer::texts(&array, &shanghai()).into_iter();
    let mut texts: Vec<_> = texts.map(|text| text.unwrap_or("∅".into())).collect();
    rejections.iter().for_each(|rejection| texts[rejection.row] = "!".into());
    texts
}

#[track_caller]
fn assert_parses(parser: &TextParser, cases: &[(&str, &str)]) {
    let cells: Vec<_> = cases.iter().map(|case| case.0).collect();
    for ((cell, expected), got) in cases.iter().zip(shown(run(parser, &cells))) {
        assert_eq!(got, *expected, "from {cell:?}");
    }
}

fn reason(parser: &TextParser, cell: &str) -> String {
    run(parser, &[cell]).1.remove(0).reason
}

fn convert(array: ArrayRef, to: &DataType) -> crate::Result<(ArrayRef, Vec<Rejection>)> {
    let records = RecordBatch::try_from_iter([("c", array)])?;
    let converter = Converter::new(&records.schema(), &[Want::Type(to.clone())], &shanghai())?;
    let (records, rejections) = converter.convert(&records).unwrap();
    assert_eq!(records.column(0).data_type(), to);
    Ok((records.column(0).clone(), rejections))
}

fn rendered(array: &dyn Array, format: Option<&str>) -> Vec<String> {
    let field = Field::new("c", array.data_type().clone(), true);
    let format = format.map(|format| format.parse().unwrap());
    let renderer = TextRenderer::new(&field, format.as_ref(), &shanghai()).unwrap();
    let mut rejections = Vec::new();
    shown((Arc::new(renderer.render(array, 0, &mut rejections).unwrap()), rejections))
}

fn exactly(data_type: &DataType) -> TextParser {
    let declared = DeclaredType::Exact(data_type.clone());
    TextParser::new("c", &declared, None, &Want::Any, &shanghai()).unwrap()
}
