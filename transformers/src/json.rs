//! Takes values out of JSON text, without building a tree of it. Numbers keep their digits.

use std::fmt;

use arrow::array::Int64Array;
use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion_expr::ScalarUDF;
use datax_arrow_engine::json_path::{Step, next_step};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::function::function;

/// `json_extract(json, path)` and `json_length(json, path)`. A path that leads nowhere gives null,
/// and text that is not JSON makes the row dirty.
pub(crate) fn functions() -> [ScalarUDF; 2] {
    let extract = function("json_extract", &[Utf8, Utf8], Utf8, |call| {
        let (documents, paths) = (call.text(0), call.text(1));
        call.texts(|row, out| {
            let Some((document, path)) = documents.get(row).zip(paths.get(row)) else {
                return Ok(None);
            };
            find(document, path)?.map_or(Ok(None), |value| write_text(value, out))
        })
    });
    let length = function("json_length", &[Utf8, Utf8], Int64, |call| {
        let (documents, paths) = (call.text(0), call.text(1));
        call.values::<Int64Array, _>(|row| {
            let Some((document, path)) = documents.get(row).zip(paths.get(row)) else {
                return Ok(None);
            };
            Ok(find(document, path)?.and_then(length))
        })
    });
    [extract.with_aliases(["get_json_object", "json_value", "json_extract_string"]), length]
}

/// The text without the space around it, if it is JSON.
pub(crate) fn checked(document: &str) -> Result<&str, String> {
    let value = serde_json::from_str::<&RawValue>(document);
    value.map(RawValue::get).map_err(|error| format!("`{document:.60}` is not JSON: {error}"))
}

/// Follows a path such as `$.items[0].name` or `$["a.b"]`.
fn find<'a>(document: &'a str, path: &str) -> Result<Option<&'a str>, String> {
    let mut value = Some(checked(document)?);
    let mut rest = path.strip_prefix('$').unwrap_or(path);
    while !rest.is_empty() {
        let step;
        (step, rest) = next_step(rest)
            .ok_or_else(|| format!("`{path}` is not a path such as `$.items[0].name`"))?;
        value = value.and_then(|value| member(value, step));
    }
    Ok(value)
}

/// A member of an object or an array. Of a repeated key, the last.
pub(crate) fn member<'a>(value: &'a str, step: Step<'_>) -> Option<&'a str> {
    serde_json::Deserializer::from_str(value).deserialize_any(Search(Some(step))).ok()?.0
}

/// The number of members of an object or an array.
pub(crate) fn length(value: &str) -> Option<i64> {
    Some(serde_json::Deserializer::from_str(value).deserialize_any(Search(None)).ok()?.1 as i64)
}

/// A string without its quotes and escapes, null as none, and anything else as it is written.
pub(crate) fn write_text(value: &str, out: &mut String) -> Result<Option<()>, String> {
    match value.strip_prefix('"') {
        None if value == "null" => return Ok(None),
        None => out.push_str(value),
        Some(_) => {
            let append = WithText(|text: &str| out.push_str(text));
            let mut reader = serde_json::Deserializer::from_str(value);
            append
                .deserialize(&mut reader)
                .map_err(|error| format!("{value:.60} is not text: {error}"))?;
        }
    }
    Ok(Some(()))
}

/// Gives the member that it looks for, and the number of all members.
struct Search<'s>(Option<Step<'s>>);

impl<'de> Visitor<'de> for Search<'_> {
    type Value = (Option<&'de str>, usize);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut count) = (None, 0);
        let is_wanted = |key: &str| matches!(self.0, Some(Step::Key(wanted)) if wanted == key);
        while let Some(wanted) = members.next_key_seed(WithText(is_wanted))? {
            match wanted {
                true => found = Some(members.next_value::<&RawValue>()?.get()),
                false => drop(members.next_value::<IgnoredAny>()?),
            }
            count += 1;
        }
        Ok((found, count))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut count) = (None, 0);
        while let Some(item) = items.next_element::<&RawValue>()? {
            if matches!(self.0, Some(Step::Index(wanted)) if wanted == count) {
                found = Some(item.get());
            }
            count += 1;
        }
        Ok((found, count))
    }
}

/// Lends a string to a function, without keeping it.
struct WithText<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for WithText<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for WithText<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lead_to_values_as_they_are_written() {
        let document = r#" {"a": {"b.c": [1.50, {"d": "x\u676d\n"}], "n": null}, "\u0065": 1, "e": 12345678901234567890} "#;
        let text = |path| {
            let mut out = String::new();
            find(document, path)
                .unwrap()
                .and_then(|value| write_text(value, &mut out).unwrap())
                .map(|()| out)
        };
        assert_eq!(text("$.a['b.c'][0]").unwrap(), "1.50");
        assert_eq!(text(r#"a."b.c"[1].d"#).unwrap(), "x杭\n");
        assert_eq!(text("$.e").unwrap(), "12345678901234567890");
        assert_eq!([text("$.a.n"), text("$.x.y"), text("$.e[0]")], [None, None, None]);
        assert!(find(document, "$.a[*]").is_err() && find("{", "$").is_err());
    }
}
