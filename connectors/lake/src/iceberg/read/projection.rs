//! Finds a table's columns in one of its files, by their ids, whatever has been renamed, added or
//! widened since that was written.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int32Array,
    Int64Array, ListArray, MapArray, RecordBatch, StringArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datax_arrow_engine::convert::{Conventions, Converter};
use datax_arrow_engine::{Error, Result, Want};
use datax_arrow_formats::uuids;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::Deserialize;
use serde_json::Value as Json;

use super::FileScan;
use crate::iceberg::spec::{Column, Metadata, Transform, Type, Value};

/// The ids of the columns in files that have none, by their names.
#[derive(Default, Deserialize)]
pub(super) struct NameMapping(Vec<Mapped>);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapped {
    field_id: Option<i32>,
    names: Vec<String>,
    #[serde(default)]
    fields: NameMapping,
}

impl NameMapping {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        serde_json::from_str(metadata.property("schema.name-mapping.default").unwrap_or("[]"))
            .map_err(|error| Error::new(error).at("the table's name mapping"))
    }
}

/// A column of a file, or a part of one.
struct Stored {
    id: Option<i32>,
    parts: Vec<Stored>,
}

impl Stored {
    fn new(field: &Field, name: &str, mapping: Option<&NameMapping>) -> Self {
        let mapped = mapping
            .and_then(|it| it.0.iter().find(|it| it.names.iter().any(|known| known == name)));
        let part = |field: &Field, name: &str| Self::new(field, name, mapped.map(|it| &it.fields));
        let parts = match field.data_type() {
            DataType::Struct(members) => members.iter().map(|it| part(it, it.name())).collect(),
            DataType::List(element) => vec![part(element, "element")],
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                pair.iter().zip(["key", "value"]).map(|(field, name)| part(field, name)).collect()
            }
            _ => Vec::new(),
        };
        let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
        Self { id: id.or(mapped.and_then(|it| it.field_id)), parts }
    }
}

pub(super) struct Projection<'a> {
    /// The positions of the file's columns that are read, in rising order.
    pub needed: Vec<usize>,
    stored: Vec<Stored>,
    columns: &'a [Column],
    scan: &'a FileScan,
    /// For each field of the partition, the column that it is a copy of.
    copied: Vec<Option<i32>>,
}

impl<'a> Projection<'a> {
    pub fn new(
        layout: &Fields,
        mapping: &NameMapping,
        columns: &'a [Column],
        (scan, metadata): (&'a FileScan, &Metadata),
    ) -> Result<Self> {
        let mut stored: Vec<Stored> =
            layout.iter().map(|it| Stored::new(it, it.name(), Some(mapping))).collect();
        if stored.iter().all(|column| column.id.is_none()) {
            return Err(Error::new(
                "its columns have no ids, and the table does not map their names",
            )
            .help("set the table's property `schema.name-mapping.default`"));
        }
        let is_needed = |stored: &Stored| columns.iter().any(|column| Some(column.id) == stored.id);
        let needed = (0..stored.len()).filter(|at| is_needed(&stored[*at])).collect();
        stored.retain(is_needed);
        let fields = metadata.spec_with(scan.spec_id)?.fields.iter();
        let copied = fields
            .map(|it| (it.transform == Transform::Identity).then_some(it.source_id))
            .collect();
        Ok(Self { needed, stored, columns, scan, copied })
    }

    /// `records` have the [`Self::needed`] columns.
    pub fn apply(&self, records: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.members(self.columns, (records.columns(), &self.stored), records.num_rows())
    }

    fn members(
        &self,
        columns: &[Column],
        (arrays, stored): (&[ArrayRef], &[Stored]),
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let member = |column: &Column| {
            let found = arrays.iter().zip(stored).find(|(_, stored)| stored.id == Some(column.id));
            let array = match found {
                Some((array, stored)) => self.project(array, stored, column),
                None => self.absent(column, rows),
            };
            array.map_err(|error| error.at(format_args!("column `{}`", column.name)))
        };
        columns.iter().map(member).collect()
    }

    fn project(&self, array: &ArrayRef, stored: &Stored, column: &Column) -> Result<ArrayRef> {
        let (field, nulls) = (column.field(), array.nulls().cloned());
        Ok(match (field.data_type(), array.data_type(), column.kind.parts(), &stored.parts[..]) {
            (DataType::Struct(fields), DataType::Struct(_), members, parts) => {
                let arrays =
                    self.members(members, (array.as_struct().columns(), parts), array.len())?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    arrays,
                    nulls,
                    array.len(),
                )?)
            }
            (DataType::List(item), DataType::List(_), [element], [stored]) => {
                let list = array.as_list::<i32>();
                let items = self.project(list.values(), stored, element)?;
                Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?)
            }
            (DataType::Map(entry, _), DataType::Map(..), [key, value], [keys, values])
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let map = array.as_map();
                let pair = vec![
                    self.project(map.keys(), keys, key)?,
                    self.project(map.values(), values, value)?,
                ];
                let entries = StructArray::try_new(fields.clone(), pair, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    map.offsets().clone(),
                    entries,
                    nulls,
                    false,
                )?)
            }
            (DataType::Utf8, DataType::FixedSizeBinary(16), ..) if column.kind == Type::Uuid => {
                uuids::to_text(array.as_fixed_size_binary())
            }
            (to, from, ..) if keeps_values(from, to) => strictly(array, to)?,
            (_, from, ..) => {
                return Err(Error::new(format!(
                    "the file has it as {from}, and the table as {}",
                    column.kind
                )));
            }
        })
    }

    /// The values of a column that the file does not have.
    fn absent(&self, column: &Column, rows: usize) -> Result<ArrayRef> {
        let copied =
            self.copied.iter().zip(&self.scan.partition).find(|(id, _)| **id == Some(column.id));
        let one = match (copied, column.other.get("initial-default")) {
            (Some((_, Some(value))), _) => array_of(value, column)?,
            (None, Some(default)) if !default.is_null() => default_of(default, column)?,
            _ => return Ok(new_null_array(column.field().data_type(), rows)),
        };
        Ok(take(&one, &UInt32Array::from_value(0, rows), None)?)
    }
}

