//! Makes tables from the source's own statements, and hides them until the commit.
//!
//! Where DDL has transactions, a table is made under its own name and renamed in the same one. So
//! no statement has to be rewritten, and its keys, sequences and children get their true names.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::Schema;
use datax_arrow_engine::{ErrorKind, JobContext, Result, Table};

use super::{Created, Migration};
use crate::connection::{Connection, Step};
use crate::database::{Database, lock};
use crate::schema::table_text::retyped;
use crate::schema::{Choice, NewColumn, ObjectRole, sql_name};
use crate::write::designer::TableDesigner;
use crate::write::new_table::NewTable;
use crate::write::stage::{markers_beside, under_savepoint};
use crate::write::table_commit::{Creation, NewObject};

/// Each takes a few of the locks that PostgreSQL has room for.
const TABLES_IN_A_TRANSACTION: usize = 100;

pub(super) struct CopiedTable {
    /// By their objects' positions, the table and its partitions.
    parts: HashMap<usize, Part>,
    /// That of its writer, which has the key of its commit markers.
    job: JobContext,
}

struct Part {
    name: Table,
    stage: Table,
    sql: String,
}

impl Migration {
    /// Plans a copy of the table that `designer` is for. `None` if it has to be designed instead.
    pub fn copy_table(
        &self,
        designer: &TableDesigner<'_>,
        offered: &Schema,
        stage: &Table,
        job: &JobContext,
    ) -> Option<(NewTable, Creation, Vec<NewColumn>)> {
        let source = designer.brief.source.filter(|_| self.takes_source_tables)?;
        let (table, ddl) = (&source.table, self.ddl);
        let has_all_columns = source
            .columns
            .iter()
            .map(|it| &it.name)
            .eq(offered.fields().iter().map(|it| it.name()));
        let attached = self.attached.get(table).filter(|_| has_all_columns)?;
        let (mut columns, mut casts) = (Vec::new(), Vec::new());
        for (column, field) in source.columns.iter().zip(offered.fields()) {
            let cast = designer.cast(field);
            casts.extend(cast.map(|sql_type| (column, sql_type)));
            columns.push(NewColumn {
                name: column.name.clone(),
                sql_type: cast.unwrap_or(&column.declared).to_owned(),
                expression: column.is_generated.then(|| column.expression.clone()),
                ..NewColumn::default()
            });
        }

        let (mut creation, mut parts, mut planned) =
            (Creation::bare(table, stage), HashMap::new(), Vec::new());
        let settings = ddl.rules().object_settings;
        creation.finish.push(settings.to_owned());
        for at in
            self.in_order(attached.iter().copied(), |need| attached.binary_search(&need).is_ok())
        {
            let object = &self.source.objects[at];
            let mut sql = object.sql.clone();
            match &object.role {
                ObjectRole::Table(name) if self.obstacles[at].is_some() && name == table => {
                    return None;
                }
                _ if self.obstacles[at].is_some() => continue,
                ObjectRole::Table(name) => {
                    for (column, sql_type) in &casts {
                        sql = retyped(
                            &sql,
                            ddl.rules().backslash,
                            (&column.name, &column.declared),
                            sql_type,
                        )?;
                    }
                    let mut hidden = stage.clone();
                    if name == table {
                        creation.finish.extend(ddl.finish_copy(table, &sql));
                    } else {
                        hidden = Table {
                            schema: name.schema.clone(),
                            name: format!("{}_p{}", stage.name, parts.len()),
                        };
                        creation.finish.push(ddl.rename(&hidden, name));
                    }
                    parts.insert(at, Part { name: name.clone(), stage: hidden, sql: sql.clone() });
                }
                ObjectRole::Index if ddl.rules().has_transactions => {
                    creation.objects.push(NewObject {
                        label: object.label.clone(),
                        sql: sql.clone(),
                        is_required: true,
                    });
                }
                ObjectRole::Index => {
                    let name = object
                        .label
                        .trim_start_matches("the index ")
                        .trim_end_matches(&format!(" of {table}"));
                    creation.indexes.push((
                        name.to_owned(),
                        format!("{settings}; {}", self.for_stage(&sql, table, stage)),
                    ));
                }
                _ => continue,
            }
            planned.push(sql);
        }
        if parts.is_empty() {
            return None;
        }
        lock(&self.created)
            .insert(table.clone(), Created::Copied(CopiedTable { parts, job: job.clone() }));
        let new = NewTable {
            name: table.clone(),
            create: None,
            build_key: None,
            has_unique_rows: true,
            has_inline_keys: source
                .foreign_keys
                .iter()
                .any(|key| ddl.add_foreign_key(key).is_none()),
            witnesses: Vec::new(),
            planned,
        };
        Some((new, creation, columns))
    }

    /// The statements for the partitions of `table` that the target lacks, in order.
    pub fn missing_partitions(&self, table: &Table) -> Vec<String> {
        let Some(attached) = self.attached.get(table).filter(|_| self.takes_source_tables) else {
            return Vec::new();
        };
        let order =
            self.in_order(attached.iter().copied(), |it| attached.binary_search(&it).is_ok());
        let mut statements = Vec::new();
        for object in order.into_iter().map(|at| &self.source.objects[at]) {
            let is_partition = matches!(&object.role, ObjectRole::Table(name) if name != table);
            if is_partition && !self.present.contains_key(&object.label) {
                statements.push(object.sql.clone());
            }
        }
        statements
    }

