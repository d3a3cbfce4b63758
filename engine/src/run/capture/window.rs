//! The changes between two commits of the target. A window ends only where a transaction of the source does.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::log_rows::{self, Sequence};
use super::mirror_rows;
use super::survey::StoredTable;
use crate::changes::position::TablePosition;
use crate::changes::{Chunk, LogPosition, Operation};
use crate::convert::Conventions;
use crate::run::attempt::Attempt;
use crate::run::channel::Channel;
use crate::run::counters::Ledger;
use crate::run::dirty::{AttemptRejects, DirtyRows};
use crate::run::epoch::Epoch;
use crate::run::pipeline::{Captured, Flow};
use crate::run::task::Task;
use crate::run::throttle::{Limiter, Throttle};
use crate::run::{Input, Output, recovery};
use crate::tally::Tally;
use crate::{
    Applied, ChangeReport, Error, ErrorKind, Guarantee, Interruption, JobContext, Packed,
    Published, Records, Report, Result, Transform, fail_point, in_parallel,
};

/// How often a target commits its changes, and how often only a position, so that the source can drop its log.
struct Pace {
    changes: Duration,
    position: Duration,
}

const OF_TRANSACTIONS: Pace = Pace { changes: Duration::ZERO, position: Duration::from_secs(10) };
/// Each commit leaves new files, and may rewrite old ones.
const OF_FILES: Pace =
    Pace { changes: Duration::from_secs(10), position: Duration::from_secs(300) };
/// While it catches up, such a target commits after so many changes.
const CHANGES_IN_FILES: u64 = 20_000_000;

struct Table {
    stored: StoredTable,
    position: TablePosition,
    stored_at: Option<Instant>,
    job: JobContext,
    is_changed: bool,
    ledger: Ledger,
    /// Of a log of changes.
    receipts: Vec<Packed>,
    sequence: Sequence,
}

pub(super) struct Window<'a> {
    pub epoch: &'a Epoch<'a>,
    flows: &'a [Flow],
    dirty: &'a DirtyRows,
    limiter: Limiter,
    tables: Vec<Table>,
    rejects: Vec<AttemptRejects<'a>>,
    counts: ChangeReport,
    commits: u64,
    committed_at: Option<Instant>,
    /// When the source has committed the oldest change that waits for the next commit.
    pub waiting_since: Option<SystemTime>,
    /// Whether all tables have been committed at one position.
    pub has_been_level: bool,
}

/// What a table's changes pass on their way to its writer.
pub(super) struct Route<'a, 'window> {
    pub flow: &'a Flow,
    pub captured: &'a Captured,
    /// The job's own, without the one that makes a log of a snapshot.
    pub transforms: &'a [Box<dyn Transform>],
    pub name: String,
    entry: usize,
    job: &'a JobContext,
    ledger: &'a Ledger,
    limiter: &'a Limiter,
    epoch: &'a Epoch<'a>,
    dirty: &'window DirtyRows,
    rejects: &'a mut Vec<AttemptRejects<'window>>,
}

impl Route<'_, '_> {
    pub fn conventions(&self) -> &Arc<Conventions> {
        self.job.conventions()
    }

