//! Reads the definitions of tables from the catalogue of PostgreSQL 12 or later.

use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    self, Catalog, Check, Choice, Column, Definition, ForeignKey, Index, KeyPart, Omission,
    Relation, SchemaObject, Trait, Trigger, foreign_keys, group, rows, table_in,
};
use regex::{Captures, Regex};

use super::{DIALECT, identifier, literal, objects, regclass, sequences};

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

    fn preset_home(&self, connection: &mut dyn Connection) -> Result<Option<String>> {
        let sql = "SELECT current_schema() FROM pg_settings
            WHERE name = 'search_path' AND source <> 'session' AND current_schema() <> 'public'";
        Ok(rows(connection, sql)?.pop().map(|[name]| name))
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
        let (oid, mut definition) = (regclass(table), Definition::new(DIALECT.schemes[0], table));
        let sql = format!(
            "SELECT 'comment', NULL, obj_description({oid}, 'pg_class')
             UNION ALL SELECT 'attached', 'the trigger ' || tgname, NULL FROM pg_trigger WHERE tgrelid = {oid} AND NOT tgisinternal
             UNION ALL SELECT 'attached', 'the policy ' || polname, NULL FROM pg_policy WHERE polrelid = {oid}
             UNION ALL SELECT 'check', conname::text, pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conrelid = {oid} AND contype = 'c' AND convalidated
             UNION ALL SELECT 'vital', 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
                 FROM pg_constraint WHERE conrelid = {oid} AND (contype = 'x' OR (contype = 'c' AND NOT convalidated) OR (confmatchtype = 'f' AND cardinality(conkey) > 1))
             UNION ALL SELECT 'minor', 'DEFERRABLE of ' || conname, NULL FROM pg_constraint WHERE conrelid = {oid} AND contype IN ('p', 'u') AND condeferrable
             UNION ALL SELECT 'minor', 'the inheritance from ' || inhparent::regclass, NULL FROM pg_inherits WHERE inhrelid = {oid}
             UNION ALL SELECT 'minor', 'the partitioning by ' || pg_get_partkeydef(partrelid), NULL FROM pg_partitioned_table WHERE partrelid = {oid}
             UNION ALL SELECT 'vital', format('the constraint %s of the partition %s', conname, relid),
                 format('ALTER TABLE %s ADD CONSTRAINT %I %s', relid, conname, pg_get_constraintdef(oid))
                 FROM pg_partition_tree({oid}) JOIN pg_constraint ON conrelid = relid WHERE level > 0 AND conislocal AND conparentid = 0 AND contype <> 'n'"
        );
        for [kind, what, text] in rows(connection, &sql)? {
            match kind.as_str() {
                "comment" => definition.comment = text,
                "attached" => definition.attachments.push(what),
                "check" => definition.checks.push(Check { name: what, condition: text }),
                _ => {
                    definition.extras.push(Omission { what, is_vital: kind == "vital", sql: text })
                }
            }
        }
        add_columns(connection, &oid, &mut definition)?;
        add_indexes(connection, &oid, &mut definition)?;
        definition.foreign_keys = foreign_keys(connection, &format!("conrelid = {oid}"))?;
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

    /// Rules count too. One that is only for replicas does not fire.
    fn triggers(&self, connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>> {
        let oid = regclass(table);
        let sql = format!(
            "SELECT c.oid::regclass, what, CASE state WHEN 'A' THEN 'ALWAYS ' END, pg_has_role(relowner, 'USAGE') FROM pg_class c JOIN (
                 SELECT tgrelid, 'TRIGGER ' || quote_ident(tgname), tgenabled FROM pg_trigger WHERE NOT tgisinternal OR tgconstraint = 0
                 UNION ALL SELECT ev_class, 'RULE ' || quote_ident(rulename), ev_enabled FROM pg_rewrite
             ) acting (relation, what, state) ON relation = c.oid
             WHERE state IN ('O', 'A') AND (c.oid = {oid} OR c.oid IN (SELECT relid FROM pg_partition_tree({oid})))"
        );
        let trigger = |[table, what, always, is_owner]: [String; 4]| match is_owner.as_str() {
            "t" => Ok(Trigger {
                suspend: format!("ALTER TABLE ONLY {table} DISABLE {what}"),
                restore: format!("ALTER TABLE ONLY {table} ENABLE {always}{what}"),
            }),
            _ => Err(Error::new(format!(
                "its {what} could change the rows, and only the table's owner can suspend it"
            ))
            .help(
                "log in as the owner, or set `fireTriggers` to true (`--write fireTriggers=true`)",
            )),
        };
        rows(connection, &sql)?.into_iter().map(trigger).collect()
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

/// A domain is described as its base type, with its rules as the column's own.
fn add_columns(connection: &mut dyn Connection, oid: &str, table: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT attname, format_type(t.oid, modifier), t.typname, t.typcategory, modifier - 4,
             CASE WHEN t.oid >= {FIRST_OWN_OID} THEN format_type(t.oid, NULL) END,
             (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
             CASE WHEN l.oid <> t.typcollation THEN collname END, NOT collisdeterministic OR t.typname = 'citext',
             attnotnull OR is_required, attidentity, attgenerated, col_description(attrelid, attnum),
             coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum), preset),
             (SELECT json_agg(ARRAY[conname::text, pg_get_expr(conbin, 0)]) FROM pg_constraint WHERE contypid = ANY (types) AND contype = 'c'),
             {}
         FROM pg_attribute LEFT JOIN pg_collation l ON l.oid = attcollation, LATERAL (
             WITH RECURSIVE chain AS (
                 SELECT oid, typbasetype, typtypmod, typnotnull, typdefaultbin FROM pg_type WHERE oid = atttypid
                 UNION ALL SELECT b.oid, b.typbasetype, b.typtypmod, b.typnotnull, b.typdefaultbin FROM pg_type b JOIN chain ON b.oid = chain.typbasetype)
             SELECT array_agg(oid) AS types, greatest(atttypmod, max(typtypmod)) AS modifier, bool_or(typnotnull) AS is_required,
                 (array_agg(pg_get_expr(typdefaultbin, 0)))[1] AS preset FROM chain) domains
         JOIN pg_type t ON t.oid = types[cardinality(types)]
         WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        sequences::OF_COLUMN
    );
    let described: Vec<[String; 16]> = rows(connection, &sql)?;
    let counted: Vec<&str> = described
        .iter()
        .map(|[.., sequence]| sequence.as_str())
        .filter(|it| !it.is_empty())
        .collect();
    let sequences = match counted[..] {
        [] => Vec::new(),
        _ => sequences::positions(connection, &format!("seqrelid IN ({})", counted.join(", ")))?,
    };
    for row in described {
        let [
            name,
            declared,
            type_name,
            category,
            length,
            added,
            labels,
            collation,
            ignores_case,
            is_required,
            identity,
            generated,
            comment,
            default,
            checks,
            sequence,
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
            ("point" | "geometry" | "geography", _, added) => Trait::Geometry(added),
            ("tsvector" | "tsquery", _, added) | (_, "G" | "C", added) => Trait::Peculiar(added),
            (_, _, added) => added.map_or(Trait::Nothing, Trait::Added),
        };
        for [check, condition] in
            serde_json::from_str::<Vec<[String; 2]>>(&checks).unwrap_or_default()
        {
            table.checks.push(Check { name: check, condition: about_column(&condition, &name) });
        }
        let (is_identity, is_generated) = (!sequence.is_empty(), !generated.is_empty());
        let counter = sequences.iter().find(|it| it.oid == sequence).and_then(|it| it.counter());
        if is_identity && counter.is_none() {
            table.extras.push(Omission::vital(format!(
                "the next id of {name}, which this user may not read"
            )));
        }
        table.columns.push(Column {
            name,
            declared,
            collation,
            ignores_case: ignores_case == "t",
            has,
            is_required: is_required == "t",
            default: schema::parse_default(&default).filter(|_| !is_identity && !is_generated),
            is_identity,
            is_always_identity: identity == "a",
            counter,
            is_generated,
            expression: if is_generated { default } else { String::new() },
            is_stamped_on_update: false,
            comment,
        });
    }
    Ok(())
}

