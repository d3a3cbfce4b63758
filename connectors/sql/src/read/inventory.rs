//! What the catalogue says of the source: of one table, and of the database that many are in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use datax_arrow_engine::{DefinedSource, JobContext, Result, Table};

use super::SqlReader;
use super::many::Group;
use super::source::View;
use crate::connection::{Connection, try_for_all};
use crate::database::lock;
use crate::schema::{Choice, Definition, Inventory, OWN_PREFIX, sql_name};

impl DefinedSource for SqlReader {
    /// Of several tables, the keys need not hold across them.
    fn definition(&self, job: &JobContext) -> Result<Option<Definition>> {
        let ([selection], true) = (&self.selections[..], self.session.has_catalog) else {
            return Ok(None);
        };
        let (catalog, parse_name) =
            (self.session.dialect.catalog()?, self.session.dialect.parse_name);
        let name = selection.listed.clone().or_else(|| parse_name(selection.table.as_deref()?));
        let Some(name) = name else { return Ok(None) };
        let inventory = self.session.group.get().and_then(|group| lock(&group.inventory).clone());
        let definition = match inventory {
            Some(inventory) => inventory.definitions.get(&name).cloned(),
            None => self.with_connection(0, &View::Own, job, |connection| {
                let table = catalog.find(connection, &name)?.filter(|relation| relation.is_table());
                table.map(|relation| catalog.definition(connection, &relation.table)).transpose()
            })?,
        };
        let Some(mut definition) = definition else { return Ok(None) };
        // An expression may take the name of a column, and give other values.
        let names_it = |entry: &String, name: &str| {
            entry.trim() == "*"
                || parse_name(entry).is_some_and(|it| it.name.eq_ignore_ascii_case(name))
        };
        definition.columns.retain(|column| {
            self.session.params.column.iter().any(|it| names_it(it, &column.name))
        });
        Ok(Some(definition))
    }

    fn inventory(&self, job: &JobContext) -> Result<Option<Arc<Inventory>>> {
        let Some(group) = self.session.group.get().filter(|_| self.session.has_catalog) else {
            return Ok(None);
        };
        let mut inventory = lock(&group.inventory);
        if inventory.is_none() {
            let mut connection = self.session.databases[0].database().connect(job)?;
            *inventory = Some(Arc::new(self.take_inventory(group, connection.as_mut())?));
        }
        Ok(inventory.clone())
    }
}

impl SqlReader {
    fn take_inventory(&self, group: &Group, connection: &mut dyn Connection) -> Result<Inventory> {
        let (dialect, is_whole) = (self.session.dialect, self.session.patterns.is_whole());
        let catalog = dialect.catalog()?;
        let choice =
            Choice { tables: &group.defined, is_whole, with_owners: self.session.params.owners };
        // Asked first, since reading the objects changes the session.
        let preset_home = catalog.preset_home(connection)?;
        let objects = catalog.objects(connection, &choice)?;
        let tables = group.defined.iter().filter(|table| !table.name.starts_with(OWN_PREFIX));
        let definitions = try_for_all(connection, &Vec::from_iter(tables), |connection, table| {
            Ok(((*table).clone(), catalog.definition(connection, table)?))
        })?;
        let definitions: HashMap<Table, Definition> = definitions.into_iter().collect();
        let mut key_fields = HashMap::new();
        for table in parents_of_other_types(&definitions) {
            let columns = connection
                .describe(&format!("SELECT * FROM {}", sql_name(table, dialect.quote)))?;
            let keyed = |field: Field| ((table.clone(), field.name().clone()), field);
            key_fields.extend(columns.into_iter().map(|column| keyed(column.field)));
        }
        let flavor = catalog.flavor(connection)?;
        Ok(Inventory {
            family: dialect.schemes[0],
            flavor,
            is_whole,
            preset_home,
            definitions,
            key_fields,
            objects,
        })
    }
}

/// The tables that a column of another type refers to, directly or through others.
fn parents_of_other_types(definitions: &HashMap<Table, Definition>) -> HashSet<&Table> {
    let declared =
        |table: &Table, name: &str| Some(&definitions.get(table)?.column(name)?.declared);
    let mut waiting = Vec::new();
    for key in definitions.values().flat_map(|table| &table.foreign_keys) {
        let mut pairs = key.columns.iter().zip(&key.parent_columns);
        if pairs.any(|(own, theirs)| declared(&key.child, own) != declared(&key.parent, theirs)) {
            waiting.push(&key.parent);
        }
    }
    let mut parents = HashSet::new();
    while let Some(table) = waiting.pop() {
        if let Some(definition) = definitions.get(table).filter(|_| !parents.contains(table)) {
            parents.insert(table);
            waiting.extend(definition.foreign_keys.iter().map(|key| &key.parent));
        }
    }
    parents
}
