//! What the catalogue and a sample tell of a table that is to be split.

use std::ops::Range;
use std::time::Duration;

use datax_arrow_sql::connection::{Keys, OpenTransactions, Pages, TableFacts};
use datax_arrow_sql::schema::parse_name;
use postgres_types::Type;

use super::failure::{Failure, Reply};
use super::wire::Wire;
use super::{identifier, literal};

/// Keys that share a page are often neighbours, so a sample takes only one in so many of a page's.
const THINNING: f64 = 200.0;

/// The OID and the `relkind` of a table, unless it is some other thing that `FROM` takes.
pub(super) fn relation(wire: &Wire, table: &str) -> Reply<Option<[String; 2]>> {
    // The server's objection would end a transaction.
    if table.starts_with("ONLY ") {
        return Ok(None);
    }
    let sql =
        format!("SELECT oid, relkind FROM pg_class WHERE oid = to_regclass({})", literal(table));
    match wire.rows(&sql) {
        Err(Failure::Server(_)) => Ok(None),
        rows => Ok(rows?.pop()),
    }
}

pub(super) fn facts(wire: &Wire, table: &str) -> Reply<TableFacts> {
    let name = table.strip_prefix("ONLY ").unwrap_or(table);
    let Some([oid, kind]) = relation(wire, name)?.filter(|[_, kind]| is_stored(kind)) else {
        return Ok(TableFacts::default());
    };
    let with_children = name == table;
    let sql = format!(
        "WITH RECURSIVE family AS (
             SELECT {oid}::oid AS member
             UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member AND {with_children})
         SELECT count(*), sum(pg_table_size(oid)), sum(greatest(reltuples, 0)::int8),
             pg_relation_size({oid}) / current_setting('block_size')::int,
             has_table_privilege({oid}, 'SELECT')
                 AND bool_and(relam IN (SELECT oid FROM pg_am WHERE amname = 'heap')),
             (SELECT attname FROM pg_index
              JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
              WHERE indrelid = {oid} AND indisprimary
                  AND has_column_privilege(attrelid, attnum, 'SELECT'))
         FROM family JOIN pg_class ON oid = member WHERE relkind <> 'p'"
    );
    let Some([members, bytes, rows, pages, has_pages, key]) = wire.rows(&sql)?.pop() else {
        return Ok(TableFacts::default());
    };
    let is_alone = members == "1" && kind != "p";
    // Earlier versions read the whole table for each range of pages.
    let pages = pages.parse().ok().filter(|_| is_alone && has_pages == "t" && wire.version >= 14);
    Ok(TableFacts {
        address: None,
        lacks_snapshots: false,
        bytes: bytes.parse().ok(),
        rows: rows.parse().ok(),
        // The key of a parent does not bind those who inherit from it, whose rows may lack one.
        key: (!key.is_empty() && (is_alone || kind == "p")).then(|| identifier(&key)),
        pages: pages.map(|count| Pages { count, condition: page_range }),
    })
}

/// Every insert or update gives a row a later `xmin`, and a delete lowers the count.
pub(super) fn fingerprint(wire: &Wire, table: &str) -> Reply<Option<String>> {
    let name = table.strip_prefix("ONLY ").unwrap_or(table);
    let Some([oid, _]) = relation(wire, name)?.filter(|[_, kind]| is_stored(kind)) else {
        return Ok(None);
    };
    if wire.rows(&format!("SELECT has_table_privilege({oid}, 'SELECT')"))? != [["t"]] {
        return Ok(None);
    }
    let sql = format!("SELECT count(*) || ' ' || coalesce(sum(xmin::text::int8), 0) FROM {table}");
    Ok(wire.rows(&sql)?.pop().map(|[fingerprint]| fingerprint))
}

