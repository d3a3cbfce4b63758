//! Follows expressions, down to their operators and calls.

use datafusion_expr::{Expr, lit, not};

use super::ast::{Node, Syntax};
use super::machine::{Exit, Machine};
use super::source::{At, Translated, refuse};
use super::value::{Kind, Scalar, Value, constant_truth};
use crate::decimal::Decimal;

const LONGEST_RANGE: i64 = 100_000;

impl Machine<'_> {
    pub fn evaluate(&mut self, node: &Node) -> Translated<Value> {
        let at = node.at;
        self.count(at)?;
        match &node.syntax {
            Syntax::Name(name) => self.look_up(name, at),
            Syntax::Number(digits) => number(digits)
                .map_or_else(|| refuse(at, "this form of number is not translated"), Ok),
            Syntax::Text(text) => Ok(Value::text(text)),
            Syntax::Template(parts) => parts.iter().try_fold(Value::text(""), |text, part| {
                let part = self.evaluate(part)?;
                self.arithmetic("+", text, part, at)
            }),
            Syntax::List(items) => self.evaluate_all(items).map(Value::List),
            Syntax::Closure { .. } => {
                refuse(at, "a closure is translated only for `each`, `eachWithIndex` and `times`")
            }
            Syntax::New { class, arguments } => {
                let arguments = self.evaluate_all(arguments)?;
                self.construct(class, arguments, at)
            }
            Syntax::Member { target, name, arguments, is_safe } => {
                let target = target
                    .as_ref()
                    .map_or(Ok(Value::Static(String::new())), |target| self.evaluate(target))?;
                let is_there = if *is_safe { is_present(&target, at)? } else { lit(true) };
                self.branch(
                    is_there,
                    at,
                    |machine| machine.member(target, name, arguments.as_deref(), at),
                    |_| Ok(Value::Null),
                )
            }
            Syntax::Index(target, index) => {
                let (target, index) = (self.evaluate(target)?, self.evaluate(index)?);
                self.index(target, &index, at)
            }
            Syntax::Unary("!", operand) => {
                let truth = self.test(operand)?;
                self.condition(
                    constant_truth(&truth).map_or_else(|| not(truth), |truth| lit(!truth)),
                    at,
                )
            }
            Syntax::Unary(_, operand) => {
                let operand = self.evaluate(operand)?;
                self.arithmetic("*", Value::long(-1), operand, at)
            }
            Syntax::Binary(operator, left, right) => self.binary(operator, left, right, at),
            Syntax::Ternary(condition, then, otherwise) => {
                let truth = self.test(condition)?;
                self.branch(
                    truth,
                    at,
                    |machine| machine.evaluate(then),
                    |machine| machine.evaluate(otherwise),
                )
            }
            Syntax::InstanceOf(operand, class) => match self.evaluate(operand)? {
                Value::Column(column) if class.ends_with("Column") => Ok(Value::boolean(
                    class == "Column" || *class == format!("{}Column", self.class_of(&column, at)?),
                )),
                Value::Null => Ok(Value::boolean(false)),
                _ => refuse(at, "`instanceof` is translated only for columns"),
            },
            Syntax::Cast(operand, class) => {
                let operand = self.evaluate(operand)?;
                self.cast(operand, class, self.script[at..].starts_with("as"), at)
            }
        }
    }

    fn evaluate_all(&mut self, nodes: &[Node]) -> Translated<Vec<Value>> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    /// Groovy's truth of an expression, which is never null.
    pub fn test(&mut self, node: &Node) -> Translated<Expr> {
        let value = self.evaluate(node)?;
        self.truth(&value, node.at)
    }

    pub fn condition(&mut self, expr: Expr, at: At) -> Translated<Value> {
        Ok(Kind::Boolean.of(self.slot(expr, at)?).into())
    }

    fn look_up(&self, name: &str, at: At) -> Translated<Value> {
        match (
            self.state
                .variables
                .iter()
                .rfind(|variable| variable.name == name)
                .map(|variable| &variable.value),
            name,
        ) {
            (Some(Value::Unusable(why)), _) => refuse(at, format!("`{name}` holds {why}")),
            (Some(value), _) => Ok(value.clone()),
            (None, "null") => Ok(Value::Null),
            (None, "true" | "false") => Ok(Value::boolean(name == "true")),
            (None, _) if name == "java" || name.starts_with(char::is_uppercase) => {
                Ok(Value::Static(name.to_owned()))
            }
            (None, _) => refuse(
                at,
                format!("`{name}` is not declared; if it is a job variable, give it with `-D`"),
            ),
        }
    }

    fn member(
        &mut self,
        target: Value,
        name: &str,
        arguments: Option<&[Node]>,
        at: At,
    ) -> Translated<Value> {
        match (name, arguments, target.constant_long()) {
            (
                "times",
                Some([Node { syntax: Syntax::Closure { parameters, body }, .. }]),
                Some(count),
            ) => self
                .repeat(range(0, count, at)?, parameters, body, Exit::Closure, at)
                .map(|()| Value::Null),
            (
                "each" | "eachWithIndex",
                Some([Node { syntax: Syntax::Closure { parameters, body }, .. }]),
                _,
            ) => self.repeat(target.clone(), parameters, body, Exit::Closure, at).map(|()| target),
            (_, Some(arguments), _) => {
                let arguments = self.evaluate_all(arguments)?;
                self.call(target, name, &arguments, at)
            }
            (_, None, _) => self.property(target, name, at),
        }
    }

    fn binary(&mut self, operator: &str, left: &Node, right: &Node, at: At) -> Translated<Value> {
        let first = self.evaluate(left)?;
        if let "&&" | "||" | "?:" = operator {
            let truth = self.truth(&first, at)?;
            let test_right = |machine: &mut Self| Ok(Kind::Boolean.of(machine.test(right)?).into());
            return match operator {
                "&&" => self.branch(truth, at, test_right, |_| Ok(Value::boolean(false))),
                "||" => self.branch(truth, at, |_| Ok(Value::boolean(true)), test_right),
                _ => self.branch(truth, at, |_| Ok(first), |machine| machine.evaluate(right)),
            };
        }
        let second = self.evaluate(right)?;
        match (operator, first.constant_long().zip(second.constant_long())) {
            ("..", Some((from, to))) if from <= to => range(from, to.saturating_add(1), at),
            ("..<", Some((from, to))) if from <= to => range(from, to, at),
            (".." | "..<", _) => {
                refuse(at, "a range is translated only if it rises between two constants")
            }
            ("in", _) => self.call(second, "contains", &[first], at),
            ("==~", _) => {
                let is_there = is_present(&first, at)?;
                self.branch(
                    is_there,
                    at,
                    |machine| machine.call(first, "matches", &[second], at),
                    |_| Ok(Value::boolean(false)),
                )
            }
            ("+" | "-" | "*" | "/" | "%", _) => self.arithmetic(operator, first, second, at),
            _ => self.compare(operator, first, second, at),
        }
    }
}

