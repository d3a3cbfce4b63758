//! Settles, before anything is changed, how rows reach their table and what must be made for them.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::changes::Phase;
use datax_arrow_engine::{
    DefinedSource, Error, ErrorKind, Guarantee, JobContext, Result, Table, TableCreator, Want,
    Wants, Writer,
};

use super::designer::form_for;
use super::new_table::NewTable;
use super::pairing::{is_nameless, pair};
use super::params::{MatchColumns, OnNewColumn};
use super::table_commit::{NextId, TableCommit};
use super::{SqlWriter, adapt};
use crate::connection::{Atomicity, Connection, TargetSpec};
use crate::database::lock;
use crate::schema::{Column, Definition, Merge, Relation, Trait, Trigger, quoted};
use crate::write_mode::{OldRows, WriteMode};

pub(super) enum Route {
    /// Each task commits its rows to the table.
    Direct,
    /// They go to a staging table, which the commit gives the table's name.
    Create(Box<NewTable>),
    /// They go to a staging table, from which the commit moves them into this table.
    Merge(Relation),
}

/// The source's table. Its definition costs round trips, and is read only if it is needed.
pub(super) struct SourceTable<'a> {
    source: &'a dyn DefinedSource,
    job: &'a JobContext,
    definition: OnceCell<Option<Definition>>,
}

impl SourceTable<'_> {
    pub fn definition(&self) -> Result<Option<&Definition>> {
        if self.definition.get().is_none() {
            let definition = self.source.definition(self.job)?;
            self.definition.get_or_init(|| definition);
        }
        Ok(self.definition.get().and_then(Option::as_ref))
    }
}

impl TableCreator for SqlWriter {
    fn init_like(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<Wants> {
        if self.member.is_none()
            && self.params.create_table
            && self.tables[0].name.contains(Table::PLACEHOLDER)
        {
            return Err(Error::new(
                "`@table` stands for nothing, since the reader has no `tables`",
            )
            .key("connection[0].table")
            .help("name the table"));
        }
        self.adopt_capture(job)?;
        self.join_migration(source, job)?;
        let source = &SourceTable { source, job, definition: OnceCell::new() };
        let mut columns = Vec::new();
        for index in 0..self.tables.len() {
            let database = self.tables[index].database;
            let mut connection = self.connection(database, job)?;
            if index == 0 {
                self.add_hidden_columns(offered, connection.as_mut())?;
            }
            let wants = match self.tables.len() {
                1 => self.choose_route(offered, source, connection.as_mut(), job)?,
                _ => self.check_table(index, offered, connection.as_mut(), job)?,
            };
            self.session.pool.give_back(database, connection);
            if index == 0 {
                columns.clone_from(&wants);
            }
            // Text narrows nothing, so it serves tables that want different types.
            columns
                .iter_mut()
                .zip(wants)
                .filter(|(agreed, want)| *agreed != want)
                .for_each(|(agreed, _)| *agreed = Want::Text);
        }
        self.join_mirror(offered, job)?;
        self.let_connections_go();
        self.is_one_transaction =
            self.position_sql(job).is_some() && self.guarantee() == Guarantee::Transactional;
        self.offered = self
            .picks
            .as_ref()
            .map_or_else(|| Ok(offered.clone()), |picks| offered.project(picks).map(Arc::new))?;
        let mut wants = Wants::new(columns);
        wants.infinities = self.product.dialect.has_infinities;
        wants.offsets = !self.params.round.unwrap_or(!self.params.create_table);
        Ok(wants)
    }

    fn plan_schema(&self, job: &JobContext) -> Result<Vec<String>> {
        if !self.is_first() {
            return Ok(Vec::new());
        }
        let creates = lock(&self.session.table_commits)
            .values()
            .any(|it| matches!(it, TableCommit::Create(_)));
        let unused = self.session.casts.unused();
        if creates && !unused.is_empty() {
            job.warn(format!(
                "no new column has the type or the name (as `table.column`) {}",
                unused.join(", ")
            ));
        }
        let Some(migration) = self.session.migration() else { return Ok(Vec::new()) };
        let plan = self
            .with_connection(&self.tables[0], job, |connection| Ok(migration.plan(connection)))?;
        migration.check_leftovers(&plan, job)?;
        let statements = plan.last.iter().map(|object| object.sql.clone()).collect();
        lock(&self.session.table_commits).insert(String::new(), TableCommit::Objects(plan.last));
        Ok(statements)
    }
}

impl SqlWriter {
    /// What the one table wants.
    pub(super) fn choose_route(
        &mut self,
        offered: &SchemaRef,
        source: &SourceTable<'_>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let problems =
            self.member.iter().flat_map(|member| member.problems.clone()).collect::<Vec<_>>();
        let dialect = self.product.dialect;
        let found = if self.may_stage(job) && !self.is_stage_renamed(connection, job)? {
            self.find_own(connection)?
        } else {
            None
        };
        if let Some(found) = found.as_ref().filter(|_| self.member.is_some()) {
            if found.kind == Relation::PARTITION && self.captured.is_some() {
                return Err(Error::new(format!(
                    "{} is a partition only in the target",
                    found.table
                ))
                .help("drop it there, and the next run makes it as a table of its own"));
            }
            self.tables[0].rows = found.own_rows(dialect.quote);
        }
        // A cutover plans each table anew, to see what it still lacks.
        let is_completed = self.phase() == Some(Phase::Cutover) && !self.params.data_only;
        if (found.is_none() || is_completed) && self.params.create_table {
            let own =
                found.map(|it| dialect.catalog()?.definition(connection, &it.table)).transpose()?;
            let wants =
                self.plan_creation((offered, source), own.as_ref(), problems, connection, job)?;
            self.plan_counters(source, &self.own_name()?, |name| Some(self.name_for(name)))?;
            return Ok(wants);
        }
        refuse(problems)?;
        let mut triggers = Vec::new();
        if let Some(found) = found.as_ref().filter(|it| it.is_table() && self.params.create_table) {
            triggers = self.meet_table(&found.table, offered, source, connection)?;
        }
        let mut wants = self.plan_columns(offered, source, connection, job)?;
        for (want, field) in wants.iter_mut().zip(offered.fields()) {
            let name = self.name_for(field.name()).to_lowercase();
            if let Some((_, form)) = self.forms.iter().find(|(own, _)| own.to_lowercase() == name) {
                *want = form.want();
            }
        }
        let table_commit = match found {
            Some(_) if self.phase() == Some(Phase::Follow) => return Ok(wants),
            Some(found) if self.phase() == Some(Phase::Cutover) => TableCommit::Direct(found.table),
            Some(found)
                if self.old_rows == OldRows::Replaced
                    || self.captured.is_some()
                    || !triggers.is_empty()
                    || self.is_linked(&found.table, connection)? =>
            {
                self.plan_merge(found, triggers, connection, job)?
            }
            Some(found) if self.params.create_table && found.is_table() => {
                TableCommit::Direct(found.table)
            }
            _ => return Ok(wants),
        };
        lock(&self.session.table_commits).insert(self.tables[0].name.clone(), table_commit);
        // A resumed run has no `prepare`, and nothing left to alter.
        if self.alterations.is_empty() {
            self.describe_merge(connection, job)?;
        }
        Ok(wants)
    }

