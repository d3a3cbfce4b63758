//! Reads the definitions of tables from SQLite's pragmas.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{
    Backslash, Item, TableText, inside, is_json_check, items, unquoted, words,
};
use datax_arrow_sql::schema::{
    self, Catalog, Choice, Column, Counter, Definition, ForeignKey, Index, KeyPart, Omission,
    Relation, SchemaObject, Trait, Trigger, foreign_keys, group, quoted, rows,
};

use super::{DIALECT, objects};

pub(super) struct SqliteCatalog;

impl Catalog for SqliteCatalog {
    fn home(&self, _: &mut dyn Connection) -> Result<String> {
        Ok("main".to_owned())
    }

    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        let argument = only.map(|table| connection.literal(&table.name)).unwrap_or_default();
        let sql = format!(
            "SELECT name, replace(replace(type, 'virtual', 'virtual table'), 'shadow', 'table') FROM pragma_table_list({argument})
             WHERE schema = 'main' AND (type <> 'shadow' OR {}) AND name NOT GLOB 'sqlite_*'",
             only.is_some()
        );
        Ok(rows(connection, &sql)?
            .into_iter()
            .map(|[name, kind]| Relation { table: Table::new(name), kind })
            .collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        let (own, mut definition) =
            (connection.literal(&table.name), Definition::new(DIALECT.schemes[0], table));
        let sql = format!(
            "SELECT type, name, sql FROM sqlite_schema WHERE tbl_name = {own} COLLATE NOCASE"
        );
        let statements: Vec<[String; 3]> = rows(connection, &sql)?;
        let of_kind = |kind: &'static str| statements.iter().filter(move |[own, ..]| own == kind);
        definition.attachments =
            of_kind("trigger").map(|[_, name, _]| format!("the trigger {name}")).collect();
        let text = of_kind("table").find_map(|[.., sql]| TableText::parse(sql, Backslash::IsPlain));
        let text = text.unwrap_or(TableText { head: "", items: Vec::new(), tail: "" });
        definition.checks = text.checks();
        for item in &text.items {
            if item
                .after(&["ON", "CONFLICT"])
                .is_some_and(|it| ["IGNORE", "REPLACE"].contains(&it.to_uppercase().as_str()))
            {
                definition.extras.push(Omission::vital("ON CONFLICT").with_sql(item.text.trim()));
            }
        }
        add_columns(connection, &text, &mut definition)?;
        add_indexes(connection, &statements, &mut definition)?;
        definition.foreign_keys = foreign_keys(connection, &format!("c.name = {own}"))?;
        for key in &mut definition.foreign_keys {
            let is_it = |item: &&Item<'_>| match item.after(&["FOREIGN", "KEY"]).and_then(inside) {
                Some(list) => items(list, Backslash::IsPlain)
                    .iter()
                    .map(|it| unquoted(it.trim()))
                    .eq(key.columns.clone()),
                None => item.words.first().is_some_and(|name| key.columns == [unquoted(name)]),
            };
            let is_deferred = |item: &Item<'_>| {
                item.has(&["DEFERRABLE", "INITIALLY", "DEFERRED"])
                    && !item.has(&["NOT", "DEFERRABLE"])
            };
            if text.items.iter().filter(is_it).any(is_deferred) {
                key.deferral = " DEFERRABLE INITIALLY DEFERRED".to_owned();
            }
        }
        Ok(definition)
    }

    fn objects(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<SchemaObject>> {
        objects::read(connection, choice)
    }

    fn internal_tables(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<(Table, String)>> {
        objects::internal_tables(connection, choice)
    }

    fn triggers(&self, connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
        objects::triggers(connection, table)
    }

    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        _: Option<&str>,
    ) -> Result<Vec<ForeignKey>> {
        match rows(connection, "PRAGMA foreign_keys")? == [["1"]] {
            true => foreign_keys(connection, "true"),
            false => Ok(Vec::new()),
        }
    }
}

