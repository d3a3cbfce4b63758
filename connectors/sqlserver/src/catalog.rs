//! The catalogue views of the URL's database.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Catalog, Choice, Definition, ForeignKey, Relation, SchemaObject, Trigger, foreign_keys, rows,
    table_in,
};

use super::{definition, identifier, literal, objects, table_name};

pub(super) struct SqlServerCatalog;

/// An expression for the `object_id` of `table`.
pub(super) fn object_id(table: &Table) -> String {
    format!(
        "(SELECT named.object_id FROM sys.objects named JOIN sys.schemas home ON home.schema_id = named.schema_id
          WHERE home.name = {} AND named.name = {})",
        table.schema.as_deref().map_or("SCHEMA_NAME()".to_owned(), literal),
        literal(&table.name)
    )
}

/// An expression for the schema of the row of `sys.objects` with this `alias`. Null for the home.
pub(super) fn schema_of(alias: &str) -> String {
    format!(
        "(SELECT s.name FROM sys.schemas s WHERE s.schema_id = {alias}.schema_id AND s.name <> SCHEMA_NAME())"
    )
}

impl Catalog for SqlServerCatalog {
    fn home(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(rows::<1>(connection, "SELECT SCHEMA_NAME()")?.concat().concat())
    }

    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        let chosen = only.map_or("o.is_ms_shipped = 0".to_owned(), |table| {
            format!("o.object_id = {}", object_id(table))
        });
        let sql = format!(
            "SELECT {}, o.name, CASE o.type WHEN 'U' THEN 'table' WHEN 'V' THEN 'view' WHEN 'SN' THEN 'synonym'
                 ELSE 'external table' END
             FROM sys.objects o WHERE o.type IN ('U', 'V', 'SN', 'ET') AND {chosen}",
            schema_of("o")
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
        let trigger = |name: String| {
            let alter = |verb| {
                format!("ALTER TABLE {} {verb} TRIGGER {}", table_name(table), identifier(&name))
            };
            Trigger { suspend: alter("DISABLE"), restore: alter("ENABLE") }
        };
        Ok(enabled_triggers(connection, table)?.into_iter().map(trigger).collect())
    }

    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        _: Option<&str>,
    ) -> Result<Vec<ForeignKey>> {
        enabled_keys(connection, None)
    }

    fn lists_all_tables(&self, connection: &mut dyn Connection) -> Result<bool> {
        Ok(has_permission(connection, "SELECT")? || has_permission(connection, "VIEW DEFINITION")?)
    }
}

/// Whether the user has it on the whole database.
pub(super) fn has_permission(connection: &mut dyn Connection, name: &str) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM fn_my_permissions(NULL, 'DATABASE') WHERE permission_name = '{name}'"
    );
    Ok(!connection.query(&sql)?.is_empty())
}

pub(super) fn enabled_triggers(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT name FROM sys.triggers WHERE parent_id = {} AND is_disabled = 0 ORDER BY name",
        object_id(table)
    );
    Ok(rows::<1>(connection, &sql)?.concat())
}

/// Those of one `child`, or else all. A parent that is hidden from this user has no name.
pub(super) fn enabled_keys(
    connection: &mut dyn Connection,
    child: Option<&Table>,
) -> Result<Vec<ForeignKey>> {
    let chosen = child.map(|table| format!("AND k.parent_object_id = {}", object_id(table)));
    let sql = format!(
        "SELECT k.name, {}, child.name, own.name, {}, parent.name, theirs.name,
             REPLACE(k.delete_referential_action_desc, '_', ' '), REPLACE(k.update_referential_action_desc, '_', ' ')
         FROM sys.foreign_keys k
         JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id
         JOIN sys.objects child ON child.object_id = k.parent_object_id
         JOIN sys.columns own ON own.object_id = c.parent_object_id AND own.column_id = c.parent_column_id
         LEFT JOIN sys.objects parent ON parent.object_id = k.referenced_object_id
         LEFT JOIN sys.columns theirs
             ON theirs.object_id = c.referenced_object_id AND theirs.column_id = c.referenced_column_id
         WHERE k.is_disabled = 0 {} ORDER BY k.object_id, c.constraint_column_id",
        schema_of("child"),
        schema_of("parent"),
        chosen.unwrap_or_default()
    );
    Ok(foreign_keys::from_rows(rows(connection, &sql)?))
}
