//! Oracle Database 12.1 and later, through Oracle's own driver. No server was at hand to test with.

mod address;
mod catalog;
mod connection;
mod ddl;
mod definition;
mod design;
mod failure;
mod identity;
mod number;
mod objects;
mod session;
mod target;
mod types;

use datax_arrow_engine::{Registry, Table};
use datax_arrow_sql::dialect::{Dialect, MarkerSql, Snapshots};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::write_mode::WriteMode;

/// The dialect, for tests that put its catalogue and its DDL on another connection.
pub static DIALECT: Dialect = Dialect {
    parse_url: address::parse,
    parse_name,
    schemas: Some((&catalog::OracleCatalog, &ddl::OracleDdl)),
    snapshots: Snapshots::Privileged,
    rounds_to_integers: true,
    markers: Some(MarkerSql {
        // Empty text is null here.
        text_type: "CLOB",
        with_transactions: "",
        insert_if_absent: (
            "BEGIN INSERT INTO",
            "; EXCEPTION WHEN DUP_VAL_ON_INDEX THEN NULL; END;",
        ),
        text: long_text,
    }),
    ..Dialect::basic(&["oracle"], |url, _| Ok(Box::new(address::Service::new(&url)?)))
};

static ORACLE: Product = Product {
    check_mode: WriteMode::check_is_mergeable,
    tested: "run against neither a server nor a double",
    ..Product::native("oracle", "Oracle", &DIALECT)
};

/// Adds the reader and the writer.
pub fn register(registry: &mut Registry) {
    ORACLE.register_reader(registry);
    ORACLE.register_writer(registry);
}

/// A name without quotes stands for its upper case.
fn parse_name(written: &str) -> Option<Table> {
    let mut parts: Vec<String> = written.split('"').map(str::to_owned).collect();
    for bare in parts.iter_mut().step_by(2) {
        let pieces = bare.split(Table::PLACEHOLDER).map(str::to_uppercase);
        *bare = pieces.collect::<Vec<_>>().join(Table::PLACEHOLDER);
    }
    datax_arrow_sql::schema::parse_name(&parts.join("\""), false)
}

/// One literal holds at most 4,000 bytes.
fn long_text(text: &str) -> String {
    let pieces = text.as_bytes().chunks(4000).map(String::from_utf8_lossy);
    pieces.fold("EMPTY_CLOB()".to_owned(), |sql, piece| format!("{sql} || '{piece}'"))
}
