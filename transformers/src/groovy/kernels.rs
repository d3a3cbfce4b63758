//! Functions that mean exactly what Java's do, where DataFusion has none that does.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use arrow::datatypes::Field;
use arrow::datatypes::Schema;
use datafusion_expr::Expr;
use datax_arrow_engine::convert::{Conventions, Converter, DatePattern, TextParser, TextRenderer};
use datax_arrow_engine::{DeclaredType, Result, WALL_CLOCK, Want};

use super::value::Kind;
use crate::decimal::Decimal;
use crate::dx::span;
use crate::function::function;
use crate::json;
use datax_arrow_engine::json_path::Step;

type Row<T> = Result<Option<T>, String>;

/// From `N` texts to text. Null in any gives null.
fn to_text<const N: usize>(
    name: &'static str,
    arguments: [Expr; N],
    write: impl Fn([&str; N], &mut String) -> Row<()> + Send + Sync + 'static,
) -> Expr {
    let function = function(name, &[const { Utf8 }; N], Utf8, move |call| {
        let texts: [_; N] = std::array::from_fn(|index| call.text(index));
        call.texts(|row, out| {
            all_present(texts.map(|texts| texts.get(row)))
                .map_or(Ok(None), |texts| write(texts, out))
        })
    });
    function.call(arguments.into())
}

/// From `N` texts to a whole number. Null in any gives null.
fn to_long<const N: usize>(
    name: &'static str,
    arguments: [Expr; N],
    value: impl Fn([&str; N]) -> Result<i64, String> + Send + Sync + 'static,
) -> Expr {
    let function = function(name, &[const { Utf8 }; N], Int64, move |call| {
        let texts: [_; N] = std::array::from_fn(|index| call.text(index));
        call.values::<Int64Array, _>(|row| {
            all_present(texts.map(|texts| texts.get(row))).map(&value).transpose()
        })
    });
    function.call(arguments.into())
}

fn all_present<const N: usize>(texts: [Option<&str>; N]) -> Option<[&str; N]> {
    texts.iter().all(Option::is_some).then(|| texts.map(Option::unwrap_or_default))
}

fn append<'a>(out: &mut String, pieces: impl IntoIterator<Item = &'a str>) -> Row<()> {
    out.extend(pieces);
    Ok(Some(()))
}

fn units(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.encode_utf16().count() }) as i64
}

pub(super) fn length(text: Expr) -> Expr {
    to_long("length", [text], |[text]| Ok(units(text)))
}

pub(super) fn index_of(text: Expr, part: Expr, last: bool) -> Expr {
    to_long("index_of", [text, part], move |[text, part]| {
        Ok(if last { text.rfind(part) } else { text.find(part) }
            .map_or(-1, |start| units(&text[..start])))
    })
}

pub(super) fn compare_texts(a: Expr, b: Expr) -> Expr {
    to_long("compare_texts", [a, b], |[a, b]| Ok(a.encode_utf16().cmp(b.encode_utf16()) as i64))
}

pub(super) fn parse_long(text: Expr) -> Expr {
    to_long("parse_long", [text], |[text]| {
        text.parse().map_err(|_| format!("`{text:.60}` is not a whole number"))
    })
}

pub(super) fn trim(text: Expr) -> Expr {
    to_text("trim", [text], |[text], out| append(out, [text.trim_matches(|c| c <= ' ')]))
}

/// An empty `old` is found between any two characters.
pub(super) fn replace(text: Expr, old: Expr, new: Expr) -> Expr {
    to_text("replace", [text, old, new], |[text, old, new], out| {
        append(out, text.split(old).flat_map(|piece| [new, piece]).skip(1))
    })
}

/// Null is spelt out.
pub(super) fn concat(a: Expr, b: Expr) -> Expr {
    let concat = function("concat", &[Utf8, Utf8], Utf8, |call| {
        let texts = [call.text(0), call.text(1)];
        call.texts(|row, out| append(out, texts.map(|texts| texts.get(row).unwrap_or("null"))))
    });
    concat.call(vec![a, b])
}

pub(super) fn substring(text: Expr, from: Expr, to: Expr) -> Expr {
    let substring = function("substring", &[Utf8, Int64, Int64], Utf8, |call| {
        let (texts, froms, tos) = (call.text(0), call.integer(1), call.integer(2));
        call.texts(|row, out| match (texts.get(row), froms.get(row), tos.get(row)) {
            (Some(text), Some(from), Some(to)) if 0 <= from && from <= to && to <= units(text) => {
                append(out, [&text[span(text, from, to - from)?]])
            }
            (Some(text), Some(from), Some(to)) => {
                Err(format!("`{text:.60}` has no substring from {from} to {to}"))
            }
            _ => Ok(None),
        })
    });
    substring.call(vec![text, from, to])
}

fn on_decimals(
    a: Expr,
    b: Expr,
    apply: impl Fn(Decimal, Decimal) -> Option<Decimal> + Send + Sync + 'static,
) -> Expr {
    to_text("decimal_arithmetic", [a, b], move |[a, b], out| {
        let result = apply(Decimal::parse(a)?, Decimal::parse(b)?);
        result
            .ok_or_else(|| {
                format!("arithmetic on {a} and {b} divides by zero, or has too many digits")
            })?
            .write(out);
        Ok(Some(()))
    })
}

