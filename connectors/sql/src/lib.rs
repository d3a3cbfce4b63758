//! The core of datax-arrow's SQL connectors: all that is the same for every database.
//!
//! It has the parameters, the URLs, splitting, `preSql` and `postSql`, the isolation of dirty rows,
//! and staging. Each family of databases is a crate over this one, with its wire protocol, its types,
//! its catalogue and its DDL. Such a crate fills in a [`Dialect`], and registers a
//! [`Product`](products::Product) for each name by which job files know it.

pub mod changes;
pub mod connection;
pub mod database;
pub mod dialect;
pub mod fuzz;
pub mod gather;
pub mod geometry;
pub mod merge;
mod plugins;
pub mod products;
mod read;
pub mod schema;
pub mod screening;
pub mod socket;
pub mod tables;
pub mod tls;
pub mod upsert;
pub mod url;
pub mod write;
pub mod write_mode;

use datax_arrow_engine::Registry;

use crate::dialect::Dialect;
use crate::write::OutcomeTable;

/// Adds the handler `sql`, which takes the URLs of these `dialects`.
pub fn register_handler(registry: &mut Registry, dialects: Vec<&'static Dialect>) {
    let summary = "Records the job's outcome and counters in a table";
    registry.handler("sql", summary, move |params, job| OutcomeTable::new(&dialects, params, job));
}
