//! Tables as catalogues describe them, and the statements that make others like them.
//!
//! A dialect's [`Catalog`] reads a [`Definition`]. The core turns that into a [`Blueprint`] for the
//! target, from which the target's [`Ddl`] makes statements. No text of a source's catalogue becomes
//! SQL for another family without being parsed or quoted. Within a family, a migration runs the
//! statements of the source's [`SchemaObject`]s as they are.

mod blueprint;
mod defaults;
pub mod foreign_keys;
mod names;
pub mod table_text;
pub mod translate;

use std::collections::{HashMap, HashSet};

pub use datax_arrow_engine::definition::{
    Check, Column, ColumnDefault, Counter, Definition, ForeignKey, Index, Inventory, KeyPart,
    ObjectRole, Omission, SchemaObject, Trait, View,
};
use datax_arrow_engine::{Error, Result, Table};
use serde::{Deserialize, Serialize};

pub use self::blueprint::{Blueprint, Identity, NewCheck, NewColumn, NewKey, Source};
pub use self::defaults::{is_number, parse_default};
pub use self::names::{list, parse_name, quoted, sql_name};
use crate::connection::Connection;

/// What the names of our own tables start with.
pub const OWN_PREFIX: &str = "datax_arrow_";

/// In any letter case, since some are made without quotes.
pub fn is_own_table(name: &str) -> bool {
    crate::url::without(name, OWN_PREFIX).is_some()
}

/// The rows of a query that has `N` columns, with empty text for null.
pub fn rows<const N: usize>(
    connection: &mut dyn Connection,
    sql: &str,
) -> Result<Vec<[String; N]>> {
    let texts = |row: Vec<Option<String>>| {
        let mut values = row.into_iter();
        std::array::from_fn(|_| values.next().flatten().unwrap_or_default())
    };
    Ok(connection.query(sql)?.into_iter().map(texts).collect())
}

/// Neighbouring rows that start with the same value.
pub fn group<const N: usize>(rows: &[[String; N]]) -> impl Iterator<Item = &[[String; N]]> {
    rows.chunk_by(|a, b| a[0] == b[0])
}

pub fn table_in(schema: String, name: String) -> Table {
    Table { schema: Some(schema).filter(|schema| !schema.is_empty()), name }
}

/// Reads a database's catalogue. The tables that it names have no schema if theirs is the home.
pub trait Catalog: Sync {
    /// The schema that a bare name means.
    fn home(&self, connection: &mut dyn Connection) -> Result<String>;

    /// All that users have made in the database, or what the name `only` stands for.
    fn relations(
        &self,
        connection: &mut dyn Connection,
        only: Option<&Table>,
    ) -> Result<Vec<Relation>>;

    fn definition(&self, connection: &mut dyn Connection, table: &Table) -> Result<Definition>;

    /// Every object of the database, also those of a kind that it cannot print. It may change the
    /// session, so the connection serves only for the catalogue from then on.
    fn objects(
        &self,
        connection: &mut dyn Connection,
        choice: &Choice<'_>,
    ) -> Result<Vec<SchemaObject>>;

    /// Whether the statements of its objects can be run as they are. If not, they are for people,
    /// and tables are designed anew even within the family.
    fn has_runnable_statements(&self) -> bool {
        true
    }

