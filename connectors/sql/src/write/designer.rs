//! Designs a table for the target: its names, types, defaults and keys.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Schema};
use datax_arrow_engine::convert::type_name;
use datax_arrow_engine::{Table, Tag, Want};

use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::schema::{
    self, Blueprint, Column, ColumnDefault, Ddl, Definition, ForeignKey, Index, KeyPart, NewColumn,
    NewKey, Scope, Source, Survey, Trait,
};

/// Designs one table, or new columns for it, and collects all that stands in the way.
pub(super) struct TableDesigner<'a> {
    pub dialect: &'a Dialect,
    pub ddl: &'static dyn Ddl,
    pub connection: &'a dyn Connection,
    pub survey: &'a mut Survey,
    pub table: &'a Table,
    pub source: Option<&'a Definition>,
    /// `columnTypes`, by the source's names.
    pub types: BTreeMap<&'a str, &'a str>,
    pub problems: Vec<String>,
    pub not_carried: Vec<String>,
}

impl TableDesigner<'_> {
    fn is_same_family(&self) -> bool {
        self.source.is_some_and(|source| source.family == self.dialect.schemes[0])
    }

    /// `keys` make the primary key if the source has none. `targets` has the name that each of the
    /// job's tables gets.
    pub fn table(
        &mut self,
        offered: &Schema,
        keys: &[String],
        targets: &HashMap<Table, Table>,
    ) -> Blueprint {
        let columns: Vec<NewColumn> =
            offered.fields().iter().map(|field| self.column(field)).collect();
        self.check_names(offered, &columns);
        let mut table = Blueprint {
            name: self.table.clone(),
            comment: self.source.map(|source| source.comment.clone()).unwrap_or_default(),
            columns,
            primary_key: None,
            indexes: Vec::new(),
            foreign_keys: Vec::new(),
            needs: None,
            options: String::new(),
            not_carried: Vec::new(),
        };
        let mut own_names = HashSet::new();
        if let Some(source) = self.source {
            self.not_carried.extend(source.extras.iter().cloned());
            source
                .indexes
                .iter()
                .for_each(|index| self.index(index, offered, &mut table, &mut own_names));
            for key in &source.foreign_keys {
                let parent = if key.parent == source.table {
                    Some(self.table)
                } else {
                    targets.get(&key.parent)
                };
                match parent
                    .filter(|_| key.columns.iter().all(|name| offered.index_of(name).is_ok()))
                {
                    Some(parent) => {
                        table.foreign_keys.push(self.foreign_key(key, parent, &mut own_names))
                    }
                    None => self
                        .not_carried
                        .push(format!("the foreign key {} to {}", key.name, key.parent)),
                }
            }
        }
        if table.primary_key.is_none() && !keys.is_empty() {
            let parts = keys
                .iter()
                .map(|key| KeyPart { column: key.clone(), ..KeyPart::default() })
                .collect();
            let index = Index { name: String::new(), parts, is_unique: true, is_primary: true };
            self.index(&index, offered, &mut table, &mut own_names);
        }
        let has_comments = !table.comment.is_empty()
            || table.columns.iter().any(|column| !column.comment.is_empty());
        if has_comments && !self.ddl.rules().has_comments {
            self.not_carried.push("the comments".to_owned());
        }
        table.not_carried = std::mem::take(&mut self.not_carried);
        self.ddl.fit(&mut table, self.survey);
        table
    }

    pub fn column(&mut self, field: &Field) -> NewColumn {
        let (name, blank) = (field.name(), Column::default());
        let known = self.source.and_then(|source| source.column(name));
        let source = Source {
            field,
            column: known.unwrap_or(&blank),
            is_same_family: self.is_same_family() && known.is_some(),
        };
        let from = source.column;
        let mut column = NewColumn {
            name: self.ddl.shorten(name).to_owned(),
            is_required: from.is_required,
            comment: from.comment.clone(),
            ..NewColumn::default()
        };
        let chosen = self.types.get(name.as_str());
        if let Some(sql_type) = chosen {
            column.sql_type = (*sql_type).to_owned();
        } else if !self.ddl.choose_type(&mut column, &source, self.table, self.survey) {
            let declared =
                if known.is_some() { from.declared.clone() } else { type_name(field.data_type()) };
            self.problems
                .push(format!("the target has no type for the column {name}, which is {declared}"));
        }
        let is_own_type = chosen.is_none();
        column.is_identity =
            from.is_identity && field.data_type().is_integer() && column.is_required;
        column.default = from
            .default
            .as_ref()
            .filter(|_| is_own_type)
            .and_then(|default| self.default(default, &source));
        // MySQL's zero date arrives as a null.
        if matches!(&from.default, Some(ColumnDefault::Value(text)) if text.starts_with("0000-00-00"))
            && field.data_type().is_temporal()
        {
            column.is_required = false;
        }
        let keeps_labels = source.is_same_family && is_own_type;
        if keeps_labels {
            column.clause.clone_from(&from.clause);
        }
        let losses = [
            (from.default.is_some() && column.default.is_none(), "the default"),
            (from.is_identity && !column.is_identity, "the sequence"),
            (from.is_generated, "the expression"),
            (matches!(from.has, Trait::Labels { .. }) && !keeps_labels, "the list of labels"),
            (!from.clause.is_empty() && !keeps_labels, &from.clause),
            (column.name != *name, "the whole name"),
        ];
        self.not_carried.extend(
            losses
                .iter()
                .filter(|(is_lost, _)| *is_lost)
                .map(|(_, what)| format!("{what} of {name}")),
        );
        column
    }

    /// What a reader should deliver for the column that [`Self::column`] designs.
    pub fn want(&self, field: &Field) -> Want {
        match field.data_type() {
            // Only then may they be infinite.
            own @ (DataType::Date32
            | DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, _)) => {
                Want::Type(own.clone())
            }
            own if own.is_temporal() => Want::Any,
            _ if self.types.contains_key(field.name().as_str()) => Want::Text,
            // As text, a decimal can be NaN.
            own if own.is_decimal() && self.is_same_family() => Want::Text,
            _ => Want::Any,
        }
    }

    fn default(&self, default: &ColumnDefault, source: &Source<'_>) -> Option<String> {
        let data_type = source.field.data_type();
        let is_number = data_type.is_numeric() || Tag::of(source.field).is_some();
        Some(match (default, data_type) {
            (ColumnDefault::Now, DataType::Timestamp(..)) => "CURRENT_TIMESTAMP".to_owned(),
            (ColumnDefault::Now | ColumnDefault::Today, DataType::Date32) => {
                "CURRENT_DATE".to_owned()
            }
            (ColumnDefault::Value(text), _) if is_number => {
                schema::is_number(text).then(|| text.clone())?
            }
            (ColumnDefault::Value(text), DataType::Boolean) => {
                if text == "0" { "FALSE" } else { "TRUE" }.to_owned()
            }
            (ColumnDefault::Value(text), DataType::Utf8) if !text.contains('\0') => {
                self.connection.literal(text)
            }
            // The text of an instant depends on the session.
            (ColumnDefault::Value(_), DataType::Timestamp(_, Some(_)))
                if !source.is_same_family =>
            {
                return None;
            }
            (ColumnDefault::Value(text), _)
                if data_type.is_temporal() && !text.starts_with("0000") =>
            {
                (source.is_same_family || text.starts_with(|c: char| c.is_ascii_digit()))
                    .then(|| self.connection.literal(text))?
            }
            _ => return None,
        })
    }

    fn check_names(&mut self, offered: &Schema, columns: &[NewColumn]) {
        let mut seen = HashMap::new();
        for (field, column) in offered.fields().iter().zip(columns) {
            let name = field.name();
            if let Some(first) = seen.insert(self.ddl.fold(&column.name), name) {
                self.problems.push(format!("the columns {first} and {name} would have one name"));
            }
            let fault = if name.is_empty() {
                Some("it is empty")
            } else {
                self.ddl.name_fault(&column.name)
            };
            self.problems.extend(
                fault.map(|fault| format!("no column can have the name {name:?}: {fault}")),
            );
        }
    }

    fn index(
        &mut self,
        index: &Index,
        offered: &Schema,
        table: &mut Blueprint,
        own_names: &mut HashSet<Table>,
    ) {
        let is_same_family = self.is_same_family();
        let is_bounded = |name: &str| {
            self.source
                .and_then(|source| source.column(name))
                .is_some_and(|column| matches!(column.has, Trait::Length(_)))
        };
        let can_stay = |part: &KeyPart| {
            offered.index_of(&part.column).is_ok()
                && (is_same_family
                    || index.is_unique
                    || part.prefix.is_none()
                    || is_bounded(&part.column))
        };
        if !index.parts.iter().all(can_stay) {
            let what = if index.is_primary {
                "the primary key".to_owned()
            } else {
                format!("the index {}", index.name)
            };
            return self.not_carried.push(what);
        }
        let ddl = self.ddl;
        let parts = index.parts.iter().map(|part| KeyPart {
            column: ddl.shorten(&part.column).to_owned(),
            is_descending: part.is_descending && !index.is_primary,
            prefix: part.prefix.filter(|_| is_same_family),
        });
        let parts: Vec<_> = parts.collect();
        let wished = match (index.is_primary, index.name.is_empty()) {
            (true, _) => format!("{}_pkey", self.table.name),
            (_, true) => format!("{}_{}_key", self.table.name, parts[0].column),
            _ => index.name.clone(),
        };
        let key = NewKey {
            name: self.unique_name(&wished, ddl.rules().index_names, own_names),
            parts,
            is_unique: index.is_unique,
        };
        if index.is_primary {
            let in_key =
                |column: &&mut NewColumn| key.parts.iter().any(|part| part.column == column.name);
            table.columns.iter_mut().filter(in_key).for_each(|column| column.is_required = true);
            table.primary_key = Some(key);
        } else {
            table.indexes.push(key);
        }
    }

    fn foreign_key(
        &mut self,
        key: &ForeignKey,
        parent: &Table,
        own_names: &mut HashSet<Table>,
    ) -> ForeignKey {
        let ddl = self.ddl;
        let shortened =
            |names: &[String]| names.iter().map(|name| ddl.shorten(name).to_owned()).collect();
        // SQLite's have only numbers.
        let wished = match schema::is_number(&key.name) {
            true => format!("{}_{}_fkey", self.table.name, key.columns[0]),
            false => key.name.clone(),
        };
        ForeignKey {
            name: self.unique_name(&wished, ddl.rules().foreign_key_names, own_names),
            child: self.table.clone(),
            columns: shortened(&key.columns),
            parent: parent.clone(),
            parent_columns: shortened(&key.parent_columns),
            actions: key.actions.clone(),
        }
    }

    /// `wished` if that is free, or else with the table's name before it, or else with a number too.
    fn unique_name(
        &mut self,
        wished: &str,
        scope: Scope,
        own_names: &mut HashSet<Table>,
    ) -> String {
        let (ddl, Table { schema, name: table }) = (self.ddl, self.table);
        let taken = if scope == Scope::Schema { &mut self.survey.taken } else { own_names };
        let mut name = ddl.shorten(wished).to_owned();
        for attempt in 1.. {
            let is_reserved = name.eq_ignore_ascii_case("primary") || name.starts_with("sqlite_");
            if !is_reserved
                && taken.insert(Table { schema: schema.clone(), name: name.to_lowercase() })
            {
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
