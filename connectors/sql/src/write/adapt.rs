//! Turns the source's columns into what the table's columns accept.
//!
//! DataX hands the server text and lets it cast. The engine's conversions stand in for that, with
//! the differences that are particular to SQL: empty text is a null number, and an integer column
//! does not cut a fraction off. That holds for a table that the user declared. In any other, a value
//! arrives unchanged or its row is dirty.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use datax_arrow_engine::convert::{Conventions, Converter, TextParser, TextRenderer};
use datax_arrow_engine::{Batch, DeclaredType, Input, Logical, Rejection, Result, Tag, Want};

use super::narrowing;
use crate::connection::{Accepts, Narrowing, Screen, TargetColumn};
use crate::screening::to_nearest;

/// Holds any 64-bit integer, and 18 places to look for a fraction in.
const WITH_FRACTION: DataType = DataType::Decimal128(38, 18);

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub fit: Fit,
    pub empty_as_null: bool,
    pub rounds_to_integers: bool,
    pub fractions: Option<bool>,
}

/// What becomes of a value that its column can hold only changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    /// Its row is dirty.
    Exact,
    /// It is changed as the column's type says. Microseconds are the default, which nobody chose,
    /// so finer digits are still dirty.
    AsDeclared,
    /// It is changed, since the user has asked for that.
    Rounded,
}

/// What a reader should deliver for a column, so that little is left to do here.
pub(super) fn want(offered: &Field, accepts: &Accepts, fit: Fit) -> Want {
    let given = offered.data_type();
    match accepts {
        Accepts::Form(form) => form.want(),
        Accepts::Json
            if matches!(Logical::of(offered), Some(Logical::FromJson | Logical::Json)) =>
        {
            Want::Json
        }
        Accepts::Anything if fit == Fit::Exact && is_instant(given) => Want::Text,
        Accepts::Bits if fit != Fit::AsDeclared && given.is_integer() => Want::Number,
        Accepts::Anything | Accepts::Array { .. } | Accepts::Bits => Want::Any,
        Accepts::Moment(_) | Accepts::Octets => want(offered, &accepts.settled(offered), fit),
        // A file may spell bytes in its own way.
        Accepts::Type(DataType::Binary) => Want::Type(DataType::Binary),
        Accepts::Type(to) if fit == Fit::Rounded && is_finer(given, to) => Want::Any,
        // A reader would hold its values to the type that it has guessed, and round none.
        Accepts::Type(to) if fit == Fit::Rounded && to.is_numeric() && given.is_numeric() => {
            Want::Number
        }
        Accepts::Number if fit != Fit::AsDeclared => Want::Number,
        Accepts::Type(to) if fit == Fit::Exact && given != to && *to != DataType::Utf8 => {
            match given {
                DataType::Utf8 if to.is_numeric() => Want::Number,
                DataType::Utf8 => Want::Text,
                _ => Want::Exactly(to.clone()),
            }
        }
        Accepts::Type(to) if to.is_integer() && !given.is_integer() => Want::Text,
        Accepts::Type(to) if *given != DataType::Utf8 && *to != DataType::Utf8 => {
            Want::Type(to.clone())
        }
        _ => Want::Text,
    }
}

/// Lists as deep as those of `unfolded`, whose items are left for the server to parse.
fn list_of_text(unfolded: Option<DataType>, of_json: bool) -> DataType {
    let item = match unfolded {
        _ if of_json => Logical::Json.mark(Field::new_list_field(DataType::Utf8, true)),
        Some(DataType::List(item)) if matches!(item.data_type(), DataType::List(_)) => {
            Field::new_list_field(list_of_text(Some(item.data_type().clone()), false), true)
        }
        _ => Field::new_list_field(DataType::Utf8, true),
    };
    DataType::List(item.into())
}

fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

/// Whether `given` counts nanoseconds, where `to` is a time that does not.
fn is_finer(given: &DataType, to: &DataType) -> bool {
    let has_nanos = |data_type| in_microseconds(data_type).is_some();
    has_nanos(given) && to.is_temporal() && !has_nanos(to)
}

/// The same type in microseconds, if it counts nanoseconds.
fn in_microseconds(data_type: &DataType) -> Option<DataType> {
    use TimeUnit::{Microsecond, Nanosecond};
    match data_type {
        DataType::Timestamp(Nanosecond, zone) => {
            Some(DataType::Timestamp(Microsecond, zone.clone()))
        }
        DataType::Time64(Nanosecond) => Some(DataType::Time64(Microsecond)),
        DataType::Duration(Nanosecond) => Some(DataType::Duration(Microsecond)),
        _ => None,
    }
}

