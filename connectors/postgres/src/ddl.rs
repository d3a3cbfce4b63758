//! The statements that make and fill tables in PostgreSQL.

use super::privileges;
use arrow::datatypes::DataType;
use datax_arrow_engine::{Error, Result, Table, Tag};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::translate::Kind;
use datax_arrow_sql::schema::{
    Blueprint, Column, Ddl, DdlRules, Definition, ForeignKey, Identity, Merge, NewColumn, NewKey,
    SchemaObject, Scope, Source, Survey, Trait, foreign_keys, list, move_rows, rows, sql_name,
    table_in,
};
use twox_hash::XxHash64;

use super::definition::{FIRST_OWN_OID, schema_name};
use super::{identifier, literal, regclass, sequences};

const QUOTE: char = '"';
const NAME_BYTES: usize = 63;
const LONGEST_VARCHAR: u32 = 10 << 20;

pub(super) struct PostgresDdl;

fn name(table: &Table) -> String {
    sql_name(table, QUOTE)
}

impl Ddl for PostgresDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: true,
            has_comments: true,
            has_schemas: true,
            has_one_writer: false,
            index_names: Scope::Schema,
            constraint_names: Scope::Table,
            has_search_path: true,
            backslash: Backslash::IsPlain,
            has_deferrable_keys: true,
            indexes_expressions: true,
            computes_from_ids: true,
            checks_by_the_clock: true,
            // The types of extensions are mostly in `public`, whatever the target's schema is.
            object_settings: "SET LOCAL check_function_bodies = off; SET LOCAL standard_conforming_strings = on; \
                SELECT set_config('search_path', concat_ws(', ', quote_ident(current_schema()), 'public'), true)",
            cascade: " CASCADE",
            unchecked_session: &[],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let taken = format!(
            "SELECT {}, relname FROM pg_class WHERE oid >= {FIRST_OWN_OID}",
            schema_name("relnamespace")
        );
        let known = format!(
            "SELECT format_type(oid, NULL) FROM pg_type WHERE oid >= {FIRST_OWN_OID}
             UNION ALL SELECT 'collation ' || collname FROM pg_collation
             UNION ALL SELECT 'schema ' || nspname FROM pg_namespace
             UNION ALL SELECT 'the extension ' || quote_ident(name) FROM pg_available_extensions"
        );
        let taken = rows(connection, &taken)?.into_iter();
        Ok(Survey {
            taken: taken.map(|[schema, name]| table_in(schema, name.to_lowercase())).collect(),
            known: rows(connection, &known)?.into_iter().map(|[name]| name).collect(),
            ..Survey::default()
        })
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        &name[..name.floor_char_boundary(NAME_BYTES)]
    }

    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    fn name_fault(&self, name: &str) -> Option<&'static str> {
        ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"]
            .contains(&name)
            .then_some("PostgreSQL has a column of its own by it")
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        table: &Table,
        survey: &Survey,
    ) -> bool {
        let from = source.column;
        let is_label = |label: &String| (1..=NAME_BYTES).contains(&label.len());
        let chosen = match &from.has {
            Trait::Labels { labels, .. }
                if source.is_same_family && survey.known.contains(&from.declared) =>
            {
                column.labels = Some(labels.clone());
                Some(from.declared.clone())
            }
            Trait::Labels { type_name, labels } if source.is_same_family => {
                Some(new_enum(column, &Table { name: type_name.clone(), ..table.clone() }, labels))
            }
            Trait::Labels { labels, .. } if source.is_migrated && labels.iter().all(is_label) => {
                // A name that is cut, or that two columns make, must not stand for other labels.
                let mark = XxHash64::oneshot(0, labels.join("\0").as_bytes()) & 0xFFFF;
                let own = format!("{}_{}", table.name, column.name);
                let name =
                    format!("{}_{mark:04x}", &own[..own.floor_char_boundary(NAME_BYTES - 5)]);
                Some(new_enum(column, &Table { name, ..table.clone() }, labels))
            }
            Trait::Geometry(_) if !source.is_same_family => Some(
                if survey.known.contains("geometry") { "geometry" } else { "bytea" }.to_owned(),
            ),
            _ if !source.is_same_family => foreign_type(source),
            Trait::Added(added) | Trait::Peculiar(Some(added)) | Trait::Geometry(Some(added))
                if !survey.known.contains(added) =>
            {
                None
            }
            _ if survey.known.contains(&format!("collation {}", from.collation)) => {
                Some(format!("{} COLLATE {}", from.declared, identifier(&from.collation)))
            }
            _ => Some(from.declared.clone()),
        };
        chosen.map(|sql_type| column.sql_type = sql_type).is_some()
    }

    fn is_available(&self, object: &SchemaObject, survey: &Survey) -> bool {
        !object.label.starts_with("the extension ") || survey.known.contains(&object.label)
    }

    /// Even `IF NOT EXISTS` needs the privilege to create a schema.
    fn fit(&self, table: &mut Blueprint, survey: &Survey) {
        let missing = table
            .name
            .schema
            .as_ref()
            .filter(|schema| !survey.known.contains(&format!("schema {schema}")));
        table.needs =
            missing.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {}", identifier(schema)));
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let needs = table.needs.iter().chain(table.columns.iter().flat_map(|column| &column.needs));
        let mut statements: Vec<String> = needs.cloned().collect();
        let mut columns: Vec<String> =
            table.columns.iter().map(|column| column.declaration(QUOTE)).collect();
        columns.extend(table.checks.iter().map(|check| check.declaration(QUOTE)));
        let stage = name(stage);
        statements.push(format!("CREATE TABLE {stage} (\n  {}\n)", columns.join(",\n  ")));
        if !table.comment.is_empty() {
            statements.push(format!("COMMENT ON TABLE {stage} IS {}", literal(&table.comment)));
        }
        statements.extend(table.columns.iter().filter_map(|column| comment(&stage, column)));
        statements
    }

    /// One sort after the load is far quicker than keeping the index up during it.
    fn build_key(&self, table: &Blueprint, stage: &Table) -> Option<String> {
        let key = table.primary_key.as_ref()?;
        let index = key_index(table, key, stage);
        Some(format!(
            "CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {} ({})",
            name(stage),
            key.list(QUOTE)
        ))
    }

    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        index.create_on(&name(stage), QUOTE)
    }

    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("ALTER TABLE {} RENAME TO {}", name(from), identifier(&to.name))
    }

    fn finish(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let own = name(&table.name);
        let mut statements = Vec::from_iter(table.primary_key.as_ref().map(|key| {
            let index = key_index(table, key, stage);
            format!(
                "ALTER TABLE {own} ADD CONSTRAINT {} PRIMARY KEY USING INDEX {index}",
                identifier(&key.name)
            )
        }));
        for (number, column) in table.columns.iter().enumerate() {
            let Some(Identity { is_always, step, .. }) = column.identity else { continue };
            let column_name = identifier(&column.name);
            let alter = format!("ALTER TABLE {own} ALTER {column_name}");
            if Kind::of_type(&column.sql_type) == Kind::Integer {
                let generated = if is_always { "ALWAYS" } else { "BY DEFAULT" };
                let options =
                    if step == 1 { String::new() } else { format!(" (INCREMENT BY {step})") };
                statements.push(format!("{alter} ADD GENERATED {generated} AS IDENTITY{options}"));
            } else if Kind::of_type(&column.sql_type) == Kind::Decimal {
                // An identity cannot be wider than bigint.
                let sequence = format!("seq{number}_{}", table.name.name);
                let sequence =
                    name(&Table { name: self.shorten(&sequence).to_owned(), ..table.name.clone() });
                statements.push(format!(
                    "CREATE SEQUENCE {sequence} INCREMENT BY {step} OWNED BY {own}.{column_name}"
                ));
                statements.push(format!("{alter} SET DEFAULT nextval({})", literal(&sequence)));
            }
        }
        statements
    }

    /// As in MySQL, a row that does not change keeps its time, and so does one that is given another.
    fn stamp_trigger(&self, table: &Blueprint) -> Option<String> {
        let (stamped, others) = table.stamped_and_other_columns();
        if stamped.is_empty() {
            return None;
        }
        let row = |version: &str| {
            let values = others
                .iter()
                .chain(&stamped)
                .map(|it| format!("{version}.{}", identifier(&it.name)));
            format!("ROW({})::text", values.collect::<Vec<_>>().join(", "))
        };
        let mut body = format!("BEGIN IF {} <> {} THEN", row("NEW"), row("OLD"));
        for column in stamped.iter().map(|column| identifier(&column.name)) {
            body += &format!(
                " IF NEW.{column} IS NOT DISTINCT FROM OLD.{column} THEN NEW.{column} := statement_timestamp(); END IF;"
            );
        }
        let function = self.shorten(&format!("on_update_{}", table.name.name)).to_owned();
        let (function, own) =
            (name(&Table { name: function, ..table.name.clone() }), name(&table.name));
        Some(format!(
            "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {};
DROP TRIGGER IF EXISTS on_update ON {own};
CREATE TRIGGER on_update BEFORE UPDATE ON {own} FOR EACH ROW EXECUTE FUNCTION {function}()",
            literal(&(body + " END IF; RETURN NEW; END"))
        ))
    }

    fn add_foreign_key(&self, key: &ForeignKey) -> Option<String> {
        Some(foreign_keys::alter_table(key, QUOTE))
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        let add = format!("ALTER TABLE {table} ADD COLUMN {}", column.declaration(QUOTE));
        column.needs.iter().cloned().chain([add]).chain(comment(table, column)).collect()
    }

    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String> {
        let stage = name(stage);
        let mut statements = vec![format!(
            "CREATE TABLE {stage} (LIKE {} INCLUDING CONSTRAINTS)",
            name(&definition.table)
        )];
        let others = definition.columns.iter().filter(|column| !columns.contains(&column.name));
        statements.extend(
            others.map(|column| {
                format!("ALTER TABLE {stage} DROP COLUMN {}", identifier(&column.name))
            }),
        );
        let keys = definition.keys_among(columns);
        statements.extend(
            keys.map(|key| {
                format!("CREATE UNIQUE INDEX ON {stage} ({})", list(key.columns(), QUOTE))
            }),
        );
        statements
    }

    fn as_replica(&self) -> Option<(&'static str, &'static str)> {
        let grant = "GRANT SET ON PARAMETER session_replication_role TO the job's user";
        Some(("SET LOCAL session_replication_role = replica", grant))
    }

    fn check_replaceable(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        let oid = regclass(table);
        let sql = format!(
            "SELECT 'row-level security would keep some of its rows' WHERE row_security_active({oid})
             UNION ALL SELECT 'the rule ' || rulename || ' would keep some of its rows'
                 FROM pg_rewrite WHERE ev_class = {oid} AND ev_type = '4'
             UNION ALL SELECT 'the table ' || relname || ' refers to it, and belongs to another user'
                 FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
                 WHERE confrelid = {oid} AND NOT pg_has_role(relowner, 'USAGE')"
        );
        match rows(connection, &sql)?.pop() {
            Some([cause]) => Err(Error::new(format!("it cannot be overwritten: {cause}"))
                .help("log in as the owner, or upsert")),
            None => Ok(()),
        }
    }

    fn check_deletable(&self, connection: &mut dyn Connection, rows: &str) -> Result<()> {
        privileges::check_deletable(connection, rows)
    }

    fn check_creatable(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        privileges::check_creatable(connection, table)
    }

    /// Foreign keys are checked at the end of a statement, so rows that refer to each other go in
    /// one. Those to rows that are replaced are set aside, or they would cascade.
    fn merge(&self, connection: &mut dyn Connection, merges: &[Merge]) -> Result<()> {
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        let old_rows: Vec<&str> =
            merges.iter().filter_map(|merge| merge.old_rows.as_deref()).collect();
        if old_rows.is_empty() {
            let inserts = merges
                .iter()
                .enumerate()
                .map(|(number, merge)| format!("datax_arrow_{number} AS ({})", merge.insert));
            let updates = merges.iter().filter_map(|merge| merge.update.clone());
            let steps: Vec<String> = updates.chain(inserts).collect();
            return connection.execute(&format!("WITH {} SELECT 1", steps.join(", ")));
        }
        connection.execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", old_rows.join(", ")))?;
        let tables: Vec<String> = merges.iter().map(|merge| regclass(&merge.table)).collect();
        let sql = format!(
            "SELECT conrelid::regclass, quote_ident(conname), pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
             FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND confrelid IN ({})",
            tables.join(", ")
        );
        let keys: Vec<[String; 4]> = rows(connection, &sql)?;
        for [child, key, ..] in &keys {
            connection.execute(&format!("ALTER TABLE {child} DROP CONSTRAINT {key}"))?;
        }
        move_rows(connection, merges)?;
        keys.iter().try_for_each(|[child, key, definition, comment]| {
            connection.execute(&format!(
                "ALTER TABLE {child} ADD CONSTRAINT {key} {definition}; COMMENT ON CONSTRAINT {key} ON {child} IS {}",
                literal(comment)
            ))
        })
    }

    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &str,
        next: i128,
    ) -> Result<()> {
        connection.query(&sequences::raise(table, column, next)).map(drop)
    }

    fn advance_sequences(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        sequences::advance(connection, table)
    }
}

