//! The columns of a typed file: their names, and types that hold their values and that every
//! warehouse reads.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit,
};
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{
    Batch, DeclaredType, Error, Input, JobContext, Logical, Result, Tag, WALL_CLOCK, Want, Wants,
    decimal_type, instant_type,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::ColumnList;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OutputColumns {
    /// The name and type of each column, by position. Without it, they are the source's.
    pub column: Vec<OutputColumn>,
    /// Whether UUIDs, JSON and arrays keep their types: true by default. If not, they are text.
    pub logical_types: Option<bool>,
}

/// One column of the file.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct OutputColumn {
    /// Its name. Without one, it keeps the source's.
    pub name: Option<String>,
    /// The type to convert it to. Without one, it keeps the source's.
    #[serde(rename = "type")]
    pub declared: Option<DeclaredType>,
    /// Whether the job left the digits of that type to us, so that it may round nothing.
    #[serde(skip)]
    pub is_assumed: bool,
}

impl ColumnList for OutputColumns {
    fn names(&self) -> Vec<Option<&str>> {
        self.column.iter().map(|column| column.name.as_deref().map(str::trim)).collect()
    }

    fn leave_out(&mut self, index: usize) {
        self.column.remove(index);
    }
}

impl OutputColumns {
    pub(super) fn name<'a>(&'a self, index: usize, field: &'a Field) -> &'a str {
        self.column
            .get(index)
            .and_then(|column| column.name.as_deref())
            .map_or(field.name(), str::trim)
    }

    /// Whether the job gives the column a type.
    pub(super) fn is_declared(&self, index: usize) -> bool {
        self.column.get(index).is_some_and(|column| column.declared.is_some())
    }

    /// The types to get the columns in. The engine converts, and rejects values that do not fit.
    pub(super) fn wanted(&self, offered: &Schema) -> Result<Vec<DataType>> {
        let (listed, width) = (self.column.len(), offered.fields().len());
        if listed != 0 && width != 0 && listed != width {
            return Err(Error::new(format!("it lists {listed} columns, but rows have {width}"))
                .key("column")
                .help("list one entry for each of the reader's columns, in the same order"));
        }
        let wanted = |(index, field): (usize, &FieldRef)| {
            let declared = self.column.get(index).and_then(|column| column.declared.as_ref());
            let unfolded = Logical::unfolded(field).filter(|_| self.keeps_logical_type(index));
            unfolded.unwrap_or_else(|| wanted(field, declared))
        };
        Ok(offered.fields().iter().enumerate().map(wanted).collect())
    }

    pub(super) fn keeps_logical_type(&self, index: usize) -> bool {
        self.logical_types != Some(false) && !self.is_declared(index)
    }

    /// The wish for the column at `index`, in one of the types that are [`Self::wanted`].
    pub(super) fn want(&self, index: usize, wanted: DataType) -> Want {
        match self.column.get(index).is_some_and(|column| column.is_assumed) {
            true => Want::Exactly(wanted),
            false => Want::Type(wanted),
        }
    }

    pub(super) fn wants(&self, wanted: Vec<DataType>) -> Wants {
        Wants::new(wanted.into_iter().enumerate().map(|(at, it)| self.want(at, it)).collect())
    }

    /// Hive, Spark and DuckDB ignore the letter case of names, and refuse or rename repeats.
    pub(super) fn check_names(&self, offered: &Schema) -> Result<()> {
        let mut seen = HashMap::new();
        for (index, field) in offered.fields().iter().enumerate() {
            let name = self.name(index, field);
            if let Some(earlier) = seen.insert(name.to_lowercase(), index) {
                let cause = format!("columns {earlier} and {index} are both named `{name}`");
                let error = Error::new(cause).key("column");
                return Err(error.help("give each column a name of its own in `column` (for `copy`, by `AS` in `--select`)"));
            }
        }
        Ok(())
    }

