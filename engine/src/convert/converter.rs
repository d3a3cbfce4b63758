//! Converts batches from the types that a reader gives to those that a writer wants.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options, nullif, take};
use arrow::datatypes::{
    DataType, Field, Float32Type, Float64Type, Int64Type, Schema, SchemaRef, UInt64Type,
};

use super::calendar::DAY;
use super::cells::Nulls;
use super::clock::{Clock, Meaning, array_of, ticks_of, time_of_day};
use super::exact::{changed, lost_spelling};
use super::renderer::texts;
use super::unfold::Syntax;
use super::{Conventions, Rejects, TextParser, TextRenderer, type_name};
use crate::{DeclaredType, Error, Logical, Rejection, Result, Tag, Want};

/// Converts every batch of one schema.
#[derive(Debug)]
pub struct Converter {
    schema: SchemaRef,
    /// For each column, what is done to it in turn.
    routes: Vec<Vec<Step>>,
    conventions: Arc<Conventions>,
}

#[derive(Debug)]
enum Step {
    /// Arrow's cast. A value that it turns into null is rejected.
    Cast(DataType),
    /// Arrow's cast, where only the layout changes.
    Repack(DataType),
    Nulls(DataType),
    /// To a float, from `Int64` or `UInt64` if that is exact, and from `Float64` if in range.
    Float(DataType),
    Parse(Box<TextParser>),
    Render(TextRenderer),
    Unfold(Syntax, DataType),
    Temporal {
        from: Clock,
        to: Clock,
        data_type: DataType,
        is_exact: bool,
    },
    /// Rejects the numbers for which this does not hold, with what they would lose.
    Require(fn(f64) -> bool, &'static str),
    /// Rejects text that says more than the number which it would become.
    RequirePlainNumber {
        is_float: bool,
    },
}

impl Converter {
    /// Fails if a column can never become what is wanted of it.
    pub fn new(from: &SchemaRef, wants: &[Want], conventions: &Arc<Conventions>) -> Result<Self> {
        let is_ragged = matches!(&from.fields()[..], [only] if Tag::of(only) == Some(Tag::Fields));
        let wants = if is_ragged { &[Want::Any] } else { wants };
        if wants.len() != from.fields().len() {
            let (given, wanted) = (from.fields().len(), wants.len());
            let cause = format!("the reader gives {given} columns, but the writer takes {wanted}");
            return Err(Error::new(cause).help("make the two `column` lists equally long"));
        }
        let (mut fields, mut routes) = (Vec::new(), Vec::new());
        for (field, want) in from.fields().iter().zip(wants) {
            let (name, given) = (field.name(), field.data_type());
            let (field, steps) = match want {
                Want::Type(to) | Want::Exactly(to)
                    if to.is_nested()
                        && let Some(syntax) = Syntax::of(field) =>
                {
                    (
                        Arc::new(Field::new(name, to.clone(), true)),
                        vec![Step::Unfold(syntax, to.clone())],
                    )
                }
                // Whoever names the type of text wants it as no more than that.
                Want::Type(to) | Want::Exactly(to)
                    if to == given && Logical::of(field).is_some() =>
                {
                    (Arc::new(Logical::unmark(Field::clone(field))), vec![Step::Repack(to.clone())])
                }
                Want::Type(to) | Want::Exactly(to) if to != given => {
                    let is_exact = matches!(want, Want::Exactly(_));
                    let steps = route(given, Tag::of(field), to, is_exact, conventions)
                        .ok_or_else(|| no_route(field, to, conventions))?;
                    (Arc::new(Field::new(name, to.clone(), true)), steps)
                }
                _ => (field.clone(), Vec::new()),
            };
            fields.push(field);
            routes.push(steps);
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, from.metadata().clone()));
        Ok(Self { schema, routes, conventions: conventions.clone() })
    }

    /// The columns of the converted batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Whether it reads the JSON of a column as lists and structs.
    pub(crate) fn unfolds_json(&self, column: usize) -> bool {
        matches!(self.routes[column][..], [Step::Unfold(Syntax::Json, _)])
    }

