//! What a column of text stands for: UUIDs, JSON, or arrays.
//!
//! Such a column travels as text, which every writer takes. A writer that has the type itself
//! reads the mark in the field's metadata, and stores the values as what they are.

use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow::ipc::root_as_schema;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const KEY: &str = "datax:logical";
const UNFOLDED_KEY: &str = "datax:unfolded";

/// The type behind a column's values.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Logical {
    /// A UUID in its usual spelling.
    Uuid,
    /// A JSON document.
    Json,
    /// An array as PostgreSQL prints it.
    Array,
    /// A value of any type that was taken out of JSON. [`crate::Want::Json`] gets it as it stood.
    FromJson,
}

impl Logical {
    fn word(self) -> &'static str {
        match self {
            Self::Uuid => "uuid",
            Self::Json => "json",
            Self::Array => "array",
            Self::FromJson => "from json",
        }
    }

    /// The mark of `field`.
    pub fn of(field: &Field) -> Option<Self> {
        let word = field.metadata().get(KEY)?;
        let all = [Self::Uuid, Self::Json, Self::Array, Self::FromJson];
        let found = all.into_iter().find(|logical| logical.word() == word)?;
        (found == Self::FromJson || *field.data_type() == DataType::Utf8).then_some(found)
    }

    /// `field` with this mark.
    pub fn mark(self, field: Field) -> Field {
        with_entry(field, KEY, self.word().to_owned())
    }

    /// Marks a field whose text can be read as the list or struct type `unfolded`.
    pub fn mark_folded(self, field: Field, unfolded: DataType) -> Field {
        let schema = Schema::new([Field::new("", unfolded, true).into()]);
        let encoded = IpcSchemaEncoder::new().schema_to_fb(&schema);
        with_entry(self.mark(field), UNFOLDED_KEY, BASE64_STANDARD.encode(encoded.finished_data()))
    }

    /// The list or struct type that the text of `field` can be read as.
    pub fn unfolded(field: &Field) -> Option<DataType> {
        Self::of(field)?;
        let encoded = BASE64_STANDARD.decode(field.metadata().get(UNFOLDED_KEY)?).ok()?;
        let schema = try_fb_to_schema(root_as_schema(&encoded).ok()?).ok()?;
        Some(schema.fields().first()?.data_type().clone())
    }

    /// `field` as plain text.
    pub fn unmark(field: Field) -> Field {
        let mut metadata = field.metadata().clone();
        metadata.remove(KEY);
        metadata.remove(UNFOLDED_KEY);
        field.with_metadata(metadata)
    }
}

fn with_entry(field: Field, key: &str, value: String) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(key.to_owned(), value);
    field.with_metadata(metadata)
}
