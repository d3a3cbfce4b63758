//! Takes JSON text apart without building a tree, so that numbers keep their digits.

mod plain;

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Result;
use serde_json::value::RawValue;

use self::plain::{PlainMembers, plain_length};

/// The text of a JSON string, or `None` for any other value.
#[inline]
pub fn string_in(json: &str) -> Result<Option<Cow<'_, str>>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if plain_length(&json.as_bytes()[1..]) != Some(inner.len()) => {
            serde_json::from_str(json).map(Some)
        }
        inner => Ok(inner.map(Cow::Borrowed)),
    }
}

/// Shows `visit` the position, key and JSON of each part of an object or an array.
pub fn each_part<'a>(
    json: &'a str,
    visit: impl FnMut(usize, Option<&str>, &'a str) -> Result<()>,
) -> Result<()> {
    if !json.starts_with(['{', '[']) {
        return Ok(());
    }
    let (mut visit, mut visited) = (visit, 0);
    let mut members = PlainMembers::new(json);
    for (key, value) in &mut members {
        visit(visited, Some(key), value)?;
        visited += 1;
    }
    if members.is_complete() {
        return Ok(());
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_any(Parts(|index, key: Option<&str>, value| match index < visited {
        true => Ok(()),
        false => visit(index, key, value),
    }))?;
    parser.end()
}

struct Parts<F>(F);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, F: FnMut(usize, Option<&str>, &'a str) -> Result<()>> Visitor<'a> for Parts<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<(), A::Error> {
        let mut index = 0;
        while let Some((Key(key), value)) = map.next_entry::<_, &RawValue>()? {
            self.0(index, Some(&key), value.get()).map_err(A::Error::custom)?;
            index += 1;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> std::result::Result<(), A::Error> {
        let mut index = 0;
        while let Some(value) = items.next_element::<&RawValue>()? {
            self.0(index, None, value.get()).map_err(A::Error::custom)?;
            index += 1;
        }
        Ok(())
    }
}
