//! Writes a column of any type as DataX's text.

use std::sync::Arc;

use super::pattern::Iso;
use arrow::array::{
    Array, AsArray, BinaryArray, BooleanArray, RecordBatch, StringArray, UInt64Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::bytes::{ByteEncoding, push_base64, push_hex};
use super::calendar::DAY;
use super::cells::{as_text, into_text, rewrite_each, write_each};
use super::clock::{Clock, Meaning, OUT_OF_RANGE, ticks_of};
use super::digits::{push_elapsed, push_float, push_padded, push_scaled, push_wide};
use super::pattern::push_iso_offset;
use super::{Conventions, DatePattern, Rejects, json};
use crate::{Error, Rejection, Result, Tag};

/// Turns the values of one column into text.
#[derive(Clone, Debug)]
pub struct TextRenderer {
    date_format: Option<DatePattern>,
    fractions: Option<bool>,
    offsets: Option<bool>,
    bytes: ByteEncoding,
    conventions: Arc<Conventions>,
}

impl TextRenderer {
    /// A renderer for `field`. Without `date_format`, dates and times follow the job's formats.
    pub fn new(
        field: &Field,
        date_format: Option<&DatePattern>,
        conventions: &Arc<Conventions>,
    ) -> Result<Self> {
        let renderer = Self { date_format: date_format.cloned(), ..Self::standard(conventions) };
        let trial = arrow::array::new_empty_array(field.data_type());
        match renderer.render(&trial, 0, &mut Vec::new()) {
            Ok(_) => Ok(renderer),
            Err(error) => Err(error.at(format!("column `{}` has no text form", field.name()))),
        }
    }

    pub(super) fn standard(conventions: &Arc<Conventions>) -> Self {
        Self {
            date_format: None,
            fractions: None,
            offsets: None,
            bytes: ByteEncoding::Text,
            conventions: conventions.clone(),
        }
    }

    /// Keeps fractions of a second, even where the job's own formats would drop them.
    #[must_use]
    pub fn with_fractions(self) -> Self {
        self.fractions(Some(true))
    }

    /// Whether to keep fractions of a second. By default they are kept unless the job has set a
    /// format. A `date_format` is not affected.
    #[must_use]
    pub fn fractions(self, fractions: Option<bool>) -> Self {
        Self { fractions, ..self }
    }

    /// Whether instants end in their offset from UTC. By default only those do that would be
    /// ambiguous without it, unless the job has set a format. A `date_format` is not affected.
    #[must_use]
    pub fn offsets(self, offsets: Option<bool>) -> Self {
        Self { offsets, ..self }
    }

    /// How bytes are spelt.
    #[must_use]
    pub fn with_byte_encoding(self, bytes: ByteEncoding) -> Self {
        Self { bytes, ..self }
    }

    /// The text of each value. Nulls stay null, and so does a value that is rejected.
    pub fn render(
        &self,
        array: &dyn Array,
        column: usize,
        rejections: &mut Vec<Rejection>,
    ) -> Result<StringArray> {
        use DataType::*;
        let via = |plain: &DataType, rejections: &mut Vec<Rejection>| {
            self.render(&cast(array, plain)?, column, rejections)
        };
        match array.data_type() {
            Utf8 => Ok(array.as_string().clone()),
            Null | LargeUtf8 | Utf8View => via(&Utf8, rejections),
            Boolean => booleans(array.as_boolean()),
            Int8 | Int16 | UInt8 | UInt16 => via(&Int32, rejections),
            UInt32 => via(&Int64, rejections),
            Float16 => via(&Float32, rejections),
            LargeBinary | BinaryView | FixedSizeBinary(_) => via(&Binary, rejections),
            Dictionary(_, values) => via(values, rejections),
            RunEndEncoded(_, values) => via(values.data_type(), rejections),
            Int32 => each::<Int32Type>(array, |out, n| push_scaled(out, n.into(), 0)),
            Int64 => each::<Int64Type>(array, |out, n| push_scaled(out, n, 0)),
            UInt64 => each::<UInt64Type>(array, |out, n| push_padded(out, n, 1)),
            Float32 => each::<Float32Type>(array, push_float),
            Float64 => each::<Float64Type>(array, push_float),
            &Decimal32(_, s) => {
                each::<Decimal32Type>(array, |out, n| push_scaled(out, n.into(), s))
            }
            &Decimal64(_, s) => each::<Decimal64Type>(array, |out, n| push_scaled(out, n, s)),
            &Decimal128(_, s) => each::<Decimal128Type>(array, |out, n| match i64::try_from(n) {
                Ok(n) => push_scaled(out, n, s),
                Err(_) => push_wide(out, n, s),
            }),
            &Decimal256(_, s) => each::<Decimal256Type>(array, |out, n| match n.to_i128() {
                Some(n) => push_wide(out, n, s),
                None => push_wide(out, n, s),
            }),
            Binary => self.bytes(array.as_binary(), &mut Rejects { column, list: rejections }),
            other => match Clock::of(other) {
                Some(clock) => {
                    self.temporal(clock, array, &mut Rejects { column, list: rejections })
                }
                None if json::is_nested(other) => json::render(array, &self.conventions),
                None => displayed(array),
            },
        }
    }

    fn bytes(&self, array: &BinaryArray, rejects: &mut Rejects<'_>) -> Result<StringArray> {
        let push = match self.bytes {
            ByteEncoding::Text => return self.decoded(array, rejects),
            ByteEncoding::Base64 => push_base64,
            ByteEncoding::Hex => push_hex,
        };
        into_text(write_each(array.len(), array.nulls(), 16, |row, out| {
            push(array.value(row), out);
            true
        })?)
    }

    fn decoded(&self, array: &BinaryArray, rejects: &mut Rejects<'_>) -> Result<StringArray> {
        let charset = self.conventions.charset;
        if let Some(text) = charset.is_utf8().then(|| as_text(array)).flatten() {
            return Ok(text);
        }
        into_text(rewrite_each(array, rejects, |bytes, out| {
            let text = charset.text_of(bytes).ok_or_else(|| {
                format!("is not {charset} text; a text writer takes it with `byteEncoding` base64")
            });
            text.map(|text| out.extend_from_slice(text.as_bytes()))
        })?)
    }

    fn temporal(
        &self,
        clock: Clock,
        array: &dyn Array,
        to: &mut Rejects<'_>,
    ) -> Result<StringArray> {
        let Conventions { datetime, date, time, declared, .. } = &*self.conventions;
        let (pattern, is_declared) = match clock.meaning {
            Meaning::Date => (date, true),
            Meaning::TimeOfDay | Meaning::Elapsed => (time, declared.time),
            _ => (datetime, declared.datetime),
        };
        let pattern = self.date_format.as_ref().unwrap_or(pattern);
        let keeps_fractions = self.fractions.unwrap_or(!is_declared);
        let fractions = keeps_fractions && self.date_format.is_none();
        let offsets = match self.date_format.is_some() || pattern.has_zone() {
            true => Some(false),
            false => self.offsets.or(is_declared.then_some(false)),
        };
        let (ticks, zone, shows_zone) =
            (ticks_of(array), self.conventions.zone(), pattern.has_zone());
        let usual_size =
            if clock.meaning == Meaning::Date { 10 } else { 19 + 7 * usize::from(fractions) };
        if *array.data_type() == DataType::Date32 && pattern.iso() == Some(Iso::Date) {
            return into_text(write_each(array.len(), array.nulls(), usual_size, |row, out| {
                pattern.print_day(ticks[row], out);
                true
            })?);
        }
        into_text(write_each(array.len(), array.nulls(), usual_size, |row, out| {
            let moment = clock.moment(ticks[row]);
            if clock.meaning == Meaning::Elapsed
                || (clock.meaning == Meaning::TimeOfDay && !(0..DAY).contains(&moment.seconds))
            {
                push_elapsed(out, moment, keeps_fractions);
                return true;
            }
            let Some(mut moment) = zone.localise(moment) else {
                to.add(row, ticks[row].to_string().as_bytes(), OUT_OF_RANGE);
                return false;
            };
            if shows_zone && moment.offset.is_none() {
                // In a skipped hour, the offset from before the clocks moved.
                let earlier = || zone.offset_for(moment.seconds.saturating_sub(DAY));
                moment.offset = zone.offset_for(moment.seconds).or_else(earlier);
            }
            pattern.print(moment, fractions, out);
            if let Some(offset) = moment.offset
                && offsets.unwrap_or_else(|| zone.repeats(moment.seconds))
            {
                push_iso_offset(out, offset);
            }
            true
        })?)
    }
}

#[inline(always)]
fn each<T: ArrowPrimitiveType>(
    array: &dyn Array,
    push: impl Fn(&mut Vec<u8>, T::Native),
) -> Result<StringArray> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    let usual_size = if T::DATA_TYPE.is_floating() { 18 } else { 8 };
    into_text(write_each(values.len(), array.nulls(), usual_size, |row, out| {
        push(out, values[row]);
        true
    })?)
}

