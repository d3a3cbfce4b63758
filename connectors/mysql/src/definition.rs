//! Reads the definitions of tables from `information_schema`.

use datax_arrow_engine::{ErrorKind, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::{
    Backslash, Item, TableText, inside, is_json_check, items, unquoted,
};
use datax_arrow_sql::schema::{
    self, Catalog, Choice, Column, ColumnDefault, Counter, Definition, ForeignKey, Index, KeyPart,
    OWN_PREFIX, Omission, Relation, SchemaObject, Trait, Trigger, foreign_keys, group, rows,
    table_in,
};

use super::catalog::schema_literal;
use super::error::TABLE_DENIED;
use super::session::literal;
use super::{DIALECT, objects};

const SPATIAL: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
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
        let triggers = is_table(table, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE");
        let mut definition = Definition::new(DIALECT.schemes[0], table);
        let sql = format!(
            "SELECT TABLE_COMMENT, CREATE_OPTIONS, VERSION(), @@time_zone FROM information_schema.TABLES WHERE {own}"
        );
        let [comment, options, version, zone] = rows(connection, &sql)?.pop().unwrap_or_default();
        definition.comment = comment;
        if options.contains("partitioned") {
            definition.extras.push(Omission::minor("the partitioning"));
        }
        let sql = format!(
            "SELECT CONCAT('the trigger ', TRIGGER_NAME) FROM information_schema.TRIGGERS WHERE {triggers}"
        );
        definition.attachments = rows::<1>(connection, &sql)?.concat();
        // Unlike `information_schema`, it prints expressions as they can be read, and caches nothing.
        let [_, sql] = match rows(
            connection,
            &format!("SHOW CREATE TABLE {}", schema::sql_name(table, '`')),
        ) {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                definition.extras.push(Omission::vital("any checks, which this user may not see"));
                Default::default()
            }
            shown => shown?.pop().unwrap_or_default(),
        };
        let text = TableText::parse(&sql, Backslash::Escapes).unwrap_or(TableText {
            head: "",
            items: Vec::new(),
            tail: "",
        });
        definition.checks = text.checks();
        add_columns(
            connection,
            &own,
            &text,
            (version.contains("MariaDB"), &zone),
            &mut definition,
        )?;
        add_indexes(connection, &own, &text, &mut definition)?;
        definition.foreign_keys =
            foreign_keys(connection, table.schema.as_deref(), Some(&table.name))?;
        Ok(definition)
    }

    fn objects(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<SchemaObject>> {
        objects::read(connection, choice)
    }

    fn flavor(&self, connection: &mut dyn Connection) -> Result<&'static str> {
        let version = rows::<1>(connection, "SELECT VERSION()")?.concat().concat();
        Ok(if version.contains("MariaDB") { "MariaDB" } else { "MySQL" })
    }

    fn triggers(&self, connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
        objects::triggers(connection, table)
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

/// `zone` is the session's, in which the server prints a default.
fn add_columns(
    connection: &mut dyn Connection,
    own: &str,
    text: &TableText<'_>,
    (is_mariadb, zone): (bool, &str),
    table: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, COLLATION_NAME, IS_NULLABLE, \
         COLUMN_DEFAULT IS NULL, COLUMN_DEFAULT, LOWER(EXTRA), COLUMN_COMMENT \
         FROM information_schema.COLUMNS WHERE {own} ORDER BY ORDINAL_POSITION"
    );
    let next_id = Item::new(text.tail, Backslash::Escapes)
        .after(&["AUTO_INCREMENT", "="])
        .and_then(|it| it.parse().ok());
    for row in rows(connection, &sql)? {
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
        let item = text.column(&name);
        let (declared, has) = match kind.as_str() {
            "char" | "varchar" | "binary" | "varbinary" => {
                (declared, length.parse().map_or(Trait::Nothing, Trait::Length))
            }
            "json" => (declared, Trait::Json),
            "longtext" if table.checks.iter().any(|it| is_json_check(&it.condition, &name)) => {
                (declared, Trait::JsonText)
            }
            "enum" | "set" => {
                let labels = labels(&declared);
                // The catalogue has no characters of four bytes.
                if labels.iter().any(|label| label.contains('?'))
                    && collation.starts_with("utf8mb4")
                {
                    table.extras.push(Omission::vital(format!(
                        "the labels of {name}, which the server may show inexactly"
                    )));
                    (declared, Trait::Nothing)
                } else if kind == "set" {
                    (declared, Trait::Set(labels))
                } else {
                    (declared, Trait::Labels { type_name: String::new(), labels })
                }
            }
            // Only MariaDB has these.
            "uuid" => (declared, Trait::Uuid),
            "inet4" | "inet6" => (declared, Trait::Length(45)),
            "vector" => (declared, Trait::Peculiar(None)),
            kind if SPATIAL.contains(&kind) => (declared, Trait::Geometry(None)),
            _ => (declared, Trait::Nothing),
        };
        // MariaDB gives a default as SQL, and MySQL only one that is no constant.
        let is_sql = is_mariadb
            || kind == "bit"
            || (default.starts_with("CURRENT_TIMESTAMP") && collation.is_empty());
        let printed =
            item.and_then(|item| item.after(&["DEFAULT"])).filter(|it| it.starts_with(['(', '0']));
        let mut default = match printed {
            _ if lacks_default == "1" => None,
            Some(sql)
                if !is_mariadb
                    && (extra.contains("default_generated") || sql.starts_with("0x")) =>
            {
                Some(ColumnDefault::Expression(sql.to_owned()))
            }
            _ if !is_sql => Some(ColumnDefault::Value(default)),
            _ if default.contains('\\') => Some(ColumnDefault::Expression(default)),
            _ => schema::parse_default(&default),
        };
        if let Some(ColumnDefault::Value(time)) = &mut default
            && kind == "timestamp"
            && zone.starts_with(['+', '-'])
        {
            *time += zone;
        }
        if extra.contains("invisible") {
            table.extras.push(Omission::minor(format!("the invisibility of {name}")));
        }
        let is_identity = extra.contains("auto_increment");
        table.columns.push(Column {
            name,
            declared,
            ignores_case: collation.ends_with("_ci"),
            collation,
            has,
            is_required: is_nullable == "NO",
            default,
            is_identity,
            is_always_identity: false,
            counter: is_identity.then(|| Counter { next: next_id.unwrap_or(1), step: 1 }),
            is_generated: extra.split([' ', ',']).any(|word| word == "generated"),
            expression: item
                .and_then(|it| inside(it.after(&["ALWAYS", "AS"])?))
                .unwrap_or_default()
                .to_owned(),
            is_stamped_on_update: extra.contains("on update"),
            comment,
        });
    }
    Ok(())
}

