//! Makes columns of fields whose type may differ from one document to the next.
//!
//! Each value is kept in its own type until its batch is full, and is then converted from that. A
//! column's type is the one that the target wants, and else that of a sample.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, BooleanBuilder, Float64Builder,
    Int64Builder, RecordBatch, StringBuilder, TimestampMillisecondBuilder, new_null_array,
};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef, TimeUnit};
use datax_arrow_engine::convert::{Conventions, Converter, TextRenderer, type_name};
use datax_arrow_engine::{
    BATCH_BYTES, Batch, Origin, Output, Rejection, Result, Source, Tag, Want, Wants,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Long(i64),
    Double(f64),
    Boolean(bool),
    /// Milliseconds since 1970.
    Instant(i64),
    Bytes(&'a [u8]),
    /// The digits of an exact number.
    Decimal(&'a str),
    Text(&'a str),
}

/// The variants of [`Value`].
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    Long,
    Double,
    Decimal,
    Boolean,
    Instant,
    Bytes,
    Text,
}

const KINDS: [Kind; 7] = [
    Kind::Long,
    Kind::Double,
    Kind::Decimal,
    Kind::Boolean,
    Kind::Instant,
    Kind::Bytes,
    Kind::Text,
];

impl Value<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Long(_) => Kind::Long,
            Self::Double(_) => Kind::Double,
            Self::Decimal(_) => Kind::Decimal,
            Self::Boolean(_) => Kind::Boolean,
            Self::Instant(_) => Kind::Instant,
            Self::Bytes(_) => Kind::Bytes,
            Self::Text(_) => Kind::Text,
        }
    }
}

impl Kind {
    /// Makes `seen` the narrowest kind that holds `value` too.
    pub fn widen(seen: &mut Option<Self>, value: Result<Value<'_>, String>) {
        let both = |a: Self, b: Self| {
            if a == b || a.max(b) <= Self::Decimal { a.max(b) } else { Self::Text }
        };
        *seen = seen.iter().copied().chain(value.map(|value| value.kind())).reduce(both);
    }

    pub fn field(self, name: &str) -> Field {
        let named = |data_type| Field::new(name, data_type, true);
        match self {
            Self::Long => named(DataType::Int64),
            Self::Double => named(DataType::Float64),
            Self::Decimal => Tag::Decimal.mark(named(DataType::Utf8)),
            Self::Boolean => named(DataType::Boolean),
            Self::Instant => named(DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))),
            Self::Bytes => named(DataType::Binary),
            Self::Text => named(DataType::Utf8),
        }
    }
}

/// The columns that a reader delivers.
#[derive(Clone)]
pub(crate) struct Layout {
    pub schema: SchemaRef,
    /// For each, whether the target has named its type.
    is_asked: Vec<bool>,
}

impl Layout {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { is_asked: vec![false; fields.len()], schema: Arc::new(Schema::new(fields)) }
    }

    /// A writer of text has its own way with times and bytes. Any other value can be text at once.
    pub fn negotiate(&mut self, wants: &Wants) -> SchemaRef {
        let field = |(field, want): (&Arc<Field>, &Want)| match (want, field.data_type()) {
            (Want::Type(wanted), _) => Field::new(field.name(), wanted.clone(), true),
            (Want::Text, DataType::Int64 | DataType::Float64 | DataType::Utf8) => {
                Kind::Text.field(field.name())
            }
            _ => field.as_ref().clone(),
        };
        if wants.columns.len() == self.is_asked.len() {
            self.is_asked =
                wants.columns.iter().map(|want| matches!(want, Want::Type(_))).collect();
            self.schema = Arc::new(Schema::new(
                self.schema.fields().iter().zip(&wants.columns).map(field).collect::<Vec<_>>(),
            ));
        }
        self.schema.clone()
    }
}

/// The rows of one task, on their way to its output.
pub(crate) struct Rows<'a, 'task> {
    layout: &'a Layout,
    output: &'a mut Output<'task>,
    source: Arc<Source>,
    columns: Vec<Column>,
    rejections: Vec<Rejection>,
    sent: u64,
    rows: usize,
    bytes: usize,
}

impl<'a, 'task> Rows<'a, 'task> {
    pub fn new(
        layout: &'a Layout,
        source: impl Into<String>,
        output: &'a mut Output<'task>,
    ) -> Self {
        let columns = layout.is_asked.iter().map(|_| Column::default()).collect();
        Self {
            layout,
            output,
            source: Source::rows(source),
            columns,
            rejections: Vec::new(),
            sent: 0,
            rows: 0,
            bytes: 0,
        }
    }

