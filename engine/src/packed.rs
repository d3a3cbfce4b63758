//! A plugin's plain data, kept as JSON text. A tree of values would take ten times the memory, and
//! a job may have a split for each of a million files.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Error, Result};

/// Clones share the text.
#[derive(Clone, Debug)]
pub struct Packed(Arc<RawValue>);

impl Packed {
    pub(crate) fn new(value: &impl Serialize) -> Result<Self> {
        Ok(Self(to_raw_value(value).map_err(Error::new)?.into()))
    }

    pub(crate) fn unpack<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.0.get()).map_err(Error::new)
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// By way of a value, since serde cannot give the raw text inside a tagged enum.
impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        Self::new(&value).map_err(serde::de::Error::custom)
    }
}
