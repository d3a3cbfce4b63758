//! The statements that make and fill tables in Oracle.

use datax_arrow_engine::{Error, Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::table_text::Backslash;
use datax_arrow_sql::schema::{
    Blueprint, Catalog, Ddl, DdlRules, Definition, ForeignKey, Merge, NewColumn, NewKey, Scope,
    Source, Survey, add_keys, check_no_row_policy, foreign_keys, list, quoted, rows, sql_name,
};

use super::catalog::{HOME, OracleCatalog};
use super::{design, identity};

const QUOTE: char = '"';
const NAME_BYTES: usize = 128;

pub(super) struct OracleDdl;

fn name(table: &Table) -> String {
    sql_name(table, QUOTE)
}

impl Ddl for OracleDdl {
    fn rules(&self) -> &'static DdlRules {
        &DdlRules {
            has_transactions: false,
            has_comments: true,
            // A schema is a user.
            has_schemas: false,
            has_search_path: false,
            has_one_writer: false,
            backslash: Backslash::IsPlain,
            index_names: Scope::Schema,
            constraint_names: Scope::Schema,
            has_deferrable_keys: true,
            indexes_expressions: true,
            computes_from_ids: true,
            checks_by_the_clock: false,
            object_settings: "",
            cascade: " PURGE",
            unchecked_session: &[],
        }
    }

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey> {
        let sql = format!(
            "SELECT object_name FROM all_objects WHERE owner = {HOME}
             UNION ALL SELECT constraint_name FROM all_constraints WHERE owner = {HOME}"
        );
        let taken =
            rows(connection, &sql)?.into_iter().map(|[name]| Table::new(name.to_lowercase()));
        Ok(Survey { taken: taken.collect(), ..Survey::default() })
    }

    /// The names of staging tables are longer than 30 bytes.
    fn check_can_stage(&self, connection: &mut dyn Connection) -> Result<()> {
        match connection.query("SELECT 1 AS a_name_of_more_than_thirty_bytes FROM dual") {
            Err(error) if error.message().contains("ORA-00972") => Err(Error::new(
                "creating or overwriting a table takes the long names of Oracle 12.2",
            )
            .help("prepare the table with a `preSql`, and insert")),
            outcome => outcome.map(drop),
        }
    }

    fn shorten<'a>(&self, name: &'a str) -> &'a str {
        &name[..name.floor_char_boundary(NAME_BYTES)]
    }

    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    fn name_fault(&self, name: &str) -> Option<&'static str> {
        match name {
            "ROWID" => Some("Oracle has a column of its own by it"),
            _ => name.contains(['"', '\0']).then_some("Oracle takes no double quote in a name"),
        }
    }

    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        _: &Table,
        _: &Survey,
    ) -> bool {
        design::column_type(source).map(|sql_type| column.sql_type = sql_type).is_some()
    }

    fn has_equal_nulls(&self) -> bool {
        true
    }

    fn fit(&self, table: &mut Blueprint, _: &Survey) {
        design::fit(table);
    }

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String> {
        let mut lines: Vec<String> = table.columns.iter().map(declaration).collect();
        if let Some(key) = &table.primary_key {
            lines.push(format!(
                "CONSTRAINT {} PRIMARY KEY ({})",
                quoted(&key.name, QUOTE),
                key.list(QUOTE)
            ));
        }
        lines.extend(table.checks.iter().map(|check| check.declaration(QUOTE)));
        let stage = name(stage);
        let mut statements = vec![format!("CREATE TABLE {stage} (\n  {}\n)", lines.join(",\n  "))];
        if !table.comment.is_empty() {
            statements
                .push(format!("COMMENT ON TABLE {stage} IS {}", quoted(&table.comment, '\'')));
        }
        statements.extend(table.columns.iter().filter_map(|column| comment(&stage, column)));
        statements
    }

    /// A foreign key can refer to a constraint, and not to an index.
    fn build_index(&self, index: &NewKey, stage: &Table) -> String {
        if !index.is_unique || index.columns().count() < index.parts.len() {
            return index.create_on(&name(stage), QUOTE);
        }
        let (key, columns) = (quoted(&index.name, QUOTE), list(index.columns(), QUOTE));
        format!("ALTER TABLE {} ADD CONSTRAINT {key} UNIQUE ({columns})", name(stage))
    }

    fn rename(&self, from: &Table, to: &Table) -> String {
        format!("ALTER TABLE {} RENAME TO {}", name(from), quoted(&to.name, QUOTE))
    }

    fn drop_if_exists(&self, table: &str) -> String {
        let drop = quoted(&format!("DROP TABLE {table} PURGE"), '\'');
        format!(
            "BEGIN EXECUTE IMMEDIATE {drop}; EXCEPTION WHEN OTHERS THEN IF SQLCODE <> -942 THEN RAISE; END IF; END;"
        )
    }

    /// Until now, an identity column had to take the source's ids.
    fn finish(&self, table: &Blueprint, _: &Table) -> Vec<String> {
        let always = table.columns.iter().filter(|it| it.identity.is_some_and(|it| it.is_always));
        let alter = |column: &NewColumn| {
            let column = quoted(&column.name, QUOTE);
            format!(
                "ALTER TABLE {} MODIFY ({column} GENERATED ALWAYS AS IDENTITY)",
                name(&table.name)
            )
        };
        always.map(alter).collect()
    }

    fn add_foreign_key(&self, key: &ForeignKey) -> Option<String> {
        Some(foreign_keys::alter_table(key, QUOTE))
    }

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String> {
        let add = format!("ALTER TABLE {table} ADD ({})", declaration(column));
        [add].into_iter().chain(comment(table, column)).collect()
    }

    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String> {
        let (stage, table, names) = (name(stage), name(&definition.table), list(columns, QUOTE));
        let mut statements =
            vec![format!("CREATE TABLE {stage} AS SELECT {names} FROM {table} WHERE 1 = 0")];
        statements.extend(add_keys(definition, columns, &stage, QUOTE));
        statements
    }

    fn check_deletable(&self, connection: &mut dyn Connection, rows: &str) -> Result<()> {
        check_no_row_policy(connection, rows)
    }

    fn merge(&self, connection: &mut dyn Connection, merges: &[Merge]) -> Result<()> {
        let schema = merges.first().and_then(|merge| merge.table.schema.as_deref());
        let keys = OracleCatalog.enforced_keys(connection, schema)?;
        foreign_keys::move_rows_in_order(connection, merges, &keys)
    }

    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &str,
        next: i128,
    ) -> Result<()> {
        identity::raise(connection, table, column, next)
    }

    fn advance_sequences(&self, connection: &mut dyn Connection, table: &Table) -> Result<()> {
        identity::advance(connection, table)
    }
}

/// A default has to come before `NOT NULL`.
fn declaration(column: &NewColumn) -> String {
    let mut sql = format!("{} {}", quoted(&column.name, QUOTE), column.sql_type);
    if let Some(expression) = &column.expression {
        sql += &format!(" GENERATED ALWAYS AS ({expression}) VIRTUAL");
    } else if let Some(identity) = column.identity {
        sql += &format!(" GENERATED BY DEFAULT AS IDENTITY (INCREMENT BY {})", identity.step);
    } else if let Some(default) = &column.default {
        sql += &format!(" DEFAULT {default}");
    }
    if column.is_required {
        sql += " NOT NULL";
    }
    sql
}

fn comment(table: &str, column: &NewColumn) -> Option<String> {
    let (name, text) = (quoted(&column.name, QUOTE), quoted(&column.comment, '\''));
    (!column.comment.is_empty()).then(|| format!("COMMENT ON COLUMN {table}.{name} IS {text}"))
}