    pub(super) fn own_name(&self) -> Result<Table> {
        let (written, dialect) = (&self.tables[0].name, self.product.dialect);
        let table = (dialect.parse_name)(written).ok_or_else(|| {
            Error::new(format!("{written} is not the name of a table"))
                .key("connection[0].table")
                .help("write `table` or `schema.table`")
        })?;
        Ok(Table { name: dialect.shorten(&table.name).to_owned(), ..table })
    }

    /// The target's name for a column of the source.
    pub(super) fn name_for(&self, name: &str) -> String {
        self.product.dialect.shorten(&self.params.names.apply(name)).to_owned()
    }

    /// Compares the source's table with one that is there. Gives the triggers that must not fire.
    fn meet_table(
        &mut self,
        table: &Table,
        offered: &Schema,
        source: &SourceTable<'_>,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Trigger>> {
        let (dialect, migration) = (self.product.dialect, self.session.migration());
        let Some(from) = source.definition()? else { return Ok(Vec::new()) };
        let (catalog, ddl) = (dialect.catalog()?, dialect.ddl()?);
        let is_special = |column: &Column| {
            matches!(column.has, Trait::Geometry(_))
                || (from.family == dialect.schemes[0] && ddl.has_native_values(column))
        };
        let is_needed = match self.phase() {
            Some(Phase::Cutover) => true,
            _ => migration.is_some(),
        };
        if !is_needed && !from.columns.iter().any(is_special) {
            return Ok(Vec::new());
        }
        let own = catalog.definition(connection, table)?;
        let partner = |name: &str| {
            let name = self.name_for(name);
            own.column(&name).or_else(|| {
                own.columns.iter().find(|it| it.name.to_lowercase() == name.to_lowercase())
            })
        };
        let mut forms = Vec::new();
        for column in from.columns.iter().filter(|_| self.pairs_by_name(offered)) {
            let Some(to) = partner(&column.name) else { continue };
            forms.extend(
                form_for((from, column), &to.declared, dialect).map(|form| (to.name.clone(), form)),
            );
        }
        let (mut triggers, mut new_partitions) = (Vec::new(), Vec::new());
        if let Some(migration) = migration {
            migration.add_existing(from, offered, table, partner);
            if matches!(self.phase(), Some(Phase::Follow | Phase::Reload)) {
                new_partitions = migration.missing_partitions(&from.table);
            }
            if !self.params.fire_triggers && !self.params.schema_only {
                triggers = catalog.triggers(connection, table)?;
            }
        }
        if migration.is_some() || self.phase() == Some(Phase::Cutover) {
            self.plan_counters(source, table, |name| partner(name).map(|it| it.name.clone()))?;
        }
        (self.forms, self.new_partitions) = (forms, new_partitions);
        Ok(triggers)
    }

