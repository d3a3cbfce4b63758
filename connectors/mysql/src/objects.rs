//! Every object of a database, from `SHOW CREATE`.

use std::sync::LazyLock;

use datax_arrow_engine::{Error, ErrorKind, Result, Table};
use datax_arrow_sql::connection::{Connection, try_for_all};
use datax_arrow_sql::schema::table_text::{Backslash, Item, TableText, unquoted};
use datax_arrow_sql::schema::{
    Choice, ObjectRole, SchemaObject, Trigger, View, link_views_by_name, quoted, rows, sql_name,
};
use regex::Regex;

use super::catalog::schema_literal;
use super::session::literal;

/// Under these, a statement is printed and read back with nothing lost, and a table that is rebuilt
/// keeps an id of 0 and any date.
pub(super) const SETTINGS: &str = "SET NAMES utf8mb4; SET sql_mode = 'NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', \
    time_zone = '+00:00', sql_quote_show_create = 1, foreign_key_checks = 0 \
    /*!80000 , explicit_defaults_for_timestamp = 1 */ /*M!101000 , explicit_defaults_for_timestamp = 1 */";

/// They keep their own rows, but have no transactions. Such a table is loaded as InnoDB.
const PLAIN_ENGINES: [&str; 5] = ["MyISAM", "Aria", "MEMORY", "ARCHIVE", "CSV"];

static DEFINER: LazyLock<Regex> = LazyLock::new(|| {
    let name = "`(?:[^`]|``)*`";
    Regex::new(&format!(r"\s+DEFINER=({name}(?:@{name})?)")).expect("the pattern is valid")
});

struct Printer<'a> {
    connection: &'a mut dyn Connection,
    choice: &'a Choice<'a>,
    /// The database, quoted and with a dot after it.
    home: String,
    objects: Vec<SchemaObject>,
    /// The position of each foreign key, and the label of the table that it refers to.
    parents: Vec<(usize, String)>,
}

