//! Every object of a database. Their statements are for people to finish by hand.

use std::collections::HashMap;

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{Backslash, without_schema, words};
use datax_arrow_sql::schema::{
    Catalog, Choice, ObjectRole, SchemaObject, View, group, link_views_by_name, rows, table_in,
};

use super::catalog::{SqlServerCatalog, has_permission, schema_of};
use super::table_name;

pub(super) fn read(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<SchemaObject>> {
    let mut objects = in_schemas(connection)?;
    objects.extend(others(connection)?);
    if !has_permission(connection, "VIEW DEFINITION")? {
        let label = "whatever only a user with VIEW DEFINITION can see";
        objects.push(SchemaObject::new(label, ObjectRole::Rule, ""));
    }
    if choice.with_owners {
        objects.push(SchemaObject::new("the grants", ObjectRole::Privilege, ""));
    }
    link_views_by_name(&mut objects);
    Ok(objects)
}

/// Those of `sys.objects`, less the constraints that a table's definition has.
fn in_schemas(connection: &mut dyn Connection) -> Result<Vec<SchemaObject>> {
    let (home, mut view_columns) = (SqlServerCatalog.home(connection)?, view_columns(connection)?);
    let sql = format!(
        "SELECT o.object_id, RTRIM(o.type), o.type_desc, {}, o.name, parent.name, t.is_disabled, m.definition,
             y.base_object_name, CAST(q.current_value AS nvarchar(40)), CAST(q.increment AS nvarchar(40))
         FROM sys.objects o
         LEFT JOIN sys.objects parent ON parent.object_id = o.parent_object_id AND parent.type = 'U'
         LEFT JOIN sys.triggers t ON t.object_id = o.object_id
         LEFT JOIN sys.sql_modules m ON m.object_id = o.object_id
         LEFT JOIN sys.synonyms y ON y.object_id = o.object_id
         LEFT JOIN sys.sequences q ON q.object_id = o.object_id
         WHERE o.is_ms_shipped = 0 AND o.type NOT IN ('C', 'F', 'PK', 'UQ', 'IT', 'S')
             AND NOT (o.type = 'D' AND o.parent_object_id > 0)
         ORDER BY o.object_id",
        schema_of("o")
    );
    let mut objects = Vec::new();
    for row in rows::<11>(connection, &sql)? {
        let [id, code, description, schema, name, parent, disabled, sql, base, last, step] = row;
        let name = table_in(schema, name);
        let new =
            |kind: &str, role, sql| SchemaObject::new(format!("the {kind} {name}"), role, sql);
        let mut object = match code.as_str() {
            "U" => SchemaObject::of_table(&name, ""),
            "V" => {
                let sql = without_schema(&sql, &home, Backslash::IsPlain);
                let columns = view_columns.remove(&id).unwrap_or_default();
                SchemaObject::of_view(
                    View { name: name.clone(), columns, query: query_of(&sql).to_owned() },
                    sql,
                )
            }
            "TR" | "TA" if disabled == "1" => new("disabled trigger", ObjectRole::Convenience, sql),
            "TR" | "TA" => new("trigger", ObjectRole::Rule, sql),
            "P" | "PC" | "X" => new("procedure", ObjectRole::Routine, sql),
            "FN" | "IF" | "TF" | "FS" | "FT" | "AF" => new("function", ObjectRole::Routine, sql),
            "SO" => new(
                "sequence",
                ObjectRole::Sequence,
                sequence(&name, &last, &step).unwrap_or_default(),
            ),
            "SN" => new(
                "synonym",
                ObjectRole::Convenience,
                format!("CREATE SYNONYM {} FOR {base}", table_name(&name)),
            ),
            "PG" => new("plan guide", ObjectRole::Convenience, sql),
            _ => new(&description.to_lowercase().replace('_', " "), ObjectRole::Rule, sql),
        };
        if !parent.is_empty() {
            object.table = Some(Table { name: parent, ..name });
        }
        objects.push(object);
    }
    Ok(objects)
}

/// What `sys.objects` lacks.
fn others(connection: &mut dyn Connection) -> Result<Vec<SchemaObject>> {
    let mut objects = Vec::new();
    let sql = "SELECT t.name, m.definition FROM sys.triggers t LEFT JOIN sys.sql_modules m ON m.object_id = t.object_id
               WHERE t.parent_class = 0 AND t.is_ms_shipped = 0 ORDER BY t.name";
    for [name, sql] in rows(connection, sql)? {
        objects.push(SchemaObject::new(
            format!("the database trigger {name}"),
            ObjectRole::Rule,
            sql,
        ));
    }
    let sql = format!(
        "SELECT {}, t.name FROM sys.types t WHERE t.is_user_defined = 1 ORDER BY t.name",
        schema_of("t")
    );
    for [schema, name] in rows(connection, &sql)? {
        objects.push(SchemaObject::new(
            format!("the type {}", table_in(schema, name)),
            ObjectRole::Routine,
            "",
        ));
    }
    let sql = format!(
        "SELECT {}, o.name, i.name, i.is_unique FROM sys.indexes i JOIN sys.objects o ON o.object_id = i.object_id
         WHERE o.type = 'V' AND o.is_ms_shipped = 0 ORDER BY o.object_id, i.index_id",
        schema_of("o")
    );
    for [schema, view, name, unique] in rows(connection, &sql)? {
        let role = if unique == "1" { ObjectRole::Rule } else { ObjectRole::Convenience };
        objects.push(SchemaObject::new(
            format!("the index {name} of {}", table_in(schema, view)),
            role,
            "",
        ));
    }
    let sql = format!(
        "SELECT {}, o.name FROM sys.fulltext_indexes i JOIN sys.objects o ON o.object_id = i.object_id ORDER BY o.object_id",
        schema_of("o")
    );
    for [schema, name] in rows(connection, &sql)? {
        let table = table_in(schema, name);
        let label = format!("the full-text index of {table}");
        objects.push(SchemaObject::new(label, ObjectRole::Convenience, "").on(&table));
    }
    Ok(objects)
}

/// By the `object_id` of each view.
fn view_columns(connection: &mut dyn Connection) -> Result<HashMap<String, Vec<String>>> {
    let sql = "SELECT c.object_id, c.name FROM sys.columns c JOIN sys.objects o ON o.object_id = c.object_id
               WHERE o.type = 'V' ORDER BY c.object_id, c.column_id";
    let mut columns = HashMap::new();
    for own in group(&rows::<2>(connection, sql)?) {
        columns.insert(own[0][0].clone(), own.iter().map(|[_, name]| name.clone()).collect());
    }
    Ok(columns)
}

fn query_of(create_view: &str) -> &str {
    let start = words(create_view, Backslash::IsPlain)
        .into_iter()
        .find(|(_, word)| word.eq_ignore_ascii_case("AS"));
    start.map_or("", |(at, word)| &create_view[at + word.len()..])
}

fn sequence(name: &Table, last: &str, step: &str) -> Option<String> {
    let next = last.parse::<i128>().ok()?.checked_add(step.parse().ok()?)?;
    Some(format!("CREATE SEQUENCE {} START WITH {next} INCREMENT BY {step}", table_name(name)))
}