/// Whether it is not null.
pub(super) fn is_present(value: &Value, at: At) -> Translated<Expr> {
    Ok(match value {
        Value::Null => lit(false),
        Value::Scalar(Scalar { expr: Expr::Literal(constant, _), .. }) => lit(!constant.is_null()),
        Value::Scalar(Scalar { expr, .. }) | Value::Parts(expr, _) => expr.clone().is_not_null(),
        Value::Unusable(why) => return refuse(at, format!("this is {why}")),
        _ => lit(true),
    })
}

fn range(from: i64, to: i64, at: At) -> Translated<Value> {
    match to.saturating_sub(from) > LONGEST_RANGE {
        true => refuse(at, format!("the range is longer than {LONGEST_RANGE}")),
        false => Ok(Value::List((from..to).map(Value::long).collect())),
    }
}

/// In Groovy `1.5` is a `BigDecimal`, and `010` is octal.
fn number(written: &str) -> Option<Value> {
    let digits = written.replace('_', "");
    if let Some(double) = digits.strip_suffix(['d', 'D']) {
        return Some(Kind::Double.of(lit(double.parse::<f64>().ok()?)).into());
    }
    let digits = digits.trim_end_matches(['l', 'L', 'g', 'G', 'i', 'I']);
    match digits.parse::<i64>() {
        Ok(whole) => (digits.len() == 1 || !digits.starts_with('0')).then(|| Value::long(whole)),
        Err(_) => {
            let mut plain = String::new();
            Decimal::parse(digits).ok()?.write(&mut plain);
            Some(Kind::BigDecimal.of(lit(plain)).into())
        }
    }
}
