//! A table that is to be created, and the source's columns from which it is designed.

use std::collections::HashSet;

use arrow::datatypes::Field;
use datax_arrow_engine::Table;

use super::names::{quoted, sql_name};
use super::{Column, ForeignKey, KeyPart, Omission};

/// All its names and SQL are the target's.
pub struct Blueprint {
    pub name: Table,
    pub comment: String,
    pub columns: Vec<NewColumn>,
    pub primary_key: Option<NewKey>,
    pub indexes: Vec<NewKey>,
    pub checks: Vec<NewCheck>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The columns that each foreign key of another table refers to.
    pub referenced: Vec<Vec<String>>,
    /// The statement that makes its schema.
    pub needs: Option<String>,
    /// What follows the list of columns.
    pub options: String,
    pub omissions: Vec<Omission>,
}

impl Blueprint {
    pub fn new(name: &Table) -> Self {
        Self {
            name: name.clone(),
            comment: String::new(),
            columns: Vec::new(),
            primary_key: None,
            indexes: Vec::new(),
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            referenced: Vec::new(),
            needs: None,
            options: String::new(),
            omissions: Vec::new(),
        }
    }

    /// The names of the columns that are in a unique key, or at either end of a foreign key.
    pub fn key_columns(&self) -> HashSet<String> {
        let unique = self.primary_key.iter().chain(&self.indexes).filter(|key| key.is_unique);
        let mut names: HashSet<String> = unique.flat_map(NewKey::columns).cloned().collect();
        names.extend(self.foreign_keys.iter().flat_map(|key| key.columns.clone()));
        names.extend(self.referenced.concat());
        names
    }

    /// Leaves out `index`, and says so.
    pub fn omit_index(&mut self, index: &NewKey) {
        let (what, sql) =
            (format!("the index {}", index.name), index.create_on(&sql_name(&self.name, '"'), '"'));
        self.omissions.push(Omission { what, is_vital: index.is_unique, sql });
    }

    /// Leaves out `ON UPDATE CURRENT_TIMESTAMP`, and says so.
    pub fn omit_stamps(&mut self) {
        for column in self.columns.iter_mut().filter(|column| column.is_stamped_on_update) {
            column.is_stamped_on_update = false;
            let what = format!("ON UPDATE CURRENT_TIMESTAMP of {}", column.name);
            self.omissions.push(Omission::vital(what));
        }
    }

    /// The columns that are set to the time when a row changes, and the stored ones that can change.
    pub fn stamped_and_other_columns(&self) -> (Vec<&NewColumn>, Vec<&NewColumn>) {
        let stored = self.columns.iter().filter(|column| column.expression.is_none());
        stored.partition(|column| column.is_stamped_on_update)
    }
}

#[derive(Clone, Default)]
pub struct NewColumn {
    pub name: String,
    pub sql_type: String,
    /// The statement that makes that type.
    pub needs: Option<String>,
    /// Set if that type is an enum.
    pub labels: Option<Vec<String>>,
    pub is_required: bool,
    pub default: Option<String>,
    pub identity: Option<Identity>,
    /// What it is generated from.
    pub expression: Option<String>,
    pub is_stamped_on_update: bool,
    pub comment: String,
}

#[derive(Clone, Copy)]
pub struct Identity {
    /// Whether an id that is given is refused.
    pub is_always: bool,
    pub step: i64,
    /// Whether the id of a row that was deleted is never used again.
    pub has_counter: bool,
}

impl NewColumn {
    /// In standard SQL, without its identity and its comment.
    pub fn declaration(&self, quote: char) -> String {
        let mut sql = format!("{} {}", quoted(&self.name, quote), self.sql_type);
        if let Some(expression) = &self.expression {
            sql += &format!(" GENERATED ALWAYS AS ({expression}) STORED");
        }
        if self.is_required {
            sql += " NOT NULL";
        }
        if let Some(default) = &self.default {
            sql += &format!(" DEFAULT {default}");
        }
        sql
    }
}

pub struct NewCheck {
    pub name: String,
    pub condition: String,
    pub columns: Vec<String>,
}

impl NewCheck {
    pub fn declaration(&self, quote: char) -> String {
        format!("CONSTRAINT {} CHECK ({})", quoted(&self.name, quote), self.condition)
    }
}

pub struct NewKey {
    pub name: String,
    pub parts: Vec<KeyPart>,
    pub is_unique: bool,
    /// Whether the source takes nulls for equal in it.
    pub has_equal_nulls: bool,
    pub filter: Option<String>,
}

impl NewKey {
    /// The names of its parts that are no expressions.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().filter(|part| part.expression.is_none()).map(|part| &part.column)
    }

    /// `CREATE INDEX`, in standard SQL.
    pub fn create_on(&self, table: &str, quote: char) -> String {
        let unique = if self.is_unique { "UNIQUE " } else { "" };
        let (name, parts) = (quoted(&self.name, quote), self.list(quote));
        let filter = self.filter.as_ref().map(|sql| format!(" WHERE {sql}")).unwrap_or_default();
        format!("CREATE {unique}INDEX {name} ON {table} ({parts}){filter}")
    }

    pub fn list(&self, quote: char) -> String {
        let part = |part: &KeyPart| {
            let value = match (&part.expression, part.prefix) {
                (Some(expression), _) => format!("({expression})"),
                (None, Some(length)) => format!("{}({length})", quoted(&part.column, quote)),
                (None, None) => quoted(&part.column, quote),
            };
            if part.is_descending { format!("{value} DESC") } else { value }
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
    /// Whether the new table is to obey the rules of the source's.
    pub is_migrated: bool,
}
