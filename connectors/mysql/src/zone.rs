//! Instants, which the protocol can only carry as wall clocks of the session's zone.
//!
//! Where that zone is a fixed offset, nothing is lost. Elsewhere one hour a year is shown twice. We
//! cannot just switch to UTC, which would change what `NOW()` and the times in a filter mean.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Result, instant_type};
use datax_arrow_sql::schema::quoted;
use mysql_common::packets::Column;
use regex::Regex;

use super::catalog;
use super::decode::ZERO_DATE;
use super::error::garbled;
use super::session::{Pinned, Session, literal};
use super::types::Kind;

/// Comments, quoted text, words and parentheses.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"#;
    let pattern = format!(r"(?s)/\*.*?\*/|(?:#|--\s)[^\n]*|{quoted}|[\w$.@]+|[()]");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The microseconds that the session's zone is ahead of UTC, if that has never changed.
pub(super) fn fixed_offset(session: &mut Session) -> Result<Option<i64>> {
    let [zone, system] = session.client.row("SELECT @@time_zone, @@system_time_zone")?;
    // The system's zone is named as it is today: `GMT` and `+04` may well have had other offsets.
    Ok(match (zone.as_str(), system.as_str()) {
        ("UTC", _) | ("SYSTEM", "UTC") => Some(0),
        _ if zone.starts_with(['+', '-']) => zone.parse::<Zone>()?.to_wall_clock(0),
        _ => None,
    })
}

/// The same, after holding a zone whose offset changes at the one that it has now.
pub(super) fn steady_offset(session: &mut Session) -> Result<i64> {
    if let Some(offset) = fixed_offset(session)? {
        return Ok(offset);
    }
    let pinned = pin(session)?;
    Ok(session.pinned.insert(pinned).offset)
}

pub(super) fn pin(session: &mut Session) -> Result<Pinned> {
    let day_in = |month| format!("UNIX_TIMESTAMP(CONCAT(YEAR(NOW()), '-{month}-01'))");
    let [zone, minutes, seasons] = session.client.row(&format!(
        "SELECT @@time_zone, TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()), ({} - {}) % 86400 <> 0",
        day_in("07"),
        day_in("01"),
    ))?;
    let minutes: i16 = minutes.parse().map_err(|_| garbled())?;
    let (sign, size) = (if minutes < 0 { '-' } else { '+' }, minutes.unsigned_abs());
    session.client.run(&format!("SET time_zone = '{sign}{:02}:{:02}'", size / 60, size % 60))?;
    let offset = i64::from(minutes) * 60_000_000;
    Ok(Pinned { original: literal(&zone), offset, has_seasons: seasons != "0" })
}

/// Whether `query` gives the same rows at the `pinned` offset as in the session's own zone. It need
/// not, if it or a view under it names or computes a time in another season.
pub(super) fn gives_same_rows(
    session: &mut Session,
    query: &str,
    columns: &[Column],
    pinned: &Pinned,
) -> Result<bool> {
    let others = columns.iter().filter(|column| Kind::of(column) != Kind::Timestamp);
    let checksums: String =
        others.map(|column| format!(", SUM(CRC32({}))", quoted(&column.name_str(), '`'))).collect();
    let summary = format!("SELECT COUNT(*){checksums} FROM ({query}\n) q");
    let (is_in_snapshot, client) = (session.is_in_snapshot, &mut session.client);
    let [offset] = client.row("SELECT @@time_zone")?;
    // Both runs must see the same rows and the same clock.
    client.run("SET timestamp = UNIX_TIMESTAMP()")?;
    if !is_in_snapshot {
        client.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        client.run("START TRANSACTION")?;
    }
    let mut summaries = Vec::new();
    for zone in [&pinned.original, &literal(&offset)] {
        client.run(&format!("SET time_zone = {zone}"))?;
        summaries.push(client.try_list(&summary)?.ok().map(|listing| listing.rows));
    }
    if !is_in_snapshot {
        client.run("COMMIT")?;
    }
    client.run("SET timestamp = DEFAULT")?;
    Ok(summaries[0].is_some() && summaries[0] == summaries[1])
}

