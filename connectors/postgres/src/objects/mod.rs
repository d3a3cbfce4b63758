//! Every object of a database, from the server's own printers, with what each depends on.
//!
//! Names in the current schema are left bare, so that the statements can run in any other.

mod large;

use std::collections::HashMap;
use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{Choice, OWN_PREFIX, ObjectRole, SchemaObject, View, rows, table_in};
use regex::{Captures, Regex};

pub(super) use self::large::internal_tables;
use super::definition::{FIRST_OWN_OID, schema_name};
use super::literal;
use super::sequences::positions;

const CLASS_OF_RELATIONS: &str = "1259";

/// Their rows are no objects of their own, or are read by other means.
const OTHER_CATALOGS: &str = "'pg_amop', 'pg_amproc', 'pg_default_acl', 'pg_enum', 'pg_largeobject_metadata', 'pg_namespace'";

/// What the catalogue calls an object: the OID of its own table, a colon, and its OID there.
type Id = String;

struct Listing {
    /// Matches the current schema before a name.
    home: Regex,
    /// By OID, the name of each relation, and of the table that it belongs to if any.
    relations: HashMap<String, (Table, Option<Table>)>,
    objects: Vec<SchemaObject>,
    positions: HashMap<Id, usize>,
    /// What each object is a part of.
    owners: HashMap<Id, Id>,
}