    /// Has `send` fill a channel, and then `take` empty it.
    pub fn through<T>(
        &mut self,
        send: impl FnOnce(&mut Output<'_>) -> Result<()>,
        take: impl FnOnce(&mut Input<'_>) -> Result<T>,
    ) -> Result<T> {
        let Self { flow, entry, job, ledger, limiter, epoch, .. } = *self;
        let task = Task {
            id: entry,
            slice: 0,
            job,
            ledger,
            dirty: self.dirty.attempt(),
            channel: Channel::new(usize::MAX / 2),
            attempt: Attempt::new(&epoch.journal, entry, Guarantee::Staged, false),
        };
        let throttle =
            Throttle { job: limiter, channel: Limiter::new(epoch.setup.settings.channel_rate) };
        let transforms = self.transforms;
        let mut output =
            Output { task: &task, schema: &flow.delivered, transforms, throttle, room: None };
        let outcome = send(&mut output).and_then(|()| {
            task.channel.finish();
            take(&mut Input { task: &task, converter: &flow.converter, exhausted: false })
        });
        self.rejects.extend(task.dirty.hand_to(self.dirty));
        outcome
    }
}

impl<'a> Window<'a> {
    pub fn new(
        epoch: &'a Epoch<'a>,
        flows: &'a [Flow],
        stored: Vec<StoredTable>,
        dirty: &'a DirtyRows,
    ) -> Result<Self> {
        let mut tables = Vec::new();
        for (entry, mut stored) in stored.into_iter().enumerate() {
            tables.push(Table {
                position: stored
                    .position
                    .take()
                    .ok_or_else(|| Error::new("a table has no position"))?,
                stored,
                stored_at: None,
                job: epoch.context_of(entry),
                is_changed: false,
                ledger: Ledger::default(),
                receipts: Vec::new(),
                sequence: Sequence::default(),
            });
        }
        let mut window = Self {
            epoch,
            flows,
            dirty,
            limiter: Limiter::new(epoch.setup.job_rate()),
            tables,
            rejects: Vec::new(),
            counts: ChangeReport::default(),
            commits: 0,
            committed_at: None,
            waiting_since: None,
            has_been_level: false,
        };
        window.void_rows_before_reloads()?;
        Ok(window)
    }

    fn void_rows_before_reloads(&mut self) -> Result<()> {
        for entry in 0..self.tables.len() {
            let position = &mut self.tables[entry].position;
            if std::mem::take(&mut position.lacks_truncate) {
                let (offset, writer) = (position.log.offset, &*self.epoch.pipelines[entry].writer);
                let receipt = log_rows::write_truncate(&mut self.route(entry)?, offset, writer)?;
                self.tables[entry].receipts.push(receipt);
                self.tables[entry].is_changed = true;
            }
        }
        Ok(())
    }

    pub fn positions(&self) -> Vec<LogPosition> {
        self.tables.iter().map(|table| table.position.log.clone()).collect()
    }

    /// No table needs the log before this.
    pub fn stored_offset(&self) -> u64 {
        self.tables.iter().map(|table| table.position.log.offset).min().unwrap_or(0)
    }

    fn is_transactional(&self) -> bool {
        self.epoch.pipelines[0].mirror().is_some_and(|mirror| mirror.is_transactional())
    }

    /// A transformer may have dropped the rows or the columns that a cascade goes by.
    pub fn can_cascade(&self) -> bool {
        self.is_transactional() && !self.epoch.pipelines[0].has_transformers()
    }

    fn route(&mut self, entry: usize) -> Result<Route<'_, 'a>> {
        let (pipeline, flow, table) =
            (&self.epoch.pipelines[entry], &self.flows[entry], &self.tables[entry]);
        let own = flow.transforms.len() - usize::from(pipeline.mirror().is_none());
        let of_table = pipeline.table_name().map(|name| format!(" of {name}")).unwrap_or_default();
        Ok(Route {
            flow,
            captured: pipeline
                .captured
                .as_ref()
                .ok_or_else(|| Error::new("the table has no log"))?,
            transforms: &flow.transforms[..own],
            name: format!("the changes{of_table} after {}", table.position.log.label),
            entry,
            job: &table.job,
            ledger: &table.ledger,
            limiter: &self.limiter,
            epoch: self.epoch,
            dirty: self.dirty,
            rejects: &mut self.rejects,
        })
    }

    pub fn apply(&mut self, chunk: &Chunk) -> Result<Option<Interruption>> {
        let (epoch, mut cascading) = (self.epoch, Vec::new());
        for (entry, changes) in &chunk.tables {
            let (pipeline, mut sequence) = (&epoch.pipelines[*entry], self.tables[*entry].sequence);
            let route = &mut self.route(*entry)?;
            let outcome = match pipeline.mirror() {
                Some(mirror) => mirror_rows::apply(route, changes, mirror)?.map(|keys| {
                    cascading.extend(keys.into_iter().map(|keys| (*entry, mirror, keys)));
                }),
                None => log_rows::write(route, changes, &mut sequence, &*pipeline.writer)?
                    .map(|receipt| self.tables[*entry].receipts.push(receipt)),
            };
            if let Err(reason) = outcome {
                return Ok(Some(Interruption::Reload(vec![*entry], reason.to_owned())));
            }
            let table = &mut self.tables[*entry];
            (table.is_changed, table.position.is_empty, table.sequence) = (true, false, sequence);
            self.count(&changes.operations);
        }
        for (entry, mirror, keys) in cascading {
            let children = chunk.cascades.iter().map(|cascade| cascade.child);
            if let Applied::Impossible =
                mirror.cascade(&keys, &chunk.cascades, &self.tables[entry].job)?
            {
                let reason = "the target cannot follow a foreign key as the source has".to_owned();
                return Ok(Some(Interruption::Reload(children.collect(), reason)));
            }
            children.for_each(|child| self.tables[child].is_changed = true);
        }
        self.waiting_since =
            self.waiting_since.or(chunk.committed_at.filter(|_| !chunk.tables.is_empty()));
        fail_point("changes-applied");
        Ok(None)
    }

    fn count(&mut self, operations: &[Operation]) {
        for operation in operations {
            match operation {
                Operation::Insert => self.counts.inserts += 1,
                Operation::Update => self.counts.updates += 1,
                Operation::Delete | Operation::CascadingDelete => self.counts.deletes += 1,
                Operation::Truncate => self.counts.truncates += 1,
                Operation::OldKey => {}
            }
        }
    }

    /// All up to `end` has been applied. With `is_goal`, every table stores that.
    pub fn commit_if_due(
        &mut self,
        end: &LogPosition,
        is_goal: bool,
        report: &mut Report,
    ) -> Result<()> {
        let pace = if self.is_transactional() { OF_TRANSACTIONS } else { OF_FILES };
        let is_past =
            |last: Option<Instant>, interval| last.is_none_or(|at| at.elapsed() >= interval);
        let is_due = match self.has_been_level || self.is_transactional() {
            true => is_past(self.committed_at, pace.changes),
            false => self.counts.count() >= CHANGES_IN_FILES,
        };
        let must_store = |table: &Table| {
            let (own, is_new) = (table.position.log.offset, table.stored_at.is_none());
            let is_behind = own < end.offset || (own == end.offset && is_new);
            table.is_changed || (is_behind && (is_goal || is_past(table.stored_at, pace.position)))
        };
        let due: Vec<usize> =
            (0..self.tables.len()).filter(|at| must_store(&self.tables[*at])).collect();
        if (is_due || is_goal) && !due.is_empty() {
            self.commit(&due, end, report)?;
        }
        self.has_been_level |= is_goal;
        Ok(())
    }

    fn commit(&mut self, due: &[usize], end: &LogPosition, report: &mut Report) -> Result<()> {
        let tally: Tally = self.tables.iter().map(|table| *table.ledger.tally()).sum();
        let mut total = report.records;
        total += tally.records();
        self.dirty.check_share(total)?;
        self.commits += 1;
        let mut jobs = Vec::new();
        for &entry in due {
            let table = &mut self.tables[entry];
            if table.position.log.offset < end.offset {
                table.position.log = end.clone();
            }
            let run = format!("{}.{}", table.job.run_key(), self.commits);
            let advance = Some(Arc::new(table.stored.advance(&run, &table.position)?));
            table.stored.last_run = Some(run);
            let job = JobContext { advance, ..table.job.uncancellable() };
            self.epoch.pipelines[entry].mirror().map_or(Ok(()), |mirror| mirror.seal(&job))?;
            jobs.push((entry, job));
        }
        fail_point("changes-sealed");
        let at_once = if self.is_transactional() { 1 } else { self.epoch.setup.context.channels() };
        let published = in_parallel(&jobs, at_once, |(entry, job)| self.commit_table(*entry, job))?;
        fail_point("changes-committed");
        if self.epoch.journal.is_stored() {
            recovery::start_afresh(self.epoch)?;
        }
        self.rejects.drain(..).try_for_each(AttemptRejects::keep)?;
        for (&entry, published) in due.iter().zip(published) {
            self.add_to(report, entry, published);
        }
        let (counts, total) =
            (std::mem::take(&mut self.counts), report.changes.get_or_insert_default());
        total.inserts += counts.inserts;
        total.updates += counts.updates;
        total.deletes += counts.deletes;
        total.truncates += counts.truncates;
        total.position.clone_from(&end.label);
        if self.waiting_since.take().is_some() {
            self.committed_at = Some(Instant::now());
        }
        Ok(())
    }

    fn commit_table(&self, entry: usize, job: &JobContext) -> Result<Published> {
        let pipeline = &self.epoch.pipelines[entry];
        match pipeline.mirror() {
            Some(mirror) => mirror.commit(job),
            None => pipeline
                .writer
                .commit(&pipeline.writer.seal(&self.tables[entry].receipts, job)?, job),
        }
    }

    fn add_to(&mut self, report: &mut Report, entry: usize, published: Published) {
        /// A job that follows its source would list ever more.
        const MOST_LISTED_FILES: usize = 10_000;
        let table = &mut self.tables[entry];
        (table.is_changed, table.stored_at) = (false, Some(Instant::now()));
        table.receipts.clear();
        let tally = std::mem::take(&mut *table.ledger.tally());
        let records = Records { committed: tally.records().written, ..tally.records() };
        report.records += records;
        report.bytes += tally.received_bytes;
        for (name, count) in tally.under_datax_names(Duration::MAX) {
            *report.counters.entry(name).or_default() += count;
        }
        if let Some(name) = self.epoch.pipelines[entry].table_name() {
            let own = report.table(&name);
            own.records += records;
            own.bytes += tally.received_bytes;
        }
        report.progress = 1.0;
        report.files.extend(published.files);
        report.files.drain(..report.files.len().saturating_sub(MOST_LISTED_FILES));
    }

    /// Drops what has not been committed. The dirty rows that have failed the job are kept.
    pub fn roll_back(&mut self, error: Option<&Error>) {
        for (pipeline, table) in self.epoch.pipelines.iter().zip(&self.tables) {
            let job = table.job.uncancellable().without_outage_timeout();
            match pipeline.mirror() {
                Some(mirror) => mirror.roll_back(&job),
                None => {
                    if let Err(error) = pipeline.writer.abort(&table.receipts, &job) {
                        job.warn(format!("could not remove staged data: {}", error.message()));
                    }
                }
            }
        }
        if error.is_some_and(|error| error.kind() == ErrorKind::Fatal) {
            if let Err(error) = self.rejects.drain(..).try_for_each(AttemptRejects::keep) {
                self.epoch.setup.context.warn(error.message());
            }
            return;
        }
        let dirty = self.tables.iter().map(|table| table.ledger.tally().records().dirty).sum();
        self.dirty.attempt().withdraw(dirty);
    }
}