    /// As [`Inventory::flavor`].
    fn flavor(&self, _connection: &mut dyn Connection) -> Result<&'static str> {
        Ok("")
    }

    /// The tables in which the server keeps data of other objects, each with what `FROM` takes for it.
    fn internal_tables(
        &self,
        _connection: &mut dyn Connection,
        _choice: &Choice<'_>,
    ) -> Result<Vec<(Table, String)>> {
        Ok(Vec::new())
    }

    /// Those that would act on rows which are written to `table`.
    fn triggers(&self, connection: &mut dyn Connection, table: &Table) -> Result<Vec<Trigger>>;

    /// At least those of the tables in `schema` that this connection would have to obey.
    fn enforced_keys(
        &self,
        connection: &mut dyn Connection,
        schema: Option<&str>,
    ) -> Result<Vec<ForeignKey>>;

    /// Each table that others inherit from, paired with each of those. Partitions do not count.
    fn inheritance(&self, _connection: &mut dyn Connection) -> Result<Vec<(Table, Table)>> {
        Ok(Vec::new())
    }

    /// The home, if a setting of the server has made it another than the usual one.
    fn preset_home(&self, _connection: &mut dyn Connection) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether [`Self::relations`] lists every table, whatever the user's privileges on it.
    fn lists_all_tables(&self, _connection: &mut dyn Connection) -> Result<bool> {
        Ok(true)
    }

    fn find(&self, connection: &mut dyn Connection, table: &Table) -> Result<Option<Relation>> {
        Ok(self.relations(connection, Some(table))?.pop())
    }
}

/// What a job has chosen of a database.
pub struct Choice<'a> {
    /// Of other tables, the name is enough.
    pub tables: &'a HashSet<Table>,
    /// Whether what belongs to no table is wanted too.
    pub is_whole: bool,
    pub with_owners: bool,
}

/// A trigger that is kept from firing while a migration fills its table.
#[derive(Clone, Deserialize, Serialize)]
pub struct Trigger {
    /// Where DDL has no transactions, both statements can be repeated.
    pub suspend: String,
    pub restore: String,
}

#[derive(Clone, Debug)]
pub struct Relation {
    pub table: Table,
    /// `table`, [`Self::PARENT`], [`Self::PARTITION`], or any other word for people.
    pub kind: String,
}

impl Relation {
    /// A table that others inherit from. Their rows show in it, unless `ONLY` stands before its name.
    pub const PARENT: &str = "parent";
    pub const PARTITION: &str = "partition";

    pub(crate) fn is_table(&self) -> bool {
        ["table", Self::PARENT, Self::PARTITION].contains(&self.kind.as_str())
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.is_table() || self.kind.ends_with("view") || self.kind.ends_with("table")
    }

    /// What `FROM` takes for the rows that are in no other table.
    pub(crate) fn own_rows(&self, quote: char) -> String {
        format!(
            "{}{}",
            if self.kind == Self::PARENT { "ONLY " } else { "" },
            sql_name(&self.table, quote)
        )
    }
}

/// What a target has already.
#[derive(Default)]
pub struct Survey {
    /// Names that no new index or constraint in their schema may have, in lower case.
    pub taken: HashSet<Table>,
    /// Its collations, and the types that users have added.
    pub known: HashSet<String>,
    /// As [`Inventory::flavor`].
    pub flavor: &'static str,
    pub folds_table_names: bool,
}

/// How far the name of an index or a constraint has to be unique.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Table,
    Schema,
}

pub struct DdlRules {
    pub has_transactions: bool,
    pub has_comments: bool,
    /// Whether tables can be put in schemas that do not exist yet.
    pub has_schemas: bool,
    /// Whether the URL's `currentSchema` chooses the schema of bare names.
    pub has_search_path: bool,
    pub has_one_writer: bool,
    pub backslash: table_text::Backslash,
    pub index_names: Scope,
    pub constraint_names: Scope,
    pub has_deferrable_keys: bool,
    pub indexes_expressions: bool,
    /// Whether a generated column can be computed from an identity column.
    pub computes_from_ids: bool,
    /// Whether a check may depend on the time.
    pub checks_by_the_clock: bool,
    /// What a session runs before the statements of a [`SchemaObject`], in their transaction if any.
    pub object_settings: &'static str,
    /// What follows `DROP TABLE` and a name, to drop what depends on it too.
    pub cascade: &'static str,
    /// What a session runs before its own checks take the place of the server's on foreign keys.
    /// Empty if the server's are left on.
    pub unchecked_session: &'static [&'static str],
}

