//! A session as the core uses it: statements, scans and what the catalogue says.

use std::time::Duration;

use chrono::DateTime;
use datax_arrow_engine::{BATCH_BYTES, Error, Result, Timing};
use datax_arrow_sql::connection::{
    Connection, Keys, Scan, Sink, SourceColumn, Step, TableColumn, TableFacts, Target, TargetSpec,
    TextRows,
};
use datax_arrow_sql::gather::{Cell, Gatherer};
use datax_arrow_sql::schema::{quoted, rows};
use oracledb::Metadata;

use super::failure::failed;
use super::session::Session;
use super::target::Table;
use super::types::{Kind, source_column};

impl Connection for Session {
    fn set_timeout(&mut self, timeout: Option<Duration>) {
        // It fails only on a dead connection, which the next call reports.
        let _ = self.connection.set_call_timeout(timeout);
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        let _timing = Timing::of(sql);
        let mut statement = self.prepare(sql, 1000)?;
        if !statement.is_query() {
            // A block needs the semicolon that other statements must not have.
            if statement.is_plsql() && lacks_semicolon(sql) {
                statement = self.prepare(&format!("{sql};"), 1)?;
            }
            statement.execute(&[]).map_err(failed)?;
            if !self.is_in_transaction {
                self.connection.commit().map_err(failed)?;
            }
            return Ok(Vec::new());
        }
        let cursor = statement.query(&[]).map_err(failed)?;
        let (kinds, mut scratch) =
            (cursor.columns().iter().map(Kind::of).collect::<Vec<_>>(), String::new());
        let texts = cursor.map(|row| {
            let row = row?;
            let text =
                |(at, kind): (usize, &Kind)| Ok(text_of(kind.cell(&row, at, &mut scratch)?, *kind));
            kinds.iter().enumerate().map(text).collect()
        });
        texts.collect::<Result<_, _>>().map_err(failed)
    }

    fn literal(&self, text: &str) -> String {
        quoted(text, '\'')
    }

    fn time_literal(&self, text: &str) -> String {
        format!("TIMESTAMP {}", self.literal(text))
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        self.is_in_transaction = !matches!(step, Step::Commit | Step::Rollback);
        match step {
            // A savepoint takes the place of an earlier one of its name.
            Step::Begin | Step::Release => Ok(()),
            Step::Commit => self.connection.commit().map_err(failed),
            Step::Rollback => self.connection.rollback().map_err(failed),
            Step::Save | Step::Undo => self.execute(step.statements()[0]),
        }
    }

    fn row_after(&self, rows: u64) -> String {
        format!("OFFSET {rows} ROWS FETCH NEXT 1 ROWS ONLY")
    }

    fn has_rows(&mut self, table: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 FROM {table} WHERE ROWNUM = 1"))?.is_empty())
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        self.columns_of(query)?.iter().map(source_column).collect()
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let columns = self.columns_of(scan.query)?;
        self.check_national_text(&columns)?;
        let types =
            columns.iter().map(|column| Ok(source_column(column)?.field.data_type().clone()));
        let types = types.collect::<Result<Vec<_>>>()?;
        let (kinds, mut scratch) =
            (columns.iter().map(Kind::of).collect::<Vec<_>>(), String::new());
        let mut gatherer = Gatherer::new(scan.schema, sink, &self.job)?.expecting(&types)?;
        let version = self.connection.version().map_err(failed)?.0;
        let widths = columns.iter().map(width);
        for row in
            self.prepare(scan.query, rows_at_once(widths, version))?.query(&[]).map_err(failed)?
        {
            let row = row.map_err(failed)?;
            for (index, kind) in kinds.iter().enumerate() {
                gatherer.push(index, kind.cell(&row, index, &mut scratch).map_err(failed)?)?;
            }
            gatherer.end_row()?;
        }
        gatherer.finish()
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        let found =
            self.look_up("num_rows, num_rows * avg_row_len, iot_type", "all_tables", table, "")?;
        let Some([rows, bytes, organisation]) = found.first() else {
            return Ok(TableFacts::default());
        };
        Ok(TableFacts {
            bytes: bytes.parse().ok(),
            rows: rows.parse().ok(),
            key: self.primary_key(table)?.into_iter().next(),
            pages: None,
            address: organisation.is_empty().then_some("ROWID"),
            lacks_snapshots: false,
        })
    }

