//! Cuts an open log into chunks, and watches the catalogue for what the log does not show.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_arrow_engine::changes::Chunk;
use datax_arrow_engine::{
    ChangeLog, ChunkLimit, Error, ErrorKind, Interruption, JobContext, LogStart, Result, Table,
};

use super::Session;
use crate::changes::{ChunkBuilder, LogReader, LogScan, LoggedTable, Progress};
use crate::connection::Connection;
use crate::schema::{Relation, is_own_table};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// A large catalogue is read no more than one part in so many of the time.
const WATCH_SHARE: u32 = 20;

pub(super) struct Log {
    session: Arc<Session>,
    reader: Box<dyn LogReader>,
    builder: ChunkBuilder,
    tables: Vec<LoggedTable>,
    job: JobContext,
    /// When the last chunk between two transactions has ended, and the bytes of those since.
    window: (Instant, usize),
    watcher: Option<Box<dyn Connection>>,
    next_watch: Instant,
}

impl Log {
    pub fn new(
        session: Arc<Session>,
        reader: Box<dyn LogReader>,
        scans: &[LogScan],
        start: LogStart<'_>,
        job: &JobContext,
    ) -> Self {
        Self {
            session,
            reader,
            builder: ChunkBuilder::new(scans, start),
            tables: scans.iter().map(|scan| scan.table.clone()).collect(),
            job: job.clone(),
            window: (Instant::now(), 0),
            watcher: None,
            next_watch: Instant::now(),
        }
    }

    fn is_redefined(&mut self) -> Result<bool> {
        let (session, start) = (&self.session, Instant::now());
        let is_due = start >= self.next_watch && !session.captured()?.log.logs_definitions();
        if !std::mem::take(&mut self.builder.may_be_redefined) && !is_due {
            return Ok(false);
        }
        let connection = match &mut self.watcher {
            Some(connection) => connection.as_mut(),
            none => none.insert(session.databases[0].database().connect(&self.job)?).as_mut(),
        };
        if !session.patterns.is_empty() {
            let known: BTreeSet<&Table> = self.tables.iter().map(|table| &table.name).collect();
            if chosen_tables(session, connection)?.iter().any(|table| !known.contains(table)) {
                return Ok(true);
            }
        }
        let now = match session.describe(connection) {
            // The next pass will tell what is wrong.
            Err(error) if error.kind() == ErrorKind::Fatal => return Ok(true),
            now => now?,
        };
        self.next_watch = Instant::now() + WATCH_INTERVAL.max(start.elapsed() * WATCH_SHARE);
        let stored = |tables: &[LoggedTable]| serde_json::to_value(tables).map_err(Error::new);
        Ok(now.iter().any(|table| !table.faults.is_empty())
            || stored(&now)? != stored(&self.tables)?)
    }
}

fn chosen_tables(session: &Session, connection: &mut dyn Connection) -> Result<Vec<Table>> {
    let catalog = session.dialect.catalog()?;
    let home = catalog.home(connection)?;
    let is_chosen = session.patterns.matcher(Some(&home))?;
    let mut relations = catalog.relations(connection, None)?;
    relations.retain(|it| {
        it.is_table() && it.kind != Relation::PARTITION && !is_own_table(&it.table.name)
    });
    Ok(relations.into_iter().map(|relation| relation.table).filter(is_chosen).collect())
}

impl ChangeLog for Log {
    fn read(&mut self, limit: ChunkLimit) -> Result<Result<Chunk, Interruption>> {
        let (since, earlier_bytes) = self.window;
        let is_between = loop {
            self.job.check_cancelled()?;
            match self.reader.read(&mut self.builder)? {
                Progress::Interrupted(interruption) => return Ok(Err(interruption)),
                Progress::Barrier => break false,
                Progress::Inside if self.builder.bytes >= 2 * limit.bytes => break false,
                Progress::Inside => {}
                Progress::Between(offset) => {
                    let is_full = earlier_bytes + self.builder.bytes >= limit.bytes;
                    if is_full
                        || offset >= limit.until
                        || limit.time.is_some_and(|it| since.elapsed() >= it)
                    {
                        break true;
                    }
                }
            }
        };
        // Up to an offset, the definitions that were read after it hold.
        if limit.time.is_some() && self.is_redefined()? {
            return Ok(Err(Interruption::Redefined));
        }
        self.window = match is_between {
            true => (Instant::now(), 0),
            false => (since, earlier_bytes + self.builder.bytes),
        };
        let end = is_between.then(|| self.reader.position()).transpose()?;
        Ok(Ok(Chunk { end, ..self.builder.finish(self.reader.as_mut())? }))
    }

    fn acknowledge(&mut self, offset: u64) -> Result<()> {
        self.reader.acknowledge(offset)
    }
}
