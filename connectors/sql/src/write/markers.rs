//! The table in which a resumable run marks each of its commits, inside the commit itself.
//!
//! A transaction inserts its commit marker first. So it waits for an earlier attempt that is still
//! open, and then finds that one's commit marker if, and only if, its commit has taken effect.

use datax_arrow_engine::{ErrorKind, Result};

use crate::connection::{Connection, Target, TextRows};
use crate::dialect::MarkerSql;

const NAME: &str = "datax_arrow_commits";

/// Its keys, steps and outcomes are our own text, which has neither quotes nor backslashes.
pub(super) struct CommitMarkers<'a> {
    pub table: String,
    key: &'a str,
    sql: MarkerSql,
}

impl<'a> CommitMarkers<'a> {
    /// Those of the run with this `key`, in the schema of `target`.
    pub fn beside(target: &str, key: &'a str, sql: MarkerSql) -> Self {
        Self { table: format!("{}{NAME}", schema_of(target)), key, sql }
    }

    /// The same in a `table` of the run's own.
    pub fn within(table: String, key: &'a str, sql: MarkerSql) -> Self {
        Self { table, key, sql }
    }

    /// The number of steps that have taken effect, of those whose names begin with `start`.
    pub fn count(&self, start: &str, connection: &mut dyn Connection) -> Result<usize> {
        let Self { table, key, .. } = self;
        // Oracle can compare neither long text nor empty text.
        let sql =
            format!("SELECT outcome FROM {table} WHERE run = '{key}' AND step LIKE '{start}%'");
        let outcomes = connection.query(&sql)?.into_iter().flatten().flatten();
        Ok(outcomes.filter(|outcome| !outcome.is_empty()).count())
    }

    pub fn exist(&self, connection: &mut dyn Connection) -> Result<bool> {
        has_table(&self.table, connection)
    }

    pub fn create(&self, connection: &mut dyn Connection) -> Result<()> {
        let create = format!(
            "CREATE TABLE {} (run VARCHAR(64) NOT NULL, step VARCHAR(64) NOT NULL, outcome {}, \
             PRIMARY KEY (run, step)) {}",
            self.table, self.sql.text_type, self.sql.with_transactions
        );
        ensure_table(&self.table, &create, connection)
    }

    /// Gives the outcome of `step`, if an earlier attempt has committed it.
    pub fn claim(
        &self,
        step: &str,
        mut query: impl FnMut(&str) -> Result<TextRows>,
    ) -> Result<Option<String>> {
        query(&self.insert(step))?;
        self.outcome(step, query)
    }

    /// The same in the transaction of a task.
    pub fn claim_in(&self, step: &str, target: &mut dyn Target) -> Result<Option<String>> {
        target.defer(&self.insert(step))?;
        self.outcome(step, |sql| target.query(sql))
    }

    fn insert(&self, step: &str) -> String {
        let Self { table, key, sql } = self;
        let (insert, unless_there) = sql.insert_if_absent;
        format!(
            "{insert} {table} (run, step, outcome) VALUES ('{key}', '{step}', '') {unless_there}"
        )
    }

    fn outcome(
        &self,
        step: &str,
        mut query: impl FnMut(&str) -> Result<TextRows>,
    ) -> Result<Option<String>> {
        let rows = query(&format!("SELECT outcome FROM {} WHERE {}", self.table, self.row(step)))?;
        Ok(rows.into_iter().flatten().flatten().find(|outcome| !outcome.is_empty()))
    }

    /// The statement that gives a claimed step its outcome.
    pub fn settle(&self, step: &str, outcome: &str) -> String {
        format!(
            "UPDATE {} SET outcome = {} WHERE {}",
            self.table,
            (self.sql.text)(outcome),
            self.row(step)
        )
    }

    /// Takes back the marker of one step.
    pub fn release(&self, step: &str, connection: &mut dyn Connection) -> Result<()> {
        connection.execute(&format!("DELETE FROM {} WHERE {}", self.table, self.row(step)))
    }

    /// The statement that takes back all its markers.
    pub fn release_all(&self) -> String {
        format!("DELETE FROM {} WHERE run = '{}'", self.table, self.key)
    }

    pub fn cleanup(&self, connection: &mut dyn Connection) -> Result<()> {
        match self.exist(connection)? {
            true => connection.execute(&self.release_all()),
            false => Ok(()),
        }
    }

    /// The same in a table of the run's own, which goes with its last marker.
    pub fn cleanup_with_table(&self, connection: &mut dyn Connection) -> Result<()> {
        if !self.exist(connection)? {
            return Ok(());
        }
        connection.execute(&self.release_all())?;
        if connection.has_rows(&self.table)? {
            return Ok(());
        }
        connection.execute(&format!("DROP TABLE {}", self.table))
    }

    fn row(&self, step: &str) -> String {
        format!("run = '{}' AND step = '{step}'", self.key)
    }
}

pub(super) fn has_table(table: &str, connection: &mut dyn Connection) -> Result<bool> {
    match connection.query(&format!("SELECT 1 FROM {table} WHERE 1 = 0")) {
        Err(error) if error.kind() == ErrorKind::Fatal => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// Looks before it runs `create`, since a user who may not create the table may have been given it.
pub(super) fn ensure_table(
    table: &str,
    create: &str,
    connection: &mut dyn Connection,
) -> Result<()> {
    if has_table(table, connection)? {
        return Ok(());
    }
    // Another job may have been quicker.
    connection
        .execute(create)
        .or_else(|error| if has_table(table, connection)? { Ok(()) } else { Err(error) })
}

/// All up to and with the last dot that is not inside quotes.
pub(super) fn schema_of(table: &str) -> &str {
    let (mut closing, mut end) = (None, 0);
    for (at, character) in table.char_indices() {
        match (closing, character) {
            (None, '"' | '`') => closing = Some(character),
            (None, '[') => closing = Some(']'),
            (None, '.') => end = at + 1,
            (Some(awaited), _) if awaited == character => closing = None,
            _ => {}
        }
    }
    &table[..end]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_dot_in_quotes_names_no_schema() {
        for (table, schema) in
            [("t", ""), ("s.t", "s."), (r#""a.b""#, ""), (r#""s"".x".`t.u`"#, r#""s"".x"."#)]
        {
            assert_eq!(super::schema_of(table), schema);
        }
    }
}
