//! Writes a table: by bulk insert where the driver can, and else by statements with parameters.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datax_arrow_engine::Result;
use datax_arrow_sql::connection::{
    Accepts, Atomicity, Connection, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target,
    TargetColumn, TargetSpec, TextRows,
};
use datax_arrow_sql::merge::{RowStatement, Use};
use datax_arrow_sql::schema::rows;
use datax_arrow_sql::screening::screen_by_column;
use datax_arrow_sql::upsert::{choose_key, rejecting_null_keys};
use tiberius::{ColumnData, Query, SqlBulkCopyOption, TokenRow};

use super::encode::{Values, screened, values};
use super::failure::{failed, refusal};
use super::identifier;
use super::session::{Session, Tds};
use super::types::{Column, text_of};

/// The server takes 2,100, of which `sp_executesql` needs two.
const MOST_PARAMETERS: usize = 2098;
/// Longer statements take longer to compile than they save.
const MOST_ROWS: usize = 100;

pub(super) struct Table<'a> {
    session: &'a mut Session,
    statements: Statements,
    columns: Vec<TargetColumn>,
    has_key: bool,
    is_bulk: bool,
}

struct Statements {
    table: String,
    row: RowStatement,
    columns: Vec<Column>,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a mut Session, spec: &TargetSpec<'_>) -> Result<Self> {
        let select = |list: Option<&[String]>| {
            format!(
                "SELECT {} FROM {}",
                list.map_or("*".into(), |list| list.join(", ")),
                spec.table
            )
        };
        let mut described = session.columns_of(&select(spec.columns))?;
        described.retain(|column| column.is_writable || spec.columns.is_some());
        let names: Vec<String> = described.iter().map(|column| identifier(&column.name)).collect();
        let mut row = RowStatement::new(names.clone(), spec.mode, |listed| {
            // A column is described as the job spells it.
            let as_written = |key: String| {
                names.iter().find(|name| name.eq_ignore_ascii_case(&key)).cloned().unwrap_or(key)
            };
            let named = if listed.is_empty() {
                Vec::new()
            } else {
                session.columns_of(&select(Some(listed)))?
            };
            let named: Vec<String> =
                named.iter().map(|key| as_written(identifier(&key.name))).collect();
            let unique = session.unique_keys(spec.table)?.into_iter();
            let unique: Vec<Vec<String>> =
                unique.map(|key| key.into_iter().map(as_written).collect()).collect();
            choose_key(&named, &unique, &names)
        })?;
        row.changed.retain(|at| !described[*at].is_identity);
        let names: Vec<&str> = row.names.iter().map(String::as_str).collect();
        // The driver refuses some names for a bulk load.
        let is_bulk = row.keys.is_empty()
            && described.iter().all(is_declared_rightly)
            && session.waiter.wait(session.client.column_metadata(spec.table, &names))?.is_ok();
        Ok(Self {
            has_key: !row.keys.is_empty() || !session.primary_key(spec.table)?.is_empty(),
            columns: described.iter().map(target_column).collect(),
            statements: Statements { table: spec.table.to_owned(), row, columns: described },
            is_bulk,
            session,
        })
    }

    fn send(&mut self, records: &RecordBatch) -> Result<Option<Refusal>> {
        let (Session { client, waiter }, statements) = (&mut *self.session, &self.statements);
        let columns = records.columns().iter().zip(&statements.columns);
        let columns: Vec<Values<'_>> =
            columns.map(|(array, column)| values(array, column)).collect();
        let count = records.num_rows();
        let taken = match self.is_bulk && !records.columns().iter().any(has_large_value) {
            true => waiter.wait(statements.load(client, &columns, count))?,
            false => waiter.wait(statements.execute(client, &columns, count))?,
        };
        let reason = match taken {
            Ok(taken) if taken >= count as u64 || !statements.row.keys.is_empty() => {
                return Ok(None);
            }
            Ok(_) => "the server passed over it, as an index with IGNORE_DUP_KEY does".to_owned(),
            // A trigger that fails takes the rows before this one with it.
            Err(error) => match refusal(&error) {
                Some(reason)
                    if rows::<1>(self.session, "SELECT XACT_STATE()")?.concat() == ["1"] =>
                {
                    reason.to_owned()
                }
                _ => return Err(failed(error)),
            },
        };
        let column = self
            .columns
            .iter()
            .position(|column| reason.contains(&format!("column '{}'", column.name)));
        Ok(Some(Refusal { reason, column }))
    }
}

