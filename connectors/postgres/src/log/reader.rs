//! Sorts the log's messages into the rows of the job's tables.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::RecordBatch;
use datax_arrow_engine::changes::{LogPosition, Operation};
use datax_arrow_engine::{Error, Interruption, Rejection, Result};
use datax_arrow_sql::changes::{ChunkBuilder, LogReader, LogRequest, LogScan, Progress};

use super::catalog::Storage;
use super::messages::{self, Cell, Message, Tuples};
use super::rows::Rows;
use super::stream::{Event, Stream};
use super::{end_other_reader, position, row};
use crate::EPOCH_MICROS;
use crate::protocol::garbled;
use crate::wire::Wire;

pub(crate) struct WalReader {
    stream: Stream,
    name: String,
    tables: Vec<Table>,
    /// By their OIDs.
    numbers: HashMap<u32, usize>,
    tuples: Tuples,
    /// Inside a transaction, where that commits.
    offset: u64,
    /// Set inside a transaction.
    commit_time: Option<i64>,
}

struct Table {
    scan: LogScan,
    identifying: Vec<bool>,
    /// For each column, its place in the log's rows, unless it is newer than those or generated.
    places: Vec<Option<usize>>,
    /// The number of values in those rows.
    width: usize,
    /// Whether one of them may be a column of the job under another name.
    is_renamed: bool,
    rows: Rows,
}

impl WalReader {
    pub fn open(wire: Wire, mut request: LogRequest) -> Result<Self> {
        let start =
            request.positions.iter().min_by_key(|position| position.offset).ok_or_else(garbled)?;
        let connection = request.connection.as_mut();
        end_other_reader(connection, &start.name)?;
        let [money_places] = row(connection, "SELECT scale(0::numeric::money::numeric)")?;
        let money_places = money_places.parse().map_err(|_| garbled())?;
        let (mut tables, mut numbers) = (Vec::new(), HashMap::new());
        for scan in request.tables {
            numbers.insert(Storage::of(&scan.table).oid, tables.len());
            let (identifying, rows) = (scan.identifying_columns(), Rows::new(&scan, money_places));
            tables.push(Table {
                scan,
                identifying,
                places: Vec::new(),
                width: 0,
                is_renamed: false,
                rows,
            });
        }
        Ok(Self {
            stream: Stream::start(wire, &start.name, start.offset)?,
            name: start.name.clone(),
            tables,
            numbers,
            tuples: Tuples::default(),
            offset: start.offset,
            commit_time: None,
        })
    }

    fn progress(&self) -> Progress {
        if self.commit_time.is_some() { Progress::Inside } else { Progress::Between(self.offset) }
    }
}

impl Table {
    fn lay_out(&mut self, columns: &[String]) {
        let LogScan { table, schema, .. } = &self.scan;
        let place = |name: &String| columns.iter().position(|own| own == name);
        self.places = schema.fields().iter().map(|field| place(field.name())).collect();
        self.width = columns.len();
        let known = Storage::of(table).columns;
        self.is_renamed = columns.iter().any(|name| !known.contains_key(name))
            && table
                .columns
                .iter()
                .any(|column| !column.is_unlogged && place(&column.name).is_none());
    }

