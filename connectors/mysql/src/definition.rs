//! Reads the definitions of tables from `information_schema`.

use datax_arrow_engine::{ErrorKind, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    self, Catalog, Column, ColumnDefault, Definition, ForeignKey, Index, KeyPart, OWN_PREFIX,
    Relation, Trait, foreign_keys, group, rows, table_in,
};

use super::DIALECT;
use super::catalog::schema_literal;
use super::error::TABLE_DENIED;
use super::session::literal;

const SPATIAL: [&str; 10] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
    "vector",
];

pub(super) struct MySqlCatalog;

/// MariaDB opens only the one table if its name is a constant.
fn is_table(table: &Table, schema_column: &str, name_column: &str) -> String {
    format!(
        "{schema_column} = {} AND {name_column} = {}",
        schema_literal(table.schema.as_deref()),
        literal(&table.name)
    )
}

impl Catalog for MySqlCatalog {
    fn home(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(rows::<1>(connection, "SELECT DATABASE()")?.concat().concat())
    }

    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        let filter = only.map_or("TABLE_SCHEMA = DATABASE()".to_owned(), |table| {
            is_table(table, "TABLE_SCHEMA", "TABLE_NAME")
        });
        let sql = format!(
            "SELECT NULLIF(TABLE_SCHEMA, DATABASE()), TABLE_NAME, CASE WHEN TABLE_TYPE LIKE '%VIEW' THEN 'view' \
             WHEN TABLE_TYPE = 'SEQUENCE' THEN 'sequence' ELSE 'table' END FROM information_schema.TABLES WHERE {filter}"
        );
        let mut found = rows(connection, &sql)?;
        if only.is_none() {
            let sql = "SELECT NULL, ROUTINE_NAME, LOWER(ROUTINE_TYPE) FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()";
            found.extend(rows(connection, sql)?);
        }
        Ok(found
            .into_iter()
            .map(|[schema, name, kind]| Relation { table: table_in(schema, name), kind })
            .collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        let own = is_table(table, "TABLE_SCHEMA", "TABLE_NAME");
        let sql = format!(
            "SELECT TABLE_COMMENT, CREATE_OPTIONS, VERSION() FROM information_schema.TABLES WHERE {own}"
        );
        let [comment, options, version] = rows(connection, &sql)?.pop().unwrap_or_default();
        let mut extras =
            Vec::from_iter(options.contains("partitioned").then(|| "the partitioning".to_owned()));
        let triggers = is_table(table, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE");
        for (what, sql) in [
            (
                "trigger",
                format!("SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE {triggers}"),
            ),
            (
                "check",
                format!(
                    "SELECT CONSTRAINT_NAME FROM information_schema.TABLE_CONSTRAINTS WHERE {own} AND CONSTRAINT_TYPE = 'CHECK'"
                ),
            ),
        ] {
            extras.extend(
                rows(connection, &sql)?.into_iter().map(|[name]| format!("the {what} {name}")),
            );
        }
        Ok(Definition {
            family: DIALECT.schemes[0],
            table: table.clone(),
            comment,
            columns: columns(connection, &own, version.contains("MariaDB"), &mut extras)?,
            indexes: indexes(connection, &own, &mut extras)?,
            foreign_keys: foreign_keys(connection, table.schema.as_deref(), Some(&table.name))?,
            extras,
        })
    }

    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        schema: Option<&str>,
    ) -> Result<Vec<ForeignKey>> {
        foreign_keys(connection, schema, None)
    }

    /// The server admits that a table is missing only to a user who may read all of the database.
    fn lists_all_tables(&self, connection: &mut dyn Connection) -> Result<bool> {
        match connection.query(&format!("SELECT 1 FROM {OWN_PREFIX}missing")) {
            Err(error) if error.kind() != ErrorKind::Fatal => Err(error),
            Err(error) => Ok(!error.message().contains(&format!("(error {TABLE_DENIED})"))),
            Ok(_) => Ok(true),
        }
    }
}