impl Statements {
    /// Gives the number of rows that the server took.
    async fn load(
        &self,
        client: &mut Tds,
        columns: &[Values<'_>],
        count: usize,
    ) -> tiberius::Result<u64> {
        use SqlBulkCopyOption::*;
        let names: Vec<&str> = self.row.names.iter().map(String::as_str).collect();
        // So that it does what an `INSERT` would.
        let options = KeepIdentity | CheckConstraints | KeepNulls | FireTriggers;
        let mut load = client.bulk_insert_with_options(&self.table, &names, options, &[]).await?;
        for row in 0..count {
            let mut token = TokenRow::with_capacity(columns.len());
            columns.iter().for_each(|values| token.push(values(row)));
            load.send(token).await?;
        }
        Ok(load.finalize().await?.total())
    }

    async fn execute(
        &self,
        client: &mut Tds,
        columns: &[Values<'_>],
        count: usize,
    ) -> tiberius::Result<u64> {
        let (at_once, mut taken) = ((MOST_PARAMETERS / columns.len()).clamp(1, MOST_ROWS), 0);
        for start in (0..count).step_by(at_once) {
            let rows = start..count.min(start + at_once);
            let mut query = Query::new(self.sql(rows.len()));
            for value in rows.flat_map(|row| columns.iter().map(move |values| values(row))) {
                // The driver gives each number its own precision, and the server would find one for all.
                query.bind(match value {
                    ColumnData::Numeric(_) => ColumnData::String(text_of(&value).map(Into::into)),
                    other => other,
                });
            }
            taken += query.execute(client).await?.total();
        }
        Ok(taken)
    }

    /// Each row has its own `MERGE`, so that of two with one key the later one stays.
    fn sql(&self, rows: usize) -> String {
        let Self { table, row: statement, columns } = self;
        let value = |row: usize| {
            move |at: usize, purpose| {
                let (column, place) = (&columns[at], row * columns.len() + at + 1);
                // Against Unicode, an index of a varchar would be passed over.
                match purpose == Use::Compared
                    && column.charset().is_some()
                    && !column.has_own_collation
                {
                    true => format!("CAST(@P{place} AS {})", column.declaration),
                    false => format!("@P{place}"),
                }
            }
        };
        let body = if statement.keys.is_empty() {
            let rows: Vec<String> = (0..rows).map(|row| statement.values(value(row))).collect();
            format!(
                "INSERT INTO {table} ({}) VALUES {};",
                statement.names.join(", "),
                rows.join(", ")
            )
        } else {
            let target = format!("{table} WITH (HOLDLOCK) AS t");
            (0..rows)
                .map(|row| statement.merge(&target, "(SELECT 1) AS s (one)", value(row)) + ";")
                .collect()
        };
        // The setting ends with the call.
        match columns.iter().any(|column| column.is_identity) {
            true => format!("SET IDENTITY_INSERT {table} ON; {body}"),
            false => body,
        }
    }
}

/// Whether the driver's `INSERT BULK` names the column's type as it is. It leaves out collations and
/// some scales, and counts Unicode in bytes.
fn is_declared_rightly(column: &Column) -> bool {
    column.is_writable
        && !column.has_dos_code_page()
        && match column.kind() {
            "time" | "datetimeoffset" => column.scale == 7,
            "nvarchar" => column.length.is_none_or(|bytes| bytes <= 4000),
            "char" | "varchar" => !column.has_own_collation,
            "nchar" | "smalldatetime" | "text" | "ntext" | "image" | "xml" => false,
            _ => column.data_type().is_some(),
        }
}

/// In a bulk insert, the driver takes the marker of a `(max)` column for a limit of 65,535 bytes. No
/// encoding makes more than two of those out of one byte of UTF-8.
fn has_large_value(array: &ArrayRef) -> bool {
    let (offsets, most) = match array.data_type() {
        DataType::Utf8 => (array.as_string::<i32>().offsets(), 0x7FFF),
        DataType::Binary => (array.as_binary::<i32>().offsets(), 0xFFFF),
        _ => return false,
    };
    offsets.lengths().any(|length| length > most)
}

fn target_column(column: &Column) -> TargetColumn {
    let keeps = match column.kind() {
        "char" | "nchar" => Keeps::Unpadded,
        "uniqueidentifier" => Keeps::Uuid,
        _ => Keeps::All,
    };
    let accepts = Accepts::Type(column.data_type().unwrap_or(DataType::Utf8));
    let narrowing = match (column.kind(), column.length) {
        ("datetime", _) => Narrowing::Ticks(300 * 60),
        ("smalldatetime", _) => Narrowing::Ticks(1),
        ("time" | "datetime2" | "datetimeoffset", _) => {
            Narrowing::SecondDigits(column.scale.min(6).into())
        }
        ("binary", Some(bytes)) => Narrowing::FixedBytes(bytes),
        _ => Narrowing::None,
    };
    TargetColumn { name: column.name.clone(), accepts, keeps, narrowing }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.columns
    }

    fn atomicity(&self) -> Atomicity {
        Atomicity::Savepoints
    }

    fn has_key(&self) -> bool {
        self.has_key
    }

    fn insert_from(&self, stage: &str) -> Option<String> {
        let Statements { table, row, columns } = &self.statements;
        let insert = row.insert_from(table, &format!("{table} WITH (HOLDLOCK) AS t"), stage);
        Some(match columns.iter().any(|column| column.is_identity) {
            true => {
                format!("SET IDENTITY_INSERT {table} ON; {insert}; SET IDENTITY_INSERT {table} OFF")
            }
            false => format!("{insert};"),
        })
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        self.session.transact(step)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.session.query(sql)
    }

    fn screen(&self) -> Screen {
        let columns = self.statements.columns.clone();
        let screen = screen_by_column(move |array, at, rejections| {
            screened(array, &columns[at], at, rejections)
        });
        rejecting_null_keys(screen, &self.statements.row.keys)
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        rows.map(|records| self.send(&records?)).find_map(Result::transpose).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use datax_arrow_sql::write_mode::WriteMode;

    fn sql(mode: &WriteMode) -> String {
        let column = |name, declaration, identity| {
            Column::new(
                0,
                [name, declaration, "0", "0", "4", "0", identity, "1", "1252", "0"]
                    .map(String::from),
            )
        };
        let columns = vec![column("k]", "varchar(4)", "0"), column("n", "int", "1")];
        let names = columns.iter().map(|column| identifier(&column.name)).collect();
        let row = RowStatement::new(names, mode, |_| Ok(vec!["[k]]]".to_owned()])).unwrap();
        Statements { table: "x".to_owned(), row, columns }.sql(2)
    }

    #[test]
    fn a_value_above_the_drivers_limit_does_not_go_by_bulk_insert() {
        let is_large = |length: usize| {
            let texts: ArrayRef =
                std::sync::Arc::new(arrow::array::StringArray::from(vec!["a".repeat(length)]));
            [
                has_large_value(&texts),
                has_large_value(&arrow::compute::cast(&texts, &DataType::Binary).unwrap()),
            ]
        };
        assert_eq!(
            [32_767, 32_768, 65_536].map(is_large),
            [[false, false], [true, false], [true, true]]
        );
    }

    #[test]
    fn rows_number_their_parameters_through() {
        assert_eq!(
            sql(&WriteMode::Insert),
            "SET IDENTITY_INSERT x ON; INSERT INTO x ([k]]], [n]) VALUES (@P1, @P2), (@P3, @P4);"
        );
        let second = "MERGE INTO x WITH (HOLDLOCK) AS t USING (SELECT 1) AS s (one) ON (t.[k]]] = CAST(@P3 AS varchar(4))) \
                      WHEN NOT MATCHED THEN INSERT ([k]]], [n]) VALUES (@P3, @P4);";
        assert!(sql(&WriteMode::Ignore).ends_with(second));
    }
}
