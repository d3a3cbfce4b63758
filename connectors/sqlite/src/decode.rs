//! Reads rows into columns. A value whose storage does not fit its column's type is rejected.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, Float64Builder, Int64Builder, RecordBatch};
use arrow::datatypes::{DataType, Field};
use chrono::{DateTime, Utc};
use datax_arrow_engine::convert::exact::REMEDY;
use datax_arrow_engine::convert::{Conventions, TextParser, type_name};
use datax_arrow_engine::{
    BATCH_BYTES, DeclaredType, Error, Rejection, Result, Tag, WALL_CLOCK, Want, instant_type,
};
use datax_arrow_sql::connection::{Scan, Sink, SourceColumn};
use rusqlite::types::ValueRef;

use super::types::Declared;
use super::{Session, native, text_of};

/// The rows that decide the type of a column that declares none.
const SAMPLED_ROWS: usize = 1000;

pub(super) fn describe(
    database: &rusqlite::Connection,
    query: &str,
) -> rusqlite::Result<Vec<SourceColumn>> {
    let mut statement = database.prepare(query)?;
    let columns: Vec<(String, Declared)> = statement
        .columns()
        .map(|column| (column.name().to_owned(), Declared::new(column.decl_type())))
        .collect();

    // The widest storage seen: 0 for null, then integer, real, text and blob.
    let mut widest = vec![0; columns.len()];
    let mut zones = vec![Zones::Unknown; columns.len()];
    let times = Declared::Type(WALL_CLOCK);
    let is_open = |declared: &Declared| *declared == Declared::Nothing || *declared == times;
    if statement.readonly() && columns.iter().any(|(_, declared)| is_open(declared)) {
        let mut rows = statement.query([])?;
        for _ in 0..SAMPLED_ROWS {
            let Some(row) = rows.next()? else { break };
            for (index, widest) in widest.iter_mut().enumerate() {
                let value = row.get_ref(index)?;
                *widest = (value.data_type() as usize).max(*widest);
                zones[index] = Zones::of(value).max(zones[index]);
            }
        }
    }
    let column = |(index, (name, declared)): (usize, (String, Declared))| {
        let named = |data_type| Field::new(&name, data_type, true);
        let field = match (declared, widest[index]) {
            (declared, _) if declared == times && zones[index] == Zones::Offsets => {
                named(instant_type())
            }
            (Declared::Type(data_type), _) => named(data_type),
            (Declared::Number, _) => Tag::Decimal.mark(named(DataType::Utf8)),
            (Declared::Nothing, 1) => named(DataType::Int64),
            (Declared::Nothing, 2) => named(DataType::Float64),
            (Declared::Nothing, 4) => named(DataType::Binary),
            _ => named(DataType::Utf8),
        };
        // A real's text may not read back as the same number.
        let splittable = matches!(
            field.data_type(),
            DataType::Int64 | DataType::Utf8 | DataType::Date32 | DataType::Timestamp(..)
        );
        SourceColumn { field, deliver, splittable, may_have_nanos: false }
    };
    Ok(columns.into_iter().enumerate().map(column).collect())
}

/// What the values of a column of times say of their zone. A later one overrules an earlier one.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Zones {
    Unknown,
    Offsets,
    Missing,
}

impl Zones {
    fn of(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null | ValueRef::Text([.., b'Z']) => Self::Unknown,
            ValueRef::Text([.., b'+' | b'-', _, _, b':', _, _]) => Self::Offsets,
            _ => Self::Missing,
        }
    }
}

/// What a column of times holds is up to the application, so a writer can ask for more than times.
fn deliver(field: &Field, want: &Want) -> Field {
    let plain = |data_type| Field::new(field.name(), data_type, true);
    let is_timestamp = matches!(field.data_type(), DataType::Timestamp(..));
    match (want, want.data_type()) {
        (Want::Native, _) => plain(DataType::Binary),
        _ if !field.data_type().is_temporal() => field.clone(),
        (Want::Number, _) => Tag::Decimal.mark(plain(DataType::Utf8)),
        (Want::Exactly(to), _) if to.is_integer() => plain(DataType::Int64),
        (Want::Exactly(DataType::Utf8), _) => plain(DataType::Utf8),
        (_, Some(DataType::Timestamp(_, Some(_)))) if is_timestamp => plain(instant_type()),
        _ => field.clone(),
    }
}