/// Those of a type such as `enum('a','it''s')`.
fn labels(declared: &str) -> Vec<String> {
    let list = declared.find('(').and_then(|start| inside(&declared[start..])).unwrap_or_default();
    let unescaped = |word: &str| {
        let parts: Vec<String> = unquoted(word)
            .split(r"\\")
            .map(|it| it.replace(r"\n", "\n").replace(r"\r", "\r"))
            .collect();
        parts.join(r"\")
    };
    items(list, Backslash::Escapes).into_iter().map(unescaped).collect()
}

/// Those on words or shapes go to the extras.
fn add_indexes(
    connection: &mut dyn Connection,
    own: &str,
    text: &TableText<'_>,
    table: &mut Definition,
) -> Result<()> {
    let sql = format!(
        "SELECT INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, COLLATION, SUB_PART FROM information_schema.STATISTICS \
         WHERE {own} ORDER BY INDEX_NAME <> 'PRIMARY', HEX(INDEX_NAME), SEQ_IN_INDEX"
    );
    for parts in group(&rows::<6>(connection, &sql)?) {
        let [name, repeats, method, ..] = &parts[0];
        let item = text
            .items
            .iter()
            .find(|item| item.after(&["KEY"]).is_some_and(|it| unquoted(it) == *name));
        if !["BTREE", "HASH"].contains(&method.as_str()) {
            let sql = item.map_or("", |item| item.text.trim());
            table.extras.push(Omission::minor(format!("the index {name}")).with_sql(sql));
            continue;
        }
        let list = item.and_then(|item| item.words.iter().find_map(|word| inside(word)));
        let printed = items(list.unwrap_or_default(), Backslash::Escapes);
        let parts = parts.iter().enumerate().map(|(at, [.., column, order, prefix])| KeyPart {
            column: column.clone(),
            expression: column
                .is_empty()
                .then(|| printed.get(at).unwrap_or(&"").trim_end_matches(" DESC").to_owned()),
            is_descending: order == "D",
            prefix: prefix.parse().ok(),
            ignores_case: table.column(column).is_some_and(|it| it.ignores_case),
        });
        let index = Index {
            name: name.clone(),
            parts: parts.collect(),
            is_unique: repeats == "0",
            is_primary: name == "PRIMARY",
            ..Index::default()
        };
        table.indexes.push(index);
    }
    Ok(())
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
    let mut parts: Vec<[String; 10]> = rows(connection, &sql)?;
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
                .for_each(|part| part[7..9].clone_from_slice(&actions));
        }
    }
    Ok(foreign_keys::from_rows(parts))
}
