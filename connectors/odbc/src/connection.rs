//! A session as the core uses it: statements, scans and what the catalogue says.
//!
//! Nothing but standard SQL is assumed of the server.

use arrow_odbc::odbc_api::DataType as SqlType;
use datax_arrow_engine::{Result, Timing, WALL_CLOCK, instant_type};
use datax_arrow_sql::connection::{
    Connection, Keys, Scan, Sink, SourceColumn, TableFacts, Target, TargetSpec, TextRows,
};
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::schema::{self};

use super::session::Session;
use super::target::Table;
use super::{scan, zones};

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        let _timing = Timing::of(sql);
        self.each_row(sql, |_| false)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        let _timing = Timing::of(sql);
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            true
        };
        self.each_row(sql, keep).map(|()| rows)
    }

    fn literal(&self, text: &str) -> String {
        quoted(text, '\'')
    }

    /// The driver turns these escapes into its server's SQL.
    fn time_literal(&self, text: &str) -> String {
        format!("{{{} {}}}", if text.contains(':') { "ts" } else { "d" }, self.literal(text))
    }

    fn has_rows(&mut self, table: &str) -> Result<bool> {
        let mut has_rows = false;
        self.each_row(&format!("SELECT 1 FROM {table}"), |_| std::mem::replace(&mut has_rows, true))
            .map(|()| has_rows)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        let source = |(name, kind): &(String, SqlType)| {
            let mut field = scan::field(name, *kind);
            if *field.data_type() == WALL_CLOCK && zones::has_zone(self, query, name)? {
                field = field.with_data_type(instant_type());
            }
            // How a server orders and escapes text is not known.
            let splittable = field.data_type().is_integer() || field.data_type().is_decimal();
            Ok(SourceColumn {
                field,
                deliver: SourceColumn::natural,
                splittable,
                may_have_nanos: false,
            })
        };
        self.columns_of(query)?.iter().map(source).collect()
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        scan::run(self, scan, sink)
    }

    fn inspect(&mut self, _: &str) -> Result<TableFacts> {
        Ok(TableFacts::default())
    }

    /// SQL has no standard way to sample, so every key is fetched and most are dropped.
    fn sample_keys(
        &mut self,
        Keys { table, column, condition }: &Keys<'_>,
        share: f64,
    ) -> Result<Vec<String>> {
        let (mut keys, mut due) = (Vec::new(), 0.0);
        self.each_row(
            &format!("SELECT {column} FROM {table} WHERE {condition} ORDER BY {column}"),
            |row| {
                due += share;
                if due >= 1.0 {
                    due -= 1.0;
                    keys.extend(row.into_iter().flatten().filter(|key| schema::is_number(key)));
                }
                true
            },
        )?;
        Ok(keys)
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(Table::open(self, spec)?))
    }
}