impl Accepts {
    /// The one type that it stands for, where that depends on what is `given`.
    pub(super) fn settled(&self, given: &Field) -> Self {
        use DataType::*;
        let is_epoch = given.data_type().is_numeric() || Tag::of(given).is_some();
        Self::Type(match (self, given.data_type()) {
            (Self::Moment(unit), given) if is_epoch || is_instant(given) => {
                Timestamp(*unit, Some("UTC".into()))
            }
            (Self::Moment(unit), _) => Timestamp(*unit, None),
            (Self::Octets, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => Binary,
            (Self::Octets, _) => Utf8,
            _ => return self.clone(),
        })
    }
}

pub(super) struct Adapter {
    /// The source's columns that are written, unless that is all.
    picks: Option<Vec<usize>>,
    schema: SchemaRef,
    routes: Vec<Vec<Step>>,
    /// For each column, the changes by the server that make a row dirty.
    narrowings: Vec<Narrowing>,
    screen: Screen,
    conventions: Arc<Conventions>,
}

enum Step {
    EmptyAsNull,
    /// Also `1`, `0`, `t`, `yes` and the like, as the servers take them.
    BooleanWords,
    Convert(SchemaRef, Converter),
    CheckNumber(Box<TextParser>),
    RequirePlainNumber,
    RefuseFractions,
    RoundToMicroseconds(DataType),
    Render(TextRenderer),
}

impl Adapter {
    pub fn new(
        from: &Schema,
        columns: &[TargetColumn],
        screen: Screen,
        rules: &[Rules],
        conventions: &Arc<Conventions>,
    ) -> Result<Self> {
        let (mut fields, mut routes, mut narrowings) = (Vec::new(), Vec::new(), Vec::new());
        for ((given, column), rules) in from.fields().iter().zip(columns).zip(rules) {
            let is_exact = rules.fit == Fit::Exact;
            let mut route = Route {
                field: given.as_ref().clone().with_name(&column.name),
                steps: Vec::new(),
                is_exact,
                conventions,
            };
            route.lead_to(&column.accepts, *rules)?;
            narrowings.push(if is_exact { column.narrowing.clone() } else { Narrowing::None });
            fields.push(route.field.with_nullable(true));
            routes.push(route.steps);
        }
        let (schema, conventions) = (Arc::new(Schema::new(fields)), conventions.clone());
        Ok(Self { picks: None, schema, routes, narrowings, screen, conventions })
    }

    /// For batches of which only these columns are those that it was made for.
    pub fn picking(self, picks: Option<Vec<usize>>) -> Self {
        Self { picks, ..self }
    }

    /// Counts the rows that cannot be sent as dirty. Gives the others as they came, for the reject
    /// file, and as the server takes them.
    pub fn sort_out(&self, mut source: Batch, input: &Input<'_>) -> Result<(Batch, RecordBatch)> {
        if let Some(picks) = &self.picks {
            source.records = source.records.project(picks)?;
        }
        let (sendable, rejections) = self.adapt(&source.records)?;
        // A dirty row should name the table's column, where the source may have only a position.
        let names = sendable.schema_ref().fields().iter().map(|field| field.name());
        source.records =
            RecordBatch::try_from_iter(names.zip(source.records.columns().iter().cloned()))?;
        let sendable =
            Batch { records: sendable, origin: source.origin.clone() }.without(&rejections)?;
        Ok((input.reject(&source, rejections)?, sendable.records))
    }

    /// Gives as many rows as it got.
    pub fn adapt(&self, records: &RecordBatch) -> Result<(RecordBatch, Vec<Rejection>)> {
        let mut rejections = Vec::new();
        let mut columns = records.columns().to_vec();
        for (index, (array, steps)) in columns.iter_mut().zip(&self.routes).enumerate() {
            for step in steps {
                *array = step.apply(array, index, &mut rejections)?;
            }
        }
        let (records, screened) =
            (self.screen)(RecordBatch::try_new(self.schema.clone(), columns.clone())?)?;
        rejections.extend(screened);
        for (index, narrowing) in self.narrowings.iter().enumerate() {
            // A screen may round, but only it spells a list as an array.
            let array = match narrowing {
                Narrowing::Elements(_) => records.column(index),
                _ => &columns[index],
            };
            narrowing::reject_changed(array, narrowing, &self.conventions, index, &mut rejections)?;
        }
        Ok((records, rejections))
    }
}

/// The steps so far, and the field that they end in.
struct Route<'a> {
    field: Field,
    steps: Vec<Step>,
    is_exact: bool,
    conventions: &'a Arc<Conventions>,
}

