//! SQL databases for datax-arrow: one core, and a small dialect for each family.
//!
//! The core has the parameters, the URLs, splitting, `preSql` and `postSql`, the isolation of dirty
//! rows, and staging. A dialect has its wire protocol, its types, its catalogue and its DDL.

mod database;
mod dialect;
mod mysql;
mod plugins;
mod postgres;
mod products;
mod read;
mod schema;
mod sqlite;
mod tables;
mod tls;
mod url;
mod write;
mod write_mode;

use datax_arrow_engine::Registry;

/// Adds the readers and writers of the SQL databases, and the handler `sql`.
pub fn register(registry: &mut Registry) {
    postgres::register(registry);
    mysql::register(registry);
    sqlite::register(registry);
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
