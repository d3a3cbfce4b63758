//! Indexes, primary keys and foreign keys.

use std::collections::HashMap;

use crate::schema::translate::Family;
use arrow::datatypes::Schema;
use datax_arrow_engine::Table;

use super::TableDesigner;
use crate::schema::translate::{Kind, KnownColumn};
use crate::schema::{
    self, Blueprint, Definition, ForeignKey, Index, KeyPart, NewKey, Omission, Trait, foreign_keys,
    quoted,
};

/// So many characters of four bytes fit into an entry of any server's index.
const WHOLE_IN_AN_INDEX: u32 = 600;

impl TableDesigner<'_> {
    pub(super) fn add_primary_key(
        &mut self,
        keys: &[String],
        offered: &Schema,
        table: &mut Blueprint,
    ) {
        let parts =
            keys.iter().map(|key| KeyPart { column: key.clone(), ..KeyPart::default() }).collect();
        self.add_index(
            &Index { parts, is_unique: true, is_primary: true, ..Index::default() },
            offered,
            table,
        );
    }

    pub(super) fn add_index(&mut self, index: &Index, offered: &Schema, table: &mut Blueprint) {
        let is_offered =
            |part: &KeyPart| part.expression.is_some() || offered.index_of(&part.column).is_ok();
        let key = self.key(index).filter(|_| index.parts.iter().all(is_offered));
        let Some(mut key) = key else { return self.omit_index(index) };
        let (own, scope) = (&table.name.name, self.ddl.rules().index_names);
        let wished = match (index.is_primary, index.name.is_empty()) {
            (true, _) => format!("{own}_pkey"),
            (_, true) => format!("{own}_{}_key", index.parts[0].column),
            _ => index.name.clone(),
        };
        key.name = self.unique_name(&wished, scope);
        // The plain one stays, for foreign keys, upserts and lookups.
        if let Some(mut stricter) = self.stricter_key(index, &key) {
            stricter.name = self.unique_name(&format!("{wished}_strict"), scope);
            table.indexes.push(stricter);
        } else if self.lacks_equal_nulls(index) {
            self.omissions.push(Omission::vital(format!("NULLS NOT DISTINCT of {}", index.name)));
        }
        if index.is_primary {
            for column in &mut table.columns {
                column.is_required |= key.parts.iter().any(|part| part.column == column.name);
            }
            table.primary_key = Some(key);
        } else {
            table.indexes.push(key);
        }
    }

    fn lacks_equal_nulls(&self, index: &Index) -> bool {
        index.has_equal_nulls && !self.ddl.has_equal_nulls()
    }

    fn omit_index(&mut self, index: &Index) {
        let what = if index.is_primary {
            "the primary key".to_owned()
        } else {
            format!("the index {}", index.name)
        };
        let Index { name, parts, is_unique, has_equal_nulls, filter, .. } = index.clone();
        let table = quoted(&self.brief.source_name.name, '"');
        let sql = NewKey { name, parts, is_unique, has_equal_nulls, filter }.create_on(&table, '"');
        self.omissions.push(Omission { what, is_vital: is_unique, sql });
    }

    fn known_column(&self, source_name: &str) -> Option<&KnownColumn> {
        self.known.iter().find(|known| known.source_name == source_name)
    }

    /// The counterpart of `index`, without a name.
    fn key(&self, index: &Index) -> Option<NewKey> {
        if !index.is_plain() && !self.is_migrated() {
            return None;
        }
        let mut parts = Vec::new();
        for part in &index.parts {
            let mut new = KeyPart {
                is_descending: part.is_descending && !index.is_primary,
                ..KeyPart::default()
            };
            if let Some(sql) = &part.expression {
                new.expression =
                    Some(self.translated(|it| it.value(sql)).filter(|it| it.is_immutable)?.sql);
            } else {
                new.column = self.name_for(&part.column);
                let has =
                    self.brief.source.and_then(|it| it.column(&part.column)).map(|it| &it.has);
                let is_short =
                    !index.is_unique && matches!(has, Some(Trait::Length(..=WHOLE_IN_AN_INDEX)));
                match part.prefix {
                    prefix if self.is_same_family() => new.prefix = prefix,
                    Some(length)
                        if !index.is_primary
                            && !is_short
                            && self.ddl.rules().indexes_expressions =>
                    {
                        let name = quoted(&std::mem::take(&mut new.column), self.dialect.quote);
                        new.expression = Some(format!("substr({name}, 1, {length})"));
                    }
                    _ => {}
                }
            }
            parts.push(new);
        }
        let filter = match &index.filter {
            Some(sql) => {
                Some(self.translated(|it| it.condition(sql)).filter(|it| it.is_immutable)?.sql)
            }
            None => None,
        };
        let Index { is_unique, has_equal_nulls, .. } = *index;
        Some(NewKey { name: String::new(), parts, is_unique, has_equal_nulls, filter })
    }

    /// A second unique index, if the source takes more values for the same than `key` does.
    fn stricter_key(&self, index: &Index, key: &NewKey) -> Option<NewKey> {
        let (mut parts, mut is_stricter) = (Vec::new(), false);
        let computed = |sql: String| KeyPart { expression: Some(sql), ..KeyPart::default() };
        for (part, new) in index.parts.iter().zip(&key.parts) {
            let known = self.known_column(&part.column);
            let mut value =
                new.expression.clone().unwrap_or_else(|| quoted(&new.column, self.dialect.quote));
            let is_text = known.is_none_or(|it| it.kind == Kind::Text && it.labels.is_none());
            // Within a family, the column keeps its collation.
            let is_caseless = self.is_same_family() || self.ddl.has_caseless_columns();
            let is_folded = is_text && part.ignores_case && !is_caseless;
            if is_folded {
                value = self.translated(|translator| Some(translator.lower(&value)))?;
            }
            let column = self.brief.source?.column(&part.column);
            if self.lacks_equal_nulls(index) && column.is_none_or(|it| !it.is_required) {
                let filler = self.translated(|it| it.any_value(known?))?;
                parts.extend([
                    computed(format!("{value} IS NULL")),
                    computed(format!("COALESCE({value}, {filler})")),
                ]);
                is_stricter = true;
            } else {
                parts.push(if is_folded { computed(value) } else { new.clone() });
                is_stricter |= is_folded;
            }
        }
        let is_wanted = is_stricter && index.is_unique && self.is_migrated();
        is_wanted.then(|| NewKey {
            name: String::new(),
            parts,
            is_unique: true,
            has_equal_nulls: key.has_equal_nulls,
            filter: key.filter.clone(),
        })
    }

    /// The source's names of the columns that each foreign key to this table refers to.
    pub(super) fn referenced_keys(&self) -> Vec<&Vec<String>> {
        let tables =
            self.brief.inventory.iter().flat_map(|inventory| inventory.definitions.values());
        let keys = tables.flat_map(|table| &table.foreign_keys);
        keys.filter(|key| key.parent == *self.brief.source_name)
            .map(|key| &key.parent_columns)
            .collect()
    }

    pub(super) fn add_foreign_keys(
        &mut self,
        source: &Definition,
        offered: &Schema,
        targets: &HashMap<Table, Table>,
        table: &mut Blueprint,
    ) {
        let renamed = |designer: &Self, names: &[String]| {
            names.iter().map(|name| designer.name_for(name)).collect()
        };
        table.referenced =
            self.referenced_keys().into_iter().map(|names| renamed(self, names)).collect();
        for key in &source.foreign_keys {
            let parent = if key.parent == source.table {
                Some(self.brief.table)
            } else {
                targets.get(&key.parent)
            };
            let is_offered = key.columns.iter().all(|name| offered.index_of(name).is_ok());
            let Some(parent) = parent.filter(|_| is_offered) else {
                let what = format!("the foreign key {} to {}", key.name, key.parent);
                self.omissions
                    .push(Omission::vital(what).with_sql(foreign_keys::alter_table(key, '"')));
                continue;
            };
            // SQLite's have only numbers.
            let wished = match schema::is_number(&key.name) {
                true => format!("{}_{}_fkey", table.name.name, key.columns[0]),
                false => key.name.clone(),
            };
            let rules = self.ddl.rules();
            if !rules.has_deferrable_keys && !key.deferral.is_empty() {
                self.omissions.push(Omission::minor(format!("DEFERRABLE of {wished}")));
            }
            // A column that allows no null makes that action fail, and MySQL refuses to define it.
            let is_required = |name: &String| source.column(name).is_some_and(|it| it.is_required);
            let is_refused = key.columns.iter().any(is_required)
                && Family::of(self.dialect.schemes[0]) == Some(Family::MySql);
            table.foreign_keys.push(ForeignKey {
                name: self.unique_name(&wished, rules.constraint_names),
                child: table.name.clone(),
                columns: renamed(self, &key.columns),
                parent: parent.clone(),
                parent_columns: renamed(self, &key.parent_columns),
                actions: if is_refused {
                    key.actions.replace("SET NULL", "RESTRICT")
                } else {
                    key.actions.clone()
                },
                deferral: if rules.has_deferrable_keys {
                    key.deferral.clone()
                } else {
                    String::new()
                },
            });
        }
    }
}
