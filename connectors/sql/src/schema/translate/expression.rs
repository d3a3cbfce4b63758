//! Names, constants and operators.

use sqlparser::ast::{BinaryOperator, CaseWhen, Expr, Ident, UnaryOperator, Value};

use super::term::Term;
use super::{DEEPEST, Family, Kind, KnownColumn, Translator};
use crate::schema::quoted;

impl Translator<'_> {
    pub(super) fn term(&self, expr: &Expr) -> Option<Term> {
        let depth = self.depth.replace(self.depth.get() + 1);
        let term = if depth < DEEPEST { self.operation(expr) } else { None };
        self.depth.set(depth);
        term
    }

    pub(super) fn terms<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Vec<Term>> {
        exprs.into_iter().map(|expr| self.term(expr)).collect()
    }

    pub(super) fn predicate(&self, expr: &Expr) -> Option<String> {
        self.as_condition(self.term(expr)?)
    }

    fn operation(&self, expr: &Expr) -> Option<Term> {
        let is = |sql: String, what: &str| Some(Term::boolean(format!("{sql} IS {what}")));
        let has_is_true = self.has_booleans() && self.to != Family::ClickHouse;
        match expr {
            Expr::Nested(inner) => self.term(inner),
            Expr::Identifier(name) => self.identifier(name),
            Expr::CompoundIdentifier(names) => self.column(names),
            Expr::Value(value) => self.constant(&value.value),
            // MySQL prints the character set of a string.
            Expr::Prefixed { prefix, value } if prefix.value != "_binary" => self.term(value),
            Expr::Array(array) if array.elem.is_empty() && self.from == Family::Postgres => {
                self.text("{}")
            }
            Expr::IsNull(inner) => is(self.term(inner)?.sql, "NULL"),
            Expr::IsNotNull(inner) => is(self.term(inner)?.sql, "NOT NULL"),
            Expr::IsTrue(inner) if has_is_true => is(self.predicate(inner)?, "TRUE"),
            Expr::IsNotTrue(inner) if has_is_true => is(self.predicate(inner)?, "NOT TRUE"),
            Expr::IsFalse(inner) if has_is_true => is(self.predicate(inner)?, "FALSE"),
            Expr::IsNotFalse(inner) if has_is_true => is(self.predicate(inner)?, "NOT FALSE"),
            Expr::IsDistinctFrom(left, right) => Some(not(self.same(left, right)?, true)),
            Expr::IsNotDistinctFrom(left, right) => self.same(left, right),
            Expr::UnaryOp { op, expr } => self.unary(*op, expr),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::InList { expr, list, negated } => Some(not(self.is_among(expr, list)?, *negated)),
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                self.is_among(left, elements(right)?)
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                Some(not(self.is_among(left, elements(right)?)?, true))
            }
            Expr::Between { expr, negated, low, high } => {
                let terms = self.terms([&**expr, low, high])?;
                if !terms.iter().all(Term::has_common_order) {
                    return None;
                }
                let sql = self.comparable(terms)?;
                Some(not(
                    Term::boolean(format!("{} BETWEEN {} AND {}", sql[0], sql[1], sql[2])),
                    *negated,
                ))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                Some(not(self.like(expr, pattern, self.from == Family::Sqlite)?, *negated))
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                Some(not(self.regex(self.term(expr)?, self.term(pattern)?, false)?, *negated))
            }
            Expr::Cast { expr, data_type, format: None, .. } => {
                self.cast(expr, &data_type.to_string())
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            other => self.call(other),
        }
    }

    fn identifier(&self, name: &Ident) -> Option<Term> {
        self.column(std::slice::from_ref(name)).or_else(|| match name.quote_style {
            // SQLite takes a name that no column has for a string.
            Some('"') if self.from == Family::Sqlite => self.text(&name.value),
            None => self.function(&name.value.to_lowercase(), Vec::new()),
            _ => None,
        })
    }

    fn column(&self, names: &[Ident]) -> Option<Term> {
        let (sql, column) = self.find_column(names)?;
        self.used.borrow_mut().push(column.name.clone());
        Some(self.column_term(sql, &column))
    }

    /// The one column that `names` stand for, and its name in the target's SQL.
    pub(super) fn find_column(&self, names: &[Ident]) -> Option<(String, KnownColumn)> {
        let (own, qualifiers) = names.split_last()?;
        let scope = self.scope.borrow();
        let mut found = Vec::new();
        for (alias, columns) in scope.iter() {
            if qualifiers.last().is_none_or(|table| self.is_named(table, alias)) {
                let named = columns.iter().filter(|column| self.is_named(own, &column.source_name));
                found.extend(named.map(|column| (alias, column)));
            }
        }
        let [(alias, column)] = found[..] else { return None };
        Some((self.column_name(alias, column), column.clone()))
    }

    pub(super) fn column_name(&self, alias: &str, column: &KnownColumn) -> String {
        let name = quoted(&column.name, self.quote);
        if self.is_in_query.get() { format!("{}.{name}", quoted(alias, self.quote)) } else { name }
    }

    pub(super) fn is_named(&self, written: &Ident, name: &str) -> bool {
        match (self.from, written.quote_style) {
            (Family::Postgres | Family::ClickHouse, _) | (Family::Oracle, Some(_)) => {
                written.value == name
            }
            _ => written.value.to_lowercase() == name.to_lowercase(),
        }
    }

    fn constant(&self, value: &Value) -> Option<Term> {
        match value {
            Value::Null => Some(Term::new("NULL", Kind::Null)),
            Value::Boolean(is_true) => Some(self.truth(*is_true)),
            Value::Number(digits, _) => Term::number(digits),
            Value::HexStringLiteral(hex) => self.bytes(hex),
            Value::SingleQuotedByteStringLiteral(bits) if self.from == Family::MySql => {
                Term::number(&u64::from_str_radix(bits, 2).ok()?.to_string())
            }
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::NationalStringLiteral(text) => self.text(text),
            _ => None,
        }
    }

    fn unary(&self, operator: UnaryOperator, expr: &Expr) -> Option<Term> {
        if operator == UnaryOperator::Not {
            return Some(Term::boolean(format!("NOT {}", self.predicate(expr)?)));
        }
        let number = self.as_number(self.term(expr)?)?;
        match (operator, &number.constant) {
            (UnaryOperator::Plus, _) => Some(number),
            (UnaryOperator::Minus, Some(digits)) => Term::number(&format!("-{digits}")),
            (UnaryOperator::Minus, None) => {
                Some(Term::new(format!("(-{})", number.sql), number.kind))
            }
            _ => None,
        }
    }

    fn binary(&self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Option<Term> {
        use BinaryOperator::*;
        let regex = |ignores_case| self.regex(self.term(left)?, self.term(right)?, ignores_case);
        match operator {
            And | Or => Some(Term::boolean(format!(
                "{} {operator} {}",
                self.predicate(left)?,
                self.predicate(right)?
            ))),
            Xor if self.has_booleans() => Some(Term::boolean(format!(
                "{} <> {}",
                self.predicate(left)?,
                self.predicate(right)?
            ))),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                let terms = self.terms([left, right])?;
                if !matches!(operator, Eq | NotEq) && !terms.iter().all(Term::has_common_order) {
                    return None;
                }
                Some(Term::boolean(self.comparable(terms)?.join(&format!(" {operator} "))))
            }
            Spaceship => self.same(left, right),
            Plus | Minus if interval(right).is_some() => {
                self.shifted(left, operator, interval(right)?)
            }
            Plus | Minus | Multiply | Divide | MyIntegerDivide | Modulo => {
                let (left, right) = (self.term(left)?, self.term(right)?);
                match (self.from, operator, left.kind, right.kind) {
                    (Family::SqlServer, Plus, Kind::Text, Kind::Text) => {
                        self.concatenated(vec![left, right])
                    }
                    _ => self.arithmetic(left, operator, right),
                }
            }
            StringConcat if self.from == Family::Oracle => {
                self.function("concat", self.terms([left, right])?)
            }
            StringConcat if self.from != Family::MySql => {
                self.concatenated(self.terms([left, right])?)
            }
            PGLikeMatch | PGNotLikeMatch => {
                Some(not(self.like(left, right, false)?, *operator == PGNotLikeMatch))
            }
            PGILikeMatch | PGNotILikeMatch => {
                Some(not(self.like(left, right, true)?, *operator == PGNotILikeMatch))
            }
            PGRegexMatch | PGRegexNotMatch => {
                Some(not(regex(false)?, *operator == PGRegexNotMatch))
            }
            PGRegexIMatch | PGRegexNotIMatch => {
                Some(not(regex(true)?, *operator == PGRegexNotIMatch))
            }
            _ => None,
        }
    }

    /// Equality in which two nulls are equal.
    fn same(&self, left: &Expr, right: &Expr) -> Option<Term> {
        let operator = match self.to {
            Family::Postgres => " IS NOT DISTINCT FROM ",
            Family::MySql => " <=> ",
            Family::Sqlite => " IS ",
            _ => return None,
        };
        Some(Term::boolean(self.comparable(self.terms([left, right])?)?.join(operator)))
    }

    fn is_among(&self, expr: &Expr, list: &[Expr]) -> Option<Term> {
        let sql = self.comparable(self.terms([expr].into_iter().chain(list))?)?;
        (!list.is_empty())
            .then(|| Term::boolean(format!("{} IN ({})", sql[0], sql[1..].join(", "))))
    }

    pub(super) fn arithmetic(
        &self,
        left: Term,
        operator: &BinaryOperator,
        right: Term,
    ) -> Option<Term> {
        use BinaryOperator::{Divide, Modulo, MyIntegerDivide};
        let (left, right) = (self.as_number(left)?, self.as_number(right)?);
        let kind = left.kind.with(right.kind)?;
        let (mut a, mut b) = (left.sql, right.sql);
        let has_wide_integers = matches!(self.from, Family::MySql | Family::Sqlite);
        if self.to == Family::Postgres && has_wide_integers {
            if kind == Kind::Integer {
                a = format!("CAST({a} AS bigint)");
            }
            // There, a division by zero gives null.
            if matches!(operator, Divide | MyIntegerDivide | Modulo) && right.constant.is_none() {
                b = format!("NULLIF({b}, 0)");
            }
        }
        let cuts_quotients =
            matches!(self.from, Family::Postgres | Family::Sqlite | Family::SqlServer);
        let is_cut = *operator == MyIntegerDivide
            || (*operator == Divide && cuts_quotients && kind == Kind::Integer);
        let (sql, kind) = match (operator, self.to) {
            (MyIntegerDivide | Modulo, _) if kind != Kind::Integer => return None,
            (_, Family::MySql) if is_cut => (format!("{a} DIV {b}"), kind),
            (_, Family::Postgres | Family::Sqlite | Family::SqlServer) if is_cut => {
                (format!("{a} / {b}"), kind)
            }
            (Divide, Family::Postgres) if kind == Kind::Integer => {
                (format!("CAST({a} AS numeric) / {b}"), Kind::Decimal)
            }
            (Divide, Family::Sqlite) => (format!("CAST({a} AS REAL) / {b}"), Kind::Float),
            (Divide, Family::Postgres | Family::MySql) => {
                (format!("{a} / {b}"), kind.with(Kind::Decimal)?)
            }
            (Divide | MyIntegerDivide, _) | (Modulo, Family::Oracle) => return None,
            _ => (format!("{a} {operator} {b}"), kind),
        };
        Some(Term::new(format!("({sql})"), kind))
    }

    fn shifted(
        &self,
        time: &Expr,
        sign: &BinaryOperator,
        (count, unit): (u32, &str),
    ) -> Option<Term> {
        let Term { sql, kind, .. } = self.term(time).filter(|term| term.kind.has_date())?;
        self.is_mutable.set(self.is_mutable.get() || kind == Kind::Instant);
        let sql = match self.to {
            Family::Postgres => format!("({sql} {sign} INTERVAL '{count} {unit}')"),
            Family::MySql => format!("({sql} {sign} INTERVAL {count} {unit})"),
            // SQLite lets a day that a month lacks run over into the next.
            Family::Sqlite if !["month", "year"].contains(&unit) => {
                format!("datetime({sql}, '{sign}{count} {unit}')")
            }
            _ => return None,
        };
        Some(Term::new(sql, kind.with(Kind::Timestamp)?))
    }

    /// Null if any of them is.
    pub(super) fn concatenated(&self, terms: Vec<Term>) -> Option<Term> {
        let ignores_case = terms.iter().any(|term| term.ignores_case);
        let texts = terms.into_iter().map(|term| Some(self.as_text(term)?.sql));
        let texts: Vec<String> = texts.collect::<Option<_>>()?;
        let sql = match self.to {
            Family::MySql => format!("CONCAT({})", texts.join(", ")),
            Family::Postgres | Family::Sqlite => format!("({})", texts.join(" || ")),
            Family::SqlServer if self.from == self.to => format!("({})", texts.join(" + ")),
            _ => return None,
        };
        Some(Term { ignores_case, ..Term::new(sql, Kind::Text) })
    }

    fn like(&self, text: &Expr, pattern: &Expr, ignores_case: bool) -> Option<Term> {
        let text = self.as_text(self.term(text)?)?;
        // Families differ in what escapes a wildcard.
        let pattern = self.term(pattern)?.constant.filter(|it| !it.contains(['\\', '[']))?;
        let has_case = pattern.to_lowercase() != pattern.to_uppercase();
        let (subject, pattern) = match (ignores_case || text.ignores_case) && has_case {
            true => (self.lower(&text.sql), pattern.to_lowercase()),
            false if self.to == Family::Sqlite && has_case => {
                let glob = pattern
                    .replace('*', "[*]")
                    .replace('?', "[?]")
                    .replace('%', "*")
                    .replace('_', "?");
                return Some(Term::boolean(format!("{} GLOB {}", text.sql, (self.literal)(&glob))));
            }
            false => (text.sql, pattern),
        };
        Some(Term::boolean(format!("{subject} LIKE {}", (self.literal)(&pattern))))
    }

    /// Only a pattern that POSIX, PCRE and ICU all read alike.
    pub(super) fn regex(&self, text: Term, pattern: Term, ignores_case: bool) -> Option<Term> {
        let (text, pattern) = (self.as_text(text)?, pattern.constant?);
        let is_common = |escaped: &str| {
            !escaped.starts_with(|c: char| c.is_alphanumeric() && !"dsw".contains(c))
        };
        if pattern.contains("(?")
            || pattern.starts_with('*')
            || !pattern.split('\\').skip(1).all(is_common)
        {
            return None;
        }
        let (operator, pattern) = match (self.to, ignores_case || text.ignores_case) {
            (Family::Postgres, false) => ("~", pattern),
            (Family::Postgres, true) => ("~*", pattern),
            (Family::MySql, false) => ("REGEXP", format!("(?-i){pattern}")),
            (Family::MySql, true) => ("REGEXP", format!("(?i){pattern}")),
            _ => return None,
        };
        Some(Term::boolean(format!("{} {operator} {}", text.sql, (self.literal)(&pattern))))
    }

    /// Mostly the casts that a server has added by itself.
    fn cast(&self, expr: &Expr, sql_type: &str) -> Option<Term> {
        let (term, kind) = (self.term(expr)?, Kind::of_type(sql_type));
        if sql_type.contains('(') && term.constant.is_none() {
            return None;
        }
        match (term.kind, kind) {
            (Kind::Null, _) => Some(term),
            (Kind::Text, _) if term.is_string() && !kind.is_number() && kind != Kind::Boolean => {
                Some(term)
            }
            (Kind::Text, Kind::Text) => Some(Term {
                ignores_case: term.ignores_case && self.from != Family::Postgres,
                ..term
            }),
            (Kind::Integer, Kind::Decimal | Kind::Float)
                if self.to == Family::Postgres && term.constant.is_none() =>
            {
                Some(Term::new(format!("CAST({} AS numeric)", term.sql), kind))
            }
            (Kind::Integer, Kind::Decimal | Kind::Float) if self.to == Family::Postgres => {
                Some(Term { sql: format!("{}.0", term.sql), kind, ..term })
            }
            (Kind::Integer, Kind::Decimal | Kind::Float) | (Kind::Decimal, Kind::Float) => {
                Some(Term { kind, ..term })
            }
            (Kind::Decimal | Kind::Float, Kind::Integer) => None,
            (Kind::Timestamp | Kind::Instant, Kind::Date) => self.function("date", vec![term]),
            _ => self.as_kind(term, kind),
        }
    }

    fn case(
        &self,
        operand: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Option<Term> {
        let condition = |branch: &CaseWhen| match operand {
            Some(operand) => {
                Some(self.binary(operand, &BinaryOperator::Eq, &branch.condition)?.sql)
            }
            None => self.predicate(&branch.condition),
        };
        let conditions = branches.iter().map(condition).collect::<Option<_>>()?;
        self.choice(
            conditions,
            self.terms(branches.iter().map(|branch| &branch.result).chain(otherwise))?,
        )
    }

    /// The result of the first condition that holds. One more result is that for none.
    pub(super) fn choice(&self, conditions: Vec<String>, results: Vec<Term>) -> Option<Term> {
        let ignores_case = results.iter().any(|term| term.ignores_case);
        let ((results, kind), mut sql) = (self.unified(results)?, "CASE".to_owned());
        for (at, result) in results.into_iter().enumerate() {
            let result = self.as_value(result)?;
            sql += &match conditions.get(at) {
                Some(condition) => format!(" WHEN {condition} THEN {result}"),
                None => format!(" ELSE {result}"),
            };
        }
        Some(Term { ignores_case, ..Term::new(sql + " END", kind) })
    }
}

