//! Follows the transactions of the log, and hands on the rows of those that commit.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::RecordBatch;
use datax_arrow_engine::changes::LogPosition;
use datax_arrow_engine::{Error, ErrorKind, Interruption, Rejection, Result};
use datax_arrow_sql::changes::{ChunkBuilder, LogReader, LogRequest, Progress};
use datax_arrow_sql::connection::Connection;

use super::bytes::{Bytes, damaged, inflate};
use super::events::{Event, Events};
use super::layout::{RowsEvent, TableMap};
use super::place::Place;
use super::statements::{self, Name, Statement};
use super::table::Table;
use super::transaction::Transaction;
use crate::error::garbled;
use crate::session::Session;

/// The kinds of events, other than those with rows.
const QUERY: u8 = 2;
const COMMIT: u8 = 16;
const LOAD_DATA: u8 = 18;
const TABLE_MAP: u8 = 19;
const XA_PREPARE: u8 = 38;
const PARTIAL_JSON: u8 = 39;
const MARIADB_BEGIN: u8 = 162;
const COMPRESSED_QUERY: u8 = 165;
/// The server's stop, what a statement needs beside its text, comments, and the ids of transactions.
const WITHOUT_ROWS: [u8; 19] =
    [3, 5, 9, 11, 13, 14, 17, 28, 29, 33, 34, 35, 36, 37, 42, 160, 161, 163, 164];
/// The flag of an event that a replica may pass over.
const IGNORABLE: u16 = 0x80;

pub(crate) struct BinlogReader {
    events: Events,
    connection: Box<dyn Connection>,
    state: State,
}

struct State {
    name: String,
    tables: Vec<Table>,
    /// By their names, in lower case if the server `folds_names`.
    numbers: HashMap<Vec<u8>, usize>,
    folds_names: bool,
    /// The job's tables in this transaction, by the ids of their maps.
    mapped: HashMap<u64, usize>,
    open: Transaction,
    is_in_transaction: bool,
    /// That of the open transaction, if it is an XA one.
    xa_id: String,
    /// Each with its id and its start, oldest first.
    prepared: Vec<(String, Place, Transaction)>,
    /// One that has committed, with the offset of that.
    replayed: Option<(Transaction, u64)>,
    /// The kind and the table of the event in `body`, while that waits for the next chunk.
    waiting: Option<(u8, usize)>,
    body: Vec<u8>,
    /// The last one between two transactions.
    place: Place,
}

impl BinlogReader {
    pub fn open(mut session: Session, request: LogRequest) -> Result<Self> {
        let mut starts = Vec::new();
        for position in &request.positions {
            let start = Place::to_go_on_from(position)?;
            starts.push((start.offset()?, start, position.name.clone()));
        }
        let (_, start, name) =
            starts.into_iter().min_by_key(|(offset, ..)| *offset).ok_or_else(garbled)?;
        let [home, folding] = session.client.row("SELECT DATABASE(), @@lower_case_table_names")?;
        let (mut tables, mut numbers, folds_names) = (Vec::new(), HashMap::new(), folding != "0");
        for (number, scan) in request.tables.iter().enumerate() {
            let table = Table::new(number, scan, &home, &mut session)?;
            numbers.insert(folded(table.name.as_bytes(), folds_names).into_owned(), number);
            tables.push(table);
        }
        let events = Events::start(session.client, start)?;
        let state = State {
            name,
            tables,
            numbers,
            folds_names,
            mapped: HashMap::new(),
            open: Transaction::default(),
            is_in_transaction: false,
            xa_id: String::new(),
            prepared: Vec::new(),
            replayed: None,
            waiting: None,
            body: Vec::new(),
            place: events.place.clone(),
        };
        Ok(Self { events, connection: request.connection, state })
    }

    fn advance(&mut self, chunk: &mut ChunkBuilder) -> Result<Progress> {
        if self.state.replayed.is_some() {
            match self.state.replay(chunk)? {
                Progress::Inside => {}
                other => return Ok(other),
            }
        } else if let Some(event) = self.events.next()?
            && let Some(interruption) = self.state.take(&event, chunk)?
        {
            return Ok(Progress::Interrupted(interruption));
        }
        // The next transaction is known by the place at which it starts.
        if self.state.is_in_transaction || self.state.replayed.is_some() || !self.events.can_stop()
        {
            return Ok(Progress::Inside);
        }
        let (own, now) = (&mut self.state.place, &self.events.place);
        own.file.clone_from(&now.file);
        (own.at, own.file_time) = (now.at, now.file_time);
        own.offset().map(Progress::Between)
    }
}

fn folded(name: &[u8], folds: bool) -> Cow<'_, [u8]> {
    if folds {
        String::from_utf8_lossy(name).to_lowercase().into_bytes().into()
    } else {
        name.into()
    }
}

