//! Loads the rows of one task, so that a row which the server refuses costs only itself.
//!
//! Rows stream to the server in units, each under a savepoint, and are kept until it has taken the
//! unit. After a refusal the unit is undone and the next is half as long, down to the one row at
//! fault. After a success it is twice as long. Rows keep their order throughout.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use datax_arrow_engine::{Batch, Error, ErrorKind, Input, Rejection, Result, Timing, fail_point};

use super::adapt::Adapter;
use super::kept::kept;
use super::markers::CommitMarkers;
use super::table_commit::PositionCommit;
use crate::connection::{Atomicity, Refusal, Step, Target};

/// A task that is larger than any that the planner makes has no known end. Unless it is marked,
/// it commits in chunks.
const LARGEST_TRANSACTION: usize = 2 << 30;

/// A server's log has more for each row than its values, and for an update has those twice.
const LOGGED_BYTES_PER_ROW: usize = 64;
const LOGGED_COPIES: usize = 2;

/// The outcome of a marked task that has had to commit before its end.
const PARTLY: &str = "partly";

/// Rows as the source gave them, for the reject file, and as the server takes them.
struct Piece {
    source: Batch,
    sendable: RecordBatch,
}

impl Piece {
    fn slice(&self, offset: usize, length: usize) -> Self {
        Self {
            source: self.source.slice(offset, length),
            sendable: self.sendable.slice(offset, length),
        }
    }
}

/// The rows that the server has not yet taken.
struct Backlog<'a, 'input> {
    input: &'a mut Input<'input>,
    adapter: &'a Adapter,
    /// A batch that has come, and has not been looked at.
    first: Option<Batch>,
    /// Whether the rows of `input` follow that.
    has_more: bool,
    pieces: VecDeque<Piece>,
}

impl Backlog<'_, '_> {
    /// Whether there is another row, for which it waits if it must.
    fn has_rows(&mut self) -> Result<bool> {
        while self.pieces.is_empty() {
            let next = match self.first.take() {
                None if self.has_more => self.input.next_batch()?,
                first => first,
            };
            let Some(source) = next else { return Ok(false) };
            let (source, sendable) = self.adapter.sort_out(source, self.input)?;
            self.pieces.extend((source.num_rows() > 0).then_some(Piece { source, sendable }));
        }
        Ok(true)
    }

    /// How many rows like the next ones would take so many `bytes` of a server's log.
    fn rows_in(&self, bytes: usize) -> usize {
        let Some(Piece { source, .. }) = self.pieces.front() else { return 1 };
        (bytes / logged_bytes(1, source.num_bytes() / source.num_rows())).max(1)
    }

    fn take(&mut self, most_rows: usize) -> Result<Option<Piece>> {
        self.has_rows()?;
        Ok(self.pieces.pop_front().map(|piece| match piece.source.num_rows() {
            rows if rows > most_rows => {
                self.pieces.push_front(piece.slice(most_rows, rows - most_rows));
                piece.slice(0, most_rows)
            }
            _ => piece,
        }))
    }
}

/// The rows of one statement.
#[derive(Default)]
struct Unit {
    pieces: Vec<Piece>,
    rows: usize,
    bytes: usize,
}

pub(super) struct Load<'a> {
    pub target: &'a mut dyn Target,
    pub markers: Option<CommitMarkers<'a>>,
    /// An incremental job's, if this is its only task.
    pub position: Option<PositionCommit>,
    /// How many of the target's columns, from the first on, the finished table has.
    pub lasting_columns: usize,
    pub unit_bytes: usize,
    /// Whether a task may run again even if its commit has taken effect.
    pub is_idempotent: bool,
}

