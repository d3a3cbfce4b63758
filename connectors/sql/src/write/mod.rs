//! The writer of every SQL database.
//!
//! Each task commits its own rows. Where they go to a [`stage`] and not to the table itself, the
//! job's commit has the rest to do: see [`committer`].

mod adapt;
mod committer;
mod crew;
mod designer;
mod hidden;
mod kept;
mod landing;
mod load;
mod marks;
mod narrowing;
mod outcome;
mod pairing;
mod params;
mod route;
mod scripts;
mod setup;
mod stage;
mod verify;

use std::sync::{Arc, Mutex};

use adapt::Adapter;
use arrow::datatypes::{Schema, SchemaRef};
use committer::Lander;
use crew::{Crew, Landed, Member};
use datax_arrow_engine::{
    Error, ErrorKind, Guarantee, Input, JobContext, Published, Result, Stage, Table, TaskLayout,
    Verifier, Want, Wants, Writer,
};
use landing::Landing;
use load::Load;
use marks::Marks;
pub(crate) use outcome::OutcomeTable;
pub use params::{ConnectionParams, Destination, Params};
use route::{AskSource, Route};

use crate::connection::{Atomicity, Connection, Screen, TargetColumn, TargetSpec};
use crate::database::{Database, Login, lock};
use crate::products::Product;
use crate::schema::sql_name;
use crate::write_mode::{OldRows, WriteMode};

/// Large enough that the pause between two statements does not show.
const UNIT_BYTES: usize = 16 << 20;

pub(crate) struct SqlWriter {
    product: &'static Product,
    login: Login,
    destination: Destination,
    params: Params,
    mode: WriteMode,
    old_rows: OldRows,
    databases: Vec<Database>,
    tables: Vec<Sink>,
    crew: Arc<Crew>,
    /// If it writes one of many tables.
    member: Option<Member>,
    has_stage: Mutex<bool>,
    // The rest is known after `init`.
    route: Route,
    /// The weakest that any of the tables gives.
    atomicity: Atomicity,
    has_keys: bool,
    /// In place of `column`, in the order of the source's.
    columns: Option<Vec<String>>,
    /// The source's columns that are written, if those were chosen by name.
    picks: Option<Vec<usize>>,
    offered: SchemaRef,
    /// The statements that add the source's new columns.
    alterations: Vec<String>,
}

/// A table that is written.
struct Sink {
    name: String,
    /// What `FROM` takes for the rows that are the job's.
    rows: String,
    database: usize,
}

impl SqlWriter {
    /// The job's `column`, unless that is `*`.
    fn listed_columns(&self) -> Option<&[String]> {
        Some(&self.params.column[..]).filter(|columns| columns[0].trim() != "*")
    }

    fn spec<'a>(&'a self, table: &'a str) -> TargetSpec<'a> {
        TargetSpec {
            table,
            columns: self.columns.as_deref().or(self.listed_columns()),
            mode: &self.mode,
        }
    }

    fn is_first(&self) -> bool {
        self.member.as_ref().is_none_or(|member| member.is_first)
    }

    fn connection(&self, database: usize, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.crew.pool.take(database, || self.databases[database].connect(job))
    }

    /// The connection is given back unless `work` fails.
    fn with_connection<T>(
        &self,
        table: &Sink,
        job: &JobContext,
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.connection(table.database, job)?;
        let outcome =
            work(connection.as_mut()).inspect_err(|error| self.crew.pool.close_after(error))?;
        self.crew.pool.give_back(table.database, connection);
        Ok(outcome)
    }

    /// With many tables, a login for each would take longer than all else.
    fn let_connections_go(&self) {
        if self.member.is_none() {
            self.crew.pool.close();
        }
    }

    fn adapter(
        &self,
        from: &Schema,
        columns: &[TargetColumn],
        screen: Screen,
        job: &JobContext,
    ) -> Result<Adapter> {
        let from =
            self.picks.as_ref().map_or_else(|| Ok(from.clone()), |picks| from.project(picks))?;
        if ![0, columns.len()].contains(&from.fields().len()) {
            return Err(Error::new("its columns changed after the job had started"));
        }
        Ok(Adapter::new(&from, columns, screen, &self.rules(columns), job.conventions())?
            .picking(self.picks.clone()))
    }

    fn first_with_rows(&self, job: &JobContext) -> Result<Option<&str>> {
        for table in &self.tables {
            if self.with_connection(table, job, |connection| connection.has_rows(&table.rows))? {
                return Ok(Some(&table.name));
            }
        }
        Ok(None)
    }

    fn check_empty(&self, job: &JobContext) -> Result<()> {
        if self.old_rows != OldRows::Refused || matches!(self.route, Route::Create(_)) {
            return Ok(());
        }
        self.first_with_rows(job)?.map_or(Ok(()), |table| {
            Err(Error::new(format!("{table} has rows already")).key("writeMode").help(
                "use `--mode append`, `--mode overwrite` or `--mode upsert`; in a job, `writeMode` `insert`, `overwrite` or `update`",
            ))
        })
    }

