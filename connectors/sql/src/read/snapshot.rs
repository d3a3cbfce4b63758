//! Keeps the parts of a table at one moment, in a first run and in one that is resumed.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, JobContext, RenewableSource, Result, SplitAdvice};
use serde::{Deserialize, Serialize};

use super::source::View;
use super::{Part, SqlReader};
use crate::dialect::Snapshots;

/// The state of a table in the snapshot that its parts are read in.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(super) struct Moment {
    /// By this a later run can tell that the table is still the same.
    fingerprint: Option<String>,
}

impl RenewableSource<Part> for SqlReader {
    fn renew(&self, mut parts: Vec<Part>, job: &JobContext) -> Result<Vec<Part>> {
        let (tasks, mut views) = (parts.len(), vec![None; self.session.databases.len()]);
        let is_one_of_many = self.session.group.get().is_some();
        for part in parts.iter_mut().filter(|it| is_one_of_many || !matches!(it.view, View::Own)) {
            let number = self.selection(part)?.database;
            part.view = match &mut views[number] {
                Some(view) => View::clone(view),
                _ if is_one_of_many => self.early_view(job)?,
                none => none.insert(self.share_snapshot(number, tasks, job)?).clone(),
            };
        }
        Ok(parts)
    }
}

impl SqlReader {
    /// Whether to hold writers off for a moment, so that several channels can share a large table.
    pub(super) fn locks_to_split(&self, advice: SplitAdvice) -> bool {
        self.session.dialect.snapshots == Snapshots::Locking
            && self.session.params.consistent_snapshot.is_none()
            && self.session.params.split_pk.is_none()
            && (advice.channels > 1 || advice.is_resumable)
    }

    pub(super) fn share_snapshot(
        &self,
        number: usize,
        tasks: usize,
        job: &JobContext,
    ) -> Result<View> {
        let source = &self.session.databases[number];
        let mut connection = self.session.pool.take(number, source.database(), job, |_| Ok(()))?;
        let selections = || self.selections.iter().filter(|each| each.database == number);
        let tables: Vec<&str> = selections().filter_map(|each| each.table.as_deref()).collect();
        selections().for_each(|each| connection.pin(&each.select));
        source.share(connection, &tables, tasks.min(job.channels()), job)
    }

    pub(super) fn report_no_snapshot(&self, error: &Error, job: &JobContext) {
        let cause = error.message();
        if self.session.wants_snapshot
            && (self.session.params.split_pk.is_some() || self.selections.len() > 1)
        {
            job.warn(format!("tasks read the source at different moments: {cause}"));
        } else {
            tracing::info!("each table is read by one task, for want of a snapshot: {cause}");
        }
    }

    /// What the parts of the selection at `index` must agree on. The ranges of a `splitPk` are the
    /// job's own, and need not, unless it asks for a snapshot.
    pub(super) fn moment(
        &self,
        index: usize,
        view: &View,
        with_fingerprint: bool,
        job: &JobContext,
    ) -> Result<Option<Moment>> {
        let is_promised = self
            .session
            .params
            .consistent_snapshot
            .unwrap_or(self.session.params.split_pk.is_none());
        if !is_promised || matches!(view, View::Own) {
            return Ok(None);
        }
        let selection = &self.selections[index];
        let fingerprint = match &selection.table {
            Some(table) if with_fingerprint => {
                self.with_connection(selection.database, view, job, |it| it.fingerprint(table))?
            }
            _ => None,
        };
        Ok(Some(Moment { fingerprint }))
    }

    /// Gives an earlier run's `parts` a new snapshot. `None` if a table may look different in it.
    pub(super) fn renew_snapshots(
        &self,
        parts: Vec<Part>,
        job: &JobContext,
    ) -> Result<Option<Vec<Part>>> {
        let is_lost =
            |part: &Part| part.is_by_pages || part.moment == Some(Moment { fingerprint: None });
        if parts.iter().any(is_lost) {
            return Ok(None);
        }
        let (tasks, parts) = (parts.len(), self.renew(parts, job)?);
        let mut moments = BTreeMap::new();
        for part in parts.iter().filter(|part| part.moment.is_some()) {
            moments.insert(part.selection, (part.moment.clone(), part.view.clone()));
        }
        for (index, (earlier, view)) in &moments {
            if self.moment(*index, view, true, job)? != *earlier {
                self.release_own_snapshots();
                return Ok(None);
            }
        }
        if self.session.group.get().is_some()
            || self.selections.len() > 1
            || (moments.is_empty() && tasks > 1)
        {
            job.warn("a snapshot does not outlive its process: the remaining tasks read the source as it is now");
        }
        Ok(Some(parts))
    }

    /// That of many tables stays, since the others are read in it.
    fn release_own_snapshots(&self) {
        if self.session.group.get().is_none() {
            self.session.pool.close();
            self.session.databases.iter().for_each(|source| source.held().clear());
        }
    }
}
