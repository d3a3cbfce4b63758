//! A reader's `where`: comparisons of columns with constants, which bounds can answer too.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use arrow::buffer::BooleanBuffer;
use datax_arrow_engine::{Error, JobContext, Result};
use sqlparser::ast::{self, BinaryOperator as Operator, Expr, UnaryOperator};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::find_column;
use super::projection::parse_constant;
use crate::iceberg::spec::{Column, Schema, Type, Value, Values};

/// A chain of `AND`s is as deep as it is long.
const MOST_JOINS: usize = 500;

/// It has no `NOT`, so a test of a null can simply fail. `C` is a column, and `V` a constant.
#[derive(Debug)]
pub(super) enum Condition<C = usize, V = Value<'static>> {
    All(Vec<Self>),
    Any(Vec<Self>),
    IsNull(C, bool),
    /// The column's order to the constant is one of these.
    Compare(C, Vec<Ordering>, V),
}

/// Whether a reader can take `text` as its `where`.
pub fn is_plain_condition(text: &str) -> bool {
    spelt(text).is_ok()
}

fn spelt(text: &str) -> Result<Condition<String, String>> {
    let is_join = |word: &&str| word.eq_ignore_ascii_case("and") || word.eq_ignore_ascii_case("or");
    if text.split(|c: char| !c.is_alphabetic()).filter(is_join).count() > MOST_JOINS {
        return Err(
            Error::new(format!("it has more than {MOST_JOINS} `AND`s and `OR`s")).help("use `IN`")
        );
    }
    let mut parser = Parser::new(&GenericDialect).try_with_sql(text).map_err(Error::new)?;
    let expression = parser.parse_expr().map_err(Error::new)?;
    parser.expect_token(&Token::EOF).map_err(Error::new)?;
    lower(&expression, false).ok_or_else(|| {
        Error::new("it may only compare columns with constants")
            .help("put any other condition into an `sql` transformer")
    })
}

fn lower(expression: &Expr, is_negated: bool) -> Option<Condition<String, String>> {
    let join =
        |is_all: bool, parts| if is_all { Condition::All(parts) } else { Condition::Any(parts) };
    Some(match expression {
        Expr::Nested(inner) => lower(inner, is_negated)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => lower(expr, !is_negated)?,
        Expr::BinaryOp { left, op: op @ (Operator::And | Operator::Or), right } => join(
            (*op == Operator::And) != is_negated,
            vec![lower(left, is_negated)?, lower(right, is_negated)?],
        ),
        Expr::BinaryOp { left, op, right } => compare(left, op, right, is_negated)?,
        Expr::IsNull(column) => Condition::IsNull(name(column)?, !is_negated),
        Expr::IsNotNull(column) => Condition::IsNull(name(column)?, is_negated),
        Expr::InList { expr, list, negated } => {
            let is_negated = is_negated != *negated;
            join(
                is_negated,
                list.iter()
                    .map(|it| compare(expr, &Operator::Eq, it, is_negated))
                    .collect::<Option<_>>()?,
            )
        }
        Expr::Between { expr, negated, low, high } => {
            let is_negated = is_negated != *negated;
            let ends = [(Operator::GtEq, low), (Operator::LtEq, high)];
            join(
                !is_negated,
                ends.iter()
                    .map(|(op, end)| compare(expr, op, end, is_negated))
                    .collect::<Option<_>>()?,
            )
        }
        _ => return None,
    })
}

fn compare(
    left: &Expr,
    op: &Operator,
    right: &Expr,
    is_negated: bool,
) -> Option<Condition<String, String>> {
    let is_mirrored = name(left).is_none();
    let (column, value) = if is_mirrored { (right, left) } else { (left, right) };
    // The orders for which it holds, and those for which it fails.
    let orders: [&[Ordering]; 2] = match (op, is_mirrored) {
        (Operator::Eq, _) => [&[Equal], &[Less, Greater]],
        (Operator::NotEq, _) => [&[Less, Greater], &[Equal]],
        (Operator::Lt, false) | (Operator::Gt, true) => [&[Less], &[Equal, Greater]],
        (Operator::Gt, false) | (Operator::Lt, true) => [&[Greater], &[Less, Equal]],
        (Operator::LtEq, false) | (Operator::GtEq, true) => [&[Less, Equal], &[Greater]],
        (Operator::GtEq, false) | (Operator::LtEq, true) => [&[Equal, Greater], &[Less]],
        _ => return None,
    };
    Some(Condition::Compare(
        name(column)?,
        orders[usize::from(is_negated)].to_vec(),
        constant(value)?,
    ))
}

fn name(expression: &Expr) -> Option<String> {
    if let Expr::Identifier(name) = expression { Some(name.value.clone()) } else { None }
}

