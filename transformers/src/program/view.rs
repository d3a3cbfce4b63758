//! The two ways in which an expression can see an input column.
//!
//! Expressions are compiled against the reader's natural types. The reader may then deliver text, so
//! that a `double` keeps its digits for the writer, and a view is what bridges the two.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use datax_arrow_engine::convert::exact::REMEDY;
use datax_arrow_engine::convert::{Conventions, Converter, Zone};
use datax_arrow_engine::{Rejection, Result, Tag, Want};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum View {
    /// DataX's text of each value.
    Text,
    /// Its [`value_type`].
    Value,
    /// The same, but a row is dirty if its exact number would round in a float.
    Unrounded,
}

impl View {
    pub(super) fn data_type(self, field: &Field, zone: &Zone) -> DataType {
        if self == Self::Text { DataType::Utf8 } else { value_type(field, zone) }
    }
}

/// The type in which expressions work with a column.
pub(crate) fn value_type(field: &Field, zone: &Zone) -> DataType {
    match (field.data_type(), Tag::of(field)) {
        (_, Some(Tag::Integer)) => DataType::Decimal128(38, 0),
        (_, Some(Tag::Number | Tag::Decimal)) => DataType::Float64,
        // Arithmetic keeps the width of its operands, and a product soon needs over 18 digits.
        (DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale), _) => {
            DataType::Decimal128(*precision, *scale)
        }
        (DataType::Timestamp(unit, Some(_)), _) => {
            DataType::Timestamp(*unit, Some(arrow_zone(zone).into()))
        }
        (other, _) => other.clone(),
    }
}

pub(super) fn arrow_zone(zone: &Zone) -> String {
    let name = zone.to_string();
    name.strip_prefix("GMT").filter(|offset| offset.contains(':')).unwrap_or(&name).to_owned()
}

/// Turns a column, as it is delivered, into one type.
pub(super) struct Bridge {
    from: SchemaRef,
    converter: Converter,
    /// Text that stands in for another type has no empty value, only a missing one.
    empty_is_null: bool,
    /// What to do about a value that would change.
    remedy: &'static str,
}

impl Bridge {
    pub fn new(
        delivered: &Field,
        to: DataType,
        view: View,
        conventions: &Arc<Conventions>,
    ) -> Result<Self> {
        let is_plain_text =
            *delivered.data_type() == DataType::Utf8 && Tag::of(delivered).is_none();
        let empty_is_null = is_plain_text && to != DataType::Utf8;
        let from = Arc::new(Schema::new(vec![delivered.clone().with_nullable(true)]));
        // The type that such text stands in for was only guessed.
        let (want, remedy) = match view {
            _ if is_plain_text => (Want::Exactly(to), "; declare the column's type in the reader"),
            View::Unrounded => (Want::Exactly(to), "; cast the column to a DECIMAL, or to DOUBLE"),
            _ => (Want::Type(to), ""),
        };
        Ok(Self {
            converter: Converter::new(&from, &[want], conventions)?,
            from,
            empty_is_null,
            remedy,
        })
    }

    pub fn cross(&self, array: &ArrayRef) -> Result<(ArrayRef, Vec<Rejection>)> {
        let array = match self.empty_is_null {
            true => nullif(array, &eq(array, &StringArray::new_scalar(""))?)?,
            false => array.clone(),
        };
        let (converted, mut rejections) =
            self.converter.convert(&RecordBatch::try_new(self.from.clone(), vec![array])?)?;
        for Rejection { reason, .. } in &mut rejections {
            *reason = reason.replace(REMEDY, self.remedy);
        }
        Ok((converted.column(0).clone(), rejections))
    }
}

/// The rows with an instant that Arrow's kernels would put at the wrong hour of `zone`.
pub(super) fn beyond_zone_tables(array: &ArrayRef, zone: &Zone) -> Result<Vec<(usize, String)>> {
    let DataType::Timestamp(unit, Some(_)) = array.data_type() else { return Ok(Vec::new()) };
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let (ticks, mut rows) = (cast(array, &DataType::Int64)?, Vec::new());
    for (row, ticks) in ticks.as_primitive::<Int64Type>().iter().enumerate() {
        if ticks.is_some_and(|ticks| zone.differs_from_arrow(ticks / per_second)) {
            let reason = format!(
                "SQL functions do not know the summer time of {zone} after 2099; set `timeZone` to UTC"
            );
            rows.push((row, reason));
        }
    }
    Ok(rows)
}
