//! Reads a query: in blocks through `arrow-odbc`, or value by value if a column has no greatest length.
//!
//! Decimals and times are fetched as text and parsed here, so that one which does not fit is a dirty row.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use arrow_odbc::OdbcReaderBuilder;
use arrow_odbc::odbc_api::{self, Bit, Cursor, DataType as SqlType, Nullable};
use datax_arrow_engine::convert::Converter;
use datax_arrow_engine::{
    BATCH_BYTES, Error, JobContext, Rejection, Result, Tag, WALL_CLOCK, Want, decimal_type,
};
use datax_arrow_sql::connection::{Scan, Sink};
use datax_arrow_sql::gather::{Cell, Gatherer, columns_changed};
use datax_arrow_sql::screening::reject_each;

use super::session::{Session, columns_of};
use super::{explained, failed, zones};

pub(super) fn field(name: &str, kind: SqlType) -> Field {
    let data_type = match kind {
        SqlType::Bit => DataType::Boolean,
        // Each may be unsigned.
        SqlType::TinyInt | SqlType::SmallInt => DataType::Int32,
        SqlType::Integer | SqlType::BigInt => DataType::Int64,
        SqlType::Real => DataType::Float32,
        // Drivers count the precision of a `FLOAT` in bits, in digits or not at all.
        SqlType::Double | SqlType::Float { .. } => DataType::Float64,
        SqlType::Numeric { precision, scale } | SqlType::Decimal { precision, scale } => {
            let size = u8::try_from(precision)
                .ok()
                .zip(i8::try_from(scale).ok().filter(|scale| *scale >= 0));
            match size.and_then(|(precision, scale)| decimal_type(precision, scale)) {
                Some(decimal) => decimal,
                None => return Tag::Decimal.mark(Field::new(name, DataType::Utf8, true)),
            }
        }
        SqlType::Date => DataType::Date32,
        // No type has both nanoseconds and the year 9999.
        SqlType::Time { precision: 7.. } | SqlType::Timestamp { precision: 7.. } => DataType::Utf8,
        SqlType::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
        SqlType::Timestamp { .. } => WALL_CLOCK,
        SqlType::Binary { .. } | SqlType::Varbinary { .. } | SqlType::LongVarbinary { .. } => {
            DataType::Binary
        }
        _ => DataType::Utf8,
    };
    Field::new(name, data_type, true)
}

pub(super) fn run(session: &Session, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let mut cursor = session
        .connection
        .execute(&zones::with_offsets(scan.query, scan.schema), (), None)
        .map_err(failed)?
        .ok_or_else(columns_changed)?;
    let (columns, fields) = (columns_of(&mut cursor)?, scan.schema.fields());
    if columns.len() != fields.len() {
        return Err(columns_changed());
    }
    let as_fetched = |field: &Arc<Field>| match field.data_type() {
        parsed if parsed.is_decimal() || parsed.is_temporal() => {
            field.as_ref().clone().with_data_type(DataType::Utf8)
        }
        _ => field.as_ref().clone(),
    };
    let fetched = Arc::new(Schema::new(fields.iter().map(as_fetched).collect::<Vec<_>>()));
    let wants: Vec<Want> =
        fields.iter().map(|field| Want::Type(field.data_type().clone())).collect();
    let converter = Converter::new(&fetched, &wants, session.job.conventions())?;
    let mut parse = |records: RecordBatch, mut rejections: Vec<Rejection>| {
        reject_excess_digits(&records, scan.schema, &mut rejections);
        let (parsed, unfit) = converter.convert(&records)?;
        rejections.extend(unfit);
        sink(RecordBatch::try_new(scan.schema.clone(), parsed.columns().to_vec())?, rejections)
    };
    if !columns.iter().all(|(_, kind)| is_bounded(*kind)) {
        return by_value(cursor, &fetched, &mut parse, &session.job);
    }
    let blocks = OdbcReaderBuilder::new()
        .with_schema(fetched.clone())
        .with_max_bytes_per_batch(4 * BATCH_BYTES)
        .build(cursor);
    blocks.map_err(Error::new)?.try_for_each(|block| parse(block.map_err(of_block)?, Vec::new()))
}

fn is_bounded(kind: SqlType) -> bool {
    let is_long = matches!(
        kind,
        SqlType::LongVarchar { .. }
            | SqlType::WLongVarchar { .. }
            | SqlType::LongVarbinary { .. }
            | SqlType::Other { .. }
    );
    !is_long && kind.display_size().is_some_and(|size| size.get() <= 4000)
}

fn of_block(error: ArrowError) -> Error {
    match &error {
        ArrowError::ExternalError(inner) => {
            inner.downcast_ref::<odbc_api::Error>().map_or_else(|| Error::new(inner), explained)
        }
        _ => error.into(),
    }
}

/// A driver makes up a scale for a number that has none.
fn reject_excess_digits(records: &RecordBatch, schema: &Schema, rejections: &mut Vec<Rejection>) {
    for (at, (array, field)) in records.columns().iter().zip(schema.fields()).enumerate() {
        if let DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) = *field.data_type()
        {
            reject_each(array.as_string::<i32>(), at, rejections, |text| {
                let places = text
                    .split_once('.')
                    .map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
                (places > scale as usize).then(|| format!("{text} has more than the {scale} places that the driver has named; cast it in `column`"))
            });
        }
    }
}

fn by_value(
    mut cursor: impl Cursor,
    schema: &SchemaRef,
    sink: &mut Sink<'_>,
    job: &JobContext,
) -> Result<()> {
    let (mut gatherer, mut bytes) = (Gatherer::new(schema, sink, job)?, Vec::new());
    while let Some(mut row) = cursor.next_row().map_err(failed)? {
        for (index, field) in schema.fields().iter().enumerate() {
            let at = index as u16 + 1;
            let (mut whole, mut real, mut flag) =
                (Nullable::<i64>::null(), Nullable::<f64>::null(), Nullable::<Bit>::null());
            let cell = match field.data_type() {
                DataType::Boolean => row
                    .get_data(at, &mut flag)
                    .map(|()| flag.into_opt().map(|flag| Cell::Whole(flag.0.into()))),
                DataType::Binary => row
                    .get_binary(at, &mut bytes)
                    .map(|is_there| is_there.then_some(Cell::Bytes(&bytes))),
                DataType::Utf8 => row.get_text(at, &mut bytes).map(|is_there| {
                    let unfit = |_| {
                        Cell::Unfit("it is not UTF-8; set the driver to that encoding".to_owned())
                    };
                    is_there.then(|| str::from_utf8(&bytes).map_or_else(unfit, Cell::Text))
                }),
                number if number.is_floating() => {
                    row.get_data(at, &mut real).map(|()| real.into_opt().map(Cell::Real))
                }
                _ => row.get_data(at, &mut whole).map(|()| whole.into_opt().map(Cell::Whole)),
            };
            gatherer.push(index, cell.map_err(failed)?.unwrap_or(Cell::Null))?;
        }
        gatherer.end_row()?;
    }
    gatherer.finish()
}
