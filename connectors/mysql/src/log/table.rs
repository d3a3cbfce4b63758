//! One of the job's tables, and how the log's events become its changes.

use datax_arrow_engine::changes::Operation;
use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::changes::{ChunkBuilder, LogScan, Progress};

use super::bytes::{Bytes, damaged};
use super::layout::{Layout, RowsEvent, has_bit};
use super::rows::Rows;
use crate::session::Session;

pub(super) struct Table {
    number: usize,
    pub database: String,
    pub name: String,
    pub rows: Rows,
    identifying: Vec<bool>,
    /// The last map that has come, and what it says.
    map: Vec<u8>,
    mapped: Option<Mapped>,
}

struct Mapped {
    layout: Layout,
    /// For each column, its place in the log's rows. `None` if one had another type then.
    places: Option<Vec<Option<usize>>>,
}

type Cells<'a> = Vec<Option<&'a [u8]>>;

impl Table {
    pub fn new(number: usize, scan: &LogScan, home: &str, session: &mut Session) -> Result<Self> {
        Ok(Self {
            number,
            database: scan.table.name.schema.as_deref().unwrap_or(home).to_owned(),
            name: scan.table.name.name.clone(),
            rows: Rows::new(scan, session)?,
            identifying: scan.identifying_columns(),
            map: Vec::new(),
            mapped: None,
        })
    }

    /// Every statement sends the map again.
    pub fn lay_out(&mut self, map: &[u8]) -> Result<()> {
        if self.map != map {
            let layout = Layout::parse(map).ok_or_else(damaged)?;
            if layout.names.len() != layout.columns.len() {
                return Err(Error::new("the log does not name its columns")
                    .help("SET GLOBAL binlog_row_metadata = 'FULL'"));
            }
            self.mapped = Some(Mapped { places: self.rows.places_in(&layout), layout });
            self.map = map.to_vec();
        }
        Ok(())
    }

    pub fn truncate(&mut self, offset: u64, chunk: &mut ChunkBuilder) -> Result<Progress> {
        if chunk.must_end_before(self.number, offset, true, false) {
            return Ok(Progress::Barrier);
        }
        chunk.push(self.number, Operation::Truncate, offset, self.rows.push(|_| None)?);
        Ok(Progress::Inside)
    }

    /// Adds all rows of `event`, or none if the chunk has to end before them.
    pub fn push(
        &mut self,
        event: &RowsEvent<'_>,
        offset: u64,
        chunk: &mut ChunkBuilder,
    ) -> Result<Progress> {
        let Self { number, rows, identifying, mapped, .. } = self;
        let (number, Mapped { layout, places }) = (*number, mapped.as_ref().ok_or_else(damaged)?);
        let Some(places) = places else {
            let reload =
                chunk.reload(vec![number], offset, "a column has had another type for a while");
            return Ok(reload.map_or(Progress::Inside, Progress::Interrupted));
        };
        if event.width != layout.columns.len() {
            return Err(damaged());
        }
        let key = || {
            places.iter().zip(&*identifying).filter_map(|(place, is_key)| place.filter(|_| *is_key))
        };
        let has_new_rows = event.operation != Operation::Delete;
        if key().any(|place| !has_bit(event.old, place))
            || (has_new_rows && places.iter().flatten().any(|place| !has_bit(event.new, *place)))
        {
            return Err(Error::new("a session has logged only some columns of a row")
                .help("keep `binlog_row_image` at FULL in every session"));
        }
        let (is_insert, is_update) =
            (event.operation == Operation::Insert, event.operation == Operation::Update);
        let mut must_end = chunk.must_end_before(number, offset, is_insert, is_update);
        if is_update && !must_end && chunk.must_end_before(number, offset, true, false) {
            must_end = updates_any(layout, event, &Vec::from_iter(key()))?;
        }
        if must_end {
            return Ok(Progress::Barrier);
        }
        let mut operation = event.operation;
        if event.checks_foreign_keys && is_update && !chunk.watched_columns(number).is_empty() {
            let place =
                |name: &String| layout.names.iter().position(|own| own.eq_ignore_ascii_case(name));
            let watched = Vec::from_iter(chunk.watched_columns(number).iter().filter_map(place));
            if updates_any(layout, event, &watched)?
                && let Some(reload) = chunk.reload_below(number, offset)
            {
                return Ok(Progress::Interrupted(reload));
            }
        } else if event.checks_foreign_keys && !has_new_rows {
            operation = match chunk.checked_delete(number, offset) {
                Ok(operation) => operation,
                Err(reload) => return Ok(Progress::Interrupted(reload)),
            };
        }
        each_row(layout, event, |old, new| {
            let mut push = |cells: &Cells<'_>, operation, is_whole: bool| {
                let place =
                    |column: usize| places[column].filter(|_| is_whole || identifying[column]);
                let size = rows.push(|column| {
                    Some((cells[place(column)?]?, &layout.columns[place(column)?]))
                })?;
                chunk.push(number, operation, offset, size);
                Ok::<_, Error>(())
            };
            if is_update && key().any(|place| old[place] != new[place]) {
                push(old, Operation::OldKey, false)?;
            }
            push(if has_new_rows { new } else { old }, operation, has_new_rows)
        })?;
        Ok(Progress::Inside)
    }
}

/// Shows `take` the old and the new values of each row. Those that the event lacks are empty.
fn each_row(
    layout: &Layout,
    event: &RowsEvent<'_>,
    mut take: impl FnMut(&Cells<'_>, &Cells<'_>) -> Result<()>,
) -> Result<()> {
    let (mut rest, mut old, mut new) = (Bytes(&event.rows), Vec::new(), Vec::new());
    while !rest.0.is_empty() {
        if event.operation != Operation::Insert {
            layout.take_row(&mut rest, event.old, &mut old).ok_or_else(damaged)?;
        }
        if event.operation != Operation::Delete {
            layout.take_row(&mut rest, event.new, &mut new).ok_or_else(damaged)?;
        }
        take(&old, &new)?;
    }
    Ok(())
}

fn updates_any(layout: &Layout, event: &RowsEvent<'_>, places: &[usize]) -> Result<bool> {
    let mut differs = false;
    each_row(layout, event, |old, new| {
        differs |= places.iter().any(|place| old[*place] != new[*place]);
        Ok(())
    })?;
    Ok(differs)
}