/// Rows that wait in `stage` for their way into a table that exists.
#[derive(Clone, Deserialize, Serialize)]
pub struct Merge {
    pub table: Table,
    pub stage: Table,
    pub columns: Vec<String>,
    pub insert: String,
    /// The member of a `WITH` that `insert` refers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<String>,
    /// What `DELETE FROM` takes, if they replace the old rows.
    pub old_rows: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
}

/// Writes the statements that make and fill tables. A `stage` is where a table is loaded out of sight.
pub trait Ddl: Sync {
    fn rules(&self) -> &'static DdlRules;

    fn survey(&self, connection: &mut dyn Connection) -> Result<Survey>;

    /// Fails if the server can have no staging tables.
    fn check_can_stage(&self, _connection: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    /// The start of `name` that the server keeps.
    fn shorten<'a>(&self, name: &'a str) -> &'a str;

    /// The same for all names that it takes for one column.
    fn fold(&self, name: &str) -> String;

    /// Why no column can have this name.
    fn name_fault(&self, _name: &str) -> Option<&'static str> {
        None
    }

    /// Gives `column` a type for every value of `source`, and tells whether there is one.
    fn choose_type(
        &self,
        column: &mut NewColumn,
        source: &Source<'_>,
        table: &Table,
        survey: &Survey,
    ) -> bool;

    /// Whether the column may hold values that only its [`Form::Native`] can carry.
    ///
    /// [`Form::Native`]: crate::connection::Form::Native
    fn has_native_values(&self, _column: &Column) -> bool {
        false
    }

    /// Whether the server has what a [`ObjectRole::Prerequisite`] takes.
    fn is_available(&self, _object: &SchemaObject, _survey: &Survey) -> bool {
        true
    }

    /// Whether its unique indexes may take nulls for equal. [`Self::fit`] then has to see to
    /// [`NewKey::has_equal_nulls`].
    fn has_equal_nulls(&self) -> bool {
        false
    }

    /// Whether [`Self::choose_type`] makes a column ignore letter case where its source does.
    fn has_caseless_columns(&self) -> bool {
        false
    }

    /// Makes the table keep to the server's limits.
    fn fit(&self, _table: &mut Blueprint, _survey: &Survey) {}

    fn create(&self, table: &Blueprint, stage: &Table) -> Vec<String>;

    /// Builds the primary key, if `create` has not. It can be repeated.
    fn build_key(&self, _table: &Blueprint, _stage: &Table) -> Option<String> {
        None
    }

    fn build_index(&self, index: &NewKey, stage: &Table) -> String;

    fn rename(&self, from: &Table, to: &Table) -> String;

    fn drop_if_exists(&self, table: &str) -> String {
        format!("DROP TABLE IF EXISTS {table}")
    }

    /// Set if the server has no transactions in which a task could mark its commit.
    fn task_tables(&self) -> Option<&'static dyn TaskTables> {
        None
    }

    /// What is left to do once it has its own name.
    fn finish(&self, _table: &Blueprint, _stage: &Table) -> Vec<String> {
        Vec::new()
    }

    /// The same for a table that was made by the source's own `sql`.
    fn finish_copy(&self, _table: &Table, _sql: &str) -> Option<String> {
        None
    }

    /// The trigger for the columns that are stamped on update, where that takes one. It can be repeated.
    fn stamp_trigger(&self, _table: &Blueprint) -> Option<String> {
        None
    }

    /// `None` if `create` has declared it.
    fn add_foreign_key(&self, key: &ForeignKey) -> Option<String>;

    fn add_column(&self, table: &str, column: &NewColumn) -> Vec<String>;

    /// An empty table that refuses the same values of `columns` as the one with this `definition`.
    fn create_like(
        &self,
        definition: &Definition,
        columns: &[String],
        stage: &Table,
    ) -> Vec<String>;

    /// Fails if `DELETE FROM` would, for these `rows`. It changes nothing, and fires no trigger.
    fn check_deletable(&self, connection: &mut dyn Connection, rows: &str) -> Result<()> {
        connection.execute(&format!("EXPLAIN DELETE FROM {rows}"))
    }

    /// Fails if the user may not create `table`. Changes nothing.
    fn check_creatable(&self, _connection: &mut dyn Connection, _table: &Table) -> Result<()> {
        Ok(())
    }

    /// Fails if not all rows of `table` could be replaced in one transaction.
    fn check_replaceable(&self, _connection: &mut dyn Connection, _table: &Table) -> Result<()> {
        Ok(())
    }

    /// What a transaction starts with for no trigger to fire and no foreign key to act, where the
    /// server has such a statement. Each comes with what lets a user run it.
    fn as_replica(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Moves the rows, inside a transaction.
    fn merge(&self, connection: &mut dyn Connection, merges: &[Merge]) -> Result<()> {
        move_rows(connection, merges)
    }

    /// Makes sure that the next id of `column` is no less than `next`, if the column has a counter.
    fn raise_counter(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &str,
        next: i128,
    ) -> Result<()>;

    /// Moves the table's sequences past its ids, where the server does not.
    fn advance_sequences(&self, _connection: &mut dyn Connection, _table: &Table) -> Result<()> {
        Ok(())
    }
}

