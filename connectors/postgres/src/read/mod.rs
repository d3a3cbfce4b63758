//! Streams a query's rows, in their binary form, into the decoder.

mod block;
mod decode;
mod types;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use datax_arrow_engine::{BATCH_BYTES, Error};
use datax_arrow_sql::connection::{Scan, Sink, SourceColumn};
use tokio_postgres::{Column, Statement};

pub(crate) use self::block::Block;
use self::decode::Decoder;
use super::failure::{Failure, Reply};
use super::wire::Wire;

pub(super) fn describe(
    wire: &Wire,
    query: &str,
    compatible_only: bool,
) -> Reply<Vec<SourceColumn>> {
    let statement = wire.prepare(query)?;
    // Privileges are checked only once there is a plan.
    if !compatible_only && !statement.columns().is_empty() {
        wire.query(&format!("EXPLAIN {query}"))?;
    }
    let dimensions = array_dimensions(wire, statement.columns())?;
    let columns = statement.columns().iter().zip(dimensions);
    Ok(columns.map(|(column, dimensions)| types::source_column(column, dimensions)).collect())
}

/// For each column, how many dimensions its table declares. The server does not enforce them.
fn array_dimensions(wire: &Wire, columns: &[Column]) -> Reply<Vec<usize>> {
    /// The server's own limit.
    const MOST: usize = 6;
    if columns.iter().all(|column| types::array_items(column).is_none()) {
        return Ok(vec![0; columns.len()]);
    }
    let ask = |column: &Column| match column.table_oid().zip(column.column_id()) {
        Some((table, number)) if types::array_items(column).is_some() => format!(
            "(SELECT attndims FROM pg_attribute WHERE attrelid = {table} AND attnum = {number})"
        ),
        _ => "0".to_owned(),
    };
    let query = format!("SELECT {}", columns.iter().map(ask).collect::<Vec<_>>().join(", "));
    let counts = wire.query(&query)?.concat();
    Ok(counts
        .iter()
        .map(|text| text.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0).min(MOST))
        .collect())
}

pub(super) fn scan(wire: &Wire, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Reply<()> {
    let mut statement = wire.prepare(scan.query)?;
    let decoder = Decoder::new(statement.columns(), scan)?;
    let query = types::decodable(scan.query, statement.columns(), scan.schema.fields());
    if query != scan.query {
        statement = wire.prepare(&query)?;
    }
    wire.valve.flow().block = Some(Block::default());
    let outcome = pump(wire, &statement, decoder, sink);
    let mut flow = wire.valve.flow();
    (flow.block, flow.is_paused) = (None, false);
    outcome
}

fn pump(wire: &Wire, query: &Statement, mut decoder: Decoder, sink: &mut Sink<'_>) -> Reply<()> {
    let mut running = pin!(wire.client.execute(query, &[]));
    loop {
        // It waits for a full block, or for the end.
        let is_last = wire.wait(poll_fn(|cx| {
            if let Poll::Ready(outcome) = running.as_mut().poll(cx) {
                return Poll::Ready(outcome.map(|_| true));
            }
            let mut flow = wire.valve.flow();
            if std::mem::take(&mut flow.has_moved) {
                wire.hear();
            }
            if std::mem::take(&mut flow.is_paused) { Poll::Ready(Ok(false)) } else { Poll::Pending }
        }))?;
        if wire.valve.flow().block.as_mut().and_then(|block| decoder.append(block)).is_none() {
            return Err(Error::new("the server sent a row that cannot be decoded").into());
        }
        if is_last || decoder.bytes() >= BATCH_BYTES {
            let (records, rejections) = decoder.finish()?;
            if records.num_rows() > 0 {
                sink(records, rejections).map_err(Failure::Other)?;
            }
        }
        if is_last {
            return Ok(());
        }
    }
}
