//! The lists and structs that the objects and arrays of one column all fit.

use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::convert::exact::double_holds;
use datax_arrow_engine::json_parts::each_part;
use indexmap::IndexMap;

use crate::infer::Guess;

/// JSON that is deeper or has more keys is kept as JSON. Such keys are data, as a rule.
const DEEPEST: usize = 16;
const MOST_KEYS: usize = 1000;

/// What has been seen at one place in the values.
#[derive(Clone, Default)]
enum Part {
    #[default]
    Null,
    Boolean,
    Number {
        is_integer: bool,
        is_double: bool,
    },
    Text,
    List(Box<Part>),
    Object(IndexMap<String, Part>),
}

#[derive(Clone, Default)]
pub(super) struct Shape {
    root: Part,
    keys: usize,
    is_irregular: bool,
    /// Whether a value was an object or an array.
    pub is_nested: bool,
}

impl Shape {
    pub fn observe(&mut self, json: &str) {
        self.is_nested |= json.starts_with(['{', '[']);
        self.is_irregular =
            self.is_irregular || self.root.observe(json, 0, &mut self.keys).is_none();
    }

    /// The type that holds all values, if there is one.
    pub fn data_type(&self) -> Option<DataType> {
        self.root.data_type().filter(|_| !self.is_irregular)
    }
}

impl Part {
    fn observe(&mut self, json: &str, depth: usize, keys: &mut usize) -> Option<()> {
        let first = *json.as_bytes().first()?;
        match (&mut *self, first) {
            (_, b'n') => {}
            (_, b'[' | b'{') if depth == DEEPEST => return None,
            (Self::Null, _) => {
                *self = match first {
                    b'[' => Self::List(Box::default()),
                    b'{' => Self::Object(IndexMap::new()),
                    b'"' => Self::Text,
                    b't' | b'f' => Self::Boolean,
                    _ => Self::Number { is_integer: true, is_double: true },
                };
                return self.observe(json, depth, keys);
            }
            (Self::List(item), b'[') => {
                return all_parts(json, |_, value| item.observe(value, depth + 1, keys));
            }
            (Self::Object(members), b'{') => {
                return all_parts(json, |key, value| {
                    if !members.contains_key(key) {
                        // Hive and Spark take two such keys for one.
                        let is_distinct =
                            !members.keys().any(|known| known.eq_ignore_ascii_case(key));
                        (is_distinct && !key.is_empty() && *keys < MOST_KEYS).then_some(())?;
                        *keys += 1;
                        members.insert(key.to_owned(), Self::Null);
                    }
                    members.get_mut(key)?.observe(value, depth + 1, keys)
                });
            }
            (Self::Number { is_integer, is_double }, b'-' | b'0'..=b'9') => {
                *is_integer &= Guess::Integer.fits(json.as_bytes());
                *is_double &= double_holds(json.as_bytes(), b'.');
            }
            (Self::Text, b'"') | (Self::Boolean, b't' | b'f') => {}
            _ => return None,
        }
        Some(())
    }

    fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Null | Self::Text => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Number { is_integer: true, .. } => DataType::Int64,
            Self::Number { is_double, .. } => is_double.then_some(DataType::Float64)?,
            Self::List(item) => DataType::new_list(item.data_type()?, true),
            // Parquet has no struct without fields.
            Self::Object(members) if members.is_empty() => return None,
            Self::Object(members) => {
                let field = |(name, part): (&String, &Self)| {
                    Some(Field::new(name, part.data_type()?, true))
                };
                DataType::Struct(members.iter().map(field).collect::<Option<Vec<_>>>()?.into())
            }
        })
    }
}

fn all_parts(json: &str, mut visit: impl FnMut(&str, &str) -> Option<()>) -> Option<()> {
    let mut outcome = Some(());
    let walk = each_part(json, |_, key, value| {
        outcome = outcome.and_then(|()| visit(key.unwrap_or_default(), value));
        Ok(())
    });
    walk.ok().and(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(values: &[&str]) -> Option<String> {
        let mut shape = Shape::default();
        values.iter().for_each(|value| shape.observe(value));
        shape.data_type().map(|data_type| data_type.to_string())
    }

    #[test]
    fn only_regular_json_has_a_type() {
        assert_eq!(type_of(&["[1]", "[]", "[2.5, null]"]).unwrap(), "List(Float64)");
        assert_eq!(
            type_of(&[r#"{"a": 1}"#, r#"{"b": "x"}"#]).unwrap(),
            r#"Struct("a": Int64, "b": Utf8)"#
        );
        let deep = "[".repeat(100) + &"]".repeat(100);
        for irregular in
            [r#"[1, "1"]"#, "{}", r#"{"a": 1, "A": 2}"#, "[0.12345678901234567890]", &deep]
        {
            assert_eq!(type_of(&[irregular]), None, "{irregular}");
        }
    }
}
