//! Finds the columns' values in a raw document.

use std::collections::HashMap;
use std::fmt::Write;

use bson::{Bson, RawBsonRef, RawDocument};
use datax_arrow_engine::{Error, Result};

use super::collection::Column;
use crate::fields::Value;

/// The name of a column that is the whole document.
const WHOLE: &str = "*";

pub(super) struct Decoder {
    columns: Vec<Column>,
    /// For a top-level field, the columns in it, each with the length of that part of its name.
    by_key: HashMap<String, Vec<(usize, usize)>>,
}

impl Decoder {
    pub fn new(columns: Vec<Column>) -> Self {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        for (index, Column { name, .. }) in columns.iter().enumerate() {
            for length in name.find('.').into_iter().chain([name.len()]) {
                by_key.entry(name[..length].to_owned()).or_default().push((index, length));
            }
        }
        Self { columns, by_key }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// What the server need send. It cannot pick a field that has a dot in its own name.
    pub fn projection(&self) -> Option<bson::Document> {
        let is_plain =
            |name: &String| name != WHOLE && !name.contains(['.', '$']) && !name.is_empty();
        self.by_key
            .keys()
            .map(|name| is_plain(name).then(|| (name.clone(), Bson::Int32(1))))
            .collect()
    }

    /// Shows `visit` each value that is not null, with the index of its column.
    pub fn decode(
        &self,
        document: &RawDocument,
        scratch: &mut String,
        mut visit: impl FnMut(usize, Result<Value<'_>, String>),
    ) -> Result<()> {
        for (index, _) in self.by_key.get(WHOLE).into_iter().flatten() {
            visit(*index, json(RawBsonRef::Document(document), scratch));
        }
        for element in document.iter_elements() {
            let element = element.map_err(|error| Error::new(error).at("a document is damaged"))?;
            for &(index, length) in self.by_key.get(element.key().as_str()).into_iter().flatten() {
                let Column { name, kind, splitter, .. } = &self.columns[index];
                let found = element.value().and_then(|value| follow(value, &name[length..]));
                match (found, splitter) {
                    (Err(error), _) => visit(index, Err(error.to_string())),
                    (Ok(RawBsonRef::Null | RawBsonRef::Undefined), _) => {}
                    (Ok(RawBsonRef::Array(items)), Some(splitter)) if kind.ends_with("array") => {
                        visit(index, joined(items, splitter, scratch))
                    }
                    (Ok(found), _) => visit(index, value(found, scratch)),
                }
            }
        }
        Ok(())
    }
}

/// What `.a.0.b` leads to, or null.
fn follow<'a>(start: RawBsonRef<'a>, path: &str) -> bson::error::Result<RawBsonRef<'a>> {
    path.split('.').skip(1).try_fold(start, |outer, key| {
        let inner = match (outer, key.parse()) {
            (RawBsonRef::Document(document), _) => document.get(key)?,
            (RawBsonRef::Array(items), Ok(index)) => items.get(index)?,
            _ => None,
        };
        Ok(inner.unwrap_or(RawBsonRef::Null))
    })
}

fn value<'a>(raw: RawBsonRef<'a>, scratch: &'a mut String) -> Result<Value<'a>, String> {
    Ok(match raw {
        RawBsonRef::Int32(number) => Value::Long(number.into()),
        RawBsonRef::Int64(number) => Value::Long(number),
        RawBsonRef::Double(number) => Value::Double(number),
        RawBsonRef::Boolean(flag) => Value::Boolean(flag),
        RawBsonRef::DateTime(time) => Value::Instant(time.timestamp_millis()),
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) => Value::Text(text),
        RawBsonRef::Binary(binary) => Value::Bytes(binary.bytes),
        RawBsonRef::Decimal128(number) => Value::Decimal(spelt(number, scratch)),
        RawBsonRef::ObjectId(id) => {
            let mut bytes = [0; 16];
            bytes[4..].copy_from_slice(&id.bytes());
            Value::Text(spelt(format_args!("{:024x}", u128::from_be_bytes(bytes)), scratch))
        }
        other => return json(other, scratch),
    })
}

fn spelt(value: impl std::fmt::Display, scratch: &mut String) -> &str {
    scratch.clear();
    let _ = write!(scratch, "{value}");
    scratch
}

/// Relaxed extended JSON, which the writer's type `json` reads back.
fn json<'a>(raw: RawBsonRef<'_>, scratch: &'a mut String) -> Result<Value<'a>, String> {
    let json = Bson::try_from(raw).map_err(|error| error.to_string())?.into_relaxed_extjson();
    Ok(Value::Text(spelt(json, scratch)))
}

fn joined<'a>(
    items: &bson::RawArray,
    splitter: &str,
    scratch: &'a mut String,
) -> Result<Value<'a>, String> {
    let mut inner = String::new();
    scratch.clear();
    for (index, item) in items.into_iter().enumerate() {
        let item = item.map_err(|error| error.to_string())?;
        scratch.push_str(if index > 0 { splitter } else { "" });
        match value(item, &mut inner)? {
            Value::Text(text) | Value::Decimal(text) => scratch.push_str(text),
            _ => {
                json(item, &mut inner)?;
                scratch.push_str(&inner);
            }
        }
    }
    Ok(Value::Text(scratch))
}
