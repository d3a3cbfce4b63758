//! Makes batches of the rows that a driver hands over one value at a time.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, Float64Builder, Int64Builder, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use chrono::DateTime;
use datax_arrow_engine::convert::TextParser;
use datax_arrow_engine::{BATCH_BYTES, DeclaredType, Error, JobContext, Rejection, Result, Want};

use crate::connection::Sink;

#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    /// An integer, a boolean, or days since 1970.
    Whole(i64),
    /// A timestamp, a time of day or a duration.
    Nanos(i128),
    Real(f64),
    /// Text, or a decimal's digits.
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Why the value cannot be had.
    Unfit(String),
}

enum Column {
    Whole(Int64Builder),
    Real(Float64Builder),
    Bytes(BinaryBuilder),
    Text(BinaryBuilder, Box<TextParser>),
}

pub struct Gatherer<'a, 'sink> {
    schema: &'a SchemaRef,
    sink: &'a mut Sink<'sink>,
    columns: Vec<Column>,
    rejections: Vec<Rejection>,
    rows: usize,
    bytes: usize,
    /// The columns whose times are instants, in case they are gathered as text.
    instants: Vec<usize>,
    scratch: String,
}

impl<'a, 'sink> Gatherer<'a, 'sink> {
    pub fn new(schema: &'a SchemaRef, sink: &'a mut Sink<'sink>, job: &JobContext) -> Result<Self> {
        let columns = schema.fields().iter().map(|field| Column::new(field, job));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Self {
            schema,
            sink,
            columns,
            rejections: Vec::new(),
            rows: 0,
            bytes: 0,
            instants: Vec::new(),
            scratch: String::new(),
        })
    }

    /// Checks that the `described` types are still those of the schema, which may have finer times.
    pub fn expecting(mut self, described: &[DataType]) -> Result<Self> {
        use DataType::*;
        let fits = |(own, field): (&DataType, &Arc<Field>)| match (own, field.data_type()) {
            (Timestamp(_, own), Timestamp(_, zone)) => own == zone,
            (Timestamp(..), Utf8) | (Time64(_), Time64(_)) | (Duration(_), Duration(_)) => true,
            (own, gathered) => own == gathered,
        };
        let fields = self.schema.fields();
        if described.len() != fields.len() || !described.iter().zip(fields).all(fits) {
            return Err(columns_changed());
        }
        let is_instant = |at: &usize| matches!(described[*at], Timestamp(_, Some(_)));
        self.instants = (0..described.len()).filter(is_instant).collect();
        Ok(self)
    }

    /// Adds the row's value in the column at `index`.
    #[inline]
    pub fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        self.bytes += 8;
        match (self.columns.get_mut(index).ok_or_else(columns_changed)?, cell) {
            (Column::Whole(values), Cell::Whole(value)) => values.append_value(value),
            (Column::Whole(values), Cell::Nanos(nanos)) => {
                match ticks(nanos, self.schema.field(index).data_type()) {
                    Ok(ticks) => values.append_value(ticks),
                    Err(reason) => return self.push(index, Cell::Unfit(reason.to_owned())),
                }
            }
            (Column::Text(..), Cell::Nanos(nanos)) => {
                let mut text = std::mem::take(&mut self.scratch);
                let cell = spell_time(nanos, self.instants.contains(&index), &mut text);
                self.push(index, cell)?;
                self.scratch = text;
            }
            (Column::Real(values), Cell::Real(value)) => values.append_value(value),
            (Column::Text(values, _), Cell::Text(text)) => {
                self.bytes += text.len();
                values.append_value(text);
            }
            (Column::Bytes(values), Cell::Bytes(bytes)) => {
                self.bytes += bytes.len();
                values.append_value(bytes);
            }
            (column, Cell::Null) => column.push_null(),
            (column, Cell::Unfit(reason)) => {
                column.push_null();
                self.rejections.push(Rejection { row: self.rows, column: Some(index), reason });
            }
            _ => return Err(columns_changed()),
        }
        Ok(())
    }

    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.bytes >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        let mut rejections = std::mem::take(&mut self.rejections);
        let columns = self.columns.iter_mut().zip(self.schema.fields()).enumerate();
        let arrays = columns.map(|(at, (column, field))| column.finish(field, at, &mut rejections));
        let records = RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?)?;
        (self.rows, self.bytes) = (0, 0);
        (self.sink)(records, rejections)
    }
}

