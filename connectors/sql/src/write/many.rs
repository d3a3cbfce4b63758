//! Hands out a writer for each of many tables, and says where each of those goes.

use std::collections::{HashMap, HashSet};

use datax_arrow_engine::{Error, JobContext, MakeAnother, Result, Table, TableTarget};

use super::{Sink, SqlWriter};
use crate::connection::{Connection, try_for_all};
use crate::database::lock;
use crate::schema::{Ddl, Relation, sql_name};

/// A writer's place among those of many tables.
pub(super) struct Member {
    pub source: Table,
    pub is_first: bool,
    /// Whether the job gives each table its own name, as a copy of the database does.
    pub keeps_name: bool,
    pub problems: Vec<String>,
}

impl TableTarget<Self> for SqlWriter {
    fn writers(
        &self,
        tables: &[Table],
        make: MakeAnother<'_, Self>,
        job: &JobContext,
    ) -> Result<Vec<Self>> {
        let (dialect, ddl) = (self.product.dialect, self.product.dialect.ddl()?);
        let template = match &self.tables[..] {
            [only] if only.name.contains(Table::PLACEHOLDER) => (dialect.parse_name)(&only.name),
            _ => None,
        };
        let template = template.ok_or_else(|| {
            Error::new("the reader has many tables, and the writer no name for each")
                .key("connection[0].table")
                .help("write `@table`, or such as `ods_@table`")
        })?;
        let mut connection = self.session.databases[0].connect(job)?;
        let survey = ddl.survey(connection.as_mut())?;
        let home = dialect.catalog()?.home(connection.as_mut())?;
        let wished: Vec<Table> =
            tables.iter().map(|table| self.table_name_for(table, &template, &home, ddl)).collect();
        let exact: HashSet<&Table> = wished.iter().collect();
        let names = try_for_all(connection.as_mut(), &wished, |connection, name| {
            self.as_spelt_there(name, &exact, connection)
        })?;

        let fold = |table: &Table| match survey.folds_table_names {
            true => Table { name: ddl.fold(&table.name), ..table.clone() },
            false => table.clone(),
        };
        let mut first_with = HashMap::new();
        self.session.set_targets(tables.iter().cloned().zip(names.iter().cloned()).collect());
        self.session.pool.give_back(0, connection);

        let writers = tables.iter().zip(&names).enumerate().map(|(index, (table, name))| {
            let first = *first_with.entry(fold(name)).or_insert(table);
            let clash = (first != table)
                .then(|| format!("the tables {first} and {table} would have one name, {name}"));
            let member = Member {
                source: table.clone(),
                is_first: index == 0,
                keeps_name: template == Table::new(Table::PLACEHOLDER),
                problems: Vec::from_iter(clash),
            };
            let name = sql_name(name, dialect.quote);
            let tables = vec![Sink { rows: name.clone(), name, database: 0 }];
            Ok(Self { tables, session: self.session.clone(), member: Some(member), ..make()? })
        });
        writers.collect()
    }
}

impl SqlWriter {
    /// A table keeps its schema where it can, and else gets that at the start of its name.
    fn table_name_for(&self, table: &Table, template: &Table, home: &str, ddl: &dyn Ddl) -> Table {
        let spell = |name: &String| self.params.names.apply(name);
        let table = Table { schema: table.schema.as_ref().map(spell), name: spell(&table.name) };
        let (schema, own) = match &table.schema {
            Some(schema) if template.schema.is_some() || !ddl.rules().has_schemas => {
                (template.schema.clone(), format!("{schema}_{}", table.name))
            }
            schema => (template.schema.clone().or(schema.clone()), table.name.clone()),
        };
        let name = template.name.replace(Table::PLACEHOLDER, &own);
        Table {
            schema: schema.filter(|schema| schema != home),
            name: ddl.shorten(&name).to_owned(),
        }
    }

    /// A table that was made by hand is likely to be in lower case.
    fn as_spelt_there(
        &self,
        name: &Table,
        exact: &HashSet<&Table>,
        connection: &mut dyn Connection,
    ) -> Result<Table> {
        let (catalog, lower) = (
            self.product.dialect.catalog()?,
            Table { name: name.name.to_lowercase(), ..name.clone() },
        );
        let found = match catalog.find(connection, name)? {
            None if !exact.contains(&lower) => catalog.find(connection, &lower)?,
            found => found,
        };
        Ok(found.map_or_else(|| name.clone(), |found| found.table))
    }

    /// What is there under the name of its table. The first of many writers asks for all.
    pub(super) fn find_own(&self, connection: &mut dyn Connection) -> Result<Option<Relation>> {
        let (catalog, own) = (self.product.dialect.catalog()?, self.own_name()?);
        let mut found = lock(&self.session.found);
        if found.is_none() {
            let targets: Vec<&Table> = self.session.targets().values().collect();
            let find = |connection: &mut dyn Connection, table: &&Table| {
                Ok(((*table).clone(), catalog.find(connection, table)?))
            };
            *found = Some(try_for_all(connection, &targets, find)?.into_iter().collect());
        }
        match found.as_mut().and_then(|found| found.remove(&own)) {
            Some(relation) => Ok(relation),
            None => catalog.find(connection, &own),
        }
    }

    /// Whether `table` is one of many, and has a foreign key to one of them.
    pub(super) fn is_linked(&self, table: &Table, connection: &mut dyn Connection) -> Result<bool> {
        if self.member.is_none() || self.product.compatible_only {
            return Ok(false);
        }
        let mut linked = lock(&self.session.linked);
        if linked.is_none() {
            let targets: HashSet<&Table> = self.session.targets().values().collect();
            let keys = self
                .product
                .dialect
                .catalog()?
                .enforced_keys(connection, table.schema.as_deref())?
                .into_iter();
            *linked = Some(
                keys.filter(|key| targets.contains(&key.parent)).map(|key| key.child).collect(),
            );
        }
        Ok(linked.as_ref().is_some_and(|linked| linked.contains(table)))
    }
}
