//! The table beside the target that rows are loaded into, out of sight, until the job's commit.
//!
//! Each task marks its commit there, so that it lands once however often it runs. The names hold the
//! run's key, so a resumed run finds them again, and no other run does.

use datax_arrow_engine::{Error, JobContext, Result, Table, fail_point};

use super::SqlWriter;
use super::markers::CommitMarkers;
use super::new_table::Witness;
use super::route::Route;
use super::table_commit::TableCommit;
use super::task_tables::Gatherer;
use crate::connection::{Connection, Step};
use crate::database::lock;
use crate::dialect::{Dialect, MarkerSql};
use crate::schema::{Ddl, OWN_PREFIX, quoted, rows, sql_name};
use crate::write_mode::{OldRows, WriteMode};

/// The step during which a new table has its own name, for `preSql`.
const RENAMED: &str = "renamed";

/// The part of a run's key that all its writers share.
pub(super) fn run_of(job: &JobContext) -> &str {
    job.run_key().get(..16).unwrap_or_default()
}

/// The marks of all the run's stages in the schema of `stage`.
pub(super) fn markers_beside<'a>(
    stage: &Table,
    dialect: &Dialect,
    job: &'a JobContext,
) -> CommitMarkers<'a> {
    let table =
        Table { schema: stage.schema.clone(), name: format!("{OWN_PREFIX}{}_marks", run_of(job)) };
    CommitMarkers::within(
        sql_name(&table, dialect.quote),
        job.run_key(),
        dialect.markers.unwrap_or(MarkerSql::USUAL),
    )
}

/// Runs `sql` so that its failure does not end the transaction.
pub(super) fn under_savepoint(
    sql: &str,
    ddl: &dyn Ddl,
    connection: &mut dyn Connection,
) -> Result<()> {
    if !ddl.rules().has_transactions {
        return connection.execute(sql);
    }
    connection.transact(Step::Save)?;
    let outcome = connection.execute(sql);
    connection.transact(if outcome.is_ok() { Step::Release } else { Step::Undo }).and(outcome)
}

/// Runs `work` as one transaction, where DDL can be part of one.
pub(super) fn as_one_step(
    dialect: &Dialect,
    connection: &mut dyn Connection,
    work: impl FnOnce(&mut dyn Connection) -> Result<()>,
) -> Result<()> {
    if !dialect.ddl()?.rules().has_transactions {
        return work(connection);
    }
    connection.transact(Step::Begin)?;
    work(connection)?;
    connection.transact(Step::Commit)
}

impl SqlWriter {
    /// Whether a run of this job can have a stage.
    pub(super) fn may_stage(&self, job: &JobContext) -> bool {
        let is_one_step = self.old_rows == OldRows::Replaced || job.captured().is_some();
        self.params.create_table || is_one_step || self.member.is_some()
    }

    pub(super) fn stage_name(&self, job: &JobContext) -> Result<Table> {
        let entry = job.run_key().rsplit('.').next().unwrap_or_default();
        Ok(Table { name: format!("{OWN_PREFIX}{}_{entry}", run_of(job)), ..self.own_name()? })
    }

    pub(super) fn stage_has_foreign_keys(&self) -> bool {
        matches!(&self.route, Route::Create(table) if table.has_inline_keys)
    }

    pub(super) fn witnesses(&self) -> &[Witness] {
        match &self.route {
            Route::Create(table) => &table.witnesses,
            _ => &[],
        }
    }

    /// How rows are written to the stage.
    pub(super) fn stage_mode(&self) -> &WriteMode {
        match &self.route {
            Route::Create(table) if table.has_unique_rows || !self.has_keys => &WriteMode::Insert,
            _ => &self.mode,
        }
    }

