//! A database as its own catalogue describes it. All SQL in here is that of its own family.

#![expect(missing_docs, reason = "most fields are what SQL calls them")]

use std::collections::HashMap;

use crate::Logical;
use arrow::datatypes::Field;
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
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The parts of it that the other fields cannot describe.
    pub extras: Vec<Omission>,
    /// The objects that hang on it, in words, such as `the trigger audit`.
    pub attachments: Vec<String>,
}

impl Definition {
    pub fn new(family: &'static str, table: &Table) -> Self {
        Self {
            family,
            table: table.clone(),
            comment: String::new(),
            columns: Vec::new(),
            indexes: Vec::new(),
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            extras: Vec::new(),
            attachments: Vec::new(),
        }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The unique indexes over all rows that have only some of `columns`.
    pub fn keys_among<'a>(&'a self, columns: &'a [String]) -> impl Iterator<Item = &'a Index> {
        self.indexes.iter().filter(|index| {
            index.is_unique && index.is_plain() && index.columns().all(|it| columns.contains(it))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub declared: String,
    pub collation: String,
    /// Whether texts that differ only in letter case are equal in it.
    pub ignores_case: bool,
    pub has: Trait,
    pub is_required: bool,
    pub default: Option<ColumnDefault>,
    /// Whether the server counts its ids.
    pub is_identity: bool,
    /// Whether the server also refuses an id that is given.
    pub is_always_identity: bool,
    /// Missing if the next id is just the greatest and one.
    pub counter: Option<Counter>,
    pub is_generated: bool,
    /// What a generated column is computed from.
    pub expression: String,
    /// `ON UPDATE CURRENT_TIMESTAMP`.
    pub is_stamped_on_update: bool,
    pub comment: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter {
    pub next: i128,
    pub step: i64,
}

/// What a type says beyond the Arrow type that holds its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Trait {
    #[default]
    Nothing,
    /// The most characters or bytes, which the server enforces.
    Length(u32),
    Json,
    /// Text that a check holds to JSON.
    JsonText,
    Uuid,
    /// An enum. The name is empty where only the column has the type.
    Labels {
        type_name: String,
        labels: Vec<String>,
    },
    /// Any of these labels, with commas between them.
    Set(Vec<String>),
    /// A type that users have added, under this name. Its text means something elsewhere too.
    Added(String),
    /// Shapes that can be read as WKB. The name is that of an added type.
    Geometry(Option<String>),
    /// Such as `tsvector`, which means nothing outside its family. The name is that of an added type.
    Peculiar(Option<String>),
}

impl Trait {
    /// What a field says of itself, where there is no catalogue to ask.
    pub fn of(field: &Field) -> Self {
        match Logical::of(field) {
            Some(Logical::Uuid) => Self::Uuid,
            Some(Logical::Json) => Self::Json,
            _ => Self::Nothing,
        }
    }
}

/// A column's default.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnDefault {
    Value(String),
    Expression(String),
}

#[derive(Clone, Debug, Default)]
pub struct Index {
    pub name: String,
    pub parts: Vec<KeyPart>,
    pub is_unique: bool,
    pub is_primary: bool,
    /// The condition of a partial index.
    pub filter: Option<String>,
    /// `NULLS NOT DISTINCT`.
    pub has_equal_nulls: bool,
}

impl Index {
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().map(|part| &part.column)
    }

    /// Whether it has all rows, and only columns.
    pub fn is_plain(&self) -> bool {
        self.filter.is_none() && self.parts.iter().all(|part| part.expression.is_none())
    }
}

#[derive(Clone, Debug, Default)]
pub struct KeyPart {
    /// Empty for an expression.
    pub column: String,
    pub expression: Option<String>,
    pub is_descending: bool,
    /// The characters of it that MySQL indexes.
    pub prefix: Option<u32>,
    /// Whether the index compares it without regard to letter case.
    pub ignores_case: bool,
}

#[derive(Clone, Debug)]
pub struct Check {
    /// It may be empty.
    pub name: String,
    pub condition: String,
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
    /// Such as ` DEFERRABLE INITIALLY DEFERRED`, in our own words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub deferral: String,
}

/// Something that the source has, and the target does not get.
#[derive(Clone, Debug)]
pub struct Omission {
    /// Such as `the index by_tags`.
    pub what: String,
    /// Whether it holds data, or changes which rows the database accepts or what it writes.
    pub is_vital: bool,
    /// What makes it in the source, if that is known.
    pub sql: String,
}

impl Omission {
    pub fn vital(what: impl Into<String>) -> Self {
        Self { what: what.into(), is_vital: true, sql: String::new() }
    }

    pub fn minor(what: impl Into<String>) -> Self {
        Self { is_vital: false, ..Self::vital(what) }
    }

    #[must_use]
    pub fn with_sql(self, sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..self }
    }
}

/// All that the catalogue holds of a database from which many tables are read.
#[derive(Debug)]
pub struct Inventory {
    pub family: &'static str,
    /// Servers of one family and flavor take each other's `CREATE TABLE`.
    pub flavor: &'static str,
    /// Whether the job asks for the whole database, but for what it excludes.
    pub is_whole: bool,
    /// The schema of the tables that are named without one, if that is neither the usual one nor
    /// one that the job has chosen.
    pub preset_home: Option<String>,
    /// Those of the job's tables.
    pub definitions: HashMap<Table, Definition>,
    /// By table and name, the columns that a foreign key refers to from a column of another type.
    pub key_fields: HashMap<(Table, String), Field>,
    pub objects: Vec<SchemaObject>,
}

/// A table, or anything else that has a statement of its own.
#[derive(Clone, Debug)]
pub struct SchemaObject {
    /// Such as `the view adults`. The same object has the same in any database of the family.
    pub label: String,
    pub role: ObjectRole,
    /// The table that it is, or belongs to. A partition belongs to the table at its top.
    pub table: Option<Table>,
    /// The statements that make it. Empty if it cannot be printed.
    pub sql: String,
    /// The positions of the objects that must be there first.
    pub needs: Vec<usize>,
}

impl SchemaObject {
    pub fn new(label: impl Into<String>, role: ObjectRole, sql: impl Into<String>) -> Self {
        Self { label: label.into(), role, table: None, sql: sql.into(), needs: Vec::new() }
    }

