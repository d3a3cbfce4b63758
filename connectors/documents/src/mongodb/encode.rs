//! Writes columns as the elements of BSON documents.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMillisecondType,
};
use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{Bson, Decimal128, RawDocumentBuf};
use datax_arrow_engine::convert::{Conventions, TextRenderer};
use datax_arrow_engine::{Error, Rejection, Result, Tag, Want};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::collection::Column;
use crate::splitter::Splitter;

/// What a column becomes.
#[derive(Clone)]
pub(super) enum Form {
    /// What is nearest to the source's type.
    Natural,
    Int,
    Long,
    Double,
    Decimal,
    Boolean,
    Date,
    /// A date that the job has not declared, and that may therefore cut no digit off.
    ExactDate(TimeUnit),
    Bytes,
    Text,
    ObjectId,
    Json,
    Array(Splitter, Box<Form>),
}

impl Form {
    pub fn of(column: &Column) -> Result<Self> {
        match (column.kind.as_str(), &column.splitter) {
            ("array", Some(splitter)) => {
                let item = Self::named(&column.itemtype.to_lowercase())
                    .map_err(|error| error.key("itemtype"))?;
                Ok(Self::Array(
                    Splitter::new(splitter).map_err(|error| error.key("splitter"))?,
                    Box::new(item),
                ))
            }
            (name, _) => Self::named(name).map_err(|error| error.key("type")),
        }
    }

    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "" => Self::Natural,
            "int" | "integer" => Self::Int,
            "long" => Self::Long,
            "double" => Self::Double,
            "decimal" | "decimal128" => Self::Decimal,
            "bool" | "boolean" => Self::Boolean,
            "date" => Self::Date,
            "bytes" => Self::Bytes,
            "string" => Self::Text,
            "objectid" => Self::ObjectId,
            "json" | "document" | "array" => Self::Json,
            _ => {
                let known = [
                    "string", "int", "long", "double", "decimal", "bool", "date", "bytes",
                    "objectid", "json", "array",
                ];
                return Err(Error::new(format!("no type `{name}`"))
                    .help(datax_arrow_engine::suggest(name, known)));
            }
        })
    }

    /// The same, with the natural form of `offered` named.
    pub fn settled(&self, offered: &Field) -> Self {
        use DataType::*;
        match (self, offered.data_type(), Tag::of(offered)) {
            (Self::Natural, Int8 | Int16 | Int32 | UInt8 | UInt16, _) => Self::Int,
            (Self::Natural, Int64 | UInt32 | UInt64, _) => Self::Long,
            (Self::Natural, real, _) if real.is_floating() => Self::Double,
            (Self::Natural, exact, tag) if exact.is_decimal() || tag.is_some() => Self::Decimal,
            (Self::Natural, Boolean, _) => Self::Boolean,
            (
                Self::Natural,
                Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), _),
                _,
            ) => Self::ExactDate(*unit),
            (Self::Natural, Date32 | Date64 | Timestamp(..), _) => Self::Date,
            (Self::Natural, Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => {
                Self::Bytes
            }
            (Self::Natural, nested, _) if nested.is_nested() => Self::Json,
            (Self::Natural, ..) => Self::Text,
            _ => self.clone(),
        }
    }

    pub fn want(&self) -> Want {
        Want::Type(match self {
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
            Self::ExactDate(unit) => DataType::Timestamp(*unit, Some("UTC".into())),
            Self::Bytes => DataType::Binary,
            _ => return Want::Text,
        })
    }

    /// Turns what [`Self::want`] has brought into what [`Self::push`] takes.
    pub fn prepare(
        &self,
        array: &ArrayRef,
        field: &Field,
        column: usize,
        conventions: &Arc<Conventions>,
        rejections: &mut Vec<Rejection>,
    ) -> Result<ArrayRef> {
        Ok(match (self, array.data_type()) {
            (
                Self::Decimal,
                DataType::Decimal64(digits, scale) | DataType::Decimal128(digits @ ..=34, scale),
            ) => cast(array, &DataType::Decimal128(*digits, *scale))?,
            (Self::ExactDate(unit), _) => whole_millis(array, *unit, column, rejections)?,
            _ if self.want() == Want::Text => Arc::new(
                TextRenderer::new(field, None, conventions)?
                    .with_fractions()
                    .render(array, column, rejections)?,
            ),
            _ => array.clone(),
        })
    }

    /// Appends the element `key` with the value at `row`, or says why it cannot.
    pub fn push(
        &self,
        key: &str,
        array: &dyn Array,
        row: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut put = |kind, bytes: &[u8]| {
            start(kind, key, out);
            out.extend_from_slice(bytes);
        };
        match array.data_type() {
            _ if array.is_null(row) => put(ElementType::Null, &[]),
            DataType::Int32 => {
                put(ElementType::Int32, &array.as_primitive::<Int32Type>().value(row).to_le_bytes())
            }
            DataType::Int64 => {
                put(ElementType::Int64, &array.as_primitive::<Int64Type>().value(row).to_le_bytes())
            }
            DataType::Float64 => put(
                ElementType::Double,
                &array.as_primitive::<Float64Type>().value(row).to_le_bytes(),
            ),
            DataType::Boolean => put(ElementType::Boolean, &[array.as_boolean().value(row).into()]),
            DataType::Timestamp(..) => put(
                ElementType::DateTime,
                &array.as_primitive::<TimestampMillisecondType>().value(row).to_le_bytes(),
            ),
            DataType::Decimal128(_, scale) => put(
                ElementType::Decimal128,
                &decimal(array.as_primitive::<Decimal128Type>().value(row), *scale),
            ),
            DataType::Binary => push_bytes(key, array.as_binary::<i32>().value(row), out),
            _ => return self.push_text(key, array.as_string::<i32>().value(row), out),
        }
        Ok(())
    }

    fn push_text(&self, key: &str, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
        let mut put = |kind, bytes: Option<&[u8]>, what: &str| {
            start(kind, key, out);
            bytes
                .map(|bytes| out.extend_from_slice(bytes))
                .ok_or_else(|| format!("`{text:.60}` is not {what}"))
        };
        fn bytes<const N: usize>(bytes: &Option<[u8; N]>) -> Option<&[u8]> {
            bytes.as_ref().map(|bytes| &bytes[..])
        }
        let number = text.trim();
        match self {
            Self::Int => {
                put(ElementType::Int32, bytes(&number.parse().ok().map(i32::to_le_bytes)), "an int")
            }
            Self::Long => {
                put(ElementType::Int64, bytes(&number.parse().ok().map(i64::to_le_bytes)), "a long")
            }
            Self::Double => put(
                ElementType::Double,
                bytes(&number.parse().ok().map(f64::to_le_bytes)),
                "a number",
            ),
            Self::Boolean => put(
                ElementType::Boolean,
                bytes(&number.to_lowercase().parse::<bool>().ok().map(|flag| [flag.into()])),
                "true or false",
            ),
            Self::Decimal => put(
                ElementType::Decimal128,
                bytes(&number.parse().ok().map(|it: Decimal128| it.bytes())),
                "a number of up to 34 digits",
            ),
            Self::ObjectId => put(
                ElementType::ObjectId,
                bytes(&ObjectId::parse_str(number).ok().map(|id| id.bytes())),
                "an ObjectId",
            ),
            Self::Json => {
                let element = json_element(key, text)
                    .map_err(|cause| format!("`{text:.60}` cannot be stored as JSON: {cause}"))?;
                out.extend_from_slice(&element.as_bytes()[4..element.as_bytes().len() - 1]);
                Ok(())
            }
            Self::Array(splitter, item) => within(ElementType::Array, key, out, |out| {
                splitter
                    .split(text)
                    .enumerate()
                    .try_for_each(|(index, text)| item.push_text(&index.to_string(), text, out))
            }),
            Self::Bytes => {
                push_bytes(key, text.as_bytes(), out);
                Ok(())
            }
            Self::Natural | Self::Text | Self::Date | Self::ExactDate(_) => {
                start(ElementType::String, key, out);
                out.extend((text.len() as u32 + 1).to_le_bytes());
                out.extend_from_slice(text.as_bytes());
                out.push(0);
                Ok(())
            }
        }
    }
}

