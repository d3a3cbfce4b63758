//! `dx_filter`: the condition under which a row is dropped. The column's type decides how it compares.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator, binary_expr, cast, lit};
use datax_arrow_engine::convert::{Conventions, Converter};
use datax_arrow_engine::{Error, Result, WALL_CLOCK, Want, suggest};

use crate::function::function;
use crate::java_regex::JavaRegex;
use crate::program::{Program, View, explain};

const OPERATORS: [&str; 9] = [">", "<", ">=", "<=", "=", "==", "!=", "like", "not like"];

pub(super) enum Filter {
    Matches { pattern: JavaRegex, negated: bool },
    Compares { operator: Operator, operand: String },
}

impl Filter {
    pub fn new(operator: &str, operand: &str) -> Result<Self> {
        let words = operator.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let operator = match words.as_str() {
            "like" | "not like" => {
                return Ok(Self::Matches {
                    pattern: JavaRegex::whole(operand)?,
                    negated: words != "like",
                });
            }
            ">" => Operator::Gt,
            "<" => Operator::Lt,
            ">=" => Operator::GtEq,
            "<=" => Operator::LtEq,
            "=" | "==" => Operator::Eq,
            "!=" => Operator::NotEq,
            _ => {
                return Err(Error::new(format!("there is no operator `{operator}`"))
                    .help(suggest(operator, OPERATORS)));
            }
        };
        Ok(Self::Compares { operator, operand: operand.to_owned() })
    }

    pub fn condition(
        &self,
        column: usize,
        value_type: &DataType,
        program: &mut Program,
        conventions: &Arc<Conventions>,
    ) -> Result<Expr> {
        let (operator, operand) = match self {
            Self::Matches { pattern, negated } => {
                let matches = pattern.is_match(program.view(column, View::Text).expr());
                return Ok(if *negated { matches.is_not_true() } else { matches });
            }
            Self::Compares { operator, operand } => (*operator, operand.as_str()),
        };
        let is_typed = value_type.is_numeric() || value_type.is_temporal();
        let value = program.view(column, if is_typed { View::Value } else { View::Text }).expr();
        let means_null = operand.eq_ignore_ascii_case("null")
            && matches!(operator, Operator::Eq | Operator::NotEq);
        let comparison = match value_type {
            _ if !is_typed => compare_text(value.clone(), operator, operand),
            _ if means_null => lit(operator == Operator::NotEq),
            _ if value_type.is_floating() => {
                compare_float(value.clone(), value_type, operator, operand)?
            }
            _ => binary_expr(
                value.clone(),
                operator,
                constant(operand.trim(), value_type, conventions)?,
            ),
        };
        Ok(match (operator, means_null) {
            (Operator::Eq, true) | (Operator::NotEq, false) => value.is_null().or(comparison),
            _ => value.is_not_null().and(comparison),
        })
    }
}

fn holds(operator: Operator, order: Option<Ordering>) -> bool {
    match (operator, order) {
        (_, None) => operator == Operator::NotEq,
        (Operator::Gt, Some(order)) => order.is_gt(),
        (Operator::Lt, Some(order)) => order.is_lt(),
        (Operator::GtEq, Some(order)) => order.is_ge(),
        (Operator::LtEq, Some(order)) => order.is_le(),
        (Operator::Eq, Some(order)) => order.is_eq(),
        (_, Some(order)) => order.is_ne(),
    }
}

/// Java orders by UTF-16 units, which differs from the order of bytes only from U+E000 up.
fn compare_text(value: Expr, operator: Operator, operand: &str) -> Expr {
    if operand.chars().all(|character| character < '\u{e000}') {
        return binary_expr(value, operator, lit(operand));
    }
    let units: Vec<u16> = operand.encode_utf16().collect();
    let compare = function("compare_text", &[DataType::Utf8], DataType::Boolean, move |call| {
        let order = |text: &str| text.encode_utf16().cmp(units.iter().copied());
        let texts = call.text(0);
        call.values::<BooleanArray, _>(|row| {
            Ok(texts.get(row).map(|text| holds(operator, Some(order(text)))))
        })
    });
    compare.call(vec![value])
}

/// Arrow puts NaN above every number, where in Java it compares with none.
fn compare_float(
    value: Expr,
    value_type: &DataType,
    operator: Operator,
    operand: &str,
) -> Result<Expr> {
    // A float's 1.1 is not a double's, so the operand takes the column's precision.
    let bound = match value_type {
        DataType::Float64 => operand.trim().parse::<f64>(),
        _ => operand.trim().parse::<f32>().map(f64::from),
    };
    let bound = bound.map_err(|_| not_comparable(operand, "a number"))?;
    let compare = function("compare_float", &[DataType::Float64], DataType::Boolean, move |call| {
        let numbers = call.argument(0, |array| array.as_primitive::<Float64Type>());
        call.values::<BooleanArray, _>(|row| {
            Ok(numbers.get(row).map(|number| holds(operator, number.partial_cmp(&bound))))
        })
    });
    Ok(compare.call(vec![cast(value, DataType::Float64)]))
}

/// The operand for an exact number or a time, without rounding it to the column.
fn constant(operand: &str, value_type: &DataType, conventions: &Arc<Conventions>) -> Result<Expr> {
    let integer = operand.parse::<i64>().ok();
    let (target, meaning) = match value_type {
        DataType::Date32 | DataType::Date64 => (WALL_CLOCK, "epoch milliseconds or a date"),
        _ if value_type.is_temporal() => (value_type.clone(), "epoch milliseconds or a date"),
        _ if integer.is_some() => (DataType::Int64, "a number"),
        _ => {
            let (mantissa, exponent) = operand.split_once(['e', 'E']).unwrap_or((operand, "0"));
            let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
            let scale = places.saturating_sub(exponent.parse().unwrap_or(0)).clamp(0, 38);
            (DataType::Decimal256(76, scale as i8), "a number")
        }
    };
    let given: ArrayRef = match integer {
        Some(integer) => Arc::new(Int64Array::from(vec![integer])),
        None => Arc::new(StringArray::from(vec![operand])),
    };
    let given = RecordBatch::try_from_iter([("operand", given)])?;
    let (converted, rejections) =
        Converter::new(given.schema_ref(), &[Want::Type(target)], conventions)?.convert(&given)?;
    match rejections.is_empty() {
        true => ScalarValue::try_from_array(converted.column(0), 0)
            .map(lit)
            .map_err(|error| explain(&error)),
        false => Err(not_comparable(operand, meaning)),
    }
}

fn not_comparable(operand: &str, meaning: &str) -> Error {
    Error::new(format!("the column is compared with {meaning}, which `{operand}` is not"))
        .help("check `columnIndex`, which counts from 0; `like` compares any column as text")
}
