//! A table as its own catalogue describes it.

#![expect(missing_docs, reason = "most fields are what SQL calls them")]

use serde::{Deserialize, Serialize};

use crate::Table;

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
