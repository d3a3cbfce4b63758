//! Any database that has an ODBC driver: DataX's `rdbms` plugins.
//!
//! The crate is empty without its feature `unixodbc`, so that the workspace builds on a machine
//! that lacks that library.

#![cfg(feature = "unixodbc")]

mod address;
mod connection;
mod scan;
mod session;
mod target;
mod zones;

use arrow_odbc::odbc_api;
use datax_arrow_engine::{Error, Registry};
use datax_arrow_sql::dialect::Dialect;
use datax_arrow_sql::products::Product;
use datax_arrow_sql::write_mode::WriteMode;

static DIALECT: Dialect = Dialect {
    parse_url: address::parse,
    ..Dialect::basic(&[], |url, _| Ok(Box::new(address::DataSource::new(&url))))
};

static RDBMS: Product = Product {
    check_mode: WriteMode::check_is_insert,
    tested: "run against a real PostgreSQL and its driver",
    ..Product::native("rdbms", "any database through ODBC", &DIALECT)
};

/// Adds the reader and the writer.
pub fn register(registry: &mut Registry) {
    RDBMS.register_reader(registry);
    RDBMS.register_writer(registry);
}

/// The SQLSTATE and the driver's words.
fn diagnosis(error: &odbc_api::Error) -> Option<(&str, String)> {
    let odbc_api::Error::Diagnostics { record, .. } = error else { return None };
    Some((
        record.state.as_str(),
        odbc_api::handles::slice_to_cow_utf8(&record.message).replace('\n', " "),
    ))
}

fn failed(error: odbc_api::Error) -> Error {
    explained(&error)
}

fn explained(error: &odbc_api::Error) -> Error {
    let Some((state, cause)) = diagnosis(error) else {
        return match error {
            odbc_api::Error::TooLargeValueForBuffer { buffer_index, .. } => Error::new(format!(
                "a value in column {} is longer than the driver has said",
                buffer_index + 1
            ))
            .help("in `column`, cast it to text of any length"),
            _ => Error::new(error),
        };
    };
    let cause = format!("{cause} (SQLSTATE {state})");
    match state {
        "40001" | "40P01" => Error::conflict(cause),
        _ if cause.contains("authentication") || state == "28000" => Error::new(cause).help("check `username` and `password`"),
        _ if state.starts_with("08") || state.starts_with("HYT") || state.starts_with("57P") => {
            Error::transient(cause).help("check the address, and that the server runs")
        }
        _ if state.starts_with("IM00") || cause.contains("Can't open lib") => {
            Error::new(cause).help("install its ODBC driver, and give that one's name in the URL, as `?odbcDriver=NAME`")
        }
        _ => Error::new(cause),
    }
}