/// With the primary key.
fn add_columns(
    connection: &mut dyn Connection,
    text: &TableText<'_>,
    table: &mut Definition,
) -> Result<()> {
    let own = connection.literal(&table.table.name);
    let sql = format!(
        r#"SELECT name, type, "notnull", dflt_value, hidden, pk FROM pragma_table_xinfo({own})"#
    );
    let described: Vec<[String; 6]> = rows(connection, &sql)?;
    let mut key: Vec<_> = described.iter().filter(|[.., place]| place != "0").collect();
    key.sort_by_key(|[.., place]| place.parse::<u32>().ok());
    let has_rowids = !Item::new(text.tail, Backslash::IsPlain).has(&["WITHOUT", "ROWID"]);
    let row_id = key.first().filter(|[_, declared, ..]| {
        has_rowids && key.len() == 1 && declared.eq_ignore_ascii_case("integer")
    });
    let is_word = |word: &&str| {
        word.trim_end_matches(')').trim_end().to_uppercase().ends_with("AUTOINCREMENT")
    };
    let has_counter = text
        .items
        .iter()
        .any(|item| item.has(&["PRIMARY", "KEY"]) && item.words.iter().any(is_word));
    for [name, declared, is_required, default, hidden, _] in &described {
        let (is_identity, item) = (row_id.is_some_and(|[id, ..]| id == name), text.column(name));
        let collation =
            item.and_then(|item| item.after(&["COLLATE"])).map(unquoted).unwrap_or_default();
        let mut counter = None;
        if is_identity && has_counter {
            let last = connection.last_id(&quoted(&table.table.name, '"'), &quoted(name, '"'))?;
            counter = Some(Counter { next: last.unwrap_or(0) + 1, step: 1 });
        }
        let is_json = table.checks.iter().any(|check| is_json_check(&check.condition, name));
        table.columns.push(Column {
            name: name.clone(),
            declared: declared.clone(),
            ignores_case: collation.eq_ignore_ascii_case("nocase"),
            collation,
            has: if is_json { Trait::JsonText } else { Trait::Nothing },
            is_required: is_required == "1" || is_identity,
            default: schema::parse_default(default).filter(|_| !is_identity),
            is_identity,
            counter,
            is_generated: hidden != "0",
            expression: item
                .and_then(|item| inside(item.after(&["AS"])?))
                .unwrap_or_default()
                .to_owned(),
            ..Column::default()
        });
    }
    if !key.is_empty() {
        let part = |[name, ..]: &&[String; 6]| KeyPart {
            column: name.clone(),
            ignores_case: table.column(name).is_some_and(|it| it.ignores_case),
            ..KeyPart::default()
        };
        let parts = key.iter().map(part).collect();
        table.indexes.push(Index { parts, is_unique: true, is_primary: true, ..Index::default() });
    }
    Ok(())
}

/// `statements` has the kind, the name and the SQL of each of the table's objects.
fn add_indexes(
    connection: &mut dyn Connection,
    statements: &[[String; 3]],
    table: &mut Definition,
) -> Result<()> {
    let sql = format!(
        r#"SELECT i.name, i."unique", i.origin, c.name, c."desc", upper(c.coll)
           FROM pragma_index_list({}) i, pragma_index_xinfo(i.name) c
           WHERE i.origin <> 'pk' AND c."key" ORDER BY i.name, c.seqno"#,
        connection.literal(&table.table.name)
    );
    for parts in group(&rows::<6>(connection, &sql)?) {
        let [name, is_unique, origin, ..] = &parts[0];
        let sql = statements.iter().find(|[_, own, _]| own == name).map_or("", |[.., sql]| sql);
        let text = TableText::parse(sql, Backslash::IsPlain);
        let filter = text.as_ref().and_then(|text| {
            words(text.tail, Backslash::IsPlain).get(1).map(|(at, _)| &text.tail[*at..])
        });
        let mut index = Index {
            name: if origin == "c" { name.clone() } else { String::new() },
            is_unique: is_unique == "1",
            filter: filter.map(str::to_owned),
            ..Index::default()
        };
        for (at, [.., column, order, collation]) in parts.iter().enumerate() {
            if index.is_unique && !["BINARY", "NOCASE"].contains(&collation.as_str()) {
                table.extras.push(Omission::vital(format!(
                    "the collation {collation} of the index {name}"
                )));
            }
            let item =
                text.as_ref().and_then(|text| text.items.get(at)).filter(|_| column.is_empty());
            index.parts.push(KeyPart {
                column: column.clone(),
                expression: item.map(|item| without_order(item.text).to_owned()),
                is_descending: order == "1",
                prefix: None,
                ignores_case: collation == "NOCASE",
            });
        }
        table.indexes.push(index);
    }
    Ok(())
}

/// An entry of an index's list, up to its collation or its direction.
fn without_order(entry: &str) -> &str {
    let is_order =
        |word: &str| ["COLLATE", "ASC", "DESC"].iter().any(|it| it.eq_ignore_ascii_case(word));
    words(entry, Backslash::IsPlain)
        .into_iter()
        .find(|(_, word)| is_order(word))
        .map_or(entry, |(at, _)| &entry[..at])
}

/// A key may spell its parent in any letter case, and leave out the parent's primary key.
fn foreign_keys(connection: &mut dyn Connection, filter: &str) -> Result<Vec<ForeignKey>> {
    let sql = format!(
        r#"SELECT k.id, NULL, c.name, k."from", NULL, p.name, t.name, k.on_delete, k.on_update
           FROM sqlite_schema c, pragma_foreign_key_list(c.name) k, sqlite_schema p, pragma_table_info(p.name) t
           WHERE c.type = 'table' AND {filter} AND p.type = 'table' AND p.name = k."table" COLLATE NOCASE
               AND iif(k."to" IS NULL, t.pk = k.seq + 1, t.name = k."to" COLLATE NOCASE)
           ORDER BY c.name, k.id, k.seq"#
    );
    Ok(foreign_keys::from_rows(rows(connection, &sql)?))
}