fn not(condition: Term, is_negated: bool) -> Term {
    if is_negated { Term::boolean(format!("NOT {}", condition.sql)) } else { condition }
}

/// The list of an `IN`, as PostgreSQL prints it.
fn elements(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::Array(array) => Some(&array.elem),
        Expr::Nested(expr) | Expr::Cast { expr, .. } => elements(expr),
        _ => None,
    }
}

/// A whole number of one unit.
fn interval(expr: &Expr) -> Option<(u32, &'static str)> {
    let text = match expr {
        Expr::Interval(it) if it.last_field.is_none() => {
            format!("{} {}", it.value, it.leading_field.as_ref()?)
        }
        Expr::Cast { expr, data_type, .. } if data_type.to_string() == "INTERVAL" => {
            expr.to_string()
        }
        _ => return None,
    };
    let text = text.replace('\'', "").to_lowercase();
    if let [hours, minutes, seconds] = text.split(':').collect::<Vec<_>>()[..] {
        let [hours, minutes, seconds] =
            [hours, minutes, seconds].map(|it| it.parse::<u16>().ok().map(u32::from));
        return Some((hours? * 3600 + minutes? * 60 + seconds?, "second"));
    }
    let (count, unit) = text.split_once(' ')?;
    let unit = match unit.trim_end_matches('s') {
        "mon" => "month",
        unit => ["second", "minute", "hour", "day", "month", "year"]
            .into_iter()
            .find(|it| *it == unit)?,
    };
    Some((count.parse().ok()?, unit))
}
