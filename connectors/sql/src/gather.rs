//! Makes batches of the rows that a driver hands over one value at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, Float64Builder, Int64Builder, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::convert::TextParser;
use datax_arrow_engine::{BATCH_BYTES, DeclaredType, Error, JobContext, Rejection, Result, Want};

use crate::dialect::Sink;

#[derive(Debug, PartialEq)]
pub(crate) enum Cell<'a> {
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

pub(crate) struct Gatherer<'a, 'sink> {
    schema: &'a SchemaRef,
    sink: &'a mut Sink<'sink>,
    job: &'a JobContext,
    columns: Vec<Column>,
    rejections: Vec<Rejection>,
    rows: usize,
    bytes: usize,
    /// The first column whose times have lost digits.
    cut_short: Option<usize>,
}

impl<'a, 'sink> Gatherer<'a, 'sink> {
    pub fn new(
        schema: &'a SchemaRef,
        sink: &'a mut Sink<'sink>,
        job: &'a JobContext,
    ) -> Result<Self> {
        let columns = schema.fields().iter().map(|field| Column::new(field, job));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Self {
            schema,
            sink,
            job,
            columns,
            rejections: Vec::new(),
            rows: 0,
            bytes: 0,
            cut_short: None,
        })
    }

    /// Adds the row's value in the column at `index`.
    pub fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        self.bytes += 8;
        match (self.columns.get_mut(index).ok_or_else(columns_changed)?, cell) {
            (Column::Whole(values), Cell::Whole(value)) => values.append_value(value),
            (Column::Whole(values), Cell::Nanos(nanos)) => {
                self.cut_short = self.cut_short.or((nanos % 1000 != 0).then_some(index));
                match i64::try_from(nanos.div_euclid(1000)) {
                    Ok(micros) => values.append_value(micros),
                    Err(_) => {
                        return self.push(index, Cell::Unfit("the time is too far off".into()));
                    }
                }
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

    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.bytes >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(index) = self.cut_short {
            let name = self.schema.field(index).name();
            self.job.warn(format!(
                "{name} has digits beyond the microsecond, which are left out; read it as text to keep them"
            ));
        }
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

pub(crate) fn columns_changed() -> Error {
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
        let row =
            [Cell::Whole(-1), Cell::Nanos(-1), Cell::Text("-123456e-4"), Cell::Unfit("no".into())];
        row.into_iter().enumerate().for_each(|(at, cell)| gatherer.push(at, cell).unwrap());
        gatherer.end_row().unwrap();
        assert!(gatherer.push(0, Cell::Text("x")).is_err());
        gatherer.finish().unwrap();
        let texts =
            [Some("1969-12-31"), Some("1969-12-31 23:59:59.999999"), Some("-12.3456"), None];
        assert_eq!(seen, [(texts.map(|text| text.map(String::from)).to_vec(), 1)]);
    }
}