pub(super) fn read(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<SchemaObject>> {
    let sql = "SELECT current_schema(), quote_ident(current_schema())";
    let [schema, home] = rows(connection, sql)?.pop().unwrap_or_default();
    connection.execute(&format!("SET search_path = {}; SET jit = off", crate::literal(&schema)))?;
    let mut listing = Listing {
        home: Regex::new(&format!(r"(^|[\s(,]){}\.", regex::escape(&home))).map_err(Error::new)?,
        relations: relations(connection)?,
        objects: Vec::new(),
        positions: HashMap::new(),
        owners: HashMap::new(),
    };
    let dependencies = dependencies(connection)?;
    for [id, other, _] in dependencies.iter().filter(|[.., kind]| kind == "part") {
        listing.owners.entry(id.clone()).or_insert_with(|| other.clone());
    }
    let more = unknown_kinds(connection)?
        + if choice.with_owners { include_str!("privileges.sql") } else { "" };
    for row in rows(connection, &include_str!("statements.sql").replace("{more}", &more))? {
        listing.add(row);
    }
    for [id, other, _] in &dependencies {
        listing.link(id, other);
    }
    listing.add_comments(connection)?;
    if !choice.tables.is_empty() {
        listing.add_positions(connection)?;
        listing.objects.extend(large::object(connection, choice)?);
    }
    Ok(listing.objects)
}

fn relations(connection: &mut dyn Connection) -> Result<HashMap<String, (Table, Option<Table>)>> {
    let sql = format!(
        "SELECT c.oid, {}, c.relname, {}, top.relname FROM pg_class c
         LEFT JOIN pg_class top ON top.oid = coalesce(pg_partition_root(c.oid), c.oid) AND top.relkind IN ('r', 'p')
         WHERE c.oid >= {FIRST_OWN_OID} AND c.relkind IN ('r', 'p', 'f', 'v', 'm') AND c.relpersistence <> 't'
             AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')",
        schema_name("c.relnamespace"),
        schema_name("top.relnamespace")
    );
    let relation = |[oid, schema, name, top_schema, top]: [String; 5]| {
        (oid, (table_in(schema, name), (!top.is_empty()).then(|| table_in(top_schema, top))))
    };
    Ok(rows(connection, &sql)?.into_iter().map(relation).collect())
}

/// Each object with one that it needs, and `part` if it comes and goes with that one. A table owns
/// its sequence, but needs it first.
fn dependencies(connection: &mut dyn Connection) -> Result<Vec<[String; 3]>> {
    let sql = format!(
        "SELECT CASE WHEN is_owned THEN theirs ELSE own END, CASE WHEN is_owned THEN own ELSE theirs END,
             CASE WHEN deptype IN ('e', 'i', 'P') OR (deptype = 'a' AND NOT is_owned
                 AND classid::regclass::text IN ('pg_attrdef', 'pg_class', 'pg_constraint', 'pg_rewrite', 'pg_trigger')) THEN 'part' END
         FROM pg_depend, LATERAL (SELECT classid || ':' || objid AS own, refclassid || ':' || refobjid AS theirs,
             deptype = 'a' AND classid = 'pg_class'::regclass AND objid IN (SELECT seqrelid FROM pg_sequence) AS is_owned) ends
         WHERE objid >= {FIRST_OWN_OID} AND refobjid >= {FIRST_OWN_OID} AND own <> theirs
         ORDER BY deptype NOT IN ('e', 'i'), objid, refobjid"
    );
    rows(connection, &sql)
}

/// A branch for each catalogue, so that an object of a kind that no other branch knows is found too.
fn unknown_kinds(connection: &mut dyn Connection) -> Result<String> {
    let sql = format!(
        "SELECT CASE WHEN has_table_privilege(c.oid, 'SELECT') THEN format('tableoid, oid FROM %s', c.oid::regclass)
             ELSE format('classid, objid FROM pg_depend WHERE classid = %s', c.oid) END
         FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'oid'
         WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared AND relname NOT IN ({OTHER_CATALOGS})"
    );
    let branch = |[source]: [String; 1]| {
        format!(
            "UNION ALL SELECT *, '', 'unknown', 0, NULL FROM (SELECT DISTINCT {source}) any_kind\n"
        )
    };
    Ok(rows(connection, &sql)?.into_iter().map(branch).collect())
}

impl Listing {
    /// The position of the object that has this `id`, or has it as a part.
    fn find<'a>(&'a self, mut id: &'a Id) -> Option<usize> {
        for _ in 0..self.owners.len() + 1 {
            match self.positions.get(id) {
                Some(position) => return Some(*position),
                None => id = self.owners.get(id)?,
            }
        }
        None
    }

    fn add(&mut self, [id, aspect, role, relation, kind, identity, sql]: [String; 7]) {
        // It is that of a job which captures changes.
        let name = identity.rsplit(' ').next().unwrap_or_default();
        if kind.starts_with("publication") && name.starts_with(OWN_PREFIX) {
            return;
        }
        let relation = match self.relations.get(&relation) {
            // It is on a table of an extension, or on a temporary one.
            None if relation != "0" => return,
            relation => relation.cloned(),
        };
        let name = self.home.replace_all(&identity, "$1").into_owned();
        let sql = match kind.as_str() {
            "collation" => sql.replacen("{name}", &name, 1),
            "function" | "procedure" if name == identity => sql,
            // These printers name the schema of one object in any case.
            "function" | "procedure" | "index" | "trigger" | "rule" | "statistics object"
                if aspect.is_empty() =>
            {
                let end = sql.find('(').filter(|_| kind != "trigger").unwrap_or(sql.len());
                self.home.replace(&sql[..end], "$1").into_owned() + &sql[end..]
            }
            _ => sql,
        };
        let sql = if matches!(kind.as_str(), "function" | "procedure") {
            sql
        } else {
            with_plain_lists(&sql)
        };
        let label =
            format!("the {} {name}", kind.trim_start_matches("table ").trim_end_matches(" object"));
        let own = relation.as_ref().map(|(own, _)| own);
        let mut object = match (role.as_str(), own) {
            ("unknown", _) if self.positions.contains_key(&id) || self.owners.contains_key(&id) => {
                return;
            }
            ("nothing", _) => return,
            ("privilege", _) if sql.is_empty() => return,
            ("table", Some(table)) => SchemaObject::of_table(table, sql),
            ("view", Some(view)) => {
                // One with options may refuse rows, and is not just its query.
                let query =
                    sql.split_once(" AS\n").filter(|(head, _)| !head.contains("check_option"));
                let query = query.map_or("", |(_, query)| query).to_owned();
                SchemaObject::of_view(View { name: view.clone(), columns: Vec::new(), query }, sql)
            }
            (role, _) => SchemaObject::new(label, role_named(role), sql),
        };
        object.table = relation.and_then(|(_, top)| top);
        // An index of a materialized view, or a check of a domain, is in no table's definition.
        if object.table.is_none()
            && matches!(object.role, ObjectRole::Index | ObjectRole::Constraint)
        {
            object.role = ObjectRole::Convenience;
        }
        if aspect.is_empty() {
            self.positions.insert(id, self.objects.len());
        } else {
            let Some(subject) = self.positions.get(&id) else { return };
            object.label = format!("the {aspect} of {name}");
            object.needs.push(*subject);
        }
        self.objects.push(object);
    }

    fn link(&mut self, id: &Id, other: &Id) {
        if let (Some(own), Some(need)) = (self.find(id), self.find(other))
            && own != need
            && !self.objects[own].needs.contains(&need)
        {
            self.objects[own].needs.push(need);
        }
    }

    fn add_comments(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let sql = format!(
            "SELECT classoid || ':' || objoid, i.type, i.identity, description
             FROM pg_description, pg_identify_object(classoid, objoid, objsubid) i WHERE objoid >= {FIRST_OWN_OID} ORDER BY objoid, objsubid"
        );
        for [id, kind, identity, text] in rows(connection, &sql)? {
            let Some(object) = self.find(&id).map(|at| &mut self.objects[at]) else { continue };
            let is_in_extension = object.label.starts_with("the extension") && kind != "extension";
            if is_in_extension || object.sql.is_empty() {
                continue;
            }
            let name = self.home.replace_all(&identity, "$1");
            let subject = match kind.as_str() {
                "table constraint" => format!("CONSTRAINT {name}"),
                "domain constraint" => {
                    format!("CONSTRAINT {}", name.replacen(" on ", " ON DOMAIN ", 1))
                }
                "statistics object" => format!("STATISTICS {name}"),
                column if column.ends_with(" column") => format!("COLUMN {name}"),
                kind => format!("{} {name}", kind.to_uppercase()),
            };
            object.sql += &format!(";\nCOMMENT ON {subject} IS {}", literal(&text));
        }
        Ok(())
    }

    fn add_positions(&mut self, connection: &mut dyn Connection) -> Result<()> {
        for sequence in positions(connection, "true")? {
            let Some(subject) = self.find(&format!("{CLASS_OF_RELATIONS}:{}", sequence.oid)) else {
                continue;
            };
            if self.objects[subject].role != ObjectRole::Prerequisite {
                let label = format!("the position of {}", sequence.name);
                let object = SchemaObject::new(label, ObjectRole::State, sequence.restore());
                self.objects.push(SchemaObject { needs: vec![subject], ..object });
            }
        }
        Ok(())
    }
}