pub(super) fn decimal_arithmetic(operator: &str, a: Expr, b: Expr) -> Expr {
    match operator.chars().next().unwrap_or_default() {
        '/' => on_decimals(a, b, Decimal::divide_as_groovy),
        sign => on_decimals(a, b, move |a, b| a.apply(sign, b)),
    }
}

pub(super) fn divide_to_scale(a: Expr, b: Expr, scale: u32, rounds: bool) -> Expr {
    on_decimals(a, b, move |a, b| a.divide(b, scale, rounds))
}

pub(super) fn compare_decimals(a: Expr, b: Expr) -> Expr {
    to_long("compare_decimals", [a, b], |[a, b]| {
        let order = Decimal::parse(a)?.compare(Decimal::parse(b)?);
        order
            .map(|order| order as i64)
            .ok_or_else(|| format!("{a} and {b} have too many digits to compare"))
    })
}

/// In plain digits, also where `BigDecimal.toString` would use an exponent.
pub(super) fn decimal_text(number: Expr) -> Expr {
    to_text("decimal_text", [number], |[number], out| {
        Decimal::parse(number)?.write(out);
        Ok(Some(()))
    })
}

pub(super) fn parse_json(text: Expr) -> Expr {
    to_text("parse_json", [text], |[text], out| append_json(Some(json::checked(text)?), out))
}

fn append_json(value: Option<&str>, out: &mut String) -> Row<()> {
    value.filter(|value| *value != "null").map_or(Ok(None), |value| append(out, [value]))
}

pub(super) fn json_member(json: Expr, key: Option<String>, index: Option<usize>) -> Expr {
    to_text("json_member", [json], move |[json], out| {
        match (&key, index, json.as_bytes().first()) {
            (Some(key), _, Some(b'{')) => append_json(json::member(json, Step::Key(key)), out),
            (_, Some(index), Some(b'[')) => {
                append_json(json::member(json, Step::Index(index)), out)
            }
            _ => Err(format!(
                "`{json:.60}` is not a JSON {}",
                if key.is_some() { "object" } else { "array" }
            )),
        }
    })
}

pub(super) fn json_size(json: Expr) -> Expr {
    to_long("json_size", [json], |[json]| {
        json::length(json).ok_or_else(|| format!("`{json:.60}` is no JSON array or object"))
    })
}

/// The text of a JSON value that is no array or object, and that is fit to be a `kind`.
pub(super) fn json_text(json: Expr, kind: Option<Kind>) -> Expr {
    to_text("json_text", [json], move |[json], out| {
        let fits = match (json.as_bytes().first(), kind) {
            (Some(b'[' | b'{'), _) => false,
            (Some(b'"'), Some(kind)) => kind != Kind::Date,
            (Some(b't' | b'f'), Some(kind)) => kind == Kind::Boolean,
            (_, kind) => kind.is_none_or(Kind::is_number),
        };
        if fits {
            json::write_text(json, out)
        } else {
            Err(format!("the JSON value `{json:.60}` is not a {:?}", kind.unwrap_or(Kind::String)))
        }
    })
}

pub(super) fn json_truth(json: Expr) -> Expr {
    let truth = function("json_truth", &[Utf8], Boolean, |call| {
        let is_false = |json: &str| {
            ["false", "\"\""].contains(&json)
                || json.parse() == Ok(0.0)
                || json::length(json) == Some(0)
        };
        let values = call.text(0);
        call.values::<BooleanArray, _>(|row| Ok(values.get(row).map(|json| !is_false(json))))
    });
    truth.call(vec![json])
}

/// The engine's conversion, which is DataX's.
pub(super) fn convert(
    value: Expr,
    from: &DataType,
    to: DataType,
    conventions: &Arc<Conventions>,
) -> Result<Expr> {
    if *from == to {
        return Ok(value);
    }
    let schema = Arc::new(Schema::new(vec![Field::new("value", from.clone(), true)]));
    let converter = Converter::new(&schema, &[Want::Type(to.clone())], conventions)?;
    let convert = function("convert", std::slice::from_ref(from), to, move |call| {
        call.converted(|array| {
            let (converted, rejections) =
                converter.convert(&RecordBatch::try_new(schema.clone(), vec![array.clone()])?)?;
            Ok((converted.column(0).clone(), rejections))
        })
    });
    Ok(convert.call(vec![value]))
}

pub(super) fn format_date(
    date: Expr,
    pattern: &DatePattern,
    conventions: &Arc<Conventions>,
) -> Result<Expr> {
    let renderer =
        TextRenderer::new(&Field::new("date", WALL_CLOCK, true), Some(pattern), conventions)?;
    let format = function("format_date", &[WALL_CLOCK], Utf8, move |call| {
        call.converted(|dates| {
            let mut rejections = Vec::new();
            Ok((Arc::new(renderer.render(dates, 0, &mut rejections)?) as ArrayRef, rejections))
        })
    });
    Ok(format.call(vec![date]))
}

pub(super) fn parse_date(
    text: Expr,
    pattern: &DatePattern,
    conventions: &Arc<Conventions>,
) -> Result<Expr> {
    let parser = TextParser::new(
        "date",
        &DeclaredType::Timestamp,
        Some(pattern),
        &Want::Type(WALL_CLOCK),
        conventions,
    )?;
    let parse = function("parse_date", &[Utf8], WALL_CLOCK, move |call| {
        call.converted(|texts| {
            let mut rejections = Vec::new();
            Ok((parser.parse(texts.as_string::<i32>(), 0, &mut rejections)?, rejections))
        })
    });
    Ok(parse.call(vec![text]))
}
