//! Microsoft SQL Server 2012 and later, over TDS. No server was at hand to test with.

mod address;
mod catalog;
mod connection;
mod ddl;
mod definition;
mod design;
mod encode;
mod failure;
mod objects;
mod session;
mod target;
mod types;

use datax_arrow_engine::{Registry, Table};
use datax_arrow_sql::dialect::{Dialect, MarkerSql};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::schema::{self, quoted};
use datax_arrow_sql::write_mode::WriteMode;

/// The dialect, for tests that put its catalogue and its DDL on another connection.
pub static DIALECT: Dialect = Dialect {
    parse_url: address::parse,
    parse_name,
    schemas: Some((&catalog::SqlServerCatalog, &ddl::SqlServerDdl)),
    markers: Some(MarkerSql {
        text_type: "VARCHAR(MAX) NOT NULL",
        insert_if_absent: (
            "BEGIN TRY INSERT INTO",
            "END TRY BEGIN CATCH IF ERROR_NUMBER() <> 2627 THROW; END CATCH",
        ),
        ..MarkerSql::USUAL
    }),
    ..Dialect::basic(&["sqlserver", "mssql"], |url, _| Ok(Box::new(address::Instance::new(&url)?)))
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

/// Brackets quote too.
fn parse_name(written: &str) -> Option<Table> {
    let (mut standard, mut characters) = (String::new(), written.chars().peekable());
    let mut is_in_quotes = false;
    while let Some(character) = characters.next() {
        is_in_quotes ^= character == '"';
        if character != '[' || is_in_quotes {
            standard.push(character);
            continue;
        }
        let mut name = String::new();
        loop {
            match characters.next()? {
                ']' if characters.next_if_eq(&']').is_none() => break,
                other => name.push(other),
            }
        }
        standard += &quoted(&name, '"');
    }
    schema::parse_name(&standard, false)
}

fn table_name(table: &Table) -> String {
    schema::sql_name(table, '"')
}

fn identifier(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

/// A backslash before a line break would join the lines, so one that is there is doubled.
fn literal(text: &str) -> String {
    let kept = text.replace("\\\r\n", "\\\\\r\n\r\n").replace("\\\n", "\\\\\n\n");
    format!("N{}", quoted(&kept, '\''))
}

#[cfg(test)]
mod tests {
    use super::parse_name;

    #[test]
    fn brackets_quote_a_name() {
        assert_eq!(parse_name(r#"[a]]"b]."[c]""#).unwrap().to_string(), r#"a]"b.[c]"#);
        assert_eq!([parse_name("[open"), parse_name("db.dbo.t")], [None, None]);
    }
}
