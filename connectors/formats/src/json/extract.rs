//! Picks values out of JSON text without building a tree, so that numbers keep their digits.

use std::borrow::Cow;

use datax_arrow_engine::json_parts::{each_part, string_in};
use indexmap::IndexMap;
use serde::de::Error as _;
use serde_json::Result;
use serde_json::value::RawValue;

use super::path::Step;
use crate::text_rows::{Held, Row};

/// Which columns a value gives, itself and through its parts.
#[derive(Default)]
pub(super) struct Picker {
    /// Each with whether it takes a string with its quotes.
    columns: Vec<(usize, bool)>,
    members: IndexMap<String, Picker>,
    items: IndexMap<usize, Picker>,
    /// Whether a member that no column takes is an error.
    pub is_closed: bool,
}

/// How the error for such a member starts.
pub(super) const NEW_KEY: &str = "the first records have no key";

impl Picker {
    pub fn add(&mut self, steps: &[Step], column: usize, is_raw: bool) {
        let leaf = steps.iter().fold(self, |picker, step| match step {
            Step::Key(key) => picker.members.entry(key.clone()).or_default(),
            Step::Item(index) => picker.items.entry(*index).or_default(),
        });
        leaf.columns.push((column, is_raw));
    }

    /// Checks that `record` is JSON with the shape of a row, and sets its values in `row`.
    pub fn pick_record(&self, record: &str, row: &mut Row) -> Result<()> {
        let is_walked = match record.as_bytes().first() {
            Some(b'{') => !self.members.is_empty() || self.is_closed,
            Some(b'[') => !self.items.is_empty(),
            _ => false,
        };
        if !is_walked {
            serde_json::from_str::<&RawValue>(record)?;
            if self.columns.is_empty()
                && (self.is_closed || self.members.len() + self.items.len() > 0)
            {
                let shape = if self.items.is_empty() { "an object" } else { "an array" };
                return Err(serde_json::Error::custom(format!("the record is not {shape}")));
            }
        }
        self.pick(record, row)
    }

    #[inline]
    fn pick(&self, json: &str, row: &mut Row) -> Result<()> {
        for &(column, is_raw) in self.columns.iter().filter(|_| json != "null") {
            let (text, held) = match string_in(json)? {
                Some(text) if !is_raw => (text, Held::AsText),
                _ => (Cow::Borrowed(json), Held::Typed),
            };
            if let Some(first) = row.get(column).filter(|first| *first != text) {
                return Err(serde_json::Error::custom(format!(
                    "a key comes twice, with the values `{first:.60}` and `{text:.60}`; remove one"
                )));
            }
            row.set_text(column, &text, held);
        }
        if self.members.is_empty() && self.items.is_empty() && !self.is_closed {
            return Ok(());
        }
        self.pick_parts(json, row)
    }

    fn pick_parts(&self, json: &str, row: &mut Row) -> Result<()> {
        each_part(json, |index, key, value| {
            let part = match key {
                // Records mostly have their keys in one order.
                Some(key) => match self.members.get_index(index) {
                    Some((expected, member)) if expected == key => Some(member),
                    _ => self.members.get(key),
                },
                None => self.items.get(&index),
            };
            match (part, key) {
                (Some(part), _) => part.pick(value, row),
                (None, Some(key)) if self.is_closed && value != "null" => {
                    Err(serde_json::Error::custom(format!(
                        "{NEW_KEY} `{key}`; list the columns in `column`"
                    )))
                }
                (None, _) => Ok(()),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let key = |random: &mut fastrand::Rng| ["a", "b\"", "杭"][random.usize(..3)].to_owned();
        match random.u32(..if depth == 0 { 4 } else { 7 }) {
            0 => Value::Null,
            1 => json!(random.i64(..)),
            2 => json!(random.bool()),
            3 => json!(key(random).repeat(random.usize(..3)) + ["", "\n", "\\"][random.usize(..3)]),
            4 => (0..random.usize(..3)).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..3).map(|_| (key(random), random_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn values_are_those_of_the_parsed_tree() {
        let key = |name: &str| Step::Key(name.to_owned());
        let paths = [vec![key("a")], vec![key("a"), key("b\"")], vec![key("杭"), Step::Item(1)]];
        let mut picker = Picker::default();
        paths.iter().enumerate().for_each(|(column, steps)| picker.add(steps, column, false));
        let (mut random, mut row) = (fastrand::Rng::with_seed(8), Row::default());
        for _ in 0..3000 {
            let record = random_value(&mut random, 3);
            let text = record.to_string();
            row.clear();
            assert_eq!(picker.pick_record(&text, &mut row).is_ok(), record.is_object());
            for (column, value) in
                [&record["a"], &record["a"]["b\""], &record["杭"][1]].into_iter().enumerate()
            {
                let expected = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                assert_eq!(row.get(column), (!value.is_null()).then_some(expected.as_str()));
            }
            let cut = text.floor_char_boundary(random.usize(..text.len()));
            assert!(picker.pick_record(&text[..cut], &mut row).is_err());
        }
    }
}
