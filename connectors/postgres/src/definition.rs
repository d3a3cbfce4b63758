//! Reads the definitions of tables from the catalogue of PostgreSQL 12 or later.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    self, Catalog, Column, Definition, ForeignKey, Index, KeyPart, Relation, Trait, foreign_keys,
    group, rows, table_in,
};

use super::{DIALECT, literal, regclass};

/// Objects that do not come with the server start here.
pub(super) const FIRST_OWN_OID: u32 = 16384;

pub(super) struct PostgresCatalog;

/// The name of the schema with this OID, unless it is the home.
pub(super) fn schema_name(oid: &str) -> String {
    format!("(SELECT nullif(nspname, current_schema()) FROM pg_namespace WHERE oid = {oid})")
}

impl Catalog for PostgresCatalog {
    fn home(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(rows::<1>(connection, "SELECT current_schema()")?.concat().concat())
    }

    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>> {
        // Not what an extension has made, or a sequence that belongs to a column.
        let is_users = |catalog: &str, namespace: &str, links: &str| {
            format!(
                "{namespace} IN (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema')
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = '{catalog}'::regclass AND objid = o.oid AND ({links}))"
            )
        };
        let filter = match only {
            Some(table) => format!("oid = {}", regclass(table)),
            None => format!(
                "{} UNION ALL SELECT {}, proname, 'function' FROM pg_proc o WHERE {}",
                is_users(
                    "pg_class",
                    "relnamespace",
                    "deptype = 'e' OR relkind = 'S' AND deptype IN ('a', 'i')"
                ),
                schema_name("pronamespace"),
                is_users("pg_proc", "pronamespace", "deptype IN ('e', 'i')")
            ),
        };
        let sql = format!(
            "SELECT {}, relname, CASE WHEN relispartition THEN 'partition'
                 WHEN relkind = 'r' AND relhassubclass THEN 'parent' WHEN relkind IN ('r', 'p') THEN 'table'
                 WHEN relkind = 'v' THEN 'view' WHEN relkind = 'm' THEN 'materialized view'
                 WHEN relkind = 'f' THEN 'foreign table' ELSE 'sequence' END
             FROM pg_class o WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND {filter}",
            schema_name("relnamespace")
        );
        let relation =
            |[schema, name, kind]: [String; 3]| Relation { table: table_in(schema, name), kind };
        Ok(rows(connection, &sql)?.into_iter().map(relation).collect())
    }

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition> {
        let oid = regclass(table);
        let sql = format!(
            "SELECT 'comment', obj_description({oid}, 'pg_class')
             UNION ALL SELECT 'the trigger', tgname::text FROM pg_trigger WHERE tgrelid = {oid} AND NOT tgisinternal
             UNION ALL SELECT 'the check', conname::text FROM pg_constraint WHERE conrelid = {oid} AND contype = 'c'
             UNION ALL SELECT 'the policy', polname::text FROM pg_policy WHERE polrelid = {oid}
             UNION ALL SELECT 'the inheritance from', inhparent::regclass::text FROM pg_inherits WHERE inhrelid = {oid}
             UNION ALL SELECT 'the partitioning by', pg_get_partkeydef(partrelid) FROM pg_partitioned_table WHERE partrelid = {oid}"
        );
        let (comment, extras): (Vec<_>, Vec<_>) =
            rows::<2>(connection, &sql)?.into_iter().partition(|[what, _]| what == "comment");
        let mut extras: Vec<String> = extras.iter().map(|words| words.join(" ")).collect();
        Ok(Definition {
            family: DIALECT.schemes[0],
            table: table.clone(),
            comment: comment.into_iter().map(|[_, text]| text).collect(),
            columns: columns(connection, &oid)?,
            indexes: indexes(connection, &oid, &mut extras)?,
            foreign_keys: foreign_keys(connection, &format!("conrelid = {oid}"))?,
            extras,
        })
    }

    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        _: Option<&str>,
    ) -> Result<Vec<ForeignKey>> {
        foreign_keys(connection, "true")
    }

    fn inheritance(&self, connection: &mut dyn Connection) -> Result<Vec<(Table, Table)>> {
        let sql = format!(
            "SELECT {}, p.relname, {}, c.relname
             FROM pg_inherits JOIN pg_class p ON p.oid = inhparent JOIN pg_class c ON c.oid = inhrelid
             WHERE p.relkind = 'r' AND c.relpersistence <> 't' ORDER BY 2, 4",
            schema_name("p.relnamespace"),
            schema_name("c.relnamespace")
        );
        let pair = |[parent_schema, parent, schema, child]: [String; 4]| {
            (table_in(parent_schema, parent), table_in(schema, child))
        };
        Ok(rows(connection, &sql)?.into_iter().map(pair).collect())
    }
}

