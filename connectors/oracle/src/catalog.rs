//! The data dictionary. A database, for a job, is one schema: the session's current one.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Catalog, Choice, Definition, ForeignKey, Relation, SchemaObject, Trigger, foreign_keys, quoted,
    rows, table_in,
};

use super::{definition, objects};

pub(super) const HOME: &str = "SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')";

pub(super) struct OracleCatalog;

/// An expression for the owner of the tables in `schema`.
fn owner(schema: Option<&str>) -> String {
    schema.map_or(HOME.to_owned(), |schema| quoted(schema, '\''))
}

/// The condition that the columns `owner_column` and `name_column` name `table`.
pub(super) fn naming(owner_column: &str, name_column: &str, table: &Table) -> String {
    let (owner, name) = (owner(table.schema.as_deref()), quoted(&table.name, '\''));
    format!("{owner_column} = {owner} AND {name_column} = {name}")
}

impl Catalog for OracleCatalog {
    fn home(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(rows::<1>(connection, &format!("SELECT {HOME} FROM dual"))?.concat().concat())
    }

    /// It leaves out the tables in which the server stores a part of something else.
    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        let chosen = match only {
            Some(table) => naming("o.owner", "o.object_name", table),
            None => format!("o.owner = {HOME}"),
        };
        let sql = format!(
            "SELECT NULLIF(o.owner, {HOME}), o.object_name, CASE
                 WHEN o.object_type <> 'TABLE' THEN LOWER(o.object_type)
                 WHEN o.temporary = 'Y' THEN 'temporary table'
                 WHEN x.table_name IS NOT NULL THEN 'external table'
                 WHEN t.table_name IS NULL THEN 'object table'
                 ELSE 'table' END
             FROM all_objects o
             LEFT JOIN all_tables t ON t.owner = o.owner AND t.table_name = o.object_name
             LEFT JOIN all_external_tables x ON x.owner = o.owner AND x.table_name = o.object_name
             WHERE {chosen} AND o.secondary = 'N' AND o.object_name NOT LIKE 'BIN$%'
                 AND (o.object_type IN ('VIEW', 'MATERIALIZED VIEW', 'SYNONYM')
                     OR o.object_type = 'TABLE' AND t.iot_name IS NULL AND COALESCE(t.nested, 'NO') = 'NO'
                     AND NOT EXISTS (SELECT 1 FROM all_mviews m
                         WHERE m.owner = o.owner AND m.container_name = o.object_name)
                     AND NOT EXISTS (SELECT 1 FROM all_mview_logs l
                         WHERE l.log_owner = o.owner AND l.log_table = o.object_name))
             ORDER BY o.object_name"
        );
        let relation =
            |[schema, name, kind]: [String; 3]| Relation { table: table_in(schema, name), kind };
        Ok(rows(connection, &sql)?.into_iter().map(relation).collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        definition::read(connection, table)
    }

    fn objects(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<SchemaObject>> {
        objects::read(connection, choice)
    }

    fn has_runnable_statements(&self) -> bool {
        false
    }

    fn triggers(&self, connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
        let trigger = |[owner, name]: [String; 2]| {
            let alter = format!("ALTER TRIGGER {}.{}", quoted(&owner, '"'), quoted(&name, '"'));
            Trigger { suspend: format!("{alter} DISABLE"), restore: format!("{alter} ENABLE") }
        };
        Ok(enabled_triggers(connection, table)?.into_iter().map(trigger).collect())
    }

    /// Also those by which other schemas refer to it.
    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        schema: Option<&str>,
    ) -> Result<Vec<ForeignKey>> {
        enabled_keys(connection, &format!("{} IN (k.owner, k.r_owner)", owner(schema)))
    }

    fn lists_all_tables(&self, connection: &mut dyn Connection) -> Result<bool> {
        let sql =
            "SELECT 1 FROM session_privs WHERE privilege IN ('SELECT ANY TABLE', 'READ ANY TABLE')";
        Ok(is_owner(connection)? || !connection.query(sql)?.is_empty())
    }
}

/// Whether the current schema is the user's own.
pub(super) fn is_owner(connection: &mut dyn Connection) -> Result<bool> {
    let sql = format!("SELECT 1 FROM user_users WHERE username = {HOME}");
    Ok(!connection.query(&sql)?.is_empty())
}

/// The owner and the name of each.
pub(super) fn enabled_triggers(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<[String; 2]>> {
    let own = naming("table_owner", "table_name", table);
    let sql = format!(
        "SELECT owner, trigger_name FROM all_triggers WHERE {own} AND status = 'ENABLED' ORDER BY 1, 2"
    );
    rows(connection, &sql)
}

/// Those for which `condition` holds of `all_constraints k`. A parent that is hidden from this user
/// has no name.
pub(super) fn enabled_keys(
    connection: &mut dyn Connection,
    condition: &str,
) -> Result<Vec<ForeignKey>> {
    let sql = format!(
        "SELECT k.constraint_name, NULLIF(k.owner, {HOME}), k.table_name, c.column_name,
             NULLIF(k.r_owner, {HOME}), p.table_name, p.column_name, k.delete_rule, 'NO ACTION',
             CASE WHEN k.deferrable = 'DEFERRABLE' THEN k.deferred END
         FROM all_constraints k
         JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
         LEFT JOIN all_cons_columns p ON p.owner = k.r_owner
             AND p.constraint_name = k.r_constraint_name AND p.position = c.position
         WHERE k.constraint_type = 'R' AND k.status = 'ENABLED' AND {condition}
         ORDER BY k.owner, k.constraint_name, c.position"
    );
    Ok(foreign_keys::from_rows(rows(connection, &sql)?))
}