/// A time in the unit of `data_type`, or why it has none there.
fn ticks(nanos: i128, data_type: &DataType) -> Result<i64, &'static str> {
    use DataType::*;
    let ticks = match data_type {
        Timestamp(TimeUnit::Nanosecond, _)
        | Time64(TimeUnit::Nanosecond)
        | Duration(TimeUnit::Nanosecond) => nanos,
        _ if nanos % 1000 == 0 => nanos / 1000,
        _ => return Err("it has digits below the microsecond; cast it to text, or to six digits"),
    };
    ticks.try_into().map_err(|_| "the time is too far off; cast it to text")
}

fn spell_time(nanos: i128, is_instant: bool, text: &mut String) -> Cell<'_> {
    let (seconds, nanos) = (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
    let time = seconds.try_into().ok().and_then(|it| DateTime::from_timestamp(it, nanos as u32));
    let Some(time) = time else { return Cell::Unfit("the time is too far off".to_owned()) };
    text.clear();
    let _ = write!(text, "{}{}", time.naive_utc(), if is_instant { "+00:00" } else { "" });
    Cell::Text(text)
}

pub fn columns_changed() -> Error {
    Error::new("its columns changed while the job ran").help("run the job again")
}

impl Column {
    fn new(field: &Field, job: &JobContext) -> Result<Self> {
        Ok(match field.data_type() {
            DataType::Binary => Self::Bytes(BinaryBuilder::new()),
            real if real.is_floating() => Self::Real(Float64Builder::new()),
            text if *text == DataType::Utf8 || text.is_decimal() => {
                let declared = DeclaredType::Exact(text.clone());
                let parser =
                    TextParser::new(field.name(), &declared, None, &Want::Any, job.conventions())?;
                Self::Text(BinaryBuilder::new(), Box::new(parser))
            }
            _ => Self::Whole(Int64Builder::new()),
        })
    }

    fn push_null(&mut self) {
        match self {
            Self::Whole(values) => values.append_null(),
            Self::Real(values) => values.append_null(),
            Self::Bytes(values) | Self::Text(values, _) => values.append_null(),
        }
    }

    fn finish(
        &mut self,
        field: &Field,
        index: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let exactly = arrow::compute::CastOptions { safe: false, ..Default::default() };
        match self {
            Self::Whole(values) => Ok(arrow::compute::cast_with_options(
                &values.finish(),
                field.data_type(),
                &exactly,
            )?),
            Self::Real(values) => Ok(cast(&values.finish(), field.data_type())?),
            Self::Bytes(values) => Ok(Arc::new(values.finish())),
            Self::Text(values, parser) => parser.parse(&values.finish(), index, rejections),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;
    use datax_arrow_engine::WALL_CLOCK;
    use datax_arrow_engine::convert::row_texts;

    use super::*;

    #[test]
    fn cells_become_columns_and_an_unfit_one_a_rejection() {
        let types = [DataType::Date32, WALL_CLOCK, DataType::Decimal128(38, 4), DataType::Boolean];
        let schema = Arc::new(Schema::new(types.map(|it| Field::new("c", it, true)).to_vec()));
        let (job, mut seen) = (JobContext::default(), Vec::new());
        let mut sink = |records, rejections: Vec<Rejection>| {
            seen.push((row_texts(&records, &[0], job.conventions()).concat(), rejections.len()));
            Ok(())
        };
        let mut gatherer = Gatherer::new(&schema, &mut sink, &job).unwrap();
        let row = [
            Cell::Whole(-1),
            Cell::Nanos(-1000),
            Cell::Text("-123456e-4"),
            Cell::Unfit("no".into()),
        ];
        row.into_iter().enumerate().for_each(|(at, cell)| gatherer.push(at, cell).unwrap());
        gatherer.end_row().unwrap();
        assert!(gatherer.push(0, Cell::Text("x")).is_err());
        gatherer.finish().unwrap();
        let texts =
            [Some("1969-12-31"), Some("1969-12-31 23:59:59.999999"), Some("-12.3456"), None];
        assert_eq!(seen, [(texts.map(|text| text.map(String::from)).to_vec(), 1)]);
    }

    #[test]
    fn a_time_keeps_its_nanoseconds_or_is_rejected() {
        const LAST: i128 = 253_402_300_799_999_999_900;
        let nanos = DataType::Timestamp(TimeUnit::Nanosecond, None);
        assert_eq!(ticks(-1, &nanos), Ok(-1));
        assert!(ticks(-1, &WALL_CLOCK).is_err() && ticks(LAST, &nanos).is_err());
        assert_eq!(ticks(LAST - 900, &WALL_CLOCK), Ok(253_402_300_799_999_999));
        assert_eq!(
            spell_time(LAST, true, &mut String::new()),
            Cell::Text("9999-12-31 23:59:59.999999900+00:00")
        );
    }
}