/// Rejects the `instants` that have digits below the millisecond, which BSON cannot hold.
fn whole_millis(
    instants: &ArrayRef,
    unit: TimeUnit,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    let per_milli = if unit == TimeUnit::Nanosecond { 1_000_000 } else { 1000 };
    let ticks = cast(instants, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    for (row, tick) in ticks.iter().enumerate() {
        if tick.is_some_and(|tick| tick % per_milli != 0) {
            let reason = "it has digits below the millisecond; the type `string` keeps them, and `date` drops them";
            rejections.push(Rejection { row, column: Some(column), reason: reason.to_owned() });
        }
    }
    Ok(Arc::new(ticks.unary::<_, TimestampMillisecondType>(|tick| tick / per_milli)))
}

/// A document with the one element.
fn json_element(key: &str, text: &str) -> Result<RawDocumentBuf, Box<dyn std::error::Error>> {
    let mut json = serde_json::from_str(text)?;
    mend_numbers(&mut json, text)?;
    Ok(RawDocumentBuf::try_from(&bson::doc! {key: Bson::try_from(json)?})?)
}

/// serde_json's floats may be off in the last place, and it makes one of a whole number beyond `i64`.
fn mend_numbers(json: &mut Json, text: &str) -> Result<(), Box<dyn std::error::Error>> {
    match json {
        Json::Number(number) if number.is_i64() || number.as_f64() == Some(0.0) => {}
        Json::Number(_) if text.contains(['.', 'e', 'E']) => {
            *json = text.trim().parse::<f64>()?.into()
        }
        Json::Number(_) => return Err("a whole number is larger than a long".into()),
        Json::Array(items) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text)?;
            items
                .iter_mut()
                .zip(texts)
                .try_for_each(|(item, text)| mend_numbers(item, text.get()))?;
        }
        Json::Object(members) => {
            let texts: HashMap<String, &RawValue> = serde_json::from_str(text)?;
            members
                .iter_mut()
                .try_for_each(|(key, member)| mend_numbers(member, texts[key].get()))?;
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn start(kind: ElementType, key: &str, out: &mut Vec<u8>) {
    out.push(kind as u8);
    out.extend_from_slice(key.as_bytes());
    out.push(0);
}

/// Appends the element `key`: a document or an array whose elements `fill` writes.
pub(super) fn within<E>(
    kind: ElementType,
    key: &str,
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    start(kind, key, out);
    framed(out, fill)
}

/// Appends a document.
pub(super) fn framed<E>(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    let begin = out.len();
    out.extend([0; 4]);
    fill(out)?;
    out.push(0);
    let length = (out.len() - begin) as u32;
    out[begin..begin + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

fn push_bytes(key: &str, bytes: &[u8], out: &mut Vec<u8>) {
    start(ElementType::Binary, key, out);
    out.extend((bytes.len() as u32).to_le_bytes());
    out.push(0);
    out.extend_from_slice(bytes);
}

/// IEEE 754's decimal128, for up to 34 digits: a sign, a biased exponent and the coefficient.
fn decimal(units: i128, scale: i8) -> [u8; 16] {
    let exponent = (6176 - i32::from(scale)) as u128;
    (u128::from(units < 0) << 127 | exponent << 113 | units.unsigned_abs()).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_have_the_bits_that_the_driver_gives_them() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..500 {
            let (most, scale) = (10_i128.pow(random.u32(1..=34)), random.i8(-5..39));
            let units = random.i128(1 - most..most);
            assert_eq!(
                decimal(units, scale),
                format!("{units}E{}", -scale).parse::<Decimal128>().unwrap().bytes()
            );
        }
    }

    #[test]
    fn json_keeps_its_numbers_or_is_refused() {
        assert!(json_element("k", r#"{"a": [9223372036854775807, 1e30]}"#).is_ok());
        assert!(json_element("k", r#"{"a": [9223372036854775809]}"#).is_err());
        assert!(json_element("k", "-123456789012345678901234").is_err());
        let mut random = fastrand::Rng::with_seed(14);
        for real in (0..500).map(|_| random.f64() * 1e-20) {
            let element = json_element("k", &format!("[{real:e}]")).unwrap();
            assert_eq!(element.get_array("k").unwrap().get_f64(0).unwrap(), real);
        }
    }
}
