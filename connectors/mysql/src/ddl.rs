//! The statements that make and fill tables in MySQL and MariaDB.

use arrow::datatypes::DataType;
use datax_arrow_engine::{ByteSize, Error, ErrorKind, Result, Table, Tag};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::translate::Kind;
use datax_arrow_sql::schema::{
    Blueprint, Catalog, Column, Ddl, DdlRules, Definition, ForeignKey, NewColumn, NewKey, Omission,
    Scope, Source, Survey, Trait, foreign_keys, quoted, rows, sql_name, table_in,
};

use super::definition::MySqlCatalog;
use super::error::GROUP_LIMIT_REMEDY;
use super::objects;
use super::session::{GROUP_LIMIT, literal};

const QUOTE: char = '`';
const NAME_CHARACTERS: usize = 64;
const COMMENT_CHARACTERS: usize = 1024;
/// Of the 65,535 bytes of a row, what its `VARCHAR`s may take.
const ROW_BYTES: u32 = 60_000;
const KEY_BYTES: u32 = 3072;
/// The most that any other type takes in a key: a `char(36)`.
const FIXED_BYTES: u32 = 144;
/// These tell any two texts apart, the last but for spaces at the end.
const EXACT_COLLATIONS: [&str; 3] = ["utf8mb4_0900_bin", "utf8mb4_nopad_bin", "utf8mb4_bin"];

pub(super) struct MySqlDdl;

fn name(table: &Table) -> String {
    sql_name(table, QUOTE)
}