    /// The marks for `table`, if the run is to keep them.
    fn marks_for<'a>(&self, table: &Sink, job: &'a JobContext) -> Option<Marks<'a>> {
        let sql = self.product.dialect.marks.filter(|_| !self.product.compatible_only)?;
        Some(Marks::beside(&table.name, job.commit_key()?, sql))
    }

    /// The same, if the database lets them be kept.
    fn marks<'a>(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        job: &'a JobContext,
    ) -> Result<Option<Marks<'a>>> {
        let Some(marks) = self.marks_for(table, job) else { return Ok(None) };
        let _alone = lock(&self.crew.creating);
        match marks.create(connection) {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                job.warn(format!(
                    "a commit that is cut short cannot be settled without {}: {}",
                    marks.table,
                    error.message()
                ));
                Ok(None)
            }
            created => created.map(|()| Some(marks)),
        }
    }

    /// Tells whether the rows went to a stage.
    fn load(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        input: &mut Input<'_>,
    ) -> Result<bool> {
        let (job, dialect, guarantee) = (input.job(), self.product.dialect, self.guarantee());
        let stage = self.stage(connection, job)?;
        let (name, marks) = match (&stage, guarantee) {
            (Some(stage), _) => {
                (sql_name(stage, dialect.quote), Some(stage::marks_beside(stage, dialect, job)))
            }
            (None, Guarantee::Transactional) => {
                (table.name.clone(), self.marks(table, connection, job)?)
            }
            (None, _) => (table.name.clone(), None),
        };
        // `preSql` may have made the table anew, so it is looked at again.
        let mut target =
            connection.target(&TargetSpec { mode: self.stage_mode(), ..self.spec(&name) })?;
        let adapter = self.adapter(input.schema(), target.columns(), target.screen(), job)?;
        let asked = self.params.batch_byte_size.map_or(UNIT_BYTES, |size| size.0 as usize);
        let mut load = Load {
            marks: marks.filter(|_| target.atomicity() == Atomicity::Savepoints),
            target: target.as_mut(),
            unit_bytes: asked.min(UNIT_BYTES).min(job.memory_per_channel() / 2).max(1),
            is_idempotent: guarantee == Guarantee::Idempotent,
        };
        load.run(input, &adapter).map(|()| stage.is_some())
    }

    fn lander<'a>(&'a self, landings: &'a [Landing], job: &'a JobContext) -> Result<Lander<'a>> {
        Lander::new(landings, &self.databases[0], self.product.dialect, job)
    }
}

impl Writer for SqlWriter {
    /// Set if the rows went to a stage.
    type Receipt = Option<bool>;
    /// The first of many writers has it for all.
    type Commit = Option<Vec<Landing>>;

    fn is_database(&self) -> bool {
        true
    }

    fn for_each_table(
        &self,
        tables: &[Table],
        make: &dyn Fn() -> Result<Self>,
        job: &JobContext,
    ) -> Result<Vec<Self>> {
        self.writers_for(tables, make, job)
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        self.init_from(offered, &|| Ok(None), job)
    }

    fn init_from(
        &mut self,
        offered: &SchemaRef,
        source: AskSource<'_>,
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
            self.crew.pool.give_back(database, connection);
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
        self.offered = self
            .picks
            .as_ref()
            .map_or_else(|| Ok(offered.clone()), |picks| offered.project(picks).map(Arc::new))?;
        let mut wants = Wants::new(columns);
        wants.infinities = self.product.dialect.has_infinities;
        wants.offsets = !self.params.round.unwrap_or(!self.params.create_table);
        Ok(wants)
    }

    /// A `preSql` may yet empty the table.
    fn check_free(&self, job: &JobContext) -> Result<()> {
        if self.has_pre_sql() { Ok(()) } else { self.check_empty(job) }
    }

    fn guarantee(&self) -> Guarantee {
        match self.atomicity {
            _ if !matches!(self.route, Route::Direct) || self.old_rows == OldRows::Replaced => {
                Guarantee::Staged
            }
            _ if self.merges_rows() => Guarantee::Idempotent,
            Atomicity::Savepoints => Guarantee::Transactional,
            _ => Guarantee::AppendOnly,
        }
    }

    fn merges_rows(&self) -> bool {
        self.has_keys && self.mode != WriteMode::Insert
    }

    fn layout(&self) -> TaskLayout {
        match self.tables.len() {
            1 if self.has_keys || self.mode != WriteMode::Insert => TaskLayout::Keyed,
            1 => TaskLayout::Free,
            tables => TaskLayout::Exactly(tables),
        }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        let is_emptied =
            self.old_rows == OldRows::Replaced && matches!(self.route, Route::Merge(_));
        Ok(Vec::from_iter(is_emptied.then(|| format!("all rows of {}", self.tables[0].name))))
    }