fn role_named(word: &str) -> ObjectRole {
    match word {
        "prerequisite" => ObjectRole::Prerequisite,
        "support" => ObjectRole::Support,
        "sequence" => ObjectRole::Sequence,
        "routine" => ObjectRole::Routine,
        "index" => ObjectRole::Index,
        "constraint" => ObjectRole::Constraint,
        "convenience" => ObjectRole::Convenience,
        "state" => ObjectRole::State,
        "privilege" => ObjectRole::Privilege,
        _ => ObjectRole::Rule,
    }
}

/// The server prints `IN` over a `varchar` in a form that it would read back as another tree.
fn with_plain_lists(sql: &str) -> String {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        let (name, item) = (r#"(?:[\w.]|"(?:[^"]|"")+")+"#, "'(?:[^']|'')*'::character varying");
        let list = format!(
            r"\(({name})\)::text (= ANY|<> ALL) \(\(ARRAY\[({item}(?:, {item})+)\]\)::text\[\]\)"
        );
        Regex::new(&list).expect("the pattern is valid")
    });
    let plain = |found: &Captures<'_>| {
        format!(
            "{} {} ({})",
            &found[1],
            if &found[2] == "= ANY" { "IN" } else { "NOT IN" },
            &found[3]
        )
    };
    LIST.replace_all(sql, plain).into_owned()
}
