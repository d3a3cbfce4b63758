//! `preSql` and `postSql`, which a resumed run must not repeat.

use datax_arrow_engine::{JobContext, Result, fail_point};

use super::SqlWriter;
use crate::database::statement_text;

impl SqlWriter {
    /// The statements of `list` for each table: its database, the statement's index and its text.
    pub(super) fn statements<'a>(
        &'a self,
        list: &'a [String],
    ) -> impl Iterator<Item = (usize, usize, String)> {
        self.tables.iter().flat_map(move |table| {
            let numbered = list
                .iter()
                .enumerate()
                .filter_map(|(index, sql)| Some((index, statement_text(sql)?)));
            numbered.map(|(index, sql)| (table.database, index, sql.replace("@table", &table.name)))
        })
    }

    /// Those of one database are one step, since a statement may need the session of the one before.
    pub(super) fn run_statements(
        &self,
        key: &str,
        list: &[String],
        job: &JobContext,
    ) -> Result<()> {
        for table in self.tables.chunk_by(|a, b| a.database == b.database).map(|tables| &tables[0])
        {
            let own: Vec<_> = self
                .statements(list)
                .filter(|(database, ..)| *database == table.database)
                .collect();
            if own.is_empty() {
                continue;
            }
            let mut connection = self.databases[table.database].connect_plainly(job)?;
            let (marks, step) =
                (self.marks(table, connection.as_mut(), job)?, format!("{key} {}", table.database));
            let is_atomic = marks.is_some() && own.iter().all(|(.., sql)| only_changes_rows(sql));
            if is_atomic {
                connection.execute("BEGIN")?;
            }
            if let Some(marks) = &marks
                && marks.claim(&step, |sql| connection.query(sql))?.is_some()
            {
                continue;
            }
            for (_, index, sql) in &own {
                connection.execute(sql).map_err(|error| error.key(format!("{key}[{index}]")))?;
            }
            match marks {
                Some(marks) if is_atomic => {
                    connection.execute(&marks.settle(&step, "done"))?;
                    fail_point("before-sql-commit");
                    connection.execute("COMMIT")?;
                }
                // The statements may have changed their session, or dropped the marks with a schema.
                Some(marks) => {
                    drop(connection);
                    let mut connection = self.databases[table.database].connect_plainly(job)?;
                    marks.create(connection.as_mut())?;
                    marks.claim(&step, |sql| connection.query(sql))?;
                    connection.execute(&marks.settle(&step, "done"))?;
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// Whether it surely can be part of a transaction.
fn only_changes_rows(sql: &str) -> bool {
    let verb = sql.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    ["insert", "update", "delete", "replace", "merge", "with"].contains(&verb.as_str())
        && !sql.contains(';')
}
