//! Turns what was decoded from one file into the rows that the job asked for.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, NullArray, RecordBatch, RecordBatchOptions, StringArray, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::{Converter, TextParser};
use datax_arrow_engine::{Batch, Error, Origin, Rejection, Result, Want};

use super::columns::{Columns, Content, Layout};
use super::reshape::conform;
use super::types::relaxed;
use crate::{FileOutput, uuids};

enum Values {
    /// The column at this position of the file, and the parser for its text.
    Stored(usize, Option<Box<TextParser>>),
    /// The nested column at this position, which has this type and another in other files.
    Reshaped(usize, DataType),
    /// The bytes of the UUIDs at this position of the file.
    UuidBytes(usize),
    /// One value for all rows.
    Repeated(ArrayRef),
    /// The file was written before the column was added.
    Missing,
}

pub(crate) struct RowMaker {
    values: Vec<Values>,
    needed: Vec<usize>,
    /// The columns as `values` make them.
    gathered: SchemaRef,
    converter: Converter,
    schema: SchemaRef,
}

impl RowMaker {
    /// Fails if the file's columns can never become those of the job.
    pub(super) fn new(columns: &Columns, layout: &Layout) -> Result<Self> {
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for column in &columns.list {
            let name = column.field.name();
            let parser = column.parser(&columns.conventions)?;
            let (source, data_type) = match &column.content {
                Content::Constant(text) => repeated(text, name, parser.as_ref())?,
                Content::SourceFile => repeated(&layout.file, name, parser.as_ref())?,
                Content::Stored(stored) => match columns.locate(stored, layout)? {
                    None => (Values::Missing, DataType::Null),
                    Some(position) if column.is_uuid_in_bytes() => {
                        (Values::UuidBytes(position), DataType::FixedSizeBinary(uuids::BYTES))
                    }
                    Some(position) => {
                        let own = relaxed(layout.fields[position].data_type());
                        let all = column.field.data_type();
                        match parser.filter(|_| own == DataType::Utf8) {
                            Some(parser) => {
                                let made = parser.field().data_type().clone();
                                (Values::Stored(position, Some(Box::new(parser))), made)
                            }
                            None if all.is_nested() && own != *all => {
                                (Values::Reshaped(position, own), all.clone())
                            }
                            None => (Values::Stored(position, None), own),
                        }
                    }
                },
            };
            values.push(source);
            fields.push(Field::new(name, data_type, true));
        }
        let needed = columns.positions(layout)?;
        let (gathered, schema) = (Arc::new(Schema::new(fields)), columns.schema());
        let wants: Vec<_> =
            schema.fields().iter().map(|f| Want::Type(f.data_type().clone())).collect();
        let converter = Converter::new(&gathered, &wants, &columns.conventions)
            .map_err(|error| error.at(&layout.file).help("check the column's `type`"))?;
        Ok(Self { values, needed, gathered, converter, schema })
    }

    /// The positions of the columns to decode, in rising order.
    pub fn needed(&self) -> &[usize] {
        &self.needed
    }

    /// Sends the rows of `decoded`, which has the [`Self::needed`] columns, and rejects bad ones.
    /// `faults` are those that decoding found, by the position of their column in the file.
    pub fn send(
        &self,
        decoded: &RecordBatch,
        mut faults: Vec<Rejection>,
        origin: Origin,
        output: &mut FileOutput<'_, '_>,
    ) -> Result<()> {
        let rows = decoded.num_rows();
        for fault in &mut faults {
            fault.column = self.values.iter().position(
                |values| matches!(values, Values::Stored(at, _) | Values::Reshaped(at, _) if Some(*at) == fault.column),
            );
        }
        let mut rejections = faults;
        let stored = |position| decoded.column(self.needed.partition_point(|at| at < position));
        let mut arrays = Vec::with_capacity(self.values.len());
        for (index, (values, field)) in self.values.iter().zip(self.gathered.fields()).enumerate() {
            arrays.push(match values {
                Values::Stored(position, parser) => {
                    let array = stored(position);
                    match parser {
                        Some(parser) => {
                            parser.parse(array.as_string::<i32>(), index, &mut rejections)?
                        }
                        None if array.data_type().is_nested() => cast(array, field.data_type())?,
                        None => array.clone(),
                    }
                }
                Values::Reshaped(position, own) => {
                    let array = cast(stored(position), own)?;
                    conform(&array, field.data_type(), &Arc::default(), (index, &mut rejections))?
                }
                Values::UuidBytes(position) => uuids::to_bytes(stored(position).as_string())?,
                Values::Repeated(value) => take(value, &UInt32Array::from_value(0, rows), None)?,
                Values::Missing => Arc::new(NullArray::new(rows)),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let gathered = RecordBatch::try_new_with_options(self.gathered.clone(), arrays, &options)?;
        let (converted, unfit) = self.converter.convert(&gathered)?;
        rejections.extend(unfit);
        let arrays = converted.columns().to_vec();
        let records = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        output.send_except(Batch { records, origin }, rejections)
    }
}

/// A constant is parsed once, and one that does not parse is a mistake in the job.
fn repeated(text: &str, name: &str, parser: Option<&TextParser>) -> Result<(Values, DataType)> {
    let (text, mut rejections) = (StringArray::from(vec![text]), Vec::new());
    let value: ArrayRef = match parser {
        Some(parser) => parser.parse(&text, 0, &mut rejections)?,
        None => Arc::new(text),
    };
    if let Some(rejection) = rejections.pop() {
        let error = Error::new(rejection.reason).at(format_args!("column `{name}`"));
        return Err(error.key("column").help("check its `value`, `type` and `format`"));
    }
    let data_type = value.data_type().clone();
    Ok((Values::Repeated(value), data_type))
}
