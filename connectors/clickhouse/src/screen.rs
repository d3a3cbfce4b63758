//! Puts values into the form in which ClickHouse stores them. The server checks none of it in `Native`.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryBuilder, Int64Array, ListArray, RecordBatch,
    StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Decimal64Type, Field, Int32Type, Int64Type, i256};
use datax_arrow_engine::convert::{Conventions, Converter, Zone};
use datax_arrow_engine::{Rejection, Result, Want};
use datax_arrow_sql::connection::Accepts;
use datax_arrow_sql::screening::{reject_each, reject_nulls};
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::types::{Shape, Type, ticks_for, unit_for};

/// From 1900 to the end of 2299, beyond which the server shows another date.
const WIDE_DAYS: std::ops::Range<i64> = -25_567..120_530;

pub(super) fn accepts(kind: &Type) -> Accepts {
    match &kind.shape {
        Shape::Fixed(_, data_type) => Accepts::Type(data_type.clone()),
        Shape::Instant { digits, .. } => Accepts::Moment(unit_for(*digits)),
        Shape::String | Shape::FixedString(_) => Accepts::Octets,
        _ => Accepts::Literal,
    }
}

pub(super) struct Screener<'a> {
    pub column: usize,
    pub rejections: &'a mut Vec<Rejection>,
    pub conventions: &'a Arc<Conventions>,
}