/// A domain is described as its base type.
fn columns(connection: &mut dyn Connection, oid: &str) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT attname, format_type(t.oid, modifier), t.typname, t.typcategory, modifier - 4,
             CASE WHEN t.oid >= {FIRST_OWN_OID} THEN format_type(t.oid, NULL) END,
             (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
             (SELECT collname FROM pg_collation WHERE oid = attcollation AND oid <> t.typcollation),
             attnotnull, attidentity, attgenerated, col_description(attrelid, attnum),
             (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum)
         FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
         JOIN pg_type t ON t.oid = CASE own.typtype WHEN 'd' THEN own.typbasetype ELSE own.oid END,
         LATERAL (SELECT CASE own.typtype WHEN 'd' THEN own.typtypmod ELSE atttypmod END AS modifier) m
         WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    );
    let column = |row: [String; 13]| {
        let [
            name,
            declared,
            type_name,
            category,
            length,
            added,
            labels,
            collation,
            is_required,
            identity,
            generated,
            comment,
            default,
        ] = row;
        let added = Some(added).filter(|name| !name.is_empty());
        let has = match (type_name.as_str(), category.as_str(), added) {
            ("varchar" | "bpchar", _, None) => length.parse().map_or(Trait::Nothing, Trait::Length),
            ("json" | "jsonb", _, None) => Trait::Json,
            ("uuid", _, None) => Trait::Uuid,
            (_, "E", _) => Trait::Labels {
                labels: serde_json::from_str(&labels).unwrap_or_default(),
                type_name,
            },
            ("tsvector" | "tsquery" | "geometry" | "geography", _, added)
            | (_, "G" | "C", added) => Trait::Peculiar(added),
            (_, _, added) => added.map_or(Trait::Nothing, Trait::Added),
        };
        let (is_serial, is_generated) = (default.starts_with("nextval("), !generated.is_empty());
        Column {
            name,
            declared,
            collation,
            has,
            is_required: is_required == "t",
            default: schema::parse_default(&default).filter(|_| !is_serial && !is_generated),
            is_identity: is_serial || !identity.is_empty(),
            is_generated,
            clause: if identity == "a" { "GENERATED ALWAYS".to_owned() } else { String::new() },
            comment,
        }
    };
    Ok(rows(connection, &sql)?.into_iter().map(column).collect())
}

/// Those that are more than a tree over columns go to `extras`.
fn indexes(
    connection: &mut dyn Connection,
    oid: &str,
    extras: &mut Vec<String>,
) -> Result<Vec<Index>> {
    let sql = format!(
        "SELECT relname, indisunique, indisprimary, attname, indoption[place - 1] & 1,
             amname = 'btree' AND indpred IS NULL AND indexprs IS NULL AND NOT indisexclusion
         FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
         CROSS JOIN generate_series(1, indnkeyatts) AS place
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place - 1]
         WHERE indrelid = {oid} AND indisvalid ORDER BY NOT indisprimary, relname, place"
    );
    let mut indexes = Vec::new();
    for parts in group(&rows::<6>(connection, &sql)?) {
        let [name, is_unique, is_primary, _, _, is_plain] = &parts[0];
        let parts = parts.iter().map(|part| KeyPart {
            column: part[3].clone(),
            is_descending: part[4] == "1",
            prefix: None,
        });
        match is_plain == "t" {
            true => indexes.push(Index {
                name: name.clone(),
                parts: parts.collect(),
                is_unique: is_unique == "t",
                is_primary: is_primary == "t",
            }),
            false => extras.push(format!("the index {name}")),
        }
    }
    Ok(indexes)
}

fn foreign_keys(connection: &mut dyn Connection, filter: &str) -> Result<Vec<ForeignKey>> {
    let action = |code: &str| {
        let words = [("c", "CASCADE"), ("n", "SET NULL"), ("r", "RESTRICT")];
        let cases = words.map(|(letter, word)| format!("WHEN '{letter}' THEN {}", literal(word)));
        format!("CASE {code} {} END", cases.join(" "))
    };
    let sql = format!(
        "SELECT conname, {}, c.relname, a.attname, {}, p.relname, b.attname, {}, {}
         FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid
         CROSS JOIN generate_subscripts(conkey, 1) AS place
         JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = conkey[place]
         JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = confkey[place]
         WHERE contype = 'f' AND conparentid = 0 AND {filter} ORDER BY conrelid, conname, place",
        schema_name("c.relnamespace"),
        schema_name("p.relnamespace"),
        action("confdeltype"),
        action("confupdtype")
    );
    Ok(foreign_keys::from_rows(rows(connection, &sql)?))
}