fn first_characters(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

impl Ddl for MySqlDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: false,
            has_comments: true,
            has_schemas: false,
            has_one_writer: false,
            index_names: Scope::Table,
            constraint_names: Scope::Schema,
            has_search_path: false,
            backslash: Backslash::Escapes,
            has_deferrable_keys: false,
            indexes_expressions: false,
            computes_from_ids: false,
            checks_by_the_clock: false,
            object_settings: objects::SETTINGS,
            cascade: "",
            // With its checks on, the server would copy a table to add a key.
            unchecked_session: &[
                "SET foreign_key_checks = 0, sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES')",
                // What a staging table has taken is as its source has it.
                "SET sql_mode = CONCAT(REPLACE(REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_DATE', ''), 'NO_ZERO_IN_DATE', ''), 'TRADITIONAL', ''), ',ALLOW_INVALID_DATES')",
            ],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let taken = "SELECT CONSTRAINT_NAME FROM information_schema.TABLE_CONSTRAINTS \
            WHERE CONSTRAINT_SCHEMA = DATABASE() AND CONSTRAINT_TYPE IN ('FOREIGN KEY', 'CHECK')";
        let taken = rows(connection, taken)?.into_iter();
        let known = rows(connection, "SELECT COLLATION_NAME FROM information_schema.COLLATIONS")?;
        Ok(Survey {
            taken: taken.map(|[name]| table_in(String::new(), name.to_lowercase())).collect(),
            known: known.into_iter().map(|[name]| name).collect(),
            flavor: MySqlCatalog.flavor(connection)?,
            folds_table_names: rows(connection, "SELECT @@lower_case_table_names")? != [["0"]],
        })
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        first_characters(name, NAME_CHARACTERS)
    }

    fn fold(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn name_fault(&self, name: &str) -> Option<&'static str> {
        let is_refused =
            name.ends_with(' ') || name.chars().any(|character| character.len_utf8() == 4);
        is_refused.then_some("MySQL allows no space at the end, and no character of four bytes")
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        _: &Table,
        survey: &Survey,
    ) -> bool {
        let from = source.column;
        let is_label =
            |label: &String| !label.ends_with(' ') && label.chars().all(|c| c.len_utf8() < 4);
        let chosen = match (source.is_same_family, &from.has) {
            // Only MariaDB has these.
            (true, Trait::Uuid) if survey.flavor == "MySQL" => Some("char(36)".to_owned()),
            (true, _) if from.declared.starts_with("inet") && survey.flavor == "MySQL" => {
                Some("varchar(45)".to_owned())
            }
            (true, _) if survey.known.contains(&from.collation) => {
                Some(format!("{} COLLATE {}", from.declared, from.collation))
            }
            (true, _) if from.ignores_case => {
                Some(format!("{} COLLATE utf8mb4_unicode_520_ci", from.declared))
            }
            (true, _) => Some(from.declared.clone()),
            (false, Trait::Labels { labels, .. })
                if source.is_migrated && !labels.is_empty() && labels.iter().all(is_label) =>
            {
                column.labels = Some(labels.clone());
                Some(format!(
                    "enum({})",
                    labels.iter().map(|label| plain_literal(label)).collect::<Vec<_>>().join(",")
                ))
            }
            (false, _) => foreign_type(source),
        };
        chosen.map(|sql_type| column.sql_type = sql_type).is_some()
    }

    /// A date may be zero, or have a zero in it.
    fn has_native_values(&self, column: &Column) -> bool {
        Kind::of_type(&column.declared).has_date()
    }

    fn fit(&self, table: &mut Blueprint, survey: &Survey) {
        let collation = EXACT_COLLATIONS.into_iter().find(|name| survey.known.contains(*name));
        table.options = format!("ENGINE = InnoDB COLLATE = {}", collation.unwrap_or("utf8mb4_bin"));
        fit_rules(table, survey.flavor);
        fit_row(table);
        fit_keys(table);
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> = table.columns.iter().map(declaration).collect();
        lines.extend(
            table.primary_key.iter().map(|key| format!("PRIMARY KEY ({})", key.list(QUOTE))),
        );
        lines.extend(table.checks.iter().map(|check| check.declaration(QUOTE)));
        let leads_key = |column: &NewColumn| {
            table.primary_key.as_ref().is_some_and(|key| key.parts[0].column == column.name)
        };
        let unindexed =
            table.columns.iter().filter(|column| column.identity.is_some() && !leads_key(column));
        lines.extend(
            unindexed
                .map(|column| format!("KEY `auto_increment` ({})", quoted(&column.name, QUOTE))),
        );
        vec![format!(
            "CREATE TABLE {} (\n  {}\n) {}{}",
            name(stage),
            lines.join(",\n  "),
            table.options,
            comment(&table.comment)
        )]
    }

    /// MariaDB indexes no expression, and neither server only some rows. So such a unique index is
    /// one on a hidden column, which has a digest of its values, or null outside its filter.
    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        if is_plain(index) {
            return index.create_on(&name(stage), QUOTE);
        }
        let digests = index.parts.iter().map(|part| {
            format!(
                "SHA2({}, 256)",
                part.expression.clone().unwrap_or_else(|| quoted(&part.column, QUOTE))
            )
        });
        let mut digest =
            format!("UNHEX(SHA2(CONCAT({}), 256))", digests.collect::<Vec<_>>().join(", "));
        if let Some(filter) = &index.filter {
            digest = format!("CASE WHEN {filter} THEN {digest} END");
        }
        let (own, column) = (
            quoted(&index.name, QUOTE),
            quoted(self.shorten(&format!("digest_{}", index.name)), QUOTE),
        );
        format!(
            "ALTER TABLE {} ADD {column} binary(32) AS ({digest}) VIRTUAL INVISIBLE, ADD UNIQUE {own} ({column})",
            name(stage)
        )
    }

    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("RENAME TABLE {} TO {}", name(from), name(to))
    }

    fn add_foreign_key(&self, key: &ForeignKey) -> Option<String> {
        Some(foreign_keys::alter_table(key, QUOTE))
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        vec![format!("ALTER TABLE {table} ADD COLUMN {}", declaration(column))]
    }

    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String> {
        let counts =
            |name: &String| definition.column(name).is_some_and(|column| column.is_identity);
        let needless = definition
            .indexes
            .iter()
            .filter(|index| !index.is_unique && !index.columns().any(counts));
        let drops = needless
            .map(|index| format!("DROP INDEX {} ON {}", quoted(&index.name, QUOTE), name(stage)));
        // An upsert may leave out a required column, which the old row has.
        let in_primary_key = |name: &String| {
            definition
                .indexes
                .iter()
                .any(|key| key.is_primary && key.columns().any(|it| it == name))
        };
        let left_out = definition.columns.iter().filter(|column| {
            let is_filled = column.default.is_some() || column.is_identity || column.is_generated;
            column.is_required
                && !is_filled
                && !columns.contains(&column.name)
                && !in_primary_key(&column.name)
        });
        let optional = left_out.map(|column| {
            let own = quoted(&column.name, QUOTE);
            format!("ALTER TABLE {} MODIFY {own} {} NULL", name(stage), column.declared)
        });
        [format!("CREATE TABLE {} LIKE {}", name(stage), name(&definition.table))]
            .into_iter()
            .chain(drops)
            .chain(optional)
            .collect()
    }

    /// The server checks the privileges when it prepares a statement, before it looks for the table.
    fn check_creatable(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        let table = name(table);
        for statement in [
            format!("CREATE TABLE {table} (id int PRIMARY KEY)"),
            format!("SELECT 1 FROM {table}"),
            format!("INSERT INTO {table} VALUES (1)"),
            format!("UPDATE {table} SET id = 1"),
            format!("DELETE FROM {table}"),
        ] {
            let sql = format!(
                "SET @datax_arrow = {}; PREPARE datax_arrow FROM @datax_arrow; \
                 DEALLOCATE PREPARE datax_arrow",
                literal(&statement)
            );
            match connection.execute(&sql) {
                Err(error) if error.message().contains("(error 1146)") => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// A replication group would refuse the commit, after all rows have been loaded.
    fn check_replaceable(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        let limit = match rows(connection, GROUP_LIMIT) {
            Err(error) if error.kind() == ErrorKind::Fatal => None,
            found => found?.pop().and_then(|[bytes]| bytes.parse().ok()),
        };
        let Some(limit @ 1..) = limit else { return Ok(()) };
        match connection.inspect(&name(table))?.bytes {
            Some(bytes) if bytes > limit => Err(Error::new(format!(
                "it has {}, and its replication group takes no transaction above {}",
                ByteSize(bytes),
                ByteSize(limit)
            ))
            .help(GROUP_LIMIT_REMEDY)),
            _ => Ok(()),
        }
    }

    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &str,
        next: i128,
    ) -> Result<()> {
        let (table, column) = (name(table), quoted(column, QUOTE));
        if next <= connection.last_id(&table, &column)?.unwrap_or(0) + 1 {
            return Ok(());
        }
        connection.execute(&format!("ALTER TABLE {table} AUTO_INCREMENT = {next}"))
    }
}

fn is_plain(index: &NewKey) -> bool {
    index.filter.is_none() && index.parts.iter().all(|part| part.expression.is_none())
}

/// Takes out the rules that the server would refuse.
fn fit_rules(table: &mut Blueprint, flavor: &str) {
    let Blueprint { columns, indexes, checks, foreign_keys, omissions, .. } = table;
    let mut counted = None;
    for column in columns {
        let Some(identity) = column.identity else { continue };
        if counted.is_some() || Kind::of_type(&column.sql_type) != Kind::Integer {
            column.identity = None;
            omissions.push(Omission::vital(format!("the counter of {}", column.name)));
            continue;
        }
        counted = Some(column.name.clone());
        if identity.step != 1 {
            omissions.push(Omission::vital(format!(
                "the step {} of the counter of {}",
                identity.step, column.name
            )));
        }
    }
    for key in foreign_keys.extract_if(.., |key| key.actions.contains("SET DEFAULT")) {
        let sql = foreign_keys::alter_table(&key, QUOTE);
        omissions.push(Omission::vital(format!("the foreign key {}", key.name)).with_sql(sql));
    }
    // MySQL lets no check depend on a column that a foreign key may change.
    let changes = |key: &&ForeignKey| {
        flavor == "MySQL"
            && (key.actions.contains("SET NULL") || key.actions.contains("UPDATE CASCADE"))
    };
    let barred: Vec<&String> =
        foreign_keys.iter().filter(changes).flat_map(|key| &key.columns).chain(&counted).collect();
    for check in
        checks.extract_if(.., |check| check.columns.iter().any(|name| barred.contains(&name)))
    {
        omissions.push(
            Omission::vital(format!("the check {}", check.name)).with_sql(check.declaration(QUOTE)),
        );
    }
    for index in indexes.iter_mut().filter(|index| !index.is_unique) {
        index.filter = None;
    }
    for index in indexes.extract_if(.., |index| !index.is_unique && !is_plain(index)) {
        omissions
            .push(Omission::minor(format!("the index {}", index.name)).with_sql(index.list(QUOTE)));
    }
}

/// For the places where the grammar takes only plain quoted text.
fn plain_literal(text: &str) -> String {
    quoted(&text.replace('\\', r"\\").replace('\0', ""), '\'')
}

fn comment(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!(" COMMENT {}", plain_literal(first_characters(text, COMMENT_CHARACTERS)))
    }
}

