//! The writer of every SQL database.
//!
//! Each task commits its own rows. Where they go to a [`stage`] and not to the table itself, the
//! job's commit has the rest to do: see [`committer`].

mod adapt;
mod arrays;
mod committer;
mod creation;
mod designer;
mod hidden;
mod kept;
mod load;
mod lock;
mod many;
mod markers;
mod migration;
mod mirror;
mod mirror_cascade;
mod mirror_transaction;
mod narrowing;
mod new_table;
mod outcome;
mod pairing;
mod params;
mod positions;
mod receipt;
mod route;
mod run_records;
mod scripts;
mod session;
mod setup;
mod stage;
mod table_commit;
mod task_tables;
mod verify;

use std::sync::{Arc, Mutex};

use adapt::Adapter;
use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::changes::{CapturedTable, Phase};
use datax_arrow_engine::{
    Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, PlannedLoad, Published,
    Rerun, Result, TableCreator, TaskLayout, Undefined, Wants, Writer, WriterAbilities,
};
use load::Load;
use many::Member;
pub(crate) use outcome::OutcomeTable;
pub use params::{ConnectionParams, Destination, Params};
use receipt::Receipt;
use route::Route;
pub use scripts::deletes_from;
use session::Session;
use table_commit::TableCommit;
use task_tables::Gatherer;

use crate::connection::{Atomicity, Connection, Form, Screen, TargetColumn, TargetSpec};
use crate::database::{Login, lock};
use crate::products::Product;
use crate::schema::sql_name;
use crate::write_mode::{OldRows, WriteMode};

/// Large enough that the pause between two statements hardly shows. A unit is held until it lands.
const UNIT_BYTES: usize = 8 << 20;
const LARGEST_UNIT: usize = 16 << 20;

