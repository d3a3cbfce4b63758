//! A session as the core uses it: statements, scans and what the catalogue says.

use std::time::Duration;

use datax_arrow_engine::{Error, Result, Timing};
use datax_arrow_sql::connection::{
    Connection, Keys, Scan, Sink, SourceColumn, Step, TableColumn, TableFacts, Target, TargetSpec,
    TextRows,
};
use datax_arrow_sql::gather::{Gatherer, columns_changed};
use datax_arrow_sql::schema::{quoted, rows};
use futures_util::TryStreamExt;
use tiberius::Row;

use super::failure::{failed, failed_on};
use super::literal;
use super::session::Session;
use super::target::Table;
use super::types::{Column, cell, text_of};

impl Connection for Session {
    fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.waiter.timeout = timeout;
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        let _timing = Timing::of(sql);
        let results = self
            .waiter
            .wait(async { self.client.simple_query(sql).await?.into_results().await })?;
        let texts = |row: Row| row.cells().map(|(_, value)| text_of(value)).collect();
        Ok(results.map_err(failed)?.into_iter().flatten().map(texts).collect())
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        match step {
            // A refused row must not end the transaction, and the rows that are taken must be counted.
            Step::Begin => self.execute("SET XACT_ABORT OFF; SET NOCOUNT OFF; BEGIN TRANSACTION"),
            Step::Commit => {
                let deaf = self.waiter.job.uncancellable();
                let job = std::mem::replace(&mut self.waiter.job, deaf);
                let outcome = self.execute("COMMIT TRANSACTION");
                self.waiter.job = job;
                outcome
            }
            Step::Rollback => self.execute("IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION"),
            Step::Save => self.execute("SAVE TRANSACTION datax_arrow"),
            Step::Release => Ok(()),
            Step::Undo => self.execute("ROLLBACK TRANSACTION datax_arrow"),
        }
    }

    fn row_after(&self, rows: u64) -> String {
        format!("OFFSET {rows} ROWS FETCH NEXT 1 ROWS ONLY")
    }

    fn has_rows(&mut self, table: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT TOP 1 1 FROM {table}"))?.is_empty())
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        self.columns_of(query)?.iter().map(Column::source).collect()
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        const ROWS_AT_ONCE: usize = 256;
        let columns = self.columns_of(scan.query)?;
        let types: Option<Vec<_>> = columns.iter().map(Column::data_type).collect();
        let types = types.ok_or_else(columns_changed)?;
        let is_money: Vec<bool> =
            columns.iter().map(|column| column.kind().ends_with("money")).collect();
        // Large values come one row at a time.
        let at_once =
            if columns.iter().all(|column| column.length.is_some()) { ROWS_AT_ONCE } else { 1 };
        let recoded = in_unicode(scan.query, &columns);
        if let Some(query) = &recoded {
            self.columns_of(query).map_err(|error| {
                error.at("text in code page 437 or 850 is read through a subquery").help(
                    "in the query, cast those columns to `nvarchar`, or leave out `ORDER BY` and `WITH`",
                )
            })?;
        }
        let query = recoded.as_deref().unwrap_or(scan.query);
        let (Self { client, waiter }, mut scratch) = (self, String::new());
        let mut gatherer = Gatherer::new(scan.schema, sink, &waiter.job)?.expecting(&types)?;
        let stream = waiter.wait(client.simple_query(query))?.map_err(failed)?;
        let mut chunks = stream.into_row_stream().try_ready_chunks(at_once);
        while let Some(rows) =
            waiter.wait(chunks.try_next())?.map_err(|error| failed_on(error.1, &columns))?
        {
            for row in rows {
                if row.result_index() > 0 {
                    return Err(Error::new("it gives more than one result")
                        .help("give each SELECT its own entry of `querySql`"));
                }
                for (index, ((_, value), is_money)) in row.cells().zip(&is_money).enumerate() {
                    gatherer.push(index, cell(value, *is_money, &mut scratch))?;
                }
                gatherer.end_row()?;
            }
        }
        gatherer.finish()
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        let own = format!("p.object_id = OBJECT_ID({}) AND p.index_id < 2", literal(table));
        let sql = format!(
            "SELECT (SELECT SUM(p.rows) FROM sys.partitions p WHERE {own}), (SELECT SUM(u.used_pages) * 8192 \
             FROM sys.partitions p JOIN sys.allocation_units u ON u.container_id = p.partition_id WHERE {own})"
        );
        let [count, bytes] = rows(self, &sql)?.pop().unwrap_or_default();
        let key = self.primary_key(table)?.into_iter().next();
        Ok(TableFacts {
            bytes: bytes.parse().ok(),
            rows: count.parse().ok(),
            key,
            ..TableFacts::default()
        })
    }

    /// Only the periods of a temporal table and the columns of a ledger can be hidden and read.
    fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        let sql = format!(
            "SELECT name, hidden, IIF(is_computed = 1 OR generated > 0 OR system_type_id = 189, 1, 0) FROM (\
             SELECT *, ISNULL(COLUMNPROPERTY(object_id, name, 'IsHidden'), 0) AS hidden, \
             ISNULL(COLUMNPROPERTY(object_id, name, 'GeneratedAlwaysType'), 0) AS generated \
             FROM sys.columns WHERE object_id = OBJECT_ID({})) c \
             WHERE hidden = 0 OR generated > 0 ORDER BY column_id",
            literal(table)
        );
        let column = |[name, hidden, generated]: [String; 3]| TableColumn {
            name,
            is_hidden: hidden == "1",
            is_generated: generated == "1",
        };
        Ok(rows(self, &sql)?.into_iter().map(column).collect())
    }

    /// A server before 2016 lacks these views, so the query is compiled only if it has them.
    fn row_policy(&mut self, table: &str) -> Result<Option<String>> {
        let policies = format!(
            "SELECT p.name FROM sys.security_policies p JOIN sys.security_predicates f \
             ON f.object_id = p.object_id \
             WHERE p.is_enabled = 1 AND f.predicate_type = 0 AND f.target_object_id = OBJECT_ID({})",
            literal(table)
        );
        let sql = format!(
            "IF OBJECT_ID('sys.security_policies') IS NOT NULL EXEC ({})",
            literal(&policies)
        );
        Ok(rows(self, &sql)?.pop().map(|[name]| name))
    }

    fn has_nanos(&self, column: &str) -> Option<String> {
        Some(format!("DATEPART(nanosecond, {column}) % 1000 <> 0"))
    }

    fn sample_keys(
        &mut self,
        Keys { table, column, condition }: &Keys<'_>,
        share: f64,
    ) -> Result<Vec<String>> {
        const CHANCES: u32 = 1 << 30;
        let chosen = format!(
            "CHECKSUM(NEWID()) & {} < {}",
            CHANCES - 1,
            (share * f64::from(CHANCES)).ceil()
        );
        let sql = format!(
            "SELECT {column} FROM {table} WHERE {condition} AND {chosen} ORDER BY {column}"
        );
        let described = self.columns_of(&sql)?.pop().unwrap_or_default();
        let bound = |key: String| match described.kind() {
            _ if described.data_type().is_some_and(|it| it.is_numeric()) => Some(key),
            _ if key.len() >= 200 || key.contains(char::is_control) => None,
            "nchar" | "nvarchar" => Some(literal(&key)),
            // Against Unicode, a varchar would be compared in another order than it is sorted in.
            _ => key.is_ascii().then(|| quoted(&key, '\'')),
        };
        Ok(self.query(&sql)?.into_iter().flatten().flatten().filter_map(bound).collect())
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(Table::open(self, spec)?))
    }
}

