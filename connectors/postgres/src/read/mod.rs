//! Streams a query's rows into the decoder.

mod block;
mod decode;
mod types;

use datax_arrow_engine::{BATCH_BYTES, Error};
use datax_arrow_sql::connection::{Scan, Sink, SourceColumn};

pub(super) use self::block::BLOCK_BYTES;
pub(super) use self::decode::{Decoder, format_for};
use super::client::{Client, Event};
use super::failure::Reply;
use super::protocol::garbled;
use super::types::Column;
use super::wire::Wire;

pub(super) fn describe(
    wire: &Wire,
    query: &str,
    compatible_only: bool,
) -> Reply<Vec<SourceColumn>> {
    let columns = wire.describe(query)?;
    // Privileges are checked only once there is a plan.
    if !compatible_only && !columns.is_empty() {
        wire.query(&format!("EXPLAIN {query}"))?;
    }
    let dimensions = array_dimensions(wire, &columns)?;
    let columns = columns.iter().zip(dimensions);
    Ok(columns.map(|(column, dimensions)| types::source_column(column, dimensions)).collect())
}

/// For each column, how many dimensions its table declares. The server does not enforce them.
fn array_dimensions(wire: &Wire, columns: &[Column]) -> Reply<Vec<usize>> {
    /// The server's own limit.
    const MOST: usize = 6;
    if columns.iter().all(|column| types::array_items(column).is_none()) {
        return Ok(vec![0; columns.len()]);
    }
    let ask = |column: &Column| match column.origin {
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
    let (mut columns, fields) = (wire.describe(scan.query)?, scan.schema.fields());
    let decoder = Decoder::new(&columns, scan)?;
    let query = types::decodable(scan.query, &columns, fields);
    if query != scan.query {
        columns = wire.describe(&query)?;
    }
    let formats: Vec<_> = fields.iter().map(|field| format_for(field.data_type())).collect();
    let mut exchange = wire.select(&query, &formats)?;
    let client = &mut exchange.client;
    match check_columns(client, &columns).and_then(|()| stream(client, decoder, sink)) {
        Ok(()) => exchange.finish(),
        Err(failure) => Err(exchange.give_up(failure)),
    }
}

/// The query is parsed anew to run it, and a table may have been altered in between.
fn check_columns(client: &mut Client, expected: &[Column]) -> Reply<()> {
    let Event::Columns(columns) = client.next_event()? else {
        return Err(columns_changed().into());
    };
    let now = columns.iter().map(|column| (&column.name, column.type_oid, column.modifier));
    let then = expected.iter().map(|column| (&column.name, column.sql_type.oid(), column.modifier));
    if now.eq(then) { Ok(()) } else { Err(columns_changed().into()) }
}

fn stream(client: &mut Client, mut decoder: Decoder, sink: &mut Sink<'_>) -> Reply<()> {
    let (mut rows, mut is_last) = (Vec::new(), false);
    while !is_last {
        client.socket.discard_taken();
        rows.clear();
        let mut bytes = 0;
        while !is_last && bytes < BLOCK_BYTES {
            match client.next_event()? {
                Event::Row(row) => {
                    bytes += row.len();
                    rows.push(row);
                }
                Event::End => is_last = true,
                _ => return Err(garbled().into()),
            }
        }
        if decoder.append(client.socket.kept(), &mut rows).is_none() {
            return Err(Error::new("the server sent a row that cannot be decoded").into());
        }
        if is_last || decoder.bytes() >= BATCH_BYTES {
            let (records, rejections) = decoder.finish()?;
            if records.num_rows() > 0 {
                sink(records, rejections)?;
            }
        }
    }
    Ok(())
}

fn columns_changed() -> Error {
    Error::new("its columns changed while the job ran").help("run the job again")
}