impl State {
    fn is_own(&self, database: &[u8], table: usize) -> bool {
        folded(database, self.folds_names)
            == folded(self.tables[table].database.as_bytes(), self.folds_names)
    }

    fn find(&self, database: &[u8], table: &[u8]) -> Option<usize> {
        self.numbers
            .get(&*folded(table, self.folds_names))
            .copied()
            .filter(|number| self.is_own(database, *number))
    }

    fn take(
        &mut self,
        event: &Event<'_>,
        chunk: &mut ChunkBuilder,
    ) -> Result<Option<Interruption>> {
        let Event { kind, body, .. } = *event;
        match kind {
            _ if let Some(id) = RowsEvent::table_id(kind, body) => {
                self.mapped.get(&id).map_or(Ok(()), |table| self.open.push(kind, *table, body))?;
            }
            TABLE_MAP => {
                let map = TableMap::parse(body).ok_or_else(damaged)?;
                self.mapped.remove(&map.id);
                if let Some(table) = self.find(map.database, map.table) {
                    self.mapped.insert(map.id, table);
                    self.open.push(kind, table, map.columns)?;
                }
            }
            PARTIAL_JSON => {
                let table = self.mapped.get(&Bytes(body).number(6).ok_or_else(damaged)?);
                table.map_or(Ok(()), |table| self.open.push(kind, *table, &[]))?;
            }
            QUERY | COMPRESSED_QUERY | LOAD_DATA => {
                let (database, sql) = query(kind, body).ok_or_else(damaged)?;
                return self.run(&sql, database, event.time, chunk);
            }
            // The first flag says that one statement follows, and no commit.
            MARIADB_BEGIN => self.begin(body.get(12).ok_or_else(damaged)? & 1 == 0),
            COMMIT => self.commit_open(event.time, chunk)?,
            XA_PREPARE if body.first() == Some(&1) => self.commit_open(event.time, chunk)?,
            XA_PREPARE => {
                let (id, transaction) =
                    (std::mem::take(&mut self.xa_id), std::mem::take(&mut self.open));
                self.prepared.push((id, self.place.clone(), transaction));
                self.is_in_transaction = false;
            }
            _ if WITHOUT_ROWS.contains(&kind) || event.flags & IGNORABLE != 0 => {}
            _ if !self.wants_any(chunk)? => {}
            _ => {
                return Err(Error::new(format!(
                    "the log has an event of the kind {kind}, which may stand for lost changes"
                )));
            }
        }
        Ok(None)
    }

    fn wants_any(&self, chunk: &ChunkBuilder) -> Result<bool> {
        let offset = self.place.offset()?;
        Ok((0..self.tables.len()).any(|table| chunk.wants(table, offset)))
    }

    /// What a crash of the server has left without a commit is dropped here.
    fn begin(&mut self, has_commit: bool) {
        (self.open, self.is_in_transaction) = (Transaction::default(), has_commit);
        self.mapped.clear();
    }

    fn commit_open(&mut self, time: u32, chunk: &mut ChunkBuilder) -> Result<()> {
        let transaction = std::mem::take(&mut self.open);
        self.commit(transaction, time, chunk)
    }

    fn commit(
        &mut self,
        mut transaction: Transaction,
        time: u32,
        chunk: &mut ChunkBuilder,
    ) -> Result<()> {
        self.is_in_transaction = false;
        if !transaction.is_empty() {
            transaction.rewind()?;
            self.replayed = Some((transaction, self.place.offset()?));
            chunk.committed_at = Some(UNIX_EPOCH + Duration::from_secs(time.into()));
        }
        Ok(())
    }

    fn take_prepared(&mut self, id: &str) -> Option<Transaction> {
        let found = self.prepared.iter().position(|(own, ..)| own == id);
        found.map(|at| self.prepared.remove(at).2)
    }

