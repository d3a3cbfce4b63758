//! Every object of the current schema. Their statements are for people to finish by hand.

use std::collections::HashMap;

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{Backslash, without_schema};
use datax_arrow_sql::schema::{
    Catalog, Choice, ObjectRole, Relation, SchemaObject, View, group, link_views_by_name, quoted,
    rows,
};

use super::catalog::{HOME, OracleCatalog, is_owner};

/// By the type and the name of each object.
type Statements = HashMap<(String, String), String>;

pub(super) fn read(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<SchemaObject>> {
    let mut statements = statements(connection)?;
    let mut statement = |kind: &str, name: &str| {
        statements.remove(&(kind.to_uppercase(), name.to_owned())).unwrap_or_default()
    };
    let mut objects = views(connection)?;
    for Relation { table, kind } in OracleCatalog.relations(connection, None)? {
        match kind.as_str() {
            "table" => objects.push(SchemaObject::of_table(&table, "")),
            "view" => {}
            _ => objects.push(object(&kind, &table.name, statement(&kind, &table.name))),
        }
    }
    for [kind, name] in others(connection)? {
        objects.push(object(&kind, &name, statement(&kind, &name)));
    }
    objects.extend(triggers(connection)?);

    let sql = format!(
        "SELECT object_name, policy_name FROM all_policies WHERE object_owner = {HOME} ORDER BY 1, 2"
    );
    for [table, name] in rows(connection, &sql)? {
        objects.push(
            object("policy", &format!("{name} on {table}"), String::new()).on(&Table::new(table)),
        );
    }
    if !is_owner(connection)? {
        let label = "whatever only the schema's owner can see";
        objects.push(SchemaObject::new(label, ObjectRole::Rule, ""));
    }
    if choice.with_owners {
        objects.push(SchemaObject::new("the grants", ObjectRole::Privilege, ""));
    }
    link_views_by_name(&mut objects);
    Ok(objects)
}

fn object(kind: &str, name: &str, sql: String) -> SchemaObject {
    let role = match kind {
        "sequence" => ObjectRole::Sequence,
        "function" | "procedure" | "package" | "package body" | "type" | "type body"
        | "library" | "operator" => ObjectRole::Routine,
        _ if kind.starts_with("java ") => ObjectRole::Routine,
        "synonym" | "database link" | "materialized view log" | "disabled trigger" => {
            ObjectRole::Convenience
        }
        _ => ObjectRole::Rule,
    };
    SchemaObject::new(format!("the {kind} {name}"), role, sql)
}

/// The kind and the name of all that is no relation or trigger, and no part of a table.
fn others(connection: &mut dyn Connection) -> Result<Vec<[String; 2]>> {
    let sql = format!(
        "SELECT LOWER(object_type), object_name FROM all_objects
         WHERE owner = {HOME} AND subobject_name IS NULL AND secondary = 'N' AND object_name NOT LIKE 'BIN$%'
             AND object_type NOT IN
                 ('TABLE', 'VIEW', 'MATERIALIZED VIEW', 'SYNONYM', 'INDEX', 'LOB', 'TRIGGER', 'DATABASE LINK')
             AND NOT (object_type = 'SEQUENCE' AND object_name LIKE 'ISEQ$$%')
         UNION ALL SELECT 'database link', db_link FROM all_db_links WHERE owner = {HOME}
         UNION ALL SELECT 'materialized view log', log_table FROM all_mview_logs WHERE log_owner = {HOME}
         ORDER BY 1, 2"
    );
    rows(connection, &sql)
}

fn statements(connection: &mut dyn Connection) -> Result<Statements> {
    let mut statements = Statements::new();
    let sql = format!(
        "SELECT type, name, text FROM all_source WHERE owner = {HOME} AND type <> 'TRIGGER' ORDER BY type, name, line"
    );
    for [kind, name, line] in rows(connection, &sql)? {
        *statements.entry((kind, name)).or_insert_with(|| "CREATE ".to_owned()) += &line;
    }
    let mut add = |kind: &str, name: String, rest: String| {
        let sql = format!("CREATE {kind} {} {rest}", quoted(&name, '"'));
        statements.insert((kind.to_owned(), name), sql);
    };
    let sql = format!(
        "SELECT sequence_name, last_number, increment_by, min_value, max_value, cycle_flag
         FROM all_sequences WHERE sequence_owner = {HOME}"
    );
    for [name, next, step, least, most, cycles] in rows(connection, &sql)? {
        let cycle = if cycles == "Y" { " CYCLE" } else { "" };
        add(
            "SEQUENCE",
            name,
            format!(
                "START WITH {next} INCREMENT BY {step} MINVALUE {least} MAXVALUE {most}{cycle}"
            ),
        );
    }
    let sql = format!("SELECT mview_name, query FROM all_mviews WHERE owner = {HOME}");
    for [name, query] in rows(connection, &sql)? {
        add("MATERIALIZED VIEW", name, format!("AS {query}"));
    }
    let sql = format!(
        "SELECT synonym_name, table_owner, table_name, db_link FROM all_synonyms WHERE owner = {HOME}"
    );
    for [name, owner, table, link] in rows(connection, &sql)? {
        let owner = if owner.is_empty() { owner } else { quoted(&owner, '"') + "." };
        let link = if link.is_empty() { link } else { format!("@{link}") };
        add("SYNONYM", name, format!("FOR {owner}{}{link}", quoted(&table, '"')));
    }
    Ok(statements)
}

fn views(connection: &mut dyn Connection) -> Result<Vec<SchemaObject>> {
    let home = OracleCatalog.home(connection)?;
    let sql = format!(
        "SELECT c.table_name, c.column_name FROM all_tab_cols c
         JOIN all_views v ON v.owner = c.owner AND v.view_name = c.table_name
         WHERE c.owner = {HOME} AND c.user_generated = 'YES' ORDER BY c.table_name, c.internal_column_id"
    );
    let mut columns = HashMap::new();
    for own in group(&rows::<2>(connection, &sql)?) {
        columns.insert(own[0][0].clone(), own.iter().map(|[_, name]| name.clone()).collect());
    }
    let (mut views, sql) = (
        Vec::new(),
        format!("SELECT view_name, text FROM all_views WHERE owner = {HOME} ORDER BY 1"),
    );
    for [name, text] in rows(connection, &sql)? {
        let query = without_schema(&text, &home, Backslash::IsPlain);
        let sql = format!("CREATE VIEW {} AS {query}", quoted(&name, '"'));
        let columns = columns.remove(&name).unwrap_or_default();
        views.push(SchemaObject::of_view(View { name: Table::new(name), columns, query }, sql));
    }
    Ok(views)
}

/// The schema's own, and those that others have put on its tables.
fn triggers(connection: &mut dyn Connection) -> Result<Vec<SchemaObject>> {
    let sql = format!(
        "SELECT trigger_name, status, description, when_clause, trigger_body,
             CASE WHEN base_object_type = 'TABLE' AND table_owner = {HOME} THEN table_name END
         FROM all_triggers WHERE {HOME} IN (owner, table_owner) AND trigger_name NOT LIKE 'BIN$%' ORDER BY 1"
    );
    let mut triggers = Vec::new();
    for [name, status, head, condition, body, table] in rows(connection, &sql)? {
        let kind = if status == "ENABLED" { "trigger" } else { "disabled trigger" };
        let when = if condition.is_empty() { condition } else { format!("WHEN ({condition})\n") };
        let trigger =
            object(kind, &name, format!("CREATE TRIGGER {}\n{when}{body}", head.trim_end()));
        triggers.push(if table.is_empty() { trigger } else { trigger.on(&Table::new(table)) });
    }
    Ok(triggers)
}