pub(super) fn read(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<SchemaObject>> {
    connection.execute(SETTINGS)?;
    let database = rows::<1>(connection, "SELECT DATABASE()")?.concat().concat();
    let home = format!("{}.", quoted(&database, '`'));
    let mut printer =
        Printer { connection, choice, home, objects: Vec::new(), parents: Vec::new() };
    printer.add_relations()?;
    printer.add_programs()?;
    printer.add_privileges(&database)?;
    let Printer { mut objects, parents, .. } = printer;
    for (key, label) in parents {
        let parent = objects.iter().position(|object| object.label == label).unwrap_or_else(|| {
            objects.push(SchemaObject::new(label, ObjectRole::Table(Table::new("")), ""));
            objects.len() - 1
        });
        objects[key].needs.push(parent);
    }
    link_views_by_name(&mut objects);
    Ok(objects)
}

/// The row of `SHOW CREATE`, or nothing if this user may not see it.
fn show<const N: usize>(
    connection: &mut dyn Connection,
    kind: &str,
    name: &Table,
) -> Result<[String; N]> {
    let shown = match rows(connection, &format!("SHOW CREATE {kind} {}", sql_name(name, '`'))) {
        Err(error) if error.kind() == ErrorKind::Fatal => None,
        shown => shown?.pop(),
    };
    Ok(shown.unwrap_or_else(|| std::array::from_fn(|_| String::new())))
}

/// A stored program keeps the session's settings under which it was made.
fn in_its_session(sql: &str, mode: &str, charset: &str, collation: &str) -> String {
    if sql.is_empty() {
        return String::new();
    }
    let mut settings =
        format!("SET sql_mode = {}", literal(&mode.replace("NO_AUTO_CREATE_USER", "")));
    if charset.starts_with("utf8") || sql.is_ascii() {
        settings +=
            &format!(", character_set_client = {0}, character_set_results = {0}", literal(charset));
    }
    // One that the target lacks would only fail the statement.
    settings += &format!(
        ", collation_connection = IFNULL((SELECT MIN(COLLATION_NAME) FROM information_schema.COLLATIONS WHERE COLLATION_NAME = {}), @@collation_connection)",
        literal(collation)
    );
    format!("{settings};\n{sql}")
}

impl Printer<'_> {
    fn without_definer(&self, sql: &str) -> String {
        if self.choice.with_owners { sql.to_owned() } else { DEFINER.replace(sql, "").into_owned() }
    }

    fn add_relations(&mut self) -> Result<()> {
        let sql = "SELECT TABLE_NAME, TABLE_TYPE, t.ENGINE, TRANSACTIONS FROM information_schema.TABLES t \
            LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE TABLE_SCHEMA = DATABASE() ORDER BY 1";
        let (relations, chosen) = (rows::<4>(self.connection, sql)?, self.choice.tables);
        let statements = try_for_all(self.connection, &relations, |connection, [name, ..]| {
            let table = Table::new(name);
            if chosen.contains(&table) {
                show(connection, "TABLE", &table)
            } else {
                Ok(Default::default())
            }
        })?;
        for ([name, kind, engine, has_transactions], [_, sql]) in
            relations.into_iter().zip(statements)
        {
            let name = Table::new(name);
            match kind.as_str() {
                "VIEW" => self.add_view(name)?,
                "SEQUENCE" => self.add_sequence(&name)?,
                "TEMPORARY" => {}
                _ if !self.choice.tables.contains(&name) => {
                    self.objects.push(SchemaObject::of_table(&name, ""))
                }
                _ => {
                    self.add_table(&name, &sql, &engine, has_transactions == "YES")?;
                    if kind != "BASE TABLE" {
                        let label =
                            format!("the history of {name}, which is {}", kind.to_lowercase());
                        self.objects.push(SchemaObject::new(label, ObjectRole::Rule, "").on(&name));
                    }
                }
            }
        }
        Ok(())
    }

    /// Plain keys and foreign keys are taken out, to be added after the load.
    fn add_table(
        &mut self,
        table: &Table,
        sql: &str,
        engine: &str,
        has_transactions: bool,
    ) -> Result<()> {
        let sql = sql.replace(&format!("nextval({}", self.home), "nextval(");
        let Some(TableText { head, items, tail }) = TableText::parse(&sql, Backslash::Escapes)
        else {
            self.objects.push(SchemaObject::of_table(table, ""));
            return Ok(());
        };
        let (position, name) = (self.objects.len(), sql_name(table, '`'));
        let part = |label: String, role, sql: String| SchemaObject {
            needs: vec![position],
            ..SchemaObject::new(format!("{label} of {table}"), role, sql).on(table)
        };
        let counted =
            items.iter().find(|item| item.has(&["AUTO_INCREMENT"])).map(|item| item.words[0]);
        let leads_primary_key = |column: &str| {
            items.iter().any(|it| {
                it.after(&["PRIMARY", "KEY"]).is_some_and(|list| list[1..].starts_with(column))
            })
        };
        let can_wait = has_transactions && counted.is_none_or(leads_primary_key);
        let (mut kept, mut keys, mut parts): (Vec<&str>, Vec<&Item<'_>>, _) =
            (Vec::new(), Vec::new(), Vec::new());
        for item in &items {
            match item.words[..] {
                ["KEY", _, ..] if can_wait => keys.push(item),
                ["CONSTRAINT", key, "FOREIGN", "KEY", _, "REFERENCES", parent, after, ..] => {
                    let parent = match (after, item.words.get(8)) {
                        (".", Some(name)) => format!("{}.{}", unquoted(parent), unquoted(name)),
                        _ => unquoted(parent),
                    };
                    self.parents.push((position + 1 + parts.len(), format!("the table {parent}")));
                    let sql = format!("ALTER TABLE {name} ADD {}", item.text.trim());
                    parts.push(part(
                        format!("the foreign key {}", unquoted(key)),
                        ObjectRole::Constraint,
                        sql,
                    ));
                }
                _ => kept.push(item.text.trim_end()),
            }
        }
        if let Some(first) = keys.first() {
            let changes: Vec<String> =
                keys.iter().map(|key| format!("ADD {}", key.text.trim())).collect();
            let sql = format!("ALTER TABLE {name} {}", changes.join(", "));
            parts.push(part(
                format!("the index {}", unquoted(first.words[1])),
                ObjectRole::Index,
                sql,
            ));
        }
        let mut options = tail.to_owned();
        if !has_transactions {
            let (role, sql) = match PLAIN_ENGINES.contains(&engine) {
                true => (ObjectRole::Index, format!("ALTER TABLE {name}{tail}")),
                false => (ObjectRole::Rule, String::new()),
            };
            parts.push(part(format!("the engine {engine}"), role, sql));
            let words = Item::new(tail, Backslash::Escapes);
            let setting = |key| words.after(&[key, "="]).map(|value| format!(" {key}={value}"));
            options = format!(
                " ENGINE=InnoDB{}",
                ["CHARSET", "COLLATE"].into_iter().filter_map(setting).collect::<String>()
            );
        }
        self.objects
            .push(SchemaObject::of_table(table, format!("{head}({}\n){options}", kept.join(","))));
        self.objects.extend(parts);
        Ok(())
    }

    fn add_view(&mut self, name: Table) -> Result<()> {
        let [_, sql, charset, collation] = show(self.connection, "VIEW", &name)?;
        let mut sql = self.without_definer(&sql);
        // A view that uses another database names its own throughout.
        if sql.contains(&format!(" VIEW {}", self.home)) {
            sql = sql.replace(&format!("{}`", self.home), "`");
        }
        let query = sql
            .split_once("` AS ")
            .map(|(_, query)| query)
            .filter(|it| !it.ends_with("CHECK OPTION"));
        let view = View { name, columns: Vec::new(), query: query.unwrap_or_default().to_owned() };
        self.objects
            .push(SchemaObject::of_view(view, in_its_session(&sql, "", &charset, &collation)));
        Ok(())
    }

    fn add_sequence(&mut self, name: &Table) -> Result<()> {
        let ([_, sql], own) = (show(self.connection, "SEQUENCE", name)?, sql_name(name, '`'));
        let next = rows::<1>(self.connection, &format!("SELECT next_not_cached_value FROM {own}"))?
            .concat()
            .concat();
        let position = SchemaObject::new(
            format!("the position of {name}"),
            ObjectRole::State,
            format!("DO SETVAL({own}, {next}, 0)"),
        );
        let needs = vec![self.objects.len()];
        self.objects.push(SchemaObject::new(
            format!("the sequence {name}"),
            ObjectRole::Sequence,
            sql,
        ));
        self.objects.push(SchemaObject { needs, ..position });
        Ok(())
    }

    fn add_programs(&mut self) -> Result<()> {
        let sql = "SELECT ROUTINE_TYPE, ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() ORDER BY 1, 2";
        for [kind, name] in rows(self.connection, sql)? {
            let [_, mode, sql, charset, collation] =
                show(self.connection, &kind, &Table::new(&name))?;
            let sql = in_its_session(&self.without_definer(&sql), &mode, &charset, &collation);
            self.objects.push(SchemaObject::new(
                format!("the {} {name}", kind.to_lowercase()),
                ObjectRole::Convenience,
                sql,
            ));
        }
        for trigger in stored_triggers(self.connection, None, "TRUE")? {
            let label = format!("the trigger {} of {}", trigger.name, trigger.table);
            let object =
                SchemaObject::new(label, ObjectRole::Rule, self.without_definer(&trigger.sql));
            self.objects.push(object.on(&Table::new(trigger.table)));
        }
        let sql = "SELECT EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() ORDER BY 1";
        for [name] in rows(self.connection, sql)? {
            let [_, mode, zone, sql, charset, collation] =
                show(self.connection, "EVENT", &Table::new(&name))?;
            let sql = in_its_session(&self.without_definer(&sql), &mode, &charset, &collation);
            let sql = sql.replacen("SET ", &format!("SET time_zone = {}, ", literal(&zone)), 1);
            self.objects.push(SchemaObject::new(
                format!("the event {name}"),
                ObjectRole::Rule,
                sql,
            ));
        }
        Ok(())
    }

    /// The server hides triggers, events and routines from a user without the privilege, and says nothing.
    fn add_privileges(&mut self, database: &str) -> Result<()> {
        if self.choice.tables.is_empty() {
            return Ok(());
        }
        let grants = rows::<1>(self.connection, "SHOW GRANTS")?.concat();
        for (privilege, is_needed) in [("TRIGGER", true), ("EVENT", self.choice.is_whole)] {
            if is_needed && !grants.iter().any(|grant| gives(grant, privilege, database)) {
                let label = format!(
                    "any {}s, which only a user with the privilege {privilege} can see",
                    privilege.to_lowercase()
                );
                let table =
                    self.choice.tables.iter().min().filter(|_| privilege == "TRIGGER").cloned();
                self.objects
                    .push(SchemaObject { table, ..SchemaObject::new(label, ObjectRole::Rule, "") });
            }
        }
        let shows_routines = |grant: &String| {
            let privileges = ["EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE", "SHOW_ROUTINE"];
            privileges.iter().any(|it| gives(grant, it, database))
                || gives(grant, "SELECT", "mysql")
        };
        if self.choice.is_whole && !grants.iter().any(shows_routines) {
            let label = "any routines, which only a user with the privilege EXECUTE can see";
            self.objects.push(SchemaObject::new(label.to_owned(), ObjectRole::Routine, ""));
        }
        if !self.choice.with_owners {
            return Ok(());
        }
        let sql = "SELECT TABLE_NAME, PRIVILEGE_TYPE, GRANTEE, IS_GRANTABLE, NULL FROM information_schema.TABLE_PRIVILEGES WHERE TABLE_SCHEMA = DATABASE() \
            UNION ALL SELECT TABLE_NAME, PRIVILEGE_TYPE, GRANTEE, IS_GRANTABLE, COLUMN_NAME FROM information_schema.COLUMN_PRIVILEGES WHERE TABLE_SCHEMA = DATABASE()";
        for [name, privilege, grantee, is_grantable, column] in rows(self.connection, sql)? {
            let is_it = |object: &SchemaObject| matches!(&object.role, ObjectRole::Table(own) | ObjectRole::View(View { name: own, .. }) if own.name == name);
            let column =
                if column.is_empty() { column } else { format!(" ({})", quoted(&column, '`')) };
            let option = if is_grantable == "YES" { " WITH GRANT OPTION" } else { "" };
            let sql =
                format!("GRANT {privilege}{column} ON {} TO {grantee}{option}", quoted(&name, '`'));
            let needs = Vec::from_iter(self.objects.iter().position(is_it));
            self.objects.push(SchemaObject {
                needs,
                ..SchemaObject::new(format!("a grant on {name}"), ObjectRole::Privilege, sql)
            });
        }
        Ok(())
    }
}

/// Whether a line of `SHOW GRANTS` gives the `privilege` in `database`.
fn gives(grant: &str, privilege: &str, database: &str) -> bool {
    let Some((privileges, place)) =
        grant.strip_prefix("GRANT ").and_then(|rest| rest.split_once(" ON "))
    else {
        return false;
    };
    let pattern = Item::new(place, Backslash::IsPlain)
        .words
        .first()
        .map(|word| unquoted(word))
        .unwrap_or_default();
    let mut letters = pattern.chars();
    let mut regex = "^".to_owned();
    while let Some(letter) = letters.next() {
        regex += &match letter {
            '*' | '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            '\\' => regex::escape(&letters.next().unwrap_or('\\').to_string()),
            _ => regex::escape(&letter.to_string()),
        };
    }
    privileges.split(',').any(|given| [privilege, "ALL PRIVILEGES"].contains(&given.trim()))
        && Regex::new(&(regex + "$")).is_ok_and(|it| it.is_match(database))
}

struct StoredTrigger {
    name: String,
    table: String,
    sql: String,
    is_own: bool,
}

/// In the order in which they fire.
fn stored_triggers(
    connection: &mut dyn Connection,
    schema: Option<&str>,
    condition: &str,
) -> Result<Vec<StoredTrigger>> {
    let sql = format!(
        "SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, ACTION_TIMING, EVENT_MANIPULATION, DEFINER = CURRENT_USER() FROM information_schema.TRIGGERS \
         WHERE EVENT_OBJECT_SCHEMA = {} AND {condition} ORDER BY EVENT_OBJECT_TABLE, ACTION_ORDER, TRIGGER_NAME",
        schema_literal(schema)
    );
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is)\sTRIGGER\b.*?\bFOR\s+EACH\s+ROW\b").expect("the pattern is valid")
    });
    let mut triggers = Vec::new();
    for [name, table, timing, event, is_own] in rows(connection, &sql)? {
        let in_schema =
            |name: &String| Table { schema: schema.map(str::to_owned), name: name.clone() };
        let [_, mode, mut sql, charset, collation] =
            show(connection, "TRIGGER", &in_schema(&name))?;
        // It is printed as it was typed, perhaps with the name of its database.
        if let Some(head) =
            HEAD.find(&sql).filter(|head| head.as_str().contains('.') || schema.is_some())
        {
            let (own, on) = (sql_name(&in_schema(&name), '`'), sql_name(&in_schema(&table), '`'));
            sql.replace_range(
                head.range(),
                &format!(" TRIGGER {own} {timing} {event} ON {on} FOR EACH ROW"),
            );
        }
        triggers.push(StoredTrigger {
            name,
            table,
            sql: in_its_session(&sql, &mode, &charset, &collation),
            is_own: is_own == "1",
        });
    }
    Ok(triggers)
}