    /// Has the commit move the counters of `table` on to the source's. `partner` names its columns.
    fn plan_counters(
        &self,
        source: &SourceTable<'_>,
        table: &Table,
        partner: impl Fn(&str) -> Option<String>,
    ) -> Result<()> {
        let Some(source) = source.definition()?.filter(|_| !self.params.schema_only) else {
            return Ok(());
        };
        for from in &source.columns {
            if let Some((counter, column)) = from.counter.zip(partner(&from.name)) {
                let key = format!("{} counter {column}", self.tables[0].name);
                let next = NextId { table: table.clone(), column, next: counter.next.to_string() };
                lock(&self.session.table_commits).insert(key, TableCommit::Counter(next));
            }
        }
        Ok(())
    }

    pub(super) fn pairs_by_name(&self, offered: &Schema) -> bool {
        (self.params.match_columns == MatchColumns::Name
            || self.params.on_new_column == OnNewColumn::Add)
            && !is_nameless(offered)
    }

    /// Pairs the columns with those of a table that is there, and designs those that it lacks.
    fn plan_columns(
        &mut self,
        offered: &SchemaRef,
        source: &SourceTable<'_>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let by_position = match self.pairs_by_name(offered) {
            true => None,
            false => match self.check_table(0, offered, connection, job) {
                // A column that the source has gained is worth a better message.
                Err(error)
                    if error.kind() == ErrorKind::Fatal && self.listed_columns().is_none() =>
                {
                    Some(error)
                }
                wants => return wants,
            },
        };
        let (table, dialect) = (self.tables[0].name.clone(), self.product.dialect);
        let spec = TargetSpec { mode: &WriteMode::Insert, ..self.spec(&table) };
        let columns = connection.target(&spec).map(|target| target.columns().to_vec());
        let columns = columns.map_err(|error| {
            by_position.clone().unwrap_or(error.at(&table).key("connection[0].table"))
        })?;
        let mut names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let given: Vec<String> =
            offered.fields().iter().map(|it| self.name_for(it.name())).collect();
        let (writable, partners) = (names.len(), pair(offered, &given, &names)?);
        if let Some(error) = &by_position
            && (partners.len() <= writable || partners.iter().flatten().count() < writable)
        {
            return Err(error.clone());
        }
        let computed =
            if partners.contains(&None) { self.generated_columns(connection)? } else { Vec::new() };
        names.extend(computed.iter().map(String::as_str));
        let partners = pair(offered, &given, &names)?;
        let new: Vec<usize> = (0..partners.len()).filter(|at| partners[*at].is_none()).collect();
        if let Some(error) = by_position.filter(|_| new.is_empty()) {
            return Err(error);
        }

        let paired: Vec<usize> = (0..partners.len())
            .filter(|at| partners[*at].is_some_and(|partner| partner < writable))
            .collect();
        let name_of = |at: &usize| {
            quoted(
                partners[*at].map_or(given[*at].as_str(), |partner| names[partner]),
                dialect.quote,
            )
        };
        let mut wants = vec![Want::Any; partners.len()];
        if !new.is_empty() {
            self.plan_new_columns(offered, &new, &mut wants, source, connection)?;
        }
        if paired.is_empty() {
            let cause =
                format!("{table} has none of the source's columns, but {}", names.join(", "));
            return Err(Error::new(cause)
                .key("matchColumns")
                .help("set it to `position`, or check the table's name"));
        }
        self.columns = Some(paired.iter().map(name_of).collect());
        let checked = self.check_table(0, &offered.project(&paired)?, connection, job)?;
        paired.iter().zip(checked).for_each(|(at, want)| wants[*at] = want);
        let mut picks = [paired, new].concat();
        picks.sort_unstable();
        self.columns = Some(picks.iter().map(name_of).collect());
        self.picks = Some(picks);
        Ok(wants)
    }

