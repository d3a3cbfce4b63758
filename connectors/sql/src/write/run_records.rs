//! Where a run keeps its commit markers, and how those and its staging tables are removed.

use std::collections::HashSet;

use datax_arrow_engine::{ErrorKind, JobContext, Result, RunRecords};

use super::markers::{self, CommitMarkers};
use super::route::Route;
use super::{Sink, SqlWriter, stage};
use crate::connection::Connection;
use crate::database::lock;
use crate::schema::OWN_PREFIX;

impl SqlWriter {
    /// The markers in the table that all resumable runs share, if the run is one of those.
    pub(super) fn shared_markers_for<'a>(
        &self,
        table: &Sink,
        job: &'a JobContext,
    ) -> Option<CommitMarkers<'a>> {
        let sql = self.product.dialect.markers.filter(|_| !self.product.compatible_only)?;
        Some(CommitMarkers::beside(&table.name, job.commit_key()?, sql))
    }

    /// The same, if the database lets them be kept.
    pub(super) fn shared_markers<'a>(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        job: &'a JobContext,
    ) -> Result<Option<CommitMarkers<'a>>> {
        let Some(markers) = self.shared_markers_for(table, job) else { return Ok(None) };
        let _alone = lock(&self.session.creating);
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

    /// Any other run that appends keeps its markers in a table of its own, so that it can be retried.
    fn own_markers_for<'a>(&self, table: &Sink, job: &'a JobContext) -> Option<CommitMarkers<'a>> {
        let is_needed = job.has_journal()
            && job.commit_key().is_none()
            && job.advance().is_none()
            && self.product.tracks_runs()
            && !self.pre_sql_deletes();
        let sql = self.product.dialect.markers.filter(|_| is_needed)?;
        let name =
            format!("{}{OWN_PREFIX}{}_marks", markers::schema_of(&table.name), stage::run_of(job));
        Some(CommitMarkers::within(name, job.run_key(), sql))
    }

    pub(super) fn task_markers<'a>(
        &self,
        table: &Sink,
        connection: &mut dyn Connection,
        job: &'a JobContext,
    ) -> Result<Option<CommitMarkers<'a>>> {
        let Some(markers) = self.own_markers_for(table, job) else {
            return self.shared_markers(table, connection, job);
        };
        let _alone = lock(&self.session.creating);
        match markers.create(connection) {
            // Without them, a commit that is cut short stops the next run.
            Err(error) if error.kind() == ErrorKind::Fatal => Ok(None),
            created => created.map(|()| Some(markers)),
        }
    }
}

impl RunRecords for SqlWriter {
    fn cleanup(&self, job: &JobContext) -> Result<()> {
        if self.may_stage(job) && !self.session.has_dropped_stages(job) {
            self.with_connection(&self.tables[0], job, |connection| {
                self.drop_stage(connection, job)
            })?;
        }
        // Such a table only carries data for another object.
        if self.member.as_ref().is_some_and(|member| member.source.name.starts_with(OWN_PREFIX)) {
            let sql = format!("DROP TABLE IF EXISTS {}", self.tables[0].name);
            self.with_connection(&self.tables[0], job, |connection| connection.execute(&sql))?;
        }
        let mut seen = HashSet::new();
        for table in &self.tables {
            if !seen.insert((table.database, markers::schema_of(&table.name))) {
                continue;
            }
            if let Some(markers) = self.shared_markers_for(table, job) {
                self.with_connection(table, job, |connection| markers.cleanup(connection))?;
            } else if let Some(markers) = self.own_markers_for(table, job)
                && matches!(self.route, Route::Direct)
            {
                self.with_connection(table, job, |it| markers.cleanup_with_table(it))?;
            }
        }
        Ok(())
    }
}