/// `query` with the text that the driver cannot decode cast to Unicode, if there is any.
fn in_unicode(query: &str, columns: &[Column]) -> Option<String> {
    columns.iter().find(|column| column.has_dos_code_page())?;
    let names: Vec<String> = (0..columns.len()).map(|index| format!("c{index}")).collect();
    let value = |(name, column): (&String, &Column)| match column.length {
        _ if !column.has_dos_code_page() => name.clone(),
        Some(length @ ..=4000) => format!("CAST({name} AS nvarchar({length}))"),
        _ => format!("CAST({name} AS nvarchar(max))"),
    };
    let values: Vec<String> = names.iter().zip(columns).map(value).collect();
    Some(format!("SELECT {} FROM ({query}\n) AS q ({})", values.join(", "), names.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns() -> [Column; 4] {
        [
            ["n", "int", "4", ""],
            ["a", "varchar(9)", "9", "850"],
            ["b", "text", "16", "437"],
            ["c", "nvarchar(4)", "8", "850"],
        ]
        .map(|[name, declaration, length, page]| {
            Column::new(
                0,
                [name, declaration, "0", "0", length, "1", "0", "1", page, "0"].map(String::from),
            )
        })
    }

    #[test]
    fn text_in_a_dos_code_page_is_cast_to_unicode() {
        assert_eq!(
            in_unicode("SELECT * FROM t", &columns()).unwrap(),
            "SELECT c0, CAST(c1 AS nvarchar(9)), CAST(c2 AS nvarchar(max)), c3 FROM (SELECT * FROM t\n) AS q (c0, c1, c2, c3)"
        );
        assert_eq!(in_unicode("SELECT n FROM t", &columns()[..1]), None);
    }

    #[test]
    fn a_lone_surrogate_is_blamed_on_the_columns_of_unicode() {
        let error = tiberius::error::Error::Protocol("nvarchar: invalid UTF-16 sequence".into());
        assert_eq!(failed_on(error, &columns()).message(), "a value of [c] is not valid text");
    }
}