fn booleans(array: &BooleanArray) -> Result<StringArray> {
    into_text(write_each(array.len(), array.nulls(), 5, |row, out| {
        let value = array.value(row);
        out.extend_from_slice([b"false", b"true "][usize::from(value)]);
        out.truncate(out.len() - usize::from(value));
        true
    })?)
}

/// Arrow's own text, for the types that DataX lacks: intervals and unions.
fn displayed(array: &dyn Array) -> Result<StringArray> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
    let nulls = array.logical_nulls();
    let text = |row| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| formatter.value(row).try_to_string()).transpose().map_err(Error::from)
    };
    (0..array.len()).map(text).collect()
}

/// The values of `rows` as text, for people to read. Fractions of a second are kept, bytes that
/// are not text are shown in hexadecimal, and a row that is one list of fields is spread out.
pub fn row_texts(
    records: &RecordBatch,
    rows: &[usize],
    conventions: &Arc<Conventions>,
) -> Vec<Vec<Option<String>>> {
    let is_ragged = |field: &FieldRef| Tag::of(field) == Some(Tag::Fields);
    if let ([field], [column]) = (&records.schema_ref().fields()[..], records.columns())
        && let Some(lists) = column.as_list_opt::<i32>().filter(|_| is_ragged(field))
    {
        return rows.iter().map(|row| texts(&lists.value(*row), conventions)).collect();
    }
    let indices: UInt64Array = rows.iter().map(|row| *row as u64).collect();
    let mut table = vec![Vec::with_capacity(records.num_columns()); rows.len()];
    for column in records.columns() {
        let texts = take(column, &indices, None).map(|taken| texts(&taken, conventions));
        let mut texts = texts.unwrap_or_default().into_iter();
        table.iter_mut().for_each(|row| row.push(texts.next().flatten()));
    }
    table
}

/// As [`row_texts`], for one whole column.
pub(super) fn texts(array: &dyn Array, conventions: &Arc<Conventions>) -> Vec<Option<String>> {
    let mut rejections = Vec::new();
    let renderer = TextRenderer::standard(conventions).with_fractions();
    let mut texts: Vec<_> = match renderer.render(array, 0, &mut rejections) {
        Ok(texts) => texts.iter().map(|text| text.map(str::to_owned)).collect(),
        Err(error) => return vec![Some(format!("<{}>", error.message())); array.len()],
    };
    for Rejection { row, reason, .. } in rejections {
        let raw = displayed(&array.slice(row, 1)).map(|text| text.value(0).to_owned());
        let prefix = if array.data_type().is_temporal() { "" } else { "0x" };
        texts[row] = Some(raw.map_or(reason, |raw| format!("{prefix}{raw}")));
    }
    texts
}
