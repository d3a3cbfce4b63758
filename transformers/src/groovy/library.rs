//! The constructors and functions of Java and Groovy that are translated, and the way to a method.

use datafusion_expr::{Expr, lit};
use datafusion_functions::expr_fn as builtin;

use super::kernels;
use super::machine::Machine;
use super::methods::date_pattern;
use super::source::{At, Placed, Translated, refuse};
use super::value::{Kind, Scalar, Value, constant_truth};
use crate::dx;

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
    pub fn argument(&mut self, value: &Value, kind: Kind, at: At) -> Translated<Expr> {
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
}

fn describe(arguments: &[Value]) -> String {
    arguments.iter().map(Value::describe).collect::<Vec<_>>().join(", ")
}
