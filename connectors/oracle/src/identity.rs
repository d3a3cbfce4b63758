//! Moves the counter of an identity column, which takes no notice of the ids that are given.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{quoted, rows, sql_name};

use super::catalog::naming;

/// A table has at most one.
struct Identity {
    column: String,
    /// What stands between `GENERATED` and `AS IDENTITY`.
    generation: &'static str,
    /// The first id that is not in the server's cache.
    next: i128,
    step: i128,
}

pub(super) fn raise(
    connection: &mut dyn Connection,
    table: &Table,
    column: &str,
    next: i128,
) -> Result<()> {
    match Identity::of(connection, table)? {
        Some(identity) if identity.column == column => identity.restart(connection, table, next),
        _ => Ok(()),
    }
}

/// Moves it past the table's ids.
pub(super) fn advance(connection: &mut dyn Connection, table: &Table) -> Result<()> {
    let Some(identity) = Identity::of(connection, table)? else { return Ok(()) };
    let (last, column) =
        (if identity.step < 0 { "MIN" } else { "MAX" }, quoted(&identity.column, '"'));
    let sql = format!("SELECT ROUND({last}({column})) FROM {}", sql_name(table, '"'));
    match rows::<1>(connection, &sql)?.concat().concat().parse::<i128>() {
        Ok(id) => identity.restart(connection, table, id.saturating_add(identity.step)),
        Err(_) => Ok(()),
    }
}

impl Identity {
    /// `None` also if this user may not see its sequence.
    fn of(connection: &mut dyn Connection, table: &Table) -> Result<Option<Self>> {
        let sql = format!(
            "SELECT i.column_name, i.generation_type, c.default_on_null, s.last_number, s.increment_by
             FROM all_tab_identity_cols i
             JOIN all_tab_cols c
                 ON c.owner = i.owner AND c.table_name = i.table_name AND c.column_name = i.column_name
             JOIN all_sequences s ON s.sequence_owner = i.owner AND s.sequence_name = i.sequence_name
             WHERE {}",
            naming("i.owner", "i.table_name", table)
        );
        let [column, generation, on_null, next, step] =
            rows(connection, &sql)?.pop().unwrap_or_default();
        let (Ok(next), Ok(step)) = (next.parse(), step.parse()) else { return Ok(None) };
        let generation = match (generation.as_str(), on_null.as_str()) {
            ("ALWAYS", _) => "ALWAYS",
            (_, "YES") => "BY DEFAULT ON NULL",
            _ => "BY DEFAULT",
        };
        Ok(Some(Self { column, generation, next, step }))
    }

    /// It never goes back, and always drops the cache, which may hold ids that are now taken.
    fn restart(&self, connection: &mut dyn Connection, table: &Table, wished: i128) -> Result<()> {
        let Self { column, generation, next, step } = self;
        let next = if *step < 0 { wished.min(*next) } else { wished.max(*next) };
        connection.execute(&format!(
            "ALTER TABLE {} MODIFY ({} GENERATED {generation} AS IDENTITY (START WITH {next} INCREMENT BY {step}))",
            sql_name(table, '"'),
            quoted(column, '"')
        ))
    }
}