    /// The same rows in the wanted types, and those that did not fit, which hold a null there.
    pub fn convert(&self, records: &RecordBatch) -> Result<(RecordBatch, Vec<Rejection>)> {
        let mut rejections = Vec::new();
        if self.routes.iter().all(Vec::is_empty) {
            return Ok((records.clone(), rejections));
        }
        let mut columns = records.columns().to_vec();
        for (column, (array, steps)) in columns.iter_mut().zip(&self.routes).enumerate() {
            for step in steps {
                *array = self.apply(step, array, &mut Rejects { column, list: &mut rejections })?;
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(records.num_rows()));
        Ok((RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?, rejections))
    }

    fn apply(&self, step: &Step, array: &ArrayRef, rejects: &mut Rejects<'_>) -> Result<ArrayRef> {
        match step {
            Step::Nulls(to) => Ok(new_null_array(to, array.len())),
            Step::Repack(to) => Ok(cast_with_options(
                array,
                to,
                &CastOptions { safe: false, ..Default::default() },
            )?),
            Step::Parse(parser) => {
                parser.parse(array.as_string::<i32>(), rejects.column, rejects.list)
            }
            Step::Render(renderer) => {
                Ok(Arc::new(renderer.render(array, rejects.column, rejects.list)?))
            }
            Step::Unfold(syntax, to) => syntax.unfold(array.as_string(), to, rejects),
            Step::Cast(to) => {
                let result = cast(array, to)?;
                self.reject_lost(
                    array,
                    &result,
                    &format!("does not fit {}", type_name(to)),
                    rejects,
                )?;
                Ok(result)
            }
            Step::Float(to) => {
                let result = cast(array, to)?;
                let result = nullif(&result, &changed_by_float(array, &result))?;
                self.reject_lost(
                    array,
                    &result,
                    &format!("cannot be held by {}", type_name(to)),
                    rejects,
                )?;
                Ok(result)
            }
            Step::Temporal { from, to, data_type, is_exact } => {
                self.temporal(array, (*from, *to), data_type, *is_exact, rejects)
            }
            Step::Require(holds, loss) => {
                let numbers = cast(array, &DataType::Float64)?;
                let fails =
                    BooleanArray::from_unary(numbers.as_primitive::<Float64Type>(), |n| !holds(n));
                let result = nullif(array, &fails)?;
                self.reject_lost(array, &result, &changed(loss), rejects)?;
                Ok(result)
            }
            Step::RequirePlainNumber { is_float } => {
                let texts = array.as_string::<i32>();
                let fails = BooleanBuffer::collect_bool(texts.len(), |row| {
                    let text = texts.value(row).as_bytes();
                    let loss = lost_spelling(text, *is_float).filter(|_| texts.is_valid(row));
                    if let Some(loss) = loss {
                        rejects.add(row, text, changed(loss));
                    }
                    loss.is_some()
                });
                Ok(nullif(array, &fails.into())?)
            }
        }
    }

    /// Rejects the values of `before` that are null in `after`.
    fn reject_lost(
        &self,
        before: &dyn Array,
        after: &dyn Array,
        why: &str,
        rejects: &mut Rejects<'_>,
    ) -> Result<()> {
        if after.null_count() == before.null_count() {
            return Ok(());
        }
        let lost = (0..before.len()).filter(|row| after.is_null(*row) && before.is_valid(*row));
        self.reject(before, lost.map(|row| (row, why)).collect(), rejects)
    }

    fn reject(
        &self,
        array: &dyn Array,
        rows: Vec<(usize, impl std::fmt::Display)>,
        to: &mut Rejects<'_>,
    ) -> Result<()> {
        let indices: UInt64Array = rows.iter().map(|(row, _)| *row as u64).collect();
        let values = texts(&take(array, &indices, None)?, &self.conventions);
        for ((row, why), value) in rows.into_iter().zip(values) {
            to.add(row, value.unwrap_or_default().as_bytes(), why);
        }
        Ok(())
    }

    fn temporal(
        &self,
        array: &dyn Array,
        (from, to): (Clock, Clock),
        data_type: &DataType,
        is_exact: bool,
        rejects: &mut Rejects<'_>,
    ) -> Result<ArrayRef> {
        let zone = self.conventions.zone();
        let convert = |ticks: i64| match (from.moment(ticks), from.has_no_date(), to.has_no_date())
        {
            (moment, false, true) => to.ticks(time_of_day(moment, zone)?, zone),
            (moment, true, false) if !(0..DAY).contains(&moment.seconds) => {
                Err("is not a time of day")
            }
            (moment, ..) => to.ticks(moment, zone),
        };
        let convert = |ticks: i64| -> Result<i64, Cow<'static, str>> {
            let converted = convert(ticks)?;
            match is_exact.then(|| to.loss(from.moment(ticks), converted, zone)).flatten() {
                Some(loss) => Err(changed(loss).into()),
                None => Ok(converted),
            }
        };
        let (mut failures, mut nulls) = (Vec::new(), Nulls::new(array.len()));
        let ticks = ticks_of(array);
        let converted = ticks.iter().enumerate().map(|(row, ticks)| {
            convert(*ticks).unwrap_or_else(|why| {
                if array.is_valid(row) {
                    failures.push((row, why));
                    nulls.set(row);
                }
                0
            })
        });
        let converted = converted.collect();
        self.reject(array, failures, rejects)?;
        array_of(data_type, converted, NullBuffer::union(array.nulls(), nulls.finish().as_ref()))
    }
}