    /// Gives the current row its value in `column`, or the reason why it has none. The first one counts.
    pub fn set(&mut self, column: usize, value: Result<Value<'_>, String>) {
        match value {
            _ if self.columns[column].places.len() > self.rows => {}
            Ok(value) => self.bytes += self.columns[column].push(value),
            Err(reason) => {
                self.rejections.push(Rejection { row: self.rows, column: Some(column), reason })
            }
        }
    }

    /// Columns that have not been set are null.
    pub fn end_row(&mut self) -> Result<()> {
        (self.rows, self.bytes) = (self.rows + 1, self.bytes + 16 * self.columns.len());
        self.columns.iter_mut().for_each(|column| column.places.resize(self.rows, NULL));
        if self.bytes >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    /// Sends what there is, and gives the number of all rows so far.
    pub fn finish(mut self) -> Result<u64> {
        self.send().map(|()| self.sent)
    }

    fn send(&mut self) -> Result<()> {
        let (Layout { schema, is_asked }, mut rejections) =
            (self.layout, std::mem::take(&mut self.rejections));
        let conventions = self.output.job().conventions();
        let arrays = self.columns.iter_mut().enumerate().map(|(index, column)| {
            column.finish(
                &Target {
                    field: schema.field(index),
                    is_asked: is_asked[index],
                    index,
                    conventions,
                },
                &mut rejections,
            )
        });
        let records = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;
        let batch = Batch { records, origin: Origin::consecutive(&self.source, self.sent + 1) };
        self.output.advance(self.bytes as u64);
        (self.sent, self.rows, self.bytes) = (self.sent + self.rows as u64, 0, 0);
        self.output.send_except(batch, rejections)
    }
}

/// The place of a null, after those of the kinds.
const NULL: (usize, usize) = (KINDS.len(), 0);

#[derive(Default)]
struct Column {
    /// For each row, the kind of its value and its index among those of that kind.
    places: Vec<(usize, usize)>,
    longs: Int64Builder,
    doubles: Float64Builder,
    decimals: StringBuilder,
    booleans: BooleanBuilder,
    instants: TimestampMillisecondBuilder,
    bytes: BinaryBuilder,
    texts: StringBuilder,
}

impl Column {
    /// Gives the bytes that it takes beyond its place.
    fn push(&mut self, value: Value<'_>) -> usize {
        let place = (value.kind() as usize, self.builder(value.kind()).len());
        self.places.push(place);
        match value {
            Value::Long(number) => self.longs.append_value(number),
            Value::Double(number) => self.doubles.append_value(number),
            Value::Decimal(digits) => self.decimals.append_value(digits),
            Value::Boolean(flag) => self.booleans.append_value(flag),
            Value::Instant(millis) => self.instants.append_value(millis),
            Value::Bytes(bytes) => self.bytes.append_value(bytes),
            Value::Text(text) => self.texts.append_value(text),
        }
        match value {
            Value::Bytes(bytes) => bytes.len(),
            Value::Decimal(text) | Value::Text(text) => text.len(),
            _ => 0,
        }
    }

    fn builder(&mut self, kind: Kind) -> &mut dyn ArrayBuilder {
        match kind {
            Kind::Long => &mut self.longs,
            Kind::Double => &mut self.doubles,
            Kind::Decimal => &mut self.decimals,
            Kind::Boolean => &mut self.booleans,
            Kind::Instant => &mut self.instants,
            Kind::Bytes => &mut self.bytes,
            Kind::Text => &mut self.texts,
        }
    }

