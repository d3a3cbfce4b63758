//! Loads a table by the quickest route that does what `INSERT` would.

mod binary;
mod screen;
mod shape;
mod statements;
mod text;
mod types;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{cast, max};
use arrow::datatypes::{DataType, Int64Type};
use datax_arrow_engine::{Error, Result};

use self::shape::{Column, Shape};
pub(super) use self::statements::advance_sequence;
use self::statements::{Insert, STAGE};
use super::failure::{Failure, Reply};
use super::session::can_wait;
use super::wire::Wire;
use super::{COPY_HEADER, COPY_TRAILER, privileges};
use datax_arrow_sql::connection::{
    Atomicity, Form, Refusal, Rows, Screen, ServerOptions, Step, Target, TargetColumn, TargetSpec,
    TextRows,
};
use datax_arrow_sql::upsert::rejecting_null_keys;
use datax_arrow_sql::write_mode::WriteMode;

/// Rows are encoded and sent so many at a time, which keeps them in the cache.
const CHUNK_ROWS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// `COPY` into the table.
    Direct,
    /// `COPY` into a temporary table, and `INSERT` from there.
    Staged,
    /// `INSERT` with many rows.
    Values,
}

pub(super) struct Table<'a> {
    wire: &'a Wire,
    options: ServerOptions,
    route: Route,
    insert: Insert,
    columns: Vec<Column>,
    targets: Vec<TargetColumn>,
    has_key: bool,
    /// For each identity column, the greatest id of this transaction.
    greatest_ids: Vec<Option<i64>>,
    is_in_transaction: bool,
    has_stage: bool,
}

impl<'a> Table<'a> {
    pub fn open(wire: &'a Wire, spec: &TargetSpec<'_>, options: ServerOptions) -> Result<Self> {
        let shape = Shape::read(wire, spec.table, options.compatible_only)?;
        let mut columns = shape.choose(spec.columns)?;
        for column in &mut columns {
            let is_geometry = matches!(column.sql_type.name(), "geometry" | "geography");
            column.takes_wkb = is_geometry && spec.form_of(&column.name) == Some(Form::Wkb);
        }
        let insert = Insert::new(
            &shape,
            &columns,
            spec.mode,
            wire.version >= 10 && !options.compatible_only,
        )?;
        let is_insert = *spec.mode == WriteMode::Insert;
        let route = match () {
            () if options.compatible_only => Route::Values,
            () if is_insert && shape.takes_copy && !columns.iter().any(Column::is_money) => {
                Route::Direct
            }
            () if shape.may_stage => Route::Staged,
            () => Route::Values,
        };
        if !options.compatible_only {
            if shape.is_read_only {
                return Err(Error::new("the server is read-only").help("write to the primary"));
            }
            match wire.execute(&insert.rehearsal()) {
                Err(failure) if failure.code() == Some("42501") => {
                    let changes = !insert.key_positions.is_empty();
                    let needed: &[&str] =
                        if changes { &["SELECT", "INSERT", "UPDATE"] } else { &["INSERT"] };
                    let found = wire
                        .rows(&privileges::missing(spec.table, needed))
                        .unwrap_or_default()
                        .pop();
                    return Err(privileges::explained(failure.into(), spec.table, found));
                }
                outcome => outcome?,
            }
        }
        Ok(Self {
            wire,
            options,
            route,
            has_key: if is_insert { shape.has_unique_index } else { insert.is_repeatable },
            insert,
            targets: columns.iter().map(Column::target).collect(),
            greatest_ids: vec![None; columns.len()],
            columns,
            is_in_transaction: false,
            has_stage: false,
        })
    }

    /// Gives a refusal if a value has no binary form.
    fn copy(&self, rows: &mut Rows<'_>) -> Reply<Option<Refusal>> {
        let is_binary = self.columns.iter().all(Column::has_binary_form);
        let sql = self.insert.copy(self.route == Route::Staged, is_binary);
        let (mut copy, mut encoder) = (self.wire.copy_in(&sql)?, binary::Encoder::default());
        if is_binary {
            copy.send(COPY_HEADER)?;
        }
        for records in rows {
            for chunk in chunks(&records?) {
                if !is_binary {
                    copy.send(text::copy_rows(&chunk)?.as_ref())?;
                    continue;
                }
                match encoder.encode(&chunk, &self.columns) {
                    Ok(bytes) => copy.send(bytes)?,
                    Err(refusal) => return copy.abort().map(|()| Some(refusal)),
                }
            }
        }
        if is_binary {
            copy.send(COPY_TRAILER)?;
        }
        copy.finish()?;
        if self.route == Route::Staged {
            self.wire.execute(&self.insert.select(STAGE))?;
        }
        Ok(None)
    }