/// The integers that `floats` does not hold exactly, or the doubles that left its range.
fn changed_by_float(source: &dyn Array, floats: &dyn Array) -> BooleanArray {
    let bits = match floats.data_type() {
        DataType::Float64 => f64::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    };
    let is_inexact = |n: u64| n.leading_zeros() + n.trailing_zeros() + bits < u64::BITS;
    match source.data_type() {
        DataType::Int64 => BooleanArray::from_unary(source.as_primitive::<Int64Type>(), |n| {
            is_inexact(n.unsigned_abs())
        }),
        DataType::UInt64 => {
            BooleanArray::from_unary(source.as_primitive::<UInt64Type>(), is_inexact)
        }
        _ => BooleanArray::from_binary(
            source.as_primitive::<Float64Type>(),
            floats.as_primitive::<Float32Type>(),
            |wide, narrow| {
                wide.is_finite() != narrow.is_finite() || (wide == 0.0) != (narrow == 0.0)
            },
        ),
    }
}

/// Whether a float reads back as `wide`, by its own worth or by its shortest text.
fn float_holds(wide: f64) -> bool {
    let narrow = wide as f32;
    f64::from(narrow) == wide
        || wide.is_nan()
        || zmij::Buffer::new().format(narrow).parse() == Ok(wide)
}

fn no_route(field: &Field, to: &DataType, conventions: &Arc<Conventions>) -> Error {
    let (name, given, tag) = (field.name(), field.data_type(), Tag::of(field));
    let help = match route(given, tag, to, false, conventions) {
        Some(_) => {
            "if the numbers are milliseconds since 1970, allow that with `--round` (in a job, `round`)"
        }
        None => "columns are matched by position: check their order and types",
    };
    let given = tag.map_or(type_name(given), |_| "a number".into());
    Error::new(format!("column `{name}`: {given} cannot be converted to {}", type_name(to)))
        .help(help)
}

