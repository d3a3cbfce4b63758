//! The table `datax_arrow_positions`, which has a row for each incremental job that writes a table
//! of its schema. The row changes in the transaction that makes the new rows visible.
//!
//! Where `postSql` follows, the new position waits in the column `unposted` until that has run.

use datax_arrow_engine::{
    Advance, Error, ErrorKind, JobContext, Position, PositionKey, PositionStore, Result, Stored,
};

use super::SqlWriter;
use super::markers::{ensure_table, has_table, schema_of};
use super::route::Route;
use super::table_commit::PositionCommit;
use crate::connection::{Atomicity, Connection};
use crate::database::lock;
use crate::dialect::MarkerSql;
use crate::schema::{OWN_PREFIX, rows};

impl SqlWriter {
    pub(super) fn positions_table(&self) -> String {
        format!("{}{OWN_PREFIX}positions", schema_of(&self.tables[0].name))
    }

    /// The SQL for the table of positions, if the job is incremental and can commit one with its rows.
    pub(super) fn position_sql(&self, job: &JobContext) -> Option<MarkerSql> {
        let is_possible = self.product.tracks_runs()
            && self.tables.len() == 1
            && (self.atomicity == Atomicity::Savepoints || self.merges_rows());
        self.product.dialect.markers.filter(|_| is_possible && job.is_incremental())
    }

