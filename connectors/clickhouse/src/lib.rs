//! ClickHouse, over HTTP and in its `Native` format, whose columns are nearly Arrow's.

mod catalog;
mod client;
mod connection;
mod ddl;
mod decode;
mod definition;
mod design;
mod encode;
mod screen;
mod session;
mod target;
mod types;

use datax_arrow_engine::{Registry, Table};
use datax_arrow_sql::dialect::Dialect;
use datax_arrow_sql::products::Product;
use datax_arrow_sql::write_mode::WriteMode;

static DIALECT: Dialect = Dialect {
    password_variable: Some("CLICKHOUSE_PASSWORD"),
    quote: '`',
    schemas: Some((&catalog::ClickHouseCatalog, &ddl::ClickHouseDdl)),
    epoch_seconds: Some(("toFloat64", "toDateTime")),
    ..Dialect::basic(&["clickhouse", "ch"], |url, _| Ok(Box::new(client::Endpoint::new(&url)?)))
};

static CLICKHOUSE: Product = Product {
    check_mode: WriteMode::check_is_insert,
    ..Product::native("clickhouse", "ClickHouse", &DIALECT)
};

/// Adds the reader and the writer.
pub fn register(registry: &mut Registry) {
    CLICKHOUSE.register_reader(registry);
    CLICKHOUSE.register_writer(registry);
}

fn table_name(table: &Table) -> String {
    let parts = table.schema.iter().chain([&table.name]);
    parts.map(|part| escaped(part, '`')).collect::<Vec<_>>().join(".")
}

/// `text` between two `quote`s, with backslashes for escapes.
fn escaped(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace('\\', r"\\").replace(quote, &format!("\\{quote}")))
}

/// The other way round. Text without quotes stays as it is.
fn unescaped(written: &str) -> String {
    let inner =
        ['\'', '`'].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
    let Some(mut characters) = inner.map(str::chars) else { return written.to_owned() };
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '0' => '\0',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