/// The steps from one type to another, if there is a way. Exact ones reject what would change.
fn route(
    from: &DataType,
    tag: Option<Tag>,
    to: &DataType,
    is_exact: bool,
    conventions: &Arc<Conventions>,
) -> Option<Vec<Step>> {
    use DataType::*;
    let one = |step| Some(vec![step]);
    // Goes by way of `middle`, or takes `first` to get there.
    let then = |mut first: Vec<Step>, middle: &DataType, tag| {
        first.extend(route(middle, tag, to, is_exact, conventions)?);
        Some(first)
    };
    let via =
        |middle: &DataType| then(route(from, tag, middle, is_exact, conventions)?, middle, None);
    let requiring = |holds, loss, step| match is_exact {
        true => Some(vec![Step::Require(holds, loss), step]),
        false => one(step),
    };
    let temporal = |from, to, data_type| Step::Temporal { from, to, data_type, is_exact };
    let unpack = |plain: &DataType| then(vec![Step::Repack(plain.clone())], plain, tag);
    let ending = |plain: &DataType, last: Step| {
        Some(route(from, tag, plain, is_exact, conventions)?.into_iter().chain([last]).collect())
    };
    let parse = |declared: DeclaredType| {
        let want = if is_exact { Want::Exactly(to.clone()) } else { Want::Type(to.clone()) };
        let parser =
            TextParser::new("", &declared, None, &want, conventions).ok()?.exactly(is_exact);
        let parsed = parser.field().data_type().clone();
        then(vec![Step::Parse(Box::new(parser))], &parsed, None)
    };
    let is_whole = matches!(scale_of(from), Some((0, _))) || tag == Some(Tag::Integer);

    match (from, to, Clock::of(from), Clock::of(to)) {
        _ if from == to => Some(Vec::new()),
        (Null, ..) => one(Step::Nulls(to.clone())),
        (Dictionary(_, values), ..) => unpack(values),
        (RunEndEncoded(_, values), ..) => unpack(values.data_type()),
        (LargeUtf8 | Utf8View, ..) => unpack(&Utf8),
        (LargeBinary | BinaryView | FixedSizeBinary(_), ..) => unpack(&Binary),
        (Float16, ..) => unpack(&Float32),
        (_, Dictionary(_, values), ..) => ending(values, Step::Repack(to.clone())),
        (_, LargeUtf8 | Utf8View, ..) => ending(&Utf8, Step::Repack(to.clone())),
        (_, LargeBinary | BinaryView, ..) => ending(&Binary, Step::Repack(to.clone())),
        (_, FixedSizeBinary(_), ..) => ending(&Binary, Step::Cast(to.clone())),
        (_, Float16, ..) => None,
        (_, Utf8, ..) => one(Step::Render(TextRenderer::standard(conventions))),

        (Timestamp(unit, Some(_)), Timestamp(same, Some(_)), ..) if unit == same => {
            one(Step::Repack(to.clone()))
        }
        (.., Some(a), Some(b)) => match (a.meaning, b.meaning) {
            (Meaning::Date, _) if b.has_no_date() => None,
            (_, Meaning::Date) if a.has_no_date() => None,
            _ => one(temporal(a, b, to.clone())),
        },
        // A number does not say whether it counts seconds, milliseconds or days.
        (.., Some(_), None) if is_exact && to.is_numeric() => None,
        (.., None, Some(_)) if is_exact && is_whole => None,
        (.., Some(clock), None) if to.is_integer() => {
            then(vec![temporal(clock, Clock::EPOCH_MILLIS, Int64)], &Int64, None)
        }
        (Int64, _, _, Some(clock)) => one(temporal(Clock::EPOCH_MILLIS, clock, to.clone())),
        (.., Some(_)) if is_whole => via(&Int64),

        (Utf8, ..) if is_exact && tag.is_none() && to.is_numeric() => {
            let check = Step::RequirePlainNumber { is_float: to.is_floating() };
            then(vec![check], &Utf8, Some(Tag::Number))
        }
        (Utf8, Boolean | Float32 | Float64, ..) if is_whole => via(&Int64),
        (Utf8, ..) if to.is_numeric() && *to != Float32 => parse(DeclaredType::Double),
        (Utf8, ..) if tag.is_none() || *to == Float32 => parse(DeclaredType::Exact(to.clone())),
        (Boolean, Int8, ..) => one(Step::Cast(Int8)),
        (Boolean, ..) if to.is_numeric() => via(&Int8),
        (_, Boolean, ..) if from.is_integer() => {
            requiring(|n| n == 0.0 || n == 1.0, "would become true", Step::Cast(Boolean))
        }
        (_, Boolean, ..) if is_whole => via(&Int64),
        (Float64, Float32, ..) => {
            requiring(float_holds, "would lose digits in float", Step::Float(Float32))
        }
        (Int64 | UInt64, Float32 | Float64, ..) => one(Step::Float(to.clone())),
        (_, Float32 | Float64, ..) if from.is_integer() => via(&Int64),
        _ if from.is_numeric() && to.is_numeric() => match (scale_of(from), scale_of(to)) {
            (None, _) if to.is_integer() => {
                requiring(|n| n.fract() == 0.0, "is not a whole number", Step::Cast(to.clone()))
            }
            // Arrow fails, whatever the values, if the factor between the scales overflows.
            (Some((old, a)), Some((new, b)))
                if old.abs_diff(new) < a.min(b) && (old <= new || !is_exact) =>
            {
                // It also scales an integer without rounding.
                match from.is_integer() && new != 0 {
                    true => via(&Decimal128(20, 0)),
                    false => one(Step::Cast(to.clone())),
                }
            }
            // Between binary and decimal fractions, the shortest text is the value that was meant.
            _ => then(route(from, tag, &Utf8, false, conventions)?, &Utf8, Some(Tag::Number)),
        },
        _ if from.equals_datatype(to) => one(Step::Repack(to.clone())),
        _ => None,
    }
}

/// The scale of an integer or decimal type, and the digits that Arrow reckons with for it.
fn scale_of(data_type: &DataType) -> Option<(i8, u8)> {
    match *data_type {
        DataType::Decimal32(_, scale) => Some((scale, 9)),
        DataType::Decimal64(_, scale) => Some((scale, 18)),
        DataType::Decimal128(_, scale) => Some((scale, 38)),
        DataType::Decimal256(_, scale) => Some((scale, 76)),
        _ => data_type.is_integer().then_some((0, 38)),
    }
}
