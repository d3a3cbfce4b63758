//! A translated value, and the conversions that the source would make without being asked.

use std::sync::LazyLock;

use regex::Regex;

use super::{Family, Kind, KnownColumn, Translator};
use crate::schema::is_number;

static DATE_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let (date, time) =
        (r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[1-3]\d)", r"\d+:\d\d(?::\d\d(?:\.\d+)?)?");
    Regex::new(&format!(r"^({date}(?:[ T]{time})?|{time})([-+]\d\d(?::\d\d)?)?$"))
        .expect("the pattern is valid")
});

#[derive(Clone)]
pub(super) struct Term {
    /// It needs no parentheses around it.
    pub sql: String,
    pub kind: Kind,
    /// The text of a string or a number, which takes the kind of what it meets.
    pub constant: Option<String>,
    pub ignores_case: bool,
    /// Whether the source orders it by the position of its labels.
    pub is_enum: bool,
    /// Set if it is a column that is an enum in the target.
    pub labels: Option<Vec<String>>,
}

impl Term {
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        Self {
            sql: sql.into(),
            kind,
            constant: None,
            ignores_case: false,
            is_enum: false,
            labels: None,
        }
    }

    pub fn boolean(sql: impl std::fmt::Display) -> Self {
        Self::new(format!("({sql})"), Kind::Boolean)
    }

    pub fn number(text: &str) -> Option<Self> {
        let kind = if text.contains(['.', 'e', 'E']) { Kind::Decimal } else { Kind::Integer };
        is_number(text).then(|| Self { constant: Some(text.to_owned()), ..Self::new(text, kind) })
    }

    /// Enums are ordered by position in one family, and by text in another.
    pub fn has_common_order(&self) -> bool {
        !self.is_enum && self.labels.is_none()
    }

    pub fn is_string(&self) -> bool {
        self.kind == Kind::Text && self.constant.is_some()
    }
}