pub(super) fn scan(session: &Session, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let failed = |error| session.failed(error);
    let mut statement = session.database.prepare(scan.query).map_err(failed)?;
    let fields = scan.schema.fields();
    if statement.column_count() != fields.len() {
        return Err(Error::new("its columns changed while the job ran").help("run the job again"));
    }
    let decoders = fields
        .iter()
        .zip(&scan.wants.columns)
        .map(|(field, want)| Decoder::new(field, want, session.job.conventions()));
    let mut decoders = decoders.collect::<Result<Vec<_>>>()?;
    let mut rows = statement.query([]).map_err(failed)?;
    let mut has_more = true;
    while has_more {
        let (mut count, mut bytes, mut rejections) = (0, 0, Vec::new());
        while bytes < BATCH_BYTES {
            let Some(row) = rows.next().map_err(failed)? else {
                has_more = false;
                break;
            };
            for (index, decoder) in decoders.iter_mut().enumerate() {
                let value = row.get_ref(index).map_err(failed)?;
                bytes += 8 + value.as_bytes().map_or(0, <[u8]>::len);
                if !decoder.push(value) {
                    rejections.push(Rejection {
                        row: count,
                        column: Some(index),
                        reason: misfit(value, &fields[index]),
                    });
                }
            }
            count += 1;
        }
        let columns = decoders
            .iter_mut()
            .enumerate()
            .map(|(index, decoder)| decoder.finish(index, &mut rejections));
        sink(
            RecordBatch::try_new(scan.schema.clone(), columns.collect::<Result<_>>()?)?,
            rejections,
        )?;
    }
    Ok(())
}

fn misfit(value: ValueRef<'_>, field: &Field) -> String {
    let (storage, wanted) =
        (value.data_type().to_string().to_lowercase(), type_name(field.data_type()));
    let text = text_of(value).unwrap_or_default();
    format!(
        "the {storage} `{text:.60}` does not fit {wanted}; an expression in `column`, such as a CAST, can convert it"
    )
}

enum Decoder {
    Integer(Int64Builder),
    Real(Float64Builder),
    Blob(BinaryBuilder),
    Native(BinaryBuilder),
    /// Every other type is gathered as text, and parsed a batch at a time.
    Text {
        cells: BinaryBuilder,
        parser: Box<TextParser>,
        number: String,
    },
}

impl Decoder {
    fn new(field: &Field, want: &Want, conventions: &Arc<Conventions>) -> Result<Self> {
        let (declared, want) = match (field.data_type(), Tag::of(field)) {
            _ if *want == Want::Native => return Ok(Self::Native(BinaryBuilder::new())),
            (DataType::Int64, _) => return Ok(Self::Integer(Int64Builder::new())),
            (DataType::Float64, _) => return Ok(Self::Real(Float64Builder::new())),
            (DataType::Binary, _) => return Ok(Self::Blob(BinaryBuilder::new())),
            (_, Some(_)) => (DeclaredType::Double, Want::Text),
            // Its text may say more than the column's type: a time of day, or an offset.
            (time, None) if time.is_temporal() => {
                (DeclaredType::Exact(time.clone()), Want::Exactly(time.clone()))
            }
            (other, None) => (DeclaredType::Exact(other.clone()), Want::Any),
        };
        let parser = Box::new(TextParser::new(field.name(), &declared, None, &want, conventions)?);
        Ok(Self::Text { cells: BinaryBuilder::new(), parser, number: String::new() })
    }

