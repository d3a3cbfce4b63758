//! Turns the source's columns into what the table's columns accept.
//!
//! DataX hands the server text and lets it cast. The engine's conversions stand in for that, with
//! the differences that are particular to SQL: empty text is a null number, and an integer column
//! does not cut a fraction off.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Decimal128Type, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::{Conventions, Converter, TextParser, TextRenderer};
use datax_arrow_engine::{Batch, DeclaredType, Input, Rejection, Result, Tag, Want};

use crate::dialect::{Accepts, Screen, TargetColumn};

/// Holds any 64-bit integer, and 18 places to look for a fraction in.
const WITH_FRACTION: DataType = DataType::Decimal128(38, 18);

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub empty_as_null: bool,
    pub rounds_to_integers: bool,
    pub fractions: Option<bool>,
}

/// What a reader should deliver for a column, so that little is left to do here.
pub(super) fn want(offered: &Field, accepts: &Accepts) -> Want {
    let given = offered.data_type();
    match accepts {
        Accepts::Anything => Want::Any,
        Accepts::Moment(_) | Accepts::Octets => want(offered, &accepts.settled(offered)),
        Accepts::Type(to) if to.is_integer() && !given.is_integer() => Want::Text,
        Accepts::Type(to) if *given != DataType::Utf8 && *to != DataType::Utf8 => {
            Want::Type(to.clone())
        }
        _ => Want::Text,
    }
}

impl Accepts {
    /// The one type that it stands for, where that depends on what is `given`.
    pub(super) fn settled(&self, given: &Field) -> Self {
        use DataType::*;
        let is_epoch = given.data_type().is_numeric() || Tag::of(given).is_some();
        Self::Type(match (self, given.data_type()) {
            (Self::Moment(unit), given) if is_epoch || matches!(given, Timestamp(_, Some(_))) => {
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
    screen: Screen,
}

enum Step {
    EmptyAsNull,
    /// Also `1`, `0`, `t`, `yes` and the like, as the servers take them.
    BooleanWords,
    Convert(SchemaRef, Converter),
    CheckNumber(Box<TextParser>),
    RefuseFractions,
    Render(TextRenderer),
}

impl Adapter {
    pub fn new(
        from: &Schema,
        columns: &[TargetColumn],
        screen: Screen,
        rules: Rules,
        conventions: &Arc<Conventions>,
    ) -> Result<Self> {
        let (mut fields, mut routes) = (Vec::new(), Vec::new());
        for (given, column) in from.fields().iter().zip(columns) {
            let mut route = Route {
                field: given.as_ref().clone().with_name(&column.name),
                steps: Vec::new(),
                conventions,
            };
            route.lead_to(&column.accepts, rules)?;
            fields.push(route.field.with_nullable(true));
            routes.push(route.steps);
        }
        Ok(Self { picks: None, schema: Arc::new(Schema::new(fields)), routes, screen })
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
            (self.screen)(RecordBatch::try_new(self.schema.clone(), columns)?)?;
        rejections.extend(screened);
        Ok((records, rejections))
    }
}

/// The steps so far, and the field that they end in.
struct Route<'a> {
    field: Field,
    steps: Vec<Step>,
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
        let may_have_fraction = match Tag::of(&self.field) {
            Some(tag) => tag != Tag::Integer,
            None => is_text || (given.is_numeric() && !given.is_integer()),
        };
        match accepts {
            Accepts::Anything => Ok(()),
            Accepts::Literal => self.render(Some(true)),
            Accepts::Moment(_) | Accepts::Octets => {
                self.lead_to(&accepts.settled(&self.field), rules)
            }
            Accepts::Type(DataType::Utf8) => self.render(rules.fractions),
            Accepts::Type(DataType::Boolean) if is_text => {
                self.steps.push(Step::BooleanWords);
                self.convert(&DataType::Boolean)
            }
            Accepts::Type(to) if to.is_integer() && may_have_fraction => {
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
            let converter = Converter::new(&from, &[Want::Type(to.clone())], self.conventions)?;
            self.field = converter.schema().field(0).clone();
            self.steps.push(Step::Convert(from, converter));
        }
        Ok(())
    }

    fn render(&mut self, fractions: Option<bool>) -> Result<()> {
        self.steps.push(Step::Render(
            TextRenderer::new(&self.field, None, self.conventions)?.fractions(fractions),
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