/// No trigger can be switched off, so each is dropped and made again.
pub(super) fn triggers(connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
    let condition = format!("EVENT_OBJECT_TABLE = {}", literal(&table.name));
    let stored = stored_triggers(connection, table.schema.as_deref(), &condition)?;
    let mut may_act_for_others = stored.iter().all(|trigger| trigger.is_own);
    if !may_act_for_others {
        let grants = rows::<1>(connection, "SHOW GRANTS")?.concat();
        let is_global = |grant: &&String| grant.contains(" ON *.* ");
        may_act_for_others =
            ["SUPER", "SET USER", "SET_USER_ID", "SET_ANY_DEFINER"].iter().any(|privilege| {
                grants.iter().filter(is_global).any(|grant| gives(grant, privilege, ""))
            });
    }
    let trigger = |StoredTrigger { name, sql, .. }| {
        if sql.is_empty() || !may_act_for_others {
            return Err(Error::new(format!("its trigger {name} could change the rows, and this user could not make it again"))
                .help("log in as the trigger's definer, or set `fireTriggers` to true (`--write fireTriggers=true`)"));
        }
        let suspend =
            format!("DROP TRIGGER IF EXISTS {}", sql_name(&Table { name, ..table.clone() }, '`'));
        Ok(Trigger { restore: format!("SET NAMES utf8mb4; {suspend}; {sql}"), suspend })
    };
    stored.into_iter().map(trigger).collect()
}
