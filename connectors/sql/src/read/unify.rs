//! One schema for tables or queries whose columns differ in type. No value is narrowed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::convert::{Conventions, Converter, TextRenderer};
use datax_arrow_engine::{Rejection, Result, Tag, WALL_CLOCK, Want, decimal_type};

/// A field that holds the values of both, under the name of the first. For a text target,
/// numbers become text at once, so that each keeps its own scale.
pub(super) fn common_field(first: &Field, other: &Field, want: &Want) -> Field {
    let named = |data_type| Field::new(first.name(), data_type, true);
    let is_number = |field: &Field| field.data_type().is_numeric() || Tag::of(field).is_some();
    match (first.data_type(), other.data_type()) {
        (a, b) if a == b && first.metadata() == other.metadata() => first.clone(),
        (_, DataType::Null) => first.clone(),
        (DataType::Null, _) => other.clone().with_name(first.name()),
        (a, b) if a.is_signed_integer() && b.is_signed_integer() => named(DataType::Int64),
        (a, b) if a.is_floating() && b.is_floating() => named(DataType::Float64),
        (DataType::Date32, b) | (b, DataType::Date32) if *b == WALL_CLOCK => named(WALL_CLOCK),
        (DataType::Binary, DataType::Utf8) | (DataType::Utf8, DataType::Binary) => {
            named(DataType::Binary)
        }
        (a, b) => match common_decimal(a, b).filter(|_| *want != Want::Text) {
            Some(decimal) => named(decimal),
            None if is_number(first) && is_number(other) => {
                Tag::Decimal.mark(named(DataType::Utf8))
            }
            None => named(DataType::Utf8),
        },
    }
}

fn common_decimal(a: &DataType, b: &DataType) -> Option<DataType> {
    let digits = |data_type: &DataType| match *data_type {
        DataType::Decimal64(p, s) | DataType::Decimal128(p, s) | DataType::Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => data_type.is_integer().then_some((20, 0)),
    };
    let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
    let scale = scale_a.max(scale_b);
    decimal_type((whole_a.max(whole_b) + i16::from(scale)).try_into().ok()?, scale)
}

/// Widens the batches of one query to the common schema.
pub(super) struct Widener {
    schema: SchemaRef,
    converter: Converter,
    /// For the columns that become text, which must keep the fractions of their seconds.
    renderers: Vec<(usize, TextRenderer)>,
}

impl Widener {
    pub fn new(from: &SchemaRef, to: &SchemaRef, conventions: &Arc<Conventions>) -> Result<Self> {
        let (mut wants, mut renderers) = (Vec::new(), Vec::new());
        for (index, (from, to)) in from.fields().iter().zip(to.fields()).enumerate() {
            if from.data_type().is_temporal() && *to.data_type() == DataType::Utf8 {
                renderers
                    .push((index, TextRenderer::new(from, None, conventions)?.with_fractions()));
                wants.push(Want::Any);
            } else {
                wants.push(Want::Type(to.data_type().clone()));
            }
        }
        Ok(Self {
            schema: to.clone(),
            converter: Converter::new(from, &wants, conventions)?,
            renderers,
        })
    }

    pub fn widen(
        &self,
        records: &RecordBatch,
        rejections: &mut Vec<Rejection>,
    ) -> Result<RecordBatch> {
        let (converted, more) = self.converter.convert(records)?;
        rejections.extend(more);
        let mut columns = converted.columns().to_vec();
        for (index, renderer) in &self.renderers {
            columns[*index] = Arc::new(renderer.render(&columns[*index], *index, rejections)?);
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
