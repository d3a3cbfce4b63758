//! Timestamps with a time zone, which a driver describes and shows as if they had none.
//!
//! The server's own text for one has its offset. That is how such a column is found, and read.

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Schema};
use datax_arrow_engine::{ErrorKind, Result};
use datax_arrow_sql::schema::quoted;
use regex::Regex;

use super::session::Session;

static ENDS_IN_OFFSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r":\d\d(\.\d*)? ?(Z|[+-]\d\d?(:?\d\d)*)\s*$").expect("the pattern is valid")
});

fn as_text(name: &str) -> String {
    format!("CAST({} AS VARCHAR(64))", quoted(name, '"'))
}

/// Whether the column `name` of `query` has a zone, as its first value shows.
pub(super) fn has_zone(session: &Session, query: &str, name: &str) -> Result<bool> {
    let column = quoted(name, '"');
    let sql = format!("SELECT {} FROM ({query}\n) q WHERE {column} IS NOT NULL", as_text(name));
    let mut has_zone = false;
    let outcome = session.each_row(&sql, |row| {
        has_zone = row.iter().flatten().any(|text| ENDS_IN_OFFSET.is_match(text));
        false
    });
    match outcome {
        // Not every server has this cast, and not every query can stand inside another.
        Err(error) if error.kind() == ErrorKind::Fatal => Ok(false),
        outcome => outcome.map(|()| has_zone),
    }
}

/// `query`, with the server's text for each column that `schema` has as an instant.
pub(super) fn with_offsets(query: &str, schema: &Schema) -> String {
    let is_instant = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    if !schema.fields().iter().any(|field| is_instant(field.data_type())) {
        return query.to_owned();
    }
    let columns = schema.fields().iter().map(|field| {
        if is_instant(field.data_type()) {
            as_text(field.name())
        } else {
            quoted(field.name(), '"')
        }
    });
    format!("SELECT {} FROM ({query}\n) q", columns.collect::<Vec<_>>().join(", "))
}