impl Translator<'_> {
    /// Whether a condition is a value, as it is not in Oracle and SQL Server.
    pub(super) fn has_booleans(&self) -> bool {
        !matches!(self.to, Family::Oracle | Family::SqlServer)
    }

    pub(super) fn text(&self, text: &str) -> Option<Term> {
        // Oracle's empty text is null.
        match (text, self.from, self.to) {
            ("", Family::Oracle, _) => return Some(Term::new("NULL", Kind::Null)),
            ("", _, Family::Oracle) => return None,
            _ => {}
        }
        let term = Term::new((self.literal)(text), Kind::Text);
        (!text.contains('\0')).then(|| Term { constant: Some(text.to_owned()), ..term })
    }

    /// Null in place of empty text, if the source is Oracle and the target is not.
    pub(super) fn null_if_empty(&self, term: Term) -> Term {
        if self.from != Family::Oracle || self.to == Family::Oracle {
            return term;
        }
        Term { sql: format!("NULLIF({}, '')", term.sql), ..term }
    }

    pub(super) fn truth(&self, is_true: bool) -> Term {
        if !self.has_booleans() {
            let digit = u8::from(is_true).to_string();
            return Term { constant: Some(digit.clone()), ..Term::new(digit, Kind::Integer) };
        }
        let [no, yes] = if self.to == Family::ClickHouse { ["0", "1"] } else { ["FALSE", "TRUE"] };
        Term::new(if is_true { yes } else { no }, Kind::Boolean)
    }

    /// `name` is the column as the target's SQL has it.
    pub(super) fn column_term(&self, name: String, column: &KnownColumn) -> Term {
        let (sql, kind) = match (column.source_kind, column.kind, self.to) {
            (source, Kind::Text, Family::MySql) if source.is_number() => {
                (format!("CAST({name} AS DECIMAL(65,30))"), Kind::Decimal)
            }
            (source, Kind::Text, _) if source.is_number() => {
                (format!("CAST({name} AS NUMERIC)"), Kind::Decimal)
            }
            (_, Kind::Boolean, _) if !self.has_booleans() => (name, Kind::Integer),
            _ if column.is_padded => (format!("RTRIM({name})"), Kind::Text),
            _ => (name, column.kind),
        };
        Term {
            ignores_case: column.ignores_case,
            is_enum: column.is_enum,
            labels: column.labels.clone(),
            ..Term::new(sql, kind)
        }
    }

    pub(super) fn as_condition(&self, term: Term) -> Option<String> {
        match term.kind {
            Kind::Boolean | Kind::Null => Some(term.sql),
            kind if kind.is_number() => Some(format!("({} <> 0)", term.sql)),
            _ => None,
        }
    }

    pub(super) fn as_value(&self, term: Term) -> Option<String> {
        (term.kind != Kind::Boolean || self.has_booleans()).then_some(term.sql)
    }

    pub(super) fn as_number(&self, term: Term) -> Option<Term> {
        match term.kind {
            Kind::Boolean => self.as_kind(term, Kind::Integer),
            Kind::Text => Term::number(term.constant.as_deref()?),
            kind => (kind.is_number() || kind == Kind::Null).then_some(term),
        }
    }

    pub(super) fn as_text(&self, term: Term) -> Option<Term> {
        let needs_cast = term.labels.is_some() || matches!(term.kind, Kind::Integer | Kind::Uuid);
        if !needs_cast && !matches!(term.kind, Kind::Text | Kind::Null) {
            return None;
        }
        let sql = match self.to {
            Family::Postgres if needs_cast => {
                // Labels can be renamed.
                self.is_mutable.set(self.is_mutable.get() || term.labels.is_some());
                format!("CAST({} AS text)", term.sql)
            }
            Family::Sqlite if needs_cast => format!("CAST({} AS TEXT)", term.sql),
            Family::MySql if needs_cast => format!("CONCAT({})", term.sql),
            _ if needs_cast => return None,
            _ => term.sql,
        };
        Some(Term { sql, kind: Kind::Text, labels: None, ..term })
    }

    pub(super) fn as_kind(&self, term: Term, kind: Kind) -> Option<Term> {
        if let Some(constant) = term.constant.as_deref().filter(|_| term.kind != kind) {
            return self.constant_as(constant, kind);
        }
        match (term.kind, kind) {
            (_, Kind::Text) => self.as_text(term),
            (Kind::Boolean, _) if !self.has_booleans() => None,
            (Kind::Boolean, number) if number.is_number() && self.to == Family::Postgres => {
                Some(Term::new(format!("CAST({} AS integer)", term.sql), Kind::Integer))
            }
            (Kind::Integer, Kind::Boolean) => Some(Term::new(self.as_condition(term)?, kind)),
            (own, _) => own.with(kind).map(|_| term),
        }
    }

    fn constant_as(&self, text: &str, kind: Kind) -> Option<Term> {
        let sql = match kind {
            Kind::Boolean => {
                let word = text.trim().to_lowercase();
                let is_true = ["1", "t", "true", "y", "yes", "on"].contains(&word.as_str());
                let is_false = ["0", "f", "false", "n", "no", "off"].contains(&word.as_str());
                return (is_true || is_false).then(|| self.truth(is_true));
            }
            Kind::Integer | Kind::Decimal | Kind::Float => return Term::number(text),
            Kind::Date | Kind::Timestamp | Kind::Instant | Kind::Time => {
                self.time_constant(text, kind)?
            }
            Kind::Bytes => self.bytes_constant(text)?,
            Kind::Text | Kind::Json | Kind::Uuid | Kind::Other | Kind::Null => (self.literal)(text),
        };
        Some(Term::new(sql, kind))
    }

    fn time_constant(&self, text: &str, kind: Kind) -> Option<String> {
        if self.from == self.to && self.to == Family::Postgres {
            return Some((self.literal)(text));
        }
        let parts = DATE_OR_TIME.captures(text)?;
        // PostgreSQL prints an instant in the job's zone, as its rows arrive in a column without one.
        let literal = match (kind, parts.get(2)) {
            (Kind::Instant, Some(_)) => (self.literal)(text),
            (Kind::Instant, None) if matches!(self.from, Family::MySql | Family::ClickHouse) => {
                return None;
            }
            (_, Some(_)) if self.to == Family::ClickHouse => return None,
            _ => (self.literal)(&parts[1]),
        };
        Some(match (self.to, text.len()) {
            (Family::Oracle, 10) => format!("DATE {literal}"),
            (Family::Oracle, _) => format!("TIMESTAMP {literal}"),
            _ => literal,
        })
    }

    fn bytes_constant(&self, text: &str) -> Option<String> {
        let hex = match text.strip_prefix(r"\x").filter(|_| self.from == Family::Postgres) {
            Some(hex) => hex.to_owned(),
            None => text.bytes().map(|byte| format!("{byte:02x}")).collect(),
        };
        self.bytes(&hex).map(|term| term.sql)
    }

    pub(super) fn bytes(&self, hex: &str) -> Option<Term> {
        let sql = match self.to {
            _ if !hex.bytes().all(|digit| digit.is_ascii_hexdigit()) => return None,
            Family::Postgres => format!("decode('{hex}', 'hex')"),
            Family::MySql | Family::Sqlite => format!("x'{hex}'"),
            _ => return None,
        };
        Some(Term::new(sql, Kind::Bytes))
    }

    /// The terms in one kind, as the branches of a `CASE` need them.
    pub(super) fn unified(&self, terms: Vec<Term>) -> Option<(Vec<Term>, Kind)> {
        let is_bit = |term: &Term| matches!(term.constant.as_deref(), Some("0" | "1"));
        let has_boolean = terms.iter().any(|term| term.kind == Kind::Boolean);
        let mut kind = Kind::Null;
        for term in terms.iter().filter(|term| !(term.is_string() || has_boolean && is_bit(term))) {
            kind = kind.with(term.kind)?;
        }
        if kind == Kind::Null {
            kind = Kind::Text;
        }
        let converted = terms.into_iter().map(|term| self.as_kind(term, kind));
        Some((converted.collect::<Option<_>>()?, kind))
    }

    /// The SQL of terms that are compared with each other.
    pub(super) fn comparable(&self, terms: Vec<Term>) -> Option<Vec<String>> {
        if let Some(labels) = &terms[0].labels {
            let is_label = |term: &Term| {
                term.is_string() && labels.iter().any(|it| Some(it) == term.constant.as_ref())
            };
            if terms[1..].iter().all(is_label) {
                return Some(terms.into_iter().map(|term| term.sql).collect());
            }
        }
        // No text has another letter case than the empty one.
        let is_caseless = |term: &Term| {
            term.constant.as_ref().is_some_and(|it| it.to_lowercase() == it.to_uppercase())
        };
        let ignores_case =
            terms.iter().any(|term| term.ignores_case) && !terms[1..].iter().all(is_caseless);
        let (terms, kind) = self.unified(terms)?;
        if kind == Kind::Json || (kind == Kind::Other && self.from != self.to) {
            return None;
        }
        Some(terms.into_iter().map(|term| self.folded(Term { ignores_case, ..term }).sql).collect())
    }

    /// In lower case, if the source ignores the case of it.
    pub(super) fn folded(&self, term: Term) -> Term {
        if !term.ignores_case || term.kind != Kind::Text || term.labels.is_some() {
            return term;
        }
        // PostgreSQL finds no collation for a constant in a generated column.
        match term.constant.filter(|text| text.is_ascii()) {
            Some(text) => Term::new((self.literal)(&text.to_lowercase()), Kind::Text),
            None => Term::new(self.lower(&term.sql), Kind::Text),
        }
    }

    /// SQLite knows the case of ASCII letters only.
    pub fn lower(&self, sql: &str) -> String {
        match (self.from, self.to) {
            (Family::Sqlite, Family::Postgres) => format!(r#"LOWER({sql} COLLATE "C")"#),
            _ => format!("LOWER({sql})"),
        }
    }

    /// As a column of this `kind` stores it.
    pub(super) fn stored_as(&self, term: Term, kind: Kind) -> Option<String> {
        let sql = &term.sql;
        match (term.kind, kind, self.to) {
            (Kind::Timestamp | Kind::Instant, Kind::Text, Family::Postgres) => {
                self.is_mutable.set(true);
                Some(format!("to_char({sql}, 'YYYY-MM-DD HH24:MI:SS')"))
            }
            (Kind::Date, Kind::Text, Family::Postgres) => {
                self.is_mutable.set(true);
                Some(format!("to_char({sql}, 'YYYY-MM-DD')"))
            }
            (Kind::Timestamp | Kind::Instant, Kind::Date, Family::Sqlite | Family::MySql) => {
                Some(format!("DATE({sql})"))
            }
            (own, Kind::Text, Family::Sqlite | Family::MySql)
                if own.has_date() || own == Kind::Decimal =>
            {
                Some(term.sql)
            }
            (Kind::Text, Kind::Json | Kind::Uuid, Family::Postgres) if term.constant.is_none() => {
                None
            }
            _ => self.as_value(self.as_kind(term, kind)?),
        }
    }
}
