//! What the server can tell about a table.

use arrow::datatypes::DataType;
use chrono::NaiveDate;
use datax_arrow_engine::{Error, Result, Table};
use datax_arrow_sql::connection::{Keys, TableColumn, TableFacts};
use datax_arrow_sql::schema::{parse_name, quoted};

use super::error::TABLE_DENIED;
use super::session::{Session, literal};
use super::types::Kind;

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

pub(super) struct UniqueIndex {
    name: String,
    /// In lower case. An expression is empty.
    pub columns: Vec<String>,
    /// Whether it has a prefix or an expression, and so takes different values for the same.
    pub is_inexact: bool,
    pub allows_null: bool,
}

/// The primary key comes first, and then the keys that allow no null.
pub(super) fn unique_indexes(session: &mut Session, table: &str) -> Result<Vec<UniqueIndex>> {
    let parts = session.client.try_list(&format!("SHOW INDEX FROM {table}"))?.unwrap_or_default();
    let unique = (0..parts.rows.len()).filter(|row| parts.get(*row, "Non_unique") == Some("0"));
    let unique: Vec<usize> = unique.collect();
    let mut indexes = Vec::new();
    for rows in unique.chunk_by(|a, b| parts.get(*a, "Key_name") == parts.get(*b, "Key_name")) {
        let all = |field| rows.iter().map(|row| parts.get(*row, field)).collect::<Vec<_>>();
        let columns = all("Column_name");
        indexes.push(UniqueIndex {
            name: parts.get(rows[0], "Key_name").unwrap_or_default().to_owned(),
            columns: columns.iter().map(|name| name.unwrap_or_default().to_lowercase()).collect(),
            is_inexact: columns.contains(&None) || all("Sub_part").iter().any(Option::is_some),
            allows_null: all("Null").contains(&Some("YES")),
        });
    }
    indexes.sort_by_key(|index| (index.name != "PRIMARY", index.allows_null));
    Ok(indexes)
}

/// A column as `SHOW COLUMNS` gives it.
pub(super) struct ShownColumn {
    pub column: TableColumn,
    /// Whether a new row must have a value for it.
    pub is_required: bool,
    pub is_auto_increment: bool,
    pub is_nullable: bool,
    pub sql_type: String,
}

/// None, unless `table` is the name of a table or a view.
pub(super) fn columns(session: &mut Session, table: &str) -> Result<Vec<ShownColumn>> {
    let listing = session.client.try_list(&format!("SHOW COLUMNS FROM {table}"))?;
    let (listing, mut columns) = (listing.unwrap_or_default(), Vec::new());
    for row in 0..listing.rows.len() {
        // By whole words, since `DEFAULT_GENERATED` is only a default.
        let extras = listing.get(row, "Extra").unwrap_or_default().split([' ', ',']);
        let has = |words: &[&str]| extras.clone().any(|extra| words.contains(&extra));
        let is_generated = has(&["GENERATED", "VIRTUAL", "PERSISTENT"]);
        let is_auto_increment = has(&["auto_increment"]);
        let has_default =
            listing.get(row, "Default").is_some() || is_auto_increment || is_generated;
        let name = listing.get(row, "Field").unwrap_or_default().to_owned();
        columns.push(ShownColumn {
            column: TableColumn { name, is_hidden: has(&["INVISIBLE"]), is_generated },
            is_required: !has_default && listing.get(row, "Null") == Some("NO"),
            is_auto_increment,
            is_nullable: listing.get(row, "Null") != Some("NO"),
            sql_type: listing.get(row, "Type").unwrap_or_default().to_owned(),
        });
    }
    Ok(columns)
}

/// A user with privileges on single columns is shown no others, and `*` passes over invisible ones.
pub(super) fn check_sees_all_columns(session: &mut Session, table: &str) -> Result<()> {
    let definition = session.client.try_list(&format!("SHOW CREATE TABLE {table}"))?;
    if definition.is_err_and(|server_error| server_error.code == TABLE_DENIED)
        && storage(session, table)?.is_some_and(|storage| !storage.is_view)
    {
        return Err(Error::new(
            "this user is denied the table as a whole, so columns may be hidden",
        )
        .at(table)
        .help("grant it SELECT on the table, or list the columns in `column`"));
    }
    Ok(())
}

pub(super) fn inspect(session: &mut Session, table: &str) -> Result<TableFacts> {
    let Some(Storage { rows, bytes, is_view: false, has_transactions, .. }) =
        storage(session, table)?
    else {
        return Ok(TableFacts::default());
    };
    let indexes = unique_indexes(session, table)?;
    let primary = indexes.iter().find(|index| index.name == "PRIMARY");
    Ok(TableFacts {
        bytes: bytes.max(rows.map(|rows| rows.saturating_mul(LEAST_ROW_BYTES))),
        rows,
        key: primary.map(|index| quoted(&index.columns[0], '`')),
        lacks_snapshots: has_transactions == Some(false),
        ..TableFacts::default()
    })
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