    fn insert_values(&self, rows: &mut Rows<'_>) -> Reply<()> {
        for records in rows {
            for chunk in chunks(&records?) {
                self.wire
                    .execute(&self.insert.values(&text::value_lists(&chunk, &self.columns)?))?;
            }
        }
        Ok(())
    }

    /// Moves the sequences of identity columns past the ids that we wrote, and never back.
    fn advance_sequences(&mut self) -> Result<()> {
        for (column, id) in self.columns.iter().zip(&mut self.greatest_ids) {
            if let Some((sequence, id)) = column.sequence.as_ref().zip(id.take()) {
                self.wire.execute(&advance_sequence(sequence, id))?;
            }
        }
        Ok(())
    }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.targets
    }

    fn atomicity(&self) -> Atomicity {
        if self.options.compatible_only { Atomicity::Transactions } else { Atomicity::Savepoints }
    }

    fn has_key(&self) -> bool {
        self.has_key
    }

    fn insert_from(&self, table: &str) -> Option<String> {
        Some(self.insert.copy_of(table))
    }

    fn update_from(&self, table: &str) -> Option<String> {
        self.insert.update_from(table)
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        let mut sql = step.statements().join("; ");
        match step {
            Step::Begin => {
                self.is_in_transaction = true;
                // At the commit it would be too late to find the row that breaks one.
                if !self.options.compatible_only {
                    sql += "; SET CONSTRAINTS ALL IMMEDIATE";
                }
                self.has_stage = false;
            }
            Step::Save if self.route == Route::Staged && !self.has_stage => {
                self.has_stage = true;
                // The connection's own transaction may have had other tables before.
                let drop = if self.is_in_transaction {
                    String::new()
                } else {
                    format!("DROP TABLE IF EXISTS {STAGE}; ")
                };
                sql = format!("{drop}{}; {sql}", statements::create_stage(&self.columns));
            }
            // Outside a savepoint, the table is emptied in place and leaves no file behind.
            Step::Save if self.route == Route::Staged => sql = format!("TRUNCATE {STAGE}; {sql}"),
            Step::Commit if !self.is_in_transaction => return Ok(()),
            Step::Commit => {
                self.advance_sequences()?;
                self.is_in_transaction = false;
                return Ok(self.wire.execute_to_the_end(&sql)?);
            }
            Step::Rollback => self.is_in_transaction = false,
            _ => {}
        }
        match can_wait(step) {
            true => self.defer(&sql),
            false => Ok(self.wire.execute(&sql)?),
        }
    }

    fn defer(&mut self, sql: &str) -> Result<()> {
        if self.options.compatible_only {
            return Ok(self.wire.execute(sql)?);
        }
        self.wire.defer(sql);
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        Ok(self.wire.query(sql)?)
    }

    fn screen(&self) -> Screen {
        let screen = screen::new(
            self.columns.clone(),
            self.options.strip_nul,
            self.wire.job().conventions().clone(),
        );
        rejecting_null_keys(screen, &self.insert.key_positions)
    }

    fn literals(&mut self, column: usize, values: &ArrayRef) -> Result<StringArray> {
        text::literals(values, &self.columns[column])
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        let (columns, mut greatest_ids) = (&self.columns, self.greatest_ids.clone());
        let counted: Vec<usize> =
            (0..columns.len()).filter(|at| columns[*at].sequence.is_some()).collect();
        let mut rows = rows.map(|records| {
            let records = records?;
            for &at in &counted {
                let ids = cast(records.column(at), &DataType::Int64)?;
                greatest_ids[at] = greatest_ids[at].max(max(ids.as_primitive::<Int64Type>()));
            }
            Ok(records)
        });
        let outcome = match self.route {
            Route::Values => self.insert_values(&mut rows).map(|()| None),
            _ => self.copy(&mut rows),
        };
        match outcome {
            Ok(None) => {
                self.greatest_ids = greatest_ids;
                Ok(None)
            }
            Ok(refusal) => Ok(refusal),
            Err(Failure::Other(error)) => Err(error),
            Err(answer) => answer.into_refusal(&self.targets).map(Some),
        }
    }
}

fn chunks(records: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = records.num_rows();
    (0..rows)
        .step_by(CHUNK_ROWS)
        .map(move |start| records.slice(start, CHUNK_ROWS.min(rows - start)))
}