impl Screener<'_> {
    /// `array` is what [`accepts`] asks for. A map becomes a list of pairs.
    pub fn stored(&mut self, array: &ArrayRef, kind: &Type) -> Result<ArrayRef> {
        if !kind.is_nullable && !matches!(kind.shape, Shape::Other) {
            reject_nulls(array, self.column, self.rejections);
        }
        let (name, column) = (&kind.name, self.column);
        Ok(match &kind.shape {
            Shape::Fixed(_, DataType::Boolean) => cast(array, &DataType::UInt8)?,
            Shape::Fixed(width, DataType::Date32) => {
                let within = if *width == 2 { 0..1 << 16 } else { WIDE_DAYS };
                let days = array.as_primitive::<Date32Type>();
                reject_each(days, column, self.rejections, |days| {
                    (!within.contains(&days.into()))
                        .then(|| format!("the date is outside the range of {name}"))
                });
                cast(
                    &days.reinterpret_cast::<Int32Type>(),
                    if *width == 2 { &DataType::UInt16 } else { &DataType::Int32 },
                )?
            }
            Shape::Fixed(4, DataType::Decimal64(..)) => Arc::new(
                array.as_primitive::<Decimal64Type>().unary::<_, Int32Type>(|units| units as i32),
            ),
            Shape::Fixed(..) => array.clone(),
            Shape::Instant { digits, zone } => self.instants(array, *digits, zone, name)?,
            Shape::String | Shape::Other => cast(array, &DataType::Binary)?,
            Shape::FixedString(width) => self.packed(array, *width, name, |value, out| {
                out.get_mut(..value.len()).map(|out| out.copy_from_slice(value))
            })?,
            Shape::Enum(width, members) => self.parsed(array, *width, name, |text| {
                let by_number = || members.iter().find(|(_, number)| text.parse() == Ok(*number));
                Some(
                    members
                        .iter()
                        .find(|(name, _)| name == text)
                        .or_else(by_number)?
                        .1
                        .to_le_bytes(),
                )
            })?,
            Shape::Uuid => self.parsed(array, 16, name, |text| {
                Some(uuid::Uuid::try_parse(text).ok()?.as_u128().rotate_left(64).to_le_bytes())
            })?,
            Shape::Ipv4 => self.parsed(array, 4, name, |text| {
                Some(text.parse::<Ipv4Addr>().ok()?.to_bits().to_le_bytes())
            })?,
            Shape::Ipv6 => self.parsed(array, 16, name, |text| {
                let mapped = || text.parse::<Ipv4Addr>().map(|address| address.to_ipv6_mapped());
                Some(text.parse::<Ipv6Addr>().or_else(|_| mapped()).ok()?.octets())
            })?,
            Shape::Wide { bytes, is_signed } => {
                self.parsed(array, *bytes, name, |text| wide(text.trim(), *bytes, *is_signed))?
            }
            Shape::Array(item) => self.list(array.as_string(), item, false)?,
            Shape::Map(pair) => self.list(array.as_string(), pair, true)?,
            Shape::Tuple(members) => self.tuple(array.as_string(), members)?,
        })
    }

    /// A wall clock is one in the column's zone. Digits beyond the column's are cut off, as the server would.
    fn instants(
        &mut self,
        array: &ArrayRef,
        digits: Option<u32>,
        zone: &Zone,
        name: &str,
    ) -> Result<ArrayRef> {
        let ((second, tick), is_wall_clock) =
            (ticks_for(digits), matches!(array.data_type(), DataType::Timestamp(_, None)));
        let within = if digits.is_some() {
            WIDE_DAYS.start * 86_400..WIDE_DAYS.end * 86_400
        } else {
            0..1 << 32
        };
        let stored = |mut ticks: i64| {
            if is_wall_clock {
                let micros = ticks.div_euclid(second).checked_mul(1_000_000)?;
                ticks =
                    ticks.checked_add((zone.to_instant(micros)? - micros) / 1_000_000 * second)?;
            }
            within.contains(&ticks.div_euclid(second)).then_some(ticks.div_euclid(tick))
        };
        let ticks: Int64Array =
            cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().unary_opt(stored);
        if ticks.null_count() > array.null_count() {
            let lost = (0..array.len())
                .map(|row| (array.is_valid(row) && ticks.is_null(row)).then_some(()));
            reject_each(lost, self.column, self.rejections, |()| {
                Some(format!(
                    "the time is outside the range of {name}, or is one that the clocks of {zone} skip"
                ))
            });
        }
        Ok(cast(&ticks, if digits.is_some() { &DataType::Int64 } else { &DataType::UInt32 })?)
    }

    /// Values of `width` bytes, which `pack` writes over zeros unless it cannot.
    fn packed(
        &mut self,
        array: &ArrayRef,
        width: usize,
        name: &str,
        pack: impl Fn(&[u8], &mut [u8]) -> Option<()>,
    ) -> Result<ArrayRef> {
        let (mut packed, mut bytes) =
            (FixedSizeBinaryBuilder::with_capacity(array.len(), width as i32), vec![0; width]);
        for (row, value) in cast(array, &DataType::Binary)?.as_binary::<i32>().iter().enumerate() {
            let Some(value) = value else {
                packed.append_null();
                continue;
            };
            bytes.fill(0);
            if pack(value, &mut bytes).is_none() {
                self.reject(
                    row,
                    format!("`{:.60}` does not fit {name:.100}", String::from_utf8_lossy(value)),
                );
            }
            packed.append_value(&bytes)?;
        }
        Ok(Arc::new(packed.finish()))
    }

    fn parsed<const N: usize>(
        &mut self,
        array: &ArrayRef,
        width: usize,
        name: &str,
        parse: impl Fn(&str) -> Option<[u8; N]>,
    ) -> Result<ArrayRef> {
        self.packed(array, width, name, |text, out| {
            parse(str::from_utf8(text).ok()?).map(|bytes| out.copy_from_slice(&bytes[..width]))
        })
    }

    fn list(&mut self, texts: &StringArray, item: &Type, is_map: bool) -> Result<ArrayRef> {
        let (mut lengths, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (row, text) in texts.iter().enumerate() {
            let parts = text.map(|text| {
                Parts::of(text)
                    .filter(|parts| parts.keys.len() == if is_map { parts.values.len() } else { 0 })
            });
            if let (Some(None), Some(text)) = (&parts, text) {
                self.reject(
                    row,
                    format!(
                        "`{text:.60}` is not a JSON {}",
                        if is_map { "object" } else { "array" }
                    ),
                );
            }
            let parts = parts.flatten().unwrap_or_default();
            lengths.push(parts.values.len());
            keys.extend(parts.keys);
            values.extend(parts.values);
        }
        let (offsets, mut rejections) = (OffsetBuffer::<i32>::from_lengths(lengths), Vec::new());
        let mut inner = Screener { rejections: &mut rejections, ..*self };
        let items = match item.members() {
            [(_, key), (_, value)] if is_map => structure(vec![
                inner.members(keys.into_iter().map(Some), key)?,
                inner.members(values, value)?,
            ])?,
            _ => inner.members(values, item)?,
        };
        for Rejection { row: item, reason, .. } in rejections {
            self.reject(offsets.partition_point(|start| *start as usize <= item) - 1, reason);
        }
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(field, offsets, items, None)?))
    }

    /// From an array, or from an object with the members' names.
    fn tuple(&mut self, texts: &StringArray, members: &[(String, Type)]) -> Result<ArrayRef> {
        let mut columns = vec![Vec::new(); members.len()];
        for (row, text) in texts.iter().enumerate() {
            let Parts { keys, mut values } = text.and_then(Parts::of).unwrap_or_default();
            let place = |at: usize| {
                if keys.is_empty() {
                    Some(at)
                } else {
                    keys.iter().position(|key| *key == members[at].0)
                }
            };
            if values.len() != members.len() || (0..members.len()).any(|at| place(at).is_none()) {
                self.reject(
                    row,
                    format!(
                        "`{:.60}` is not JSON with the tuple's {} members",
                        text.unwrap_or("null"),
                        members.len()
                    ),
                );
            }
            for (at, column) in columns.iter_mut().enumerate() {
                column.push(place(at).and_then(|place| values.get_mut(place)?.take()));
            }
        }
        let columns =
            columns.into_iter().zip(members).map(|(texts, (_, kind))| self.members(texts, kind));
        structure(columns.collect::<Result<_>>()?)
    }

    /// The values inside a JSON value, which have come as text.
    fn members(
        &mut self,
        texts: impl IntoIterator<Item = Option<String>>,
        kind: &Type,
    ) -> Result<ArrayRef> {
        let texts: ArrayRef = Arc::new(StringArray::from_iter(texts));
        let wanted = match accepts(kind) {
            Accepts::Type(data_type) => data_type,
            Accepts::Moment(unit) => DataType::Timestamp(unit, Some("UTC".into())),
            _ => return self.stored(&texts, kind),
        };
        if wanted.is_integer() {
            reject_each(texts.as_string::<i32>(), self.column, self.rejections, |text| {
                let fraction =
                    text.split_once('.').map_or("", |(_, fraction)| fraction.trim_end_matches('0'));
                (!fraction.is_empty() || text.contains(['e', 'E']))
                    .then(|| format!("`{text:.60}` is not a whole number"))
            });
        }
        let records = RecordBatch::try_from_iter_with_nullable([("item", texts, true)])?;
        let (converted, rejections) =
            Converter::new(records.schema_ref(), &[Want::Type(wanted)], self.conventions)?
                .convert(&records)?;
        rejections.into_iter().for_each(|Rejection { row, reason, .. }| self.reject(row, reason));
        self.stored(converted.column(0), kind)
    }

    fn reject(&mut self, row: usize, reason: String) {
        self.rejections.push(Rejection { row, column: Some(self.column), reason });
    }
}

