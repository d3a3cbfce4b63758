//! Writes a table through one prepared statement.

use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, RecordBatch, StringArray,
    StringBuilder,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use datax_arrow_engine::convert::{Conventions, TextRenderer};
use datax_arrow_engine::{Error, Rejection, Result};
use datax_arrow_sql::connection::{
    Accepts, Atomicity, Form, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target, TargetColumn,
    TargetSpec, TextRows, no_such_column,
};
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::upsert::rejecting_null_keys;
use datax_arrow_sql::write_mode::WriteMode;
use rusqlite::ErrorCode;
use rusqlite::types::ValueRef;

use super::statements::{Shape, Statements};
use super::types::Declared;
use super::{BUSY_TIMEOUT, Session, failed, native};

/// SQLite has one writer. Tasks wait for their turn here, instead of polling the file's lock.
static WRITER: Mutex<()> = Mutex::new(());

pub(super) struct Table<'a> {
    session: &'a Session,
    insert: rusqlite::Statement<'a>,
    /// Tried before `insert`.
    update: Option<rusqlite::Statement<'a>>,
    columns: Vec<TargetColumn>,
    declared: Vec<Declared>,
    has_key: bool,
    statements: Statements,
    turn: Option<MutexGuard<'static, ()>>,
}

/// A column as `table_xinfo` gives it.
struct Column {
    name: String,
    declared: Declared,
    in_key: bool,
    is_generated: bool,
    is_native: bool,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a Session, spec: &TargetSpec<'_>) -> Result<Self> {
        session.database.prepare(&format!("SELECT 1 FROM {}", spec.table)).map_err(failed)?;
        let pragma = |name| {
            session.rows(&format!("PRAGMA {name}({})", spec.table.trim_start_matches("main.")))
        };
        let is_set = |flag: &Option<String>| flag.as_deref() != Some("0");
        let all: Vec<Column> = (pragma("table_xinfo")?.iter())
            .map(|row| Column {
                name: row[1].clone().unwrap_or_default(),
                declared: Declared::new(row[2].as_deref()),
                in_key: is_set(&row[5]),
                is_generated: is_set(&row[6]),
                is_native: spec.form_of(row[1].as_deref().unwrap_or_default())
                    == Some(Form::Native),
            })
            .collect();
        let primary_key: Vec<String> =
            all.iter().filter(|column| column.in_key).map(|column| column.name.clone()).collect();
        let mut unique = Vec::from_iter((!primary_key.is_empty()).then(|| primary_key.clone()));
        let indexes = pragma("index_list")?;
        let has_key = !unique.is_empty() || indexes.iter().any(|index| is_set(&index[2]));
        // The newest is listed first.
        for index in indexes.iter().rev().filter(|index| is_set(&index[2]) && !is_set(&index[4])) {
            let name = quoted(index[1].as_deref().unwrap_or_default(), '"');
            let parts = session.rows(&format!("PRAGMA index_info({name})"))?;
            // An expression has no name.
            unique.extend(parts.iter().map(|part| part[2].clone()).collect::<Option<Vec<_>>>());
        }

