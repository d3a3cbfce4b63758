//! Parses a column of text once, straight into the type that its target wants.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};

use super::bytes::{ByteEncoding, decode_base64, decode_hex};
use super::calendar::{DAY, Moment};
use super::cells::{Cells, as_text, gather, into_text, primitive_array, read_each, rewrite_each};
use super::clock::{Clock, array_of, time_of_day};
use super::exact::changed;
use super::number::null_hint;
use super::numeric::{self, Exact, Excess};
use super::pattern::Iso;
use super::spelling::{Mismatch, any_date, elapsed};
use super::{Conventions, DatePattern, Rejects, swar, type_name};
use crate::{DeclaredType, Error, Rejection, Result, Tag, Want};

/// Turns text cells into the values of one column.
#[derive(Clone, Debug)]
pub struct TextParser {
    field: Field,
    kind: Kind,
    format: Option<DatePattern>,
    point: u8,
    bytes: ByteEncoding,
    /// Whether a float or a time that would change is rejected.
    is_exact: bool,
    conventions: Arc<Conventions>,
}

#[derive(Clone, Debug)]
enum Kind {
    Text,
    Bytes,
    Boolean,
    Exact(Exact),
    Float,
    Double,
    IntegerText,
    NumberText,
    Temporal(Clock),
}

impl TextParser {
    /// A parser for a column that the job declares as `declared`. Its type is the wanted one where
    /// parsing straight into that gives the same values as converting afterwards, or better ones.
    pub fn new(
        name: &str,
        declared: &DeclaredType,
        format: Option<&DatePattern>,
        want: &Want,
        conventions: &Arc<Conventions>,
    ) -> Result<Self> {
        use DataType::*;
        let field = |data_type: &DataType| Field::new(name, data_type.clone(), true);
        let exact = |data_type: &DataType, excess| {
            Exact::new(data_type, excess).map(|exact| (field(data_type), Kind::Exact(exact)))
        };
        let natural = |data_type: &DataType, excess| {
            let kind = match data_type {
                Utf8 => Kind::Text,
                Binary => Kind::Bytes,
                Boolean => Kind::Boolean,
                Float32 => Kind::Float,
                Float64 => Kind::Double,
                _ if data_type.is_integer() => return exact(data_type, excess),
                _ if data_type.is_numeric() => return exact(data_type, Excess::Round),
                _ => Kind::Temporal(Clock::of(data_type)?),
            };
            Some((field(data_type), kind))
        };
        let chosen = match (declared, want) {
            (
                DeclaredType::Long,
                Want::Text | Want::Number | Want::Type(Utf8 | LargeUtf8 | Utf8View),
            ) => Some((Tag::Integer.mark(field(&Utf8)), Kind::IntegerText)),
            (DeclaredType::Long, Want::Type(wanted)) => {
                exact(wanted, Excess::Cut).or_else(|| exact(&Int64, Excess::Cut))
            }
            (DeclaredType::Long, Want::Any | Want::Native | Want::Wkb | Want::Json) => {
                exact(&Int64, Excess::Cut)
            }
            (DeclaredType::Long, Want::Exactly(_)) => {
                Some((Tag::Integer.mark(field(&Utf8)), Kind::IntegerText))
            }
            (DeclaredType::Double, Want::Exactly(wanted)) if wanted.is_numeric() => {
                exact(wanted, Excess::Keep).or_else(|| natural(&Float64, Excess::Cut))
            }
            (DeclaredType::Double, Want::Any | Want::Type(Float16 | Float32)) => {
                natural(&Float64, Excess::Cut)
            }
            (DeclaredType::Double, Want::Type(wanted)) if wanted.is_numeric() => {
                natural(wanted, Excess::Cut)
            }
            (DeclaredType::Double, _) => Some((Tag::Number.mark(field(&Utf8)), Kind::NumberText)),
            (DeclaredType::Date, Want::Any | Want::Type(Date32) | Want::Exactly(Date32))
                if format.is_some_and(|format| !format.has_time() && !format.has_zone()) =>
            {
                natural(&Date32, Excess::Reject)
            }
            (DeclaredType::Date | DeclaredType::Timestamp, _) => {
                natural(&timestamp_type(format, want), Excess::Reject)
            }
            (DeclaredType::Exact(data_type), _) => natural(data_type, Excess::Reject),
        };
        let (field, kind) = chosen.ok_or_else(|| {
            let data_type = match (declared, want) {
                (DeclaredType::Exact(to), _) | (_, Want::Type(to)) => type_name(to),
                _ => format!("{declared:?}"),
            };
            Error::new(format!("column `{name}`: text cannot be read as {data_type}"))
        })?;
        let (format, conventions) = (format.cloned(), conventions.clone());
        let is_exact = matches!(want, Want::Exactly(_)) && matches!(kind, Kind::Temporal(_));
        let bytes = ByteEncoding::Text;
        Ok(Self { field, kind, format, point: b'.', bytes, is_exact, conventions })
    }

