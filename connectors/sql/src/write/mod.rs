//! The writer of every SQL database.
//!
//! Each task commits its own rows. Where they go to a [`stage`] and not to the table itself, the
//! job's commit has the rest to do: see [`committer`].

mod adapt;
mod committer;
mod designer;
mod hidden;
mod kept;
mod load;
mod many;
mod markers;
mod narrowing;
mod outcome;
mod pairing;
mod params;
mod receipt;
mod route;
mod scripts;
mod setup;
mod stage;
mod table_commit;
mod verify;

use std::sync::{Arc, Mutex};

use adapt::Adapter;
use arrow::datatypes::{Schema, SchemaRef};
use committer::Committer;
use datax_arrow_engine::{
    Error, ErrorKind, Guarantee, Input, JobContext, Published, Result, Stage, Table, TaskLayout,
    Verifier, Want, Wants, Writer,
};
use load::Load;
use many::{Committed, Member, Shared};
use markers::CommitMarkers;
pub(crate) use outcome::OutcomeTable;
pub use params::{ConnectionParams, Destination, Params};
use receipt::Receipt;
use route::{AskSource, Route};
use table_commit::TableCommit;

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
    shared: Arc<Shared>,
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
        self.shared.pool.take(database, || self.databases[database].connect(job))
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
            work(connection.as_mut()).inspect_err(|error| self.shared.pool.close_after(error))?;
        self.shared.pool.give_back(table.database, connection);
        Ok(outcome)
    }

    /// With many tables, a login for each would take longer than all else.
    fn let_connections_go(&self) {
        if self.member.is_none() {
            self.shared.pool.close();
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

    /// The commit markers for `table`, if the run is to keep them.
    fn markers_for<'a>(&self, table: &Sink, job: &'a JobContext) -> Option<CommitMarkers<'a>> {
        let sql = self.product.dialect.markers.filter(|_| !self.product.compatible_only)?;
        Some(CommitMarkers::beside(&table.name, job.commit_key()?, sql))
    }

    /// The same, if the database lets them be kept.
    fn markers<'a>(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        job: &'a JobContext,
    ) -> Result<Option<CommitMarkers<'a>>> {
        let Some(markers) = self.markers_for(table, job) else { return Ok(None) };
        let _alone = lock(&self.shared.creating);
        match markers.create(connection) {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                job.warn(format!(
                    "a commit that is cut short cannot be settled without {}: {}",
                    markers.table,
                    error.message()
                ));
                Ok(None)
            }
            created => created.map(|()| Some(markers)),
        }
    }

    /// Tells whether the rows went to a staging table.
    fn load(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        input: &mut Input<'_>,
    ) -> Result<bool> {
        let (job, dialect, guarantee) = (input.job(), self.product.dialect, self.guarantee());
        let stage = self.stage(connection, job)?;
        let (name, markers) = match (&stage, guarantee) {
            (Some(stage), _) => {
                (sql_name(stage, dialect.quote), Some(stage::markers_beside(stage, dialect, job)))
            }
            (None, Guarantee::Transactional) => {
                (table.name.clone(), self.markers(table, connection, job)?)
            }
            (None, _) => (table.name.clone(), None),
        };
        // `preSql` may have made the table anew, so it is looked at again.
        let mut target =
            connection.target(&TargetSpec { mode: self.stage_mode(), ..self.spec(&name) })?;
        let adapter = self.adapter(input.schema(), target.columns(), target.screen(), job)?;
        let asked = self.params.batch_byte_size.map_or(UNIT_BYTES, |size| size.0 as usize);
        let mut load = Load {
            markers: markers.filter(|_| target.atomicity() == Atomicity::Savepoints),
            target: target.as_mut(),
            unit_bytes: asked.min(UNIT_BYTES).min(job.memory_per_channel() / 2).max(1),
            is_idempotent: guarantee == Guarantee::Idempotent,
        };
        load.run(input, &adapter).map(|()| stage.is_some())
    }

    fn committer<'a>(
        &'a self,
        table_commits: &'a [TableCommit],
        job: &'a JobContext,
    ) -> Result<Committer<'a>> {
        Committer::new(table_commits, &self.databases[0], self.product.dialect, job)
    }
}

impl Writer for SqlWriter {
    type Receipt = Receipt;
    /// The first of many writers has it for all.
    type Commit = Option<Vec<TableCommit>>;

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
            self.shared.pool.give_back(database, connection);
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
            self.shared.pool.close();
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

    fn write(&self, input: &mut Input<'_>) -> Result<Receipt> {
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
        Ok(if is_staged { Receipt::Staged } else { Receipt::Direct })
    }

    fn seal(&self, receipts: Vec<Receipt>, job: &JobContext) -> Result<Self::Commit> {
        let is_staged = !matches!(self.route, Route::Direct);
        if receipts.iter().any(|receipt| (*receipt == Receipt::Staged) != is_staged) {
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
        let table_commits: Vec<TableCommit> = lock(&self.shared.table_commits)
            .values()
            .filter(|_| self.is_first())
            .cloned()
            .collect();
        Ok(Some(table_commits).filter(|table_commits| !table_commits.is_empty()))
    }

    fn commit(&self, commit: Self::Commit, job: &JobContext) -> Result<Published> {
        let mut published = Published::default();
        if let Some(table_commits) = commit {
            self.shared.pool.close();
            let (deleted, failures) = self.committer(&table_commits, job)?.commit()?;
            published.deleted.rows = deleted;
            *lock(&self.shared.committed) =
                Some(Committed { run: stage::run_of(job).to_owned(), table_commits, failures });
        }
        Ok(published)
    }

    /// The others of many writers are asked only once the first has withdrawn.
    fn withdraw(&self, commit: Self::Commit, job: &JobContext) -> Result<bool> {
        commit.map_or(Ok(!self.is_first()), |table_commits| {
            self.committer(&table_commits, job)?.can_be_withdrawn()
        })
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        if let Some(committed) = lock(&self.shared.committed)
            .as_ref()
            .filter(|committed| self.is_first() && committed.run == stage::run_of(job))
        {
            if let Err(error) = self.committer(&committed.table_commits, job)?.clear() {
                job.warn(format!(
                    "could not drop the tables that the rows were loaded into: {}",
                    error.message()
                ));
            }
            if !committed.failures.is_empty() {
                return Err(Error::new(format!("all rows are copied, but:\n  {}", committed.failures.join("\n  ")))
                    .help("mend the rows, and run those statements; `--resume` runs what is left of the job"));
            }
            *lock(&self.shared.cleared) = Some(committed.run.clone());
        }
        self.run_statements("postSql", &self.params.post_sql, job)
    }

    fn forget(&self, job: &JobContext) -> Result<()> {
        if self.may_stage() && lock(&self.shared.cleared).as_deref() != Some(stage::run_of(job)) {
            self.with_connection(&self.tables[0], job, |connection| {
                self.drop_stage(connection, job)
            })?;
        }
        let mut seen = std::collections::HashSet::new();
        let marked =
            self.tables.iter().filter_map(|table| Some((table, self.markers_for(table, job)?)));
        marked
            .filter(|(table, markers)| seen.insert((table.database, markers.table.clone())))
            .try_for_each(|(table, markers)| {
                self.with_connection(table, job, |connection| markers.cleanup(connection))
            })
    }

    fn verifier(&self) -> Option<&dyn Verifier> {
        Some(self)
    }
}