pub(crate) struct SqlWriter {
    product: &'static Product,
    login: Login,
    destination: Destination,
    params: Params,
    mode: WriteMode,
    old_rows: OldRows,
    tables: Vec<Sink>,
    session: Arc<Session>,
    /// If it writes one of many tables.
    member: Option<Member>,
    has_stage: Mutex<bool>,
    // The rest is known after `init`.
    /// Set if the job has `changes`.
    captured: Option<CapturedTable>,
    route: Route,
    /// Whether its rows and an incremental job's position have to be one transaction.
    is_one_transaction: bool,
    /// The weakest that any of the tables gives.
    atomicity: Atomicity,
    has_keys: bool,
    /// In place of `column`, in the order of the source's.
    columns: Option<Vec<String>>,
    /// The source's columns that are written, if those were chosen by name.
    picks: Option<Vec<usize>>,
    offered: SchemaRef,
    /// By the table's names, the columns whose values come in a special form.
    forms: Vec<(String, Form)>,
    /// The new columns whose type the user has given.
    cast_columns: Vec<String>,
    /// The statements that add the source's new columns.
    alterations: Vec<String>,
    /// The statements for the partitions that the source of a mirror has gained.
    new_partitions: Vec<String>,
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
            forms: &self.forms,
        }
    }

    fn merges_rows(&self) -> bool {
        self.has_keys && self.mode != WriteMode::Insert
    }

    fn phase(&self) -> Option<Phase> {
        self.captured.as_ref().map(|captured| captured.phase)
    }

    fn unit_bytes(&self, job: &JobContext) -> usize {
        let asked = self.params.batch_byte_size.map_or(UNIT_BYTES, |size| size.0 as usize);
        asked.min(LARGEST_UNIT).min(job.memory_per_channel() / 2).max(1)
    }

    fn is_first(&self) -> bool {
        self.member.as_ref().is_none_or(|member| member.is_first)
    }

    fn connection(&self, database: usize, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.session.pool.take(database, &self.session.databases[database], job, |_| Ok(()))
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
            work(connection.as_mut()).inspect_err(|error| self.session.pool.close_after(error))?;
        self.session.pool.give_back(table.database, connection);
        Ok(outcome)
    }

    /// With many tables, a login for each would take longer than all else.
    fn let_connections_go(&self) {
        if self.member.is_none() {
            self.session.pool.close();
        }
    }

    /// For the source's columns at `picks`, or else all.
    fn adapter(
        &self,
        from: &Schema,
        picks: Option<Vec<usize>>,
        columns: &[TargetColumn],
        screen: Screen,
        job: &JobContext,
    ) -> Result<Adapter> {
        let from = picks.as_ref().map_or_else(|| Ok(from.clone()), |picks| from.project(picks))?;
        if ![0, columns.len()].contains(&from.fields().len()) {
            return Err(Error::new("its columns changed after the job had started"));
        }
        let mut rules = self.rules(columns);
        // A row whose key is rounded could not be found again.
        for at in self.key_among(picks.as_deref()) {
            rules[at].fit = adapt::Fit::Exact;
        }
        Ok(Adapter::new(&from, columns, screen, &rules, job.conventions())?.picking(picks))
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
            Err(job.refusal_of_rows(table, "`insert`, `overwrite` or `update`"))
        })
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
        let attempt = match (&stage, Gatherer::of(dialect)) {
            (Some(stage), Some(gatherer)) => {
                Some(gatherer.begin(stage, input.task().slice(), connection)?)
            }
            _ => None,
        };
        let (name, markers) = match (&attempt, &stage, guarantee) {
            (Some(attempt), ..) => (attempt.name(), None),
            (_, Some(stage), _) => {
                (sql_name(stage, dialect.quote), Some(stage::markers_beside(stage, dialect, job)))
            }
            (.., Guarantee::Transactional) => {
                (table.name.clone(), self.task_markers(table, connection, job)?)
            }
            _ => (table.name.clone(), None),
        };
        let position = match guarantee {
            Guarantee::Transactional => self.position_commit(connection, job)?,
            _ => None,
        };
        let (mut columns, mut picks) =
            (self.spec(&name).columns.map(<[String]>::to_vec), self.picks.clone());
        for witness in self.witnesses() {
            columns.get_or_insert_default().push(witness.name.clone());
            picks.get_or_insert_default().push(witness.source);
        }
        // `preSql` may have made the table anew, so it is looked at again.
        let spec =
            TargetSpec { mode: self.stage_mode(), columns: columns.as_deref(), ..self.spec(&name) };
        let mut target = connection.target(&spec)?;
        let adapter =
            self.adapter(input.schema(), picks, target.columns(), target.screen(), job)?;
        let mut load = Load {
            markers: markers.filter(|_| target.atomicity() == Atomicity::Savepoints),
            position,
            lasting_columns: target.columns().len() - self.witnesses().len(),
            target: target.as_mut(),
            unit_bytes: self.unit_bytes(job),
            is_idempotent: guarantee == Guarantee::Idempotent,
        };
        load.run(input, &adapter)?;
        drop(target);
        if let Some(attempt) = attempt {
            attempt.finish(connection)?;
        }
        Ok(stage.is_some())
    }
}