    /// The file's column for one that arrives as `wanted`.
    pub(super) fn stored(&self, index: usize, field: &Field, wanted: &DataType) -> Field {
        let stored = if is_spelt_out(wanted) { &DataType::Utf8 } else { wanted };
        let stored = Field::new(self.name(index, field), stored.clone(), true);
        match Logical::of(field) {
            Some(logical @ (Logical::Uuid | Logical::Json)) => logical.mark(stored),
            _ => stored,
        }
    }

    /// For a format that has every type, so that only names change.
    pub(super) fn naming(&self, arriving: &Schema) -> Storing {
        let named = |(index, field): (usize, &FieldRef)| {
            Field::clone(field).with_name(self.name(index, field)).with_nullable(true)
        };
        let fields: Vec<Field> = arriving.fields().iter().enumerate().map(named).collect();
        Storing { schema: Arc::new(Schema::new(fields)), renderers: Vec::new() }
    }

    pub(super) fn storing(&self, arriving: &Schema, job: &JobContext) -> Result<Storing> {
        if arriving.fields().is_empty() {
            return Err(Error::new(
                "a file of this format needs a column, and the reader gives none",
            ));
        }
        let (mut fields, mut renderers) = (Vec::new(), Vec::new());
        for (index, field) in arriving.fields().iter().enumerate() {
            fields.push(self.stored(index, field, field.data_type()));
            if is_spelt_out(field.data_type()) {
                let renderer = TextRenderer::new(field, None, job.conventions())?;
                renderers.push((index, renderer.with_fractions()));
            }
        }
        Ok(Storing { schema: Arc::new(Schema::new(fields)), renderers })
    }
}

/// Turns the batches that arrive into those that the file stores.
pub(super) struct Storing {
    pub schema: SchemaRef,
    /// The columns that are stored as text. The engine's own text would drop fractions of a second.
    renderers: Vec<(usize, TextRenderer)>,
}

impl Storing {
    pub fn convert(&self, batch: &Batch, input: &Input<'_>) -> Result<Batch> {
        let (mut columns, mut rejections) = (batch.records.columns().to_vec(), Vec::new());
        for (index, renderer) in &self.renderers {
            columns[*index] =
                Arc::new(renderer.render(&columns[*index], *index, &mut rejections)?);
        }
        let records = RecordBatch::try_new(self.schema.clone(), columns)?;
        input.reject(&Batch { records, origin: batch.origin.clone() }, rejections)
    }
}

/// The type that a column gets where nothing is declared for it.
pub fn natural_type(field: &Field) -> DataType {
    Logical::unfolded(field).unwrap_or_else(|| wanted(field, None))
}

fn wanted(field: &Field, declared: Option<&DeclaredType>) -> DataType {
    match (declared, Tag::of(field)) {
        (Some(DeclaredType::Exact(exact)), _) => exact.clone(),
        (Some(DeclaredType::Date), _) => DataType::Date32,
        (Some(DeclaredType::Timestamp), _) => match field.data_type() {
            timestamp @ DataType::Timestamp(..) => portable(timestamp),
            _ => WALL_CLOCK,
        },
        (Some(DeclaredType::Long), _) | (None, Some(Tag::Integer)) => DataType::Int64,
        (Some(DeclaredType::Double), _) | (None, Some(Tag::Number)) => DataType::Float64,
        (None, _) => portable(field.data_type()),
    }
}

/// Whether a type is stored as text, because Spark and Hive refuse or misread it.
pub(super) fn is_spelt_out(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Time32(_) | Time64(_) | Duration(_) | Interval(_))
}

pub fn portable(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(TimeUnit::Nanosecond, zone) => {
            Timestamp(TimeUnit::Nanosecond, zone.as_ref().map(|_| "UTC".into()))
        }
        Timestamp(_, None) => WALL_CLOCK,
        Timestamp(_, Some(_)) => instant_type(),
        Null | LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            // Files have no negative scale, and none above the precision.
            let precision = p.saturating_add(s.min(&0).unsigned_abs()).max(*s.max(&0) as u8);
            decimal_type(precision, *s.max(&0))
                .filter(|_| precision <= DECIMAL128_MAX_PRECISION)
                .unwrap_or(Utf8)
        }
        Dictionary(_, values) => portable(values),
        other => other.clone(),
    }
}