    /// Also rejects what a declared float would round.
    pub(super) fn exactly(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }

    /// How the text of a column of bytes stands for them.
    #[must_use]
    pub fn with_byte_encoding(self, bytes: ByteEncoding) -> Self {
        Self { bytes, ..self }
    }

    /// The column that it makes.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// Whether numbers are written `1,5`. A point in a number is then rejected.
    #[must_use]
    pub fn with_decimal_comma(self, decimal_comma: bool) -> Self {
        Self { point: if decimal_comma { b',' } else { b'.' }, ..self }
    }

    /// One value for each cell. A cell that is rejected, as being in `column`, gives a null.
    pub fn parse<C: Cells>(
        &self,
        cells: &C,
        column: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        let rejects = &mut Rejects { column, list: rejections };
        match &self.kind {
            Kind::Text => Ok(Arc::new(text(cells, rejects)?)),
            Kind::Bytes => self.bytes(&text(cells, rejects)?, rejects),
            Kind::Boolean => Ok(Arc::new(booleans(cells, rejects))),
            Kind::Exact(exact) => exact.parse(cells, self.point, rejects),
            Kind::Float if self.is_exact => {
                numeric::unrounded::<f32, C>(cells, &DataType::Float32, rejects)
            }
            Kind::Double if self.is_exact => {
                numeric::unrounded::<f64, C>(cells, &DataType::Float64, rejects)
            }
            Kind::Float => numeric::floats(cells, self.point, rejects),
            Kind::Double => numeric::doubles(cells, self.point, rejects),
            Kind::IntegerText => numeric::integer_text(cells, self.point, rejects),
            Kind::NumberText => numeric::number_text(cells, self.point, rejects),
            Kind::Temporal(clock) => self.temporal(*clock, cells, rejects),
        }
    }

    fn bytes(&self, text: &StringArray, rejects: &mut Rejects<'_>) -> Result<ArrayRef> {
        let charset = self.conventions.charset;
        if charset.is_utf8() && self.bytes == ByteEncoding::Text {
            return Ok(Arc::new(arrow::array::BinaryArray::from(text.clone())));
        }
        Ok(Arc::new(rewrite_each(text, rejects, |text, out| match self.bytes {
            ByteEncoding::Base64 => decode_base64(text, out),
            ByteEncoding::Hex if ByteEncoding::is_hex(text) => {
                decode_hex(text, out);
                Ok(())
            }
            _ => {
                let encoded = charset.encode(&String::from_utf8_lossy(text), out);
                encoded.map_err(|lacking| format!("holds {lacking:?}, which {charset} lacks"))
            }
        })?))
    }

    #[inline(never)]
    fn temporal<C: Cells>(
        &self,
        clock: Clock,
        cells: &C,
        to: &mut Rejects<'_>,
    ) -> Result<ArrayRef> {
        // Which ISO spellings the patterns in force are known to read as ISO does.
        let (takes_date, separators) = match self.format.as_ref().map(DatePattern::iso) {
            _ if clock.has_no_date() => (false, None),
            None if self.conventions.is_iso() => (true, Some([b' ', b'T'])),
            Some(Some(Iso::Date)) => (true, None),
            Some(Some(Iso::DateTime(separator))) => (false, Some([separator; 2])),
            _ => (false, None),
        };
        let data_type = self.field.data_type();
        if *data_type == DataType::Date32 && takes_date {
            let fast = |bytes: &[u8], span: Range<usize>| {
                let text: &[u8; 10] = bytes.get(span)?.try_into().ok()?;
                swar::iso_date(text).map(|days| days as i32)
            };
            let exact = |text: &[u8]| self.ticks(clock, text).map(|days| days as i32);
            let (days, nulls) = read_each(cells, to, fast, &exact);
            return primitive_array(data_type, days, nulls);
        }
        let is_wall_clock = *data_type == crate::WALL_CLOCK;
        let fast = |bytes: &[u8], span: Range<usize>| {
            let text = bytes.get(span)?;
            let moment = match text.get(10) {
                None if takes_date => {
                    Moment { seconds: swar::iso_date(text)? * DAY, ..Moment::default() }
                }
                Some(byte) if separators?.contains(byte) => swar::iso_date_time(text)?,
                _ => return None,
            };
            match is_wall_clock && moment.nanos % 1_000 == 0 {
                true => Some(moment.seconds * 1_000_000 + i64::from(moment.nanos / 1_000)),
                false => self.count(clock, moment, moment).ok(),
            }
        };
        let (ticks, nulls) = read_each(cells, to, fast, &|text| self.ticks(clock, text));
        array_of(data_type, ticks, nulls)
    }

