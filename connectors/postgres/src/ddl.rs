//! The statements that make and fill tables in PostgreSQL.

use arrow::datatypes::DataType;
use datax_arrow_engine::{Error, Result, Table, Tag};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{
    Blueprint, Ddl, DdlRules, Definition, ForeignKey, Merge, NewColumn, NewKey, Scope, Source,
    Survey, Trait, foreign_keys, list, move_rows, rows, sql_name, table_in,
};

use super::definition::{FIRST_OWN_OID, schema_name};
use super::write::advance_sequence;
use super::{identifier, literal, regclass};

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
            foreign_key_names: Scope::Table,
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
             UNION ALL SELECT 'schema ' || nspname FROM pg_namespace"
        );
        let taken = rows(connection, &taken)?.into_iter();
        Ok(Survey {
            taken: taken.map(|[schema, name]| table_in(schema, name.to_lowercase())).collect(),
            known: rows(connection, &known)?.into_iter().map(|[name]| name).collect(),
            folds_table_names: false,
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
        let chosen = match &from.has {
            _ if !source.is_same_family => foreign_type(source),
            Trait::Labels { type_name, labels } if !survey.known.contains(&from.declared) => {
                let own = name(&Table { schema: table.schema.clone(), name: type_name.clone() });
                let labels: Vec<String> = labels.iter().map(|label| literal(label)).collect();
                let block = format!(
                    "BEGIN CREATE TYPE {own} AS ENUM ({}); EXCEPTION WHEN duplicate_object THEN END",
                    labels.join(", ")
                );
                column.needs = Some(format!("DO {}", literal(&block)));
                Some(own)
            }
            Trait::Added(added) | Trait::Peculiar(Some(added)) if !survey.known.contains(added) => {
                None
            }
            _ if survey.known.contains(&format!("collation {}", from.collation)) => {
                Some(format!("{} COLLATE {}", from.declared, identifier(&from.collation)))
            }
            _ => Some(from.declared.clone()),
        };
        chosen.map(|sql_type| column.sql_type = sql_type).is_some()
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
        let columns: Vec<String> =
            table.columns.iter().map(|column| column.declaration(QUOTE)).collect();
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
        for (number, column) in
            table.columns.iter().enumerate().filter(|(_, column)| column.is_identity)
        {
            let column_name = identifier(&column.name);
            let alter = format!("ALTER TABLE {own} ALTER {column_name}");
            if ["smallint", "integer", "bigint"].contains(&column.sql_type.as_str()) {
                let generated =
                    if column.clause.is_empty() { "GENERATED BY DEFAULT" } else { &column.clause };
                statements.push(format!("{alter} ADD {generated} AS IDENTITY"));
            } else if column.sql_type.starts_with("numeric") {
                // An identity cannot be wider than bigint.
                let sequence = format!("seq{number}_{}", table.name.name);
                let sequence =
                    name(&Table { name: self.shorten(&sequence).to_owned(), ..table.name.clone() });
                statements.push(format!("CREATE SEQUENCE {sequence} OWNED BY {own}.{column_name}"));
                statements.push(format!("{alter} SET DEFAULT nextval({})", literal(&sequence)));
            }
        }
        statements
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

    fn advance_sequences(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        let sql = format!(
            "SELECT quote_ident(attname), sequence, has_sequence_privilege(sequence, 'SELECT') AND has_sequence_privilege(sequence, 'UPDATE')
             FROM (SELECT * FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped
                 AND atttypid::regtype::text IN ('smallint', 'integer', 'bigint', 'numeric') OFFSET 0) a,
             pg_get_serial_sequence(attrelid::regclass::text, attname) AS sequence WHERE sequence IS NOT NULL",
            regclass(table)
        );
        for [column, sequence, may_move] in rows(connection, &sql)? {
            let sql = format!(
                "SELECT max({column})::int8 FROM {} WHERE {column} BETWEEN 0 AND {}",
                name(table),
                i64::MAX
            );
            if let (Ok(id), "t") =
                (rows::<1>(connection, &sql)?.concat().concat().parse(), may_move.as_str())
            {
                connection.execute(&advance_sequence(&sequence, id))?;
            }
        }
        Ok(())
    }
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
        (_, Trait::Peculiar(_)) => return None,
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
        (List(_) | LargeList(_) | FixedSizeList(..) | Struct(_) | Map(..), _) => "jsonb",
        _ => return None,
    };
    Some(name.to_owned())
}
