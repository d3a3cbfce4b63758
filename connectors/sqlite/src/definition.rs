//! Reads the definitions of tables from SQLite's pragmas.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    self, Catalog, Column, Definition, ForeignKey, Index, KeyPart, Relation, foreign_keys, group,
    rows,
};

use super::DIALECT;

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
            "SELECT name, replace(type, 'virtual', 'virtual table') FROM pragma_table_list({argument})
             WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'"
        );
        Ok(rows(connection, &sql)?
            .into_iter()
            .map(|[name, kind]| Relation { table: Table::new(name), kind })
            .collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        let own = connection.literal(&table.name);
        let sql = format!(
            "SELECT 'the trigger ' || name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {own}
             UNION ALL SELECT 'the checks' FROM sqlite_schema WHERE name = {own} AND replace(sql, ' ', '') LIKE '%CHECK(%'"
        );
        let mut extras = rows::<1>(connection, &sql)?.concat();
        let sql = format!(
            r#"SELECT name, type, "notnull", dflt_value, hidden, pk FROM pragma_table_xinfo({own})"#
        );
        let described: Vec<[String; 6]> = rows(connection, &sql)?;
        let mut key: Vec<_> = described.iter().filter(|[.., place]| place != "0").collect();
        key.sort_by_key(|[.., place]| place.parse::<u32>().ok());
        let row_id = key
            .first()
            .filter(|[_, declared, ..]| key.len() == 1 && declared.eq_ignore_ascii_case("integer"));
        let column = |[name, declared, is_required, default, hidden, _]: &[String; 6]| {
            let is_identity = row_id.is_some_and(|[id, ..]| id == name);
            Column {
                name: name.clone(),
                declared: declared.clone(),
                is_required: is_required == "1" || is_identity,
                default: schema::parse_default(default),
                is_identity,
                is_generated: hidden != "0",
                ..Column::default()
            }
        };
        let parts =
            key.iter().map(|[name, ..]| KeyPart { column: name.clone(), ..KeyPart::default() });
        let primary = Index {
            name: String::new(),
            parts: parts.collect(),
            is_unique: true,
            is_primary: true,
        };
        let primary = Some(primary).filter(|_| !key.is_empty());
        Ok(Definition {
            family: DIALECT.schemes[0],
            table: table.clone(),
            comment: String::new(),
            columns: described.iter().map(column).collect(),
            indexes: primary.into_iter().chain(indexes(connection, &own, &mut extras)?).collect(),
            foreign_keys: foreign_keys(connection, &format!("c.name = {own}"))?,
            extras,
        })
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

/// Partial ones, and those on expressions, go to `extras`.
fn indexes(
    connection: &mut dyn Connection,
    own: &str,
    extras: &mut Vec<String>,
) -> Result<Vec<Index>> {
    let sql = format!(
        r#"SELECT i.name, i."unique", i.origin, i.partial, c.name, c."desc"
           FROM pragma_index_list({own}) i, pragma_index_xinfo(i.name) c
           WHERE i.origin <> 'pk' AND c."key" ORDER BY i.name, c.seqno"#
    );
    let mut indexes = Vec::new();
    for parts in group(&rows::<6>(connection, &sql)?) {
        let [name, is_unique, origin, is_partial, ..] = &parts[0];
        let parts = parts.iter().map(|[.., column, order]| KeyPart {
            column: column.clone(),
            is_descending: order == "1",
            prefix: None,
        });
        let given = if origin == "c" { name.clone() } else { String::new() };
        let index = Index {
            name: given,
            parts: parts.collect(),
            is_unique: is_unique == "1",
            is_primary: false,
        };
        match is_partial == "0" && !index.columns().any(String::is_empty) {
            true => indexes.push(index),
            false => extras.push(format!("the index {name}")),
        }
    }
    Ok(indexes)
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
