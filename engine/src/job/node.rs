//! A parsed job file, in which every value remembers its line.

use crate::Result;
use crate::secret::{MASK, is_secret_key, mask_value};

/// Deeper than any job needs, and shallow enough for every recursive walk of the tree.
pub(super) const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Bool(bool),
    /// As written, since `1.50` may be meant as text.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Object(Members),
}

/// In the order of the file.
pub(super) type Members = indexmap::IndexMap<String, Node>;

impl Node {
    pub fn member(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Object(members) => members.get(key).filter(|node| node.value != Value::Null),
            _ => None,
        }
    }

    /// What these keys and indexes lead to.
    pub fn at(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |node, step| match &node.value {
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => node.member(step),
        })
    }

    pub fn at_mut(&mut self, path: &[String]) -> Option<&mut Self> {
        path.iter().try_fold(self, |node, step| match &mut node.value {
            Value::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Value::Object(members) => members.get_mut(step),
            _ => None,
        })
    }

    /// Lets `change` work on this and on every value below it, each with its JSON path.
    pub fn edit(
        &mut self,
        path: &str,
        change: &mut impl FnMut(&str, &mut Self) -> Result<()>,
    ) -> Result<()> {
        change(path, self)?;
        let dot = if path.is_empty() { "" } else { "." };
        match &mut self.value {
            Value::List(items) => (items.iter_mut().enumerate())
                .try_for_each(|(index, item)| item.edit(&format!("{path}[{index}]"), change)),
            Value::Object(members) => (members.iter_mut())
                .try_for_each(|(key, member)| member.edit(&format!("{path}{dot}{key}"), change)),
            _ => Ok(()),
        }
    }

    /// The items of a list. Any other value is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The text of a string, number or boolean.
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(value) => Some(if *value { "true" } else { "false" }),
            _ => None,
        }
    }

    /// Adds every leaf of `defaults` that this lacks.
    pub fn fill_from(&mut self, defaults: &Self) {
        match (&mut self.value, &defaults.value) {
            (Value::Null, _) => *self = defaults.clone(),
            (Value::Object(members), Value::Object(defaults)) => {
                for (key, default) in defaults {
                    let unset = Self { line: self.line, value: Value::Null };
                    members.entry(key.clone()).or_insert(unset).fill_from(default);
                }
            }
            _ => {}
        }
    }

    /// Visits every scalar, with the key that it stands under.
    pub fn walk(&self, key: &str, visit: &mut impl FnMut(&Self, &str, &str)) {
        match &self.value {
            Value::List(items) => items.iter().for_each(|item| item.walk(key, visit)),
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| member.walk(key, visit));
            }
            Value::Text(text) | Value::Number(text) => visit(self, key, text),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// As strict JSON, with every secret masked.
    pub fn to_masked_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Number(text) => text.parse().unwrap_or_else(|_| text.as_str().into()),
            Value::Text(text) => mask_value(text).into(),
            Value::List(items) => items.iter().map(Self::to_masked_json).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, member)| match is_secret_key(key) {
                    true => (key, MASK.into()),
                    false => (key, member.to_masked_json()),
                })
                .collect(),
        }
    }
}