/// Whether a cast either fails or changes no value.
fn keeps_values(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let scale = |of: &DataType| match of {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Some(*scale)
        }
        _ => None,
    };
    match (from, to) {
        (Null, _) | (Float32, Float64) | (Date32, Timestamp(..)) => true,
        (Utf8 | Binary | FixedSizeBinary(_), Utf8 | Binary) => true,
        (Timestamp(unit, _), Timestamp(finer, _)) => unit <= finer,
        (Time32(_), Time64(TimeUnit::Microsecond)) => true,
        _ => {
            from == to
                || (from.is_integer() && to.is_integer())
                || (scale(from).is_some() && scale(from) == scale(to))
        }
    }
}

fn strictly(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn array_of(value: &Value<'_>, column: &Column) -> Result<ArrayRef> {
    let array: ArrayRef = match (value, &column.kind) {
        (Value::Whole(whole), Type::Decimal(digits, scale)) => {
            Arc::new(Decimal128Array::from(vec![*whole]).with_precision_and_scale(*digits, *scale)?)
        }
        (Value::Whole(whole), Type::Boolean) => Arc::new(BooleanArray::from(vec![*whole != 0])),
        (Value::Whole(whole), Type::Date) => Arc::new(Int32Array::from(vec![*whole as i32])),
        (Value::Whole(whole), _) => Arc::new(Int64Array::from(vec![*whole as i64])),
        (Value::Float(float), _) => Arc::new(Float64Array::from(vec![*float])),
        (Value::Bytes(bytes), Type::Uuid) if let Ok(uuid) = uuid::Uuid::from_slice(bytes) => {
            Arc::new(StringArray::from(vec![uuid.to_string()]))
        }
        (Value::Bytes(bytes), _) => Arc::new(BinaryArray::from_vec(vec![bytes])),
    };
    strictly(&array, column.field().data_type())
}

fn default_of(default: &Json, column: &Column) -> Result<ArrayRef> {
    if column.kind.is_nested() || *column.field().data_type() == DataType::Binary {
        return Err(Error::new(format!("a default of the type {} cannot be read", column.kind))
            .help("have an engine rewrite the table's files"));
    }
    let text = default.as_str().map_or_else(|| default.to_string(), str::to_owned);
    parse_constant(&text, column, &Arc::default())
}

/// An array of one value of `column`, which `text` must name exactly.
pub(super) fn parse_constant(
    text: &str,
    column: &Column,
    conventions: &Arc<Conventions>,
) -> Result<ArrayRef> {
    let array: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let (records, to) =
        (RecordBatch::try_from_iter([(&column.name, array)])?, column.field().data_type().clone());
    let want = if column.kind.is_floating() { Want::Type(to) } else { Want::Exactly(to) };
    let (records, rejections) =
        Converter::new(records.schema_ref(), &[want], conventions)?.convert(&records)?;
    match rejections.into_iter().next() {
        Some(rejection) => Err(Error::new(rejection.reason)
            .help(format!("`{}` has the type {}", column.name, column.kind))),
        None => Ok(records.column(0).clone()),
    }
}
