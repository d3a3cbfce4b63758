//! The system tables. A database, for a job, is the one in the URL.

use datax_arrow_engine::{ErrorKind, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{Backslash, without_schema, words};
use datax_arrow_sql::schema::{
    Catalog, Choice, Definition, ForeignKey, ObjectRole, Relation, SchemaObject, Trigger, View,
    link_views_by_name, rows, table_in,
};

use super::{definition, escaped};

pub(super) struct ClickHouseCatalog;

/// The condition for the rows of `system.tables` in the database of `table`.
pub(super) fn beside(table: &Table) -> String {
    match &table.schema {
        Some(database) => format!("database = {}", escaped(database, '\'')),
        None => "database = currentDatabase()".to_owned(),
    }
}

/// The condition for the row of `system.tables` that describes `table`.
pub(super) fn naming(table: &Table) -> String {
    format!("{} AND name = {}", beside(table), escaped(&table.name, '\''))
}

/// Only a table that stores its own rows is a plain one. Reading a queue's would use them up.
fn kind_of(name: &str, engine: &str) -> String {
    let has_own_rows = engine.ends_with("MergeTree")
        || ["Log", "TinyLog", "StripeLog", "Memory", "Join", "EmbeddedRocksDB"].contains(&engine);
    match engine {
        // The core's quoting would leave it an escape.
        _ if name.contains('\\') => "table with a backslash in its name,".to_owned(),
        _ if has_own_rows => "table".to_owned(),
        "View" => "view".to_owned(),
        "MaterializedView" => "materialized view".to_owned(),
        "Dictionary" => "dictionary".to_owned(),
        _ => format!("{engine} table"),
    }
}

/// A materialized view keeps its rows in an inner table.
const LISTED: &str = "database = currentDatabase() AND name NOT LIKE '.inner%'";

impl Catalog for ClickHouseCatalog {
    fn home(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(rows::<1>(connection, "SELECT currentDatabase()")?.concat().concat())
    }

    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        let sql = format!(
            "SELECT if(database = currentDatabase(), '', database), name, engine FROM system.tables WHERE {}",
            only.map_or(LISTED.to_owned(), naming)
        );
        let relation = |[schema, name, engine]: [String; 3]| Relation {
            kind: kind_of(&name, &engine),
            table: table_in(schema, name),
        };
        Ok(rows(connection, &sql)?.into_iter().map(relation).collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        definition::read(connection, table)
    }

    /// Only a view comes with its statement, since that of another engine may hold a password.
    fn objects(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<SchemaObject>> {
        let (home, mut objects) = (self.home(connection)?, Vec::new());
        let sql = format!(
            "SELECT name, engine, create_table_query FROM system.tables WHERE {LISTED} ORDER BY name"
        );
        for [name, engine, sql] in rows(connection, &sql)? {
            let (kind, name) = (kind_of(&name, &engine), Table::new(name));
            let (label, sql) =
                (format!("the {kind} {name}"), without_schema(&sql, &home, Backslash::Escapes));
            objects.push(match kind.as_str() {
                "table" => SchemaObject::of_table(&name, ""),
                "view" => SchemaObject::of_view(
                    View { name, columns: Vec::new(), query: query_of(&sql).to_owned() },
                    sql,
                ),
                "materialized view" => SchemaObject::new(label, ObjectRole::Rule, sql),
                _ => SchemaObject::new(label, ObjectRole::Rule, ""),
            });
        }
        let sql = "SELECT short_name, table FROM system.row_policies WHERE database = currentDatabase() ORDER BY name";
        for [name, table] in if_allowed(connection, sql)? {
            let policy = SchemaObject::new(format!("the row policy {name}"), ObjectRole::Rule, "");
            objects.push(if table.is_empty() { policy } else { policy.on(&Table::new(table)) });
        }
        if choice.with_owners {
            objects.push(SchemaObject::new("the grants", ObjectRole::Privilege, ""));
        }
        link_views_by_name(&mut objects);
        Ok(objects)
    }

    fn has_runnable_statements(&self) -> bool {
        false
    }

    /// A materialized view acts on new rows, but cannot be suspended for one session.
    fn triggers(&self, _: &mut dyn Connection, _: &Table) -> Result<Vec<Trigger>> {
        Ok(Vec::new())
    }

    fn enforced_keys(&self, _: &mut dyn Connection, _: Option<&str>) -> Result<Vec<ForeignKey>> {
        Ok(Vec::new())
    }

    /// Only a server from 24.11 on can say no.
    fn lists_all_tables(&self, connection: &mut dyn Connection) -> Result<bool> {
        let sql = format!("CHECK GRANT SHOW TABLES ON {}.*", escaped(&self.home(connection)?, '`'));
        Ok(if_allowed::<1>(connection, &sql)?.concat() != ["0"])
    }
}

/// No rows if the server is too old for the query, or does not let this user run it.
fn if_allowed<const N: usize>(
    connection: &mut dyn Connection,
    sql: &str,
) -> Result<Vec<[String; N]>> {
    match rows(connection, sql) {
        Err(error) if error.kind() == ErrorKind::Fatal => Ok(Vec::new()),
        rows => rows,
    }
}

/// Empty if it has a clause that a parser might take for an alias, or pass over.
fn query_of(create_view: &str) -> &str {
    const OWN_CLAUSES: [&str; 9] =
        ["FINAL", "SETTINGS", "ARRAY", "SAMPLE", "ANY", "ASOF", "GLOBAL", "EXCEPT", "REPLACE"];
    let words = words(create_view, Backslash::Escapes);
    match words.iter().find(|(_, word)| *word == "AS") {
        Some((at, word)) if !words.iter().any(|(_, word)| OWN_CLAUSES.contains(word)) => {
            &create_view[at + word.len()..]
        }
        _ => "",
    }
}
