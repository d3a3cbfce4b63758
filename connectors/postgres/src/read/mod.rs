//! Streams a query's rows, in their binary form, into the decoder.

mod block;
mod decode;
mod types;

use std::pin::pin;

use datax_arrow_engine::{BATCH_BYTES, Error};
use datax_arrow_sql::connection::{Scan, Sink, SourceColumn};
use futures_util::{Stream, StreamExt};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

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
    let statement = wire.wait(wire.client.prepare(query))?;
    // Privileges are checked only once there is a plan.
    if !compatible_only && !statement.columns().is_empty() {
        wire.execute(&format!("EXPLAIN {query}"))?;
    }
    Ok(statement.columns().iter().map(types::source_column).collect())
}

pub(super) fn scan(
    wire: &Wire,
    scan: &Scan<'_>,
    compatible_only: bool,
    sink: &mut Sink<'_>,
) -> Reply<()> {
    let statement = wire.wait(wire.client.prepare(scan.query))?;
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
