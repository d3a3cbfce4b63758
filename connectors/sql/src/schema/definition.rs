//! A table as its own catalogue describes it.

use std::sync::LazyLock;

use datax_arrow_engine::Table;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::names::{list, quoted, sql_name};

#[derive(Clone, Debug)]
pub struct Definition {
    /// The usual URL scheme of its database.
    pub family: &'static str,
    pub table: Table,
    pub comment: String,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// What else it has, in words, such as `the trigger audit`.
    pub extras: Vec<String>,
}

impl Definition {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The unique indexes that have only some of `columns`.
    pub fn keys_among<'a>(&'a self, columns: &'a [String]) -> impl Iterator<Item = &'a Index> {
        self.indexes
            .iter()
            .filter(|index| index.is_unique && index.columns().all(|name| columns.contains(name)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    /// Its type in its own family's SQL.
    pub declared: String,
    pub collation: String,
    pub has: Trait,
    pub is_required: bool,
    pub default: Option<ColumnDefault>,
    /// Whether the server counts its ids.
    pub is_identity: bool,
    pub is_generated: bool,
    /// What its own family can add to its declaration, such as `ON UPDATE CURRENT_TIMESTAMP`.
    pub clause: String,
    pub comment: String,
}

/// What a type says beyond the Arrow type that holds its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Trait {
    #[default]
    Nothing,
    /// The most characters or bytes, which the server enforces.
    Length(u32),
    Json,
    Uuid,
    Labels {
        type_name: String,
        labels: Vec<String>,
    },
    /// A type that users have added, under this name. Its text means something elsewhere too.
    Added(String),
    /// Such as geometry, which means nothing outside its family. The name is that of an added type.
    Peculiar(Option<String>),
}

/// A column's default.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnDefault {
    Value(String),
    Now,
    Today,
    Expression(String),
}

static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)^'((?:[^']|'')*)'(?:::[\w\s."\[\](),]+)?$"#).expect("the pattern is valid")
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?$").expect("the pattern is valid")
});

impl ColumnDefault {
    /// From a default in standard SQL. `None` if it is null.
    pub fn parse(sql: &str) -> Option<Self> {
        if let Some(text) = QUOTED.captures(sql) {
            return Some(Self::Value(text[1].replace("''", "'")));
        }
        let lower = sql.to_lowercase();
        let function = lower.trim_end_matches(|c: char| c.is_ascii_digit() || "()".contains(c));
        Some(match function {
            _ if sql.is_empty() || lower == "null" || lower.starts_with("null::") => return None,
            _ if Self::is_number(sql) => Self::Value(sql.to_owned()),
            "true" | "b'1'" => Self::Value("1".to_owned()),
            "false" | "b'0'" => Self::Value("0".to_owned()),
            "now" | "current_timestamp" | "localtimestamp" => Self::Now,
            "curdate" | "current_date" => Self::Today,
            _ => Self::Expression(sql.to_owned()),
        })
    }

    pub fn is_number(text: &str) -> bool {
        NUMBER.is_match(text)
    }
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    pub parts: Vec<KeyPart>,
    pub is_unique: bool,
    pub is_primary: bool,
}

impl Index {
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().map(|part| &part.column)
    }
}

#[derive(Clone, Debug, Default)]
pub struct KeyPart {
    pub column: String,
    pub is_descending: bool,
    /// The characters of it that MySQL indexes.
    pub prefix: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ForeignKey {
    pub name: String,
    pub child: Table,
    pub columns: Vec<String>,
    pub parent: Table,
    pub parent_columns: Vec<String>,
    /// Such as ` ON DELETE CASCADE`, in our own words.
    pub actions: String,
}

impl ForeignKey {
    /// From rows that each give its name, the child's schema, name and column, the same of the
    /// parent, and the actions on delete and on update.
    pub fn from_rows(rows: Vec<[String; 9]>) -> Vec<Self> {
        let key = |parts: &[[String; 9]]| {
            let [name, schema, child, _, parent_schema, parent, _, on_delete, on_update] =
                parts[0].clone();
            let action = |event: &str, given: &str| {
                let known =
                    ["CASCADE", "SET NULL", "RESTRICT"].into_iter().find(|known| *known == given);
                known.map(|action| format!(" ON {event} {action}")).unwrap_or_default()
            };
            Self {
                name,
                child: super::table_in(schema, child),
                columns: parts.iter().map(|part| part[3].clone()).collect(),
                parent: super::table_in(parent_schema, parent),
                parent_columns: parts.iter().map(|part| part[6].clone()).collect(),
                actions: action("DELETE", &on_delete) + &action("UPDATE", &on_update),
            }
        };
        rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect()
    }

    pub fn constraint(&self, quote: char) -> String {
        format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({}){}",
            quoted(&self.name, quote),
            list(&self.columns, quote),
            sql_name(&self.parent, quote),
            list(&self.parent_columns, quote),
            self.actions
        )
    }

    pub fn alter_table(&self, quote: char) -> String {
        format!("ALTER TABLE {} ADD {}", sql_name(&self.child, quote), self.constraint(quote))
    }

    /// The query for a key among `rows` that the parent lacks.
    pub(crate) fn orphan(&self, rows: &Table, quote: char) -> String {
        let own = || self.columns.iter().map(|column| format!("c.{}", quoted(column, quote)));
        let pairs = own()
            .zip(&self.parent_columns)
            .map(|(own, theirs)| format!("p.{} = {own}", quoted(theirs, quote)));
        format!(
            "SELECT {} FROM {} c WHERE {} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {} p WHERE {}) LIMIT 1",
            own().collect::<Vec<_>>().join(", "),
            sql_name(rows, quote),
            own().collect::<Vec<_>>().join(" IS NOT NULL AND "),
            sql_name(&self.parent, quote),
            pairs.collect::<Vec<_>>().join(" AND ")
        )
    }
}

/// Neighbouring rows that start with the same value.
pub fn group<const N: usize>(rows: &[[String; N]]) -> impl Iterator<Item = &[[String; N]]> {
    rows.chunk_by(|a, b| a[0] == b[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constants_and_the_clock_are_simple_defaults() {
        let value = |text: &str| Some(ColumnDefault::Value(text.to_owned()));
        assert_eq!(ColumnDefault::parse("'it''s'::character varying(9)"), value("it's"));
        assert_eq!(ColumnDefault::parse("-1.5"), value("-1.5"));
        assert_eq!(ColumnDefault::parse("current_timestamp(6)"), Some(ColumnDefault::Now));
        assert_eq!(ColumnDefault::parse("NULL::text"), None);
        for sql in ["'a' || 'b'", "'a'::text || 'b'::text", "now() + 1", "1; DROP TABLE t"] {
            assert_eq!(ColumnDefault::parse(sql), Some(ColumnDefault::Expression(sql.to_owned())));
        }
    }
}