fn constant(expression: &Expr) -> Option<String> {
    match expression {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", constant(expr)?)),
        Expr::TypedString(typed) => typed.value.value.clone().into_string(),
        Expr::Value(value) => match &value.value {
            ast::Value::Number(digits, _) => Some(digits.to_string()),
            ast::Value::SingleQuotedString(text) => Some(text.clone()),
            ast::Value::Boolean(truth) => Some(truth.to_string()),
            _ => None,
        },
        _ => None,
    }
}

/// The value of `column`'s kind that `text` names, or else the next one below, and whether it is the former.
fn at_or_below(text: &str, column: &Column, job: &JobContext) -> Result<(Value<'static>, bool)> {
    let parse = |kind: &Type| -> Result<Value<'static>> {
        let array = parse_constant(
            text,
            &Column::new(column.id, &column.name, kind.clone()),
            job.conventions(),
        )?;
        Values::new(&array, kind)?
            .get(0)
            .map(Value::into_owned)
            .ok_or_else(|| Error::new("it is null"))
    };
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(38) as i8);
    let with_scale =
        |own: i8| (Type::Decimal(38, own.max(places)), 10i128.pow((places - own).max(0) as u32));
    // A finer type, and how many of its steps are one of the column's.
    let (finer, steps) = match column.kind {
        Type::Int | Type::Long => with_scale(0),
        Type::Decimal(_, scale) => with_scale(scale),
        Type::Date => (Type::Timestamp { is_instant: false, has_nanos: false }, 86_400_000_000),
        _ => (column.kind.clone(), 1),
    };
    match parse(&finer) {
        Ok(Value::Whole(fine)) => Ok((Value::Whole(fine.div_euclid(steps)), fine % steps == 0)),
        other => other.or_else(|_| parse(&column.kind)).map(|value| (value, true)).map_err(|_| {
            Error::new(format!(
                "`{}` is a {}, and cannot be compared with {text:?}",
                column.name, column.kind
            ))
        }),
    }
}

impl Condition {
    /// Its columns go by their position in `columns`, to which the missing ones are added.
    pub fn parse(
        text: &str,
        schema: &Schema,
        columns: &mut Vec<Column>,
        job: &JobContext,
    ) -> Result<Self> {
        Self::bind(spelt(text)?, schema, columns, job)
    }

    fn bind(
        spelt: Condition<String, String>,
        schema: &Schema,
        columns: &mut Vec<Column>,
        job: &JobContext,
    ) -> Result<Self> {
        let position = |name: &str, columns: &mut Vec<Column>| -> Result<usize> {
            let column = &schema.fields[find_column(&schema.fields, name)?];
            if column.kind.is_nested() {
                return Err(Error::new(format!("`{name}` is nested"))
                    .help("test it in an `sql` transformer"));
            }
            Ok(columns.iter().position(|known| known.id == column.id).unwrap_or_else(|| {
                columns.push(column.clone());
                columns.len() - 1
            }))
        };
        let mut bind_all = |parts: Vec<_>| -> Result<Vec<Self>> {
            parts.into_iter().map(|part| Self::bind(part, schema, columns, job)).collect()
        };
        Ok(match spelt {
            Condition::All(parts) => Self::All(bind_all(parts)?),
            Condition::Any(parts) => Self::Any(bind_all(parts)?),
            Condition::IsNull(name, is_null) => Self::IsNull(position(&name, columns)?, is_null),
            Condition::Compare(name, orders, text) => {
                let at = position(&name, columns)?;
                let (value, is_exact) = at_or_below(&text, &columns[at], job)?;
                // What is equal to the value below the constant is less than the constant.
                let holds = |order: &Ordering| {
                    orders.contains(if is_exact || *order != Equal { order } else { &Less })
                };
                Self::Compare(at, [Less, Equal, Greater].into_iter().filter(holds).collect(), value)
            }
        })
    }

    /// For which of so many `rows` it holds.
    pub fn evaluate(
        &self,
        values: &dyn Fn(usize) -> Result<Values>,
        rows: usize,
    ) -> Result<BooleanBuffer> {
        match self {
            Self::All(parts) => parts.iter().try_fold(BooleanBuffer::new_set(rows), |all, part| {
                Ok(&all & &part.evaluate(values, rows)?)
            }),
            Self::Any(parts) => {
                parts.iter().try_fold(BooleanBuffer::new_unset(rows), |any, part| {
                    Ok(&any | &part.evaluate(values, rows)?)
                })
            }
            Self::IsNull(column, is_null) => {
                let values = values(*column)?;
                Ok(BooleanBuffer::collect_bool(rows, |row| values.get(row).is_none() == *is_null))
            }
            Self::Compare(column, orders, constant) => {
                let values = values(*column)?;
                let holds = |value: Value<'_>| orders.contains(&value.compare(constant));
                Ok(BooleanBuffer::collect_bool(rows, |row| values.get(row).is_some_and(holds)))
            }
        }
    }
}
