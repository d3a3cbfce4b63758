//! Spells out each value for the server, and rejects those that it would change without a warning.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::*;
use datax_arrow_engine::convert::{Conventions, TextRenderer};
use datax_arrow_engine::{Rejection, Result, WALL_CLOCK, Want, instant_type};
use datax_arrow_sql::connection::{Accepts, Form, Keeps, Narrowing};
use datax_arrow_sql::geometry;
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;

use super::types::Kind;

const DAY: i64 = 86_400_000_000;
/// From 0000-01-01 to 9999-12-31, in days since 1970.
const DATES: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;

/// A column that is written.
#[derive(Clone)]
pub(super) struct Slot {
    pub kind: Kind,
    pub keeps: Keeps,
    /// The microseconds between two times that it can tell apart.
    step: i64,
    /// Of a `VARCHAR`, which drops spaces past its end.
    most_characters: Option<usize>,
    is_required: bool,
    /// Whether it is `AUTO_INCREMENT`.
    pub is_counted: bool,
}

impl Slot {
    pub fn new(column: &Column, is_described_well: bool, form: Option<Form>) -> Self {
        let kind = Kind::of(column).in_form(&form.map_or(Want::Any, Form::want));
        let digits = if is_described_well { column.decimals().min(6) } else { 6 };
        let is_varying =
            kind == Kind::Text && column.column_type() == ColumnType::MYSQL_TYPE_VAR_STRING;
        let keeps = match kind {
            Kind::Text if column.column_type() == ColumnType::MYSQL_TYPE_STRING => Keeps::Unpadded,
            Kind::Json => Keeps::Json,
            // MariaDB has no negative zero.
            Kind::Number(DataType::Float32 | DataType::Float64) => Keeps::Number(None),
            _ => Keeps::All,
        };
        Self {
            kind,
            keeps,
            step: 10_i64.pow(6 - u32::from(digits)),
            // The length is in the bytes that utf8mb4 could need.
            most_characters: (is_varying && is_described_well)
                .then(|| column.column_length() as usize / 4),
            is_counted: column.flags().contains(ColumnFlags::AUTO_INCREMENT_FLAG),
            is_required: column.flags().contains(ColumnFlags::NOT_NULL_FLAG),
        }
    }

    pub fn accepts(&self) -> Accepts {
        match self.kind {
            Kind::Timestamp => Accepts::Moment(arrow::datatypes::TimeUnit::Microsecond),
            Kind::DateText | Kind::TimestampOrZero => Accepts::Form(Form::Native),
            Kind::Wkb => Accepts::Form(Form::Wkb),
            Kind::Decimal(DataType::Utf8) => Accepts::Number,
            Kind::Json => Accepts::Json,
            Kind::Null => Accepts::Literal,
            _ => Accepts::Type(self.kind.data_type()),
        }
    }

    /// `declared` is its type as `SHOW COLUMNS` gives it, such as `double(8,2) unsigned`.
    pub fn narrowing(&self, declared: &str) -> Narrowing {
        let (name, rest) = declared.split_once('(').unwrap_or((declared, ""));
        let arguments = rest.rsplit_once(')').map_or("", |(arguments, _)| arguments);
        match (&self.kind, name) {
            (Kind::DateTime | Kind::Timestamp | Kind::Time, _) => {
                Narrowing::SecondDigits(6 - self.step.ilog10())
            }
            (Kind::Json, _) => Narrowing::Json { has_doubles: true },
            (_, "float" | "double") => {
                let places = arguments.split_once(',').and_then(|(_, places)| places.parse().ok());
                places.map_or(Narrowing::None, Narrowing::Places)
            }
            (_, "char") => Narrowing::Trimmed,
            (_, "tinytext") => Narrowing::Length(0xFF),
            (_, "text") => Narrowing::Length(0xFFFF),
            (_, "binary") => arguments.parse().map_or(Narrowing::None, Narrowing::FixedBytes),
            (_, "enum") => labels(arguments).map_or(Narrowing::None, Narrowing::Enum),
            (_, "set") => labels(arguments).map_or(Narrowing::None, Narrowing::Set),
            _ => Narrowing::None,
        }
    }

    /// The values as text, or as bytes for a binary column. An instant is still in UTC.
    fn spell(&self, array: &ArrayRef, reject: &mut dyn FnMut(usize, String)) -> Result<ArrayRef> {
        if matches!(self.kind, Kind::Timestamp | Kind::TimestampOrZero) && self.is_required {
            let nulls = (0..array.len()).filter(|row| array.is_null(*row));
            nulls.for_each(|row| reject(row, "the column cannot be null".to_owned()));
        }
        const YEARS: &str = "is not in the years 0 to 9999";
        Ok(match array.data_type() {
            DataType::Boolean => cast(array, &DataType::Int32)?,
            // The server reads a double and narrows it, which the shortest text may not survive.
            DataType::Float32 | DataType::Float64 => {
                let doubles = cast(array, &DataType::Float64)?;
                check::<Float64Type>(
                    &doubles,
                    f64::is_finite,
                    "is no number that MySQL has",
                    reject,
                );
                doubles
            }
            DataType::Int16 if self.kind == Kind::Year => {
                let is_year = |year| year == 0 || (1901..=2155).contains(&year);
                check::<Int16Type>(array, is_year, "is not a year from 1901 to 2155", reject);
                array.clone()
            }
            DataType::Date32 => {
                check::<Date32Type>(array, |days| DATES.contains(&days.into()), YEARS, reject);
                array.clone()
            }
            DataType::Timestamp(..) => {
                let is_date = |at: i64| DATES.contains(&at.div_euclid(DAY));
                check::<TimestampMicrosecondType>(array, is_date, YEARS, reject);
                let moments = array.as_primitive::<TimestampMicrosecondType>();
                Arc::new(moments.unary::<_, TimestampMicrosecondType>(|at| self.rounded(at)))
            }
            DataType::Duration(_) => {
                let times = array.as_primitive::<DurationMicrosecondType>();
                let rounded = |time: i64| time.signum() * self.rounded(time.saturating_abs());
                Arc::new(times.unary::<_, DurationMicrosecondType>(rounded))
            }
            DataType::Utf8 => {
                self.check_lengths(array, reject);
                array.clone()
            }
            _ => array.clone(),
        })
    }

