//! A JSON path in a job file: what stands there, and how to blame it.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::node::{Members, Node, Value};
use super::unknown_keys::{Kind, Objects, Spot};
use super::{Document, Strictness, de};
use crate::{Error, Result};

/// The path need not exist. A missing value is blamed on the line of its nearest parent.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) document: Arc<Document>,
    pub(super) path: String,
}

impl Place {
    /// The place at `path` below this one, such as `column[2].type`.
    pub fn join(&self, path: impl std::fmt::Display) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { document: self.document.clone(), path: format!("{}{dot}{path}", self.path) }
    }

    /// What stands here. Nothing counts as an empty object.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let objects = Objects::default();
        let value = self.parse_into(&objects)?;
        let mut keys = Vec::new();
        if let Some(plugin) = self.path.strip_suffix(".parameter") {
            let plugin = Self { document: self.document.clone(), path: plugin.to_owned() };
            if let Value::Object(beside) = &plugin.nearest_node().0.value {
                keys = objects.keys_outside(&self.path, beside);
            }
        }
        for key in keys.into_iter().chain(objects.unknown_keys()) {
            let place = self.describe(key.spot.clone());
            let refused_from = match key.kind {
                Kind::Misspelt => Strictness::Inspected,
                Kind::Misplaced => Strictness::Run,
                Kind::Harmless => Strictness::Strict,
            };
            // The defaults of `DATAX_HOME` may have keys that only DataX knows.
            let is_default = key.kind == Kind::Harmless && !self.path.ends_with(".parameter");
            if self.document.strictness >= refused_from && !is_default {
                return Err(key.error().at(place));
            }
            self.document.warnings.add(&format!("{place}: {}", key.warning()), 1);
        }
        Ok(value)
    }

    /// The same, without a look at its unknown keys.
    pub fn parse_again<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_into(&Objects::default())
    }

    fn parse_into<T: DeserializeOwned>(&self, objects: &Objects) -> Result<T> {
        let (node, exists) = self.nearest_node();
        let nothing = Node { line: node.line, value: Value::Object(Members::new()) };
        de::from_node(if exists { node } else { &nothing }, &self.path, objects)
            .map_err(|(spot, error)| error.at(self.describe(spot)))
    }

    pub fn exists(&self) -> bool {
        self.nearest_node().1
    }

    pub fn to_masked_json(&self) -> serde_json::Value {
        self.nearest_node().0.to_masked_json()
    }

    /// Puts the file, line and path before `error`. Its key, if it has one, is below this place.
    pub fn blame(&self, mut error: Error) -> Error {
        let place = error.take_key().map_or_else(|| self.clone(), |key| self.join(key));
        error.at(self.describe((place.nearest_node().0.line, place.path)))
    }

    fn describe(&self, (line, path): Spot) -> String {
        match &self.document.name {
            Some(name) if path.is_empty() => format!("{name}:{line}"),
            Some(name) => format!("{name}:{line}: {path}"),
            None => path,
        }
    }

    fn nearest_node(&self) -> (&Node, bool) {
        let mut node = &self.document.root;
        for step in self.path.split(['.', '[']).filter(|step| !step.is_empty()) {
            let next = match step.strip_suffix(']').and_then(|index| index.parse::<usize>().ok()) {
                Some(index) => node.items().get(index),
                None => node.member(step),
            };
            match next {
                Some(next) => node = next,
                None => return (node, false),
            }
        }
        (node, true)
    }
}
