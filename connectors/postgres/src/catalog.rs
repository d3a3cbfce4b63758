//! What the catalogue and a sample tell of a table that is to be split.

use std::ops::Range;

use datax_arrow_sql::connection::{Keys, Pages, TableFacts};
use tokio_postgres::types::Type;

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
    let statement = wire.wait(wire.client.prepare(&sql))?;
    let is_exact = |key: &Type| [Type::INT2, Type::INT4, Type::INT8, Type::NUMERIC].contains(key);
    let is_number = statement.columns().iter().all(|column| is_exact(column.type_()));
    let spell = |[key]: [String; 1]| match is_number && key.parse::<i128>().is_ok() {
        true => key,
        false => literal(&key),
    };
    Ok(wire.rows(&sql)?.into_iter().map(spell).collect())
}