    fn scripted_removals(&self, stage: Stage) -> Vec<String> {
        let (key, list) = match stage {
            Stage::Before => ("preSql", &self.params.pre_sql),
            _ => ("postSql", &self.params.post_sql),
        };
        self.scripted(list).map(|(.., sql)| format!("whatever this {key} removes: {sql}")).collect()
    }

    fn statements(&self) -> Vec<String> {
        self.planned_statements()
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        if self.databases[0].create()? {
            self.crew.pool.close();
        }
        self.run_pre_sql(job)?;
        if self.has_pre_sql() {
            self.check_empty(job)?;
        }
        if self.may_stage() || !self.alterations.is_empty() {
            self.with_connection(&self.tables[0], job, |connection| {
                for sql in &self.alterations {
                    log::info!("{sql}");
                    connection.execute(sql).map_err(|error| error.key("onNewColumn"))?;
                }
                self.describe_merge(connection, job)?;
                self.stage(connection, job)
            })?;
        }
        Ok(())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Option<bool>> {
        let table = &self.tables[input.task().slice() % self.tables.len()];
        let job = input.job();
        let mut load = |connection: &mut dyn Connection| {
            self.load(table, connection, input).map_err(|error| error.at(&table.name))
        };
        let is_staged = match self.stage_has_foreign_keys() {
            // Their parents are not there yet. No other task gets this connection.
            true => load(self.databases[0].connect_unchecked(self.product.dialect, job)?.as_mut())?,
            false => self.with_connection(table, job, load)?,
        };
        Ok(is_staged.then_some(true))
    }

    fn seal(&self, receipts: Vec<Option<bool>>, job: &JobContext) -> Result<Self::Commit> {
        let is_staged = !matches!(self.route, Route::Direct);
        if receipts.iter().any(|receipt| receipt.is_some() != is_staged) {
            let cause = format!(
                "{} was created or changed by others after the earlier run",
                self.tables[0].name
            );
            return Err(Error::new(cause).help("run the job without `--resume`"));
        }
        if is_staged {
            self.seal_stage(receipts.len(), job)?;
        }
        self.let_connections_go();
        let landings: Vec<Landing> =
            lock(&self.crew.landings).values().filter(|_| self.is_first()).cloned().collect();
        Ok(Some(landings).filter(|landings| !landings.is_empty()))
    }

    fn commit(&self, commit: Self::Commit, job: &JobContext) -> Result<Published> {
        let mut published = Published::default();
        if let Some(landings) = commit {
            self.crew.pool.close();
            let (deleted, failures) = self.lander(&landings, job)?.land()?;
            published.deleted.rows = deleted;
            *lock(&self.crew.landed) =
                Some(Landed { run: stage::run_of(job).to_owned(), landings, failures });
        }
        Ok(published)
    }

    /// The others of many writers are asked only once the first has withdrawn.
    fn withdraw(&self, commit: Self::Commit, job: &JobContext) -> Result<bool> {
        commit.map_or(Ok(!self.is_first()), |landings| {
            self.lander(&landings, job)?.can_be_withdrawn()
        })
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        if let Some(landed) = lock(&self.crew.landed)
            .as_ref()
            .filter(|landed| self.is_first() && landed.run == stage::run_of(job))
        {
            if let Err(error) = self.lander(&landed.landings, job)?.clear() {
                job.warn(format!(
                    "could not drop the tables that the rows were loaded into: {}",
                    error.message()
                ));
            }
            if !landed.failures.is_empty() {
                return Err(Error::new(format!("all rows are copied, but:\n  {}", landed.failures.join("\n  ")))
                    .help("mend the rows, and run those statements; `--resume` runs what is left of the job"));
            }
            *lock(&self.crew.cleared) = Some(landed.run.clone());
        }
        self.run_statements("postSql", &self.params.post_sql, job)
    }

    fn forget(&self, job: &JobContext) -> Result<()> {
        if self.may_stage() && lock(&self.crew.cleared).as_deref() != Some(stage::run_of(job)) {
            self.with_connection(&self.tables[0], job, |connection| {
                self.drop_stage(connection, job)
            })?;
        }
        let mut seen = std::collections::HashSet::new();
        let marked =
            self.tables.iter().filter_map(|table| Some((table, self.marks_for(table, job)?)));
        marked
            .filter(|(table, marks)| seen.insert((table.database, marks.table.clone())))
            .try_for_each(|(table, marks)| {
                self.with_connection(table, job, |connection| marks.forget(connection))
            })
    }

    fn verifier(&self) -> Option<&dyn Verifier> {
        Some(self)
    }
}
