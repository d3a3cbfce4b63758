//! Avro files whose fields go by their ids, as manifests and their lists do.

use std::collections::HashMap;
use std::sync::Once;

use apache_avro::types::Value as Avro;
use apache_avro::validator::{RecordFieldNameValidator, set_record_field_name_validator};
use apache_avro::{AvroResult, Codec, DeflateSettings, Reader, Schema, Writer};
use datax_arrow_engine::{Error, Result, unless_it_panics};
use serde_json::Value as Json;

use super::Value;
use super::value::from_big_endian;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Item {
    #[default]
    Null,
    Value(Value<'static>),
    List(Vec<Item>),
    /// Each field with its id.
    Record(Vec<(i32, Item)>),
}

impl Item {
    /// Takes a field out of a record.
    pub fn take(&mut self, id: i32) -> Self {
        let Self::Record(fields) = self else { return Self::Null };
        fields
            .iter_mut()
            .find(|it| it.0 == id)
            .map(|it| std::mem::take(&mut it.1))
            .unwrap_or_default()
    }

    pub fn value(self) -> Option<Value<'static>> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub fn number<T: TryFrom<i128>>(self) -> Option<T> {
        if let Value::Whole(whole) = self.value()? { whole.try_into().ok() } else { None }
    }

    pub fn bytes(self) -> Option<Vec<u8>> {
        if let Value::Bytes(bytes) = self.value()? { Some(bytes.into_owned()) } else { None }
    }

    pub fn text(self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    /// The items of a list, or the fields of a record.
    pub fn items(self) -> Vec<Self> {
        match self {
            Self::List(items) => items,
            Self::Record(fields) => fields.into_iter().map(|(_, item)| item).collect(),
            _ => Vec::new(),
        }
    }

    pub fn of_number(number: impl Into<i128>) -> Self {
        Self::Value(Value::Whole(number.into()))
    }

    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::Value(Value::Bytes(bytes.as_ref().to_vec().into()))
    }
}

/// Java leaves the letters of any script in the name of a partition's field.
struct AnyName;

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

fn allow_any_name() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(set_record_field_name_validator(Box::new(AnyName))));
}

/// Shows `take` each record of a file.
pub(super) fn read(bytes: &[u8], mut take: impl FnMut(Item) -> Result<()>) -> Result<()> {
    allow_any_name();
    let read_all = || {
        let reader = Reader::new(bytes).map_err(corrupt)?;
        let schema = reader.writer_schema().clone();
        for record in reader {
            take(item(record.map_err(corrupt)?, &schema))?;
        }
        Ok(())
    };
    unless_it_panics(read_all).unwrap_or_else(|| Err(corrupt("it cannot be decoded")))
}

pub(super) fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the manifest is corrupt: {cause}"))
        .help("check that the tool that wrote the table can read it")
}

fn id_of(field: &apache_avro::schema::RecordField) -> i32 {
    field.custom_attributes.get("field-id").and_then(Json::as_i64).map_or(-1, |id| id as i32)
}

fn item(value: Avro, schema: &Schema) -> Item {
    match (value, schema) {
        (Avro::Union(index, inner), Schema::Union(union)) => {
            item(*inner, union.variants().get(index as usize).unwrap_or(schema))
        }
        (Avro::Array(items), Schema::Array(array)) => {
            Item::List(items.into_iter().map(|it| item(it, &array.items)).collect())
        }
        (Avro::Record(values), Schema::Record(record)) => {
            let fields = record.fields.iter().zip(values);
            Item::Record(
                fields.map(|(field, it)| (id_of(field), item(it.1, &field.schema))).collect(),
            )
        }
        (Avro::Boolean(truth), _) => Item::of_number(truth),
        (Avro::Int(number) | Avro::Date(number), _) => Item::of_number(number),
        (
            Avro::Long(number)
            | Avro::TimeMicros(number)
            | Avro::TimestampMicros(number)
            | Avro::TimestampNanos(number)
            | Avro::LocalTimestampMicros(number)
            | Avro::LocalTimestampNanos(number),
            _,
        ) => Item::of_number(number),
        (Avro::Float(float), _) => Item::Value(Value::Float(float.into())),
        (Avro::Double(float), _) => Item::Value(Value::Float(float)),
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), _) => Item::Value(Value::Bytes(bytes.into())),
        (Avro::String(text), _) => Item::Value(Value::Bytes(text.into_bytes().into())),
        (Avro::Uuid(uuid), _) => Item::of_bytes(uuid),
        (Avro::Decimal(decimal), _) => {
            let bytes = Vec::try_from(decimal).ok();
            bytes.and_then(|it| from_big_endian(&it)).map(Item::of_number).unwrap_or_default()
        }
        _ => Item::Null,
    }
}