        let find = |written: &String| {
            let names = |name: &str| {
                [name.to_owned(), quoted(name, '"'), quoted(name, '`'), format!("[{name}]")]
            };
            let found = all.iter().find(|column| {
                names(&column.name).iter().any(|name| name.eq_ignore_ascii_case(written.trim()))
            });
            found.ok_or_else(|| {
                no_such_column(spec.table, written, all.iter().map(|column| column.name.as_str()))
            })
        };
        let chosen: Vec<&Column> = match spec.columns {
            Some(written) => written.iter().map(find).collect::<Result<_>>()?,
            None => all.iter().filter(|column| !column.is_generated).collect(),
        };
        let written: Vec<String> = chosen.iter().map(|column| column.name.clone()).collect();
        let left_out = all.iter().filter(|it| !it.is_generated && !written.contains(&it.name));
        let shape = Shape {
            table: spec.table,
            left_out: left_out.map(|column| column.name.clone()).collect(),
            written,
            primary_key,
            unique,
            has_conflict_clause: has_conflict_clause(session, spec.table)?,
        };
        let named = match spec.mode {
            WriteMode::Update { keys } => {
                keys.iter().map(|key| Ok(find(key)?.name.clone())).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let statements = Statements::new(&shape, spec.mode, &named)?;
        let prepare = |sql: String| session.database.prepare(&sql).map_err(failed);
        Ok(Self {
            session,
            insert: prepare(statements.insert())?,
            update: statements.update().map(prepare).transpose()?,
            columns: chosen.iter().map(|column| column.target()).collect(),
            declared: chosen.iter().map(|column| column.declared.clone()).collect(),
            has_key: match spec.mode {
                WriteMode::Insert | WriteMode::Ignore => has_key,
                _ => !statements.key.is_empty(),
            },
            statements,
            turn: None,
        })
    }

    fn insert_row(&mut self, columns: &[Values<'_>], row: usize) -> rusqlite::Result<usize> {
        let execute = |statement: &mut rusqlite::Statement<'_>| {
            for (index, values) in columns.iter().enumerate() {
                statement.raw_bind_parameter(index + 1, values.get(row))?;
            }
            statement.raw_execute()
        };
        match self.update.as_mut().map(execute).transpose()? {
            None | Some(0) => execute(&mut self.insert),
            Some(updated) => Ok(updated),
        }
    }
}

impl Column {
    fn target(&self) -> TargetColumn {
        let (accepts, keeps) = match &self.declared {
            _ if self.is_native => (Accepts::Form(Form::Native), Keeps::All),
            Declared::Type(data_type) => (Accepts::Type(data_type.clone()), Keeps::All),
            Declared::Number => (Accepts::Number, Keeps::Number(None)),
            Declared::Unknown => (Accepts::Literal, Keeps::All),
            Declared::Nothing => (Accepts::Anything, Keeps::Text),
        };
        TargetColumn { name: self.name.clone(), accepts, keeps, narrowing: Narrowing::None }
    }
}

fn has_conflict_clause(session: &Session, table: &str) -> Result<bool> {
    let name = table.trim_start_matches("main.").trim_matches(['"', '`', '[', ']']);
    let sql = format!(
        "SELECT 1 FROM sqlite_schema WHERE name = {} COLLATE NOCASE AND (sql LIKE '%CONFLICT%REPLACE%' OR sql LIKE '%CONFLICT%IGNORE%')",
        quoted(name, '\'')
    );
    Ok(!session.rows(&sql)?.is_empty())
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

    fn insert_from(&self, table: &str) -> Option<String> {
        Some(self.statements.copy_of(table))
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        let database = &self.session.database;
        // In the middle of a transaction a busy file only keeps pages in memory, so nothing waits.
        let waits = matches!(step, Step::Begin | Step::Commit);
        database.busy_timeout(if waits { BUSY_TIMEOUT } else { Duration::ZERO }).map_err(failed)?;
        if step == Step::Begin {
            self.turn = Some(WRITER.lock().unwrap_or_else(PoisonError::into_inner));
            return database.execute_batch("BEGIN IMMEDIATE").map_err(failed);
        }
        database.execute_batch(&step.statements().join("; ")).map_err(failed)?;
        self.turn.take_if(|_| database.is_autocommit());
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.session.rows(sql)
    }

    fn defer(&mut self, sql: &str) -> Result<()> {
        self.session.database.execute_batch(sql).map_err(|error| self.session.failed(error))
    }

    fn literals(&mut self, column: usize, values: &ArrayRef) -> Result<StringArray> {
        let (cells, mut literals) =
            (Values::new((values, &self.columns[column])), StringBuilder::new());
        for row in 0..values.len() {
            write_literal(&mut literals, cells.get(row)).map_err(Error::new)?;
            literals.append_value("");
        }
        Ok(literals.finish())
    }

    fn screen(&self) -> Screen {
        let (declared, conventions) =
            (self.declared.clone(), self.session.job.conventions().clone());
        let screen: Screen = Arc::new(move |records| {
            let (schema, mut rejections) = (records.schema(), Vec::new());
            let columns = records.columns().iter().zip(schema.fields()).enumerate().map(
                |(index, (array, field))| {
                    let stored = storable(array, field, index, &conventions, &mut rejections)?;
                    reject_changed(&stored, &declared[index], index, &mut rejections);
                    Ok((field.name(), stored))
                },
            );
            Ok((RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?, rejections))
        });
        rejecting_null_keys(screen, &self.statements.key)
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        for records in rows {
            let records = records?;
            let columns: Vec<Values<'_>> =
                records.columns().iter().zip(&self.columns).map(Values::new).collect();
            let Err(error) = (0..records.num_rows())
                .try_for_each(|row| self.insert_row(&columns, row).map(drop))
            else {
                continue;
            };
            // `ON CONFLICT ROLLBACK` ends the transaction, and the rows before this one with it.
            let is_about_the_row = matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
            );
            if !is_about_the_row || self.session.database.is_autocommit() {
                return Err(self.session.failed(error));
            }
            let reason = error.to_string();
            let column = self
                .columns
                .iter()
                .position(|column| reason.ends_with(&format!(".{}", column.name)));
            return Ok(Some(Refusal { reason, column }));
        }
        Ok(None)
    }
}

/// The next writer must not find the file still locked.
impl Drop for Table<'_> {
    fn drop(&mut self) {
        if self.turn.is_some() {
            // If this fails, closing the connection rolls back.
            let _ = self.transact(Step::Rollback);
        }
    }
}

