//! Streams a query's rows, in their binary form, into the decoder.

mod block;
mod decode;
mod types;

use std::pin::pin;

use datax_arrow_engine::{BATCH_BYTES, Error};
use datax_arrow_sql::connection::{Scan, Sink, SourceColumn};
use futures_util::{Stream, StreamExt};
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Column, Row};

use self::block::Block;
use self::decode::Decoder;
use super::failure::{Failure, Reply};
use super::wire::Wire;
use super::{COPY_HEADER, COPY_TRAILER};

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

pub(super) fn scan(
    wire: &Wire,
    scan: &Scan<'_>,
    compatible_only: bool,
    sink: &mut Sink<'_>,
) -> Reply<()> {
    let statement = wire.prepare(scan.query)?;
    let decoder = Decoder::new(statement.columns(), scan)?;
    let query = types::decodable(scan.query, statement.columns(), scan.schema.fields());
    if compatible_only {
        let rows = wire.wait(wire.client.query_raw(&query, [0_i32; 0]))?;
        return pump(wire, rows, push_row, decoder, sink);
    }
    let rows =
        wire.wait(wire.client.copy_out(&format!("COPY ({query}\n) TO STDOUT (FORMAT binary)")))?;
    // The protocol has one message for each row. The header comes with the first.
    let push = |block: &mut Block, message: bytes::Bytes| match message
        .strip_prefix(COPY_HEADER)
        .unwrap_or(&message)
    {
        [] | COPY_TRAILER => {}
        row => block.push(row),
    };
    pump(wire, rows, push, decoder, sink)
}

fn pump<T>(
    wire: &Wire,
    rows: impl Stream<Item = Result<T, tokio_postgres::Error>>,
    push: impl Fn(&mut Block, T),
    mut decoder: Decoder,
    sink: &mut Sink<'_>,
) -> Reply<()> {
    let (mut rows, mut block) = (pin!(rows), Block::default());
    let mut has_more = true;
    while has_more {
        let fill_batch = async {
            while has_more && decoder.bytes() < BATCH_BYTES {
                while has_more && !block.is_full() {
                    match rows.next().await.transpose()? {
                        Some(row) => push(&mut block, row),
                        None => has_more = false,
                    }
                    wire.hear();
                }
                if decoder.append(&mut block).is_none() {
                    return Ok(Err(Error::new("the server sent a row that cannot be decoded")));
                }
            }
            Ok(decoder.finish())
        };
        let (records, rejections) = wire.wait(fill_batch)??;
        if records.num_rows() > 0 {
            sink(records, rejections).map_err(Failure::Other)?;
        }
    }
    Ok(())
}

/// Lays out the row of a plain `SELECT` as `COPY` would have.
fn push_row(block: &mut Block, row: Row) {
    block.push(&(row.len() as u16).to_be_bytes());
    for index in 0..row.len() {
        let value = row.get::<_, Option<Raw<'_>>>(index).map(|raw| raw.0);
        block.extend(&value.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        block.extend(value.unwrap_or_default());
    }
}

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
