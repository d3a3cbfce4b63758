//! Puts expressions and simple queries of one family into the SQL of another.
//!
//! Only what is known to mean the same is translated, and all else gives `None`. The new text is
//! built from the parsed tree, with every name and string quoted anew.

mod expression;
mod functions;
mod kind;
mod query;
mod term;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};

use sqlparser::dialect::{self, Dialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

pub use self::kind::Kind;
pub(crate) use self::query::Relations;
use self::term::Term;
use super::ColumnDefault;

/// The tree of a longer or deeper expression could exhaust the stack.
const MOST_WORDS: usize = 5000;
const DEEPEST: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Postgres,
    MySql,
    Sqlite,
    Oracle,
    SqlServer,
    ClickHouse,
}

impl Family {
    pub fn of(scheme: &str) -> Option<Self> {
        Some(match scheme {
            "postgresql" => Self::Postgres,
            "mysql" => Self::MySql,
            "sqlite" => Self::Sqlite,
            "oracle" => Self::Oracle,
            "sqlserver" => Self::SqlServer,
            "clickhouse" => Self::ClickHouse,
            _ => return None,
        })
    }

    fn grammar(self) -> &'static dyn Dialect {
        match self {
            Self::Postgres => &dialect::PostgreSqlDialect {},
            Self::MySql => &dialect::MySqlDialect {},
            Self::Sqlite => &dialect::SQLiteDialect {},
            Self::Oracle => &dialect::OracleDialect {},
            Self::SqlServer => &dialect::MsSqlDialect {},
            Self::ClickHouse => &dialect::ClickHouseDialect {},
        }
    }
}

/// A column that an expression can name.
#[derive(Clone, Debug)]
pub struct KnownColumn {
    pub source_name: String,
    pub name: String,
    /// What it holds in the source, and in the target.
    pub source_kind: Kind,
    pub kind: Kind,
    pub ignores_case: bool,
    /// Whether the source pads it with spaces, and then does not count them.
    pub is_padded: bool,
    /// Whether the source orders it by the position of its labels.
    pub is_enum: bool,
    /// Set if it is an enum in the target.
    pub labels: Option<Vec<String>>,
}

/// An expression in the target's SQL.
#[derive(Debug)]
pub struct Translation {
    pub sql: String,
    /// The target's names of those that it uses.
    pub columns: Vec<String>,
    /// Whether the server knows that it always gives the same for the same row.
    pub is_immutable: bool,
}

pub struct Translator<'a> {
    from: Family,
    to: Family,
    quote: char,
    /// Makes a string for the target.
    literal: &'a dyn Fn(&str) -> String,
    /// The tables that can be named, each by its alias.
    scope: RefCell<Vec<(String, Vec<KnownColumn>)>>,
    used: RefCell<Vec<String>>,
    is_mutable: Cell<bool>,
    is_in_query: Cell<bool>,
    depth: Cell<usize>,
}

impl<'a> Translator<'a> {
    pub fn new(from: Family, to: Family, literal: &'a dyn Fn(&str) -> String) -> Self {
        Self {
            from,
            to,
            quote: if to == Family::MySql { '`' } else { '"' },
            literal,
            scope: RefCell::default(),
            used: RefCell::default(),
            is_mutable: Cell::default(),
            is_in_query: Cell::default(),
            depth: Cell::default(),
        }
    }

    /// For expressions on the rows of one table.
    #[must_use]
    pub fn on(self, table: &str, columns: Vec<KnownColumn>) -> Self {
        self.scope.replace(vec![(table.to_owned(), columns)]);
        self
    }

    pub fn condition(&self, sql: &str) -> Option<Translation> {
        self.translate(sql, |term| self.as_condition(term))
    }

    /// An expression of any kind, as an index has.
    pub fn value(&self, sql: &str) -> Option<Translation> {
        self.translate(sql, |term| self.as_value(self.folded(term)))
    }

    /// An expression whose value is stored in a column of this `kind`.
    pub fn stored_value(&self, sql: &str, kind: Kind) -> Option<Translation> {
        self.translate(sql, |term| self.stored_as(term, kind))
    }

    /// What follows `DEFAULT` for a column of this `kind`.
    pub fn default(&self, default: &ColumnDefault, kind: Kind) -> Option<String> {
        match default {
            ColumnDefault::Value(text) => self.stored_as(self.text(text)?, kind),
            ColumnDefault::Expression(sql) => {
                let Translation { sql, columns, .. } = self.stored_value(sql, kind)?;
                let is_word = sql.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let is_bare = is_word || sql.starts_with('\'');
                columns.is_empty().then(|| if is_bare { sql } else { format!("({sql})") })
            }
        }
    }

    /// Some constant that `column` can hold.
    pub fn any_value(&self, column: &KnownColumn) -> Option<String> {
        let text = match (column.kind, &column.labels) {
            (_, Some(labels)) => labels.first()?,
            (Kind::Date | Kind::Timestamp, _) => "2000-01-01",
            (Kind::Time, _) => "00:00:00",
            (Kind::Uuid, _) => "00000000-0000-0000-0000-000000000000",
            _ => "0",
        };
        self.stored_as(self.text(text)?, column.kind)
    }

    /// Whether just one of the two ends is of this `family`.
    fn crosses(&self, family: Family) -> bool {
        (self.from == family) != (self.to == family)
    }

    fn translate(
        &self,
        sql: &str,
        finish: impl FnOnce(Term) -> Option<String>,
    ) -> Option<Translation> {
        self.used.take();
        self.is_mutable.set(false);
        let sql = finish(self.term(&self.parse(sql, Parser::parse_expr)?)?)?;
        Some(Translation { sql, columns: self.used.take(), is_immutable: !self.is_mutable.get() })
    }

    fn parse<T>(
        &self,
        sql: &str,
        parse: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Option<T> {
        let mut tokens = Tokenizer::new(self.from.grammar(), sql).tokenize().ok()?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        if tokens.len() > MOST_WORDS {
            return None;
        }
        // PostgreSQL prints `TRIM(BOTH FROM name)`, which the parser takes only without the `FROM`.
        let keyword = |token: &Token| {
            if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
        };
        tokens.dedup_by(|next, before| {
            keyword(next) == Keyword::FROM
                && matches!(keyword(before), Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING)
        });
        let mut parser = Parser::new(self.from.grammar()).with_tokens(tokens);
        let parsed = parse(&mut parser).ok()?;
        matches!(parser.peek_token().token, Token::EOF | Token::SemiColon).then_some(parsed)
    }
}
