//! A table that is to be created, and the source's columns from which it is designed.

use arrow::datatypes::Field;
use datax_arrow_engine::Table;

use super::names::quoted;
use super::{Column, ForeignKey, KeyPart};

pub struct Blueprint {
    pub name: Table,
    pub comment: String,
    pub columns: Vec<NewColumn>,
    pub primary_key: Option<NewKey>,
    pub indexes: Vec<NewKey>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The statement that makes its schema.
    pub needs: Option<String>,
    /// What follows the list of columns.
    pub options: String,
    /// What the source has and this does not, in words.
    pub not_carried: Vec<String>,
}

#[derive(Default)]
pub struct NewColumn {
    pub name: String,
    pub sql_type: String,
    /// The statement that makes that type.
    pub needs: Option<String>,
    pub is_required: bool,
    /// As SQL.
    pub default: Option<String>,
    pub is_identity: bool,
    pub clause: String,
    pub comment: String,
}

impl NewColumn {
    /// In standard SQL, without its identity and its comment.
    pub fn declaration(&self, quote: char) -> String {
        let required = if self.is_required { " NOT NULL" } else { "" };
        let default =
            self.default.as_ref().map(|sql| format!(" DEFAULT {sql}")).unwrap_or_default();
        format!("{} {}{required}{default}", quoted(&self.name, quote), self.sql_type)
    }
}

pub struct NewKey {
    pub name: String,
    pub parts: Vec<KeyPart>,
    pub is_unique: bool,
}

impl NewKey {
    /// `CREATE INDEX`, in standard SQL.
    pub fn create_on(&self, table: &str, quote: char) -> String {
        let unique = if self.is_unique { "UNIQUE " } else { "" };
        format!(
            "CREATE {unique}INDEX {} ON {table} ({})",
            quoted(&self.name, quote),
            self.list(quote)
        )
    }

    pub fn list(&self, quote: char) -> String {
        let part = |KeyPart { column, is_descending, prefix }: &KeyPart| {
            let prefix = prefix.map(|length| format!("({length})")).unwrap_or_default();
            format!(
                "{}{prefix}{}",
                quoted(column, quote),
                if *is_descending { " DESC" } else { "" }
            )
        };
        self.parts.iter().map(part).collect::<Vec<_>>().join(", ")
    }
}

/// A column of the source.
pub struct Source<'a> {
    pub field: &'a Field,
    /// Blank if there is no catalogue to tell.
    pub column: &'a Column,
    /// Whether it is in a database of the target's family.
    pub is_same_family: bool,
}
