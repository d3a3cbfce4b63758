//! A job that copies a database, with all that its catalogue holds beside the tables.
//!
//! Within a family, the source's own statements run in the target. Across families, each table is
//! designed anew and simple views are translated. Whatever is left is listed before any change.

mod leftovers;
mod plan;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;
use datax_arrow_engine::{DefinedSource, Error, JobContext, Result, Table};

use super::SqlWriter;
use super::designer::{Names, TableDesigner};
use super::table_commit::NewObject;
use crate::database::lock;
use crate::dialect::Dialect;
use crate::schema::translate::{Kind, KnownColumn, Relations};
use crate::schema::{
    Blueprint, Choice, Column, Ddl, Definition, Inventory, ObjectRole, Omission, SchemaObject,
    Trait,
};

pub(super) struct Migration {
    pub source: Arc<Inventory>,
    dialect: &'static Dialect,
    ddl: &'static dyn Ddl,
    scope: Scope,
    names: Names,
    /// Set if the job may go on without what cannot be carried.
    leftovers_file: Option<PathBuf>,
    /// The statements of the objects that the target has, by their labels.
    present: HashMap<String, String>,
    /// Whether the target is of the source's family and gets its names, and so takes its statements.
    takes_source_sql: bool,
    /// Whether that holds for those of tables too.
    takes_source_tables: bool,
    /// The positions of the objects that belong to each table.
    attached: HashMap<Table, Vec<usize>>,
    /// For each object, why its statement cannot run in the target.
    obstacles: Vec<Option<String>>,
    /// The tables that the job creates, by their names in the source.
    created: Mutex<BTreeMap<Table, Created>>,
    relations: Mutex<Relations>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    SchemaOnly,
    DataOnly,
}

enum Created {
    /// By the source's own statements.
    Copied(tables::CopiedTable),
    /// From a [`Blueprint`].
    Designed { omissions: Vec<Omission>, trigger: Option<NewObject> },
}

impl SqlWriter {
    /// Finds out, for the first of many tables, whether the job is a migration.
    pub(super) fn join_migration(
        &self,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<()> {
        if self.session.migration.get().is_some() {
            return Ok(());
        }
        let copies_database =
            self.params.create_table && self.member.as_ref().is_some_and(|it| it.keeps_name);
        let inventory = if copies_database { source.inventory(job)? } else { None };
        let migration =
            inventory.map(|inventory| Migration::new(inventory, self, job)).transpose()?;
        self.session.migration.get_or_init(|| migration);
        Ok(())
    }
}

impl Migration {
    fn new(source: Arc<Inventory>, writer: &SqlWriter, job: &JobContext) -> Result<Self> {
        let (dialect, params, targets) =
            (writer.product.dialect, &writer.params, writer.session.targets());
        let (catalog, ddl) = (dialect.catalog()?, dialect.ddl()?);
        let mut connection = writer.session.databases[0].connect(job)?;
        let survey = ddl.survey(connection.as_mut())?;
        let choice = Choice { tables: &HashSet::new(), is_whole: true, with_owners: false };
        let present = catalog.objects(connection.as_mut(), &choice)?.into_iter();
        let is_repeatable =
            |it: &SchemaObject| matches!(it.role, ObjectRole::State | ObjectRole::Data);
        let present =
            present.filter(|it| !is_repeatable(it)).map(|it| (it.label, it.sql)).collect();

        let mut columns = source.definitions.values().flat_map(|table| &table.columns);
        let takes_source_sql = source.family == dialect.schemes[0]
            && catalog.has_runnable_statements()
            && targets.iter().all(|(from, to)| from == to)
            && columns.all(|column| params.names.apply(&column.name) == column.name);
        let keeps_schemas = source.family == dialect.schemes[0] && params.target_schema.is_none();
        if let Some(home) = source.preset_home.as_ref().filter(|_| keeps_schemas)
            && *home != catalog.home(connection.as_mut())?
        {
            return Err(Error::new(format!(
                "only the source's `search_path` starts at {home}, so its tables would change schemas"
            ))
            .help(format!(
                "add `?currentSchema=public` to the source's URL to keep each table in its schema, \
                 or `?currentSchema={home}` to move them"
            )));
        }
        let mut attached: HashMap<Table, Vec<usize>> = HashMap::new();
        for (at, object) in source.objects.iter().enumerate() {
            if let Some(table) = &object.table {
                attached.entry(table.clone()).or_default().push(at);
            }
        }
        let default_file = || PathBuf::from("remaining-schema.sql");
        let mut migration = Self {
            dialect,
            ddl,
            scope: match (params.data_only, params.schema_only) {
                (true, _) => Scope::DataOnly,
                (_, true) => Scope::SchemaOnly,
                _ => Scope::All,
            },
            names: params.names,
            leftovers_file: params
                .allow_partial_schema
                .then(|| params.remaining_schema_file.clone().unwrap_or_else(default_file)),
            present,
            takes_source_sql,
            takes_source_tables: takes_source_sql && source.flavor == survey.flavor,
            attached,
            obstacles: Vec::new(),
            created: Mutex::default(),
            relations: Mutex::default(),
            source,
        };
        migration.obstacles = migration.find_obstacles(targets, &survey);
        Ok(migration)
    }

    /// Notes a table that `designer` has drawn.
    pub fn add_designed(&self, designer: &TableDesigner<'_>, table: &Blueprint) {
        let trigger = self.ddl.stamp_trigger(table).map(|sql| NewObject {
            label: format!("ON UPDATE CURRENT_TIMESTAMP in {}", table.name),
            sql,
            is_required: true,
        });
        let source = designer.brief.source_name;
        lock(&self.created).insert(
            source.clone(),
            Created::Designed { omissions: table.omissions.clone(), trigger },
        );
        lock(&self.relations).insert(source.clone(), (table.name.clone(), designer.known.clone()));
    }

    /// Notes a table that is there, for the views on it. `partner` finds its columns.
    pub fn add_existing<'a>(
        &self,
        source: &Definition,
        offered: &Schema,
        table: &Table,
        partner: impl Fn(&str) -> Option<&'a Column>,
    ) {
        let mut columns = Vec::new();
        for field in offered.fields() {
            let (Some(from), Some(to)) = (source.column(field.name()), partner(field.name()))
            else {
                continue;
            };
            let labels = match &to.has {
                Trait::Labels { labels, .. } => Some(labels.clone()),
                _ => None,
            };
            columns.push(KnownColumn {
                source_name: from.name.clone(),
                name: to.name.clone(),
                source_kind: Kind::of_field(field),
                kind: if labels.is_some() { Kind::Text } else { Kind::of_type(&to.declared) },
                ignores_case: from.ignores_case,
                is_padded: false,
                is_enum: matches!(from.has, Trait::Labels { .. }),
                labels,
            });
        }
        lock(&self.relations).insert(source.table.clone(), (table.clone(), columns));
    }
}
