//! The constructors, functions and methods of Java and Groovy that are translated.

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, cast, lit};
use datafusion_functions::expr_fn as builtin;
use datax_arrow_engine::convert::DatePattern;

use super::kernels;
use super::machine::Machine;
use super::source::{At, Placed, Translated, refuse};
use super::value::{Kind, Scalar, Value, constant_truth};
use crate::dx;
use crate::java_regex::JavaRegex;

impl Machine<'_> {
    pub fn construct(&mut self, class: &str, arguments: Vec<Value>, at: At) -> Translated<Value> {
        let made = match (class, &arguments[..]) {
            ("DefaultRecord", []) => Some(self.new_record(Vec::new())),
            ("JsonSlurper", []) => Some(Value::JsonSlurper),
            ("SimpleDateFormat", [pattern]) => Some(Value::DateFormat(date_pattern(pattern, at)?)),
            ("Date", []) => Some(
                self.converted(
                    Kind::Long.of(lit(self.program.planner().now_millis())),
                    Kind::Date,
                    at,
                )?
                .into(),
            ),
            ("Date", [Value::Scalar(given @ Scalar { kind: Kind::Long, .. })])
            | (
                "BigDecimal",
                [Value::Scalar(given @ Scalar { kind: Kind::Long | Kind::String, .. })],
            ) => {
                self.require(&given.expr, at)?;
                Some(
                    self.converted(
                        given.clone(),
                        if class == "Date" { Kind::Date } else { Kind::BigDecimal },
                        at,
                    )?
                    .into(),
                )
            }
            _ => class
                .strip_suffix("Column")
                .map(|class| self.new_column(class, &arguments, at))
                .transpose()?
                .flatten(),
        };
        made.map_or_else(
            || refuse(at, format!("`new {class}({})` is not translated", describe(&arguments))),
            Ok,
        )
    }

    /// A constant of a class, a member of a JSON object, or a getter.
    pub fn property(&mut self, target: Value, name: &str, at: At) -> Translated<Value> {
        match &target {
            Value::Static(owner) if owner == "java" || owner == "Column" => Ok(Value::Static(
                if name.starts_with(char::is_uppercase) { name } else { owner }.to_owned(),
            )),
            Value::Static(owner) => Ok(Value::Static(format!("{owner}.{name}"))),
            Value::Scalar(Scalar { kind: Kind::Json, .. }) => {
                self.index(target, &Value::text(name), at)
            }
            _ => {
                let mut letters = name.chars();
                let getter = format!(
                    "get{}{}",
                    letters.next().unwrap_or_default().to_uppercase(),
                    letters.as_str()
                );
                self.call(target, &getter, &[], at)
            }
        }
    }

    pub fn index(&mut self, target: Value, index: &Value, at: At) -> Translated<Value> {
        let position = index.constant_long().and_then(|position| usize::try_from(position).ok());
        match (&target, position, index.constant_text()) {
            (Value::List(items), Some(position), _) => {
                Ok(items.get(position).cloned().unwrap_or(Value::Null))
            }
            (Value::Parts(text, pattern), Some(position), _) => {
                Ok(self.compute(Kind::String, pattern.part(text.clone(), position), at)?.into())
            }
            (Value::Scalar(Scalar { kind: Kind::Json, expr }), _, key)
                if position.is_some() || key.is_some() =>
            {
                self.require(expr, at)?;
                Ok(self
                    .compute(
                        Kind::Json,
                        kernels::json_member(expr.clone(), key.map(str::to_owned), position),
                        at,
                    )?
                    .into())
            }
            _ => refuse(
                at,
                format!(
                    "indexing {} with {} is not translated",
                    target.describe(),
                    index.describe()
                ),
            ),
        }
    }

    pub fn call(
        &mut self,
        target: Value,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Value> {
        let result = match (&target, name, arguments) {
            (Value::Null, ..) => return self.null_dereference(at),
            (Value::Record(record), ..) => self.record_method(*record, name, arguments, at)?,
            (Value::Column(column), ..) => self.column_method(column, name, arguments, at)?,
            // In Groovy even null has these two.
            (Value::Scalar(_) | Value::Static(_), "toString" | "name", []) => {
                Some(self.arithmetic("+", Value::text(""), target.clone(), at)?)
            }
            (Value::Scalar(Scalar { kind: Kind::String, .. }), "equals", [other]) => {
                Some(self.compare("==", target.clone(), other.clone(), at)?)
            }
            (Value::Static(class), ..) => self.function(class, name, arguments, at)?,
            (Value::List(items), "size", []) => Some(Value::long(items.len() as i64)),
            (Value::List(items), "contains", [wanted]) => Some(self.contains(items, wanted, at)?),
            (Value::Scalar(Scalar { kind, expr }), ..) => {
                self.require(expr, at)?;
                match kind {
                    Kind::String => self.string_method(expr.clone(), name, arguments, at)?,
                    _ => self.scalar_method(kind.of(expr.clone()), name, arguments, at)?,
                }
            }
            (Value::JsonSlurper, "parseText", [text]) => {
                let json = kernels::parse_json(self.argument(text, Kind::String, at)?);
                Some(self.compute(Kind::Json, json, at)?.into())
            }
            (Value::DateFormat(pattern), "format", [date]) => {
                let text = kernels::format_date(
                    self.argument(date, Kind::Date, at)?,
                    pattern,
                    self.job.conventions(),
                )
                .at(at)?;
                Some(self.compute(Kind::String, text, at)?.into())
            }
            (Value::DateFormat(pattern), "parse", [text]) => {
                let date = kernels::parse_date(
                    self.argument(text, Kind::String, at)?,
                    pattern,
                    self.job.conventions(),
                )
                .at(at)?;
                Some(self.compute(Kind::Date, date, at)?.into())
            }
            _ => None,
        };
        let owner = if matches!(&target, Value::Static(class) if class.is_empty()) {
            String::new()
        } else {
            format!(" on {}", target.describe())
        };
        result.map_or_else(
            || refuse(at, format!("`{name}({})`{owner} is not translated", describe(arguments))),
            Ok,
        )
    }

    /// An argument that Java would not take null for.
    fn argument(&mut self, value: &Value, kind: Kind, at: At) -> Translated<Expr> {
        let expr = match value {
            Value::Scalar(Scalar { kind: Kind::Json, expr }) => {
                self.out_of_json(expr.clone(), kind, at)?.expr
            }
            _ => self.scalar(value, kind, at)?,
        };
        self.require(&expr, at).map(|()| expr)
    }

    fn contains(&mut self, items: &[Value], wanted: &Value, at: At) -> Translated<Value> {
        // A list compares by `equals`, for which the Long 7 is not the Integer 7.
        if matches!(wanted, Value::Scalar(number) if number.kind.is_number())
            && wanted.constant_long().is_none()
        {
            return refuse(
                at,
                "whether a list holds a number depends on its Java class; compare with `==`",
            );
        }
        let mut any = lit(false);
        for item in items {
            let equal = self.compare("==", wanted.clone(), item.clone(), at)?;
            let equal = self.truth(&equal, at)?;
            match constant_truth(&equal) {
                Some(true) => return Ok(Value::boolean(true)),
                Some(false) => {}
                None => any = self.slot(any.or(equal), at)?,
            }
        }
        self.condition(any, at)
    }

    fn function(
        &mut self,
        class: &str,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let (kind, expr) = match (class, name, arguments) {
            ("" | "GroovyTransformerStaticUtil", "md5" | "sha1", [text]) => (
                Kind::String,
                dx::digest().call(vec![
                    self.argument(text, Kind::String, at)?,
                    lit(name),
                    lit("toLowerCase"),
                ]),
            ),
            ("String", "valueOf", [value]) => {
                return self.arithmetic("+", Value::text(""), value.clone(), at).map(Some);
            }
            (
                "Long" | "Integer" | "Double",
                "parseLong" | "parseInt" | "parseDouble" | "valueOf",
                [text],
            ) => {
                let (text, kind) = (
                    self.argument(text, Kind::String, at)?,
                    if class == "Double" { Kind::Double } else { Kind::Long },
                );
                return Ok(Some(self.parsed(text, kind, at)?.into()));
            }
            ("Math", "abs", [number]) => return self.call(number.clone(), name, &[], at).map(Some),
            ("Math", "max" | "min", [a, b]) => {
                let takes_first = self.compare(
                    if name == "max" { ">=" } else { "<=" },
                    a.clone(),
                    b.clone(),
                    at,
                )?;
                self.arithmetic("-", a.clone(), b.clone(), at)?;
                let truth = self.truth(&takes_first, at)?;
                return self.branch(truth, at, |_| Ok(a.clone()), |_| Ok(b.clone())).map(Some);
            }
            ("UUID", "randomUUID", []) => (Kind::String, builtin::uuid()),
            ("System", "currentTimeMillis", []) => {
                (Kind::Long, lit(self.program.planner().now_millis()))
            }
            _ => return Ok(None),
        };
        Ok(Some(self.compute(kind, expr, at)?.into()))
    }

    fn string_method(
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
    fn scalar_method(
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

fn date_pattern(value: &Value, at: At) -> Translated<DatePattern> {
    constant(value, at)?.parse().at(at)
}

fn describe(arguments: &[Value]) -> String {
    arguments.iter().map(Value::describe).collect::<Vec<_>>().join(", ")
}
