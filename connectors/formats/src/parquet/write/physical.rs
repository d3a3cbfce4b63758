//! How each Arrow type is stored: its Parquet type, and the encoder that writes it.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal64Type, Decimal128Type, DecimalType, Field,
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, Schema, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use datax_arrow_engine::{Error, Result};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use super::booleans::Booleans;
use super::column::{FlatColumn, Values};
use super::compatibility::Compatibility;
use super::group::{Column, Limits};
use super::key::Number;
use super::numbers::{Extract, Layout, Numbers};
use super::strings::Strings;
use crate::parquet::from_parquet;

/// The Parquet type of a nullable column.
pub(super) fn parquet_type(field: &Field, compatibility: Compatibility) -> Result<TypePtr> {
    let is_hive = compatibility == Compatibility::Hive;
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    let primitive = |physical| {
        let builder = Type::primitive_type_builder(field.name(), physical);
        builder.with_repetition(Repetition::OPTIONAL).with_id(id)
    };
    let stored = match *field.data_type() {
        DataType::Timestamp(..) if is_hive => primitive(Physical::INT96).build().map(Arc::new),
        DataType::Decimal64(precision, scale) | DataType::Decimal128(precision, scale) => {
            let builder = match precision {
                ..=9 if !is_hive => primitive(Physical::INT32),
                ..=18 if !is_hive => primitive(Physical::INT64),
                _ => primitive(Physical::FIXED_LEN_BYTE_ARRAY).with_length(fewest_bytes(precision)),
            };
            builder
                .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
                .with_precision(precision.into())
                .with_scale(scale.into())
                .build()
                .map(Arc::new)
        }
        // Coercing gives the parts of lists and maps their standard names.
        _ => ArrowSchemaConverter::new()
            .with_coerce_types(true)
            .convert(&Schema::new(vec![field.clone()]))
            .map(|schema| schema.root_schema().get_fields()[0].clone()),
    };
    stored.map_err(|error| from_parquet(error).at(format_args!("column `{}`", field.name())))
}

/// The bytes that hold every decimal of `precision` digits, with its sign.
fn fewest_bytes(precision: u8) -> i32 {
    (10u128.pow(precision.into()).ilog2() + 2).div_ceil(8) as i32
}

/// Our own encoder for the type, if there is one.
pub(super) fn flat_column(
    data_type: &DataType,
    leaf: ColumnDescPtr,
    limits: Limits,
) -> Option<Box<dyn Column>> {
    let physical = leaf.physical_type();
    let new = NewColumn { leaf, limits };
    Some(match data_type {
        DataType::Boolean => new.of(Booleans::default()),
        DataType::Utf8 => new.of(Strings::new(true)),
        DataType::Binary => new.of(Strings::new(false)),
        DataType::Int8 => new.numbers(widened::<Int8Type>),
        DataType::Int16 => new.numbers(widened::<Int16Type>),
        DataType::Int32 => new.numbers(native::<Int32Type>),
        DataType::Int64 => new.numbers(native::<Int64Type>),
        DataType::Float32 => new.numbers(native::<Float32Type>),
        DataType::Float64 => new.numbers(native::<Float64Type>),
        DataType::Date32 => new.numbers(native::<Date32Type>),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            new.timestamps(native::<TimestampMicrosecondType>, 1000)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            new.timestamps(native::<TimestampNanosecondType>, 1)
        }
        DataType::Decimal64(..) => match physical {
            Physical::INT32 => new.numbers(|array| {
                Ok(decimals::<Decimal64Type>(array)?.iter().map(|value| *value as i32).collect())
            }),
            Physical::INT64 => new.numbers(native::<Decimal64Type>),
            _ => new.numbers(decimals::<Decimal64Type>),
        },
        DataType::Decimal128(..) if physical == Physical::FIXED_LEN_BYTE_ARRAY => {
            new.numbers(decimals::<Decimal128Type>)
        }
        _ => return None,
    })
}

struct NewColumn {
    leaf: ColumnDescPtr,
    limits: Limits,
}

impl NewColumn {
    fn of(self, values: impl Values + 'static) -> Box<dyn Column> {
        Box::new(FlatColumn::new(values, self.leaf, self.limits))
    }

    fn numbers<T: Number>(self, extract: Extract<T>) -> Box<dyn Column> {
        let layout = match self.leaf.physical_type() {
            Physical::FIXED_LEN_BYTE_ARRAY => Layout::BigEndian(self.leaf.type_length() as usize),
            _ => Layout::Native,
        };
        let values = Numbers::new(extract, layout, self.limits.dictionary_bytes);
        self.of(values)
    }

    /// The values count ticks of `tick` nanoseconds.
    fn timestamps(self, extract: Extract<i64>, tick: i64) -> Box<dyn Column> {
        let is_int96 = self.leaf.physical_type() == Physical::INT96;
        let layout = if is_int96 { Layout::Int96(tick) } else { Layout::Native };
        let values = Numbers::new(extract, layout, self.limits.dictionary_bytes);
        self.of(values)
    }
}

fn native<T: ArrowPrimitiveType>(array: &dyn Array) -> Result<ScalarBuffer<T::Native>> {
    Ok(array.as_primitive::<T>().values().clone())
}

fn widened<T: ArrowPrimitiveType<Native: Into<i32>>>(
    array: &dyn Array,
) -> Result<ScalarBuffer<i32>> {
    Ok(array.as_primitive::<T>().values().iter().map(|value| (*value).into()).collect())
}

/// For decimals that are stored in fewer bytes than Arrow gives them. Arrow does not hold values to
/// their precision, and one beyond it would be cut.
fn decimals<T: DecimalType>(array: &dyn Array) -> Result<ScalarBuffer<T::Native>> {
    let array = array.as_primitive::<T>();
    let fits = |value: &T::Native| T::is_valid_decimal_precision(*value, array.precision());
    match array.values().iter().position(|value| !fits(value)) {
        None => Ok(array.values().clone()),
        Some(row) => {
            let (value, digits) = (array.value_as_string(row), array.precision());
            Err(Error::new(format!("{value} has more than the {digits} digits of its type"))
                .help("give the column a wider decimal type in the writer's `column`"))
        }
    }
}
