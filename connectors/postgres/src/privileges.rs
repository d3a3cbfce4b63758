//! Names the privileges that a user lacks. The server only says that one is missing.

use datax_arrow_engine::{Error, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::rows;

use super::literal;

/// The query for those of the `needed` privileges that the user has on no column of `table`.
pub(super) fn missing(table: &str, needed: &[&str]) -> String {
    let (table, needed) = (literal(table), needed.join(","));
    format!(
        "SELECT string_agg(privilege, ' and '), current_user FROM unnest('{{{needed}}}'::text[]) privilege
         WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege({table}, privilege)
             ELSE has_any_column_privilege({table}, privilege) END"
    )
}

/// `refusal`, with what the row of a [`missing`] query shows.
pub(super) fn explained(refusal: Error, table: &str, row: Option<[String; 2]>) -> Error {
    match row {
        Some([privileges, user]) if !privileges.is_empty() => {
            refusal.help(format!("the user {user} lacks {privileges} on {table}"))
        }
        _ => refusal,
    }
}

pub(super) fn check_deletable(connection: &mut dyn Connection, old_rows: &str) -> Result<()> {
    // The staging table is made like it, which takes `SELECT`.
    let sql = format!("EXPLAIN DELETE FROM {old_rows}; EXPLAIN SELECT * FROM {old_rows}");
    let Err(refusal) = connection.execute(&sql) else { return Ok(()) };
    let table = old_rows.strip_prefix("ONLY ").unwrap_or(old_rows);
    let found = rows(connection, &missing(table, &["SELECT", "DELETE"])).unwrap_or_default().pop();
    Err(explained(refusal, table, found))
}

/// A schema that is not there yet will be the user's own.
pub(super) fn check_creatable(connection: &mut dyn Connection, table: &Table) -> Result<()> {
    let schema = table.schema.as_deref().map_or("current_schema()".to_owned(), literal);
    let sql = format!(
        "SELECT current_user, nspname FROM pg_namespace
         WHERE nspname = {schema} AND NOT has_schema_privilege(oid, 'CREATE')"
    );
    rows(connection, &sql)?.pop().map_or(Ok(()), |[user, schema]| {
        Err(Error::new(format!("the user {user} lacks CREATE on the schema {schema}"))
            .help("grant it, or append to a table that is there"))
    })
}
