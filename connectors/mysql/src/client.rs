//! Commands, and the replies to them.
//!
//! No file is ever opened here. The one thing that a server's request for a file gets is the rows
//! of a `LOAD DATA` that we have just sent.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use datax_arrow_engine::{BATCH_BYTES, Error, Result, Timing};
use mysql_common::constants::{CapabilityFlags, Command, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{Column, CommonOkPacket, OkPacketDeserializer, StmtPacket};
use mysql_common::proto::MyDeserialize;

use super::batching::Batch;
use super::error::{ServerError, garbled};
use super::types::with_raw_bits;
use super::wire::{Wire, take_nullable};

/// An outer error leaves the connection unusable, and an inner one does not.
pub(super) type Answer<T> = Result<Result<T, ServerError>>;

pub(super) struct Client {
    pub wire: Wire,
    pub batch: Option<Batch>,
    pub is_oceanbase: bool,
    /// Whether the server has said all that it had to, and waits for a command.
    is_idle: bool,
}

pub(super) enum Reply {
    Done(Done),
    /// The rows follow.
    Rows(Vec<Column>),
    WantsFile,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Done {
    pub affected_rows: u64,
    /// Counts no further than `u16::MAX`.
    pub warnings: u16,
}

/// A small result, as text.
#[derive(Clone, Default)]
pub(super) struct Listing {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Listing {
    /// The value in the column of that name.
    pub fn get(&self, row: usize, name: &str) -> Option<&str> {
        let is_named = |column: &Column| column.name_str().eq_ignore_ascii_case(name);
        self.rows.get(row)?.get(self.columns.iter().position(is_named)?)?.as_deref()
    }
}

pub(super) struct Statement {
    id: u32,
    pub columns: Vec<Column>,
}

impl Client {
    pub fn new(wire: Wire) -> Self {
        Self { wire, batch: None, is_oceanbase: false, is_idle: true }
    }

    pub fn command(&mut self, command: Command, argument: &[u8]) -> Result<()> {
        if !std::mem::take(&mut self.is_idle) {
            return Err(Error::transient("the connection was left in the middle of a reply"));
        }
        self.wire.command(command as u8, argument)
    }

    /// Sends statements, and reads up to the first one's rows.
    pub fn ask(&mut self, sql: &[u8]) -> Answer<Reply> {
        self.command(Command::COM_QUERY, sql)?;
        self.reply()
    }

    /// Runs statements, drops their rows, and tells how the last one ended.
    pub fn try_run(&mut self, sql: &[u8]) -> Answer<Done> {
        let _timing = Timing::of(without_rows(sql));
        let reply = self.ask(sql)?;
        self.finish(reply)
    }

    pub fn run(&mut self, sql: &str) -> Result<Done> {
        Ok(self.try_run(sql.as_bytes())??)
    }

    /// Reads all that is left of the replies, of which `reply` is the next.
    pub fn finish(&mut self, mut reply: Result<Reply, ServerError>) -> Answer<Done> {
        let mut rows = Vec::new();
        loop {
            let done = match reply {
                Err(server_error) => return Ok(Err(server_error)),
                Ok(Reply::Done(done)) => done,
                Ok(Reply::Rows(_)) => {
                    while self.next_rows(&mut rows, usize::MAX)? {}
                    Done::default()
                }
                Ok(Reply::WantsFile) => return Err(unasked_file()),
            };
            if self.is_idle {
                return Ok(Ok(done));
            }
            reply = self.reply()?;
        }
    }

    /// The rows of the first statement.
    pub fn try_list(&mut self, sql: &str) -> Answer<Listing> {
        if let Some(batch) = &mut self.batch {
            return batch.listings.get(sql);
        }
        let _timing = Timing::of(sql);
        let listing = match self.ask(sql.as_bytes())? {
            Ok(Reply::Rows(columns)) => self.listing(columns)?,
            other => return Ok(self.finish(other)?.map(|_| Listing::default())),
        };
        Ok(self.finish(Ok(Reply::Done(Done::default())))?.map(|_| listing))
    }

    /// The answers to single statements, up to the first that fails, in one round trip.
    pub fn list_each(
        &mut self,
        statements: &[String],
    ) -> Result<Vec<Result<Listing, ServerError>>> {
        let sql = statements.join("\n;");
        let _timing = Timing::of(&sql);
        let (mut answers, mut reply) = (Vec::new(), self.ask(sql.as_bytes())?);
        loop {
            answers.push(match reply {
                Ok(Reply::Rows(columns)) => Ok(self.listing(columns)?),
                Ok(Reply::Done(_)) => Ok(Listing::default()),
                Ok(Reply::WantsFile) => return Err(unasked_file()),
                Err(server_error) => Err(server_error),
            });
            if self.is_idle {
                return Ok(answers);
            }
            reply = self.reply()?;
        }
    }

    fn listing(&mut self, columns: Vec<Column>) -> Result<Listing> {
        let (mut rows, mut spans, mut has_more) = (Vec::new(), Vec::new(), true);
        while has_more {
            has_more = self.next_rows(&mut spans, usize::MAX)?;
            let bytes = self.wire.socket.kept();
            for span in &mut spans {
                let text = |value: Range<usize>| String::from_utf8_lossy(&bytes[value]).into();
                let values = columns.iter().map(|_| Some(take_nullable(bytes, span)?.map(text)));
                rows.push(values.collect::<Option<_>>().ok_or_else(garbled)?);
            }
        }
        Ok(Listing { columns, rows })
    }

    pub fn list(&mut self, sql: &str) -> Result<Listing> {
        Ok(self.try_list(sql)??)
    }

    /// The values of a query that gives one row. A null is empty.
    pub fn row<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        let row = self.list(sql)?.rows.pop().and_then(|row| <[_; N]>::try_from(row).ok());
        Ok(row.ok_or_else(garbled)?.map(Option::unwrap_or_default))
    }

    /// The columns that a statement would give, after the server has checked names and privileges.
    pub fn examine(&mut self, sql: &str) -> Answer<Vec<Column>> {
        if let Some(known) = self.batch.as_ref().and_then(|batch| batch.columns.get(sql)) {
            return Ok(known.clone());
        }
        let columns = match self.prepare(sql)? {
            Ok(statement) => self.close(&statement).map(|()| Ok(statement.columns))?,
            Err(server_error) => Err(server_error),
        };
        if let Some(batch) = &mut self.batch {
            batch.columns.insert(sql.to_owned(), columns.clone());
        }
        Ok(columns)
    }

    pub fn prepare(&mut self, sql: &str) -> Answer<Statement> {
        self.command(Command::COM_STMT_PREPARE, sql.as_bytes())?;
        let packet = self.wire.receive()?;
        let outcome = match ServerError::parse(packet) {
            Some(server_error) => Err(server_error),
            None => {
                let header = parse::<StmtPacket>(packet)?;
                self.columns(header.num_params().into())?;
                let columns = self.columns(header.num_columns().into())?;
                Ok(Statement { id: header.statement_id(), columns })
            }
        };
        self.is_idle = true;
        Ok(outcome)
    }

    /// Its rows come in the binary protocol.
    pub fn execute(&mut self, statement: &Statement) -> Answer<Reply> {
        const ONCE_WITHOUT_CURSOR: [u8; 5] = [0, 1, 0, 0, 0];
        let argument = [&statement.id.to_le_bytes()[..], &ONCE_WITHOUT_CURSOR].concat();
        self.command(Command::COM_STMT_EXECUTE, &argument)?;
        self.reply()
    }

    pub fn close(&mut self, statement: &Statement) -> Result<()> {
        self.command(Command::COM_STMT_CLOSE, &statement.id.to_le_bytes())?;
        self.is_idle = true;
        Ok(())
    }

    pub fn reply(&mut self) -> Answer<Reply> {
        let packet = self.wire.receive()?;
        let count = match *packet {
            [0x00, ..] => {
                let ok: OkPacketDeserializer<'_, CommonOkPacket> = ParseBuf(packet)
                    .parse(CapabilityFlags::CLIENT_PROTOCOL_41)
                    .map_err(|_| garbled())?;
                let ok = ok.into_inner();
                self.is_idle = !ok.status_flags().contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS);
                let done = Done { affected_rows: ok.affected_rows(), warnings: ok.warnings() };
                return Ok(Ok(Reply::Done(done)));
            }
            [0xFB, ..] => return Ok(Ok(Reply::WantsFile)),
            [count @ ..=250] => count.into(),
            [0xFC, low, high] => u16::from_le_bytes([low, high]),
            _ => {
                let server_error = ServerError::parse(packet).ok_or_else(garbled)?;
                self.is_idle = true;
                return Ok(Err(server_error));
            }
        };
        Ok(Ok(Reply::Rows(self.columns(count.into())?)))
    }

    fn columns(&mut self, count: usize) -> Result<Vec<Column>> {
        let mut columns: Vec<Column> =
            (0..count).map(|_| parse(self.wire.receive()?)).collect::<Result<_>>()?;
        if self.is_oceanbase {
            columns = columns.into_iter().map(with_raw_bits).collect();
        }
        if count > 0 {
            let end = self.wire.receive()?;
            if let Some(server_error) = ServerError::parse(end) {
                return Err(server_error.into());
            }
        }
        Ok(columns)
    }

    /// Replaces `rows` with where the next ones are in the socket's buffer: a batch's worth, but at most
    /// `most`. Tells whether more may follow.
    pub fn next_rows(&mut self, rows: &mut Vec<Range<usize>>, most: usize) -> Result<bool> {
        rows.clear();
        self.wire.socket.discard_taken();
        loop {
            let row = self.wire.keep_next()?;
            match &self.wire.socket.kept()[row.clone()] {
                &[0xFE, _, _, low, high] => {
                    let status = StatusFlags::from_bits_truncate(u16::from_le_bytes([low, high]));
                    self.is_idle = !status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS);
                    return Ok(false);
                }
                packet @ [0xFF, ..] => {
                    return Err(ServerError::parse(packet).map_or_else(garbled, Error::from));
                }
                _ => {}
            }
            let start = rows.first().unwrap_or(&row).start;
            let is_full = row.end - start >= BATCH_BYTES || rows.len() + 1 >= most;
            rows.push(row);
            if is_full {
                return Ok(true);
            }
        }
    }
}

/// The server counts a connection that just ends as aborted, and may come to block the host.
impl Drop for Client {
    fn drop(&mut self) {
        self.wire.socket.set_timeout(Some(Duration::ZERO));
        if self.command(Command::COM_QUIT, &[]).is_ok() {
            // Waits a moment for it to hang up, so that the next connection is not one too many.
            let _ = self.wire.receive();
        }
    }
}

pub(super) fn parse<'a, T: MyDeserialize<'a, Ctx = ()>>(packet: &'a [u8]) -> Result<T> {
    ParseBuf(packet).parse(()).map_err(|_| garbled())
}

fn unasked_file() -> Error {
    Error::new("the server asked for a local file, and none is ever sent")
        .help("load the file by a job of its own, not by `LOAD DATA LOCAL` in a statement")
}

/// A statement for the log, which shows no rows.
fn without_rows(sql: &[u8]) -> Cow<'_, str> {
    const VALUES: &[u8] = b" VALUES";
    let start = &sql[..sql.len().min(2000)];
    let end = start.windows(VALUES.len()).position(|word| word == VALUES);
    String::from_utf8_lossy(&start[..end.unwrap_or(start.len())])
}