/// Other users' sessions show no times, but do show that they have written. A standby sees nothing
/// of the primary's. Our own sessions that have written nothing only hold snapshots and locks.
pub(super) fn open_transactions(wire: &Wire) -> Reply<OpenTransactions> {
    let sql = "SELECT ceil(extract(epoch FROM clock_timestamp() - min(xact_start))),
            bool_or(xact_start IS NULL AND backend_xid IS NOT NULL) OR pg_is_in_recovery()
                OR EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database())
        FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
            AND backend_type IS DISTINCT FROM 'autovacuum worker'
            AND (application_name <> 'datax-arrow' OR backend_xid IS NOT NULL)";
    let [seconds, is_hidden] = match wire.rows(sql) {
        Err(Failure::Server(_)) => return Ok(OpenTransactions::Unknown),
        rows => rows?.pop().unwrap_or_default(),
    };
    Ok(match seconds.parse() {
        _ if is_hidden == "t" => OpenTransactions::Unknown,
        Ok(seconds) => OpenTransactions::Since(Duration::from_secs(seconds)),
        Err(_) => OpenTransactions::None,
    })
}

pub(super) fn last_id(wire: &Wire, table: &str, column: &str) -> Reply<Option<i128>> {
    let name = table.strip_prefix("ONLY ").unwrap_or(table);
    let (Some([oid, _]), Some(column)) = (relation(wire, name)?, parse_name(column, true)) else {
        return Ok(None);
    };
    let sql = format!(
        "SELECT pg_sequence_last_value(counter::regclass)
         FROM pg_attribute, pg_get_serial_sequence(attrelid::regclass::text, attname) counter
         WHERE attrelid = {oid} AND attname = {} AND has_sequence_privilege(counter, 'SELECT, USAGE')",
        literal(&column.name)
    );
    Ok(wire.rows(&sql)?.pop().and_then(|[id]| id.parse().ok()))
}

pub(super) fn storage_id(wire: &Wire, table: &str) -> Reply<Option<String>> {
    let name = table.strip_prefix("ONLY ").unwrap_or(table);
    let Some([oid, _]) = relation(wire, name)? else { return Ok(None) };
    let file = wire.rows(&format!("SELECT pg_relation_filenode({oid})"))?.pop();
    Ok(file.map(|[file]| file).filter(|file| !file.is_empty()))
}

fn is_stored(kind: &str) -> bool {
    matches!(kind, "r" | "m" | "p")
}

fn page_range(Range { start, end }: Range<u64>) -> String {
    match end {
        u64::MAX => format!("ctid >= '({start},0)'"),
        _ => format!("ctid >= '({start},0)' AND ctid < '({end},0)'"),
    }
}

pub(super) fn can_sample(wire: &Wire, table: &str) -> Reply<bool> {
    Ok(wire.version >= 10 && relation(wire, table)?.is_some_and(|[_, kind]| is_stored(&kind)))
}

pub(super) fn sample_keys(
    wire: &Wire,
    keys: &Keys<'_>,
    share: f64,
    by_pages: bool,
) -> Reply<Vec<String>> {
    let Keys { table, column, condition } = keys;
    let (from, chance) = match share * THINNING {
        pages if by_pages && pages < 1.0 => {
            (format!("{table} TABLESAMPLE SYSTEM ({})", pages * 100.0), 1.0 / THINNING)
        }
        _ => ((*table).to_owned(), share),
    };
    let sql = format!(
        "SELECT {column} FROM {from} WHERE {condition} AND random() < {chance}
         AND length(({column})::text) < 1000 ORDER BY 1"
    );
    let is_exact = |key: &Type| [Type::INT2, Type::INT4, Type::INT8, Type::NUMERIC].contains(key);
    let is_number = wire.describe(&sql)?.iter().all(|column| is_exact(&column.sql_type));
    let spell = |[key]: [String; 1]| match is_number && key.parse::<i128>().is_ok() {
        true => key,
        false => literal(&key),
    };
    Ok(wire.rows(&sql)?.into_iter().map(spell).collect())
}
