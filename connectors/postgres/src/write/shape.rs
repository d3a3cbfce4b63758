//! A target table as the server describes it.

use datax_arrow_engine::{Error, Result, Timing};
use datax_arrow_sql::connection::no_such_column;
use postgres_types::Type;

use crate::failure::{Failure, Reply};
use crate::literal;
use crate::protocol::garbled;
use crate::wire::{Request, Wire, arrays};

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// For a domain, these two are of its base type.
    pub sql_type: Type,
    /// For `money`, which has none, the decimal places of the server's currency.
    pub modifier: i32,
    /// The type as `CREATE TABLE` takes it.
    pub declaration: String,
    pub is_generated: bool,
    /// Whether it is of PostGIS, and its values come as WKB.
    pub takes_wkb: bool,
    /// The sequence of an identity column, if we may move it.
    pub sequence: Option<String>,
}

pub(super) struct Shape {
    pub table: String,
    pub columns: Vec<Column>,
    /// The columns of each unique index on whole values of all rows, the primary key first.
    pub keys: Vec<Vec<String>>,
    /// Those of `keys` that `ON CONFLICT` cannot name.
    pub deferrable_keys: Vec<Vec<String>>,
    /// Set for a table whose keys are all known, as those under a view are not.
    pub oid: Option<String>,
    pub is_partitioned: bool,
    pub has_unique_index: bool,
    /// `COPY` refuses views and row-level security, and goes past rules.
    pub takes_copy: bool,
    pub may_stage: bool,
    /// Whether the server is.
    pub is_read_only: bool,
}

impl Shape {
    pub fn read(wire: &Wire, table: &str, compatible_only: bool) -> Reply<Self> {
        let (select, keys) = (format!("SELECT * FROM {table}"), keys_query(table, wire.version));
        let details = (!compatible_only).then(|| details_query(table, wire.version));
        let _timing = Timing::of(format_args!("describe {table}"));
        let mut requests = vec![Request::Describe(&select), Request::Query(&keys)];
        requests.extend(details.as_deref().map(Request::Query));
        let mut answers = wire.ask_all(&requests)?.into_iter();
        let mut next_answer = || answers.next().ok_or_else(garbled)?;
        let columns = wire.types.resolve(wire, next_answer()?.columns)?;
        let columns = columns.into_iter().map(|column| Column {
            name: column.name,
            sql_type: column.sql_type,
            modifier: column.modifier,
            declaration: String::new(),
            is_generated: false,
            takes_wkb: false,
            sequence: None,
        });
        let mut shape = Self {
            table: table.to_owned(),
            columns: columns.collect(),
            keys: Vec::new(),
            deferrable_keys: Vec::new(),
            oid: None,
            is_partitioned: false,
            has_unique_index: false,
            takes_copy: false,
            may_stage: false,
            is_read_only: false,
        };
        match next_answer() {
            // Such a server may have no catalogue. The job can then name the key.
            Err(Failure::Server(_)) if compatible_only => shape.has_unique_index = true,
            keys => shape.set_keys(&arrays(keys?.rows)),
        }
        if !compatible_only {
            shape.set_details(arrays(next_answer()?.rows))?;
            shape.read_currency(wire)?;
        }
        Ok(shape)
    }

    fn read_currency(&mut self, wire: &Wire) -> Reply<()> {
        let is_money = |column: &Column| matches!(column.sql_type, Type::MONEY | Type::MONEY_ARRAY);
        if self.columns.iter().any(is_money)
            && let Some([zero]) = wire.rows("SELECT 0::numeric::money::numeric")?.pop()
        {
            let places = zero.split_once('.').map_or(0, |(_, places)| places.len() as i32);
            for column in self.columns.iter_mut().filter(|column| is_money(column)) {
                column.modifier = places;
            }
        }
        Ok(())
    }

    fn set_keys(&mut self, rows: &[[String; 4]]) {
        self.has_unique_index = !rows.is_empty();
        let plain = rows.chunk_by(|[a, ..], [b, ..]| a == b).filter(|key| key[0][2] == "t");
        for parts in plain {
            let key: Vec<String> = parts.iter().map(|[_, name, ..]| name.clone()).collect();
            if parts[0][3] == "f" {
                self.deferrable_keys.push(key.clone());
            }
            self.keys.push(key);
        }
    }

    fn set_details(&mut self, mut rows: Vec<[String; 5]>) -> Result<()> {
        let Some([oid, kind, is_plain, may_stage, read_only]) = rows.pop() else {
            return Err(Error::new("it is not the name of a table").help("write `schema.table`"));
        };
        let is_table = matches!(kind.as_str(), "r" | "p");
        self.takes_copy = is_plain == "t" && is_table;
        self.may_stage = may_stage == "t";
        self.is_read_only = read_only == "on";
        self.oid = is_table.then_some(oid);
        self.is_partitioned = kind == "p";
        for [name, declaration, is_generated, sequence, _] in rows {
            if let Some(column) = self.columns.iter_mut().find(|column| column.name == name) {
                column.declaration = declaration;
                column.is_generated = is_generated == "t";
                column.sequence = Some(sequence).filter(|name| !name.is_empty());
            }
        }
        Ok(())
    }

    /// The columns that a job lists, or all that can be written.
    pub fn choose(&self, written: Option<&[String]>) -> Result<Vec<Column>> {
        match written {
            Some(names) => names.iter().map(|name| self.find(name).cloned()).collect(),
            None => {
                Ok(self.columns.iter().filter(|column| !column.is_generated).cloned().collect())
            }
        }
    }

    /// A name without quotes is folded as the server would, or else taken as it is.
    pub fn find(&self, written: &str) -> Result<&Column> {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name);
        let found = match written.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => named(&quoted.replace("\"\"", "\"")),
            None => {
                let bare = written.trim().trim_matches('`');
                named(&bare.to_ascii_lowercase()).or_else(|| named(bare))
            }
        };
        let names = self.columns.iter().map(|column| column.name.as_str());
        found.ok_or_else(|| no_such_column("the table", written, names))
    }
}

/// A row for each column of each unique index.
fn keys_query(table: &str, version: u32) -> String {
    let width = if version >= 11 { "indnkeyatts" } else { "indnatts" };
    format!(
        "SELECT indexrelid, attname, indisvalid AND indpred IS NULL AND indexprs IS NULL, indimmediate
         FROM pg_index LEFT JOIN pg_attribute ON attrelid = indrelid
             AND attnum = ANY ((indkey::int2[])[0:{width} - 1])
         WHERE indrelid = {}::regclass AND indisunique ORDER BY NOT indisprimary, 1",
        literal(table)
    )
}

/// A row for each column, and last one for the table.
fn details_query(table: &str, version: u32) -> String {
    let since = |first, condition| if version >= first { condition } else { "false" };
    let (is_identity, is_generated) =
        (since(10, "attidentity <> ''"), since(12, "attgenerated <> ''"));
    let oid = format!("to_regclass({})", literal(table));
    format!(
        "SELECT attname, format_type(atttypid, atttypmod), {is_generated},
             (SELECT name FROM pg_get_serial_sequence(attrelid::regclass::text, attname) AS name
              WHERE {is_identity} AND has_sequence_privilege(name, 'SELECT')
                  AND has_sequence_privilege(name, 'UPDATE'))
         FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped;
         SELECT oid, relkind, NOT relhasrules AND NOT row_security_active(oid),
             has_database_privilege(current_database(), 'TEMP'), current_setting('transaction_read_only')
         FROM pg_class WHERE oid = {oid}"
    )
}