/// A file of `records`, with `header` as its metadata.
pub(super) fn write(
    schema: &Json,
    header: &[(&str, String)],
    records: impl Iterator<Item = Item>,
) -> Result<Vec<u8>> {
    allow_any_name();
    // The crate would drop attributes that readers need, so it gets the bare types to encode by.
    let bare = Schema::parse(without_logical_types(schema.clone())).map_err(Error::new)?;
    let own = [("avro.schema", schema.to_string())];
    let entry = |(key, text): &(&str, String)| (key.to_string(), Avro::Bytes(text.clone().into()));
    let mut writer = Writer::builder()
        .schema(&bare)
        .writer(Vec::new())
        .codec(Codec::Deflate(DeflateSettings::default()))
        .user_metadata(HashMap::from_iter(header.iter().chain(&own).map(entry)))
        .build()
        .map_err(Error::new)?;
    for record in records {
        writer.append_value(avro(record, &bare)).map_err(Error::new)?;
    }
    writer.into_inner().map_err(Error::new)
}

fn without_logical_types(schema: Json) -> Json {
    match schema {
        Json::Array(items) => items.into_iter().map(without_logical_types).collect(),
        Json::Object(members) => members
            .into_iter()
            .filter(|(key, _)| key != "logicalType")
            .map(|(key, member)| (key, without_logical_types(member)))
            .collect(),
        other => other,
    }
}

/// The writer refuses the null that stands for an item of the wrong kind.
fn avro(mut item: Item, schema: &Schema) -> Avro {
    let value = match schema {
        Schema::Union(_) if item == Item::Null => return Avro::Union(0, Box::new(Avro::Null)),
        Schema::Union(union) => return Avro::Union(1, Box::new(avro(item, &union.variants()[1]))),
        Schema::Array(array) => {
            return Avro::Array(
                item.items().into_iter().map(|it| avro(it, &array.items)).collect(),
            );
        }
        Schema::Record(record) => {
            let fields = record.fields.iter();
            let values = fields.map(|it| (it.name.clone(), avro(item.take(id_of(it)), &it.schema)));
            return Avro::Record(values.collect());
        }
        _ => item.value(),
    };
    match (value, schema) {
        (Some(Value::Whole(whole)), Schema::Boolean) => Avro::Boolean(whole != 0),
        (Some(Value::Whole(whole)), Schema::Int) => Avro::Int(whole as i32),
        (Some(Value::Whole(whole)), Schema::Long) => Avro::Long(whole as i64),
        (Some(Value::Whole(whole)), Schema::Fixed(fixed)) => Avro::Fixed(
            fixed.size,
            whole.to_be_bytes()[16usize.saturating_sub(fixed.size)..].to_vec(),
        ),
        (Some(Value::Float(float)), Schema::Float) => Avro::Float(float as f32),
        (Some(Value::Float(float)), _) => Avro::Double(float),
        (Some(Value::Bytes(bytes)), Schema::Fixed(_)) => Avro::Fixed(bytes.len(), bytes.into()),
        (Some(Value::Bytes(bytes)), Schema::String) => {
            String::from_utf8(bytes.into()).map_or(Avro::Null, Avro::String)
        }
        (Some(Value::Bytes(bytes)), _) => Avro::Bytes(bytes.into()),
        _ => Avro::Null,
    }
}