/// The `condition` of a domain, with a `column` in place of `VALUE`.
fn about_column(condition: &str, column: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'(?:[^']|'')*'|"[^"]*"|\bVALUE\b"#).expect("the pattern is valid")
    });
    let replaced = |found: &Captures<'_>| {
        if &found[0] == "VALUE" { identifier(column) } else { found[0].to_owned() }
    };
    VALUE.replace_all(condition, replaced).into_owned()
}

/// Those that are no tree or hash go to the extras.
fn add_indexes(connection: &mut dyn Connection, oid: &str, table: &mut Definition) -> Result<()> {
    let sql = format!(
        "SELECT relname, indisunique, indisprimary, pg_get_expr(indpred, indrelid), to_jsonb(i) ->> 'indnullsnotdistinct',
             CASE WHEN amname NOT IN ('btree', 'hash') THEN pg_get_indexdef(indexrelid) END,
             attname, CASE WHEN attname IS NULL THEN pg_get_indexdef(indexrelid, place, false) END, indoption[place - 1] & 1
         FROM pg_index i JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
         CROSS JOIN generate_series(1, indnkeyatts) AS place
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place - 1]
         WHERE indrelid = {oid} AND indisvalid AND NOT indisexclusion ORDER BY NOT indisprimary, relname, place"
    );
    let given = |sql: &String| Some(sql.clone()).filter(|sql| !sql.is_empty());
    for parts in group(&rows::<9>(connection, &sql)?) {
        let [name, is_unique, is_primary, filter, has_equal_nulls, other_kind, ..] = &parts[0];
        if !other_kind.is_empty() {
            table.extras.push(Omission::minor(format!("the index {name}")).with_sql(other_kind));
            continue;
        }
        let parts = parts.iter().map(|[.., column, expression, is_descending]| KeyPart {
            column: column.clone(),
            expression: given(expression),
            is_descending: is_descending == "1",
            prefix: None,
            ignores_case: table.column(column).is_some_and(|it| it.ignores_case),
        });
        let index = Index {
            name: name.clone(),
            parts: parts.collect(),
            is_unique: is_unique == "t",
            is_primary: is_primary == "t",
            filter: given(filter),
            has_equal_nulls: has_equal_nulls == "true",
        };
        table.indexes.push(index);
    }
    Ok(())
}

fn foreign_keys(connection: &mut dyn Connection, filter: &str) -> Result<Vec<ForeignKey>> {
    let action = |code: &str| {
        let words = [("c", "CASCADE"), ("n", "SET NULL"), ("d", "SET DEFAULT"), ("r", "RESTRICT")];
        let cases = words.map(|(letter, word)| format!("WHEN '{letter}' THEN {}", literal(word)));
        format!("CASE {code} {} END", cases.join(" "))
    };
    let sql = format!(
        "SELECT conname, {}, c.relname, a.attname, {}, p.relname, b.attname, {}, {},
             CASE WHEN condeferred THEN 'DEFERRED' WHEN condeferrable THEN 'IMMEDIATE' END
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
