//! One session, and the look-ups that reading and writing share.

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_sql::schema::{group, quoted, rows};
use oracledb::{Metadata, Statement};

use super::failure::failed;
use super::types::Kind;
use super::{catalog, parse_name};

pub(super) struct Session {
    pub connection: oracledb::Connection,
    pub job: JobContext,
    /// Outside one, each statement is committed, as JDBC would.
    pub is_in_transaction: bool,
}

impl Session {
    pub fn new(connection: oracledb::Connection, job: &JobContext) -> Self {
        Self { connection, job: job.clone(), is_in_transaction: false }
    }

    /// A cached statement would keep the columns that a table had before `preSql`.
    pub fn prepare(&self, sql: &str, rows_at_once: u32) -> Result<Statement> {
        self.job.check_cancelled()?;
        let builder = self.connection.statement(sql).map_err(failed)?;
        builder.exclude_from_cache().fetch_array_size(rows_at_once).build().map_err(failed)
    }

    pub fn columns_of(&self, query: &str) -> Result<Vec<Metadata>> {
        let mut statement = self.prepare(query, 1)?;
        // Parsing DDL would run it.
        if !statement.is_query() {
            return Ok(Vec::new());
        }
        statement.ensure_fully_parsed().map_err(failed)?;
        Ok(statement.out_metadata().to_vec())
    }

    /// The driver reads `NCHAR` and `NVARCHAR2` as UTF-16, whatever the server keeps them in.
    pub fn check_national_text(&mut self, columns: &[Metadata]) -> Result<()> {
        let is_national = |column: &&Metadata| {
            matches!(
                Kind::of(column),
                Kind::Padded { is_national: true } | Kind::Text { is_national: true, .. }
            )
        };
        let Some(column) = columns.iter().find(is_national) else { return Ok(()) };
        let sql =
            "SELECT value FROM nls_database_parameters WHERE parameter = 'NLS_NCHAR_CHARACTERSET'";
        check_national_set(&rows::<1>(self, sql)?.concat().concat())
            .map_err(|error| error.at(column.name()))
    }

    /// The rows of a catalogue `view` for `table`. None for a synonym, a link or a subquery.
    pub fn look_up<const N: usize>(
        &mut self,
        columns: &str,
        view: &str,
        table: &str,
        rest: &str,
    ) -> Result<Vec<[String; N]>> {
        match naming(table) {
            Some(condition) => {
                rows(self, &format!("SELECT {columns} FROM {view} WHERE {condition} {rest}"))
            }
            None => Ok(Vec::new()),
        }
    }

    /// The quoted columns of each unique constraint or index, the primary key's first.
    pub fn unique_keys(&mut self, table: &str) -> Result<Vec<Vec<String>>> {
        let view =
            "all_constraints JOIN all_cons_columns USING (owner, table_name, constraint_name)";
        let rest = "AND constraint_type IN ('P', 'U') AND status = 'ENABLED' AND validated = 'VALIDATED' \
                    ORDER BY constraint_type, constraint_name, position";
        let constraints = self.look_up::<2>("constraint_name, column_name", view, table, rest)?;
        // An expression stands here as a hidden column, which no job writes.
        let view = "(SELECT i.table_owner AS owner, i.table_name, i.index_name, c.column_name \
                    FROM all_indexes i JOIN all_ind_columns c ON c.index_owner = i.owner \
                    AND c.index_name = i.index_name WHERE i.uniqueness = 'UNIQUE')";
        let indexes =
            self.look_up::<2>("index_name, column_name", view, table, "ORDER BY index_name")?;
        let columns =
            |parts: &[[String; 2]]| parts.iter().map(|[_, name]| quoted(name, '"')).collect();
        Ok(group(&constraints).chain(group(&indexes)).map(columns).collect())
    }

    /// Its columns, quoted.
    pub fn primary_key(&mut self, table: &str) -> Result<Vec<String>> {
        let view =
            "all_constraints JOIN all_cons_columns USING (owner, table_name, constraint_name)";
        let rest = "AND constraint_type = 'P' AND status = 'ENABLED' AND validated = 'VALIDATED' ORDER BY position";
        Ok(self
            .look_up("column_name", view, table, rest)?
            .iter()
            .map(|[name]| quoted(name, '"'))
            .collect())
    }
}

/// Logging off may commit.
impl Drop for Session {
    fn drop(&mut self) {
        if self.is_in_transaction {
            // If this fails the connection is lost, and the server rolls back by itself.
            let _ = self.connection.rollback();
        }
    }
}

fn check_national_set(name: &str) -> Result<()> {
    if name == "AL16UTF16" {
        return Ok(());
    }
    Err(Error::new(format!("the driver cannot read national text in {name}"))
        .help("read the column through `TO_CHAR` or `TO_CLOB`, or use ODBC"))
}

/// The condition on `owner` and `table_name`.
fn naming(table: &str) -> Option<String> {
    Some(catalog::naming("owner", "table_name", &parse_name(table)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn national_text_is_read_only_in_utf16() {
        assert_eq!(
            ["AL16UTF16", "UTF8"].map(|name| check_national_set(name).is_ok()),
            [true, false]
        );
    }

    #[test]
    fn names_are_folded_unless_they_are_quoted() {
        assert_eq!(naming(r#"hr."It's""#).unwrap(), "owner = 'HR' AND table_name = 'It''s'");
        assert_eq!(parse_name("ods_@table").unwrap().name, "ODS_@table");
        assert_eq!(naming("(SELECT 1 FROM dual)"), None);
    }
}