    /// The stage, which is made unless it is there. `None` if rows go straight to the table.
    pub(super) fn stage(
        &self,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Option<Table>> {
        if matches!(self.route, Route::Direct) {
            return Ok(None);
        }
        let (stage, dialect, mut is_ready) =
            (self.stage_name(job)?, self.product.dialect, lock(&self.has_stage));
        if !*is_ready {
            let (mut marker_tables, markers) =
                (lock(&self.session.creating), markers_beside(&stage, dialect, job));
            let (gatherer, has_markers) =
                (Gatherer::of(dialect), marker_tables.contains(&markers.table));
            if dialect.catalog()?.find(connection, &stage)?.is_none() {
                // The marks of a staging table that was lost are void.
                let mut statements = Vec::new();
                match gatherer {
                    Some(gatherer) => gatherer.drop_all(&stage, connection)?,
                    None if has_markers => statements.push(markers.release_all()),
                    None => markers.cleanup(connection)?,
                }
                if let Some(migration) = self.session.migration()
                    && matches!(&self.route, Route::Create(table) if table.create.is_none())
                {
                    migration.create_tables(&self.session.databases[0], job)?;
                }
                statements.extend(self.stage_statements(&stage, connection)?);
                as_one_step(dialect, connection, |connection| connection.execute_all(&statements))
                    .map_err(|error| {
                        error
                            .at(format!("cannot make a table to load {} into", self.tables[0].name))
                    })?;
            }
            if gatherer.is_none() && !has_markers {
                markers.create(connection)?;
                marker_tables.insert(markers.table);
            }
            *is_ready = true;
        }
        Ok(Some(stage))
    }

    fn stage_statements(
        &self,
        stage: &Table,
        connection: &mut dyn Connection,
    ) -> Result<Vec<String>> {
        let (ddl, catalog) = (self.product.dialect.ddl()?, self.product.dialect.catalog()?);
        Ok(match &self.route {
            Route::Direct => Vec::new(),
            Route::Create(table) => {
                let key = table.build_key.iter().filter(|_| !table.has_unique_rows);
                table.create.iter().flatten().chain(key).cloned().collect()
            }
            Route::Merge(found) => {
                let (columns, ..) = self.insert_from(stage, connection)?;
                ddl.create_like(&catalog.definition(connection, &found.table)?, &columns, stage)
            }
        })
    }

    /// Completes the table's commit, for which it must have all its columns.
    pub(super) fn describe_merge(
        &self,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<()> {
        if matches!(self.route, Route::Merge(_)) {
            let written = self.insert_from(&self.stage_name(job)?, connection)?;
            if let Some(TableCommit::Merge(merge)) =
                lock(&self.session.table_commits).get_mut(&self.tables[0].name)
            {
                (merge.columns, merge.insert, merge.update) = written;
            }
        }
        Ok(())
    }

    /// The columns that are written, and the `insert` and `update` that take them from `stage`.
    fn insert_from(
        &self,
        stage: &Table,
        connection: &mut dyn Connection,
    ) -> Result<(Vec<String>, String, Option<String>)> {
        let target = connection.target(&self.spec(&self.tables[0].name))?;
        let names = target.columns().iter().map(|column| column.name.clone()).collect();
        let stage = sql_name(stage, self.product.dialect.quote);
        let insert = target.insert_from(&stage);
        let insert = insert.ok_or_else(|| Error::new("it cannot be filled from another table"))?;
        Ok((names, insert, target.update_from(&stage)))
    }

    /// Runs `preSql`, to which a table that is being created is there, and empty.
    pub(super) fn run_pre_sql(&self, job: &JobContext) -> Result<()> {
        let (sink, dialect) = (&self.tables[0], self.product.dialect);
        let run = || self.run_statements("preSql", &self.params.pre_sql, None, job);
        let (Route::Create(table), true) = (&self.route, self.has_pre_sql()) else { return run() };
        let (ddl, catalog) = (dialect.ddl()?, dialect.catalog()?);
        let (own, stage) = (&table.name, &self.stage_name(job)?);
        let markers = markers_beside(stage, dialect, job);
        self.with_connection(sink, job, |connection| {
            if self.is_stage_renamed(connection, job)? && catalog.find(connection, own)?.is_some() {
                return Ok(());
            }
            self.stage(connection, job)?;
            markers.claim(RENAMED, |sql| connection.query(sql))?;
            connection.execute(&markers.settle(RENAMED, "done"))?;
            connection.execute(&ddl.rename(stage, own))
        })?;
        fail_point("renamed-stage");
        let outcome = run();
        *lock(&self.has_stage) = false;
        let mut connection = self.session.databases[0].connect(&job.uncancellable())?;
        if catalog.find(connection.as_mut(), own)?.is_some() {
            connection.execute(&ddl.rename(own, stage))?;
        }
        if markers.exist(connection.as_mut())? {
            markers.release(RENAMED, connection.as_mut())?;
        }
        outcome
    }

    /// Whether a table with the target's name is this run's stage, which a kill in `preSql` left so.
    pub(super) fn is_stage_renamed(
        &self,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<bool> {
        if !self.params.create_table || !self.has_pre_sql() {
            return Ok(false);
        }
        let (stage, dialect) = (self.stage_name(job)?, self.product.dialect);
        let markers = markers_beside(&stage, dialect, job);
        Ok(markers.exist(connection)?
            && markers.count(RENAMED, connection)? > 0
            && dialect.catalog()?.find(connection, &stage)?.is_none())
    }

    /// Checks that the stage has the rows of so many `tasks`, and makes it ready for the commit.
    pub(super) fn seal_stage(&self, tasks: usize, job: &JobContext) -> Result<()> {
        let (sink, dialect) = (&self.tables[0], self.product.dialect);
        self.with_connection(sink, job, |connection| {
            let Some(stage) = self.stage(connection, job)? else { return Ok(()) };
            self.session.databases[0].lift_default_timeout(connection);
            let landed = match Gatherer::of(dialect) {
                Some(gatherer) => gatherer.gather(&stage, connection)?,
                None => markers_beside(&stage, dialect, job).count("task", connection)?,
            };
            if landed != tasks {
                return Err(Error::new(format!(
                    "{stage}, into which {} was being loaded, has lost rows",
                    sink.name
                ))
                .help("run the job without `--resume`"));
            }
            let Route::Create(table) = &self.route else { return Ok(()) };
            self.dismiss_witnesses(&stage, job)?;
            let built = table.build_key.as_ref().map_or(Ok(()), |sql| connection.execute(sql));
            built
                .map_err(|error| error.at(format!("cannot build the primary key of {}", sink.name)))
        })
    }

    /// Fails if a generated column has other values than in the source.
    fn dismiss_witnesses(&self, stage: &Table, job: &JobContext) -> Result<()> {
        if self.witnesses().is_empty() {
            return Ok(());
        }
        let (dialect, table) = (self.product.dialect, &self.tables[0].name);
        let mut connection = self.session.databases[0].connect_unchecked(dialect, job)?;
        let connection = connection.as_mut();
        self.session.databases[0].lift_default_timeout(connection);
        let (left, stage) =
            (dialect.catalog()?.definition(connection, stage)?, sql_name(stage, dialect.quote));
        for Witness { name, generated, .. } in
            self.witnesses().iter().filter(|it| left.column(&it.name).is_some())
        {
            let (own, name) = (quoted(generated, dialect.quote), quoted(name, dialect.quote));
            let sql = format!(
                "SELECT {name}, {own} FROM {stage} WHERE {own} <> {name} \
                 OR ({own} IS NULL AND {name} IS NOT NULL) OR ({own} IS NOT NULL AND {name} IS NULL) \
                 ORDER BY 1 {}",
                connection.row_after(0)
            );
            if let Some([theirs, ours]) = rows(connection, &sql)?.pop() {
                let cause = format!(
                    "{table}: the generated column {generated} is {theirs:?} in the source, and would be {ours:?}"
                );
                return Err(Error::new(cause).help(
                    "`--cast TABLE.COLUMN=TYPE` makes it a plain column with the source's values",
                ));
            }
            connection.execute(&format!("ALTER TABLE {stage} DROP COLUMN {name}"))?;
        }
        Ok(())
    }

    /// Removes the stage and its marks, as far as they are there.
    pub(super) fn drop_stage(
        &self,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<()> {
        let (stage, dialect) = (self.stage_name(job)?, self.product.dialect);
        let markers = markers_beside(&stage, dialect, job);
        *lock(&self.has_stage) = false;
        lock(&self.session.creating).clear();
        let own = self.own_name()?;
        if self.is_stage_renamed(connection, job)?
            && dialect.catalog()?.find(connection, &own)?.is_some()
        {
            // Rows in it may be anyone's by now.
            let own = sql_name(&own, dialect.quote);
            if !connection.has_rows(&own)? {
                connection.execute(&format!("DROP TABLE {own}"))?;
            }
        }
        if dialect.catalog()?.find(connection, &stage)?.is_some() {
            let (stage, cascade) =
                (sql_name(&stage, dialect.quote), dialect.ddl()?.rules().cascade);
            connection.execute(&format!("DROP TABLE {stage}{cascade}"))?;
        }
        match Gatherer::of(dialect) {
            Some(gatherer) => gatherer.drop_all(&stage, connection),
            None => markers.cleanup_with_table(connection),
        }
    }
}
