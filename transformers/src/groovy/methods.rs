//! The methods of strings, numbers, dates and parsed JSON that are translated.

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, cast, lit};
use datafusion_functions::expr_fn as builtin;
use datax_arrow_engine::convert::DatePattern;

use super::kernels;
use super::machine::Machine;
use super::source::{At, Placed, Translated, refuse};
use super::value::{Kind, Scalar, Value};
use crate::dx;
use crate::java_regex::JavaRegex;

impl Machine<'_> {
    pub fn string_method(
        &mut self,
        text: Expr,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let (string, long) = (Kind::String, Kind::Long);
        let (kind, expr) = match (name, arguments) {
            ("length" | "size", []) => (long, kernels::length(text)),
            ("isEmpty", []) => (Kind::Boolean, text.eq(lit(""))),
            ("trim", []) => (string, kernels::trim(text)),
            ("toUpperCase", []) => (string, builtin::upper(text)),
            ("toLowerCase", []) => (string, builtin::lower(text)),
            ("reverse", []) => (string, builtin::reverse(text)),
            ("substring", [from]) => (
                string,
                kernels::substring(
                    text.clone(),
                    self.argument(from, long, at)?,
                    kernels::length(text),
                ),
            ),
            ("substring", [from, to]) => (
                string,
                kernels::substring(
                    text,
                    self.argument(from, long, at)?,
                    self.argument(to, long, at)?,
                ),
            ),
            ("concat", [other]) => {
                (string, kernels::concat(text, self.argument(other, string, at)?))
            }
            ("contains", [part]) => {
                (Kind::Boolean, builtin::contains(text, self.argument(part, string, at)?))
            }
            ("startsWith", [part]) => {
                (Kind::Boolean, builtin::starts_with(text, self.argument(part, string, at)?))
            }
            ("endsWith", [part]) => {
                (Kind::Boolean, builtin::ends_with(text, self.argument(part, string, at)?))
            }
            ("equalsIgnoreCase", [other]) => (
                Kind::Boolean,
                builtin::lower(text).eq(builtin::lower(self.scalar(other, string, at)?)).is_true(),
            ),
            ("indexOf" | "lastIndexOf", [part]) => {
                (long, kernels::index_of(text, self.argument(part, string, at)?, name != "indexOf"))
            }
            ("replace", [old, new]) => (
                string,
                kernels::replace(
                    text,
                    self.argument(old, string, at)?,
                    self.argument(new, string, at)?,
                ),
            ),
            ("padLeft" | "padRight", [length, padding @ ..]) if padding.len() <= 1 => {
                let padding = padding
                    .first()
                    .map_or(Ok(lit(" ")), |padding| self.argument(padding, string, at))?;
                // Unlike `dx_pad`, Groovy leaves a longer text whole.
                let length = builtin::greatest(vec![
                    self.argument(length, long, at)?,
                    kernels::length(text.clone()),
                ]);
                (
                    string,
                    dx::pad().call(vec![
                        text,
                        lit(if name == "padLeft" { "l" } else { "r" }),
                        length,
                        padding,
                    ]),
                )
            }
            ("matches", [pattern]) => {
                (Kind::Boolean, JavaRegex::whole(constant(pattern, at)?).at(at)?.is_match(text))
            }
            ("replaceAll" | "replaceFirst", [pattern, new]) => {
                let regex = JavaRegex::new(constant(pattern, at)?).at(at)?;
                (string, regex.replace(text, constant(new, at)?, name == "replaceAll").at(at)?)
            }
            ("split", [pattern]) => {
                let regex = JavaRegex::new(constant(pattern, at)?).at(at)?;
                return Ok((!regex.matches_empty_text()).then_some(Value::Parts(text, regex)));
            }
            (_, []) => {
                let Some(class) = name
                    .strip_prefix("to")
                    .filter(|class| Kind::of_class(class).is_some_and(Kind::is_number))
                else {
                    return Ok(None);
                };
                return self.cast(string.of(text).into(), class, true, at).map(Some);
            }
            _ => return Ok(None),
        };
        Ok(Some(self.compute(kind, expr, at)?.into()))
    }

    /// The methods of numbers, dates and parsed JSON.
    pub fn scalar_method(
        &mut self,
        value: Scalar,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let sign = ["add", "subtract", "multiply"]
            .iter()
            .position(|known| *known == name)
            .map(|index| ["+", "-", "*"][index]);
        let result = match (value.kind, name, arguments) {
            (Kind::Date, "getTime", []) => self.converted(value, Kind::Long, at)?.into(),
            (Kind::Date, "before" | "after", [other]) => {
                let other = Kind::Date.of(self.argument(other, Kind::Date, at)?);
                self.compare(
                    if name == "before" { "<" } else { ">" },
                    value.into(),
                    other.into(),
                    at,
                )?
            }
            (Kind::Date, "format", [pattern]) => {
                self.call(Value::DateFormat(date_pattern(pattern, at)?), name, &[value.into()], at)?
            }
            (Kind::Json, "size", []) => {
                self.compute(Kind::Long, kernels::json_size(value.expr), at)?.into()
            }
            (Kind::Json, "get" | "getAt", [index]) => self.index(value.into(), index, at)?,
            (Kind::Json, ..) => {
                let text = self.out_of_json(value.expr, Kind::String, at)?;
                return self.string_method(text.expr, name, arguments, at);
            }
            (Kind::BigDecimal, _, [other]) if let Some(sign) = sign => {
                self.arithmetic(sign, value.into(), other.clone(), at)?
            }
            (Kind::BigDecimal, "toPlainString", []) => Kind::String.of(value.expr).into(),
            (Kind::BigDecimal, "setScale", [scale, Value::Static(mode)])
            | (Kind::BigDecimal, "divide", [_, scale, Value::Static(mode)]) => {
                let rounds =
                    ["RoundingMode.HALF_UP", "BigDecimal.ROUND_HALF_UP"].contains(&mode.as_str());
                let is_known = rounds
                    || ["RoundingMode.DOWN", "BigDecimal.ROUND_DOWN"].contains(&mode.as_str());
                let Some(scale) = scale
                    .constant_long()
                    .and_then(|scale| u32::try_from(scale).ok())
                    .filter(|_| is_known)
                else {
                    return Ok(None);
                };
                let divisor = if name == "divide" {
                    self.cast(arguments[0].clone(), "BigDecimal", false, at)?
                } else {
                    Kind::BigDecimal.of(lit("1")).into()
                };
                let quotient = kernels::divide_to_scale(
                    value.expr,
                    self.argument(&divisor, Kind::BigDecimal, at)?,
                    scale,
                    rounds,
                );
                self.compute(Kind::BigDecimal, quotient, at)?.into()
            }
            (Kind::Long, "intdiv", [other]) => {
                let quotient = value.expr / self.argument(other, Kind::Long, at)?;
                self.compute(Kind::Long, cast(quotient, DataType::Int64), at)?.into()
            }
            (Kind::Long | Kind::Double, "abs", []) => {
                self.compute(value.kind, builtin::abs(value.expr), at)?.into()
            }
            (Kind::BigDecimal, "abs", []) => {
                self.compute(value.kind, builtin::ltrim(vec![value.expr, lit("-")]), at)?.into()
            }
            (kind, "longValue" | "intValue" | "toLong" | "toInteger", []) if kind.is_number() => {
                self.converted(value, Kind::Long, at)?.into()
            }
            (kind, "doubleValue" | "toDouble", []) if kind.is_number() => {
                self.converted(value, Kind::Double, at)?.into()
            }
            (kind, "toBigDecimal", []) if kind.is_number() => {
                self.converted(value, Kind::BigDecimal, at)?.into()
            }
            _ => return Ok(None),
        };
        Ok(Some(result))
    }
}

fn constant(value: &Value, at: At) -> Translated<&str> {
    value.constant_text().map_or_else(
        || refuse(at, "a pattern or a replacement must be text that does not depend on the row"),
        Ok,
    )
}

pub(super) fn date_pattern(value: &Value, at: At) -> Translated<DatePattern> {
    constant(value, at)?.parse().at(at)
}