impl Load<'_> {
    pub fn run(&mut self, input: &mut Input<'_>, adapter: &Adapter) -> Result<()> {
        let atomicity = self.target.atomicity();
        let longest = if atomicity == Atomicity::None { 1 } else { usize::MAX };
        // The reader may be waiting for another task's, whose writer a transaction would hold up.
        let first = input.next_batch()?;
        let mut backlog =
            Backlog { input, adapter, first, has_more: true, pieces: VecDeque::new() };
        let mut length = longest;
        // A marked task looks for its commit marker even if the source has no rows for it any more.
        let is_whole = self.markers.is_some() || self.position.is_some();
        let mut must_commit = is_whole;
        // Half of it leaves room for rows that are larger than they looked.
        let room =
            self.target.transaction_limit().filter(|_| self.position.is_none()).map(|it| it / 2);
        let mut is_first = true;
        while std::mem::take(&mut must_commit) || backlog.has_rows()? {
            let (mut rows, mut bytes) = (0, 0);
            self.target.transact(Step::Begin)?;
            if is_first && let Some(counts) = self.claim(backlog.input)? {
                self.target.transact(Step::Rollback)?;
                return backlog.input.adopt(&counts);
            }
            if let Some(position) = &self.position {
                position.run(|sql| self.target.query(sql))?;
            }
            while backlog.has_rows()? {
                let most_rows = room.map_or(length, |room| length.min(backlog.rows_in(room / 2)));
                let landed = self.send_next(&mut backlog, most_rows, &mut length)?;
                (rows, bytes, length) =
                    (rows + landed.rows, bytes + landed.bytes, length.min(longest));
                let is_full = match room {
                    Some(room) => logged_bytes(rows, bytes) >= room / 2,
                    None => bytes >= LARGEST_TRANSACTION && !is_whole,
                };
                if atomicity != Atomicity::Savepoints || is_full {
                    break;
                }
            }
            let is_partial = self.markers.is_some() && backlog.has_rows()?;
            self.commit(backlog.input, rows, is_partial)?;
            is_first = false;
        }
        Ok(())
    }

    /// Sends the `given` rows, or else those of `input`, inside a transaction that is open.
    pub fn add(
        &mut self,
        given: Option<Batch>,
        input: &mut Input<'_>,
        adapter: &Adapter,
    ) -> Result<()> {
        let has_more = given.is_none();
        let mut backlog =
            Backlog { input, adapter, first: given, has_more, pieces: VecDeque::new() };
        let mut length = usize::MAX;
        while backlog.has_rows()? {
            self.send_next(&mut backlog, length, &mut length)?;
        }
        Ok(())
    }

    /// Sends up to `most_rows`, and sets the `length` of the next unit. Gives the rows that have landed.
    fn send_next(
        &mut self,
        backlog: &mut Backlog<'_, '_>,
        most_rows: usize,
        length: &mut usize,
    ) -> Result<Unit> {
        match self.send_unit(backlog, most_rows)? {
            (unit, None) => {
                for piece in unit.pieces.iter().filter(|_| backlog.input.is_verified()) {
                    let columns = &self.target.columns()[..self.lasting_columns];
                    backlog.input.expect(&kept(&piece.sendable, columns)?)?;
                }
                *length = length.saturating_mul(2);
                return Ok(unit);
            }
            (Unit { pieces, rows: 1, .. }, Some(Refusal { reason, column })) => {
                backlog
                    .input
                    .reject(&pieces[0].source, vec![Rejection { row: 0, column, reason }])?;
                *length = 1;
            }
            (Unit { rows: 0, .. }, Some(refusal)) => return Err(Error::new(refusal.reason)),
            (unit, Some(_)) => {
                *length = unit.rows / 2;
                for piece in unit.pieces.into_iter().rev() {
                    backlog.pieces.push_front(piece);
                }
            }
        }
        Ok(Unit::default())
    }

    fn send_unit(
        &mut self,
        backlog: &mut Backlog<'_, '_>,
        length: usize,
    ) -> Result<(Unit, Option<Refusal>)> {
        backlog.input.job().check_cancelled()?;
        let has_savepoints = self.target.atomicity() == Atomicity::Savepoints;
        if has_savepoints {
            self.target.transact(Step::Save)?;
        }
        let (mut unit, task) = (Unit::default(), backlog.input.task().id());
        let mut next = || {
            if unit.rows >= length || unit.bytes >= self.unit_bytes {
                return Ok(None);
            }
            Ok(backlog.take(length - unit.rows)?.map(|piece| {
                let records = piece.sendable.clone();
                unit.rows += records.num_rows();
                unit.bytes += piece.source.num_bytes();
                unit.pieces.push(piece);
                records
            }))
        };
        let timing = Timing::of(format_args!("load rows of task {task}"));
        let refusal = self.target.load(&mut std::iter::from_fn(|| next().transpose()))?;
        drop(timing);
        match (has_savepoints, &refusal) {
            (true, None) => self.target.transact(Step::Release)?,
            (true, Some(_)) => self.target.transact(Step::Undo)?,
            (false, Some(_)) => self.target.transact(Step::Rollback)?,
            (false, None) => {}
        }
        Ok((unit, refusal))
    }

    fn claim(&mut self, input: &Input<'_>) -> Result<Option<String>> {
        let Self { markers, target, .. } = self;
        let Some(markers) = markers else { return Ok(None) };
        let outcome = markers.claim_in(&step_of(input), *target)?;
        if outcome.as_deref() == Some(PARTLY) {
            return Err(Error::new(format!(
                "task {} has committed a part of its rows, since the server limits transactions",
                input.task().id()
            ))
            .help("run the job again without `--resume`"));
        }
        Ok(outcome)
    }

    /// If the reply is lost, the rows may be there or not. Only an upsert, or a task that will look
    /// for its commit marker, can then be repeated.
    fn commit(&mut self, input: &Input<'_>, rows: usize, is_partial: bool) -> Result<()> {
        if let Some(markers) = &self.markers {
            let outcome = if is_partial { PARTLY.to_owned() } else { input.counts()? };
            self.target.defer(&markers.settle(&step_of(input), &outcome))?;
        }
        let is_marked = self.markers.is_some() && !is_partial;
        if is_marked { input.will_commit_marked() } else { input.will_commit() }?;
        self.target.transact(Step::Commit).map_err(|error| match error.kind() {
            ErrorKind::Transient if !self.is_idempotent && !is_marked => {
                let task = input.task().id();
                Error::new(format!(
                    "it is not known whether task {task} has committed: {}",
                    error.message()
                ))
                .help("run the job again, which settles that or says what to do")
            }
            _ => error,
        })?;
        fail_point("after-sql-commit");
        input.mark_committed(rows as u64);
        Ok(())
    }
}

fn logged_bytes(rows: usize, bytes: usize) -> usize {
    LOGGED_COPIES * bytes + LOGGED_BYTES_PER_ROW * rows
}

fn step_of(input: &Input<'_>) -> String {
    format!("task {}", input.task().slice())
}
