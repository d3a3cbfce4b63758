//! UUIDs travel as text, and files hold their 16 bytes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, FixedSizeBinaryArray, FixedSizeBinaryBuilder, StringArray, StringBuilder,
};
use datax_arrow_engine::{Error, Result};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

pub(super) const BYTES: i32 = 16;

pub fn to_bytes(texts: &StringArray) -> Result<ArrayRef> {
    let mut bytes = FixedSizeBinaryBuilder::with_capacity(texts.len(), BYTES);
    for text in texts {
        match text.map(|text| Uuid::try_parse(text).map_err(|_| text)) {
            Some(Ok(uuid)) => bytes.append_value(uuid)?,
            Some(Err(text)) => return Err(Error::new(format!("`{text:.60}` is no UUID"))),
            None => bytes.append_null(),
        }
    }
    Ok(Arc::new(bytes.finish()))
}

pub fn to_text(bytes: &FixedSizeBinaryArray) -> ArrayRef {
    let mut texts = StringBuilder::with_capacity(bytes.len(), bytes.len() * Hyphenated::LENGTH);
    let mut buffer = Uuid::encode_buffer();
    for value in bytes {
        let uuid = value.and_then(|value| Uuid::from_slice(value).ok());
        texts.append_option(uuid.map(|uuid| uuid.hyphenated().encode_lower(&mut buffer)));
    }
    Arc::new(texts.finish())
}