/// `query` with one more column for each of `timestamps`: its microseconds since 1970.
///
/// That is exact only where the server takes it straight from a table. On the way through a view,
/// a subquery or a temporary table, MySQL turns it into a wall clock and back.
pub(super) fn with_epochs(
    session: &mut Session,
    query: &str,
    timestamps: &[&Column],
) -> Result<Option<String>> {
    let Some(end) = end_of_plain_select_list(query) else { return Ok(None) };
    let mut epochs = String::new();
    for column in timestamps {
        let table = format!(
            "{}.{}",
            quoted(&column.schema_str(), '`'),
            quoted(&column.org_table_str(), '`')
        );
        if catalog::storage(session, &table)?.is_none_or(|storage| storage.is_view) {
            return Ok(None);
        }
        let (alias, name) = (quoted(&column.table_str(), '`'), quoted(&column.org_name_str(), '`'));
        epochs += &format!(", CAST(UNIX_TIMESTAMP({alias}.{name}) * 1000000 AS SIGNED) ");
    }
    let query = [&query[..end], &epochs, &query[end..]].concat();
    Ok(session.client.examine(&query)?.is_ok().then_some(query))
}

/// Where `FROM` is, in a `SELECT` whose rows are those of the tables that it names.
fn end_of_plain_select_list(query: &str) -> Option<usize> {
    let (mut depth, mut selects, mut from, mut is_filtering) = (0, 0, None, false);
    for token in TOKEN.find_iter(query) {
        match (token.as_str().to_ascii_uppercase().as_str(), depth) {
            ("(", _) => depth += 1,
            (")", _) => depth -= 1,
            ("SELECT", 0) => selects += 1,
            ("SELECT" | "TABLE", _) if !is_filtering => return None,
            ("FROM", 0) => from = from.or(Some(token.start())),
            ("WHERE", 0) => is_filtering = true,
            ("DISTINCT" | "DISTINCTROW" | "GROUP" | "OVER" | "UNION", 0) => return None,
            _ => {}
        }
    }
    from.filter(|_| selects == 1)
}

/// The instants at which clocks `offset` ahead of UTC show `wall_clocks`.
pub(super) fn from_wall_clocks(wall_clocks: &ArrayRef, offset: i64) -> ArrayRef {
    let wall_clocks = wall_clocks.as_primitive::<TimestampMicrosecondType>();
    let instants = wall_clocks.unary::<_, TimestampMicrosecondType>(|at| {
        if at == ZERO_DATE { 0 } else { at.wrapping_sub(offset) }
    });
    Arc::new(instants.with_data_type(instant_type()))
}

/// For the columns that [`with_epochs`] adds, in which the zero date is 0.
pub(super) fn from_epochs(epochs: &ArrayRef, keeps_zero: bool) -> Result<ArrayRef> {
    let epochs = epochs.as_primitive_opt::<Int64Type>().ok_or_else(garbled)?;
    let instants =
        epochs.unary_opt::<_, TimestampMicrosecondType>(|at| (at != 0 || keeps_zero).then_some(at));
    Ok(Arc::new(instants.with_data_type(instant_type())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_select_is_extended() {
        let rest = |query: &'static str| end_of_plain_select_list(query).map(|end| &query[end..]);
        assert_eq!(rest("select 'from', t.from, trim(a from b) -- from\nfrom t"), Some("from t"));
        assert_eq!(
            rest("SELECT * FROM t WHERE a IN (SELECT 1)"),
            Some("FROM t WHERE a IN (SELECT 1)")
        );
        assert_eq!(rest("SELECT * FROM (SELECT * FROM t) q"), None);
        assert_eq!(rest("WITH q AS (SELECT * FROM t) SELECT * FROM q"), None);
        assert_eq!(rest("SELECT a FROM t WHERE b UNION SELECT a FROM u"), None);
    }
}