fn declaration(column: &NewColumn) -> String {
    let NewColumn { name, sql_type, .. } = column;
    let mut line = format!("{} {sql_type}", quoted(name, QUOTE));
    if let Some(expression) = &column.expression {
        return format!("{line} AS ({expression}) STORED{}", comment(&column.comment));
    }
    line += if column.is_required { " NOT NULL" } else { " NULL" };
    let is_long = ["text", "blob", "json"]
        .iter()
        .any(|kind| sql_type.split(' ').next().is_some_and(|word| word.ends_with(kind)));
    let now =
        format!("CURRENT_TIMESTAMP{}", sql_type.find('(').map_or("", |start| &sql_type[start..]));
    match column.default.as_deref() {
        None => {}
        Some("CURRENT_TIMESTAMP") if Kind::of_type(sql_type) == Kind::Timestamp => {
            line += &format!(" DEFAULT {now}")
        }
        Some(sql) if is_long || sql.starts_with("CURRENT_") => line += &format!(" DEFAULT ({sql})"),
        Some(sql) => line += &format!(" DEFAULT {sql}"),
    }
    if column.is_stamped_on_update {
        line += &format!(" ON UPDATE {now}");
    }
    if column.identity.is_some() {
        line += " AUTO_INCREMENT";
    }
    line + &comment(&column.comment)
}