/// The tables that tasks load, one each, where nothing else would make a task land once.
pub trait TaskTables: Sync {
    /// Makes an empty `table` that is like `stage`.
    fn create(&self, table: &Table, stage: &Table) -> String;

    /// Those beside `prefix` whose names start with its name.
    fn list(&self, connection: &mut dyn Connection, prefix: &Table) -> Result<Vec<Table>>;

    /// Leaves `stage` with just the rows of `tables`, which keep theirs.
    fn gather(&self, tables: &[Table], stage: &Table) -> Vec<String>;
}

/// The statements that give a `stage` those keys of its table that are among `columns`.
pub fn add_keys(
    definition: &Definition,
    columns: &[String],
    stage: &str,
    quote: char,
) -> Vec<String> {
    let mut statements = Vec::new();
    for key in definition.keys_among(columns) {
        let kind = if key.is_primary { "PRIMARY KEY" } else { "UNIQUE" };
        statements.push(format!("ALTER TABLE {stage} ADD {kind} ({})", list(key.columns(), quote)));
    }
    statements
}

/// For [`Ddl::check_deletable`], where a policy would silently keep rows from a `DELETE`.
pub fn check_no_row_policy(connection: &mut dyn Connection, table: &str) -> Result<()> {
    let Some(policy) = connection.row_policy(table)? else { return Ok(()) };
    let cause = format!("it cannot be overwritten: the policy {policy} may keep some of its rows");
    Err(Error::new(cause).help("log in as a user whom no policy binds, or upsert"))
}

/// Lets each view need the tables and views that its statement may name.
pub fn link_views_by_name(objects: &mut [SchemaObject]) {
    let mut positions = HashMap::new();
    for (at, object) in objects.iter().enumerate() {
        if let ObjectRole::Table(name) | ObjectRole::View(View { name, .. }) = &object.role {
            positions.insert(name.name.to_lowercase(), at);
        }
    }
    for (own, object) in objects.iter_mut().enumerate() {
        if matches!(object.role, ObjectRole::View(_)) {
            let names = names::after_from(&object.sql).map(|name| name.to_lowercase());
            object.needs = names.filter_map(|name| positions.get(&name).copied()).collect();
            object.needs.retain(|need| *need != own);
        }
    }
}

/// `DELETE`, unlike `TRUNCATE` or a change of names, lets a reader with an older snapshot keep its rows.
pub fn move_rows(connection: &mut dyn Connection, merges: &[Merge]) -> Result<()> {
    merges.iter().try_for_each(|Merge { table, insert, old_rows, .. }| {
        let delete = old_rows.iter().map(|rows| format!("DELETE FROM {rows}"));
        delete
            .chain([insert.clone()])
            .try_for_each(|sql| connection.execute(&sql))
            .map_err(|error| error.at(table))
    })
}
