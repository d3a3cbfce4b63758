//! Settles, before anything is changed, how rows reach their table and what must be made for them.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::{
    AskDefinition, Error, ErrorKind, Guarantee, JobContext, Result, Table, TableCreator, Want,
    Wants, Writer,
};

use super::designer::TableDesigner;
use super::pairing::{is_nameless, pair};
use super::params::{MatchColumns, OnNewColumn};
use super::table_commit::{Creation, TableCommit};
use super::{SqlWriter, adapt};
use crate::connection::{Atomicity, Connection, TargetSpec, no_such_column};
use crate::database::lock;
use crate::schema::{Blueprint, Merge, Relation, parse_name, quoted};
use crate::write_mode::{OldRows, WriteMode};

pub(super) enum Route {
    /// Each task commits its rows to the table.
    Direct,
    /// They go to a staging table, which the commit gives the table's name.
    Create(Box<NewTable>),
    /// They go to a staging table, from which the commit moves them into this table.
    Merge(Relation),
}

pub(super) struct NewTable {
    pub blueprint: Blueprint,
    /// Whether the source vouches for its keys. If not, the staging table needs its own from the
    /// start.
    pub has_unique_rows: bool,
}

impl TableCreator for SqlWriter {
    fn init_like(
        &mut self,
        offered: &SchemaRef,
        source: AskDefinition<'_>,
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
}

impl SqlWriter {
    /// What the one table wants.
    pub(super) fn choose_route(
        &mut self,
        offered: &SchemaRef,
        source: AskDefinition<'_>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let problems =
            self.member.iter().flat_map(|member| member.problems.clone()).collect::<Vec<_>>();
        let dialect = self.product.dialect;
        let found = if self.may_stage() && !self.is_stage_renamed(connection, job)? {
            dialect.catalog()?.find(connection, &self.own_name()?)?
        } else {
            None
        };
        if let Some(found) = found.as_ref().filter(|_| self.member.is_some()) {
            self.tables[0].rows = found.own_rows(dialect.quote);
        }
        if found.is_none() && self.params.create_table {
            return self.plan_creation(offered, source, problems, connection, job);
        }
        refuse(problems)?;
        let wants = self.plan_columns(offered, source, connection, job)?;
        let table_commit = match found {
            Some(found)
                if self.old_rows == OldRows::Replaced
                    || self.is_linked(&found.table, connection)? =>
            {
                self.plan_merge(found, connection, job)?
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
        let table = parse_name(written, dialect.folds_names).ok_or_else(|| {
            Error::new(format!("{written} is not the name of a table"))
                .key("connection[0].table")
                .help("write `table` or `schema.table`")
        })?;
        Ok(Table { name: dialect.shorten(&table.name).to_owned(), ..table })
    }

    /// Lets `design` work with a designer, and fails with all the `problems` that there then are.
    fn with_designer<T>(
        &self,
        source: AskDefinition<'_>,
        problems: Vec<String>,
        connection: &mut dyn Connection,
        design: impl FnOnce(&mut TableDesigner<'_>) -> T,
    ) -> Result<T> {
        let definition = source()?;
        let table = self.own_name()?;
        let mut survey = lock(&self.session.survey);
        let survey = match &mut *survey {
            Some(survey) => survey,
            none => {
                // No index may take the name of a table that is yet to come.
                let mut survey = self.product.dialect.ddl()?.survey(connection)?;
                let coming = self.session.targets().values().chain([&table]);
                survey.taken.extend(coming.map(|Table { schema, name }| Table {
                    schema: schema.clone(),
                    name: name.to_lowercase(),
                }));
                none.insert(survey)
            }
        };
        let own = self
            .member
            .as_ref()
            .map(|member| &member.source)
            .or(definition.as_ref().map(|it| &it.table));
        let prefix = format!("{}.", own.unwrap_or(&table));
        let given =
            || self.params.column_types.iter().map(|(name, sql)| (name.as_str(), sql.as_str()));
        let for_this_table =
            given().filter_map(|(name, sql)| Some((name.strip_prefix(&prefix)?, sql)));
        let mut designer = TableDesigner {
            dialect: self.product.dialect,
            ddl: self.product.dialect.ddl()?,
            connection,
            survey,
            table: &table,
            source: definition.as_ref(),
            types: given().chain(for_this_table).collect(),
            problems,
            not_carried: Vec::new(),
        };
        let designed = design(&mut designer);
        refuse(designer.problems).map(|()| designed)
    }

    fn plan_creation(
        &mut self,
        offered: &SchemaRef,
        source: AskDefinition<'_>,
        problems: Vec<String>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let (dialect, name) = (self.product.dialect, self.own_name()?);
        if offered.fields().is_empty() {
            return Err(Error::new(format!("{name} cannot be created: the source has no columns"))
                .help("list them in the reader's `column`"));
        }
        let offered = &self.renamed(offered)?;
        self.check_column_types(offered)?;
        let keys = match &self.mode {
            WriteMode::Update { keys } => {
                keys.iter().map(|key| column_named(key, offered, &name)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let (table, wants) = self.with_designer(source, problems, connection, |designer| {
            let blueprint = designer.table(offered, &keys, self.session.targets());
            let is_primary = |index: &crate::schema::Index| {
                index.is_primary && index.columns().all(|name| offered.index_of(name).is_ok())
            };
            let has_unique_rows =
                designer.source.is_some_and(|source| source.indexes.iter().any(is_primary));
            if blueprint.primary_key.is_none() && matches!(self.mode, WriteMode::Update { .. }) {
                designer.problems.push(
                    "it has no primary key to upsert by; name one as in `update (id)`, or append"
                        .to_owned(),
                );
            }
            (
                NewTable { blueprint, has_unique_rows },
                offered.fields().iter().map(|field| designer.want(field)).collect(),
            )
        })?;
        let blueprint = &table.blueprint;
        if !blueprint.not_carried.is_empty() {
            job.warn(format!("not carried to {name}: {}", blueprint.not_carried.join(", ")));
        }
        self.columns = Some(
            blueprint.columns.iter().map(|column| quoted(&column.name, dialect.quote)).collect(),
        );
        self.has_keys = blueprint.primary_key.is_some() && self.mode != WriteMode::Insert;
        let creation = Creation::new(blueprint, self.stage_name(job)?, dialect.ddl()?);
        lock(&self.session.table_commits)
            .insert(self.tables[0].name.clone(), TableCommit::Create(creation));
        self.route = Route::Create(Box::new(table));
        Ok(wants)
    }

    /// A new table takes the names in `column`, where those pair by position.
    fn renamed(&self, offered: &Schema) -> Result<Schema> {
        let Some(listed) = self.listed_columns().filter(|_| !self.pairs_by_name(offered)) else {
            return Ok(offered.clone());
        };
        if listed.len() != offered.fields().len() {
            let cause = format!(
                "the source has {} columns, but this list {}",
                offered.fields().len(),
                listed.len()
            );
            return Err(Error::new(cause).key("column").help("list the same on both sides"));
        }
        let fields = offered.fields().iter().zip(listed).map(|(field, written)| {
            let name = parse_name(written, self.product.dialect.folds_names)
                .map_or(written.clone(), |name| name.name);
            field.as_ref().clone().with_name(name)
        });
        Ok(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// With many tables, a bare name may be that of another's column.
    fn check_column_types(&self, offered: &Schema) -> Result<()> {
        for name in self.params.column_types.keys() {
            let own = match &self.member {
                Some(member) => name.strip_prefix(&format!("{}.", member.source)),
                None if offered.index_of(name).is_ok() => None,
                None => name.rsplit('.').next(),
            };
            if let Some(own) = own.filter(|own| offered.index_of(own).is_err()) {
                let names = offered.fields().iter().map(|field| field.name().as_str());
                return Err(no_such_column("the source", own, names).key("columnTypes"));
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
        source: AskDefinition<'_>,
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
        let (writable, partners) = (names.len(), pair(offered, &names, dialect)?);
        if let Some(error) = &by_position
            && (partners.len() <= writable || partners.iter().flatten().count() < writable)
        {
            return Err(error.clone());
        }
        let computed =
            if partners.contains(&None) { self.generated_columns(connection)? } else { Vec::new() };
        names.extend(computed.iter().map(String::as_str));
        let partners = pair(offered, &names, dialect)?;
        let new: Vec<usize> = (0..partners.len()).filter(|at| partners[*at].is_none()).collect();
        if let Some(error) = by_position.filter(|_| new.is_empty()) {
            return Err(error);
        }

        let paired: Vec<usize> = (0..partners.len())
            .filter(|at| partners[*at].is_some_and(|partner| partner < writable))
            .collect();
        let name_of = |at: &usize| {
            quoted(
                partners[*at]
                    .map_or(dialect.shorten(offered.field(*at).name()), |partner| names[partner]),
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
        if !self.product.has_catalog() {
            let columns = connection.table_columns(&self.tables[0].name)?.into_iter();
            return Ok(columns.filter(|it| it.is_generated).map(|it| it.name).collect());
        }
        let catalog = self.product.dialect.catalog()?;
        let found = catalog.find(connection, &self.own_name()?)?;
        let Some(found) = found.filter(Relation::is_table) else { return Ok(Vec::new()) };
        let columns = catalog.definition(connection, &found.table)?.columns.into_iter();
        Ok(columns.filter(|column| column.is_generated).map(|column| column.name).collect())
    }

    fn plan_new_columns(
        &mut self,
        offered: &Schema,
        new: &[usize],
        wants: &mut [Want],
        source: AskDefinition<'_>,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        let table = &self.tables[0].name;
        let names: Vec<&str> = new.iter().map(|at| offered.field(*at).name().as_str()).collect();
        let names = names.join(", ");
        if self.listed_columns().is_some() {
            return Err(Error::new(format!("the source also has {names}"))
                .key("column")
                .help(r#"list the same on both sides, or write ["*"]"#));
        }
        let lacks = || Error::new(format!("the source has columns that {table} lacks: {names}"));
        let ddl = self.product.dialect.ddl().map_err(|_| lacks().help("add them to the table"))?;
        let statements = self.with_designer(source, Vec::new(), connection, |designer| {
            let add = |at: &usize| {
                wants[*at] = designer.want(offered.field(*at));
                // The rows that are there have no value for it.
                let mut column = designer.column(offered.field(*at));
                (column.is_required, column.is_identity) = (false, false);
                ddl.add_column(table, &column)
            };
            new.iter().flat_map(add).collect::<Vec<_>>()
        })?;
        if self.params.on_new_column == OnNewColumn::Fail {
            return Err(lacks().help(format!(
                "set `onNewColumn` to `add` (`--write onNewColumn=add` for `copy`), or `matchColumns` to `position` if they only \
                 have other names, or run: {};",
                statements.join("; ")
            )));
        }
        self.alterations = statements;
        Ok(())
    }

    fn plan_merge(
        &mut self,
        found: Relation,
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
        if is_replaced {
            connection
                .execute(&format!("EXPLAIN DELETE FROM {}", sink.rows))
                .map_err(|error| error.at(&sink.name))?;
            dialect
                .ddl()?
                .check_replaceable(connection, &found.table)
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
        let (Route::Create(new), Ok(ddl)) = (&self.route, self.product.dialect.ddl()) else {
            return self.alterations.clone();
        };
        let table = &new.blueprint;
        let mut statements = ddl.create(table, &table.name);
        statements.extend(ddl.build_key(table, &table.name));
        statements.extend(table.indexes.iter().map(|index| ddl.build_index(index, &table.name)));
        statements.extend(ddl.finish(table, &table.name));
        statements.extend(table.foreign_keys.iter().filter_map(|key| ddl.add_foreign_key(key)));
        statements
    }
}

/// The name of the column on offer that `written` stands for.
fn column_named(written: &str, offered: &Schema, table: &Table) -> Result<String> {
    let name = parse_name(written, false).map_or(written.to_owned(), |name| name.name);
    let names = || offered.fields().iter().map(|field| field.name().as_str());
    let found = names()
        .find(|own| *own == name)
        .or_else(|| names().find(|own| own.eq_ignore_ascii_case(&name)));
    found
        .map(str::to_owned)
        .ok_or_else(|| no_such_column(&table.to_string(), written, names()).key("writeMode"))
}

fn refuse(problems: Vec<String>) -> Result<()> {
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Error::new(problems.join("; ")).help("give a column its type in `columnTypes`, and another name by `AS` in the reader's `column`")),
    }
}