    /// The hidden columns that the server has made for itself hold no data of the user's.
    fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        let rest = "AND user_generated = 'YES' ORDER BY column_id, internal_column_id";
        let listed = self.look_up(
            "column_name, hidden_column, virtual_column",
            "all_tab_cols",
            table,
            rest,
        )?;
        let column = |[name, hidden, generated]: [String; 3]| TableColumn {
            name,
            is_hidden: hidden == "YES",
            is_generated: generated == "YES",
        };
        Ok(listed.into_iter().map(column).collect())
    }

    fn row_policy(&mut self, table: &str) -> Result<Option<String>> {
        let view = "(SELECT object_owner AS owner, object_name AS table_name, policy_name \
                    FROM all_policies WHERE sel = 'YES' AND enable = 'YES')";
        let rest =
            "AND NOT EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'EXEMPT ACCESS POLICY')";
        Ok(self.look_up("policy_name", view, table, rest)?.pop().map(|[name]| name))
    }

    fn has_nanos(&self, column: &str) -> Option<String> {
        Some(format!("MOD(EXTRACT(SECOND FROM {column}) * 1000000, 1) <> 0"))
    }

    fn sample_keys(
        &mut self,
        Keys { table, column, condition }: &Keys<'_>,
        share: f64,
    ) -> Result<Vec<String>> {
        const CHANCES: u32 = 1 << 30;
        // Comparisons follow NLS_SORT only if NLS_COMP says so, but ORDER BY always does.
        let sql = "SELECT value FROM nls_session_parameters WHERE parameter = 'NLS_COMP'";
        if rows::<1>(self, sql)?.concat().concat() == "BINARY" {
            self.execute("ALTER SESSION SET NLS_SORT = BINARY")?;
        }
        let chosen = format!(
            "ORA_HASH({column}, {}) < {}",
            CHANCES - 1,
            (share * f64::from(CHANCES)).ceil()
        );
        let sql = format!(
            "SELECT {column} FROM {table} WHERE {condition} AND {chosen} ORDER BY {column}"
        );
        let kind = self.columns_of(&sql)?.first().map(Kind::of);
        let keys = self.query(&sql)?;
        let literal = |key: String| match kind {
            Some(Kind::Number(_)) => Some(key),
            Some(Kind::Date | Kind::Timestamp(_)) => Some(self.time_literal(&key)),
            // Any other character might not be the same in the database's encoding.
            _ => (key.len() < 200 && key.bytes().all(|byte| (b' '..=b'~').contains(&byte)))
                .then(|| self.literal(&key)),
        };
        Ok(keys.into_iter().flatten().flatten().filter_map(literal).collect())
    }

    fn share_snapshot(&mut self, _: &[&str]) -> Result<String> {
        let number = rows::<1>(self, "SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM dual");
        Ok(number
            .map_err(|error| error.help("grant EXECUTE on DBMS_FLASHBACK to this user"))?
            .concat()
            .concat())
    }

    fn join_snapshot(&mut self, token: &str) -> Result<()> {
        let number: u128 = token.parse().map_err(|_| Error::new("the snapshot has no number"))?;
        self.execute(&format!(
            "BEGIN DBMS_FLASHBACK.ENABLE_AT_SYSTEM_CHANGE_NUMBER({number}); END;"
        ))
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(Table::open(self, spec)?))
    }
}

/// The driver counts `CALL` as PL/SQL, but it takes no semicolon.
fn lacks_semicolon(block: &str) -> bool {
    !block.trim_end().ends_with(';')
        && datax_arrow_sql::url::without(block.trim_start(), "call").is_none()
}

/// The most bytes of a value, or `None` for a large object.
fn width(column: &Metadata) -> Option<usize> {
    match Kind::of(column) {
        Kind::Bytes if column.db_type() != oracledb::DB_TYPE_RAW => None,
        Kind::Text { is_long: true, .. } => None,
        _ => Some(column.max_size() as usize),
    }
}

/// A few batches' worth, in which a large object counts as 64 KiB.
///
/// A server before 23 does not mark the end of its reply, so the driver parses all of that anew after
/// each packet. There a reply is kept to about 64 KiB, for text of a usual length.
fn rows_at_once(widths: impl Iterator<Item = Option<usize>>, version: usize) -> u32 {
    let is_old = version < 23;
    let bytes = |width: Option<usize>| match width {
        None => 64 << 10,
        Some(most) if is_old => 8 + most.min(100),
        Some(most) => 64 + most,
    };
    let reply_bytes = if is_old { 64 << 10 } else { 8 * BATCH_BYTES };
    (reply_bytes / widths.map(bytes).sum::<usize>().max(1)).clamp(1, 10_000) as u32
}

fn text_of(cell: Cell<'_>, kind: Kind) -> Option<String> {
    Some(match cell {
        Cell::Null | Cell::Unfit(_) => return None,
        Cell::Whole(number) => number.to_string(),
        Cell::Real(number) => number.to_string(),
        Cell::Text(text) => text.to_owned(),
        Cell::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Cell::Nanos(nanos) => {
            let (seconds, nanos) =
                (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
            let time =
                DateTime::from_timestamp(seconds.try_into().ok()?, nanos as u32)?.naive_utc();
            format!("{time}{}", if matches!(kind, Kind::Instant(_)) { " +00:00" } else { "" })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_spelt_as_a_timestamp_literal_takes_it() {
        assert_eq!(
            text_of(Cell::Nanos(-1), Kind::Timestamp(9)).unwrap(),
            "1969-12-31 23:59:59.999999999"
        );
        assert_eq!(
            text_of(Cell::Nanos(0), Kind::Instant(6)).unwrap(),
            "1970-01-01 00:00:00 +00:00"
        );
    }

    #[test]
    fn a_server_before_23_is_asked_for_few_rows_at_once() {
        let rows = |version| rows_at_once([Some(22), Some(4000)].into_iter(), version);
        assert_eq!([rows(19), rows(23)], [474, 2021]);
        assert_eq!(rows_at_once([None, None].into_iter(), 19), 1);
    }

    #[test]
    fn only_a_block_gets_its_semicolon_back() {
        assert_eq!(
            ["begin p; end", "begin p; end; ", "CALL p()"].map(lacks_semicolon),
            [true, false, false]
        );
    }
}