fn structure(columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let fields = columns
        .iter()
        .enumerate()
        .map(|(at, column)| Field::new(at.to_string(), column.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new(fields.collect(), columns, None)?))
}

/// A whole number of so many `bytes`, little-endian.
fn wide(text: &str, bytes: usize, is_signed: bool) -> Option<[u8; 32]> {
    let number = match (bytes, is_signed) {
        (16, true) => i256::from_i128(text.parse().ok()?),
        (16, false) => i256::from_parts(text.parse().ok()?, 0),
        (_, true) => text.parse().ok()?,
        // Its upper half is beyond `i256`, but has the bits of a number that wraps.
        (_, false) => {
            let number = text.bytes().try_fold(i256::ZERO, |number, digit| {
                let digit = i256::from_i128(char::from(digit).to_digit(10)?.into());
                Some(number.wrapping_mul(i256::from_i128(10)).wrapping_add(digit))
            });
            const MOST: &str =
                "115792089237316195423570985008687907853269984665640564039457584007913129639935";
            number.filter(|_| !text.is_empty() && (text.len(), text) <= (MOST.len(), MOST))?
        }
    };
    Some(number.to_le_bytes())
}

/// What a JSON array or object holds, in order: a string as its text, and any other value as its JSON.
#[derive(Default)]
struct Parts {
    keys: Vec<String>,
    values: Vec<Option<String>>,
}

impl Parts {
    fn of(json: &str) -> Option<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let parts = deserializer.deserialize_any(Self::default()).ok()?;
        deserializer.end().ok().map(|()| parts)
    }

    fn push(&mut self, value: &RawValue) {
        self.values.push(
            serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned())),
        );
    }
}

impl<'de> Visitor<'de> for Parts {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(value) = items.next_element()? {
            self.push(value);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.keys.push(key);
            self.push(value);
        }
        Ok(self)
    }
}