    fn ticks(&self, clock: Clock, text: &[u8]) -> Result<i64, String> {
        let zone = self.conventions.zone();
        let may_be_elapsed = clock.has_no_date() && self.format.is_none();
        if let Some(moment) = may_be_elapsed.then(|| elapsed(text)).flatten() {
            return self.count(clock, moment, moment);
        }
        let moment = match &self.format {
            Some(format) => format.parse_declared(text),
            None => any_date(text, &self.conventions),
        };
        let moment = moment.map_err(|mismatch| self.explain(mismatch, text))?;
        let part = if clock.has_no_date() { time_of_day(moment, zone)? } else { moment };
        self.count(clock, part, moment)
    }

    /// The number for `part`, which is what the column keeps of `whole`.
    #[inline]
    fn count(&self, clock: Clock, part: Moment, whole: Moment) -> Result<i64, String> {
        let zone = self.conventions.zone();
        let ticks = clock.ticks(part, zone)?;
        match self.is_exact.then(|| clock.loss(whole, ticks, zone)).flatten() {
            Some(loss) => Err(changed(loss)),
            None => Ok(ticks),
        }
    }

    fn explain(&self, mismatch: Mismatch, text: &[u8]) -> String {
        match (mismatch, &self.format, null_hint(text)) {
            (Mismatch::Impossible, ..) => "is a date or time that does not exist".into(),
            (Mismatch::Trailing, Some(format), _) => {
                format!(
                    "goes on after the end of the `format` {format}; extend it, or leave it out"
                )
            }
            (_, Some(format), hint) => format!("does not match the `format` {format}{hint}"),
            (Mismatch::YearLast, ..) => "may start with the day or the month; say which in the \
                column's `format`, such as dd/MM/yyyy or MM/dd/yyyy"
                .into(),
            (_, None, "") => "is not a date; if it is one, give the column a `format`".into(),
            (_, None, hint) => format!("is not a date{hint}"),
        }
    }
}

/// Text with an offset goes straight to a wanted instant, since a wall clock between the two would
/// lose the hour that is repeated each autumn.
fn timestamp_type(format: Option<&DatePattern>, want: &Want) -> DataType {
    let (unit, wants_instant) = match want.data_type() {
        Some(DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
            (TimeUnit::Nanosecond, zone.is_some())
        }
        Some(DataType::Timestamp(_, zone)) => (TimeUnit::Microsecond, zone.is_some()),
        _ => (TimeUnit::Microsecond, false),
    };
    let is_instant = wants_instant || format.is_some_and(DatePattern::has_zone);
    DataType::Timestamp(unit, is_instant.then(|| "UTC".into()))
}

fn text<C: Cells>(cells: &C, rejects: &mut Rejects<'_>) -> Result<StringArray> {
    let copy = gather(cells)?;
    if let Some(text) = as_text(&copy) {
        return Ok(text);
    }
    into_text(rewrite_each(&copy, rejects, |text, out| match str::from_utf8(text) {
        Ok(_) => {
            out.extend_from_slice(text);
            Ok(())
        }
        Err(_) => Err("is not text in the reader's `encoding`; if the file is GBK, say so".into()),
    })?)
}

fn booleans<C: Cells>(cells: &C, rejects: &mut Rejects<'_>) -> BooleanArray {
    let fast = |bytes: &[u8], span: Range<usize>| match &bytes[span] {
        text if text.eq_ignore_ascii_case(b"true") => Some(true),
        text => text.eq_ignore_ascii_case(b"false").then_some(false),
    };
    let (values, nulls) = read_each(cells, rejects, fast, &|text| {
        let hint = match text {
            b"0" | b"1" => "; declare it as `long`, which a boolean target takes",
            _ => null_hint(text),
        };
        Err(format!("is neither true nor false{hint}"))
    });
    BooleanArray::new(values.into(), nulls)
}
