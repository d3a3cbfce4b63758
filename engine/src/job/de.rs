//! Fills typed parameters from a job file, as laxly as DataX reads them, and says where it failed.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, Unexpected, Visitor};

use super::node::{Members, Node, Value};
use super::text_or::TEXT_OR;
use super::unknown_keys::{Objects, Spot};
use crate::{Error, nearest, suggest};

/// Parses `node`, which stands at `path`. The keys that it meets go to `objects`.
pub(super) fn from_node<T: DeserializeOwned>(
    node: &Node,
    path: &str,
    objects: &Objects,
) -> Result<T, (Spot, Error)> {
    let root = Lax { node, path: path.to_owned(), objects, shared_keys: None };
    root.visit(std::marker::PhantomData::<T>)
        .map_err(|failure| (failure.spot.unwrap_or_default(), failure.error))
}

#[derive(Debug)]
struct Failure {
    error: Error,
    spot: Option<Spot>,
    missing_key: Option<&'static str>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, spot: None, missing_key: None }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl de::Error for Failure {
    /// A type that parses itself passes its [`Error`] through here, as text.
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        match message.split_once("\nhelp: ") {
            Some((cause, remedy)) => Error::new(cause).help(remedy).into(),
            None => Error::new(message).into(),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Error::new(format!("expected {expected}, found {found}")).into()
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        let remedy = suggest(found, known.iter().copied());
        Error::new(format!("`{found}` is not one of the choices")).help(remedy).into()
    }

    fn missing_field(key: &'static str) -> Self {
        let error = Error::new(format!("`{key}` is missing")).help(format!("add \"{key}\" here"));
        Self { missing_key: Some(key), ..error.into() }
    }
}

#[derive(Clone)]
struct Lax<'a> {
    node: &'a Node,
    path: String,
    objects: &'a Objects,
    /// The keys known so far, while the structs of a tuple read one object.
    shared_keys: Option<&'a RefCell<Vec<&'static str>>>,
}

impl<'a> Lax<'a> {
    fn visit<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Failure> {
        let spot = (self.node.line, self.path.clone());
        seed.deserialize(self)
            .map_err(|failure| Failure { spot: failure.spot.or(Some(spot)), ..failure })
    }

    fn member(&self, key: &str, node: &'a Node) -> Self {
        let path = format!("{}{}{key}", self.path, if self.path.is_empty() { "" } else { "." });
        Self { node, path, objects: self.objects, shared_keys: None }
    }

    fn mismatch(&self, expected: &str) -> Failure {
        let found = match &self.node.value {
            Value::Null => "null".to_owned(),
            Value::List(_) => "a list".to_owned(),
            Value::Object(_) => "an object".to_owned(),
            _ => format!("{:?}", self.node.scalar().unwrap_or_default()),
        };
        let error = Error::new(format!("expected {expected}, found {found}"));
        match found.contains('$') {
            true => error.help("give the variable a value with `-D name=value`").into(),
            false => error.help(format!("write {expected} here")).into(),
        }
    }

    /// Addax writes a list where DataX has one value, and the other way round.
    fn scalar(&self, expected: &str) -> Result<&'a str, Failure> {
        match self.node.items() {
            [only] => only.scalar().ok_or_else(|| self.mismatch(expected)),
            _ => Err(self.mismatch(expected)),
        }
    }

    fn parsed<T: std::str::FromStr>(&self, expected: &str) -> Result<T, Failure> {
        let text = self.scalar(expected)?.trim().to_ascii_lowercase();
        text.parse().map_err(|_| self.mismatch(expected))
    }

    fn members(&self) -> Result<&'a Members, Failure> {
        match &self.node.value {
            Value::Object(members) => Ok(members),
            _ => Err(self.mismatch("an object")),
        }
    }
}

macro_rules! parsed_from_text {
    ($($method:ident => $visit:ident, $expected:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
            visitor.$visit(self.parsed($expected)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Lax<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(text) => match (text.parse(), text.parse()) {
                (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Ok(signed)) => visitor.visit_i64(signed),
                _ => self.deserialize_f64(visitor),
            },
            Value::Text(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    parsed_from_text! {
        deserialize_bool => visit_bool, "true or false";
        deserialize_i8 => visit_i64, "a whole number";
        deserialize_i16 => visit_i64, "a whole number";
        deserialize_i32 => visit_i64, "a whole number";
        deserialize_i64 => visit_i64, "a whole number";
        deserialize_u8 => visit_u64, "a whole number from 0 up";
        deserialize_u16 => visit_u64, "a whole number from 0 up";
        deserialize_u32 => visit_u64, "a whole number from 0 up";
        deserialize_u64 => visit_u64, "a whole number from 0 up";
        deserialize_f32 => visit_f64, "a number";
        deserialize_f64 => visit_f64, "a number";
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_str(self.scalar("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.node.scalar() {
            Some(text) if name == TEXT_OR => visitor.visit_str(text),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_seq(Items(self.node.items().iter().enumerate().map(|(index, node)| Lax {
            node,
            path: format!("{}[{index}]", self.path),
            objects: self.objects,
            shared_keys: None,
        })))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let own_keys = RefCell::default();
        let part = Lax { shared_keys: self.shared_keys.or(Some(&own_keys)), ..self.clone() };
        let value = visitor.visit_seq(Items(std::iter::repeat_n(part, len)))?;
        if self.shared_keys.is_none() {
            self.objects.add(&self.path, self.members()?, &own_keys.borrow());
        }
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_map(Entries { members: self.members()?.iter(), object: &self, value: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.shared_keys {
            Some(shared) => shared.borrow_mut().extend(keys),
            None => self.objects.add(&self.path, self.members()?, keys),
        }
        let strangers =
            self.members()?.keys().map(String::as_str).filter(|key| !keys.contains(key));
        self.deserialize_map(visitor).map_err(|mut failure| {
            if let Some(missing) = failure.missing_key.take()
                && let Some(misspelt) = nearest(missing, strangers)
            {
                let remedy = format!("`{misspelt}` is an unknown key; did you mean `{missing}`?");
                failure.error = failure.error.help(remedy);
            }
            failure
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let text = self.scalar("text")?.trim();
        let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
        visitor.visit_enum(StrDeserializer::new(choice.unwrap_or(&text)))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple_struct identifier
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Lax<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        self.0.next().map(|item| item.visit(seed)).transpose()
    }
}

struct Entries<'a> {
    object: &'a Lax<'a>,
    members: indexmap::map::Iter<'a, String, Node>,
    value: Option<Lax<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some((key, node)) = self.members.find(|(_, node)| node.value != Value::Null) else {
            return Ok(None);
        };
        self.value = Some(self.object.member(key, node));
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        self.value.take().ok_or_else(|| Error::new("a value was read before its key"))?.visit(seed)
    }
}
