//! `preSql` and `postSql`, which a resumed run must not repeat.

use datax_arrow_engine::{ErrorKind, JobContext, Result, fail_point};

use super::{Sink, SqlWriter};
use crate::connection::{Connection, Step};
use crate::database::statement_text;

const ATTEMPTS: usize = 3;

impl SqlWriter {
    /// The statements of `list` for each table: its database, the statement's index and its text.
    pub(super) fn scripted<'a>(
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

    pub(super) fn has_pre_sql(&self) -> bool {
        self.scripted(&self.params.pre_sql).next().is_some()
    }

    pub(super) fn has_post_sql(&self) -> bool {
        self.scripted(&self.params.post_sql).next().is_some()
    }

    /// Whether `preSql` takes the rows of an earlier run out of the tables.
    pub(super) fn pre_sql_deletes(&self) -> bool {
        let statements: Vec<String> =
            self.scripted(&self.params.pre_sql).map(|(.., sql)| sql).collect();
        self.tables.iter().all(|table| statements.iter().any(|sql| deletes_from(sql, &table.name)))
    }

    /// Those of one database are one step, since a statement may need the session of the one before.
    /// `last` is a statement of our own that has to take effect with them.
    pub(super) fn run_statements(
        &self,
        key: &str,
        list: &[String],
        last: Option<&str>,
        job: &JobContext,
    ) -> Result<()> {
        for table in self.tables.chunk_by(|a, b| a.database == b.database).map(|tables| &tables[0])
        {
            let own = self.scripted(list).filter(|(database, ..)| *database == table.database);
            let own: Vec<_> = own.map(|(_, index, sql)| (index, sql)).collect();
            if !own.is_empty() {
                self.run_step((key, &own), last, table, job)?;
            }
        }
        Ok(())
    }

    fn run_step(
        &self,
        (key, statements): (&str, &[(usize, String)]),
        last: Option<&str>,
        table: &Sink,
        job: &JobContext,
    ) -> Result<()> {
        let connect = || self.session.databases[table.database].connect_plainly(job);
        let run = |connection: &mut dyn Connection| {
            statements.iter().try_for_each(|(index, sql)| {
                connection.execute(sql).map_err(|error| error.key(format!("{key}[{index}]")))
            })
        };
        let run_last =
            |connection: &mut dyn Connection| last.map_or(Ok(()), |sql| connection.execute(sql));
        let (mut connection, step) = (connect()?, format!("{key} {}", table.database));
        let is_one_transaction = statements.iter().all(|(_, sql)| only_changes_rows(sql));
        let Some(markers) = self.shared_markers(table, connection.as_mut(), job)? else {
            if last.is_none() {
                return run(connection.as_mut());
            }
            if is_one_transaction {
                connection.transact(Step::Begin)?;
                run(connection.as_mut())?;
                run_last(connection.as_mut())?;
                return connection.transact(Step::Commit);
            }
            run(connection.as_mut())?;
            return run_last(connect()?.as_mut());
        };
        if is_one_transaction {
            let transact = |connection: &mut dyn Connection| {
                connection.transact(Step::Begin)?;
                if markers.claim(&step, |sql| connection.query(sql))?.is_none() {
                    run(connection)?;
                    run_last(connection)?;
                    connection.execute(&markers.settle(&step, "done"))?;
                    fail_point("before-sql-commit");
                }
                connection.transact(Step::Commit)
            };
            // The session of a killed run may still be waiting for the same commit marker.
            for _ in 1..ATTEMPTS {
                match transact(connection.as_mut()) {
                    Err(error) if error.kind() == ErrorKind::Conflict => connection = connect()?,
                    outcome => return outcome,
                }
            }
            return transact(connection.as_mut());
        }
        if markers.claim(&step, |sql| connection.query(sql))?.is_some() {
            return Ok(());
        }
        run(connection.as_mut())?;
        // The statements may have changed their session, or dropped the commit markers with a
        // schema.
        drop(connection);
        let mut connection = connect()?;
        run_last(connection.as_mut())?;
        markers.create(connection.as_mut())?;
        markers.claim(&step, |sql| connection.query(sql))?;
        connection.execute(&markers.settle(&step, "done"))
    }
}

/// Whether `sql` has a verb that deletes, and the name of `table` or `@table`.
pub fn deletes_from(sql: &str, table: &str) -> bool {
    let sql = sql.to_lowercase();
    let name =
        table.rsplit('.').next().unwrap_or(table).trim_matches(['"', '`', '[', ']']).to_lowercase();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let has = |word: &str| {
        sql.match_indices(word).any(|(at, _)| {
            !sql[..at].ends_with(is_word) && !sql[at + word.len()..].starts_with(is_word)
        })
    };
    ["truncate", "delete", "drop"].into_iter().any(has) && (has(&name) || has("@table"))
}

/// Whether it surely can be part of a transaction.
fn only_changes_rows(sql: &str) -> bool {
    let verb = sql.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    ["insert", "update", "delete", "replace", "merge", "with"].contains(&verb.as_str())
        && !sql.contains(';')
}
