//! Designs a table for the target: its names, types, defaults, keys and checks.

mod casts;
mod columns;
mod keys;
mod names;

use std::collections::{HashMap, HashSet};

use arrow::datatypes::Schema;
use datax_arrow_engine::Table;

pub(super) use self::casts::Casts;
pub(super) use self::columns::form_for;
pub(crate) use self::names::Names;
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::schema::translate::{Family, KnownColumn, Translator};
use crate::schema::{Blueprint, Ddl, Definition, Inventory, NewColumn, Omission, Scope, Survey};

/// What a table is designed from.
#[derive(Clone, Copy)]
pub(super) struct Brief<'a> {
    pub table: &'a Table,
    /// What the job calls the source's table.
    pub source_name: &'a Table,
    pub source: Option<&'a Definition>,
    /// Set in a migration, whose tables obey the rules of the source's.
    pub inventory: Option<&'a Inventory>,
    pub casts: &'a Casts,
    pub names: Names,
}

/// Designs one table, or new columns for it, and collects all that stands in the way.
pub(super) struct TableDesigner<'a> {
    dialect: &'a Dialect,
    ddl: &'static dyn Ddl,
    connection: &'a dyn Connection,
    survey: &'a mut Survey,
    pub brief: Brief<'a>,
    pub problems: Vec<String>,
    omissions: Vec<Omission>,
    /// The columns so far, as expressions see them.
    pub known: Vec<KnownColumn>,
    /// The names of its indexes and constraints.
    own_names: HashSet<Table>,
}

impl<'a> TableDesigner<'a> {
    pub fn new(
        dialect: &'a Dialect,
        ddl: &'static dyn Ddl,
        connection: &'a dyn Connection,
        survey: &'a mut Survey,
        brief: Brief<'a>,
    ) -> Self {
        Self {
            dialect,
            ddl,
            connection,
            survey,
            brief,
            problems: Vec::new(),
            omissions: Vec::new(),
            known: Vec::new(),
            own_names: HashSet::new(),
        }
    }

    fn is_same_family(&self) -> bool {
        self.brief.source.is_some_and(|source| source.family == self.dialect.schemes[0])
    }

    fn is_migrated(&self) -> bool {
        self.brief.inventory.is_some()
    }

    /// The target's name for one of the source.
    pub fn name_for(&self, name: &str) -> String {
        self.ddl.shorten(&self.brief.names.apply(name)).to_owned()
    }

    /// Lets `translate` put the source's SQL, which may name the columns so far, into the target's.
    fn translated<T>(&self, translate: impl FnOnce(&Translator<'_>) -> Option<T>) -> Option<T> {
        let source = self.brief.source?;
        let (from, to) = (Family::of(source.family)?, Family::of(self.dialect.schemes[0])?);
        let literal = |text: &str| self.connection.stored_literal(text);
        translate(&Translator::new(from, to, &literal).on(&source.table.name, self.known.clone()))
    }

    /// `keys` make the primary key if the source has none. `targets` has the name that each of the
    /// job's tables gets.
    pub fn table(
        &mut self,
        offered: &Schema,
        keys: &[String],
        targets: &HashMap<Table, Table>,
    ) -> Blueprint {
        let mut table = Blueprint::new(self.brief.table);
        table.columns = offered.fields().iter().map(|field| self.column(field)).collect();
        self.check_names(offered, &table.columns);
        if let Some(source) = self.brief.source {
            table.comment.clone_from(&source.comment);
            self.omissions.extend(source.extras.iter().cloned());
            self.add_column_rules(source, offered, &mut table);
            self.add_checks(source, &mut table);
            for index in &source.indexes {
                self.add_index(index, offered, &mut table);
            }
            self.add_foreign_keys(source, offered, targets, &mut table);
            // A migration finds those in its inventory.
            if !self.is_migrated() {
                self.omissions.extend(source.attachments.iter().map(Omission::vital));
            }
        }
        if table.primary_key.is_none() && !keys.is_empty() {
            self.add_primary_key(keys, offered, &mut table);
        }
        let has_comments = !table.comment.is_empty()
            || table.columns.iter().any(|column| !column.comment.is_empty());
        if has_comments && !self.ddl.rules().has_comments {
            self.omissions.push(Omission::minor("the comments"));
        }
        table.omissions = std::mem::take(&mut self.omissions);
        self.ddl.fit(&mut table, self.survey);
        table
    }

    fn check_names(&mut self, offered: &Schema, columns: &[NewColumn]) {
        let mut seen = HashMap::new();
        for (field, column) in offered.fields().iter().zip(columns) {
            let name = field.name();
            if let Some(first) = seen.insert(self.ddl.fold(&column.name), name) {
                self.problems.push(format!("the columns {first} and {name} would have one name"));
            }
            let fault = if column.name.is_empty() {
                Some("it is empty")
            } else {
                self.ddl.name_fault(&column.name)
            };
            if let Some(fault) = fault {
                self.problems.push(format!("no column can have the name {name:?}: {fault}"));
            }
        }
    }

    /// `wished` if that is free, or else with the table's name before it, or else with a number too.
    fn unique_name(&mut self, wished: &str, scope: Scope) -> String {
        let (ddl, Table { schema, name: table }) = (self.ddl, self.brief.table);
        let wished = self.brief.names.apply(wished);
        let mut name = ddl.shorten(&wished).to_owned();
        for attempt in 1.. {
            let is_reserved = name.eq_ignore_ascii_case("primary") || name.starts_with("sqlite_");
            let folded = Table { schema: schema.clone(), name: name.to_lowercase() };
            let is_free = !is_reserved && self.own_names.insert(folded.clone());
            if is_free && (scope == Scope::Table || self.survey.taken.insert(folded)) {
                break;
            }
            let longer = if attempt == 1 {
                format!("{table}_{wished}")
            } else {
                format!("k{attempt}_{table}_{wished}")
            };
            name = ddl.shorten(&longer).to_owned();
        }
        name
    }
}