    fn generated_columns(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let listed = connection.table_columns(&self.tables[0].name)?;
        // Not every name that the server takes can be looked up in its catalogue.
        if !listed.is_empty() || !self.product.has_catalog() || self.own_name().is_err() {
            return Ok(listed.into_iter().filter(|it| it.is_generated).map(|it| it.name).collect());
        }
        let catalog = self.product.dialect.catalog()?;
        let found = catalog.find(connection, &self.own_name()?)?;
        let Some(found) = found.filter(Relation::is_table) else { return Ok(Vec::new()) };
        let columns = catalog.definition(connection, &found.table)?.columns.into_iter();
        Ok(columns.filter(|column| column.is_generated).map(|column| column.name).collect())
    }

    fn plan_merge(
        &mut self,
        found: Relation,
        triggers: Vec<Trigger>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<TableCommit> {
        let (dialect, sink) = (self.product.dialect, &self.tables[0]);
        let is_replaced = self.old_rows == OldRows::Replaced;
        if !found.is_table() || self.atomicity != Atomicity::Savepoints {
            let what = if found.is_table() {
                "has no transactions".to_owned()
            } else {
                format!("is a {}", found.kind)
            };
            return Err(Error::new(format!(
                "{} {what}, and so cannot be changed in one step",
                sink.name
            ))
            .key("writeMode")
            .help("empty it with a `preSql`, and insert"));
        }
        let ddl = dialect.ddl()?;
        ddl.check_can_stage(connection)?;
        if is_replaced {
            ddl.check_deletable(connection, &sink.rows)
                .and_then(|()| ddl.check_replaceable(connection, &found.table))
                .map_err(|error| error.at(&sink.name))?;
        }
        let old_rows = is_replaced.then(|| sink.rows.clone());
        let merge = Merge {
            table: found.table.clone(),
            stage: self.stage_name(job)?,
            columns: Vec::new(),
            insert: String::new(),
            update: None,
            old_rows,
            triggers,
        };
        self.route = Route::Merge(found);
        Ok(TableCommit::Merge(merge))
    }

    /// What one table wants, after checking that it can take the columns on offer by position.
    pub(super) fn check_table(
        &mut self,
        index: usize,
        offered: &Schema,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let table = &self.tables[index];
        let blame = |error: Error| {
            error.at(&table.name).key(format!("connection[{}].table", table.database))
        };
        let target = connection.target(&self.spec(&table.name)).map_err(blame)?;
        let columns = target.columns();
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        if let Some(twice) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
        {
            return Err(Error::new(format!("{} is listed twice", twice.1))
                .key("column")
                .help("list each column once"));
        }
        // A source without columns is an empty file, which fits any table.
        let given = offered.fields().len();
        if given != columns.len() && given > 0 {
            let cause = format!(
                "the source has {given} columns, but {} takes {}: {}",
                table.name,
                names.len(),
                names.join(", ")
            );
            return Err(Error::new(cause)
                .key("column")
                .help("columns are matched by position: list the same on both sides"));
        }
        let rules = self.rules(columns);
        adapt::Adapter::new(offered, columns, target.screen(), &rules, job.conventions())
            .map_err(blame)?;
        let wants = offered
            .fields()
            .iter()
            .zip(columns.iter().zip(rules))
            .map(|(field, (column, rules))| adapt::want(field, &column.accepts, rules.fit))
            .collect();
        self.atomicity = self.atomicity.min(target.atomicity());
        self.has_keys &= target.has_key();
        Ok(wants)
    }

    /// The statements for `plan`, as they would be if a new table were loaded under its own name.
    pub(super) fn planned_statements(&self) -> Vec<String> {
        match &self.route {
            Route::Create(table) => table.planned.clone(),
            _ => [&self.alterations[..], &self.new_partitions].concat(),
        }
    }
}

pub(super) fn refuse(problems: Vec<String>) -> Result<()> {
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Error::new(problems.join("; ")).help("give a column its type in `columnTypes`, and another name by `AS` in the reader's `column`")),
    }
}