    fn finish(&mut self, target: &Target<'_>, rejections: &mut Vec<Rejection>) -> Result<ArrayRef> {
        let (places, mut parts) = (std::mem::take(&mut self.places), Vec::new());
        for kind in KINDS {
            let (values, mut unfit) = (self.builder(kind).finish(), Vec::new());
            parts.push(target.convert(kind, &values, &mut unfit)?);
            if !unfit.is_empty() {
                let rows: Vec<usize> =
                    (0..places.len()).filter(|row| places[*row].0 == kind as usize).collect();
                rejections.extend(unfit.into_iter().map(|it| Rejection {
                    row: rows[it.row],
                    column: Some(target.index),
                    ..it
                }));
            }
        }
        if let Some(only) = parts.iter().find(|part| part.len() == places.len()) {
            return Ok(only.clone());
        }
        parts.push(new_null_array(target.field.data_type(), 1));
        Ok(interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
    }
}

struct Target<'a> {
    field: &'a Field,
    is_asked: bool,
    index: usize,
    conventions: &'a Arc<Conventions>,
}

impl Target<'_> {
    /// Into a type that only a sample has suggested, nothing is converted that would change by it.
    fn convert(
        &self,
        kind: Kind,
        values: &ArrayRef,
        unfit: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let (own, to) = (kind.field(self.field.name()), self.field.data_type());
        if values.is_empty() {
            return Ok(new_null_array(to, 0));
        }
        let values = arrow::compute::cast(values, own.data_type())?;
        let is_number = kind <= Kind::Decimal;
        let texts = |unfit: &mut _| {
            TextRenderer::new(&own, None, self.conventions)?
                .with_fractions()
                .render(&values, self.index, unfit)
        };
        if *to == DataType::Utf8 && (is_number || Tag::of(self.field).is_none()) {
            return Ok(Arc::new(texts(unfit)?));
        }
        let is_alike = own == *self.field || (kind <= Kind::Double && to.is_numeric());
        let records =
            RecordBatch::try_new(Arc::new(Schema::new(vec![own.clone()])), vec![values.clone()])?;
        let converter =
            Converter::new(records.schema_ref(), &[Want::Type(to.clone())], self.conventions).ok();
        let mut reject = |row, reason| unfit.push(Rejection { row, column: None, reason });
        let Some(converter) = converter.filter(|_| is_alike || self.is_asked) else {
            for (row, text) in texts(&mut Vec::new())?.iter().enumerate() {
                reject(
                    row,
                    format!(
                        "{:.60?} is not of the column's type, {}",
                        text.unwrap_or_default(),
                        type_name(to)
                    ),
                );
            }
            return Ok(new_null_array(to, values.len()));
        };
        for row in (0..values.len()).filter(|_| to.is_integer() && is_number && kind != Kind::Long)
        {
            let number = match values.as_primitive_opt::<Float64Type>() {
                Some(doubles) => doubles.value(row),
                None => values.as_string::<i32>().value(row).parse().unwrap_or_default(),
            };
            if number.fract() != 0.0 {
                reject(row, format!("{number} is not a whole number"));
            }
        }
        let (converted, rejections) = converter.convert(&records)?;
        unfit.extend(rejections);
        Ok(converted.column(0).clone())
    }
}

#[cfg(test)]
mod tests {
    use datax_arrow_engine::convert::row_texts;

    use super::*;

    fn gathered(field: &Field, is_asked: bool) -> (Vec<String>, Vec<usize>) {
        let (mut column, mut rejections, conventions) =
            (Column::default(), Vec::new(), Arc::default());
        for value in [
            Value::Long(7),
            Value::Double(1.5),
            Value::Text("8"),
            Value::Double(2.0),
            Value::Instant(1),
        ] {
            column.push(value);
        }
        column.places.push(NULL);
        let array = column
            .finish(
                &Target { field, is_asked, index: 0, conventions: &conventions },
                &mut rejections,
            )
            .unwrap();
        let mut rows: Vec<usize> = rejections.iter().map(|rejection| rejection.row).collect();
        rows.sort_unstable();
        let kept: Vec<usize> = (0..6).filter(|row| !rows.contains(row)).collect();
        let texts =
            row_texts(&RecordBatch::try_from_iter([("c", array)]).unwrap(), &kept, &conventions)
                .concat();
        (texts.into_iter().map(Option::unwrap_or_default).collect(), rows)
    }

    #[test]
    fn each_value_is_converted_from_its_own_type_or_is_dirty() {
        let (long, text) = (Kind::Long.field("c"), Kind::Text.field("c"));
        assert_eq!(
            gathered(&long, false),
            (["7", "2", ""].map(String::from).to_vec(), vec![1, 2, 4])
        );
        assert_eq!(
            gathered(&long, true),
            (["7", "8", "2", "1", ""].map(String::from).to_vec(), vec![1])
        );
        assert_eq!(
            gathered(&text, false).0,
            ["7", "1.5", "8", "2.0", "1970-01-01 00:00:00.001", ""]
        );
    }
}