impl Writer for SqlWriter {
    type Receipt = Receipt;
    /// The first of many writers has it for all.
    type Commit = Option<Vec<TableCommit>>;

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none()
            .with_identity()
            .with_tables()
            .with_creation()
            .with_load_plan()
            .with_run_records()
            .with_positions()
            .with_changes()
            .with_locking()
            .with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        self.init_like(offered, &Undefined, job)
    }

    /// A `preSql` may yet empty the table.
    fn check_free(&self, job: &JobContext) -> Result<()> {
        if self.has_pre_sql() { Ok(()) } else { self.check_empty(job) }
    }

    fn check_rights(&self, job: &JobContext) -> Result<()> {
        // Many tables of one schema would all give the same answer.
        if matches!(self.route, Route::Direct) || !self.is_first() {
            return Ok(());
        }
        let (ddl, stage) = (self.product.dialect.ddl()?, self.stage_name(job)?);
        self.with_connection(&self.tables[0], job, |it| ddl.check_creatable(it, &stage)).map_err(
            |error| error.at(format!("cannot make a table to load {} into", self.tables[0].name)),
        )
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

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        let is_emptied =
            self.old_rows == OldRows::Replaced && matches!(self.route, Route::Merge(_));
        Ok(Vec::from_iter(is_emptied.then(|| format!("all rows of {}", self.tables[0].name))))
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        if self.session.databases[0].create()? {
            self.session.pool.close();
        }
        if self.is_first() {
            self.create_target_schema(job)?;
            if let Some(migration) = self.session.migration() {
                // A later load of changes knows only what is left of its own tables.
                if self.phase().is_none_or(|phase| phase == Phase::Load) {
                    self.with_connection(&self.tables[0], job, |it| {
                        migration.write_leftovers(it, job)
                    })?;
                }
                migration.create_tables(&self.session.databases[0], job)?;
            }
        }
        self.run_pre_sql(job)?;
        if self.has_pre_sql() {
            self.check_empty(job)?;
        }
        self.create_positions_table(job)?;
        if self.may_stage(job) || !self.alterations.is_empty() || !self.new_partitions.is_empty() {
            self.with_connection(&self.tables[0], job, |connection| {
                for sql in &self.alterations {
                    tracing::info!("{sql}");
                    connection.execute(sql).map_err(|error| error.key("onNewColumn"))?;
                }
                if let Some(migration) = self.session.migration() {
                    migration.add_partitions(&self.new_partitions, connection)?;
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
            true => load(
                self.session.databases[0].connect_unchecked(self.product.dialect, job)?.as_mut(),
            )?,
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
        if job.advance().is_some() && self.guarantee() != Guarantee::Transactional {
            let table = &self.tables[0];
            let position = self.with_connection(table, job, |it| self.position_commit(it, job))?;
            let commit =
                position.map(|it| (format!("{} position", table.name), TableCommit::Position(it)));
            lock(&self.session.table_commits).extend(commit);
        }
        self.let_connections_go();
        if !self.is_first() {
            return Ok(None);
        }
        Ok(self.session.seal(job))
    }

    fn commit(&self, commit: Self::Commit, job: &JobContext) -> Result<Published> {
        match commit {
            Some(table_commits) => self.session.commit(table_commits, job),
            None => Ok(Published::default()),
        }
    }

    fn complete(&self, commit: Self::Commit, job: &JobContext) -> Result<()> {
        commit.map_or(Ok(()), |table_commits| self.session.complete(table_commits, job))
    }

    /// The others of many writers are asked only once the first has withdrawn.
    fn withdraw(&self, commit: Self::Commit, job: &JobContext) -> Result<bool> {
        match commit {
            Some(table_commits) => self.session.can_withdraw(&table_commits, job),
            None => Ok(!self.is_first()),
        }
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        if self.is_first() {
            self.session.finish(job)?;
        }
        self.run_statements(
            "postSql",
            &self.params.post_sql,
            self.post_position(job).as_deref(),
            job,
        )
    }
}

impl Identified for SqlWriter {
    fn identity(&self) -> Identity {
        let place = |table: &Sink| {
            format!("{} {}", self.session.databases[table.database].identity(), table.name)
        };
        Identity::of(self.tables.iter().map(place).collect::<Vec<_>>().join(", "))
    }
}

impl PlannedLoad for SqlWriter {
    fn load_plan(&self) -> LoadPlan {
        let removals = |key: &str, list: &[String]| {
            let words = |(_, _, sql)| format!("whatever this {key} removes: {sql}");
            self.scripted(list).map(words).collect()
        };
        LoadPlan {
            layout: match self.tables.len() {
                1 if self.captured.is_some() => TaskLayout::Free,
                1 if self.is_one_transaction => TaskLayout::Single,
                1 if self.has_keys || self.mode != WriteMode::Insert => TaskLayout::Keyed,
                1 => TaskLayout::Free,
                tables => TaskLayout::Exactly(tables),
            },
            merges_rows: self.merges_rows(),
            rerun: match self.old_rows {
                _ if self.pre_sql_deletes() => Rerun::Replaces,
                OldRows::Stay => Rerun::Adds,
                OldRows::Replaced => Rerun::Replaces,
                OldRows::Refused => Rerun::Refuses,
            },
            statements: self.planned_statements(),
            removed_before: removals("preSql", &self.params.pre_sql),
            removed_after: removals("postSql", &self.params.post_sql),
        }
    }
}
