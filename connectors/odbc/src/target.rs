//! Writes a table through one statement, to which arrays of text and bytes are bound.
//!
//! `arrow-odbc` has a writer, but it hides the count of rows, and a driver may skip some and still
//! report success.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow_odbc::odbc_api::buffers::BufferDesc;
use arrow_odbc::odbc_api::handles::{AsStatementRef, Statement, StatementImpl};
use arrow_odbc::odbc_api::{self, BindParamDesc, DataType as SqlType, Prepared};
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{BATCH_BYTES, Error, Result};
use datax_arrow_sql::connection::{
    Accepts, Atomicity, Connection, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target,
    TargetColumn, TargetSpec, TextRows,
};
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::screening::{reject_each, screen_by_column};

use super::scan::field;
use super::session::Session;
use super::{diagnosis, failed};

pub(super) struct Table<'a> {
    session: &'a mut Session,
    insert: String,
    kinds: Vec<SqlType>,
    columns: Vec<TargetColumn>,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a mut Session, spec: &TargetSpec<'_>) -> Result<Self> {
        let list = spec.columns.map_or("*".to_owned(), |list| list.join(", "));
        let described =
            session.columns_of(&format!("SELECT {list} FROM {} WHERE 1 = 0", spec.table))?;
        let quote = session.connection.identifier_quote_char().map_err(failed)?;
        let names: Vec<String> = described
            .iter()
            .map(|(name, _)| quote.map_or(name.clone(), |quote| quoted(name, quote)))
            .collect();
        Ok(Self {
            insert: format!(
                "INSERT INTO {} ({}) VALUES ({})",
                spec.table,
                names.join(", "),
                vec!["?"; names.len()].join(", ")
            ),
            kinds: described.iter().map(|(_, kind)| *kind).collect(),
            columns: described.iter().map(|(name, kind)| target_column(name, *kind)).collect(),
            session,
        })
    }

    /// Each value takes the room of its column's longest, so rows of uneven size go a few at a time.
    fn send(
        &self,
        statement: &mut Prepared<StatementImpl<'_>>,
        records: &RecordBatch,
    ) -> Result<Option<Refusal>> {
        let columns = records
            .columns()
            .iter()
            .map(|array| Ok(cast(array, &DataType::Binary)?.as_binary::<i32>().clone()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let longest: Vec<usize> = columns
            .iter()
            .map(|column| column.offsets().lengths().max().unwrap_or(0).max(1))
            .collect();
        let rows = records.num_rows();
        if rows > 1 && rows * longest.iter().sum::<usize>() > 8 * BATCH_BYTES {
            let refusal = self.send(statement, &records.slice(0, rows / 2))?;
            return refusal.map_or_else(
                || self.send(statement, &records.slice(rows / 2, rows - rows / 2)),
                |it| Ok(Some(it)),
            );
        }
        let reason = match self.execute(statement, &columns, &longest) {
            Ok(Some(taken)) if taken >= rows => return Ok(None),
            Ok(None) if rows == 1 => return Ok(None),
            Ok(_) => "the server did not take it, and gave no reason".to_owned(),
            // Bad data, a constraint, or a view's check.
            Err(error) => match diagnosis(&error) {
                Some((state, reason))
                    if ["22", "23", "44"].iter().any(|class| state.starts_with(class)) =>
                {
                    reason
                }
                _ => return Err(failed(error)),
            },
        };
        Ok(Some(Refusal { reason, column: None }))
    }

    /// Gives the number of rows that the server took, if the driver knows it.
    fn execute(
        &self,
        statement: &mut Prepared<StatementImpl<'_>>,
        columns: &[BinaryArray],
        longest: &[usize],
    ) -> Result<Option<usize>, odbc_api::Error> {
        let rows = columns.first().map_or(0, arrow::array::Array::len);
        let mut inserter = statement.column_inserter(
            rows,
            self.kinds.iter().zip(longest).map(|(kind, longest)| binding(*kind, *longest)),
        )?;
        inserter.set_num_rows(rows);
        for (index, values) in columns.iter().enumerate() {
            if let Some(mut buffer) = inserter.column_mut(index).as_binary() {
                values.iter().enumerate().for_each(|(row, value)| buffer.set_cell(row, value));
            } else if let Some(mut buffer) = inserter.column_mut(index).as_text() {
                values.iter().enumerate().for_each(|(row, value)| buffer.set_cell(row, value));
            }
        }
        inserter.execute()?;
        drop(inserter);
        // Some drivers give one count for all the rows, and others one for each.
        let mut taken = statement.row_count()?;
        while taken.is_some_and(|taken| taken < rows) {
            let mut handle = statement.as_stmt_ref();
            handle.reset_parameters().into_result(&handle)?;
            // SAFETY: no buffer is bound any more, so the driver has no pointer of ours to follow.
            if unsafe { handle.more_results() }.or_no_data().into_result(&handle)?.is_none() {
                break;
            }
            taken = taken.zip(statement.row_count()?).map(|(before, more)| before + more);
        }
        Ok(taken)
    }
}

fn target_column(name: &str, kind: SqlType) -> TargetColumn {
    let (accepts, keeps) = match kind {
        // The scale that a driver names may be made up, so the server does the rounding.
        SqlType::Numeric { scale, .. } | SqlType::Decimal { scale, .. } => {
            (Accepts::Number, Keeps::Number(Some(scale.into())))
        }
        SqlType::Char { .. } | SqlType::WChar { .. } => {
            (Accepts::Type(DataType::Utf8), Keeps::Unpadded)
        }
        _ => (Accepts::Type(field(name, kind).data_type().clone()), Keeps::All),
    };
    TargetColumn { name: name.to_owned(), accepts, keeps, narrowing: Narrowing::None }
}

/// Text is declared as long as it is, or a driver might cut it to fit.
fn binding(kind: SqlType, longest: usize) -> BindParamDesc {
    let length = NonZeroUsize::new(longest);
    let data_type = match kind {
        SqlType::Binary { .. } | SqlType::Varbinary { .. } => {
            return BindParamDesc::binary(longest);
        }
        SqlType::LongVarbinary { .. } => {
            return BindParamDesc {
                data_type: SqlType::LongVarbinary { length },
                ..BindParamDesc::binary(longest)
            };
        }
        SqlType::LongVarchar { .. } => SqlType::LongVarchar { length },
        SqlType::WLongVarchar { .. } => SqlType::WLongVarchar { length },
        SqlType::WChar { .. } | SqlType::WVarchar { .. } => SqlType::WVarchar { length },
        _ => SqlType::Varchar { length },
    };
    BindParamDesc { buffer_desc: BufferDesc::Text { max_str_len: longest }, data_type }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.columns
    }

    /// Savepoints have no spelling that all servers share.
    fn atomicity(&self) -> Atomicity {
        Atomicity::Transactions
    }

    fn has_key(&self) -> bool {
        false
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        let connection = &self.session.connection;
        let done = match step {
            Step::Begin => connection.set_autocommit(false),
            Step::Commit => connection.commit().and_then(|()| connection.set_autocommit(true)),
            Step::Rollback => connection.rollback(),
            _ => return Err(Error::new("ODBC has no savepoints")),
        };
        done.map_err(failed)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.session.query(sql)
    }

    /// Makes text of all but bytes, in ISO's formats whatever the job's are.
    fn screen(&self) -> Screen {
        let conventions = Arc::default();
        screen_by_column(move |array, at, rejections| match array.data_type() {
            DataType::Binary => Ok(array.clone()),
            DataType::Boolean => Ok(cast(&cast(array, &DataType::Int8)?, &DataType::Utf8)?),
            DataType::Utf8 => {
                reject_each(array.as_string::<i32>(), at, rejections, |text| {
                    text.contains('\0')
                        .then(|| "it holds a NUL, at which a driver may end it".to_owned())
                });
                Ok(array.clone())
            }
            other => {
                let renderer =
                    TextRenderer::new(&Field::new("", other.clone(), true), None, &conventions)?;
                Ok(Arc::new(renderer.with_fractions().render(array, at, rejections)?))
            }
        })
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        let mut statement = self.session.connection.prepare(&self.insert).map_err(failed)?;
        rows.map(|records| self.send(&mut statement, &records?))
            .find_map(Result::transpose)
            .transpose()
    }
}

/// A driver refuses to disconnect in the middle of a transaction.
impl Drop for Table<'_> {
    fn drop(&mut self) {
        // If this fails the connection is lost, and the server rolls back by itself.
        let _ = self.session.connection.rollback();
    }
}
