//! Microsoft SQL Server 2012 and later, over TDS. No server was at hand to test with.

mod address;
mod connection;
mod encode;
mod failure;
mod session;
mod target;
mod types;

use datax_arrow_engine::Registry;
use datax_arrow_sql::dialect::{Dialect, MarkerSql};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::write_mode::WriteMode;

static DIALECT: Dialect = Dialect {
    parse_url: address::parse,
    markers: Some(MarkerSql {
        text_type: "VARCHAR(MAX) NOT NULL",
        insert_if_absent: (
            "BEGIN TRY INSERT INTO",
            "END TRY BEGIN CATCH IF ERROR_NUMBER() <> 2627 THROW; END CATCH",
        ),
        ..MarkerSql::USUAL
    }),
    ..Dialect::basic(&["sqlserver"], |url, _| Ok(Box::new(address::Instance::new(&url)?)))
};

static SQL_SERVER: Product = Product {
    check_mode: WriteMode::check_is_mergeable,
    tested: "run against neither a server nor a double",
    ..Product::native("sqlserver", "SQL Server", &DIALECT)
};

/// Adds the reader and the writer.
pub fn register(registry: &mut Registry) {
    SQL_SERVER.register_reader(registry);
    SQL_SERVER.register_writer(registry);
}

fn identifier(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

/// A backslash before a line break would join the lines, so one that is there is doubled.
fn literal(text: &str) -> String {
    let kept = text.replace("\\\r\n", "\\\\\r\n\r\n").replace("\\\n", "\\\\\n\n");
    format!("N{}", datax_arrow_sql::schema::quoted(&kept, '\''))
}
