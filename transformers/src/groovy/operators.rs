//! Groovy's truth, arithmetic, comparisons and casts.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, Operator, binary_expr, cast, lit, not};

use super::expressions::is_present;
use super::kernels;
use super::machine::{Machine, choice};
use super::source::{At, Placed, Translated, refuse};
use super::value::{Kind, Scalar, Value, constant_truth};

impl Machine<'_> {
    pub fn truth(&mut self, value: &Value, at: At) -> Translated<Expr> {
        let Scalar { kind, expr } = match value {
            Value::Scalar(scalar) => scalar.clone(),
            Value::List(items) => return Ok(lit(!items.is_empty())),
            Value::Parts(..) | Value::Static(_) => {
                return refuse(at, format!("the truth of {} is not translated", value.describe()));
            }
            _ => return is_present(value, at),
        };
        let is_true = match (kind, constant_truth(&expr), value.constant_long()) {
            (_, Some(truth), _) => return Ok(lit(truth)),
            (_, _, Some(number)) => return Ok(lit(number != 0)),
            (Kind::Boolean, ..) => expr,
            (Kind::Long | Kind::Double, ..) => expr.not_eq(lit(0)),
            (Kind::BigDecimal, ..) => kernels::compare_decimals(expr, lit("0")).not_eq(lit(0)),
            (Kind::String, ..) => expr.not_eq(lit("")),
            (Kind::Date, ..) => expr.is_not_null(),
            (Kind::Json, ..) => kernels::json_truth(expr),
        };
        self.slot(is_true.is_true(), at)
    }

    pub fn arithmetic(
        &mut self,
        operator: &str,
        left: Value,
        right: Value,
        at: At,
    ) -> Translated<Value> {
        let folded =
            left.constant_long().zip(right.constant_long()).and_then(|(a, b)| match operator {
                "+" => a.checked_add(b),
                "-" => a.checked_sub(b),
                "*" => a.checked_mul(b),
                "%" => a.checked_rem(b),
                _ => None,
            });
        if let Some(number) = folded {
            return Ok(Value::long(number));
        }
        let is_text =
            |value: &Value| matches!(value, Value::Scalar(Scalar { kind: Kind::String, .. }));
        if operator == "+" && (is_text(&left) || is_text(&right)) {
            let (a, b) = (self.spelt(left, at)?, self.spelt(right, at)?);
            return match (
                Value::from(a.clone()).constant_text(),
                Value::from(b.clone()).constant_text(),
            ) {
                (Some(a), Some(b)) if a.len() + b.len() < 1 << 16 => {
                    Ok(Value::text(&[a, b].concat()))
                }
                _ => Ok(self.compute(Kind::String, kernels::concat(a.expr, b.expr), at)?.into()),
            };
        }
        if let ("*", true, Some(times @ 0..=1000)) =
            (operator, is_text(&left), right.constant_long())
        {
            self.require(&self.scalar(&left, Kind::String, at)?, at)?;
            return (0..times)
                .try_fold(Value::text(""), |text, _| self.arithmetic("+", text, left.clone(), at));
        }
        let (a, b) = match (left, right) {
            (Value::Scalar(a), Value::Scalar(b)) if a.kind.is_number() && b.kind.is_number() => {
                (a, b)
            }
            (a, b) => {
                return refuse(
                    at,
                    format!(
                        "`{operator}` between {} and {} is not translated",
                        a.describe(),
                        b.describe()
                    ),
                );
            }
        };
        self.require(&a.expr, at)?;
        self.require(&b.expr, at)?;
        let kind = match wider(a.kind, b.kind) {
            Kind::Long if operator == "/" => Kind::BigDecimal,
            kind => kind,
        };
        let (a, b) = (self.widened(a, kind, at)?.expr, self.widened(b, kind, at)?.expr);
        let result = match (kind, operator) {
            (Kind::BigDecimal, "%") => return refuse(at, "Groovy has no `%` for a BigDecimal"),
            (Kind::BigDecimal, _) => kernels::decimal_arithmetic(operator, a, b),
            (_, "+") => a + b,
            (_, "-") => a - b,
            (_, "*") => a * b,
            (_, "/") => a / b,
            _ => a % b,
        };
        Ok(self.compute(kind, result, at)?.into())
    }

    /// `==` compares by value, and null comes before everything else.
    pub fn compare(&mut self, sign: &str, left: Value, right: Value, at: At) -> Translated<Value> {
        let (operator, holds): (_, fn(Ordering) -> bool) = match sign {
            "==" => (Operator::Eq, Ordering::is_eq),
            "!=" => (Operator::NotEq, Ordering::is_ne),
            "<" => (Operator::Lt, Ordering::is_lt),
            "<=" => (Operator::LtEq, Ordering::is_le),
            ">" => (Operator::Gt, Ordering::is_gt),
            _ => (Operator::GtEq, Ordering::is_ge),
        };
        let is_equality = matches!(operator, Operator::Eq | Operator::NotEq);
        let order = match (
            left.constant_long().zip(right.constant_long()),
            left.constant_text().zip(right.constant_text()),
        ) {
            (Some((a, b)), _) => Some(a.cmp(&b)),
            (_, Some((a, b))) => Some(a.encode_utf16().cmp(b.encode_utf16())),
            _ => None,
        };
        if let Some(order) = order {
            return Ok(Value::boolean(holds(order)));
        }
        let (a, b) = match (left, right) {
            (Value::Null, other) | (other, Value::Null) if is_equality => {
                let present = is_present(&other, at)?;
                let wanted = operator == Operator::NotEq;
                return self.condition(
                    constant_truth(&present).map_or_else(
                        || if wanted { present } else { not(present) },
                        |is| lit(is == wanted),
                    ),
                    at,
                );
            }
            (Value::Static(a), Value::Static(b))
                if is_equality && a.starts_with("Type.") && b.starts_with("Type.") =>
            {
                return Ok(Value::boolean(holds(a.cmp(&b))));
            }
            (Value::Scalar(a), Value::Scalar(b)) if a.kind != Kind::Json && a.kind == b.kind => {
                (a, b)
            }
            (Value::Scalar(a), Value::Scalar(b)) if a.kind.is_number() && b.kind.is_number() => {
                let kind = wider(a.kind, b.kind);
                (self.widened(a, kind, at)?, self.widened(b, kind, at)?)
            }
            (Value::Scalar(a), Value::Scalar(b))
                if a.kind == Kind::Json && b.kind != Kind::Json =>
            {
                let a = self.out_of_json(a.expr, b.kind, at)?;
                return self.compare(sign, a.into(), b.into(), at);
            }
            (a, b) => {
                return refuse(
                    at,
                    format!("comparing {} with {} is not translated", a.describe(), b.describe()),
                );
            }
        };
        let compared = match a.kind {
            Kind::BigDecimal => binary_expr(
                kernels::compare_decimals(a.expr.clone(), b.expr.clone()),
                operator,
                lit(0),
            ),
            Kind::String if !is_equality => binary_expr(
                kernels::compare_texts(a.expr.clone(), b.expr.clone()),
                operator,
                lit(0),
            ),
            _ => binary_expr(a.expr.clone(), operator, b.expr.clone()),
        };
        let (has_a, has_b) = (a.expr.is_not_null(), b.expr.is_not_null());
        let by_presence = binary_expr(has_a.clone(), operator, has_b.clone());
        Ok(self
            .compute(Kind::Boolean, choice(&has_a.and(has_b), compared, by_presence, at)?, at)?
            .into())
    }

    /// A number as one of a wider kind, which cannot fail.
    pub fn widened(&mut self, number: Scalar, kind: Kind, at: At) -> Translated<Scalar> {
        match number.kind == kind {
            true => Ok(number),
            false => Ok(kind.of(self.slot(cast(number.expr, kind.data_type()), at)?)),
        }
    }

    /// `toString`, except that null stays null.
    pub fn spelt(&mut self, value: Value, at: At) -> Translated<Scalar> {
        let text = match (value.constant_long(), value) {
            (Some(number), _) => lit(number.to_string()),
            (_, Value::Null) => Kind::String.null().expr,
            (_, Value::Static(name)) if name.starts_with("Type.") => lit(&name["Type.".len()..]),
            (_, Value::Scalar(Scalar { kind: Kind::String, expr })) => expr,
            (_, Value::Scalar(Scalar { kind: Kind::BigDecimal, expr })) => {
                self.compute(Kind::String, kernels::decimal_text(expr), at)?.expr
            }
            (_, Value::Scalar(Scalar { kind: Kind::Long | Kind::Boolean, expr })) => {
                self.slot(cast(expr, DataType::Utf8), at)?
            }
            (_, Value::Scalar(Scalar { kind: Kind::Json, expr })) => {
                self.compute(Kind::String, kernels::json_text(expr, None), at)?.expr
            }
            (_, other) => {
                return refuse(
                    at,
                    format!("Java's text for {} is not translated", other.describe()),
                );
            }
        };
        Ok(Kind::String.of(text))
    }

    /// What assigning to a variable of `class` makes of a value. `as` also `parses` text.
    pub fn cast(&mut self, value: Value, class: &str, parses: bool, at: At) -> Translated<Value> {
        let Some(kind) = Kind::of_class(class) else {
            let is_reference = [
                "def",
                "Object",
                "Record",
                "DefaultRecord",
                "List",
                "Map",
                "SimpleDateFormat",
                "JsonSlurper",
            ]
            .contains(&class);
            return if is_reference || class.ends_with("Column") {
                Ok(value)
            } else {
                refuse(at, format!("the class `{class}` is not translated"))
            };
        };
        let result = match value {
            Value::Scalar(scalar) if scalar.kind == kind => scalar,
            _ if class == "boolean" => Kind::Boolean.of(self.truth(&value, at)?),
            Value::Null => kind.null(),
            _ if kind == Kind::String => self.spelt(value, at)?,
            Value::Scalar(Scalar { kind: Kind::Json, expr }) => self.out_of_json(expr, kind, at)?,
            Value::Scalar(scalar) if scalar.kind.is_number() && kind.is_number() => {
                self.converted(scalar, kind, at)?
            }
            Value::Scalar(Scalar { kind: Kind::String, expr }) if parses && kind.is_number() => {
                self.parsed(kernels::trim(expr), kind, at)?
            }
            _ => {
                return refuse(
                    at,
                    format!("turning {} into {class} is not translated", value.describe()),
                );
            }
        };
        if class.starts_with(char::is_lowercase) {
            self.require(&result.expr, at)?;
        }
        Ok(result.into())
    }

    /// A value as another kind, by DataX's rules for columns.
    pub fn converted(&mut self, value: Scalar, kind: Kind, at: At) -> Translated<Scalar> {
        let converted = match (value.kind, kind) {
            _ if value.kind == kind => return Ok(value),
            (Kind::Long, Kind::BigDecimal | Kind::Double) => return self.widened(value, kind, at),
            (Kind::String, Kind::BigDecimal) => {
                kernels::decimal_arithmetic("+", value.expr, lit("0"))
            }
            _ => kernels::convert(
                value.expr,
                &value.kind.data_type(),
                kind.data_type(),
                self.job.conventions(),
            )
            .at(at)?,
        };
        self.compute(kind, converted, at)
    }

    /// Java's own parsing, in which `1.5` is no long.
    pub fn parsed(&mut self, text: Expr, kind: Kind, at: At) -> Translated<Scalar> {
        match kind {
            Kind::Long => self.compute(kind, kernels::parse_long(text), at),
            _ => self.converted(Kind::String.of(text), kind, at),
        }
    }

    /// A JSON value that must be of this kind, or null.
    pub fn out_of_json(&mut self, json: Expr, kind: Kind, at: At) -> Translated<Scalar> {
        let text = self.compute(Kind::String, kernels::json_text(json, Some(kind)), at)?;
        self.parsed(text.expr, kind, at)
    }

    /// The expression of a value that must be of this kind.
    pub fn scalar(&self, value: &Value, kind: Kind, at: At) -> Translated<Expr> {
        match value {
            Value::Scalar(scalar) if scalar.kind == kind => Ok(scalar.expr.clone()),
            Value::Null => Ok(kind.null().expr),
            other => refuse(at, format!("expected a {kind:?}, not {}", other.describe())),
        }
    }
}

fn wider(a: Kind, b: Kind) -> Kind {
    [Kind::Double, Kind::BigDecimal]
        .into_iter()
        .find(|kind| [a, b].contains(kind))
        .unwrap_or(Kind::Long)
}