    /// MySQL rounds a fraction that is too long, but MariaDB cuts it off.
    fn rounded(&self, micros: i64) -> i64 {
        micros.saturating_add(self.step / 2).div_euclid(self.step).saturating_mul(self.step)
    }

    fn check_lengths(&self, array: &ArrayRef, reject: &mut dyn FnMut(usize, String)) {
        let (Some(most), texts) = (self.most_characters, array.as_string::<i32>()) else { return };
        for (row, _) in texts.offsets().lengths().enumerate().filter(|(_, bytes)| *bytes > most) {
            let text = texts.value(row);
            if texts.is_valid(row) && text.chars().count() > most {
                reject(row, format!("{:?} is too long for varchar({most})", format!("{text:.60}")));
            }
        }
    }
}

/// The labels in `'a','it''s'`. `None` if the server may have shown one inexactly: it escapes some
/// characters, and puts `?` for others.
fn labels(list: &str) -> Option<Vec<String>> {
    static LABEL: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new("'((?:[^']|'')*)'").expect("the pattern is valid")
    });
    let labels = LABEL.captures_iter(list).map(|label| label[1].replace("''", "'"));
    (!list.contains(['\\', '?'])).then(|| labels.collect())
}

fn check<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    is_fine: impl Fn(T::Native) -> bool,
    predicate: &str,
    reject: &mut dyn FnMut(usize, String),
) {
    let values = array.as_primitive::<T>().values().iter().enumerate();
    for (row, _) in values.filter(|(row, value)| !is_fine(**value) && array.is_valid(*row)) {
        let text = arrow::util::display::array_value_to_string(array, row);
        reject(row, format!("{} {predicate}", text.as_deref().unwrap_or("the value")));
    }
}

/// Gives columns of text or bytes. Instants pass as they are, since their text depends on the session.
pub(super) fn screen(
    slots: &[Slot],
    records: &RecordBatch,
) -> Result<(RecordBatch, Vec<Rejection>)> {
    let (mut columns, mut rejections) = (Vec::new(), Vec::new());
    for (index, (slot, array)) in slots.iter().zip(records.columns()).enumerate() {
        let reject =
            &mut |row, reason| rejections.push(Rejection { row, column: Some(index), reason });
        let checked = slot.spell(array, reject)?;
        let spelt = match array.data_type() {
            DataType::Binary if slot.kind == Kind::Wkb => Arc::new(geometry::convert(
                checked.as_binary(),
                geometry::mysql_from_wkb,
                index,
                &mut rejections,
            )),
            DataType::Binary => checked,
            DataType::Timestamp(_, Some(_)) => cast(&checked, &instant_type())?,
            _ => text_of(&checked, index, &mut rejections)?,
        };
        columns.push((records.schema_ref().field(index).name(), spelt, true));
    }
    Ok((RecordBatch::try_from_iter_with_nullable(columns)?, rejections))
}

/// Instants as the clocks show them that are `offset` microseconds ahead of UTC.
pub(super) fn wall_clock_text(instants: &ArrayRef, offset: i64, kind: &Kind) -> Result<ArrayRef> {
    let instants = instants.as_primitive::<TimestampMicrosecondType>();
    let shifted = instants.unary::<_, TimestampMicrosecondType>(|at| at.saturating_add(offset));
    let texts = text_of(&shifted.with_data_type(WALL_CLOCK), 0, &mut Vec::new())?;
    if *kind != Kind::TimestampOrZero {
        return Ok(texts);
    }
    let is_zero = BooleanArray::from_unary(instants, |at| at == 0);
    Ok(zip(&is_zero, &StringArray::new_scalar("0000-00-00"), &texts)?)
}

/// In the standard formats, whichever the job has for its own text.
fn text_of(array: &dyn Array, column: usize, rejections: &mut Vec<Rejection>) -> Result<ArrayRef> {
    static RENDERER: std::sync::LazyLock<Result<TextRenderer>> = std::sync::LazyLock::new(|| {
        let any = Field::new("", DataType::Utf8, true);
        Ok(TextRenderer::new(&any, None, &Arc::new(Conventions::default()))?.with_fractions())
    });
    Ok(Arc::new(RENDERER.as_ref().map_err(Clone::clone)?.render(array, column, rejections)?))
}