    /// One that the target refuses is left out, since its own layout may have room for the rows.
    pub fn add_partitions(
        &self,
        statements: &[String],
        connection: &mut dyn Connection,
    ) -> Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        self.begin(connection)?;
        for sql in statements {
            match under_savepoint(sql, self.ddl, connection) {
                Err(error) if error.kind() == ErrorKind::Fatal => {
                    tracing::info!("a partition of the source is left out: {}", error.message());
                }
                outcome => outcome?,
            }
        }
        connection.transact(Step::Commit)
    }

    /// A statement that starts by naming `table`, for its `stage`.
    fn for_stage(&self, sql: &str, table: &Table, stage: &Table) -> String {
        sql.replacen(&sql_name(table, self.dialect.quote), &sql_name(stage, self.dialect.quote), 1)
    }

    /// The copied tables, and all that must be there for them and their indexes, in order.
    pub(super) fn needed_by_tables(&self) -> Vec<usize> {
        let created = lock(&self.created);
        let is_copied = |at: &usize| {
            let object = &self.source.objects[*at];
            matches!(object.role, ObjectRole::Table(_) | ObjectRole::Index)
                && object
                    .table
                    .as_ref()
                    .is_some_and(|it| matches!(created.get(it), Some(Created::Copied(_))))
        };
        let mut needed = self.in_order((0..self.source.objects.len()).filter(is_copied), |_| true);
        needed.retain(|at| self.source.objects[*at].role != ObjectRole::Index);
        needed
    }

    /// What is made before any row is loaded. The body of a function may call any other, so all
    /// come first that can.
    fn first_objects(&self) -> Vec<usize> {
        use ObjectRole::{Prerequisite, Routine, Sequence, Support};
        let mut first = HashSet::new();
        let mut order = self.wanted();
        order.retain(|at| {
            let object = &self.source.objects[*at];
            matches!(object.role, Prerequisite | Support | Sequence | Routine)
                && object.needs.iter().all(|need| first.contains(need))
                && first.insert(*at)
        });
        order.extend(self.needed_by_tables().into_iter().filter(|at| !first.contains(at)));
        order.retain(|at| self.obstacles[*at].is_none());
        order
    }

    /// Makes the staging tables that are missing, and what they need.
    pub fn create_tables(&self, database: &Database, job: &JobContext) -> Result<()> {
        let order = if self.takes_source_sql { self.first_objects() } else { Vec::new() };
        if order.is_empty() {
            return Ok(());
        }
        let (objects, rules) = (&self.source.objects, self.ddl.rules());
        let mut connection = database.connect(job)?;
        let connection = connection.as_mut();
        let choice = Choice { tables: &HashSet::new(), is_whole: true, with_owners: false };
        let present = self.dialect.catalog()?.objects(connection, &choice)?;
        let present: HashSet<String> = present.into_iter().map(|object| object.label).collect();
        let has_table = |table: &Table| present.contains(&format!("the table {table}"));

        let created = lock(&self.created);
        let copy_of = |at: usize| match created.get(objects[at].table.as_ref()?)? {
            Created::Copied(copy) => Some((copy, copy.parts.get(&at)?)),
            Created::Designed { .. } => None,
        };
        let mut missing = Vec::new();
        for at in order.into_iter().filter(|at| !present.contains(&objects[*at].label)) {
            match (copy_of(at), &objects[at].role) {
                (Some((_, part)), _) if has_table(&part.stage) => {}
                (Some((copy, part)), _) => {
                    // The marks of a staging table that was lost are void.
                    if Some(&part.name) == objects[at].table.as_ref() {
                        markers_beside(&part.stage, self.dialect, &copy.job).cleanup(connection)?;
                    }
                    missing.push(at);
                }
                (None, ObjectRole::Table(_)) => {}
                (None, _) => missing.push(at),
            }
        }
        // For each object, the last place in `missing` at which it is needed under its own name.
        let mut needed_until = HashMap::new();
        for (place, at) in missing.iter().enumerate() {
            needed_until.extend(objects[*at].needs.iter().map(|need| (*need, place)));
        }

        let (mut visible, mut open_until) = (Vec::new(), 0);
        self.begin(connection)?;
        for (place, at) in missing.into_iter().enumerate() {
            let outcome = match copy_of(at) {
                Some((_, part)) if rules.has_transactions => {
                    visible.push(part);
                    open_until = open_until.max(needed_until.get(&at).copied().unwrap_or(0));
                    connection.execute(&part.sql)
                }
                Some((_, part)) => {
                    connection.execute(&self.for_stage(&part.sql, &part.name, &part.stage))
                }
                None => match under_savepoint(&objects[at].sql, self.ddl, connection) {
                    // The commit tries again, and tells of it.
                    Err(error)
                        if error.kind() == ErrorKind::Fatal && self.leftovers_file.is_some() =>
                    {
                        Ok(())
                    }
                    outcome => outcome,
                },
            };
            outcome.map_err(|error| error.at(format!("cannot make {}", objects[at].label)))?;
            if visible.len() >= TABLES_IN_A_TRANSACTION && place >= open_until {
                self.hide(&std::mem::take(&mut visible), connection)?;
                self.begin(connection)?;
            }
        }
        self.hide(&visible, connection)
    }

    fn begin(&self, connection: &mut dyn Connection) -> Result<()> {
        if self.ddl.rules().has_transactions {
            connection.transact(Step::Begin)?;
        }
        connection.execute(self.ddl.rules().object_settings)
    }

    /// Gives the tables the names of their stages, and ends the transaction.
    fn hide(&self, tables: &[&Part], connection: &mut dyn Connection) -> Result<()> {
        if !self.ddl.rules().has_transactions {
            return Ok(());
        }
        let renames: Vec<String> =
            tables.iter().map(|part| self.ddl.rename(&part.name, &part.stage)).collect();
        connection.execute(&renames.join("; "))?;
        connection.transact(Step::Commit)
    }
}
