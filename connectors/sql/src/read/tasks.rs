//! Makes a reader's tasks: the ranges of each table, in the snapshot that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use datax_arrow_engine::{JobContext, Result, Split, SplitAdvice};

use super::incremental::Delta;
use super::planner::{Moments, Planner, Range};
use super::source::View;
use super::split::all_of;
use super::{Part, SqlReader};

impl SqlReader {
    /// What there is to plan tasks in: the snapshot of many tables or of a log, and else none yet.
    pub(super) fn early_view(&self, job: &JobContext) -> Result<View> {
        if let Some(view) = self.session.captured.as_ref().and_then(|it| it.view.get()) {
            return Ok(view.clone());
        }
        self.session.group.get().map_or(Ok(View::Own), |group| self.view_of(group, job))
    }

    /// `deltas` has one for each selection, or none.
    pub(super) fn split_all(
        &self,
        deltas: &[Delta],
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Vec<Split<Part>>> {
        let own_bytes = || self.selections.iter().filter_map(|each| each.facts.bytes).sum();
        let total_bytes = self
            .session
            .group
            .get()
            .map_or_else(own_bytes, |group| group.bytes.load(Ordering::Relaxed));
        let planner = Planner {
            params: &self.session.params,
            advice,
            selections: self.selections.len(),
            total_bytes,
            job,
        };
        let mut splits = Vec::new();
        let with_snapshot = self.session.wants_snapshot || self.locks_to_split(advice);
        for number in 0..self.session.databases.len() {
            splits.extend(self.split_database(number, deltas, &planner, with_snapshot)?);
        }
        splits.sort_by_key(|split| split.part.selection);
        Ok(splits)
    }

    fn split_database(
        &self,
        number: usize,
        deltas: &[Delta],
        planner: &Planner<'_>,
        with_snapshot: bool,
    ) -> Result<Vec<Split<Part>>> {
        let (job, mut view) = (planner.job, self.early_view(planner.job)?);
        let is_to_share =
            with_snapshot && self.session.group.get().is_none() && matches!(view, View::Own);
        let is_shared = is_to_share || !matches!(view, View::Own);
        let moments = if is_shared { Moments::Shared } else { Moments::Separate };
        let mut ranges = Vec::new();
        for (index, selection) in
            self.selections.iter().enumerate().filter(|(_, each)| each.database == number)
        {
            let delta = deltas.get(index);
            let Some(selection) = selection.narrowed(delta.map(|delta| delta.rows)) else {
                // Only a pick may be left.
                ranges.extend(
                    delta.and_then(|it| it.pick.as_ref()).map(|_| (index, Range::default())),
                );
                continue;
            };
            let found = self.with_connection(number, &view, job, |connection| {
                planner.ranges(&selection, connection, moments)
            });
            let found =
                found.map_err(|error| error.at(format!("cannot split {}", selection.name())))?;
            ranges.extend(found.into_iter().map(|range| (index, range)));
        }
        let pairs = ranges.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let split_tables: BTreeSet<usize> = pairs.map(|pair| pair[0].0).collect();
        if is_to_share
            && ranges.len() > 1
            && (self.session.wants_snapshot || !split_tables.is_empty())
        {
            view = match self.share_snapshot(number, ranges.len(), job) {
                Err(error) if self.can_do_without(&error) => {
                    self.report_no_snapshot(&error, job);
                    return self.split_database(number, deltas, planner, false);
                }
                shared => shared.map_err(|error| error.key("consistentSnapshot"))?,
            };
        }
        let mut moment_of = BTreeMap::new();
        for index in split_tables {
            moment_of.insert(index, self.moment(index, &view, planner.advice.is_resumable, job)?);
        }
        let (mut splits, mut ranges) = (Vec::new(), ranges.into_iter().peekable());
        while let Some((selection, Range { condition, is_by_pages, bytes })) = ranges.next() {
            let (name, delta) =
                (self.selections[selection].label(condition.as_deref()), deltas.get(selection));
            let condition = match delta.and_then(|delta| delta.condition.as_deref()) {
                Some(is_new) => all_of([Some(is_new), condition.as_deref()]),
                None => condition,
            };
            // The newest rows come last.
            let is_last = ranges.peek().is_none_or(|(next, _)| *next != selection);
            let pick = delta.filter(|_| is_last).and_then(|delta| delta.pick.clone());
            let moment = moment_of.get(&selection).cloned().flatten();
            let part = Part { selection, condition, is_by_pages, view: view.clone(), moment, pick };
            let mut split = Split::new(part, name)
                .with_resource(self.session.databases[number].database().url.address());
            split.size = bytes;
            splits.push(split);
        }
        Ok(splits)
    }
}
