//! Every object of a database, from the statements that SQLite keeps.

use std::sync::LazyLock;

use datax_arrow_engine::{ErrorKind, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{Backslash, TableText, unquoted, words};
use datax_arrow_sql::schema::{
    Choice, ObjectRole, SchemaObject, Trigger, View, link_views_by_name, quoted, rows,
};
use regex::Regex;

pub(super) fn read(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<SchemaObject>> {
    let sql = "SELECT s.type, s.name, owner.name, owner.type, s.sql FROM sqlite_schema s
        JOIN sqlite_schema owner ON owner.name = s.tbl_name COLLATE NOCASE AND owner.type IN ('table', 'view')
        WHERE s.sql IS NOT NULL AND s.name NOT GLOB 'sqlite_*' ORDER BY s.rowid";
    let (shadows, mut objects) = (shadow_tables(connection)?, Vec::<SchemaObject>::new());
    for [kind, name, owner, owner_kind, sql] in rows(connection, sql)? {
        let owner = Table::new(owner);
        objects.push(match kind.as_str() {
            "table" if sql.starts_with("CREATE VIRTUAL") => {
                let has_rows = shadows
                    .iter()
                    .filter(|[_, of, _]| *of == name)
                    .all(|[own, ..]| choice.tables.contains(&Table::new(own)));
                virtual_table(&name, &sql, has_rows)
            }
            "table" => SchemaObject::of_table(&owner, sql),
            "index" => {
                SchemaObject::new(format!("the index {name}"), ObjectRole::Index, sql).on(&owner)
            }
            "view" => SchemaObject::of_view(view(connection, owner, &sql)?, sql),
            _ if owner_kind == "table" => {
                SchemaObject::new(format!("the {kind} {name}"), ObjectRole::Rule, sql).on(&owner)
            }
            _ => SchemaObject {
                needs: Vec::from_iter(
                    objects.iter().position(|it| it.label == format!("the view {owner}")),
                ),
                ..SchemaObject::new(format!("the {kind} {name}"), ObjectRole::Rule, sql)
            },
        });
    }
    // Applications keep the version of their schema there.
    for setting in ["user_version", "application_id"] {
        let value = rows::<1>(connection, &format!("PRAGMA {setting}"))?.concat().concat();
        if value != "0" {
            let sql = format!("PRAGMA {setting} = {value}");
            objects.push(SchemaObject::new(
                format!("the setting {setting}"),
                ObjectRole::Convenience,
                sql,
            ));
        }
    }
    link_views_by_name(&mut objects);
    Ok(objects)
}

fn view(connection: &mut dyn Connection, name: Table, sql: &str) -> Result<View> {
    let listing = format!("SELECT name FROM pragma_table_info({})", quoted(&name.name, '\''));
    let columns = match rows::<1>(connection, &listing) {
        Err(error) if error.kind() == ErrorKind::Fatal => Vec::new(),
        columns => columns?.concat(),
    };
    let start = words(sql, Backslash::IsPlain)
        .into_iter()
        .find(|(_, word)| word.eq_ignore_ascii_case("AS"));
    Ok(View { name, columns, query: start.map_or("", |(at, _)| &sql[at + 2..]).to_owned() })
}

/// Whether it is a full-text index on the rows of another table.
fn has_external_content(sql: &str) -> bool {
    let names_table = |word: &str| !unquoted(word).is_empty();
    TableText::parse(sql, Backslash::IsPlain).is_some_and(|text| {
        text.items.iter().any(|it| it.after(&["content", "="]).is_some_and(names_table))
    })
}

/// Its shadow tables are copied as any others, so it is only entered in the catalogue. An index on
/// another table is built anew, since the rows of that may get other rowids.
fn virtual_table(name: &str, sql: &str, has_rows: bool) -> SchemaObject {
    let (label, own) = (format!("the virtual table {name}"), quoted(name, '"'));
    if has_external_content(sql) {
        return SchemaObject::new(
            label,
            ObjectRole::Convenience,
            format!("{sql}; INSERT INTO {own} ({own}) VALUES ('rebuild')"),
        );
    }
    let (name, text) = (quoted(name, '\''), quoted(sql, '\''));
    // The other connections read the catalogue again only after an ordinary change to it.
    let entry = format!(
        "CREATE TABLE datax_arrow_change (x); DROP TABLE datax_arrow_change; PRAGMA writable_schema = ON;
         INSERT INTO sqlite_schema VALUES ('table', {name}, {name}, 0, {text}); PRAGMA writable_schema = RESET"
    );
    SchemaObject::new(label, ObjectRole::Rule, if has_rows { entry } else { String::new() })
}

/// The name of each, and the name and the statement of its virtual table.
fn shadow_tables(connection: &mut dyn Connection) -> Result<Vec<[String; 3]>> {
    let sql = "SELECT l.name, s.name, s.sql FROM pragma_table_list l JOIN sqlite_schema s
        ON s.sql LIKE 'CREATE VIRTUAL%' AND s.name || '_' = rtrim(l.name, replace(l.name, '_', ''))
        WHERE l.schema = 'main' AND l.type = 'shadow' ORDER BY 1";
    rows(connection, sql)
}

pub(super) fn internal_tables(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<(Table, String)>> {
    let mut shadows = shadow_tables(connection)?;
    shadows.retain(|[.., sql]| choice.is_whole && !has_external_content(sql));
    Ok(shadows.into_iter().map(|[name, ..]| (Table::new(&name), quoted(&name, '"'))).collect())
}

/// No trigger can be switched off, so each is dropped and made again, in the same transaction.
pub(super) fn triggers(connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
    static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)\b(?:INTO|UPDATE|DELETE\s+FROM)\s+["`\[']?(\w+)"#)
            .expect("the pattern is valid")
    });
    let sql = "SELECT lower(name), sql FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL%'";
    let mut indexes = rows::<2>(connection, sql)?;
    indexes.retain(|[_, sql]| has_external_content(sql));
    // One that only keeps a full-text index up has to fire, since nothing else would fill that.
    let only_indexes = |sql: &str| {
        let body = words(sql, Backslash::IsPlain)
            .into_iter()
            .find(|(_, word)| word.eq_ignore_ascii_case("BEGIN"));
        let written: Vec<_> =
            WRITTEN.captures_iter(body.map_or("", |(at, _)| &sql[at..])).collect();
        !written.is_empty()
            && written
                .iter()
                .all(|found| indexes.iter().any(|[name, _]| *name == found[1].to_lowercase()))
    };
    let sql = format!(
        "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {} COLLATE NOCASE ORDER BY rowid",
        quoted(&table.name, '\'')
    );
    let triggers = rows(connection, &sql)?.into_iter().filter(|[_, sql]| !only_indexes(sql));
    Ok(triggers
        .map(|[name, restore]| Trigger {
            suspend: format!("DROP TRIGGER {}", quoted(&name, '"')),
            restore,
        })
        .collect())
}