fn foreign_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match (source.field.data_type(), &source.column.has) {
        (_, Trait::Peculiar(_)) if !source.is_migrated => return None,
        (_, Trait::Geometry(_)) => "geometry",
        (Utf8, Trait::Length(length)) => return Some(format!("varchar({length})")),
        (Utf8, Trait::Uuid) => "char(36)",
        (Utf8, Trait::Labels { .. }) => "varchar(63)",
        (Utf8, _) if source.column.declared == "money" && Tag::of(source.field).is_some() => {
            "decimal(30,10)"
        }
        // No decimal holds a number of any scale, and `json` would round long ones.
        (
            Utf8 | LargeUtf8 | Utf8View | Null | List(_) | LargeList(_) | FixedSizeList(..)
            | Struct(_) | Map(..),
            _,
        ) => "longtext",
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "longblob",
        (Boolean, _) => "boolean",
        (Int8, _) => "tinyint",
        (Int16 | UInt8, _) => "smallint",
        (Int32 | UInt16, _) => "int",
        (Int64 | UInt32, _) => "bigint",
        (UInt64, _) => "bigint unsigned",
        (Float16 | Float32, _) => "float",
        (Float64, _) => "double",
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _) => {
            return (*p <= 65 && (0..=30).contains(s)).then(|| format!("decimal({p},{s})"));
        }
        (Date32 | Date64, _) => "date",
        // `timestamp` ends in 2038.
        (Timestamp(..), _) => "datetime(6)",
        (Time32(_) | Time64(_) | Duration(_), _) => "time(6)",
        _ => return None,
    };
    Some(name.to_owned())
}

/// Of a type in the table's own collation, the bytes of a character, and how many it holds.
fn width(sql_type: &str) -> Option<(u32, u32)> {
    match sql_type {
        "longtext" => Some((4, u32::MAX)),
        "longblob" => Some((1, u32::MAX)),
        _ => Some((4, sql_type.strip_prefix("varchar(")?.strip_suffix(')')?.parse().ok()?)),
    }
}

/// The widest `VARCHAR`s become text, which is stored outside the row.
fn fit_row(table: &mut Blueprint) {
    let length = |column: &NewColumn| {
        width(&column.sql_type).map(|(_, length)| length).filter(|length| *length < u32::MAX)
    };
    while table.columns.iter().filter_map(length).fold(0, u32::saturating_add) > ROW_BYTES / 4 {
        table
            .columns
            .iter_mut()
            .max_by_key(|column| length(column))
            .into_iter()
            .for_each(|widest| widest.sql_type = "longtext".to_owned());
    }
}

/// A key has room for only so much text. A primary or foreign one needs columns that are that
/// short, and any other indexes their start.
fn fit_keys(table: &mut Blueprint) {
    let Blueprint { columns, primary_key, indexes, foreign_keys, referenced, omissions, .. } =
        table;
    let primary = primary_key.iter().map(|key| {
        key.parts
            .iter()
            .filter(|part| part.prefix.is_none())
            .map(|part| part.column.clone())
            .collect()
    });
    for key in
        primary.chain(foreign_keys.iter().map(|key| key.columns.clone())).chain(referenced.clone())
    {
        for (at, length) in too_long(&key, columns) {
            let NewColumn { name, sql_type, .. } = &mut columns[at];
            *sql_type = format!(
                "{}({length})",
                if sql_type == "longblob" { "varbinary" } else { "varchar" }
            );
            omissions.push(Omission::minor(format!(
                "any length of {name}, which as a key is {sql_type}"
            )));
        }
    }
    for index in indexes.iter_mut().filter(|index| is_plain(index)) {
        let names: Vec<String> = index.parts.iter().map(|part| part.column.clone()).collect();
        for (at, length) in too_long(&names, columns) {
            for part in index.parts.iter_mut().filter(|part| part.column == columns[at].name) {
                part.prefix = part.prefix.or(Some(length));
            }
        }
    }
}

/// The columns that make `key` too long, each with the length that would fit.
fn too_long(key: &[String], columns: &[NewColumn]) -> Vec<(usize, u32)> {
    let in_key = columns.iter().enumerate().filter(|(_, column)| key.contains(&column.name));
    let mut varying: Vec<_> =
        in_key.filter_map(|(at, column)| Some((width(&column.sql_type)?, at))).collect();
    varying.sort_by_key(|((_, length), _)| *length);
    let mut room = KEY_BYTES.saturating_sub(FIXED_BYTES * (key.len() - varying.len()) as u32);
    let mut cut = Vec::new();
    for (done, ((unit, length), at)) in varying.iter().enumerate() {
        let most = (room / (varying.len() - done) as u32 / unit).max(1);
        cut.extend((*length > most).then_some((*at, most)));
        room = room.saturating_sub(most.min(*length) * unit);
    }
    cut
}