/// Has `column` make an enum type unless that is there, and gives its name.
fn new_enum(column: &mut NewColumn, own: &Table, labels: &[String]) -> String {
    let list: Vec<String> = labels.iter().map(|label| literal(label)).collect();
    let (own, list) = (name(own), list.join(", "));
    let block = format!(
        "BEGIN CREATE TYPE {own} AS ENUM ({list}); EXCEPTION WHEN duplicate_object THEN END"
    );
    column.needs = Some(format!("DO {}", literal(&block)));
    column.labels = Some(labels.to_vec());
    own
}

/// Until the table has its own name, so has not the index.
fn key_index(table: &Blueprint, key: &NewKey, stage: &Table) -> String {
    identifier(&if *stage == table.name { key.name.clone() } else { format!("{}_key", stage.name) })
}

fn comment(table: &str, column: &NewColumn) -> Option<String> {
    let text = literal(&column.comment);
    (!column.comment.is_empty())
        .then(|| format!("COMMENT ON COLUMN {table}.{} IS {text}", identifier(&column.name)))
}

fn foreign_type(source: &Source<'_>) -> Option<String> {
    use DataType::*;
    let name = match (source.field.data_type(), &source.column.has) {
        (_, Trait::Peculiar(_)) if !source.is_migrated => return None,
        (Utf8, Trait::JsonText) if source.is_migrated => "jsonb",
        // SQLite keeps a time of day as text.
        (Utf8, _) if source.is_migrated && source.column.declared.eq_ignore_ascii_case("time") => {
            "time"
        }
        (Utf8, _) if Tag::of(source.field).is_some() => "numeric",
        // `char` would add spaces.
        (Utf8, Trait::Length(length @ 1..=LONGEST_VARCHAR)) => {
            return Some(format!("varchar({length})"));
        }
        (Utf8, Trait::Json) => "jsonb",
        (Utf8, Trait::Uuid) => "uuid",
        (Utf8 | LargeUtf8 | Utf8View | Null, _) => "text",
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "bytea",
        (Boolean, _) => "boolean",
        (Int8 | UInt8 | Int16, _) => "smallint",
        (UInt16 | Int32, _) => "integer",
        (UInt32 | Int64, _) => "bigint",
        (UInt64, _) => "numeric(20,0)",
        (Float16 | Float32, _) => "real",
        (Float64, _) => "double precision",
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _) => {
            return Some(if *s < 0 { "numeric".to_owned() } else { format!("numeric({p},{s})") });
        }
        (Date32 | Date64, _) => "date",
        (Timestamp(_, None), _) => "timestamp",
        (Timestamp(..), _) => "timestamptz",
        (Time32(_) | Time64(_), _) => "time",
        (Duration(_), _) => "interval",
        // Lists of lists may differ in length, which arrays do not allow.
        (List(item), _) if !item.data_type().is_nested() => {
            let column = &Column { has: Trait::of(item), ..Column::default() };
            return foreign_type(&Source { field: item, column, ..*source })
                .map(|name| name + "[]");
        }
        (List(_) | LargeList(_) | FixedSizeList(..) | Struct(_) | Map(..), _) => "jsonb",
        _ => return None,
    };
    Some(name.to_owned())
}
