//! What the server can tell about a table.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use chrono::NaiveDate;
use datax_arrow_engine::{Result, Table};

use super::session::{Session, literal};
use super::types::Kind;
use crate::dialect::{Keys, TableFacts, quoted};
use crate::schema::parse_name;

/// InnoDB counts rows as they come, but measures a table only some time after it has grown.
const LEAST_ROW_BYTES: u64 = 32;

pub(super) fn schema_literal(schema: Option<&str>) -> String {
    schema.map_or("DATABASE()".to_owned(), literal)
}

pub(super) struct Storage {
    pub is_view: bool,
    /// Unknown for a view.
    pub has_transactions: Option<bool>,
    pub has_savepoints: bool,
    rows: Option<u64>,
    bytes: Option<u64>,
}

pub(super) fn storage(session: &mut Session, table: &str) -> Result<Option<Storage>> {
    let name = parse_name(table, false).filter(|_| !session.options.compatible_only);
    let Some(Table { schema, name }) = name else { return Ok(None) };
    let listing = session.client.try_list(&format!(
        "SELECT TABLE_TYPE, TRANSACTIONS, SAVEPOINTS, TABLE_ROWS, DATA_LENGTH \
         FROM information_schema.TABLES t LEFT JOIN information_schema.ENGINES e \
         ON e.ENGINE = t.ENGINE WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        schema_literal(schema.as_deref()),
        literal(&name),
    ))?;
    let listing = listing.unwrap_or_default();
    let number = |name| listing.get(0, name)?.parse().ok();
    Ok(listing.get(0, "TABLE_TYPE").map(|kind| Storage {
        is_view: kind.contains("VIEW"),
        has_transactions: listing.get(0, "TRANSACTIONS").map(|has| has == "YES"),
        has_savepoints: listing.get(0, "SAVEPOINTS") != Some("NO"),
        rows: number("TABLE_ROWS"),
        bytes: number("DATA_LENGTH"),
    }))
}

/// The columns of each unique key that allows no null, by the key's name.
pub(super) fn unique_keys(
    session: &mut Session,
    table: &str,
) -> Result<HashMap<String, Vec<String>>> {
    let parts = session.client.try_list(&format!("SHOW INDEX FROM {table}"))?.unwrap_or_default();
    let mut keys: HashMap<String, Option<Vec<String>>> = HashMap::new();
    for row in (0..parts.rows.len()).filter(|row| parts.get(*row, "Non_unique") == Some("0")) {
        let name = parts.get(row, "Key_name").unwrap_or_default().to_owned();
        let column =
            parts.get(row, "Column_name").filter(|_| parts.get(row, "Null") != Some("YES"));
        match (keys.entry(name).or_insert(Some(Vec::new())), column) {
            (Some(columns), Some(column)) => columns.push(column.to_owned()),
            (key, _) => *key = None,
        }
    }
    Ok(keys.into_iter().filter_map(|(name, columns)| Some((name, columns?))).collect())
}

/// The names of the columns that a row cannot have a value for, and of those that it must.
#[derive(Default)]
pub(super) struct Demands {
    pub generated: Vec<String>,
    pub required: Vec<String>,
}

pub(super) fn demands(session: &mut Session, table: &str) -> Result<Demands> {
    let columns = session.client.try_list(&format!("SHOW COLUMNS FROM {table}"))?;
    let (columns, mut demands) = (columns.unwrap_or_default(), Demands::default());
    for row in 0..columns.rows.len() {
        let name = columns.get(row, "Field").unwrap_or_default().to_owned();
        // By whole words, since `DEFAULT_GENERATED` is only a default.
        let extras = columns.get(row, "Extra").unwrap_or_default().split([' ', ',']);
        let has = |words: &[&str]| extras.clone().any(|extra| words.contains(&extra));
        let has_default = columns.get(row, "Default").is_some() || has(&["auto_increment"]);
        if has(&["GENERATED", "VIRTUAL", "PERSISTENT"]) {
            demands.generated.push(name);
        } else if !has_default && columns.get(row, "Null") == Some("NO") {
            demands.required.push(name);
        }
    }
    Ok(demands)
}

pub(super) fn inspect(session: &mut Session, table: &str) -> Result<TableFacts> {
    // MySQL 8 would answer from a cache that is up to a day old.
    session.attempt("/*!80003 SET information_schema_stats_expiry = 0 */")?;
    let Some(Storage { rows, bytes, is_view: false, .. }) = storage(session, table)? else {
        return Ok(TableFacts::default());
    };
    let keys = unique_keys(session, table)?;
    let key = keys.get("PRIMARY").and_then(|key| key.first()).map(|name| quoted(name, '`'));
    let bytes = bytes.max(rows.map(|rows| rows.saturating_mul(LEAST_ROW_BYTES)));
    Ok(TableFacts { bytes, rows, key, ..TableFacts::default() })
}

/// Only a range of an index is estimated from the index itself, and not from old statistics.
pub(super) fn estimate_rows(
    session: &mut Session,
    table: &str,
    condition: &str,
) -> Result<Option<u64>> {
    let plan =
        session.client.try_list(&format!("EXPLAIN SELECT 1 FROM {table} WHERE {condition}"))?;
    let plan = plan.unwrap_or_default();
    let is_dive = plan.rows.len() == 1 && plan.get(0, "type") == Some("range");
    Ok(plan.get(0, "rows").filter(|_| is_dive).and_then(|rows| rows.parse().ok()))
}

pub(super) fn sample_keys(
    session: &mut Session,
    keys: &Keys<'_>,
    share: f64,
) -> Result<Vec<String>> {
    let Keys { table, column, condition } = keys;
    // Text is also fetched as it is stored, since not all of it survives the trip through UTF-8.
    let stored = match session.options.compatible_only {
        true => String::new(),
        false => format!(", CHARSET({column}), HEX({column})"),
    };
    let sample = session.client.list(&format!(
        "SELECT {column}{stored} FROM {table} \
         WHERE {condition} AND RAND() < {share:e} AND LENGTH({column}) <= 100 ORDER BY 1"
    ))?;
    let Some(kind) = sample.columns.first().map(Kind::of) else { return Ok(Vec::new()) };
    let data_type = kind.data_type();
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"\\?".contains(&byte);
    let bound = |row: &Vec<Option<String>>| match (row[0].as_deref()?, &row[1..]) {
        (number, _) if data_type.is_numeric() => Some(number.to_owned()),
        // A zero date is no literal under a strict `sql_mode`.
        (date, _) if matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) => {
            date.get(..10)?.parse::<NaiveDate>().ok().map(|_| literal(date))
        }
        (text, _) if text.bytes().all(is_plain) => Some(literal(text)),
        (_, [Some(charset), Some(hex)]) => Some(format!("_{charset} x'{hex}'")),
        _ => None,
    };
    Ok(sample.rows.iter().filter_map(bound).collect())
}