    /// `home` is the database that the statement's bare names are in.
    fn run(
        &mut self,
        sql: &[u8],
        home: &[u8],
        time: u32,
        chunk: &mut ChunkBuilder,
    ) -> Result<Option<Interruption>> {
        let (text, offset) = (String::from_utf8_lossy(sql), self.place.offset()?);
        let find = |state: &Self, Name { database, table }: &Name| {
            state.find(database.as_ref().map_or(home, |it| it.as_bytes()), table.as_bytes())
        };
        let all = 0..self.tables.len();
        let mut changed =
            match if sql == b"BEGIN" { Statement::Begin } else { statements::parse(&text) } {
                Statement::Truncate(name) => {
                    let table = find(self, &name);
                    table.map_or(Ok(()), |table| self.open.push(QUERY, table, &[]))?;
                    if !self.is_in_transaction {
                        self.commit_open(time, chunk)?;
                    }
                    Vec::new()
                }
                Statement::Defines(names) => {
                    chunk.may_be_redefined = true;
                    names.iter().filter_map(|name| find(self, name)).collect()
                }
                Statement::XaCommit(id) => {
                    let transaction = self.take_prepared(&id);
                    let is_known = transaction.is_some();
                    self.commit(transaction.unwrap_or_default(), time, chunk)?;
                    let reason = "an XA transaction from before the snapshot has committed";
                    return Ok(chunk.reload(all.collect(), offset, reason).filter(|_| !is_known));
                }
                Statement::DropsDatabase(name) => {
                    all.clone().filter(|table| self.is_own(name.as_bytes(), *table)).collect()
                }
                Statement::Writes(words) => {
                    let is_own =
                        |name: &[u8]| all.clone().take(1).any(|table| self.is_own(name, table));
                    if (is_own(home) || words.iter().any(|word| is_own(word.as_bytes())))
                        && self.wants_any(chunk)?
                    {
                        return Err(Error::new(
                            "a session has logged a statement in place of its rows",
                        )
                        .help("keep `binlog_format` at ROW in every session"));
                    }
                    return Ok(None);
                }
                other => return self.transact(other, time, chunk).map(|()| None),
            };
        // The client's encoding may hide a name.
        if matches!(text, Cow::Owned(_)) {
            changed.extend(all.filter(|table| !self.tables[*table].name.is_ascii()));
        }
        Ok(chunk.reload(
            changed,
            offset,
            "a statement has changed it, and the log does not say how",
        ))
    }

    fn transact(
        &mut self,
        statement: Statement,
        time: u32,
        chunk: &mut ChunkBuilder,
    ) -> Result<()> {
        match statement {
            Statement::Begin => self.begin(true),
            Statement::Commit => self.commit_open(time, chunk)?,
            Statement::Rollback => self.begin(false),
            Statement::Savepoint(name) => self.open.save(name),
            Statement::RollbackTo(name) => self.open.roll_back_to(&name)?,
            Statement::XaEnd(id) => self.xa_id = id,
            Statement::XaRollback(id) => {
                self.take_prepared(&id);
                self.begin(false);
            }
            _ => {}
        }
        Ok(())
    }

    /// Hands on one event of the transaction that has committed.
    fn replay(&mut self, chunk: &mut ChunkBuilder) -> Result<Progress> {
        let Some((transaction, offset)) = &mut self.replayed else { return Ok(Progress::Inside) };
        let (kind, number) =
            self.waiting.take().map_or_else(|| transaction.pop(&mut self.body), Ok)?;
        let (table, offset) = (&mut self.tables[number], *offset);
        let progress = match kind {
            _ if !chunk.wants(number, offset) => Ok(Progress::Inside),
            TABLE_MAP => table.lay_out(&self.body).map(|()| Progress::Inside),
            QUERY => table.truncate(offset, chunk),
            PARTIAL_JSON => Err(Error::new("a session has logged only a part of a JSON value")
                .help("keep `binlog_row_value_options` empty in every session")),
            _ => RowsEvent::parse(kind, &self.body)
                .ok_or_else(damaged)
                .and_then(|event| table.push(&event, offset, chunk)),
        };
        let progress = progress.map_err(|error| error.at(format!("the table {}", table.name)))?;
        if let Progress::Barrier = progress {
            self.waiting = Some((kind, number));
        } else if transaction.is_empty() {
            self.replayed = None;
        }
        Ok(progress)
    }
}

/// The default database and the text of a statement.
fn query(kind: u8, body: &[u8]) -> Option<(&[u8], Cow<'_, [u8]>)> {
    let mut body = Bytes(body);
    let (_thread_and_time, name_length, _error) = (body.take(8)?, body.number(1)?, body.take(2)?);
    let settings_length = body.number(2)? as usize;
    // That of `LOAD DATA` also says where its file is named.
    body.take(settings_length + if kind == LOAD_DATA { 13 } else { 0 })?;
    let (database, _) = (body.take(name_length as usize)?, body.take(1)?);
    Some((database, if kind == COMPRESSED_QUERY { inflate(body.0)?.into() } else { body.0.into() }))
}

impl LogReader for BinlogReader {
    fn read(&mut self, chunk: &mut ChunkBuilder) -> Result<Progress> {
        match self.advance(chunk) {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                let Place { file, at, .. } = &self.state.place;
                Ok(Progress::Interrupted(Interruption::Unreadable(
                    error.at(format!("the log after {file}:{at}")),
                )))
            }
            progress => progress,
        }
    }

    fn position(&self) -> Result<LogPosition> {
        let State { name, place, prepared, .. } = &self.state;
        place.position(name, prepared.first().map_or(place, |(_, start, _)| start))
    }

    fn take_rows(&mut self, table: usize) -> Result<(RecordBatch, Vec<Rejection>)> {
        self.state.tables[table].rows.take(self.connection.as_mut())
    }

    /// The server drops its files by their age alone.
    fn acknowledge(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}