fn write_literal(out: &mut impl Write, value: ValueRef<'_>) -> fmt::Result {
    let bytes = match value {
        ValueRef::Null => return out.write_str("NULL"),
        ValueRef::Integer(number) => return write!(out, "{number}"),
        ValueRef::Real(number) if number.is_infinite() => {
            return write!(out, "{}e999", number.signum());
        }
        ValueRef::Real(number) => return write!(out, "{number:e}"),
        ValueRef::Text(bytes) => return write_text(out, &String::from_utf8_lossy(bytes)),
        ValueRef::Blob(bytes) => bytes,
    };
    out.write_str("x'")?;
    bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
    out.write_str("'")
}

/// A NUL would end the statement.
fn write_text(out: &mut impl Write, text: &str) -> fmt::Result {
    out.write_char('\'')?;
    for character in text.chars() {
        match character {
            '\'' => out.write_str("''")?,
            '\0' => out.write_str("' || char(0) || '")?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char('\'')
}

/// The column in one of SQLite's four kinds of storage.
fn storable(
    array: &ArrayRef,
    field: &Field,
    column: usize,
    conventions: &Arc<Conventions>,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float64 | DataType::Binary => array.clone(),
        DataType::Float32 => cast(array, &DataType::Float64)?,
        whole
            if *whole == DataType::Boolean
                || (whole.is_integer() && *whole != DataType::UInt64) =>
        {
            cast(array, &DataType::Int64)?
        }
        _ => Arc::new(
            TextRenderer::new(field, None, conventions)?
                .with_fractions()
                .render(array, column, rejections)?,
        ),
    })
}

/// Rejects what SQLite would silently store as something else.
fn reject_changed(
    array: &ArrayRef,
    declared: &Declared,
    column: usize,
    rejections: &mut Vec<Rejection>,
) {
    let mut reject = |row, reason| rejections.push(Rejection { row, column: Some(column), reason });
    if let Some(reals) = array.as_primitive_opt::<Float64Type>() {
        let nans = reals.iter().enumerate().filter(|(_, real)| real.is_some_and(f64::is_nan));
        nans.for_each(|(row, _)| reject(row, "SQLite would store NaN as null".to_owned()));
    }
    let is_number = matches!(declared, Declared::Number)
        || matches!(declared, Declared::Type(to) if to.is_numeric());
    let Some(texts) =
        array.as_string_opt::<i32>().filter(|_| is_number || *declared == Declared::Unknown)
    else {
        return;
    };
    for (row, text) in texts.iter().enumerate() {
        let Some((text, real)) =
            text.and_then(|text| Some((text, text.trim().parse::<f64>().ok()?)))
        else {
            continue;
        };
        let integer = text.parse::<i64>().ok();
        let survives = match is_number {
            true => integer.is_some() || survives_as_real(text, real),
            false => {
                !real.is_finite() || integer.is_some_and(|integer| integer.to_string() == text)
            }
        };
        if !survives {
            reject(
                row,
                format!(
                    "SQLite would store {text:.80} as the number {real:e}; a TEXT column keeps it"
                ),
            );
        }
    }
}

fn survives_as_real(text: &str, real: f64) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let significant = mantissa.trim_matches(|c: char| !matches!(c, '1'..='9'));
    let digits = significant.bytes().filter(u8::is_ascii_digit).count();
    digits == 0 || (digits <= f64::DIGITS as usize && real.is_normal())
}

/// A column that [`storable`] made.
enum Values<'a> {
    Integer(&'a Int64Array),
    Real(&'a Float64Array),
    Text(&'a StringArray),
    Blob(&'a BinaryArray),
    Native(&'a BinaryArray),
}

impl<'a> Values<'a> {
    fn new((array, column): (&'a ArrayRef, &TargetColumn)) -> Self {
        match array.data_type() {
            DataType::Binary if column.accepts == Accepts::Form(Form::Native) => {
                Self::Native(array.as_binary())
            }
            DataType::Int64 => Self::Integer(array.as_primitive::<Int64Type>()),
            DataType::Float64 => Self::Real(array.as_primitive()),
            DataType::Binary => Self::Blob(array.as_binary()),
            _ => Self::Text(array.as_string()),
        }
    }

    fn get(&self, row: usize) -> ValueRef<'a> {
        match *self {
            Self::Integer(values) if values.is_valid(row) => ValueRef::Integer(values.value(row)),
            Self::Real(values) if values.is_valid(row) => ValueRef::Real(values.value(row)),
            Self::Text(values) if values.is_valid(row) => {
                ValueRef::Text(values.value(row).as_bytes())
            }
            Self::Blob(values) if values.is_valid(row) => ValueRef::Blob(values.value(row)),
            Self::Native(values) if values.is_valid(row) => native::value(values.value(row)),
            _ => ValueRef::Null,
        }
    }
}