    pub fn of_table(table: &Table, sql: impl Into<String>) -> Self {
        Self::new(format!("the table {table}"), ObjectRole::Table(table.clone()), sql).on(table)
    }

    pub fn of_view(view: View, sql: impl Into<String>) -> Self {
        Self::new(format!("the view {}", view.name), ObjectRole::View(view), sql)
    }

    #[must_use]
    pub fn on(self, table: &Table) -> Self {
        Self { table: Some(table.clone()), ..self }
    }
}

/// What an object is for, which says when it is made and what its loss would mean.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectRole {
    /// A schema or an extension. Any of its name will do.
    Prerequisite,
    /// Such as a type, or the sequence of one column. The [`Definition`]s say what it means.
    Support,
    /// A sequence that is not just one column's counter.
    Sequence,
    /// A function or the like, which does nothing until it is called.
    Routine,
    /// A table or a partition of this name.
    Table(Table),
    /// A part of a [`Definition`] that is built once the table has its rows.
    Index,
    /// A part of a [`Definition`] that is added once all tables are there.
    Constraint,
    View(View),
    /// Such as a trigger, a policy or anything unknown.
    Rule,
    /// Such as statistics for the planner.
    Convenience,
    /// Brings the first object that it needs up to date, and can be repeated.
    State,
    /// Data outside the tables. Its statement can be repeated.
    Data,
    /// The owner or the grants of the first object that it needs.
    Privilege,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub name: Table,
    /// Empty if the query names them all.
    pub columns: Vec<String>,
    /// Empty if there is more to the view than its query.
    pub query: String,
}