    /// For a user who may not create it, the state folder has to do.
    pub(super) fn create_positions_table(&self, job: &JobContext) -> Result<()> {
        let Some(sql) = self.position_sql(job) else { return Ok(()) };
        let (table, text) = (self.positions_table(), sql.text_type);
        let create = format!(
            "CREATE TABLE {table} (job VARCHAR(64) NOT NULL PRIMARY KEY, family VARCHAR(64) NOT NULL, \
             run VARCHAR(64) NOT NULL, taken_at VARCHAR(64) NOT NULL, posted {text}, unposted {text}) {}",
            sql.with_transactions
        );
        match self.with_connection(&self.tables[0], job, |it| ensure_table(&table, &create, it)) {
            Err(error) if self.captured.is_some() => {
                Err(error.at(format!("cannot make {table}, which keeps the position in the log")))
            }
            Err(error) if error.kind() == ErrorKind::Fatal => {
                let cause = error.message();
                tracing::info!(
                    "only the state folder keeps the watermark, for want of {table}: {cause}"
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// `None` if the run has no position to store.
    pub(super) fn position_commit(
        &self,
        connection: &dyn Connection,
        job: &JobContext,
    ) -> Result<Option<PositionCommit>> {
        let (Some(Advance { key, after_run, position }), Some(sql)) =
            (job.advance(), self.product.dialect.markers)
        else {
            return Ok(None);
        };
        let (table, (insert, unless_there)) = (self.positions_table(), sql.insert_if_absent);
        let [name, family, run, after_run, taken_at, json] = [
            &key.job,
            &key.family,
            &position.run,
            after_run.as_deref().unwrap_or_default(),
            &position.taken_at,
            &position.to_json()?,
        ]
        .map(|text: &str| connection.literal(text));
        let stored = match self.has_post_sql() {
            true => format!("unposted = {json}"),
            false => format!("posted = {json}, unposted = ''"),
        };
        let statements = [
            format!(
                "{insert} {table} (job, family, run, taken_at, posted, unposted) \
                 VALUES ({name}, {family}, '', '', '', '') {unless_there}"
            ),
            format!(
                "UPDATE {table} SET run = {run}, taken_at = {taken_at}, {stored} \
                 WHERE job = {name} AND run IN ({after_run}, '')"
            ),
        ];
        let check = (format!("SELECT run FROM {table} WHERE job = {name}"), position.run.clone());
        let new_table = match &self.route {
            Route::Create(table) => Some(table.name.clone()),
            _ => None,
        };
        Ok(Some(PositionCommit { new_table, statements, check }))
    }

    /// The statement that makes the run's position count, once `postSql` has run.
    pub(super) fn post_position(&self, job: &JobContext) -> Option<String> {
        let (table, run) = (self.positions_table(), &job.advance()?.position.run);
        Some(format!(
            "UPDATE {table} SET posted = unposted, unposted = '' WHERE run = '{run}' AND unposted <> ''"
        ))
    }

    fn has_rows_now(&self, connection: &mut dyn Connection) -> Result<bool> {
        Ok(!matches!(self.route, Route::Create(_)) && connection.has_rows(&self.tables[0].rows)?)
    }

    /// Rows that `postSql` has not taken on are read again, unless the table still has them.
    fn choose(
        &self,
        posted: &str,
        unposted: &str,
        connection: &mut dyn Connection,
    ) -> Result<Option<Position>> {
        let keeps_rows = !unposted.is_empty()
            && !self.merges_rows()
            && !self.pre_sql_deletes()
            && self.has_rows_now(connection)?;
        let json = if keeps_rows { unposted } else { posted };
        let position = (!json.is_empty()).then(|| Position::from_json(json)).transpose();
        position.map_err(|error: Error| {
            error.at(format!("the watermark in {}", self.positions_table()))
        })
    }
}

impl SqlWriter {
    /// The first of many writers reads those of all.
    fn log_position(&self, key: &PositionKey, connection: &mut dyn Connection) -> Result<Stored> {
        let (table, dialect) = (self.positions_table(), self.product.dialect);
        let mut mirrors = lock(&self.session.mirrors);
        if !mirrors.positions.contains_key(&table) {
            // A run that was killed may have a commit on its way, which this waits for.
            let waits = if dialect.ddl()?.rules().has_one_writer { "" } else { " FOR UPDATE" };
            let family = connection.literal(&key.family);
            let sql = format!(
                "SELECT job, run, posted FROM {table} WHERE family = {family} AND run <> ''{waits}"
            );
            let found =
                if has_table(&table, connection)? { rows(connection, &sql)? } else { Vec::new() };
            let by_job = found.into_iter().map(|[job, run, json]| (job, (run, json)));
            mirrors.positions.insert(table.clone(), by_job.collect());
        }
        let Some((run, json)) = mirrors.positions[&table].get(&key.job).cloned() else {
            return Ok(Stored::default());
        };
        drop(mirrors);
        let is_there = dialect.catalog()?.find(connection, &self.own_name()?)?.is_some();
        let own = is_there.then(|| Position::from_json(&json)).transpose()?;
        Ok(Stored { last_run: Some(run), own, related: None })
    }

    /// Drops the table of positions with its last row.
    pub(super) fn forget_position(
        &self,
        key: &PositionKey,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        let table = self.positions_table();
        if !has_table(&table, connection)? {
            return Ok(());
        }
        connection.execute(&format!(
            "DELETE FROM {table} WHERE job = {}",
            connection.literal(&key.job)
        ))?;
        if connection.has_rows(&table)? {
            Ok(())
        } else {
            connection.execute(&format!("DROP TABLE {table}"))
        }
    }
}

impl PositionStore for SqlWriter {
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>> {
        if self.position_sql(job).is_none() {
            return Ok(None);
        }
        if job.captured().is_some() {
            return self
                .with_connection(&self.tables[0], job, |it| self.log_position(key, it))
                .map(Some);
        }
        self.with_connection(&self.tables[0], job, |connection| {
            let table = self.positions_table();
            if !has_table(&table, connection)? {
                return Ok(None);
            }
            let (name, family) = (connection.literal(&key.job), connection.literal(&key.family));
            let sql = format!(
                "SELECT job, run, posted, unposted FROM {table} WHERE family = {family} AND run <> '' \
                 ORDER BY job = {name} DESC, taken_at DESC LIMIT 1"
            );
            let Some([found, run, posted, unposted]) = rows(connection, &sql)?.pop() else {
                return Ok(Some(Stored::default()));
            };
            let position = self.choose(&posted, &unposted, connection)?;
            Ok(Some(match found == key.job {
                true => Stored { last_run: Some(run), own: position, related: None },
                false => Stored { related: position, ..Stored::default() },
            }))
        })
    }

    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>> {
        if self.has_post_sql() || self.pre_sql_deletes() {
            return Ok(None);
        }
        Ok(Some(!matches!(self.route, Route::Create(_)) && self.first_with_rows(job)?.is_some()))
    }
}
