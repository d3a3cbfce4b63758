//! SQL databases for datax-arrow: one core, and a small dialect for each family.
//!
//! The core has the parameters, the URLs, splitting, `preSql` and `postSql`, the isolation of dirty
//! rows, and staging. A dialect has its wire protocol, its types, its catalogue and its DDL.

#[cfg(feature = "clickhouse")]
mod clickhouse;
mod database;
mod dialect;
#[cfg(any(feature = "odbc", feature = "oracle", feature = "sqlserver"))]
#[cfg_attr(not(all(feature = "oracle", feature = "sqlserver")), allow(dead_code))]
mod gather;
#[cfg(any(feature = "oracle", feature = "sqlserver"))]
mod merge;
mod mysql;
#[cfg(feature = "odbc")]
mod odbc;
#[cfg(feature = "oracle")]
mod oracle;
mod plugins;
mod postgres;
mod products;
mod read;
mod schema;
#[cfg(any(feature = "clickhouse", feature = "odbc", feature = "oracle", feature = "sqlserver"))]
#[cfg_attr(not(all(feature = "oracle", feature = "sqlserver")), allow(dead_code))]
mod screening;
mod sqlite;
#[cfg(feature = "sqlserver")]
mod sqlserver;
#[cfg(feature = "stream-load")]
mod stream_load;
mod tables;
mod tls;
mod upsert;
mod url;
mod write;
mod write_mode;

use datax_arrow_engine::Registry;

/// Adds the readers and writers of the SQL databases, and the handler `sql`.
pub fn register(registry: &mut Registry) {
    postgres::register(registry);
    mysql::register(registry);
    sqlite::register(registry);
    #[cfg(feature = "clickhouse")]
    clickhouse::register(registry);
    #[cfg(feature = "odbc")]
    odbc::register(registry);
    #[cfg(feature = "oracle")]
    oracle::register(registry);
    #[cfg(feature = "sqlserver")]
    sqlserver::register(registry);
    #[cfg(feature = "stream-load")]
    stream_load::register(registry);
    registry.handler("sql", "Records the job's outcome and counters in a table", |params, job| {
        write::OutcomeTable::new(
            &[&postgres::DIALECT, &mysql::DIALECT, &sqlite::DIALECT],
            params,
            job,
        )
    });
}

/// The rounds of a fuzz test: `usual` many or, with `FUZZ_SECONDS`, for that long.
#[cfg(test)]
fn fuzz_rounds(usual: usize) -> impl Iterator<Item = usize> {
    let seconds = std::env::var("FUZZ_SECONDS").ok().map(|text| text.parse().unwrap());
    let start = std::time::Instant::now();
    (0..).take_while(move |round| {
        seconds.map_or(*round < usual, |seconds| start.elapsed().as_secs() < seconds)
    })
}