fn columns(
    connection: &mut dyn Connection,
    own: &str,
    is_mariadb: bool,
    extras: &mut Vec<String>,
) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, COLLATION_NAME, IS_NULLABLE, \
         COLUMN_DEFAULT IS NULL, COLUMN_DEFAULT, LOWER(EXTRA), COLUMN_COMMENT \
         FROM information_schema.COLUMNS WHERE {own} ORDER BY ORDINAL_POSITION"
    );
    let column = |row: [String; 10]| {
        let [
            name,
            declared,
            kind,
            length,
            collation,
            is_nullable,
            lacks_default,
            default,
            extra,
            comment,
        ] = row;
        let (declared, has) = match kind.as_str() {
            "char" | "varchar" | "binary" | "varbinary" => {
                (declared, length.parse().map_or(Trait::Nothing, Trait::Length))
            }
            "json" => (declared, Trait::Json),
            "enum" | "set" => {
                (declared, Trait::Labels { type_name: kind.clone(), labels: Vec::new() })
            }
            // Only MariaDB has these.
            "uuid" => ("char(36)".to_owned(), Trait::Uuid),
            "inet4" | "inet6" => ("varchar(45)".to_owned(), Trait::Length(45)),
            kind if SPATIAL.contains(&kind) => (declared, Trait::Peculiar(None)),
            _ => (declared, Trait::Nothing),
        };
        // MariaDB gives a default as SQL, and MySQL only one that is no constant.
        let is_sql = is_mariadb
            || extra.contains("default_generated")
            || kind == "bit"
            || (default.starts_with("CURRENT_TIMESTAMP") && collation.is_empty());
        let default = match () {
            () if lacks_default == "1" => None,
            () if !is_sql => Some(ColumnDefault::Value(default)),
            () if default.contains('\\') => Some(ColumnDefault::Expression(default)),
            () => schema::parse_default(&default),
        };
        extras.extend(extra.contains("invisible").then(|| format!("the invisibility of {name}")));
        let digits = declared.find('(').map_or("", |start| &declared[start..]);
        Column {
            clause: if extra.contains("on update") {
                format!("ON UPDATE CURRENT_TIMESTAMP{digits}")
            } else {
                String::new()
            },
            name,
            declared,
            collation,
            has,
            is_required: is_nullable == "NO",
            default,
            is_identity: extra.contains("auto_increment"),
            is_generated: extra.split([' ', ',']).any(|word| word == "generated"),
            comment,
        }
    };
    Ok(rows(connection, &sql)?.into_iter().map(column).collect())
}

/// Those on words, shapes or expressions go to `extras`.
fn indexes(
    connection: &mut dyn Connection,
    own: &str,
    extras: &mut Vec<String>,
) -> Result<Vec<Index>> {
    let sql = format!(
        "SELECT INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, COLLATION, SUB_PART FROM information_schema.STATISTICS \
         WHERE {own} ORDER BY INDEX_NAME <> 'PRIMARY', HEX(INDEX_NAME), SEQ_IN_INDEX"
    );
    let mut indexes = Vec::new();
    for parts in group(&rows::<6>(connection, &sql)?) {
        let [name, repeats, method, ..] = &parts[0];
        let parts = parts.iter().map(|[.., column, order, prefix]| KeyPart {
            column: column.clone(),
            is_descending: order == "D",
            prefix: prefix.parse().ok(),
        });
        let index = Index {
            name: name.clone(),
            parts: parts.collect(),
            is_unique: repeats == "0",
            is_primary: name == "PRIMARY",
        };
        match ["BTREE", "HASH"].contains(&method.as_str()) && !index.columns().any(String::is_empty)
        {
            true => indexes.push(index),
            false => extras.push(format!("the index {name}")),
        }
    }
    Ok(indexes)
}

/// In two queries, since MariaDB would read one of the two views for every table of the server.
fn foreign_keys(
    connection: &mut dyn Connection,
    schema: Option<&str>,
    table: Option<&str>,
) -> Result<Vec<ForeignKey>> {
    let filter = format!(
        "= {}{}",
        schema_literal(schema),
        table.map(|name| format!(" AND TABLE_NAME = {}", literal(name))).unwrap_or_default()
    );
    let sql = format!(
        "SELECT CONSTRAINT_NAME, NULLIF(TABLE_SCHEMA, DATABASE()), TABLE_NAME, COLUMN_NAME, \
         NULLIF(REFERENCED_TABLE_SCHEMA, DATABASE()), REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME \
         FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA {filter} AND REFERENCED_TABLE_NAME IS NOT NULL \
         ORDER BY HEX(TABLE_NAME), HEX(CONSTRAINT_NAME), ORDINAL_POSITION"
    );
    let mut parts: Vec<[String; 9]> = rows(connection, &sql)?;
    if table.is_some() && !parts.is_empty() {
        let sql = format!(
            "SELECT CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA {filter}"
        );
        for [name, actions @ ..] in rows::<3>(connection, &sql)? {
            // Here it is the default, and the same as none.
            let actions = actions.map(|action| action.replace("RESTRICT", ""));
            parts
                .iter_mut()
                .filter(|part| part[0] == name)
                .for_each(|part| part[7..].clone_from_slice(&actions));
        }
    }
    Ok(foreign_keys::from_rows(parts))
}