impl Route<'_> {
    fn lead_to(&mut self, accepts: &Accepts, rules: Rules) -> Result<()> {
        let given = self.field.data_type().clone();
        let is_text = given == DataType::Utf8 && Tag::of(&self.field).is_none();
        let is_numeric =
            matches!(accepts, Accepts::Type(to) if to.is_numeric()) || *accepts == Accepts::Number;
        if is_text && is_numeric && rules.empty_as_null {
            self.steps.push(Step::EmptyAsNull);
        }
        if matches!(accepts, Accepts::Type(to) if rules.fit == Fit::Rounded && is_finer(&given, to))
            && let Some(coarser) = in_microseconds(&given)
        {
            self.field.set_data_type(coarser.clone());
            self.steps.push(Step::RoundToMicroseconds(coarser));
        }
        let may_have_fraction = match Tag::of(&self.field) {
            Some(tag) => tag != Tag::Integer,
            None => is_text || (given.is_numeric() && !given.is_integer()),
        };
        match accepts {
            Accepts::Anything if self.is_exact && is_instant(&given) => self.render(Some(true)),
            Accepts::Array { of_json } if Logical::of(&self.field) == Some(Logical::Json) => {
                self.convert(&list_of_text(Logical::unfolded(&self.field), *of_json))
            }
            Accepts::Anything | Accepts::Array { .. } | Accepts::Bits | Accepts::Form(_) => Ok(()),
            Accepts::Literal | Accepts::Json => self.render(Some(true)),
            Accepts::Moment(_) | Accepts::Octets => {
                self.lead_to(&accepts.settled(&self.field), rules)
            }
            Accepts::Type(DataType::Utf8) => self.render(rules.fractions),
            Accepts::Type(DataType::Boolean) if is_text => {
                self.steps.push(Step::BooleanWords);
                self.convert(&DataType::Boolean)
            }
            Accepts::Type(to) if to.is_integer() && may_have_fraction && !self.is_exact => {
                if rules.rounds_to_integers {
                    self.convert(&DataType::Decimal128(20, 0))?;
                } else {
                    self.convert(&WITH_FRACTION)?;
                    self.steps.push(Step::RefuseFractions);
                }
                self.convert(to)
            }
            Accepts::Type(to) => self.convert(to),
            Accepts::Number => match given {
                _ if is_text => {
                    let parser = TextParser::new(
                        "",
                        &DeclaredType::Double,
                        None,
                        &Want::Text,
                        self.conventions,
                    )?;
                    if self.is_exact {
                        self.steps.push(Step::RequirePlainNumber);
                    }
                    self.steps.push(Step::CheckNumber(Box::new(parser)));
                    Ok(())
                }
                DataType::Utf8
                | DataType::Decimal64(..)
                | DataType::Decimal128(..)
                | DataType::Decimal256(..) => Ok(()),
                DataType::UInt64 => self.convert(&DataType::Decimal128(20, 0)),
                _ if may_have_fraction => self.render(None),
                _ => self.convert(&DataType::Int64),
            },
        }
    }

    fn convert(&mut self, to: &DataType) -> Result<()> {
        if self.field.data_type() != to {
            let from = Arc::new(Schema::new(vec![self.field.clone().with_nullable(true)]));
            let want =
                if self.is_exact { Want::Exactly(to.clone()) } else { Want::Type(to.clone()) };
            let converter = Converter::new(&from, &[want], self.conventions)?;
            self.field = converter.schema().field(0).clone();
            self.steps.push(Step::Convert(from, converter));
        }
        Ok(())
    }

    fn render(&mut self, fractions: Option<bool>) -> Result<()> {
        self.steps.push(Step::Render(
            TextRenderer::new(&self.field, None, self.conventions)?
                .fractions(fractions)
                .offsets(self.is_exact.then_some(true)),
        ));
        self.field = Field::new(self.field.name(), DataType::Utf8, true);
        Ok(())
    }
}

impl Step {
    fn apply(
        &self,
        array: &ArrayRef,
        column: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        match self {
            Self::EmptyAsNull => Ok(nullif(array, &eq(array, &StringArray::new_scalar(""))?)?),
            Self::BooleanWords => {
                let words = array.as_string::<i32>().iter().map(|word| word.map(boolean_word));
                Ok(Arc::new(words.collect::<StringArray>()))
            }
            Self::Convert(from, converter) => {
                let (converted, rejected) =
                    converter.convert(&RecordBatch::try_new(from.clone(), vec![array.clone()])?)?;
                rejections.extend(
                    rejected
                        .into_iter()
                        .map(|rejection| Rejection { column: Some(column), ..rejection }),
                );
                Ok(converted.column(0).clone())
            }
            Self::CheckNumber(parser) => parser.parse(array.as_string::<i32>(), column, rejections),
            Self::Render(renderer) => Ok(Arc::new(renderer.render(array, column, rejections)?)),
            Self::RequirePlainNumber => {
                narrowing::reject_respelt_numbers(array.as_string(), column, rejections);
                Ok(array.clone())
            }
            Self::RoundToMicroseconds(to) => {
                let (nanos, round) = (cast(array, &DataType::Int64)?, to_nearest(1000));
                let micros =
                    nanos.as_primitive::<Int64Type>().unary::<_, Int64Type>(|at| round(at) / 1000);
                Ok(cast(&micros, to)?)
            }
            Self::RefuseFractions => {
                let numbers = array.as_primitive::<Decimal128Type>();
                let has_fraction =
                    BooleanArray::from_unary(numbers, |number| number % 10_i128.pow(18) != 0);
                for row in has_fraction.values().set_indices().filter(|row| numbers.is_valid(*row))
                {
                    let number = numbers.value_as_string(row);
                    let reason = format!("{} is not a whole number", number.trim_end_matches('0'));
                    rejections.push(Rejection { row, column: Some(column), reason });
                }
                Ok(array.clone())
            }
        }
    }
}

fn boolean_word(word: &str) -> &str {
    let is_any = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word.trim()));
    match () {
        () if is_any(&["1", "t", "y", "yes", "on"]) => "true",
        () if is_any(&["0", "f", "n", "no", "off"]) => "false",
        () => word,
    }
}
