//! A parameter with a short form and a long one.

use std::fmt;
use std::marker::PhantomData;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};

/// The name by which the job file's deserializer knows this type.
pub(super) const TEXT_OR: &str = "TextOr";

/// Either plain text or a `T`. Unlike an untagged enum, it keeps lax parsing, the places of errors
/// and the warnings of unknown keys inside `T`.
#[derive(Clone, Debug, PartialEq)]
pub enum TextOr<T> {
    /// A string, or the text of a number or a boolean.
    Text(String),
    /// Anything else.
    Object(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(TEXT_OR, Either(PhantomData))
    }
}

struct Either<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or an object")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        T::deserialize(inner).map(TextOr::Object)
    }
}