    /// Adds the value, or a null and says `false`.
    fn push(&mut self, value: ValueRef<'_>) -> bool {
        const EXACT_IN_A_REAL: u64 = 1 << f64::MANTISSA_DIGITS;
        let is_present = match self {
            Self::Integer(values) => {
                let number = value.as_i64().ok();
                values.append_option(number);
                number.is_some()
            }
            Self::Real(values) => {
                let exact =
                    value.as_i64().ok().filter(|number| number.unsigned_abs() <= EXACT_IN_A_REAL);
                let number = value.as_f64().ok().or(exact.map(|number| number as f64));
                values.append_option(number);
                number.is_some()
            }
            Self::Blob(values) => {
                values.append_option(value.as_bytes().ok());
                value.as_bytes().is_ok()
            }
            Self::Native(values) => {
                native::append(values, value);
                true
            }
            Self::Text { cells, parser, number } => {
                let data_type = parser.field().data_type();
                let text = match value.as_bytes() {
                    Ok(word) if *data_type == DataType::Boolean => Some(truth(word)),
                    Ok(text) => Some(text),
                    Err(_) => spell(value, data_type, number),
                };
                cells.append_option(text);
                text.is_some()
            }
        };
        is_present || value == ValueRef::Null
    }

    fn finish(&mut self, column: usize, rejections: &mut Vec<Rejection>) -> Result<ArrayRef> {
        match self {
            Self::Integer(values) => Ok(Arc::new(values.finish())),
            Self::Real(values) => Ok(Arc::new(values.finish())),
            Self::Blob(values) | Self::Native(values) => Ok(Arc::new(values.finish())),
            Self::Text { cells, parser, .. } => {
                let known = rejections.len();
                let values = parser.parse(&cells.finish(), column, rejections);
                for Rejection { reason, .. } in &mut rejections[known..] {
                    *reason = reason.replace(REMEDY, "; `CAST(x AS TEXT)` in `column` keeps it");
                }
                values
            }
        }
    }
}

/// Rails wrote `t` and `f`, and others quote a digit.
fn truth(word: &[u8]) -> &[u8] {
    match word {
        b"t" | b"T" | b"1" | b"y" | b"Y" => b"true",
        b"f" | b"F" | b"0" | b"n" | b"N" => b"false",
        other => other,
    }
}

/// The instant that a number stands for, where its size leaves only one unit: that of a time
/// between 1973 and 2286, or a Julian day.
fn epoch(value: ValueRef<'_>) -> Option<DateTime<Utc>> {
    const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;
    const SECONDS: std::ops::Range<i64> = 100_000_000..10_000_000_000;
    match value {
        ValueRef::Integer(0) => DateTime::from_timestamp(0, 0),
        ValueRef::Integer(number) => {
            let per_second = [1, 1_000, 1_000_000, 1_000_000_000]
                .into_iter()
                .find(|it| SECONDS.contains(&(number / it)))?;
            DateTime::from_timestamp(
                number / per_second,
                (number % per_second * (1_000_000_000 / per_second)) as u32,
            )
        }
        // SQLite itself keeps a Julian day to the millisecond.
        ValueRef::Real(day @ 2e6..3e6) => DateTime::from_timestamp_millis(
            ((day - JULIAN_DAY_OF_1970) * 86_400_000.0).round() as i64,
        ),
        ValueRef::Real(seconds) if SECONDS.contains(&(seconds as i64)) => {
            DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)
        }
        _ => None,
    }
}

/// A number as text that parses to `data_type` without loss, if there is any.
fn spell<'a>(value: ValueRef<'_>, data_type: &DataType, text: &'a mut String) -> Option<&'a [u8]> {
    text.clear();
    match (value, data_type) {
        (ValueRef::Integer(bit @ 0..=1), DataType::Boolean) => write!(text, "{}", bit == 1).ok()?,
        (_, DataType::Boolean) => return None,
        (_, DataType::Timestamp(_, Some(_))) => {
            write!(text, "{}Z", epoch(value)?.naive_utc()).ok()?
        }
        (_, DataType::Date32 | DataType::Timestamp(..)) => {
            write!(text, "{}", epoch(value)?.naive_utc()).ok()?
        }
        (ValueRef::Integer(number), _) => write!(text, "{number}").ok()?,
        (
            ValueRef::Real(number),
            DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale),
        ) => {
            write!(text, "{number}").ok()?;
            // What is beyond the scale may be the noise of binary arithmetic, but not a digit.
            let scaled = number * 10_f64.powi((*scale).into());
            if (scaled - scaled.round()).abs() > scaled.abs() * 4.0 * f64::EPSILON {
                return None;
            }
        }
        (ValueRef::Real(number), _) => write!(text, "{number}").ok()?,
        _ => return None,
    }
    Some(text.as_bytes())
}