    /// Adds the change in `tuples`, whose texts are in `bytes`.
    fn push(
        &mut self,
        (number, operation, offset): (usize, Operation, u64),
        (bytes, Tuples { old, new }): (&[u8], &Tuples),
        chunk: &mut ChunkBuilder,
    ) -> Result<()> {
        let Self { identifying, places, rows, width, .. } = self;
        let is_whole =
            |cells: &[Cell], is_due: bool| cells.len() == *width || (cells.is_empty() && !is_due);
        let is_delete = operation == Operation::Delete;
        if !is_whole(old, is_delete) || !is_whole(new, !is_delete) {
            return Err(Error::new("the log has a row that does not fit its table"));
        }
        let text = |cells: &[Cell], column: usize| match cells.get(places[column]?)? {
            Cell::Text(span) => Some(&bytes[span.clone()]),
            Cell::Null | Cell::Unchanged => None,
        };
        let is_unchanged =
            |column: usize| places[column].is_some_and(|place| new[place] == Cell::Unchanged);
        let is_moved = |column: usize| {
            identifying[column] && !is_unchanged(column) && text(old, column) != text(new, column)
        };
        if is_delete || (!old.is_empty() && (0..places.len()).any(is_moved)) {
            let size = rows.push(|column| text(old, column).filter(|_| identifying[column]))?;
            chunk.push(number, if is_delete { operation } else { Operation::OldKey }, offset, size);
        }
        if is_delete {
            return Ok(());
        }
        let size = rows.push(|column| match text(new, column) {
            None if is_unchanged(column) => text(old, column).or_else(|| {
                chunk.omit(number, column);
                None
            }),
            value => value,
        })?;
        chunk.push(number, operation, offset, size);
        Ok(())
    }
}

impl LogReader for WalReader {
    fn read(&mut self, chunk: &mut ChunkBuilder) -> Result<Progress> {
        let bytes = match self.stream.next()? {
            Event::Message(span) => &self.stream.bytes()[span],
            Event::Reached(offset) if self.commit_time.is_none() => {
                self.offset = self.offset.max(offset);
                return Ok(self.progress());
            }
            Event::Reached(_) | Event::Nothing => return Ok(self.progress()),
        };
        let wanted =
            |oid: u32| self.numbers.get(&oid).copied().filter(|it| chunk.wants(*it, self.offset));
        let (oid, operation) = match messages::parse(bytes, &mut self.tuples)? {
            Message::Insert(oid) => (oid, Operation::Insert),
            Message::Update(oid) => (oid, Operation::Update),
            Message::Delete(oid) => (oid, Operation::Delete),
            // All that commits before this one has come, so a chunk can still end here.
            Message::Begin { offset, time } => {
                (self.offset, self.commit_time) = (offset, Some(time));
                return Ok(Progress::Between(offset));
            }
            Message::Commit(end) => {
                let micros =
                    self.commit_time.take().ok_or_else(garbled)?.saturating_add(EPOCH_MICROS);
                chunk.committed_at =
                    UNIX_EPOCH.checked_add(Duration::from_micros(micros.max(0) as u64));
                self.offset = end;
                return Ok(self.progress());
            }
            Message::Relation { oid, columns } => {
                if let Some(number) = self.numbers.get(&oid) {
                    self.tables[*number].lay_out(&columns);
                    chunk.may_be_redefined = true;
                }
                return Ok(self.progress());
            }
            Message::Truncate(oids) => {
                for number in Vec::from_iter(oids.into_iter().filter_map(wanted)) {
                    let size = self.tables[number].rows.push(|_| None)?;
                    chunk.push(number, Operation::Truncate, self.offset, size);
                }
                return Ok(self.progress());
            }
            Message::Other => return Ok(self.progress()),
        };
        let Some(number) = wanted(oid) else { return Ok(Progress::Inside) };
        let table = &mut self.tables[number];
        if table.is_renamed {
            let reload = chunk.reload(
                vec![number],
                self.offset,
                "a column has had another name for a while",
            );
            return Ok(reload.map_or(Progress::Inside, Progress::Interrupted));
        }
        let pushed = table.push((number, operation, self.offset), (bytes, &self.tuples), chunk);
        match pushed {
            Ok(()) => Ok(Progress::Inside),
            Err(error) => {
                let name = &table.scan.table.name;
                Ok(Progress::Interrupted(Interruption::Unreadable(
                    error.at(format!("the table {name}")),
                )))
            }
        }
    }

    fn position(&self) -> Result<LogPosition> {
        Ok(position(&self.name, self.offset))
    }

    fn take_rows(&mut self, table: usize) -> Result<(RecordBatch, Vec<Rejection>)> {
        self.tables[table].rows.take()
    }

    fn acknowledge(&mut self, offset: u64) -> Result<()> {
        self.stream.confirm(offset)
    }
}
